"""Extends xDSL's `llvm` with the ops and syntax that C compilers and upstream's passes print.

Most of these ops are verified only after `rt-legalize` has converted them.
"""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl import irdl
from xdsl.dialects import builtin, cf, llvm
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, IntegerType, VectorType, i1, i32, i64
from xdsl.ir import Block, Operation, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.arith import PREDICATES
from rt_types.dialects.cf import CHECKS as CF_CHECKS
from rt_types.dialects.cf import ConditionalBranchOp
from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check, define_op, defined_ops, extended, variants
from rt_types.dialects.common.elementwise import with_element_type
from rt_types.dialects.llvm import memory, symbols
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_attrs_and_colon, segments, show

_T = irdl.VarConstraint("T", irdl.AnyAttr())
"""Any type, which must be the same wherever one op uses it."""

_PREDICATES = {
    "llvm.icmp": tuple(PREDICATES["arith.cmpi"]),
    "llvm.fcmp": ("_false", *PREDICATES["arith.cmpf"][1:-1], "_true"),
}

_INTRINSICS = (
    "abs", "acos", "asin", "atan", "atan2", "bitreverse", "bswap", "cosh", "ctlz", "ctpop", "cttz",
    "exp10", "fmuladd", "frexp", "fshl", "fshr", "is.fpclass", "ldexp", "llrint", "llround",
    "log10", "lrint", "lround", "maximum", "memcpy", "memmove", "memset", "minimum", "nearbyint",
    "powi", "rint", "round", "roundeven", "scmp", "sincos", "sinh", "smax", "smin", "tan", "tanh",
    "trunc", "ucmp", "umax", "umin",
    *(f"{sign}{op}.sat" for sign in "su" for op in ("add", "sub", "shl")),
    *(f"{sign}{op}.with.overflow" for sign in "su" for op in ("add", "sub", "mul")),
    *(f"vector.reduce.{op}" for op in ("add", "mul", "and", "or", "xor", "smax", "smin", "umax")),
    *(f"vector.reduce.{op}" for op in ("umin", "fmax", "fmin", "fmaximum", "fminimum")),
)  # fmt: skip


class CondBrOp(ConditionalBranchOp):
    name: ClassVar[str] = "llvm.cond_br"


class SwitchOp(cf.SwitchOp):
    name: ClassVar[str] = "llvm.switch"

    print = Operation.print  # The generic syntax.

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def target() -> tuple[Block, Sequence[SSAValue]]:
            return parser.parse_successor(), directives.parse_optional_typed_operands(parser)

        def case() -> tuple[int, tuple[Block, Sequence[SSAValue]]]:
            number = parser.parse_integer()
            parser.parse_punctuation(":")
            return number, target()

        flag = parser.parse_unresolved_operand()
        parser.parse_punctuation(":")
        start, type = parser.pos, parser.parse_type()
        if not isinstance(type, IntegerType) or type.bitwidth > 64:
            parser.raise_error(f"expected an integer of at most 64 bits, got {type}", start)
        parser.parse_punctuation(",")
        default, passed = target()
        cases = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, case)
        counts = [len(values) for _, (_, values) in cases]
        forwarded = [value for _, (_, values) in cases for value in values]
        properties = segments(1, len(passed), len(forwarded))
        properties["case_operand_segments"] = DenseArrayBase.from_list(i32, counts)
        if cases:
            numbers = [type.normalized_value(n, truncate_bits=True) or 0 for n, _ in cases]
            vector = VectorType(type, [len(cases)])
            properties["case_values"] = builtin.DenseIntOrFPElementsAttr.from_list(vector, numbers)
        return cls.create(
            operands=[parser.resolve_operand(flag, type), *passed, *forwarded],
            successors=[default, *(block for _, (block, _) in cases)],
            properties=properties,
            attributes=parser.parse_optional_attr_dict(),
        )


