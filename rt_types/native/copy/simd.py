"""The copier's vector code, and all that it needs to know of the CPU.

A lane is 16 bytes of a vector. Most CPUs shuffle bytes quickly only within a lane.
"""

from collections.abc import Sequence
from typing import Annotated, TypeAlias

from rt_types.abi.native_types import IntType, VectorType
from rt_types.native import dsl
from rt_types.native.dsl import Ptr, Vector, config, i8, u8, u16

LANE_BYTES = 16
LINE_BYTES = 64
"""The size of a cache line."""
PACKED_AT_ONCE = 64
"""How many elements `packed` and `unpacked` handle."""

Bytes: TypeAlias = Ptr[u8]
Lane: TypeAlias = Annotated[Vector, VectorType(IntType(8, False), LANE_BYTES)]
LanePair: TypeAlias = Annotated[Vector, VectorType(IntType(8, False), 2 * LANE_BYTES)]


@dsl.extern
@dsl.symbol("llvm.x86.ssse3.pshuf.b.128")
def pshufb(table: Lane, mask: Lane) -> Lane: ...
@dsl.extern
@dsl.symbol("llvm.x86.avx2.pshuf.b")
def vpshufb(tables: LanePair, masks: LanePair) -> LanePair: ...
@dsl.extern
@dsl.symbol("llvm.aarch64.neon.tbl1.v16i8")
def tbl(table: Lane, mask: Lane) -> Lane: ...
@dsl.extern
@dsl.symbol("llvm.x86.sse.sfence")
def sfence() -> None: ...


@dsl.macro
def vector_bytes() -> int:
    return 64 if "avx512bw" in config.features else 32 if "avx2" in config.features else LANE_BYTES


@dsl.macro
def can_shuffle_bytes() -> bool:
    """Whether the CPU can shuffle a lane by a dynamic mask."""
    return "ssse3" in config.features or config.target.architecture == "aarch64"


@dsl.macro
def shuffle_bytes(first: Vector, second: Vector, mask: Vector) -> Vector:
    """Shuffle two lanes by one mask, in which an index with its high bit set gives 0."""
    if "avx2" in config.features:
        return vpshufb(concatenated([first, second]), concatenated([mask, mask]))
    instruction = tbl if config.target.architecture == "aarch64" else pshufb
    return concatenated([instruction(first, mask), instruction(second, mask)])


@dsl.macro
def load_bytes(source: Bytes, count: int) -> Vector:
    return dsl.load(dsl.vector(u8, count), source)


@dsl.macro
def reinterpreted(data: Vector, element_bytes: int) -> Vector:
    """A vector of bytes as one of wider integers."""
    type = dsl.vector(IntType(8 * element_bytes, False), data.lanes // element_bytes)
    return dsl.bitcast(type, data)


@dsl.macro
def concatenated(parts: Sequence[Vector]) -> Vector:
    """The number of parts is a power of two."""
    for _ in tuple(range(len(parts).bit_length() - 1)):
        pairs, mask = zip(parts[::2], parts[1::2], strict=True), range(2 * parts[0].lanes)
        parts = [dsl.shuffle(first, second, mask) for first, second in pairs]
    return parts[0]


@dsl.comptime
def zip_mask(length: int, group: int, start: int, count: int) -> list[int]:
    """A mask that alternates between two vectors, with `count` elements of each group of each."""
    firsts = (base + start + i for base in range(0, length, group) for i in range(count))
    return [first + offset for first in firsts for offset in (0, length)]


@dsl.macro
def transposed(rows: Sequence[Vector], chunk_bytes: int) -> Sequence[Vector]:
    """The columns of a matrix of chunks that has a lane of bytes in each row.

    Each lane of the vectors holds its own square of the matrix, so no shuffle crosses a lane.
    """
    side, half = LANE_BYTES // chunk_bytes, LANE_BYTES // chunk_bytes // 2
    vectors = [reinterpreted(concatenated(rows[row::side]), chunk_bytes) for row in range(side)]
    masks = [zip_mask(len(rows), side, start, half) for start in (0, half)]
    for _ in tuple(range(half.bit_length())):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [dsl.shuffle(first, second, mask) for first, second in pairs for mask in masks]
    return vectors


@dsl.macro
def interleaved(rows: Sequence[Vector], chunk_bytes: int) -> Vector:
    """The first chunk of each row of bytes, then the second of each, and so on."""
    if len(rows) == 1:
        return rows[0]
    chunks, count = [reinterpreted(row, chunk_bytes) for row in rows], rows[0].lanes // chunk_bytes
    mask = zip_mask(count, count, 0, count)
    pairs = [dsl.shuffle(chunks[i], chunks[i + 1], mask) for i in range(0, len(rows), 2)]
    as_bytes = [dsl.bitcast(dsl.vector(u8, 2 * rows[0].lanes), pair) for pair in pairs]
    return interleaved(as_bytes, 2 * chunk_bytes)


@dsl.macro
def packed(source: Bytes, bits: int, limit: int, mask: int) -> Vector:
    """Pack bytes into slots of 1, 2, 4 or 8 bits. Each step joins pairs of adjacent bytes."""
    splat = dsl.vector(u8, PACKED_AT_ONCE)
    data = dsl.llvm("umin", load_bytes(source, PACKED_AT_ONCE), splat(limit)) & splat(mask)
    for width in [width for width in (1, 2, 4) if width >= bits]:
        pairs = reinterpreted(data, 2)
        data = dsl.vector(u8, pairs.lanes)(pairs | pairs >> 8 - width)
    return data


@dsl.macro
def unpacked(source: Bytes, bits: int) -> Vector:
    """The inverse of `packed`."""
    data = load_bytes(source, PACKED_AT_ONCE * bits // 8)
    for width in [width for width in (4, 2, 1) if width >= bits]:
        wide = dsl.vector(u16, data.lanes)(data)
        pairs = (wide | wide << 8 - width) & ((1 << width) - 1) * 0x101
        data = dsl.bitcast(dsl.vector(u8, 2 * data.lanes), pairs)
    return data


@dsl.macro
def blended_line(first: Bytes, second: Bytes, count: int) -> Vector:
    """The first `count` bytes of the line at `first`, and the other bytes of that at `second`."""
    is_first = dsl.vector_of(i8, range(LINE_BYTES)) < dsl.vector(i8, LINE_BYTES)(count)
    return dsl.select(is_first, load_bytes(first, LINE_BYTES), load_bytes(second, LINE_BYTES))


@dsl.macro
def stream_line(target: Bytes, line: Vector) -> None:
    """Write a whole cache line with a non-temporal store."""
    dsl.store(target, line, LINE_BYTES, nontemporal=True)


@dsl.macro
def store_fence() -> None:
    """Order the non-temporal stores before all later stores."""
    if config.target.architecture in ("x86_64", "i686"):
        sfence()
    else:
        dsl.fence("release")
