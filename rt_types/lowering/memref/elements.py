"""How the elements of a memref are stored."""

from dataclasses import dataclass
from functools import lru_cache
from typing import cast

from xdsl.dialects.builtin import AnyFloat, IntegerType, i1
from xdsl.ir import Attribute, SSAValue

from rt_types.abi.targets import Target
from rt_types.abi.values import no_abi, storage_of
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder
from rt_types.types.shaped import AnyMemRefType


@dataclass(frozen=True, slots=True)
class StoredElement:
    """An integer that does not fill its bytes, such as `i1`, is stored zero-extended."""

    type: Attribute
    lowered: Attribute
    stored: Attribute
    size_bytes: int
    align_bytes: int

    def load(self, b: Builder, address: SSAValue) -> SSAValue:
        value = llvm_ops.load(b, address, self.stored, self.align_bytes)
        if self.lowered == i1:  # NumPy takes any other byte than 0 for true.
            value = b.cmpi("ne", value, b.constant(0, self.stored))
        elif self.stored != self.lowered:
            value = b.value("arith.trunci", [value], self.lowered)
        return b.relabel(value, self.type)

    def store(self, b: Builder, value: SSAValue, address: SSAValue) -> None:
        value = b.relabel(value, self.lowered)
        if self.stored != self.lowered:
            value = b.value("arith.extui", [value], self.stored)
        llvm_ops.store(b, value, address, self.align_bytes)

    def from_bits(self, b: Builder, bits: SSAValue) -> SSAValue:
        """The number that an integer of any width holds in its low bits."""
        lowered = cast("IntegerType | AnyFloat", self.lowered)
        if lowered == i1:
            return b.relabel(b.cmpi("ne", bits, b.constant(0, bits.type)), self.type)
        low = b.integer(bits, IntegerType(lowered.bitwidth))
        is_float = isinstance(lowered, AnyFloat)
        return b.value("arith.bitcast", [low], lowered) if is_float else b.relabel(low, self.type)

    def to_bits(self, b: Builder, value: SSAValue) -> SSAValue:
        if isinstance(self.lowered, AnyFloat):
            return b.value("arith.bitcast", [value], IntegerType(self.lowered.bitwidth))
        return b.relabel(value, self.lowered)


@lru_cache(maxsize=256)
def stored_element(memref: Attribute, target: Target) -> StoredElement:
    assert isinstance(memref, AnyMemRefType)
    type = memref.element_type
    if isinstance(type, AnyMemRefType):
        reason = "a call could not tell who owns the memrefs stored in it"
        raise no_abi(memref, reason, "pass the inner memrefs one by one")
    storage = storage_of(type, target)
    lowered = llvm_ops.llvm_type(storage)
    stored = IntegerType(8 * storage.size_bytes) if isinstance(lowered, IntegerType) else lowered
    return StoredElement(type, lowered, stored, storage.size_bytes, storage.align_bytes)
