"""The Python objects whose fields native code reads: arrays, dtypes, Buffers and kernels."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NamedTuple

import numpy as np

from rt_types.abi.native_types import Array, Ptr, Struct, i32, isize, struct_storage, u8
from rt_types.abi.packing.stored import BufferBase
from rt_types.abi.targets import find_target
from rt_types.layout.xla.shapes import Shape
from rt_types.layout.xla.values import Layout, Tile

WRITEABLE_FLAG = 0x400
ROW_MAJOR_FLAG = 0x1
"""NumPy's C_CONTIGUOUS, which ignores axes of length 1, and which every empty array has."""
DTYPE_TABLE_SIDE = 32
"""A square table gives the dtype of a tensor by DLPack's type code, and then by the size in bytes."""


class PyObject(Struct):
    header: Annotated[Ptr[u8], Array(object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p))]
    """The reference count, in a form that depends on the build of CPython."""
    type: "PyObject"


class Dtype(PyObject):
    scalar_type: PyObject
    kind: u8
    character: u8
    byte_order: u8
    dtype_flags: u8
    type_number: i32


class NdArray(PyObject):
    data: Ptr[u8]
    rank: i32
    shape: Ptr[isize]
    strides: Ptr[isize]
    base: PyObject
    dtype: Dtype
    flags: i32


class BufferObject(PyObject):
    """The slots of `BufferBase`, which Python lays out in the order of their names."""

    addressing: PyObject
    memory: NdArray
    layout_shape: PyObject
    storage: NdArray
    view: NdArray


class Kernel(NamedTuple):
    """The `self` of a native function, which reads these fields by position.

    It is a tuple because the garbage collector never empties one: the function reads its
    `definition` until it is itself freed.
    """

    name: str
    compilation: object
    code: object
    locate: Callable[[], int]
    """Gives the address of the function's code, which it compiles if need be."""
    slow_path: Callable[..., object] | None = None
    decoders: tuple[Callable[[Any], object] | None, ...] = ()
    definition: Any = None


def array_bytes(rank: int) -> int:
    """The size of an ndarray's fields, followed by its sizes and strides."""
    return struct_storage(NdArray, find_target()).size_bytes + 16 * rank


@cache
def offsets() -> dict[str, int] | None:
    """The byte offset of each field above, if a probe confirms them.

    If it does not, every call takes the slow path.
    """
    structs = (struct_storage(struct, find_target()) for struct in (Dtype, NdArray, BufferObject))
    at = {name: offset for struct in structs for name, offset in struct.offsets_bytes.items()}
    probe = np.zeros((5, 7, 3), ">i2")[::2, 1:]
    buffer = BufferBase._over(Shape("u8", (1,), Layout((0,), [Tile((2,))])), np.zeros(2, np.uint8))

    def field(owner: object, name: str, type: Any = ctypes.c_ssize_t) -> Any:
        return type.from_address(id(owner) + at[name]).value

    def axes(name: str) -> tuple[int, ...]:
        return tuple((ctypes.c_ssize_t * probe.ndim).from_address(field(probe, name)))

    is_confirmed = (
        field(probe, "type") == id(np.ndarray)
        and field(probe, "data") == probe.ctypes.data
        and field(probe, "rank", ctypes.c_int) == probe.ndim
        and field(probe, "dtype") == id(probe.dtype)
        and field(probe, "flags", ctypes.c_int) == probe.flags.num
        and field(probe.dtype, "byte_order", ctypes.c_char) == b">"
        and field(probe.dtype, "type_number", ctypes.c_int) == probe.dtype.num
        and (axes("shape"), axes("strides")) == (probe.shape, probe.strides)
        and field(buffer, "addressing") == id(buffer._addressing)
        and field(buffer, "storage") == id(buffer._storage)
        and field(buffer, "view") == id(buffer._view)
    )
    return at if is_confirmed else None
