"""Mixed-radix layouts, which split each coordinate into tile indices and permute those.

A tiling `affine_map` describes one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from rt_types.layout.algebra.placement import Placement
from rt_types.layout.algebra.strided import product
from rt_types.layout.algebra.tiling import Axis, Number, ceil_div, row_major_position
from rt_types.layout.xla.values import Layout, Tile


class Digit(NamedTuple):
    """One dimension of the storage, which holds `index[axis] // divisor % extent`."""

    axis: int
    divisor: int
    extent: int | None
    """None if it is just large enough to cover the axis."""
    is_highest: bool

    def length(self, sizes: Sequence[Number]) -> Number:
        return self.extent or ceil_div(sizes[self.axis], self.divisor)

    def of(self, index: Sequence[Number]) -> Number:
        quotient = index[self.axis] // self.divisor
        return quotient if self.is_highest else quotient % self.extent


_Part: TypeAlias = list[Digit]
"""What one dimension holds between two tiles: adjacent tile indices of one axis, outermost first."""


@dataclass(frozen=True)
class Digits(Placement):
    """The tile indices go from major to minor. Those of an axis determine its coordinate."""

    digits: tuple[Digit, ...]

    def position(self, sizes: Sequence[Number], index: Sequence[Number]) -> Number:
        return row_major_position([Axis(d.length(sizes), d.of(index)) for d in self.digits])

    def slot_count(self, sizes: Sequence[Number]) -> Number:
        return product(digit.length(sizes) for digit in self.digits)

    def layout_for(self, sizes: Sequence[int]) -> Layout:
        """Each tile leaves the next few tile indices in place, and moves all others behind them."""
        order = [digit.axis for digit in self.digits if digit.is_highest]
        outermost_first = sorted(self.digits, key=lambda digit: -digit.divisor)
        parts = [[digit for digit in outermost_first if digit.axis == axis] for axis in order]
        # An outermost index that is padded gets its extent from the tile that moves it.
        padded = {d for d in self.digits if d.is_highest and d.length(sizes) != _least(d, sizes)}
        pending, tiles = list(self.digits), []
        while pending:
            is_inner = all(part[:1] != pending[:1] for part in parts)
            heads = [part[:1] for part in parts] if is_inner else _take(parts, pending, padded)
            heads = [[] if set(head) & padded else head for head in heads]
            tails = [part[len(head) :] for part, head in zip(parts, heads, strict=True)]
            while tails and not tails[0]:
                del tails[0]
            if tails:
                tiles.append(Tile([max(Digits(tuple(t)).slot_count(sizes), 1) for t in tails]))
            parts, padded = heads * is_inner + tails, set()
        return Layout(order[::-1], tiles)


def _least(digit: Digit, sizes: Sequence[int]) -> int:
    count: int = ceil_div(sizes[digit.axis], digit.divisor)
    return count


def _take(parts: Sequence[_Part], pending: list[Digit], excluded: set[Digit]) -> list[_Part]:
    """Pop tile indices off `pending` while they are the heads of successive parts."""
    heads = []
    for part in parts:
        is_next = bool(part) and part[:1] == pending[:1] and part[0] not in excluded
        heads.append([pending.pop(0)] if is_next else [])
    return heads
