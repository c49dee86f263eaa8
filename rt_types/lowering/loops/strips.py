"""An input that lies across the innermost loop is turned, a strip of rows at a time, in registers."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from xdsl.dialects.builtin import IntegerType, VectorType
from xdsl.ir import SSAValue

from rt_types.lowering import support
from rt_types.lowering.ir import hints, llvm_ops
from rt_types.lowering.ir.builder import Builder, Extent, array_attribute
from rt_types.lowering.ir.conditionals import only_if
from rt_types.lowering.ir.hints import hinted_loop
from rt_types.lowering.loops.space import Digit, Space, has_open_order, quotient

SIDE = 8
"""That of the squares which are turned."""
_LINE_BYTES = 64
_CACHED_BYTES = 1 << 20
"""A smaller input gains less from being fetched ahead than that costs."""
_LONGEST_ROW = 128
_MOST_INPUTS = 4

_Shuffle: TypeAlias = tuple[int, int, tuple[int, ...]]
"""The two rows of one round that make a row of the next, and which of their lanes."""


class Strip(NamedTuple):
    """Rows of neighbouring elements."""

    first: SSAValue
    pitch: Extent


def crossing(space: Space, outer: Digit, inner: Digit) -> list[int]:
    """The accesses whose elements may be neighbours along `outer`, and not along `inner`."""
    f, nest = space.f, space.nest
    if not SIDE <= (inner.radix or 0) <= _LONGEST_ROW or inner.loop in {outer.loop, *nest.reduced}:
        return []
    tracks = [
        n
        for n, access in enumerate(nest.accesses)
        if (outer.steps[n] == 1 or (has_open_order(access.type) and outer.steps[n] != 0))
        and inner.steps[n] not in (0, 1)
        and not access.is_written
        and access.is_certain
        and f.element(access.memref).size_bytes in (1, 2, 4, 8)
    ]
    is_packed = any(f.slot_bits(access.memref) for access in nest.accesses)
    return [] if is_packed or outer.usual_count < SIDE else tracks[:_MOST_INPUTS]


def height_of(space: Space, tracks: Sequence[int]) -> int:
    """The rows of a strip, which use up each cache line before others can push it out."""
    unit = max(space.f.element(space.nest.accesses[n].memref).size_bytes for n in tracks)
    return _LINE_BYTES // unit


def _exchanged(row: int, bit: int) -> _Shuffle:
    """The round exchanges one bit of the row's number with that bit of the lane's."""
    mask = tuple((lane & ~bit | row & bit) + SIDE * bool(lane & bit) for lane in range(SIDE))
    return row & ~bit, row | bit, mask


def _interleaved(row: int, _bit: int) -> _Shuffle:
    """The round rotates the bits of the row's and the lane's number by one."""
    half = SIDE // 2
    mask = tuple(row % 2 * half + lane // 2 + lane % 2 * SIDE for lane in range(SIDE))
    return row // 2, row // 2 + half, mask


def _transposed(b: Builder, rows: list[SSAValue], unit: int) -> list[SSAValue]:
    """Interleaving is one instruction, but only on rows of up to 16 bytes."""
    shuffle = _interleaved if unit * SIDE <= 16 else _exchanged
    for bit in 4, 2, 1:
        rows = [
            b.value("vector.shuffle", [rows[x], rows[y]], rows[x].type, mask=array_attribute(mask))
            for x, y, mask in (shuffle(row, bit) for row in range(SIDE))
        ]
    return rows


def strip_of(
    space: Space, track: int, at: Extent, digits: tuple[Digit, Digit], rows: Extent, length: Extent
) -> Strip:
    """The elements of an access from position `at` on: where they lie, or else in a copy."""
    f, b, memref = space.f, space.f.b, space.nest.accesses[track].memref
    (down, along), pitch = (digit.steps[track] for digit in digits), digits[1].radix or 0
    unit, align_bytes = f.element(memref).size_bytes, f.element(memref).align_bytes
    lane, first = IntegerType(8 * unit), f.address_at(memref, at)
    copy = f.scratch.temporary(f"strip {track}", _LINE_BYTES * pitch, _LINE_BYTES)

    def load(start: SSAValue, n: Extent, type: IntegerType | VectorType[IntegerType]) -> SSAValue:
        return llvm_ops.load(b, llvm_ops.advance(b, start, n, lane), type, align_bytes)

    def store(value: SSAValue, row: Extent, column: Extent) -> None:
        llvm_ops.store(b, value, llvm_ops.advance(b, copy, row * pitch + column, lane), unit)

    is_copied = b.compare(along, "ne", 1)
    with only_if(b, is_copied):
        tall = b.select(b.compare(down, "eq", 1), quotient(b, rows, SIDE), 0)
        wide, vector = quotient(b, length, SIDE), VectorType(lane, [SIDE])
        is_far = b.compare(digits[0].total * digits[1].total, "sgt", _CACHED_BYTES // unit)
        with hinted_loop(b, wide, hints.AS_IT_IS) as x:
            columns = [
                llvm_ops.advance(b, first, (x * SIDE + n) * along, lane) for n in range(SIDE)
            ]
            with only_if(b, is_far):
                for start in columns:  # The last byte of the next strip.
                    support.call(b, "rt.prefetch", start, 2 * _LINE_BYTES - 1)
            with hinted_loop(b, tall, hints.AS_IT_IS) as y:
                top = y * SIDE
                square = [load(start, top, vector) for start in columns]
                for n, turned in enumerate(_transposed(b, square, unit)):
                    store(turned, top + n, x * SIDE)
        right, bottom = wide * SIDE, tall * SIDE  # What lies beyond the squares goes one by one.
        left = b.select(b.compare(bottom, "eq", rows), right, 0)
        with hinted_loop(b, length - left, hints.AS_IT_IS) as x:
            column = left + x
            top = b.select(b.compare(column, "slt", right), bottom, 0)
            with hinted_loop(b, rows - top, hints.AS_IT_IS) as y:
                store(load(first, column * along + (top + y) * down, lane), top + y, column)
    if is_copied is True:
        return Strip(copy, pitch)
    chosen = b.choose(is_copied, copy, first)
    return Strip(chosen, b.select(is_copied, pitch, down))
