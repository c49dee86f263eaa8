"""`rt-check-division`: an integer division that would trap fails the call."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import (
    IndexType,
    IntegerType,
    ModuleOp,
    VectorType,
    i1,
)
from xdsl.ir import Operation, SSAValue

from rt_types.abi.conventions import chosen_convention
from rt_types.dialects.common import reading
from rt_types.dialects.vector.attributes import KindAttr
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.constants import number
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.target_pass import TargetPass
from rt_types.lowering.ir.traits import DIVISIONS
from rt_types.types.shaped import lane_type


@dataclass(frozen=True)
class CheckDivision(TargetPass):
    name = "rt-check-division"

    checked: bool = True
    convention: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        chosen = chosen_convention(self.convention or None)
        for inner in ops_in(op) if self.checked or (chosen and chosen.returns_status) else ():
            if inner.name in DIVISIONS:
                _check(inner)


def _require_all(b: Builder, holds: SSAValue, message: str) -> None:
    if isinstance(holds.type, VectorType):
        holds = b.value("vector.reduction", [holds], i1, kind=KindAttr("and"))
    b.check(holds, message)


def _check(op: Operation) -> None:
    b, (dividend, divisor) = Builder(op), op.operands
    type = divisor.type
    if reading.constant_integer(divisor) not in (None, 0, -1):
        return
    if not isinstance(lane_type(type), IntegerType | IndexType):
        return  # A tensor, which a later pass refuses.
    zero = number(b, 0, type)
    _require_all(b, b.cmpi("ne", divisor, zero), f"{op.name}: division by zero")
    if op.name.endswith("si"):
        # Only for the least number are both it and its negative below zero.
        negative = b.value("arith.subi", [zero, dividend], type)
        both = b.value("arith.andi", [dividend, negative], type)
        ways_out = [b.cmpi("sge", both, zero), b.cmpi("ne", divisor, number(b, -1, type))]
        fits = b.value("arith.ori", ways_out, ways_out[0].type)
        message = f"{op.name}: the division of the least {lane_type(type)} by -1 overflows"
        _require_all(b, fits, message)
