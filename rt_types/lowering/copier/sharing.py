"""Sharing a large job among threads, all of which have ended when it returns."""

from collections.abc import Callable
from typing import Any

from rt_types.lowering.copier.boxes import copy_job, digit_at
from rt_types.lowering.copier.machine import machine
from rt_types.lowering.copier.records import MAX_AXES, Digit, Job

STREAMED_BYTES = 4 << 20
"""A larger target would not stay in the cache, so it is written past it."""
BYTES_PER_THREAD = 4 << 20
STEPS_PER_THREAD = 4
"""A digit that gives each thread so many of its values is shared evenly enough."""
STRIDED_JOB_WORDS = 16 + 6 * MAX_AXES


class Shares:
    """Some records, `share_bytes` apart, to each of which `work` is to be applied."""

    runner: Callable[["Shares"], None]
    work: Callable[[Any], None]
    first_share: int
    share_bytes: int
    share_count: int


def copy_strided(
    rank: int,
    unit: int,
    sizes: int,
    source: int,
    source_strides: int,
    target: int,
    target_strides: int,
    threads: int,
) -> None:
    """The job of two descriptors' arrays, whose strides count elements of `unit` bytes."""
    job: Job = machine.after(machine.words(STRIDED_JOB_WORDS), 0)
    job.source_start, job.target_start, job.element_bytes, job.digit_count = (
        source,
        target,
        unit,
        rank,
    )
    job.swapped_bytes, job.source_bits, job.target_bits, job.mask, job.must_stream = 0, 0, 0, 0, 0
    for axis in range(rank):
        digit = digit_at(job, axis)
        digit.divisor, digit.first, digit.end = 1, 0, machine.index_at(sizes, axis)
        digit.source_step = unit * machine.index_at(source_strides, axis)
        digit.target_step = unit * machine.index_at(target_strides, axis)
    share_job(job, threads)


def thread_count(size_bytes: int, threads: int) -> int:
    """At most `threads`, or if that is 0 as many as the process may use."""
    if size_bytes < 2 * BYTES_PER_THREAD or not machine.has_threads():
        return 1
    return min(size_bytes // BYTES_PER_THREAD, threads or machine.thread_limit())


def share_job(job: Job, threads: int) -> None:
    """Each thread gets a copy of the job, with its own part of one axis.

    Law: no two parts touch one byte. A packed target is cut only where its slots fill bytes.
    """
    size_bytes = job.element_bytes
    for position in range(job.digit_count):
        digit = digit_at(job, position)
        size_bytes *= digit.end - digit.first if digit.divisor == 1 else 1
    job.must_stream |= size_bytes >= STREAMED_BYTES
    count = thread_count(size_bytes, threads)
    position = digit_to_cut(job, count) if count > 1 else -1
    job_bytes = 8 * (machine.length(Job) + job.digit_count * machine.length(Digit))
    jobs: Any = position >= 0 and machine.allocate(count * job_bytes)
    if not jobs:
        copy_job(job)
        return
    digit = digit_at(job, position)
    grain = digit.divisor * (8 if digit.target_step * job.target_bits & 7 else 1)
    length = ((digit.end - digit.first - 1) // (grain * count) + 1) * grain
    while digit_at(job, position).divisor > 1:
        position -= 1
    count = 0
    for first in range(digit.first, digit.end, length):
        machine.copy_bytes(jobs + count * job_bytes, machine.after(job, 0), job_bytes)
        lowest = digit_at(jobs + count * job_bytes, position)
        lowest.first, lowest.end = first, min(first + length, digit.end)
        count += 1
    in_parallel(copy_job, jobs, job_bytes, count)
    machine.release(jobs)


def digit_to_cut(job: Job, count: int) -> int:
    """The target's outermost one that has values enough, or else its outermost; or -1.

    The parts of a packed target must not alternate, so only its very outermost will do.
    """
    outermost, longest, best, best_step = -1, 0, -1, 0
    for position in range(job.digit_count):
        digit = digit_at(job, position)
        values, step = (digit.end - digit.first - 1) // digit.divisor + 1, abs(digit.target_step)
        if values > 1 and step > longest:
            outermost, longest = position, step
        if values >= STEPS_PER_THREAD * count and step > best_step:
            best, best_step = position, step
    if not job.target_bits:
        return best if best >= 0 else outermost
    if 0 < outermost + 1 < job.digit_count:
        higher = digit_at(job, outermost + 1)
        if 1 < higher.divisor < higher.end:
            return -1
    return outermost


def in_parallel(work: Callable[[Any], None], first: int, size_bytes: int, count: int) -> None:
    """Apply `work` to each of `count` records. Half go to a new thread, if one can be had."""
    if count == 1 or not machine.has_threads():  # Without threads there is one record.
        machine.call(work, first)
        return
    theirs, kept = machine.new(Shares), count // 2
    theirs.runner, theirs.work, theirs.share_bytes = run_shares, work, size_bytes
    theirs.first_share, theirs.share_count = first + kept * size_bytes, count - kept
    thread = machine.start_thread(theirs)
    in_parallel(work, first, size_bytes, kept)
    if thread:
        machine.join_thread(thread)
    else:
        run_shares(theirs)


def run_shares(shares: Shares) -> None:
    in_parallel(shares.work, shares.first_share, shares.share_bytes, shares.share_count)