class _Comparison(irdl.IRDLOperation):
    """Unlike xDSL's, it also takes vectors of floats, and pointers."""

    lhs = irdl.operand_def(_T)
    rhs = irdl.operand_def(_T)
    res = irdl.result_def()
    predicate = irdl.prop_def(IntegerAttr)

    traits = irdl.traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, predicate = parser.pos, parser.parse_str_literal()
        if predicate not in (names := _PREDICATES[cls.name]):
            parser.raise_error(f"expected one of {', '.join(names)}", start)
        left, _ = parser.parse_unresolved_operand(), parser.parse_punctuation(",")
        right, attributes = parser.parse_unresolved_operand(), parse_attrs_and_colon(parser)
        type = parser.parse_type()
        return cls.create(
            operands=parser.resolve_operands([left, right], [type, type], start),
            result_types=[with_element_type(type, i1)],
            properties={"predicate": IntegerAttr(names.index(predicate), i64)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, f' "{_PREDICATES[self.name][self.predicate.value.data]}" ', self.operands)
        printer.print_op_attributes(self.attributes)
        show(printer, " : ", self.lhs.type)


@define_op("llvm.select")
class SelectOp(irdl.IRDLOperation):
    cond = irdl.operand_def()
    lhs = irdl.operand_def(_T)
    rhs = irdl.operand_def(_T)
    res = irdl.result_def(_T)

    traits = irdl.traits_def(Pure())
    assembly_format = "$cond `,` $lhs `,` $rhs attr-dict `:` type($cond) `,` type($res)"


class TruncOp(llvm.TruncOp):
    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        if isinstance(flags := self.properties.get("overflowFlags"), IntegerAttr):
            self.properties["overflowFlags"] = llvm.OverflowAttr.from_int(flags.value.data)


@define_op("llvm.mlir.constant")
class ConstantOp(irdl.IRDLOperation):
    value = irdl.prop_def()
    result = irdl.result_def()

    traits = irdl.traits_def(Pure())
    assembly_format = "`(` $value `)` attr-dict `:` type($result)"


@define_op("llvm.extractelement")
class ExtractElementOp(irdl.IRDLOperation):
    vector = irdl.operand_def(VectorType.constr(_T))
    position = irdl.operand_def(IntegerType)
    res = irdl.result_def(_T)

    assembly_format = "$vector `[` $position `:` type($position) `]` attr-dict `:` type($vector)"


class _Cast(irdl.IRDLOperation):
    arg = irdl.operand_def()
    res = irdl.result_def()
    nonNeg = irdl.opt_prop_def(builtin.UnitAttr)

    assembly_format = "(`nneg` $nonNeg^)? $arg attr-dict `:` type($arg) `to` type($res)"


class _Freeze(irdl.IRDLOperation):
    arg = irdl.operand_def(_T)
    res = irdl.result_def(_T)

    assembly_format = "$arg attr-dict `:` type($arg)"


class _Expect(irdl.IRDLOperation):
    arg = irdl.operand_def(_T)
    expected = irdl.operand_def(_T)
    res = irdl.result_def(_T)

    assembly_format = "$arg `,` $expected attr-dict `:` type($arg)"


class _NoOperand(irdl.IRDLOperation):
    res = irdl.result_def()

    assembly_format = "attr-dict `:` type($res)"


class _NoResult(irdl.IRDLOperation):
    arg = irdl.operand_def()

    assembly_format = "$arg attr-dict `:` type($arg)"


class _Debug(_NoResult):
    varInfo = irdl.prop_def()

    assembly_format = "$varInfo `=` $arg attr-dict `:` type($arg)"


class _Trap(irdl.IRDLOperation):
    assembly_format = "attr-dict"


class _Intrinsic(irdl.IRDLOperation):
    args = irdl.var_operand_def()
    res = irdl.var_result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        """Upstream reads only some of them in this form, so all are printed in the generic one."""
        operands, attributes = parser.parse_op_args_list(), parse_attrs_and_colon(parser)
        start, type = parser.pos, parser.parse_function_type()
        values = parser.resolve_operands(operands, type.inputs.data, start)
        return cls.create(operands=values, result_types=type.outputs.data, attributes=attributes)


def _check_predicate(op: Operation) -> None:
    if reading.integer(op, "predicate") not in range(len(_PREDICATES[op.name])):
        raise VerifyException(f"there is no predicate {op.properties['predicate']}")


def _check_arity(op: Operation) -> None:
    wanted = 0 if op.name.startswith("llvm.intr.mem") else 1
    if not op.operands or len(op.results) != wanted:
        raise VerifyException(f"it takes operands, and has {('no', 'one')[wanted]} result")


CHECKS: dict[str, Check] = {
    **{f"llvm.intr.{name}": _check_arity for name in _INTRINSICS},
    **dict.fromkeys(_PREDICATES, _check_predicate),
    **memory.CHECKS,
    **symbols.CHECKS,
    "llvm.switch": CF_CHECKS["cf.switch"],
}


def _intrinsics(base: type[irdl.IRDLOperation], *names: str) -> list[type[irdl.IRDLOperation]]:
    return variants(base, *(f"llvm.intr.{name}" for name in names))


DIALECT = extended(
    llvm.LLVM,
    [
        *variants(_Cast, "llvm.addrspacecast", "llvm.fptosi", "llvm.fptoui", "llvm.uitofp"),
        *variants(_Comparison, *_PREDICATES),
        *variants(_Freeze, "llvm.freeze"),
        *variants(_NoOperand, "llvm.mlir.poison", "llvm.mlir.zero", traits=irdl.traits_def(Pure())),
        *_intrinsics(_Debug, "dbg.declare", "dbg.value"),
        *_intrinsics(_Expect, "expect"),
        *_intrinsics(_Intrinsic, *_INTRINSICS),
        *_intrinsics(_NoResult, "assume", "lifetime.end", "lifetime.start"),
        *_intrinsics(_Trap, "trap"),
        *defined_ops(globals(), vars(memory), vars(symbols)),
    ],
)
