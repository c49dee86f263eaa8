"""The DMA ops of `memref`, with upstream's flat list of operands."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import IndexType, MemRefType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, operand_def, var_operand_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import define_op
from rt_types.dialects.common.rules import expect, expect_indices
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_attrs_and_colon, parse_subscripts, show


class Place(NamedTuple):
    memref: SSAValue
    indices: Sequence[SSAValue]


class Transfer(NamedTuple):
    source: Place
    target: Place
    length: SSAValue
    tag: Place
    striding: Sequence[SSAValue]
    """Nothing, or a stride and the number of elements to take at each."""


def transfer_of(op: Operation) -> Transfer:
    remaining = list(op.operands)

    def place() -> Place:
        memref = remaining.pop(0)
        rank = reading.type_of(memref, MemRefType).get_num_dims()
        return Place(memref, [remaining.pop(0) for _ in range(rank)])

    try:
        return Transfer(place(), place(), remaining.pop(0), place(), remaining)
    except IndexError:
        message = "it needs a source, a target, a count and a tag, with their indices"
        raise VerifyException(message) from None


@define_op("memref.dma_start")
class DmaStartOp(IRDLOperation):
    arguments = var_operand_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def part() -> tuple[UnresolvedOperand, list[UnresolvedOperand] | None]:
            operand = parser.parse_unresolved_operand()
            return operand, parse_subscripts(parser) if parser._current_token.text == "[" else None

        start, parts = parser.pos, parser.parse_comma_separated_list(parser.Delimiter.NONE, part)
        attributes = parse_attrs_and_colon(parser)
        memrefs = directives.parse_types(parser)
        is_indexed = [index is not None for _, index in parts[:4]]
        if is_indexed != [True, True, False, True] or len(memrefs) != 3:
            parser.raise_error(
                "expected %source[...], %target[...], %count, %tag[...] and three types", start
            )
        operands = []
        for operand, index in parts:
            type: Attribute = memrefs.pop(0) if index is not None and memrefs else IndexType()
            operands.append(parser.resolve_operand(operand, type))
            operands += [parser.resolve_operand(each, IndexType()) for each in index or ()]
        return cls.create(operands=operands, attributes=attributes)

    def print(self, printer: Printer) -> None:
        source, target, length, tag, striding = transfer_of(self)
        show(printer, " ", source.memref, "[", source.indices, "], ")
        show(printer, target.memref, "[", target.indices, "], ", length, ", ")
        show(printer, tag.memref, "[", tag.indices, "]", ", " * bool(striding), striding)
        directives.print_types(printer, self, [part.memref.type for part in (source, target, tag)])


@define_op("memref.dma_wait")
class DmaWaitOp(IRDLOperation):
    """Unlike xDSL's, it takes a tag of any element type."""

    tag = operand_def(MemRefType)
    tag_indices = var_operand_def(IndexType)
    num_elements = operand_def(IndexType)

    assembly_format = "$tag `[` $tag_indices `]` `,` $num_elements attr-dict `:` type($tag)"

    def verify_(self) -> None:
        type = reading.type_of(self.tag, MemRefType)
        expect_indices(self.tag_indices, type, type.get_num_dims())


def check_dma_start(op: Operation) -> None:
    source, target, length, tag, striding = transfer_of(op)
    if len(striding) not in (0, 2):
        raise VerifyException("it takes both a stride and the elements at each, or neither")
    for number in (*source.indices, *target.indices, length, *tag.indices, *striding):
        expect("an index or a count", number.type, IndexType())
    found, wanted = (reading.type_of(place.memref, MemRefType) for place in (target, source))
    expect("the element type of the target", found.element_type, wanted.element_type)
