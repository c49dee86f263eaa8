"""The ops of `affine` that have regions."""

from collections.abc import Sequence
from itertools import islice
from typing import Self

from xdsl import irdl
from xdsl.dialects import builtin
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, IndexType, IntegerAttr, i32, i64
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineExpr, AffineMap, AffineSymExpr
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect

from rt_types.dialects.affine.syntax import (
    InlineMap,
    parse_application,
    print_application,
    print_inline,
)
from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import define_op
from rt_types.dialects.memref.atomics import ATOMIC_KINDS
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_arrow_types, parse_body, print_body, show

SIDES = {"lower": "max", "upper": "min"}
"""How each bound of a loop combines several expressions."""

_SYMBOL = AffineMap(0, 1, (AffineSymExpr(0),))


def reductions_of(op: Operation) -> list[str]:
    """The kinds of an `affine.parallel`. xDSL's class holds names where upstream has numbers."""
    kinds = reading.get(op, "reductions", ArrayAttr)
    if all(isinstance(kind, builtin.StringAttr) for kind in kinds.data):
        return [kind.data for kind in kinds.data]
    names = dict(enumerate(ATOMIC_KINDS))
    return [names.get(number, str(number)) for number in reading.integers_in(kinds)]


def parallel_bounds(
    op: Operation, side: str
) -> tuple[AffineMap, list[tuple[AffineExpr, ...]], Sequence[SSAValue]]:
    """One side's map of an `affine.parallel`, its results for each loop, and its operands."""
    lower = reading.affine_map(op, "lowerBoundsMap")
    count = lower.num_dims + lower.num_symbols
    bounds = reading.affine_map(op, f"{side}BoundsMap")
    results = iter(bounds.results)
    groups = [tuple(islice(results, size)) for size in reading.integers(op, f"{side}BoundsGroups")]
    return bounds, groups, op.operands[:count] if side == "lower" else op.operands[count:]


@define_op("affine.yield")
class YieldOp(AbstractYieldOperation[Attribute]):
    traits = irdl.traits_def(IsTerminator(), Pure())


def _parse_bound(parser: Parser, word: str) -> tuple[AffineMapAttr, Sequence[SSAValue]]:
    start, has_word = parser.pos, parser.parse_optional_keyword(word)
    if (operand := parser.parse_optional_unresolved_operand()) is not None:
        return AffineMapAttr(_SYMBOL), [parser.resolve_operand(operand, IndexType())]
    if (number := parser.parse_optional_integer(allow_boolean=False)) is not None:
        if parser.parse_optional_punctuation(":"):
            parser.parse_type()
        if abs(number) >= 2**63:
            parser.raise_error(f"{number} is too large for an index", start)
        return AffineMapAttr(AffineMap(0, 0, (AffineConstantExpr(number),))), []
    attribute, operands = parse_application(parser, AffineMapAttr)
    if len(attribute.data.results) > 1 and not has_word:
        parser.raise_error(f"a bound with several results needs '{word}' before it", start)
    return attribute, operands


def _print_bound(
    printer: Printer, word: str, bound: AffineMapAttr, operands: Sequence[SSAValue]
) -> None:
    first, *others = bound.data.results
    if bound.data == _SYMBOL:
        show(printer, operands)
    elif isinstance(first, AffineConstantExpr) and not others and not operands:
        show(printer, str(first))
    else:
        show(printer, f"{word} " if others else "")
        print_application(printer, bound, operands)


def _parse_step(parser: Parser) -> int:
    start, step = parser.pos, parser.parse_integer(allow_boolean=False)
    if not 0 < step < 2**63:
        parser.raise_error(f"the step must be positive and fit an index, not {step}", start)
    return step


