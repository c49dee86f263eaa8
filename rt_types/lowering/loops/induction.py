"""Add recurrences, which strength-reduce div and mod in tiled addresses.

The index algebra runs on recurrences as it does on ints, and then divides only before the loop. A
quotient grows evenly until its remainder wraps around. If that is rare, the loop is split there,
and each segment has plain strides. If not, the loop carries the remainder and tests for the wrap.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache, partial, reduce

from xdsl.ir import Block

from rt_types.lowering.ir.builder import INDEX, Builder, Condition, Extent, Index
from rt_types.lowering.ir.sizes import magnitude

_MIN_SEGMENT = 8
"""Starting a shorter segment costs more than carrying the remainder does."""
_MAX_STEPS = 8
"""Each level of tiling may double the steps of a recurrence."""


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
class Recurrence:
    segment: Segment
    start: Extent
    steps: Mapping[Condition, Extent] = field(default_factory=dict)
    """What is added after each iteration in which a condition holds."""

    def __add__(self, other: Recurrence | int) -> Recurrence:
        other = Recurrence(self.segment, other) if isinstance(other, int) else other
        for zero, rest in (self, other), (other, self):
            if zero.start == 0 and not zero.steps:
                return rest  # The same object, so that accesses share its quotients.
        sums = {when: self.steps.get(when, 0) + step for when, step in other.steps.items()}
        steps = {when: step for when, step in {**self.steps, **sums}.items() if step != 0}
        return Recurrence(self.segment, self.start + other.start, steps)

    def __sub__(self, other: Recurrence) -> Recurrence:
        return self + other * -1

    def __mul__(self, other: Recurrence | int) -> Recurrence:
        """One of the two has no steps."""
        if isinstance(other, Recurrence) and other.steps:
            assert not self.steps
            return other * self
        factor = other if isinstance(other, int) else other.start
        if factor in (0, 1):
            return self if factor else Recurrence(self.segment, 0)
        steps = {when: step * factor for when, step in self.steps.items()}
        return Recurrence(self.segment, self.start * factor, steps)

    def __floordiv__(self, divisor: int) -> Recurrence:
        return self if divisor == 1 else self.segment.quotient(self, divisor)

    def __mod__(self, divisor: int) -> Recurrence:
        return self * 0 if divisor == 1 else self.segment.remainder(self, divisor)

    __radd__ = __add__
    __rmul__ = __mul__


class Segment:
    """One piece of a split loop, which counts from 0. The cursor is before that loop."""

    def __init__(self, b: Builder, body: Block, iteration: Index, is_short: bool) -> None:
        self._b, self._body, self._iteration, self._is_short = b, body, iteration, is_short
        self._limits: list[Extent] = []
        self._divided_steps: list[Extent] = []
        self.initial: list[Extent] = []
        """The initial values of the loop-carried variables that were added."""
        self.quotient = cache(self._divide)
        self.remainder = cache(lambda number, divisor: number - number // divisor * divisor)
        """Both are cached, so that accesses share the quotients of nested tiles."""
        self._gain = cache(self._accumulate)

    def value_of(self, recurrence: Recurrence) -> Extent:
        """The value in the current iteration, emitted at the start of the body."""
        b, start = self._b, recurrence.start
        if recurrence.steps.keys() <= {True}:
            with b.at(self._body, self._body.first_op):
                return start + self._iteration * recurrence.steps.get(True, 0)
        gain = self._gain(tuple(recurrence.steps.items()))
        with b.at(self._body, self._body.first_op):
            return start + gain

    def _accumulate(self, steps: tuple[tuple[Condition, Extent], ...]) -> Index:
        """Carry the sum of `steps`, for all the recurrences that differ only in their start."""
        gain = self._carry(0)
        with self._at_end():
            self._yield(gain + sum(self._b.select(when, step, 0) for when, step in steps))
        return gain

    def length(self, left: Extent, index_bits: int) -> Extent:
        """How many of the iterations that are `left` this segment runs.

        An index may overflow in iterations that do not use it, and its quotient would not follow.
        So no segment is long enough for an index to overflow and come back within bounds.
        """
        b, steps = self._b, dict.fromkeys(self._divided_steps)
        known = max([1, *(abs(step) for step in steps if isinstance(step, int))])
        others = [magnitude(b, step) for step in steps if not isinstance(step, int)]
        reach = 2 ** (index_bits - 2) // _MAX_STEPS
        longest = reduce(partial(b.arithmetic, "arith.maxui"), others, min(known, reach + 1))
        limits = [reach // longest + 1, *self._limits]
        return reduce(partial(b.arithmetic, "arith.minui"), limits, left)

    def _divide(self, number: Recurrence, divisor: int) -> Recurrence:
        b, slope = self._b, number.steps.get(True, 0)
        start, rest = _floor(b, number.start, divisor)
        self._divided_steps += number.steps.values()
        if number.steps.keys() <= {True} and isinstance(slope, int):
            whole = (slope + divisor // 2) // divisor
            drift = slope - whole * divisor
            if abs(drift) * _MIN_SEGMENT <= (0 if self._is_short else divisor):
                if drift:
                    room = divisor - 1 - rest if drift > 0 else rest
                    self._limits.append(room // abs(drift) + 1)
                return Recurrence(self, start, {True: whole} if whole else {})
        if len(number.steps) > _MAX_STEPS:
            self._limits.append(1)
            return Recurrence(self, start)
        return Recurrence(self, start, self._carry_remainder(rest, number.steps, divisor))

    def _carry_remainder(
        self, first: Extent, steps: Mapping[Condition, Extent], divisor: int
    ) -> dict[Condition, Extent]:
        """Add a loop-carried remainder, and give the steps of its quotient."""
        b, found = self._b, dict[Condition, Extent]()
        parts = {when: _floor(b, step, divisor) for when, step in steps.items()}
        rest: Extent = self._carry(first)
        with self._at_end():
            for when, (whole, part) in parts.items():
                found[when] = whole
                if part != 0:
                    gain = b.select(when, part, 0)
                    room = divisor - gain  # This keeps the add off the critical path.
                    wraps = b.compare(room, "ule", rest)
                    over = 0 if gain == 1 else rest - room  # LLVM would miss this fold.
                    rest, found[wraps] = b.select(wraps, over, rest + gain), 1
            self._yield(rest)
        return {when: step for when, step in found.items() if step != 0}

    def _at_end(self) -> AbstractContextManager[None]:
        return self._b.at(self._body, self._body.last_op)

    def _carry(self, first: Extent) -> Index:
        self.initial.append(first)
        return Index(self._body.insert_arg(INDEX, len(self._body.args)), self._b)

    def _yield(self, following: Extent) -> None:
        last = self._body.last_op
        assert last is not None
        last.operands = [*last.operands, self._b.index(following)]
