"""The odd ends of streamed runs, which do not fill their cache lines.

A plain store has to read its line first, and slows the streaming around it. So an end waits, if it
can, for what fills its line. The stage has room for a line before each run, and one after it.

    A run that the next panel goes on with    carries its last line over to that
    One that ends where another began         gets the first line of that, which was kept
"""

from rt_types.lowering.copier.machine import LINE_BYTES, machine
from rt_types.lowering.copier.records import Box
from rt_types.lowering.copier.runs import copy_lines, store_run
from rt_types.lowering.copier.translation import hot, inline

RUNS_AHEAD = 8


@inline
def place_in_line(box: Box, position: int) -> int:
    return (box.job.target_start * (box.line_slots >> 6) + position) & (box.line_slots - 1)


@inline
def meets_next(box: Box, i: int) -> bool:
    """Whether run `i` ends where the next one began, some panels ago."""
    is_possible = box.travelled > 0 and i + 1 < box.write_count
    return is_possible and box.writes[i] + box.travelled + box.write_bytes == box.writes[i + 1]


@hot
def keep_heads(box: Box, target: int) -> None:
    slots = box.line_slots
    for i in range(box.write_count):
        if place_in_line(box, target + box.writes[i]):
            copy_lines(box.heads + i * slots, box.stage + i * box.pitch, slots)


@hot
def take_up(box: Box, target: int) -> None:
    """Put the carried lines before the part of each run that is new."""
    slots, writes, pitch, carried = box.line_slots, box.writes, box.pitch, box.carried
    origin, first = place_in_line(box, target + box.before), box.stage + box.before - slots
    for at in range(0, slots, LINE_BYTES):
        for i in range(box.write_count):
            if (origin + writes[i]) & (slots - 1):
                machine.copy_bytes(first + i * pitch + at, carried + i * slots + at, LINE_BYTES)


@hot
def close_runs(box: Box, target: int) -> None:
    """Fill the last lines that can be filled, and store the other ends plainly."""
    job, slots, count, writes = box.job, box.line_slots, box.write_bytes, box.writes
    opened, is_met = target - box.travelled, False
    for i in range(box.write_count):
        ahead = min(i + RUNS_AHEAD, box.write_count - 1)
        if not meets_next(box, max(ahead - 1, 0)):
            fetch_end(box, opened + writes[ahead])
            fetch_end(box, target + writes[ahead] + count)
        run, first, end = box.stage + i * box.pitch, opened + writes[i], target + writes[i] + count
        head, tail = -place_in_line(box, first) & (slots - 1), place_in_line(box, end)
        if head and not is_met:
            store_run(job, first, box.heads + i * slots if box.travelled else run, head)
        is_met = meets_next(box, i)
        if tail and is_met:
            copy_lines(run + count, box.heads + (i + 1) * slots, slots)
        elif tail:
            store_run(job, end - tail, run + count - tail, tail)


@inline
def fetch_end(box: Box, position: int) -> None:
    if place_in_line(box, position):
        job = box.job
        machine.prefetch_to_write(job.target_start + (position * (job.target_bits or 8) >> 3))
