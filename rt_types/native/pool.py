"""The pool of workers, which run tasks and help with parallel loops.

One mutex guards the pool, and who waits for which task. A Python process has one pool, and so have
built libraries that are linked together: they share the globals, whose names and meanings are
therefore fixed.
"""

from collections.abc import Callable
from typing import cast

from rt_types.abi.runtime_structs import TASK_BYTES, Cell, Task
from rt_types.native import libc
from rt_types.native.dsl import (
    NULL,
    Globals,
    Inline,
    Ptr,
    Struct,
    VoidPtr,
    atomic_load,
    atomic_store,
    atomic_update,
    config,
    i32,
    inline,
    is_linked,
    isize,
    macro,
    noinline,
    ref,
    stack,
    stack_array,
    u8,
    usize,
)
from rt_types.native.memory import close
from rt_types.native.system import threads as system

SPINS = 100_000
"""To wake a thread takes as long as a short loop, so a thread polls this often before it sleeps.
It does not yield: beside another library's spinning thread, that would cost it a whole time slice."""

LoopBody = Callable[[VoidPtr, int], None]


class Loop(Struct):
    """A parallel loop, on the stack of the thread that runs it."""

    next_iteration: isize
    body: LoopBody
    data: VoidPtr
    count: int
    wanted: i32
    """How many more workers may join."""
    helpers: i32
    """How many are in it."""
    cpu: i32
    """That of the thread which runs it."""
    next: "Loop"


class pool(Globals):
    mutex: Inline[system.Mutex]
    has_work: Inline[system.Condition]
    has_finished: Inline[system.Condition]
    worker_key: system.Key
    """Its value is not null in a worker."""
    is_prepared: bool
    """Whether there is a `worker_key`."""
    has_fork_handler: bool
    first: Task
    last: Task
    """The queue of tasks that can run."""
    loops: Loop
    limit: i32
    """How many workers may run at once. It is 0 until one has started."""
    is_limit_final: i32
    """Loops may raise the limit, until the first task sets it."""
    threads: i32
    """The workers that are alive and not blocked."""
    idle: i32
    """Those that sleep, and that nobody has woken."""
    wakeups: i32
    demand: i32
    """The queued tasks and the wanted helpers, less the workers that are about to look for work."""
    task_hook: Callable[[], None]


@macro
def lock() -> None:
    system.pthread_mutex_lock(pool.mutex)


@macro
def unlock() -> None:
    system.pthread_mutex_unlock(pool.mutex)


# Workers


def is_worker() -> bool:
    return pool.is_prepared and system.pthread_getspecific(pool.worker_key) is not NULL


def start_for_tasks() -> bool:
    """Returns false if there can be no worker."""
    if atomic_load(ref(pool.is_limit_final), "acquire"):
        return True
    lock()
    is_started = set_limit(system.thread_limit())
    atomic_store(ref(pool.is_limit_final), is_started, "release")
    unlock()
    return is_started


@noinline
def set_limit(limit: i32) -> bool:
    """With the lock. It starts the first worker, and returns false if that fails."""
    if not pool.is_prepared:
        system.pthread_key_create(ref(pool.worker_key), NULL)
        pool.is_prepared = True
    if config.is_standalone and not pool.has_fork_handler:  # Python reports its forks itself.
        system.pthread_atfork(NULL, NULL, forget_workers)
        pool.has_fork_handler = True
    if not pool.limit and not add_worker():
        return False
    atomic_store(ref(pool.limit), limit, "release")
    return True


def forget_workers() -> None:
    """A forked child has no workers, and its parent's tasks and loops are not its own."""
    system.pthread_mutex_init(pool.mutex, NULL)
    system.pthread_cond_init(pool.has_work, NULL)
    system.pthread_cond_init(pool.has_finished, NULL)
    pool.first, pool.loops = NULL, NULL
    pool.limit = pool.is_limit_final = pool.threads = pool.idle = pool.wakeups = pool.demand = 0


