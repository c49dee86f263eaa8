"""A layout's padding as boxes, for layouts that only round each dimension up to whole tiles."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from rt_types.layout.algebra import tiling
from rt_types.layout.algebra.plans import Divisors, divisors_of
from rt_types.layout.xla.values import Layout

Ranges: TypeAlias = list[tuple[int, int]]
"""A half-open range of indices along each axis."""


class Padded(NamedTuple):
    """An array that would fill the first slots of its layout, if it had the `padded` sizes."""

    layout: Layout
    sizes: Sequence[int]
    divisors: Divisors
    periods: Sequence[int]
    """The sizes of a whole tile."""

    @property
    def padded(self) -> list[int]:
        return [n + -n % period for n, period in zip(self.sizes, self.periods, strict=True)]

    @property
    def whole_count(self) -> int:
        """The elements in tiles that have no padding."""
        return math.prod(n - n % period for n, period in zip(self.sizes, self.periods, strict=True))

    def position(self, index: Sequence[int]) -> int:
        return int(tiling.position(self.layout, self.sizes, index))

    @property
    def first_run(self) -> int:
        """How many slots come before the first of padding, if there is one."""
        return min(self.position([first for first, _ in edge]) for edge in self.edges())

    def edges(self) -> list[Ranges]:
        """Law: these boxes hold each slot of padding once."""
        inside, outside = ([(0, n) for n in sizes] for sizes in (self.sizes, self.padded))
        return [
            [*inside[:axis], (size, outside[axis][1]), *outside[axis + 1 :]]
            for axis, size in enumerate(self.sizes)
            if size < outside[axis][1]
        ]


def as_padded(layout: Layout, sizes: Sequence[int]) -> Padded | None:
    """None if whole tiles may have padding too. Axes that the first tile merges become one."""
    if any("*" in tile.dimensions for tile in layout.tiles[1:]):
        return None
    if layout.tiles and "*" in layout.tiles[0].dimensions:
        layout, sizes = _unmerged(layout, sizes)
    if (divisors := divisors_of((layout,), len(sizes))) is None:
        return None
    tile = layout.tiles[0].dimensions if layout.tiles else ()
    covered = zip(layout.minor_to_major, reversed(tile), strict=False)
    tiled = {axis: size for axis, size in covered if isinstance(size, int)}
    periods = [math.lcm(chain[-1], tiled.get(axis, 1)) for axis, chain in enumerate(divisors)]
    array = Padded(layout, sizes, divisors, periods)
    padded = array.padded
    return array if array.position([n - 1 for n in padded]) + 1 == math.prod(padded) else None


def _unmerged(layout: Layout, sizes: Sequence[int]) -> tuple[Layout, list[int]]:
    """The same slots, as a row-major array whose first tile has no `*`."""
    first, *others = (tile.dimensions for tile in layout.tiles)
    merged: list[int] = []
    for axis, size in zip_longest(layout.minor_to_major, reversed(first)):
        extent = 1 if axis is None else sizes[axis]
        merged.append(extent * merged.pop() if size == "*" else extent)
    tiles = [[size for size in first if size != "*"], *others]
    return Layout(range(len(merged))[::-1], tiles), merged[::-1]
