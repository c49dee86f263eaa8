"""What the copier's functions share. Every field is a 64-bit word, or an array of them."""

from typing import Annotated, Protocol

MAX_AXES = 72
"""More than an array can have that are longer than 1, with those of an element's bytes."""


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
    """Whether it is a part of a copy whose target would not stay in the cache."""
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
    streams: int

    extents: Axes
    """Those of a block."""
    by_source: Axes
    """The axes in the source's order."""
    read_steps: Axes
    """The source's steps, or those of a block of it that was unpacked."""
    stage_steps: Axes
    """The steps of a block where it is put in order: in the cache, or in the target itself."""

    write_count: int
    write_bytes: int
    writes: Words
    """The runs of a block in the target."""
    read_count: int
    read_bytes: int
    read_below: int
    reads: Words
    """Likewise in the source, where a run may start below its first element."""
    stage: int
    pitch: int
    """Room for a block's runs, which are `pitch` apart; or 0, if it goes straight to the target."""
    unpacked: int
    """Room for a block of a packed source, or 0."""

    method: int
    width: int
    """Of a transpose's vectors, or of the period that a program writes."""
    part_count: int
    part_reads: Words
    part_writes: Words
    """The method is applied to each of these parts of a block."""
    row_count: int
    rows: Words
    column_count: int
    columns: Words
    strip: int
    """Room for some rows whose cache lines would evict each other, or 0."""
    strip_rows: Words

    allocations: Axes
    allocation_count: int
    has_failed: int
