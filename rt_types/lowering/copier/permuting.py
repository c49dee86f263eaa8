"""Bringing one block into the target's order, by the best of four methods that fits its shape."""

from rt_types.lowering.copier.fetching import fetch
from rt_types.lowering.copier.machine import LANE_BYTES, PAGE_BYTES, machine
from rt_types.lowering.copier.records import GATHER, INTERLEAVE, PROGRAM, TRANSPOSE, Box
from rt_types.lowering.copier.runs import copy_lines, copy_short, is_short
from rt_types.lowering.copier.tables import count_of, extend, offsets, plan_parts, room_for
from rt_types.lowering.copier.translation import hot, inline
from rt_types.lowering.copier.transposing import interleave_block, plan_transpose, transpose_block

PROGRAM_PERIOD_BYTES = 256
GATHER_PERIOD_BYTES = 1024
PROGRAM_WORDS_PER_VECTOR = 2 + 3 * LANE_BYTES
NO_BYTE = 0x80
NO_WINDOW = 1 << 62


def choose_method(box: Box) -> None:
    if not plan_transpose(box):
        plan_periods(box)


def plan_periods(box: Box) -> None:
    """A period is the target's first axes and some steps of the next. `rows` has each chunk's source."""
    last, chunk = 0, box.extents[0]
    period = PROGRAM_PERIOD_BYTES if chunk < LANE_BYTES else GATHER_PERIOD_BYTES
    while count_of(box, (2 << last) - 1) < period and last + 1 < box.rank:
        if box.stage_steps[last + 1] != count_of(box, (2 << last) - 1):
            break
        last += 1
    inner, extent = (1 << last) - 1, box.extents[last]
    steps = min(extent, ((period - 1) // count_of(box, inner) | 3) + 1) if last else extent
    repeats = (extent - 1) // steps + 1
    steps = min(steps, (extent - 1) // repeats + 1) if extent % steps else steps
    box.width, box.method = count_of(box, inner) * steps, GATHER
    box.rows = offsets(box, inner & -2, box.read_steps, False, steps if last else 1)
    plan_parts(box, -2 << last, repeats)
    if box.has_failed:
        return
    box.row_count = extend(
        box.rows, count_of(box, inner & -2), steps if last else 1, 1, steps, box.read_steps[last]
    )
    extend(box.part_reads, box.part_count, repeats, steps, extent - steps, box.read_steps[last])
    box.part_count = extend(
        box.part_writes, box.part_count, repeats, steps, extent - steps, box.stage_steps[last]
    )
    if machine.can_shuffle() and chunk < LANE_BYTES <= box.width:
        write_program(box)


def write_program(box: Box) -> None:
    """For each vector: where it goes, its count of windows, and each one's mask and place."""
    chunk, low, end = box.extents[0], 0, 0
    for row in range(box.row_count):
        low, end = min(low, box.rows[row]), max(end, box.rows[row] + chunk)
    if end - low < LANE_BYTES:  # A window would reach out of the source.
        return
    box.method, box.column_count = PROGRAM, (box.width - 1) // LANE_BYTES + 1
    box.columns = room_for(box, 8 * PROGRAM_WORDS_PER_VECTOR * box.column_count)
    program, wanted = box.columns, machine.words(LANE_BYTES)
    for vector in range(0 if box.has_failed else box.column_count):
        header, program = program, machine.after(program, 2)
        header[0], header[1] = min(vector * LANE_BYTES, box.width - LANE_BYTES), 0
        for i in range(LANE_BYTES):
            wanted[i] = box.rows[(header[0] + i) // chunk] + (header[0] + i) % chunk
        while True:
            window = end
            for i in range(LANE_BYTES):
                window = min(window, wanted[i])
            if window == end:
                break
            window = window_near(box, window) if box.has_holes else min(window, end - LANE_BYTES)
            if window == NO_WINDOW:
                box.method = GATHER
                return
            for i in range(LANE_BYTES):
                is_inside = wanted[i] < window + LANE_BYTES
                machine.store_byte(
                    machine.after(program, 0) + i, wanted[i] - window if is_inside else NO_BYTE
                )
                wanted[i] = end if is_inside else wanted[i]
            program[2] = window
            program = machine.after(program, 3)
            header[1] += 1


def window_near(box: Box, byte: int) -> int:
    """A window with this byte, between chunks so close that they are on all the pages of it."""
    chunk, low, end = box.extents[0], byte, byte
    for row in range(box.row_count):
        if abs(box.rows[row] - byte) < PAGE_BYTES // 2:
            low, end = min(low, box.rows[row]), max(end, box.rows[row] + chunk)
    return NO_WINDOW if end - low < LANE_BYTES else min(byte, end - LANE_BYTES)


def permute(box: Box, source: int, target: int) -> None:
    if box.method == TRANSPOSE:
        transpose_block(box, source, target)
    elif box.method == INTERLEAVE:
        interleave_block(box, source, target)
    elif box.method == PROGRAM:
        run_programs(box, source, target)
    else:
        gather_block(box, source, target)


@hot
def run_programs(box: Box, source: int, target: int) -> None:
    reads, writes, count = box.part_reads, box.part_writes, box.part_count
    sources, targets = machine.words(4), machine.words(4)
    for part in range(0, count, 4):
        for i in 0, 1, 2, 3:
            sources[i] = source + reads[min(part + i, count - 1)]
            targets[i] = target + writes[min(part + i, count - 1)]
        fetch(box, box.width)
        machine.run_program(box.columns, box.column_count, sources, targets)


@hot
def gather_block(box: Box, source: int, target: int) -> None:
    for part in range(box.part_count):
        fetch(box, box.row_count + box.width // 32)
        gather(box, source + box.part_reads[part], target + box.part_writes[part])


@inline
def gather(box: Box, source: int, target: int) -> None:
    chunk, rows, count = box.extents[0], box.rows, box.row_count
    for size in 1, 2, 4, 8, 16, 32:
        if is_short(chunk, size):
            for row in range(count):
                copy_short(target + row * chunk, source + rows[row], chunk, size)
            return
    for row in range(count):
        copy_lines(target + row * chunk, source + rows[row], chunk)
