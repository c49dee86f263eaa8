"""`memref.copy`: check that the sizes agree, and then call the copier."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import cast

from xdsl.dialects.builtin import MemRefType, i64
from xdsl.ir import Operation, SSAValue

from rt_types.layout.algebra.plans import Divisors, Position, common_divisors, steps_of
from rt_types.layout.algebra.strided import product, row_major_strides
from rt_types.lowering import support
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, Extent
from rt_types.lowering.ir.conditionals import either, only_if
from rt_types.lowering.memref import bounds
from rt_types.lowering.memref.checked_sizes import in_bytes
from rt_types.lowering.memref.elements import slot_bits
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.lowering.memref.scratch import allocate
from rt_types.lowering.memref.values import MemRef, Ranked
from rt_types.native.copy.encoding import Slots, direct_phase, encode_job, encode_plan, format_of
from rt_types.native.copy.structs import Format
from rt_types.types.layouts import LayoutAttr, placement_of, symbolic_sizes
from rt_types.types.shaped import element_of


def _is_dense(memref: MemRef) -> bool:
    """Whether the strides are statically known to be row-major."""
    if not isinstance(memref, Ranked):
        return False
    sizes, strides = memref.view.sizes, memref.view.strides
    return all(isinstance(size, int) for size in sizes[1:]) and strides == row_major_strides(sizes)


def _threads(f: FunctionLowering) -> int:
    """The most that a copy may use, or 0 for no limit. Where there are tasks, they have the CPUs."""
    return 1 if f.has_tasks else f.threads


def _check_size(b: Builder, axis: Extent, source: Extent, target: Extent) -> None:
    message = ("memref.copy from size ", source, " to size ", target, " on axis ", axis)
    b.check(b.compare(source, "eq", target), *message)


def _ranked(f: FunctionLowering, value: SSAValue, rank: int) -> Ranked:
    memref = f.memref(value)
    if isinstance(memref, Ranked):
        return memref
    message = ("memref.copy between rank ", memref.rank, f" and rank {rank}")
    f.b.check(f.b.compare(memref.rank, "eq", rank), *message)
    return f.descriptors.reload(memref, rank)


def _span(f: FunctionLowering, value: SSAValue) -> tuple[SSAValue, SSAValue]:
    """The address of the lowest byte, and that past the highest."""
    (low, high), bits = bounds.position_range(f, value), slot_bits(value)
    return f.address_at(value, low), f.address_at(value, high + 1 + (7 // bits if bits else 0))


@contextmanager
def _snapshot(f: FunctionLowering, source: SSAValue, target: SSAValue) -> Iterator[Ranked]:
    """The source, or if writing the target could change it, a copy of its bytes."""
    b, (first, end), theirs = f.b, _span(f, source), _span(f, target)
    low, high, their_low, their_high = (llvm_ops.number_of(b, p) for p in (first, end, *theirs))
    overlaps = b.all(b.cmpi("ult", low, their_high), b.cmpi("ult", their_low, high))
    memref, align_bytes = f.ranked(source), f.element(source).align_bytes
    size_bytes = b.value("arith.subi", [high, low], i64)
    memory = either(
        b, overlaps, lambda: allocate(b, size_bytes, align_bytes)[0], lambda: llvm_ops.address(b, 0)
    )

    def copied() -> SSAValue:
        (start,) = support.call(b, "rt.align", memory, align_bytes)
        support.call(b, "rt.move", start, first, size_bytes)
        return start

    lowest = either(b, overlaps, copied, lambda: first)
    view = replace(memref.view, offset=memref.view.offset - bounds.position_range(f, source)[0])
    yield Ranked(memref.allocated, lowest, view)
    with only_if(b, overlaps):
        support.call(b, "rt.free", memory)


def _divisors(*values: SSAValue) -> Divisors | None:
    typed = [(p, cast(MemRefType, v.type)) for v in values if (p := placement_of(v.type))]
    sizes = symbolic_sizes(max((type for _, type in typed), key=MemRefType.has_static_shape))
    return common_divisors([partial(placement.position, sizes) for placement, _ in typed], sizes)


def _order(rank: int, *values: SSAValue) -> Sequence[int]:
    """The axes of the last that has one of XLA's layouts, from major to minor."""
    layouts = (cast(MemRefType, v.type).layout for v in values if placement_of(v.type))
    orders = [layout.data.major_to_minor for layout in layouts if isinstance(layout, LayoutAttr)]
    return orders[-1] if orders else range(rank)


