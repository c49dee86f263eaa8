"""Extends xDSL's `scf`: the short forms of upstream's syntax, and unsigned loops."""

from typing import ClassVar, Self

from xdsl import irdl
from xdsl.dialects import builtin, scf
from xdsl.dialects.builtin import DenseArrayBase, IndexType, IndexTypeConstr, UnitAttr, i1, i64
from xdsl.ir import Operation, Region
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import RecursiveMemoryEffect, SingleBlockImplicitTerminator
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check, define_op, defined_ops, extended
from rt_types.dialects.common.rules import expect_else, expect_positive_steps
from rt_types.dialects.scf import parallel
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_arrow_types, parse_body, print_body, show


class YieldOp(scf.YieldOp):
    """Unlike xDSL's, it may end our own `scf.for` and `scf.execute_region`."""

    def verify_(self) -> None:
        """The verifier checks the parent and the types, with all other control flow."""


@define_op("scf.for")
class ForOp(irdl.IRDLOperation):
    T: ClassVar = irdl.VarConstraint("T", IndexTypeConstr | builtin.SignlessIntegerConstraint)

    lb = irdl.operand_def(T)
    ub = irdl.operand_def(T)
    step = irdl.operand_def(T)
    iter_args = irdl.var_operand_def()
    res = irdl.var_result_def()
    body = irdl.region_def("single_block")
    unsigned_cmp = irdl.opt_prop_def(UnitAttr, prop_name="unsignedCmp")

    traits = irdl.traits_def(SingleBlockImplicitTerminator(scf.YieldOp), RecursiveMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        unsigned = parser.parse_optional_keyword("unsigned")
        variable, bounds = parser.parse_argument(expect_type=False), []
        for word in "=", "to", "step":
            parser.parse_characters(word)
            bounds.append(parser.parse_unresolved_operand())
        carried = directives.parse_assignments(parser, "iter_args")
        types = parse_arrow_types(parser)
        arguments, initial = directives.bind_assignments(parser, carried, types)
        type = parser.parse_type() if parser.parse_optional_punctuation(":") else IndexType()
        return cls.create(
            operands=[*(parser.resolve_operand(bound, type) for bound in bounds), *initial],
            result_types=types,
            properties={"unsignedCmp": UnitAttr()} if unsigned else {},
            regions=[parse_body(parser, YieldOp, [variable.resolve(type), *arguments])],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        variable, *carried = self.body.block.args
        show(printer, " unsigned " if self.unsigned_cmp else " ", variable)
        show(printer, " = ", self.lb, " to ", self.ub, " step ", self.step)
        if carried:
            printer.print_string(" iter_args")
            directives.print_assignments(printer, carried, self.iter_args)
            directives.print_arrow_types(printer, self.result_types)
        if variable.type != IndexType():
            show(printer, " : ", variable.type)
        print_body(printer, self.body)
        directives.print_remaining(printer, self, "unsignedCmp")


class IfOp(scf.IfOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, types = parser.parse_operand(i1), parse_arrow_types(parser)
        then = parse_body(parser, YieldOp)
        otherwise = parse_body(parser, YieldOp) if parser.parse_optional_keyword("else") else None
        return cls(condition, types, then, otherwise, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.cond)
        directives.print_arrow_types(printer, self.result_types)
        print_body(printer, self.true_region)
        if self.false_region.blocks:
            show(printer, " else")
            print_body(printer, self.false_region)
        directives.print_remaining(printer, self)


class WhileOp(scf.WhileOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        carried = directives.parse_assignments(parser)
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        arguments, initial = directives.bind_assignments(parser, carried, type.inputs.data)
        before = parser.parse_region(arguments)
        parser.parse_keyword("do")
        op = cls(initial, type.outputs.data, before, parser.parse_region())
        if attributes := parser.parse_optional_attr_dict_with_keyword():
            op.attributes |= attributes.data
        return op


class IndexSwitchOp(scf.IndexSwitchOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        flag, attributes = parser.parse_operand(IndexType()), parser.parse_optional_attr_dict()
        types = directives.parse_types(parser) if parser.parse_optional_punctuation("->") else []
        cases: list[tuple[int, Region]] = []
        while parser.parse_optional_keyword("case"):
            cases.append((parser.parse_integer(), parse_body(parser, YieldOp)))
        parser.parse_keyword("default")
        values = DenseArrayBase.from_list(i64, [value for value, _ in cases])
        default = parse_body(parser, YieldOp)
        return cls(flag, values, default, [region for _, region in cases], types, attributes)


@define_op("scf.execute_region")
class ExecuteRegionOp(irdl.IRDLOperation):
    outs = irdl.var_result_def()
    region = irdl.region_def()
    no_inline = irdl.opt_prop_def(UnitAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(
            result_types=parse_arrow_types(parser),
            properties=directives.parse_unit_keywords(parser, "no_inline"),
            regions=[parser.parse_region()],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        directives.print_arrow_types(printer, self.result_types)
        printer.print_string(" no_inline " if self.no_inline else " ")
        printer.print_region(self.region, print_entry_block_args=False)
        directives.print_remaining(printer, self, "no_inline")

    def verify_(self) -> None:
        if not self.region.blocks:
            raise VerifyException("it needs a body, which ends in scf.yield")


def _check_for(op: Operation) -> None:
    step = reading.constant_integer(op.operands[2])
    if step == 0 or not reading.has(op, "unsignedCmp"):
        expect_positive_steps(op.operands[2])


def _check_while(op: Operation) -> None:
    ends = [region.block.last_op for region in op.regions]
    if [end and end.name for end in ends] != ["scf.condition", "scf.yield"]:
        raise VerifyException("its regions must end in scf.condition and in scf.yield")


CHECKS: dict[str, Check] = {
    "scf.for": _check_for,
    "scf.if": expect_else,
    "scf.while": _check_while,
    **parallel.CHECKS,
}

DIALECT = extended(scf.Scf, defined_ops(globals(), vars(parallel)))
