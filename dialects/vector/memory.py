"""The `vector` ops that read and write memrefs and tensors, and their rules."""

from collections.abc import Sequence
from typing import Self

from xdsl import irdl
from xdsl.dialects import builtin
from xdsl.dialects.builtin import BoolAttr, IndexType, MemRefType, TensorType, VectorType, i1
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check, define_op, variants
from rt_types.dialects.common.elementwise import element_type
from rt_types.dialects.common.rules import expect, expect_indices
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_operands, parse_subscripts, segments, show
from rt_types.dialects.vector.attributes import (
    Extent,
    axes,
    bits,
    extents,
    permutation_map,
    transfer_mask,
    vector_of,
)
from rt_types.types.shaped import has_identity_layout, static_view

Shaped = MemRefType | TensorType
_AT = "$base `[` $indices `]`"
_SCATTERED = f"{_AT} ` ` `[` $offsets `]` `,` $mask `,`"
_SCATTERED_TYPES = "attr-dict `:` type($base) `,` type($offsets) `,` type($mask) `,`"


class _Access(irdl.IRDLOperation):
    alignment = irdl.opt_prop_def(builtin.IntegerAttr)

    irdl_options = (irdl.ParsePropInAttrDict(),)


@define_op("vector.load")
class LoadOp(_Access):
    base = irdl.operand_def(MemRefType)
    indices = irdl.var_operand_def(IndexType)
    result = irdl.result_def(VectorType)
    nontemporal = irdl.opt_prop_def(BoolAttr)

    traits = irdl.traits_def(MemoryReadEffect())
    assembly_format = f"{_AT} attr-dict `:` type($base) `,` type($result)"


@define_op("vector.store")
class StoreOp(_Access):
    value = irdl.operand_def(VectorType)
    base = irdl.operand_def(MemRefType)
    indices = irdl.var_operand_def(IndexType)
    nontemporal = irdl.opt_prop_def(BoolAttr)

    traits = irdl.traits_def(MemoryWriteEffect())
    assembly_format = f"$value `,` {_AT} attr-dict `:` type($base) `,` type($value)"


class _Masked(_Access):
    base = irdl.operand_def(MemRefType)
    indices = irdl.var_operand_def(IndexType)
    mask = irdl.operand_def(VectorType)
    value = irdl.operand_def(VectorType)
    """What is stored, or what a load gives where the mask is off."""

    traits = irdl.traits_def(MemoryWriteEffect())
    assembly_format = (
        f"{_AT} `,` $mask `,` $value attr-dict `:` type($base) `,` type($mask) `,` type($value)"
    )


class _MaskedLoad(_Masked):
    result = irdl.result_def(VectorType)

    traits = irdl.traits_def(MemoryReadEffect())
    assembly_format = f"{_Masked.assembly_format} `into` type($result)"


class _Scattered(_Access):
    base = irdl.operand_def(Shaped)
    indices = irdl.var_operand_def(IndexType)
    offsets = irdl.operand_def(VectorType)
    mask = irdl.operand_def(VectorType)
    value = irdl.operand_def(VectorType)


@define_op("vector.gather")
class GatherOp(_Scattered):
    result = irdl.result_def(VectorType)

    traits = irdl.traits_def(MemoryReadEffect())
    assembly_format = f"{_SCATTERED} $value {_SCATTERED_TYPES} type($value) `into` type($result)"


@define_op("vector.scatter")
class ScatterOp(_Scattered):
    result = irdl.opt_result_def(TensorType)

    traits = irdl.traits_def(MemoryWriteEffect())
    assembly_format = f"{_SCATTERED} $value {_SCATTERED_TYPES} type($value) (`->` type($result)^)?"


@define_op("vector.type_cast")
class TypeCastOp(irdl.IRDLOperation):
    source = irdl.operand_def(MemRefType)
    result = irdl.result_def(MemRefType)

    traits = irdl.traits_def(Pure())
    assembly_format = f"$source {directives.SOURCE_TO_RESULT}"


def _minor_identity(base: Shaped, vector: VectorType) -> AffineMap | None:
    """The map that a transfer has unless it states one: the last axes of `base`, in order."""
    rank, count = base.get_num_dims(), len(extents(vector)) - len(extents(base.element_type))
    if not 0 <= count <= rank:
        return None
    return AffineMap(rank, 0, tuple(map(AffineDimExpr, range(rank - count, rank))))


def _parse_base_type(parser: Parser, word: str) -> Shaped:
    parser.parse_characters(word)
    start, found = parser.pos, parser.parse_type()
    if not isinstance(found, Shaped):
        parser.raise_error(f"expected a memref or a tensor of known rank, got {found}", start)
    return found


