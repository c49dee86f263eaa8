"""Packing an input that is contiguous along the wrong loop, by 8×8 transposes in registers."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from xdsl.dialects.builtin import IntegerType, MemRefType, VectorType
from xdsl.ir import SSAValue

from rt_types.lowering.ir import hints
from rt_types.lowering.ir.builder import Builder, Extent, array_attribute
from rt_types.lowering.ir.conditionals import only_if
from rt_types.lowering.ir.hints import hinted_loop
from rt_types.lowering.ir.sizes import scratch
from rt_types.lowering.loops.tiling import IterationSpace, Level, has_dynamic_order, quotient
from rt_types.lowering.memref.elements import slot_bits

_SIDE = 8
_LINE_BYTES = 64
_MIN_PREFETCHED_BYTES = 1 << 20
"""Prefetching a smaller input costs more than it gains."""
_MAX_ROW_LENGTH = 128
_MAX_INPUTS = 4

_Shuffle: TypeAlias = tuple[int, int, tuple[int, ...]]
"""The two rows of one round that make a row of the next, and the mask of their shuffle."""


class Panel(NamedTuple):
    """Contiguous rows, which start at position 0 of `memref`."""

    memref: SSAValue
    row_stride: Extent


def transposed_inputs(space: IterationSpace, outer: Level, inner: Level) -> list[int]:
    """The accesses that may be contiguous along `outer`, and not along `inner`."""
    nest, length = space.nest, inner.radix or 0
    if not _SIDE <= length <= _MAX_ROW_LENGTH or inner.loop in {outer.loop, *nest.reductions}:
        return []
    inputs = [
        n
        for n, access in enumerate(nest.accesses)
        if (outer.strides[n] == 1 or (has_dynamic_order(access.type) and outer.strides[n] != 0))
        and inner.strides[n] not in (0, 1)
        and not access.is_written
        and access.is_unconditional
        and space.b.element(access.memref).size_bytes in (1, 2, 4, 8)
    ]
    is_packed = any(slot_bits(access.memref) for access in nest.accesses)
    return [] if is_packed or outer.estimated_count < _SIDE else inputs[:_MAX_INPUTS]


def panel_height(space: IterationSpace, inputs: Sequence[int]) -> int:
    """Enough rows to use up each cache line of the inputs before it can be evicted."""
    unit = max(space.b.element(space.nest.accesses[n].memref).size_bytes for n in inputs)
    return _LINE_BYTES // unit


def _exchanged(row: int, bit: int) -> _Shuffle:
    """A round that exchanges one bit of the row's number with that bit of the lane's."""
    mask = tuple((lane & ~bit | row & bit) + _SIDE * bool(lane & bit) for lane in range(_SIDE))
    return row & ~bit, row | bit, mask


def _interleaved(row: int, _bit: int) -> _Shuffle:
    """A round that rotates the bits of the row's and the lane's number by one."""
    half = _SIDE // 2
    mask = tuple(row % 2 * half + lane // 2 + lane % 2 * _SIDE for lane in range(_SIDE))
    return row // 2, row // 2 + half, mask


def _transposed(b: Builder, rows: list[SSAValue], unit: int) -> list[SSAValue]:
    """Interleaving is one instruction, but only on rows of up to 16 bytes."""
    shuffle = _interleaved if unit * _SIDE <= 16 else _exchanged
    for bit in 4, 2, 1:
        rows = [
            b.value("vector.shuffle", [rows[x], rows[y]], rows[x].type, mask=array_attribute(mask))
            for x, y, mask in (shuffle(row, bit) for row in range(_SIDE))
        ]
    return rows


def pack_panel(
    space: IterationSpace,
    number: int,
    start: Extent,
    levels: tuple[Level, Level],
    rows: Extent,
    length: Extent,
) -> Panel:
    """The elements of an access from position `start` on, copied unless their rows are contiguous."""
    b, memref = space.b, space.nest.accesses[number].memref
    (down, along), row_stride = (level.strides[number] for level in levels), levels[1].radix or 0
    unit, type = b.element(memref).size_bytes, MemRefType(b.element(memref).type, [])
    lane, source = IntegerType(8 * unit), b.advance(memref, start, unit, type)
    panel = scratch(b, f"panel {number}", _LINE_BYTES * row_stride, type)
    is_copied = b.compare(along, "ne", 1)
    with only_if(b, is_copied):
        tall = b.select(b.compare(down, "eq", 1), quotient(b, rows, _SIDE), 0)
        wide, vector = quotient(b, length, _SIDE), VectorType(lane, [_SIDE])
        count = levels[0].trip_count * levels[1].trip_count
        is_large = b.compare(count, "sgt", _MIN_PREFETCHED_BYTES // unit)
        with hinted_loop(b, wide, hints.KEEP_SCALAR) as x:
            left = x * _SIDE
            columns = [b.advance(source, (left + n) * along, unit, type) for n in range(_SIDE)]
            with only_if(b, is_large):
                last_byte_of_next_panel = b.index(2 * _LINE_BYTES - 1)
                for column in columns:
                    b.op("rt.prefetch", [column, last_byte_of_next_panel])
            with hinted_loop(b, tall, hints.KEEP_SCALAR) as y:
                top = y * _SIDE
                square = [b.load(column, top, vector) for column in columns]
                for n, row in enumerate(_transposed(b, square, unit)):
                    b.store(row, panel, (top + n) * row_stride + left)
        right, bottom = wide * _SIDE, tall * _SIDE  # The ragged edges go one element at a time.
        left = b.select(b.compare(bottom, "eq", rows), right, 0)
        with hinted_loop(b, length - left, hints.KEEP_SCALAR) as x:
            j = left + x
            top = b.select(b.compare(j, "slt", right), bottom, 0)
            with hinted_loop(b, rows - top, hints.KEEP_SCALAR) as y:
                i = top + y
                b.store(b.load(source, j * along + i * down, lane), panel, i * row_stride + j)
    return Panel(b.choose(is_copied, panel, source), b.select(is_copied, row_stride, down))
