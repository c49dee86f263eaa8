"""Products whose accumulators stay in registers. Each element takes its terms in order.

A ragged tile repeats its last row, and overlaps its last two vectors. All loads precede all
stores, so the repeats only write the same values again, and no access needs a mask.
"""

from typing import Any

from rt_types.native import dsl
from rt_types.native.contraction.copies import transposing_bytes
from rt_types.native.contraction.structs import Bytes, Matrix, Tile
from rt_types.native.copy import simd
from rt_types.native.copy.simd import LANE_BYTES
from rt_types.native.dsl import config, load, size_of, vector

TALL, SHORT = 6, 4
"""The heights of tiles. Fewer rows would wait for the latency of their additions."""
ROW_VECTORS = 8
"""The width of a tile of one row."""
TRANSPOSED_COLUMNS = 16
PREFETCH_BYTES = 384
"""This reaches some rows ahead in a panel, and some tiles ahead in an operand that is not packed."""


@dsl.macro
def tile_vectors() -> int:
    """The width of a tile. It takes 12 of 16 registers, or 24 of 32."""
    return 4 if simd.vector_bytes() == 64 or config.target.architecture == "aarch64" else 2


@dsl.macro
def _vector(element: Any, lanes: int) -> Any:
    return vector(element, lanes)


@dsl.macro
def _multiply_add(a: Any, b: Any, c: Any, is_fused: bool) -> Any:
    return dsl.llvm("fma", a, b, c) if is_fused else c + a * b


@dsl.macro
def _rows_of(matrix: Matrix, count: int, height: int, size: int) -> list[Bytes]:
    pitch = matrix.row_stride * size
    return [matrix.data + min(row, count - 1) * pitch for row in range(height)]


@dsl.macro
def _multiply(tile: Tile, element: Any, is_fused: bool, height: int, width: int) -> None:
    size, vector_bytes = size_of(element), simd.vector_bytes()
    lanes = _vector(element, vector_bytes // size)
    last, whole = tile.columns * size - vector_bytes, range(0, width * vector_bytes, vector_bytes)
    starts = [min(at, last) for at in whole] if height == 1 else [*whole[:-1], last]
    sums = dsl.stack_array(lanes, height * width)
    initial = [row + at for row in _rows_of(tile.initial, tile.rows, height, size) for at in starts]
    for n, address in enumerate(initial):
        sums[n] = load(lanes, address)
    rows = _rows_of(tile.left, tile.rows, height, size)
    right, pitch = tile.right.data, tile.right.row_stride * size
    for k in range(tile.depth):
        factors = [load(lanes, right + k * pitch + at) for at in starts]
        for at in tuple(whole[:: simd.LINE_BYTES // vector_bytes]):
            dsl.prefetch(right + k * pitch + at + PREFETCH_BYTES)
        for i, row in enumerate(rows):
            splat = lanes(load(element, row + k * size))
            for j, factor in enumerate(factors):
                sums[i * width + j] = _multiply_add(splat, factor, sums[i * width + j], is_fused)
    output = [row + at for row in _rows_of(tile.output, tile.rows, height, size) for at in starts]
    for n, address in enumerate(output):
        dsl.store(address, sums[n])


@dsl.macro
def multiply(tile: Tile, element: Any, is_fused: bool) -> None:
    """Up to `TALL` rows, and from one to `tile_vectors()` vectors of columns, or one wider row."""
    if tile.rows == 1 and tile.columns * size_of(element) > tile_vectors() * simd.vector_bytes():
        _multiply(tile, element, is_fused, 1, ROW_VECTORS)
    needed = (tile.columns * size_of(element) - 1) // simd.vector_bytes() + 1
    for width in tuple(range(1, tile_vectors() + 1)):
        if needed == width and tile.rows > SHORT:
            _multiply(tile, element, is_fused, TALL, width)
        elif needed == width:
            _multiply(tile, element, is_fused, SHORT, width)


@dsl.macro
def multiply_transposed(tile: Tile, element: Any, is_fused: bool) -> None:
    """One row, and up to `TRANSPOSED_COLUMNS` columns, each of which is a row of `tile.right`."""
    size = size_of(element)
    width, steps = transposing_bytes() // size, LANE_BYTES // size
    lanes = _vector(element, width)
    groups, edge = TRANSPOSED_COLUMNS // width, dsl.stack_array(element, TRANSPOSED_COLUMNS)
    sums = dsl.stack_array(lanes, groups)
    rows = _rows_of(tile.right, tile.columns, TRANSPOSED_COLUMNS, size)
    left, whole = tile.left.data, tile.depth - tile.depth % steps
    for column in range(TRANSPOSED_COLUMNS):
        edge[column] = load(element, tile.initial.data + min(column, tile.columns - 1) * size)
    for group in tuple(range(groups)):
        sums[group] = load(lanes, edge + group * width)
    for k in range(0, whole, steps):
        splats = [lanes(load(element, left + (k + step) * size)) for step in range(steps)]
        for group in tuple(range(groups)):
            square = [simd.load_bytes(row + k * size, LANE_BYTES) for row in rows[group * width :]]
            for splat, bits in zip(splats, simd.transposed(square[:width], size), strict=True):
                sums[group] = _multiply_add(splat, dsl.bitcast(lanes, bits), sums[group], is_fused)
    for group in tuple(range(groups)):
        dsl.store(edge + group * width, sums[group])
    for column in range(tile.columns):
        total, line = edge[column], tile.right.data + column * tile.right.row_stride * size
        for k in range(whole, tile.depth):
            term = load(element, line + k * size)
            total = _multiply_add(load(element, left + k * size), term, total, is_fused)
        dsl.store(tile.output.data + column * size, total)
