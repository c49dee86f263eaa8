"""Permuting a block as matrices of chunks, with contiguous rows in the source and columns in the target.

The axes `down` a column and the axes `across` a row both include axis 0, the chunk.
"""

from rt_types.native import dsl
from rt_types.native.copy import boxes, simd
from rt_types.native.copy.boxes import FOR_SIZE, PREFIX, Box, Table, volume
from rt_types.native.copy.prefetching import prefetch_during
from rt_types.native.copy.runs import copy_lines
from rt_types.native.copy.simd import LANE_BYTES, LINE_BYTES, Bytes, load_bytes, vector_bytes

__prefix__, __attributes__ = PREFIX, FOR_SIZE

TRANSPOSE = 0
INTERLEAVE = 1
"""The method for a matrix with so few rows that a vector holds several whole columns."""

MIN_SIDE_BYTES = 6
"""If less of a lane is used, byte shuffles are faster."""
STEP_BYTES = 512
"""How much is transposed between two prefetches."""
CACHE_SETS = 64
CACHE_WAYS = 8
UNBIASED = 64


def plan_transpose(box: Box) -> bool:
    """Returns false if the block suits neither method."""
    chunk, along = box.sizes[0], next_axis(box, 1, 1, box.read_strides)
    if chunk > 8 or chunk & (chunk - 1):
        return False
    choose_sides(box, along)
    down, across = box.down, box.across
    if volume(box, down) < LANE_BYTES:
        if not has_adjacent_columns(box, along):
            return False
        if plan_interleave(box, down, along):
            return True
        # The store of a short column overruns into the next column, which is stored later.
        across = along | 1 if box.staging else 1
    column_bytes, row_bytes = volume(box, down), volume(box, across)
    if min(column_bytes, row_bytes) < max(MIN_SIDE_BYTES, 2 * chunk):
        return False
    is_tall = column_bytes >= vector_bytes()
    box.method, box.width = TRANSPOSE, vector_bytes() if is_tall else LANE_BYTES
    box.row_count, box.column_count = column_bytes // chunk, row_bytes // chunk
    rows = boxes.offset_table(box, down - 1, box.read_strides, False, 1)
    columns = boxes.offset_table(box, across - 1, box.write_strides, True, 1)
    box.rows, box.columns = padded(box, rows, box.row_count), padded(box, columns, box.column_count)
    has_single_axes = not (down - 1) & (down - 2) and not (across - 1) & (across - 2)
    box.is_strided = has_single_axes and is_tall and row_bytes >= LANE_BYTES
    boxes.plan_parts(box, ~(down | across), 1)
    plan_strip(box)
    return True


def has_adjacent_columns(box: Box, along: int) -> bool:
    """Whether the next column in a row is also the next in the target."""
    return along == next_axis(box, box.down, box.down, box.write_strides)


def choose_sides(box: Box, along: int) -> None:
    """An axis may extend either side. Of three biases, take the one that fills the vectors best."""
    down, across, best_cost = 0, 0, 0
    for bias in UNBIASED, 1, UNBIASED * UNBIASED:
        grow_sides(box, along, bias)
        cost = padding_cost(volume(box, box.down), vector_bytes())
        cost *= padding_cost(volume(box, box.across), LANE_BYTES)
        if volume(box, box.down) < LANE_BYTES and not has_adjacent_columns(box, along):
            cost *= LANE_BYTES  # It cannot be transposed at all.
        if not best_cost or cost < best_cost:
            down, across, best_cost = box.down, box.across, cost
    box.down, box.across = down, across


def grow_sides(box: Box, along: int, bias: int) -> None:
    """Each side takes the axes that continue its run. The shorter side has priority."""
    box.down, box.across = 1, along | 1
    while True:
        next_down = next_axis(box, box.down, box.down | box.across, box.write_strides)
        next_across = next_axis(box, box.across, box.down | box.across, box.read_strides)
        is_shorter = UNBIASED * volume(box, box.down) <= bias * volume(box, box.across)
        if next_down and (is_shorter or box.down == 1 or not next_across):
            box.down |= next_down
        elif next_across:
            box.across |= next_across
        else:
            return


def padding_cost(side_bytes: int, width: int) -> int:
    """The work for a side, in sixteenths of what it would be with full vectors."""
    return 16 * (side_bytes + (-side_bytes & (width - 1))) // side_bytes


def next_axis(box: Box, axes: int, taken: int, strides: Table) -> int:
    """The bit of a free axis that continues the contiguous run of `axes`, or 0."""
    for axis in range(1, box.rank):
        if not taken >> axis & 1 and box.extents[axis] > 1 and strides[axis] == volume(box, axes):
            return 1 << axis
    return 0


def padded(box: Box, table: Table, count: int) -> Table:
    """Pad a table that is too short for a tile with its first entry, on both sides."""
    if count >= LANE_BYTES:
        return table
    longer = boxes.new_table(box, 2 * LANE_BYTES)
    for i in range(0 if box.is_out_of_memory else 2 * LANE_BYTES):
        longer[i] = table[i - LANE_BYTES if 0 <= i - LANE_BYTES < count else 0]
    return longer + LANE_BYTES


