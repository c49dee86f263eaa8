"""Which dimensions a layout pads, and the order of dimensions that would pad least."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from itertools import product
from math import prod
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from rt_types.errors import ArgumentError
from rt_types.layout.algebra.tiling import ceil_div, physical_axes, slot_count
from rt_types.layout.xla.shapes import Shape, element_of
from rt_types.layout.xla.values import Layout

MAX_PARTIAL_ORDERS = 1000
"""The beam width of the search for an order. No tile of a real device comes near it."""
_MATRIX_TILES = [(rows, 128) for rows in (8, 4, 2, 1, 16, 32)]
_VECTOR_TILES = [(1024,), (512,), (256,), (128,)]
_LOG_PRECISIONS = (0.005, 0.05)
"""A report's figures are rounded, to as little as one decimal place."""


def unpadded_bytes(shape: Shape) -> int:
    """The size with no padding, and with no slot wider than the element's own bytes."""
    if shape.layout.is_sparse:
        return shape.size_bytes
    bits = min(shape.element_size_in_bits, 8 * element_of(shape).size_bytes)
    return int(ceil_div(shape.num_elements * bits, 8))


def is_about(size: int, logged: int, precision: float = _LOG_PRECISIONS[-1]) -> bool:
    return abs(size - logged) <= precision * logged


def with_usual_tiles(shape: Shape, logged: int) -> Shape | None:
    """The shape in the first of TPU's usual tiles that gives the size in a log, if any does."""
    tiles = _MATRIX_TILES if shape.rank > 1 else _VECTOR_TILES
    bits = shape.layout.element_size_in_bits
    widths = [bits, 32] if shape.element_type == "pred" else [bits]  # Old TPUs give it a word.
    candidates = []
    for tile, width in product(tiles, widths):
        with suppress(ArgumentError):  # It may be too large.
            layout = shape.layout.replace(tiles=[tile], element_size_in_bits=width)
            candidates.append(replace(shape, layout=layout))
    for precision, tiled in product(_LOG_PRECISIONS, candidates):
        if tiled.size_bytes > shape.size_bytes and is_about(tiled.size_bytes, logged, precision):
            return tiled
    return None


@dataclass(frozen=True, slots=True)
class _Origin:
    """A coordinate that knows only which dimensions it was computed from."""

    dimensions: frozenset[int]

    def _join(self, other: _Origin | int) -> _Origin:
        return _Origin(self.dimensions | other.dimensions) if isinstance(other, _Origin) else self

    __add__ = __radd__ = __mul__ = __floordiv__ = __mod__ = _join


class Rounding(NamedTuple):
    """Dimensions that the tiles round up as one: several if `*` merges them, and none for the
    part of a tile beyond the array's rank."""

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


def padding_causes(layout: Layout, sizes: Sequence[int]) -> list[Rounding]:
    """The roundings that add padding, by decreasing growth factor."""
    if 0 in sizes:
        return []
    padded = [each for each in roundings(layout, sizes) if each.padded_size > each.size]
    return sorted(padded, key=lambda each: Fraction(each.size, each.padded_size))


class Order(NamedTuple):
    layout: Layout
    is_proven: bool
    """False if the search was cut short, so that a still better order may exist."""


class _Partial(NamedTuple):
    """The dimensions chosen for the first few positions, and the growth of the groups they fill."""

    growth: Fraction
    chosen: tuple[int, ...]


_Group: TypeAlias = tuple[int, ...]
_growth = attrgetter("growth")


def best_order(layout: Layout, sizes: Sequence[int]) -> Order:
    """The same tiles over the order that takes the fewest slots; `layout` itself if it ties.

    A position in the order is named by the dimension that has it now. Each group of positions grows
    the array by an independent factor, so of the partial orders that have used the same sizes only
    the best is kept. Positions that no tile rounds up take the remaining dimensions.
    """
    if not padding_causes(layout, sizes):
        return Order(layout, True)
    groups = [
        each.dimensions for each in padding_causes(layout, [1] * len(sizes)) if each.dimensions
    ]
    partials, is_proven = [_Partial(Fraction(1), ())], True
    for group in groups:
        partials, is_exhaustive = _fill(layout, sizes, group, partials)
        is_proven &= is_exhaustive
    positions = [position for group in groups for position in group]
    assigned = dict(zip(positions, min(partials, key=_growth).chosen, strict=True))
    rest = (d for d in layout.minor_to_major if d not in assigned.values())
    order = tuple(assigned[d] if d in assigned else next(rest) for d in layout.minor_to_major)
    # Split points belong to physical dimensions, which a new order gives other sizes.
    best = layout.replace(minor_to_major=order, split_configs=())
    return Order(best if slot_count(best, sizes) < slot_count(layout, sizes) else layout, is_proven)


def _fill(
    layout: Layout, sizes: Sequence[int], group: _Group, partials: list[_Partial]
) -> tuple[list[_Partial], bool]:
    """Extend partial orders over one group of positions. Also says whether all were kept."""

    @cache
    def growth(group_sizes: tuple[int, ...]) -> Fraction:
        at = dict(zip(group, group_sizes, strict=True))
        axes = physical_axes(layout, [at.get(d, 1) for d in range(len(sizes))], [0] * len(sizes))
        return Fraction(prod(axis.extent for axis in axes), prod(group_sizes))

    # The first tile merges sizes into their product, but a later one tells them apart.
    is_ordered = any("*" in tile.dimensions for tile in layout.tiles[1:])
    start, is_exhaustive = len(partials[0].chosen), True
    for position in group:
        is_exhaustive &= len(partials) <= MAX_PARTIAL_ORDERS
        best: dict[object, _Partial] = {}
        for so_far, earlier in sorted(partials, key=_growth)[:MAX_PARTIAL_ORDERS]:
            for dimension in _candidates(layout, sizes, position, earlier):
                chosen = (*earlier, dimension)
                used = [sizes[d] for d in chosen]
                merged = tuple(used[start:] if is_ordered else sorted(used[start:]))
                is_full = position == group[-1]
                key = (tuple(sorted(used)), () if is_full else merged)
                partial = _Partial(so_far * growth(merged) if is_full else so_far, chosen)
                if key not in best or partial.growth < best[key].growth:
                    best[key] = partial
        partials = list(best.values())
    return partials, is_exhaustive


def _candidates(
    layout: Layout, sizes: Sequence[int], position: int, taken: tuple[int, ...]
) -> Iterator[int]:
    """One free dimension of each size, beginning with the one that has the position now."""
    seen = set()
    for dimension in (position, *layout.minor_to_major):
        if dimension not in taken and sizes[dimension] not in seen:
            seen.add(sizes[dimension])
            yield dimension
