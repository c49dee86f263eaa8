"""Cache blocking: a box is copied in panels, in the target's order, and a panel in blocks.

A block has long runs on both sides, and stays in the cache while it is permuted. A panel is blocks
that are adjacent in the source, so that no line of the source is read twice. All blocks have one
shape, and so have all panels: the last along an axis overlaps its predecessor.
"""

from rt_types.native import dsl
from rt_types.native.copy import boxes
from rt_types.native.copy.boxes import ALL_AXES, FOR_SIZE, PREFIX, Box, Table, volume
from rt_types.native.copy.nontemporal import can_stream, restore_tails, write_block
from rt_types.native.copy.permuting import choose_method, permute
from rt_types.native.copy.prefetching import plan_prefetching, prefetch_during, start_prefetching
from rt_types.native.copy.runs import unpack_run
from rt_types.native.copy.simd import LINE_BYTES, Bytes
from rt_types.native.dsl import NULL
from rt_types.native.libc import free

__prefix__, __attributes__ = PREFIX, FOR_SIZE

TARGET_RUN_BYTES = 512
"""Each run has an overhead, and at some strides the memory is slow to take shorter ones."""
PACKED_RUN_BITS = 1024
"""The minimum size of a run after it is packed."""
MIN_SOURCE_RUN_BYTES = 256
MAX_SOURCE_RUN_BYTES = 1024
MIN_BLOCK_BYTES = 8 << 10
USUAL_BLOCK_BYTES = 32 << 10
MAX_BLOCK_BYTES = 64 << 10
"""A block, its source and the next block's source share the L2 cache."""
PANEL_RUN_BYTES = 4096
MAX_TAIL_BYTES = 128 << 10
"""The limit on the partial lines that a panel carries over to the next."""


def copy_blocks(box: Box) -> bool:
    """Returns false, having written nothing, if there is no memory for the tables and buffers."""
    box.allocation_count, box.is_out_of_memory = 0, False
    plan_block(box)
    plan_reads(box)
    plan_writes(box)
    plan_panel(box)
    plan_prefetching(box)
    choose_method(box)
    line_bytes = 2 * box.block_count * box.write_count * box.line_slots
    partial_lines = boxes.new_buffer(box, line_bytes) if line_bytes else NULL
    if not box.is_out_of_memory:
        copy_panels(box, partial_lines)
    for i in range(box.allocation_count):
        free(box.allocations[i])
    return not box.is_out_of_memory


def copy_panels(box: Box, partial_lines: Bytes) -> None:
    origin, has_more = dsl.stack_array(int, boxes.MAX_AXES), True
    next_source, next_target = box.source, box.target
    for axis in range(box.rank):
        origin[axis] = 0
    while has_more:
        source, target, has_more = next_source, next_target, next_panel(box, origin)
        next_source = box.source + dot(origin, box.source_strides, box.rank)
        next_target = box.target + dot(origin, box.target_strides, box.rank)
        distance = next_target - target
        continues = 0 < distance <= box.write_bytes and can_stream(box, box.write_bytes)
        box.overlap_after = box.write_bytes - distance if continues else boxes.NOT_ADJACENT
        copy_panel(box, source, target, next_source, partial_lines)
        box.overlap_before, box.progress = box.overlap_after, continues * (box.progress + distance)


def next_panel(box: Box, origin: Table) -> bool:
    """Returns false after the last."""
    for axis in range(box.rank):
        last = box.sizes[axis] - box.panel_extents[axis]
        if origin[axis] < last:
            origin[axis] = min(origin[axis] + box.panel_extents[axis], last)
            return True
        origin[axis] = 0
    return False


def dot(left: Table, right: Table, length: int) -> int:
    total = 0
    for i in range(length):
        total += left[i] * right[i]
    return total


@dsl.noinline
def copy_panel(box: Box, source: int, target: int, next_panel: int, partial_lines: Bytes) -> None:
    count, size_bytes = box.block_count, box.write_count * box.line_slots
    for block in range(count):
        box.tails = partial_lines + block * size_bytes
        box.heads = partial_lines + (count + block) * size_bytes
        next_block = source + box.block_reads[block + 1] if block + 1 < count else next_panel
        start_prefetching(box, source + box.block_reads[block], next_block)
        copy_block(box, source + box.block_reads[block], target + box.block_writes[block])


