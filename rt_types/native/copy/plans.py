"""Running a plan, which serves any pair of layouts: directly, or through a staging buffer.

The buffer stays in the cache, and holds one slice of the array in row-major order. So each of its two
copy phases has the quotients of only one side. Zeros can be added there too, to fill a wider slot or
the padding at the array's edges.
"""

from rt_types.native import dsl
from rt_types.native.copy.blocking import dot
from rt_types.native.copy.boxes import FOR_SIZE, MAX_AXES, PREFIX, PerAxis, Table, line_offset
from rt_types.native.copy.jobs import LARGE_BYTES, start_job, thread_count
from rt_types.native.copy.partitioning import Partition, copy_pieces, has_few_pieces, vector_at
from rt_types.native.copy.simd import LINE_BYTES, Bytes
from rt_types.native.copy.structs import DIRECT, GATHER, SCATTER, Plan
from rt_types.native.dsl import Inline, Ptr, VoidPtr
from rt_types.native.libc import allocate, free
from rt_types.native.pool import parallel_for

__prefix__, __attributes__ = PREFIX, FOR_SIZE

STAGING_BYTES = 512 << 10
SOURCE_WEIGHT = 16
"""Runs in the source may be this many times shorter than those in the target."""
FEW_PIECES = 16
"""Each piece may read every cache line of the array, so more pieces are better staged."""
LONG_RUN_BYTES = 256
FEW_LONG_PIECES = 1024
"""Pieces that have long runs on both sides share few lines."""


class Worker(Partition):
    """The state of one thread."""

    plan: Plan
    source: Bytes
    target: Bytes
    is_large: bool
    worker_count: int
    extents: PerAxis
    """The shape of the box that is being copied."""
    slice_extents: PerAxis
    staging: Bytes
    staging_row: Table
    capacity: int
    """How many elements the staging buffer holds."""


