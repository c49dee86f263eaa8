"""The `linalg` dialect. xDSL's has a quarter of the ops, and builds wrong bodies for some."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl import irdl
from xdsl.dialects import builtin
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, IndexType, StringAttr, TensorType, i64
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.dialects.utils.dynamic_index_list import DynamicIndexList
from xdsl.ir import Attribute, Block, Data, Dialect, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import define_op, defined_ops, variants
from rt_types.dialects.linalg import checks
from rt_types.dialects.linalg.bodies import IndexOp
from rt_types.dialects.linalg.form import default_maps, element_of, given_maps, implied_body
from rt_types.dialects.linalg.named import ARITIES, CASTING, MAPPED, NAMED
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import INTEGERS, parse_arrow_types, print_remaining, show
from rt_types.types.keywords import KeywordAttr

_MEMOIZED = "linalg.memoized_indexing_maps"


@irdl.irdl_attr_definition
class TypeFnAttr(KeywordAttr):
    name = "linalg.type_fn"
    WORDS = ("cast_signed", "cast_unsigned")


@irdl.irdl_attr_definition
class ElementwiseKindAttr(KeywordAttr):
    name = "linalg.elementwise_kind"
    WORDS = tuple(ARITIES)


def _parse_group(parser: Parser, keyword: str) -> Sequence[SSAValue]:
    """`keyword(%a, %b : A, B)`, or nothing."""
    return directives.parse_typed_operands(parser) if parser.parse_optional_keyword(keyword) else ()


def _parse_operands(parser: Parser) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
    return _parse_group(parser, "ins"), _parse_group(parser, "outs")


def _print_operands(
    printer: Printer, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]
) -> None:
    for keyword, values in ("ins", inputs), ("outs", outputs):
        if values:
            show(printer, f" {keyword}(", values, " : ", [value.type for value in values], ")")


def _print_results(printer: Printer, types: Sequence[Attribute]) -> None:
    if types:
        show(printer, " -> ", *([types] if len(types) == 1 else ["(", types, ")"]))


def _parse_numbers(parser: Parser, name: str) -> builtin.DenseArrayBase:
    """`name = [1, 2]`."""
    parser.parse_keyword(name)
    parser.parse_punctuation("=")
    return builtin.DenseArrayBase.from_list(i64, directives.parse_integers(parser))


def _parse_argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    parser.parse_optional_location()
    return argument


def _imply_body(parser: Parser, op: irdl.IRDLOperation, start: int) -> None:
    try:
        op.regions[0].add_block(implied_body(op))
    except VerifyException as error:
        parser.raise_error(f"'{op.name}': {error}", start)


class _Segmented(irdl.IRDLOperation):
    inputs = irdl.var_operand_def()
    outputs = irdl.var_operand_def()
    res = irdl.var_result_def(TensorType)
    body = irdl.region_def("single_block")

    irdl_options = (irdl.AttrSizedOperandSegments(as_property=True),)


@define_op("linalg.generic")
class GenericOp(_Segmented):
    indexing_maps = irdl.prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = irdl.prop_def(ArrayAttr[IteratorTypeAttr])
    doc = irdl.opt_prop_def(StringAttr)
    library_call = irdl.opt_prop_def(StringAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, traits = parser.pos, parser.parse_optional_attribute()
        attributes = dict(traits.data) if isinstance(traits, builtin.DictionaryAttr) else {}
        if not isinstance(kinds := attributes.get("iterator_types"), ArrayAttr):
            parser.raise_error("expected {indexing_maps = [...], iterator_types = [...]}", start)
        words = [str(kind.data) if isinstance(kind, Data) else "" for kind in kinds.data]
        if not {"parallel", "reduction"}.issuperset(words):
            parser.raise_error('an iterator type is "parallel" or "reduction"', start)
        iterators = ArrayAttr(IteratorTypeAttr(IteratorType(word)) for word in words)
        attributes["iterator_types"] = iterators
        inputs, outputs = _parse_operands(parser)
        if parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
            attributes |= parser.parse_optional_attr_dict()
        return cls.create(
            operands=[*inputs, *outputs],
            regions=[parser.parse_region()],
            result_types=parse_arrow_types(parser),
            properties=directives.segments(len(inputs), len(outputs)),
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        words = ArrayAttr(map(StringAttr, reading.iterator_types(self)))
        traits = {**self.properties, "iterator_types": words}
        printer.print_op_attributes(traits, reserved_attr_names=["operandSegmentSizes"])
        _print_operands(printer, self.inputs, self.outputs)
        if self.attributes:
            printer.print_string(" attrs =")
            printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        printer.print_region(self.body)
        _print_results(printer, self.result_types)


class _Named(_Segmented):
    LEADING: ClassVar[Sequence[str]] = ()
    """The properties that are printed first, as `name = value`."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, attributes = parser.pos, {}
        for name in filter(parser.parse_optional_keyword, cls.LEADING):
            parser.parse_punctuation("=")
            attributes[name] = parser.parse_attribute()
        attributes |= parser.parse_optional_attr_dict()
        inputs, outputs = _parse_operands(parser)
        if parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
        attributes |= parser.parse_optional_attr_dict()
        if "kind" in cls.LEADING and not isinstance(attributes.get("kind"), ElementwiseKindAttr):
            parser.raise_error("expected kind = #linalg.elementwise_kind<...>", start)
        op = cls.create(
            operands=[*inputs, *outputs],
            result_types=parse_arrow_types(parser),
            properties=directives.segments(len(inputs), len(outputs)),
            attributes=attributes,
            regions=[Region()],
        )
        _imply_body(parser, op, start)
        if "indexing_maps" in cls.LEADING and op.name != "linalg.contract":
            maps = ArrayAttr(map(AffineMapAttr, default_maps(op)))
            op.attributes.setdefault("indexing_maps", maps)
        return op

    def print(self, printer: Printer) -> None:
        is_default = self.name != "linalg.contract" and given_maps(self) == default_maps(self)
        for name in self.LEADING:
            if name in self.properties and not (name == "indexing_maps" and is_default):
                show(printer, f" {name} = ", self.properties[name])
        print_remaining(printer, self, *self.LEADING, _MEMOIZED)
        _print_operands(printer, self.inputs, self.outputs)
        _print_results(printer, self.result_types)