def _complete_transfer(
    parser: Parser, start: int, attributes: dict[str, Attribute], base: Shaped, vector: VectorType
) -> tuple[dict[str, Attribute], VectorType]:
    """Take the properties out of `attributes`, or give their defaults; and the type of a mask."""
    map = attributes.pop("permutation_map", None)
    if map is None and (default := _minor_identity(base, vector)) is not None:
        map = builtin.AffineMapAttr(default)
    if not isinstance(map, builtin.AffineMapAttr):
        parser.raise_error(f"between {base} and {vector}, give a permutation_map", start)
    unknown = builtin.ArrayAttr(BoolAttr.from_bool(False) for _ in map.data.results)
    properties = {"permutation_map": map, "in_bounds": attributes.pop("in_bounds", unknown)}
    return properties, transfer_mask(vector, map.data)


class _Transfer(irdl.IRDLOperation):
    permutation_map = irdl.prop_def(builtin.AffineMapAttr)
    in_bounds = irdl.prop_def(builtin.ArrayAttr[BoolAttr])

    irdl_options = (irdl.AttrSizedOperandSegments(as_property=True),)

    def print_tail(
        self, printer: Printer, last: Sequence[SSAValue | None], base: Attribute, vector: Attribute
    ) -> None:
        """The operands after the indices, and the properties that are not the default."""
        for operand in filter(None, last):
            show(printer, ", ", operand)
        implied = [] if any(self.in_bounds) else ["in_bounds"]
        assert isinstance(base, Shaped) and isinstance(vector, VectorType)
        if self.permutation_map.data == _minor_identity(base, vector):
            implied.append("permutation_map")
        directives.print_remaining(printer, self, *implied)


