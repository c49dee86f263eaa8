"""The `vector` dialect, and its ops on values. Those on memory are in `memory`.

It replaces xDSL's, which has half of the ops, and many of those in an older syntax.
"""

from typing import ClassVar, Self

from xdsl import irdl
from xdsl.dialects import builtin
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import I64, ArrayAttr, IndexType, IntegerAttr, StringAttr, VectorType, i1
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.dialects.utils.dynamic_index_list import DynamicIndexList
from xdsl.ir import Attribute, Dialect
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import define_op, defined_ops, variants
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import INTEGERS, parse_operands, parse_type_after, show
from rt_types.dialects.vector import checks, memory
from rt_types.dialects.vector.attributes import (
    IteratorAttr,
    KindAttr,
    PunctuationAttr,
    outer_product,
    shuffled,
)

# Each element of `to_elements` is a value of its own, and a short text can ask for billions.
MAX_UNPACKED_ELEMENTS = 2**16

_POSITION = "`` custom<DynamicIndexList>($dynamic_position, $static_position)"
_INTO = "attr-dict `:` type($value) `into` type($dest)"
_LIST = ArrayAttr[IntegerAttr[I64]]
_VECTOR = irdl.VarConstraint("V", irdl.base(VectorType))
_ACCUMULATED = irdl.VarConstraint("A", irdl.AnyAttr())


class _PureOp(irdl.IRDLOperation):
    traits = irdl.traits_def(Pure())


@define_op("vector.create_mask")
class CreateMaskOp(_PureOp):
    sizes = irdl.var_operand_def(IndexType)
    result = irdl.result_def(VectorType.constr(i1))

    assembly_format = "$sizes attr-dict `:` type($result)"


@define_op("vector.constant_mask")
class ConstantMaskOp(_PureOp):
    mask_dim_sizes = irdl.prop_def(INTEGERS)
    result = irdl.result_def(VectorType.constr(i1))

    assembly_format = "$mask_dim_sizes attr-dict `:` type($result)"


@define_op("vector.step")
class StepOp(_PureOp):
    result = irdl.result_def(VectorType.constr(IndexType()))

    assembly_format = "attr-dict `:` type($result)"


@define_op("vector.vscale")
class VScaleOp(_PureOp):
    result = irdl.result_def(IndexType)

    assembly_format = "attr-dict"


@define_op("vector.from_elements")
class FromElementsOp(directives.FromElements, _PureOp):
    elements = irdl.var_operand_def()
    result = irdl.result_def(VectorType)

    RESULT: ClassVar = VectorType


@define_op("vector.to_elements")
class ToElementsOp(_PureOp):
    source = irdl.operand_def(VectorType)
    elements = irdl.var_result_def()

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
        directives.print_types(printer, self, [self.source.type])


@define_op("vector.broadcast")
class BroadcastOp(_PureOp):
    source = irdl.operand_def()
    result = irdl.result_def(VectorType)

    assembly_format = f"$source {directives.SOURCE_TO_RESULT}"


class _Cast(_PureOp):
    source = irdl.operand_def(VectorType)
    result = irdl.result_def(VectorType)

    assembly_format = f"$source {directives.SOURCE_TO_RESULT}"


@define_op("vector.transpose")
class TransposeOp(_Cast):
    permutation = irdl.prop_def(INTEGERS)

    assembly_format = f"$source `,` $permutation {directives.SOURCE_TO_RESULT}"


@define_op("vector.extract_strided_slice")
class ExtractStridedSliceOp(_Cast):
    offsets = irdl.prop_def(_LIST)
    sizes = irdl.prop_def(_LIST)
    strides = irdl.prop_def(_LIST)

    irdl_options = (irdl.ParsePropInAttrDict(),)


@define_op("vector.scalable.extract")
class ScalableExtractOp(_Cast):
    pos = irdl.prop_def(IntegerAttr[I64])

    assembly_format = "$source `[` $pos `]` attr-dict `:` type($result) `from` type($source)"


@define_op("vector.extract")
class ExtractOp(_PureOp):
    source = irdl.operand_def(VectorType)
    dynamic_position = irdl.var_operand_def(IndexType)
    static_position = irdl.prop_def(INTEGERS)
    result = irdl.result_def()

    custom_directives = (DynamicIndexList,)
    assembly_format = f"$source {_POSITION} attr-dict `:` type($result) `from` type($source)"


class _Insertion(_PureOp):
    value = irdl.operand_def()
    dest = irdl.operand_def(_VECTOR)
    result = irdl.result_def(_VECTOR)


@define_op("vector.insert")
class InsertOp(_PureOp):
    value = irdl.operand_def()
    dest = irdl.operand_def(_VECTOR)
    dynamic_position = irdl.var_operand_def(IndexType)
    static_position = irdl.prop_def(INTEGERS)
    result = irdl.result_def(_VECTOR)

    custom_directives = (DynamicIndexList,)
    assembly_format = f"$value `,` $dest {_POSITION} {_INTO}"


