"""The `affine` dialect, which replaces xDSL's.

xDSL lacks half of its ops and their syntax, and reads each value in a subscript as a symbol.
"""

from typing import Self

from xdsl import irdl
from xdsl.dialects import builtin
from xdsl.dialects.builtin import AffineMapAttr, BoolAttr, IndexType, MemRefType, UnitAttr
from xdsl.ir import Attribute, Dialect
from xdsl.parser import Parser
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
from rt_types.dialects.common.definitions import define_op, defined_ops, variants
from rt_types.dialects.memref.atomics import Prefetch
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_attrs_and_colon, parse_mixed, segments, show


class _Application(irdl.IRDLOperation):
    arguments = irdl.var_operand_def(IndexType)
    result = irdl.result_def(IndexType)
    map = irdl.prop_def(AffineMapAttr)

    traits = irdl.traits_def(Pure())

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
        directives.print_remaining(printer, self, "map")


class _Access(irdl.IRDLOperation):
    """The syntax `%memref[subscripts] {attributes} : types`. A store has `%value,` in front."""

    memref = irdl.operand_def(MemRefType)
    indices = irdl.var_operand_def(IndexType)
    map = irdl.prop_def(AffineMapAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        stored = []
        if "store" in cls.name:
            stored.append(parser.parse_unresolved_operand())
            parser.parse_punctuation(",")
        memref, subscripts = parser.parse_unresolved_operand(), InlineMap(parser)
        parser.parse_comma_separated_list(parser.Delimiter.SQUARE, subscripts.read_result)
        hints: dict[str, Attribute] = cls.parse_hints(parser) if issubclass(cls, Prefetch) else {}
        attributes = parse_attrs_and_colon(parser)
        start, type = parser.pos, parser.parse_type()
        if not isinstance(type, MemRefType):
            parser.raise_error(f"expected a ranked memref, got {type}", start)
        accessed = type.element_type
        if "vector" in cls.name:
            parser.parse_punctuation(",")
            accessed = parser.parse_type()
        operands = [parser.resolve_operand(memref, type), *subscripts.operands]
        return cls.create(
            operands=[*(parser.resolve_operand(value, accessed) for value in stored), *operands],
            result_types=[accessed] if "load" in cls.name else [],
            properties={"map": subscripts.attribute, **hints},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        stored = [self.operands[0]] if "store" in self.name else []
        show(printer, " ", [*stored, self.memref], "[")
        print_inline(printer, self.map.data.results, self.map.data.num_dims, self.indices)
        show(printer, "]")
        if isinstance(self, Prefetch):
            self.print_hints(printer)
        vector = [value.type for value in (*stored, *self.results) if "vector" in self.name]
        directives.print_types(printer, self, [self.memref.type, *vector], *self.properties)


class _Load(_Access):
    result = irdl.result_def()

    traits = irdl.traits_def(MemoryReadEffect())


class _Store(_Access):
    value = irdl.operand_def()

    traits = irdl.traits_def(MemoryWriteEffect())


@define_op("affine.prefetch")
class PrefetchOp(_Access, Prefetch):
    pass


def _print_basis(printer: Printer, op: "LinearizeIndexOp | DelinearizeIndexOp") -> None:
    basis = reading.mixed(reading.integers(op, "static_basis"), op.dynamic_basis)
    directives.print_mixed(printer, basis)
    directives.print_types(printer, op, op.result_types, *op.properties)


@define_op("affine.linearize_index")
class LinearizeIndexOp(irdl.IRDLOperation):
    multi_index = irdl.var_operand_def(IndexType)
    dynamic_basis = irdl.var_operand_def(IndexType)
    linear_index = irdl.result_def(IndexType)
    static_basis = irdl.prop_def(builtin.DenseArrayBase)
    disjoint = irdl.opt_prop_def(irdl.base(UnitAttr) | irdl.base(BoolAttr))
    """In the generic syntax, upstream writes `false` where it is absent."""

    irdl_options = (irdl.AttrSizedOperandSegments(as_property=True),)
    traits = irdl.traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        flag = {"disjoint": UnitAttr()} if parser.parse_optional_keyword("disjoint") else {}
        indices = directives.parse_indices(parser, parser.Delimiter.SQUARE)
        parser.parse_keyword("by")
        static, dynamic = parse_mixed(parser)
        return cls.create(
            operands=[*indices, *dynamic],
            properties={"static_basis": static, **segments(len(indices), len(dynamic)), **flag},
            attributes=parse_attrs_and_colon(parser),
            result_types=directives.parse_types(parser),
        )

    def print(self, printer: Printer) -> None:
        is_disjoint = self.disjoint in (UnitAttr(), BoolAttr.from_bool(True))
        show(printer, " disjoint [" if is_disjoint else " [", self.multi_index, "] by ")
        _print_basis(printer, self)


@define_op("affine.delinearize_index")
class DelinearizeIndexOp(irdl.IRDLOperation):
    linear_index = irdl.operand_def(IndexType)
    dynamic_basis = irdl.var_operand_def(IndexType)
    multi_index = irdl.var_result_def(IndexType)
    static_basis = irdl.prop_def(builtin.DenseArrayBase)

    traits = irdl.traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        index = directives.parse_index(parser)
        parser.parse_keyword("into")
        static, dynamic = parse_mixed(parser)
        return cls.create(
            operands=[index, *dynamic],
            properties={"static_basis": static},
            attributes=parse_attrs_and_colon(parser),
            result_types=directives.parse_types(parser),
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
        *defined_ops(globals(), vars(loops)),
    ],
)
