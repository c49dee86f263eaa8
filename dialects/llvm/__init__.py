"""The `llvm` dialect."""
