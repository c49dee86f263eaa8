"""Outlining closures: each `rt.closure` becomes a function, and an environment on the stack.

`rt-lower-memrefs` does this once memrefs are their fields, so an environment has only the
fields that its code reads.
"""

from collections.abc import Iterable

from xdsl.dialects.builtin import IntegerType, ModuleOp, SymbolRefAttr, UnitAttr, VectorType, i8
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.storage import align_up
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
from rt_types.types.shaped import lane_type

_WORD_BYTES = 8
_MAX_FOLDED_DEPTH = 6


def outline_closures(module: ModuleOp, closures: Iterable[Operation], target: Target) -> None:
    """Outer closures must come before those inside them."""
    names = symbols.numbered_names("closure", symbols_of(module))
    for closure, name in zip(closures, names, strict=False):
        _outline(module, closure, name, target)


def _field_type(type: Attribute) -> Attribute:
    """LLVM may load one lane of a packed vector together with its neighbours' bits."""
    lane = lane_type(type)
    is_narrow = isinstance(lane, IntegerType) and lane.bitwidth < 8
    return VectorType(i8, type.shape) if is_narrow and isinstance(type, VectorType) else type


def _folds(value: SSAValue, depth: int = _MAX_FOLDED_DEPTH) -> bool:
    """Whether it is arithmetic on constants. LLVM cannot see one, such as a divisor, in an environment."""
    op = value.owner
    if not isinstance(op, Operation) or op.dialect_name() != "arith":
        return False
    return depth > 0 and all(_folds(x, depth - 1) for x in op.operands)


def _outline(module: ModuleOp, closure: Operation, name: str, target: Target) -> None:
    b, body = Builder(closure), closure.regions[0].block
    captured = list(zip(capture(body, _folds), body.args[1:], strict=True))
    environment, fields, end = body.insert_arg(llvm_ops.POINTER, 0), [], 0
    with b.at(body, body.first_op):
        for value, argument in captured:
            if value.type == support.CONTEXT:  # A thread has a context of its own.
                inside = b.value("rt.context", (), value.type)
            else:
                field, stored = llvm_ops.advance(b, environment, end), _field_type(value.type)
                inside = llvm_ops.load_as(b, field, stored, _WORD_BYTES, target)
                if stored != value.type:
                    inside = b.value("arith.trunci", [inside], value.type)
                fields.append((value, end))
                end = align_up(end + storage_of(stored, target).size_bytes, _WORD_BYTES)
            argument.replace_all_uses_with(inside)
            body.erase_arg(argument)
    with b.at(body):
        b.op("func.return")
    with b.at(frame := frame_of(b.block), frame.first_op):
        memory = llvm_ops.stack_slot(b, end, _WORD_BYTES)
    for value, offset in fields:
        stored = _field_type(value.type)
        wide = value if stored == value.type else b.value("arith.extui", [value], stored)
        llvm_ops.store_lowered(b, wide, llvm_ops.advance(b, memory, offset), _WORD_BYTES, target)
    function = add_function(module, closure, name, closure.detach_region(0), ())
    function.attributes |= dict.fromkeys((symbols.NO_INLINE, CLOSURE), UnitAttr())
    code = b.value("func.constant", (), signature_of(function), value=SymbolRefAttr(name))
    replace(closure, [b.relabel(code, llvm_ops.POINTER), memory])
