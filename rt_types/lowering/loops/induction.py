"""Numbers that change from turn to turn of a loop. They run through the index algebra, which then
divides only before the loop.

A quotient grows evenly until its remainder wraps around. If that is rare, the loop ends there, and
its body has plain strides. If not, the loop carries the remainder, as an odometer does.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache, partial, reduce

from xdsl.ir import Block

from rt_types.lowering.ir.builder import INDEX, Builder, Condition, Extent, Index
from rt_types.lowering.ir.sizes import magnitude

_SHORTEST_SEGMENT = 8
"""One of fewer turns takes longer to start than an odometer takes to run."""
_MOST_STEPS = 8
"""Each tile of a tile may double them."""


def _floor(b: Builder, number: Extent, divisor: int) -> tuple[Extent, Extent]:
    """As `divmod`. An access under a condition may start at a negative index."""
    if isinstance(number, int):
        return divmod(number, divisor)
    if divisor.bit_count() == 1:
        whole = b.arithmetic("arith.shrsi", number, divisor.bit_length() - 1)
    else:
        whole = b.arithmetic("arith.floordivsi", number, divisor)
    return whole, number - whole * divisor


@dataclass(frozen=True, eq=False)
class Course:
    segment: Segment
    start: Extent
    steps: Mapping[Condition, Extent] = field(default_factory=dict)
    """What it gains after each turn in which a condition holds."""

    def __add__(self, other: Course | int) -> Course:
        other = Course(self.segment, other) if isinstance(other, int) else other
        for zero, rest in (self, other), (other, self):
            if zero.start == 0 and not zero.steps:
                return rest  # The same course, so that accesses share its quotients.
        sums = {when: self.steps.get(when, 0) + step for when, step in other.steps.items()}
        steps = {when: step for when, step in {**self.steps, **sums}.items() if step != 0}
        return Course(self.segment, self.start + other.start, steps)

    def __sub__(self, other: Course) -> Course:
        return self + other * -1

    def __mul__(self, other: Course | int) -> Course:
        """One of the two has no steps."""
        if isinstance(other, Course) and other.steps:
            assert not self.steps
            return other * self
        factor = other if isinstance(other, int) else other.start
        if factor in (0, 1):
            return self if factor else Course(self.segment, 0)
        steps = {when: step * factor for when, step in self.steps.items()}
        return Course(self.segment, self.start * factor, steps)

    def __floordiv__(self, divisor: int) -> Course:
        return self if divisor == 1 else self.segment.quotient(self, divisor)

    def __mod__(self, divisor: int) -> Course:
        return self * 0 if divisor == 1 else self.segment.remainder(self, divisor)

    __radd__ = __add__
    __rmul__ = __mul__


class Segment:
    """One run of a loop that counts from 0. The cursor stands before that loop."""

    def __init__(self, b: Builder, body: Block, turn: Index, is_short: bool) -> None:
        self._b, self._body, self._turn, self._is_short = b, body, turn, is_short
        self._limits: list[Extent] = []
        self._divided_steps: list[Extent] = []
        self.initial: list[Extent] = []
        """The first value of all that it has been given to carry."""
        self.quotient = cache(self._divide)
        self.remainder = cache(lambda number, divisor: number - number // divisor * divisor)
        """The same course each time, so that accesses share the quotients of a tile's tiles."""
        self._gain = cache(self._sum_up)

    def now(self, course: Course) -> Extent:
        """The value in the present turn, for the whole body."""
        b, start = self._b, course.start
        if course.steps.keys() <= {True}:
            with b.at(self._body, self._body.first_op):
                return start + self._turn * course.steps.get(True, 0)
        gain = self._gain(tuple(course.steps.items()))
        with b.at(self._body, self._body.first_op):
            return start + gain

    def _sum_up(self, steps: tuple[tuple[Condition, Extent], ...]) -> Index:
        """Carry what `steps` have come to, for all the courses that differ only in their start."""
        gain = self._carry(0)
        with self._at_end():
            self._pass_on(gain + sum(self._b.select(when, step, 0) for when, step in steps))
        return gain

    def length(self, left: Extent, index_bits: int) -> Extent:
        """Its turns, of those that are `left`.

        An index may overflow between the turns that use it, which its quotient would not follow. So
        none moves far enough in one segment to overflow and come back within bounds.
        """
        b, steps = self._b, dict.fromkeys(self._divided_steps)
        known = max([1, *(abs(step) for step in steps if isinstance(step, int))])
        others = [magnitude(b, step) for step in steps if not isinstance(step, int)]
        reach = 2 ** (index_bits - 2) // _MOST_STEPS
        longest = reduce(partial(b.arithmetic, "arith.maxui"), others, min(known, reach + 1))
        limits = [reach // longest + 1, *self._limits]
        return reduce(partial(b.arithmetic, "arith.minui"), limits, left)

    def _divide(self, number: Course, divisor: int) -> Course:
        b, slope = self._b, number.steps.get(True, 0)
        start, rest = _floor(b, number.start, divisor)
        self._divided_steps += number.steps.values()
        if number.steps.keys() <= {True} and isinstance(slope, int):
            whole = (slope + divisor // 2) // divisor
            drift = slope - whole * divisor
            if abs(drift) * _SHORTEST_SEGMENT <= (0 if self._is_short else divisor):
                if drift:
                    room = divisor - 1 - rest if drift > 0 else rest
                    self._limits.append(room // abs(drift) + 1)
                return Course(self, start, {True: whole} if whole else {})
        if len(number.steps) > _MOST_STEPS:
            self._limits.append(1)
            return Course(self, start)
        return Course(self, start, self._odometer(rest, number.steps, divisor))

    def _odometer(
        self, first: Extent, steps: Mapping[Condition, Extent], divisor: int
    ) -> dict[Condition, Extent]:
        """Carry a remainder, and give the steps of its quotient."""
        b, found = self._b, dict[Condition, Extent]()
        parts = {when: _floor(b, step, divisor) for when, step in steps.items()}
        rest: Extent = self._carry(first)
        with self._at_end():
            for when, (whole, part) in parts.items():
                found[when] = whole
                if part != 0:
                    gain = b.select(when, part, 0)
                    room = divisor - gain  # Comparing need not wait for adding.
                    wraps = b.compare(room, "ule", rest)
                    over = 0 if gain == 1 else rest - room  # LLVM does not see that, and is slow.
                    rest, found[wraps] = b.select(wraps, over, rest + gain), 1
            self._pass_on(rest)
        return {when: step for when, step in found.items() if step != 0}

    def _at_end(self) -> AbstractContextManager[None]:
        return self._b.at(self._body, self._body.last_op)

    def _carry(self, first: Extent) -> Index:
        self.initial.append(first)
        return Index(self._body.insert_arg(INDEX, len(self._body.args)), self._b)

    def _pass_on(self, following: Extent) -> None:
        last = self._body.last_op
        assert last is not None
        last.operands = [*last.operands, self._b.index(following)]
