"""Outlining closures: each `rt.closure` becomes a function, and an environment on the stack.

`rt-lower-memrefs` does this once memrefs are their fields, so an environment has only the
fields that its code reads.
"""

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr, UnitAttr
from xdsl.ir import Operation

from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import signature_of
from rt_types.lowering import support
from rt_types.lowering.ir import llvm_ops, symbols
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.closures import CLOSURE, frame_of
from rt_types.lowering.ir.editing import replace
from rt_types.lowering.ir.outlining import add_function, capture

_WORD_BYTES = 8


def outline_closures(module: ModuleOp, closures: Iterable[Operation], target: Target) -> None:
    """Outer closures must come before those inside them."""
    names = symbols.numbered_names("closure", symbols_of(module))
    for closure, name in zip(closures, names, strict=False):
        _outline(module, closure, name, target)


def _outline(module: ModuleOp, closure: Operation, name: str, target: Target) -> None:
    b, body = Builder(closure), closure.regions[0].block
    captured = list(zip(capture(body), body.args[1:], strict=True))
    environment, fields, end = body.insert_arg(llvm_ops.POINTER, 0), [], 0
    with b.at(body, body.first_op):
        for value, argument in captured:
            if value.type == support.CONTEXT:  # A thread has a context of its own.
                inside = b.value("rt.context", (), value.type)
            else:
                field = llvm_ops.advance(b, environment, end)
                inside = llvm_ops.load_as(b, field, value.type, _WORD_BYTES, target)
                fields.append((value, end))
                end += storage_of(value.type, target).size_bytes
                end += -end % _WORD_BYTES
            argument.replace_all_uses_with(inside)
            body.erase_arg(argument)
    with b.at(body):
        b.op("func.return")
    with b.at(frame := frame_of(b.block), frame.first_op):
        memory = llvm_ops.stack_slot(b, end, _WORD_BYTES)
    for value, offset in fields:
        llvm_ops.store_lowered(b, value, llvm_ops.advance(b, memory, offset), _WORD_BYTES, target)
    function = add_function(module, closure, name, closure.detach_region(0), ())
    function.attributes |= dict.fromkeys((symbols.NO_INLINE, CLOSURE), UnitAttr())
    code = b.value("func.constant", (), signature_of(function), value=SymbolRefAttr(name))
    replace(closure, [b.relabel(code, llvm_ops.POINTER), memory])
