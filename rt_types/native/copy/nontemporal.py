"""Writing a large target with non-temporal stores, from the staging buffer or from the source.

Such a store must cover a whole cache line. An ordinary store reads its line first, which slows the
non-temporal ones around it. So a partial line at the end of a run is buffered until it can be filled:

- If the next panel continues the run, the run's last line is carried over to that panel.
- If the run ends where another began, it is completed by the saved first line of that one.

The staging buffer has room for a line before and after each run.
"""

from rt_types.native import dsl
from rt_types.native.copy import boxes, simd
from rt_types.native.copy.boxes import FOR_SIZE, NOT_ADJACENT, PREFIX, Box, Table, line_offset
from rt_types.native.copy.prefetching import L2, prefetch_during
from rt_types.native.copy.runs import copy_lines, store_run
from rt_types.native.copy.simd import LINE_BYTES, PACKED_AT_ONCE, Bytes, stream_line

__prefix__, __attributes__ = PREFIX, FOR_SIZE

LINES_PER_STEP = 8
CYCLES_PER_LINE = 6
RUNS_AHEAD = 8
"""The prefetch distance for the partial lines that need ordinary stores."""
AHEAD_BYTES = 2048
"""The prefetch distance in a source that is streamed directly."""
MIN_SOURCE_RUN_BYTES = 256
REUSE_BYTES = 16 << 10
"""A line of the source is still in the cache after this much of the target is written."""


@dsl.inline
def can_stream(box: Box, count: int) -> bool:
    return 0 < box.line_slots <= count


def write_run(box: Box, position: int, source: Bytes, count: int) -> None:
    """Like `store_run`, but a long run of a large target is streamed, as a block of one run."""
    if not source or not can_stream(box, count):
        store_run(box.job, position, source, count)
        return
    box.writes, box.write_count, box.write_bytes = dsl.stack_array(int), 1, count
    box.writes[0], box.staging, box.pitch = 0, source, 0
    write_block(box, position)


