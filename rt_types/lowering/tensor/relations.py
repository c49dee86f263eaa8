"""The relations that an op can impose between the layout of an operand and its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from rt_types.layout.xla.values import Layout


@dataclass(frozen=True, slots=True)
class Relation:
    """The operand has the op's layout."""

    def forward(self, operand: Layout) -> Layout | None:
        """A layout in which the op takes this operand without a copy, if there is one."""
        return operand

    def backward(self, own: Layout, given: Layout) -> Layout | None:
        """The layout that the op needs of an operand that now has `given`; None if it must copy anyway."""
        return own


SAME = Relation()


@dataclass(frozen=True, slots=True)
class Axes(Relation):
    """The axes are renumbered, and keep their order in memory."""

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
class AnyStrides(Relation):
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
    """Axes that the order leaves out take their row-major positions."""
    order = list(major_to_minor)
    for axis in sorted(set(range(rank)).difference(order)):
        order.insert(axis, axis)
    splits = layout.split_configs if rank == layout.rank else ()
    return layout.replace(minor_to_major=order[::-1], split_configs=splits)


@lru_cache(maxsize=4096)
def _renumbered(layout: Layout, axes: tuple[int | None, ...], rank: int) -> Layout:
    """Tiles apply to the physical axes, so they are kept, unless too few axes remain."""
    if layout.tiles and rank < min(layout.rank, len(layout.tiles[0].dimensions)):
        layout = layout.replace(tiles=())
    order = (axes[axis] for axis in layout.major_to_minor)
    return reordered(layout, (axis for axis in order if axis is not None), rank)


@lru_cache(maxsize=4096)
def canonical(layout: Layout, sizes: tuple[int, ...]) -> Layout:
    """The representative of all layouts that differ only in the positions of axes of size 1."""
    if layout.tiles or 1 not in sizes:
        return layout
    return reordered(layout, (a for a in layout.major_to_minor if sizes[a] != 1), len(sizes))
