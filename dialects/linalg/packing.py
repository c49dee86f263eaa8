"""`linalg.pack` and `linalg.unpack`, which exist only on tensors."""

from typing import Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IndexType, TensorType, i64
from xdsl.ir import Attribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from rt_types.dialects.common import reading
from rt_types.dialects.syntax.directives import (
    parse_mixed,
    print_mixed,
    print_remaining,
    segments,
    show,
)


def parse_numbers(parser: Parser, name: str) -> DenseArrayBase:
    """`name = [1, 2]`."""
    parser.parse_keyword(name)
    return _parse_assigned_numbers(parser)


def _parse_assigned_numbers(parser: Parser) -> DenseArrayBase:
    parser.parse_punctuation("=")
    numbers = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
    return DenseArrayBase.from_list(i64, numbers)


class _Packing(IRDLOperation):
    result = result_def(TensorType)
    outer_dims_perm = opt_prop_def(DenseArrayBase.constr(i64))
    inner_dims_pos = prop_def(DenseArrayBase.constr(i64))
    static_inner_tiles = prop_def(DenseArrayBase.constr(i64))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, padding = parser.parse_unresolved_operand(), []
        properties: dict[str, Attribute] = {}
        if cls.name == "linalg.pack" and parser.parse_optional_keyword("padding_value"):
            with parser.in_parens():
                value = parser.parse_unresolved_operand()
                parser.parse_punctuation(":")
                padding.append(parser.resolve_operand(value, parser.parse_type()))
        if parser.parse_optional_keyword("outer_dims_perm"):
            properties["outer_dims_perm"] = _parse_assigned_numbers(parser)
        properties["inner_dims_pos"] = parse_numbers(parser, "inner_dims_pos")
        parser.parse_keyword("inner_tiles")
        parser.parse_punctuation("=")
        properties["static_inner_tiles"], tiles = parse_mixed(parser, parser.Delimiter.SQUARE)
        parser.parse_keyword("into")
        target, attributes = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        types = []
        for sign in ":", "->":
            parser.parse_characters(sign)
            types.append(parser.parse_type())
        if cls.name == "linalg.pack":
            properties |= segments(1, 1, len(padding), len(tiles))
        tensors = parser.resolve_operands([source, target], types, parser.pos)
        return cls.create(
            operands=[*tensors, *padding, *tiles],
            result_types=types[1:],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        source, target, *rest = self.operands
        static = reading.integers(self, "static_inner_tiles")
        show(printer, " ", source)
        if len(rest) > static.count(DYNAMIC_INDEX):
            padding = rest.pop(0)
            show(printer, " padding_value(", padding, " : ", padding.type, ")")
        for name in "outer_dims_perm", "inner_dims_pos":
            if name in self.properties:
                show(printer, f" {name} = {list(reading.integers(self, name))}")
        show(printer, " inner_tiles = ")
        print_mixed(printer, reading.mixed(static, rest), "[]")
        show(printer, " into ", target)
        print_remaining(printer, self, *self.properties)
        show(printer, " : ", source.type, " -> ", target.type)


@irdl_op_definition
class PackOp(_Packing):
    name = "linalg.pack"

    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    padding_value = opt_operand_def()
    inner_tiles = var_operand_def(IndexType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)


@irdl_op_definition
class UnpackOp(_Packing):
    name = "linalg.unpack"

    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    inner_tiles = var_operand_def(IndexType)
