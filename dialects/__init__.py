"""Reading MLIR: the `rt` and `async` dialects, and the ops, syntax and checks that xDSL lacks.

Each repair lives in the file named for its dialect. xDSL's own classes are never changed.
"""

__all__: list[str] = []
