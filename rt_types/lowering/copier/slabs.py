"""Following a plan, which serves any pair of layouts: straight, or by slabs that stay in the cache.

A slab is a row-major box of the array. So each of its two legs has the quotients of only one side,
and zeros can be added there: the rest of a wider slot, or the padding at the array's edges.
"""

from typing import Any

from rt_types.lowering.copier.cutting import (
    Cutter,
    Leg,
    copy_pieces,
    dot,
    has_few_pieces,
    vector_at,
)
from rt_types.lowering.copier.machine import LINE_BYTES, machine
from rt_types.lowering.copier.records import MAX_AXES, Axes, Job, Words
from rt_types.lowering.copier.sharing import (
    STREAMED_BYTES,
    STRIDED_JOB_WORDS,
    in_parallel,
    thread_count,
)

SLAB_BYTES = 512 << 10
SOURCE_WEIGHT = 16
"""Runs in the source may be so many times shorter than those in the target."""
FEW_PIECES = 16
"""Each piece may read every cache line of the array, so more of them are better cut from a slab."""
LONG_RUN_BYTES = 256
FEW_LONG_PIECES = 1024
"""Pieces that have such runs on both sides share few lines."""

STRAIGHT, GATHER, SCATTER = 0, 1, 2
"""The legs: from source to target, from source to slab, and from slab to target."""


class Plan:
    """After it come its legs, each side's sizes, the quotients' rows, and those of both positions.

    The target gets zeros where it is larger. A straight leg that has no parts cannot be taken.
    """

    axis_count: int
    target_term: int
    """The source's quotients end here, and the target's begin."""
    all_terms: int
    slot_bytes: int
    """Those of an element in a slab, with zeros after its own."""
    plane_count: int
    """A slab's other planes hold only zeros, which the last leg puts after each element."""


class Walk:
    """One thread's way through a plan. Its cutter, the cutter's memory and its slab follow it."""

    plan: Plan
    cutter: Cutter
    source_address: int
    target_address: int
    lengths: Axes
    """Those of the box at hand."""
    slab_lengths: Axes
    slab: int
    slab_row: Words
    capacity: int
    """How many elements the slab can hold."""
    is_large: int
    walk_number: int
    walk_count: int


