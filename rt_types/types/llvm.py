"""Reading the types of `llvm`, inside which the prefix `!llvm.` may be left out."""

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr, UnregisteredAttr, i8
from xdsl.ir import Attribute, BuiltinAttribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from rt_types.types.foreign import verbatim
from rt_types.types.printer import mlir_text

KINDS = (
    "array", "func", "label", "metadata", "ppc_fp128", "ptr", "struct", "target", "token", "void",
    "x86_amx",
)  # fmt: skip


@irdl_attr_definition
class PackedStructType(ParametrizedAttribute, TypeAttribute, BuiltinAttribute):
    """A struct without padding, which xDSL lacks."""

    name = "llvm.packed_struct"

    struct_name: StringAttr
    types: ArrayAttr[Attribute]

    def print_builtin(self, printer: Printer) -> None:
        printer.print_string(mlir_text(self))


AnyStructType = llvm.LLVMStructType | PackedStructType


def parse_llvm_type(parser: AttrParser, kind: str) -> Attribute:
    """What follows one of `KINDS`. A type that xDSL lacks, and that has no ABI, is kept as text."""
    if kind == "ptr":
        if not parser.parse_optional_punctuation("<"):
            return llvm.LLVMPointerType()
        space = parser.parse_integer(allow_boolean=False, allow_negative=False)
        parser.parse_punctuation(">")
        return llvm.LLVMPointerType(IntAttr(space)) if space else llvm.LLVMPointerType()
    if kind not in _READERS:
        return llvm.LLVMVoidType() if kind == "void" else verbatim(f"llvm.{kind}", None, True)
    with parser.in_angle_brackets():
        return _READERS[kind](parser)


def _member(parser: AttrParser) -> Attribute:
    if kind := parser.parse_optional_keyword_in(KINDS):
        return parser.nested(lambda: parse_llvm_type(parser, kind))  # type: ignore[attr-defined,no-any-return]
    return parser.parse_type()


def _array(parser: AttrParser) -> Attribute:
    length = parser.parse_integer(allow_boolean=False, allow_negative=False)
    parser.parse_shape_delimiter()
    return llvm.LLVMArrayType(IntAttr(length), _member(parser))


def _struct(parser: AttrParser) -> Attribute:
    if (name := parser.parse_optional_str_literal()) is not None:
        parser.parse_punctuation(",")
        if parser.parse_optional_keyword("opaque"):
            return verbatim("llvm.struct", f"{mlir_text(StringAttr(name))}, opaque", True)
    struct = PackedStructType if parser.parse_optional_keyword("packed") else llvm.LLVMStructType
    members = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: _member(parser))
    return struct(StringAttr(name or ""), ArrayAttr(members))


def _function(parser: AttrParser) -> Attribute:
    output, start = _member(parser), parser.pos
    listed = parser.parse_comma_separated_list(
        parser.Delimiter.PAREN,
        lambda: None if parser.parse_optional_punctuation("...") else _member(parser),
    )
    if None in listed[:-1]:
        parser.raise_error("'...' must be the last parameter", start)
    inputs = ArrayAttr(member for member in listed if member is not None)
    # xDSL would refuse the types that it lacks, so it verifies a stand-in for each.
    known = (
        i8 if isinstance(t, PackedStructType | UnregisteredAttr) else t for t in (output, *inputs)
    )
    type = llvm.LLVMFunctionType(output=next(known), inputs=list(known), is_variadic=None in listed)
    object.__setattr__(type, "inputs", inputs)
    object.__setattr__(type, "output", output)
    return type


def _target(parser: AttrParser) -> Attribute:
    parts = [mlir_text(StringAttr(parser.parse_str_literal()))]
    while parser.parse_optional_punctuation(","):
        number = parser.parse_optional_integer(allow_boolean=False)
        parts.append(mlir_text(_member(parser)) if number is None else str(number))
    return verbatim("llvm.target", ", ".join(parts), True)


_READERS = {"array": _array, "func": _function, "struct": _struct, "target": _target}
