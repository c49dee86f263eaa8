"""Emitting `llvm`-dialect types and ops from the ABI's records of storage."""

from collections.abc import Sequence
from functools import lru_cache

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    ArrayAttr,
    IntAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue

from rt_types.abi.storage import Array, Storage, Struct, leaves
from rt_types.abi.targets import Target
from rt_types.abi.values import no_abi, storage_of
from rt_types.lowering.ir.builder import Builder, Extent, array_attribute, integer_attribute
from rt_types.types import parse_type
from rt_types.types.llvm import PackedStructType
from rt_types.types.shaped import lane_type

MAX_INTEGER_BITS = 4096
"""LLVM's time grows with the square of the width."""

_MAX_INLINE_INDEX = 1 << 28
"""Upstream keeps a constant index of `getelementptr` in 29 bits."""

POINTER = llvm.LLVMPointerType()
_UNIT = UnitAttr()


def array_type(count: int, element: Attribute) -> Attribute:
    return llvm.LLVMArrayType(IntAttr(count), element)


@lru_cache(maxsize=1024)
def llvm_type(storage: Storage) -> Attribute:
    if isinstance(storage, Array):
        return array_type(storage.count, llvm_type(storage.element))
    if isinstance(storage, Struct):
        kind = PackedStructType if storage.is_packed else llvm.LLVMStructType
        return kind(StringAttr(""), ArrayAttr(llvm_type(part) for _, part in storage.members))
    return POINTER if storage.type == "ptr" else parse_type(storage.type)


@lru_cache(maxsize=1024)
def lowered_type(type: Attribute, target: Target) -> Attribute:
    """What `type` becomes. Raises `AbiError` if it has no storage."""
    if isinstance(lane := lane_type(type), IntegerType) and lane.bitwidth > MAX_INTEGER_BITS:
        raise no_abi(type, f"a kernel's integers have at most {MAX_INTEGER_BITS} bits", "split it")
    return type if type.name.startswith("llvm.") else llvm_type(storage_of(type, target))


def pack(b: Builder, storage: Storage, slots: Sequence[SSAValue]) -> SSAValue:
    """An aggregate, from its scalars in order of address. The inverse of `unpack`."""
    return insert(b, llvm_type(storage), [leaf.path for leaf in leaves(storage)], slots)


def unpack(b: Builder, storage: Storage, aggregate: SSAValue) -> list[SSAValue]:
    return [extract(b, aggregate, leaf.path, llvm_type(leaf.scalar)) for leaf in leaves(storage)]


def insert(
    b: Builder, type: Attribute, paths: Sequence[tuple[int, ...]], values: Sequence[SSAValue]
) -> SSAValue:
    if list(paths) == [()]:
        return values[0]
    aggregate = b.value("llvm.mlir.undef", (), type)
    for path, value in zip(paths, values, strict=True):
        position = array_attribute(path)
        aggregate = b.value("llvm.insertvalue", [aggregate, value], type, position=position)
    return aggregate


def extract(b: Builder, aggregate: SSAValue, path: tuple[int, ...], type: Attribute) -> SSAValue:
    if not path:
        return aggregate
    return b.value("llvm.extractvalue", [aggregate], type, position=array_attribute(path))


def advance(b: Builder, pointer: SSAValue, count: Extent, element: Attribute = i8) -> SSAValue:
    """The address `count` elements after `pointer`."""
    if count == 0:
        return pointer
    constant = count if isinstance(count, int) and abs(count) < _MAX_INLINE_INDEX else None
    return b.value(
        "llvm.getelementptr",
        [pointer] if constant else [pointer, b.integer(count)],
        POINTER,
        elem_type=element,
        rawConstantIndices=array_attribute((constant or llvm.GEP_USE_SSA_VAL,), i32),
        noWrapFlags=integer_attribute(0, i32),
        inbounds=_UNIT,
    )


def load(b: Builder, pointer: SSAValue, type: Attribute, align_bytes: int) -> SSAValue:
    return b.value("llvm.load", [pointer], type, alignment=integer_attribute(align_bytes))


def store(b: Builder, value: SSAValue, pointer: SSAValue, align_bytes: int) -> None:
    b.op("llvm.store", [value, pointer], alignment=integer_attribute(align_bytes))


def load_as(
    b: Builder, pointer: SSAValue, type: Attribute, align_bytes: int, target: Target
) -> SSAValue:
    """A value of a type that is not lowered yet. The inverse of `store_lowered`."""
    return b.relabel(load(b, pointer, lowered_type(type, target), align_bytes), type)


def store_lowered(
    b: Builder, value: SSAValue, pointer: SSAValue, align_bytes: int, target: Target
) -> None:
    store(b, b.relabel(value, lowered_type(value.type, target)), pointer, align_bytes)


def stack_slot(b: Builder, size_bytes: int, align_bytes: int) -> SSAValue:
    size, alignment = b.constant(size_bytes, i64), integer_attribute(align_bytes)
    return b.value("llvm.alloca", [size], POINTER, elem_type=i8, alignment=alignment)


def address_of(b: Builder, symbol: str) -> SSAValue:
    return b.value("llvm.mlir.addressof", (), POINTER, global_name=SymbolRefAttr(symbol))


def address(b: Builder, number: int) -> SSAValue:
    return b.value("llvm.inttoptr", [b.constant(number, i64)], POINTER)


def number_of(b: Builder, pointer: SSAValue) -> SSAValue:
    return b.value("llvm.ptrtoint", [pointer], i64)
