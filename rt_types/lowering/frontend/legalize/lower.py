"""`rt-legalize`: rewrites the output of other tools into ops that the later passes know.

Helpers in the `llvm` dialect become private functions, and a cast of signedness becomes a bitcast.
An op of a dialect that has no lowering is refused here, before any pass can misread it.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr

from rt_types.dialects.common.verifier import symbols_of, verify
from rt_types.dialects.supported import is_supported
from rt_types.dialects.syntax.sparse import SparseAttr
from rt_types.lowering.frontend.legalize.casts import legalize_cast
from rt_types.lowering.frontend.legalize.globals import (
    is_private_without_value,
    outline_sparse_constant,
)
from rt_types.lowering.frontend.legalize.llvm_instructions import legalize_instructions
from rt_types.lowering.frontend.legalize.llvm_symbols import legalize_symbols
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.symbols import numbered_names
from rt_types.lowering.ir.target_pass import TargetPass
from rt_types.lowering.legality import left_over


@dataclass(frozen=True)
class Legalize(TargetPass):
    name = "rt-legalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        has_llvm, names = False, numbered_names("sparse", symbols_of(op))
        for inner in ops_in(op)[1:]:
            if not is_supported(inner.name) or isinstance(inner, ModuleOp):
                raise left_over(inner)
            if inner.name == "builtin.unrealized_conversion_cast":
                legalize_cast(inner)
            elif is_private_without_value(inner):
                inner.properties["initial_value"] = UnitAttr()
            elif inner.name == "arith.constant" and isinstance(
                inner.properties["value"], SparseAttr
            ):
                outline_sparse_constant(inner, op, names)
            has_llvm |= inner.dialect_name() == "llvm"
        if has_llvm:
            target = self.machine_for(op)
            legalize_instructions(op, legalize_symbols(op, target), target)
            verify(op)
