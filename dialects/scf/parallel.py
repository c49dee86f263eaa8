"""The parallel loops of `scf`: syntax for `scf.parallel`, and `scf.forall`, which xDSL lacks."""

from typing import Self

from xdsl import irdl
from xdsl.dialects import scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, DenseArrayBase, IndexType, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check, define_op
from rt_types.dialects.common.rules import ends_in, expect_parent, expect_positive_steps
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_arrow_types, parse_body, print_remaining, show

_WORDS = ("=", "to", "step")
_STATIC = ("staticLowerBound", "staticUpperBound", "staticStep")


def forall_bounds(op: Operation) -> list[list[int | SSAValue]]:
    """The lower bounds, the upper bounds and the steps."""
    pairs = zip(_STATIC, reading.segments(op), strict=False)
    return [reading.mixed(reading.integers(op, name), values) for name, values in pairs]


class ReduceOp(scf.ReduceOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        values, regions = directives.parse_optional_typed_operands(parser), []
        if values:
            regions = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_region)
        attributes = parser.parse_optional_attr_dict()
        return cls.create(operands=values, regions=regions, attributes=attributes)

    def print(self, printer: Printer) -> None:
        if self.operands:
            show(printer, "(", self.operands, " : ", self.operand_types, ") ")
            printer.print_list(self.regions, printer.print_region)
        print_remaining(printer, self)


class ParallelOp(scf.ParallelOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variables, bounds, initial = directives.parse_induction_variables(parser), [], []
        for word in _WORDS:
            parser.parse_characters(word)
            bounds.append(directives.parse_indices(parser))
        if parser.parse_optional_keyword("init"):
            paren = parser.Delimiter.PAREN
            initial = parser.parse_comma_separated_list(paren, parser.parse_unresolved_operand)
        types = parse_arrow_types(parser)
        return cls.build(
            operands=[*bounds, parser.resolve_operands(initial, types, parser.pos)],
            result_types=[types],
            regions=[parse_body(parser, ReduceOp, variables)],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        show(printer, " (", self.body.block.args, ")")
        for word, values in zip((*_WORDS, "init"), reading.segments(self), strict=True):
            if values:
                show(printer, f" {word} (", values, ")")
        directives.print_arrow_types(printer, self.result_types)
        directives.print_body(printer, self.body)
        print_remaining(printer, self)


@define_op("scf.forall.in_parallel")
class InParallelOp(irdl.IRDLOperation):
    region = irdl.region_def("single_block")

    traits = irdl.traits_def(IsTerminator(), NoTerminator())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(
            regions=[directives.parse_blocks(parser)], attributes=parser.parse_optional_attr_dict()
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ")
        printer.print_region(self.region, print_empty_block=False)
        print_remaining(printer, self)


@define_op("scf.forall")
class ForallOp(irdl.IRDLOperation):
    dynamic_lower = irdl.var_operand_def(IndexType)
    dynamic_upper = irdl.var_operand_def(IndexType)
    dynamic_step = irdl.var_operand_def(IndexType)
    outputs = irdl.var_operand_def()
    res = irdl.var_result_def()
    static_lower = irdl.prop_def(DenseArrayBase, prop_name="staticLowerBound")
    static_upper = irdl.prop_def(DenseArrayBase, prop_name="staticUpperBound")
    static_step = irdl.prop_def(DenseArrayBase, prop_name="staticStep")
    mapping = irdl.opt_prop_def(ArrayAttr)
    body = irdl.region_def("single_block")

    irdl_options = (irdl.AttrSizedOperandSegments(as_property=True),)
    traits = irdl.traits_def(RecursiveMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variables, bounds = directives.parse_induction_variables(parser), []
        if parser.parse_optional_keyword("in"):
            zeros, ones = (DenseArrayBase.from_list(i64, [n] * len(variables)) for n in (0, 1))
            bounds = [(zeros, list[SSAValue]()), directives.parse_mixed(parser), (ones, [])]
        else:
            for word in _WORDS:
                parser.parse_characters(word)
                bounds.append(directives.parse_mixed(parser))
        shared = directives.parse_assignments(parser, "shared_outs")
        types = parse_arrow_types(parser)
        arguments, outputs = directives.bind_assignments(parser, shared, types)
        static = {name: numbers for name, (numbers, _) in zip(_STATIC, bounds, strict=True)}
        body = parse_body(parser, InParallelOp, [*variables, *arguments])
        if isinstance(end := body.blocks[-1].last_op, InParallelOp) and not end.regions:
            end.add_region(Region(Block()))
        return cls.build(
            operands=[*(values for _, values in bounds), outputs],
            result_types=[types],
            properties=static,
            regions=[body],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        bounds, arguments = forall_bounds(self), self.body.block.args
        lower, upper, steps = bounds
        is_normal = set(lower) <= {0} and set(steps) <= {1}
        show(printer, " (", arguments[: len(upper)], ")")
        for word, entries in [("in", upper)] if is_normal else zip(_WORDS, bounds, strict=True):
            show(printer, f" {word} ")
            directives.print_mixed(printer, entries)
        if self.outputs:
            show(printer, " shared_outs")
            directives.print_assignments(printer, arguments[len(upper) :], self.outputs)
            directives.print_arrow_types(printer, self.result_types)
        directives.print_body(printer, self.body)
        print_remaining(printer, self, *_STATIC)


def _check_parallel(op: Operation) -> None:
    if not op.regions[0].block.args:
        raise VerifyException("it needs at least one loop")
    expect_positive_steps(*reading.segments(op)[2])


def _check_forall(op: Operation) -> None:
    *dynamic, outputs = reading.segments(op)
    body, count = op.regions[0].block, len(reading.integers(op, "staticUpperBound"))
    for name, values in zip(_STATIC, dynamic, strict=True):
        numbers = reading.integers(op, name)
        if (len(numbers), numbers.count(DYNAMIC_INDEX)) != (count, len(values)):
            raise VerifyException("each loop needs a lower bound, an upper bound and a step")
    shared = tuple(output.type for output in outputs)
    if body.arg_types != (IndexType(),) * count + shared or tuple(op.result_types) != shared:
        raise VerifyException(
            "it needs an index for each loop, and an argument and a result for each shared output"
        )
    if not ends_in(body, "scf.forall.in_parallel"):
        raise VerifyException("its body must end in scf.forall.in_parallel")
    expect_positive_steps(*forall_bounds(op)[2])


def _check_in_parallel(op: Operation) -> None:
    expect_parent(op, ["scf.forall"])
    for inner in op.regions[0].block.ops:
        if inner.name != "tensor.parallel_insert_slice":
            raise VerifyException(f"it cannot hold {inner.name}; move that before it")


CHECKS: dict[str, Check] = {
    "scf.forall": _check_forall,
    "scf.forall.in_parallel": _check_in_parallel,
    "scf.parallel": _check_parallel,
}
