"""Bringing one block into the target's order, by the fastest of four methods that suits its shape."""

from typing import cast

from rt_types.native import dsl
from rt_types.native.copy import boxes, simd, transposing
from rt_types.native.copy.boxes import FOR_SIZE, PREFIX, Box, Shuffle, Table, volume
from rt_types.native.copy.prefetching import prefetch_during
from rt_types.native.copy.runs import copy_lines, copy_short, is_short
from rt_types.native.copy.simd import LANE_BYTES, Bytes, LanePair, load_bytes
from rt_types.native.dsl import Inline, Ptr, u8

__prefix__, __attributes__ = PREFIX, FOR_SIZE

SHUFFLE = 2
"""The method that assembles each lane of the target from a few lanes of the source."""
GATHER = 3
"""The method that moves chunks one by one."""

SHUFFLE_PERIOD_BYTES = 256
GATHER_PERIOD_BYTES = 1024
NO_BYTE = 0x80
NO_WINDOW = 1 << 62


def choose_method(box: Box) -> None:
    if not transposing.plan_transpose(box):
        plan_periods(box)


def permute(box: Box, source: Bytes, target: Bytes) -> None:
    if box.method == transposing.TRANSPOSE:
        transposing.transpose_block(box, source, target)
    elif box.method == transposing.INTERLEAVE:
        transposing.interleave_block(box, source, target)
    elif simd.can_shuffle_bytes() and box.method == SHUFFLE:
        shuffle_block(box, source, target)
    else:
        gather_block(box, source, target)


