"""Loads and stores become transfers of single rows, whose masks say all that is out of bounds.

A few rows are unrolled. Many are a loop, which finds the vector and its mask in scratch memory.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeAlias, cast

import numpy as np
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, BoolAttr, MemRefType, VectorType, i1
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from rt_types.dialects import reading
from rt_types.dialects.vector_attributes import permutation_map
from rt_types.lowering.builder import INDEX, Builder, Condition, Extent, refuse, segment_sizes
from rt_types.lowering.conditionals import either, only_if
from rt_types.lowering.editing import erase, replace
from rt_types.lowering.vectors.lanes import Rule, Shape, VectorBuilder, View, flat_type, shape_of
from rt_types.types.shaped import has_identity_layout, lane_type

# LLVM takes quadratic time over unrolled rows, and more so where each lane has a branch.
_MAX_UNROLLED_ROWS = 16
_MAX_GUARDED_ROW_LENGTH = 128
_MAX_GUARDED_LANES = 256
_MAX_GUARDED_STRIDED_LANES = 128


@dataclass(frozen=True)
class Tile:
    """A box of a memref's elements."""

    memref: SSAValue
    start: Sequence[SSAValue]
    axes: Sequence[int]
    """The memref's axes along which the box extends, in ascending order."""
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
    def row_axis(self) -> int | None:
        """Which of the box's axes one transfer covers. With none, it goes element by element."""
        if not self.shape or isinstance(self.element_type, VectorType):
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
        return rows > _MAX_UNROLLED_ROWS


Row: TypeAlias = tuple[list[SSAValue], SSAValue | None]
"""The index at which it starts, and its mask."""


def _memref_type(op: Operation, value: SSAValue) -> MemRefType:
    if not isinstance(value.type, MemRefType):
        raise refuse(op, f"it works on a {value.type}", "bufferize the function first")
    return value.type


def _room(b: VectorBuilder, tile: Tile, axis: int) -> Extent:
    """How many elements there are from the start of the box to the end of the memref."""
    size: Extent = reading.type_of(tile.memref, MemRefType).get_shape()[axis]
    if isinstance(size, int) and size < 0:
        size = b.extent(b.value("memref.dim", [tile.memref, b.constant(axis)], INDEX))
    return size - b.extent(tile.start[axis])


def _locator(b: VectorBuilder, tile: Tile) -> Callable[[Sequence[Extent], SSAValue | None], Row]:
    """Emits what all rows share. The function takes a place in the grid, and the mask given for it."""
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
        yield number, locate(at, _fetch(b, masks, number, tile.row_length) if masks else None)


def _scratch(b: VectorBuilder, lane: Attribute, count: int) -> SSAValue:
    type = MemRefType(lane, [count])
    return b.value("memref.alloca", (), type, operandSegmentSizes=segment_sizes((), ()))


def _spilled(b: VectorBuilder, view: View) -> SSAValue:
    scratch = _scratch(b, view.lane_type, view.lanes.size)
    _stash(b, scratch, 0, view)
    return scratch


def _piece(b: VectorBuilder, scratch: SSAValue, number: Extent, length: int) -> Tile:
    return Tile(scratch, [b.index(number * length)], [0], (length,))


def _fetch(b: VectorBuilder, scratch: SSAValue, number: Extent, length: int) -> SSAValue:
    """One of the pieces of this length that lie end to end in `scratch`."""
    return _read(b, _piece(b, scratch, number, length), None).value


def _stash(b: VectorBuilder, scratch: SSAValue, number: Extent, view: View) -> None:
    _write(b, _piece(b, scratch, number, view.lanes.size), view)


def _along_a_row(tile: Tile, axis: int) -> dict[str, Attribute]:
    map = AffineMap(len(tile.start), 0, (AffineDimExpr(tile.axes[axis]),))
    in_bounds = ArrayAttr([BoolAttr.from_bool(True)])
    return {"permutation_map": AffineMapAttr(map), "in_bounds": in_bounds}


def _is_set(b: VectorBuilder, mask: SSAValue | None) -> Condition:
    return mask is None or b.scalar(View.of(mask, ()))


def _read(b: VectorBuilder, tile: Tile, padding: View | None) -> View:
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
        _stash(b, scratch, number, View.of(part, shape_of(part.type)))
    return View.of(_fetch(b, scratch, 0, math.prod(shape)), shape)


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


def _write(b: VectorBuilder, tile: Tile, source: View) -> None:
    parts = source.reshaped(math.prod(tile.grid), -1)
    if not tile.needs_loop:
        for position, row in enumerate(_unrolled_rows(b, tile)):
            _write_row(b, tile, row, parts[position])
        return
    scratch, length = _spilled(b, source), parts.shape[1]
    with _each_row(b, tile) as (number, row):
        _write_row(b, tile, row, View.of(_fetch(b, scratch, number, length), (length,)))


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


def _trailing(
    op: Operation, memref: View, start: Sequence[View], shape: Shape, mask: View | None = None
) -> Tile:
    """The box of a plain load or store, which extends along the last axes."""
    if isinstance(_memref_type(op, memref.value).element_type, VectorType):
        shape = ()
    extra = max(len(shape) - len(start), 0)
    if any(size > 1 for size in shape[:extra]):
        reason = f"the vector has rank {len(shape)}, and the memref only {len(start)}"
        raise refuse(op, reason, "access a flat vector, and use vector.shape_cast")
    axes = range(len(start) - len(shape) + extra, len(start))
    return Tile(memref.value, [at.value for at in start], axes, shape[extra:], mask=mask)


