"""Copying a box in panels, in the target's order, and each panel in blocks, in the source's.

A block is put in order in the cache, and then written out. All blocks have one shape, and so have all
panels: the last along an axis overlaps the one before it.
"""

from rt_types.lowering.copier.ends import take_up
from rt_types.lowering.copier.extents import plan_block, plan_panel
from rt_types.lowering.copier.fetching import fetch, plan_fetching, start_fetching
from rt_types.lowering.copier.machine import LINE_BYTES, machine
from rt_types.lowering.copier.permuting import choose_method, permute
from rt_types.lowering.copier.records import APART, MAX_AXES, Box, Words
from rt_types.lowering.copier.runs import unpack_run
from rt_types.lowering.copier.streaming import can_stream, write_block
from rt_types.lowering.copier.tables import (
    count_of,
    has_holes,
    offsets,
    reach,
    room_for,
    source_bound,
)
from rt_types.lowering.copier.translation import hot


def target_run_axes(box: Box) -> int:
    """The axes along which a block has no gap in the target."""
    axes = 0
    for axis in range(box.rank):
        if box.target_steps[axis] != count_of(box, axes):
            break
        axes |= 1 << axis
    return axes


def source_run_axes(box: Box) -> int:
    """Those along which it skips no cache line of the source."""
    axes, span = 0, 1
    for place in range(box.rank):
        axis = box.by_source[place]
        if abs(box.source_steps[axis]) > span + LINE_BYTES:
            break
        axes |= 1 << axis
        span += (box.extents[axis] - 1) * abs(box.source_steps[axis])
    return axes


def compact(box: Box, steps: Words, original: Words, run_axes: int, pitch: int) -> None:
    """The steps of a block whose runs lie `pitch` apart; or for a `pitch` of 0, as they are."""
    for axis in range(box.rank):
        steps[axis] = original[axis]
        if pitch and not run_axes >> axis & 1:
            steps[axis] = pitch
            pitch *= box.extents[axis]


def plan_reads(box: Box) -> None:
    job, axes = box.job, source_run_axes(box)
    box.read_count, box.read_below = count_of(box, -1 - axes), reach(box, box.extents, axes, -1)
    box.read_bytes = box.read_below + reach(box, box.extents, axes, 1) + 1
    box.reads = offsets(box, -1 - axes, box.source_steps, False, 1)
    pitch = job.source_bits and box.read_bytes + LINE_BYTES
    box.unpacked = pitch and room_for(box, LINE_BYTES + pitch * box.read_count) + LINE_BYTES
    compact(box, box.read_steps, box.source_steps, axes, pitch)
    box.lowest = source_bound(box, -1) + reach(box, box.extents, -1, -1)
    box.has_holes = not job.source_bits and has_holes(box)


def plan_writes(box: Box) -> None:
    """An odd number of lines keeps the staged runs out of each other's sets in the cache."""
    axes, margin = target_run_axes(box), max(box.line_slots, LINE_BYTES)
    box.write_bytes, box.write_count = count_of(box, axes), count_of(box, -1 - axes)
    box.writes = offsets(box, -1 - axes, box.target_steps, False, 1)
    lines = (box.write_bytes + 2 * margin - 1) // LINE_BYTES + 1 | 1
    box.pitch = lines * LINE_BYTES if box.job.must_stream or box.job.mask else 0
    box.stage = box.pitch and room_for(box, box.pitch * box.write_count) + margin
    compact(box, box.stage_steps, box.target_steps, axes, box.pitch)


def copy_blocks(box: Box) -> bool:
    """Returns false, having written nothing, if there is no memory for the plan."""
    box.allocation_count, box.has_failed = 0, False
    plan_block(box)
    plan_reads(box)
    plan_writes(box)
    plan_panel(box)
    plan_fetching(box)
    choose_method(box)
    ends = box.line_slots and room_for(box, 2 * box.block_count * box.write_count * box.line_slots)
    if not box.has_failed:
        walk(box, ends)
    for i in range(box.allocation_count):
        machine.release(box.allocations[i])
    return not box.has_failed


def advance(box: Box, starts: Words) -> bool:
    """Move on to the next panel, if there is one."""
    for axis in range(box.rank):
        last = box.sizes[axis] - box.panel_extents[axis]
        if starts[axis] < last:
            starts[axis] = min(starts[axis] + box.panel_extents[axis], last)
            return True
        starts[axis] = 0
    return False


def position_of(box: Box, starts: Words, steps: Words) -> int:
    position = 0
    for axis in range(box.rank):
        position += starts[axis] * steps[axis]
    return position


def walk(box: Box, ends: int) -> None:
    """`ends` is room for the lines that the runs of a panel keep and carry."""
    starts, has_more = machine.words(MAX_AXES), True
    next_source, next_target = box.source, box.target
    for axis in range(box.rank):
        starts[axis] = 0
    while has_more:
        source, target, has_more = next_source, next_target, advance(box, starts)
        next_source = box.source + position_of(box, starts, box.source_steps)
        next_target = box.target + position_of(box, starts, box.target_steps)
        distance = next_target - target
        goes_on = 0 < distance <= box.write_bytes and can_stream(box, box.write_bytes)
        box.after = box.write_bytes - distance if goes_on else APART
        copy_panel(box, source, target, next_source, ends)
        box.before, box.travelled = box.after, goes_on * (box.travelled + distance)


@hot
def copy_panel(box: Box, source: int, target: int, next_source: int, ends: int) -> None:
    count, room = box.block_count, box.write_count * box.line_slots
    for block in range(count):
        box.carried, box.heads = ends + block * room, ends + (count + block) * room
        following = source + box.block_reads[block + 1] if block + 1 < count else next_source
        start_fetching(box, source + box.block_reads[block], following)
        copy_block(box, source + box.block_reads[block], target + box.block_writes[block])


@hot
def copy_block(box: Box, source: int, target: int) -> None:
    job = box.job
    if box.before != APART:
        take_up(box, target)
    for i in range(box.unpacked and box.read_count):
        unpacked = box.unpacked + i * (box.read_bytes + LINE_BYTES)
        fetch(box, box.read_bytes // 16)
        unpack_run(job, source + box.reads[i] - box.read_below, unpacked, box.read_bytes)
    first = box.unpacked + box.read_below if box.unpacked else job.source_start + source
    permute(box, first, box.stage or job.target_start + target)
    if box.stage:
        write_block(box, target)
