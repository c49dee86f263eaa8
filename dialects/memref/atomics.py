"""The atomic ops of `memref`, and its prefetch and aliasing hints."""

from typing import ClassVar, Self

from xdsl import irdl
from xdsl.dialects import builtin
from xdsl.dialects.builtin import AnyFloat, BoolAttr, IndexType, IntegerAttr, MemRefType, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import define_op
from rt_types.dialects.common.rules import ends_in
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_attrs_and_colon, parse_subscripts, show

ATOMIC_KINDS = (
    "addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu", "minimumf", "minnumf",
    "mins", "minu", "mulf", "muli", "ori", "xori",
)  # fmt: skip
"""The kinds of atomic update and of `affine.parallel` reduction, in the order of their numbers."""


def combining_op(kind: str) -> str:
    """The op of `arith` for any kind but `assign`."""
    return f"arith.{kind}{'i' * (kind[-1] in 'su')}"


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


class _Atomic(irdl.IRDLOperation):
    T: ClassVar = irdl.VarConstraint("T", irdl.AnyAttr())

    memref = irdl.operand_def(MemRefType.constr(T))
    indices = irdl.var_operand_def(IndexType)
    result = irdl.result_def(T)

    traits = irdl.traits_def(MemoryReadEffect(), MemoryWriteEffect())


@define_op("memref.atomic_rmw")
class AtomicRMWOp(_Atomic):
    value = irdl.operand_def(_Atomic.T)
    kind = irdl.prop_def(IntegerAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, kind = parser.pos, parser.parse_optional_identifier_or_str_literal()
        if kind not in ATOMIC_KINDS:
            parser.raise_error(f"expected one of {', '.join(ATOMIC_KINDS)}", start)
        value = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        element, attributes = _parse_element(parser), parse_attrs_and_colon(parser)
        type = parser.parse_function_type()
        if len(type.inputs) != 2:
            parser.raise_error("expected the types of the value and of the memref", start)
        operand = parser.resolve_operand(value, type.inputs.data[0])
        return cls.create(
            operands=[operand, *_resolve_element(parser, element, type.inputs.data[1])],
            result_types=type.outputs.data,
            properties={"kind": IntegerAttr(ATOMIC_KINDS.index(kind), i64)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, f" {ATOMIC_KINDS[self.kind.value.data]} ", [self.value, self.memref])
        show(printer, "[", self.indices, "]")
        directives.print_remaining(printer, self, "kind")
        show(printer, " : (", [self.value.type, self.memref.type], ") -> ", self.result.type)


@define_op("memref.generic_atomic_rmw")
class GenericAtomicRMWOp(_Atomic):
    body = irdl.region_def("single_block")

    assembly_format = "$memref `[` $indices `]` `:` type($memref) $body attr-dict"

    def verify_(self) -> None:
        block, type = self.body.block, self.result.type
        yielded = block.ops.last.operand_types if block.ops.last else ()
        if not ends_in(block, "memref.atomic_yield") or not block.arg_types == yielded == (type,):
            raise VerifyException(
                f"its body takes one {type}, and gives one to memref.atomic_yield"
            )


@define_op("memref.atomic_yield")
class AtomicYieldOp(irdl.IRDLOperation):
    value = irdl.operand_def()

    traits = irdl.traits_def(IsTerminator(), HasParent(GenericAtomicRMWOp))
    assembly_format = "$value attr-dict `:` type($value)"


def _parse_choice(parser: Parser, yes: str, no: str) -> BoolAttr:
    parser.parse_punctuation(",")
    word = parser.expect(
        lambda: parser.parse_optional_keyword_in((yes, no)), f"expected '{yes}' or '{no}'"
    )
    return BoolAttr.from_bool(word == yes)


class Prefetch(irdl.IRDLOperation):
    """The hints that follow the element, in `memref.prefetch` and in `affine.prefetch`."""

    is_write = irdl.prop_def(BoolAttr, prop_name="isWrite")
    locality = irdl.prop_def(IntegerAttr, prop_name="localityHint")
    is_data = irdl.prop_def(BoolAttr, prop_name="isDataCache")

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

    def print_hints(self, printer: Printer) -> None:
        show(printer, ", write" if self.is_write.value.data else ", read")
        show(printer, f", locality<{self.locality.value.data}>")
        show(printer, ", data" if self.is_data.value.data else ", instr")


@define_op("memref.prefetch")
class PrefetchOp(Prefetch):
    memref = irdl.operand_def(MemRefType)
    indices = irdl.var_operand_def(IndexType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        element, hints = _parse_element(parser), cls.parse_hints(parser)
        attributes = parse_attrs_and_colon(parser)
        operands = _resolve_element(parser, element, parser.parse_type())
        return cls.create(operands=operands, properties=hints, attributes=attributes)

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.memref, "[", self.indices, "]")
        self.print_hints(printer)
        directives.print_types(printer, self, [self.memref.type], *self.properties)


@define_op("memref.distinct_objects")
class DistinctObjectsOp(irdl.IRDLOperation):
    MEMREFS: ClassVar = irdl.RangeOf(MemRefType).of_length(irdl.AtLeast(1))
    TYPES: ClassVar = irdl.RangeVarConstraint("T", MEMREFS)

    sources = irdl.var_operand_def(TYPES)
    views = irdl.var_result_def(TYPES)
    assembly_format = "$sources attr-dict `:` type($sources)"


def check_atomic_kind(op: Operation) -> None:
    code, type = reading.integer(op, "kind"), op.results[0].type
    if code not in range(len(ATOMIC_KINDS)):
        raise VerifyException(f"the kind is one of {', '.join(ATOMIC_KINDS)}")
    kind = ATOMIC_KINDS[code]
    allowed = AnyFloat if kind.endswith("f") else builtin.IntegerType
    if not isinstance(type, AnyFloat | builtin.IntegerType if kind == "assign" else allowed):
        raise VerifyException(f"'{kind}' does not apply to {type}")
