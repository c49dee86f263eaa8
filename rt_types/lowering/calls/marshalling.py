"""Calls across the other conventions, written in terms of the unrolled one."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import FunctionType, MemRefType
from xdsl.ir import Attribute, SSAValue

from rt_types.abi.conventions import BarePointer, Unrolled
from rt_types.abi.descriptor import GLOBAL_MARK
from rt_types.abi.storage import Storage, Struct
from rt_types.abi.targets import Target
from rt_types.lowering.calls.unrolled import NativeSignature
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.llvm_ops import POINTER, llvm_type
from rt_types.lowering.memref.values import Descriptors, Ranked
from rt_types.types.shaped import AnyMemRefType, descriptor_view

Call = Callable[[Sequence[SSAValue], Sequence[Attribute]], Sequence[SSAValue]]
"""Emits a call with these operands and result types."""


def pointers_for_memrefs(types: Sequence[Attribute]) -> list[Attribute]:
    return [POINTER if isinstance(type, AnyMemRefType) else type for type in types]


class CInterface:
    """Both sides of `_mlir_ciface_NAME`."""

    def __init__(self, b: Builder, signature: FunctionType, target: Target) -> None:
        self.b = b
        self.signature = signature
        self.native = NativeSignature(signature, target)
        self.frame = self.native.frame if isinstance(self.native.frame, Struct) else None

    @property
    def type(self) -> FunctionType:
        inputs = pointers_for_memrefs(self.signature.inputs.data)
        if self.frame is None:
            return FunctionType.from_lists(inputs, self.signature.outputs.data)
        return FunctionType.from_lists([POINTER, *inputs], [])

    def call(self, call: Call, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        b, native = self.b, self.native
        operands = [
            self._spill(value, storage) if isinstance(value.type, AnyMemRefType) else value
            for value, storage in zip(arguments, native.arguments, strict=True)
        ]
        if self.frame is None:
            return call(operands, self.signature.outputs.data)
        memory = llvm_ops.stack_slot(b, self.frame.size_bytes, self.frame.align_bytes)
        call([memory, *operands], [])
        frame = llvm_ops.load(b, memory, llvm_type(self.frame), self.frame.align_bytes)
        parts = zip(native.result_paths, native.results, self.signature.outputs, strict=True)
        return [
            b.relabel(llvm_ops.extract(b, frame, path, llvm_type(s)), t) for path, s, t in parts
        ]

    def serve(self, call: Call, parameters: Sequence[SSAValue]) -> Sequence[SSAValue]:
        """The inverse of `call`: pass the parameters on, and give what to return."""
        b, native, given = self.b, self.native, parameters[self.frame is not None :]
        arguments = [
            b.relabel(llvm_ops.load(b, value, llvm_type(storage), storage.align_bytes), type)
            if isinstance(type, AnyMemRefType)
            else value
            for value, storage, type in zip(
                given, native.arguments, self.signature.inputs, strict=True
            )
        ]
        results = call(arguments, self.signature.outputs.data)
        if self.frame is None:
            return results
        lowered = [b.relabel(r, llvm_type(s)) for r, s in zip(results, native.results, strict=True)]
        frame = llvm_ops.insert(b, llvm_type(self.frame), native.result_paths, lowered)
        llvm_ops.store(b, frame, parameters[0], self.frame.align_bytes)
        return []

    def _spill(self, value: SSAValue, storage: Storage) -> SSAValue:
        memory = llvm_ops.stack_slot(self.b, storage.size_bytes, storage.align_bytes)
        llvm_ops.store(
            self.b, self.b.relabel(value, llvm_type(storage)), memory, storage.align_bytes
        )
        return memory


def call_bare(
    b: Builder, signature: FunctionType, target: Target, call: Call, arguments: Sequence[SSAValue]
) -> Sequence[SSAValue]:
    """A call under `bare-ptr`. Upstream takes the aligned pointer, and returns the allocated one."""
    rules: Unrolled = BarePointer(target)
    for type in (*signature.inputs, *signature.outputs):
        rules.storage(type)
    descriptors = Descriptors(b, target)
    lent = {
        v: descriptors.base(descriptors.unpack(v))
        for v in arguments
        if isinstance(v.type, MemRefType)
    }
    operands = [lent[value].aligned if value in lent else value for value in arguments]
    results = list(call(operands, pointers_for_memrefs(signature.outputs.data)))
    for position, type in enumerate(signature.outputs):
        if isinstance(type, MemRefType):
            pointer = allocated = results[position]
            address = llvm_ops.number_of(b, pointer)
            b.check(
                b.cmpi("ne", address, b.integer(GLOBAL_MARK)),
                "under 'bare-ptr' a returned global has lost its address\nnote: use another convention",
            )
            for memref in lent.values():
                is_it = b.cmpi("eq", address, llvm_ops.number_of(b, memref.aligned))
                allocated = b.choose(is_it, memref.allocated, allocated)
            whole = Ranked(allocated, pointer, descriptor_view(type))  # type: ignore[arg-type]
            results[position] = b.relabel(descriptors.pack(whole), type)
    return results
