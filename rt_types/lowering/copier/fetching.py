"""Fetching the next block's source, a few cache lines at a time, all through the work on this one.

A core has room for only some twenty fetches at once, so a burst of them is dropped or stalls it.
Each step of the work therefore tells its effort, and fetches as large a share of the lines as that
effort was of the last block's.
"""

from rt_types.lowering.copier.machine import LINE_BYTES, machine
from rt_types.lowering.copier.records import Box
from rt_types.lowering.copier.tables import room_for
from rt_types.lowering.copier.translation import inline

PACE_BITS = 16
"""The binary places of `Box.pace`."""
STREAMS = 4
"""So many runs are fetched in turn, which the hardware's own prefetcher follows best."""


def plan_fetching(box: Box) -> None:
    """The runs' first lines come last in the table, since the block before has often had them."""
    box.fresh_count, box.line_count, bits = 0, 0, box.job.source_bits or 8
    last = (box.read_bytes - 1) * bits >> 3
    if not box.job.must_stream:
        return
    box.lines = room_for(box, 8 * box.read_count * (last // LINE_BYTES + 2))
    if not box.has_failed:
        for group in range(0, box.read_count, STREAMS):
            for at in range(last & (LINE_BYTES - 1), last + 1, LINE_BYTES):
                list_lines(box, group, min(group + STREAMS, box.read_count), at)
        box.fresh_count = box.line_count
        list_lines(box, 0, box.read_count, 0)


def list_lines(box: Box, first: int, end: int, at: int) -> None:
    """Those at byte `at` of some runs."""
    for run in range(first, end):
        start = (box.reads[run] - box.read_below) * (box.job.source_bits or 8) >> 3
        box.lines[box.line_count] = start + at
        box.line_count += 1


@inline
def start_fetching(box: Box, source: int, following: int) -> None:
    job, is_next = box.job, 0 < following - source <= box.read_bytes
    box.following = job.source_start + (following * (job.source_bits or 8) >> 3)
    box.fetch_count = box.fresh_count if is_next else box.line_count
    box.pace, box.effort = box.effort and (box.fetch_count << PACE_BITS) // box.effort + 1, 0


@inline
def fetch(box: Box, effort: int) -> None:
    """`effort` is roughly in cycles."""
    before, pace, start, lines = box.effort, box.pace, box.following, box.lines
    box.effort = before + effort
    end = min((before + effort) * pace >> PACE_BITS, box.fetch_count)
    for line in range(before * pace >> PACE_BITS, end):
        machine.prefetch(start + lines[line])
