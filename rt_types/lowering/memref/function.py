"""The state of `rt-lower-memrefs` in one function, which its rules share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.descriptor import field_offset_bytes, ranked_storage
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.layout.algebra.strided import MAX_RANK
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, Extent
from rt_types.lowering.ir.editing import entry_block, erase, ops_in
from rt_types.lowering.ir.fast_paths import replace_uses
from rt_types.lowering.ir.sizes import check_index
from rt_types.lowering.ir.traits import SPECULATABLE
from rt_types.lowering.memref import elements
from rt_types.lowering.memref.elements import Slot, StoredElement, slot_bits
from rt_types.lowering.memref.scratch import Scratch, Sharing
from rt_types.lowering.memref.values import Descriptors, MemRef, Ranked, Unranked
from rt_types.types.layouts import placement_of
from rt_types.types.shaped import AnyMemRefType

Result: TypeAlias = MemRef | SSAValue | Extent
Rule: TypeAlias = Callable[["FunctionLowering", Operation], Sequence[Result]]
"""Emits the code of an op, and gives the replacement of each of its results."""

_REMOVABLE = SPECULATABLE | {"builtin.unrealized_conversion_cast"}


class FunctionLowering:
    def __init__(
        self,
        function: Operation,
        target: Target,
        globals: Mapping[str, str],
        sharing: Sharing,
        checked: bool,
        threads: int,
    ) -> None:
        first = entry_block(function).first_op
        assert first is not None
        self.function = function
        self.target = target
        self.globals = globals
        self.checked = checked
        self.threads = threads
        self.b = Builder(first)
        self.descriptors = Descriptors(self.b, target)
        self.scratch = Scratch(function, self.b, target, sharing)
        self.has_tasks = bool(sharing.with_tasks)
        self._memrefs: dict[SSAValue, MemRef] = {}
        self._valid_types: dict[int, Attribute] = {}
        """By identity, since hashing a type is slow."""
        self._lowered: list[Operation] = []

    def lower(self, op: Operation, rule: Rule) -> None:
        for value in (*op.operands, *op.results):
            if isinstance(value.type, AnyMemRefType) and id(value.type) not in self._valid_types:
                storage_of(value.type, self.target)  # The rules rely on a layout that has an ABI.
                self._valid_types[id(value.type)] = value.type
        self.b.move_before(op)
        self.scratch.block = self.b.block
        for result, found in zip(op.results, rule(self, op), strict=True):
            if isinstance(found, Ranked):
                assert isinstance(result.type, MemRefType)
                self._memrefs[result] = found.refined(result.type)
            elif isinstance(found, Unranked):
                self._memrefs[result] = found
            else:
                replace_uses(result, self.b.index(found))
        self._lowered.append(op)

    def finish(self) -> None:
        """Erase the lowered ops, and pack each memref that some other op still uses."""
        for op in reversed(self._lowered):
            self.b.move_before(op)
            for result in op.results:
                if result.first_use is not None:
                    struct = self.descriptors.pack(self._memrefs[result])
                    replace_uses(result, self.b.relabel(struct, result.type))
            erase(op)
        self.scratch.release()
        for op in reversed(ops_in(self.function)):  # Most fields of a descriptor are never read.
            if op.name in _REMOVABLE and all(result.first_use is None for result in op.results):
                erase(op)

    def memref(self, value: SSAValue) -> MemRef:
        """The fields of `value`. If no rule defined it, it is unpacked at its definition."""
        if value not in self._memrefs:
            with self.b.after(value):
                self._memrefs[value] = self.descriptors.unpack(value)
        return self._memrefs[value]

    def ranked(self, value: SSAValue) -> Ranked:
        memref = self.memref(value)
        assert isinstance(memref, Ranked)
        return memref

    def base(self, value: SSAValue) -> Ranked:
        return self.descriptors.base(self.memref(value))

    def unranked(self, value: SSAValue, op: Operation) -> Unranked:
        """`value` with its descriptor in memory, which lasts as long as the results of `op`."""
        memref = self.memref(value)
        if isinstance(memref, Unranked):
            return memref
        storage = ranked_storage(memref.rank, self.target)
        memory = self.scratch.memory(op, storage.size_bytes, storage.align_bytes)
        return self.descriptors.spill(memref, memory)

    def descriptor_memory(self, op: Operation, rank: int = MAX_RANK) -> SSAValue:
        """Memory for one of up to this rank, which lasts as long as the results of `op`."""
        size_bytes = field_offset_bytes("end", rank, self.target)
        return self.scratch.memory(op, size_bytes, ranked_storage(0, self.target).align_bytes)

    def element(self, value: SSAValue) -> StoredElement:
        return elements.stored_element(value.type, self.target)

    def fold_axes(
        self, value: SSAValue, initial: Extent, step: Callable[[Extent, Extent, Extent], Extent]
    ) -> Extent:
        """Apply `step` to the result so far, the size and the stride of each axis, at any rank."""
        memref, result = self.memref(value), initial
        if isinstance(memref, Ranked):
            for size, stride in zip(memref.view.sizes, memref.view.strides, strict=True):
                result = step(result, size, stride)
            return result
        with self.b.fold(memref.rank, initial) as (axis, so_far, carry):
            return carry(step(so_far, *self.descriptors.load_axis(memref, axis)))

    def check_index(self, value: SSAValue, index: Sequence[Extent]) -> None:
        """In checked code, fail if `index` is out of bounds."""
        if self.checked:
            check_index(self.b, index, self.ranked(value).view.sizes)

    def position(self, value: SSAValue, index: Sequence[Extent] | None = None) -> Extent:
        """The slot of an element of a memref; by default the first."""
        view, placement = self.base(value).view, placement_of(value.type)
        if index is None:
            return view.offset
        found: Extent = placement.position(view.sizes, index) if placement else view.position(index)
        return found

    def address_at(self, value: SSAValue, position: Extent) -> SSAValue:
        """The byte in which a slot starts."""
        aligned, bits = self.base(value).aligned, slot_bits(value)
        if bits:
            return elements.slot_address(self.b, aligned, position, bits)
        return llvm_ops.advance(self.b, aligned, position, self.element(value).stored)

    def address(self, value: SSAValue, index: Sequence[Extent] | None = None) -> SSAValue:
        return self.address_at(value, self.position(value, index))

    def load(self, value: SSAValue, index: Sequence[Extent]) -> SSAValue:
        return self.load_at(value, self.position(value, index))

    def load_at(self, value: SSAValue, position: Extent) -> SSAValue:
        element = self.element(value)
        if slot_bits(value):
            return element.from_bits(self.b, self._slot(value, position).read())
        return element.load(self.b, self.address_at(value, position))

    def store(
        self, number: SSAValue, value: SSAValue, index: Sequence[Extent], is_alone: bool = False
    ) -> None:
        """`is_alone` promises that no other thread writes the adjacent elements."""
        self.store_at(number, value, self.position(value, index), is_alone)

    def store_at(self, number: SSAValue, value: SSAValue, position: Extent, is_alone: bool) -> None:
        element = self.element(value)
        if slot_bits(value):
            bits = element.to_bits(self.b, number)
            self._slot(value, position).write(bits, is_alone and not self.has_tasks)
        else:
            element.store(self.b, number, self.address_at(value, position))

    def _slot(self, value: SSAValue, position: Extent) -> Slot:
        return Slot(self.b, self.ranked(value).aligned, position, slot_bits(value))

    @contextmanager
    def overriding(self, value: SSAValue, memref: MemRef) -> Iterator[None]:
        """Inside, `value` has the fields of `memref`."""
        before, self._memrefs[value] = self.memref(value), memref
        yield
        self._memrefs[value] = before
