"""The `vector` dialect, and those of its ops that compute, mask and print.

It replaces xDSL's, which has half of the ops, and many of those in an older syntax.
"""

from typing import Self

from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import (
    I64,
    AffineMapAttr,
    ArrayAttr,
    BoolAttr,
    DenseArrayBase,
    DictionaryAttr,
    IntegerAttr,
    StringAttr,
    VectorType,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Dialect
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect

from rt_types.dialects.common.definitions import ops_in
from rt_types.dialects.syntax.directives import (
    parse_arrow_types,
    parse_operands,
    parse_type_after,
    print_arrow_types,
    print_remaining,
    print_types,
    show,
)
from rt_types.dialects.vector import checks, memory, memory_checks
from rt_types.dialects.vector import values as vector_values
from rt_types.dialects.vector.attributes import (
    IteratorAttr,
    KindAttr,
    PunctuationAttr,
    iterators,
    outer_product,
)
from rt_types.dialects.vector.values import PureOp

_ACCUMULATED = VarConstraint("A", AnyAttr())


@irdl_op_definition
class FmaOp(PureOp):
    name = "vector.fma"

    lhs = operand_def(PureOp.V)
    rhs = operand_def(PureOp.V)
    acc = operand_def(PureOp.V)
    result = result_def(PureOp.V)

    assembly_format = "$lhs `,` $rhs `,` $acc attr-dict `:` type($lhs)"


@irdl_op_definition
class ReductionOp(PureOp):
    name = "vector.reduction"

    source = operand_def(VectorType)
    acc = opt_operand_def(_ACCUMULATED)
    result = result_def(_ACCUMULATED)
    kind = prop_def(KindAttr)
    fastmath = prop_def(FastMathFlagsAttr, default_value=FastMathFlagsAttr("none"))

    assembly_format = (
        "$kind `,` $source (`,` $acc^)? (`fastmath` `` $fastmath^)? attr-dict"
        " `:` type($source) `into` type($result)"
    )


@irdl_op_definition
class MultiReductionOp(PureOp):
    name = "vector.multi_reduction"

    source = operand_def(VectorType)
    acc = operand_def(_ACCUMULATED)
    result = result_def(_ACCUMULATED)
    kind = prop_def(KindAttr)
    reduction_dims = prop_def(DenseArrayBase.constr(i64))

    assembly_format = (
        "$kind `,` $source `,` $acc attr-dict $reduction_dims `:` type($source) `to` type($result)"
    )


@irdl_op_definition
class ScanOp(PureOp):
    name = "vector.scan"

    source = operand_def(PureOp.V)
    initial = operand_def(_ACCUMULATED)
    result = result_def(PureOp.V)
    accumulated = result_def(_ACCUMULATED)
    kind = prop_def(KindAttr)
    reduction_dim = prop_def(IntegerAttr[I64])
    inclusive = prop_def(BoolAttr)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = (
        "$kind `,` $source `,` $initial attr-dict `:` type($source) `,` type($initial)"
    )


@irdl_op_definition
class OuterProductOp(PureOp):
    name = "vector.outerproduct"

    lhs = operand_def(VectorType)
    rhs = operand_def()
    acc = opt_operand_def(PureOp.V)
    result = result_def(PureOp.V)
    kind = prop_def(KindAttr, default_value=KindAttr("add"))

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
        print_types(
            printer, self, [self.lhs.type, self.rhs.type], *["kind"] * (self.kind.data == "add")
        )


def _iterator(written: Attribute) -> Attribute:
    """The custom syntax spells an iterator as a string."""
    if isinstance(written, StringAttr) and written.data in IteratorAttr.WORDS:
        return IteratorAttr(written.data)
    return written


@irdl_op_definition
class ContractOp(PureOp):
    name = "vector.contract"

    lhs = operand_def(VectorType)
    rhs = operand_def(VectorType)
    acc = operand_def(_ACCUMULATED)
    result = result_def(_ACCUMULATED)
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorAttr])
    kind = prop_def(KindAttr, default_value=KindAttr("add"))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, trait = parser.pos, parser.parse_optional_attribute()
        if not isinstance(trait, DictionaryAttr):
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
        words = ArrayAttr(map(StringAttr, iterators(self)))
        printer.print_op_attributes({**self.properties, "iterator_types": words})
        show(printer, " ", self.operands)
        printer.print_op_attributes(self.attributes)
        show(printer, " : ", [self.lhs.type, self.rhs.type], " into ", self.result.type)


@irdl_op_definition
class YieldOp(IRDLOperation):
    name = "vector.yield"

    values = var_operand_def()

    traits = traits_def(IsTerminator(), Pure())
    assembly_format = "attr-dict ($values^ `:` type($values))?"


@irdl_op_definition
class MaskOp(IRDLOperation):
    name = "vector.mask"

    mask = operand_def(VectorType.constr(i1))
    passthru = opt_operand_def()
    outs = var_result_def()
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, operands, body = parser.pos, parse_operands(parser), parser.parse_region()
        if not body.blocks:
            body.add_block(Block())
        block = body.blocks[0]
        if not isinstance(last := block.last_op, YieldOp):
            block.add_op(YieldOp.create(operands=last.results if last else ()))
        attributes = parser.parse_optional_attr_dict()
        mask, results = parse_type_after(parser, ":", VectorType), parse_arrow_types(parser)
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
        print_types(printer, self, [self.mask.type])
        print_arrow_types(printer, self.result_types)


@irdl_op_definition
class PrintOp(IRDLOperation):
    name = "vector.print"

    source = opt_operand_def()
    punctuation = prop_def(PunctuationAttr, default_value=PunctuationAttr("newline"))
    text = opt_prop_def(StringAttr, prop_name="stringLiteral")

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
        print_remaining(printer, self, "stringLiteral", "punctuation")


CHECKS = checks.CHECKS | memory_checks.CHECKS

DIALECT = Dialect(
    "vector",
    [
        *memory.VARIANTS,
        *vector_values.VARIANTS,
        *ops_in(globals(), vars(memory), vars(vector_values)),
    ],
    [IteratorAttr, KindAttr, PunctuationAttr],
)
