"""The two ways in which an `affine` op gives a map its operands.

One applies a map: `#map(%i)[%n]`. The other writes the values into the expressions:
`[%i + symbol(%n)]`.
"""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.dialects.builtin import AffineMapAttr, AffineSetAttr, IndexType
from xdsl.ir import SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)
from xdsl.ir.affine import AffineBinaryOpKind as Kind
from xdsl.parser import Parser
from xdsl.printer import Printer

from rt_types.dialects.syntax.directives import parse_index, parse_indices, show
from rt_types.types.affine import AffineReader

_Applied = TypeVar("_Applied", AffineMapAttr, AffineSetAttr)

_SUM, _PRODUCT, _OPERAND = range(3)
_MINUS_ONE = AffineConstantExpr(-1)


def parse_application(parser: Parser, kind: type[_Applied]) -> tuple[_Applied, list[SSAValue]]:
    """`#map(%dimension, ...)[%symbol, ...]`, or the same with a set."""
    start, attribute = parser.pos, parser.parse_attribute()
    if not isinstance(attribute, kind):
        parser.raise_error(f"expected an {kind.name}, got {attribute}", start)
    dimensions: list[SSAValue] = parse_indices(parser)
    symbols: list[SSAValue] = []
    if parser._current_token.text == "[":
        symbols = parse_indices(parser, parser.Delimiter.SQUARE)
    wanted = attribute.data.num_dims, attribute.data.num_symbols
    if (len(dimensions), len(symbols)) != wanted:
        parser.raise_error(
            f"{attribute} takes {wanted[0]} dimensions in (...) and {wanted[1]} symbols in [...], "
            f"not {len(dimensions)} and {len(symbols)}",
            start,
        )
    return attribute, [*dimensions, *symbols]


def print_application(
    printer: Printer, attribute: AffineMapAttr | AffineSetAttr, operands: Sequence[SSAValue]
) -> None:
    count = attribute.data.num_dims
    show(printer, attribute, "(", operands[:count], ")")
    if operands[count:]:
        show(printer, "[", operands[count:], "]")


class InlineMap:
    """Reads expressions over SSA values. A repeated value is still one operand."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._dimensions: dict[SSAValue, int] = {}
        self._symbols: dict[SSAValue, int] = {}
        self._results: list[AffineExpr] = []
        self._reader = AffineReader(parser, self._variable)

    def read_result(self) -> None:
        self._results.append(self._reader.expression())

    @property
    def attribute(self) -> AffineMapAttr:
        counts = len(self._dimensions), len(self._symbols)
        return AffineMapAttr(AffineMap(*counts, tuple(self._results)))

    @property
    def operands(self) -> list[SSAValue]:
        return [*self._dimensions, *self._symbols]

    def _variable(self) -> AffineExpr | None:
        parser, dimensions, symbols = self._parser, self._dimensions, self._symbols
        if parser.parse_optional_keyword("symbol"):
            with parser.in_parens():
                return AffineSymExpr(symbols.setdefault(parse_index(parser), len(symbols)))
        operand = parser.parse_optional_unresolved_operand()
        if operand is None:
            return None
        value = parser.resolve_operand(operand, IndexType())
        return AffineDimExpr(dimensions.setdefault(value, len(dimensions)))


def print_inline(
    printer: Printer, results: Sequence[AffineExpr], dimensions: int, operands: Sequence[SSAValue]
) -> None:
    """The inverse of `InlineMap`."""

    def parts(expr: AffineExpr, context: int) -> list[str | SSAValue]:
        """`expr`, in parentheses if it binds less tightly than its context."""
        match expr:
            case AffineDimExpr(position):
                return [operands[position]]
            case AffineSymExpr(position):
                return ["symbol(", operands[dimensions + position], ")"]
            case AffineBinaryOpExpr(Kind.Add, left, right):
                sign, term = _signed(right)
                binding, inner = _SUM, [*parts(left, _SUM), sign, *parts(term, _PRODUCT)]
            case AffineBinaryOpExpr(kind, left, right):
                word = f" {kind.get_token()} "
                binding, inner = _PRODUCT, [*parts(left, _PRODUCT), word, *parts(right, _OPERAND)]
            case _:
                return [str(expr)]
        return inner if binding >= context else ["(", *inner, ")"]

    printer.print_list(results, lambda expr: show(printer, *parts(expr, _SUM)))


def _signed(term: AffineExpr) -> tuple[str, AffineExpr]:
    """A difference is stored as a sum, and printed as it was written."""
    match term:
        case AffineConstantExpr(value) if value < 0:
            return " - ", AffineConstantExpr(-value)
        case AffineBinaryOpExpr(Kind.Mul, left, right) if right == _MINUS_ONE:
            return " - ", left
    return " + ", term
