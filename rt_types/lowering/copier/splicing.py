"""Streaming long chunks straight from the source, in the target's order.

They need no stage. A line of the target in which two chunks meet is put together in registers, from
the bytes around the end of one and around the start of the other.
"""

from rt_types.lowering.copier.machine import LINE_BYTES, machine
from rt_types.lowering.copier.records import MAX_AXES, Box, Words
from rt_types.lowering.copier.tables import has_holes, share_page, source_bound
from rt_types.lowering.copier.translation import hot, inline

AHEAD_BYTES = 2048
"""How far the fetching leads."""
LEAST_SOURCE_BYTES = 256
NEAR_BYTES = 16 << 10
"""A line of the source is still in the cache after so much of the target is written."""


def can_splice(box: Box) -> bool:
    """A short chunk will do only if its neighbours in the source soon follow it."""
    run = box.sizes[0]
    if not box.job.must_stream or not box.job.source_start or box.job.mask or run < LINE_BYTES:
        return False
    for _ in range(box.rank):
        for axis in range(1, box.rank):
            if box.source_steps[axis] == run and box.target_steps[axis] <= NEAR_BYTES:
                run *= box.sizes[axis]
    return run >= LEAST_SOURCE_BYTES


@inline
def count_up(box: Box, counters: Words) -> int:
    """Returns the axis that moved on, or after the last chunk the rank."""
    axis = 1
    while axis < box.rank and counters[axis] + 1 == box.sizes[axis]:
        counters[axis] = 0
        axis += 1
    counters[axis] += 1
    return axis


def list_jumps(box: Box, steps: Words, jumps: Words) -> None:
    """For each result of `count_up`, how far the next chunk is."""
    back = 0
    for axis in range(1, box.rank):
        jumps[axis] = steps[axis] - back
        back += (box.sizes[axis] - 1) * steps[axis]
    jumps[box.rank] = -back


@hot
def splice_chunks(box: Box) -> None:
    counters, leaders = machine.words(MAX_AXES), machine.words(MAX_AXES)
    reads, writes, chunk = machine.words(MAX_AXES), machine.words(MAX_AXES), box.sizes[0]
    list_jumps(box, box.source_steps, reads)
    list_jumps(box, box.target_steps, writes)
    for axis in range(box.rank + 1):
        counters[axis], leaders[axis] = 0, 0
    source, target = box.job.source_start + box.source, box.job.target_start + box.target
    least, most = source_bound(box, -1) + LINE_BYTES, source_bound(box, 1) - chunk - LINE_BYTES
    ahead = source
    for _ in range((AHEAD_BYTES - 1) // chunk + 1):
        ahead += reads[count_up(box, leaders)]
    axis, is_joined, is_solid = 0, False, not has_holes(box)
    while axis < box.rank:
        axis = count_up(box, counters)
        following, end = source + reads[axis], target + chunk
        head, tail = -target & (LINE_BYTES - 1), end & (LINE_BYTES - 1)
        if head and not is_joined:
            machine.copy_bytes(target, source, head)
        fetched = source + AHEAD_BYTES if chunk > 4 * AHEAD_BYTES else ahead
        machine.prefetch(fetched)
        for at in range(head, chunk - tail, LINE_BYTES):
            machine.prefetch(fetched + at)
            machine.stream_line(target + at, source + at)
        machine.prefetch(fetched + chunk - 1)
        is_joined = writes[axis] == chunk and source <= most and following >= least
        if tail and is_joined and not is_solid:
            last = source + chunk - 1
            is_joined = share_page(last, last + LINE_BYTES - tail) and share_page(
                following - tail, following
            )
        if tail and is_joined:
            machine.stream_seam(end - tail, source + chunk - tail, following - tail, tail)
        elif tail:
            machine.copy_bytes(end - tail, source + chunk - tail, tail)
        source, target = following, target + writes[axis]
        ahead += reads[count_up(box, leaders)]
