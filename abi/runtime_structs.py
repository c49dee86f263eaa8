"""The runtime's structs. Headers, native handlers and built libraries rely on their layouts."""

from collections.abc import Callable
from typing import Annotated

from rt_types.abi.native_types import Array, Inline, Ptr, Struct, VoidPtr, i32, struct_storage, u8
from rt_types.abi.targets import TARGETS


class Failure(Struct):
    format: str
    """The printf format of the message, or null if nothing has failed."""
    numbers: Annotated[Ptr[int], Array(4)]
    cause: str
    """What the last custom call said of its failure, or null. `rt_set_error` writes it."""


class Heap(Struct):
    """The allocations that a call owns. An odd entry is the address after memory that the host owns."""

    entries: Ptr[Ptr[u8]]
    length: int
    capacity: int
    guess: int
    """The position after that of the last removal."""


Host = Callable[[VoidPtr, int, Failure, VoidPtr], bool]
"""`host(key, event, failure, data)`, which any thread may call.

An event from 0 up runs that handler on the record at `data`, and returns whether it succeeded.
"""
FREED = -1
"""The kernel has freed `data`, whose memory the host owns."""
READY = -2
"""The async value that is watched under the mark `data` is ready."""
ENDED = -3
"""The last event of a call. `failure` is the call's first."""
IS_FORGOTTEN = -4
"""Asks whether the host has no view left of `data`, which a handler has seen."""


class Call(Struct):
    """What the contexts of one call share, if it has tasks or Python handlers."""

    heap: Inline[Heap]
    heap_lock: i32
    contexts: i32
    host: Host
    key: VoidPtr
    failure: Inline[Failure]
    """That of the first context to be closed with one."""


class Context(Failure):
    """What every function of a kernel gets."""

    heap: Inline[Heap]
    """It is unused once there is a `call`."""
    stack_limit: Ptr[u8]
    """The lowest stack address that is known to be safe."""
    call: Call
    depth: int
    """How many of the tasks around this one were started at once."""


class Task(Context):
    """The header of a task's allocation. A cell for each result follows, and then its frame."""

    waiter_count: int
    """How many have waited for it. If the task stands for a blocked thread, whether that is woken."""
    references: int
    """One for each handle, and one while it runs."""
    unfinished: int
    """How many things must still happen before it is ready."""
    first_waiter: "Task"
    next: "Task"
    """In the queue, or among the waiters of another task."""
    code: Callable[["Task"], "Cell"]
    """It returns what it waits for, or null at its end. A group or a promise has no code."""
    nested_handles: int
    """How many of its first cells hold handles."""
    missing_members: int
    """Of a group, how many members are still to come."""


class Cell(Struct):
    """A token, an async value or a group is the address of a cell, and is called a handle."""

    task: Task
    content: Annotated[Ptr[int], Array(0)]
    """It starts at `PAYLOAD_OFFSET_BYTES` on every target."""


class XlaContext(Struct):
    """What a caller sets up under the `xla` convention."""

    results: VoidPtr
    message: Ptr[u8]
    """That of the failure, which the caller frees, or null."""
    failed: u8


# The lowering reserves the same space on every target: what 64-bit pointers need.
_WIDEST = TARGETS[0]
CONTEXT_BYTES = struct_storage(Context, _WIDEST).size_bytes
TASK_BYTES = struct_storage(Task, _WIDEST).size_bytes
PAYLOAD_OFFSET_BYTES = struct_storage(Cell, _WIDEST).offsets_bytes["content"]
