"""Non-strided layouts: XLA's tiled and packed ones, and the mixed-radix ones of an `affine_map`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from rt_types.layout.algebra import tiling
from rt_types.layout.algebra.strided import Strided, product
from rt_types.layout.algebra.symbolic import evaluate
from rt_types.layout.algebra.tiling import Axis, Number, ceil_div, row_major_position
from rt_types.layout.xla.values import Layout, Tile


class Placement(ABC):
    """A tiled or packed layout, in which an element's position depends only on the sizes."""

    slot_bits: int = 0
    """The width of a slot, or 0 if that is the element's own."""

    @abstractmethod
    def position(self, sizes: Sequence[Number], index: Sequence[Number]) -> Number:
        """The slot of an element. The first element's is 0."""

    @abstractmethod
    def slot_count(self, sizes: Sequence[Number]) -> Number:
        """The elements and the padding."""

    @abstractmethod
    def layout_for(self, sizes: Sequence[int]) -> Layout:
        """Law: at these sizes, the layout has the same positions and the same count."""


@dataclass(frozen=True)
class XlaPlacement(Placement):
    layout: Layout
    slot_bits: int = 0

    def position(self, sizes: Sequence[Number], index: Sequence[Number]) -> Number:
        return tiling.position(self.layout, sizes, index)

    def slot_count(self, sizes: Sequence[Number]) -> Number:
        return tiling.slot_count(self.layout, sizes)

    def layout_for(self, sizes: Sequence[int]) -> Layout:
        """A split moves no element, so a split point beyond these sizes is dropped."""
        layout, splits = self.layout, []
        for axis, points in layout.split_configs:
            if any(inside := [n for n in points if n < sizes[layout.major_to_minor[axis]]]):
                splits.append((axis, inside))
        return layout.replace(split_configs=splits) if layout.split_configs else layout


def with_sizes(formulas: Strided[Number], sizes: Sequence[Number]) -> Strided[Number]:
    """Evaluate an offset and strides that are formulas in the variables `n0`, `n1` and so on."""
    offset, *strides = (
        evaluate(formula, lambda size: sizes[int(size.name[1:])])
        for formula in (formulas.offset, *formulas.strides)
    )
    return Strided(offset, tuple(sizes), tuple(strides))


class TileIndex(NamedTuple):
    """One dimension of the storage, which holds `index[axis] // divisor % extent`."""

    axis: int
    divisor: int
    extent: int | None
    """None if it is just large enough to cover the axis."""
    is_outermost: bool

    def length(self, sizes: Sequence[Number]) -> Number:
        return self.extent or ceil_div(sizes[self.axis], self.divisor)

    def of(self, index: Sequence[Number]) -> Number:
        quotient = index[self.axis] // self.divisor
        return quotient if self.is_outermost else quotient % self.extent


_Part: TypeAlias = list[TileIndex]
"""What one dimension holds between two tiles: adjacent tile indices of one axis, outermost first."""


@dataclass(frozen=True)
class MixedRadixLayout(Placement):
    """Splits each coordinate into tile indices, and stores by those, from major to minor."""

    indices: tuple[TileIndex, ...]

    def position(self, sizes: Sequence[Number], index: Sequence[Number]) -> Number:
        return row_major_position([Axis(d.length(sizes), d.of(index)) for d in self.indices])

    def slot_count(self, sizes: Sequence[Number]) -> Number:
        return product(each.length(sizes) for each in self.indices)

    def layout_for(self, sizes: Sequence[int]) -> Layout:
        """Each tile leaves the next few tile indices in place, and moves all others behind them."""
        order = [each.axis for each in self.indices if each.is_outermost]
        outermost_first = sorted(self.indices, key=lambda each: -each.divisor)
        parts = [[each for each in outermost_first if each.axis == axis] for axis in order]
        # An outermost index that is padded gets its extent from the tile that moves it.
        outermost = (each for each in self.indices if each.is_outermost)
        padded = {d for d in outermost if d.length(sizes) != ceil_div(sizes[d.axis], d.divisor)}
        pending, tiles = list(self.indices), []
        while pending:
            is_inner = all(part[:1] != pending[:1] for part in parts)
            heads = [part[:1] for part in parts] if is_inner else _take(parts, pending, padded)
            heads = [[] if set(head) & padded else head for head in heads]
            tails = [part[len(head) :] for part, head in zip(parts, heads, strict=True)]
            while tails and not tails[0]:
                del tails[0]
            if tails:
                counts = (product(each.length(sizes) for each in tail) for tail in tails)
                tiles.append(Tile([max(count, 1) for count in counts]))
            parts, padded = heads * is_inner + tails, set()
        return Layout(order[::-1], tiles)


def _take(
    parts: Sequence[_Part], pending: list[TileIndex], excluded: set[TileIndex]
) -> list[_Part]:
    """Pop tile indices off `pending` while they are the heads of successive parts."""
    heads = []
    for part in parts:
        is_next = bool(part) and part[:1] == pending[:1] and part[0] not in excluded
        heads.append([pending.pop(0)] if is_next else [])
    return heads