class _Strided(_Named):
    strides = irdl.opt_prop_def(builtin.DenseIntOrFPElementsAttr)
    dilations = irdl.opt_prop_def(builtin.DenseIntOrFPElementsAttr)


class _Casting(_Named):
    cast = irdl.opt_prop_def(TypeFnAttr)


class _Mapped(_Casting):
    indexing_maps = irdl.opt_prop_def(ArrayAttr[AffineMapAttr])

    LEADING: ClassVar = ("indexing_maps",)


@define_op("linalg.elementwise")
class ElementwiseOp(_Named):
    kind = irdl.prop_def(ElementwiseKindAttr)
    indexing_maps = irdl.opt_prop_def(ArrayAttr[AffineMapAttr])

    LEADING: ClassVar = ("kind", "indexing_maps")


class _Unsegmented(irdl.IRDLOperation):
    """An op whose name tells which operands are outputs, and whose tensor outputs are results."""

    arguments = irdl.var_operand_def()
    res = irdl.var_result_def(TensorType)
    body = irdl.region_def("single_block")

    AXES: ClassVar[str] = ""
    """The property that follows the operands, as `name = [1, 2]`."""

    @classmethod
    def output_count(cls, operands: int) -> int:
        return 1

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, attributes = parser.pos, parser.parse_optional_attr_dict()
        op = cls.parse_head(parser)
        op.attributes |= attributes
        _imply_body(parser, op, start)
        return op

    @classmethod
    def parse_head(cls, parser: Parser) -> Self:
        start, (inputs, outputs) = parser.pos, _parse_operands(parser)
        if not outputs or len(outputs) != cls.output_count(len(inputs) + len(outputs)):
            counts = f"{len(inputs)} in ins and {len(outputs)} in outs"
            parser.raise_error(f"'{cls.name}' cannot take {counts}", start)
        return cls.create(
            operands=[*inputs, *outputs],
            result_types=[value.type for value in outputs if isinstance(value.type, TensorType)],
            properties={cls.AXES: _parse_numbers(parser, cls.AXES)} if cls.AXES else {},
            attributes=parser.parse_optional_attr_dict(),
            regions=[Region()],
        )

    def print(self, printer: Printer) -> None:
        count = self.output_count(len(self.operands))
        _print_operands(printer, self.operands[:-count], self.operands[-count:])
        if self.AXES:
            show(printer, f" {self.AXES} = {list(reading.integers(self, self.AXES))}")
        print_remaining(printer, self, self.AXES)


@define_op("linalg.transpose")
class TransposeOp(_Unsegmented):
    permutation = irdl.prop_def(INTEGERS)

    AXES: ClassVar = "permutation"


@define_op("linalg.broadcast")
class BroadcastOp(_Unsegmented):
    dimensions = irdl.prop_def(INTEGERS)

    AXES: ClassVar = "dimensions"


