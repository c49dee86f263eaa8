"""Extends xDSL's `cf`: a branch may have weights, and a switch may not list a case twice."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import cf
from xdsl.dialects.builtin import DenseArrayBase, DenseIntOrFPElementsAttr, i1, i32
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check, extended, keep_as_attribute
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_integers, parse_optional_typed_operands, show

_WEIGHTS = "branch_weights"


def _parse_weights(parser: Parser) -> dict[str, Attribute]:
    if parser.parse_optional_keyword("weights") is None:
        return {}
    with parser.in_parens():
        return {_WEIGHTS: DenseArrayBase.from_list(i32, parse_integers(parser))}


def _parse_target(parser: Parser) -> tuple[Block, Sequence[SSAValue]]:
    parser.parse_punctuation(",")
    return parser.parse_successor(), parse_optional_typed_operands(parser)


class ConditionalBranchOp(cf.ConditionalBranchOp):
    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        keep_as_attribute(self, _WEIGHTS)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.resolve_operand(parser.parse_unresolved_operand(), i1)
        weights = _parse_weights(parser)
        op = cls(condition, *_parse_target(parser), *_parse_target(parser))
        op.attributes |= weights | parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.cond)
        if reading.has(self, _WEIGHTS):
            show(printer, f" weights({list(reading.integers(self, _WEIGHTS))})")
        for block, passed in zip(self.successors, reading.segments(self)[1:], strict=True):
            printer.print_string(", ")
            printer.print_block_name(block)
            if passed:
                show(printer, "(", passed, " : ", [value.type for value in passed], ")")
        directives.print_remaining(printer, self, _WEIGHTS)


def _check_weights(op: Operation) -> None:
    weights = op.get_attr_or_prop(_WEIGHTS)
    if weights is not None and not (
        DenseArrayBase.constr(i32).verifies(weights) and len(weights) in (0, 2)
    ):
        raise VerifyException(f"it takes two weights, one for each branch, not {weights}")


def case_values(switch: Operation) -> tuple[int, ...]:
    values = switch.properties.get("case_values")
    return reading.integers_in(values) if isinstance(values, DenseIntOrFPElementsAttr) else ()


def _check_switch(op: Operation) -> None:
    values = case_values(op)
    if len(set(values)) != len(op.successors) - 1:
        raise VerifyException(f"each case needs a value of its own, got {list(values)}")


CHECKS: dict[str, Check] = {"cf.cond_br": _check_weights, "cf.switch": _check_switch}

DIALECT = extended(cf.Cf, [ConditionalBranchOp])
