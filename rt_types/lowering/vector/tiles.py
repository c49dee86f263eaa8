"""Reading and writing a block of a memref, as transfers of single rows that mask off what is out of
bounds.

A few rows are unrolled. Many are a loop, which finds the vector and its mask in scratch memory.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeAlias, cast

import numpy as np
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, BoolAttr, MemRefType, VectorType, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from rt_types.dialects.common import reading
from rt_types.lowering.ir.builder import Condition, Extent, segment_sizes
from rt_types.lowering.ir.conditionals import either, only_if
from rt_types.lowering.ir.sizes import new_memref, size_of
from rt_types.lowering.vector.lanes import Shape, VectorBuilder, View, flat_type, shape_of
from rt_types.types.layouts import placement_of
from rt_types.types.shaped import has_identity_layout, lane_type

# LLVM takes quadratic time over unrolled rows, and more so where each lane has a branch.
_MAX_UNROLLED_ROWS = 16
_MAX_GUARDED_ROW_LENGTH = 128
_MAX_GUARDED_LANES = 256
_MAX_GUARDED_STRIDED_LANES = 128


@dataclass(frozen=True)
class Tile:
    """A rectangular block of a memref's elements."""

    memref: SSAValue
    start: Sequence[SSAValue]
    axes: Sequence[int]
    """The memref's axes along which the tile extends, in ascending order."""
    shape: Shape
    may_overhang: Sequence[int] = ()
    mask: View | None = None

    @property
    def element_type(self) -> Attribute:
        return cast("MemRefType[Attribute]", self.memref.type).element_type

    @property
    def is_guarded(self) -> bool:
        return bool(self.may_overhang) or self.mask is not None

    @property
    def is_tiled(self) -> bool:
        """If so, a loop over single elements lets `rt-optimize-loops` remove the divisions."""
        return placement_of(self.memref.type) is not None

    @property
    def row_axis(self) -> int | None:
        """Which of the tile's axes one transfer covers. With none, it goes element by element."""
        if not self.shape or isinstance(self.element_type, VectorType) or self.is_tiled:
            return None
        along = max(range(len(self.shape)), key=lambda axis: (self.shape[axis] > 1, axis))
        return None if self.is_guarded and self.shape[along] > _MAX_GUARDED_ROW_LENGTH else along

    @property
    def row_length(self) -> int:
        return 1 if self.row_axis is None else self.shape[self.row_axis]

    @property
    def grid(self) -> Shape:
        """How many rows there are along each axis."""
        return tuple(1 if axis == self.row_axis else size for axis, size in enumerate(self.shape))

    @property
    def needs_loop(self) -> bool:
        rows = math.prod(self.grid)
        is_dense = has_identity_layout(reading.type_of(self.memref, MemRefType))
        limit = _MAX_GUARDED_LANES if is_dense else _MAX_GUARDED_STRIDED_LANES
        if self.is_guarded and rows > 1 and rows * self.row_length > limit:
            return True
        return rows > (1 if self.is_tiled else _MAX_UNROLLED_ROWS)


Row: TypeAlias = tuple[list[SSAValue], SSAValue | None]
"""The index at which it starts, and its mask."""


def _room(b: VectorBuilder, tile: Tile, axis: int) -> Extent:
    """How many elements there are from the start of the tile to the end of the memref."""
    size: Extent = reading.type_of(tile.memref, MemRefType).get_shape()[axis]
    if isinstance(size, int) and size < 0:
        size = size_of(b, tile.memref, axis)
    return size - b.extent(tile.start[axis])


def _locator(b: VectorBuilder, tile: Tile) -> Callable[[Sequence[Extent], SSAValue | None], Row]:
    """Emits what all rows share. The function takes a point of the grid, and the mask given for it."""
    length, along = tile.row_length, tile.row_axis
    rooms = {axis: _room(b, tile, axis) for axis in tile.may_overhang}
    room = length if along is None else rooms.pop(tile.axes[along], length)
    fits = isinstance(room, int) and room >= length
    inside = None if fits else b.compare_lanes(np.arange(length), "slt", room)

    def locate(at: Sequence[Extent], given: SSAValue | None) -> Row:
        steps = dict(zip(tile.axes, at, strict=True))
        mask = inside if given is None else b.both(inside, given)
        exists = b.all(*(b.compare(steps[axis], "slt", room) for axis, room in rooms.items()))
        if exists is not True:
            full = mask or b.filled(1, i1, length)
            mask = b.choose(exists, full, b.filled(0, i1, length))
        index = [b.extent(start) + steps.get(axis, 0) for axis, start in enumerate(tile.start)]
        return list(map(b.index, index)), mask

    return locate


def _unrolled_rows(b: VectorBuilder, tile: Tile) -> Iterator[Row]:
    """In row-major order."""
    locate, masks = _locator(b, tile), tile.mask and tile.mask.reshaped(-1, tile.row_length)
    for number, at in enumerate(np.ndindex(*tile.grid)):
        yield locate(at, b.flat(masks[number]) if masks else None)


