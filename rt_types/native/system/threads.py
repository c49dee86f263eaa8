"""POSIX threads, and the calls about them that each system spells in its own way."""

from collections.abc import Callable
from typing import Annotated, TypeAlias

from rt_types.abi.targets import Target
from rt_types.native import dsl, libc
from rt_types.native.dsl import NULL, Ptr, Struct, VoidPtr, config, i32, u8, usize
from rt_types.native.system import darwin, linux


@dsl.comptime
def is_linux(target: Target) -> bool:
    return target.system in ("linux", "android")


Key: TypeAlias = Annotated[int, lambda target: dsl.IntType(32 if is_linux(target) else 64, False)]
Start = Callable[[VoidPtr], VoidPtr]


class Mutex(Struct):
    opaque: Annotated[Ptr[int], dsl.Array(8)]

    @staticmethod
    def initial_bytes(target: Target) -> bytes:
        return darwin.MUTEX_INITIALIZER if target.system == "darwin" else b""


class Condition(Struct):
    opaque: Annotated[Ptr[int], dsl.Array(8)]

    @staticmethod
    def initial_bytes(target: Target) -> bytes:
        return darwin.CONDITION_INITIALIZER if target.system == "darwin" else b""


@dsl.extern
def pthread_create(thread: Ptr[usize], options: VoidPtr, start: Start, data: VoidPtr) -> i32: ...
@dsl.weak
@dsl.symbol("pthread_create")
def optional_create(thread: Ptr[usize], options: VoidPtr, start: Start, data: VoidPtr) -> i32: ...
@dsl.weak
@dsl.symbol("pthread_join")
def optional_join(thread: usize, result: VoidPtr) -> i32: ...
@dsl.extern
def pthread_detach(thread: usize) -> i32: ...
@dsl.extern
def pthread_self() -> usize: ...
@dsl.extern
def pthread_atfork(before: VoidPtr, in_parent: VoidPtr, in_child: Callable[[], None]) -> i32: ...
@dsl.extern
def pthread_mutex_init(mutex: Mutex, options: VoidPtr) -> i32: ...
@dsl.extern
def pthread_mutex_lock(mutex: Mutex) -> i32: ...
@dsl.extern
def pthread_mutex_unlock(mutex: Mutex) -> i32: ...
@dsl.extern
def pthread_cond_init(condition: Condition, options: VoidPtr) -> i32: ...
@dsl.extern
def pthread_cond_wait(condition: Condition, mutex: Mutex) -> i32: ...
@dsl.extern
def pthread_cond_signal(condition: Condition) -> i32: ...
@dsl.extern
def pthread_cond_broadcast(condition: Condition) -> i32: ...
@dsl.extern
def pthread_key_create(key: Ptr[Key], destructor: VoidPtr) -> i32: ...
@dsl.extern
def pthread_setspecific(key: Key, value: VoidPtr) -> i32: ...
@dsl.extern
def pthread_getspecific(key: Key) -> VoidPtr: ...
@dsl.extern
def sched_yield() -> i32: ...


@dsl.noinline
def thread_limit() -> i32:
    """The number in `RT_TYPES_THREADS`, or else that of the CPUs which this thread may use."""
    if not config.target.has_threads:
        return 1
    text = libc.getenv("RT_TYPES_THREADS")
    stated = libc.atoi(text) if text else 0
    if stated > 0:
        return stated
    return max(linux.cpu_count() if is_linux(config.target) else darwin.cpu_count(), 1)


@dsl.noinline
def loop_thread_limit() -> i32:
    """Loops and copies also obey `OMP_NUM_THREADS`, which Dask and joblib set in their workers."""
    if not config.target.has_threads:
        return 1
    text = NULL if libc.getenv("RT_TYPES_THREADS") else libc.getenv("OMP_NUM_THREADS")
    stated = libc.atoi(text) if text else 0
    return min(stated, thread_limit()) if stated > 0 else thread_limit()


def present_cpu() -> i32:
    """It is -1 if the system does not tell."""
    return linux.sched_getcpu() if is_linux(config.target) else -1


def leave_cpu(cpu: i32) -> None:
    if is_linux(config.target):
        linux.leave_cpu(cpu)


def stack_end() -> Ptr[u8]:
    """The lowest address of this thread's stack, or null if the system does not tell."""
    if is_linux(config.target):
        return linux.stack_end(pthread_self())
    return darwin.stack_end(pthread_self()) if config.target.system == "darwin" else NULL
