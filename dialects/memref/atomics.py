"""The atomic ops of `memref`, and its prefetch and aliasing hints."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    AnyFloat,
    BoolAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AnyAttr,
    AtLeast,
    IRDLOperation,
    RangeOf,
    RangeVarConstraint,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.syntax.directives import parse_subscripts, print_remaining, print_types, show

ATOMIC_KINDS = (
    "addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu", "minimumf", "minnumf",
    "mins", "minu", "mulf", "muli", "ori", "xori",
)  # fmt: skip
"""The kinds of atomic update and of `affine.parallel` reduction, in the order of their numbers."""


def _parse_element(parser: Parser) -> list[UnresolvedOperand]:
    """`%memref[%i, %j]`."""
    return [parser.parse_unresolved_operand(), *parse_subscripts(parser)]


def _resolve_element(
    parser: Parser, element: list[UnresolvedOperand], type: object
) -> list[SSAValue]:
    if not isinstance(type, MemRefType):
        parser.raise_error(f"expected a ranked memref, got {type}")
    types = [type, *[IndexType()] * (len(element) - 1)]
    return list(parser.resolve_operands(element, types, parser.pos))


class _Atomic(IRDLOperation):
    T: ClassVar = VarConstraint("T", AnyAttr())

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())


@irdl_op_definition
class AtomicRMWOp(_Atomic):
    name = "memref.atomic_rmw"

    value = operand_def(_Atomic.T)
    memref = operand_def(MemRefType.constr(_Atomic.T))
    indices = var_operand_def(IndexType)
    kind = prop_def(IntegerAttr)
    result = result_def(_Atomic.T)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, kind = parser.pos, parser.parse_optional_identifier_or_str_literal()
        if kind not in ATOMIC_KINDS:
            parser.raise_error(f"expected one of {', '.join(ATOMIC_KINDS)}", start)
        value = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        element, attributes = _parse_element(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        if len(type.inputs) != 2:
            parser.raise_error("expected the types of the value and of the memref", start)
        return cls.create(
            operands=[
                parser.resolve_operand(value, type.inputs.data[0]),
                *_resolve_element(parser, element, type.inputs.data[1]),
            ],
            result_types=type.outputs.data,
            properties={"kind": IntegerAttr(ATOMIC_KINDS.index(kind), i64)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, f" {ATOMIC_KINDS[self.kind.value.data]} ", [self.value, self.memref])
        show(printer, "[", self.indices, "]")
        print_remaining(printer, self, "kind")
        show(printer, " : (", [self.value.type, self.memref.type], ") -> ", self.result.type)


@irdl_op_definition
class GenericAtomicRMWOp(_Atomic):
    name = "memref.generic_atomic_rmw"

    memref = operand_def(MemRefType.constr(_Atomic.T))
    indices = var_operand_def(IndexType)
    result = result_def(_Atomic.T)
    body = region_def("single_block")
    assembly_format = "$memref `[` $indices `]` `:` type($memref) $body attr-dict"

    def verify_(self) -> None:
        block, type = self.body.block, self.result.type
        last = block.last_op
        is_yield = last is not None and last.name == "memref.atomic_yield"
        if last is None or not is_yield or not block.arg_types == last.operand_types == (type,):
            raise VerifyException(
                f"its body takes one {type}, and gives one to memref.atomic_yield"
            )


@irdl_op_definition
class AtomicYieldOp(IRDLOperation):
    name = "memref.atomic_yield"

    value = operand_def()

    traits = traits_def(IsTerminator(), HasParent(GenericAtomicRMWOp))
    assembly_format = "$value attr-dict `:` type($value)"


def _parse_choice(parser: Parser, yes: str, no: str) -> BoolAttr:
    parser.parse_punctuation(",")
    word = parser.expect(
        lambda: parser.parse_optional_keyword_in((yes, no)), f"expected '{yes}' or '{no}'"
    )
    return BoolAttr.from_bool(word == yes)


class Prefetch(IRDLOperation):
    """The hints that follow the element, in `memref.prefetch` and in `affine.prefetch`."""

    is_write = prop_def(BoolAttr, prop_name="isWrite")
    locality = prop_def(IntegerAttr, prop_name="localityHint")
    is_data = prop_def(BoolAttr, prop_name="isDataCache")

    @staticmethod
    def parse_hints(parser: Parser) -> dict[str, Attribute]:
        """`, read, locality<3>, data`."""
        is_write = _parse_choice(parser, "write", "read")
        parser.parse_punctuation(",")
        parser.parse_keyword("locality")
        with parser.in_angle_brackets():
            start, locality = parser.pos, parser.parse_integer()
        if locality not in range(4):
            parser.raise_error(f"the locality is 0, 1, 2 or 3, not {locality}", start)
        return {
            "isWrite": is_write,
            "localityHint": IntegerAttr(locality, i32),
            "isDataCache": _parse_choice(parser, "data", "instr"),
        }

    def print_from_hints(self, printer: Printer) -> None:
        show(printer, ", write" if self.is_write.value.data else ", read")
        show(printer, f", locality<{self.locality.value.data}>")
        show(printer, ", data" if self.is_data.value.data else ", instr")
        print_types(printer, self, [self.operands[0].type], *self.properties)


@irdl_op_definition
class PrefetchOp(Prefetch):
    name = "memref.prefetch"

    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        element, hints = _parse_element(parser), cls.parse_hints(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.create(
            operands=_resolve_element(parser, element, parser.parse_type()),
            properties=hints,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.memref, "[", self.indices, "]")
        self.print_from_hints(printer)


@irdl_op_definition
class DistinctObjectsOp(IRDLOperation):
    name = "memref.distinct_objects"

    TYPES: ClassVar = RangeVarConstraint("T", RangeOf(MemRefType).of_length(AtLeast(1)))
    sources = var_operand_def(TYPES)
    views = var_result_def(TYPES)
    assembly_format = "$sources attr-dict `:` type($sources)"


def check_atomic_kind(op: Operation) -> None:
    code, type = reading.integer(op, "kind"), op.results[0].type
    if code not in range(len(ATOMIC_KINDS)):
        raise VerifyException(f"the kind is one of {', '.join(ATOMIC_KINDS)}")
    kind = ATOMIC_KINDS[code]
    allowed = (
        AnyFloat | IntegerType if kind == "assign" else AnyFloat if kind[-1] == "f" else IntegerType
    )
    if not isinstance(type, allowed):
        raise VerifyException(f"'{kind}' does not apply to {type}")
