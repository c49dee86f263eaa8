"""A block as matrices of chunks, whose rows lie whole in the source and columns in the target.

A set of axes has a bit for each. Those that lead `down` a column and those that lead `across` a row
both include axis 0, the chunk.
"""

from rt_types.lowering.copier.fetching import fetch
from rt_types.lowering.copier.machine import LANE_BYTES, LINE_BYTES, PAGE_BYTES, machine
from rt_types.lowering.copier.records import INTERLEAVE, TRANSPOSE, Box, Words
from rt_types.lowering.copier.runs import copy_lines
from rt_types.lowering.copier.tables import count_of, offsets, plan_parts, room_for, share_page
from rt_types.lowering.copier.translation import hot, inline

LEAST_SIDE_BYTES = 6
"""With less of a lane in use, a program of shuffles is quicker."""
STEP_BYTES = 512
"""So much is transposed between two fetches."""
CACHE_SETS = 64
CACHE_WAYS = 8
FAIR = 64
"""The bias at which neither side counts for more than its length."""


def plan_transpose(box: Box) -> bool:
    chunk, along = box.sizes[0], next_axis(box, 1, 1, box.read_steps)
    if chunk > 8 or chunk & (chunk - 1):
        return False
    choose_sides(box, along)
    down, across, vector_bytes = box.down, box.across, machine.vector_bytes()
    if count_of(box, down) < LANE_BYTES:
        if not is_followed(box, along):
            return False
        if plan_interleave(box, down, along):
            return True
        # A short column is written past its end. The next one follows it, and is written later.
        across = along | 1 if box.stage else 1
    column_bytes, row_bytes = count_of(box, down), count_of(box, across)
    if min(column_bytes, row_bytes) < max(LEAST_SIDE_BYTES, 2 * chunk):
        return False
    box.method, box.width = TRANSPOSE, vector_bytes if column_bytes >= vector_bytes else LANE_BYTES
    box.row_count, box.column_count = column_bytes // chunk, row_bytes // chunk
    box.rows = padded(box, offsets(box, down - 1, box.read_steps, False, 1), box.row_count)
    box.columns = padded(box, offsets(box, across - 1, box.stage_steps, True, 1), box.column_count)
    is_single = not (down - 1) & (down - 2) and not (across - 1) & (across - 2)
    box.is_even = is_single and column_bytes >= vector_bytes and row_bytes >= LANE_BYTES
    plan_parts(box, -1 - (down | across), 1)
    plan_strip(box)
    return True


def is_followed(box: Box, along: int) -> bool:
    """Whether the next column in a row is also the next in the target."""
    return along == next_axis(box, box.down, box.down, box.stage_steps)


def choose_sides(box: Box, along: int) -> None:
    """Both sides may want one axis. Of three ways to settle that, take what fills vectors best."""
    down, across, least = 0, 0, 0
    for bias in FAIR, 1, FAIR * FAIR:
        grow_sides(box, along, bias)
        cost = waste(count_of(box, box.down), machine.vector_bytes())
        cost *= waste(count_of(box, box.across), LANE_BYTES)
        if count_of(box, box.down) < LANE_BYTES and not is_followed(box, along):
            cost *= LANE_BYTES  # It cannot be transposed at all.
        if not least or cost < least:
            down, across, least = box.down, box.across, cost
    box.down, box.across = down, across


def grow_sides(box: Box, along: int, bias: int) -> None:
    """Each side claims the axes that continue its run, and the shorter one chooses first."""
    box.down, box.across = 1, along | 1
    while True:
        next_down = next_axis(box, box.down, box.down | box.across, box.stage_steps)
        next_across = next_axis(box, box.across, box.down | box.across, box.read_steps)
        is_shorter = FAIR * count_of(box, box.down) <= bias * count_of(box, box.across)
        if next_down and (is_shorter or box.down == 1 or not next_across):
            box.down |= next_down
        elif next_across:
            box.across |= next_across
        else:
            return


def waste(side_bytes: int, vector_bytes: int) -> int:
    """The work for a side, in 16ths of what it would be if that filled its vectors."""
    return 16 * (side_bytes + (-side_bytes & (vector_bytes - 1))) // side_bytes


def next_axis(box: Box, axes: int, taken: int, steps: Words) -> int:
    """The bit of a free axis that goes on where the run of `axes` ends, or 0."""
    for axis in range(1, box.rank):
        if not taken >> axis & 1 and box.extents[axis] > 1 and steps[axis] == count_of(box, axes):
            return 1 << axis
    return 0


def padded(box: Box, table: Words, count: int) -> Words:
    """A table that is too short for a tile, with its first entry in all the places around it."""
    if count >= LANE_BYTES:
        return table
    longer: Words = room_for(box, 16 * LANE_BYTES)
    for i in range(0 if box.has_failed else 2 * LANE_BYTES):
        longer[i] = table[i - LANE_BYTES if 0 <= i - LANE_BYTES < count else 0]
    middle: Words = machine.after(longer, LANE_BYTES)
    return middle


