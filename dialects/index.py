"""The `index` dialect, which xDSL lacks."""

from enum import auto

from xdsl.dialects.builtin import BoolAttr, IndexType, IntegerAttr, IntegerType, i1
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Dialect, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import (
    IRDLOperation,
    base,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum

from rt_types.dialects.common.definitions import ops_in, variants

BINARY = (
    "add", "and", "ceildivs", "ceildivu", "divs", "divu", "floordivs", "maxs", "maxu", "mins",
    "minu", "mul", "or", "rems", "remu", "shl", "shrs", "shru", "sub", "xor",
)  # fmt: skip


class Predicate(StrEnum):
    EQ = auto()
    NE = auto()
    SLT = auto()
    SLE = auto()
    SGT = auto()
    SGE = auto()
    ULT = auto()
    ULE = auto()
    UGT = auto()
    UGE = auto()


@irdl_attr_definition
class PredicateAttr(EnumAttribute[Predicate], SpacedOpaqueSyntaxAttribute):
    name = "index.cmp_predicate"


class _Binary(IRDLOperation):
    lhs = operand_def(IndexType)
    rhs = operand_def(IndexType)
    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict"


class _Cast(IRDLOperation):
    input = operand_def(base(IntegerType) | base(IndexType))
    output = result_def(base(IntegerType) | base(IndexType))

    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($input) `to` type($output)"

    def verify_(self) -> None:
        if (self.input.type == IndexType()) == (self.output.type == IndexType()):
            raise VerifyException("it casts between index and an integer; use arith for others")


@irdl_op_definition
class CmpOp(IRDLOperation):
    name = "index.cmp"

    lhs = operand_def(IndexType)
    rhs = operand_def(IndexType)
    result = result_def(i1)
    pred = prop_def(PredicateAttr)

    traits = traits_def(Pure())

    assembly_format = "$pred `(` $lhs `,` $rhs `)` attr-dict"


@irdl_op_definition
class ConstantOp(IRDLOperation):
    name = "index.constant"

    result = result_def(IndexType)
    value = prop_def(IntegerAttr[IndexType])

    traits = traits_def(Pure())
    assembly_format = "attr-dict $value"


@irdl_op_definition
class BoolConstantOp(IRDLOperation):
    name = "index.bool.constant"

    result = result_def(i1)
    value = prop_def(BoolAttr)

    traits = traits_def(Pure())
    assembly_format = "attr-dict $value"


@irdl_op_definition
class SizeOfOp(IRDLOperation):
    name = "index.sizeof"

    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "attr-dict"


DIALECT = Dialect(
    "index",
    [
        *variants(_Binary, *(f"index.{name}" for name in BINARY)),
        *variants(_Cast, "index.casts", "index.castu"),
        *ops_in(globals()),
    ],
    [PredicateAttr],
)
