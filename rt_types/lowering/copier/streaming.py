"""Writing a staged block out. The whole cache lines of a large target go past the cache."""

from rt_types.lowering.copier.ends import close_runs, keep_heads, meets_next
from rt_types.lowering.copier.fetching import fetch
from rt_types.lowering.copier.machine import LINE_BYTES, machine
from rt_types.lowering.copier.records import APART, Box
from rt_types.lowering.copier.runs import store_run
from rt_types.lowering.copier.translation import hot, inline

LINES_PER_STEP = 8
LINE_EFFORT = 6


@inline
def can_stream(box: Box, count: int) -> bool:
    return 0 < box.line_slots <= count


def write_run(box: Box, position: int, source: int, count: int) -> None:
    """Like `store_run`, but a long run of a large target is streamed, as a block of its own."""
    if not source or not can_stream(box, count):
        store_run(box.job, position, source, count)
        return
    box.writes, box.write_count, box.write_bytes = machine.words(1), 1, count
    box.writes[0], box.stage, box.pitch = 0, source, 0
    write_block(box, position)


@hot
def write_block(box: Box, target: int) -> None:
    job = box.job
    if not can_stream(box, box.write_bytes):
        for i in range(box.write_count):
            fetch(box, box.write_bytes // 8)
            store_run(job, target + box.writes[i], box.stage + i * box.pitch, box.write_bytes)
        return
    if box.after == APART:
        close_runs(box, target)
    elif box.before == APART:
        keep_heads(box, target)
    for bits in 0, 4, 8:
        if bits == (job.mask and (job.target_bits or 8)):
            stream_runs(box, target, bits)


@inline
def stream_runs(box: Box, target: int, bits: int) -> None:
    """`bits` is the width of a slot, or 0 if bytes stay as they are. An address counts slots here."""
    job, count, writes, run, carried = box.job, box.write_bytes, box.writes, box.stage, box.carried
    per_byte, limit, mask, goes_on = 8 // (bits or 8), job.limit, job.mask, box.after != APART
    slots, origin = LINE_BYTES * per_byte, job.target_start * per_byte + target
    skipped = slots - 1 if box.before == APART else box.before
    for i in range(box.write_count):
        start = origin + writes[i]
        end = (start + count + (slots - 1 if not goes_on and meets_next(box, i) else 0)) & -slots
        for step in range((start + skipped) & -slots, end, LINES_PER_STEP * slots):
            stop = min(step + LINES_PER_STEP * slots, end)
            fetch(box, (stop - step) * LINE_EFFORT >> 6)
            for at in range(step, stop, slots):
                if bits:
                    machine.stream_packed(bits, at * bits >> 3, run - start + at, limit, mask)
                else:
                    machine.stream_line(at, run - start + at)
        if goes_on and end < start + count:
            for at in range(0, slots, LINE_BYTES):
                machine.copy_bytes(carried + i * slots + at, run + count - slots + at, LINE_BYTES)
        run += box.pitch
