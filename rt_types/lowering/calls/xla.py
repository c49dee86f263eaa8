"""Both sides of the `xla` convention's `void f(void** args)`."""

from collections.abc import Callable, Iterator, Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, FunctionType, MemRefType
from xdsl.ir import Attribute, SSAValue

from rt_types.abi.calculator import abi_under
from rt_types.abi.conventions import XLA
from rt_types.abi.descriptor import Descriptor
from rt_types.abi.native_types import struct_storage
from rt_types.abi.runtime_structs import XlaContext
from rt_types.abi.storage import Storage, leaves
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.abi.xla import outs_of
from rt_types.lowering import support
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, Condition
from rt_types.lowering.ir.llvm_ops import POINTER, llvm_type


class XlaCall:
    """A call of a function that has `signature`.

    With `results_to_outs`, its arguments are followed by an out for each memref result.
    """

    def __init__(
        self, b: Builder, signature: FunctionType, target: Target, results_to_outs: bool
    ) -> None:
        self.b = b
        self.target = target
        self.results_to_outs = results_to_outs
        self.inputs, self.outputs = signature.inputs.data, signature.outputs.data
        self.abi = abi_under(XLA, signature, target)
        self.context = struct_storage(XlaContext, target)

        self.slots: list[range] = []
        """The slots of each argument, and then those of each result that has some."""
        self.count = len(self.abi.leading_slots)
        for type in (*self.inputs, *self.outputs * results_to_outs):
            self.slots.append(range(self.count, self.count + len(self._parts(type))))
            self.count = self.slots[-1].stop
        outs = outs_of(signature) if results_to_outs else []
        self.arguments = list(zip(self.inputs, self.slots, strict=False))
        self.arguments += [(self.outputs[i], self.slots[len(self.inputs) + i]) for i in outs]
        self.returned = [i for i in range(len(self.outputs)) if i not in outs]
        """The positions of the results that are not copied to an out."""

    def caller_context(self, args: SSAValue) -> SSAValue:
        return self._pointer(self._slot(args, 0))

    def read_arguments(self, args: SSAValue, context: SSAValue) -> tuple[list[SSAValue], Condition]:
        """The arguments, and whether they have their types' sizes. If not, `context` has failed."""
        b, arguments, fits = self.b, [], []
        for type, slots in self.arguments:
            if type == support.CONTEXT:
                arguments.append(context)
                continue
            values = [
                llvm_ops.load(b, self._slot(args, slot), llvm_type(part), part.align_bytes)
                for slot, part in zip(slots, self._parts(type), strict=True)
            ]
            if isinstance(type, MemRefType):
                for slot, size in _static_sizes(type, slots):
                    given = values[slots.index(slot)]
                    fits += support.call(b, "rt.has_size", slot, given, size, context=context)
                values = [llvm_ops.pack(b, storage_of(type, self.target), values)]
            arguments.append(b.relabel(values[0], type))
        return arguments, b.all(*fits)

    def write_result(self, args: SSAValue, position: int, value: SSAValue) -> None:
        llvm_ops.store_lowered(self.b, value, *self._result_address(args, position), self.target)

    def call(
        self, name: str, call: Callable[[SSAValue], object], arguments: Sequence[SSAValue]
    ) -> list[SSAValue]:
        """Fill `args`, pass it to `call`, and load the results. A failure of the callee fails the
        caller."""
        b, word = self.b, self.target.pointer_bytes
        args = llvm_ops.stack_slot(b, self.count * word, word)
        context = llvm_ops.stack_slot(b, self.context.size_bytes, word)
        results = llvm_ops.stack_slot(b, max(self.abi.result_size_bytes, 1), 8)
        llvm_ops.store(b, results, self._field(context, "results"), word)

        def point(slot: int, storage: Storage, value: SSAValue | None = None) -> None:
            memory = llvm_ops.stack_slot(b, storage.size_bytes, storage.align_bytes)
            if value is not None:
                llvm_ops.store(b, value, memory, storage.align_bytes)
            llvm_ops.store(b, memory, llvm_ops.advance(b, args, slot * word), word)

        point(0, storage_of(POINTER, self.target), context)
        for (type, slots), argument in zip(self.arguments, arguments, strict=True):
            storage = storage_of(type, self.target)
            whole = context if type == support.CONTEXT else b.relabel(argument, llvm_type(storage))
            values = llvm_ops.unpack(b, storage, whole) if isinstance(type, MemRefType) else [whole]
            for slot, part, value in zip(slots, self._parts(type), values, strict=True):
                point(slot, part, value)
        for i in self.returned if self.results_to_outs else ():
            point(self.slots[len(self.inputs) + i][0], storage_of(self.outputs[i], self.target))
        call(args)
        b.check(support.call(b, "rt.hear_outcome", context)[0], f"@{name} failed")
        return [self._read_result(args, position) for position in self.returned]

    def _read_result(self, args: SSAValue, position: int) -> SSAValue:
        type, (address, align_bytes) = self.outputs[position], self._result_address(args, position)
        return llvm_ops.load_as(self.b, address, type, align_bytes, self.target)

    def _result_address(self, args: SSAValue, position: int) -> tuple[SSAValue, int]:
        """The address of a result, and its alignment."""
        result = self.abi.results[position]
        align_bytes = min(result.align_bytes, self.abi.result_align_bytes)
        if self.results_to_outs:
            return self._slot(args, self.slots[len(self.inputs) + position][0]), align_bytes
        buffer = self._pointer(self._field(self.caller_context(args), "results"))
        return llvm_ops.advance(self.b, buffer, result.offset_bytes), align_bytes

    def _parts(self, type: Attribute) -> list[Storage]:
        """What each slot of an argument points to."""
        storage = storage_of(type, self.target)
        is_unrolled = isinstance(type, MemRefType)
        return [leaf.scalar for leaf in leaves(storage)] if is_unrolled else [storage]

    def _slot(self, args: SSAValue, number: int) -> SSAValue:
        offset_bytes = number * self.target.pointer_bytes
        return self._pointer(llvm_ops.advance(self.b, args, offset_bytes))

    def _field(self, context: SSAValue, name: str) -> SSAValue:
        return llvm_ops.advance(self.b, context, self.context.offsets_bytes[name])

    def _pointer(self, address: SSAValue) -> SSAValue:
        return llvm_ops.load(self.b, address, POINTER, self.target.pointer_bytes)


def _static_sizes(type: MemRefType, slots: range) -> Iterator[tuple[int, int]]:
    """The slot and the value of each static size."""
    pairs = zip(Descriptor.from_slots(slots).sizes, type.get_shape(), strict=True)
    return ((slot, size) for slot, size in pairs if size != DYNAMIC_INDEX)
