"""Allocating, copying and transferring the buffers of tensors."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    MemRefType,
    StridedLayoutAttr,
    UnitAttr,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.algebra.strided import UNKNOWN, Strided
from rt_types.lowering.ir.builder import INDEX, Builder, Extent, Index, segment_sizes
from rt_types.lowering.ir.conditionals import either
from rt_types.lowering.ir.sizes import dynamic_sizes, new_memref, size_of
from rt_types.lowering.ir.symbols import COUNTED
from rt_types.types.layouts import implied_view, symbolic_sizes
from rt_types.types.shaped import AnyMemRefType, static_view

_ACCESSES = {"memref.copy", "memref.dim", "memref.load", "memref.store"}


def view(b: Builder, name: str, memref: SSAValue) -> SSAValue:
    return b.value(name, [memref], memref.type)


def allocated(b: Builder, type: Attribute, sizes: Sequence[SSAValue]) -> SSAValue:
    """A new buffer with one reference."""
    op = new_memref(b, type, sizes)
    op.attributes[COUNTED] = UnitAttr()
    return op.results[0]


def copy_of(b: Builder, source: SSAValue, type: Attribute) -> SSAValue:
    """The elements of any memref, in a new buffer of `type`."""
    return _copy(b, source, type, partial(allocated, b))


def plain_copy(b: Builder, source: SSAValue, type: Attribute, name: str) -> SSAValue:
    """A copy without a reference count, in a memref of any layout that the op `name` allocates."""
    return _copy(b, source, type, partial(_with_any_layout, b, name))


def _copy(
    b: Builder,
    source: SSAValue,
    type: Attribute,
    allocate: Callable[[Attribute, Sequence[SSAValue]], SSAValue],
) -> SSAValue:
    assert isinstance(type, AnyMemRefType)
    if isinstance(type, MemRefType):
        copy = allocate(type, dynamic_sizes(b, source, type))
    else:
        rank = b.value("memref.rank", [source], INDEX)
        shape_type = MemRefType(INDEX, [DYNAMIC_INDEX])
        (shape,) = new_memref(b, shape_type, [rank], "memref.alloca").results
        with b.fold(b.extent(rank), 1) as (axis, so_far, carry):
            size = size_of(b, source, axis)
            b.op("memref.store", [size.value, shape, axis.value])
            count = carry(so_far * size)
        flat = MemRefType(type.element_type, [DYNAMIC_INDEX], memory_space=type.memory_space)
        copy = b.value("memref.reshape", [allocate(flat, [count.value]), shape], type)
    b.op("memref.copy", [source, copy])
    return copy


def _with_any_layout(
    b: Builder, name: str, type: Attribute, dynamic: Sequence[SSAValue]
) -> SSAValue:
    """A dynamic offset is the least. Axes with dynamic strides are row-major, outside the others."""
    assert isinstance(type, MemRefType)
    stated = static_view(type)
    is_open = stated is not None and UNKNOWN in (stated.offset, *stated.strides)
    counts_down = stated is not None and any(isinstance(n, int) and n < 0 for n in stated.strides)
    if stated is None or not (is_open or counts_down) or implied_view(type, symbolic_sizes(type)):
        return new_memref(b, type, dynamic, name).results[0]
    sizes = b.extents(reading.mixed(type.get_shape(), dynamic))
    strides: list[Extent] = [n if isinstance(n, int) else 0 for n in stated.strides]
    span: Extent = 1
    least: Extent = 0
    for size, stride in zip(sizes, stated.strides, strict=True):
        if isinstance(stride, int):
            reach = b.select(b.compare(size, "eq", 0), 0, size - 1) * abs(stride)
            span, least = span + reach, least + reach if stride < 0 else least
    for axis in reversed([axis for axis, n in enumerate(stated.strides) if n is UNKNOWN]):
        strides[axis], span = span, span * sizes[axis]
    if counts_down:  # No op allocates such a layout.
        offset = stated.offset if isinstance(stated.offset, int) else least
        b.check(b.compare(offset, "sge", least), "cannot allocate with an offset of ", offset)
        return _flat_view(b, name, type, Strided(offset, tuple(sizes), tuple(strides)), span)
    layout = StridedLayoutAttr(
        [n if isinstance(n, int) else None for n in strides],
        stated.offset if isinstance(stated.offset, int) else 0,
    )
    symbols = [n.value for n in strides if isinstance(n, Index)]
    new = b.value(
        name,
        [*dynamic, *symbols],
        MemRefType(type.element_type, type.shape, layout, type.memory_space),
        operandSegmentSizes=segment_sizes(dynamic, symbols),
    )
    return b.value("memref.cast", [new], type)


def _flat_view(
    b: Builder, name: str, type: MemRefType, wanted: Strided[Extent], span: Extent
) -> SSAValue:
    """A view of a new flat memref, which has `span` elements after the offset."""
    element, space = type.element_type, type.memory_space
    unknown = [DYNAMIC_INDEX] * len(type.shape)
    flat = MemRefType(element, [DYNAMIC_INDEX], memory_space=space)
    memory = new_memref(b, flat, [b.index(wanted.offset + span)], name).results
    parts = [[*map(b.index, part)] for part in ([wanted.offset], wanted.sizes, wanted.strides)]
    loose = b.value(
        "memref.reinterpret_cast",
        [*memory, *(number for part in parts for number in part)],
        MemRefType(element, unknown, StridedLayoutAttr([None] * len(unknown), None), space),
        operandSegmentSizes=segment_sizes(memory, *parts),
        static_offsets=DenseArrayBase.from_list(i64, [DYNAMIC_INDEX]),
        static_sizes=DenseArrayBase.from_list(i64, unknown),
        static_strides=DenseArrayBase.from_list(i64, unknown),
    )
    return b.value("memref.cast", [loose], type)


def replaced_by_copy(b: Builder, buffer: SSAValue) -> SSAValue:
    copy = copy_of(b, buffer, buffer.type)
    b.op("rt.release", [buffer])
    return copy


def writable(b: Builder, buffer: SSAValue) -> SSAValue:
    """The buffer itself if this is the only reference to it, and else a copy."""
    is_unique = b.value("rt.is_unique", [buffer], i1)
    return either(
        b, is_unique, lambda: view(b, "rt.as_unique", buffer), lambda: replaced_by_copy(b, buffer)
    )


def dense(b: Builder, buffer: SSAValue) -> SSAValue:
    """A row-major buffer. An unranked memref from outside may have any strides."""
    if isinstance(buffer.type, MemRefType):
        return buffer
    is_dense = b.value("rt.is_dense", [buffer], i1)
    return either(b, is_dense, lambda: buffer, lambda: replaced_by_copy(b, buffer))


def lent(b: Builder, buffer: SSAValue) -> SSAValue:
    return view(b, "rt.lend", buffer)


def borrowed(b: Builder, memref: SSAValue) -> SSAValue:
    return dense(b, view(b, "rt.borrow", memref))


def is_access(op: Operation) -> bool:
    """Whether it only reads or writes its buffers, and keeps no reference to them."""
    return op.name in _ACCESSES or op.dialect_name() == "linalg"


def is_fresh(buffer: SSAValue) -> bool:
    """Whether it is a counted allocation to which no op takes another reference."""
    owner, users = buffer.owner, (use.operation for use in buffer.uses)
    return (
        isinstance(owner, Operation)
        and owner.name == "memref.alloc"
        and COUNTED in owner.attributes
        and all(op.name == "func.return" or is_access(op) for op in users)
    )


def movable(b: Builder, buffer: SSAValue) -> SSAValue:
    """A unique buffer whose count is in its own allocation, so that a task can return it as a memref."""
    has_separate_count = b.value("rt.is_new", [lent(b, buffer), buffer], i1)
    is_ready = b.cmpi("ugt", b.value("rt.is_unique", [buffer], i1), has_separate_count)
    return either(b, is_ready, lambda: buffer, lambda: replaced_by_copy(b, buffer))


def owned_by_caller(b: Builder, buffer: SSAValue) -> SSAValue:
    """A plain memref that the caller owns, unless it views an argument or a constant."""
    is_counted = b.value("rt.is_counted", [buffer], i1)
    is_shared = b.cmpi("ne", is_counted, b.value("rt.is_unique", [buffer], i1))
    return lent(b, either(b, is_shared, lambda: replaced_by_copy(b, buffer), lambda: buffer))
