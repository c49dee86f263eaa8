"""Arrays and Buffers as memref descriptors, and back."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class PackedMemRef:
    """A memref as slots and as bytes. It keeps alive what its pointers point to in this process."""

    slots: tuple[int, ...]
    data: bytes
    ranked_data: bytes
    """The ranked descriptor: `data` itself, or for an unranked memref what that points to."""
    _alive: object = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class PackedArguments:
    """The parameters of a call. `pointers` keeps alive all that they point to."""

    slots: tuple[Any, ...]
    """The value of each: an address, an index, or a scalar as it was given."""
    data: bytes
    """The parameter buffer, in which each has its own alignment."""
    pointers: Any = field(compare=False, repr=False)
    """A ctypes `void *[]` with the address of each, as `cuLaunchKernel` and `xla` take them."""
    memory: memoryview = field(compare=False, repr=False)
    """Room for the results, if the convention needs any, and then the context and descriptors."""
