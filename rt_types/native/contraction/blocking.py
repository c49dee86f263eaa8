"""The loops around the microkernel, which block a box of a contraction for the caches.

A block of the right operand is packed into panels, which stay in the L2 cache while chunks of rows
pass by. The blocks of the depth go in order, so each element takes its terms as they are written.
"""

from typing import cast

from rt_types.native import dsl, libc
from rt_types.native.contraction import microkernels, operands, structs
from rt_types.native.contraction.microkernels import SHORT, TALL, TRANSPOSED_COLUMNS
from rt_types.native.contraction.operands import find, find_dense, find_in_place, operand_of
from rt_types.native.contraction.structs import (
    COLUMNS,
    DEPTH,
    FEW_ROWS,
    INITIAL,
    LEFT,
    OUTPUT,
    PANEL_COLUMNS,
    RIGHT,
    ROWS,
    Bytes,
    Cursor,
    Matrix,
    Tile,
)
from rt_types.native.copy.simd import LINE_BYTES, vector_bytes
from rt_types.native.dsl import Ptr, size_of
from rt_types.native.memory import align
from rt_types.native.parallel import Range

__prefix__ = "rt.contraction."
__attributes__ = "noinline"

CHUNK_ROWS = 48
MAX_ROWS, MAX_COLUMNS, MAX_DEPTH = 16 * CHUNK_ROWS, 2048, 768
"""These bound the scratch memory."""
BLOCK_VECTORS = 8192
"""The size of a packed block: half of the L2 cache that CPUs with such vectors have."""
SMALL_BYTES = 32 << 10
"""So much of the right operand stays in the L1 cache, and needs no packing."""
SHALLOW = 48
"""For `FEW_ROWS`, the right operand is streamed by so many of its own rows."""

PACKED, PREPACKED, UNPACKED, TRANSPOSED = range(4)
"""How the microkernel reads the right operand."""


class Blocking(Cursor):
    rows: int
    columns: int
    left: int
    right: int
    """The groups and operands that play these parts. They swap if the output is transposed."""
    mode: int
    panel_stride: int
    """The distance between the right operand's own panels, or 0 if it has none."""
    lanes: int
    tile_width: int
    block_width: int
    block_depth: int
    is_narrow: bool
    """Whether there are fewer columns than lanes. Then the microkernel works in padded buffers."""
    left_buffer: dsl.Inline[Matrix]
    right_buffer: dsl.Inline[Matrix]
    initial_buffer: dsl.Inline[Matrix]
    sums: dsl.Inline[Matrix]
    """For the accumulators, where the output cannot hold them."""


@dsl.inline
def rounded_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


