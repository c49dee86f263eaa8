"""`rt-fuse-tensors`: producer-consumer fusion, which makes one loop nest of a chain of tensor ops.

First each op is rewritten on its own, as its checks and then either a fusible producer or loops of
`tensor.insert`. A producer is a `tensor.generate` that reads the op's operands. Then, from the last
op to the first, each producer is inlined into its consumers, or else is materialised.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from rt_types.lowering.ir.editing import definitions, values_in
from rt_types.lowering.ir.target_pass import TargetPass
from rt_types.lowering.tensor.fusion.function import fuse
from rt_types.types.tensors import AnyTensorType


def _has_tensors(function: Operation) -> bool:
    return any(isinstance(value.type, AnyTensorType) for _, value in values_in(function))


@dataclass(frozen=True)
class FuseTensors(TargetPass):
    name = "rt-fuse-tensors"

    checked: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        index_bits = self.machine_for(op).index_bits
        for function in filter(_has_tensors, definitions(op)):
            fuse(function, index_bits, self.checked)
