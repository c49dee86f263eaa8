"""The interpreter state that work on a module needs: a deep stack, few collections, no flush-to-zero."""

import ctypes
import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rt_types.errors import CompileError
from rt_types.locking import hold_during_fork

MAX_REGION_NESTING = 128

_FRAMES_PER_REGION = 24
_OBJECTS_PER_COLLECTION = 100_000
"""IR is many small objects that stay alive, and the usual 700 would have them scanned often."""
_DEFAULT_ENVIRONMENT = ctypes.c_void_p(-1)
"""`FE_DFL_ENV` of glibc and of musl."""
_nesting_lock = threading.Lock()
hold_during_fork(_nesting_lock)
_nesting_users: list[tuple[int, int]] = []


@contextmanager
def room_to_nest() -> Iterator[None]:
    """xDSL recurses into regions, and Python's default stack would end near 100 of them.

    All that reads or rewrites a module runs in here, so this also protects its subnormal literals.
    """
    with _nesting_lock:
        _nesting_users.append((sys.getrecursionlimit(), gc.get_threshold()[0]))
        frames, objects = _nesting_users[0]
        sys.setrecursionlimit(frames + _FRAMES_PER_REGION * MAX_REGION_NESTING)
        gc.set_threshold(objects and max(objects, _OBJECTS_PER_COLLECTION))
    try:
        with _keeping_subnormals():
            yield
    except RecursionError:
        message = "the module is nested too deeply\nnote: move parts into functions"
        raise CompileError(message) from None
    finally:
        with _nesting_lock:
            frames, objects = _nesting_users.pop()
            if not _nesting_users:
                sys.setrecursionlimit(frames)
                gc.set_threshold(objects)


@contextmanager
def _keeping_subnormals() -> Iterator[None]:
    """Python's arithmetic packs literals, and obeys a flush-to-zero mode that a library has set."""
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
