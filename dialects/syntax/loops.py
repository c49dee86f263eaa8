"""The lists of indices that the ops of `affine`, `scf`, `index` and `linalg` share."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IndexType, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from rt_types.dialects.syntax.pieces import segments, show


def parse_index(parser: Parser) -> SSAValue:
    return parser.resolve_operand(parser.parse_unresolved_operand(), IndexType())


def parse_indices(
    parser: Parser, delimiter: Parser.Delimiter = Parser.Delimiter.PAREN
) -> list[SSAValue]:
    return parser.parse_comma_separated_list(delimiter, lambda: parse_index(parser))


def parse_counters(parser: Parser) -> list[Parser.Argument]:
    """`(%i, %j)`, where that defines them."""
    return parser.parse_comma_separated_list(
        parser.Delimiter.PAREN,
        lambda: parser.parse_argument(expect_type=False).resolve(IndexType()),
    )


def parse_mixed(
    parser: Parser, delimiter: Parser.Delimiter = Parser.Delimiter.PAREN
) -> tuple[DenseArrayBase, list[SSAValue]]:
    """`(4, %n)`: the numbers, with a `?` for each value, and those values."""
    values: list[SSAValue] = []

    def entry() -> int:
        start, number = parser.pos, parser.parse_optional_integer(allow_boolean=False)
        if number is None:
            values.append(parse_index(parser))
            return DYNAMIC_INDEX
        if abs(number) >= 2**63:
            parser.raise_error(f"{number} is too large for an index", start)
        return number

    numbers = parser.parse_comma_separated_list(delimiter, entry)
    return DenseArrayBase.from_list(i64, numbers), values


def print_mixed(printer: Printer, entries: Iterable[int | SSAValue]) -> None:
    with printer.in_parens():
        printer.print_list(entries, lambda x: show(printer, str(x) if isinstance(x, int) else x))


def segmented(*groups: Sequence[SSAValue]) -> tuple[list[SSAValue], dict[str, Attribute]]:
    """The operands in one list, and their `operandSegmentSizes`."""
    operands = [operand for group in groups for operand in group]
    return operands, segments(*map(len, groups))