def copy_plan(plan: Plan, source: int, target: int, threads: int) -> bool:
    """Returns false, having written nothing, if there is no memory. No size is 0."""
    size, element_bytes = volume(plan, sizes_of(plan, SCATTER)), plan.slot_bytes * plan.plane_count
    if job_of(leg_at(plan, SCATTER)).target_bits:  # Neither pieces nor slabs end with a byte.
        threads = 1
    count = thread_count(size * element_bytes, threads)
    capacity = min(max(SLAB_BYTES // element_bytes, 1), size)
    plane_bytes = (capacity * plan.slot_bytes // LINE_BYTES + 1 | 1) * LINE_BYTES
    words = machine.length(Walk) + machine.length(Cutter) + STRIDED_JOB_WORDS
    words += MAX_AXES * (plan.all_terms + 1)
    walk_bytes = 8 * words + LINE_BYTES + plan.plane_count * plane_bytes
    walks: Any = machine.allocate(count * walk_bytes)
    if not walks:
        return False
    for number in range(count):
        walk: Any = walks + number * walk_bytes
        machine.zero_bytes(walk, 8 * words)
        walk.plan, walk.source_address, walk.target_address = plan, source, target
        walk.walk_number, walk.walk_count, walk.capacity = number, count, capacity
        walk.slab = (walk + 8 * words + LINE_BYTES) & -LINE_BYTES
        walk.is_large = size * element_bytes >= STREAMED_BYTES
        equip(walk, plane_bytes)
    if not copy_straight(walks, threads):
        in_parallel(copy_slabs, walks, walk_bytes, count)
    machine.release(walks)
    return True


def leg_at(plan: Plan, number: int) -> Leg:
    words = number * (machine.length(Leg) + machine.length(Job))
    leg: Leg = machine.after(plan, machine.length(Plan) + words)
    return leg


def job_of(leg: Leg) -> Job:
    job: Job = machine.after(leg, machine.length(Leg))
    return job


def sizes_of(plan: Plan, leg: int) -> Words:
    sizes: Words = machine.after(leg_at(plan, SCATTER + 1), plan.axis_count * (leg == SCATTER))
    return sizes


def row_at(walk: Walk, term: int) -> Words:
    """Those of the source's and the target's positions count as two more terms."""
    return vector_at(walk.cutter, walk.cutter.quotients, term)


def volume(plan: Plan, lengths: Words) -> int:
    size = 1
    for axis in range(plan.axis_count):
        size *= lengths[axis]
    return size


def equip(walk: Walk, plane_bytes: int) -> None:
    plan, cutter = walk.plan, machine.after(walk, machine.length(Walk))
    walk.cutter, cutter.term_count, cutter.plane_bytes = cutter, plan.all_terms, plane_bytes
    rows = machine.after(sizes_of(plan, SCATTER), plan.axis_count)
    cutter.axis_count, cutter.quotients = plan.axis_count, vector_at(cutter, rows, -plan.axis_count)
    cutter.job = machine.after(cutter, machine.length(Cutter))
    walk.slab_row = machine.after(cutter.job, STRIDED_JOB_WORDS)
    cutter.origin, cutter.threads = vector_at(cutter, walk.slab_row, 1), 1


def choose_leg(walk: Walk, number: int) -> None:
    plan, cutter, job = walk.plan, walk.cutter, walk.cutter.job
    cutter.leg = leg_at(plan, number)
    machine.copy_bytes(
        machine.after(job, 0), machine.after(job_of(cutter.leg), 0), 8 * machine.length(Job)
    )
    job.source_start, cutter.source_row = walk.source_address, row_at(walk, plan.all_terms)
    job.target_start, cutter.target_row = walk.target_address, row_at(walk, plan.all_terms + 1)
    job.must_stream = walk.is_large and number != GATHER
    cutter.first_term, cutter.end_term = plan.axis_count, plan.all_terms
    if number == GATHER:
        job.target_start, cutter.target_row = walk.slab, walk.slab_row
        cutter.end_term = plan.target_term
    if number == SCATTER:
        job.source_start, cutter.source_row = walk.slab, walk.slab_row
        cutter.first_term = plan.target_term


def copy_straight(walk: Walk, threads: int) -> bool:
    """Returns false, having written nothing, if slabs are needed or better."""
    plan, cutter = walk.plan, walk.cutter
    choose_leg(walk, STRAIGHT)
    most = FEW_LONG_PIECES if has_long_runs(walk) else FEW_PIECES
    for axis in range(plan.axis_count):
        walk.lengths[axis], cutter.origin[axis] = sizes_of(plan, STRAIGHT)[axis], 0
    if not cutter.leg.part_count or not has_few_pieces(cutter, walk.lengths, most):
        return False
    cutter.threads = threads
    copy_pieces(cutter, walk.lengths)
    return True


def has_long_runs(walk: Walk) -> bool:
    plan, axis = walk.plan, walk.plan.axis_count - 1
    steps = (LONG_RUN_BYTES - 1) // plan.slot_bytes
    if axis < 0 or sizes_of(plan, STRAIGHT)[axis] <= steps:
        return False
    reach = max(distance(walk, GATHER, axis, steps), distance(walk, SCATTER, axis, steps))
    return reach < LONG_RUN_BYTES


def copy_slabs(walk: Walk) -> None:
    plan, cutter, slabs = walk.plan, walk.cutter, 1
    machine.zero_bytes(walk.slab, plan.plane_count * cutter.plane_bytes)
    shape_slab(walk)
    for axis in range(plan.axis_count):
        slabs *= (sizes_of(plan, SCATTER)[axis] - 1) // walk.slab_lengths[axis] + 1
    share = (slabs - 1) // walk.walk_count + 1
    for number in range(walk.walk_number * share, min((walk.walk_number + 1) * share, slabs)):
        size = place_slab(walk, number)
        for leg in range(GATHER, SCATTER + 1):
            choose_leg(walk, leg)
            for axis in range(plan.axis_count):
                left = sizes_of(plan, leg)[axis] - cutter.origin[axis]
                walk.lengths[axis] = max(min(left, walk.slab_lengths[axis]), 0)
            if volume(plan, walk.lengths) < size:
                machine.zero_bytes(walk.slab, size * plan.slot_bytes)
            if volume(plan, walk.lengths):
                copy_pieces(cutter, walk.lengths)


def shape_slab(walk: Walk) -> None:
    """Halve it, each time where the halves lie furthest apart, so that both sides keep long runs.

    Lengths that are powers of two end where most tiles do.
    """
    plan, lengths = walk.plan, walk.slab_lengths
    for axis in range(plan.axis_count):
        lengths[axis] = sizes_of(plan, SCATTER)[axis]
    while volume(plan, lengths) > walk.capacity:
        furthest, chosen, chosen_half = -1, 0, 0
        for axis in range(plan.axis_count):
            half = 1
            while 2 * half < lengths[axis]:
                half *= 2
            if half < lengths[axis]:
                apart = SOURCE_WEIGHT * distance(walk, GATHER, axis, half)
                apart = min(apart, distance(walk, SCATTER, axis, half))
                if apart > furthest:
                    furthest, chosen, chosen_half = apart, axis, half
        lengths[chosen] = chosen_half


def distance(walk: Walk, leg: int, axis: int, steps: int) -> int:
    """How far some steps along an axis lead in the leg's side that is not the slab."""
    plan, point, last = walk.plan, walk.cutter.origin, walk.plan.all_terms
    for term in range(last):
        point[term] = steps if term == axis else 0
        if term >= plan.axis_count:
            point[term] = dot(row_at(walk, term), point, term) // row_at(walk, term)[last]
    if leg == GATHER:
        return abs(dot(row_at(walk, last), point, last)) * leg_at(plan, leg).source_scale
    return abs(dot(row_at(walk, last + 1), point, last)) * leg_at(plan, leg).target_scale


def place_slab(walk: Walk, number: int) -> int:
    """Find the origin and the row of one of the slabs, and return how many elements it has."""
    plan, origin, row, stride = walk.plan, walk.cutter.origin, walk.slab_row, 1
    for place in range(plan.axis_count):
        axis = plan.axis_count - 1 - place
        size, most = sizes_of(plan, SCATTER)[axis], walk.slab_lengths[axis]
        count = (size - 1) // most + 1
        origin[axis], number = number % count * most, number // count
        row[axis], stride = stride, stride * min(size - origin[axis], most)
    row[plan.all_terms] = -dot(row, origin, plan.axis_count)
    return stride
