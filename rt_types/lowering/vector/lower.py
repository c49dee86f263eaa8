"""`rt-lower-vectors`: each vector becomes one of rank 1, with its elements in row-major order.

An elementwise op then only changes its type, and a rearrangement is one shuffle. LLVM splits what
is wider than a register. Transfers of single rows, gathers, scatters, `type_cast` and the printing
of scalars are left for `rt-lower-memrefs`.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, VectorType
from xdsl.ir import Operation

from rt_types.lowering.ir.editing import definitions, ops_in, values_in
from rt_types.lowering.ir.target_pass import TargetPass
from rt_types.lowering.vector.flatten import flatten


def _has_vectors(function: Operation) -> bool:
    has_values = any(isinstance(value.type, VectorType) for _, value in values_in(function))
    return has_values or any(op.name == "vector.print" for op in ops_in(function))


class LowerVectors(TargetPass):
    name = "rt-lower-vectors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.machine_for(op)
        for function in filter(_has_vectors, definitions(op)):
            flatten(function, target)
