"""Extends xDSL's `memref`: the missing ops and syntax, and ops on unranked memrefs."""

from typing import ClassVar, Self

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    AffineMapAttr,
    BoolAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    SymbolNameConstraint,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.dialects.utils.dynamic_index_list import DynamicIndexList
from xdsl.ir import Attribute
from xdsl.irdl import (
    AnyAttr,
    AttrSizedOperandSegments,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, NoMemoryEffect, SymbolOpInterface

from rt_types.dialects.common.definitions import extended, ops_in, variants
from rt_types.dialects.memref import atomics, dma
from rt_types.dialects.memref.checks import CHECKS
from rt_types.dialects.syntax.directives import SOURCE_TO_RESULT, print_remaining, print_types, show
from rt_types.dialects.syntax.literals import dense_text
from rt_types.dialects.syntax.parser import ModuleParser
from rt_types.dialects.syntax.sparse import SparseAttr
from rt_types.types.shaped import AnyMemRefType

__all__ = ["CHECKS", "DIALECT"]


class _Access(IRDLOperation):
    T: ClassVar = VarConstraint("T", AnyAttr())

    nontemporal = opt_prop_def(BoolAttr)
    alignment = opt_prop_def(IntegerAttr)

    irdl_options = (ParsePropInAttrDict(),)


@irdl_op_definition
class LoadOp(_Access):
    name = "memref.load"

    memref = operand_def(MemRefType.constr(_Access.T))
    indices = var_operand_def(IndexType)
    res = result_def(_Access.T)

    traits = traits_def(MemoryReadEffect())
    assembly_format = "$memref `[` $indices `]` attr-dict `:` type($memref)"


@irdl_op_definition
class StoreOp(_Access):
    name = "memref.store"

    value = operand_def(_Access.T)
    memref = operand_def(MemRefType.constr(_Access.T))
    indices = var_operand_def(IndexType)

    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$value `,` $memref `[` $indices `]` attr-dict `:` type($memref)"


class AllocOp(memref.AllocOp):
    def print(self, printer: Printer) -> None:
        show(printer, "(", self.dynamic_sizes, ")")
        if self.symbol_operands:
            show(printer, "[", self.symbol_operands, "]")
        print_types(printer, self, [self.memref.type])


@irdl_op_definition
class ReallocOp(IRDLOperation):
    name = "memref.realloc"

    source = operand_def(MemRefType)
    size = opt_operand_def(IndexType)
    result = result_def(MemRefType)
    alignment = opt_prop_def(IntegerAttr)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = f"$source (`(` $size^ `)`)? {SOURCE_TO_RESULT}"


@irdl_op_definition
class CopyOp(IRDLOperation):
    name = "memref.copy"

    source = operand_def(AnyMemRefType)
    target = operand_def(AnyMemRefType)

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$source `,` $target attr-dict `:` type($source) `to` type($target)"


class _OfMemRef(IRDLOperation):
    source = operand_def(AnyMemRefType)

    traits = traits_def(NoMemoryEffect())


class _Cast(_OfMemRef):
    result = result_def(AnyMemRefType)

    assembly_format = f"$source {SOURCE_TO_RESULT}"


@irdl_op_definition
class RankOp(_OfMemRef):
    name = "memref.rank"

    result = result_def(IndexType)

    assembly_format = "$source attr-dict `:` type($source)"


@irdl_op_definition
class ExtractAlignedPointerAsIndexOp(_OfMemRef):
    name = "memref.extract_aligned_pointer_as_index"

    result = result_def(IndexType)

    assembly_format = "$source `:` type($source) `->` type($result) attr-dict"


@irdl_op_definition
class ReinterpretCastOp(IRDLOperation):
    name = "memref.reinterpret_cast"

    source = operand_def(AnyMemRefType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    static_offsets = prop_def(DenseArrayBase.constr(i64))
    static_sizes = prop_def(DenseArrayBase.constr(i64))
    static_strides = prop_def(DenseArrayBase.constr(i64))
    result = result_def(MemRefType)

    traits = traits_def(NoMemoryEffect())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    custom_directives = (DynamicIndexList,)
    assembly_format = memref.ReinterpretCastOp.assembly_format


@irdl_op_definition
class ReshapeOp(IRDLOperation):
    name = "memref.reshape"

    source = operand_def(AnyMemRefType)
    shape = operand_def(MemRefType)
    result = result_def(AnyMemRefType)

    traits = traits_def(MemoryReadEffect())
    assembly_format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"


@irdl_op_definition
class TransposeOp(IRDLOperation):
    name = "memref.transpose"

    source = operand_def(MemRefType)
    permutation = prop_def(AffineMapAttr)
    result = result_def(MemRefType)

    traits = traits_def(NoMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, permutation = parser.parse_unresolved_operand(), parser.parse_affine_map()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operand = parser.resolve_operand(source, parser.parse_type())
        parser.parse_keyword("to")
        return cls.create(
            operands=[operand],
            result_types=[parser.parse_type()],
            properties={"permutation": AffineMapAttr(permutation)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.source, f" {self.permutation.data}")
        print_remaining(printer, self, "permutation")
        show(printer, " : ", self.source.type, " to ", self.result.type)


@irdl_op_definition
class GlobalOp(IRDLOperation):
    name = "memref.global"

    sym_name = prop_def(SymbolNameConstraint())
    sym_visibility = opt_prop_def(StringAttr)
    type = prop_def(MemRefType)
    initial_value = opt_prop_def(
        UnitAttr | DenseIntOrFPElementsAttr | DenseResourceAttr | SparseAttr
    )
    constant = opt_prop_def(UnitAttr)
    alignment = opt_prop_def(IntegerAttr)

    traits = traits_def(SymbolOpInterface())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if (visibility := parser.parse_optional_str_literal()) is not None:
            properties["sym_visibility"] = StringAttr(visibility)
        if parser.parse_optional_keyword("constant"):
            properties["constant"] = UnitAttr()
        properties["sym_name"] = parser.parse_symbol_name()
        parser.parse_punctuation(":")
        start = parser.pos
        properties["type"] = stated = parser.parse_type()
        if not isinstance(stated, MemRefType) or not stated.has_static_shape():
            parser.raise_error(f"a global is a memref of static shape, not {stated}", start)
        if parser.parse_optional_punctuation("="):
            properties["initial_value"] = _parse_initial_value(parser, stated)
        return cls.create(properties=properties, attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        if self.sym_visibility is not None:
            show(printer, " ", self.sym_visibility)
        printer.print_string(" constant " if self.constant else " ")
        printer.print_symbol_name(self.sym_name)
        show(printer, " : ", self.type)
        if isinstance(self.initial_value, UnitAttr):
            printer.print_string(" = uninitialized")
        elif isinstance(self.initial_value, DenseIntOrFPElementsAttr):
            show(printer, " = ", dense_text(self.initial_value))
        elif self.initial_value is not None:
            printer.print_string(" = ")
            self.initial_value.print_without_type(printer)
        printed = ("sym_visibility", "constant", "sym_name", "type", "initial_value")
        print_remaining(printer, self, *printed)


def _parse_initial_value(parser: Parser, type: MemRefType) -> Attribute:
    tensor = TensorType(type.element_type, type.shape)
    if parser.parse_optional_keyword("uninitialized"):
        return UnitAttr()
    if isinstance(parser, ModuleParser) and parser.parse_optional_keyword("dense_resource"):
        return parser.parse_resource(tensor)
    if isinstance(parser, ModuleParser) and parser._current_token.text == "sparse":
        return parser.expect(lambda: parser.parse_optional_sparse(tensor), "expected a literal")
    parser.parse_keyword("dense", " or 'uninitialized'")
    return parser.parse_dense_int_or_fp_elements_attr(tensor)  # type: ignore[arg-type]


DIALECT = extended(
    memref.MemRef,
    [
        *variants(_Cast, "memref.cast", "memref.memory_space_cast"),
        *ops_in(globals(), vars(atomics), vars(dma)),
    ],
)
