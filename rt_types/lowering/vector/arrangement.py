"""The ops that make vectors and masks, or permute their elements."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.algebra.strided import row_major_strides
from rt_types.lowering.ir.builder import INDEX, Extent, refuse
from rt_types.lowering.vector.lanes import Lanes, Rule, VectorBuilder, View, count_of, numbered


def _row_number(b: VectorBuilder, op: Operation, whole: View, dynamic: Sequence[View]) -> Extent:
    """Which part of `whole` the position names. One out of bounds is poison, so any will do."""
    position = reading.mixed(reading.integers(op, "static_position"), (v.value for v in dynamic))
    sizes = whole.shape[: len(position)]
    number: Extent = 0
    for at, stride in zip(position, row_major_strides(sizes), strict=True):
        number += b.extent(at) * stride
    return number % math.prod(sizes) if isinstance(number, int) else number


def row_at(b: VectorBuilder, rows: View, number: Extent) -> View:
    """A row of a matrix. Each bit of a dynamic number discards half, so no memory is touched."""
    if isinstance(number, int):
        return rows[number]
    while (count := rows.shape[0]) > 1:
        half = 1 << (count - 1).bit_length() - 1
        lower, upper = rows[:half], rows[np.arange(half, 2 * half) % count]
        is_upper = b.compare(b.arithmetic("arith.andi", number, half), "ne", 0)
        rows = View.of(b.choose(is_upper, b.flat(upper), b.flat(lower)), lower.shape)
    return rows[0]


def _extract(b: VectorBuilder, op: Operation, whole: View, *dynamic: View) -> View:
    rows = whole.reshaped(-1, math.prod(b.shapes[0]))
    return row_at(b, rows, _row_number(b, op, whole, dynamic))


def _overwritten(b: VectorBuilder, whole: SSAValue, where: Lanes, part: View) -> SSAValue:
    if part.lanes.size == 1:
        return b.with_lane(whole, where.item(), b.scalar(part))
    lanes = np.arange(count_of(whole))
    lanes[where.ravel()] = lanes.size + part.lanes.ravel()
    return b.shuffle(whole, part.value, lanes)


def _insert(b: VectorBuilder, op: Operation, part: View, whole: View, *dynamic: View) -> SSAValue:
    rows, number = whole.reshaped(-1, part.lanes.size), _row_number(b, op, whole, dynamic)
    if isinstance(number, int):
        return _overwritten(b, whole.value, rows.lanes[number], part)
    is_there = b.compare_lanes(rows.lanes // part.lanes.size, "eq", number)
    return b.choose(is_there, b.flat(part.reshaped(-1).broadcast(rows.shape)), whole.value)


def _window(op: Operation, sizes: Sequence[int]) -> tuple[slice, ...]:
    if set(reading.integers(op, "strides")) - {1}:
        raise refuse(op, "its strides are not 1", "pick the elements with vector.shuffle")
    offsets = reading.integers(op, "offsets")
    return tuple(slice(at, at + size) for at, size in zip(offsets, sizes, strict=True))


def _insert_slice(b: VectorBuilder, op: Operation, part: View, whole: View) -> SSAValue:
    sizes = (1,) * (len(whole.shape) - len(part.shape)) + part.shape
    return _overwritten(b, whole.value, whole[_window(op, sizes)].lanes, part)


def _pair(first: View, second: View) -> list[Lanes]:
    """The lanes of two operands, as a shuffle numbers them."""
    return [np.atleast_1d(first.lanes), np.atleast_1d(second.lanes) + first.lanes.size]


def _shuffle(b: VectorBuilder, op: Operation, first: View, second: View) -> SSAValue:
    chosen = np.concatenate(_pair(first, second))[list(reading.integers(op, "mask"))]
    return b.shuffle(first.value, second.value, chosen)


def _interleave(b: VectorBuilder, op: Operation, first: View, second: View) -> SSAValue:
    return b.shuffle(first.value, second.value, np.stack(_pair(first, second), axis=-1))


def _create_mask(b: VectorBuilder, op: Operation, *bounds: View) -> SSAValue | None:
    mask = None
    for coordinates, bound in zip(np.indices(b.shapes[0] or (1,)), bounds, strict=True):
        mask = b.both(mask, b.compare_lanes(coordinates, "slt", b.extent(bound.value)))
    return mask


def _constant_mask(b: VectorBuilder, op: Operation) -> SSAValue:
    mask = np.zeros(b.shapes[0] or (1,), bool)
    mask[tuple(map(slice, reading.integers(op, "mask_dim_sizes")))] = True
    return b.numbers(mask, i1)


def _mask(b: VectorBuilder, op: Operation, mask: View, *passthru: View) -> Sequence[SSAValue]:
    """The op inside has used the mask already, and its code precedes this op."""
    *unlowered, last = op.regions[0].block.ops
    if unlowered:
        raise refuse(unlowered[0], "it cannot be masked", "move it out of the vector.mask")
    results = list(last.operands)
    return [b.choose(mask.value, results[0], passthru[0].value)] if passthru else results


RULES: dict[str, Rule] = {
    "vector.bitcast": lambda b, op, v: b.value(op.name, [v.value], op.results[0].type),
    "vector.broadcast": lambda b, op, v: v.broadcast(b.shapes[0]),
    "vector.constant_mask": _constant_mask,
    "vector.create_mask": _create_mask,
    "vector.deinterleave": lambda b, op, v: [v[..., 0::2], v[..., 1::2]],
    "vector.extract": _extract,
    "vector.extract_strided_slice": lambda b, op, v: v[_window(op, reading.integers(op, "sizes"))],
    "vector.from_elements": lambda b, op, *elements: b.assembled(op.operands),
    "vector.insert": _insert,
    "vector.insert_strided_slice": _insert_slice,
    "vector.interleave": _interleave,
    "vector.mask": _mask,
    "vector.shape_cast": lambda b, op, v: v,
    "vector.shuffle": _shuffle,
    "vector.step": lambda b, op: b.numbers(numbered(b.shapes[0]), INDEX),
    "vector.to_elements": lambda b, op, v: [v[at] for at in np.ndindex(*v.shape)],
    "vector.transpose": lambda b, op, v: v.transposed(reading.integers(op, "permutation")),
}
