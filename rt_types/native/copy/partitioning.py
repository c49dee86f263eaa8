"""Partitioning a box into pieces in which no quotient carries, so that both sides are strided.

A box is an origin and some directions. Each is a vector of the terms of `layout/algebra/quotients.py`.
Rows and vectors have one word more than there are terms. It holds a quotient's divisor, a position's
constant, or the number of steps along a direction.
"""

from typing import Annotated

from rt_types.native import dsl
from rt_types.native.copy.blocking import dot
from rt_types.native.copy.boxes import FOR_SIZE, MAX_AXES, PREFIX, Job, Table
from rt_types.native.copy.jobs import run_job
from rt_types.native.copy.structs import Phase, TileIndex
from rt_types.native.dsl import Array, Inline, Ptr, Struct

__prefix__, __attributes__ = PREFIX, FOR_SIZE


class Partition(Struct):
    rank: int
    term_count: int
    rows: Table
    """Where the row of term 0 would be, if coordinates had rows."""
    origin: Table
    """The directions follow it."""
    direction_count: int
    is_dry_run: bool
    piece_budget: int
    """A dry run only counts this down for each piece, and stops once it is negative."""

    phase: Phase
    first_term: int
    end_term: int
    """The quotients on which the phase depends."""
    source_row: Table
    target_row: Table
    plane_bytes: int
    """The distance between the parts of an element in the source, unless that is packed."""
    threads: int
    job: Inline[Job]
    indices: Annotated[Ptr[Inline[TileIndex]], Array(MAX_AXES)]


def vector_at(partition: Partition, first: Table, number: int) -> Table:
    return first + number * (partition.term_count + 1)


def add_multiple(vector: Table, other: Table, factor: int, length: int) -> None:
    for term in range(length):
        vector[term] += other[term] * factor


def has_few_pieces(partition: Partition, extents: Table, limit: int) -> bool:
    partition.is_dry_run, partition.piece_budget = True, limit
    copy_pieces(partition, extents)
    left, partition.is_dry_run, partition.piece_budget = partition.piece_budget, False, 0
    return left >= 0


def copy_pieces(partition: Partition, extents: Table) -> None:
    """Run the phase on the box that has these extents from the origin."""
    collapse_axes(partition, extents)
    partition.direction_count = 0
    for axis in range(partition.rank):
        if extents[axis] > 1:
            add_direction(partition, extents[axis])[axis] = 1
    split_box(partition, partition.first_term)


def collapse_axes(partition: Partition, extents: Table) -> None:
    """Merge two axes if all the phase's rows treat them as one, as after a tile's `*`."""
    outer = -1
    for axis in range(partition.rank):
        extent = extents[axis]
        if extent > 1:
            if outer >= 0 and can_collapse(partition, outer, axis, extent):
                extents[outer], extents[axis] = 1, extents[outer] * extent
            outer = axis


def can_collapse(partition: Partition, outer: int, inner: int, extent: int) -> bool:
    for term in range(partition.first_term, partition.end_term):
        row = vector_at(partition, partition.rows, term)
        if row[outer] != row[inner] * extent:
            return False
    source, target = partition.source_row, partition.target_row
    return source[outer] == source[inner] * extent and target[outer] == target[inner] * extent


def split_box(partition: Partition, term: int) -> None:
    """The vectors hold the terms before this one, which are linear throughout the box."""
    if term == partition.end_term:
        if partition.is_dry_run:
            partition.piece_budget -= 1
        else:
            copy_piece(partition)
        return
    row, last = vector_at(partition, partition.rows, term), partition.term_count
    divisor, start = row[last], dot(row, partition.origin, term)
    partition.origin[term], reach, outermost, longest = start // divisor, 0, partition.origin, 0
    for number in range(partition.direction_count):
        direction = vector_at(partition, partition.origin, number + 1)
        stride = dot(row, direction, term)
        direction[term] = stride // divisor
        reach += stride % divisor * (direction[last] - 1)
        if stride % divisor and direction[last] > 1 and stride > longest:
            outermost, longest = direction, stride
    if start % divisor + reach < divisor:
        split_box(partition, term + 1)
    else:
        split_along(partition, term, outermost, longest % divisor, reach)


def split_along(partition: Partition, term: int, direction: Table, gain: int, reach: int) -> None:
    """Each step adds `gain` to the term's remainder, and the whole box adds up to `reach`.

    The remainder is periodic, so whole periods become a new direction. The rest is split at each carry.
    """
    row, last = vector_at(partition, partition.rows, term), partition.term_count
    divisor, whole, directions = row[last], direction[last], partition.direction_count
    period, left = divisor // gcd(divisor, gain), whole
    headroom = divisor - 1 - (reach - gain * (whole - 1))
    while left and partition.piece_budget >= 0:
        remainder = dot(row, partition.origin, term) % divisor
        if remainder < gain and left >= 2 * period:
            add_multiple(add_direction(partition, left // period), direction, period, term)
            direction[last], taken = period, left - left % period
        else:
            taken = min(max((headroom - remainder) // gain + 1, 1), left)
            direction[last] = taken
        split_box(partition, term)
        add_multiple(partition.origin, direction, taken, term)
        partition.direction_count, left = directions, left - taken
    add_multiple(partition.origin, direction, left - whole, term)
    direction[last] = whole


def gcd(a: int, b: int) -> int:
    return gcd(b, a % b) if b else a


def add_direction(partition: Partition, steps: int) -> Table:
    """Add a zero vector. There are fewer than 64 directions, since each at least doubles the box."""
    partition.direction_count += 1
    direction = vector_at(partition, partition.origin, partition.direction_count)
    dsl.fill_bytes(direction, 0, 8 * partition.term_count)
    direction[partition.term_count] = steps
    return direction


def copy_piece(partition: Partition) -> None:
    """The origin may be inside a byte, so it becomes an axis of which only coordinate 1 is copied."""
    phase, job, last = partition.phase, partition.job, partition.term_count
    source_row, target_row = partition.source_row, partition.target_row
    job.index_count, job.indices = 0, partition.indices
    for number in range(partition.direction_count + 1):
        vector = vector_at(partition, partition.origin, number)
        source, target = dot(source_row, vector, last), dot(target_row, vector, last)
        first, end = 0, vector[last]
        if not number:
            first, end, source, target = 1, 2, source + source_row[last], target + target_row[last]
        add_index(job, first, end, source * phase.source_scale, target * phase.target_scale)
    part_stride = 1 if job.source_bits else partition.plane_bytes
    add_index(job, 0, phase.part_count, part_stride, job.element_bytes)
    run_job(job, partition.threads)


def add_index(job: Job, first: int, end: int, source_stride: int, target_stride: int) -> None:
    index = job.indices[job.index_count]
    index.divisor, index.first, index.end = 1, first, end
    index.source_stride, index.target_stride = source_stride, target_stride
    job.index_count += 1
