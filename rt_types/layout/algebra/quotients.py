"""Any layout's position as a quasi-affine function, found by running the index algebra on `Sum`s.

The terms are the coordinates, followed by quotients. Each quotient divides a linear combination of
the earlier terms by a constant, and the position is a linear combination of them all.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rt_types.layout.algebra.plans import Position
from rt_types.layout.algebra.tiling import Number


@dataclass(frozen=True, eq=False)
class Sum:
    factors: Mapping[int, Number]
    """The coefficient of each term, by its number."""
    terms: list[tuple[Sum, int] | None]
    """All terms so far: None for a coordinate, or the dividend and divisor of a quotient."""

    def __add__(self, other: Sum | int) -> Sum:
        """The only int that a position adds is 0."""
        factors = dict(self.factors)
        for term, factor in other.factors.items() if isinstance(other, Sum) else ():
            factors[term] = factors.get(term, 0) + factor
        return Sum(factors, self.terms)

    def __mul__(self, other: Number) -> Sum:
        return Sum({term: factor * other for term, factor in self.factors.items()}, self.terms)

    def __floordiv__(self, divisor: int) -> Sum:
        if divisor == 1:
            return self
        if (self, divisor) not in self.terms:
            self.terms.append((self, divisor))
        return Sum({self.terms.index((self, divisor)): 1}, self.terms)

    def __mod__(self, divisor: int) -> Sum:
        return self + self // divisor * -divisor

    __radd__ = __add__


class Row(NamedTuple):
    factors: list[Number]
    """One for each term before it."""
    divisor: int


def rows_of(position: Position, order: Sequence[int]) -> list[Row]:
    """The quotients that a position depends on, and last the position, whose divisor is 1.

    The coordinates are numbered by their position in `order`, and the quotients after them.
    """
    terms: list[tuple[Sum, int] | None] = [None] * len(order)
    index = [Sum({order.index(axis): 1}, terms) for axis in range(len(order))]
    terms.append((Sum({}, terms) + position(index), 1))
    needed = {*range(len(order)), len(terms) - 1}
    for number in reversed(range(len(terms))):
        if number in needed and (quotient := terms[number]):
            needed |= {term for term, factor in quotient[0].factors.items() if factor != 0}
    kept = sorted(needed)
    return [
        Row([quotient[0].factors.get(term, 0) for term in kept[:place]], quotient[1])
        for place, number in enumerate(kept)
        if (quotient := terms[number])
    ]
