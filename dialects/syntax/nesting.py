"""Raises Python's recursion limit for the most deeply nested module that we accept."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rt_types.dialects.syntax.parser import MAX_REGION_NESTING
from rt_types.dialects.syntax.subnormals import keeping_subnormals
from rt_types.errors import CompileError
from rt_types.locking import hold_during_fork

_FRAMES_PER_REGION = 24
_nesting_lock = threading.Lock()
hold_during_fork(_nesting_lock)
_nesting_users: list[int] = []


@contextmanager
def room_to_nest() -> Iterator[None]:
    """xDSL recurses into regions, and Python's default stack would end near 100 of them.

    All that reads or rewrites a module runs in here, so this also protects its subnormal literals.
    """
    with _nesting_lock:
        _nesting_users.append(sys.getrecursionlimit())
        sys.setrecursionlimit(_nesting_users[0] + _FRAMES_PER_REGION * MAX_REGION_NESTING)
    try:
        with keeping_subnormals():
            yield
    except RecursionError:
        raise CompileError(
            "the module is nested too deeply\nnote: move parts into functions"
        ) from None
    finally:
        with _nesting_lock:
            before = _nesting_users.pop()
            if not _nesting_users:
                sys.setrecursionlimit(before)
