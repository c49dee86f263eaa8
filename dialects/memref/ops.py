"""Extends xDSL's `memref`: the missing ops, syntax and rules, and ops on unranked memrefs."""

from typing import ClassVar, Self

from xdsl import irdl
from xdsl.dialects import builtin, memref
from xdsl.dialects.builtin import AffineMapAttr, IndexType, IntegerAttr, MemRefType, UnitAttr
from xdsl.ir import Attribute, Operation, TypedAttribute
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, NoMemoryEffect, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check, define_op, defined_ops, extended, variants
from rt_types.dialects.memref import atomics, dma, view_checks
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import SOURCE_TO_RESULT, Slice, print_remaining, show
from rt_types.dialects.syntax.literals import dense_text
from rt_types.dialects.syntax.parser import ModuleParser
from rt_types.dialects.syntax.printer import ModulePrinter
from rt_types.dialects.syntax.sparse import SparseAttr
from rt_types.types.shaped import AnyMemRefType, has_identity_layout

_MAX_ALIGNMENT = 2**29


class _Access(irdl.IRDLOperation):
    T: ClassVar = irdl.VarConstraint("T", irdl.AnyAttr())

    memref = irdl.operand_def(MemRefType.constr(T))
    indices = irdl.var_operand_def(IndexType)
    nontemporal = irdl.opt_prop_def(builtin.BoolAttr)
    alignment = irdl.opt_prop_def(IntegerAttr)

    irdl_options = (irdl.ParsePropInAttrDict(),)


@define_op("memref.load")
class LoadOp(_Access):
    res = irdl.result_def(_Access.T)

    traits = irdl.traits_def(MemoryReadEffect())
    assembly_format = "$memref `[` $indices `]` attr-dict `:` type($memref)"


@define_op("memref.store")
class StoreOp(_Access):
    value = irdl.operand_def(_Access.T)

    traits = irdl.traits_def(MemoryWriteEffect())
    assembly_format = "$value `,` $memref `[` $indices `]` attr-dict `:` type($memref)"


class AllocOp(memref.AllocOp):
    def print(self, printer: Printer) -> None:
        show(printer, "(", self.dynamic_sizes, ")")
        if self.symbol_operands:
            show(printer, "[", self.symbol_operands, "]")
        directives.print_types(printer, self, [self.memref.type])


@define_op("memref.realloc")
class ReallocOp(irdl.IRDLOperation):
    source = irdl.operand_def(MemRefType)
    size = irdl.opt_operand_def(IndexType)
    result = irdl.result_def(MemRefType)
    alignment = irdl.opt_prop_def(IntegerAttr)

    irdl_options = (irdl.ParsePropInAttrDict(),)
    assembly_format = f"$source (`(` $size^ `)`)? {SOURCE_TO_RESULT}"


@define_op("memref.copy")
class CopyOp(irdl.IRDLOperation):
    source = irdl.operand_def(AnyMemRefType)
    target = irdl.operand_def(AnyMemRefType)

    traits = irdl.traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$source `,` $target attr-dict `:` type($source) `to` type($target)"


class _OfMemRef(irdl.IRDLOperation):
    source = irdl.operand_def(AnyMemRefType)

    traits = irdl.traits_def(NoMemoryEffect())


class _Cast(_OfMemRef):
    result = irdl.result_def(AnyMemRefType)

    assembly_format = f"$source {SOURCE_TO_RESULT}"


@define_op("memref.rank")
class RankOp(_OfMemRef):
    result = irdl.result_def(IndexType)

    assembly_format = "$source attr-dict `:` type($source)"


@define_op("memref.extract_aligned_pointer_as_index")
class ExtractAlignedPointerAsIndexOp(_OfMemRef):
    result = irdl.result_def(IndexType)

    assembly_format = "$source `:` type($source) `->` type($result) attr-dict"


@define_op("memref.reinterpret_cast")
class ReinterpretCastOp(Slice):
    source = irdl.operand_def(AnyMemRefType)
    result = irdl.result_def(MemRefType)

    traits = irdl.traits_def(NoMemoryEffect())
    assembly_format = memref.ReinterpretCastOp.assembly_format


@define_op("memref.reshape")
class ReshapeOp(irdl.IRDLOperation):
    source = irdl.operand_def(AnyMemRefType)
    shape = irdl.operand_def(MemRefType)
    result = irdl.result_def(AnyMemRefType)

    traits = irdl.traits_def(MemoryReadEffect())
    assembly_format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"


