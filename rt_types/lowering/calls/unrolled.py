"""A function type under the unrolled convention: its slots, its frame, and a call of it."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property, lru_cache

from xdsl.dialects import llvm
from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.conventions import UNROLLED
from rt_types.abi.storage import Storage, leaves
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, segment_sizes
from rt_types.lowering.ir.editing import erase, replace
from rt_types.lowering.ir.llvm_ops import POINTER, llvm_type
from rt_types.types.shaped import AnyMemRefType

MAX_DIRECT_RESULTS = 16
"""An internal function with more results stores them through a pointer, its first parameter.

Each `insertvalue` and `extractvalue` costs LLVM time in proportion to the whole struct.
"""


class NativeSignature:
    """The parameters and the result that a function type has under the unrolled convention."""

    def __init__(self, type: FunctionType, target: Target, is_internal: bool = False) -> None:
        self.type = type
        self.arguments = [storage_of(argument, target) for argument in type.inputs]
        self.results = [storage_of(result, target) for result in type.outputs]
        self.frame = UNROLLED.returned(self.results)
        self.is_indirect = is_internal and len(self.results) > MAX_DIRECT_RESULTS

    @cached_property
    def parameters(self) -> list[list[Storage]]:
        """The slots of each argument."""
        return [
            [leaf.scalar for leaf in leaves(storage)]
            if isinstance(type, AnyMemRefType)
            else [storage]
            for type, storage in zip(self.type.inputs, self.arguments, strict=True)
        ]

    @cached_property
    def function_type(self) -> llvm.LLVMFunctionType:
        inputs = [llvm_type(slot) for slots in self.parameters for slot in slots]
        if self.is_indirect:
            return llvm.LLVMFunctionType([POINTER, *inputs], None)
        return llvm.LLVMFunctionType(inputs, llvm_type(self.frame) if self.frame else None)

    @cached_property
    def result_paths(self) -> list[tuple[int, ...]]:
        return [()] if len(self.results) == 1 else [(i,) for i in range(len(self.results))]

    def unroll(self, b: Builder, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        slots = []
        for type, storage, value in zip(self.type.inputs, self.arguments, arguments, strict=True):
            is_memref = isinstance(type, AnyMemRefType)
            slots += llvm_ops.unpack(b, storage, value) if is_memref else [value]
        return slots

    def replace_call(
        self,
        b: Builder,
        call: Operation,
        callee: Attribute | SSAValue,
        arguments: Sequence[SSAValue],
    ) -> None:
        if not self.is_indirect:
            returned = _emit_call(b, callee, self.unroll(b, arguments), self.frame)
            parts = zip(self.result_paths, map(llvm_type, self.results), strict=True)
            replace(call, [llvm_ops.extract(b, returned[0], path, type) for path, type in parts])
            return
        assert self.frame is not None
        region = call.parent_region()
        assert region is not None
        with b.at(region.blocks[0], region.blocks[0].first_op):
            memory = llvm_ops.stack_slot(b, self.frame.size_bytes, self.frame.align_bytes)
        _emit_call(b, callee, [memory, *self.unroll(b, arguments)], None)
        for result, (offset_bytes, storage) in zip(call.results, self.result_fields, strict=True):
            # Each use loads it anew, so that few values are live at once.
            for use in list(result.uses):
                b.move_before(use.operation)
                address = llvm_ops.advance(b, memory, offset_bytes)
                loaded = llvm_ops.load(b, address, result.type, storage.align_bytes)
                use.operation.operands[use.index] = loaded
        erase(call)

    def return_indirectly(self, function: Operation, memory: SSAValue) -> None:
        """Replace the returns of `function`. A result that has only one value, apart from the
        undefined ones of a failure, is stored where it is defined, and so need not stay live."""
        b, blocks = Builder(function), function.regions[0].blocks
        returns = [
            last for block in blocks if (last := block.last_op) and last.name == "func.return"
        ]
        for position, (offset_bytes, storage) in enumerate(self.result_fields):
            sites = {
                op: op.operands[position]
                for op in returns
                if getattr(op.operands[position].owner, "name", "") != "llvm.mlir.undef"
            }
            for op, value in sites.items():
                b.move_before(op)
                with b.after(value) if len(sites) == 1 else nullcontext():
                    address = llvm_ops.advance(b, memory, offset_bytes)
                    llvm_ops.store(b, value, address, storage.align_bytes)
        for op in returns:
            Builder(op).op("llvm.return")
            erase(op)

    @cached_property
    def result_fields(self) -> list[tuple[int, Storage]]:
        """The byte offset of each result in the frame, and its storage."""
        offsets = UNROLLED.frame(self.results).offsets_bytes.values()
        return list(zip(offsets, self.results, strict=True))

    def finish(self, b: Builder, results: Sequence[SSAValue]) -> None:
        frame = self.frame and llvm_ops.insert(b, llvm_type(self.frame), self.result_paths, results)
        b.op("llvm.return", [frame] if frame else [])


@lru_cache(maxsize=256)
def native_signature(
    type: FunctionType, target: Target, is_internal: bool = False
) -> NativeSignature:
    """Support functions and their calls have the same few types in every module."""
    return NativeSignature(type, target, is_internal)


def _emit_call(
    b: Builder, callee: Attribute | SSAValue, slots: Sequence[SSAValue], returned: Storage | None
) -> Sequence[SSAValue]:
    """An `llvm.call` of a symbol or of a pointer."""
    named = {"callee": callee} if isinstance(callee, Attribute) else {}
    operands = [callee, *slots] if isinstance(callee, SSAValue) else slots
    types = [llvm_type(returned)] if returned else []
    sizes = segment_sizes(operands, ())
    return b.op("llvm.call", operands, types, operandSegmentSizes=sizes, **named).results  # type: ignore[arg-type]
