"""The process's one pool of workers, and the native functions of tasks, which all modules share."""

import ctypes
import os
import threading
from functools import cache

from rt_types.abi.targets import find_target
from rt_types.lowering import support
from rt_types.runtime.jit import code as jit
from rt_types.runtime.jit import cpython

_FOR_THE_HOST = (
    *("rt.after_each_task", "rt.forget_workers", "rt.fulfil", "rt.promise", "rt.stand_aside"),
    "rt.watch",
)
_loading = threading.Lock()


@cache
def _load() -> jit.Code:
    target, exports = find_target(), [*support.TASK_FUNCTIONS, *_FOR_THE_HOST]
    code = jit.load(support.tasks_ir(target), exports=exports, imports=cpython.imports(target))
    os.register_at_fork(after_in_child=ctypes.PYFUNCTYPE(None)(code.addresses["rt.forget_workers"]))
    return jit.immortal(code)


def addresses() -> dict[str, int]:
    with _loading:  # Two pools would have two locks, and a handle may pass between any modules.
        return _load().addresses
