"""`rt-add-exports`: each public function gets upstream's two symbols, the plain and the C one.

They have no channel for an error, so they print it and abort, as upstream's do. What they return
is plain `malloc` memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from rt_types.abi import conventions
from rt_types.abi.descriptor import field_offset_bytes
from rt_types.abi.targets import Target
from rt_types.dialects import reading
from rt_types.dialects.func import signature_of
from rt_types.dialects.verifier import symbols_of
from rt_types.lowering import llvm_ops, support, symbols
from rt_types.lowering.builder import Builder, refuse
from rt_types.lowering.context import PUBLIC_NAME
from rt_types.lowering.editing import definitions
from rt_types.lowering.marshalling import CInterface
from rt_types.lowering.memrefs.values import Descriptors, Unranked
from rt_types.lowering.target_pass import TargetPass, blaming
from rt_types.types.shaped import AnyMemRefType


@dataclass(frozen=True)
class AddExports(TargetPass):
    name = "rt-add-exports"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        taken = set(symbols_of(op)) | symbols.NEEDED_FROM_LIBC
        for kernel in (kernel for kernel in definitions(op) if PUBLIC_NAME in kernel.attributes):
            name = reading.text(kernel, PUBLIC_NAME)
            c_name = conventions.CInterface(self.machine).symbol(name)
            for symbol in name, c_name:
                if (
                    symbol in taken
                    or symbol.startswith(symbols.RESERVED_PREFIXES)
                    or not symbol.isprintable()
                ):
                    raise refuse(
                        kernel, f"the symbol {symbol!r} is taken or reserved", "rename the function"
                    )
                taken.add(symbol)
            with blaming(kernel):
                _export(kernel, name, c_name, self.machine)
            del kernel.attributes[PUBLIC_NAME]
        support.declare_called(op)


def _define(b: Builder, kernel: Operation, name: str, type: FunctionType) -> Sequence[SSAValue]:
    body = Block(arg_types=type.inputs)
    b.move_before(kernel)
    b.op("func.func", regions=[Region(body)], sym_name=StringAttr(name), function_type=type)
    b.move_to(body)
    return body.args


def _export(kernel: Operation, name: str, c_name: str, target: Target) -> None:
    b, threaded = Builder(kernel), signature_of(kernel)
    signature = FunctionType.from_lists(threaded.inputs.data[1:], threaded.outputs.data[:-1])
    if any(isinstance(type, FunctionType) for type in (*signature.inputs, *signature.outputs)):
        raise refuse(
            kernel, f"outside code has no function value to give @{name}", "make it private"
        )

    arguments = _define(b, kernel, name, signature)
    context = b.relabel(llvm_ops.stack_slot(b, support.CONTEXT_BYTES, 8), support.CONTEXT)
    support.call(b, "rt.open", context=context)
    operands = [context, *(context if a.type == support.CONTEXT else a for a in arguments)]
    callee = SymbolRefAttr(reading.text(kernel, "sym_name"))
    *results, status = b.op("func.call", operands, threaded.outputs.data, callee=callee).results
    support.call(b, "rt.abort_unless", status, context=context)
    returned = [_hand_over(Descriptors(b, target), context, result) for result in results]
    support.call(b, "rt.close", context=context)
    b.op("func.return", returned)

    def call_plain(operands: Sequence[SSAValue], types: Sequence[Attribute]) -> Sequence[SSAValue]:
        return b.op("func.call", operands, types, callee=SymbolRefAttr(name)).results

    interface = CInterface(b, signature, target)
    b.op("func.return", interface.serve(call_plain, _define(b, kernel, c_name, interface.type)))


def _hand_over(descriptors: Descriptors, context: SSAValue, result: SSAValue) -> SSAValue:
    """Make the caller the owner of a result, and of an unranked one's descriptor."""
    if not isinstance(result.type, AnyMemRefType):
        return result
    b, memref = descriptors.b, descriptors.unpack(result)
    support.call(b, "rt.release", descriptors.base(memref).allocated, context=context)
    if not isinstance(memref, Unranked):
        return result
    size_bytes = field_offset_bytes("end", memref.rank, descriptors.target)
    (copy,) = support.call(b, "rt.duplicate", memref.descriptor, size_bytes)
    return b.relabel(descriptors.pack(Unranked(memref.rank, copy)), result.type)
