"""The base of `rt.Buffer`: bytes in one of XLA's layouts. The runtime adds the conversions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn, Self, TypeAlias

import numpy as np

from rt_types.elements import Element, element_for_dtype
from rt_types.errors import ArgumentError
from rt_types.foreign.devices import DeviceArray
from rt_types.layout.algebra import tiling
from rt_types.layout.algebra.strided import strides_in_order
from rt_types.layout.algebra.symbolic import any_index
from rt_types.layout.xla.shapes import Shape, element_of
from rt_types.layout.xla.values import Layout, why_no_offsets

NDArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]


@lru_cache(maxsize=256)
def addressing(layout: Layout, element_bytes: int) -> Layout | None:
    """The fields of `layout` that affect addresses, or None if it is strided."""
    bits = 0 if layout.element_size_in_bits == 8 * element_bytes else layout.element_size_in_bits
    if not bits and not layout.tiles:
        return None
    return Layout(
        layout.minor_to_major,
        layout.tiles,
        element_size_in_bits=bits,
        tail_padding_alignment_in_elements=layout.tail_padding_alignment_in_elements,
    )


def aligned_bytes(size_bytes: int, align_bytes: int, allocate: Callable[..., NDArray]) -> NDArray:
    """`allocate` is `np.zeros` or `np.empty`."""
    memory = allocate(size_bytes + align_bytes, np.uint8)
    return memory[-memory.ctypes.data % align_bytes :][:size_bytes]


def strides_for(layout: Layout, sizes: Sequence[int]) -> tuple[int, ...]:
    """The strides, in elements, of a layout whose `addressing` is None."""
    return strides_in_order(sizes, layout.major_to_minor)


def element_in(shape: Shape) -> Element:
    """The element type of `shape`. Raises if no Buffer can have that shape."""
    element, layout = element_of(shape), shape.layout
    if not element.dtypes:
        raise ArgumentError(
            f"NumPy has no dtype for the elements of {shape}\n"
            "note: upgrade ml_dtypes, or describe the same bytes as pred or as a wider integer"
        )
    if reason := why_no_offsets(layout):
        raise ArgumentError(f"{shape} {reason}, and a Buffer is dense\nnote: give a dense layout")
    if 0 < layout.element_size_in_bits < element.bits:
        raise ArgumentError(
            f"{shape} has slots of {layout.element_size_in_bits} bits for elements of "
            f"{element.bits}\nnote: values are never cast; convert them first, or widen E"
        )
    return element


@lru_cache(maxsize=256)
def shape_for(dtype: np.dtype[Any], sizes: tuple[int, ...], layout: Layout) -> Shape:
    """The shape of an array of this dtype, in either byte order."""
    element = element_for_dtype(dtype)
    if element is None or element.xla_name is None:
        raise ArgumentError(
            f"XLA has no element type for {dtype}\nnote: convert the array with .astype(...)"
        )
    return Shape(element.xla_name, sizes, layout)


class Geometry(NamedTuple):
    """What all Buffers of one shape have in common."""

    dtype: np.dtype[Any]
    sizes: tuple[int, ...]
    byte_strides: tuple[int, ...]
    size_bytes: int
    addressing: Layout | None


@lru_cache(maxsize=256)
def geometry_of(shape: Shape) -> Geometry:
    dtype, sizes = element_in(shape).dtypes[0], shape.sizes
    non_strided, strides = addressing(shape.layout, dtype.itemsize), (0,) * len(sizes)
    if non_strided is None and 0 not in sizes:
        strides = tuple(step * dtype.itemsize for step in strides_for(shape.layout, sizes))
    return Geometry(dtype, sizes, strides, shape.size_bytes, non_strided)


class BufferBase:
    """Storage and its shape. It is immutable, so that a check of it stays valid.

    `_view` has the dtype, the sizes and the address. It has the strides too if `_addressing` is
    None, and otherwise zeros, as a descriptor does. Of `_storage`, which the user sees, only the
    write flag is read.
    """

    __slots__ = ("__weakref__", "_addressing", "_memory", "_shape", "_storage", "_view")

    _addressing: Layout | None
    _memory: NDArray
    _shape: Shape
    _storage: NDArray
    _view: NDArray

    @classmethod
    def _over(cls, shape: Shape, memory: NDArray) -> Self:
        """`memory` is a contiguous array of at least the shape's bytes."""
        dtype, sizes, byte_strides, size_bytes, non_strided = geometry_of(shape)
        memory = memory[:size_bytes]
        try:
            view = np.ndarray(sizes, dtype, memory, 0, byte_strides)
        except ValueError as error:
            raise ArgumentError(f"no NumPy array can have the shape {shape}: {error}") from None
        self = object.__new__(cls)
        fields = {"_addressing": non_strided, "_memory": memory, "_shape": shape, "_view": view}
        for name, value in (*fields.items(), ("_storage", memory.view())):
            object.__setattr__(self, name, value)
        return self

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(
            f"cannot change '{name}' of a Buffer\n"
            "note: write into .storage[...], or make another with Buffer.from_storage"
        )

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name)

    @property
    def shape(self) -> tuple[int, ...]:
        """The logical sizes."""
        return tuple(self._view.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._view.dtype

    @property
    def layout(self) -> Layout:
        return self._shape.layout

    @property
    def storage(self) -> NDArray:
        """The bytes, with their padding, as a 1-D array of uint8."""
        return self._storage


ArrayOrBuffer: TypeAlias = NDArray | BufferBase


def array_view(value: ArrayOrBuffer) -> NDArray:
    """An array with the dtype, sizes, address and write flag of `value`, and its strides if any."""
    if not isinstance(value, BufferBase):
        return value
    view = value._view.view()
    if not value._storage.flags.writeable:
        view.flags.writeable = False
    return view


def non_strided_layout(value: object) -> Layout | None:
    """The `addressing` of a tiled or packed Buffer. None for any strided value."""
    return value._addressing if isinstance(value, BufferBase) else None


def memory_of(value: ArrayOrBuffer) -> NDArray:
    """An array over all the memory that belongs to `value`."""
    return value._memory if isinstance(value, BufferBase) else value


def arrays_in(value: BufferBase) -> tuple[NDArray, ...]:
    return value._memory, value._storage, value._view


def shape_of(value: BufferBase) -> Shape:
    return value._shape


def has_layout(value: ArrayOrBuffer | DeviceArray, layout: Layout) -> bool:
    """Whether `value` has the tiles and the packing of `layout`, or equivalent ones."""
    found, wanted = non_strided_layout(value), addressing(layout, value.dtype.itemsize)
    if found is None or wanted is None or found is wanted:
        return found is wanted
    return _is_equivalent(found, wanted, value.shape)


@lru_cache(maxsize=256)
def _is_equivalent(found: Layout, wanted: Layout, sizes: tuple[int, ...]) -> bool:
    """Whether `found` provably puts each element where `wanted` does, and has as many slots."""
    if found.element_size_in_bits != wanted.element_size_in_bits:
        return False
    if tiling.slot_count(found, sizes) < tiling.slot_count(wanted, sizes):
        return False
    if 0 in sizes:
        return True
    index = any_index(sizes)
    return bool(tiling.position(found, sizes, index) == tiling.position(wanted, sizes, index))
