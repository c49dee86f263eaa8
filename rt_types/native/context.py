"""The context of a call: its failure, its stack, and its host."""

from typing import cast

from rt_types.abi.runtime_structs import Call, Context, Failure
from rt_types.native import dsl, libc
from rt_types.native.dsl import NULL, Ptr, VoidPtr, config, i32, u8, usize
from rt_types.native.system.threads import stack_end

TRUSTED_STACK_BYTES = 32 << 10
"""Finding the end of the stack is slow, so a recursion takes this much on trust."""
STACK_MARGIN_BYTES = 256 << 10
"""What is kept for the calls between two checks of the stack."""


@dsl.inline
def open(context: Context) -> None:
    dsl.fill_bytes(context, 0, dsl.size_of(Context))


@dsl.attributes("cold")
def fail(failure: Failure, format: str, a: int, b: int, c: int, d: int) -> None:
    """Only whoever reports the failure pays for the formatting."""
    failure.format = format
    for position, number in enumerate((a, b, c, d)):
        failure.numbers[position] = number


def has_failed(failure: Failure) -> bool:
    return bool(failure.format)


def set_cause(failure: Failure, text: str) -> None:
    """Say why a custom call failed, or with null that it did not. The text must outlive the call."""
    failure.cause = text


def cause(failure: Failure) -> str:
    return failure.cause


@dsl.cold
def message(failure: Failure, buffer: Ptr[u8], capacity: usize) -> i32:
    """Write the message and its cause as `snprintf` would, and return the whole length."""
    numbers = [failure.numbers[position] for position in range(4)]
    length = libc.snprintf(buffer, capacity, failure.format, *numbers)
    if not failure.cause:
        return length
    room = capacity - min(usize(length), capacity)
    return length + libc.snprintf(buffer + length, room, ": %s", failure.cause)


@dsl.cold
def new_message(failure: Failure) -> Ptr[u8]:
    """The whole message, for the caller to free. It is null if there is no memory for it."""
    size_bytes = int(message(failure, NULL, 0)) + 1
    text: Ptr[u8] = libc.allocate(size_bytes)
    if text:
        message(failure, text, usize(size_bytes))
    return text


@dsl.extern
@dsl.symbol("llvm.stacksave.p0")
def stack_pointer() -> Ptr[u8]: ...


def has_stack(context: Context) -> bool:
    """Whether a recursive function may go deeper."""
    if not config.checks_stack:
        return True
    here = stack_pointer()
    if not context.stack_limit:
        context.stack_limit = here - TRUSTED_STACK_BYTES
    if context.stack_limit < here:
        return True
    end = stack_end()
    context.stack_limit = end + STACK_MARGIN_BYTES if end else cast(Ptr[u8], 1)
    return context.stack_limit < here


def tell_host(call: Call, event: int, failure: Failure, data: VoidPtr) -> bool:
    return call.host is not NULL and call.host(call.key, event, failure, data)


def call_host(context: Context, event: int, data: VoidPtr) -> bool:
    return tell_host(context.call, event, context, data)
