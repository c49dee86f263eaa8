"""Copying the elements of a block, which have 4 or 8 bytes. A ragged end overlaps what precedes it."""

from rt_types.native import dsl
from rt_types.native.contraction.structs import Bytes, Lines, Matrix
from rt_types.native.copy import simd
from rt_types.native.copy.simd import LANE_BYTES, load_bytes

__prefix__ = "rt.contraction."
__attributes__ = "noinline"


@dsl.macro
def transposing_bytes() -> int:
    """Wider vectors would need more rows at once than there are registers to point at them."""
    return min(simd.vector_bytes(), 32)


@dsl.macro
def _copy_vectors(to: Bytes, source: Bytes, size_bytes: int, width: int) -> None:
    last = size_bytes - width
    for at in range(0, last, width):
        dsl.store(to + at, load_bytes(source + at, width))
    dsl.store(to + last, load_bytes(source + last, width))


@dsl.macro
def _copy_run(to: Bytes, step: int, source: Bytes, stride: int, count: int, size: int) -> None:
    dense_bytes = count * size if step == 1 and stride == 1 else 0
    if dense_bytes >= simd.vector_bytes():
        _copy_vectors(to, source, dense_bytes, simd.vector_bytes())
    elif dense_bytes >= LANE_BYTES:
        _copy_vectors(to, source, dense_bytes, LANE_BYTES)
    else:
        for at in range(count):
            dsl.store(to + at * step * size, load_bytes(source + at * stride * size, size))


@dsl.macro
def _copy(to: Matrix, source: Matrix, rows: int, columns: int, size: int) -> None:
    """`to` has contiguous rows."""
    height, width = LANE_BYTES // size, transposing_bytes() // size
    target, pitch, data = to.data, to.row_stride * size, source.data
    row_stride, column_stride = source.row_stride, source.column_stride
    if row_stride == 1 and column_stride != 1 and rows >= height and columns >= width:
        for column in range(0, columns, width):
            left = min(column, columns - width)
            for row in range(0, rows, height):
                top = min(row, rows - height)
                starts = [data + ((left + n) * column_stride + top) * size for n in range(width)]
                square = simd.transposed([load_bytes(start, LANE_BYTES) for start in starts], size)
                for n, lanes in enumerate(square):
                    dsl.store(target + (top + n) * pitch + left * size, lanes)
    else:
        for row in range(rows):
            line = data + row * row_stride * size
            _copy_run(target + row * pitch, 1, line, column_stride, columns, size)


@dsl.macro
def _copy_lines(
    lines: Lines, data: Bytes, stride: int, width: int, is_out: bool, size: int
) -> None:
    """The offset of each line in `data` is `width` entries after the last one's."""
    buffer, pitch, offsets, length = lines.buffer, lines.pitch, lines.offsets, lines.length
    for line in range(lines.count):
        ours, theirs = buffer + line * pitch * size, data + offsets[line * width] * size
        if is_out:
            _copy_run(theirs, stride, ours, 1, length, size)
        else:
            _copy_run(ours, 1, theirs, stride, length, size)


def copy_4(to: Matrix, source: Matrix, rows: int, columns: int) -> None:
    _copy(to, source, rows, columns, 4)


def copy_8(to: Matrix, source: Matrix, rows: int, columns: int) -> None:
    _copy(to, source, rows, columns, 8)


def copy_lines_4(lines: Lines, data: Bytes, stride: int, width: int, is_out: bool) -> None:
    _copy_lines(lines, data, stride, width, is_out, 4)


def copy_lines_8(lines: Lines, data: Bytes, stride: int, width: int, is_out: bool) -> None:
    _copy_lines(lines, data, stride, width, is_out, 8)
