"""`rt-add-exports`: each public function gets the symbols of a convention.

By default those are upstream's two, the plain and the C one. Only `xla` has a channel for an error;
the others print it and abort, as upstream's do. What they all return is plain `malloc` memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, MemRefType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from rt_types.abi import conventions
from rt_types.abi.attributes import EXTENSIONS, check_call, conventions_of
from rt_types.abi.descriptor import field_offset_bytes
from rt_types.abi.handles import C_FUNCTIONS, check_for_c, innermost, is_handle
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.abi.xla import check_results_to_outs, outs_of
from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import signature_of
from rt_types.layout.algebra.strided import Strided
from rt_types.lowering import support
from rt_types.lowering.calls.context import PUBLIC_NAME
from rt_types.lowering.calls.declarations import extended
from rt_types.lowering.calls.marshalling import CInterface, pointers_for_memrefs
from rt_types.lowering.calls.xla import XlaCall
from rt_types.lowering.copier import CALLERS
from rt_types.lowering.ir import llvm_ops, symbols
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.editing import definitions
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.outlining import start_function
from rt_types.lowering.ir.target_pass import TargetPass, blaming
from rt_types.lowering.memref.values import Descriptors, Ranked, Unranked
from rt_types.types.shaped import AnyMemRefType, descriptor_view


@dataclass(frozen=True)
class AddExports(TargetPass):
    name = "rt-add-exports"

    convention: str | None = None
    results_to_outs: bool = False
    """Whether `rt-results-to-outs` has run, and results go through slots."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        check_results_to_outs(self.convention, self.results_to_outs)
        target, present = self.machine_for(op), symbols_of(op)
        conventions.find_convention(self.convention or "unrolled", target)
        has_tasks, taken = support.is_shared(present), {*present, *symbols.NEEDED_FROM_LIBC}
        taken |= {*symbols.NEEDED_FOR_TASKS, *C_FUNCTIONS} if has_tasks else set()
        taken |= symbols.NEEDED_FOR_THREADS if any(name in present for name in CALLERS) else set()
        for kernel in (kernel for kernel in definitions(op) if PUBLIC_NAME in kernel.attributes):
            exporter, default = _Exporter(kernel, target, has_tasks), conventions.DEFAULT_SYMBOLS
            for convention in conventions_of(kernel, self.convention, default, exporter.name):
                symbol = conventions.find_convention(convention, target).symbol(exporter.name)
                _claim(symbol, taken, kernel)
                with blaming(kernel):
                    exporter.export(convention, symbol, self.results_to_outs)
            del kernel.attributes[PUBLIC_NAME]
        support.declare_called(op)


def _claim(symbol: str, taken: set[str], kernel: Operation) -> None:
    if symbol in taken or symbol.startswith(symbols.RESERVED_PREFIXES) or not symbol.isprintable():
        raise refuse(kernel, f"the symbol {symbol!r} is taken or reserved", "rename the function")
    taken.add(symbol)


