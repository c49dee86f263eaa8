"""A picture of an array's layout as tables of cells, which the terminal and the SVG both draw.

Only the cells that are shown are computed, so the size of the array does not matter.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from math import gcd, lcm, prod
from typing import Any, NamedTuple, TypeAlias

from rt_types.layout.algebra.tiling import (
    ceil_div,
    locate,
    position,
    sized_tiles,
    slot_count,
    unravel,
)

MAX_PLANES = 3
_MAX_LABEL = 24


class _Tile(NamedTuple):
    dimensions: Sequence[int | str]


class _Tiling(NamedTuple):
    minor_to_major: Sequence[int]
    tiles: Sequence[_Tile]
    tail_padding_alignment_in_elements: int = 1


class Array(NamedTuple):
    """All that a picture shows of a dense array."""

    layout: _Tiling
    sizes: tuple[int, ...]
    slot_bits: int
    num_slots: int

    @staticmethod
    def of(layout: Any, sizes: Sequence[Any], slot_bits: int) -> Array | None:
        """None if the array is sparse, in bit planes, empty or unbounded, and so has no offsets."""
        if layout.is_sparse or layout.bit_planes or not all(sizes):
            return None
        tiles = [_Tile(tile) for tile in sized_tiles(layout, sizes)]
        tiling = _Tiling(layout.minor_to_major, tiles, layout.tail_padding_alignment_in_elements)
        return Array(tiling, tuple(sizes), slot_bits, slot_count(tiling, sizes))


Figure: TypeAlias = tuple[tuple[int, ...], str, Array | None]
"""A leaf of a shape: its path of member indices, its text, and what to draw."""


class Cell(NamedTuple):
    text: str | None
    """None for padding."""
    tile: int
    """Gives the colour, which is the same in every panel."""
    group: int
    """A border runs between cells of different groups."""


@dataclass(frozen=True, slots=True)
class Panel:
    """Rows or columns that are left out are one None among the labels, and have None for cells."""

    title: str
    row_labels: list[str | None]
    column_labels: list[str | None]
    cells: list[list[Cell | None]]


class Room(NamedTuple):
    """The most rows and columns that a panel may have."""

    rows: int
    columns: int


Picks: TypeAlias = list[int | None]
Drawing: TypeAlias = Callable[[Room], Panel]


def drawings(array: Array) -> list[Drawing]:
    """The panels, each as a function of the rows and columns that it may take."""
    grid = _Grid(array)
    panels: list[Drawing] = [_Plane(grid, number).offsets for number in grid.plane_numbers]
    if grid.needs_overview:
        panels.append(_Plane(grid, 0).tiles)
    return [*panels, grid.memory]


def _pick(extent: int, room: int, landmarks: Iterable[int] = ()) -> Picks:
    """All of `range(extent)` if it fits; or else its ends, the landmarks, and more of its start."""
    if extent <= room:
        return list(range(extent))
    if room < 3:
        return [0, None]
    picks: Picks = []
    kept: set[int] = set()
    for wanted in chain((0, extent - 1, 1), landmarks, range(2, room)):
        if 0 <= wanted < extent:
            longer = _with_gaps(sorted(kept | {wanted}))
            if len(longer) <= room:
                picks = longer
                kept.add(wanted)
    return picks


def _with_gaps(numbers: Sequence[int]) -> Picks:
    picks: Picks = [numbers[0]]
    for before, number in pairwise(numbers):
        # An ellipsis for a single number would save nothing.
        picks += {1: [], 2: [before + 1]}.get(number - before, [None])
        picks.append(number)
    return picks


def _panel(
    title: str,
    rows: Picks,
    columns: Picks,
    cell: Callable[[int, int], Cell | None],
    labels: tuple[Callable[[int], str], Callable[[int], str]] = (str, str),
) -> Panel:
    return Panel(
        title,
        [None if row is None else labels[0](row) for row in rows],
        [None if column is None else labels[1](column) for column in columns],
        [[None if r is None or c is None else cell(r, c) for c in columns] for r in rows],
    )


def _joined(parts: Iterable[object]) -> str:
    text = ",".join(map(str, parts))
    return text if len(text) <= _MAX_LABEL else f"{text[:9]}...{text[-12:]}"


class _Grid:
    """The array as planes of its two most minor dimensions. A lower rank is padded with 1s."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.added = max(2 - len(array.sizes), 0)
        self.sizes = (1,) * self.added + array.sizes
        order = [d + self.added for d in array.layout.minor_to_major]
        order += reversed(range(self.added))
        self.layout = _Tiling(order, array.layout.tiles)
        self.row, self.column = sorted(order[:2])
        self.others = sorted(order[2:])
        self.plane_count = prod(self.sizes[d] for d in self.others)
        shown = range(self.plane_count) if self.plane_count <= MAX_PLANES else (0, -1)
        self.plane_numbers = [number % self.plane_count for number in shown]

        tile = self.layout.tiles[0].dimensions if self.layout.tiles else ()
        self._run = prod(n for n in tile if isinstance(n, int)) if tile else self.sizes[order[0]]
        self._first_tiling = _Tiling(order, self.layout.tiles[:1])
        # A dimension that is merged with another has no tile size, and no padding, of its own.
        self.steps = {self.row: 1, self.column: 1}
        for d, size, before in zip(order[:2], tile[::-1], (*tile[-2::-1], 1), strict=False):
            if isinstance(size, int) and before != "*":
                self.steps[d] = size

    def tile_count(self, dimension: int) -> int:
        return int(ceil_div(self.sizes[dimension], self.steps[dimension]))

    @property
    def needs_overview(self) -> bool:
        """Whether a plane has several tiles, and is too large to show them cell by cell."""
        extents = [self.tile_count(d) * step for d, step in self.steps.items()]
        has_tiles = "*" not in self.layout.tiles[0].dimensions if self.layout.tiles else False
        return has_tiles and max(extents) > 16 and prod(map(self.tile_count, self.steps)) > 1

    def tile_of(self, index: Sequence[int]) -> int:
        """The number of the outermost tile. Without tiles, that of the run along the minor axis."""
        return int(position(self._first_tiling, self.sizes, index) // self._run)

    def memory(self, room: Room) -> Panel:
        array, bits = self.array, self.array.slot_bits
        width = min(self._row_length(room.columns), array.num_slots)
        tile_slots = self._tile_slots() or array.num_slots
        tile_edge = self._run // width
        last_row = position(array.layout, array.sizes, [size - 1 for size in array.sizes]) // width
        landmarks = (tile_edge - 1, tile_edge, last_row, last_row + 1)

        def cell(row: int, column: int) -> Cell | None:
            slot = row * width + column
            if slot >= array.num_slots:
                return None
            index, is_element = locate(array.layout, array.sizes, slot)
            group = slot * bits // lcm(bits, 8) if bits % 8 else slot // tile_slots
            if not is_element:
                return Cell(None, 0, group)
            return Cell(_joined(index) or "()", self.tile_of((0,) * self.added + index), group)

        def label(row: int) -> str:
            byte, bit = divmod(row * width * bits, 8)
            place = f" (byte {byte}{f', bit {bit}' * bool(bit)})"
            return f"{row * width}{place * bool(bits % 8)}"

        title = "Memory: the index at each offset"
        title += ", boxed in whole bytes, low bits first" * bool(bits % 8)
        rows = _pick(ceil_div(array.num_slots, width), room.rows, landmarks)
        return _panel(title, rows, list(range(width)), cell, (label, "+{}".format))

    def _tile_slots(self) -> int | None:
        """The slots of an outermost tile, if each is contiguous."""
        if not self.layout.tiles:
            return None
        first, *later = self.layout.tiles
        inside = [size for size in first.dimensions if isinstance(size, int)]
        if any(len(tile.dimensions) > len(inside) for tile in later):
            return None
        return int(slot_count(_Tiling(range(len(inside))[::-1], later), inside))

    def _row_length(self, room: int) -> int:
        """Whole bytes, and whole tiles or runs, if they fit; otherwise a power of two."""
        unit = lcm(self._run, 8 // gcd(self.array.slot_bits, 8))
        if 1 < unit <= room:
            return unit * max(min(room, 8) // unit, 1)
        return 1 << min(room, 8).bit_length() - 1


class _Plane:
    def __init__(self, grid: _Grid, number: int) -> None:
        self._grid = grid
        others = unravel(number, [grid.sizes[d] for d in grid.others])
        self._fixed = dict(zip(grid.others, others, strict=True))

    def _index(self, row: int, column: int) -> list[int]:
        at = {self._grid.row: row, self._grid.column: column, **self._fixed}
        return [at[d] for d in range(len(at))]

    def _name(self) -> str:
        grid = self._grid
        if not grid.others:
            return ""
        return f" of [{_joined(self._fixed.get(d, ':') for d in range(len(grid.sizes)))}]"

    def offsets(self, room: Room) -> Panel:
        grid = self._grid

        def picks(dimension: int, room: int) -> Picks:
            size, step = grid.sizes[dimension], grid.steps[dimension]
            landmarks = (size - 1, size, step - 1, step, 2)
            return _pick(grid.tile_count(dimension) * step, room, landmarks)

        def cell(row: int, column: int) -> Cell:
            index = self._index(row, column)
            is_element = row < grid.sizes[grid.row] and column < grid.sizes[grid.column]
            text = str(position(grid.layout, grid.sizes, index)) if is_element else None
            tile = grid.tile_of(index)
            return Cell(text, tile, tile if grid.layout.tiles else 0)

        title = f"Offsets{self._name()}"
        if grid.plane_count > MAX_PLANES:
            which = "last" if any(self._fixed.values()) else "first"
            title += f", the {which} of {grid.plane_count:,} planes"
        if not grid.added:
            title += f": dimension {grid.row} down, dimension {grid.column} across"
        labels = (str if not grid.added else _blank, str if grid.added < 2 else _blank)
        rows, columns = picks(grid.row, room.rows), picks(grid.column, room.columns)
        return _panel(title, rows, columns, cell, labels)

    def tiles(self, room: Room) -> Panel:
        grid = self._grid
        height, width = grid.steps[grid.row], grid.steps[grid.column]
        down, across = grid.tile_count(grid.row), grid.tile_count(grid.column)

        def cell(row: int, column: int) -> Cell:
            index = self._index(row * height, column * width)
            held = min(grid.sizes[grid.row] - row * height, height)
            held *= min(grid.sizes[grid.column] - column * width, width)
            text = str(position(grid.layout, grid.sizes, index))
            if held < height * width:
                text += f" ({max(100 * held // (height * width), 1)}%)"
            return Cell(text, grid.tile_of(index), grid.tile_of(index))

        title = f"Tiles{self._name()}, {down:,} by {across:,}: the offset at which each starts"
        if (down * height, across * width) != (grid.sizes[grid.row], grid.sizes[grid.column]):
            title += " (and how full it is)"
        rows, columns = _pick(down, min(room.rows, 5)), _pick(across, min(room.columns, 6))
        labels = (_blank if grid.added else _spans(height), _spans(width))
        return _panel(title, rows, columns, cell, labels)


def _blank(number: int) -> str:
    return ""


def _spans(step: int) -> Callable[[int], str]:
    return lambda number: f"{number * step}:{(number + 1) * step}"
