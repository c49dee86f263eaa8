"""Who keeps alive the memory that a call with callbacks and Python both see."""

import threading
from collections.abc import Callable

import numpy as np

from rt_types.abi.descriptor import GLOBAL_MARK
from rt_types.abi.packing import stored
from rt_types.abi.packing.stored import ArrayOrBuffer, NDArray
from rt_types.errors import KernelError
from rt_types.runtime.buffers import Span
from rt_types.runtime.call.borrowing import Borrowed
from rt_types.runtime.call.codecs import Codec, MemRefCodec, memory_of
from rt_types.runtime.callbacks.bridge import Bridge
from rt_types.runtime.callbacks.escape_check import others

_VIEWS = (np.ndarray, Span)


class Owner:
    """The base of each array that views such memory. It is no buffer, so no view of it can be made
    writable."""

    __slots__ = ("descriptor", "held", "is_copy", "is_writable")

    def __init__(self, held: object, is_writable: bool, is_copy: bool = False) -> None:
        self.held = held
        self.is_writable = is_writable
        self.is_copy = is_copy
        """Whether it stands in for an argument, so that a result which views it is a snapshot."""
        self.descriptor: object = None
        """What an unranked memref of this memory points to."""

    @staticmethod
    def of(value: ArrayOrBuffer, is_writable: bool) -> "Owner":
        """A view that comes back is traced to its memory, or a loop would build a chain of them."""
        base: object = (memory := stored.memory_of(value))
        while isinstance(base, _VIEWS):
            base = base.base
        if isinstance(base, Owner):
            return Owner(base.held, is_writable, base.is_copy)
        # A view of our own stays as it is, and keeps the user from resizing the array.
        return Owner(memory.view(), is_writable)


class Owners:
    """Those of one call, by the `allocated` pointer of the memrefs that view their memory."""

    def __init__(
        self,
        bridge: Bridge,
        code: object,
        is_variable: Callable[[int], bool],
        view: Callable[..., NDArray],
    ) -> None:
        self.bridge = bridge
        self._code = code
        self._view = view
        self._is_variable = is_variable
        self._known: dict[int, Owner] = {}
        self._sharing = threading.Lock()

    def borrow(self, codec: MemRefCodec, array: Borrowed, is_argument: bool) -> tuple[bytes, int]:
        """The memref of a borrowed array, and its `allocated` pointer."""
        array.copy_in()
        owner = Owner.of(array.passed, not is_argument or (array.is_writable and not array.tensor))
        if is_argument:
            owner.is_copy = bool(array.mismatch)
        allocated = self._add(owner, first := stored.memory_of(array.passed).ctypes.data)
        data = codec.encode(array, first, allocated)
        owner.descriptor = array.descriptor
        return data, allocated

    def read(self, codec: Codec, address: int, context: int, may_write: bool | None) -> object:
        """The value at an address. By default a view is writable unless it is of an argument's copy."""
        if not isinstance(codec, MemRefCodec):
            return codec.decode(memory_of(codec.size_bytes)(address).raw)
        rank, descriptor, allocated, aligned, offset = codec.unpack(address)
        owner = self._known.get(allocated) or self._find(context, allocated, aligned)
        if owner is None:
            raise KernelError(
                f"a {codec.type} views memory that was freed, or that has no owner\n"
                "note: do not deallocate it before Python has it"
            )
        is_writable = owner.is_writable and (not owner.is_copy if may_write is None else may_write)
        (sizes, strides), dtype = codec.axes_offsets_bytes(rank), codec.dtype
        first, unit = aligned + offset * dtype.itemsize, dtype.itemsize
        axes = rank, descriptor + sizes, descriptor + strides
        view = self._view(context, None, owner, is_writable, dtype, unit, first, *axes)
        return view if codec.type.placement is None else codec.decode(view)

    def _add(self, owner: Owner, address: int) -> int:
        """The `allocated` pointer for the memory at `address`: that, unless it is odd or taken."""
        if address % 2 or not address or self._known.setdefault(address, owner) is not owner:
            address = id(owner)
            self._known[address] = owner
        return address

    def _find(self, context: int, allocated: int, aligned: int) -> Owner | None:
        """An allocation of the kernel's becomes Python's. Freed memory has no owner."""
        if allocated == GLOBAL_MARK:
            return Owner(self._code, self._is_variable(aligned))
        with self._sharing:
            if (capsule := self.bridge.take(context, allocated)) is not None:
                self._known[allocated] = Owner(capsule, True)
            return self._known.get(allocated)

    def is_forgotten(self, allocated: int) -> bool:
        """Whether no array views this memory any more. Another call's owner may share `held`."""
        if allocated not in self._known:
            return True
        chain = [self._known[allocated], self._known[allocated].held]
        return others(chain, 0) == others(chain, 1) == 1

    def forget(self, allocated: int) -> None:
        self._known.pop(allocated, None)

    def clear(self) -> None:
        self._known.clear()
