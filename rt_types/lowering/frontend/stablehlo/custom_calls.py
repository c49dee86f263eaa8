"""`custom_call`, as a call of a declaration that is marked `rt.custom_call`."""

from xdsl.dialects.builtin import FunctionType, StringAttr
from xdsl.ir import Region

from rt_types.lowering.calls.custom_calls import CUSTOM_CALL
from rt_types.lowering.frontend.stablehlo.builder import Values
from rt_types.lowering.frontend.stablehlo.importer import Importer
from rt_types.lowering.frontend.stablehlo.ops import Op, type_of
from rt_types.lowering.ir.outlining import new_function


def custom_call(b: Importer, op: Op) -> Values:
    target, inputs = op.value("call_target_name"), [type_of(x.type) for x in op.original.operands]
    name, type = (
        f"{target}.{len(b.module.body.block.ops)}",
        FunctionType.from_lists(inputs, op.result_types),
    )
    declaration = new_function(name, type, Region())
    declaration.attributes[CUSTOM_CALL] = StringAttr(target)
    declaration.location = b.location
    b.module.body.block.add_op(declaration)
    return b.call(name, list(map(b.adapted, op.operands, inputs)), op.result_types)
