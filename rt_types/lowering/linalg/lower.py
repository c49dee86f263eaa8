"""`rt-lower-linalg`: each `linalg` op on memrefs becomes loops, by way of its generic form.

xDSL's own pass leaves some ops, and neither it nor upstream's compares the operands' sizes.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation

from rt_types.dialects.linalg.form import generic_form
from rt_types.dialects.linalg.named import STRUCTURED
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.editing import definitions, erase
from rt_types.lowering.ir.target_pass import TargetPass
from rt_types.lowering.linalg.bounds import Bounds
from rt_types.lowering.linalg.loops import emit_loops
from rt_types.lowering.linalg.softmax import emit_softmax

_LOWERED = STRUCTURED | {"linalg.softmax"}


@dataclass(frozen=True)
class LowerLinalg(TargetPass):
    name = "rt-lower-linalg"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in definitions(op):
            # Inner ops come first, so that a `linalg.index` that is left belongs to the op at hand.
            for inner in [op for op in function.walk(region_first=True) if op.name in _LOWERED]:
                _lower(inner)


def _lower(op: Operation) -> None:
    if any(isinstance(type, TensorType) for type in op.operand_types):
        raise refuse(op, "it still works on tensors", "run rt-bufferize first")
    if op.name == "linalg.softmax":
        emit_softmax(Builder(op), op)
    else:
        b, form = Builder(op), generic_form(op)
        emit_loops(b, form, Bounds(b, form, op.name))
    erase(op)