@noinline
def add_worker() -> bool:
    thread = stack_array(usize)
    if system.pthread_create(thread, NULL, work, NULL):
        return False
    system.pthread_detach(thread[0])
    pool.threads += 1
    pool.demand -= 1
    return True


@noinline
def recruit() -> None:
    """With the lock: wake or start a worker, if some work has none on its way."""
    if pool.demand > 0 and pool.idle > 0:
        pool.idle -= 1
        pool.wakeups += 1
        pool.demand -= 1
        system.pthread_cond_signal(pool.has_work)
    elif pool.demand > 0 and pool.threads < pool.limit:
        add_worker()


def work(unused: VoidPtr) -> VoidPtr:
    """A worker. Whenever it looks for work, it has been counted against the demand."""
    lock()
    system.pthread_setspecific(pool.worker_key, ref(pool.worker_key))
    has_helped = False
    while pool.threads <= pool.limit:
        loop, task = pool.loops, pool.first
        while loop and not loop.wanted:
            loop = loop.next
        if loop:
            help_with(loop)
            has_helped = True
        elif task:
            pool.first = task.next
            unlock()
            run(task, -1)
            hook = atomic_load(ref(pool.task_hook), "acquire")
            if hook is not NULL:
                hook()
            lock()
        elif has_helped:  # Loops tend to follow each other.
            spin_while(ref(pool.demand), pool.demand)
            has_helped = False
        else:
            sleep()
    pool.threads -= 1
    pool.demand += 1
    recruit()
    unlock()
    return NULL


@noinline
def spin_while(counter: Ptr[i32], value: i32) -> None:
    """With the lock, which it releases meanwhile. It gives up after a short time."""
    unlock()
    for _ in range(SPINS):
        if atomic_load(counter, "monotonic") != value:
            break
    lock()


@macro
def sleep() -> None:
    pool.demand += 1
    pool.idle += 1
    while True:
        system.pthread_cond_wait(pool.has_work, pool.mutex)
        if pool.wakeups > 0:
            break
    pool.wakeups -= 1


def count_as_blocked(is_blocked: bool) -> None:
    """With the lock. Another worker takes the place of one that is blocked."""
    if is_worker():
        pool.threads += i32(-1 if is_blocked else 1)
    recruit()


# Parallel loops


def parallel_for(body: LoopBody, data: VoidPtr, count: int, thread_count: int) -> None:
    """Call `body(data, i)` for each `i` below `count`, on at most `thread_count` threads.

    The caller works too, and does all if no worker is free, so loops may be nested and run in
    tasks. In a Python process this is an import, whose address `runtime/jit/support.py` gives.
    """
    helpers = min(count, thread_count) - 1
    if not config.target.has_threads or helpers <= 0:
        for iteration in range(count):
            body(data, iteration)
        return
    loop = stack(Loop)
    loop.body, loop.data, loop.count, loop.next_iteration = body, data, count, 0
    if config.is_standalone and not config.is_shared:
        run_on_new_threads(loop, helpers)
    else:
        run_on_pool(loop, i32(helpers))


@noinline
def iterate(loop: Loop) -> VoidPtr:
    while True:
        iteration = atomic_update(ref(loop.next_iteration), "add", 1, "monotonic")
        if iteration >= loop.count:
            return NULL
        loop.body(loop.data, iteration)


def run_on_new_threads(loop: Loop, helpers: int) -> None:
    """A library without tasks keeps no worker, so it can be unloaded, and needs no `-pthread`."""
    started, handles = 0, stack_array(usize, helpers)
    if is_linked(system.optional_create) and is_linked(system.optional_join):
        while started < helpers and not system.optional_create(
            handles + started, NULL, iterate, loop
        ):
            started += 1
    iterate(loop)
    for position in range(started):
        system.optional_join(handles[position], NULL)


