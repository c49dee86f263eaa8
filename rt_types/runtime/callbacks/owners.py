"""Who keeps alive the memory that a hosted call and Python both see."""

import threading
from collections.abc import Callable

import numpy as np

from rt_types.abi.descriptor import GLOBAL_MARK
from rt_types.abi.packing import stored
from rt_types.abi.packing.stored import Held
from rt_types.runtime.buffers import Span
from rt_types.runtime.callbacks.escape_check import others
from rt_types.runtime.callbacks.host import Host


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
    def of(value: Held, is_writable: bool) -> "Owner":
        """A view that comes back is traced to its memory, or a loop would build a chain of them."""
        base: object = stored.footprint(value)
        while isinstance(base, np.ndarray | Span):
            base = base.base
        if isinstance(base, Owner):
            return Owner(base.held, is_writable, base.is_copy)
        # A view of our own stays as it is, and keeps the user from resizing the array.
        return Owner(stored.footprint(value).view(), is_writable)


class Owners:
    """Those of one call, by the `allocated` pointer of the memrefs that view their memory."""

    def __init__(self, host: Host, code: object, is_variable: Callable[[int], int]) -> None:
        self.host = host
        self._code = code
        self._is_variable = is_variable
        self._known: dict[int, Owner] = {}
        self._sharing = threading.Lock()

    def add(self, owner: Owner, address: int) -> int:
        """The `allocated` pointer for the memory at `address`: that, unless it is odd or taken."""
        if address % 2 or not address or self._known.setdefault(address, owner) is not owner:
            address = id(owner)
            self._known[address] = owner
        return address

    def find(self, context: int, allocated: int, aligned: int) -> Owner | None:
        """An allocation of the kernel's becomes Python's. Freed memory has no owner."""
        if allocated == GLOBAL_MARK:
            return Owner(self._code, bool(self._is_variable(aligned) & 1))
        if (known := self._known.get(allocated)) is not None:
            return known
        with self._sharing:
            if (capsule := self.host.take(context, allocated)) is not None:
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
