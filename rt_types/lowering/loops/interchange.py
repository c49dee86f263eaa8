"""Choosing the order of the digits, and the versions among which a run chooses."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from rt_types.lowering.ir.builder import Builder, Condition, Extent
from rt_types.lowering.ir.sizes import magnitude
from rt_types.lowering.loops.space import Digit, Space, has_open_order

BLOCK = 128
"""The side of a block. The cache lines that one reads stay in the cache until it ends."""
_LEAST_BLOCKED = 2 * BLOCK
"""The lines of a shorter row stay there anyway."""
_MOST_SORTED = 5
_SHORT = 8

# What a turn of the innermost loop costs, where an access to the next element costs 1.
_NEW_LINE = 16
_WRITING = 3
_WAITING_FOR_SUM = 6
_STARTING_A_LOOP = 64


class Version(NamedTuple):
    condition: Condition
    digits: list[Digit]
    """The outermost first."""
    is_strided: bool = False
    """Whether its steps are unknown, so that vectors would gain nothing."""


def versions(space: Space) -> list[Version]:
    """At most three. The first whose condition holds is to run, and the last one's always does."""
    b, nest = space.f.b, space.nest
    if not any(has_open_order(a.type) and a.loops for a in nest.accesses):
        return [Version(True, _merged(space, _arranged(space, is_reversed=False)))]
    if _is_sortable(space):
        return _sorted_versions(space)
    found: list[Version] = []
    for is_reversed in (False, True)[: len(space.digits)]:
        digits = _arranged(space, is_reversed)
        units = [
            n for n, step in enumerate(space.usual_steps(digits[-1], is_reversed)) if step == 1
        ]
        condition, digits = _with_unit_steps(b, digits, units)
        if not isinstance(condition, bool) and all(digits[-1] != v.digits[-1] for v in found):
            found.append(Version(condition, _merged(space, digits)))
    return [*found, Version(True, space.digits if nest.reduced else _arranged(space, False), True)]


def _may_pass(space: Space, digit: Digit, later: Digit) -> bool:
    """Whether `digit` may run inside one that is written after it."""
    is_sum = {digit.loop, later.loop} <= space.nest.reduced
    return digit.loop != later.loop and (not is_sum or space.nest.may_regroup)


def _arranged(space: Space, is_reversed: bool) -> list[Digit]:
    """From the inside out: the cheapest loop, and then always that with the shortest steps."""
    nest, left, order = space.nest, list(space.digits), list[Digit]()
    steps = {digit: space.usual_steps(digit, is_reversed) for digit in left}

    def cost(digit: Digit) -> float:
        if order:
            return sum(steps[digit])
        waits = digit.loop in nest.reduced and not nest.may_regroup
        moves = sum(
            step if step < 2 else min(step + 2, _NEW_LINE) * (_WRITING if access.is_written else 1)
            for step, access in zip(steps[digit], nest.accesses, strict=True)
        )
        count = digit.usual_count
        return (
            moves + _WAITING_FOR_SUM * waits + _STARTING_A_LOOP / max(count, 1) * (count < _SHORT)
        )

    def free() -> list[Digit]:
        found = [
            d for n, d in enumerate(left) if all(_may_pass(space, d, e) for e in left[n + 1 :])
        ]
        return found[::-1]

    crossed = None
    while left:
        order.insert(0, min(free(), key=cost))
        left.remove(order[0])
        if len(order) == 1 and order[0].is_whole and order[0].usual_count >= _LEAST_BLOCKED:
            far = [n for n, step in enumerate(steps[order[0]]) if step >= _NEW_LINE]
            along = (d for d in free() for n in far if 0 < steps[d][n] < _NEW_LINE)
            crossed = next((d for d in along if d.is_whole and _may_pass(space, d, order[0])), None)
            if crossed:
                order.insert(0, crossed)
                left.remove(crossed)
    return _blocked(order) if crossed else order