def run_on_pool(loop: Loop, helpers: i32) -> None:
    lock()
    if not pool.is_limit_final and pool.limit < helpers:
        set_limit(max(helpers, system.thread_limit()))
    loop.wanted, loop.helpers, loop.next = helpers, 0, pool.loops
    pool.loops, loop.cpu, demand = loop, system.present_cpu(), pool.demand
    for _ in range(helpers):
        pool.demand += 1
        recruit()
    has_woken = pool.demand < demand + helpers
    unlock()
    if has_woken:
        system.sched_yield()
    iterate(loop)
    lock()
    link = ref(pool.loops)
    while link[0] is not loop:
        link = ref(link[0].next)
    link[0] = loop.next
    pool.demand -= loop.wanted
    if loop.helpers:
        spin_while(ref(loop.helpers), loop.helpers)
    while loop.helpers:
        system.pthread_cond_wait(pool.has_finished, pool.mutex)
    unlock()


@macro
def help_with(loop: Loop) -> None:
    """If no CPU is idle, as while another library's threads spin, Linux wakes a worker on its waker's.
    The waker yields once, so that the worker can move away."""
    loop.wanted -= 1
    loop.helpers += 1
    unlock()
    system.leave_cpu(loop.cpu)
    iterate(loop)
    lock()
    pool.demand -= 1
    loop.helpers -= 1
    if not loop.helpers:
        system.pthread_cond_broadcast(pool.has_finished)


# Scheduling tasks


@noinline
def enqueue(task: Task) -> None:
    """With the lock. What a worker queues goes first, so a tree of tasks is walked depth first."""
    if not pool.first:
        task.next, pool.first, pool.last = NULL, task, task
    elif is_worker():
        task.next, pool.first = pool.first, task
    else:
        task.next, pool.last.next = NULL, task
        pool.last = task
    pool.demand += 1
    recruit()


@noinline
def run(task: Task, demand: i32) -> None:
    """Run a task until it ends or has to wait.

    A worker gives -1 for `demand`: it looks for work next, so the first task that this one wakes
    needs no other thread.
    """
    task.stack_limit = NULL  # It was on another thread's stack.
    awaited = task.code(task)
    while awaited:
        lock()
        if subscribe(task, awaited.task):
            pool.demand += demand
            unlock()
            return
        unlock()
        awaited = task.code(task)
    close(task)
    lock()
    pool.demand += demand
    settle(task)
    unlock()
    drop_task(task)


@noinline
def subscribe(waiter: Task, task: Task) -> bool:
    """With the lock: make `waiter` wait for `task`. Returns false if that is ready."""
    task.waiter_count += 1
    seal_if_abandoned(task)
    if not task.unfinished:
        return False
    waiter.next, task.first_waiter = task.first_waiter, waiter
    return True


@noinline
def settle(task: Task) -> None:
    """With the lock: one thing less must happen. After the last, all who wait for `task` go on."""
    task.unfinished -= 1
    while not task.unfinished and task.first_waiter:
        waiter = task.first_waiter
        task.first_waiter = waiter.next
        if waiter.code is not NULL:
            enqueue(waiter)
        else:
            waiter.waiter_count = 1
            system.pthread_cond_broadcast(pool.has_finished)


def seal_if_abandoned(task: Task) -> None:
    """With the lock. If its waiters hold all the handles of a group, no more members can come."""
    if task.missing_members and atomic_load(ref(task.references), "monotonic") == task.waiter_count:
        atomic_store(ref(task.missing_members), 0, "monotonic")
        settle(task)


@inline
def words_of(task: Task) -> Ptr[int]:
    """What follows the header."""
    return cast(Ptr[int], cast(Ptr[u8], task) + TASK_BYTES)


@noinline
def drop_task(task: Task) -> None:
    is_open_group = atomic_load(ref(task.missing_members), "monotonic") != 0
    if is_open_group:
        lock()
    is_awaited = is_open_group and task.first_waiter is not NULL
    references = atomic_update(ref(task.references), "sub", 1, "acq_rel")
    if is_awaited:
        seal_if_abandoned(task)
    if is_open_group:
        unlock()
    if references == 1:
        for cell in range(task.nested_handles):
            nested = cast(Ptr[Cell], words_of(task) + 2 * cell + 1)[0]
            if nested:
                drop_task(nested.task)
        libc.free(task)
