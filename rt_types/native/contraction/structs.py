"""A contraction, as `output[b, m, n] = initial[b, m, n] + sum(left[b, m, k] * right[b, k, n])`.

Each of the four indices stands for a *group* of loops, whose iterations it counts in mixed radix.
The kernel's memrefs are reached through *positions*, each of which is a sum of strides.
"""

from collections.abc import Callable
from typing import Annotated, TypeAlias

from rt_types.abi.runtime_structs import Context
from rt_types.native.dsl import Array, Inline, Ptr, Struct, u8

BATCH, ROWS, COLUMNS, DEPTH = range(4)
LEFT, RIGHT, INITIAL, OUTPUT = OPERANDS = range(4)

FEW_ROWS = 24
"""With so few, the right operand is not worth packing."""
PANEL_COLUMNS = 64
"""A right operand whose tiles have this width is packed already. Each tile width divides it."""

Bytes: TypeAlias = Ptr[u8]


class Operand(Struct):
    """It is read, or for the output written, by a closure, or else in place."""

    code: int
    """The address of the closure's code, whose argument is a `Lines`, or 0."""
    data: int
    """The address of the closure's environment, or else that of position 0."""
    positions: int
    """A bit for each position that it uses. Without a closure there is one."""
    minor: int
    """The group along which it is best traversed."""


class Level(Struct):
    """It runs over `i // divisor % radix`, where `i` is below `count`. A radix of 0 is no limit."""

    count: int
    divisor: int
    radix: int
    strides: Annotated[Ptr[int], Array(0)]
    """One for each position."""


class Contraction(Struct):
    """The four operands follow this struct, then the first value of each position, and then the
    levels: by groups, and in each from the innermost."""

    width: int
    """The number of positions."""
    sizes: Annotated[Ptr[int], Array(4)]
    level_starts: Annotated[Ptr[int], Array(5)]
    """The number of each group's first level, and then the number of levels."""


class Lines(Struct):
    """Asks to move elements between an operand and a buffer. In a line, the positions advance by the
    strides of the minor group's innermost level."""

    buffer: Bytes
    pitch: int
    """The distance between the buffer's lines, in elements."""
    count: int
    length: int
    starts: Ptr[int]
    """The positions of the first element of each line are these, plus a row of `offsets`."""
    offsets: Ptr[int]


class Matrix(Struct):
    """Its strides count elements."""

    data: Bytes
    row_stride: int
    column_stride: int


class Tile(Struct):
    """`output = initial + left @ right`, all with contiguous rows."""

    left: Inline[Matrix]
    right: Inline[Matrix]
    initial: Inline[Matrix]
    output: Inline[Matrix]
    rows: int
    columns: int
    depth: int


class Kernels(Struct):
    """The code for one type of accumulator."""

    element_bytes: int
    multiply: Callable[[Tile], None]
    multiply_transposed: Callable[[Tile], None]
    copy: Callable[[Matrix, Matrix, int, int], None]
    copy_lines: Callable[[Lines, Bytes, int, int, bool], None]


class Cursor(Struct):
    """The block that a thread is working on."""

    context: Context
    job: Contraction
    kernels: Kernels
    firsts: Annotated[Ptr[int], Array(4)]
    counts: Annotated[Ptr[int], Array(4)]
    """For each group, the indices that the block covers."""
    origin: Ptr[int]
    """The positions at the start of the present batch."""
    tables: Ptr[int]
    """For each operand, the offsets of `table_length` lines."""
    table_length: int
    table_firsts: Annotated[Ptr[int], Array(4)]
    staging: Bytes
