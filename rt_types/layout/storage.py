"""Storage as raw bytes: viewing an object's memory, and scattering elements into their slots."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rt_types.errors import ArgumentError
from rt_types.foreign.views import as_array


def bytes_of(data: Any) -> NDArray[np.uint8]:
    """The memory of `data` in the order of its addresses.

    The array holds a buffer export, so that `data` can be neither resized nor closed.
    """
    storage = getattr(data, "storage", data)  # An `rt.Buffer` belongs to a higher layer.
    data = data if callable(storage) else storage  # A PyTorch tensor has a method of that name.
    fault = f"{type(data).__name__} cannot be storage"
    if (viewed := as_array(data, fault, as_bytes=True)) is None:
        raise ArgumentError(
            f"{fault}: it has no bytes to view\nnote: give bytes, a bytearray, an mmap or an array"
        )
    array = np.asarray(viewed)
    if array.dtype.hasobject:
        raise ArgumentError("storage cannot hold Python objects\nnote: give an array of numbers")
    ordered = array.transpose(np.argsort(array.strides)[::-1].tolist())
    if not ordered.flags.c_contiguous:
        raise ArgumentError(
            f"storage has to be one contiguous block, and this has the shape {array.shape} with "
            f"the strides {array.strides}\nnote: copy it with np.ascontiguousarray"
        )
    return ordered.reshape(-1).view(np.uint8)


class _Hashable(np.ndarray[Any, Any]):
    def __hash__(self) -> int:  # type: ignore[override]
        return 0


def as_constant(data: Any) -> memoryview:
    """The elements of an array or a buffer in row-major order, as a view that can stand for `bytes`.

    A view is hashed by its contents, but only if what it views can be hashed.
    """
    array = np.ascontiguousarray(data if isinstance(data, np.ndarray) else memoryview(data))
    return array.reshape(-1).view(np.uint8).view(_Hashable).data.toreadonly()


def scattered(
    chunks: Iterable[tuple[NDArray[np.uint8], Any]], count: int, slot_bits: int
) -> memoryview:
    """`count` slots, low bits first. Each row of a chunk goes to its position; the rest is 0."""
    is_packed = slot_bits % 8
    width = slot_bits if is_packed else slot_bits // 8
    slots = np.zeros((count, width), np.uint8)
    for elements, positions in chunks:
        if is_packed:
            elements = np.unpackbits(elements, axis=1, count=slot_bits, bitorder="little")
        slots[positions, : elements.shape[1]] = elements[:, :width]
    return as_constant(np.packbits(slots, bitorder="little") if is_packed else slots)
