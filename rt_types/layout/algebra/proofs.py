"""Decides exactly whether two formulas agree at every index of an array, however large.

A formula adds, and multiplies and divides by constants. Probes find most differences and symbols
prove most equalities. What is left is enumerated, over as few indices as settle the matter.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import TypeAlias

from rt_types.layout.algebra.symbolic import Atom, Value, Variable, any_index, terms_of
from rt_types.layout.algebra.tiling import Number, unravel

Formula: TypeAlias = Callable[[Sequence[Number]], Number]
Periods: TypeAlias = dict[str, tuple[int, Fraction]]
"""For each variable, a period and a slope: adding the period adds `period * slope` to a value."""

_PROBES = 48
_CHUNK = 1 << 16


def agree(first: Formula, second: Formula, sizes: Sequence[int]) -> bool:
    if 0 in sizes:
        return True
    if any(first(index) != second(index) for index in probes(sizes)):
        return False
    symbols = any_index(sizes, "")
    difference = first(symbols) - second(symbols)
    return all(_agree_within(first, second, box) for box in _deciding_boxes(difference, sizes))


def probes(sizes: Sequence[int]) -> Iterator[list[int]]:
    """Indices that favour the edges, where tiles are ragged. The first is the origin."""
    yield [0] * len(sizes)
    yield [size - 1 for size in sizes]
    rng = random.Random(0)
    for _ in range(_PROBES):
        yield [
            rng.choice((0, 1 % size, size - 1, *rng.choices(range(size), k=2))) for size in sizes
        ]


def _deciding_boxes(difference: Value, sizes: Sequence[int]) -> Iterator[list[int]]:
    """Corners of the array such that a difference that is 0 in them is 0 everywhere.

    Variables that share no term can be varied independently, and none need run past its period.
    """
    groups: list[set[str]] = []
    for term in terms_of(difference):
        names = {name for atom in term for name in _atom_periods(atom)}
        joined = names.union(*(group for group in groups if group & names))
        groups = [group for group in groups if not group & names] + [joined]
    periods = _periods(difference)
    for group in groups:
        yield [
            min(size, periods[str(axis)][0] + 1) if str(axis) in group else 1
            for axis, size in enumerate(sizes)
        ]


def _periods(value: Value) -> Periods:
    periods: Periods = {}
    for term, factor in terms_of(value).items():
        for atom in term:  # There is at most one.
            for name, (period, slope) in _atom_periods(atom).items():
                other_period, other_slope = periods.get(name, (1, 0))
                periods[name] = math.lcm(period, other_period), slope * factor + other_slope
    return periods


def _atom_periods(atom: Atom) -> Periods:
    if isinstance(atom, Variable):
        return {atom.name: (1, Fraction(1))}
    assert isinstance(atom.divisor, int)
    return {
        name: (math.lcm(period, (slope / atom.divisor).denominator), slope / atom.divisor)
        for name, (period, slope) in _periods(atom.dividend).items()
    }


def _agree_within(first: Formula, second: Formula, box: Sequence[int]) -> bool:
    import numpy as np

    count = math.prod(box)
    for start in range(0, count, _CHUNK):
        grid = unravel(np.arange(start, min(start + _CHUNK, count)), box)
        if np.any(first(grid) != second(grid)):
            return False
    return True
