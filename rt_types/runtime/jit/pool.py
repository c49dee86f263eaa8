"""The process's one pool of workers, and the native functions of tasks, which all modules share."""

import ctypes

from rt_types.abi.targets import find_target
from rt_types.compiler.artifact import Artifact
from rt_types.locking import after_fork, once
from rt_types.runtime.jit import code, cpython

_FOR_THE_HOST = (
    *("rt.after_each_task", "rt.forget_workers", "rt.fulfil", "rt.promise", "rt.stand_aside"),
    "rt.watch",
)
_ENTRIES = (
    *("rt.add_to_group", "rt.block", "rt.drop", "rt.handle", "rt.inherit", "rt.launch"),
    *("rt.new_group", "rt.new_task", "rt.retain"),
)


def imports_for(artifact: Artifact) -> dict[str, int]:
    return addresses() if artifact.support.intersection(_ENTRIES) else {}


@once
def addresses() -> dict[str, int]:
    target = find_target()

    def make_ir() -> list[str]:
        from rt_types.lowering.support import tasks_ir

        return [tasks_ir(target)]

    exports, imports = [*_ENTRIES, *_FOR_THE_HOST], cpython.imports(target)
    found = code.load_support("pool", make_ir, exports, imports, "host", vectorize=True)
    after_fork(ctypes.PYFUNCTYPE(None)(found["rt.forget_workers"]))
    return found
