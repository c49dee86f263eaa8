"""Extends xDSL's `arith`: the missing ops and flags, and casts and comparisons of vectors."""

from collections.abc import Callable
from functools import partial
from operator import gt, lt
from typing import ClassVar, Self, cast

from xdsl import irdl
from xdsl.dialects import arith, builtin
from xdsl.dialects.arith import FastMathFlagsAttr, IntegerOverflowAttr, floatingPointLike
from xdsl.dialects.arith import signlessIntegerLike as integerLike
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, MemRefType, i1, i32, i64
from xdsl.ir import Attribute, Operation, TypedAttribute
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check, define_op, defined_ops, extended, variants
from rt_types.dialects.common.elementwise import (
    check_same_shape,
    element_type,
    have_same_shape,
    taking_unranked,
    with_element_type,
)
from rt_types.dialects.common.rules import expect
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_attrs_and_colon, parse_operands, show
from rt_types.dialects.syntax.sparse import SparseAttr

PREDICATES = {
    "arith.cmpi": arith.CMPI_COMPARISON_OPERATIONS,
    "arith.cmpf": arith.CMPF_COMPARISON_OPERATIONS,
}
ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")

_CAST_TYPES = "attr-dict `:` type($input) `to` type($result)"


def _parse_fastmath(parser: Parser) -> dict[str, Attribute]:
    if parser.parse_optional_keyword("fastmath") is None:
        return {}
    return {"fastmath": FastMathFlagsAttr(FastMathFlagsAttr.parse_parameter(parser))}


def _print_fastmath(printer: Printer, op: Operation) -> None:
    flags = op.properties.get("fastmath")
    is_optional = op.name.endswith(("extf", "truncf"))  # So `none` differs from no flags at all.
    if isinstance(flags, FastMathFlagsAttr) and (flags.data or is_optional):
        printer.print_string(" fastmath")
        flags.print_parameter(printer)


class _Exact(arith.SignlessIntegerBinaryOperation):
    is_exact = irdl.opt_prop_def(builtin.UnitAttr, prop_name="isExact")

    assembly_format = "$lhs `,` $rhs (`exact` $isExact^)? attr-dict `:` type($result)"


class ConstantOp(arith.ConstantOp):
    """Unlike xDSL's, it takes a sparse literal."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, attributes = parser.pos, parser.parse_optional_attr_dict()
        if parser._current_token.text != "sparse":
            if parser.pos != start:
                parser._resume_from(start)
            return super().parse(parser)
        value = cast(TypedAttribute, parser.parse_attribute())
        return cls.create(
            result_types=[value.get_type()], properties={"value": value}, attributes=attributes
        )

    def verify_(self) -> None:
        if not isinstance(value := self.properties.get("value"), SparseAttr):
            super().verify_()
        elif self.operands or self.result_types != (value.type,):
            raise VerifyException(f"it has no operand, and one result of the type {value.type}")


@define_op("arith.addui_extended")
class AddUIExtendedOp(irdl.IRDLOperation):
    """Unlike xDSL's, it adds indices too."""

    T: ClassVar = irdl.VarConstraint("T", integerLike)

    lhs = irdl.operand_def(T)
    rhs = irdl.operand_def(T)
    sum = irdl.result_def(T)
    overflow = irdl.result_def()

    traits = irdl.traits_def(Pure())
    assembly_format = arith.AddUIExtendedOp.assembly_format

    def verify_(self) -> None:
        expect("the overflow flag", self.overflow.type, with_element_type(self.sum.type, i1))


class _Cast(irdl.IRDLOperation):
    input = irdl.operand_def()
    result = irdl.result_def()

    traits = irdl.traits_def(Pure())
    assembly_format = f"$input {_CAST_TYPES}"


@define_op("arith.trunci")
class TruncIOp(_Cast):
    overflow_flags = irdl.prop_def(
        IntegerOverflowAttr, default_value=IntegerOverflowAttr("none"), prop_name="overflowFlags"
    )

    assembly_format = f"$input (`overflow` `` $overflowFlags^)? {_CAST_TYPES}"