def plan_periods(box: Box) -> None:
    """A period is the target's minor axes and some steps along the next one. Each part is a period.

    `rows` gets the source offset of each chunk in a period.
    """
    last, chunk = 0, box.extents[0]
    period = SHUFFLE_PERIOD_BYTES if chunk < LANE_BYTES else GATHER_PERIOD_BYTES
    while volume(box, (2 << last) - 1) < period and last + 1 < box.rank:
        if box.write_strides[last + 1] != volume(box, (2 << last) - 1):
            break
        last += 1
    inner, extent = (1 << last) - 1, box.extents[last]
    steps = min(extent, ((period - 1) // volume(box, inner) | 3) + 1) if last else extent
    repeats = (extent - 1) // steps + 1
    steps = min(steps, (extent - 1) // repeats + 1) if extent % steps else steps
    row_axes, row_steps = inner & ~1, steps if last else 1
    box.width, box.method = volume(box, inner) * steps, GATHER
    box.rows = boxes.offset_table(box, row_axes, box.read_strides, False, row_steps)
    boxes.plan_parts(box, -2 << last, repeats)
    if box.is_out_of_memory:
        return
    read_stride = box.read_strides[last]
    write_stride = box.write_strides[last]
    count = box.part_count
    box.row_count = boxes.repeat_table(
        box.rows, volume(box, row_axes), row_steps, 1, steps, read_stride
    )
    boxes.repeat_table(box.part_reads, count, repeats, steps, extent - steps, read_stride)
    boxes.repeat_table(box.part_writes, count, repeats, steps, extent - steps, write_stride)
    box.part_count *= repeats
    if simd.can_shuffle_bytes() and chunk < LANE_BYTES <= box.width and plan_shuffles(box):
        box.method = SHUFFLE


def plan_shuffles(box: Box) -> bool:
    """Returns false if a window would reach out of the source."""
    chunk, low, end = box.extents[0], 0, 0
    for row in range(box.row_count):
        low, end = min(low, box.rows[row]), max(end, box.rows[row] + chunk)
    if end - low < LANE_BYTES:
        return False
    box.shuffle_count = (box.width - 1) // LANE_BYTES + 1
    box.shuffles = cast(
        Ptr[Inline[Shuffle]], boxes.new_buffer(box, box.shuffle_count * dsl.size_of(Shuffle))
    )
    wanted = dsl.stack_array(int, LANE_BYTES)
    for number in range(0 if box.is_out_of_memory else box.shuffle_count):
        lane = box.shuffles[number]
        lane.offset, lane.window_count = min(number * LANE_BYTES, box.width - LANE_BYTES), 0
        for i in range(LANE_BYTES):
            wanted[i] = box.rows[(lane.offset + i) // chunk] + (lane.offset + i) % chunk
        if not choose_windows(box, lane, wanted, end):
            return False
    return True


@dsl.inline
def choose_windows(box: Box, lane: Shuffle, wanted: Table, end: int) -> bool:
    """Cover the `wanted` offsets greedily, from the lowest. One that is covered becomes `end`."""
    while True:
        start = end
        for i in range(LANE_BYTES):
            start = min(start, wanted[i])
        if start == end:
            return True
        start = safe_window(box, start) if box.has_holes else min(start, end - LANE_BYTES)
        if start == NO_WINDOW:
            return False
        window = lane.windows[lane.window_count]
        for i in range(LANE_BYTES):
            is_inside = wanted[i] < start + LANE_BYTES
            window.mask[i] = u8(wanted[i] - start if is_inside else NO_BYTE)
            wanted[i] = end if is_inside else wanted[i]
        window.offset = start
        lane.window_count += 1


def safe_window(box: Box, byte: int) -> int:
    """A window that holds this byte, between chunks so close that no page between them is unmapped."""
    chunk, low, end = box.extents[0], byte, byte
    for row in range(box.row_count):
        if abs(box.rows[row] - byte) < boxes.PAGE_BYTES // 2:
            low, end = min(low, box.rows[row]), max(end, box.rows[row] + chunk)
    return NO_WINDOW if end - low < LANE_BYTES else min(byte, end - LANE_BYTES)


@dsl.noinline
def shuffle_block(box: Box, source: Bytes, target: Bytes) -> None:
    """Assemble four periods at once, in two pairs, so that each mask is loaded only once for them."""
    reads, writes, count = box.part_reads, box.part_writes, box.part_count
    shuffles, shuffle_count = box.shuffles, box.shuffle_count
    for part in range(0, count, 4):
        parts = [min(part + i, count - 1) for i in range(4)]
        sources, targets = [source + reads[i] for i in parts], [target + writes[i] for i in parts]
        prefetch_during(box, box.width)
        for number in range(shuffle_count):
            lane = shuffles[number]
            front: LanePair = dsl.vector(u8, 2 * LANE_BYTES)(0)
            back: LanePair = front
            window, end = lane.windows, lane.windows + lane.window_count
            while True:
                mask = load_bytes(window[0].mask, LANE_BYTES)
                loaded = [load_bytes(start + window[0].offset, LANE_BYTES) for start in sources]
                front |= simd.shuffle_bytes(loaded[0], loaded[1], mask)
                back |= simd.shuffle_bytes(loaded[2], loaded[3], mask)
                window += 1
                if window == end:
                    break
            offset = lane.offset
            for i, start in enumerate(targets):
                bytes = range(i * LANE_BYTES, (i + 1) * LANE_BYTES)
                dsl.store(start + offset, dsl.shuffle(front, back, bytes))


@dsl.noinline
def gather_block(box: Box, source: Bytes, target: Bytes) -> None:
    for part in range(box.part_count):
        prefetch_during(box, box.row_count + box.width // 32)
        gather(box, source + box.part_reads[part], target + box.part_writes[part])


@dsl.inline
def gather(box: Box, source: Bytes, target: Bytes) -> None:
    chunk, rows, count = box.extents[0], box.rows, box.row_count
    for size in 1, 2, 4, 8, 16, 32:
        if is_short(chunk, size):
            for row in range(count):
                copy_short(target + row * chunk, source + rows[row], chunk, size)
            return
    for row in range(count):
        copy_lines(target + row * chunk, source + rows[row], chunk)
