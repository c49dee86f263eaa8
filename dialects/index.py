"""The `index` dialect, which xDSL lacks."""

from enum import auto

from xdsl import irdl
from xdsl.dialects.builtin import BoolAttr, IndexType, IntegerAttr, IntegerType, i1
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Dialect, SpacedOpaqueSyntaxAttribute
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum

from rt_types.dialects.common.definitions import define_op, defined_ops, variants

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


@irdl.irdl_attr_definition
class PredicateAttr(EnumAttribute[Predicate], SpacedOpaqueSyntaxAttribute):
    name = "index.cmp_predicate"


class _PureOp(irdl.IRDLOperation):
    traits = irdl.traits_def(Pure())


class _Binary(_PureOp):
    lhs = irdl.operand_def(IndexType)
    rhs = irdl.operand_def(IndexType)
    result = irdl.result_def(IndexType)

    assembly_format = "$lhs `,` $rhs attr-dict"


class _Cast(_PureOp):
    input = irdl.operand_def(irdl.base(IntegerType) | irdl.base(IndexType))
    output = irdl.result_def(irdl.base(IntegerType) | irdl.base(IndexType))

    assembly_format = "$input attr-dict `:` type($input) `to` type($output)"

    def verify_(self) -> None:
        if (self.input.type == IndexType()) == (self.output.type == IndexType()):
            raise VerifyException("it casts between index and an integer; use arith for others")


@define_op("index.cmp")
class CmpOp(_PureOp):
    lhs = irdl.operand_def(IndexType)
    rhs = irdl.operand_def(IndexType)
    result = irdl.result_def(i1)
    pred = irdl.prop_def(PredicateAttr)

    assembly_format = "$pred `(` $lhs `,` $rhs `)` attr-dict"


@define_op("index.constant")
class ConstantOp(_PureOp):
    result = irdl.result_def(IndexType)
    value = irdl.prop_def(IntegerAttr[IndexType])

    assembly_format = "attr-dict $value"


@define_op("index.bool.constant")
class BoolConstantOp(_PureOp):
    result = irdl.result_def(i1)
    value = irdl.prop_def(BoolAttr)

    assembly_format = "attr-dict $value"


@define_op("index.sizeof")
class SizeOfOp(_PureOp):
    result = irdl.result_def(IndexType)

    assembly_format = "attr-dict"


DIALECT = Dialect(
    "index",
    [
        *variants(_Binary, *(f"index.{name}" for name in BINARY)),
        *variants(_Cast, "index.casts", "index.castu"),
        *defined_ops(globals()),
    ],
    [PredicateAttr],
)
