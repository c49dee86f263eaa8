"""Which dimensions a layout pads, and the order of dimensions that would pad least."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from math import prod
from typing import NamedTuple, TypeAlias

from rt_types.layout.algebra.tiling import ceil_div, physical_axes, slot_count
from rt_types.layout.xla.shapes import Shape, element_of
from rt_types.layout.xla.values import Layout

MAX_PARTIAL_ORDERS = 1000
"""How wide the search for an order gets. No tile of a real device comes near it."""


def unpadded_bytes(shape: Shape) -> int:
    """The size with no padding, and with no slot wider than the element's own bytes."""
    if shape.layout.is_sparse:
        return shape.size_bytes
    bits = min(shape.element_size_in_bits, 8 * element_of(shape).size_bytes)
    return int(ceil_div(shape.num_elements * bits, 8))


@dataclass(frozen=True, slots=True)
class _Origin:
    """A coordinate that knows only which dimensions it was computed from."""

    dimensions: frozenset[int]

    def _join(self, other: _Origin | int) -> _Origin:
        return _Origin(self.dimensions | other.dimensions) if isinstance(other, _Origin) else self

    __add__ = __radd__ = __mul__ = __floordiv__ = __mod__ = _join


class Rounding(NamedTuple):
    """Dimensions that the tiles round up as one: several if `*` merges them, and none for the
    part of a tile that outranks the array."""

    dimensions: tuple[int, ...]
    size: int
    padded_size: int


def roundings(layout: Layout, sizes: Sequence[int]) -> list[Rounding]:
    """Law: the padded sizes multiply to the number of slots, before `L` adds its tail."""
    origins = [_Origin(frozenset([dimension])) for dimension in range(len(sizes))]
    extents: dict[frozenset[int], int] = {}
    for extent, origin in physical_axes(layout, sizes, origins):
        group = origin.dimensions if isinstance(origin, _Origin) else frozenset()
        for other in [other for other in extents if other == group or other & group]:
            group, extent = group | other, extent * extents.pop(other)
        extents[group] = extent
    return sorted(
        Rounding(tuple(sorted(group)), prod(sizes[d] for d in group), extent)
        for group, extent in extents.items()
    )


def faults(layout: Layout, sizes: Sequence[int]) -> list[Rounding]:
    """The roundings that cost something, the one that multiplies the size most first."""
    if 0 in sizes:
        return []
    padded = [each for each in roundings(layout, sizes) if each.padded_size > each.size]
    return sorted(padded, key=lambda each: Fraction(each.size, each.padded_size))


class Order(NamedTuple):
    layout: Layout
    is_proven: bool
    """False if the search was cut short, so that a still better order may exist."""


class _Partial(NamedTuple):
    """Dimensions for the first few places, and what the groups that they fill multiply to."""

    growth: Fraction
    chosen: tuple[int, ...]


_Group: TypeAlias = tuple[int, ...]


def best_order(layout: Layout, sizes: Sequence[int]) -> Order:
    """The same tiles over the order that takes the fewest slots; `layout` itself if it ties.

    A place in the order is named by the dimension that has it now. Each group of places grows the
    array by a factor of its own, so partial orders that have used the same sizes are rivals, and
    only the best goes on. Places that no tile rounds take what is left.
    """
    if not faults(layout, sizes):
        return Order(layout, True)
    groups = [each.dimensions for each in faults(layout, [1] * len(sizes)) if each.dimensions]
    partials, is_proven = [_Partial(Fraction(1), ())], True
    for group in groups:
        partials, is_whole = _fill(layout, sizes, group, partials)
        is_proven &= is_whole
    places = [place for group in groups for place in group]
    placed = dict(zip(places, min(partials, key=_growth).chosen, strict=True))
    rest = (d for d in layout.minor_to_major if d not in placed.values())
    order = tuple(placed[d] if d in placed else next(rest) for d in layout.minor_to_major)
    # Split points belong to physical dimensions, which a new order gives other sizes.
    best = layout.replace(minor_to_major=order, split_configs=())
    return Order(best if slot_count(best, sizes) < slot_count(layout, sizes) else layout, is_proven)


def _growth(partial: _Partial) -> Fraction:
    return partial.growth


def _fill(
    layout: Layout, sizes: Sequence[int], group: _Group, partials: list[_Partial]
) -> tuple[list[_Partial], bool]:
    """Extend partial orders over one group of places. Also says whether all were kept."""

    @cache
    def growth(group_sizes: tuple[int, ...]) -> Fraction:
        at = dict(zip(group, group_sizes, strict=True))
        axes = physical_axes(layout, [at.get(d, 1) for d in range(len(sizes))], [0] * len(sizes))
        return Fraction(prod(axis.extent for axis in axes), prod(group_sizes))

    # The first tile merges sizes into their product, but a later one tells them apart.
    is_ordered = any("*" in tile.dimensions for tile in layout.tiles[1:])
    start, is_whole = len(partials[0].chosen), True
    for place in group:
        is_whole &= len(partials) <= MAX_PARTIAL_ORDERS
        best: dict[object, _Partial] = {}
        for so_far, earlier in sorted(partials, key=_growth)[:MAX_PARTIAL_ORDERS]:
            for dimension in _candidates(layout, sizes, place, earlier):
                chosen = (*earlier, dimension)
                used = [sizes[d] for d in chosen]
                merged = tuple(used[start:] if is_ordered else sorted(used[start:]))
                is_full = place == group[-1]
                key = (tuple(sorted(used)), () if is_full else merged)
                partial = _Partial(so_far * growth(merged) if is_full else so_far, chosen)
                if key not in best or partial.growth < best[key].growth:
                    best[key] = partial
        partials = list(best.values())
    return partials, is_whole


def _candidates(
    layout: Layout, sizes: Sequence[int], place: int, taken: tuple[int, ...]
) -> Iterator[int]:
    """One free dimension of each size, beginning with the one that has the place now."""
    seen = set()
    for dimension in (place, *layout.minor_to_major):
        if dimension not in taken and sizes[dimension] not in seen:
            seen.add(sizes[dimension])
            yield dimension
