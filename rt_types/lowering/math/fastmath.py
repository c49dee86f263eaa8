"""`rt-allow-fastmath`: float sums and products may be reassociated and contracted into FMAs.

No other flag is set, so NaN, infinity and signed zero keep their meaning.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import AnyFloat, ModuleOp
from xdsl.dialects.utils.fast_math import FastMathFlag
from xdsl.passes import ModulePass

from rt_types.lowering.ir.editing import ops_in
from rt_types.types.shaped import lane_type

_OPS = ("arith.addf", "arith.subf", "arith.mulf", "vector.reduction")


@dataclass(frozen=True)
class AllowFastMath(ModulePass):
    name = "rt-allow-fastmath"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in ops_in(op):
            if inner.name in _OPS and isinstance(lane_type(inner.result_types[0]), AnyFloat):
                given = getattr(inner.properties.get("fastmath"), "data", ())
                flags = {*given, FastMathFlag.REASSOC, FastMathFlag.ALLOW_CONTRACT}
                inner.properties["fastmath"] = FastMathFlagsAttr(tuple(flags))