@define_op("memref.transpose")
class TransposeOp(irdl.IRDLOperation):
    source = irdl.operand_def(MemRefType)
    permutation = irdl.prop_def(AffineMapAttr)
    result = irdl.result_def(MemRefType)

    traits = irdl.traits_def(NoMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, permutation = parser.parse_unresolved_operand(), parser.parse_affine_map()
        attributes = directives.parse_attrs_and_colon(parser)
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


@define_op("memref.global")
class GlobalOp(irdl.IRDLOperation):
    sym_name = irdl.prop_def(builtin.SymbolNameConstraint())
    sym_visibility = irdl.opt_prop_def(builtin.StringAttr)
    type = irdl.prop_def(MemRefType)
    initial_value = irdl.opt_prop_def(
        UnitAttr | builtin.DenseIntOrFPElementsAttr | builtin.DenseResourceAttr | SparseAttr
    )
    constant = irdl.opt_prop_def(UnitAttr)
    alignment = irdl.opt_prop_def(IntegerAttr)

    traits = irdl.traits_def(SymbolOpInterface())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if (visibility := parser.parse_optional_str_literal()) is not None:
            properties["sym_visibility"] = builtin.StringAttr(visibility)
        properties |= directives.parse_unit_keywords(parser, "constant")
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
        elif isinstance(self.initial_value, builtin.DenseIntOrFPElementsAttr):
            printer.print_string(" = ")
            if isinstance(printer, ModulePrinter):
                printer.print_dense(self.initial_value)
            else:
                printer.print_string(dense_text(self.initial_value))
        elif self.initial_value is not None:
            printer.print_string(" = ")
            self.initial_value.print_without_type(printer)
        printed = ("sym_visibility", "constant", "sym_name", "type", "initial_value")
        print_remaining(printer, self, *printed)


def _parse_initial_value(parser: Parser, type: MemRefType) -> Attribute:
    tensor = builtin.TensorType(type.element_type, type.shape)
    if parser.parse_optional_keyword("uninitialized"):
        return UnitAttr()
    if isinstance(parser, ModuleParser) and parser.parse_optional_keyword("dense_resource"):
        return parser.parse_resource(tensor)
    if isinstance(parser, ModuleParser) and parser._current_token.text == "sparse":
        return parser.expect(lambda: parser.parse_optional_sparse(tensor), "expected a literal")
    parser.parse_keyword("dense", " or 'uninitialized'")
    return parser.parse_dense_int_or_fp_elements_attr(tensor)  # type: ignore[arg-type]


def _check_alignment(op: Operation) -> None:
    alignment = reading.integer(op, "alignment", 1)
    if not 0 < alignment <= _MAX_ALIGNMENT or alignment & (alignment - 1):
        raise VerifyException(f"an alignment is a power of 2 up to 2^29, not {alignment}")


def _check_alloc(op: Operation) -> None:
    _check_alignment(op)
    type, given = reading.type_of(op.results[0], MemRefType), len(reading.segments(op)[1])
    layout, needed = type.layout, 0
    if isinstance(layout, builtin.StridedLayoutAttr):
        needed = [*layout.get_strides(), layout.get_offset()].count(None)
    elif isinstance(layout, AffineMapAttr):
        needed = layout.data.num_symbols
    if given != needed:
        raise VerifyException(f"the layout of {type} takes {needed} symbol operands, not {given}")


def _check_realloc(op: Operation) -> None:
    source = reading.type_of(op.operands[0], MemRefType)
    result = reading.type_of(op.results[0], MemRefType)
    _check_alignment(op)
    view_checks.check_same_elements(op, source, result)
    for type in source, result:
        if type.get_num_dims() != 1 or not has_identity_layout(type):
            raise VerifyException(f"it needs a 1-D memref with the identity layout, not {type}")
    if result.has_static_shape() != (len(op.operands) == 1):
        raise VerifyException("it takes a size exactly when the result's size is dynamic")


def _check_indices(op: Operation) -> None:
    position = int(op.name in ("memref.atomic_rmw", "memref.store"))
    memref, *indices = op.operands[position:]
    type, given = reading.type_of(memref, MemRefType), len(indices)
    if given != type.get_num_dims():
        raise VerifyException(f"{type} takes {type.get_num_dims()} indices, not {given}")


def _check_atomic(op: Operation) -> None:
    _check_indices(op)
    atomics.check_atomic_kind(op)


def _check_global(op: Operation) -> None:
    _check_alignment(op)
    type, value = reading.get(op, "type", MemRefType), op.properties.get("initial_value")
    if not type.has_static_shape():
        raise VerifyException(f"a global has a static shape, not {type}")
    if isinstance(value, TypedAttribute):
        given = value.get_type()
        assert isinstance(given, builtin.ShapedType)
        if (given.get_shape(), given.element_type) != (type.get_shape(), type.element_type):  # type: ignore[attr-defined]
            raise VerifyException(f"the initial value is a {given}, which does not fit {type}")


CHECKS: dict[str, Check] = {
    **view_checks.CHECKS,
    "memref.alloc": _check_alloc,
    "memref.alloca": _check_alloc,
    "memref.assume_alignment": _check_alignment,
    "memref.atomic_rmw": _check_atomic,
    "memref.dma_start": dma.check_dma_start,
    "memref.generic_atomic_rmw": _check_indices,
    "memref.global": _check_global,
    "memref.load": _check_indices,
    "memref.prefetch": _check_indices,
    "memref.realloc": _check_realloc,
    "memref.store": _check_indices,
}


DIALECT = extended(
    memref.MemRef,
    [
        *variants(_Cast, "memref.cast", "memref.memory_space_cast"),
        *defined_ops(globals(), vars(atomics), vars(dma)),
    ],
)
