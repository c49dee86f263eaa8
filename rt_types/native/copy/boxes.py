"""The state of a running copy, and the offset tables that make many short axes act as one long one.

A box is a part of the array in which both sides are strided. A set of its axes is a bit mask.
"""

from typing import Annotated, TypeAlias, cast

from rt_types.native import dsl
from rt_types.native.copy.simd import LANE_BYTES, LINE_BYTES, Bytes
from rt_types.native.copy.structs import Format, TileIndex
from rt_types.native.dsl import Array, Inline, Ptr, Struct, VoidPtr
from rt_types.native.libc import allocate

PREFIX, FOR_SIZE = "rt.copy.", "noinline minsize optsize"
"""By default the copier's functions are optimised for size, which compiles faster.

The hot ones are marked `@noinline` or `@inline` instead.
"""
__prefix__, __attributes__ = PREFIX, FOR_SIZE

MAX_AXES = 72
"""More than an array can have that are longer than 1, including those of an element's bytes."""
ALL_AXES = -1
PAGE_BYTES = 4096
"""The smallest page of any system."""
NOT_ADJACENT = -1
"""The overlap of two runs that do not touch."""

Table: TypeAlias = Ptr[int]
PerAxis: TypeAlias = Annotated[Ptr[int], Array(MAX_AXES)]


class Job(Format):
    """An `EncodedJob` with its addresses. The two sides do not overlap."""

    source: Bytes
    """Null for a source that is all zeros."""
    target: Bytes
    is_large: bool
    """Whether the target of the whole copy would not stay in the cache."""
    index_count: int
    indices: Ptr[Inline[TileIndex]]


class Window(Struct):
    """One lane of the source, and the mask that shuffles its bytes into place."""

    mask: Annotated[Bytes, Array(LANE_BYTES)]
    offset: int


class Shuffle(Struct):
    """How one lane of the target is assembled."""

    offset: int
    window_count: int
    windows: Annotated[Ptr[Inline[Window]], Array(LANE_BYTES)]


class Box(Struct):
    # The axes, in the target's order from minor to major. Axis 0 is the chunk, which is
    # contiguous on both sides.
    job: Job
    rank: int
    sizes: PerAxis
    source_strides: PerAxis
    target_strides: PerAxis
    source: int
    target: int
    """The positions of the first element."""
    line_slots: int
    """The positions in a cache line of the target, or 0 if no store is non-temporal."""

    # Blocks and panels.
    source_order: PerAxis
    extents: PerAxis
    """The shape of a block."""
    panel_extents: PerAxis
    block_count: int
    block_reads: Table
    block_writes: Table
    """The offsets of the blocks in a panel."""

    # The runs of a block in the source.
    read_count: int
    read_bytes: int
    read_below: int
    """How far a run starts below its first element."""
    reads: Table
    unpacked: Bytes
    """The buffer for a block of a packed source, or null."""
    read_strides: PerAxis
    """The strides of the source, or of `unpacked`."""
    lowest: Bytes
    """The lowest address that a block has in the source."""
    has_holes: bool
    """Whether a gap in the source may hold an unmapped page."""

    # The runs of a block in the target.
    write_count: int
    write_bytes: int
    writes: Table
    staging: Bytes
    pitch: int
    """The staging buffer holds these runs `pitch` apart. If it is null, they go to the target."""
    write_strides: PerAxis
    """The strides of the staging buffer, or of the target."""

    # The partial cache lines at the ends of those runs.
    overlap_before: int
    overlap_after: int
    """How many positions the runs share with those of the previous panel, and of the next."""
    progress: int
    """How far the runs have advanced since their first panel."""
    heads: Bytes
    tails: Bytes
    """For each run, buffers for its first line and for its last line so far."""

    # Prefetching.
    line_count: int
    new_line_count: int
    lines: Table
    """The offsets of a block's cache lines in the source. The new ones come first."""
    next_block: Bytes
    prefetch_count: int
    cycles: int
    """An estimate of the work done on this block so far."""
    prefetch_rate: int
    """The lines to prefetch in each cycle, as a fixed-point number."""

    # The method that permutes a block. It is applied to each part of the block.
    method: int
    width: int
    """The bytes in a vector of a transpose, or in the period of the other methods."""
    part_count: int
    part_reads: Table
    part_writes: Table
    down: int
    across: int
    """The axes along a column of the matrix, and along a row."""
    row_count: int
    rows: Table
    column_count: int
    columns: Table
    is_strided: bool
    """Whether the rows have one stride, and the columns too."""
    has_conflicts: bool
    """Whether the rows of a strip would evict each other from the cache."""
    exposed_rows: int
    """How many of a strip's first rows are short, and may follow a hole in the source."""
    strip: Bytes
    strip_rows: Table
    """The buffer for a strip that cannot be read in place."""
    shuffle_count: int
    shuffles: Ptr[Inline[Shuffle]]

    allocations: Annotated[Ptr[VoidPtr], Array(MAX_AXES)]
    allocation_count: int
    is_out_of_memory: bool


