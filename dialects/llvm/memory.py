"""The `llvm` ops that access memory, or a member of an aggregate."""

from collections.abc import Sequence
from typing import Self, TypeVar

from xdsl.dialects import llvm
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, UnitAttr, VectorType, i8, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check
from rt_types.dialects.common.rules import expect
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_attrs_and_colon, parse_unit_keywords
from rt_types.types.llvm import AnyStructType

_Op = TypeVar("_Op", bound=Operation)

_ORDERINGS = {
    "unordered": 1,
    "monotonic": 2,
    "acquire": 4,
    "release": 5,
    "acq_rel": 6,
    "seq_cst": 7,
}
_GEP_FLAGS = {"inbounds": 3, "nusw": 2, "nuw": 4}


def _parse_access(parser: Parser, count: int) -> tuple[Sequence[SSAValue], dict[str, Attribute]]:
    """A load or a store, up to the types of its `count` operands."""
    attributes, comma_separated = parse_unit_keywords(parser, "volatile_"), parser.Delimiter.NONE
    operands = parser.parse_comma_separated_list(comma_separated, parser.parse_unresolved_operand)
    if parser.parse_optional_keyword("atomic"):
        attributes |= directives.parse_clause(parser, "syncscope")
        attributes |= directives.parse_enum_keyword(parser, "ordering", _ORDERINGS)
    attributes |= parse_unit_keywords(parser, "invariant")
    if parser.parse_optional_keyword("invariant_group"):
        attributes["invariantGroup"] = UnitAttr()
    attributes |= parse_attrs_and_colon(parser)
    start, types = parser.pos, directives.parse_types(parser)
    if len(types) != count:
        parser.raise_error(f"expected {count} types, got {len(types)}", start)
    return parser.resolve_operands(operands, types, start), attributes


class LoadOp(llvm.LoadOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, attributes = _parse_access(parser, 1)
        parser.parse_punctuation("->")
        types = [parser.parse_type()]
        return cls.create(operands=operands, result_types=types, attributes=attributes)


class StoreOp(llvm.StoreOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, attributes = _parse_access(parser, 2)
        return cls.create(operands=operands, attributes=attributes)


class GEPOp(llvm.GEPOp):
    def verify_(self) -> None:
        """Unlike xDSL's, this takes packed structs and vectors."""
        self.get_irdl_definition().verify(self)
        indices, type = reading.integers(self, "rawConstantIndices"), self.elem_type
        expect("the number of indices", len(self.ssa_indices), indices.count(llvm.GEP_USE_SSA_VAL))
        for index in indices[1:]:
            if isinstance(type, AnyStructType) and 0 <= index < len(type.types):
                type = type.types.data[index]
            elif isinstance(type, llvm.LLVMArrayType | VectorType):
                type = type.element_type if isinstance(type, VectorType) else type.type
            else:
                raise VerifyException(f"an index names no member of {type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        flags = 0
        while word := parser.parse_optional_keyword_in(_GEP_FLAGS):
            flags |= _GEP_FLAGS[word]
            parser.parse_optional_punctuation("|")
        op = super().parse(parser)
        assert isinstance(op, cls)
        op.properties["noWrapFlags"] = IntegerAttr(flags, i32)
        op.properties |= {"inbounds": UnitAttr()} if flags & 1 else {}
        return op


def _member_at(type: Attribute, position: Sequence[int]) -> Attribute:
    for index in position:
        if isinstance(type, llvm.LLVMArrayType) and 0 <= index < type.size.data:
            type = type.type
        elif isinstance(type, AnyStructType) and 0 <= index < len(type.types):
            type = type.types.data[index]
        else:
            raise VerifyException(f"{type} has no member {index}")
    return type


def _parse_member_access(op: type[_Op], parser: Parser, inserts: bool) -> _Op:
    """Unlike xDSL's syntax, this takes packed structs."""
    start, operands = parser.pos, directives.parse_operands(parser)[::-1]
    position = directives.parse_integers(parser)
    attributes = parse_attrs_and_colon(parser)
    member = _member_at(whole := parser.parse_type(), position)
    return op.create(
        operands=parser.resolve_operands(operands, [whole, member] if inserts else [whole], start),
        result_types=[whole if inserts else member],
        properties={"position": DenseArrayBase.from_list(i64, position)},
        attributes=attributes,
    )


class ExtractValueOp(llvm.ExtractValueOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return _parse_member_access(cls, parser, inserts=False)


class InsertValueOp(llvm.InsertValueOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return _parse_member_access(cls, parser, inserts=True)


def _check_position(op: Operation) -> None:
    type = _member_at(op.operand_types[0], reading.integers(op, "position"))
    if op.name == "llvm.insertvalue":
        expect("the result", op.result_types[0], op.operand_types[0])
    expect("the member", (*op.operand_types[1:], *op.result_types)[0], type)


def _check_memory(op: Operation) -> None:
    if (alignment := reading.integer(op, "alignment")) & (alignment - 1) or alignment >> 32:
        raise VerifyException(f"an alignment is a power of two, not {alignment}")
    element = op.properties.get("elem_type", i8)
    if not (llvm.is_compatible_type(element) or isinstance(element, AnyStructType)):
        raise VerifyException(f"{element} is not an LLVM type")


CHECKS: dict[str, Check] = {
    **{f"llvm.{name}": _check_memory for name in ("alloca", "getelementptr", "load", "store")},
    **dict.fromkeys(("llvm.extractvalue", "llvm.insertvalue"), _check_position),
}
