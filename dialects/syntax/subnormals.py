"""Subnormal literals survive a library that has turned on flush-to-zero."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_DEFAULT_ENVIRONMENT = ctypes.c_void_p(-1)
"""`FE_DFL_ENV` of glibc and of musl."""


@contextmanager
def keeping_subnormals() -> Iterator[None]:
    """Python's own arithmetic reads and packs literals, and it obeys the mode of the thread."""
    if sys.float_info.min / 2 or sys.platform != "linux":
        yield
        return
    process, saved = ctypes.CDLL(None), ctypes.create_string_buffer(64)
    process.fegetenv(saved)
    process.fesetenv(_DEFAULT_ENVIRONMENT)
    try:
        yield
    finally:
        process.fesetenv(saved)
