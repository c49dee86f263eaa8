"""The reference-counted buffers of tensors.

The `allocated` pointer of a buffer that we own points to its header. That of a borrowed one, such
as an argument, is made odd: nobody counts, writes or frees it.
"""

from typing import cast

from rt_types.abi.descriptor import GLOBAL_MARK
from rt_types.abi.runtime_structs import IS_FORGOTTEN, Context
from rt_types.native import dsl
from rt_types.native.context import call_host
from rt_types.native.dsl import Ptr, Struct, VoidPtr, config, ref, u8, u64
from rt_types.native.memory import free

IS_SEEN, REFERENCE = 1, 2


class Header(Struct):
    count: int
    """`REFERENCE` for each reference, and `IS_SEEN` if a handler has seen the buffer."""
    elements: Ptr[u8]
    """Their allocation, which is mostly that of this header."""


@dsl.macro
def _spare_bits() -> int:
    """A 64-bit address has a bit to spare, so there even an odd one can be restored."""
    return int(config.target.pointer_bytes == 8)


@dsl.macro
def _add_to_count(header: Header, step: int) -> int:
    """Returns what the count was."""
    if config.is_shared:
        return dsl.atomic_update(ref(header.count), "add", step, "acq_rel")
    before = header.count
    header.count = before + step
    return before


@dsl.inline
def own_buffer(header: Header, elements: Ptr[u8]) -> None:
    header.count, header.elements = REFERENCE, elements


@dsl.inline
def is_counted(allocated: Header) -> bool:
    return not cast(int, allocated) & 1


@dsl.inline
def borrow_buffer(allocated: VoidPtr) -> Header:
    return cast(Header, cast(int, allocated) << _spare_bits() | 1)


def lend_buffer(allocated: Header, may_be_kept: bool) -> VoidPtr:
    """The `allocated` pointer that external code knows."""
    if is_counted(allocated):
        dsl.atomic_update(ref(allocated.count), "or", IS_SEEN * may_be_kept, "monotonic")
        return allocated.elements
    address = (cast(u64, allocated) - 1) >> _spare_bits()
    is_global = address == (GLOBAL_MARK if _spare_bits() else GLOBAL_MARK - 1)
    return cast(VoidPtr, GLOBAL_MARK if is_global else address)


def retain_buffer(allocated: Header) -> None:
    if is_counted(allocated):
        _add_to_count(allocated, REFERENCE)


@dsl.noinline
def release_buffer(context: Context, allocated: Header) -> None:
    if is_counted(allocated) and _add_to_count(allocated, -REFERENCE) < 2 * REFERENCE:
        header, elements = cast(Ptr[u8], allocated), allocated.elements
        free(context, elements)
        if elements is not header:
            free(context, header)


def is_unique(context: Context, allocated: Header) -> bool:
    """Whether the caller holds the only reference, so that nobody can observe a write."""
    if not is_counted(allocated):
        return False
    count = dsl.atomic_load(ref(allocated.count), "acquire")
    if count != REFERENCE + IS_SEEN:
        return count == REFERENCE
    if config.is_shared and not call_host(context, IS_FORGOTTEN, allocated.elements):
        return False
    allocated.count = REFERENCE
    return True
