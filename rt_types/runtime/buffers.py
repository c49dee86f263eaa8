"""`rt.Buffer`: an array in any of XLA's dense layouts."""

from __future__ import annotations

from collections.abc import Callable
from pickle import PickleBuffer
from typing import Any, SupportsIndex

import numpy as np

from rt_types.abi.packing import stored
from rt_types.abi.packing.stored import BufferBase, NDArray
from rt_types.arguments import diagnosed
from rt_types.errors import ArgumentError, ExportError
from rt_types.foreign.dlpack import CPU, Exporter
from rt_types.foreign.dynamo import untraced
from rt_types.foreign.views import as_array
from rt_types.layout.storage import bytes_of
from rt_types.layout.xla.shapes import Shape, as_shape
from rt_types.pickles import Reduced, reduced
from rt_types.runtime.jit.capsules import versioned_capsule
from rt_types.runtime.transfer import transfer

ALIGN_BYTES = 64


class Buffer(BufferBase):
    """An array in any of XLA's dense layouts, tiled and packed ones too.

    `Buffer(shape)` holds zeros. `rt.relayout` makes one from an array, `Buffer.from_storage` from
    bytes, and `np.asarray` gives the elements back.
    """

    __slots__ = ()

    @untraced
    def __new__(cls, shape: Shape | str) -> Buffer:
        if hasattr(shape, "dtype"):
            raise ArgumentError(
                f"expected a Shape, or text such as 'f32[3,5]', got {type(shape).__name__}\n"
                "note: rt.relayout(array, layout) makes a Buffer of an array"
            )
        return cls._over(as_shape(shape), _storage_for(as_shape(shape), np.zeros))

    @classmethod
    @untraced
    def from_storage(cls, shape: Shape | str, data: object) -> Buffer:
        """View the first bytes of `data`, which is any contiguous buffer or array, as `shape`.

        Nothing is copied, and the Buffer is writable if `data` is.
        """
        shape, memory = as_shape(shape), bytes_of(data)
        if len(memory) < stored.geometry_of(shape).size_bytes:
            raise ArgumentError(
                f"{shape} takes {shape.size_bytes} bytes, and the storage has {len(memory)}\n"
                "note: storage includes the padding; rt.relayout makes it from an array"
            )
        return cls._over(shape, memory)

    @untraced
    @diagnosed
    def __array__(self, dtype: np.dtype[Any] | None = None, copy: bool | None = None) -> NDArray:
        """The elements: a view where strides describe the layout, and else a row-major copy."""
        is_cast = dtype is not None and np.dtype(dtype) != self.dtype
        is_strided = stored.non_strided_layout(self) is None
        if copy is False and (is_cast or not is_strided):
            raise ArgumentError(
                f"no array of {np.dtype(dtype) if is_cast else self.dtype} can view "
                f"{self._shape}\nnote: allow a copy, or view .storage"
            )
        if is_strided:
            view = stored.array_view(self)
            return np.array(view, dtype) if copy or is_cast else view
        array = np.empty(self.shape, self.dtype)
        transfer(self, array, stored.element_in(self._shape))
        return array.astype(dtype) if is_cast else array

    @untraced
    def __dlpack__(self, **options: Any) -> Any:
        """The elements as a DLPack capsule, if strides describe the layout."""
        return as_dlpack(self).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU, 0

    def __reduce_ex__(self, protocol: SupportsIndex) -> Reduced:
        """Protocol 5 can hand the storage over without a copy."""
        data = PickleBuffer(self._memory.data) if int(protocol) >= 5 else self._memory.tobytes()
        return reduced("buffer", str(self._shape), data)

    def __copy__(self) -> Buffer:
        return restore_buffer(self._shape, self._memory)

    def __deepcopy__(self, memo: object) -> Buffer:
        return self.__copy__()

    def _repr_svg_(self) -> str | None:
        return self._shape._repr_svg_()

    def __repr__(self) -> str:
        flag = "" if stored.array_view(self).flags.writeable else ", read-only"
        return f"<rt_types.Buffer {self._shape}, {len(self._memory)} bytes{flag}>"


@untraced
def as_dlpack(array: object) -> Exporter:
    """An array or a Buffer as a DLPack producer, for `torch.from_dlpack` and its like.

    A NumPy array is one already, unless its elements are bfloat16 or one of the float8 types.
    """
    if isinstance(array, Buffer):
        if stored.non_strided_layout(array) is not None:
            raise ExportError(
                f"DLPack has only strides, which cannot describe {stored.shape_of(array)}\n"
                "note: export the copy np.asarray(buffer), or the bytes in .storage"
            )
        return Exporter(stored.array_view(array), versioned_capsule)
    if (viewed := as_array(array, "the array")) is None or hasattr(viewed, "mask"):
        raise ArgumentError(
            f"expected a plain array or a Buffer, got {type(array).__name__}\n"
            "note: make one with np.asarray"
        )
    return Exporter(np.asarray(viewed).view(), versioned_capsule)


def _storage_for(shape: Shape, allocate: Callable[..., NDArray]) -> NDArray:
    size_bytes = stored.geometry_of(shape).size_bytes
    try:
        return stored.aligned_bytes(size_bytes, ALIGN_BYTES, allocate)
    except (MemoryError, ValueError, OverflowError):
        raise ArgumentError(
            f"there is no memory for the {size_bytes:,} bytes of {shape}\n"
            "note: `rt-types layout` shows how many of them are padding"
        ) from None


def empty_buffer(shape: Shape) -> Buffer:
    """Its storage holds whatever was there, until a transfer pads it."""
    return Buffer._over(shape, _storage_for(shape, np.empty))


@untraced
def restore_buffer(shape: Shape | str, data: object) -> Buffer:
    """A copy or an unpickled Buffer has storage of its own, which is aligned and writable."""
    buffer = empty_buffer(as_shape(shape))
    buffer.storage[...] = Buffer.from_storage(shape, data).storage
    return buffer


class Span:
    """Bytes that start where `first` does. An array of them keeps `first` alive."""

    def __init__(self, first: NDArray, size_bytes: int) -> None:
        self.base = first
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size_bytes,),
            "data": (first.ctypes.data, not first.flags.writeable),
        }


def buffer_at(first: NDArray, shape: Shape) -> Buffer:
    """The Buffer whose storage starts at `first`, with its owner and its write flag."""
    return Buffer._over(shape, np.asarray(Span(first, stored.geometry_of(shape).size_bytes)))


def owns_padding(buffer: Buffer) -> bool:
    """A kernel's result may be a view, whose padding holds elements of the memref that it views."""
    base: object = stored.memory_of(buffer)
    while isinstance(base, np.ndarray):
        base = base.base
    return not isinstance(base, Span)