def _blocked(digits: Sequence[Digit]) -> list[Digit]:
    """The two innermost loops run a block at a time."""
    highs = (
        replace(d, divisor=BLOCK, steps=tuple(s * BLOCK for s in d.steps)) for d in digits[-2:]
    )
    return [*digits[:-2], *highs, *(replace(digit, radix=BLOCK) for digit in digits[-2:])]


def _merged(space: Space, digits: Sequence[Digit]) -> list[Digit]:
    """The innermost loop takes over the turns of those around it that go on where it ends."""
    b, reduced = space.f.b, space.nest.reduced
    *outer, inner = digits
    emptied: list[Digit] = []
    goes_on: Condition = inner.is_whole and all(a in space.stepped for a in space.nest.accesses)
    while outer and goes_on is not False:
        digit = outer[-1]
        pairs = list(zip(digit.steps, inner.steps, strict=True))
        is_alike = (digit.loop in reduced) == (inner.loop in reduced) and digit.is_whole
        if not is_alike or any((far == 0) != (near == 0) for far, near in pairs):
            break
        goes_on = b.all(goes_on, *(b.compare(far, "eq", near * inner.total) for far, near in pairs))
        inner = replace(inner, total=inner.total * b.select(goes_on, digit.total, 1))
        emptied.insert(0, replace(outer.pop(), total=b.select(goes_on, 1, digit.total)))
    return [*outer, *emptied, inner]


def _with_unit_steps(
    b: Builder, digits: Sequence[Digit], tracks: Sequence[int]
) -> tuple[Condition, list[Digit]]:
    """Whether some steps of the innermost loop are 1, and the digits in which they are."""
    steps = digits[-1].steps
    unknown = [n for n in tracks if not isinstance(steps[n], int)]
    ones = tuple(1 if n in unknown else step for n, step in enumerate(steps))
    condition = b.all(*(b.compare(steps[n], "eq", 1) for n in unknown))
    return condition, [*digits[:-1], replace(digits[-1], steps=ones)]


def _is_sortable(space: Space) -> bool:
    """Whether the loops differ in nothing but their numbers, so that a run can exchange them."""
    nest = space.nest
    return (
        len(space.digits) == len(nest.loops) <= _MOST_SORTED
        and not nest.reduced
        and all(a in space.stepped and len(a.loops) in (0, len(nest.loops)) for a in nest.accesses)
    )


def _sink(b: Builder, digits: list[Digit], end: int, key: Callable[[Digit], Extent]) -> None:
    """One round of a bubble sort, in a run: the least of the digits up to `end` goes there."""

    def either(is_first: Condition, first: Digit, second: Digit, loop: int) -> Digit:
        steps = (b.select(is_first, *pair) for pair in zip(first.steps, second.steps, strict=True))
        return Digit(loop, b.select(is_first, first.total, second.total), tuple(steps))

    for n in range(end):
        outer, inner = digits[n : n + 2]
        keys = [b.select(b.compare(d.total, "eq", 1), -1, key(d)) for d in (outer, inner)]
        swaps = b.compare(keys[0], "ult", keys[1])
        digits[n : n + 2] = either(swaps, inner, outer, n), either(swaps, outer, inner, n + 1)


def _sorted_versions(space: Space) -> list[Version]:
    """The loops run as the first output lies: in vectors if all agree, and else in blocks."""
    b, accesses, digits = space.f.b, space.nest.accesses, list(space.digits)
    output = accesses.index(space.nest.written[0])
    moving = [n for n, access in enumerate(accesses) if access.loops]
    for end in reversed(range(len(digits))):
        _sink(b, digits, end, lambda digit: magnitude(b, digit.steps[output]))
    condition, dense = _with_unit_steps(b, digits, moving)
    first = Version(condition, _merged(space, dense))

    def shortest(digit: Digit) -> Extent:
        steps = [magnitude(b, digit.steps[n]) for n in moving]
        return reduce(lambda x, y: b.arithmetic("arith.minui", x, y), steps)

    _sink(b, digits, len(digits) - 2, shortest)
    return [first, Version(True, _blocked(digits) if len(digits) > 1 else digits, True)]
