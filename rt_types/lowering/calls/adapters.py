"""The code on both sides of each convention, written in terms of the unrolled one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, cast

from xdsl.dialects.builtin import FunctionType, IntegerType, MemRefType, Signedness, i32
from xdsl.ir import Attribute, Block, SSAValue

from rt_types.abi import conventions
from rt_types.abi.calculator import storage_under
from rt_types.abi.conventions import Convention
from rt_types.abi.descriptor import GLOBAL_MARK
from rt_types.abi.storage import Storage
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.abi.xla import outs_of
from rt_types.layout.algebra.strided import Strided
from rt_types.lowering import support
from rt_types.lowering.calls.export_builder import ExportBuilder
from rt_types.lowering.calls.unrolled import NativeSignature
from rt_types.lowering.calls.xla import XlaCall
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.memref.values import Descriptors, Ranked
from rt_types.types.shaped import AnyMemRefType, descriptor_view

Call: TypeAlias = Callable[[Sequence[SSAValue], Sequence[Attribute]], Sequence[SSAValue]]
"""Emits a call of the symbol, with these operands and result types."""


@dataclass
class Adapter:
    """Adapts a function of `signature` to a convention. This class itself changes nothing."""

    convention: Convention
    b: Builder
    signature: FunctionType
    target: Target
    results_to_outs: bool

    @property
    def type(self) -> FunctionType:
        """The type of the symbol, which `rt-lower-signatures` will unroll."""
        return self.signature

    def call(self, name: str, call: Call, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        """Emit the caller's side for the external function `name`, and give its results."""
        return call(arguments, self.signature.outputs.data)

    def export(self, export: ExportBuilder, symbol: str) -> None:
        """Emit the callee's side: define `symbol`, which runs the kernel."""
        if export.finish(export.run(export.start(symbol, self.type))):
            export.plain_symbol = symbol


def pointers_for_memrefs(types: Sequence[Attribute]) -> list[Attribute]:
    return [POINTER if isinstance(type, AnyMemRefType) else type for type in types]


