"""`rt-flatten-module`: one module with nothing outside it: no wrapper, and no table of resources."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import DenseResourceAttr, ModuleOp
from xdsl.passes import ModulePass

from rt_types.dialects import resources
from rt_types.lowering.builder import refuse
from rt_types.lowering.editing import erase


@dataclass(frozen=True)
class FlattenModule(ModulePass):
    name = "rt-flatten-module"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        while isinstance(wrapped := op.ops.first, ModuleOp) and wrapped.next_op is None:
            op.body.block.add_ops([wrapped.body.block.detach_op(inner) for inner in wrapped.ops])
            erase(wrapped)
        for inner in op.walk():
            for name, value in inner.properties.items():
                if isinstance(value, DenseResourceAttr):
                    try:
                        inner.properties[name] = resources.resolved(value, op)
                    except ValueError as error:
                        raise refuse(
                            inner, str(error), "print the module without eliding it"
                        ) from None
        op.attributes.pop(resources.RESOURCES, None)