def _masked_load(b: VectorBuilder, op: Operation, memref: View, *operands: View) -> SSAValue:
    *start, mask, passthru = operands
    loaded = _read(b, _trailing(op, memref, start, mask.shape, mask), None)
    return b.choose(mask.value, loaded.value, passthru.value)


def _masked_store(b: VectorBuilder, op: Operation, memref: View, *operands: View) -> None:
    *start, mask, source = operands
    _write(b, _trailing(op, memref, start, mask.shape, mask), source)


def _transferred(
    b: VectorBuilder, op: Operation, memref: View, operands: Sequence[View], shape: Shape
) -> tuple[Tile, list[int]]:
    """The box of a transfer, and for each of its axes that of the vector.

    The operands are the index, the padding of a read, and any mask. A mask has the box's shape.
    """
    sizes = _memref_type(op, memref.value).get_shape()
    results = permutation_map(op).results
    promised = reading.integers(op, "in_bounds")
    vector_axis = {r.position: i for i, r in enumerate(results) if isinstance(r, AffineDimExpr)}
    axes = sorted(vector_axis)
    order = [vector_axis[axis] for axis in axes]

    def fits(axis: int) -> bool:
        first = reading.constant_integer(operands[axis].value)
        return first is not None and 0 <= first <= sizes[axis] - shape[vector_axis[axis]]

    tile = Tile(
        memref.value,
        [at.value for at in operands[: len(sizes)]],
        axes,
        tuple(shape[axis] for axis in order),
        [axis for axis in axes if not promised[vector_axis[axis]] and not fits(axis)],
        operands[-1] if reading.integers(op, "operandSegmentSizes")[-1] else b.mask,
    )
    element, vector = tile.element_type, (op.results or op.operands)[0].type
    if lane_type(element) != lane_type(vector) or shape_of(element) != shape[len(results) :]:
        reason = f"it would take the bytes of {element} for {lane_type(vector)}"
        raise refuse(op, reason, "transfer the memref's own type, and use vector.bitcast")
    return tile, order + list(range(len(results), len(shape)))


def _transfer_read(b: VectorBuilder, op: Operation, memref: View, *operands: View) -> View:
    tile, order = _transferred(b, op, memref, operands, b.shapes[0])
    return _read(b, tile, operands[len(tile.start)]).spread(order, b.shapes[0])


def _transfer_write(
    b: VectorBuilder, op: Operation, source: View, memref: View, *operands: View
) -> None:
    tile, order = _transferred(b, op, memref, operands, source.shape)
    _write(b, tile, source.transposed(order))


def _indexed(b: VectorBuilder, op: Operation, memref: View, *operands: View) -> Sequence[SSAValue]:
    """A gather or a scatter is the same on flat vectors."""
    _memref_type(op, memref.value)
    *start, offsets, mask, data = op.operands
    mask = b.both(b.mask.value if b.mask else None, mask)
    return b.op(op.name, [*start, offsets, mask, data], op.result_types).results


def _packed(b: VectorBuilder, op: Operation, *operands: View) -> Sequence[SSAValue]:
    """Each active lane lies as far along as there are active lanes before it."""
    *start, mask, data = op.operands
    count = operands[-1].lanes.size
    zeros, lanes = b.zeros(INDEX, count), np.arange(count)

    def shifted(vector: SSAValue, distance: int) -> SSAValue:
        return b.shuffle(vector, zeros, np.where(lanes < distance, count, lanes - distance))

    offsets = shifted(b.value("arith.index_castui", [mask], zeros.type), 1)
    for bit in range((count - 1).bit_length()):
        offsets = b.value("arith.addi", [offsets, shifted(offsets, 1 << bit)], zeros.type)
    name = "vector.gather" if op.results else "vector.scatter"
    return b.op(name, [*start, offsets, mask, data], op.result_types).results


def bypass_type_cast(cast_op: Operation) -> None:
    """Load and store through the source, which need not be aligned or padded as vectors are."""
    source, whole = cast_op.operands[0], cast_op.results[0]
    type = cast(MemRefType, source.type)
    if isinstance(type.element_type, VectorType) or cast(MemRefType, whole.type).get_shape():
        return
    for op in [use.operation for use in whole.uses]:
        if op.name in ("memref.load", "memref.store") and op.operands[-1] is whole:
            b = Builder(op)
            operands = [*op.operands[:-1], source, *[b.constant(0)] * type.get_num_dims()]
            name = op.name.replace("memref", "vector")
            replace(op, b.op(name, operands, op.result_types).results)
    if whole.first_use is None:
        erase(cast_op)


_RULES: dict[str, Rule] = {
    "compressstore": _packed,
    "expandload": _packed,
    "gather": _indexed,
    "load": lambda b, op, memref, *at: _read(b, _trailing(op, memref, at, b.shapes[0]), None),
    "maskedload": _masked_load,
    "maskedstore": _masked_store,
    "scatter": _indexed,
    "store": lambda b, op, v, memref, *at: _write(b, _trailing(op, memref, at, v.shape), v),
    "transfer_read": _transfer_read,
    "transfer_write": _transfer_write,
}

RULES = {f"vector.{name}": rule for name, rule in _RULES.items()}