@contextmanager
def _each_row(b: VectorBuilder, tile: Tile) -> Iterator[tuple[Extent, Row]]:
    """The ops emitted inside run for each row, in row-major order. Gives its number too."""
    locate, masks = _locator(b, tile), _spilled(b, tile.mask) if tile.mask else None
    with ExitStack() as loops:
        at = [loops.enter_context(b.loop(size)) if size > 1 else 0 for size in tile.grid]
        number: Extent = 0
        for step, size in zip(at, tile.grid, strict=True):
            number = number * size + step
        yield number, locate(at, _load_piece(b, masks, number, tile.row_length) if masks else None)


def _scratch(b: VectorBuilder, lane: Attribute, count: int) -> SSAValue:
    return new_memref(b, MemRefType(lane, [count]), name="memref.alloca").results[0]


def _spilled(b: VectorBuilder, view: View) -> SSAValue:
    scratch = _scratch(b, view.lane_type, view.lanes.size)
    _store_piece(b, scratch, 0, view)
    return scratch


def _piece(b: VectorBuilder, scratch: SSAValue, number: Extent, length: int) -> Tile:
    start = [b.index(number * length)]
    return Tile(scratch, start, [0], (length,)) if length > 1 else Tile(scratch, start, [], ())


def _load_piece(b: VectorBuilder, scratch: SSAValue, number: Extent, length: int) -> SSAValue:
    """One of the pieces of this length that are contiguous in `scratch`."""
    return read_tile(b, _piece(b, scratch, number, length), None).value


def _store_piece(b: VectorBuilder, scratch: SSAValue, number: Extent, view: View) -> None:
    write_tile(b, _piece(b, scratch, number, view.lanes.size), view)


def _along_a_row(tile: Tile, axis: int) -> dict[str, Attribute]:
    map = AffineMap(len(tile.start), 0, (AffineDimExpr(tile.axes[axis]),))
    in_bounds = ArrayAttr([BoolAttr.from_bool(True)])
    return {"permutation_map": AffineMapAttr(map), "in_bounds": in_bounds}


def _is_set(b: VectorBuilder, mask: SSAValue | None) -> Condition:
    return mask is None or b.scalar(View.of(mask, ()))


def read_tile(b: VectorBuilder, tile: Tile, padding: View | None) -> View:
    """Where there is no padding, what is masked off reads as zero."""
    lane, inner = lane_type(tile.element_type), shape_of(tile.element_type)
    shape, padding = tile.shape + inner, padding or View.of(b.zeros(lane, 1), ())
    absent = b.flat(padding.broadcast(inner)) if tile.row_axis is None else b.scalar(padding)
    if not tile.needs_loop:
        parts = [_read_row(b, tile, row, absent) for row in _unrolled_rows(b, tile)]
        return View.of(b.joined(parts), shape)
    scratch = _scratch(b, lane, math.prod(shape))
    with _each_row(b, tile) as (number, row):
        part = _read_row(b, tile, row, absent)
        _store_piece(b, scratch, number, View.of(part, shape_of(part.type)))
    return View.of(_load_piece(b, scratch, 0, math.prod(shape)), shape)


def _read_row(b: VectorBuilder, tile: Tile, row: Row, absent: SSAValue) -> SSAValue:
    (index, mask), element = row, tile.element_type
    if tile.row_axis is None:
        return either(
            b,
            _is_set(b, mask),
            lambda: b.flattened(b.value("memref.load", [tile.memref, *index], element)),
            lambda: absent,
        )
    groups = [[tile.memref], index, [absent], [mask] if mask else []]
    return b.value(
        "vector.transfer_read",
        [operand for group in groups for operand in group],
        flat_type(element, tile.row_length),
        operandSegmentSizes=segment_sizes(*groups),
        **_along_a_row(tile, tile.row_axis),
    )


def write_tile(b: VectorBuilder, tile: Tile, source: View) -> None:
    parts = source.reshaped(math.prod(tile.grid), -1)
    if not tile.needs_loop:
        for position, row in enumerate(_unrolled_rows(b, tile)):
            _write_row(b, tile, row, parts[position])
        return
    scratch, length = _spilled(b, source), parts.shape[1]
    with _each_row(b, tile) as (number, row):
        _write_row(b, tile, row, View.of(_load_piece(b, scratch, number, length), (length,)))


def _write_row(b: VectorBuilder, tile: Tile, row: Row, part: View) -> None:
    index, mask = row
    if tile.row_axis is None:
        element = b.nested(part, tile.element_type)
        with only_if(b, _is_set(b, mask)):
            b.op("memref.store", [element, tile.memref, *index])
        return
    groups = [[b.flat(part)], [tile.memref], index, [mask] if mask else []]
    b.op(
        "vector.transfer_write",
        [operand for group in groups for operand in group],
        operandSegmentSizes=segment_sizes(*groups),
        **_along_a_row(tile, tile.row_axis),  # type: ignore[arg-type]
    )
