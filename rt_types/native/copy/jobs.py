"""Running a job: it is split among threads, and then into boxes in which both sides are strided."""

from rt_types.native import dsl
from rt_types.native.copy.blocking import copy_blocks
from rt_types.native.copy.boxes import FOR_SIZE, NOT_ADJACENT, PREFIX, Box, Job, Table
from rt_types.native.copy.nontemporal import can_stream_chunks, stream_chunks, write_run
from rt_types.native.copy.runs import copy_short, copy_slots, is_short
from rt_types.native.copy.simd import LINE_BYTES, Bytes, store_fence
from rt_types.native.copy.structs import MIN_RUN_BYTES, EncodedJob, Format, TileIndex
from rt_types.native.dsl import NULL, Inline, Struct
from rt_types.native.pool import parallel_for
from rt_types.native.system.threads import loop_thread_limit

__prefix__, __attributes__ = PREFIX, FOR_SIZE

LARGE_BYTES = 4 << 20
"""A target of this size would not stay in the cache, so it gets non-temporal stores."""
BYTES_PER_THREAD = 4 << 20
STEPS_PER_THREAD = 4
"""A tile index that gives each thread this many values balances the load well enough."""
MIN_BLOCKED_BYTES = 2048
"""A smaller box is copied in less time than it takes to plan its blocks."""
LONG_CHUNK_BYTES = 8192
"""A longer chunk needs no blocking, since the hardware prefetcher follows it."""
SHORT_LOOP = 8


class Split(Struct):
    """A job whose parts each copy `length` coordinates of one axis."""

    job: Job
    lowest: int
    """The place of that axis's first tile index."""
    length: int


@dsl.symbol("rt.copy_job")
def copy_job(encoded: EncodedJob, source: Bytes, target: Bytes, threads: int) -> None:
    """A null source stands for zeros."""
    job = dsl.stack(Job)
    start_job(job, encoded.format, source, target)
    job.index_count, job.indices = encoded.index_count, encoded.indices
    run_job(job, threads)


def start_job(job: Job, format: Format, source: Bytes, target: Bytes) -> None:
    dsl.move_bytes(job, format, dsl.size_of(Format))
    job.source, job.target, job.is_large = source, target, False