@dsl.noinline
def copy_block(box: Box, source: int, target: int) -> None:
    job = box.job
    if box.overlap_before != boxes.NOT_ADJACENT:
        restore_tails(box, target)
    for i in range(box.read_count if box.unpacked else 0):
        unpacked = box.unpacked + i * (box.read_bytes + LINE_BYTES)
        prefetch_during(box, box.read_bytes // 16)
        unpack_run(job, source + box.reads[i] - box.read_below, unpacked, box.read_bytes)
    first = box.unpacked + box.read_below if box.unpacked else job.source + source
    permute(box, first, box.staging or job.target + target)
    if box.staging:
        write_block(box, target)


def plan_block(box: Box) -> None:
    sort_by_source(box)
    for axis in range(box.rank):
        box.extents[axis] = 1
    target_bytes = max(TARGET_RUN_BYTES, PACKED_RUN_BITS // (box.job.target_bits or 8))
    grow_along_target(box, target_bytes)
    source_bytes = MIN_SOURCE_RUN_BYTES // (2 if box.job.target_bits else 1)
    grow_along_source(box, source_bytes)
    while source_bytes < MAX_SOURCE_RUN_BYTES:
        if is_nearly(volume(box, ALL_AXES), USUAL_BLOCK_BYTES):
            break
        source_bytes *= 2
        grow_along_source(box, source_bytes)
    while target_bytes < MIN_BLOCK_BYTES and volume(box, ALL_AXES) < MIN_BLOCK_BYTES:
        target_bytes *= 2
        grow_along_target(box, target_bytes)


def sort_by_source(box: Box) -> None:
    for axis in range(box.rank):
        place, stride = axis, abs(box.source_strides[axis])
        while place and abs(box.source_strides[box.source_order[place - 1]]) > stride:
            box.source_order[place] = box.source_order[place - 1]
            place -= 1
        box.source_order[place] = axis


def grow_along_target(box: Box, wanted_bytes: int) -> None:
    for axis in range(box.rank):
        run = volume(box, (1 << axis) - 1)
        if is_nearly(run, wanted_bytes):
            return
        wanted = choose_extent(box.sizes[axis], (wanted_bytes - 1) // run + 1, run)
        box.extents[axis] = max(box.extents[axis], wanted)
        if box.extents[axis] < box.sizes[axis]:
            return


def grow_along_source(box: Box, wanted_bytes: int) -> None:
    span = 1
    for place in range(box.rank):
        axis = box.source_order[place]
        stride = abs(box.source_strides[axis])
        if not stride:
            continue
        if stride > span + LINE_BYTES or is_nearly(stride, wanted_bytes):
            return
        limit = max(MAX_BLOCK_BYTES * box.extents[axis] // volume(box, ALL_AXES), 1)
        wanted = choose_extent(
            box.sizes[axis], min((wanted_bytes - 1) // stride + 1, limit), stride
        )
        box.extents[axis] = max(box.extents[axis], wanted)
        span += (box.extents[axis] - 1) * stride
        if box.extents[axis] < box.sizes[axis]:
            return


def choose_extent(size: int, wanted: int, stride: int) -> int:
    """An extent near `wanted`, in whole cache lines if possible, whose blocks hardly overlap."""
    if 2 * size <= 5 * wanted:
        return size
    grain = LINE_BYTES // min(stride & -stride, LINE_BYTES)
    grain = grain if 2 * grain <= wanted else 1
    best, best_cost, first = wanted, 2 * size, wanted - wanted // 4
    for extent in range(first + (-first & (grain - 1)), wanted + wanted // 2 + 1, grain):
        covered = ((size - 1) // extent + 1) * extent
        cost = covered + abs(extent - wanted) * (size // wanted) // 16
        if cost < best_cost:
            best, best_cost = extent, cost
    return best


def is_nearly(size_bytes: int, wanted_bytes: int) -> bool:
    return 4 * size_bytes >= 3 * wanted_bytes


def plan_reads(box: Box) -> None:
    job, axes = box.job, source_run_axes(box)
    box.read_count, box.read_below = volume(box, ~axes), boxes.reach(box, box.extents, axes, -1)
    box.read_bytes = box.read_below + boxes.reach(box, box.extents, axes, 1) + 1
    box.reads = boxes.offset_table(box, ~axes, box.source_strides, False, 1)
    pitch, box.unpacked = job.source_bits and box.read_bytes + LINE_BYTES, NULL
    if pitch:
        box.unpacked = boxes.new_buffer(box, LINE_BYTES + pitch * box.read_count) + LINE_BYTES
    buffer_strides(box, box.read_strides, box.source_strides, axes, pitch)
    box.lowest = boxes.source_bound(box, -1) + boxes.reach(box, box.extents, ALL_AXES, -1)
    box.has_holes = not job.source_bits and boxes.has_holes(box)


def plan_writes(box: Box) -> None:
    """A pitch of an odd number of lines avoids conflict misses in the staging buffer."""
    axes, margin = target_run_axes(box), max(box.line_slots, LINE_BYTES)
    box.write_bytes, box.write_count = volume(box, axes), volume(box, ~axes)
    box.writes = boxes.offset_table(box, ~axes, box.target_strides, False, 1)
    lines = (box.write_bytes + 2 * margin - 1) // LINE_BYTES + 1 | 1
    box.pitch = lines * LINE_BYTES if box.job.is_large or box.job.mask else 0
    box.staging = boxes.new_buffer(box, box.pitch * box.write_count) + margin if box.pitch else NULL
    buffer_strides(box, box.write_strides, box.target_strides, axes, box.pitch)


def source_run_axes(box: Box) -> int:
    """The axes along which a block skips no cache line of the source."""
    axes, span = 0, 1
    for place in range(box.rank):
        axis = box.source_order[place]
        if abs(box.source_strides[axis]) > span + LINE_BYTES:
            break
        axes |= 1 << axis
        span += (box.extents[axis] - 1) * abs(box.source_strides[axis])
    return axes


def target_run_axes(box: Box) -> int:
    """The axes along which a block is contiguous in the target."""
    axes = 0
    for axis in range(box.rank):
        if box.target_strides[axis] != volume(box, axes):
            break
        axes |= 1 << axis
    return axes


def buffer_strides(box: Box, strides: Table, original: Table, run_axes: int, pitch: int) -> None:
    """Fill in the strides of a buffer whose runs are `pitch` apart. With 0 there is no buffer."""
    for axis in range(box.rank):
        strides[axis] = original[axis]
        if pitch and not run_axes >> axis & 1:
            strides[axis] = pitch
            pitch *= box.extents[axis]


def plan_panel(box: Box) -> None:
    """A panel does not grow along the axis that continues the target's runs into the next panel."""
    run_axis, span, box.block_count = box.rank, 1, 1
    for axis in range(box.rank):
        box.panel_extents[axis] = box.extents[axis]
        run_axis = min(run_axis, axis) if box.extents[axis] < box.sizes[axis] else run_axis
    max_blocks = MAX_TAIL_BYTES // (box.write_count * max(box.line_slots, LINE_BYTES))
    for place in range(box.rank):
        axis = box.source_order[place]
        stride, extent, size = abs(box.source_strides[axis]), box.extents[axis], box.sizes[axis]
        if stride > span + LINE_BYTES or axis == run_axis:
            break
        wanted = min(PANEL_RUN_BYTES // max(stride * extent, 1), max_blocks // box.block_count)
        blocks = choose_extent((size - 1) // extent + 1, wanted, LINE_BYTES) if wanted > 1 else 1
        box.panel_extents[axis] = min(blocks * extent, size)
        box.block_count *= blocks
        span += (box.panel_extents[axis] - 1) * stride
        if box.panel_extents[axis] < size:
            break
    box.block_reads = block_offsets(box, box.source_strides)
    box.block_writes = block_offsets(box, box.target_strides)


def block_offsets(box: Box, strides: Table) -> Table:
    """The offsets of a panel's blocks, in the source's order."""
    table = boxes.new_table(box, box.block_count)
    if not box.is_out_of_memory:
        table[0], length = 0, 1
        for place in range(box.rank):
            axis = box.source_order[place]
            extent, whole = box.extents[axis], box.panel_extents[axis]
            count = (whole - 1) // extent + 1
            length = boxes.repeat_table(table, length, count, extent, whole - extent, strides[axis])
    return table