class _CInterface(Adapter):
    @cached_property
    def _native(self) -> NativeSignature:
        return NativeSignature(self.signature, self.target)

    @cached_property
    def _frame(self) -> Storage | None:
        """What the result pointer points to, if there is one."""
        is_indirect = self.convention.returns_by_pointer(self._native.results)
        return self._native.frame if is_indirect else None

    @property
    def type(self) -> FunctionType:
        inputs = pointers_for_memrefs(self.signature.inputs.data)
        if self._frame is None:
            return FunctionType.from_lists(inputs, self.signature.outputs.data)
        return FunctionType.from_lists([POINTER, *inputs], [])

    def call(self, name: str, call: Call, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        b, native, frame, operands = self.b, self._native, self._frame, self._operands(arguments)
        if frame is None:
            return call(operands, self.signature.outputs.data)
        memory = llvm_ops.stack_slot(b, frame.size_bytes, frame.align_bytes)
        call([memory, *operands], [])

        return [
            llvm_ops.load_as(b, llvm_ops.advance(b, memory, at), type, s.align_bytes, self.target)
            for (at, s), type in zip(native.result_fields, self.signature.outputs, strict=True)
        ]

    def export(self, export: ExportBuilder, symbol: str) -> None:
        b, native, frame = self.b, self._native, self._frame
        parameters = export.start(symbol, self.type)
        given = zip(parameters[frame is not None :], native.arguments, export.inputs, strict=True)
        arguments = [
            llvm_ops.load_as(b, value, type, storage.align_bytes, self.target)
            if isinstance(type, AnyMemRefType)
            else value
            for value, storage, type in given
        ]
        results = export.run(arguments)
        parts = zip(native.result_fields, results, strict=True)
        for (at, storage), result in parts if frame is not None else ():
            address = llvm_ops.advance(b, parameters[0], at)
            llvm_ops.store_lowered(b, result, address, storage.align_bytes, self.target)
        export.finish(results if frame is None else [])

    def _operands(self, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        return [
            self._spill(value, storage) if isinstance(value.type, AnyMemRefType) else value
            for value, storage in zip(arguments, self._native.arguments, strict=True)
        ]

    def _spill(self, value: SSAValue, storage: Storage) -> SSAValue:
        memory = llvm_ops.stack_slot(self.b, storage.size_bytes, storage.align_bytes)
        llvm_ops.store_lowered(self.b, value, memory, storage.align_bytes, self.target)
        return memory


class _BarePointer(Adapter):
    """Upstream takes the aligned pointer, and returns the allocated one."""

    @property
    def type(self) -> FunctionType:
        sides = self.signature.inputs.data, self.signature.outputs.data
        for type in (*sides[0], *sides[1]):
            storage_under(self.convention, type, self.target)
        return FunctionType.from_lists(*map(pointers_for_memrefs, sides))

    def call(self, name: str, call: Call, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        b, descriptors, types = self.b, Descriptors(self.b, self.target), self.type.outputs.data
        memrefs = {
            value: descriptors.base(descriptors.unpack(value))
            for value in arguments
            if isinstance(value.type, MemRefType)
        }
        results = list(call([memrefs[v].aligned if v in memrefs else v for v in arguments], types))
        for position, type in enumerate(self.signature.outputs):
            if isinstance(type, MemRefType):
                pointer = allocated = results[position]
                address = llvm_ops.number_of(b, pointer)
                b.check(
                    b.cmpi("ne", address, b.integer(GLOBAL_MARK)),
                    "under 'bare-ptr' a returned global has lost its address\n"
                    "note: use another convention",
                )
                for memref in memrefs.values():
                    is_it = b.cmpi("eq", address, llvm_ops.number_of(b, memref.aligned))
                    allocated = b.choose(is_it, memref.allocated, allocated)
                results[position] = self._memref(allocated, pointer, type)
        return results

    def export(self, export: ExportBuilder, symbol: str) -> None:
        arguments = [
            self._memref(value, value, type) if isinstance(type, MemRefType) else value
            for value, type in zip(export.start(symbol, self.type), export.inputs, strict=True)
        ]

        def hand_over(context: SSAValue, result: SSAValue) -> SSAValue:
            if isinstance(result.type, MemRefType):
                return self._pointer(context, result, result.type)
            return export.hand_over(context, result)

        export.finish(export.run(arguments, hand_over))

    def _memref(self, allocated: SSAValue, aligned: SSAValue, type: MemRefType) -> SSAValue:
        whole = Ranked(allocated, aligned, descriptor_view(type))  # type: ignore[arg-type]
        return self.b.relabel(Descriptors(self.b, self.target).pack(whole), type)

    def _pointer(self, context: SSAValue, result: SSAValue, type: MemRefType) -> SSAValue:
        """One pointer through which the caller can both read the result and free it."""
        descriptors = Descriptors(self.b, self.target)
        memref = descriptors.base(descriptors.unpack(result))
        view = cast("Strided[int]", memref.view)  # The convention takes only static layouts.
        unit = storage_of(type.element_type, self.target).size_bytes
        steps = [(n - 1) * stride for n, stride in zip(view.sizes, view.strides, strict=True)]
        count = 0 if 0 in view.sizes else view.offset + 1 + sum(max(n, 0) for n in steps)
        pointers = memref.allocated, memref.aligned
        return support.call(self.b, "rt.bare", *pointers, count * unit, context=context)[0]


class _Xla(Adapter):
    @property
    def type(self) -> FunctionType:
        return FunctionType.from_lists([POINTER], [])

    def call(self, name: str, call: Call, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        xla = XlaCall(self.b, self.signature, self.target, self.results_to_outs)
        return xla.call(name, lambda args: call([args], []), arguments)

    def export(self, export: ExportBuilder, symbol: str) -> None:
        b, inputs, outputs = self.b, export.inputs, export.outputs
        outs = outs_of(self.signature) if self.results_to_outs else []
        count = max(len(inputs) - len(outs), 0)
        if list(inputs[count:]) != [outputs[i] for i in outs]:
            reason = f"@{export.name} has no outs"
            raise refuse(export.kernel, reason, "run rt-results-to-outs first")
        signature = FunctionType.from_lists(inputs[:count], outputs)
        xla = XlaCall(b, signature, self.target, self.results_to_outs)
        (args,) = export.start(symbol, self.type)
        run, succeeded, failed = Block(), Block(), Block()
        assert b.block.parent is not None
        b.block.parent.add_block([run, succeeded, failed])

        context, theirs = export.open_context(), xla.caller_context(args)
        arguments, fit = xla.read_arguments(args, context)
        b.cond_branch(b.truth(fit), (run, ()), (failed, ()))
        b.move_to(run)
        *results, status = export.call_kernel(context, arguments)
        b.cond_branch(status, (succeeded, ()), (failed, ()))
        b.move_to(succeeded)
        for position in xla.returned:
            xla.write_result(args, position, export.hand_over(context, results[position]))
        for block, returned in (succeeded, outputs), (failed, ()):
            b.move_to(block)
            support.call(b, "rt.tell_outcome", theirs, b.truth(block is succeeded), context=context)
            export.close_context(context, returned)
            b.op("func.return")


class _Status(_CInterface):
    """The exported function has been through `rt-guard-exports`, and takes the pointers already."""

    @property
    def type(self) -> FunctionType:
        trailing = [POINTER] * (len(self.signature.outputs) + 1)
        return FunctionType.from_lists(
            [*pointers_for_memrefs(self.signature.inputs.data), *trailing], [i32]
        )

    def call(self, name: str, call: Call, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        b, results, word = self.b, self._native.results, self.target.pointer_bytes
        slots = [
            llvm_ops.stack_slot(b, result.size_bytes, result.align_bytes) for result in results
        ]
        message = llvm_ops.stack_slot(b, word, word)
        llvm_ops.store(b, llvm_ops.address(b, 0), message, word)
        (status,) = call([*self._operands(arguments), *slots, message], [i32])
        b.check(support.call(b, "rt.hear_status", status, message)[0], f"@{name} failed")
        parts = zip(slots, self.signature.outputs, results, strict=True)
        return [llvm_ops.load_as(b, at, type, s.align_bytes, self.target) for at, type, s in parts]

    def export(self, export: ExportBuilder, symbol: str) -> None:
        b, count = self.b, len(export.outputs)
        if any(isinstance(t, AnyMemRefType) for t in export.inputs) or len(export.inputs) < count:
            raise refuse(
                export.kernel, f"@{export.name} has no guard", "run rt-guard-exports first"
            )
        *given, message = export.start(
            symbol, FunctionType.from_lists([*export.inputs, POINTER], [i32])
        )
        succeeded, failed, context = Block(), Block(), export.open_context()
        assert b.block.parent is not None
        b.block.parent.add_block([succeeded, failed])
        *results, status = export.call_kernel(context, given)
        b.cond_branch(status, (succeeded, ()), (failed, ()))
        b.move_to(succeeded)
        for result, address in zip(results, given[len(given) - count :], strict=True):
            align_bytes = storage_of(result.type, self.target).align_bytes
            whole = self._whole_bytes(export.hand_over(context, result))
            llvm_ops.store_lowered(b, whole, address, align_bytes, self.target)
        for block in succeeded, failed:
            b.move_to(block)
            support.call(b, "rt.tell_status", message, b.truth(block is succeeded), context=context)
            export.close_context(context, ())  # No task outlives the borrowed arguments.
            b.op("func.return", [b.constant(block is failed, i32)])

    def _whole_bytes(self, value: SSAValue) -> SSAValue:
        """An integer of an odd width is extended, so that C may read it as it is."""
        type, bits = value.type, 8 * storage_of(value.type, self.target).size_bytes
        if not isinstance(type, IntegerType) or type.bitwidth == bits:
            return value
        has_zeros = type.bitwidth == 1 or type.signedness.data is Signedness.UNSIGNED
        plain = self.b.relabel(value, IntegerType(type.bitwidth))
        return self.b.value(
            "arith.extui" if has_zeros else "arith.extsi", [plain], IntegerType(bits)
        )


_ADAPTERS: dict[type, type[Adapter]] = {
    conventions.Convention: Adapter,
    conventions.CInterface: _CInterface,
    conventions.BarePointer: _BarePointer,
    conventions.Xla: _Xla,
    conventions.Status: _Status,
}


def adapter_for(
    convention: Convention,
    b: Builder,
    signature: FunctionType,
    target: Target,
    results_to_outs: bool = False,
) -> Adapter:
    """A convention without an adapter of its own has that of its nearest base class."""
    kind = next(_ADAPTERS[base] for base in type(convention).__mro__ if base in _ADAPTERS)
    return kind(convention, b, signature, target, results_to_outs)