@define_op("vector.insert_strided_slice")
class InsertStridedSliceOp(_Insertion):
    offsets = irdl.prop_def(_LIST)
    strides = irdl.prop_def(_LIST)

    irdl_options = (irdl.ParsePropInAttrDict(),)
    assembly_format = f"$value `,` $dest {_INTO}"


@define_op("vector.scalable.insert")
class ScalableInsertOp(_Insertion):
    pos = irdl.prop_def(IntegerAttr[I64])

    assembly_format = f"$value `,` $dest `[` $pos `]` {_INTO}"


@define_op("vector.shuffle")
class ShuffleOp(_PureOp):
    first = irdl.operand_def(VectorType)
    second = irdl.operand_def(VectorType)
    mask = irdl.prop_def(INTEGERS)
    result = irdl.result_def(VectorType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, operands = parser.pos, parse_operands(parser)
        mask = directives.parse_integers(parser)
        if not mask or not all(-1 <= choice < 2**63 for choice in mask):
            parser.raise_error("a shuffle needs one or more positions, each -1 or more", start)
        attributes = parser.parse_optional_attr_dict()
        types = [parse_type_after(parser, word, VectorType) for word in ":,"]
        return cls.create(
            operands=parser.resolve_operands(operands, types, start),
            result_types=[shuffled(types[0], len(mask))],
            properties={"mask": builtin.DenseArrayBase.from_list(builtin.i64, mask)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.operands, f" {list(self.mask.get_values())}")
        directives.print_types(printer, self, self.operand_types, "mask")


@define_op("vector.interleave")
class InterleaveOp(_PureOp):
    lhs = irdl.operand_def(_VECTOR)
    rhs = irdl.operand_def(_VECTOR)
    result = irdl.result_def(VectorType)

    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)"


@define_op("vector.deinterleave")
class DeinterleaveOp(_PureOp):
    source = irdl.operand_def(VectorType)
    even = irdl.result_def(_VECTOR)
    odd = irdl.result_def(_VECTOR)

    assembly_format = "$source attr-dict `:` type($source) `->` type($even)"


@define_op("vector.fma")
class FmaOp(_PureOp):
    lhs = irdl.operand_def(_VECTOR)
    rhs = irdl.operand_def(_VECTOR)
    acc = irdl.operand_def(_VECTOR)
    result = irdl.result_def(_VECTOR)

    assembly_format = "$lhs `,` $rhs `,` $acc attr-dict `:` type($lhs)"


@define_op("vector.reduction")
class ReductionOp(_PureOp):
    source = irdl.operand_def(VectorType)
    acc = irdl.opt_operand_def(_ACCUMULATED)
    result = irdl.result_def(_ACCUMULATED)
    kind = irdl.prop_def(KindAttr)
    fastmath = irdl.prop_def(FastMathFlagsAttr, default_value=FastMathFlagsAttr("none"))

    assembly_format = (
        "$kind `,` $source (`,` $acc^)? (`fastmath` `` $fastmath^)? attr-dict"
        " `:` type($source) `into` type($result)"
    )


@define_op("vector.multi_reduction")
class MultiReductionOp(_PureOp):
    source = irdl.operand_def(VectorType)
    acc = irdl.operand_def(_ACCUMULATED)
    result = irdl.result_def(_ACCUMULATED)
    kind = irdl.prop_def(KindAttr)
    reduction_dims = irdl.prop_def(INTEGERS)

    assembly_format = (
        "$kind `,` $source `,` $acc attr-dict $reduction_dims `:` type($source) `to` type($result)"
    )


@define_op("vector.scan")
class ScanOp(_PureOp):
    source = irdl.operand_def(_VECTOR)
    initial = irdl.operand_def(_ACCUMULATED)
    result = irdl.result_def(_VECTOR)
    accumulated = irdl.result_def(_ACCUMULATED)
    kind = irdl.prop_def(KindAttr)
    reduction_dim = irdl.prop_def(IntegerAttr[I64])
    inclusive = irdl.prop_def(builtin.BoolAttr)

    irdl_options = (irdl.ParsePropInAttrDict(),)
    assembly_format = (
        "$kind `,` $source `,` $initial attr-dict `:` type($source) `,` type($initial)"
    )


@define_op("vector.outerproduct")
class OuterProductOp(_PureOp):
    lhs = irdl.operand_def(VectorType)
    rhs = irdl.operand_def()
    acc = irdl.opt_operand_def(_VECTOR)
    result = irdl.result_def(_VECTOR)
    kind = irdl.prop_def(KindAttr, default_value=KindAttr("add"))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, operands = parser.pos, parse_operands(parser)
        attributes = parser.parse_optional_attr_dict()
        left = parse_type_after(parser, ":", VectorType)
        right = parse_type_after(parser, ",", Attribute)
        result = outer_product(left, right)
        types = [left, right, result] if len(operands) > 2 else [left, right]
        return cls.create(
            operands=parser.resolve_operands(operands, types, start),
            result_types=[result],
            properties={"kind": attributes.pop("kind", KindAttr("add"))},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.operands)
        implied = ["kind"] if self.kind.data == "add" else []
        directives.print_types(printer, self, [self.lhs.type, self.rhs.type], *implied)


def _iterator(written: Attribute) -> Attribute:
    """The custom syntax spells an iterator as a string."""
    if isinstance(written, StringAttr) and written.data in IteratorAttr.WORDS:
        return IteratorAttr(written.data)
    return written


@define_op("vector.contract")
class ContractOp(_PureOp):
    lhs = irdl.operand_def(VectorType)
    rhs = irdl.operand_def(VectorType)
    acc = irdl.operand_def(_ACCUMULATED)
    result = irdl.result_def(_ACCUMULATED)
    indexing_maps = irdl.prop_def(ArrayAttr[builtin.AffineMapAttr])
    iterator_types = irdl.prop_def(ArrayAttr[IteratorAttr])
    kind = irdl.prop_def(KindAttr, default_value=KindAttr("add"))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, trait = parser.pos, parser.parse_optional_attribute()
        if not isinstance(trait, builtin.DictionaryAttr):
            parser.raise_error("expected {indexing_maps = ..., iterator_types = ...}", start)
        operands = parse_operands(parser)
        attributes = {**trait.data, **parser.parse_optional_attr_dict()}
        if isinstance(written := attributes.get("iterator_types"), ArrayAttr):
            attributes["iterator_types"] = ArrayAttr(map(_iterator, written.data))
        types = [parse_type_after(parser, word, Attribute) for word in (":", ",", "into")]
        names = [name for name in cls.get_irdl_definition().properties if name in attributes]
        return cls.create(
            operands=parser.resolve_operands(operands, types, start),
            result_types=types[2:],
            properties={name: attributes.pop(name) for name in names},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        words = ArrayAttr(map(StringAttr, reading.iterator_types(self)))
        printer.print_op_attributes({**self.properties, "iterator_types": words})
        show(printer, " ", self.operands)
        printer.print_op_attributes(self.attributes)
        show(printer, " : ", [self.lhs.type, self.rhs.type], " into ", self.result.type)


@define_op("vector.yield")
class YieldOp(AbstractYieldOperation[Attribute]):
    traits = irdl.traits_def(IsTerminator(), Pure())


@define_op("vector.mask")
class MaskOp(irdl.IRDLOperation):
    mask = irdl.operand_def(VectorType.constr(i1))
    passthru = irdl.opt_operand_def()
    outs = irdl.var_result_def()
    body = irdl.region_def("single_block")

    traits = irdl.traits_def(RecursiveMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, operands, body = parser.pos, parse_operands(parser), directives.parse_blocks(parser)
        block = body.blocks[0]
        if not isinstance(last := block.last_op, YieldOp):
            block.add_op(YieldOp.create(operands=last.results if last else ()))
        attributes = parser.parse_optional_attr_dict()
        mask = parse_type_after(parser, ":", VectorType)
        results = directives.parse_arrow_types(parser)
        types = [mask, *results[:1]] if len(operands) > 1 else [mask]
        return cls.create(
            operands=parser.resolve_operands(operands, types, start),
            result_types=results,
            regions=[body],
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.operands, " ")
        printer.print_region(self.body)
        directives.print_types(printer, self, [self.mask.type])
        directives.print_arrow_types(printer, self.result_types)


@define_op("vector.print")
class PrintOp(irdl.IRDLOperation):
    source = irdl.opt_operand_def()
    punctuation = irdl.prop_def(PunctuationAttr, default_value=PunctuationAttr("newline"))
    text = irdl.opt_prop_def(StringAttr, prop_name="stringLiteral")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = []
        if source := parser.parse_optional_unresolved_operand():
            operands = [parser.resolve_operand(source, parse_type_after(parser, ":", Attribute))]
        properties: dict[str, Attribute] = {}
        while word := parser.parse_optional_keyword_in(("str", "punctuation")):
            if word == "str":
                properties["stringLiteral"] = StringAttr(parser.parse_str_literal())
            else:
                properties[word] = PunctuationAttr(PunctuationAttr.parse_parameter(parser))
        attributes = parser.parse_optional_attr_dict()
        return cls.create(operands=operands, properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        if self.source is not None:
            show(printer, " ", self.source, " : ", self.source.type)
        if self.text is not None:
            show(printer, " str ", self.text)
        # After a bare `vector.print`, the next op's result would be read as its operand.
        if self.punctuation.data != "newline" or (self.source is None and self.text is None):
            show(printer, f" punctuation <{self.punctuation.data}>")
        directives.print_remaining(printer, self, "stringLiteral", "punctuation")


CHECKS = checks.CHECKS | memory.CHECKS

DIALECT = Dialect(
    "vector",
    [
        *memory.VARIANTS,
        *variants(_Cast, "vector.bitcast", "vector.shape_cast"),
        *defined_ops(globals(), vars(memory)),
    ],
    [IteratorAttr, KindAttr, PunctuationAttr],
)
