"""The native functions that a call with callbacks uses, and the gate that guards the interpreter's exit."""

import atexit
import ctypes
import sysconfig
from collections.abc import Callable
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_bool, c_char_p, c_int64, c_void_p, py_object
from typing import Any

from rt_types.abi.targets import find_target
from rt_types.locking import after_fork, once
from rt_types.runtime.jit import cpython, support

_IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


class Bridge:
    """None of these waits for anything that needs the GIL, so they keep it."""

    is_closed = False
    """Whether the interpreter is exiting, so that no other thread can enter it."""

    def __init__(self) -> None:
        at = support.load("cpython.callbacks", cpython.imports(find_target()), is_shared=True)
        self.open = PYFUNCTYPE(c_bool, c_void_p, py_object)(at["py.open"])
        self.close = PYFUNCTYPE(None, c_void_p)(at["rt.close"])
        self.take = PYFUNCTYPE(py_object, c_void_p, c_void_p)(at["py.take"])
        self.borrow = PYFUNCTYPE(c_bool, c_void_p, c_void_p)(at["rt.borrow"])
        self.cause = PYFUNCTYPE(c_void_p, c_void_p)(at["rt.cause"])
        self.set_cause = PYFUNCTYPE(None, c_void_p, c_void_p)(at["rt.set_cause"])
        self._has_failed = PYFUNCTYPE(c_bool, c_void_p)(at["rt.has_failed"])
        self._message = PYFUNCTYPE(ctypes.c_int, c_void_p, c_char_p, c_int64)(at["rt.message"])
        after_fork(PYFUNCTYPE(None)(at["py.forget_threads"]))
        if _IS_FREE_THREADED:
            after_each_task = PYFUNCTYPE(None, c_void_p)(support.pool()["rt.after_each_task"])
            after_each_task(at["py.drop_thread_state"])
        atexit.register(_Closer(CFUNCTYPE(None)(at["py.close_gate"])).arm)

    def message(self, context: int) -> str | None:
        """That of the failure which a context holds, if it holds one."""
        if not self._has_failed(context):
            return None
        size_bytes = self._message(context, None, 0) + 1
        buffer = ctypes.create_string_buffer(size_bytes)
        self._message(context, buffer, size_bytes)
        return buffer.value.decode(errors="replace")


class _Closer:
    """`atexit` drops its callbacks after the last has run, any of which may still need a task.

    `multiprocessing` drops them in a new child too, without running them.
    """

    def __init__(self, close_gate: Callable[[], Any]) -> None:
        self._close_gate = close_gate
        self._is_armed = False

    def arm(self) -> None:
        self._is_armed = True

    def __del__(self) -> None:
        if self._is_armed:
            Bridge.is_closed = True
            self._close_gate()


class Tasks:
    """The host's ends of async values."""

    def __init__(self) -> None:
        at = support.pool()
        self.promise = PYFUNCTYPE(c_void_p, c_int64)(at["rt.promise"])
        self.fulfil = PYFUNCTYPE(None, c_void_p, c_void_p)(at["rt.fulfil"])
        self.watch = PYFUNCTYPE(c_bool, c_void_p, c_void_p, c_void_p)(at["rt.watch"])
        self.retain = PYFUNCTYPE(None, c_void_p)(at["rt.retain"])
        self.drop = PYFUNCTYPE(None, c_void_p)(at["rt.drop"])
        self.stand_aside = PYFUNCTYPE(None, c_bool)(at["rt.stand_aside"])
        self.block = CFUNCTYPE(None, c_void_p)(at["rt.block"])


bridge = once(Bridge)
tasks = once(Tasks)
