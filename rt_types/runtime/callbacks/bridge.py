"""The native functions that a hosted call uses, and the gate that guards the interpreter's exit."""

import atexit
import ctypes
import sysconfig
from collections.abc import Callable
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_bool, c_char_p, c_int64, c_uint8, c_void_p, py_object
from typing import Any

from rt_types.abi.targets import find_target
from rt_types.locking import after_fork, once
from rt_types.lowering.support import from_template, support_ir
from rt_types.runtime.jit import code, cpython, pool

FREED, READY, ENDED, IS_FORGOTTEN = -1, -2, -3, -4
"""The events that are not a handler's number."""

BIT = c_uint8
"""How an `i1` is returned. Only its lowest bit is defined."""

_EXPORTS = (
    *("py.close_gate", "py.drop_state", "py.forget_threads", "py.message_bytes", "py.open"),
    *("py.take", "rt.borrow", "rt.cause", "rt.close", "rt.message", "rt.set_cause"),
)
_IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
_MAX_KEPT_STATES = 2**32 - 1 if _IS_FREE_THREADED else 256
"""A free-threaded worker drops its thread state after each task, so none is ever lost."""


class Bridge:
    """None of these waits for anything that needs the GIL, so they keep it."""

    is_closed = False
    """Whether the interpreter is exiting, so that no other thread can enter it."""

    def __init__(self) -> None:
        target = find_target()

        def make_ir() -> list[str]:
            fields = {"max_kept_states": _MAX_KEPT_STATES}
            return [
                support_ir(target, shared=True)
                + from_template(__package__, ("host",), target, **fields)
            ]

        imports = cpython.imports(target) | {"py.True": id(True)}
        at = code.load_support("host", make_ir, _EXPORTS, imports, vectorize=True)
        self.open = PYFUNCTYPE(BIT, c_void_p, py_object)(at["py.open"])
        self.close = PYFUNCTYPE(None, c_void_p)(at["rt.close"])
        self.take = PYFUNCTYPE(py_object, c_void_p, c_void_p)(at["py.take"])
        self.borrow = PYFUNCTYPE(BIT, c_void_p, c_void_p)(at["rt.borrow"])
        self.cause = PYFUNCTYPE(c_void_p, c_void_p)(at["rt.cause"])
        self.set_cause = PYFUNCTYPE(None, c_void_p, c_void_p)(at["rt.set_cause"])
        self._message_bytes = PYFUNCTYPE(c_int64, c_void_p)(at["py.message_bytes"])
        self._message = PYFUNCTYPE(None, c_void_p, c_char_p, c_int64)(at["rt.message"])
        after_fork(PYFUNCTYPE(None)(at["py.forget_threads"]))
        if _IS_FREE_THREADED:
            PYFUNCTYPE(None, c_void_p)(pool.addresses()["rt.after_each_task"])(at["py.drop_state"])
        atexit.register(_Closer(CFUNCTYPE(None)(at["py.close_gate"])).arm)

    def message(self, context: int) -> str | None:
        """That of the failure which a context holds, if it holds one."""
        if not (size_bytes := self._message_bytes(context)):
            return None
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
        at = pool.addresses()
        self.promise = PYFUNCTYPE(c_void_p, c_int64)(at["rt.promise"])
        self.fulfil = PYFUNCTYPE(None, c_void_p, c_void_p)(at["rt.fulfil"])
        self.watch = PYFUNCTYPE(BIT, c_void_p, c_void_p, c_void_p)(at["rt.watch"])
        self.retain = PYFUNCTYPE(None, c_void_p)(at["rt.retain"])
        self.drop = PYFUNCTYPE(None, c_void_p)(at["rt.drop"])
        self.stand_aside = PYFUNCTYPE(None, c_bool)(at["rt.stand_aside"])
        self.block = CFUNCTYPE(None, c_void_p)(at["rt.block"])


bridge = once(Bridge)
tasks = once(Tasks)
