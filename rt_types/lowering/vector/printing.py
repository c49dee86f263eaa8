"""A vector is printed by a nest of loops, which print its elements and punctuation."""

from xdsl.dialects.builtin import StringAttr, UnitAttr, VectorType
from xdsl.ir import Operation, SSAValue

from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.ir.conditionals import only_if
from rt_types.lowering.memref.vectors import UNFINISHED
from rt_types.lowering.vector.arrangement import row_at
from rt_types.lowering.vector.lanes import Rule, Shape, VectorBuilder, View


def _print(b: VectorBuilder, op: Operation, source: View | None = None) -> None:
    def piece(*operands: SSAValue, text: str = "") -> None:
        printed = b.op(op.name, operands)
        if text:
            printed.properties["stringLiteral"] = StringAttr(text)
        printed.attributes[UNFINISHED] = UnitAttr()

    def nest(vector: View, shape: Shape, number: Extent) -> None:
        if not shape:
            piece(b.scalar(row_at(b, vector.reshaped(-1, 1), number)))
            return
        piece(text="( ")
        with b.loop(shape[0]) as i:
            with only_if(b, b.compare(i, "ne", 0)):
                piece(text=", ")
            nest(vector, shape[1:], number * shape[0] + i)
        piece(text=" )")

    operands = list(op.operands)
    if source is not None and isinstance(source.value.type, VectorType):
        nest(source, source.shape or (1,), 0)
        operands = []
    last = b.op(op.name, operands)
    last.properties |= op.properties
    last.attributes |= op.attributes


RULES: dict[str, Rule] = {"vector.print": _print}
