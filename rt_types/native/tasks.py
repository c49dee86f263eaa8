"""Tasks, groups and promises, as kernels and the host use them. `pool.py` schedules them."""

from collections.abc import Callable
from typing import cast

from rt_types.abi import runtime_structs
from rt_types.abi.runtime_structs import TASK_BYTES, Cell, Context, Failure, Task
from rt_types.native import dsl, libc
from rt_types.native import pool as scheduler
from rt_types.native.context import fail, has_failed, tell_host
from rt_types.native.dsl import NULL, Ptr, Struct, VoidPtr, ref, u8, usize
from rt_types.native.memory import join_call, multiply_add, open_call
from rt_types.native.parallel import split_loops
from rt_types.native.pool import lock, pool, unlock, words_of
from rt_types.native.system.threads import pthread_cond_wait, thread_limit

MAX_DEPTH = 1_000_000
DEPTH_PER_STACK = 64
"""Of a recursion of tasks that start at once, each 64th is queued, so that the stack stays short."""

Continuation = Callable[[Task, Cell, VoidPtr], None]


class Follower(Struct):
    """The frame of a task that waits for a handle, and then calls `action(task, handle, data)`."""

    handle: Cell
    action: Continuation
    data: VoidPtr


def blank_task(size_bytes: int, unfinished: int) -> Task:
    task: Task = libc.calloc(1, usize(size_bytes))
    if task:
        task.unfinished = unfinished
    return task


@dsl.noinline
def new_task(
    context: Context,
    code: Callable[[Task], Cell],
    size_bytes: int,
    nested_handles: int,
    at_once: bool,
) -> Task:
    """A task of the same call, to be launched. It is null without the memory or a thread for it."""
    depth = context.depth + 1 if at_once else 0
    if not scheduler.start_for_tasks() or depth >= MAX_DEPTH:
        return NULL
    if not context.call and not open_call(context, NULL, NULL):
        return NULL
    task = blank_task(size_bytes, 1)
    if task:
        join_call(task, context.call)
        task.depth, task.references, task.code, task.nested_handles = depth, 1, code, nested_handles
    return task


def handle(task: Task, offset_bytes: int) -> Cell:
    """A new reference to a cell of a task that nobody else sees yet. Null gives null."""
    if not task:
        return NULL
    cell = cast(Cell, cast(Ptr[u8], task) + offset_bytes)
    cell.task = task
    task.references += 1
    return cell


def launch(task: Task) -> None:
    """A task that is to start at once runs on this thread, as far as its first wait."""
    if task.depth % DEPTH_PER_STACK:
        scheduler.run(task, 0)
    else:
        lock()
        scheduler.enqueue(task)
        unlock()


@dsl.noinline
def block(handle: Cell) -> None:
    """Wait where the code cannot be suspended. A task without code stands for this thread."""
    thread = dsl.stack(Task)
    dsl.fill_bytes(thread, 0, dsl.size_of(Task))
    lock()
    if scheduler.subscribe(thread, handle.task):
        scheduler.count_as_blocked(True)
        while not thread.waiter_count:
            pthread_cond_wait(pool.has_finished, pool.mutex)
        scheduler.count_as_blocked(False)
    unlock()


def inherit(context: Context, handle: Cell) -> bool:
    """Whether a handle that is ready has succeeded. If not, its failure becomes the context's."""
    if not has_failed(handle.task):
        return True
    dsl.move_bytes(context, handle.task, dsl.size_of(Failure))
    return False


def retain(handle: Cell) -> None:
    """Like `drop`, this takes null, which a function that has failed returns."""
    if handle:
        dsl.atomic_update(ref(handle.task.references), "add", 1, "monotonic")


def drop(handle: Cell) -> None:
    if handle:
        scheduler.drop_task(handle.task)


@dsl.noinline
def follow(context: Context, handle: Cell, action: Continuation, data: VoidPtr) -> bool:
    """Call `action` once `handle` is ready. Returns false if no task can be made for that."""
    task = new_task(context, run_follower, TASK_BYTES + dsl.size_of(Follower), 0, False)
    if not task:
        return False
    retain(handle)
    follower = cast(Follower, words_of(task))
    follower.handle, follower.action, follower.data = handle, action, data
    lock()
    must_wait = scheduler.subscribe(task, handle.task)
    unlock()
    if not must_wait:
        scheduler.run(task, 0)
    return True


def run_follower(task: Task) -> Cell:
    follower = cast(Follower, words_of(task))
    follower.action(task, follower.handle, follower.data)
    drop(follower.handle)
    return NULL


# Groups


def lone_handle(content_bytes: int, unfinished: int) -> Cell:
    """The one handle of a task without code, or null."""
    size_bytes = multiply_add(content_bytes, 1, TASK_BYTES + runtime_structs.PAYLOAD_OFFSET_BYTES)
    return handle(blank_task(size_bytes, unfinished), TASK_BYTES)


def new_group(size: int) -> Cell:
    """It is ready once `size` members have joined, and all have finished. Its content counts them."""
    group = lone_handle(dsl.size_of(int), size > 0)
    if group:
        group.task.missing_members = max(size, 0)
    return group


def add_to_group(context: Context, member: Cell, group: Cell) -> int:
    """Returns how many members came before, or -1 if there is no memory."""
    task = group.task
    retain(group)
    lock()
    rank, missing = words_of(task)[1], task.missing_members
    words_of(task)[1] = rank + 1
    dsl.atomic_store(ref(task.missing_members), max(missing - 1, 0), "monotonic")
    task.unfinished += missing != 1  # The last expected member takes the place of the expectation.
    unlock()
    if follow(context, member, leave_group, group):
        return rank
    fulfil(group, "out of memory")
    return -1


def leave_group(follower: Task, member: Cell, group: Cell) -> None:
    """A group keeps the first failure among its members."""
    lock()
    if not has_failed(group.task):
        inherit(group.task, member)
    scheduler.settle(group.task)
    unlock()
    drop(group)


# The host's side


def promise(content_bytes: int) -> Cell:
    """A token or a value that the host will give, or null. The host holds one reference."""
    return lone_handle(content_bytes, 1)


@dsl.noinline
def fulfil(handle: Cell, cause: str) -> None:
    """Make a promise ready once its content is written, or with a cause fail it; and drop it."""
    lock()
    if cause:
        fail(handle.task, "an async value has failed", 0, 0, 0, 0)
        handle.task.cause = cause
    scheduler.settle(handle.task)
    unlock()
    drop(handle)


def watch(context: Context, handle: Cell, mark: VoidPtr) -> bool:
    """Tell the host when `handle` is ready: on this thread if it is now, and before the call ends."""
    return follow(context, handle, report_ready, mark)


def report_ready(follower: Task, handle: Cell, mark: VoidPtr) -> None:
    inherit(follower, handle)
    tell_host(follower.call, runtime_structs.READY, follower, mark)


def stand_aside(is_blocked: bool) -> None:
    """Say that this thread is about to wait in the host, or has finished waiting."""
    lock()
    scheduler.count_as_blocked(is_blocked)
    unlock()


def after_each_task(hook: Callable[[], None]) -> None:
    """Have each worker call `hook`, without the lock, whenever its task ends or is suspended."""
    dsl.atomic_store(ref(pool.task_hook), hook, "release")


EXPORTS = (
    *(add_to_group, block, drop, handle, inherit, launch, new_group, new_task, retain),
    *(after_each_task, fulfil, promise, stand_aside, watch),
    *(scheduler.forget_workers, scheduler.parallel_for, split_loops, thread_limit),
)