def plan_strip(box: Box) -> None:
    """A strip is as many rows as fill a vector."""
    if box.is_out_of_memory:
        return
    height, row_bytes = box.width // box.sizes[0], box.column_count * box.sizes[0]
    pitch = ((row_bytes - 1) // LINE_BYTES + 1 | 1) * LINE_BYTES
    box.has_conflicts = row_bytes >= LINE_BYTES and has_conflict_misses(box.rows, height)
    box.exposed_rows = box.has_holes and row_bytes < LANE_BYTES
    for row in range(1, box.exposed_rows and box.row_count):
        if not 0 <= box.rows[row] - box.rows[row - 1] < boxes.PAGE_BYTES:
            box.exposed_rows = height
    if box.has_conflicts or row_bytes < LANE_BYTES:
        box.strip = boxes.new_buffer(box, LINE_BYTES + height * pitch) + LINE_BYTES
        box.strip_rows = boxes.new_table(box, height)
        for row in range(0 if box.is_out_of_memory else height):
            box.strip_rows[row] = row * pitch


def has_conflict_misses(rows: Table, count: int) -> bool:
    """Whether more of these rows map to one set of the cache than it has ways."""
    sharing = 0
    for row in range(count):
        sharing += (rows[row] + LINE_BYTES) & (CACHE_SETS * LINE_BYTES - 1) < 2 * LINE_BYTES
    return sharing > CACHE_WAYS


def plan_interleave(box: Box, down: int, along: int) -> bool:
    column_bytes = volume(box, down)
    if down == 1 or column_bytes & (column_bytes - 1) or volume(box, along | 1) < vector_bytes():
        return False
    box.method = INTERLEAVE
    box.row_count, box.column_count = volume(box, down - 1), volume(box, along)
    box.rows = boxes.offset_table(box, down - 1, box.read_strides, False, 1)
    boxes.plan_parts(box, ~(down | along), 1)
    return True


@dsl.noinline
def interleave_block(box: Box, source: Bytes, target: Bytes) -> None:
    for chunk, height in (1, 2), (1, 4), (1, 8), (2, 2), (2, 4), (4, 2):
        if box.sizes[0] == chunk and box.row_count == height:
            interleave_parts(box, source, target, chunk, height)


@dsl.macro
def interleave_parts(box: Box, source: Bytes, target: Bytes, chunk: int, height: int) -> None:
    rows, row_bytes, width = box.rows, box.column_count * chunk, vector_bytes()
    for part in range(box.part_count):
        start, output = source + box.part_reads[part], target + box.part_writes[part]
        for step in range(0, row_bytes, width):
            if not step & (4 * width - 1):
                prefetch_during(box, 4 * height)
            at = min(step, row_bytes - width)
            loaded = [load_bytes(start + at + rows[row], width) for row in range(height)]
            dsl.store(output + at * height, simd.interleaved(loaded, chunk))


@dsl.noinline
def transpose_block(box: Box, source: Bytes, target: Bytes) -> None:
    """The load of a short row starts before it, so those at the start of the source are copied."""
    is_first = not box.unpacked and source < box.lowest + LANE_BYTES
    is_copied = box.has_conflicts or (is_first and box.column_count * box.sizes[0] < LANE_BYTES)
    for chunk in 1, 2, 4, 8:
        if box.sizes[0] == chunk:
            if box.is_strided:
                transpose_parts(box, source, target, is_copied, chunk, vector_bytes(), True)
            elif vector_bytes() > LANE_BYTES and box.width == vector_bytes():
                transpose_parts(box, source, target, is_copied, chunk, vector_bytes(), False)
            else:
                transpose_parts(box, source, target, is_copied, chunk, LANE_BYTES, False)


@dsl.macro
def transpose_parts(
    box: Box,
    source: Bytes,
    target: Bytes,
    is_copied: bool,
    chunk: int,
    width: int,
    is_strided: bool,
) -> None:
    """Transpose strips of tiles. The last strip and the last tile overlap their predecessors."""
    height, breadth, columns = width // chunk, LANE_BYTES // chunk, box.columns
    row_count, count, pitch = box.row_count, box.column_count, box.columns[1]
    step = max(STEP_BYTES // width, breadth)
    cycles = min(step, max(count, breadth)) * width // (8 if chunk == 1 else 16)
    exposed = 0 if is_strided else box.exposed_rows
    for part in range(box.part_count):
        for strip in range(0, row_count, height):
            row = max(min(strip, row_count - height), 0)
            start, rows = source + box.part_reads[part], box.rows + row
            output = target + box.part_writes[part] + row * chunk
            if is_copied or (exposed and may_cross_page(start, rows, exposed)):
                copy_strip(box, start, rows, height)
                start, rows = box.strip, box.strip_rows
            top, stride = rows[0], rows[1] - rows[0]
            for first in range(0, count, step):
                prefetch_during(box, cycles)
                for tile in range(first, min(first + step, count), breadth):
                    column = min(tile, count - breadth)
                    if is_strided:
                        corner = start + top + column * chunk
                        loaded = [
                            load_bytes(corner + i * stride, LANE_BYTES) for i in range(height)
                        ]
                        for i, result in enumerate(simd.transposed(loaded, chunk)):
                            dsl.store(output + column * pitch + i * pitch, result)
                    else:
                        corner = start + column * chunk
                        loaded = [load_bytes(corner + rows[i], LANE_BYTES) for i in range(height)]
                        for i, result in enumerate(simd.transposed(loaded, chunk)):
                            dsl.store(output + (columns + column)[i], result)


@dsl.inline
def may_cross_page(source: Bytes, rows: Table, height: int) -> bool:
    """Whether a lane that ends in one of these rows may begin on the page before."""
    count = 0
    for row in range(height):
        count += not boxes.share_page(source + rows[row] - LANE_BYTES, source + rows[row])
    return count > 0


@dsl.noinline
def copy_strip(box: Box, source: Bytes, rows: Table, height: int) -> None:
    row_bytes = box.column_count * box.sizes[0]
    for row in range(height):
        prefetch_during(box, row_bytes // 16)
        if row_bytes < LINE_BYTES:
            dsl.move_bytes(box.strip + box.strip_rows[row], source + rows[row], row_bytes)
        else:
            copy_lines(box.strip + box.strip_rows[row], source + rows[row], row_bytes)
