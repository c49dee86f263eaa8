"""The position of an element under XLA's tiling, written once over any value with `+ * // %`.

Ints give an answer, NumPy grids give a picture, symbols give a proof, and SSA values emit code.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from rt_types.layout.algebra.strided import product

Number: TypeAlias = Any
"""An int, or any value with its arithmetic. The kinds mix freely, which no type variable can say."""


class Tile(Protocol):
    @property
    def dimensions(self) -> Sequence[int | str]: ...


class Tiling(Protocol):
    """The fields of a layout that determine positions."""

    @property
    def minor_to_major(self) -> Sequence[int]: ...
    @property
    def tiles(self) -> Sequence[Tile]: ...
    @property
    def tail_padding_alignment_in_elements(self) -> int: ...


class Axis(NamedTuple):
    """One dimension of the storage, and an element's coordinate along it."""

    extent: Number
    coordinate: Number


def linear(index: Sequence[Number], sizes: Sequence[Number]) -> Number:
    """The position of `index` in row-major order."""
    position: Number = 0
    for coordinate, size in zip(index, sizes, strict=True):
        position = position * size + coordinate
    return position


def unravel(position: Number, sizes: Sequence[Number]) -> tuple[Number, ...]:
    """The inverse of `linear`. The first coordinate does not wrap around."""
    index = []
    for size in reversed(sizes[1:]):
        index.append(position % size)
        position = position // size
    return (position, *reversed(index)) if sizes else ()


def ceil_div(count: Number, step: Number) -> Number:
    return (count + (step - 1)) // step


def _groups(tile: Tile) -> list[tuple[slice, int | None]]:
    """Each size of a tile, with the axes that it tiles: its own, and those that `*` merges in.

    The size of a `d`, which is that of those axes, is None.
    """
    groups, start = [], 0
    for end, size in enumerate(tile.dimensions, 1):
        if size != "*":
            groups.append((slice(start, end), size if isinstance(size, int) else None))
            start = end
    return groups


def _split(axes: Sequence[Axis], tile: Tile) -> tuple[list[Axis], list[Axis]]:
    """The axes that `tile` leaves alone, and those that it covers. Its rank may exceed theirs."""
    padded = [Axis(1, 0)] * (len(tile.dimensions) - len(axes)) + list(axes)
    return padded[: -len(tile.dimensions)], padded[-len(tile.dimensions) :]


def _tiled(axes: Sequence[Axis], tile: Tile) -> list[Axis]:
    (outer, covered), inner = _split(axes, tile), []
    for group, size in _groups(tile):
        extents, index = zip(*covered[group], strict=True)
        extent, coordinate = product(extents), linear(index, extents)
        outer.append(Axis(ceil_div(extent, size), coordinate // size) if size else Axis(1, 0))
        inner.append(Axis(size, coordinate % size) if size else Axis(extent, coordinate))
    return outer + inner


def _levels(layout: Tiling, sizes: Sequence[Number], index: Sequence[Number]) -> list[list[Axis]]:
    """The axes before any tile, and after each."""
    levels = [[Axis(sizes[axis], index[axis]) for axis in reversed(layout.minor_to_major)]]
    for tile in layout.tiles:
        levels.append(_tiled(levels[-1], tile))
    return levels


def sized_tiles(layout: Tiling, sizes: Sequence[int]) -> list[list[int | str]]:
    """The sizes of each tile, with a number in place of each `d`."""
    tiles = []
    for tile, axes in zip(layout.tiles, _levels(layout, sizes, [0] * len(sizes))[1:], strict=True):
        inner = (axis.extent for axis in axes[-len(_groups(tile)) :])
        tiles.append([size if size == "*" else next(inner) for size in tile.dimensions])
    return tiles


def physical_axes(layout: Tiling, sizes: Sequence[Number], index: Sequence[Number]) -> list[Axis]:
    """The storage as a row-major array, and the coordinates of the element `index` in it."""
    return _levels(layout, sizes, index)[-1]


def row_major_position(axes: Sequence[Axis]) -> Number:
    return linear([axis.coordinate for axis in axes], [axis.extent for axis in axes])


def position(layout: Tiling, sizes: Sequence[Number], index: Sequence[Number]) -> Number:
    """The slot of an element. Law: distinct indices get distinct slots, below `slot_count`."""
    return row_major_position(physical_axes(layout, sizes, index))


def slot_count(layout: Tiling, sizes: Sequence[Number]) -> Number:
    """The elements and the padding."""
    count = product(axis.extent for axis in physical_axes(layout, sizes, [0] * len(sizes)))
    step = layout.tail_padding_alignment_in_elements
    return ceil_div(count, step) * step


def locate(layout: Tiling, sizes: Sequence[Number], slot: Number) -> tuple[tuple[Number, ...], Any]:
    """The inverse of `position`, and whether the slot holds an element at all. No size may be 0."""
    index, limits = untile(layout, sizes, slot)
    is_element: Any = True
    for extent, coordinate in limits:
        is_element = is_element & (coordinate < extent)
    return index, is_element


def untile(
    layout: Tiling, sizes: Sequence[Number], slot: Number
) -> tuple[tuple[Number, ...], list[Axis]]:
    """The index at a slot, and the bounds checks that all hold unless the slot is padding."""
    *earlier, last = _levels(layout, sizes, [0] * len(sizes))
    limits = [Axis(product(axis.extent for axis in last), slot)]
    index = list(unravel(slot, [axis.extent for axis in last]))
    for axes, tile in zip(reversed(earlier), reversed(layout.tiles), strict=True):
        (kept, covered), groups = _split(axes, tile), _groups(tile)
        outer, inner = index[len(kept) : -len(groups)], index[-len(groups) :]
        del index[len(kept) :]
        for (group, size), tile_number, within in zip(groups, outer, inner, strict=True):
            extents = [axis.extent for axis in covered[group]]
            extent = product(extents)
            limits.append(Axis(extent, tile_number * (size or extent) + within))
            index += unravel(limits[-1].coordinate, extents)
        del index[: len(index) - len(axes)]
    by_axis = dict(zip(reversed(layout.minor_to_major), index, strict=True))
    return tuple(by_axis[axis] for axis in range(len(sizes))), limits
