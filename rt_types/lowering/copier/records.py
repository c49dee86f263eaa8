"""What the copier's functions share. Every field is a 64-bit word, or an array of them."""

from typing import Annotated, Protocol

MAX_AXES = 72
"""More than an array can have that are longer than 1, with those of an element's bytes."""
LEAST_RUN_BYTES = 32
APART = -1
"""In place of the count of positions that two runs share: they do not even meet."""

TRANSPOSE = 0
"""The block is matrices of chunks, whose rows lie whole in the source and columns in the target."""
INTERLEAVE = 1
"""Likewise, with so few rows that whole columns follow each other in a vector."""
PROGRAM = 2
"""Each 16 bytes of the target are picked from a few windows of the source, by byte shuffles."""
GATHER = 3
"""Chunks are moved one by one."""


class Words(Protocol):
    """The address of some words."""

    def __getitem__(self, index: int, /) -> int: ...
    def __setitem__(self, index: int, value: int, /) -> None: ...


Axes = Annotated[Words, MAX_AXES]


class Job:
    """Its digits follow it. A position counts bytes, or on a packed side slots."""

    source_start: int
    """An address, or 0 for a source that is all zeros."""
    target_start: int
    element_bytes: int
    swapped_bytes: int
    """The size of the parts of an element whose bytes are reversed, or 0."""
    source_bits: int
    """The width of a slot, if that is under 8 bits; else 0."""
    target_bits: int
    mask: int
    """Unless this is 0, each byte is cut to `limit` and then to these bits."""
    limit: int
    is_alone: int
    """Whether no other thread can be writing a byte that the target shares."""
    must_stream: int
    """Whether it is a copy, or a part of one, whose target would not stay in the cache."""
    digit_count: int


class Digit:
    """Each axis is a run of these, from the one whose divisor is 1. See `layout/plans.py`."""

    divisor: int
    source_step: int
    target_step: int
    first: int
    """With `end`, the part of the axis that is copied."""
    end: int
    count: int
    """How many of its values the box at hand has."""


class Box:
    """Axes in the target's order, the fastest first. Axis 0 is the chunk that both sides share."""

    job: Job
    rank: int
    sizes: Axes
    source_steps: Axes
    target_steps: Axes
    source: int
    target: int
    line_slots: int
    """How many positions a cache line of the target has, if lines are streamed; else 0."""

    by_source: Axes
    """The axes in the source's order."""
    extents: Axes
    """Those of a block."""
    panel_extents: Axes
    block_count: int
    block_reads: Words
    block_writes: Words
    """Where the blocks of a panel lie."""

    read_count: int
    read_bytes: int
    read_below: int
    reads: Words
    """The runs of a block in the source, where a run may start below its first element."""
    unpacked: int
    """Room for a block of a packed source, or 0."""
    read_steps: Axes
    """The source's steps, or those of a block of it that was unpacked."""
    lowest: int
    """The least address that a block has in the source."""
    has_holes: int
    """Whether a vector that reaches into a gap of the source has to stay on its elements' pages."""

    write_count: int
    write_bytes: int
    writes: Words
    """The runs of a block in the target."""
    stage: int
    pitch: int
    """Room for those runs, which are `pitch` apart; or 0, if they go straight to the target."""
    stage_steps: Axes
    """The steps of a block where it is put in order: in the stage, or in the target itself."""

    before: int
    after: int
    """How many positions the runs share with those of the last panel, and of the next."""
    travelled: int
    """How far they have come since they began."""
    heads: int
    carried: int
    """Room for a line of each: the first that it had, and the last that it has had so far."""

    line_count: int
    fresh_count: int
    lines: Words
    """Where a block's cache lines lie in the source. The fresh ones are not in the block before."""
    following: int
    fetch_count: int
    """The address of the next block, and how many of its lines are to be fetched."""
    effort: int
    pace: int
    """The work done on this block so far, and the lines to fetch for each unit of it."""

    method: int
    width: int
    """Of a transpose's vectors, or of the period that a program writes."""
    part_count: int
    part_reads: Words
    part_writes: Words
    """The method is applied to each of these parts of a block."""
    down: int
    across: int
    """The axes along a matrix's columns, and along its rows."""
    row_count: int
    rows: Words
    column_count: int
    columns: Words
    is_even: int
    """Whether the rows are all one step apart, and likewise the columns."""
    is_crowded: int
    """Whether the cache lines of a strip's rows would evict each other."""
    exposed_rows: int
    """How many of a strip's first rows are short, and may lie just after a hole in the source."""
    strip: int
    strip_rows: Words
    """Room for a copy of a strip that cannot be read where it lies."""

    allocations: Axes
    allocation_count: int
    has_failed: int
