"""Atomic access to 1, 2, 4 or 8 bytes, as a zero-extended number. Callers give a constant size."""

from typing import cast

from rt_types.native import dsl
from rt_types.native.dsl import Ptr, VoidPtr, u8, u16, u32


@dsl.inline
@dsl.symbol("rt.atomic_load")
def load(address: VoidPtr, size_bytes: int) -> int:
    if size_bytes == 1:
        return dsl.atomic_load(cast(Ptr[u8], address), "monotonic")
    if size_bytes == 2:
        return dsl.atomic_load(cast(Ptr[u16], address), "monotonic")
    if size_bytes == 4:
        return dsl.atomic_load(cast(Ptr[u32], address), "monotonic")
    return dsl.atomic_load(cast(Ptr[int], address), "monotonic")


@dsl.inline
def compare_exchange(address: VoidPtr, size_bytes: int, old: int, new: int) -> int:
    """Store `new` if `old` is there, and return what was there."""
    if size_bytes == 1:
        return dsl.atomic_compare_exchange(cast(Ptr[u8], address), u8(old), u8(new), "acq_rel")
    if size_bytes == 2:
        return dsl.atomic_compare_exchange(cast(Ptr[u16], address), u16(old), u16(new), "acq_rel")
    if size_bytes == 4:
        return dsl.atomic_compare_exchange(cast(Ptr[u32], address), u32(old), u32(new), "acq_rel")
    return dsl.atomic_compare_exchange(cast(Ptr[int], address), old, new, "acq_rel")


@dsl.inline
def store_bits(address: Ptr[u8], mask: int, bits: int) -> None:
    """Set the bits of a byte that `mask` selects, and lose no other thread's store to the rest."""
    old = dsl.atomic_load(address, "monotonic")
    while True:
        found = dsl.atomic_compare_exchange(address, old, old & u8(~mask) | u8(bits), "acq_rel")
        if found == old:
            return
        old = found
