"""An innermost loop runs in segments, so that its tiled accesses divide only before each.

The turns keep their order, so this needs no check, and serves any `scf.for`, planned or not.
"""

import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial

from xdsl.ir import Block, Operation, Region, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.algebra.placement import Placement
from rt_types.layout.algebra.tiling import Number
from rt_types.lowering.control_flow import check_step
from rt_types.lowering.ir.builder import INDEX, Builder, Extent, Index
from rt_types.lowering.ir.editing import erase, ops_in, rebuilt, replace, values_in
from rt_types.lowering.ir.traits import LOOPS, RUN_ONCE, SPECULATABLE
from rt_types.lowering.loops.induction import Course, Segment
from rt_types.lowering.loops.space import turns_of
from rt_types.lowering.memref.function import FunctionLowering

_SHORT = 16
"""A loop of fewer turns is better unrolled than cut."""
_MOST_SUBSCRIPTS = 12
"""To follow more that move takes longer than to divide, and far longer to compile."""
_LINEAR = {"arith.addi": operator.add, "arith.muli": operator.mul, "arith.subi": operator.sub}


def settle_positions(f: FunctionLowering) -> None:
    """Emit the code of each of `f.open_positions`."""
    loops: dict[Operation, list[Operation]] = defaultdict(list)
    for op in f.open_positions:
        parent = op.parent_op()
        while parent is not None and parent.name in RUN_ONCE:
            parent = parent.parent_op()
        if parent is not None and parent.name == "scf.for":
            loops[parent].append(op)
    for loop, positions in loops.items():
        if _may_be_cut(loop):
            _cut(f, loop, positions)
    for op, placement in f.open_positions.items():
        f.b.move_before(op)
        replace(op, [f.b.index(_position(placement, f.b.extents(op.operands)))])


def _position(placement: Placement, numbers: Sequence[Number]) -> Number:
    rank = len(numbers) // 2
    return placement.position(numbers[:rank], numbers[rank:])


def _may_be_cut(loop: Operation) -> bool:
    step = reading.constant_integer(loop.operands[2])
    return (
        loop.operands[0].type == INDEX
        and (step is None or step > 0)
        and not reading.has(loop, "unsignedCmp")
        and not any(op.name in LOOPS for op in ops_in(loop)[1:])
    )


def _is_short(count: Extent) -> bool:
    """As a loop over a small tile is, which ends with the tile or else with the array."""
    if isinstance(count, int):
        return count < _SHORT
    op = count.value.owner
    bounds = op.operands if isinstance(op, Operation) and op.name == "arith.minsi" else ()
    return any(reading.constant_integer(bound) in range(_SHORT) for bound in bounds)


def _courses(b: Builder, loop: Operation, counter: Course) -> dict[SSAValue, Course]:
    """The indices that are affine in the counter; those computed alike have one course. What does
    not change moves out of the loop."""
    fixed = cache(partial(Course, counter.segment))
    combined = cache(lambda name, left, right: _LINEAR[name](left, right))
    courses: dict[SSAValue, Course] = {loop.regions[0].block.args[0]: counter}
    inside = {value for _, value in values_in(loop)}
    for op in ops_in(loop)[1:]:
        if op.name in SPECULATABLE and inside.isdisjoint(op.operands):
            op.properties.pop("overflowFlags", None)  # It may have stood under a condition.
            op.detach()
            b.insert(op)
            inside.difference_update(op.results)
            continue
        for value in op.operands:
            if value not in inside and value not in courses and value.type == INDEX:
                courses[value] = fixed(b.extent(value))
        if op.name in _LINEAR and all(value in courses for value in op.operands):
            left, right = (courses[value] for value in op.operands)
            if op.name != "arith.muli" or not (left.steps and right.steps):
                courses[op.results[0]] = combined(op.name, left, right)
    return courses


def _follow(
    f: FunctionLowering,
    segment: Segment,
    positions: Sequence[Operation],
    courses: Mapping[SSAValue, Course],
) -> None:
    """Settle the positions whose operands all have courses."""
    followed = {
        op: tuple(courses[value] for value in op.operands)
        for op in positions
        if all(value in courses for value in op.operands)
    }
    if len({n for numbers in followed.values() for n in numbers if n.steps}) > _MOST_SUBSCRIPTS:
        return

    @cache
    def settled(placement: Placement, numbers: tuple[Course, ...]) -> SSAValue:
        return f.b.index(segment.now(_position(placement, numbers)))

    for op, numbers in followed.items():
        replace(op, [settled(f.open_positions.pop(op), numbers)])


def _cut(f: FunctionLowering, loop: Operation, positions: Sequence[Operation]) -> None:
    b, body = f.b, loop.regions[0].block
    b.move_before(loop)
    check_step(b, loop)
    low, high, step = b.extents(loop.operands[:3])
    count, old = turns_of(b, low, high, step), body.args[0]
    first, *carried = _repeat(b, loop, count)
    done, turn = b.extent(first), Index(body.insert_arg(INDEX, 1), b)
    segment = Segment(b, body, turn, _is_short(high if low == 0 else count))
    counter = Course(segment, low + done * step, {True: step})
    _follow(f, segment, positions, _courses(b, loop, counter))
    old.replace_all_uses_with(b.index(segment.now(counter)))
    body.erase_arg(old)

    length = segment.length(count - done, f.target.index_bits)
    operands = [*map(b.index, (0, length, 1)), *carried, *map(b.index, segment.initial)]
    results = rebuilt(b, loop, operands, body.arg_types[1:]).results[: len(carried)]
    b.op("scf.yield", [b.index(done + length), *results])
    erase(loop)


def _repeat(b: Builder, loop: Operation, count: Extent) -> Sequence[SSAValue]:
    """Start an `scf.while` in the place of `loop`, and move the cursor into it. It carries the turns
    that are done, until those are `count`, and then what `loop` does."""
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