@dsl.inline
def line_offset(address: Bytes) -> int:
    return cast(int, address) & (LINE_BYTES - 1)


@dsl.inline
def share_page(first: Bytes, second: Bytes) -> bool:
    return cast(int, first) & -PAGE_BYTES == cast(int, second) & -PAGE_BYTES


def new_buffer(box: Box, size_bytes: int) -> Bytes:
    """Memory that starts a cache line, and lasts until the box is copied."""
    memory: Bytes = allocate(size_bytes + LINE_BYTES)
    box.allocations[box.allocation_count] = memory
    box.allocation_count += 1
    box.is_out_of_memory |= not memory
    return memory + (-line_offset(memory) & (LINE_BYTES - 1))


@dsl.inline
def new_table(box: Box, length: int) -> Table:
    return cast(Table, new_buffer(box, 8 * length))


def volume(box: Box, axes: int) -> int:
    """The product of a block's extents along some axes."""
    count = 1
    for axis in range(box.rank):
        count *= box.extents[axis] if axes >> axis & 1 else 1
    return count


def repeat_table(table: Table, length: int, count: int, step: int, last: int, stride: int) -> int:
    """Repeat a table at `count` coordinates of one more axis, `step` apart and at most `last`."""
    for point in range(1, count):
        shift = min(point * step, last) * stride
        for i in range(length):
            table[point * length + i] = table[i] + shift
    return length * count


def offset_table(box: Box, axes: int, strides: Table, in_source_order: bool, repeats: int) -> Table:
    """The offsets of a block's points along some axes, with room to repeat them."""
    table = new_table(box, volume(box, axes) * repeats)
    if not box.is_out_of_memory:
        table[0], length = 0, 1
        for place in range(box.rank):
            axis = box.source_order[place] if in_source_order else place
            if axes >> axis & 1:
                extent = box.extents[axis]
                length = repeat_table(table, length, extent, 1, extent, strides[axis])
    return table


def plan_parts(box: Box, axes: int, repeats: int) -> None:
    box.part_count = volume(box, axes)
    box.part_reads = offset_table(box, axes, box.read_strides, False, repeats)
    box.part_writes = offset_table(box, axes, box.write_strides, False, repeats)


def reach(box: Box, sizes: Table, axes: int, sign: int) -> int:
    """How far some axes extend upward in the source, or downward with a `sign` of -1."""
    distance = 0
    for axis in range(box.rank):
        distance += (axes >> axis & 1) * (sizes[axis] - 1) * max(sign * box.source_strides[axis], 0)
    return distance


def source_bound(box: Box, sign: int) -> Bytes:
    """The source's highest byte, or its lowest with a `sign` of -1."""
    return box.job.source + box.source + sign * reach(box, box.sizes, ALL_AXES, sign)


def has_holes(box: Box) -> bool:
    """Whether a whole page fits between two elements of the source."""
    axes, span = 0, 1
    for _ in range(box.rank):
        for axis in range(box.rank):
            if not axes >> axis & 1 and abs(box.source_strides[axis]) < span + PAGE_BYTES:
                axes |= 1 << axis
                span += (box.sizes[axis] - 1) * abs(box.source_strides[axis])
    return axes != (1 << box.rank) - 1
