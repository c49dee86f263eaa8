"""Shared libraries, and the symbols that kernels import from them."""