@define_op("affine.for")
class ForOp(irdl.IRDLOperation):
    lower_operands = irdl.var_operand_def(IndexType)
    upper_operands = irdl.var_operand_def(IndexType)
    inits = irdl.var_operand_def()
    res = irdl.var_result_def()
    lower = irdl.prop_def(AffineMapAttr, prop_name="lowerBoundMap")
    upper = irdl.prop_def(AffineMapAttr, prop_name="upperBoundMap")
    step = irdl.prop_def(IntegerAttr)
    body = irdl.region_def("single_block")

    irdl_options = (irdl.AttrSizedOperandSegments(as_property=True),)
    traits = irdl.traits_def(RecursiveMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variable = parser.parse_argument(expect_type=False).resolve(IndexType())
        parser.parse_punctuation("=")
        lower, lower_operands = _parse_bound(parser, "max")
        parser.parse_keyword("to")
        upper, upper_operands = _parse_bound(parser, "min")
        step = _parse_step(parser) if parser.parse_optional_keyword("step") else 1
        carried = directives.parse_assignments(parser, "iter_args")
        types = parse_arrow_types(parser)
        arguments, initial = directives.bind_assignments(parser, carried, types)
        bounds = {"lowerBoundMap": lower, "upperBoundMap": upper}
        return cls.build(
            operands=[lower_operands, upper_operands, initial],
            result_types=[types],
            properties={**bounds, "step": IntegerAttr(step, IndexType())},
            regions=[parse_body(parser, YieldOp, [variable, *arguments])],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        variable, *carried = self.body.block.args
        show(printer, " ", variable, " = ")
        _print_bound(printer, "max", self.lower, self.lower_operands)
        show(printer, " to ")
        _print_bound(printer, "min", self.upper, self.upper_operands)
        if self.step.value.data != 1:
            show(printer, f" step {self.step.value.data}")
        if carried:
            show(printer, " iter_args")
            directives.print_assignments(printer, carried, self.inits)
            directives.print_arrow_types(printer, self.result_types)
        print_body(printer, self.body)
        directives.print_remaining(printer, self, *self.properties)


@define_op("affine.if")
class IfOp(irdl.IRDLOperation):
    arguments = irdl.var_operand_def(IndexType)
    res = irdl.var_result_def()
    condition = irdl.prop_def(builtin.AffineSetAttr)
    then = irdl.region_def("single_block")
    otherwise = irdl.region_def()

    traits = irdl.traits_def(RecursiveMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, operands = parse_application(parser, builtin.AffineSetAttr)
        types, then = parse_arrow_types(parser), parse_body(parser, YieldOp)
        has_else = parser.parse_optional_keyword("else")
        return cls.create(
            operands=operands,
            result_types=types,
            properties={"condition": condition},
            regions=[then, parse_body(parser, YieldOp) if has_else else Region()],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ")
        print_application(printer, self.condition, self.operands)
        directives.print_arrow_types(printer, self.result_types)
        print_body(printer, self.then)
        if self.otherwise.blocks:
            show(printer, " else")
            print_body(printer, self.otherwise)
        directives.print_remaining(printer, self, "condition")


def _parse_bounds(parser: Parser, side: str) -> tuple[dict[str, Attribute], list[SSAValue]]:
    """`(%i, max(0, %j), ...)`: the properties of one side, and its operands."""
    bounds, paren = InlineMap(parser), parser.Delimiter.PAREN

    def group() -> int:
        if parser.parse_optional_keyword(SIDES[side]):
            return len(parser.parse_comma_separated_list(paren, bounds.read_result))
        bounds.read_result()
        return 1

    sizes = parser.parse_comma_separated_list(paren, group)
    type = builtin.TensorType(i32, [len(sizes)])
    groups = builtin.DenseIntOrFPElementsAttr.from_list(type, sizes)
    return {f"{side}BoundsMap": bounds.attribute, f"{side}BoundsGroups": groups}, bounds.operands


def _parse_reduction(parser: Parser) -> int:
    start, kind = parser.pos, parser.parse_str_literal()
    if kind not in ATOMIC_KINDS:
        known = ", ".join(ATOMIC_KINDS)
        parser.raise_error(f"unknown reduction {kind!r}; use one of {known}", start)
    return ATOMIC_KINDS.index(kind)


def _integer_list(numbers: Sequence[int]) -> Attribute:
    return ArrayAttr(IntegerAttr(number, i64) for number in numbers)


@define_op("affine.parallel")
class ParallelOp(irdl.IRDLOperation):
    arguments = irdl.var_operand_def(IndexType)
    res = irdl.var_result_def()
    lower = irdl.prop_def(AffineMapAttr, prop_name="lowerBoundsMap")
    lower_groups = irdl.prop_def(builtin.DenseIntOrFPElementsAttr, prop_name="lowerBoundsGroups")
    upper = irdl.prop_def(AffineMapAttr, prop_name="upperBoundsMap")
    upper_groups = irdl.prop_def(builtin.DenseIntOrFPElementsAttr, prop_name="upperBoundsGroups")
    steps = irdl.prop_def(ArrayAttr[IntegerAttr])
    reductions = irdl.prop_def(ArrayAttr[IntegerAttr])
    body = irdl.region_def("single_block")

    traits = irdl.traits_def(RecursiveMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        paren, variables = parser.Delimiter.PAREN, directives.parse_induction_variables(parser)
        parser.parse_punctuation("=")
        lower, lower_operands = _parse_bounds(parser, "lower")
        parser.parse_keyword("to")
        upper, upper_operands = _parse_bounds(parser, "upper")
        steps, kinds = [1] * len(variables), []
        if parser.parse_optional_keyword("step"):
            steps = parser.parse_comma_separated_list(paren, lambda: _parse_step(parser))
        if parser.parse_optional_keyword("reduce"):
            kinds = parser.parse_comma_separated_list(paren, lambda: _parse_reduction(parser))
        lists = {"steps": _integer_list(steps), "reductions": _integer_list(kinds)}
        return cls.create(
            operands=[*lower_operands, *upper_operands],
            result_types=parse_arrow_types(parser),
            properties=lower | upper | lists,
            regions=[parse_body(parser, YieldOp, variables)],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        show(printer, " (", self.body.block.args, ") = ")
        self._print_bounds(printer, "lower")
        show(printer, " to ")
        self._print_bounds(printer, "upper")
        if set(steps := reading.integers(self, "steps")) - {1}:
            show(printer, f" step ({', '.join(map(str, steps))})")
        if kinds := reductions_of(self):
            show(printer, " reduce (", [builtin.StringAttr(kind) for kind in kinds], ")")
        directives.print_arrow_types(printer, self.result_types)
        print_body(printer, self.body)
        directives.print_remaining(printer, self, *self.properties)

    def _print_bounds(self, printer: Printer, side: str) -> None:
        bounds, groups, operands = parallel_bounds(self, side)

        def print_group(group: Sequence[AffineExpr]) -> None:
            opening, closing = (f"{SIDES[side]}(", ")") if len(group) > 1 else ("", "")
            show(printer, opening)
            print_inline(printer, group, bounds.num_dims, operands)
            show(printer, closing)

        with printer.in_parens():
            printer.print_list(groups, print_group)
