"""The `rt` ops on a tensor's storage."""

from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from rt_types.dialects.common.rules import expect
from rt_types.dialects.syntax.pieces import SOURCE_TO_RESULT
from rt_types.dialects.tensor.checks import expect_dynamic_sizes
from rt_types.types.tensors import with_layout


@irdl_op_definition
class RelayoutOp(IRDLOperation):
    """The same tensor in another layout: a copy."""

    name = "rt.relayout"
    source = operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(Pure())
    assembly_format = f"$source {SOURCE_TO_RESULT}"

    def verify_(self) -> None:
        source, result = (with_layout(v.type, None) for v in (self.source, self.result))  # type: ignore[arg-type]
        expect("the result, but for its layout,", result, source)


@irdl_op_definition
class BitcastOp(IRDLOperation):
    """The same storage as a tensor of another shape. The operands give its dynamic sizes.

    What it means depends on both layouts, so both types have to state one.
    """

    name = "rt.bitcast"
    source = operand_def(TensorType)
    sizes = var_operand_def(IndexType)
    result = result_def(TensorType)
    traits = traits_def(Pure())
    assembly_format = f"$source (`[` $sizes^ `]`)? {SOURCE_TO_RESULT}"

    def verify_(self) -> None:
        source, result = self.source.type, self.result.type
        expect("the element type", result.element_type, source.element_type)  # type: ignore[attr-defined]
        expect_dynamic_sizes(self.sizes, result)


OPS = (BitcastOp, RelayoutOp)