def plan_strip(box: Box) -> None:
    height, row_bytes = box.width // box.sizes[0], box.column_count * box.sizes[0]
    pitch = ((row_bytes - 1) // LINE_BYTES + 1 | 1) * LINE_BYTES
    box.is_crowded = not box.has_failed and row_bytes >= LINE_BYTES and is_crowded(box.rows, height)
    box.exposed_rows = box.has_holes and row_bytes < LANE_BYTES and not box.has_failed
    for row in range(1, box.exposed_rows and box.row_count):
        if not 0 <= box.rows[row] - box.rows[row - 1] < PAGE_BYTES:
            box.exposed_rows = height
    if box.is_crowded or row_bytes < LANE_BYTES:
        box.strip = room_for(box, LINE_BYTES + height * pitch) + LINE_BYTES
        box.strip_rows = room_for(box, 8 * height)
        for row in range(0 if box.has_failed else height):
            box.strip_rows[row] = row * pitch


def is_crowded(rows: Words, count: int) -> bool:
    """Whether more of these rows fall into one set of the cache than it can hold."""
    sharing = 0
    for row in range(count):
        sharing += (rows[row] + LINE_BYTES) & (CACHE_SETS * LINE_BYTES - 1) < 2 * LINE_BYTES
    return sharing > CACHE_WAYS


def plan_interleave(box: Box, down: int, along: int) -> bool:
    column_bytes = count_of(box, down)
    if (
        down == 1
        or column_bytes & (column_bytes - 1)
        or count_of(box, along | 1) < machine.vector_bytes()
    ):
        return False
    box.method = INTERLEAVE
    box.row_count, box.column_count = count_of(box, down - 1), count_of(box, along)
    box.rows = offsets(box, down - 1, box.read_steps, False, 1)
    plan_parts(box, -1 - (down | along), 1)
    return True


@hot
def interleave_block(box: Box, source: int, target: int) -> None:
    for chunk in 1, 2, 4:
        for height in 2, 4, 8:
            if chunk * height < LANE_BYTES and box.sizes[0] == chunk and box.row_count == height:
                interleave_parts(box, source, target, chunk, height)


@inline
def interleave_parts(box: Box, source: int, target: int, chunk: int, height: int) -> None:
    rows, row_bytes, width = box.rows, box.column_count * chunk, machine.vector_bytes()
    for part in range(box.part_count):
        start, to = source + box.part_reads[part], target + box.part_writes[part]
        for step in range(0, row_bytes, width):
            if not step & (4 * width - 1):
                fetch(box, 4 * height)
            at = min(step, row_bytes - width)
            machine.interleave(chunk, height, start + at, rows, to + at * height)


@hot
def transpose_block(box: Box, source: int, target: int) -> None:
    """A short row is read from before its start, unless nothing may lie there."""
    is_first = not box.unpacked and source - box.lowest < LANE_BYTES
    is_copied = box.is_crowded or (is_first and box.column_count * box.sizes[0] < LANE_BYTES)
    for chunk in 1, 2, 4, 8:
        if box.sizes[0] == chunk:
            if box.is_even:
                transpose_parts(box, source, target, is_copied, chunk, machine.vector_bytes(), True)
            elif box.width == machine.vector_bytes():
                transpose_parts(
                    box, source, target, is_copied, chunk, machine.vector_bytes(), False
                )
            else:
                transpose_parts(box, source, target, is_copied, chunk, LANE_BYTES, False)


@inline
def transpose_parts(
    box: Box, source: int, target: int, is_copied: int, chunk: int, width: int, is_even: bool
) -> None:
    """In strips of tiles. The last strip, and the last tile in each, overlap those before them."""
    height, breadth, columns = width // chunk, LANE_BYTES // chunk, box.columns
    row_count, count, pitch = box.row_count, box.column_count, box.columns[1]
    step = max(STEP_BYTES // width, breadth)
    effort = min(step, max(count, breadth)) * width // (8 if chunk == 1 else 16)
    exposed = 0 if is_even else box.exposed_rows
    for part in range(box.part_count):
        for strip in range(0, row_count, height):
            row = max(min(strip, row_count - height), 0)
            start, rows = source + box.part_reads[part], machine.after(box.rows, row)
            to = target + box.part_writes[part] + row * chunk
            if is_copied or (exposed and starts_page(start, rows, exposed)):
                copy_strip(box, start, rows, height)
                start, rows = box.strip, box.strip_rows
            top, stride = start + rows[0], rows[1] - rows[0]
            for first in range(0, count, step):
                fetch(box, effort)
                for tile in range(first, min(first + step, count), breadth):
                    column = min(tile, count - breadth)
                    if is_even:
                        at, place = top + column * chunk, to + column * pitch
                        machine.transpose(chunk, width, True, at, stride, place, pitch)
                    else:
                        at, places = start + column * chunk, machine.after(columns, column)
                        machine.transpose(chunk, width, False, at, rows, to, places)


@inline
def starts_page(source: int, rows: Words, height: int) -> bool:
    """Whether a lane that ends in one of these rows may begin on the page before."""
    count = 0
    for row in range(height):
        count += not share_page(source + rows[row] - LANE_BYTES, source + rows[row])
    return count > 0


@hot
def copy_strip(box: Box, source: int, rows: Words, height: int) -> None:
    row_bytes = box.column_count * box.sizes[0]
    for row in range(height):
        fetch(box, row_bytes // 16)
        if row_bytes < LINE_BYTES:
            machine.copy_bytes(box.strip + box.strip_rows[row], source + rows[row], row_bytes)
        else:
            copy_lines(box.strip + box.strip_rows[row], source + rows[row], row_bytes)
