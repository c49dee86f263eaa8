"""Extends xDSL's `complex` with `powi`."""

from typing import ClassVar

from xdsl.dialects import complex
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import AnyFloatConstr, ComplexType, SignlessIntegerConstraint
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from rt_types.dialects.common.definitions import extended


@irdl_op_definition
class PowiOp(IRDLOperation):
    name = "complex.powi"

    T: ClassVar = VarConstraint("T", ComplexType.constr(AnyFloatConstr))

    lhs = operand_def(T)
    rhs = operand_def(SignlessIntegerConstraint)
    result = result_def(T)
    fastmath = opt_prop_def(FastMathFlagsAttr)

    traits = traits_def(Pure())
    assembly_format = (
        "$lhs `,` $rhs (`fastmath` `` $fastmath^)? attr-dict `:` type($result) `,` type($rhs)"
    )


DIALECT = extended(complex.Complex, [PowiOp])
