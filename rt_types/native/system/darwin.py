"""The calls and constants that are particular to Darwin."""

from rt_types.native import dsl
from rt_types.native.dsl import Ptr, i32, isize, u8, usize

__prefix__ = "rt.darwin."

# A mutex or a condition of all zeros is invalid. Each starts with a signature.
MUTEX_INITIALIZER = (0x32AAABA7).to_bytes(8, "little")
CONDITION_INITIALIZER = (0x3CB0B1BB).to_bytes(8, "little")
SC_NPROCESSORS_ONLN = 58


@dsl.extern
def sysconf(name: i32) -> isize: ...
@dsl.extern
def pthread_get_stackaddr_np(thread: usize) -> Ptr[u8]: ...
@dsl.extern
def pthread_get_stacksize_np(thread: usize) -> usize: ...


def cpu_count() -> i32:
    return i32(sysconf(SC_NPROCESSORS_ONLN))


def stack_end(thread: usize) -> Ptr[u8]:
    return pthread_get_stackaddr_np(thread) - int(pthread_get_stacksize_np(thread))
