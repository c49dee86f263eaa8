"""Extends xDSL's `complex` with `powi`."""

from typing import ClassVar

from xdsl import irdl
from xdsl.dialects import complex
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import AnyFloatConstr, ComplexType, SignlessIntegerConstraint
from xdsl.traits import Pure

from rt_types.dialects.common.definitions import define_op, extended


@define_op("complex.powi")
class PowiOp(irdl.IRDLOperation):
    T: ClassVar = irdl.VarConstraint("T", ComplexType.constr(AnyFloatConstr))

    lhs = irdl.operand_def(T)
    rhs = irdl.operand_def(SignlessIntegerConstraint)
    result = irdl.result_def(T)
    fastmath = irdl.opt_prop_def(FastMathFlagsAttr)

    traits = irdl.traits_def(Pure())
    assembly_format = (
        "$lhs `,` $rhs (`fastmath` `` $fastmath^)? attr-dict `:` type($result) `,` type($rhs)"
    )


DIALECT = extended(complex.Complex, [PowiOp])
