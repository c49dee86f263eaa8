"""The memory of a call. It is plain `malloc` memory, of which the context keeps a list.

Only a shared context, whose call has tasks or Python handlers, pays for a lock.
"""

from typing import cast

from rt_types.abi.runtime_structs import ENDED, FREED, Call, Context, Heap, Host
from rt_types.native import dsl, libc
from rt_types.native.context import call_host, has_failed, tell_host
from rt_types.native.dsl import NULL, Ptr, VoidPtr, config, ref, u8, u64, usize
from rt_types.native.system.threads import sched_yield


@dsl.inline
def multiply_add(a: int, b: int, c: int) -> int:
    """`a * b + c` on unsigned numbers, which saturates.

    No allocation of the largest size succeeds, so a size is computed without a check at each step.
    """
    product = dsl.select(dsl.overflows("mul", u64(a), u64(b)), -1, a * b)
    return dsl.llvm("uadd.sat", product, c)


@dsl.inline
def align(memory: Ptr[u8], align_bytes: int) -> Ptr[u8]:
    """The first multiple of a power of two at or after `memory`."""
    return memory + (-cast(int, memory) & align_bytes - 1)


@dsl.inline
def move(to: VoidPtr, source: VoidPtr, size_bytes: int) -> None:
    dsl.move_bytes(to, source, size_bytes)


@dsl.noinline
def copy_words(to: Ptr[int], source: Ptr[int], count: int) -> None:
    """`move`, as a call that LLVM cannot expand."""
    move(to, source, count * dsl.size_of(int))


@dsl.inline
def zero(memory: VoidPtr, size_bytes: int) -> None:
    dsl.fill_bytes(memory, 0, size_bytes)


@dsl.inline
@dsl.symbol("rt.prefetch")
def prefetch_ahead(address: Ptr[u8], ahead_bytes: int) -> None:
    dsl.prefetch(address + ahead_bytes)


# The list of allocations


def lock_heap(context: Context) -> Heap:
    """The lock is held for a few instructions, so it spins."""
    if not config.is_shared or not context.call:
        return context.heap
    while dsl.atomic_update(ref(context.call.heap_lock), "xchg", 1, "acquire"):
        sched_yield()
    return context.call.heap


def unlock_heap(context: Context) -> None:
    if config.is_shared and context.call:
        dsl.atomic_store(ref(context.call.heap_lock), 0, "release")


@dsl.macro
def _memory_of(entry: Ptr[u8]) -> Ptr[u8]:
    return entry - (cast(int, entry) & 1)


def append_entry(heap: Heap, entry: Ptr[u8]) -> bool:
    """Returns false if the list cannot grow."""
    if heap.length == heap.capacity:
        capacity = 2 * heap.capacity + 8
        entries = libc.realloc(heap.entries, usize(capacity * dsl.size_of(VoidPtr)))
        if not entries:
            return False
        heap.entries, heap.capacity = entries, capacity
    heap.entries[heap.length] = entry
    heap.length += 1
    return True


def remove_entry(heap: Heap, memory: Ptr[u8]) -> Ptr[u8]:
    """Returns the entry, or null.

    The search starts at the newest, unless memory is being freed in the order of its allocation, as
    the tasks of a queue do.
    """
    if not memory:
        return NULL
    entries, length, guess = heap.entries, heap.length, heap.guess
    is_in_order = guess < length and _memory_of(entries[guess]) is memory
    for position in range(guess if is_in_order else length - 1, -1, -1):
        entry = entries[position]
        if _memory_of(entry) is memory:
            entries[position] = entries[length - 1]
            heap.length, heap.guess = length - 1, position + 1
            return entry
    return NULL


def record(context: Context, entry: Ptr[u8]) -> bool:
    is_recorded = append_entry(lock_heap(context), entry)
    unlock_heap(context)
    return is_recorded


def take(context: Context, memory: Ptr[u8]) -> Ptr[u8]:
    entry = remove_entry(lock_heap(context), memory)
    unlock_heap(context)
    return entry


# What kernels call


@dsl.attributes("noinline noalias")
def alloc(context: Context, size_bytes: int, slack_bytes: int) -> VoidPtr:
    """Memory that the context owns, or null."""
    memory = libc.allocate(dsl.llvm("uadd.sat", size_bytes, slack_bytes))
    if memory and not record(context, memory):
        libc.free(memory)
        return NULL
    return memory


@dsl.noinline
def free(context: Context, memory: Ptr[u8]) -> None:
    """Memory that the context does not own, such as an argument's, is left alone."""
    entry = take(context, memory)
    if entry is memory:
        libc.free(memory)
    elif config.is_shared and entry:
        call_host(context, FREED, memory)


def release(context: Context, memory: Ptr[u8]) -> bool:
    """Give up the ownership of `memory`, and tell whether the context had it."""
    return take(context, memory) is not NULL


@dsl.noinline
def adopt(context: Context, memory: Ptr[u8]) -> bool:
    """Take over memory that external code allocated, unless it is null or owned already."""
    if not memory or record(context, take(context, memory) or memory):
        return True
    libc.free(memory)
    return False


@dsl.noinline
def is_listed(table: Ptr[VoidPtr], count: int, memory: VoidPtr) -> bool:
    """Whether `memory` is one of the first pointers of a table. Null never is."""
    for position in range(count if memory else 0):
        if table[position] is memory:
            return True
    return False


def borrow(context: Context, memory: Ptr[u8]) -> bool:
    """List an even address as the host's, so that the host hears when the kernel frees it."""
    return record(context, memory + 1)


def share(context: Context, memory: Ptr[u8]) -> bool:
    """Make the host the owner of an allocation. Returns whether it was the call's until now."""
    heap = lock_heap(context)
    entry = remove_entry(heap, memory)
    if entry:
        append_entry(heap, memory + 1)
    unlock_heap(context)
    return entry is not NULL and entry is memory


# The beginning and the end of a call


def open_call(context: Context, host: Host, key: VoidPtr) -> bool:
    """Move the heap of a context into a new call. Returns false if there is no memory for one."""
    call: Call = libc.calloc(1, dsl.size_of(Call))
    if not call:
        return False
    call.heap, call.contexts, call.host, call.key = context.heap, 1, host, key
    context.call = call
    return True


def join_call(fresh: Context, call: Call) -> None:
    dsl.atomic_update(ref(call.contexts), "add", 1, "monotonic")
    fresh.call = call


@dsl.noinline
def free_all(entries: Ptr[Ptr[u8]], length: int) -> None:
    for position in range(length):
        if not cast(int, entries[position]) & 1:
            libc.free(entries[position])
    libc.free(entries)


@dsl.macro
def _sweep(heap: Heap) -> None:
    if heap.entries:
        free_all(heap.entries, heap.length)


@dsl.inline
def close(context: Context) -> None:
    """The last context of a call frees all that the call still owns."""
    if config.is_shared and context.call:
        leave_call(context, context.call)
    else:
        _sweep(context.heap)


@dsl.noinline
def leave_call(context: Context, call: Call) -> None:
    if has_failed(context):
        lock_heap(context)
        if not has_failed(call.failure):
            call.failure = context
        unlock_heap(context)
    if dsl.atomic_update(ref(call.contexts), "sub", 1, "acq_rel") == 1:
        _sweep(call.heap)
        tell_host(call, ENDED, call.failure, NULL)
        libc.free(call)
