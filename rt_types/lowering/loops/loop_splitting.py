"""Splitting an innermost loop into segments, so that tiled accesses divide only before each one.

The iterations keep their order, so this needs no alias check, and applies to any `scf.for`.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial

from xdsl.ir import Block, Operation, Region, SSAValue

from rt_types.abi.values import storage_of
from rt_types.dialects.common import reading
from rt_types.layout.algebra.placement import Placement
from rt_types.layout.algebra.tiling import Number
from rt_types.lowering.analysis.formulas import OPERATORS
from rt_types.lowering.control_flow import check_step
from rt_types.lowering.ir.builder import INDEX, Builder, Extent, Index
from rt_types.lowering.ir.editing import erase, ops_in, rebuilt, replace, values_in
from rt_types.lowering.ir.sizes import check_index
from rt_types.lowering.ir.target_pass import blaming
from rt_types.lowering.ir.traits import LOOPS, RUN_ONCE, SPECULATABLE
from rt_types.lowering.loops.builder import LoopBuilder
from rt_types.lowering.loops.induction import Recurrence, Segment
from rt_types.lowering.loops.nest import index_of
from rt_types.lowering.loops.tiling import bounds_of, trip_count
from rt_types.types.layouts import placement_of

_SHORT = 16
"""A loop of fewer iterations is better unrolled than split."""
_MAX_RECURRENCES = 12
"""With more varying subscripts, the recurrences are slower than dividing, and slow to compile."""


def split_loops(b: LoopBuilder, accesses: Sequence[Operation]) -> None:
    """Split the loops around these tiled or packed accesses, and around `b.pending` positions.
    Then emit the positions that remain, with their divisions."""
    can_split = cache(_can_split)
    for op in accesses:
        if (loop := _enclosing_loop(op)) and can_split(loop):
            _access_by_position(b, op)
    loops: dict[Operation, list[Operation]] = defaultdict(list)
    for op in b.pending:
        if (loop := _enclosing_loop(op)) and can_split(loop):
            loops[loop].append(op)
    for loop, positions in loops.items():
        _split(b, loop, positions)
    for op, placement in b.pending.items():
        b.move_before(op)
        replace(op, [b.index(_position(placement, b.extents(op.operands)))])


def _enclosing_loop(op: Operation) -> Operation | None:
    parent = op.parent_op()
    while parent is not None and parent.name in RUN_ONCE:
        parent = parent.parent_op()
    return parent if parent is not None and parent.name == "scf.for" else None


def _can_split(loop: Operation) -> bool:
    step = reading.constant_integer(loop.operands[2])
    return (
        loop.operands[0].type == INDEX
        and (step is None or step > 0)
        and not reading.has(loop, "unsignedCmp")
        and not any(op.name in LOOPS or _is_tiled_view(op) for op in ops_in(loop)[1:])
    )


def _is_tiled_view(op: Operation) -> bool:
    """`rt-lower-memrefs` proves such a view valid from the loop's original bounds and step."""
    return op.name == "memref.subview" and placement_of(op.operands[0].type) is not None


def _access_by_position(b: LoopBuilder, op: Operation) -> None:
    memref, *subscripts = index_of(op)
    with blaming(op):
        storage_of(memref.type, b.target)
    b.move_before(op)
    if b.checked:
        check_index(b, b.extents(subscripts), b.view(memref).sizes)
    stored = op.operands[: op.name == "memref.store"]
    replace(op, b.access(op, stored, memref, b.position(memref, b.extents(subscripts))).results)


def _position(placement: Placement, numbers: Sequence[Number]) -> Number:
    rank = len(numbers) // 2
    return placement.position(numbers[:rank], numbers[rank:])


def _is_short(count: Extent) -> bool:
    """A loop over a small tile counts as short too: its bound is the minimum of a small constant."""
    if isinstance(count, int):
        return count < _SHORT
    op = count.value.owner
    bounds = op.operands if isinstance(op, Operation) and op.name == "arith.minsi" else ()
    return any(reading.constant_integer(bound) in range(_SHORT) for bound in bounds)


