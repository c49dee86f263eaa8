"""The one lock under which code is compiled and loaded, and what keeps a fork from breaking it.

A forked child has only the thread that forked. Any lock that another thread held stays held there,
so a fork first waits until no thread is compiling or importing for us. It waits with `LOCK` held, so
no module of ours may take that while it is imported, as a name from `lazy_names` would.
"""

import _imp
import logging  # noqa: F401  A fork must take its lock after ours, so its hook has to be older.
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, wraps
from importlib import import_module
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")

LOCK = threading.RLock()
"""The GIL and llvmlite's own lock would let only one thread compile at a time anyway."""

_IMPORTED_LATE = ("rt_types.", "xdsl.", "llvmlite.", "numpy.", "ml_dtypes.", "google.protobuf.")
_inner_locks: list[AbstractContextManager[object]] = []
_held_locks: list[AbstractContextManager[object]] = []


def once(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """`functools.cache`, but of threads that race for a result only one computes it."""

    @cache
    def computed(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        return function(*arguments, **keywords)

    @cache  # Once there is a result, no call waits for the lock.
    def locked(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        with LOCK:
            return computed(*arguments, **keywords)  # type: ignore[arg-type]

    return wraps(function)(locked)  # type: ignore[return-value]


def hold_during_fork(lock: AbstractContextManager[object]) -> None:
    """For a lock whose holder never goes on to take `LOCK`."""
    _inner_locks.append(lock)


def after_fork(in_child: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)


def _stop_imports() -> None:
    """Take the lock without which no import begins, once none of ours is under way.

    Python has a lock for each module that is being imported, and does not reset those in a child.
    """
    waited = set[str]()
    while True:
        _imp.acquire_lock()
        running = list(getattr(sys.modules["importlib._bootstrap"], "_module_locks", ()))
        ours = {name for name in running if f"{name}.".startswith(_IMPORTED_LATE)} - waited
        if not ours:
            return
        _imp.release_lock()
        waited |= ours
        for name in ours:
            with suppress(ImportError):
                import_module(name)  # It waits for the thread that is importing the module.


def _before_fork() -> None:
    LOCK.acquire()
    _stop_imports()
    for lock in _inner_locks:
        lock.__enter__()
        _held_locks.append(lock)


def _release() -> None:
    while _held_locks:
        _held_locks.pop().__exit__(None, None, None)
    _imp.release_lock()
    LOCK.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_release, after_in_child=_release)
