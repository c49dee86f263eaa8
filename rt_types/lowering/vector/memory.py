"""The ops that load and store vectors: each accesses a `Tile`, or becomes a gather or a scatter."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from rt_types.dialects.common import reading
from rt_types.dialects.vector.attributes import permutation_map
from rt_types.lowering.ir.builder import INDEX, Builder, refuse
from rt_types.lowering.ir.editing import erase, replace
from rt_types.lowering.vector.lanes import Rule, Shape, VectorBuilder, View, shape_of
from rt_types.lowering.vector.tiles import Tile, read_tile, write_tile
from rt_types.types.shaped import lane_type


def _memref_type(op: Operation, value: SSAValue) -> MemRefType:
    if not isinstance(value.type, MemRefType):
        raise refuse(op, f"it works on a {value.type}", "bufferize the function first")
    return value.type


def _trailing(
    op: Operation, memref: View, start: Sequence[View], shape: Shape, mask: View | None = None
) -> Tile:
    """The tile of a plain load or store, which extends along the last axes."""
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
    loaded = read_tile(b, _trailing(op, memref, start, mask.shape, mask), None)
    return b.choose(mask.value, loaded.value, passthru.value)


def _masked_store(b: VectorBuilder, op: Operation, memref: View, *operands: View) -> None:
    *start, mask, source = operands
    write_tile(b, _trailing(op, memref, start, mask.shape, mask), source)


def _transferred(
    b: VectorBuilder, op: Operation, memref: View, operands: Sequence[View], shape: Shape
) -> tuple[Tile, list[int]]:
    """The tile of a transfer, and for each of its axes that of the vector.

    The operands are the index, the padding of a read, and any mask. A mask has the tile's shape.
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
        operands[-1] if reading.integers(op, "operandSegmentSizes")[-1] else None,
    )
    element, vector = tile.element_type, (op.results or op.operands)[0].type
    if lane_type(element) != lane_type(vector) or shape_of(element) != shape[len(results) :]:
        reason = f"it would take the bytes of {element} for {lane_type(vector)}"
        raise refuse(op, reason, "transfer the memref's own type, and use vector.bitcast")
    return tile, order + list(range(len(results), len(shape)))


def _transfer_read(b: VectorBuilder, op: Operation, memref: View, *operands: View) -> View:
    tile, order = _transferred(b, op, memref, operands, b.shapes[0])
    return read_tile(b, tile, operands[len(tile.start)]).spread(order, b.shapes[0])


def _transfer_write(
    b: VectorBuilder, op: Operation, source: View, memref: View, *operands: View
) -> None:
    tile, order = _transferred(b, op, memref, operands, source.shape)
    write_tile(b, tile, source.transposed(order))


def _indexed(b: VectorBuilder, op: Operation, memref: View, *operands: View) -> Sequence[SSAValue]:
    """A gather or a scatter is the same on flat vectors."""
    _memref_type(op, memref.value)
    *start, offsets, mask, data = op.operands
    mask = b.both(b.mask.value if b.mask else None, mask)
    return b.op(op.name, [*start, offsets, mask, data], op.result_types).results


def _compressed(b: VectorBuilder, op: Operation, *operands: View) -> Sequence[SSAValue]:
    """An expanding load or a compressing store. The offsets are the mask's exclusive prefix sum."""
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


RULES: dict[str, Rule] = {
    "vector.compressstore": _compressed,
    "vector.expandload": _compressed,
    "vector.gather": _indexed,
    "vector.load": lambda b, op, memref, *at: read_tile(
        b, _trailing(op, memref, at, b.shapes[0]), None
    ),
    "vector.maskedload": _masked_load,
    "vector.maskedstore": _masked_store,
    "vector.scatter": _indexed,
    "vector.store": lambda b, op, v, memref, *at: write_tile(
        b, _trailing(op, memref, at, v.shape), v
    ),
    "vector.transfer_read": _transfer_read,
    "vector.transfer_write": _transfer_write,
}
