"""`rt-check-lowered`: names any op that the emitter does not know, with its place."""

from collections.abc import Collection
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from rt_types.dialects.supported import remedy_for
from rt_types.errors import CompileError
from rt_types.lowering.emit.module import RULES, TOP_LEVEL
from rt_types.lowering.ir.builder import refuse


def left_over(op: Operation) -> CompileError:
    return refuse(op, "rt-types has no lowering for it", remedy_for(op.name))


def require_flat(function: Operation) -> None:
    """No op in `function` has a region."""
    for block in function.regions[0].blocks:
        for op in block.ops:
            if op.regions:
                raise left_over(op)


def require_only(module: ModuleOp, also: Collection[str] = ()) -> None:
    """Every op is one that the emitter knows, or is named in `also`."""
    for symbol in module.ops:
        if symbol.name in RULES or (symbol.name in also and symbol.name != "func.func"):
            raise refuse(symbol, "it stands outside any function", "move it into a func.func")
        if symbol.name not in TOP_LEVEL and symbol.name not in also:
            raise left_over(symbol)
        for block in symbol.regions[0].blocks:
            for op in block.ops:
                if op.regions or (op.name not in RULES and op.name not in also):
                    raise left_over(op)


@dataclass(frozen=True)
class CheckLowered(ModulePass):
    name = "rt-check-lowered"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_only(op)
