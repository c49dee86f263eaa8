"""Whether a NumPy array is a value of a memref type, and its descriptor if it is.

The array is the view: its first element is the memref's first, whatever offset the type states.
"""

from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute

from rt_types.abi.descriptor import Descriptor
from rt_types.elements import Element
from rt_types.errors import ArgumentError
from rt_types.layout.strided import UNKNOWN, Static, Strided, Unknown, row_major_strides
from rt_types.types.shaped import AnyMemRefType, has_identity_layout, static_view

NDArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]


def check_array(
    value: object, type: AnyMemRefType, element: Element, who: str, shown: Attribute | None = None
) -> NDArray:
    """`value` as a plain array, once its element type, rank and sizes are those of `type`."""
    expected, shown = element.dtypes[0], shown or type
    if not isinstance(value, np.ndarray):
        raise ArgumentError(
            f"{who}: expected a NumPy array for {shown}, got {value.__class__.__name__}\n"
            f"note: make one with np.asarray(..., dtype='{expected}')"
        )
    if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
        raise ArgumentError(
            f"{who}: expected a plain array for {shown}, got a masked array\n"
            "note: the kernel cannot see the mask; pass .filled(...) or .data"
        )
    array = np.asarray(value)
    if native(array.dtype) not in element.dtypes:
        raise ArgumentError(
            f"{who}: expected elements of {element.name} ({expected}) for {shown}, "
            f"got {array.dtype}\nnote: values are never cast; convert with .astype('{expected}')"
        )
    if isinstance(type, MemRefType):
        sizes = _stated(type, array).sizes
        if array.ndim != len(sizes):
            raise ArgumentError(
                f"{who}: expected rank {len(sizes)} for {shown}, got rank {array.ndim} "
                f"with shape {array.shape}\nnote: reshape the array"
            )
        for axis, (size, found) in enumerate(zip(sizes, array.shape, strict=True)):
            if size not in (UNKNOWN, found):
                raise ArgumentError(
                    f"{who}, axis {axis}: expected size {size} for {shown}, got {found}\n"
                    "note: pass an array of that size, or declare the size as '?'"
                )
    return array


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _stated(type: AnyMemRefType, array: NDArray) -> Strided[Unknown]:
    if not isinstance(type, MemRefType):
        return Strided(UNKNOWN, (UNKNOWN,) * array.ndim, (UNKNOWN,) * array.ndim)
    view = static_view(type)
    assert view is not None
    return view


def required_strides(type: AnyMemRefType, array: NDArray) -> tuple[Static, ...]:
    """The strides, in elements, that an array of this shape needs to be of `type`."""
    if isinstance(type, MemRefType) and has_identity_layout(type):
        return row_major_strides(array.shape)
    return _stated(type, array).strides


def layout_mismatch(array: NDArray, type: AnyMemRefType, element: Element) -> str | None:
    """Why a kernel cannot use `array` where it lies; None if it can."""
    if not array.size:
        return None
    if not array.dtype.isnative:
        return f"expected the machine's byte order, got {array.dtype.str}"
    if excess := array.ctypes.data % element.align_bytes:
        return (
            f"expected an address aligned to {element.align_bytes} bytes, got one {excess} past it"
        )
    axes = zip(array.shape, array.strides, required_strides(type, array), strict=True)
    for axis, (size, found_bytes, stride) in enumerate(axes):
        if size == 1:  # It is never stepped along, so any stride will do.
            continue
        if stride is UNKNOWN and found_bytes % array.itemsize:
            wanted = f"a stride that is a multiple of {array.itemsize} bytes"
            return f"expected {wanted} on axis {axis}, got {found_bytes}"
        if stride is not UNKNOWN and found_bytes != stride * array.itemsize:
            wanted = f"a stride of {stride * array.itemsize} bytes"
            return f"expected {wanted} on axis {axis}, got {found_bytes}"
    return None


def describe(array: NDArray, type: AnyMemRefType, address: int) -> Descriptor[int]:
    """The descriptor of an array that has no `layout_mismatch`, were its first element at `address`."""
    offset = _stated(type, array).offset
    offset = 0 if offset is UNKNOWN else offset
    strides = (
        found_bytes // array.itemsize if stride is UNKNOWN else stride
        for found_bytes, stride in zip(array.strides, required_strides(type, array), strict=True)
    )
    return Descriptor(
        address, address - offset * array.itemsize, offset, array.shape, tuple(strides)
    )


def reach(descriptor: Descriptor[int]) -> tuple[int, int]:
    """The lowest and the highest position of an element, where there is one."""
    axes = zip(descriptor.sizes, descriptor.strides, strict=True)
    steps = [(size - 1) * stride for size, stride in axes]
    low, high = (descriptor.offset + sum(pick(step, 0) for step in steps) for pick in (min, max))
    return low, high


def check_reach(descriptor: Descriptor[int], index_bits: int, who: str) -> None:
    """Each field, and each position that they lead to, fits an index."""
    ends = reach(descriptor)
    numbers = [
        ("its offset", descriptor.offset),
        *((f"its size on axis {axis}", n) for axis, n in enumerate(descriptor.sizes)),
        *((f"its stride on axis {axis}", n) for axis, n in enumerate(descriptor.strides)),
        *(("the position of its furthest element", n) for n in ends if 0 not in descriptor.sizes),
    ]
    for name, number in numbers:
        if not -(1 << index_bits - 1) <= number < 1 << index_bits - 1:
            remedy = "use index_bits=64, or " * (index_bits < 64) + "pass the array in parts"
            raise ArgumentError(
                f"{who}: {name} is {number}, which does not fit an index of {index_bits} bits\n"
                f"note: {remedy}"
            )
