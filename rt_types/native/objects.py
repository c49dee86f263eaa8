"""The Python objects whose fields native code reads: arrays, dtypes, Buffers and kernels."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rt_types.abi.packing.stored import BufferBase
from rt_types.layout.xla.shapes import Shape
from rt_types.layout.xla.values import Layout, Tile

WRITEABLE_FLAG = 0x400
ROW_MAJOR_FLAG = 0x1
"""NumPy's C_CONTIGUOUS, which ignores axes of length 1, and which every empty array has."""

_WORD = ctypes.sizeof(ctypes.c_void_p)
_HEAD = object.__basicsize__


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


def _slot_offset(name: str) -> int:
    """Python lays a class's slots out in the order of their names."""
    return _HEAD + _WORD * sorted(set(BufferBase.__slots__) - {"__weakref__"}).index(name)


class Offsets(NamedTuple):
    """The byte offsets of the fields of an object, an ndarray, a dtype and a Buffer."""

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


def array_bytes(rank: int) -> int:
    """The size of an ndarray's fields, followed by its sizes and strides."""
    return Offsets().flags + 8 + 16 * rank


@cache
def offsets() -> Offsets | None:
    """The offsets, if a probe array confirms them. If it does not, every call takes the slow path."""
    at, probe = Offsets(), np.zeros((5, 7, 3), ">i2")[::2, 1:]
    buffer = BufferBase._over(Shape("u8", (1,), Layout((0,), [Tile((2,))])), np.zeros(2, np.uint8))

    def field(owner: object, offset: int, type: Any = ctypes.c_ssize_t) -> Any:
        return type.from_address(id(owner) + offset).value

    def axes(offset: int) -> tuple[int, ...]:
        return tuple((ctypes.c_ssize_t * probe.ndim).from_address(field(probe, offset)))

    is_confirmed = (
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
    return at if is_confirmed else None
