"""How an op ties the layout of an operand to its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from rt_types.layout.xla.values import Layout


@dataclass(frozen=True, slots=True)
class Link:
    """The operand has the op's layout."""

    def forward(self, operand: Layout) -> Layout | None:
        """A layout in which the op takes this operand without a copy, if there is one."""
        return operand

    def backward(self, own: Layout, given: Layout) -> Layout | None:
        """What the op needs of an operand that lies as `given`; None if no layout spares a move."""
        return own


SAME = Link()


@dataclass(frozen=True, slots=True)
class Axes(Link):
    """The axes keep their order in memory, under other numbers."""

    axes: tuple[int | None, ...]
    """For each axis of the operand, that of the op; None for one that a slice drops."""
    rank: int
    converts: bool = False
    """Whether the element type changes, so that each side has an `E(n)` of its own."""

    def forward(self, operand: Layout) -> Layout:
        layout = _renumbered(operand, self.axes, self.rank)
        return packed(layout, 0) if self.converts else layout

    def backward(self, own: Layout, given: Layout) -> Layout:
        if self.forward(given) is own:
            return given
        layout = _renumbered(own, inverse(self.axes, self.rank), len(self.axes))
        return packed(layout, given.element_size_in_bits) if self.converts else layout


@dataclass(frozen=True, slots=True)
class AnyStrides(Link):
    """The operand may have any order, but neither tiles nor packing."""

    def forward(self, operand: Layout) -> None:
        return None

    def backward(self, own: Layout, given: Layout) -> Layout:
        return Layout(given.minor_to_major)


def inverse(axes: Sequence[int | None], rank: int) -> tuple[int | None, ...]:
    return tuple(axes.index(axis) if axis in axes else None for axis in range(rank))


def packed(layout: Layout, bits: int) -> Layout:
    is_so = layout.element_size_in_bits == bits
    return layout if is_so else layout.replace(element_size_in_bits=bits)


def reordered(layout: Layout, major_to_minor: Iterable[int], rank: int) -> Layout:
    """The axes that the order leaves out stand where row-major has them."""
    order = list(major_to_minor)
    for axis in sorted(set(range(rank)).difference(order)):
        order.insert(axis, axis)
    splits = layout.split_configs if rank == layout.rank else ()
    return layout.replace(minor_to_major=order[::-1], split_configs=splits)


@lru_cache(maxsize=4096)
def _renumbered(layout: Layout, axes: tuple[int | None, ...], rank: int) -> Layout:
    """Tiles cut the physical axes, so they stay as they are, unless too few axes are left."""
    if layout.tiles and rank < min(layout.rank, len(layout.tiles[0].dimensions)):
        layout = layout.replace(tiles=())
    order = (axes[axis] for axis in layout.major_to_minor)
    return reordered(layout, (axis for axis in order if axis is not None), rank)


@lru_cache(maxsize=4096)
def canonical(layout: Layout, sizes: tuple[int, ...]) -> Layout:
    """One layout for all that differ only in where they put the axes of length 1."""
    if layout.tiles or 1 not in sizes:
        return layout
    return reordered(layout, (a for a in layout.major_to_minor if sizes[a] != 1), len(sizes))
