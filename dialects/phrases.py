"""Short phrases that the ops of several dialects are written in, and checked with."""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.utils.exceptions import VerifyException

_A = TypeVar("_A", bound=Attribute)


def parse_operands(parser: Parser) -> list[UnresolvedOperand]:
    """`%a, %b`, or nothing."""
    optional, required = parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
    return parser.parse_optional_undelimited_comma_separated_list(optional, required) or []


def parse_indices(parser: Parser) -> list[UnresolvedOperand]:
    """`[%i, %j]`."""
    return parser.parse_comma_separated_list(
        parser.Delimiter.SQUARE, parser.parse_unresolved_operand
    )


def parse_optional_typed_operands(parser: Parser) -> Sequence[SSAValue]:
    """`(%a, %b : A, B)`, or nothing."""
    if parser.parse_optional_punctuation("(") is None:
        return ()
    start, operands = parser.pos, parse_operands(parser)
    parser.parse_punctuation(":")
    types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    parser.parse_punctuation(")")
    return parser.resolve_operands(operands, types, start)


def parse_type_after(parser: Parser, word: str, kind: type[_A]) -> _A:
    parser.parse_characters(word)
    start, found = parser.pos, parser.parse_type()
    if not isinstance(found, kind):
        parser.raise_error(f"expected a {kind.name} type, got {found}", start)
    return found


def keep_as_attribute(op: Operation, name: str) -> None:
    """For a property that xDSL's class does not know. Upstream reads it from either place."""
    if name in op.properties:
        op.attributes[name] = op.properties.pop(name)


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise VerifyException(f"{what} must be {_shown(wanted)}, not {_shown(found)}")


def expect_indices(indices: Sequence[SSAValue], type: Attribute, rank: int) -> None:
    if len(indices) != rank:
        raise VerifyException(f"{type} needs {rank} indices, got {len(indices)}")


def _shown(thing: object) -> str:
    return f"({', '.join(map(str, thing))})" if isinstance(thing, list | tuple) else str(thing)
