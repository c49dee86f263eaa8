"""A memref as the SSA values of its fields, and packing those into a descriptor and back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

from xdsl.dialects.builtin import IntegerType, MemRefType
from xdsl.ir import SSAValue

from rt_types.abi import descriptor
from rt_types.abi.descriptor import Descriptor, UnrankedDescriptor, ranked_storage
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.layout.algebra.strided import Static, Strided
from rt_types.lowering import support
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import INDEX, Builder, Extent, Index
from rt_types.lowering.ir.llvm_ops import llvm_type
from rt_types.types.shaped import descriptor_view


@dataclass(frozen=True, slots=True)
class Ranked:
    allocated: SSAValue
    aligned: SSAValue
    view: Strided[Index]

    @property
    def rank(self) -> int:
        return self.view.rank

    def viewed_as(self, view: Strided[Index]) -> Ranked:
        return replace(self, view=view)

    def refined(self, type: MemRefType) -> Ranked:
        """The static fields of `type` replace the dynamic values."""
        stated, found = descriptor_view(type), self.view
        assert stated is not None
        return self.viewed_as(
            Strided(
                _refined(stated.offset, found.offset),
                tuple(map(_refined, stated.sizes, found.sizes)),
                tuple(map(_refined, stated.strides, found.strides)),
            )
        )


def _refined(stated: Static, found: Extent) -> Extent:
    return stated if isinstance(stated, int) else found


@dataclass(frozen=True, slots=True)
class Unranked:
    rank: Extent
    descriptor: SSAValue


MemRef: TypeAlias = Ranked | Unranked


class Descriptors:
    """Moves memrefs between their fields and the ABI's structs. Every method emits code."""

    def __init__(self, b: Builder, target: Target) -> None:
        self.b = b
        self.target = target
        self._integer = IntegerType(target.index_bits)
        self._index_align_bytes = target.scalar_align_bytes(target.index_bits)

    def pack(self, memref: MemRef) -> SSAValue:
        b = self.b
        if isinstance(memref, Unranked):
            slots = UnrankedDescriptor(b.integer(memref.rank, self._integer), memref.descriptor)
            return llvm_ops.pack(b, descriptor.unranked_storage(self.target), slots.slots)
        view = memref.view
        fields = Descriptor(
            memref.allocated,
            memref.aligned,
            b.integer(view.offset, self._integer),
            tuple(b.integer(size, self._integer) for size in view.sizes),
            tuple(b.integer(stride, self._integer) for stride in view.strides),
        )
        return llvm_ops.pack(b, ranked_storage(view.rank, self.target), fields.slots)

    def unpack(self, value: SSAValue) -> MemRef:
        """The fields of a value that still has a memref type."""
        storage = storage_of(value.type, self.target)
        struct = self.b.relabel(value, llvm_type(storage))
        if isinstance(value.type, MemRefType):
            return self._ranked(struct, value.type.get_num_dims()).refined(value.type)
        fields = UnrankedDescriptor.from_slots(llvm_ops.unpack(self.b, storage, struct))
        return Unranked(self._extent(fields.rank), fields.descriptor)

    def spill(self, memref: Ranked, memory: SSAValue) -> Unranked:
        """Store the descriptor in `memory`. The inverse of `reload`."""
        align_bytes = ranked_storage(memref.rank, self.target).align_bytes
        llvm_ops.store(self.b, self.pack(memref), memory, align_bytes)
        return Unranked(memref.rank, memory)

    def reload(self, memref: Unranked, rank: int) -> Ranked:
        """The descriptor, up to the fields that one of `rank` has."""
        storage = ranked_storage(rank, self.target)
        struct = llvm_ops.load(self.b, memref.descriptor, llvm_type(storage), storage.align_bytes)
        return self._ranked(struct, rank)

    def moved(self, memref: Unranked, memory: SSAValue) -> Unranked:
        """The same memref, with a copy of its descriptor in `memory`."""
        size_bytes = descriptor.field_offset_bytes("end", memref.rank, self.target)
        support.call(self.b, "rt.move", memory, memref.descriptor, size_bytes)
        return Unranked(memref.rank, memory)

    def base(self, memref: MemRef) -> Ranked:
        """A memref with the same pointers and offset, whatever its rank."""
        return memref if isinstance(memref, Ranked) else self.reload(memref, 0)

    def field_address(self, memref: Unranked, field: str, axis: Extent = 0) -> SSAValue:
        start = descriptor.field_offset_bytes(field, memref.rank, self.target)
        return llvm_ops.advance(self.b, memref.descriptor, start + axis * self._integer.size)

    def load_index(self, memref: Unranked, field: str, axis: Extent) -> Extent:
        address = self.field_address(memref, field, axis)
        return self._extent(llvm_ops.load(self.b, address, self._integer, self._index_align_bytes))

    def load_axis(self, memref: Unranked, axis: Extent) -> tuple[Extent, Extent]:
        """The size and the stride."""
        return self.load_index(memref, "sizes", axis), self.load_index(memref, "strides", axis)

    def store_index(self, memref: Unranked, field: str, axis: Extent, value: Extent) -> None:
        address = self.field_address(memref, field, axis)
        integer = self.b.integer(value, self._integer)
        llvm_ops.store(self.b, integer, address, self._index_align_bytes)

    def _ranked(self, struct: SSAValue, rank: int) -> Ranked:
        slots = llvm_ops.unpack(self.b, ranked_storage(rank, self.target), struct)
        fields = Descriptor.from_slots(slots)
        view: Strided[Index] = Strided(
            self._extent(fields.offset),
            tuple(map(self._extent, fields.sizes)),
            tuple(map(self._extent, fields.strides)),
        )
        return Ranked(fields.allocated, fields.aligned, view)

    def _extent(self, integer: SSAValue) -> Extent:
        return Index(self.b.integer(integer, INDEX), self.b)
