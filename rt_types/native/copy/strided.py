"""Copies between two strided memrefs of any rank, which may overlap."""

from rt_types.native import dsl
from rt_types.native.copy.boxes import FOR_SIZE, PREFIX, Job
from rt_types.native.copy.jobs import copy_job, run_job
from rt_types.native.copy.simd import Bytes
from rt_types.native.copy.structs import TileIndex
from rt_types.native.dsl import Inline, Ptr, Struct, index
from rt_types.native.libc import allocate, free
from rt_types.native.memory import multiply_add

__prefix__, __attributes__ = PREFIX, FOR_SIZE


class StridedCopy(Struct):
    rank: int
    element_bytes: int
    sizes: Ptr[index]
    threads: int


@dsl.symbol("rt.copy")
def copy_strided(
    rank: int,
    element_bytes: int,
    sizes: Ptr[index],
    source: Bytes,
    source_strides: Ptr[index],
    target: Bytes,
    target_strides: Ptr[index],
    threads: int,
) -> bool:
    """Copy as if all was read before anything is written.

    Returns false if that takes a temporary, and there is no memory for one.
    """
    copy, dense_strides, count = dsl.stack(StridedCopy), dsl.stack_array(index, rank), 1
    copy.rank, copy.element_bytes, copy.sizes, copy.threads = rank, element_bytes, sizes, threads
    for axis in range(rank - 1, -1, -1):
        dense_strides[axis] = index(count)
        count = multiply_add(count, sizes[axis], 0)
    if not count:
        return True
    is_before = extreme(copy, source, source_strides, 1) < extreme(copy, target, target_strides, -1)
    is_after = extreme(copy, target, target_strides, 1) < extreme(copy, source, source_strides, -1)
    if is_before or is_after:
        copy_disjoint(copy, source, source_strides, target, target_strides)
        return True
    temporary: Bytes = allocate(multiply_add(count, element_bytes, 0))
    if not temporary:
        return False
    copy_disjoint(copy, source, source_strides, temporary, dense_strides)
    copy_disjoint(copy, temporary, dense_strides, target, target_strides)
    free(temporary)
    return True


def extreme(copy: StridedCopy, first: Bytes, strides: Ptr[index], sign: int) -> Bytes:
    """The highest byte of one side, or its lowest with a `sign` of -1."""
    distance = 0
    for axis in range(copy.rank):
        distance += max(sign * (copy.sizes[axis] - 1) * strides[axis], 0)
    return first + sign * distance * copy.element_bytes + (sign > 0) * (copy.element_bytes - 1)


def copy_disjoint(
    copy: StridedCopy,
    source: Bytes,
    source_strides: Ptr[index],
    target: Bytes,
    target_strides: Ptr[index],
) -> None:
    job = dsl.stack(Job)
    dsl.fill_bytes(job, 0, dsl.size_of(Job))
    job.source, job.target, job.element_bytes = source, target, copy.element_bytes
    job.index_count, job.indices = copy.rank, dsl.stack_array(Inline[TileIndex], copy.rank)
    for axis in range(copy.rank):
        whole = job.indices[axis]
        whole.divisor, whole.first, whole.end = 1, 0, copy.sizes[axis]
        whole.source_stride = copy.element_bytes * source_strides[axis]
        whole.target_stride = copy.element_bytes * target_strides[axis]
    run_job(job, copy.threads)


EXPORTS = (copy_strided, copy_job, run_job)