def _recurrences(b: Builder, loop: Operation, induction: Recurrence) -> dict[SSAValue, Recurrence]:
    """Find the indices that are affine in the induction variable, and hoist the invariant ones.
    Indices that are computed alike share a recurrence."""
    invariant = cache(partial(Recurrence, induction.segment))
    combined = cache(lambda name, left, right: OPERATORS[name](left, right))
    found: dict[SSAValue, Recurrence] = {loop.regions[0].block.args[0]: induction}
    inside = {value for _, value in values_in(loop)}
    for op in ops_in(loop)[1:]:
        if op.name in SPECULATABLE and inside.isdisjoint(op.operands):
            op.properties.pop("overflowFlags", None)  # It may have been under a condition.
            b.take(op)
            inside.difference_update(op.results)
            continue
        for value in op.operands:
            if value not in inside and value not in found and value.type == INDEX:
                found[value] = invariant(b.extent(value))
        if op.name in OPERATORS and all(value in found for value in op.operands):
            left, right = (found[value] for value in op.operands)
            if op.name != "arith.muli" or not (left.steps and right.steps):
                found[op.results[0]] = combined(op.name, left, right)
    return found


def _strength_reduce(
    b: LoopBuilder,
    segment: Segment,
    positions: Sequence[Operation],
    recurrences: Mapping[SSAValue, Recurrence],
) -> None:
    """Replace the pending positions whose operands are all recurrences."""
    affine = {
        op: tuple(recurrences[value] for value in op.operands)
        for op in positions
        if all(value in recurrences for value in op.operands)
    }
    if len({n for numbers in affine.values() for n in numbers if n.steps}) > _MAX_RECURRENCES:
        return

    @cache
    def reduced(placement: Placement, numbers: tuple[Recurrence, ...]) -> SSAValue:
        return b.index(segment.value_of(_position(placement, numbers)))

    for op, numbers in affine.items():
        replace(op, [reduced(b.pending.pop(op), numbers)])


def _split(b: LoopBuilder, loop: Operation, positions: Sequence[Operation]) -> None:
    body = loop.regions[0].block
    b.move_before(loop)
    check_step(b, loop)
    low, high, step = bounds_of(b, loop)
    count, old = trip_count(b, low, high, step), body.args[0]
    first, *carried = _loop_over_segments(b, loop, count)
    done, iteration = b.extent(first), Index(body.insert_arg(INDEX, 1), b)
    segment = Segment(b, body, iteration, _is_short(high if low == 0 else count))
    induction = Recurrence(segment, low + done * step, {True: step})
    _strength_reduce(b, segment, positions, _recurrences(b, loop, induction))
    old.replace_all_uses_with(b.index(segment.value_of(induction)))
    body.erase_arg(old)

    length = segment.length(count - done, b.target.index_bits)
    operands = [*map(b.index, (0, length, 1)), *carried, *map(b.index, segment.initial)]
    results = rebuilt(b, loop, operands, body.arg_types[1:]).results[: len(carried)]
    b.op("scf.yield", [b.index(done + length), *results])
    erase(loop)


def _loop_over_segments(b: Builder, loop: Operation, count: Extent) -> Sequence[SSAValue]:
    """Start an `scf.while` in the place of `loop`, and move the cursor into it. It carries the
    number of iterations done, until that is `count`, and then the values that `loop` carries."""
    types = [INDEX, *loop.result_types]
    test, body = Block(arg_types=types), Block(arg_types=types)
    regions = [Region(test), Region(body)]
    whole = b.op("scf.while", [b.index(0), *loop.operands[3:]], types, regions=regions)
    for old, new in zip(loop.results, whole.results[1:], strict=True):
        old.replace_all_uses_with(new)
    b.move_to(test)
    b.op("scf.condition", [b.cmpi("ne", test.args[0], b.index(count)), *test.args])
    b.move_to(body)
    return body.args