class _FloatCast(irdl.IRDLOperation):
    """`extf` and `truncf`, and their forms that take a scale as well."""

    inputs = irdl.var_operand_def(floatingPointLike)
    result = irdl.result_def(floatingPointLike)
    roundingmode = irdl.opt_prop_def(IntegerAttr)
    fastmath = irdl.opt_prop_def(FastMathFlagsAttr)

    traits = irdl.traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parse_operands(parser)
        mode = parser.parse_optional_keyword_in(ROUNDING_MODES)
        properties = _parse_fastmath(parser)
        if mode is not None:
            properties["roundingmode"] = IntegerAttr(ROUNDING_MODES.index(mode), i32)
        attributes = parse_attrs_and_colon(parser)
        types = directives.parse_types(parser)
        parser.parse_keyword("to")
        return cls.create(
            operands=parser.resolve_operands(operands, types, parser.pos),
            result_types=[parser.parse_type()],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.inputs)
        if self.roundingmode is not None:
            show(printer, " ", ROUNDING_MODES[self.roundingmode.value.data])
        _print_fastmath(printer, self)
        directives.print_remaining(printer, self, "roundingmode", "fastmath")
        show(printer, " : ", self.inputs.types, " to ", self.result.type)

    def verify_(self) -> None:
        expected = 2 if "scaling" in self.name else 1
        if len(self.inputs) != expected:
            raise VerifyException(f"expected {expected} operands, got {len(self.inputs)}")
        if reading.integer(self, "roundingmode") not in range(len(ROUNDING_MODES)):
            raise VerifyException(f"the rounding mode is one of {', '.join(ROUNDING_MODES)}")


class _Comparison(irdl.IRDLOperation):
    predicate = irdl.prop_def(IntegerAttr)
    result = irdl.result_def()

    traits = irdl.traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names, start = PREDICATES[cls.name], parser.pos
        predicate = parser.parse_optional_identifier_or_str_literal()
        if predicate not in names:
            parser.raise_error(f"expected one of the predicates {', '.join(names)}", start)
        parser.parse_punctuation(",")
        operands = parse_operands(parser)
        properties = _parse_fastmath(parser)
        attributes = parse_attrs_and_colon(parser)
        type = parser.parse_type()
        return cls.create(
            operands=parser.resolve_operands(operands, [type, type], start),
            result_types=[with_element_type(type, i1)],
            properties={"predicate": IntegerAttr(names.index(predicate), i64), **properties},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, f" {PREDICATES[self.name][self.predicate.value.data]}, ", self.operands)
        _print_fastmath(printer, self)
        directives.print_types(printer, self, [self.operands[0].type], "predicate", "fastmath")


@define_op("arith.cmpi")
class CmpIOp(_Comparison):
    lhs = irdl.operand_def(integerLike)
    rhs = irdl.operand_def(integerLike)


@define_op("arith.cmpf")
class CmpFOp(_Comparison):
    lhs = irdl.operand_def(floatingPointLike)
    rhs = irdl.operand_def(floatingPointLike)
    fastmath = irdl.prop_def(FastMathFlagsAttr, default_value=FastMathFlagsAttr("none"))


@define_op("arith.select")
class SelectOp(irdl.IRDLOperation):
    condition = irdl.operand_def()
    lhs = irdl.operand_def()
    rhs = irdl.operand_def()
    result = irdl.result_def()

    traits = irdl.traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, operands = parser.pos, parse_operands(parser)
        attributes = parse_attrs_and_colon(parser)
        *mask, type = directives.parse_types(parser)
        resolved = parser.resolve_operands(operands, [*(mask or [i1]), type, type], start)
        return cls.create(operands=resolved, result_types=[type], attributes=attributes)

    def print(self, printer: Printer) -> None:
        mask = [] if self.condition.type == i1 else [self.condition.type]
        show(printer, " ", self.operands)
        directives.print_types(printer, self, [*mask, self.result.type])

    def verify_(self) -> None:
        type = self.result.type
        if not self.lhs.type == self.rhs.type == type:
            raise VerifyException(f"both choices must be {type}")
        if self.condition.type != i1 and not _is_mask(self.condition.type, type):
            raise VerifyException(f"{self.condition.type} cannot choose between values of {type}")