def _position(value: SSAValue, memref: Ranked) -> Position:
    """From its first element."""
    if placement := placement_of(value.type):
        return partial(placement.position, memref.view.sizes)
    return replace(memref.view, offset=0).position


def _in_memory(f: FunctionLowering, words: Sequence[Extent | SSAValue]) -> SSAValue:
    b, memory = f.b, f.scratch.temporary("copy", 8 * len(words))
    for number, word in enumerate(words):
        llvm_ops.store(b, b.integer(word), llvm_ops.advance(b, memory, 8 * number), 8)
    return memory


def _call_copier(f: FunctionLowering, *sides: tuple[SSAValue, Ranked]) -> None:
    """With one job if the layouts have tile indices in common, and else with a plan."""
    b, values, sizes = f.b, [value for value, _ in sides], sides[1][1].view.sizes
    stored, starts = f.element(values[0]), []
    for value, memref in sides:
        with f.overriding(value, memref):
            starts.append(f.address(value))
    positions = [_position(*side) for side in sides]
    slots = [Slots(slot_bits(value) or 8 * stored.size_bytes) for value in values]
    element = element_of(stored.type) if any(map(slot_bits, values)) else None
    format = format_of(element) if element else Format(stored.size_bytes)
    format.is_exclusive = not f.has_tasks
    phase, divisors = direct_phase(format, *slots), _divisors(*values)
    if phase is None or divisors is None:
        words = encode_plan(format, slots, positions, sizes, _order(len(sizes), *values))
        (is_copied,) = support.call(b, "rt.copy_plan", _in_memory(f, words), *starts, _threads(f))
        b.check(is_copied, "cannot allocate scratch memory for a memref.copy")
        return
    steps = steps_of(
        divisors,
        lambda index: in_bytes(b, positions[0](index), phase.source_scale),
        lambda index: in_bytes(b, positions[1](index), phase.target_scale),
    )
    words = encode_job(phase.format, steps, [(0, size) for size in sizes])
    support.call(b, "rt.copy_job", _in_memory(f, words), *starts, _threads(f))


def _copy_non_strided(f: FunctionLowering, source: SSAValue, target: SSAValue) -> None:
    b = f.b
    (rank,) = {v.type.get_num_dims() for v in (source, target) if isinstance(v.type, MemRefType)}
    old, new = _ranked(f, source, rank), _ranked(f, target, rank)
    for axis, sizes in enumerate(zip(old.view.sizes, new.view.sizes, strict=True)):
        _check_size(b, axis, *sizes)
    with ExitStack() as nest:
        nest.enter_context(only_if(b, b.all(*(b.compare(n, "ne", 0) for n in new.view.sizes))))
        nest.enter_context(f.overriding(source, old))
        nest.enter_context(f.overriding(target, new))
        unchanged = nest.enter_context(_snapshot(f, source, target))
        _call_copier(f, (source, unchanged), (target, new))


def _copy(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, unit = f.b, f.element(op.operands[0]).size_bytes
    source, target = map(f.memref, op.operands)
    if any(map(placement_of, op.operand_types)):
        _copy_non_strided(f, *op.operands)
        return []
    first_source, first_target = map(f.address, op.operands)
    if isinstance(source, Ranked) and isinstance(target, Ranked):
        for axis, sizes in enumerate(zip(source.view.sizes, target.view.sizes, strict=True)):
            _check_size(b, axis, *sizes)
        if _is_dense(source) and _is_dense(target):
            size_bytes = in_bytes(b, product(source.view.sizes), unit)
            support.call(b, "rt.move", first_target, first_source, size_bytes)
            return []
        source, target = (f.unranked(operand, op) for operand in op.operands)
    else:
        source, target = (f.unranked(operand, op) for operand in op.operands)
        message = ("memref.copy from rank ", source.rank, " to rank ", target.rank)
        b.check(b.compare(source.rank, "eq", target.rank), *message)
        with b.loop(source.rank) as each:
            lengths = (f.descriptors.load_index(side, "sizes", each) for side in (source, target))
            _check_size(b, each, *lengths)
    field = f.descriptors.field_address
    (is_copied,) = support.call(
        b,
        "rt.copy",
        *(source.rank, unit, field(source, "sizes")),
        *(first_source, field(source, "strides")),
        *(first_target, field(target, "strides")),
        _threads(f),
    )
    b.check(is_copied, "cannot allocate a temporary for a memref.copy whose two sides overlap")
    return []


RULES: dict[str, Rule] = {"memref.copy": _copy}
