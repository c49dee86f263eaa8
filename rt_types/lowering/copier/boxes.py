"""From a job to boxes: parts of the array in which both sides have plain strides."""

from rt_types.lowering.copier.blocks import copy_blocks
from rt_types.lowering.copier.machine import LINE_BYTES, machine
from rt_types.lowering.copier.records import APART, LEAST_RUN_BYTES, Box, Digit, Job
from rt_types.lowering.copier.runs import copy_short, copy_slots, is_short
from rt_types.lowering.copier.splicing import can_splice, splice_chunks
from rt_types.lowering.copier.streaming import write_run
from rt_types.lowering.copier.translation import hot

PLANNED_BYTES = 2048
"""A smaller box is copied in less time than it takes to plan its blocks."""
LONG_CHUNK_BYTES = 8192
"""A longer chunk needs no blocks, since the hardware sees it coming."""
SHORT_LOOP = 8


def digit_at(job: Job, position: int) -> Digit:
    digit: Digit = machine.after(job, machine.length(Job) + position * machine.length(Digit))
    return digit


def copy_job(job: Job) -> None:
    """The two sides do not overlap."""
    copy_axes(job, 0, 0, 0)


def copy_axes(job: Job, low: int, source: int, target: int) -> None:
    """Cut the axis whose digits start at `low` into pieces, and go on to the next with each.

    In a piece one digit takes some values, those below it take all theirs, and those above stay.
    """
    if low == job.digit_count:
        copy_box(job, source, target)
        return
    following = low + 1
    while following < job.digit_count and digit_at(job, following).divisor > 1:
        following += 1
    at, end = digit_at(job, low).first, digit_at(job, low).end
    while at < end:
        piece_source, piece_target, length = source, target, 0
        for position in range(low, following):
            digit = digit_at(job, position)
            value, fitting, radix = at // digit.divisor, (end - at) // digit.divisor, 0
            if position + 1 < following:
                radix = digit_at(job, position + 1).divisor // digit.divisor
                value %= radix
                fitting = min(fitting, radix - value)
            digit.count = 1 if length else fitting
            if not length and fitting != radix:
                length = fitting * digit.divisor
            piece_source += value * digit.source_step
            piece_target += value * digit.target_step
        copy_axes(job, following, piece_source, piece_target)
        at += length


def add_axis(box: Box, size: int, source_step: int, target_step: int) -> None:
    """Keep the axes in the target's order, and walk the target upward."""
    if size == 1:
        return
    if target_step < 0:
        box.source += (size - 1) * source_step
        box.target += (size - 1) * target_step
        source_step, target_step = -source_step, -target_step
    axis = box.rank
    while axis > 1 and box.target_steps[axis - 1] > target_step:
        set_axis(
            box, axis, box.sizes[axis - 1], box.source_steps[axis - 1], box.target_steps[axis - 1]
        )
        axis -= 1
    set_axis(box, axis, size, source_step, target_step)
    box.rank += 1


def set_axis(box: Box, axis: int, size: int, source_step: int, target_step: int) -> None:
    box.sizes[axis], box.source_steps[axis], box.target_steps[axis] = size, source_step, target_step


def merge_axes(box: Box) -> None:
    last = 0
    for axis in range(1, box.rank):
        size, source_step, target_step = (
            box.sizes[axis],
            box.source_steps[axis],
            box.target_steps[axis],
        )
        if (
            source_step == box.sizes[last] * box.source_steps[last]
            and target_step == box.sizes[last] * box.target_steps[last]
        ):
            box.sizes[last] *= size
        else:
            last += 1
            set_axis(box, last, size, source_step, target_step)
    box.rank = last + 1


def copy_box(job: Job, source: int, target: int) -> None:
    """An element's bytes are axes like any others, and so is their reversal."""
    box, part = machine.new(Box), job.swapped_bytes or job.element_bytes
    box.job, box.rank, box.source, box.target = job, 1, source, target
    set_axis(box, 0, 1, 1, 1)
    box.source += part - 1 if job.swapped_bytes else 0
    add_axis(box, part, -1 if job.swapped_bytes else 1, 1)
    add_axis(box, job.element_bytes // part, part, part)
    for position in range(job.digit_count):
        digit = digit_at(job, position)
        add_axis(box, digit.count, digit.source_step, digit.target_step)
    merge_axes(box)
    total, run = 1, 1
    for axis in range(box.rank):
        run *= box.sizes[axis] if run == total == box.target_steps[axis] else 1
        total *= box.sizes[axis]
    bits = job.target_bits or 8
    # A line of narrower slots would take more room to carry from block to block than it saves.
    box.line_slots = 8 * LINE_BYTES // bits if job.must_stream and not bits & 3 else 0
    box.before, box.after, box.travelled = APART, APART, 0
    box.fetch_count, box.effort, box.pace = 0, 0, 0
    is_simple = not job.source_start or (box.sizes[0] >= LONG_CHUNK_BYTES and not job.source_bits)
    if can_splice(box):
        splice_chunks(box)
    elif is_simple or total < PLANNED_BYTES or run < LEAST_RUN_BYTES or not copy_blocks(box):
        lengthen_inner_loop(box)
        copy_plainly(box, box.rank - 1, box.source, box.target)
    if job.must_stream:
        machine.finish_streaming()


def lengthen_inner_loop(box: Box) -> None:
    """A loop of a few turns costs more than its moves, so it changes places with the next."""
    if box.rank > 2 and box.sizes[1] < min(SHORT_LOOP, box.sizes[2]):
        size, source_step, target_step = box.sizes[1], box.source_steps[1], box.target_steps[1]
        set_axis(box, 1, box.sizes[2], box.source_steps[2], box.target_steps[2])
        set_axis(box, 2, size, source_step, target_step)


@hot
def copy_plainly(box: Box, axis: int, source: int, target: int) -> None:
    """One loop for each axis."""
    job, chunk = box.job, box.sizes[0]
    if not axis:
        if job.source_bits:
            copy_slots(job, source, target, chunk, 1, 1)
        else:
            write_run(box, target, job.source_start and job.source_start + source, chunk)
        return
    count, source_step, target_step = (
        box.sizes[axis],
        box.source_steps[axis],
        box.target_steps[axis],
    )
    if axis == 1 and job.mask and chunk < SHORT_LOOP:
        for i in range(chunk):
            copy_slots(job, source + i, target + i, count, source_step, target_step)
        return
    if axis == 1 and job.source_start and not job.mask:
        for size in 1, 2, 4, 8, 16:
            if is_short(chunk, size):
                source, target = job.source_start + source, job.target_start + target
                for i in range(count):
                    copy_short(target + i * target_step, source + i * source_step, chunk, size)
                return
    for i in range(count):
        copy_plainly(box, axis - 1, source + i * source_step, target + i * target_step)
