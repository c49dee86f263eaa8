"""What the exported functions of a built library need, and the C functions on its handles."""

from typing import cast

from rt_types.abi import runtime_structs
from rt_types.abi.runtime_structs import Cell, Context, Failure, XlaContext
from rt_types.native import dsl, libc
from rt_types.native.context import fail, has_failed, message, new_message
from rt_types.native.dsl import NULL, Ptr, VoidPtr, ref, u8, usize
from rt_types.native.memory import adopt, close, release
from rt_types.native.system.threads import sched_yield
from rt_types.native.tasks import block, drop, follow, fulfil, promise, retain

LONGEST_REPORT_BYTES = 4096
STANDARD_ERROR = 2


@dsl.inline
def abort_unless(context: Context, has_succeeded: bool) -> None:
    if not has_succeeded:
        report(context)
        libc.abort()


@dsl.cold
def report(failure: Failure) -> None:
    """Write the failure to standard error, as one line."""
    line = dsl.stack_array(u8, LONGEST_REPORT_BYTES)
    length = min(message(failure, line, LONGEST_REPORT_BYTES), LONGEST_REPORT_BYTES - 1)
    line[length] = ord("\n")
    libc.write(STANDARD_ERROR, line, usize(length + 1))


def duplicate(original: VoidPtr, size_bytes: int) -> VoidPtr:
    """A copy for the caller to free."""
    copy = libc.allocate(size_bytes)
    if not copy:
        libc.abort()
    dsl.move_bytes(copy, original, size_bytes)
    return copy


def bare(context: Context, allocated: VoidPtr, aligned: VoidPtr, size_bytes: int) -> VoidPtr:
    """The one pointer of a result under `bare-ptr`, which the caller both reads and frees.

    Where the elements do not start the allocation, as in a global, that takes a copy.
    """
    if allocated is not aligned:
        return duplicate(aligned, size_bytes)
    release(context, allocated)
    return allocated


# The xla convention


@dsl.inline
def tell_outcome(context: Context, theirs: XlaContext, has_succeeded: bool) -> None:
    theirs.message = NULL if has_succeeded else new_message(context)
    theirs.failed = not has_succeeded


@dsl.inline
def hear_outcome(context: Context, theirs: XlaContext) -> bool:
    """Whether a call has succeeded. If not, its message becomes our cause, and ours to free."""
    if not theirs.failed:
        return True
    context.cause = cast(str, theirs.message) if adopt(context, theirs.message) else NULL
    return False


@dsl.inline
def has_size(context: Context, slot: int, given: int, stated: int) -> bool:
    if given != stated:
        format = "args[%lld] points to the size %lld, but the type has %lld"
        fail(context, format, slot, given, stated, 0)
    return given == stated


# The status convention


@dsl.inline
def tell_status(context: Context, message: Ptr[Ptr[u8]], has_succeeded: bool) -> None:
    if message:
        message[0] = NULL if has_succeeded else new_message(context)


@dsl.inline
def hear_status(context: Context, status: int, message: Ptr[Ptr[u8]]) -> bool:
    """As `hear_outcome`."""
    if status:
        context.cause = cast(str, message[0]) if adopt(context, message[0]) else NULL
    return not status


@dsl.symbol("rt_free")
def free_result(memory: VoidPtr) -> None:
    """A host may have another allocator than the library, as on Windows."""
    libc.free(memory)


# Tasks


def drain(context: Context) -> None:
    """Close a context, and wait until every task of its call has ended."""
    call = context.call
    ended = promise(0) if call else NULL
    if ended:
        call.host, call.key = hear_end, ended
        retain(ended)
    while call and not ended and dsl.atomic_load(ref(call.contexts), "acquire") > 1:
        sched_yield()  # There is no memory for a promise.
    close(context)
    if ended:
        block(ended)
        drop(ended)


def hear_end(ended: Cell, event: int, failure: Failure, data: VoidPtr) -> bool:
    """A call without Python has no event but its end."""
    fulfil(ended, NULL)
    return True


def release_later(context: Context, handle: Cell, depth: int) -> None:
    """Make the caller the owner of the memref within `handle` and `depth` more async values."""
    if not follow(context, handle, release_content, cast(VoidPtr, depth)):
        release_content(context, handle, cast(VoidPtr, depth))


def release_content(context: Context, handle: Cell, depth: VoidPtr) -> None:
    content = async_content(handle)  # A handle, or the `allocated` pointer of a descriptor.
    if content and depth:
        release_later(context, content[0], cast(int, depth) - 1)
    elif content:
        release(context, content[0])


@dsl.symbol("rt_async_wait")
def async_wait(handle: Cell) -> bool:
    block(handle)
    return not has_failed(handle.task)


@dsl.symbol("rt_async_content")
def async_content(handle: Cell) -> Ptr[VoidPtr]:
    content = cast(Ptr[u8], handle) + runtime_structs.PAYLOAD_OFFSET_BYTES
    return cast(Ptr[VoidPtr], content) if async_wait(handle) else NULL


@dsl.symbol("rt_async_message")
def async_message(handle: Cell) -> Ptr[u8]:
    return NULL if async_wait(handle) else new_message(handle.task)


@dsl.symbol("rt_async_drop")
def async_drop(handle: Cell) -> None:
    drop(handle)
