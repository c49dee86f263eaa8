"""What native code needs to know of CPython and NumPy: field offsets, objects and functions."""

import ctypes
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from rt_types.abi.packing.stored import Stored
from rt_types.abi.targets import Target
from rt_types.errors import KernelError
from rt_types.foreign.dlpack import capsule_pointer
from rt_types.lowering.emit.text import escaped
from rt_types.lowering.support import from_template, support_ir
from rt_types.runtime.buffers import Buffer
from rt_types.runtime.jit import code
from rt_types.runtime.jit.kernels import Kernel, settle

WRITEABLE_FLAG = 0x400
ROW_MAJOR_FLAG = 0x1
"""NumPy's C_CONTIGUOUS, which also passes over axes of length 1, and holds of all that is empty."""

EXCHANGE = ctypes.c_void_p()
"""The native function that reads PyTorch's tensors, once there is one."""

_WORD = ctypes.sizeof(ctypes.c_void_p)
_HEAD = object.__basicsize__


def _slot_offset(name: str) -> int:
    """Python lays a class's slots out in the order of their names."""
    return _HEAD + _WORD * sorted(set(Stored.__slots__) - {"__weakref__"}).index(name)


class Offsets(NamedTuple):
    """Where the fields of an object, an ndarray, a dtype and a Buffer lie, in bytes."""

    type: int = _HEAD - _WORD
    data: int = _HEAD
    rank: int = _HEAD + _WORD
    shape: int = _HEAD + 2 * _WORD
    strides: int = _HEAD + 3 * _WORD
    dtype: int = _HEAD + 5 * _WORD
    flags: int = _HEAD + 6 * _WORD
    byte_order: int = _HEAD + _WORD + 2
    type_number: int = _HEAD + _WORD + 4
    addressing: int = _slot_offset("_addressing")
    storage: int = _slot_offset("_storage")
    view: int = _slot_offset("_view")


@cache
def offsets() -> Offsets | None:
    """The offsets, once a probe array bears them out. If it does not, Python reads each argument."""
    at, probe = Offsets(), np.zeros((5, 7, 3), ">i2")[::2, 1:]
    buffer = Buffer("u8[1]{0:T(2)}")

    def field(owner: object, offset: int, type: Any = ctypes.c_ssize_t) -> Any:
        return type.from_address(id(owner) + offset).value

    def axes(offset: int) -> tuple[int, ...]:
        return tuple((ctypes.c_ssize_t * probe.ndim).from_address(field(probe, offset)))

    is_borne_out = (
        field(probe, at.type) == id(np.ndarray)
        and field(probe, at.data) == probe.ctypes.data
        and field(probe, at.rank, ctypes.c_int) == probe.ndim
        and field(probe, at.dtype) == id(probe.dtype)
        and field(probe, at.flags, ctypes.c_int) == probe.flags.num
        and field(probe.dtype, at.byte_order, ctypes.c_char) == b">"
        and field(probe.dtype, at.type_number, ctypes.c_int) == probe.dtype.num
        and (axes(at.shape), axes(at.strides)) == (probe.shape, probe.strides)
        and field(buffer, at.addressing) == id(buffer._addressing)
        and field(buffer, at.storage) == id(buffer._storage)
        and field(buffer, at.view) == id(buffer._view)
    )
    return at if is_borne_out else None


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


@cache
def _shared_code(target: Target) -> code.Code:
    fields: dict[str, object] = {"writeable_flag": WRITEABLE_FLAG}
    fields |= {f"{name}_offset": offset for name, offset in Offsets()._asdict().items()}
    fields |= {f"{name}_field": i for i, name in enumerate(Kernel._fields)}
    for name, message in _MESSAGES.items():
        fields |= {name: escaped(message.encode()), f"{name}_length": len(message) + 1}
    text = support_ir(target) + from_template(__package__, ("python",), target, **fields)
    imports = {name: id(value) for name, value in _OBJECTS.items()} | _numpy_functions()
    imports["py.exchange"] = ctypes.addressof(EXCHANGE)
    return code.immortal(
        code.load(text, exports=_SHARED, imports=imports, cpu="generic", vectorize=False)
    )


def imports(target: Target) -> dict[str, int]:
    """The addresses of all that an entry point may name."""
    shared = _shared_code(target).addresses
    objects = {name: id(value) for name, value in _OBJECTS.items()}
    return objects | shared | {"rt.stack_floor": shared["py.stack_floor"]}


@cache
def viewer(target: Target) -> Callable[..., Any]:
    """`py.view`, which makes an array of a memref whose index has the target's width."""
    pointer, value = ctypes.c_void_p, ctypes.py_object
    parameters: list[Any] = [pointer, pointer, value, ctypes.c_bool, value, *[ctypes.c_int64] * 5]
    return ctypes.PYFUNCTYPE(value, *parameters)(imports(target)["py.view"])