def balanced(total: int, limit: int, multiple: int) -> int:
    """The size of the fewest equal blocks."""
    if total <= limit:
        return total
    return rounded_up((total - 1) // ((total - 1) // limit + 1) + 1, multiple)


@dsl.inline
def step_along(left: int, limit: int, lanes: int) -> int:
    """How many of the columns that are left to take, so that a whole vector remains, or none."""
    return left - lanes if limit < left < limit + lanes else min(left, limit)


def contract(cursor: Blocking, box: Bytes) -> bool:
    """`box` has a `Range` for each group but the depth. Returns false if there is no memory."""
    job = cursor.job
    is_swapped = job.sizes[COLUMNS] == 1 or (
        operand_of(job, OUTPUT).minor == ROWS and job.sizes[ROWS] > 1
    )
    cursor.rows, cursor.left = COLUMNS if is_swapped else ROWS, RIGHT if is_swapped else LEFT
    cursor.columns, cursor.right = ROWS + COLUMNS - cursor.rows, LEFT + RIGHT - cursor.left
    batches = cast(Range, box)
    rows = cast(Range, box + cursor.rows * size_of(Range))
    columns = cast(Range, box + cursor.columns * size_of(Range))
    height = balanced(rows.count, MAX_ROWS, CHUNK_ROWS)
    width = balanced(columns.count, MAX_COLUMNS, LINE_BYTES)
    is_whole = not (columns.first | columns.count) % PANEL_COLUMNS
    cursor.panel_stride = operands.panel_stride(job, cursor.right, cursor.columns) * is_whole
    choose_blocks(cursor, height, width)
    memory = allocate_buffers(cursor, height, width)
    if not memory:
        return False
    for batch in range(batches.first, batches.first + batches.count):
        operands.start_batch(cursor, batch)
        for top in range(0, rows.count, height):
            done = 0
            while done < columns.count:
                count = step_along(columns.count - done, width, cursor.lanes)
                high = min(height, rows.count - top)
                multiply_box(cursor, rows.first + top, high, columns.first + done, count)
                done += count
    libc.free(memory)
    return True


def choose_blocks(cursor: Blocking, height: int, width: int) -> None:
    size, depth = cursor.kernels.element_bytes, cursor.job.sizes[DEPTH]
    is_transposed = operand_of(cursor.job, cursor.right).minor == DEPTH
    cursor.lanes = vector_bytes() // size
    cursor.tile_width = microkernels.tile_vectors() * cursor.lanes
    cursor.block_depth, cursor.block_width = balanced(depth, MAX_DEPTH, 16), width
    cursor.is_narrow = width < cursor.lanes
    if is_transposed and cursor.job.sizes[cursor.rows] == 1:
        cursor.mode, cursor.lanes, cursor.is_narrow = TRANSPOSED, 1, False
        cursor.tile_width, cursor.block_width = TRANSPOSED_COLUMNS, 4 * TRANSPOSED_COLUMNS
    elif cursor.panel_stride:
        limit = BLOCK_VECTORS * cursor.lanes // cursor.block_depth // PANEL_COLUMNS
        cursor.mode = PREPACKED
        cursor.block_width = balanced(width, max(limit, 1) * PANEL_COLUMNS, PANEL_COLUMNS)
    elif not cursor.is_narrow and depth * width * size <= SMALL_BYTES:
        cursor.mode, cursor.block_depth = UNPACKED, depth
    elif not cursor.is_narrow and height <= FEW_ROWS and not is_transposed:
        cursor.mode, cursor.block_depth = UNPACKED, min(depth, SHALLOW)
    else:
        limit = BLOCK_VECTORS * cursor.lanes // cursor.block_depth // cursor.tile_width
        fitting = balanced(width, limit * cursor.tile_width, cursor.tile_width)
        cursor.mode, cursor.block_width = PACKED, rounded_up(fitting, cursor.tile_width)
    if cursor.mode == UNPACKED and height == 1:
        cursor.tile_width = microkernels.ROW_VECTORS * cursor.lanes


@dsl.inline
def set_buffer(matrix: Matrix, data: Bytes, columns: int, size: int) -> int:
    """Returns the bytes of a row. They are an odd number of cache lines, which avoids conflicts."""
    row_bytes = rounded_up(columns * size, LINE_BYTES) | LINE_BYTES
    matrix.data, matrix.row_stride, matrix.column_stride = data, row_bytes // size, 1
    return row_bytes


def allocate_buffers(cursor: Blocking, height: int, width: int) -> Bytes:
    """One allocation, of which a product mostly touches a small part."""
    size, depth, block_width = cursor.kernels.element_bytes, cursor.block_depth, cursor.block_width
    left, right, sums = cursor.left_buffer, cursor.right_buffer, cursor.sums
    chunk, is_deep = min(height, CHUNK_ROWS), depth < cursor.job.sizes[DEPTH]
    left_bytes = set_buffer(left, dsl.NULL, depth, size)
    left_bytes *= height if width > block_width else chunk
    if cursor.mode == TRANSPOSED:
        right_bytes = set_buffer(right, dsl.NULL, depth, size) * block_width
    else:
        right_bytes = set_buffer(right, dsl.NULL, block_width, size) * depth
    sums_bytes = set_buffer(sums, dsl.NULL, width if is_deep else block_width, size)
    sums_bytes *= height if is_deep else chunk
    initial_bytes = set_buffer(cursor.initial_buffer, dsl.NULL, block_width, size) * chunk
    elements = max(chunk * max(depth, block_width), depth * block_width)
    staging_bytes = rounded_up(elements * size, LINE_BYTES)
    cursor.table_length = max(height, block_width, depth)
    words = (len(structs.OPERANDS) * cursor.table_length + 1) * cursor.job.width
    total_bytes = left_bytes + right_bytes + sums_bytes + initial_bytes + staging_bytes + 8 * words
    memory: Bytes = libc.allocate(total_bytes + LINE_BYTES)
    left.data = align(memory, LINE_BYTES)
    right.data = left.data + left_bytes
    sums.data = right.data + right_bytes
    cursor.initial_buffer.data = sums.data + sums_bytes
    cursor.staging = cursor.initial_buffer.data + initial_bytes
    cursor.origin = cast(Ptr[int], cursor.staging + staging_bytes)
    cursor.tables = cursor.origin + cursor.job.width
    for number in structs.OPERANDS:
        cursor.table_firsts[number] = -cursor.table_length
    if memory and cursor.is_narrow:  # Subnormals in the padding would be slow.
        dsl.fill_bytes(right.data, 0, right_bytes + sums_bytes)
    return memory


@dsl.inline
def move_to(cursor: Cursor, group: int, first: int, count: int) -> None:
    cursor.firsts[group], cursor.counts[group] = first, count


@dsl.inline
def set_shifted(to: Matrix, matrix: Matrix, row: int, column: int, size: int) -> None:
    to.data = matrix.data + (row * matrix.row_stride + column * matrix.column_stride) * size
    to.row_stride, to.column_stride = matrix.row_stride, matrix.column_stride


def multiply_box(cursor: Blocking, top: int, height: int, first: int, width: int) -> None:
    """Each chunk of the left operand is found or packed once, and then serves all the columns."""
    size, depth, block = cursor.kernels.element_bytes, cursor.job.sizes[DEPTH], dsl.stack(Tile)
    chunks = cast(Bytes, dsl.stack_array(int, MAX_ROWS // CHUNK_ROWS * size_of(Matrix) // 4))
    is_deep, sums = cursor.block_depth < depth, dsl.stack(Matrix)
    for start in range(0, depth, cursor.block_depth):
        block.depth, column = min(cursor.block_depth, depth - start), 0
        while column < width:
            block.columns = step_along(width - column, cursor.block_width, cursor.lanes)
            move_to(cursor, DEPTH, start, block.depth)
            move_to(cursor, cursor.columns, first + column, block.columns)
            block.right = cursor.right_buffer
            find_right(cursor, block.right)
            for row in range(0, height, CHUNK_ROWS):
                block.rows = min(CHUNK_ROWS, height - row)
                move_to(cursor, cursor.rows, top + row, block.rows)
                chunk = cast(Matrix, chunks + row // CHUNK_ROWS * size_of(Matrix))
                if not column:
                    set_shifted(chunk, cursor.left_buffer, row * (block.columns < width), 0, size)
                    find_dense(cursor, cursor.left, cursor.rows, DEPTH, chunk)
                block.left = chunk
                set_shifted(sums, cursor.sums, row * is_deep, column * is_deep, size)
                accumulate(cursor, block, sums)
            column += block.columns


def find_right(cursor: Blocking, matrix: Matrix) -> None:
    if cursor.mode == TRANSPOSED:
        find_dense(cursor, cursor.right, cursor.columns, DEPTH, matrix)
    elif cursor.mode == UNPACKED:
        find_dense(cursor, cursor.right, DEPTH, cursor.columns, matrix)
    elif cursor.mode == PREPACKED:
        cursor.counts[cursor.columns], width = PANEL_COLUMNS, cursor.counts[cursor.columns]
        find_in_place(cursor, cursor.right, DEPTH, cursor.columns, matrix)
        cursor.counts[cursor.columns] = width
    else:
        matrix.row_stride = cursor.tile_width
        pack_panels(cursor, matrix)


def pack_panels(cursor: Blocking, panels: Matrix) -> None:
    """A panel has the columns of one tile. The operand is read in pieces that follow its layout."""
    size, columns = cursor.kernels.element_bytes, cursor.columns
    start, depth = cursor.firsts[DEPTH], cursor.counts[DEPTH]
    first, width = cursor.firsts[columns], cursor.counts[columns]
    piece, source, target = dsl.stack(Matrix), dsl.stack(Matrix), dsl.stack(Matrix)
    is_transposed = operand_of(cursor.job, cursor.right).minor == DEPTH
    # Short runs, such as an image's rows, are gathered straight into their panels.
    is_direct = is_transposed or operands.run_length(cursor, cursor.right, columns) < width
    step = depth if is_direct else max(SMALL_BYTES // 2 // (width * size), 8)
    for k in range(0, depth, step):
        move_to(cursor, DEPTH, start + k, min(step, depth - k))
        if not is_direct:
            find(cursor, cursor.right, DEPTH, columns, piece)
        column, row = 0, k
        while column < width:
            count = step_along(width - column, cursor.tile_width, cursor.lanes)
            set_shifted(target, panels, row, 0, size)
            if is_direct:
                move_to(cursor, columns, first + column, count)
            if is_transposed:
                find(cursor, cursor.right, DEPTH, columns, source)
            elif not is_direct:
                set_shifted(source, piece, 0, column, size)
            if is_transposed or not is_direct:
                cursor.kernels.copy(target, source, cursor.counts[DEPTH], count)
            else:
                operands.transfer(cursor, cursor.right, DEPTH, target.data, target.row_stride)
            column, row = column + count, row + depth
    move_to(cursor, DEPTH, start, depth)
    move_to(cursor, columns, first, width)


def accumulate(cursor: Blocking, block: Tile, sums: Matrix) -> None:
    """Add a block's terms, to the initial values if they are the first. The last go to the output."""
    rows, columns, output = cursor.rows, cursor.columns, block.output
    is_in_place = (
        not cursor.is_narrow
        and find_in_place(cursor, OUTPUT, rows, columns, output)
        and output.column_stride == 1
    )
    if not is_in_place:
        block.output = sums
    block.initial = output
    if not cursor.firsts[DEPTH] and cursor.is_narrow:
        find(cursor, INITIAL, rows, columns, block.initial)
        cursor.kernels.copy(sums, block.initial, block.rows, block.columns)
        block.initial = sums
    elif not cursor.firsts[DEPTH]:
        block.initial = cursor.initial_buffer
        find_dense(cursor, INITIAL, rows, columns, block.initial)
    multiply_tiles(cursor, block)
    if not is_in_place and cursor.firsts[DEPTH] + block.depth == cursor.job.sizes[DEPTH]:
        if operand_of(cursor.job, OUTPUT).minor == columns:
            operands.transfer(cursor, OUTPUT, rows, sums.data, sums.row_stride)
        else:  # There is one row, which is its own transpose.
            operands.transfer(cursor, OUTPUT, columns, sums.data, 1)


@dsl.inline
def tile_height(left: int) -> int:
    return SHORT if TALL < left <= 2 * SHORT else min(left, TALL)


def multiply_tiles(cursor: Blocking, block: Tile) -> None:
    """Panels pass by one tile's rows, which stay in the L1 cache. An operand that is not packed may
    come from memory, and so passes by all the rows at once."""
    top = 0
    while top < block.rows:
        height = tile_height(block.rows - top) if cursor.mode <= PREPACKED else block.rows
        multiply_rows(cursor, block, top, top + height)
        top += height


@dsl.inline
def multiply_rows(cursor: Blocking, block: Tile, top: int, end: int) -> None:
    size, tile, column, panel = cursor.kernels.element_bytes, dsl.stack(Tile), 0, 0
    tile.depth, kernel = block.depth, cursor.kernels.multiply
    if cursor.mode == TRANSPOSED:
        kernel = cursor.kernels.multiply_transposed
    while column < block.columns:
        count, row = step_along(block.columns - column, cursor.tile_width, cursor.lanes), top
        tile.columns = max(count, cursor.lanes)
        if cursor.mode == UNPACKED:
            set_shifted(tile.right, block.right, 0, column, size)
        elif cursor.mode == PREPACKED:
            at = column // PANEL_COLUMNS * cursor.panel_stride + column % PANEL_COLUMNS
            set_shifted(tile.right, block.right, 0, at, size)
        else:
            first = panel * block.depth if cursor.mode == PACKED else column
            set_shifted(tile.right, block.right, first, 0, size)
        while row < end:
            tile.rows = tile_height(end - row)
            set_shifted(tile.left, block.left, row, 0, size)
            set_shifted(tile.initial, block.initial, row, column, size)
            set_shifted(tile.output, block.output, row, column, size)
            kernel(tile)
            row += tile.rows
        column, panel = column + count, panel + 1
