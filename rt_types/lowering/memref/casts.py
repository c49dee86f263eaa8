"""Casts and reshapes, which keep the elements where they are.

Each checks what it cannot prove. That costs a few comparisons, and a false one would make every
later access read the wrong memory.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.algebra.strided import MAX_RANK, Strided, product
from rt_types.lowering.ir.builder import INDEX, Builder, Extent, Index
from rt_types.lowering.memref.bounds import is_empty
from rt_types.lowering.memref.checked_sizes import Count, multiply_add
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.lowering.memref.values import Ranked, Unranked
from rt_types.types.printer import mlir_text


def check_strides(
    b: Builder, view: Strided[Index], expected: Sequence[Extent], claim: str, remedy: str
) -> None:
    """A stride is never used on an axis of length 1, or where there are no elements."""
    for axis, (found, wanted) in enumerate(zip(view.strides, expected, strict=True)):
        agrees = b.compare(found, "eq", wanted)
        if agrees is not True:
            is_fine = b.any(agrees, b.compare(view.sizes[axis], "eq", 1), is_empty(b, view.sizes))
            message = (f"{claim} a stride of ", wanted, f" on axis {axis}, not ", found, remedy)
            b.check(is_fine, *message)


def _cast(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, source, type = f.b, f.memref(op.operands[0]), op.results[0].type
    if not isinstance(type, MemRefType):
        return [f.unranked(op.operands[0], op)]
    claim, rank = f"the cast to {mlir_text(type)} needs", type.get_num_dims()
    if isinstance(source, Unranked):
        b.check(b.compare(source.rank, "eq", rank), f"{claim} rank {rank}, not ", source.rank)
        source = f.descriptors.reload(source, rank)
    found, stated = source.view, source.refined(type).view
    for axis, (size, wanted) in enumerate(zip(found.sizes, stated.sizes, strict=True)):
        agrees = b.compare(size, "eq", wanted)
        b.check(agrees, f"{claim} size ", wanted, f" on axis {axis}, not ", size)
    remedy = "\nnote: cast to a layout with '?' there, or copy the elements"
    check_strides(b, found, stated.strides, claim, remedy)
    agrees = b.compare(found.offset, "eq", stated.offset)
    if agrees is not True:
        is_fine = b.any(agrees, is_empty(b, found.sizes))
        b.check(is_fine, f"{claim} offset ", stated.offset, ", not ", found.offset, remedy)
    return [source]


def _collapse_shape(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, source = f.b, f.ranked(op.operands[0])
    view, groups = source.view, reading.groups(op)
    if not groups:
        _check_counts(b, op, [_count(b, view.sizes)], [1])
    stated = source.viewed_as(view.select([group[-1] for group in groups]))
    stated = stated.refined(reading.type_of(op.results[0], MemRefType))
    sizes, strides = [], []
    for group, stride in zip(groups, stated.view.strides, strict=True):
        if not isinstance(stride, int):  # That of the innermost axis which is longer than 1.
            stride = view.strides[group[0]]
            for axis in group[1:]:
                stride = b.select(b.compare(view.sizes[axis], "eq", 1), stride, view.strides[axis])
        sizes.append(product(view.sizes[axis] for axis in group))
        strides.append(stride)
    collapsed: Strided[Index] = Strided(view.offset, tuple(sizes), tuple(strides))
    remedy = "\nnote: copy the elements into a dense memref first"
    dense = collapsed.expand(groups, view.sizes).strides
    check_strides(b, view, dense, "memref.collapse_shape needs", remedy)
    _check_counts(b, op, sizes, source.viewed_as(collapsed).refined(op.results[0].type).view.sizes)  # type: ignore[arg-type]
    return [source.viewed_as(collapsed)]


def _expand_shape(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    source, groups = f.ranked(op.operands[0]), reading.groups(op)
    given = f.b.extents(reading.mixed(reading.integers(op, "static_output_shape"), op.operands[1:]))
    sizes = stated_sizes(f, op, source, given)
    check_groups(f.b, op, source.view.sizes, sizes)
    return [source.viewed_as(source.view.expand(groups, sizes))]


def check_groups(
    b: Builder, op: Operation, before: Sequence[Extent], after: Sequence[Extent]
) -> None:
    """Each axis is expanded into as many elements as it has."""
    groups = reading.groups(op) or [tuple(range(len(after)))]
    held = [_count(b, [after[axis] for axis in group]) for group in groups]
    _check_counts(b, op, before or [1], held)


def stated_sizes(
    f: FunctionLowering, op: Operation, source: Ranked, given: Sequence[Extent]
) -> tuple[Extent, ...]:
    """The sizes of a view's result, once those that were `given` agree with its type."""
    b, type = f.b, reading.type_of(op.results[0], MemRefType)
    stated = source.viewed_as(Strided(0, tuple(given), tuple(given))).refined(type).view.sizes
    for axis, (size, wanted) in enumerate(zip(given, stated, strict=True)):
        fits = b.all(b.compare(size, "eq", wanted), b.compare(size, "sge", 0))
        b.check(fits, f"{op.name} to {mlir_text(type)} cannot have size ", size, f" on axis {axis}")
    return stated