@dsl.symbol("rt.copy_plan")
def copy_plan(plan: Plan, source: Bytes, target: Bytes, threads: int) -> bool:
    """Returns false, having written nothing, if there is no memory. No size may be 0."""
    size, element_bytes = product(plan, sizes_of(plan, SCATTER)), plan.slot_bytes * plan.plane_count
    if plan.phases[SCATTER].format.target_bits:  # Pieces and slices may end inside a byte.
        threads = 1
    count = thread_count(size * element_bytes, threads)
    capacity = min(max(STAGING_BYTES // element_bytes, 1), size)
    plane_bytes = (capacity * plan.slot_bytes // LINE_BYTES + 1 | 1) * LINE_BYTES
    vector_bytes = 8 * MAX_AXES * (plan.term_count + 1)
    buffer_bytes = vector_bytes + LINE_BYTES + plan.plane_count * plane_bytes
    memory: VoidPtr = allocate(count * (dsl.size_of(Worker) + buffer_bytes))
    if not memory:
        return False
    workers: Ptr[Inline[Worker]] = memory
    buffers: Bytes = memory
    for number in range(count):
        worker = workers[number]
        buffer = buffers + count * dsl.size_of(Worker) + number * buffer_bytes
        dsl.fill_bytes(worker, 0, dsl.size_of(Worker))
        dsl.fill_bytes(buffer, 0, vector_bytes)
        worker.source, worker.target, worker.worker_count = source, target, count
        worker.capacity, worker.plane_bytes = capacity, plane_bytes
        worker.is_large = size * element_bytes >= LARGE_BYTES
        worker.staging = buffer + vector_bytes + LINE_BYTES - line_offset(buffer + vector_bytes)
        start_worker(worker, plan, buffer)
    if not copy_directly(workers[0], threads):
        parallel_for(copy_slices, workers, count, count)
    free(memory)
    return True


def start_worker(worker: Worker, plan: Plan, vectors: VoidPtr) -> None:
    worker.plan, worker.rank, worker.term_count = plan, plan.rank, plan.term_count
    worker.rows = vector_at(worker, sizes_of(plan, SCATTER) + plan.rank, -plan.rank)
    worker.staging_row, worker.origin, worker.threads = vectors, vector_at(worker, vectors, 1), 1


def sizes_of(plan: Plan, phase: int) -> Table:
    return plan.numbers + plan.rank * (phase == SCATTER)


def row_of(worker: Worker, term: int) -> Table:
    """The source's and the target's positions count as two more terms."""
    return vector_at(worker, worker.rows, term)


def product(plan: Plan, extents: Table) -> int:
    size = 1
    for axis in range(plan.rank):
        size *= extents[axis]
    return size


def start_phase(worker: Worker, phase: int) -> None:
    plan, job = worker.plan, worker.job
    worker.phase = plan.phases[phase]
    start_job(job, worker.phase.format, worker.source, worker.target)
    job.is_large = worker.is_large and phase != GATHER
    worker.source_row = row_of(worker, plan.term_count)
    worker.target_row = row_of(worker, plan.term_count + 1)
    worker.first_term, worker.end_term = plan.rank, plan.term_count
    if phase == GATHER:
        job.target, worker.target_row = worker.staging, worker.staging_row
        worker.end_term = plan.first_target_term
    if phase == SCATTER:
        job.source, worker.source_row = worker.staging, worker.staging_row
        worker.first_term = plan.first_target_term


def copy_directly(worker: Worker, threads: int) -> bool:
    """Returns false, having written nothing, if staging is needed or faster."""
    start_phase(worker, DIRECT)
    limit = FEW_LONG_PIECES if has_long_runs(worker) else FEW_PIECES
    for axis in range(worker.rank):
        worker.extents[axis], worker.origin[axis] = sizes_of(worker.plan, DIRECT)[axis], 0
    if not worker.phase.part_count or not has_few_pieces(worker, worker.extents, limit):
        return False
    worker.threads = threads
    copy_pieces(worker, worker.extents)
    return True


def has_long_runs(worker: Worker) -> bool:
    axis, steps = worker.rank - 1, (LONG_RUN_BYTES - 1) // worker.plan.slot_bytes
    if axis < 0 or sizes_of(worker.plan, DIRECT)[axis] <= steps:
        return False
    reach = max(distance(worker, GATHER, axis, steps), distance(worker, SCATTER, axis, steps))
    return reach < LONG_RUN_BYTES


def copy_slices(workers: Ptr[Inline[Worker]], number: int) -> None:
    """Copy one worker's share of the slices."""
    worker, count = workers[number], 1
    plan = worker.plan
    dsl.fill_bytes(worker.staging, 0, plan.plane_count * worker.plane_bytes)
    choose_slice_extents(worker)
    for axis in range(plan.rank):
        count *= (sizes_of(plan, SCATTER)[axis] - 1) // worker.slice_extents[axis] + 1
    share = (count - 1) // worker.worker_count + 1
    for slice_number in range(number * share, min((number + 1) * share, count)):
        size = locate_slice(worker, slice_number)
        for phase in range(GATHER, SCATTER + 1):
            start_phase(worker, phase)
            for axis in range(plan.rank):
                left = sizes_of(plan, phase)[axis] - worker.origin[axis]
                worker.extents[axis] = max(min(left, worker.slice_extents[axis]), 0)
            if product(plan, worker.extents) < size:
                dsl.fill_bytes(worker.staging, 0, size * plan.slot_bytes)
            if product(plan, worker.extents):
                copy_pieces(worker, worker.extents)


def choose_slice_extents(worker: Worker) -> None:
    """Halve the axis whose halves are furthest apart, so that both sides keep long runs, and repeat.

    The halves are powers of two, which end where most tiles do.
    """
    plan, extents = worker.plan, worker.slice_extents
    for axis in range(plan.rank):
        extents[axis] = sizes_of(plan, SCATTER)[axis]
    while product(plan, extents) > worker.capacity:
        furthest, chosen, chosen_half = -1, 0, 0
        for axis in range(plan.rank):
            half = 1
            while 2 * half < extents[axis]:
                half *= 2
            if half < extents[axis]:
                apart = SOURCE_WEIGHT * distance(worker, GATHER, axis, half)
                apart = min(apart, distance(worker, SCATTER, axis, half))
                if apart > furthest:
                    furthest, chosen, chosen_half = apart, axis, half
        extents[chosen] = chosen_half


def distance(worker: Worker, phase: int, axis: int, steps: int) -> int:
    """How far some steps along an axis move in the source for `GATHER`, or else in the target."""
    plan, point, last = worker.plan, worker.origin, worker.term_count
    for term in range(last):
        point[term] = steps if term == axis else 0
        if term >= plan.rank:
            point[term] = dot(row_of(worker, term), point, term) // row_of(worker, term)[last]
    if phase == GATHER:
        return abs(dot(row_of(worker, last), point, last)) * plan.phases[phase].source_scale
    return abs(dot(row_of(worker, last + 1), point, last)) * plan.phases[phase].target_scale


def locate_slice(worker: Worker, number: int) -> int:
    """Set the origin and the staging buffer's row for a slice, and return its number of elements."""
    origin, row, stride = worker.origin, worker.staging_row, 1
    for axis in range(worker.rank - 1, -1, -1):
        size, extent = sizes_of(worker.plan, SCATTER)[axis], worker.slice_extents[axis]
        count = (size - 1) // extent + 1
        origin[axis], number = number % count * extent, number // count
        row[axis], stride = stride, stride * min(size - origin[axis], extent)
    row[worker.term_count] = -dot(row, origin, worker.rank)
    return stride


EXPORTS = (copy_plan,)
