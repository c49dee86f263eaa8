"""The `affine` dialect, which replaces xDSL's.

xDSL lacks half of its ops and their syntax, and reads each value in a subscript as a symbol.
"""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    AffineMapAttr,
    BoolAttr,
    DenseArrayBase,
    IndexType,
    MemRefType,
    UnitAttr,
)
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    base,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from rt_types.dialects.affine import checks, loops
from rt_types.dialects.affine.syntax import (
    InlineMap,
    parse_application,
    print_application,
    print_inline,
)
from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import ops_in, variants
from rt_types.dialects.memref.atomics import Prefetch
from rt_types.dialects.syntax.directives import (
    parse_index,
    parse_indices,
    parse_mixed,
    print_mixed,
    print_remaining,
    print_types,
    segmented,
    show,
)


class _Application(IRDLOperation):
    arguments = var_operand_def(IndexType)
    result = result_def(IndexType)
    map = prop_def(AffineMapAttr)

    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attribute, operands = parse_application(parser, AffineMapAttr)
        return cls.create(
            operands=operands,
            result_types=[IndexType()],
            properties={"map": attribute},
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ")
        print_application(printer, self.map, self.operands)
        print_remaining(printer, self, "map")


class _Access:
    """Reads `%memref[subscripts]`, and later the `{attributes} : types` that end the op."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._memref: UnresolvedOperand = parser.parse_unresolved_operand()
        self._subscripts = InlineMap(parser)
        parser.parse_comma_separated_list(parser.Delimiter.SQUARE, self._subscripts.read_result)
        self.properties: dict[str, Attribute] = {"map": self._subscripts.attribute}

    def finish(self, name: str) -> tuple[list[SSAValue], dict[str, Attribute], Attribute]:
        """The memref and the map's operands, the attributes, and the type that is accessed."""
        parser = self._parser
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start, type = parser.pos, parser.parse_type()
        if not isinstance(type, MemRefType):
            parser.raise_error(f"expected a ranked memref, got {type}", start)
        accessed = type.element_type
        if "vector" in name:
            parser.parse_punctuation(",")
            accessed = parser.parse_type()
        memref = parser.resolve_operand(self._memref, type)
        return [memref, *self._subscripts.operands], attributes, accessed


def _print_subscripts(
    printer: Printer, memref: SSAValue, map: AffineMapAttr, operands: Sequence[SSAValue]
) -> None:
    show(printer, " ", memref, "[")
    print_inline(printer, map.data.results, map.data.num_dims, operands)
    show(printer, "]")


class _Load(IRDLOperation):
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    result = result_def()
    map = prop_def(AffineMapAttr)

    traits = traits_def(MemoryReadEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        access = _Access(parser)
        operands, attributes, type = access.finish(cls.name)
        return cls.create(
            operands=operands,
            result_types=[type],
            properties=access.properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        _print_subscripts(printer, self.memref, self.map, self.indices)
        print_types(
            printer,
            self,
            [self.memref.type, self.result.type][: 1 + ("vector" in self.name)],
            "map",
        )


class _Store(IRDLOperation):
    value = operand_def()
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    map = prop_def(AffineMapAttr)

    traits = traits_def(MemoryWriteEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        access = _Access(parser)
        operands, attributes, type = access.finish(cls.name)
        return cls.create(
            operands=[parser.resolve_operand(value, type), *operands],
            properties=access.properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.value, ",")
        _print_subscripts(printer, self.memref, self.map, self.indices)
        print_types(
            printer, self, [self.memref.type, self.value.type][: 1 + ("vector" in self.name)], "map"
        )


@irdl_op_definition
class PrefetchOp(Prefetch):
    name = "affine.prefetch"

    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    map = prop_def(AffineMapAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        access = _Access(parser)
        access.properties |= cls.parse_hints(parser)
        operands, attributes, _ = access.finish(cls.name)
        return cls.create(operands=operands, properties=access.properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        _print_subscripts(printer, self.memref, self.map, self.indices)
        self.print_from_hints(printer)


def _parse_ending(parser: Parser) -> tuple[dict[str, Attribute], Sequence[Attribute]]:
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    return attributes, parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


def _print_basis(printer: Printer, op: "LinearizeIndexOp | DelinearizeIndexOp") -> None:
    print_mixed(printer, reading.mixed(reading.integers(op, "static_basis"), op.dynamic_basis))
    print_types(printer, op, op.result_types, *op.properties)


@irdl_op_definition
class LinearizeIndexOp(IRDLOperation):
    name = "affine.linearize_index"

    multi_index = var_operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    linear_index = result_def(IndexType)
    static_basis = prop_def(DenseArrayBase)
    disjoint = opt_prop_def(base(UnitAttr) | base(BoolAttr))
    """In the generic syntax, upstream writes `false` where it is absent."""

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        flag = {"disjoint": UnitAttr()} if parser.parse_optional_keyword("disjoint") else {}
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        parser.parse_keyword("by")
        static, dynamic = parse_mixed(parser)
        operands, sizes = segmented(indices, dynamic)
        attributes, types = _parse_ending(parser)
        return cls.create(
            operands=operands,
            result_types=types,
            properties={"static_basis": static, **sizes, **flag},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        is_disjoint = self.disjoint in (UnitAttr(), BoolAttr.from_bool(True))
        show(printer, " disjoint [" if is_disjoint else " [", self.multi_index, "] by ")
        _print_basis(printer, self)


@irdl_op_definition
class DelinearizeIndexOp(IRDLOperation):
    name = "affine.delinearize_index"

    linear_index = operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    multi_index = var_result_def(IndexType)
    static_basis = prop_def(DenseArrayBase)

    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        index = parse_index(parser)
        parser.parse_keyword("into")
        static, dynamic = parse_mixed(parser)
        attributes, types = _parse_ending(parser)
        return cls.create(
            operands=[index, *dynamic],
            result_types=types,
            properties={"static_basis": static},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.linear_index, " into ")
        _print_basis(printer, self)


CHECKS = checks.CHECKS

DIALECT = Dialect(
    "affine",
    [
        *variants(_Application, "affine.apply", "affine.max", "affine.min"),
        *variants(_Load, "affine.load", "affine.vector_load"),
        *variants(_Store, "affine.store", "affine.vector_store"),
        *ops_in(globals(), vars(loops)),
    ],
)
