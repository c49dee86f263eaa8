"""The `vector` ops that read and write memrefs and tensors."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    BoolAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    TensorType,
    VectorType,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from rt_types.dialects.common.definitions import variants
from rt_types.dialects.syntax.directives import (
    SOURCE_TO_RESULT,
    parse_operands,
    parse_subscripts,
    parse_type_after,
    print_remaining,
    segments,
    show,
)
from rt_types.dialects.vector.attributes import extents, transfer_mask

_SHAPED = MemRefType | TensorType
_AT = "$base `[` $indices `]`"
_SCATTERED = f"{_AT} ` ` `[` $offsets `]` `,` $mask `,`"
_SCATTERED_TYPES = "attr-dict `:` type($base) `,` type($offsets) `,` type($mask) `,`"


class _Access(IRDLOperation):
    alignment = opt_prop_def(IntegerAttr)

    irdl_options = (ParsePropInAttrDict(),)


@irdl_op_definition
class LoadOp(_Access):
    name = "vector.load"

    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    result = result_def(VectorType)
    nontemporal = opt_prop_def(BoolAttr)

    traits = traits_def(MemoryReadEffect())
    assembly_format = f"{_AT} attr-dict `:` type($base) `,` type($result)"


@irdl_op_definition
class StoreOp(_Access):
    name = "vector.store"

    value = operand_def(VectorType)
    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    nontemporal = opt_prop_def(BoolAttr)

    traits = traits_def(MemoryWriteEffect())
    assembly_format = f"$value `,` {_AT} attr-dict `:` type($base) `,` type($value)"


class _Masked(_Access):
    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    mask = operand_def(VectorType)
    value = operand_def(VectorType)
    """What is stored, or what a load gives where the mask is off."""

    traits = traits_def(MemoryWriteEffect())
    assembly_format = (
        f"{_AT} `,` $mask `,` $value attr-dict `:` type($base) `,` type($mask) `,` type($value)"
    )


class _MaskedLoad(_Masked):
    result = result_def(VectorType)

    traits = traits_def(MemoryReadEffect())
    assembly_format = f"{_Masked.assembly_format} `into` type($result)"


class _Scattered(_Access):
    base = operand_def(_SHAPED)
    indices = var_operand_def(IndexType)
    offsets = operand_def(VectorType)
    mask = operand_def(VectorType)
    value = operand_def(VectorType)


@irdl_op_definition
class GatherOp(_Scattered):
    name = "vector.gather"

    result = result_def(VectorType)

    traits = traits_def(MemoryReadEffect())
    assembly_format = f"{_SCATTERED} $value {_SCATTERED_TYPES} type($value) `into` type($result)"


@irdl_op_definition
class ScatterOp(_Scattered):
    name = "vector.scatter"

    result = opt_result_def(TensorType)

    traits = traits_def(MemoryWriteEffect())
    assembly_format = f"{_SCATTERED} $value {_SCATTERED_TYPES} type($value) (`->` type($result)^)?"


@irdl_op_definition
class TypeCastOp(IRDLOperation):
    name = "vector.type_cast"

    source = operand_def(MemRefType)
    result = result_def(MemRefType)

    traits = traits_def(Pure())
    assembly_format = f"$source {SOURCE_TO_RESULT}"


def _minor_identity(base: MemRefType | TensorType, vector: VectorType) -> AffineMap | None:
    """The map that a transfer has unless it states one: the last axes of `base`, in order."""
    rank, count = base.get_num_dims(), len(extents(vector)) - len(extents(base.element_type))
    if not 0 <= count <= rank:
        return None
    return AffineMap(rank, 0, tuple(map(AffineDimExpr, range(rank - count, rank))))


def _parse_base_type(parser: Parser, word: str) -> MemRefType | TensorType:
    parser.parse_characters(word)
    start, found = parser.pos, parser.parse_type()
    if not isinstance(found, MemRefType | TensorType):
        parser.raise_error(f"expected a memref or a tensor of known rank, got {found}", start)
    return found


def _complete_transfer(
    parser: Parser,
    start: int,
    attributes: dict[str, Attribute],
    base: MemRefType | TensorType,
    vector: VectorType,
) -> tuple[dict[str, Attribute], VectorType]:
    """Take the properties out of `attributes`, or give their defaults; and the type of a mask."""
    map = attributes.pop("permutation_map", None)
    if map is None and (default := _minor_identity(base, vector)) is not None:
        map = AffineMapAttr(default)
    if not isinstance(map, AffineMapAttr):
        parser.raise_error(f"between {base} and {vector}, give a permutation_map", start)
    unknown = ArrayAttr(BoolAttr.from_bool(False) for _ in map.data.results)
    properties = {"permutation_map": map, "in_bounds": attributes.pop("in_bounds", unknown)}
    return properties, transfer_mask(vector, map.data)


class _Transfer(IRDLOperation):
    permutation_map = prop_def(AffineMapAttr)
    in_bounds = prop_def(ArrayAttr[BoolAttr])

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def print_tail(
        self, printer: Printer, last: Sequence[SSAValue | None], base: Attribute, vector: Attribute
    ) -> None:
        """The operands after the indices, and the properties that are not the default."""
        for operand in filter(None, last):
            show(printer, ", ", operand)
        implied = [] if any(self.in_bounds) else ["in_bounds"]
        assert isinstance(base, MemRefType | TensorType) and isinstance(vector, VectorType)
        if self.permutation_map.data == _minor_identity(base, vector):
            implied.append("permutation_map")
        print_remaining(printer, self, *implied)


@irdl_op_definition
class TransferReadOp(_Transfer):
    name = "vector.transfer_read"

    base = operand_def(_SHAPED)
    indices = var_operand_def(IndexType)
    padding = operand_def()
    mask = opt_operand_def(VectorType)
    vector = result_def(VectorType)

    traits = traits_def(MemoryReadEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, base, indices = (
            parser.pos,
            parser.parse_unresolved_operand(),
            parse_subscripts(parser),
        )
        parser.parse_punctuation(",", " and then the padding value")
        last, attributes = parse_operands(parser), parser.parse_optional_attr_dict()
        shaped, vector = _parse_base_type(parser, ":"), parse_type_after(parser, ",", VectorType)
        properties, mask = _complete_transfer(parser, start, attributes, shaped, vector)
        masks = [mask] * (len(last) > 1)
        types = [shaped, *[IndexType()] * len(indices), shaped.element_type, *masks]
        return cls.create(
            operands=parser.resolve_operands([base, *indices, *last], types, start),
            result_types=[vector],
            properties=properties | segments(1, len(indices), 1, len(masks)),
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.base, "[", self.indices, "]")
        self.print_tail(printer, [self.padding, self.mask], self.base.type, self.vector.type)
        show(printer, " : ", [self.base.type, self.vector.type])


@irdl_op_definition
class TransferWriteOp(_Transfer):
    name = "vector.transfer_write"

    vector = operand_def(VectorType)
    base = operand_def(_SHAPED)
    indices = var_operand_def(IndexType)
    mask = opt_operand_def(VectorType)
    result = opt_result_def(TensorType)

    traits = traits_def(MemoryWriteEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, first, indices = parser.pos, parse_operands(parser), parse_subscripts(parser)
        last = [parser.parse_unresolved_operand()] if parser.parse_optional_punctuation(",") else []
        attributes = parser.parse_optional_attr_dict()
        vector, shaped = parse_type_after(parser, ":", VectorType), _parse_base_type(parser, ",")
        properties, mask = _complete_transfer(parser, start, attributes, shaped, vector)
        types = [vector, shaped, *[IndexType()] * len(indices), *[mask] * len(last)]
        return cls.create(
            operands=parser.resolve_operands([*first, *indices, *last], types, start),
            result_types=[shaped] if isinstance(shaped, TensorType) else [],
            properties=properties | segments(1, 1, len(indices), len(last)),
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", [self.vector, self.base], "[", self.indices, "]")
        self.print_tail(printer, [self.mask], self.base.type, self.vector.type)
        show(printer, " : ", [self.vector.type, self.base.type])


VARIANTS = [
    *variants(_Masked, "vector.maskedstore", "vector.compressstore"),
    *variants(_MaskedLoad, "vector.maskedload", "vector.expandload"),
]
