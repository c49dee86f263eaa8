"""Elements in slots of another width than their own: a stream of bits, the low ones first."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerType, i8, i64
from xdsl.ir import SSAValue

from rt_types.lowering import support
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, Extent


def byte_of(position: Extent, bits: int) -> tuple[Extent, Extent]:
    """The byte and the bit at which a narrow slot starts. No step is larger than the byte's number."""
    if 8 % bits == 0:
        return position // (8 // bits), position % (8 // bits) * bits
    within = position % 8 * bits
    return position // 8 * bits + within // 8, within % 8


def slot_address(b: Builder, storage: SSAValue, position: Extent, bits: int) -> SSAValue:
    """The byte in which a slot starts. That of a wide one may lie beyond a narrow index."""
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
