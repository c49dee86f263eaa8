"""Where elements lie in memory: the index algebra, free of xDSL and LLVM."""

__all__: list[str] = []
