"""How the elements of a memref are stored: whole, or packed into slots of another width.

Packed slots form a stream of bits, with the low bits first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import cast

from xdsl.dialects.builtin import AnyFloat, IntegerType, i1, i8, i64
from xdsl.ir import Attribute, SSAValue

from rt_types.abi.targets import Target
from rt_types.abi.values import no_abi, storage_of
from rt_types.lowering import support
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, Extent
from rt_types.types.layouts import placement_of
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


def slot_bits(memref: SSAValue) -> int:
    """The width of a memref's slots, or 0 if that is the width of its elements."""
    placement = placement_of(memref.type)
    return placement.slot_bits if placement else 0


def byte_of(position: Extent, bits: int) -> tuple[Extent, Extent]:
    """The byte and the bit at which a narrow slot starts. No step is larger than the byte's number."""
    if 8 % bits == 0:
        return position // (8 // bits), position % (8 // bits) * bits
    within = position % 8 * bits
    return position // 8 * bits + within // 8, within % 8


def slot_address(b: Builder, storage: SSAValue, position: Extent, bits: int) -> SSAValue:
    """The byte in which a slot starts. For a wide slot, its offset may not fit an index."""
    if bits % 8 == 0:
        return llvm_ops.advance(b, storage, position, llvm_ops.array_type(bits // 8, i8))
    return llvm_ops.advance(b, storage, byte_of(position, bits)[0])


def resized(b: Builder, value: SSAValue, bits: int) -> SSAValue:
    """An integer, zero-extended or cut."""
    assert isinstance(value.type, IntegerType)
    if value.type.bitwidth < bits:
        return b.value("arith.extui", [value], IntegerType(bits))
    return b.integer(value, IntegerType(bits))


@dataclass(frozen=True)
class Slot:
    """Reads and writes an integer of `bits` bits."""

    b: Builder
    storage: SSAValue
    position: Extent
    bits: int

    def read(self) -> SSAValue:
        b = self.b
        if self.bits >= 8:
            address = slot_address(b, self.storage, self.position, self.bits)
            return llvm_ops.load(b, address, IntegerType(self.bits), 1)
        (byte, shift), window = byte_of(self.position, self.bits), b.constant(0, i64)
        for address, start in self._bytes(byte, shift):
            part = self._shifted("shli", resized(b, llvm_ops.load(b, address, i8, 1), 64), start)
            window = b.value("arith.ori", [window, part], i64)
        return resized(b, self._shifted("shrui", window, shift), self.bits)

    def write(self, value: SSAValue, is_alone: bool) -> None:
        """Unless this thread `is_alone`, another may be writing the rest of the byte."""
        b = self.b
        if self.bits >= 8:
            address = slot_address(b, self.storage, self.position, self.bits)
            llvm_ops.store(b, resized(b, value, self.bits), address, 1)
            return
        byte, shift = byte_of(self.position, self.bits)
        wide = (b.constant((1 << self.bits) - 1, i64), resized(b, value, 64))
        window = [self._shifted("shli", part, shift) for part in wide]
        for address, start in self._bytes(byte, shift):
            mask, bits = (resized(b, self._shifted("shrui", part, start), 8) for part in window)
            if not is_alone:
                support.call(b, "rt.store_bits", address, mask, bits)
                continue
            others = b.value("arith.xori", [mask, b.constant(-1, i8)], i8)
            kept = b.value("arith.andi", [llvm_ops.load(b, address, i8, 1), others], i8)
            llvm_ops.store(b, b.value("arith.ori", [kept, bits], i8), address, 1)

    def _bytes(self, first: Extent, shift: Extent) -> Iterator[tuple[SSAValue, Extent]]:
        """The first and the last byte of the slot, which may be one, each with its first bit."""
        yield llvm_ops.advance(self.b, self.storage, first), 0
        if 8 % self.bits:
            step = (shift + (self.bits - 1)) // 8
            yield llvm_ops.advance(self.b, self.storage, first + step), step * 8

    def _shifted(self, name: str, value: SSAValue, count: Extent) -> SSAValue:
        if count == 0:
            return value
        return self.b.value(f"arith.{name}", [value, self.b.integer(count)], i64)
