"""The calls and files that are particular to Linux."""

from typing import cast

from rt_types.native import dsl, libc
from rt_types.native.dsl import NULL, Globals, Ptr, VoidPtr, i32, ref, u8, usize

__prefix__ = "rt.linux."

MASK_WORDS = 128
"""The affinity mask has room for 8192 CPUs, which is the most that Linux supports."""
PATH_BYTES = 1024
UNLIMITED = 2**31 - 1


class cached(Globals, prefix=__prefix__):
    quota: i32


@dsl.extern
def sched_getaffinity(process: i32, size_bytes: usize, mask: Ptr[int]) -> i32: ...
@dsl.extern
def sched_setaffinity(process: i32, size_bytes: usize, mask: Ptr[int]) -> i32: ...
@dsl.extern
def sched_getcpu() -> i32: ...
@dsl.weak
def pthread_getattr_np(thread: usize, attributes: VoidPtr) -> i32: ...
@dsl.extern
def pthread_attr_getstack(attributes: VoidPtr, lowest: Ptr[Ptr[u8]], size: Ptr[usize]) -> i32: ...
@dsl.extern
def pthread_attr_destroy(attributes: VoidPtr) -> i32: ...


@dsl.cold
def stack_end(thread: usize) -> Ptr[u8]:
    attributes, lowest = dsl.stack_array(int, 16), dsl.stack_array(Ptr[u8])
    if not dsl.is_linked(pthread_getattr_np) or pthread_getattr_np(thread, attributes):
        return NULL
    pthread_attr_getstack(attributes, lowest, dsl.stack_array(usize))
    pthread_attr_destroy(attributes)
    return lowest[0]


def leave_cpu(cpu: i32) -> None:
    """Move this thread to another CPU, if it is on this one and its mask has another."""
    if cpu < 0 or cpu >= 64 * MASK_WORDS or sched_getcpu() != cpu:
        return
    mask, word, bit = dsl.stack_array(int, MASK_WORDS), int(cpu) // 64, 1 << int(cpu) % 64
    dsl.fill_bytes(mask, 0, 8 * MASK_WORDS)
    if not sched_getaffinity(0, 8 * MASK_WORDS, mask):
        mask[word] ^= bit
        if not sched_setaffinity(0, 8 * MASK_WORDS, mask):
            mask[word] ^= bit
            sched_setaffinity(0, 8 * MASK_WORDS, mask)


def cpu_count() -> i32:
    """The CPUs of this thread's affinity mask, or fewer if the process's cgroup has a quota."""
    mask, count = dsl.stack_array(int, MASK_WORDS), 0
    dsl.fill_bytes(mask, 0, 8 * MASK_WORDS)
    if not sched_getaffinity(0, 8 * MASK_WORDS, mask):
        for word in range(MASK_WORDS):
            count += dsl.llvm("ctpop", mask[word])
    quota = dsl.atomic_load(ref(cached.quota), "monotonic")
    if not quota:
        quota = cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup")
        dsl.atomic_store(ref(cached.quota), quota, "monotonic")
    return min(i32(count), quota)


@dsl.cold
def cgroup_quota(listing: str, root: str) -> i32:
    """The least quota of the listed cgroups and their ancestors, in CPUs and rounded up.

    A line of the listing is `NUMBER:CONTROLLERS:PATH`. Under version 2 it names no controller.
    """
    stream, least = libc.fopen(cast(Ptr[u8], listing), "re"), UNLIMITED
    if not stream:
        return UNLIMITED
    controllers, path = dsl.stack_array(u8, PATH_BYTES), dsl.stack_array(u8, PATH_BYTES)
    while libc.fscanf(stream, "%d:", dsl.stack_array(i32)) == 1:
        is_version_1 = libc.fscanf(stream, "%1023[^:]", controllers) == 1
        has_path = libc.fscanf(stream, ":%1023[^\n]", path) == 1
        if not has_path or (is_version_1 and not names_cpu(controllers)):
            continue
        length = 0
        while path[length]:
            length += 1
        for end in range(length, -1, -1):
            if end == length or path[end] == ord("/"):
                path[end] = 0
                least = min(least, quota_in(root, path, is_version_1))
    libc.fclose(stream)
    return i32(least)


def names_cpu(controllers: Ptr[u8]) -> bool:
    """Whether `cpu` is in a list with commas. No other controller's name ends in those letters."""
    rest = controllers
    while rest[0]:
        is_cpu = rest[0] == ord("c") and rest[1] == ord("p") and rest[2] == ord("u")
        if is_cpu and (not rest[3] or rest[3] == ord(",")):
            return True
        rest += 1
    return False


def quota_in(root: str, path: Ptr[u8], is_version_1: bool) -> int:
    """A cgroup without a quota states `max` under version 2, and -1 under version 1."""
    numbers = dsl.stack_array(int, 3)
    quota, period = numbers, numbers + 1
    quota[0] = period[0] = 0
    if is_version_1:
        read_numbers("%s/cpu%s/cpu.cfs_quota_us", root, path, quota)
        read_numbers("%s/cpu%s/cpu.cfs_period_us", root, path, period)
    else:
        read_numbers("%s%s/cpu.max", root, path, numbers)
    return (quota[0] - 1) // period[0] + 1 if quota[0] > 0 and period[0] > 0 else UNLIMITED


@dsl.cold
def read_numbers(pattern: str, root: str, path: Ptr[u8], numbers: Ptr[int]) -> None:
    """Read up to two, if the file is there."""
    name = dsl.stack_array(u8, 2 * PATH_BYTES)
    libc.snprintf(name, 2 * PATH_BYTES, pattern, root, path)
    stream = libc.fopen(name, "re")
    if stream:
        libc.fscanf(stream, "%lld %lld", numbers, numbers + 1)
        libc.fclose(stream)
