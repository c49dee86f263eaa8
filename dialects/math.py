"""Extends xDSL's `math` with the ops that it lacks."""

from typing import ClassVar, Self

from xdsl.dialects import math
from xdsl.dialects.arith import FastMathFlagsAttr, floatingPointLike
from xdsl.dialects.builtin import i1
from xdsl.irdl import IRDLOperation, VarConstraint, operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common.definitions import Check, define_op, defined_ops, extended, variants
from rt_types.dialects.common.elementwise import (
    check_same_shape,
    taking_unranked,
    with_element_type,
)
from rt_types.dialects.syntax.directives import parse_attrs_and_colon, print_types, show

_FLAGS = "(`fastmath` `` $fastmath^)? attr-dict"


class _FloatOp(IRDLOperation):
    T: ClassVar = VarConstraint("T", floatingPointLike)

    fastmath = prop_def(FastMathFlagsAttr, default_value=FastMathFlagsAttr("none"))

    traits = traits_def(Pure())


@define_op("math.sincos")
class SinCosOp(_FloatOp):
    operand = operand_def(_FloatOp.T)
    sin = result_def(_FloatOp.T)
    cos = result_def(_FloatOp.T)

    assembly_format = f"$operand {_FLAGS} `:` type($operand)"


@define_op("math.clampf")
class ClampFOp(_FloatOp):
    value = operand_def(_FloatOp.T)
    min = operand_def(_FloatOp.T)
    max = operand_def(_FloatOp.T)
    result = result_def(_FloatOp.T)

    assembly_format = f"$value `to` ` ` `[` $min `,` $max `]` {_FLAGS} `:` type($result)"


class _Classify(_FloatOp):
    operand = operand_def(_FloatOp.T)
    result = result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_unresolved_operand()
        attributes = parse_attrs_and_colon(parser)
        type = parser.parse_type()
        return cls.create(
            operands=[parser.resolve_operand(operand, type)],
            result_types=[with_element_type(type, i1)],
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.operand)
        print_types(printer, self, [self.operand.type], *() if self.fastmath.data else ["fastmath"])

    def verify_(self) -> None:
        expected = with_element_type(self.operand.type, i1)
        if self.result.type != expected:
            raise VerifyException(f"the result is {expected}, not {self.result.type}")


CHECKS: dict[str, Check] = {"math.fpowi": check_same_shape}

_EXTENDED = extended(
    math.Math,
    [
        *variants(math.FloatingPointLikeUnaryMathOperation, "math.erfc", traits=traits_def(Pure())),
        *variants(_Classify, "math.isfinite", "math.isinf", "math.isnan", "math.isnormal"),
        *defined_ops(globals()),
    ],
)
DIALECT = taking_unranked(_EXTENDED)