class _WithPayload(_Unsegmented):
    """Its body follows it, or is the one op that is named in front: `{ arith.addf }`."""

    @staticmethod
    def payload_operands(arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return arguments[:-1]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if not parser.parse_optional_punctuation("{"):
            op = cls.parse_head(parser)
            paren = parser.Delimiter.PAREN
            arguments = parser.parse_comma_separated_list(paren, lambda: _parse_argument(parser))
            parser.parse_region(arguments).move_blocks(op.body)
            return op
        kind = parser._get_op_by_name(parser.parse_identifier())
        given = parser.parse_optional_attr_dict()
        parser.parse_punctuation("}")
        op = cls.parse_head(parser)
        block = Block(arg_types=[element_of(value) for value in op.operands])
        definition = kind.get_irdl_definition() if issubclass(kind, irdl.IRDLOperation) else None
        known = definition.properties if definition else {}
        payload = kind.create(
            operands=cls.payload_operands(block.args),
            result_types=block.arg_types[-1:],
            properties={name: value for name, value in given.items() if name in known},
            attributes={name: value for name, value in given.items() if name not in known},
        )
        block.add_ops([payload, YieldOp(*payload.results)])
        op.body.add_block(block)
        return op

    def print(self, printer: Printer) -> None:
        _Unsegmented.print(self, printer)
        printer.print_string(" ")
        with printer.in_parens():
            printer.print_list(self.body.block.args, printer.print_block_argument)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)


@define_op("linalg.map")
class MapOp(_WithPayload):
    pass


@define_op("linalg.reduce")
class ReduceOp(_WithPayload):
    dimensions = irdl.prop_def(INTEGERS)

    AXES: ClassVar = "dimensions"

    @classmethod
    def output_count(cls, operands: int) -> int:
        return (operands + 1) // 2

    @staticmethod
    def payload_operands(arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return [arguments[-1], *arguments[:-1]]


@define_op("linalg.softmax")
class SoftmaxOp(irdl.IRDLOperation):
    input = irdl.operand_def()
    output = irdl.operand_def()
    res = irdl.var_result_def(TensorType)
    dimension = irdl.prop_def(builtin.IntegerAttr[builtin.I64])
    assembly_format = (
        "attr-dict `dimension` `(` $dimension `)` `ins` `(` $input `:` type($input) `)`"
        " `outs` `(` $output `:` type($output) `)` (`->` type($res)^)?"
    )


_PACKED = irdl.VarConstraint("T", irdl.base(TensorType))
_TILING = (
    "(`outer_dims_perm` `=` $outer_dims_perm^)? `inner_dims_pos` `=` $inner_dims_pos"
    " `inner_tiles` `=` custom<DynamicIndexList>($inner_tiles, $static_inner_tiles)"
    " `into` $dest attr-dict `:` type($source) `->` type($dest)"
)


class _Packing(irdl.IRDLOperation):
    result = irdl.result_def(_PACKED)
    outer_dims_perm = irdl.opt_prop_def(INTEGERS)
    inner_dims_pos = irdl.prop_def(INTEGERS)
    static_inner_tiles = irdl.prop_def(INTEGERS)
    custom_directives = (DynamicIndexList,)


@define_op("linalg.pack")
class PackOp(_Packing):
    source = irdl.operand_def(TensorType)
    dest = irdl.operand_def(_PACKED)
    padding = irdl.opt_operand_def()
    inner_tiles = irdl.var_operand_def(IndexType)
    irdl_options = (irdl.AttrSizedOperandSegments(as_property=True),)
    assembly_format = f"$source (`padding_value` `(` $padding^ `:` type($padding) `)`)? {_TILING}"


@define_op("linalg.unpack")
class UnpackOp(_Packing):
    source = irdl.operand_def(TensorType)
    dest = irdl.operand_def(_PACKED)
    inner_tiles = irdl.var_operand_def(IndexType)
    assembly_format = f"$source {_TILING}"


def _base(name: str) -> type[irdl.IRDLOperation]:
    if name in CASTING:
        return _Mapped if name in MAPPED else _Casting
    return _Strided if NAMED[name].is_strided else _Named


CHECKS = checks.CHECKS

_NAMED_OPS = [op for name in NAMED for op in variants(_base(name), name)]
_ATTRIBUTES: list[type[Attribute]] = [ElementwiseKindAttr, IteratorTypeAttr, TypeFnAttr]

DIALECT = Dialect("linalg", [*defined_ops(globals()), IndexOp, YieldOp, *_NAMED_OPS], _ATTRIBUTES)
