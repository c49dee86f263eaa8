"""The `vector` ops that make vectors, take them apart, and rearrange their elements."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    VectorType,
    i1,
    i64,
)
from xdsl.dialects.utils.dynamic_index_list import DynamicIndexList
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from rt_types.dialects.common.definitions import variants
from rt_types.dialects.syntax.directives import (
    SOURCE_TO_RESULT,
    FromElements,
    parse_operands,
    parse_type_after,
    print_types,
    show,
)
from rt_types.dialects.vector.attributes import shuffled

# Each element of `to_elements` is a value of its own, and a short text can ask for billions.
MAX_UNPACKED_ELEMENTS = 2**16

_POSITION = "`` custom<DynamicIndexList>($dynamic_position, $static_position)"
_INTO = "attr-dict `:` type($value) `into` type($dest)"
_INTEGERS = DenseArrayBase.constr(i64)
_LIST = ArrayAttr[IntegerAttr[I64]]


class PureOp(IRDLOperation):
    V: ClassVar = VarConstraint("V", base(VectorType))

    traits = traits_def(Pure())


@irdl_op_definition
class CreateMaskOp(PureOp):
    name = "vector.create_mask"

    sizes = var_operand_def(IndexType)
    result = result_def(VectorType.constr(i1))

    assembly_format = "$sizes attr-dict `:` type($result)"


@irdl_op_definition
class ConstantMaskOp(PureOp):
    name = "vector.constant_mask"

    mask_dim_sizes = prop_def(_INTEGERS)
    result = result_def(VectorType.constr(i1))

    assembly_format = "$mask_dim_sizes attr-dict `:` type($result)"


@irdl_op_definition
class StepOp(PureOp):
    name = "vector.step"

    result = result_def(VectorType.constr(IndexType()))

    assembly_format = "attr-dict `:` type($result)"


@irdl_op_definition
class VScaleOp(PureOp):
    name = "vector.vscale"

    result = result_def(IndexType)

    assembly_format = "attr-dict"


@irdl_op_definition
class FromElementsOp(FromElements, PureOp):
    name = "vector.from_elements"

    elements = var_operand_def()
    result = result_def(VectorType)

    RESULT: ClassVar = VectorType


@irdl_op_definition
class ToElementsOp(PureOp):
    name = "vector.to_elements"

    source = operand_def(VectorType)
    elements = var_result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, attributes = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        type = parse_type_after(parser, ":", VectorType)
        if type.element_count() > MAX_UNPACKED_ELEMENTS:
            limit = f"vector.to_elements gives at most {MAX_UNPACKED_ELEMENTS} values"
            parser.raise_error(f"{limit}; use vector.extract", source.span)
        return cls.create(
            operands=[parser.resolve_operand(source, type)],
            result_types=[type.element_type] * type.element_count(),
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.source)
        print_types(printer, self, [self.source.type])


@irdl_op_definition
class BroadcastOp(PureOp):
    name = "vector.broadcast"

    source = operand_def()
    result = result_def(VectorType)

    assembly_format = f"$source {SOURCE_TO_RESULT}"


class _Cast(PureOp):
    source = operand_def(VectorType)
    result = result_def(VectorType)

    assembly_format = f"$source {SOURCE_TO_RESULT}"


@irdl_op_definition
class TransposeOp(_Cast):
    name = "vector.transpose"

    permutation = prop_def(_INTEGERS)

    assembly_format = f"$source `,` $permutation {SOURCE_TO_RESULT}"


@irdl_op_definition
class ExtractStridedSliceOp(_Cast):
    name = "vector.extract_strided_slice"

    offsets = prop_def(_LIST)
    sizes = prop_def(_LIST)
    strides = prop_def(_LIST)

    irdl_options = (ParsePropInAttrDict(),)


@irdl_op_definition
class ScalableExtractOp(_Cast):
    name = "vector.scalable.extract"

    pos = prop_def(IntegerAttr[I64])

    assembly_format = "$source `[` $pos `]` attr-dict `:` type($result) `from` type($source)"


@irdl_op_definition
class ExtractOp(PureOp):
    name = "vector.extract"

    source = operand_def(VectorType)
    dynamic_position = var_operand_def(IndexType)
    static_position = prop_def(_INTEGERS)
    result = result_def()

    custom_directives = (DynamicIndexList,)
    assembly_format = f"$source {_POSITION} attr-dict `:` type($result) `from` type($source)"


class _Insertion(PureOp):
    value = operand_def()
    dest = operand_def(PureOp.V)
    result = result_def(PureOp.V)


@irdl_op_definition
class InsertOp(PureOp):
    name = "vector.insert"

    value = operand_def()
    dest = operand_def(PureOp.V)
    dynamic_position = var_operand_def(IndexType)
    static_position = prop_def(_INTEGERS)
    result = result_def(PureOp.V)

    custom_directives = (DynamicIndexList,)
    assembly_format = f"$value `,` $dest {_POSITION} {_INTO}"


@irdl_op_definition
class InsertStridedSliceOp(_Insertion):
    name = "vector.insert_strided_slice"

    offsets = prop_def(_LIST)
    strides = prop_def(_LIST)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = f"$value `,` $dest {_INTO}"


@irdl_op_definition
class ScalableInsertOp(_Insertion):
    name = "vector.scalable.insert"

    pos = prop_def(IntegerAttr[I64])

    assembly_format = f"$value `,` $dest `[` $pos `]` {_INTO}"


@irdl_op_definition
class ShuffleOp(PureOp):
    name = "vector.shuffle"

    first = operand_def(VectorType)
    second = operand_def(VectorType)
    mask = prop_def(_INTEGERS)
    result = result_def(VectorType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, operands = parser.pos, parse_operands(parser)
        mask = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        if not mask or not all(-1 <= choice < 2**63 for choice in mask):
            parser.raise_error("a shuffle needs one or more positions, each -1 or more", start)
        attributes = parser.parse_optional_attr_dict()
        types = [parse_type_after(parser, word, VectorType) for word in ":,"]
        return cls.create(
            operands=parser.resolve_operands(operands, types, start),
            result_types=[shuffled(types[0], len(mask))],
            properties={"mask": DenseArrayBase.from_list(i64, mask)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.operands, f" {list(self.mask.get_values())}")
        print_types(printer, self, self.operand_types, "mask")


@irdl_op_definition
class InterleaveOp(PureOp):
    name = "vector.interleave"

    lhs = operand_def(PureOp.V)
    rhs = operand_def(PureOp.V)
    result = result_def(VectorType)

    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)"


@irdl_op_definition
class DeinterleaveOp(PureOp):
    name = "vector.deinterleave"

    source = operand_def(VectorType)
    even = result_def(PureOp.V)
    odd = result_def(PureOp.V)

    assembly_format = "$source attr-dict `:` type($source) `->` type($even)"


VARIANTS = variants(_Cast, "vector.bitcast", "vector.shape_cast")
