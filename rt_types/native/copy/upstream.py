"""`memrefCopy`, which a library built by upstream MLIR expects of the process that loads it."""

from typing import cast

from rt_types.abi.descriptor import ranked_storage, unranked_storage
from rt_types.abi.targets import Target
from rt_types.native import dsl
from rt_types.native.copy.simd import Bytes
from rt_types.native.copy.strided import copy_strided
from rt_types.native.dsl import Ptr, config, index
from rt_types.native.libc import abort


@dsl.symbol("memrefCopy")
def memref_copy(element_bytes: index, source: Bytes, target: Bytes) -> None:
    """Its arguments point to unranked memrefs. The library may have threads, so this uses none."""
    rank, sizes, first_read, read_strides = unpack(source, element_bytes)
    first_written, write_strides = unpack(target, element_bytes)[2:]
    if not copy_strided(
        rank, element_bytes, sizes, first_read, read_strides, first_written, write_strides, 1
    ):
        abort()


@dsl.macro
def unpack(memref: Bytes, element_bytes: int) -> tuple[int, Ptr[index], Bytes, Ptr[index]]:
    """The rank, the sizes, the first element and the strides."""
    at = field_offsets(config.target)
    rank = int(dsl.load(index, memref + at["rank"]))
    descriptor = dsl.load(Bytes, memref + at["descriptor"])
    offset_bytes = int(dsl.load(index, descriptor + at["offset"])) * element_bytes
    sizes = cast(Ptr[index], descriptor + at["sizes"])
    return rank, sizes, dsl.load(Bytes, descriptor + at["aligned"]) + offset_bytes, sizes + rank


@dsl.comptime
def field_offsets(target: Target) -> dict[str, int]:
    return unranked_storage(target).offsets_bytes | ranked_storage(1, target).offsets_bytes


EXPORTS = (memref_copy,)
