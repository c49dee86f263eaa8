"""Prefetching the next block's source, a few cache lines at a time, during the work on this block.

A core tracks only about twenty misses at once, so it drops or stalls on a burst of prefetches. Each
step of the work therefore estimates its cycles, and prefetches its share of the lines.
"""

from rt_types.native import dsl
from rt_types.native.copy.boxes import FOR_SIZE, PREFIX, Box, new_table
from rt_types.native.copy.simd import LINE_BYTES

__prefix__, __attributes__ = PREFIX, FOR_SIZE

RATE_BITS = 16
"""The fractional bits of `Box.prefetch_rate`."""
STREAMS = 4
"""The hardware prefetcher does best if this many runs are prefetched in alternation."""
L2 = 2
"""The locality of the prefetches. The L1 cache is too small for a block."""


def plan_prefetching(box: Box) -> None:
    """The first line of each run comes last, since the previous block has often read it."""
    box.new_line_count, box.line_count = 0, 0
    if not box.job.is_large:
        return
    last = (box.read_bytes - 1) * (box.job.source_bits or 8) >> 3
    box.lines = new_table(box, box.read_count * (last // LINE_BYTES + 2))
    if not box.is_out_of_memory:
        for group in range(0, box.read_count, STREAMS):
            for at in range(last & (LINE_BYTES - 1), last + 1, LINE_BYTES):
                list_lines(box, group, min(group + STREAMS, box.read_count), at)
        box.new_line_count = box.line_count
        list_lines(box, 0, box.read_count, 0)


def list_lines(box: Box, first: int, end: int, at: int) -> None:
    """List the lines that hold byte `at` of some runs."""
    for run in range(first, end):
        start = (box.reads[run] - box.read_below) * (box.job.source_bits or 8) >> 3
        box.lines[box.line_count] = start + at
        box.line_count += 1


@dsl.inline
def start_prefetching(box: Box, source: int, next_source: int) -> None:
    """Assume that this block takes as many cycles as the previous one."""
    job, is_adjacent = box.job, 0 < next_source - source <= box.read_bytes
    box.next_block = job.source + (next_source * (job.source_bits or 8) >> 3)
    box.prefetch_count = box.new_line_count if is_adjacent else box.line_count
    box.prefetch_rate = box.cycles and (box.prefetch_count << RATE_BITS) // box.cycles + 1
    box.cycles = 0


@dsl.inline
def prefetch_during(box: Box, cycles: int) -> None:
    before, rate, start, lines = box.cycles, box.prefetch_rate, box.next_block, box.lines
    box.cycles = before + cycles
    end = min((before + cycles) * rate >> RATE_BITS, box.prefetch_count)
    for line in range(before * rate >> RATE_BITS, end):
        dsl.prefetch(start + lines[line], locality=L2)
