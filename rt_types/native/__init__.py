"""The support code that kernels call, and what it knows of CPython."""
