"""Parsers and printers for the parts of custom op syntax that several dialects share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Self, TypeVar

from xdsl.dialects import builtin
from xdsl.dialects.builtin import DenseArrayBase, IndexType, TensorType, VectorType, i32, i64
from xdsl.dialects.utils.dynamic_index_list import DynamicIndexList
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import AttrSizedOperandSegments, IRDLOperation, prop_def, var_operand_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

_A = TypeVar("_A", bound=Attribute)
_Assignment = tuple[Parser.UnresolvedArgument, UnresolvedOperand]

SOURCE_TO_RESULT = "attr-dict `:` type($source) `to` type($result)"
INTEGERS = DenseArrayBase.constr(i64)
"""The constraint of a property such as `array<i64: 1, 2>`."""


def segments(*counts: int) -> dict[str, Attribute]:
    """The property that says how many operands each group has."""
    return {"operandSegmentSizes": DenseArrayBase.from_list(i32, counts)}


def parse_operands(parser: Parser) -> list[UnresolvedOperand]:
    """`%a, %b`, or nothing."""
    optional, required = parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
    return parser.parse_optional_undelimited_comma_separated_list(optional, required) or []


def parse_subscripts(parser: Parser) -> list[UnresolvedOperand]:
    """`[%i, %j]`."""
    square = parser.Delimiter.SQUARE
    return parser.parse_comma_separated_list(square, parser.parse_unresolved_operand)


def parse_types(parser: Parser) -> list[Attribute]:
    """`A, B`."""
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


def parse_integers(parser: Parser) -> list[int]:
    """`[1, 2]`."""
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)


def parse_attrs_and_colon(parser: Parser) -> dict[str, Attribute]:
    """`{attributes} :`, which most ops have before their types."""
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    return attributes


def parse_typed_operands(parser: Parser) -> Sequence[SSAValue]:
    """`(%a, %b : A, B)`."""
    with parser.in_parens():
        start, operands = parser.pos, parse_operands(parser)
        parser.parse_punctuation(":")
        types = parse_types(parser)
    return parser.resolve_operands(operands, types, start)


def parse_optional_typed_operands(parser: Parser) -> Sequence[SSAValue]:
    return parse_typed_operands(parser) if parser._current_token.text == "(" else ()


def parse_type_after(parser: Parser, word: str, kind: type[_A]) -> _A:
    parser.parse_characters(word)
    start, found = parser.pos, parser.parse_type()
    if not isinstance(found, kind):
        parser.raise_error(f"expected a {kind.name} type, got {found}", start)
    return found


class FromElements(IRDLOperation):
    """The syntax `%a, %b {attributes} : T`, whose operands are the elements of the result."""

    RESULT: ClassVar[type[TensorType | VectorType]]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        elements, attributes = parse_operands(parser), parser.parse_optional_attr_dict()
        type: TensorType | VectorType = parse_type_after(parser, ":", cls.RESULT)
        operands = [parser.resolve_operand(element, type.element_type) for element in elements]
        return cls.create(operands=operands, result_types=[type], attributes=attributes)

    def print(self, printer: Printer) -> None:
        show(printer, " " * bool(self.operands), self.operands)
        print_types(printer, self, self.result_types)


class Slice(IRDLOperation):
    """The offsets, sizes and strides of a slice. They follow the operands of a subclass."""

    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    static_offsets = prop_def(INTEGERS)
    static_sizes = prop_def(INTEGERS)
    static_strides = prop_def(INTEGERS)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    custom_directives = (DynamicIndexList,)


def parse_arrow_types(parser: Parser) -> Sequence[Attribute]:
    """`-> T`, `-> (T, ...)`, or nothing."""
    if parser.parse_optional_punctuation("->") is None:
        return ()
    types = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if types is None else types


def print_arrow_types(printer: Printer, types: Sequence[Attribute]) -> None:
    if types:
        show(printer, " -> (", types, ")")


def parse_assignments(parser: Parser, keyword: str = "") -> list[_Assignment]:
    """`keyword(%argument = %operand, ...)`, or nothing."""
    if keyword and not parser.parse_optional_keyword(keyword):
        return []

    def assignment() -> _Assignment:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        return argument, parser.parse_unresolved_operand()

    return parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, assignment) or []


def bind_assignments(
    parser: Parser, assignments: Sequence[_Assignment], types: Sequence[Attribute]
) -> tuple[list[Parser.Argument], Sequence[SSAValue]]:
    operands = parser.resolve_operands([operand for _, operand in assignments], types, parser.pos)
    return [name.resolve(t) for (name, _), t in zip(assignments, types, strict=True)], operands


def print_assignments(
    printer: Printer, arguments: Iterable[SSAValue], operands: Iterable[SSAValue]
) -> None:
    pairs = zip(arguments, operands, strict=True)
    with printer.in_parens():
        printer.print_list(pairs, lambda pair: show(printer, pair[0], " = ", pair[1]))


def parse_blocks(parser: Parser, arguments: Sequence[Parser.Argument] | None = None) -> Region:
    """A region that has at least one block, even if it is written `{}`."""
    region = parser.parse_region(arguments)
    if not region.blocks:
        region.add_block(Block())
    return region


def parse_body(
    parser: Parser, terminator: type[Operation], arguments: Sequence[Parser.Argument] | None = None
) -> Region:
    """A region whose terminator may be left out."""
    region = parse_blocks(parser, arguments)
    block = region.blocks[-1]
    if block.last_op is None or not block.last_op.has_trait(IsTerminator):
        block.add_op(terminator.create())
    return region


def print_body(printer: Printer, region: Region) -> None:
    """The inverse of `parse_body`, for a region whose arguments have been printed."""
    last = region.block.last_op
    is_explicit = last is not None and bool(last.operands or last.attributes or last.regions)
    printer.print_string(" ")
    printer.print_region(
        region,
        print_entry_block_args=False,
        print_empty_block=False,
        print_block_terminators=is_explicit,
    )


def show(
    printer: Printer, *parts: str | SSAValue | Attribute | Sequence[SSAValue | Attribute]
) -> None:
    """Print text, values and attributes in order. A sequence is printed with commas."""
    for part in parts:
        if isinstance(part, str):
            printer.print_string(part)
        elif isinstance(part, SSAValue):
            printer.print_ssa_value(part)
        elif isinstance(part, Attribute):
            printer.print_attribute(part)
        else:
            printer.print_list(part, lambda item: show(printer, item))


def print_remaining(printer: Printer, op: Operation, *printed: str, keyword: bool = False) -> None:
    """The attribute dictionary, with each property that the syntax has not `printed` already."""
    entries: Mapping[str, Attribute] = {**op.properties, **op.attributes}
    hidden = (*printed, "operandSegmentSizes")
    printer.print_op_attributes(entries, reserved_attr_names=hidden, print_keyword=keyword)


def print_types(printer: Printer, op: Operation, types: Sequence[Attribute], *printed: str) -> None:
    """The usual end of an op: `{attributes} : T, ...`."""
    print_remaining(printer, op, *printed)
    show(printer, " : ", types)


def parse_index(parser: Parser) -> SSAValue:
    return parser.resolve_operand(parser.parse_unresolved_operand(), IndexType())


def parse_indices(
    parser: Parser, delimiter: Parser.Delimiter = Parser.Delimiter.PAREN
) -> list[SSAValue]:
    return parser.parse_comma_separated_list(delimiter, lambda: parse_index(parser))


def parse_induction_variables(parser: Parser) -> list[Parser.Argument]:
    """`(%i, %j)`, as new block arguments."""
    return parser.parse_comma_separated_list(
        parser.Delimiter.PAREN,
        lambda: parser.parse_argument(expect_type=False).resolve(IndexType()),
    )


def parse_mixed(parser: Parser) -> tuple[DenseArrayBase, list[SSAValue]]:
    """`(4, %n)`: the numbers, with a `?` for each value, and those values."""
    values: list[SSAValue] = []

    def entry() -> int:
        start, number = parser.pos, parser.parse_optional_integer(allow_boolean=False)
        if number is None:
            values.append(parse_index(parser))
            return builtin.DYNAMIC_INDEX
        if abs(number) >= 2**63:
            parser.raise_error(f"{number} is too large for an index", start)
        return number

    numbers = parser.parse_comma_separated_list(parser.Delimiter.PAREN, entry)
    return DenseArrayBase.from_list(i64, numbers), values


def print_mixed(printer: Printer, entries: Iterable[int | SSAValue]) -> None:
    with printer.in_parens():
        printer.print_list(entries, lambda x: show(printer, str(x) if isinstance(x, int) else x))


def parse_unit_keywords(parser: Parser, *names: str) -> dict[str, Attribute]:
    """Optional keywords, in order. A trailing underscore is only in the property's name."""
    found = [name for name in names if parser.parse_optional_keyword(name.rstrip("_"))]
    return dict.fromkeys(found, builtin.UnitAttr())


def parse_enum_keyword(parser: Parser, name: str, codes: dict[str, int]) -> dict[str, Attribute]:
    word = parser.parse_optional_keyword_in(codes)
    return {name: builtin.IntegerAttr(codes[word], i64)} if word else {}


def parse_clause(parser: Parser, name: str) -> dict[str, Attribute]:
    """`name(attribute)`, or nothing."""
    if parser.parse_optional_keyword(name) is None:
        return {}
    with parser.in_parens():
        return {name: parser.parse_attribute()}