def _count(b: Builder, sizes: Sequence[Extent]) -> Extent:
    """Their product, or -1 where that overflows, so that it cannot wrap around to a true count."""
    count: Count = 1
    for size in sizes:
        count = multiply_add(b, count, size, 0)
    if isinstance(count, int):
        return count if count < 2**63 else -1
    narrow = b.integer(count, INDEX)
    return b.select(b.cmpi("eq", b.integer(narrow), count), Index(narrow, b), -1)


def _check_counts(
    b: Builder, op: Operation, before: Sequence[Extent], after: Sequence[Extent]
) -> None:
    for old, new in zip(before, after, strict=True):
        b.check(b.compare(old, "eq", new), f"{op.name} turns ", old, " elements into ", new)


def _reshape(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    source, shape = op.operands
    base, type = f.base(source), op.results[0].type
    count = _dense_count(f, op, source)

    def size(axis: Extent) -> Extent:
        number = f.element(shape).load(f.b, f.address(shape, [axis]))
        return Index(f.b.integer(f.b.relabel(number, f.element(shape).lowered), INDEX), f.b)

    if isinstance(type, MemRefType):
        sizes = stated_sizes(f, op, base, [size(axis) for axis in range(type.get_num_dims())])
        _check_counts(f.b, op, [count], [_count(f.b, sizes)])
        return [Ranked(base.allocated, f.address(source), Strided.row_major(sizes))]

    b, (rank,) = f.b, f.ranked(shape).view.sizes
    b.check(b.compare(rank, "ule", MAX_RANK), "memref.reshape to rank ", rank, f", over {MAX_RANK}")
    memory = f.descriptor_memory(op, rank if isinstance(rank, int) else MAX_RANK)
    f.descriptors.spill(base.viewed_as(Strided(base.view.offset, (), ())), memory)
    result = Unranked(rank, memory)
    with b.fold(rank, 1) as (step, stride, carry):
        axis = rank - 1 - step
        length = size(axis)
        b.check(b.compare(length, "sge", 0), "memref.reshape to size ", length, " on axis ", axis)
        f.descriptors.store_index(result, "sizes", axis, length)
        f.descriptors.store_index(result, "strides", axis, stride)
        new_count = carry(_count(b, [stride, length]))
    _check_counts(b, op, [count], [new_count])
    return [result]


def _dense_count(f: FunctionLowering, op: Operation, value: SSAValue) -> Extent:
    """The number of elements of a memref, after checking that it is dense and row-major."""
    b, memref = f.b, f.memref(value)
    claim, remedy = f"{op.name} needs", "\nnote: copy the elements into a dense memref first"
    if isinstance(memref, Ranked):
        dense: Strided[Index] = Strided.row_major(memref.view.sizes)
        check_strides(b, memref.view, dense.strides, claim, remedy)
        return product(memref.view.sizes)
    count = f.fold_axes(value, 1, lambda so_far, size, _: so_far * size)
    with b.fold(memref.rank, 1) as (step, wanted, carry):
        last = memref.rank - 1 - step
        size, found = f.descriptors.load_axis(memref, last)
        is_unused = b.any(b.compare(size, "eq", 1), b.compare(count, "eq", 0))
        is_fine = b.any(b.compare(found, "eq", wanted), is_unused)
        message = (f"{claim} a stride of ", wanted, " on axis ", last, ", not ", found, remedy)
        b.check(is_fine, *message)
        carry(wanted * size)
    return count


RULES: dict[str, Rule] = {
    "memref.cast": _cast,
    "memref.collapse_shape": _collapse_shape,
    "memref.expand_shape": _expand_shape,
    "memref.memory_space_cast": _cast,  # A CPU has one address space.
    "memref.reshape": _reshape,
}
