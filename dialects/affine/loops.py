"""The ops of `affine` that have regions."""

from collections.abc import Sequence
from itertools import islice
from typing import Self

from xdsl.dialects.builtin import (
    AffineMapAttr,
    AffineSetAttr,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
    TensorType,
    i32,
    i64,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineExpr, AffineMap, AffineSymExpr
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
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
from rt_types.dialects.memref.atomics import ATOMIC_KINDS
from rt_types.dialects.syntax.directives import (
    bind_assignments,
    parse_arrow_types,
    parse_assignments,
    parse_body,
    parse_induction_variables,
    print_arrow_types,
    print_assignments,
    print_body,
    print_remaining,
    segmented,
    show,
)

SIDES = {"lower": "max", "upper": "min"}
"""How each bound of a loop combines several expressions."""

_SYMBOL = AffineMap(0, 1, (AffineSymExpr(0),))


def reductions_of(op: Operation) -> list[str]:
    """The kinds of an `affine.parallel`. xDSL's class holds names where upstream has numbers."""
    kinds = reading.get(op, "reductions", ArrayAttr)
    if all(isinstance(kind, StringAttr) for kind in kinds.data):
        return [kind.data for kind in kinds.data]
    names = dict(enumerate(ATOMIC_KINDS))
    return [names.get(number, str(number)) for number in reading.integers_in(kinds)]


def parallel_bounds(
    op: Operation, side: str
) -> tuple[AffineMap, list[tuple[AffineExpr, ...]], Sequence[SSAValue]]:
    """One side's map of an `affine.parallel`, its results for each loop, and its operands."""
    lower = reading.get(op, "lowerBoundsMap", AffineMapAttr).data
    count = lower.num_dims + lower.num_symbols
    bounds = reading.get(op, f"{side}BoundsMap", AffineMapAttr).data
    results = iter(bounds.results)
    groups = [tuple(islice(results, size)) for size in reading.integers(op, f"{side}BoundsGroups")]
    return bounds, groups, op.operands[:count] if side == "lower" else op.operands[count:]


@irdl_op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "affine.yield"

    traits = traits_def(IsTerminator(), Pure())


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


@irdl_op_definition
class ForOp(IRDLOperation):
    name = "affine.for"

    lower_operands = var_operand_def(IndexType)
    upper_operands = var_operand_def(IndexType)
    inits = var_operand_def()
    res = var_result_def()
    lower = prop_def(AffineMapAttr, prop_name="lowerBoundMap")
    upper = prop_def(AffineMapAttr, prop_name="upperBoundMap")
    step = prop_def(IntegerAttr)
    body = region_def("single_block")

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(RecursiveMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variable = parser.parse_argument(expect_type=False).resolve(IndexType())
        parser.parse_punctuation("=")
        lower, lower_operands = _parse_bound(parser, "max")
        parser.parse_keyword("to")
        upper, upper_operands = _parse_bound(parser, "min")
        step = _parse_step(parser) if parser.parse_optional_keyword("step") else 1
        carried = parse_assignments(parser) if parser.parse_optional_keyword("iter_args") else []
        types = parse_arrow_types(parser)
        arguments, initial = bind_assignments(parser, carried, types)
        operands, sizes = segmented(lower_operands, upper_operands, initial)
        return cls.create(
            operands=operands,
            result_types=types,
            properties={
                "lowerBoundMap": lower,
                "upperBoundMap": upper,
                "step": IntegerAttr(step, IndexType()),
                **sizes,
            },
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
            print_assignments(printer, carried, self.inits)
            print_arrow_types(printer, self.result_types)
        print_body(printer, self.body)
        print_remaining(printer, self, *self.properties)


@irdl_op_definition
class IfOp(IRDLOperation):
    name = "affine.if"

    arguments = var_operand_def(IndexType)
    res = var_result_def()
    condition = prop_def(AffineSetAttr)
    then = region_def("single_block")
    otherwise = region_def()

    traits = traits_def(RecursiveMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, operands = parse_application(parser, AffineSetAttr)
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
        print_arrow_types(printer, self.result_types)
        print_body(printer, self.then)
        if self.otherwise.blocks:
            show(printer, " else")
            print_body(printer, self.otherwise)
        print_remaining(printer, self, "condition")


def _parse_bounds(parser: Parser, side: str) -> tuple[dict[str, Attribute], list[SSAValue]]:
    """`(%i, max(0, %j), ...)`: the properties of one side, and its operands."""
    bounds, paren = InlineMap(parser), parser.Delimiter.PAREN

    def group() -> int:
        if parser.parse_optional_keyword(SIDES[side]):
            return len(parser.parse_comma_separated_list(paren, bounds.read_result))
        bounds.read_result()
        return 1

    sizes = parser.parse_comma_separated_list(paren, group)
    groups = DenseIntOrFPElementsAttr.from_list(TensorType(i32, [len(sizes)]), sizes)
    return {f"{side}BoundsMap": bounds.attribute, f"{side}BoundsGroups": groups}, bounds.operands


def _parse_reduction(parser: Parser) -> int:
    start, kind = parser.pos, parser.parse_str_literal()
    if kind not in ATOMIC_KINDS:
        parser.raise_error(
            f"unknown reduction {kind!r}; use one of {', '.join(ATOMIC_KINDS)}", start
        )
    return ATOMIC_KINDS.index(kind)


def _integer_list(numbers: Sequence[int]) -> Attribute:
    return ArrayAttr(IntegerAttr(number, i64) for number in numbers)


@irdl_op_definition
class ParallelOp(IRDLOperation):
    name = "affine.parallel"

    arguments = var_operand_def(IndexType)
    res = var_result_def()
    lower = prop_def(AffineMapAttr, prop_name="lowerBoundsMap")
    lower_groups = prop_def(DenseIntOrFPElementsAttr, prop_name="lowerBoundsGroups")
    upper = prop_def(AffineMapAttr, prop_name="upperBoundsMap")
    upper_groups = prop_def(DenseIntOrFPElementsAttr, prop_name="upperBoundsGroups")
    steps = prop_def(ArrayAttr[IntegerAttr])
    reductions = prop_def(ArrayAttr[IntegerAttr])
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        paren, variables = parser.Delimiter.PAREN, parse_induction_variables(parser)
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
            show(printer, " reduce (", [StringAttr(kind) for kind in kinds], ")")
        print_arrow_types(printer, self.result_types)
        print_body(printer, self.body)
        print_remaining(printer, self, *self.properties)

    def _print_bounds(self, printer: Printer, side: str) -> None:
        bounds, groups, operands = parallel_bounds(self, side)

        def print_group(group: Sequence[AffineExpr]) -> None:
            opening, closing = (f"{SIDES[side]}(", ")") if len(group) > 1 else ("", "")
            show(printer, opening)
            print_inline(printer, group, bounds.num_dims, operands)
            show(printer, closing)

        with printer.in_parens():
            printer.print_list(groups, print_group)
