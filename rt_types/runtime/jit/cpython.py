"""What native code needs to know of CPython and NumPy: field offsets, objects and functions."""

import ctypes
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from rt_types.abi.targets import Target
from rt_types.errors import KernelError
from rt_types.foreign.dlpack import capsule_pointer
from rt_types.locking import once
from rt_types.native.objects import WRITEABLE_FLAG, Kernel, Offsets
from rt_types.runtime.buffers import Buffer
from rt_types.runtime.jit import code
from rt_types.runtime.jit.kernels import settle

EXCHANGE = ctypes.c_void_p()
"""The native function that reads PyTorch's tensors, once there is one."""


def _numpy_functions() -> dict[str, int]:
    package = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    capsule = import_module(f"{package}._multiarray_umath")._ARRAY_API
    table = ctypes.cast(capsule_pointer(capsule, None), ctypes.POINTER(ctypes.c_void_p))
    return {"PyArray_NewFromDescr": table[94], "PyArray_SetBaseObject": table[282]}


_OBJECTS: dict[str, object] = {
    "py.None": None,
    "py.settle": settle,
    **{f"py.{kind.__name__}": kind for kind in (bool, complex, float, int, Buffer, KernelError)},
    **{f"py.{kind.__name__}": kind for kind in (np.float32, np.float64, np.int32, np.int64)},
    "py.ndarray": np.ndarray,
}
_SHARED = (
    "py.convert",
    "py.decode",
    "py.first_call",
    "py.forward",
    "py.free_capsule",
    "py.raise",
    "py.read_axes",
    "py.read_float",
    "py.read_integer",
    "py.stack_floor",
    "py.stand_in",
    "py.unwrap",
    "py.view",
)
_MESSAGES = {
    "dangling": "a result views memory that was freed, or that was on a stack\n"
    "note: return the result of memref.alloc, and do not deallocate it",
    "misshapen": "a result has a rank or a size that no NumPy array can have\n"
    "note: check the sizes that the kernel gives it",
}


def _shared_ir(target: Target) -> str:
    from rt_types.lowering.support import from_template, support_ir
    from rt_types.native.ir_text import escaped

    fields: dict[str, object] = {"writeable_flag": WRITEABLE_FLAG}
    fields |= {f"{name}_offset": offset for name, offset in Offsets()._asdict().items()}
    fields |= {f"{name}_field": i for i, name in enumerate(Kernel._fields)}
    for name, message in _MESSAGES.items():
        fields |= {name: escaped(message.encode()), f"{name}_length": len(message) + 1}
    return support_ir(target) + from_template(__package__, ("python",), target, **fields)


@once
def imports(target: Target) -> dict[str, int]:
    """The addresses of all that an entry point may name."""
    objects = {name: id(value) for name, value in _OBJECTS.items()}
    needed = objects | _numpy_functions() | {"py.exchange": ctypes.addressof(EXCHANGE)}
    shared = code.load_support(target, lambda: [_shared_ir(target)], _SHARED, needed)
    return objects | shared | {"rt.stack_floor": shared["py.stack_floor"]}


@cache
def viewer(target: Target) -> Callable[..., Any]:
    """`py.view`, which makes an array of a memref whose index has the target's width."""
    pointer, value = ctypes.c_void_p, ctypes.py_object
    parameters: list[Any] = [pointer, pointer, value, ctypes.c_bool, value, *[ctypes.c_int64] * 5]
    return ctypes.PYFUNCTYPE(value, *parameters)(imports(target)["py.view"])