@define_op("vector.transfer_read")
class TransferReadOp(_Transfer):
    base = irdl.operand_def(Shaped)
    indices = irdl.var_operand_def(IndexType)
    padding = irdl.operand_def()
    mask = irdl.opt_operand_def(VectorType)
    vector = irdl.result_def(VectorType)

    traits = irdl.traits_def(MemoryReadEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, base = parser.pos, parser.parse_unresolved_operand()
        indices = parse_subscripts(parser)
        parser.parse_punctuation(",", " and then the padding value")
        last, attributes = parse_operands(parser), parser.parse_optional_attr_dict()
        shaped = _parse_base_type(parser, ":")
        vector = directives.parse_type_after(parser, ",", VectorType)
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


@define_op("vector.transfer_write")
class TransferWriteOp(_Transfer):
    vector = irdl.operand_def(VectorType)
    base = irdl.operand_def(Shaped)
    indices = irdl.var_operand_def(IndexType)
    mask = irdl.opt_operand_def(VectorType)
    result = irdl.opt_result_def(TensorType)

    traits = irdl.traits_def(MemoryWriteEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, first, indices = parser.pos, parse_operands(parser), parse_subscripts(parser)
        last = [parser.parse_unresolved_operand()] if parser.parse_optional_punctuation(",") else []
        attributes = parser.parse_optional_attr_dict()
        vector = directives.parse_type_after(parser, ":", VectorType)
        shaped = _parse_base_type(parser, ",")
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


def _indexed(base: SSAValue, indices: Sequence[SSAValue]) -> Shaped:
    type = base.type
    assert isinstance(type, Shaped)
    expect_indices(indices, type, type.get_num_dims())
    return type


def _check_alignment(op: Operation) -> None:
    alignment = reading.integer(op, "alignment", 1)
    if alignment < 1 or alignment.bit_count() != 1:
        raise VerifyException(f"the alignment must be a power of two, not {alignment}")


def _check_new_tensor(op: Operation, base: Attribute) -> None:
    """Writing to a tensor gives a new one."""
    expect("the results", list(op.result_types), [base] if isinstance(base, TensorType) else [])


def _check_load_or_store(op: Operation) -> None:
    values: list[SSAValue] = [*op.results, *op.operands]
    value, base, *indices = values
    memref, vector = reading.type_of(base, MemRefType), reading.type_of(value, VectorType)
    expect_indices(indices, memref, memref.get_num_dims())
    _check_alignment(op)
    if isinstance(memref.element_type, VectorType):
        expect("the vector", vector, memref.element_type)
        return
    expect("the element type", vector.element_type, memref.element_type)
    if vector.get_num_dims() > memref.get_num_dims():
        raise VerifyException(f"{vector} has more axes than {memref}")
    view = static_view(memref)
    is_one_element = all(extent == Extent(1) for extent in extents(vector))
    if not is_one_element and view is not None and view.strides[-1] != 1:
        remedy = "use vector.transfer_read or vector.transfer_write"
        raise VerifyException(f"the last stride of {memref} must be 1; {remedy}")


def _check_masked(op: Operation) -> None:
    base, *indices, mask, value = op.operands
    vector = reading.type_of(value, VectorType)
    if op.name in ("vector.gather", "vector.scatter"):
        offsets = reading.type_of(indices.pop(), VectorType)
        if not isinstance(offsets.element_type, builtin.IntegerType | IndexType):
            raise VerifyException(f"the offsets must be integers, not {offsets}")
        expect("the offsets", offsets, vector_of(offsets.element_type, extents(vector)))
    expect("the element type", vector.element_type, _indexed(base, indices).element_type)
    expect("the mask", mask.type, vector_of(i1, extents(vector)))
    if not extents(vector):
        raise VerifyException(f"it needs a vector with at least one axis, not {vector}")
    _check_alignment(op)
    if op.name == "vector.scatter":
        _check_new_tensor(op, base.type)
    elif op.results:
        expect("the result", op.result_types[0], vector)


def _check_permutation(op: Operation, rank: int, count: int) -> None:
    map = permutation_map(op)
    if (map.num_dims, map.num_symbols, len(map.results)) != (rank, 0, count):
        wanted = f"{rank} dimensions, no symbols and {count} results"
        raise VerifyException(f"the permutation_map needs {wanted}, got {map}")
    used = {axis for axis in axes(map) if axis is not None}
    may_broadcast = op.name == "vector.transfer_read"
    if len(used) + may_broadcast * map.results.count(AffineConstantExpr(0)) != count:
        wanted = "a dimension of its own" + ", or 0" * may_broadcast
        raise VerifyException(f"each result of the permutation_map must be {wanted}, got {map}")
    expect("the length of in_bounds", len(reading.get(op, "in_bounds", builtin.ArrayAttr)), count)


def _row_bits(type: Attribute) -> int:
    return bits(element_type(type)) * (extents(type) or [Extent(1)])[-1].size


def _check_transfer(op: Operation) -> None:
    if op.name == "vector.transfer_read":
        [base], indices, [padding], masks = reading.segments(op)
        vector, shaped = reading.type_of(op.results[0], VectorType), _indexed(base, indices)
        expect("the padding", padding.type, shaped.element_type)
    else:
        [value], [base], indices, masks = reading.segments(op)
        vector, shaped = reading.type_of(value, VectorType), _indexed(base, indices)
        _check_new_tensor(op, shaped)
    element = shaped.element_type
    count = len(extents(vector)) - len(extents(element))
    if count < 0 or _row_bits(vector) % max(_row_bits(element), 1):
        raise VerifyException(f"{vector} is not made of whole elements of {shaped}")
    _check_permutation(op, shaped.get_num_dims(), count)
    for mask in masks:
        if isinstance(element, VectorType):
            raise VerifyException(f"it takes no mask, since the elements of {shaped} are vectors")
        expect("the mask", mask.type, transfer_mask(vector, permutation_map(op)))


def _is_dense(memref: MemRefType) -> bool:
    if not memref.has_static_shape():
        return False
    dense = static_view(MemRefType(memref.element_type, memref.shape))
    return has_identity_layout(memref) or static_view(memref) == dense


def _all_extents(memref: MemRefType) -> list[Extent]:
    return [*map(Extent, memref.get_shape()), *extents(memref.element_type)]


def _check_type_cast(op: Operation) -> None:
    source, result = (reading.type_of(value, MemRefType) for value in (*op.operands, *op.results))
    if not _is_dense(source) or not has_identity_layout(result):
        raise VerifyException("both memrefs need a static shape and the default layout")
    before, after = (
        (_all_extents(memref), element_type(memref.element_type), memref.memory_space)
        for memref in (source, result)
    )
    if before != after:
        raise VerifyException(f"{result} must have the axes, elements and space of {source}")


_MASKED = ("maskedload", "maskedstore", "expandload", "compressstore", "gather", "scatter")

CHECKS: dict[str, Check] = {
    **{f"vector.{name}": _check_masked for name in _MASKED},
    "vector.load": _check_load_or_store,
    "vector.store": _check_load_or_store,
    "vector.transfer_read": _check_transfer,
    "vector.transfer_write": _check_transfer,
    "vector.type_cast": _check_type_cast,
}