def thread_count(size_bytes: int, threads: int) -> int:
    """At most `threads`, or if that is 0, as many as the process may use."""
    if size_bytes < 2 * BYTES_PER_THREAD:
        return 1
    return min(size_bytes // BYTES_PER_THREAD, threads or loop_thread_limit())


def run_job(job: Job, threads: int) -> None:
    """Law: no two threads write one byte, since a packed target is split only between bytes."""
    size_bytes = job.element_bytes
    for place in range(job.index_count):
        index = job.indices[place]
        size_bytes *= index.end - index.first if index.divisor == 1 else 1
    job.is_large |= size_bytes >= LARGE_BYTES
    count = thread_count(size_bytes, threads)
    place = index_to_split(job, count) if count > 1 else -1
    if place < 0:
        copy_serially(job)
        return
    index, split = job.indices[place], dsl.stack(Split)
    grain = index.divisor * (8 if index.target_stride * job.target_bits & 7 else 1)
    last = index.end - index.first - 1
    while job.indices[place].divisor > 1:
        place -= 1
    split.job, split.lowest, split.length = job, place, (last // (grain * count) + 1) * grain
    parallel_for(copy_part, split, last // split.length + 1, count)


def index_to_split(job: Job, count: int) -> int:
    """The target's outermost tile index that has enough values, or else its outermost, or -1.

    The parts of a packed target must not interleave, so only its outermost will do.
    """
    outermost, longest, best, best_stride = -1, 0, -1, 0
    for place in range(job.index_count):
        index = job.indices[place]
        values = (index.end - index.first - 1) // index.divisor + 1
        stride = abs(index.target_stride)
        if values > 1 and stride > longest:
            outermost, longest = place, stride
        if values >= STEPS_PER_THREAD * count and stride > best_stride:
            best, best_stride = place, stride
    if not job.target_bits:
        return best if best >= 0 else outermost
    if 0 < outermost + 1 < job.index_count:
        higher = job.indices[outermost + 1]
        if 1 < higher.divisor < higher.end:
            return -1
    return outermost


def copy_part(split: Split, number: int) -> None:
    job, part = split.job, dsl.stack(Job)
    dsl.move_bytes(part, job, dsl.size_of(Job))
    part.indices = dsl.stack_array(Inline[TileIndex], job.index_count)
    dsl.move_bytes(part.indices, job.indices, job.index_count * dsl.size_of(TileIndex))
    index = part.indices[split.lowest]
    index.first += number * split.length
    index.end = min(index.first + split.length, index.end)
    copy_serially(part)


def copy_serially(job: Job) -> None:
    copy_axes(job, dsl.stack_array(int, job.index_count), 0, 0, 0)


def copy_axes(job: Job, counts: Table, low: int, source: int, target: int) -> None:
    """Split the axis whose tile indices start at `low` into ranges, and recurse with each range.

    In a range one tile index takes some values, the lower ones take all, and the higher ones one.
    `counts` has the number of values of each.
    """
    if low == job.index_count:
        copy_box(job, counts, source, target)
        return
    next_low = low + 1
    while next_low < job.index_count and job.indices[next_low].divisor > 1:
        next_low += 1
    at, end = job.indices[low].first, job.indices[low].end
    while at < end:
        range_source, range_target, length = source, target, 0
        for place in range(low, next_low):
            index = job.indices[place]
            value, fitting, radix = at // index.divisor, (end - at) // index.divisor, 0
            if place + 1 < next_low:
                radix = job.indices[place + 1].divisor // index.divisor
                value %= radix
                fitting = min(fitting, radix - value)
            counts[place] = 1 if length else fitting
            if not length and fitting != radix:
                length = fitting * index.divisor
            range_source += value * index.source_stride
            range_target += value * index.target_stride
        copy_axes(job, counts, next_low, range_source, range_target)
        at += length


def copy_box(job: Job, counts: Table, source: int, target: int) -> None:
    """An element's bytes are axes like any others. To swap them is to reverse such an axis."""
    box, part = dsl.stack(Box), job.swapped_bytes or job.element_bytes
    box.job, box.rank, box.source, box.target = job, 1, source, target
    set_axis(box, 0, 1, 1, 1)
    box.source += part - 1 if job.swapped_bytes else 0
    add_axis(box, part, -1 if job.swapped_bytes else 1, 1)
    add_axis(box, job.element_bytes // part, part, part)
    for place in range(job.index_count):
        index = job.indices[place]
        add_axis(box, counts[place], index.source_stride, index.target_stride)
    merge_axes(box)
    total, run = 1, 1
    for axis in range(box.rank):
        run *= box.sizes[axis] if run == total == box.target_strides[axis] else 1
        total *= box.sizes[axis]
    bits = job.target_bits or 8
    # With narrower slots, carrying a line from block to block would cost more than it saves.
    box.line_slots = 8 * LINE_BYTES // bits if job.is_large and not bits & 3 else 0
    box.overlap_before, box.overlap_after, box.progress = NOT_ADJACENT, NOT_ADJACENT, 0
    box.prefetch_count, box.cycles, box.prefetch_rate = 0, 0, 0
    is_simple = not job.source or (box.sizes[0] >= LONG_CHUNK_BYTES and not job.source_bits)
    if can_stream_chunks(box):
        stream_chunks(box)
    elif is_simple or total < MIN_BLOCKED_BYTES or run < MIN_RUN_BYTES or not copy_blocks(box):
        interchange_short_loop(box)
        copy_by_loops(box, box.rank - 1, box.source, box.target)
    if job.is_large:
        store_fence()


def set_axis(box: Box, axis: int, size: int, source_stride: int, target_stride: int) -> None:
    box.sizes[axis] = size
    box.source_strides[axis], box.target_strides[axis] = source_stride, target_stride


def move_axis(box: Box, to: int, axis: int) -> None:
    set_axis(box, to, box.sizes[axis], box.source_strides[axis], box.target_strides[axis])


def add_axis(box: Box, size: int, source_stride: int, target_stride: int) -> None:
    """Keep the axes in the target's order, and the target's strides positive."""
    if size == 1:
        return
    if target_stride < 0:
        box.source += (size - 1) * source_stride
        box.target += (size - 1) * target_stride
        source_stride, target_stride = -source_stride, -target_stride
    axis = box.rank
    while axis > 1 and box.target_strides[axis - 1] > target_stride:
        move_axis(box, axis, axis - 1)
        axis -= 1
    set_axis(box, axis, size, source_stride, target_stride)
    box.rank += 1


def merge_axes(box: Box) -> None:
    last = 0
    for axis in range(1, box.rank):
        if (
            box.source_strides[axis] == box.sizes[last] * box.source_strides[last]
            and box.target_strides[axis] == box.sizes[last] * box.target_strides[last]
        ):
            box.sizes[last] *= box.sizes[axis]
        else:
            last += 1
            move_axis(box, last, axis)
    box.rank = last + 1


def interchange_short_loop(box: Box) -> None:
    """The overhead of an innermost loop with few iterations would exceed its work."""
    if box.rank > 2 and box.sizes[1] < min(SHORT_LOOP, box.sizes[2]):
        move_axis(box, box.rank, 1)
        move_axis(box, 1, 2)
        move_axis(box, 2, box.rank)


@dsl.noinline
def copy_by_loops(box: Box, axis: int, source: int, target: int) -> None:
    """The fallback, with one loop for each axis."""
    job, chunk = box.job, box.sizes[0]
    if not axis:
        if job.source_bits:
            copy_slots(job, source, target, chunk, 1, 1)
        else:
            write_run(box, target, job.source + source if job.source else NULL, chunk)
        return
    count = box.sizes[axis]
    source_stride, target_stride = box.source_strides[axis], box.target_strides[axis]
    if axis == 1 and job.mask and chunk < SHORT_LOOP:
        for i in range(chunk):
            copy_slots(job, source + i, target + i, count, source_stride, target_stride)
        return
    if axis == 1 and job.source and not job.mask:
        reads, writes = job.source + source, job.target + target
        for size in 1, 2, 4, 8, 16:
            if is_short(chunk, size):
                for i in range(count):
                    copy_short(writes + i * target_stride, reads + i * source_stride, chunk, size)
                return
    for i in range(count):
        copy_by_loops(box, axis - 1, source + i * source_stride, target + i * target_stride)