class _Exporter:
    def __init__(self, kernel: Operation, target: Target, has_tasks: bool) -> None:
        self.kernel = kernel
        self.target = target
        self.has_tasks = has_tasks
        self.name = reading.text(kernel, PUBLIC_NAME)
        self.plain: str | None = None
        self.b = Builder(kernel)
        self.descriptors = Descriptors(self.b, target)
        threaded = signature_of(kernel)
        self.inputs, self.outputs = threaded.inputs.data[1:], threaded.outputs.data[:-1]
        self.signature = FunctionType.from_lists(self.inputs, self.outputs)

    def export(self, convention: str, symbol: str, results_to_outs: bool) -> None:
        if any(isinstance(type, FunctionType) for type in (*self.inputs, *self.outputs)):
            reason = f"outside code has no function value to give @{self.name}"
            raise refuse(self.kernel, reason, "make it private")
        check_for_c(self.signature)
        check_call(self.kernel)
        if convention == "xla":
            self._xla(symbol, results_to_outs)
        elif convention == "bare-ptr":
            self._bare(symbol)
        elif convention == "c-interface":
            interface = CInterface(self.b, self.signature, self.target)
            parameters = self._define(symbol, interface.type)
            self._return(interface.serve(self._forward, parameters))
        elif self._return(self._run(self._define(symbol, self.signature))):
            self.plain = symbol

    def _return(self, results: Sequence[SSAValue]) -> bool:
        """Return the results, extended if an attribute says so. Tell whether their types stay."""
        function, stated = self.b.block.parent_op(), self.kernel.attributes
        assert function is not None
        if stated.keys() & EXTENSIONS:
            results = [extended(self.b, result, stated, self.target) for result in results]
        self.b.op("func.return", results)
        before = signature_of(function)
        after = FunctionType.from_lists(before.inputs.data, [result.type for result in results])
        function.properties["function_type"] = after
        return after == before

    def _forward(self, given: Sequence[SSAValue], types: Sequence[Attribute]) -> Sequence[SSAValue]:
        if self.plain is None:
            return self._run(given)
        return self.b.call(self.plain, given, types)

    def _run(self, arguments: Sequence[SSAValue], bare: bool = False) -> list[SSAValue]:
        """A whole call, which aborts if it fails."""
        context = self._open()
        *results, status = self._call(context, arguments)
        support.call(self.b, "rt.abort_unless", status, context=context)
        hand_over = self._hand_over_bare if bare else self._hand_over
        returned = [hand_over(context, result) for result in results]
        self._close(context, self.outputs)
        return returned

    def _bare(self, symbol: str) -> None:
        b, rules = self.b, conventions.BarePointer(self.target)
        for type in (*self.inputs, *self.outputs):
            rules.storage(type)
        bare = FunctionType.from_lists(*map(pointers_for_memrefs, (self.inputs, self.outputs)))
        arguments = list(self._define(symbol, bare))
        for i, type in enumerate(self.inputs):
            if isinstance(type, MemRefType):
                whole = Ranked(arguments[i], arguments[i], descriptor_view(type))  # type: ignore[arg-type]
                arguments[i] = b.relabel(self.descriptors.pack(whole), type)
        self._return(self._run(arguments, bare=True))

    def _xla(self, symbol: str, results_to_outs: bool) -> None:
        b, outs = self.b, outs_of(self.signature) if results_to_outs else []
        count = max(len(self.inputs) - len(outs), 0)
        if list(self.inputs[count:]) != [self.outputs[i] for i in outs]:
            raise refuse(self.kernel, f"@{self.name} has no outs", "run rt-results-to-outs first")
        signature = FunctionType.from_lists(self.inputs[:count], self.outputs)
        xla = XlaCall(b, signature, self.target, results_to_outs)
        (args,) = self._define(symbol, FunctionType.from_lists([POINTER], []))
        run, succeeded, failed = Block(), Block(), Block()
        assert b.block.parent is not None
        b.block.parent.add_block([run, succeeded, failed])

        context, theirs = self._open(), xla.caller_context(args)
        arguments, fit = xla.read_arguments(args, context)
        b.cond_branch(b.truth(fit), (run, ()), (failed, ()))
        b.move_to(run)
        *results, status = self._call(context, arguments)
        b.cond_branch(status, (succeeded, ()), (failed, ()))
        b.move_to(succeeded)
        for position in xla.returned:
            xla.write_result(args, position, self._hand_over(context, results[position]))
        for block, returned in (succeeded, self.outputs), (failed, ()):
            b.move_to(block)
            support.call(b, "rt.tell_outcome", theirs, b.truth(block is succeeded), context=context)
            self._close(context, returned)
            b.op("func.return")

    def _define(self, name: str, type: FunctionType) -> Sequence[SSAValue]:
        self.b.move_before(self.kernel)
        return start_function(self.b, name, type, is_public=True)

    def _open(self) -> SSAValue:
        b = self.b
        context = b.relabel(llvm_ops.stack_slot(b, support.CONTEXT_BYTES, 8), support.CONTEXT)
        support.call(b, "rt.open", context=context)
        return context

    def _call(self, context: SSAValue, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        operands = [context, *(context if a.type == support.CONTEXT else a for a in arguments)]
        types = signature_of(self.kernel).outputs.data
        return self.b.call(reading.text(self.kernel, "sym_name"), operands, types)

    def _close(self, context: SSAValue, returned: Sequence[Attribute]) -> None:
        """A caller that gets no handle cannot wait, and yet tasks may be using its arguments."""
        must_wait = self.has_tasks and not any(map(is_handle, returned))
        support.call(self.b, "rt.drain" if must_wait else "rt.close", context=context)

    def _hand_over(self, context: SSAValue, result: SSAValue) -> SSAValue:
        """Make the caller the owner of a result, and of an unranked one's descriptor."""
        b, descriptors, (content, depth) = self.b, self.descriptors, innermost(result.type)
        if not isinstance(content, AnyMemRefType):
            return result
        if depth:
            handle = b.relabel(result, POINTER)
            support.call(b, "rt.release_later", handle, depth - 1, context=context)
            return result
        memref = descriptors.unpack(result)
        support.call(b, "rt.release", descriptors.base(memref).allocated, context=context)
        if not isinstance(memref, Unranked):
            return result
        size_bytes = field_offset_bytes("end", memref.rank, self.target)
        (copy,) = support.call(b, "rt.duplicate", memref.descriptor, size_bytes)
        return b.relabel(descriptors.pack(Unranked(memref.rank, copy)), result.type)

    def _hand_over_bare(self, context: SSAValue, result: SSAValue) -> SSAValue:
        if not isinstance(result.type, MemRefType):
            return self._hand_over(context, result)
        memref = self.descriptors.base(self.descriptors.unpack(result))
        view = cast("Strided[int]", memref.view)  # The convention takes only static layouts.
        unit = storage_of(result.type.element_type, self.target).size_bytes
        steps = [(n - 1) * stride for n, stride in zip(view.sizes, view.strides, strict=True)]
        count = 0 if 0 in view.sizes else view.offset + 1 + sum(max(n, 0) for n in steps)
        pointers = memref.allocated, memref.aligned
        return support.call(self.b, "rt.bare", *pointers, count * unit, context=context)[0]
