"""How a copy is described to the copier. Every field is a 64-bit word, on every target.

A position counts bytes, or slots on a side whose elements are packed into less than a byte each.
"""

from dataclasses import dataclass
from typing import Annotated

from rt_types.abi.native_types import Array, Inline, Ptr, Struct

MIN_RUN_BYTES = 32
"""A target whose contiguous runs are shorter is copied element by element."""

DIRECT, GATHER, SCATTER = 0, 1, 2
"""The copy phases: source to target, source to staging buffer, and staging buffer to target."""


@dataclass(eq=False)
class Format(Struct):
    """How the elements are stored."""

    element_bytes: int
    swapped_bytes: int = 0
    """The size of the parts of an element whose bytes are reversed, or 0."""
    source_bits: int = 0
    """The width of a slot if that is under 8 bits, and otherwise 0."""
    target_bits: int = 0
    mask: int = 0
    """Unless this is 0, each byte is clamped to `limit` and then masked."""
    limit: int = 0xFF
    is_exclusive: int = True
    """Whether no other thread can write a byte that the target partly covers."""


class TileIndex(Struct):
    """One part of a mixed-radix index. Each axis has a sequence of them, whose first divisor is 1."""

    divisor: int
    source_stride: int
    target_stride: int
    first: int
    """With `end`, the range of the whole axis that is copied."""
    end: int


class EncodedJob(Struct):
    """A copy in which both positions are linear in the same tile indices."""

    format: Inline[Format]
    index_count: int
    indices: Annotated[Ptr[Inline[TileIndex]], Array(0)]


@dataclass(eq=False)
class Phase(Struct):
    """One copy phase of a plan."""

    format: Inline[Format]
    source_scale: int
    """Multiplies the value of the source's row to give a position."""
    target_scale: int
    part_count: int = 1
    """How many elements of the format make up one of the array. With 0 the phase is impossible."""


class Plan(Struct):
    """A copy between any two layouts, as the rows of `layout/algebra/quotients.py`.

    The terms of an index are its coordinates, the source's quotients and the target's quotients.
    """

    rank: int
    first_target_term: int
    term_count: int
    slot_bytes: int
    """The size of an element in the staging buffer, which pads it with zeros."""
    plane_count: int
    """The buffer's other planes hold only zeros, which `SCATTER` puts after each element."""
    phases: Annotated[Ptr[Inline[Phase]], Array(3)]
    numbers: Annotated[Ptr[int], Array(0)]
    """The source's sizes, the target's sizes, each quotient's row, and the two positions' rows.

    The target is filled with zeros where it is larger.
    """
