"""What two layouts have in common: digits of each coordinate, along which both have plain strides.

A digit is `index // divisor`, less what the next digit of its axis holds. The copier works on these.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from rt_types.layout.algebra import tiling
from rt_types.layout.algebra.symbolic import (
    Value,
    any_index,
    as_quotient,
    atoms_of,
    variable,
    variables_in,
)
from rt_types.layout.algebra.tiling import Number
from rt_types.layout.xla.values import Layout

Position: TypeAlias = Callable[[Sequence[Number]], Number]
"""Where an index lies."""
Divisors: TypeAlias = tuple[tuple[int, ...], ...]
"""For each axis, rising from 1, and each a factor of the next."""

_INDEX = "digit"


def common_divisors(positions: Sequence[Position], sizes: Sequence[Value]) -> Divisors | None:
    """None if there are no such digits: a tile merges axes, or does not divide another."""
    found = [{1} for _ in sizes]
    for position in positions:
        for atom in atoms_of(position(any_index(sizes, _INDEX))):
            if any(variable.name.startswith(_INDEX) for variable in variables_in([atom])):
                if (digit := as_quotient(atom)) is None:
                    return None
                coordinate, divisor = digit
                found[int(coordinate.name.removeprefix(_INDEX))].add(divisor)
    chains = tuple(tuple(sorted(divisors)) for divisors in found)
    return None if any(b % a for chain in chains for a, b in pairwise(chain)) else chains


@lru_cache(maxsize=256)
def divisors_of(layouts: tuple[Layout, ...], rank: int) -> Divisors | None:
    """Those that some layouts have in common at any sizes."""
    sizes = [variable(f"n{axis}") for axis in range(rank)]
    return common_divisors([partial(tiling.position, layout, sizes) for layout in layouts], sizes)


class Step(NamedTuple):
    axis: int
    divisor: int
    source: Number
    target: Number


def steps_of(divisors: Divisors, source: Position, target: Position) -> list[Step]:
    """How far each digit leads on both sides, whose first elements are at 0."""
    steps = []
    for axis, chain in enumerate(divisors):
        for divisor in chain:
            index = [divisor * (axis == other) for other in range(len(divisors))]
            steps.append(Step(axis, divisor, source(index), target(index)))
    return steps
