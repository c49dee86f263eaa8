"""Whether an array or a Buffer is a value of a memref type, and its descriptor if it is.

The array's first element is the memref's first, whatever offset the type states.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from rt_types.abi.descriptor import Descriptor, ranked_storage
from rt_types.abi.packing import stored
from rt_types.abi.packing.specs import MemRefSpec
from rt_types.abi.packing.stored import ArrayOrBuffer, BufferBase, NDArray
from rt_types.abi.storage import Storage, leaves
from rt_types.abi.targets import Target
from rt_types.errors import ArgumentError
from rt_types.foreign.devices import DeviceArray
from rt_types.foreign.views import as_array, cast_remedy
from rt_types.layout.algebra.strided import UNKNOWN, Static
from rt_types.layout.xla.values import Layout

AnyArray: TypeAlias = NDArray | DeviceArray


def check_value(
    value: object, type: MemRefSpec, who: str, shown: str | None = None, lasts: bool = True
) -> ArrayOrBuffer:
    """`check_array`, for a Buffer too."""
    if not isinstance(value, BufferBase):
        return check_array(value, type, who, shown, lasts)
    view = check_array(stored.array_view(value), type, who, shown)
    return view if stored.non_strided_layout(value) is None else value


def check_array(
    value: object, type: MemRefSpec, who: str, shown: str | None = None, lasts: bool = True
) -> NDArray:
    """`value` as a plain array. Raises unless its element type, rank and sizes are those of `type`.

    `lasts` tells whether the array may still be in use after the call returns.
    """
    expected, shown = type.element.dtypes[0], shown or type.text
    if (viewed := as_array(value, who, lasts)) is None:
        kinds = "a Buffer, " * (type.placement is not None) + "a NumPy array, a tensor or a buffer"
        raise ArgumentError(
            f"{who}: expected {kinds} for {shown}, got {value.__class__.__name__}\n"
            f"note: make one with np.asarray(..., dtype='{expected}')"
        )
    if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
        raise ArgumentError(
            f"{who}: expected a plain array for {shown}, got a masked array\n"
            "note: the kernel cannot see the mask; pass .filled(...) or .data"
        )
    array = np.asarray(viewed)
    check_shape(array, value, type, who, shown)
    return array


def check_shape(array: AnyArray, value: object, type: MemRefSpec, who: str, shown: str) -> None:
    """Raises unless the element type, rank and sizes are those of `type`. `array` views `value`."""
    element, expected = type.element, type.element.dtypes[0]
    if native(array.dtype) not in element.dtypes:
        raise ArgumentError(
            f"{who}: expected elements of {element.name} ({expected}) for {shown}, "
            f"got {array.dtype}\nnote: values are never cast; {cast_remedy(value, expected)}"
        )
    if type.stated is not None:
        sizes = type.stated.sizes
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


def address_of(array: AnyArray) -> int:
    return array.address if isinstance(array, DeviceArray) else array.ctypes.data


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def required_strides(type: MemRefSpec, sizes: Sequence[int]) -> tuple[Static, ...]:
    """The strides, in elements, that an array of these sizes needs to be of `type`."""
    implied = type.implied_view(sizes)
    return (implied or type.fields(len(sizes))).strides


def required_layout(type: MemRefSpec, sizes: Sequence[int]) -> Layout | None:
    """The layout that a Buffer of these sizes needs to be of `type`; None if that is strided."""
    return None if type.placement is None else type.placement.layout_for(sizes)


def layout_mismatch(value: ArrayOrBuffer | DeviceArray, type: MemRefSpec) -> str | None:
    """Why a kernel cannot use `value` without a copy; None if it can."""
    array = stored.array_view(value) if isinstance(value, BufferBase) else value
    layout = required_layout(type, value.shape)
    if not array.size:
        return None
    if layout is None and isinstance(value, BufferBase):
        return f"expected an array with strides, got a Buffer of the layout {value.layout}"
    if layout is not None and not stored.has_layout(value, layout):
        found = "an array with strides"
        if isinstance(value, BufferBase):
            found = f"one of {value.layout}"
        return f"expected a Buffer of the layout {layout}, got {found}"
    if not array.dtype.isnative:
        return f"expected the machine's byte order, got {array.dtype.str}"
    if excess := address_of(array) % type.element.align_bytes:
        return f"expected an address aligned to {type.element.align_bytes} bytes, got one {excess} past it"
    if isinstance(value, BufferBase):
        return None
    if layout is None:
        strides = required_strides(type, array.shape)
    else:  # At some sizes, an affine map puts the elements where plain strides do.
        strides = stored.strides_for(layout, array.shape)
    axes = zip(array.shape, array.strides, strides, strict=True)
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


def remedy(value: ArrayOrBuffer | DeviceArray, type: MemRefSpec) -> str:
    """The remedy for a `layout_mismatch`."""
    if (layout := required_layout(type, value.shape)) is not None:
        if isinstance(value, DeviceArray):
            return f"upload the storage of rt.relayout(..., '{layout}'), and give pack_memref its address="
        return f"convert it with rt.relayout(..., '{layout}')"
    if isinstance(value, BufferBase):
        return "convert it with np.asarray"
    return "copy it into that layout, or declare the stride as '?'"


def _describe(array: AnyArray, type: MemRefSpec, address: int) -> Descriptor[int]:
    """The descriptor of an array without a `layout_mismatch`, with its first element at `address`."""
    offset = type.fields(array.ndim).offset
    offset = 0 if offset is UNKNOWN else offset
    pairs = zip(array.strides, required_strides(type, array.shape), strict=True)
    strides = tuple(found // array.itemsize if n is UNKNOWN else n for found, n in pairs)
    return Descriptor(address, address - offset * array.itemsize, offset, array.shape, strides)


def reach(descriptor: Descriptor[int]) -> tuple[int, int]:
    """The lowest and the highest position of an element, where there is one."""
    axes = zip(descriptor.sizes, descriptor.strides, strict=True)
    steps = [(size - 1) * stride for size, stride in axes]
    low, high = (descriptor.offset + sum(pick(step, 0) for step in steps) for pick in (min, max))
    return low, high


def _check_reach(descriptor: Descriptor[int], type: MemRefSpec, index_bits: int, who: str) -> None:
    """Each field, and each position that they lead to, fits an index."""
    ends = reach(descriptor)
    numbers = [
        ("its offset", descriptor.offset),
        *((f"its size on axis {axis}", n) for axis, n in enumerate(descriptor.sizes)),
        *((f"its stride on axis {axis}", n) for axis, n in enumerate(descriptor.strides)),
        *(("the position of its furthest element", n) for n in ends if 0 not in descriptor.sizes),
    ]
    if (placement := type.placement) is not None:
        numbers.append(("its count of slots", placement.slot_count(descriptor.sizes)))
    for name, number in numbers:
        if not -(1 << index_bits - 1) <= number < 1 << index_bits - 1:
            advice = "use index_bits=64, or " * (index_bits < 64) + "pass the array in parts"
            raise ArgumentError(
                f"{who}: {name} is {number}, which does not fit an index of {index_bits} bits\n"
                f"note: {advice}"
            )


def descriptor_bytes(
    array: AnyArray, type: MemRefSpec, address: int, target: Target, who: str
) -> bytes:
    """The bytes of a ranked descriptor, once they are known to fit the target's index."""
    found = _describe(array, type, address)
    _check_reach(found, type, target.index_bits, who)
    return encode(ranked_storage(array.ndim, target, type.space), found.slots)


def encode(storage: Storage, slots: Sequence[int]) -> bytes:
    """The bytes of a struct of integers and pointers. Every target is little-endian."""
    data = bytearray(storage.size_bytes)
    for (_, _, start, scalar), number in zip(leaves(storage), slots, strict=True):
        size = scalar.size_bytes
        data[start : start + size] = (number % 256**size).to_bytes(size, "little")
    return bytes(data)
