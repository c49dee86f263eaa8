"""Arrays and Buffers as memref descriptors, and back."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class PackedMemRef:
    """A memref as slots and as bytes. It keeps alive what its pointers point to in this process."""

    slots: tuple[int, ...]
    data: bytes
    ranked_data: bytes
    """The ranked descriptor: `data` itself, or for an unranked memref what that points to."""
    _alive: object = field(default=None, compare=False, repr=False)
