"""Layouts that cut each coordinate into digits and reorder those, as a tiling `affine_map` does."""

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
    """None if it is as short as the size of the axis allows."""
    is_highest: bool

    def length(self, sizes: Sequence[Number]) -> Number:
        return self.extent or ceil_div(sizes[self.axis], self.divisor)

    def of(self, index: Sequence[Number]) -> Number:
        quotient = index[self.axis] // self.divisor
        return quotient if self.is_highest else quotient % self.extent


_Part: TypeAlias = list[Digit]
"""What one dimension holds between two tiles: adjacent digits of one axis, the highest first."""


@dataclass(frozen=True)
class Digits(Placement):
    """The digits go from major to minor, and those of each axis make up its whole coordinate."""

    digits: tuple[Digit, ...]

    def position(self, sizes: Sequence[Number], index: Sequence[Number]) -> Number:
        return row_major_position([Axis(d.length(sizes), d.of(index)) for d in self.digits])

    def slot_count(self, sizes: Sequence[Number]) -> Number:
        return product(digit.length(sizes) for digit in self.digits)

    def layout_for(self, sizes: Sequence[int]) -> Layout:
        """Each tile leaves the next few digits where they are, and moves all others behind them."""
        order = [digit.axis for digit in self.digits if digit.is_highest]
        highest_first = sorted(self.digits, key=lambda digit: -digit.divisor)
        parts = [[digit for digit in highest_first if digit.axis == axis] for axis in order]
        # A digit that is longer than its axis needs gets that length from the tile that moves it.
        short = {d for d in self.digits if d.is_highest and d.length(sizes) != _least(d, sizes)}
        waiting, tiles = list(self.digits), []
        while waiting:
            is_buried = all(part[:1] != waiting[:1] for part in parts)
            heads = [part[:1] for part in parts] if is_buried else _take(parts, waiting, short)
            heads = [[] if set(head) & short else head for head in heads]
            tails = [part[len(head) :] for part, head in zip(parts, heads, strict=True)]
            while tails and not tails[0]:
                del tails[0]
            if tails:
                tiles.append(Tile([max(Digits(tuple(t)).slot_count(sizes), 1) for t in tails]))
            parts, short = heads * is_buried + tails, set()
        return Layout(order[::-1], tiles)


def _least(digit: Digit, sizes: Sequence[int]) -> int:
    count: int = ceil_div(sizes[digit.axis], digit.divisor)
    return count


def _take(parts: Sequence[_Part], waiting: list[Digit], barred: set[Digit]) -> list[_Part]:
    """Take digits off `waiting` for as long as they head the parts, in the order of those."""
    heads = []
    for part in parts:
        is_next = bool(part) and part[:1] == waiting[:1] and part[0] not in barred
        heads.append([waiting.pop(0)] if is_next else [])
    return heads
