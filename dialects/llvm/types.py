"""The packed struct, which xDSL lacks. C compilers give it to a partly initialized array."""

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr
from xdsl.ir import Attribute, BuiltinAttribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import Parser
from xdsl.printer import Printer

from rt_types.dialects.syntax.directives import show


@irdl_attr_definition
class PackedStructType(ParametrizedAttribute, TypeAttribute, BuiltinAttribute):
    """Its members have no padding. It describes memory, and has no ABI."""

    name = "llvm.packed_struct"

    struct_name: StringAttr
    types: ArrayAttr[Attribute]

    def print_builtin(self, printer: Printer) -> None:
        named = [self.struct_name, ", "] if self.struct_name.data else []
        show(printer, "!llvm.struct<", *named, "packed (", self.types.data, ")>")  # type: ignore[arg-type]


AnyStructType = llvm.LLVMStructType | PackedStructType


def parse_aggregate(parser: Parser, kind: str) -> Attribute:
    """What follows `struct` or `array`."""

    def member() -> Attribute:
        if inner := parser.parse_optional_keyword_in(("array", "struct")):
            return parse_aggregate(parser, inner)
        return llvm.parse_llvm_type(parser)

    with parser.in_angle_brackets():
        if kind == "array":
            length = parser.parse_integer()
            parser.parse_shape_delimiter()
            return llvm.LLVMArrayType(IntAttr(length), member())
        if (name := parser.parse_optional_str_literal()) is not None:
            parser.parse_punctuation(",")
        is_packed = parser.parse_optional_keyword("packed")
        struct = PackedStructType if is_packed else llvm.LLVMStructType
        members = parser.parse_comma_separated_list(parser.Delimiter.PAREN, member)
        return struct(StringAttr(name or ""), ArrayAttr(members))
