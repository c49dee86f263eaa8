"""Saturating arithmetic on sizes, so that a huge allocation cannot wrap around to a small one."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from rt_types.lowering import support
from rt_types.lowering.ir.builder import Builder, Extent

Count = SSAValue | int
"""An unsigned 64-bit number that saturates on overflow."""
_SATURATED = 2**64 - 1


def multiply_add(b: Builder, x: Count | Extent, y: Count | Extent, z: Count | Extent) -> Count:
    if isinstance(x, int) and isinstance(y, int) and isinstance(z, int):
        return min(x % 2**64 * (y % 2**64) + z % 2**64, _SATURATED)
    return support.call(b, "rt.multiply_add", x, y, z)[0]


def in_bytes(b: Builder, count: Extent, unit_bytes: int) -> SSAValue | int:
    """In 64 bits, since a narrow index that holds a count of elements may not hold their bytes."""
    if isinstance(count, int):
        return count * unit_bytes
    return b.value("arith.muli", [b.integer(count), b.integer(unit_bytes)], i64)


@dataclass(frozen=True)
class Saturating:
    """Runs a `Count` through the index algebra."""

    b: Builder
    number: Count | Extent

    @property
    def count(self) -> Count:
        return self.number if isinstance(self.number, int) else self.b.integer(self.number)

    def __add__(self, other: Saturating | int) -> Saturating:
        return self if other == 0 else self._multiply_add(1, other)

    def __mul__(self, other: Saturating | int) -> Saturating | int:
        return other and (self if other == 1 else self._multiply_add(other, 0))

    def __floordiv__(self, divisor: int) -> Saturating:
        b, count = self.b, self.count
        if divisor == 1 or count == _SATURATED:
            return self
        if isinstance(count, int):
            return Saturating(b, count // divisor)
        quotient = b.value("arith.divui", [count, b.integer(divisor)], i64)
        is_saturated = b.cmpi("eq", count, b.integer(_SATURATED))
        return Saturating(b, b.choose(is_saturated, count, quotient))

    def _multiply_add(self, *others: Saturating | int) -> Saturating:
        counts = (other if isinstance(other, int) else other.count for other in others)
        return Saturating(self.b, multiply_add(self.b, self.count, *counts))

    __radd__ = __add__
    __rmul__ = __mul__
