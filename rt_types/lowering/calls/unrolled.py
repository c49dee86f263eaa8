"""A function type under the unrolled convention: its slots, its frame, and a call of it."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

from xdsl.dialects import llvm
from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute, SSAValue

from rt_types.abi.conventions import UNROLLED
from rt_types.abi.storage import Storage, leaves
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.dialects.common import reading
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, segment_sizes
from rt_types.lowering.ir.llvm_ops import llvm_type
from rt_types.types.shaped import AnyMemRefType


class NativeSignature:
    """The parameters and the result that a function type has under the unrolled convention."""

    def __init__(self, type: FunctionType, target: Target) -> None:
        self.type = type
        self.arguments = [storage_of(argument, target) for argument in type.inputs]
        self.results = [storage_of(result, target) for result in type.outputs]
        self.frame = UNROLLED.returned(self.results)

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
        return llvm.LLVMFunctionType(inputs, llvm_type(self.frame) if self.frame else None)

    @cached_property
    def result_paths(self) -> list[tuple[int, ...]]:
        return [()] if len(self.results) == 1 else [(i,) for i in range(len(self.results))]

    def unroll(self, b: Builder, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        slots = []
        for type, storage, value in zip(self.type.inputs, self.arguments, arguments, strict=True):
            slots += (
                llvm_ops.unpack(b, storage, value) if isinstance(type, AnyMemRefType) else [value]
            )
        return slots

    def pack(self, b: Builder, slots: Sequence[SSAValue]) -> list[SSAValue]:
        """The inverse of `unroll`."""
        groups = reading.split(slots, map(len, self.parameters))
        return [
            llvm_ops.pack(b, storage, group) if isinstance(type, AnyMemRefType) else group[0]
            for type, storage, group in zip(self.type.inputs, self.arguments, groups, strict=True)
        ]

    def call(
        self, b: Builder, callee: Attribute | SSAValue, arguments: Sequence[SSAValue]
    ) -> list[SSAValue]:
        returned = _emit_call(b, callee, self.unroll(b, arguments), self.frame)
        return [
            llvm_ops.extract(b, returned[0], path, llvm_type(result))
            for path, result in zip(self.result_paths, self.results, strict=True)
        ]

    def finish(self, b: Builder, results: Sequence[SSAValue]) -> None:
        frame = self.frame and llvm_ops.insert(b, llvm_type(self.frame), self.result_paths, results)
        b.op("llvm.return", [frame] if frame else [])


@lru_cache(maxsize=256)
def native_signature(type: FunctionType, target: Target) -> NativeSignature:
    """Support functions and their calls have the same few types in every module."""
    return NativeSignature(type, target)


def _emit_call(
    b: Builder, callee: Attribute | SSAValue, slots: Sequence[SSAValue], returned: Storage | None
) -> Sequence[SSAValue]:
    """An `llvm.call` of a symbol or of a pointer."""
    named = {"callee": callee} if isinstance(callee, Attribute) else {}
    operands = [callee, *slots] if isinstance(callee, SSAValue) else slots
    types = [llvm_type(returned)] if returned else []
    sizes = segment_sizes(operands, ())
    return b.op("llvm.call", operands, types, operandSegmentSizes=sizes, **named).results  # type: ignore[arg-type]
