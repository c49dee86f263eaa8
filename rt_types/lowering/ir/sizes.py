"""Sizes, allocations and bounds checks, for memrefs and tensors alike."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, ShapedType, StringAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.lowering.ir.builder import (
    INDEX,
    Builder,
    Extent,
    Index,
    integer_attribute,
    segment_sizes,
)
from rt_types.types.tensors import AnyTensorType


def size_of(b: Builder, value: SSAValue, axis: Extent) -> Index:
    name = "tensor.dim" if isinstance(value.type, AnyTensorType) else "memref.dim"
    return Index(b.value(name, [value, b.index(axis)], INDEX), b)


def dynamic_sizes(b: Builder, value: SSAValue, type: Attribute) -> list[SSAValue]:
    """The sizes of `value` on the axes that are dynamic in `type`."""
    assert isinstance(type, ShapedType)
    axes = (axis for axis, size in enumerate(type.get_shape()) if size == DYNAMIC_INDEX)
    return [size_of(b, value, axis).value for axis in axes]


def new_memref(
    b: Builder, type: Attribute, sizes: Sequence[SSAValue] = (), name: str = "memref.alloc"
) -> Operation:
    return b.op(name, sizes, [type], operandSegmentSizes=segment_sizes(sizes, ()))


def scratch(b: Builder, role: str, size_bytes: int, type: Attribute) -> SSAValue:
    """Stack memory as a memref of rank 0 or as a pointer. The ops of one role share it."""
    op = b.op("rt.scratch", (), [type])
    op.attributes |= {"role": StringAttr(role), "size_bytes": integer_attribute(size_bytes)}
    return op.results[0]


def address_in(b: Builder, memref: SSAValue, position: Extent = 0) -> SSAValue:
    """As an `i64`. `position` counts slots from the aligned pointer."""
    return b.value("rt.address", [memref, b.index(position)], i64)


def magnitude(b: Builder, number: Extent) -> Extent:
    return b.select(b.compare(number, "slt", 0), 0 - number, number)


def check_index(b: Builder, index: Sequence[Extent], sizes: Sequence[Extent]) -> None:
    for axis, (at, size) in enumerate(zip(index, sizes, strict=True)):
        message = ("index ", at, f" is out of bounds on axis {axis}, of size ", size)
        b.check(b.compare(at, "ult", size), *message)
