"""The shapes of a block and of a panel.

A block has runs that are long enough on both sides, and stays in the cache while it is put in order.
A panel is blocks that follow each other in the source, so that no line of that is fetched twice.
"""

from rt_types.lowering.copier.machine import LINE_BYTES
from rt_types.lowering.copier.records import Box, Words
from rt_types.lowering.copier.tables import count_of, extend, room_for

TARGET_RUN_BYTES = 512
"""Each run costs some instructions, and at some distances the memory takes shorter ones slowly."""
PACKED_RUN_BITS = 1024
"""The least that a run has when it is packed."""
LEAST_SOURCE_RUN_BYTES = 256
MOST_SOURCE_RUN_BYTES = 1024
LEAST_BLOCK_BYTES = 8 << 10
USUAL_BLOCK_BYTES = 32 << 10
MOST_BLOCK_BYTES = 64 << 10
"""A block, its source and the next one's source share the second level of the cache."""
PANEL_RUN_BYTES = 4096
MOST_CARRIED_BYTES = 128 << 10
"""A panel leaves a line of each of its runs to the next. See `ends`."""


def extent_for(size: int, wanted: int, step: int) -> int:
    """Near `wanted`, in whole cache lines if it can be, and such that the parts hardly overlap."""
    if 2 * size <= 5 * wanted:
        return size
    grain = LINE_BYTES // min(step & -step, LINE_BYTES)
    grain = grain if 2 * grain <= wanted else 1
    best, least, first = wanted, 2 * size, wanted - wanted // 4
    for extent in range(first + (-first & (grain - 1)), wanted + wanted // 2 + 1, grain):
        covered = ((size - 1) // extent + 1) * extent
        cost = covered + abs(extent - wanted) * (size // wanted) // 16
        if cost < least:
            best, least = extent, cost
    return best


def is_nearly(size_bytes: int, wanted_bytes: int) -> bool:
    return 4 * size_bytes >= 3 * wanted_bytes


def grow_along_target(box: Box, wanted_bytes: int) -> None:
    for axis in range(box.rank):
        run = count_of(box, (1 << axis) - 1)
        if is_nearly(run, wanted_bytes):
            return
        wanted = extent_for(box.sizes[axis], (wanted_bytes - 1) // run + 1, run)
        box.extents[axis] = max(box.extents[axis], wanted)
        if box.extents[axis] < box.sizes[axis]:
            return


def grow_along_source(box: Box, wanted_bytes: int) -> None:
    span = 1
    for place in range(box.rank):
        axis = box.by_source[place]
        step = abs(box.source_steps[axis])
        if not step:
            continue
        if step > span + LINE_BYTES or is_nearly(step, wanted_bytes):
            return
        room = max(MOST_BLOCK_BYTES * box.extents[axis] // count_of(box, -1), 1)
        wanted = extent_for(box.sizes[axis], min((wanted_bytes - 1) // step + 1, room), step)
        box.extents[axis] = max(box.extents[axis], wanted)
        span += (box.extents[axis] - 1) * step
        if box.extents[axis] < box.sizes[axis]:
            return


def sort_by_source(box: Box) -> None:
    for axis in range(box.rank):
        place, step = axis, abs(box.source_steps[axis])
        while place and abs(box.source_steps[box.by_source[place - 1]]) > step:
            box.by_source[place] = box.by_source[place - 1]
            place -= 1
        box.by_source[place] = axis


def plan_block(box: Box) -> None:
    sort_by_source(box)
    for axis in range(box.rank):
        box.extents[axis] = 1
    run_bytes = max(TARGET_RUN_BYTES, PACKED_RUN_BITS // (box.job.target_bits or 8))
    grow_along_target(box, run_bytes)
    source_bytes = LEAST_SOURCE_RUN_BYTES // (2 if box.job.target_bits else 1)
    grow_along_source(box, source_bytes)
    while source_bytes < MOST_SOURCE_RUN_BYTES and not is_nearly(
        count_of(box, -1), USUAL_BLOCK_BYTES
    ):
        source_bytes *= 2
        grow_along_source(box, source_bytes)
    while run_bytes < LEAST_BLOCK_BYTES and count_of(box, -1) < LEAST_BLOCK_BYTES:
        run_bytes *= 2
        grow_along_target(box, run_bytes)


def plan_panel(box: Box) -> None:
    """It does not grow along the axis on which the target's runs go on: the next panel lies there."""
    onward, span, box.block_count = box.rank, 1, 1
    for axis in range(box.rank):
        box.panel_extents[axis] = box.extents[axis]
        onward = min(onward, axis) if box.extents[axis] < box.sizes[axis] else onward
    most = MOST_CARRIED_BYTES // (box.write_count * max(box.line_slots, LINE_BYTES))
    for place in range(box.rank):
        axis = box.by_source[place]
        step, extent, size = abs(box.source_steps[axis]), box.extents[axis], box.sizes[axis]
        if step > span + LINE_BYTES or axis == onward:
            break
        wanted = min(PANEL_RUN_BYTES // max(step * extent, 1), most // box.block_count)
        blocks = extent_for((size - 1) // extent + 1, wanted, LINE_BYTES) if wanted > 1 else 1
        box.panel_extents[axis] = min(blocks * extent, size)
        box.block_count *= blocks
        span += (box.panel_extents[axis] - 1) * step
        if box.panel_extents[axis] < size:
            break
    box.block_reads = block_offsets(box, box.source_steps)
    box.block_writes = block_offsets(box, box.target_steps)


def block_offsets(box: Box, steps: Words) -> Words:
    """Those of a panel's blocks, in the source's order."""
    table: Words = room_for(box, 8 * box.block_count)
    if not box.has_failed:
        table[0], length = 0, 1
        for place in range(box.rank):
            axis = box.by_source[place]
            extent, whole = box.extents[axis], box.panel_extents[axis]
            count = (whole - 1) // extent + 1
            length = extend(table, length, count, extent, whole - extent, steps[axis])
    return table
