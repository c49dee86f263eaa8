"""The common tiling of several layouts: a mixed-radix index in which all of them are strided.

Each tile index is `index // divisor`, modulo the next divisor of its axis. The copier and the loop
optimiser iterate over these.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from rt_types.layout.algebra import symbolic, tiling
from rt_types.layout.algebra.tiling import Number
from rt_types.layout.xla.values import Layout

Position: TypeAlias = Callable[[Sequence[Number]], Number]
"""Maps an index to its position in storage."""
Divisors: TypeAlias = tuple[tuple[int, ...], ...]
"""For each axis, increasing from 1, and each a factor of the next."""

_INDEX = "index"


def common_divisors(positions: Sequence[Position], sizes: Sequence[Number]) -> Divisors | None:
    """None if there is no common tiling: a tile merges axes, or does not divide another."""
    found = [{1} for _ in sizes]
    for position in positions:
        for atom in symbolic.atoms_of(position(symbolic.any_index(sizes, _INDEX))):
            if any(v.name.startswith(_INDEX) for v in symbolic.variables_in([atom])):
                if (quotient := symbolic.as_quotient(atom)) is None:
                    return None
                coordinate, divisor = quotient
                found[int(coordinate.name.removeprefix(_INDEX))].add(divisor)
    chains = tuple(tuple(sorted(divisors)) for divisors in found)
    return None if any(b % a for chain in chains for a, b in pairwise(chain)) else chains


@lru_cache(maxsize=256)
def divisors_of(layouts: tuple[Layout, ...], rank: int) -> Divisors | None:
    """The common divisors of these layouts, for any sizes."""
    sizes = [symbolic.variable(f"n{axis}") for axis in range(rank)]
    return common_divisors([partial(tiling.position, layout, sizes) for layout in layouts], sizes)


class Step(NamedTuple):
    axis: int
    divisor: int
    source: Number
    target: Number


def steps_of(divisors: Divisors, source: Position, target: Position) -> list[Step]:
    """The stride of each tile index in both layouts. Both must map the origin to 0."""
    steps = []
    for axis, chain in enumerate(divisors):
        for divisor in chain:
            index = [divisor * (axis == other) for other in range(len(divisors))]
            steps.append(Step(axis, divisor, source(index), target(index)))
    return steps