def _is_mask(mask: Attribute, type: Attribute) -> bool:
    return element_type(mask) == i1 and have_same_shape(mask, type)


def _check_comparison(op: Operation) -> None:
    left, right = op.operand_types
    if left != right or not _is_mask(op.result_types[0], left):
        raise VerifyException(f"expected two {left} operands, and i1 of the same shape as result")
    if reading.integer(op, "predicate") not in range(len(PREDICATES[op.name])):
        raise VerifyException(f"expected one of the predicates {', '.join(PREDICATES[op.name])}")


def _family(type: Attribute) -> str:
    if isinstance(type, IntegerType) and type.signedness.data is builtin.Signedness.SIGNLESS:
        return "integer"
    if isinstance(type, builtin.AnyFloat):
        return "float"
    return "index" if type == IndexType() else "other"


def _check_cast(
    rule: str, families: set[str], widths: Callable[[int, int], bool] | None, op: Operation
) -> None:
    source, result = op.operand_types[0], op.result_types[0]
    if isinstance(source, MemRefType) and isinstance(result, MemRefType):
        return  # Upstream reads these, and no lowering takes them.
    a, b = element_type(source), element_type(result)
    fits = f"{_family(a)}>{_family(b)}" in families
    if not fits or (widths and not widths(a.bitwidth, b.bitwidth)):  # type: ignore[attr-defined]
        raise VerifyException(f"it casts {rule}, not {source} to {result}")
    if len(op.operands) == 1:
        check_same_shape(op)


_NUMBERS = {f"{a}>{b}" for a in ("integer", "float") for b in ("integer", "float")}
_INDICES = {"index>integer", "integer>index"}
# For each group of casts: its rule in words, the families that it casts between, and how widths compare.
_CASTS: dict[str, tuple[str, set[str], Callable[[int, int], bool] | None]] = {
    "extsi extui": ("a signless integer to a wider one", {"integer>integer"}, lt),
    "trunci": ("a signless integer to a narrower one", {"integer>integer"}, gt),
    "extf scaling_extf": ("a float to a wider one", {"float>float"}, lt),
    "truncf scaling_truncf": ("a float to a narrower one", {"float>float"}, gt),
    "sitofp uitofp": ("a signless integer to a float", {"integer>float"}, None),
    "fptosi fptoui": ("a float to a signless integer", {"float>integer"}, None),
    "index_cast index_castui": ("between index and a signless integer", _INDICES, None),
    "bitcast": ("between integers and floats of one width", _NUMBERS, int.__eq__),
}

CHECKS: dict[str, Check] = {
    **dict.fromkeys(PREDICATES, _check_comparison),
    **{
        f"arith.{name}": partial(_check_cast, *rule)
        for names, rule in _CASTS.items()
        for name in names.split()
    },
}

_PURE = irdl.traits_def(Pure())
_PLAIN_CASTS = "extsi extui sitofp uitofp fptosi fptoui index_cast index_castui".split()

_EXTENDED = extended(
    arith.Arith,
    [
        *variants(_Exact, "arith.divsi", "arith.divui"),
        *variants(_Exact, "arith.shrsi", "arith.shrui", traits=_PURE),
        *variants(arith.FloatingPointLikeBinaryOperation, "arith.remf", traits=_PURE),
        *variants(_Cast, *(f"arith.{name}" for name in _PLAIN_CASTS)),
        *variants(_FloatCast, "arith.extf", "arith.truncf"),
        *variants(_FloatCast, "arith.scaling_extf", "arith.scaling_truncf"),
        *defined_ops(globals()),
    ],
)
DIALECT = taking_unranked(_EXTENDED)
