"""Loads and stores become transfers of single rows, whose masks say all that is out of bounds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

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
from rt_types.types.shaped import lane_type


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
    def row_axis(self) -> int | None:
        """Which of the box's axes one transfer covers. With none, it goes element by element."""
        if not self.shape or isinstance(self.element_type, VectorType):
            return None
        return max(range(len(self.shape)), key=lambda axis: (self.shape[axis] > 1, axis))

    @property
    def row_length(self) -> int:
        return 1 if self.row_axis is None else self.shape[self.row_axis]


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


def _rows(b: VectorBuilder, tile: Tile) -> Iterator[tuple[list[SSAValue], SSAValue | None]]:
    """The index and the mask of each row, in row-major order."""
    length, along = tile.row_length, tile.row_axis
    rooms = {axis: _room(b, tile, axis) for axis in tile.may_overhang}
    room = length if along is None else rooms.pop(tile.axes[along], length)
    fits = isinstance(room, int) and room >= length
    inside = None if fits else b.compare_lanes(np.arange(length), "slt", room)
    outer = [1 if axis == along else size for axis, size in enumerate(tile.shape)]
    for number, at in enumerate(np.ndindex(*outer)):
        steps, mask = dict(zip(tile.axes, at, strict=True)), inside
        if tile.mask is not None:
            mask = b.both(mask, b.flat(tile.mask.reshaped(-1, length)[number]))
        exists = b.all(*(b.compare(steps[axis], "slt", room) for axis, room in rooms.items()))
        if exists is not True:
            full = mask or b.filled(1, i1, length)
            mask = b.choose(exists, full, b.filled(0, i1, length))
        index = [b.extent(start) + steps.get(axis, 0) for axis, start in enumerate(tile.start)]
        yield list(map(b.index, index)), mask


def _along_a_row(tile: Tile, axis: int) -> dict[str, Attribute]:
    map = AffineMap(len(tile.start), 0, (AffineDimExpr(tile.axes[axis]),))
    in_bounds = ArrayAttr([BoolAttr.from_bool(True)])
    return {"permutation_map": AffineMapAttr(map), "in_bounds": in_bounds}


def _is_set(b: VectorBuilder, mask: SSAValue | None) -> Condition:
    return mask is None or b.scalar(View.of(mask, ()))


def _read(b: VectorBuilder, tile: Tile, padding: View | None) -> View:
    """Where there is no padding, what is masked off reads as zero."""
    element, along = tile.element_type, tile.row_axis
    inner = shape_of(element)
    padding = padding or View.of(b.zeros(lane_type(element), 1), ())
    if along is None:
        absent = b.flat(padding.broadcast(inner))
        parts = [
            either(b, _is_set(b, mask), _loader(b, tile, index), lambda: absent)
            for index, mask in _rows(b, tile)
        ]
        return View.of(b.joined(parts), tile.shape + inner)
    parts, scalar = [], b.scalar(padding)
    for index, mask in _rows(b, tile):
        groups = [[tile.memref], index, [scalar], [mask] if mask else []]
        parts.append(
            b.value(
                "vector.transfer_read",
                [operand for group in groups for operand in group],
                flat_type(element, tile.row_length),
                operandSegmentSizes=segment_sizes(*groups),
                **_along_a_row(tile, along),
            )
        )
    return View.of(b.joined(parts), tile.shape)


def _loader(b: VectorBuilder, tile: Tile, index: Sequence[SSAValue]) -> Callable[[], SSAValue]:
    return lambda: b.flattened(b.value("memref.load", [tile.memref, *index], tile.element_type))


def _write(b: VectorBuilder, tile: Tile, source: View) -> None:
    along = tile.row_axis
    rows = source.reshaped(int(np.prod(tile.shape)) // tile.row_length, -1)
    for number, (index, mask) in enumerate(_rows(b, tile)):
        if along is None:
            element = b.nested(rows[number], tile.element_type)
            with only_if(b, _is_set(b, mask)):
                b.op("memref.store", [element, tile.memref, *index])
            continue
        groups = [[b.flat(rows[number])], [tile.memref], index, [mask] if mask else []]
        b.op(
            "vector.transfer_write",
            [operand for group in groups for operand in group],
            operandSegmentSizes=segment_sizes(*groups),
            **_along_a_row(tile, along),  # type: ignore[arg-type]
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
    rank = _memref_type(op, memref.value).get_num_dims()
    results = permutation_map(op).results
    promised = reading.integers(op, "in_bounds")
    vector_axis = {r.position: i for i, r in enumerate(results) if isinstance(r, AffineDimExpr)}
    axes = sorted(vector_axis)
    order = [vector_axis[axis] for axis in axes]
    tile = Tile(
        memref.value,
        [at.value for at in operands[:rank]],
        axes,
        tuple(shape[axis] for axis in order),
        [axis for axis in axes if not promised[vector_axis[axis]]],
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
