"""The generated code through which CPython calls a kernel."""
