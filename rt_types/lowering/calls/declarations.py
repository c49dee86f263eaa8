"""`rt-wrap-declarations`: calls to external code go through a wrapper function.

The wrapper takes ownership of the memory that the external code returns. It has the same convention
as any other function, so it can also be called indirectly.
"""

from collections.abc import Sequence
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, IntegerAttr, MemRefType, ModuleOp, StringAttr
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from rt_types.abi.attributes import callee_convention, check_call
from rt_types.abi.conventions import Convention
from rt_types.abi.descriptor import GLOBAL_MARK
from rt_types.abi.handles import has_handles
from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import argument_attributes, is_declaration, signature_of
from rt_types.lowering import support
from rt_types.lowering.analysis.calls import REFERENCES, redirect, referenced
from rt_types.lowering.calls.adapters import adapter_for
from rt_types.lowering.calls.export_builder import extended
from rt_types.lowering.ir import llvm_ops, symbols
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.editing import erase, functions, ops_in
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.outlining import start_function
from rt_types.lowering.ir.target_pass import TargetPass, blaming
from rt_types.lowering.memref.custom_calls import MAY_FAIL, has_no_cause, or_zeros
from rt_types.lowering.memref.values import Descriptors, Unranked
from rt_types.types.shaped import AnyMemRefType

_MAX_INLINE_PAIRS = 16
"""More pairs of a result and an argument are compared through a table, to keep the code linear."""


def convention_of(callee: Operation) -> Convention:
    """The convention by which a declaration or a custom call is called."""
    with blaming(callee):
        return callee_convention(callee)


class WrapDeclarations(TargetPass):
    name = "rt-wrap-declarations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.machine_for(op)
        users = [user for user in ops_in(op) if user.name in REFERENCES]
        used, taken, wrappers = set(map(referenced, users)), set(symbols_of(op)), {}
        for function in functions(op):
            name = reading.text(function, "sym_name")
            if not is_declaration(function) or support.is_support(function):
                continue
            if name not in used:
                erase(function)
                continue
            wrapper = symbols.unique_name(name, ".wrapper", taken)
            with blaming(function):
                _wrap(function, wrapper, target)
            wrappers[name] = wrapper
        if wrappers:
            redirect(users, wrappers)
            support.declare_called(op)


def _wrap(declaration: Operation, name: str, target: Target) -> None:
    signature, callee = signature_of(declaration), reading.text(declaration, "sym_name")
    if callee.startswith(symbols.RESERVED_PREFIXES):
        raise refuse(declaration, f"the name @{callee} is reserved", "give it a C name")
    if any(isinstance(type, FunctionType) for type in (*signature.inputs, *signature.outputs)):
        reason = f"a function value cannot pass to or from external code, such as @{callee}"
        raise refuse(declaration, reason, "call it from MLIR, and pass its results")
    if has_handles(signature):
        reason = f"an async token or value cannot pass to or from external code, such as @{callee}"
        raise refuse(declaration, reason, "await it and pass its content, or call from a task")
    check_call(declaration)
    convention, may_fail = convention_of(declaration), MAY_FAIL in declaration.attributes
    b = Builder(declaration)
    given, arguments = start_function(b, name, signature), []
    for value in given:
        attributes = argument_attributes(declaration, value.index)
        arguments.append(extended(b, value, attributes, target))
        # Upstream drops the attribute where it unrolls a memref.
        if "llvm.align" in attributes and (value.type == POINTER or not convention.has_descriptors):
            _check_alignment(Descriptors(b, target), value, attributes["llvm.align"])
    symbol = convention.symbol(callee)

    def call(operands: Sequence[SSAValue], types: Sequence[Attribute]) -> Sequence[SSAValue]:
        """The declaration becomes that of the symbol which is really called."""
        declaration.attributes = {}
        declaration.properties = {
            "sym_name": StringAttr(symbol),
            "function_type": FunctionType.from_lists([value.type for value in operands], types),
            "sym_visibility": StringAttr("private"),
        }
        return b.call(symbol, operands, types)

    results = adapter_for(convention, b, signature, target).call(callee, call, arguments)
    descriptors = Descriptors(b, target)

    def adopted() -> Sequence[SSAValue]:
        adopt(descriptors, given, results)
        return results

    if may_fail and results:
        b.op("func.return", or_zeros(descriptors, has_no_cause(b), signature.outputs.data, adopted))
    else:
        b.op("func.return", adopted())


def _check_alignment(descriptors: Descriptors, value: BlockArgument, stated: Attribute) -> None:
    """The callee may use instructions that fault on any other address."""
    b, pointer = descriptors.b, cast(SSAValue, value)
    if isinstance(value.type, MemRefType):
        pointer = descriptors.base(descriptors.unpack(value)).aligned
    if pointer.type == POINTER and isinstance(stated, IntegerAttr) and stated.value.data > 1:
        address, align_bytes = llvm_ops.number_of(b, pointer), stated.value.data
        excess = b.value("arith.remui", [address, b.integer(align_bytes)], address.type)
        b.check(
            b.cmpi("eq", excess, b.integer(0)),
            f"argument {value.index} is not aligned to {align_bytes} bytes, as its llvm.align says\n"
            "note: pass memory that is",
        )


def adopt(descriptors: Descriptors, given: Sequence[SSAValue], results: Sequence[SSAValue]) -> None:
    """By upstream's convention the caller frees a result, unless it is an argument or a global."""
    b = descriptors.b
    returned = [descriptors.unpack(r) for r in results if isinstance(r.type, AnyMemRefType)]
    if not returned:
        return
    passed = [descriptors.unpack(v) for v in given if isinstance(v.type, AnyMemRefType)]
    borrowed = [llvm_ops.address(b, GLOBAL_MARK), *(descriptors.base(m).allocated for m in passed)]
    table = None
    if len(returned) * len(borrowed) > _MAX_INLINE_PAIRS:
        word = descriptors.target.pointer_bytes
        table = llvm_ops.stack_slot(b, len(borrowed) * word, word)
        for position, pointer in enumerate(borrowed):
            llvm_ops.store(b, pointer, llvm_ops.advance(b, table, position, POINTER), word)
    for memref in returned:
        allocated = descriptors.base(memref).allocated
        if table:
            (is_borrowed,) = support.call(b, "rt.is_listed", table, len(borrowed), allocated)
        else:
            number, *others = (llvm_ops.number_of(b, p) for p in (allocated, *borrowed))
            is_borrowed = b.truth(b.any(*(b.cmpi("eq", number, other) for other in others)))
        owned = [b.choose(is_borrowed, llvm_ops.address(b, 0), allocated)]
        owned += [memref.descriptor] if isinstance(memref, Unranked) else []
        for pointer in owned:
            b.check(support.call(b, "rt.adopt", pointer)[0], "cannot allocate: out of memory")
