"""Inferring `noalias` and `readonly` for a function's parameters.

A call has checked that no tensor overlaps a memref which the function writes, and its context is
new. That suffices, unless the module has some other way to write memory.
"""

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, MemRefType, ModuleOp, UnitAttr
from xdsl.ir import Operation

from rt_types.dialects.common import reading
from rt_types.dialects.func import argument_attributes, is_declaration, is_public, signature_of
from rt_types.lowering import support
from rt_types.lowering.ir import hints
from rt_types.lowering.ir.editing import definitions, ops_in
from rt_types.lowering.ir.symbols import WAS_TENSOR

_OPAQUE_WRITES = ("func.call_indirect", "llvm.call", "llvm.store", "rt.call")


def _may_write_anywhere(op: Operation) -> bool:
    """A tensor may be a view of a global, and external code or a task may write anywhere."""
    if op.name == "memref.global":
        return not reading.has(op, "constant")
    if op.name == "func.func":
        return is_declaration(op) and not support.is_support(op)
    return op.name in _OPAQUE_WRITES or op.name.startswith(("async.", "llvm.intr.mem"))


def _is_tensor(function: Operation, position: int) -> bool:
    """Only a public function keeps the mark, and nothing in the module calls one."""
    is_ranked = isinstance(signature_of(function).inputs.data[position], MemRefType)
    is_marked = WAS_TENSOR in argument_attributes(function, position)
    return is_ranked and is_marked and is_public(function)


def mark_parameters(module: ModuleOp) -> None:
    if any(map(_may_write_anywhere, ops_in(module))):
        return
    for function in definitions(module):
        inputs = signature_of(function).inputs.data
        marks = [
            [hints.UNALIASED] * (support.CONTEXT not in inputs),  # It may be passed twice.
            *(hints.OF_PARAMETERS * _is_tensor(function, n) for n in range(len(inputs))),
        ]
        function.attributes[hints.PARAMETERS] = ArrayAttr(
            DictionaryAttr(dict.fromkeys(names, UnitAttr())) for names in marks
        )