@dsl.noinline
def write_block(box: Box, target: int) -> None:
    """Copy the staging buffer to the target."""
    job = box.job
    if not can_stream(box, box.write_bytes):
        for i in range(box.write_count):
            prefetch_during(box, box.write_bytes // 8)
            store_run(job, target + box.writes[i], box.staging + i * box.pitch, box.write_bytes)
        return
    if box.overlap_after == NOT_ADJACENT:
        finish_runs(box, target)
    elif box.overlap_before == NOT_ADJACENT:
        save_heads(box, target)
    for bits in 0, 4, 8:
        if bits == (job.mask and (job.target_bits or 8)):
            stream_runs(box, target, bits)


@dsl.macro
def stream_runs(box: Box, target: int, bits: int) -> None:
    """`bits` is the width of a slot, or 0 if bytes are copied unchanged."""
    job, count, writes, run, tails = box.job, box.write_bytes, box.writes, box.staging, box.tails
    limit, mask, continues = job.limit, job.mask, box.overlap_after != NOT_ADJACENT
    per_byte, misalignment = 8 // (bits or 8), line_offset(job.target)
    slots, aligned = LINE_BYTES * per_byte, job.target - misalignment
    origin = misalignment * per_byte + target  # From here on, positions start at `aligned`.
    skipped = slots - 1 if box.overlap_before == NOT_ADJACENT else box.overlap_before
    for i in range(box.write_count):
        start = origin + writes[i]
        end = (start + count + (slots - 1 if not continues and meets_next(box, i) else 0)) & -slots
        for step in range((start + skipped) & -slots, end, LINES_PER_STEP * slots):
            stop = min(step + LINES_PER_STEP * slots, end)
            prefetch_during(box, (stop - step) * CYCLES_PER_LINE >> 6)
            for at in range(step, stop, slots):
                source = run - start + at
                if bits:
                    starts = range(0, slots, PACKED_AT_ONCE)
                    parts = [simd.packed(source + n, bits, limit, mask) for n in starts]
                    line = simd.concatenated(parts)
                else:
                    line = simd.load_bytes(source, LINE_BYTES)
                stream_line(aligned + (at >> per_byte - 1), line)
        if continues and end < start + count:
            for at in range(0, slots, LINE_BYTES):
                dsl.move_bytes(tails + i * slots + at, run + count - slots + at, LINE_BYTES)
        run += box.pitch


@dsl.inline
def slot_in_line(box: Box, position: int) -> int:
    slots = box.line_slots
    return (line_offset(box.job.target) * (slots >> 6) + position) & (slots - 1)


@dsl.inline
def meets_next(box: Box, i: int) -> bool:
    """Whether run `i` ends where the next one began, in an earlier panel."""
    is_possible = box.progress > 0 and i + 1 < box.write_count
    return is_possible and box.writes[i] + box.progress + box.write_bytes == box.writes[i + 1]


@dsl.noinline
def save_heads(box: Box, target: int) -> None:
    slots = box.line_slots
    for i in range(box.write_count):
        if slot_in_line(box, target + box.writes[i]):
            copy_lines(box.heads + i * slots, box.staging + i * box.pitch, slots)


@dsl.noinline
def restore_tails(box: Box, target: int) -> None:
    """Put the lines that the previous panel carried over before the new part of each run."""
    slots, writes, pitch, tails = box.line_slots, box.writes, box.pitch, box.tails
    origin = slot_in_line(box, target + box.overlap_before)
    first = box.staging + box.overlap_before - slots
    for at in range(0, slots, LINE_BYTES):
        for i in range(box.write_count):
            if (origin + writes[i]) & (slots - 1):
                dsl.move_bytes(first + i * pitch + at, tails + i * slots + at, LINE_BYTES)


@dsl.noinline
def finish_runs(box: Box, target: int) -> None:
    """Fill the last lines that can be filled, and write the other ends with ordinary stores."""
    job, slots, count, writes = box.job, box.line_slots, box.write_bytes, box.writes
    origin, is_met = target - box.progress, False
    for i in range(box.write_count):
        ahead = min(i + RUNS_AHEAD, box.write_count - 1)
        if not meets_next(box, max(ahead - 1, 0)):
            prefetch_partial_line(box, origin + writes[ahead])
            prefetch_partial_line(box, target + writes[ahead] + count)
        run = box.staging + i * box.pitch
        first, end = origin + writes[i], target + writes[i] + count
        head, tail = -slot_in_line(box, first) & (slots - 1), slot_in_line(box, end)
        if head and not is_met:
            store_run(job, first, box.heads + i * slots if box.progress else run, head)
        is_met = meets_next(box, i)
        if tail and is_met:
            copy_lines(run + count, box.heads + (i + 1) * slots, slots)
        elif tail:
            store_run(job, end - tail, run + count - tail, tail)


@dsl.inline
def prefetch_partial_line(box: Box, position: int) -> None:
    if slot_in_line(box, position):
        job = box.job
        dsl.prefetch(job.target + (position * (job.target_bits or 8) >> 3), for_writing=True)


def can_stream_chunks(box: Box) -> bool:
    """A short chunk qualifies only if its neighbours in the source are copied soon after it."""
    run = box.sizes[0]
    if not box.job.is_large or not box.job.source or box.job.mask or run < LINE_BYTES:
        return False
    for _ in range(box.rank):
        for axis in range(1, box.rank):
            if box.source_strides[axis] == run and box.target_strides[axis] <= REUSE_BYTES:
                run *= box.sizes[axis]
    return run >= MIN_SOURCE_RUN_BYTES


@dsl.noinline
def stream_chunks(box: Box) -> None:
    """Stream long chunks directly from the source, in the target's order.

    A line of the target in which two chunks meet is blended in registers.
    """
    index, ahead_index = dsl.stack_array(int, boxes.MAX_AXES), dsl.stack_array(int, boxes.MAX_AXES)
    reads = dsl.stack_array(int, boxes.MAX_AXES)
    writes = dsl.stack_array(int, boxes.MAX_AXES)
    chunk = box.sizes[0]
    list_jumps(box, box.source_strides, reads)
    list_jumps(box, box.target_strides, writes)
    for axis in range(box.rank + 1):
        index[axis], ahead_index[axis] = 0, 0
    source, target = box.job.source + box.source, box.job.target + box.target
    lowest = boxes.source_bound(box, -1) + LINE_BYTES
    highest = boxes.source_bound(box, 1) - chunk - LINE_BYTES
    ahead = source
    for _ in range((AHEAD_BYTES - 1) // chunk + 1):
        ahead += reads[next_chunk(box, ahead_index)]
    axis, is_blended, is_mapped = 0, False, not boxes.has_holes(box)
    while axis < box.rank:
        axis = next_chunk(box, index)
        following, end = source + reads[axis], target + chunk
        head, tail = -line_offset(target) & (LINE_BYTES - 1), line_offset(end)
        if head and not is_blended:
            dsl.move_bytes(target, source, head)
        prefetched = source + AHEAD_BYTES if chunk > 4 * AHEAD_BYTES else ahead
        dsl.prefetch(prefetched, locality=L2)
        for at in range(head, chunk - tail, LINE_BYTES):
            dsl.prefetch(prefetched + at, locality=L2)
            stream_line(target + at, simd.load_bytes(source + at, LINE_BYTES))
        dsl.prefetch(prefetched + chunk - 1, locality=L2)
        is_blended = writes[axis] == chunk and source <= highest and lowest <= following
        if tail and is_blended and not is_mapped:
            last = source + chunk - 1
            is_end_safe = boxes.share_page(last, last + LINE_BYTES - tail)
            is_blended = is_end_safe and boxes.share_page(following - tail, following)
        if tail and is_blended:
            stream_line(
                end - tail, simd.blended_line(source + chunk - tail, following - tail, tail)
            )
        elif tail:
            dsl.move_bytes(end - tail, source + chunk - tail, tail)
        source, target = following, target + writes[axis]
        ahead += reads[next_chunk(box, ahead_index)]


@dsl.inline
def next_chunk(box: Box, index: Table) -> int:
    """Increment an index. Returns the axis that advanced, or the rank after the last chunk."""
    axis = 1
    while axis < box.rank and index[axis] + 1 == box.sizes[axis]:
        index[axis] = 0
        axis += 1
    index[axis] += 1
    return axis


def list_jumps(box: Box, strides: Table, jumps: Table) -> None:
    """For each result of `next_chunk`, list the distance to the next chunk."""
    back = 0
    for axis in range(1, box.rank):
        jumps[axis] = strides[axis] - back
        back += (box.sizes[axis] - 1) * strides[axis]
    jumps[box.rank] = -back
