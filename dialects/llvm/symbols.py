"""The `llvm` ops that define or call a symbol: functions, globals and comdats."""

from typing import Self

from xdsl.dialects import builtin, llvm
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr, SymbolRefAttr, i8, i32
from xdsl.ir import Attribute, Operation, Region
from xdsl.irdl import IRDLOperation, prop_def, region_def, traits_def
from xdsl.parser import Parser
from xdsl.traits import NoTerminator, SymbolTable
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check, define_op
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_clause, parse_enum_keyword, segments

_LINKAGES = (
    "appending", "available_externally", "common", "extern_weak", "external", "internal",
    "linkonce", "linkonce_odr", "private", "weak", "weak_odr",
)  # fmt: skip
_VISIBILITIES = {"hidden": 1, "protected": 2}
_UNNAMED = {"local_unnamed_addr": 1, "unnamed_addr": 2}
_COMDATS = {"any": 0, "exactmatch": 1, "largest": 2, "nodeduplicate": 3, "samesize": 4}


def _parse_linkage(parser: Parser) -> dict[str, Attribute]:
    linkage = llvm.LinkageAttr(parser.parse_optional_keyword_in(_LINKAGES) or "external")
    return {"linkage": linkage, **parse_enum_keyword(parser, "visibility_", _VISIBILITIES)}


def _parse_convention(parser: Parser) -> dict[str, Attribute]:
    word = parser.parse_optional_keyword_in(llvm.LLVM_CALLING_CONVS)
    return {"CConv": llvm.CallingConventionAttr(word or "ccc")}


def _parse_attributes(parser: Parser) -> DictionaryAttr:
    attributes = DictionaryAttr(parser.parse_optional_attr_dict())
    parser.parse_optional_location()
    return attributes


def _parse_signature(
    parser: Parser, properties: dict[str, Attribute]
) -> tuple[llvm.LLVMFunctionType, list[Parser.Argument]]:
    """`(%a: A {...}, ...) -> (R {...})`, with or without names. Attributes join `properties`."""
    inputs: list[Attribute] = []
    arguments: list[Parser.Argument] = []
    entries: dict[str, list[DictionaryAttr]] = {"arg_attrs": [], "res_attrs": []}
    is_variadic, output = False, None

    def parameter() -> None:
        nonlocal is_variadic
        if is_variadic:
            parser.raise_error("'...' must be the last parameter")
        if is_variadic := parser.parse_optional_punctuation("...") is not None:
            return
        argument = parser.parse_optional_argument()
        inputs.append(argument.type if argument else parser.parse_type())
        arguments.extend([argument] if argument else [])
        entries["arg_attrs"].append(_parse_attributes(parser))

    parser.parse_comma_separated_list(parser.Delimiter.PAREN, parameter)
    if parser.parse_optional_punctuation("->"):
        if parser.parse_optional_punctuation("("):
            output = parser.parse_optional_type()
            entries["res_attrs"].append(_parse_attributes(parser))
            parser.parse_punctuation(")", "; an llvm function has at most one result")
        else:
            output = parser.parse_type()
    properties |= {k: ArrayAttr(v) for k, v in entries.items() if any(entry.data for entry in v)}
    return llvm.LLVMFunctionType(inputs, output, is_variadic), arguments


def results_of(type: llvm.LLVMFunctionType) -> list[Attribute]:
    return [] if isinstance(type.output, llvm.LLVMVoidType) else [type.output]


def string_bytes(value: Attribute | None) -> bytes | None:
    """What a string literal holds, which need not be UTF-8."""
    if isinstance(value, StringAttr):
        return value.data.encode()
    return value.data if isinstance(value, builtin.BytesAttr) else None


class FuncOp(llvm.FuncOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = _parse_linkage(parser) | parse_enum_keyword(parser, "unnamed_addr", _UNNAMED)
        properties |= _parse_convention(parser) | {"sym_name": parser.parse_symbol_name()}
        type, arguments = _parse_signature(parser, properties)
        properties |= parse_clause(parser, "comdat") | {"function_type": type}
        attributes = parser.parse_optional_attr_dict_with_keyword() or DictionaryAttr({})
        body = parser.parse_optional_region(arguments or None) or Region()
        return cls.create(properties=properties, attributes=attributes.data, regions=[body])


class GlobalOp(llvm.GlobalOp):
    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        if not reading.integer(self, "visibility_"):  # xDSL would print it where upstream cannot.
            self.properties.pop("visibility_", None)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = _parse_linkage(parser)
        properties |= directives.parse_unit_keywords(parser, "thread_local_")
        properties |= parse_enum_keyword(parser, "unnamed_addr", _UNNAMED)
        properties |= directives.parse_unit_keywords(parser, "thread_local_", "constant")
        properties["sym_name"] = parser.parse_symbol_name()
        properties["addr_space"] = builtin.IntegerAttr(0, i32)
        with parser.in_parens():
            value = parser.parse_optional_attribute()
        properties |= parse_clause(parser, "comdat") | ({} if value is None else {"value": value})
        attributes = parser.parse_optional_attr_dict()
        if (text := string_bytes(value)) is not None and parser._current_token.text != ":":
            properties["global_type"] = llvm.LLVMArrayType(builtin.IntAttr(len(text)), i8)
        else:
            parser.parse_punctuation(":")
            properties["global_type"] = parser.parse_type()
        body = parser.parse_optional_region() or Region()
        return cls.create(properties=properties, attributes=attributes, regions=[body])


class CallOp(llvm.CallOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = _parse_convention(parser)
        if kind := parser.parse_optional_keyword_in({kind.value for kind in llvm.TailCallKind}):
            properties["TailCallKind"] = llvm.TailCallKindAttr(llvm.TailCallKind(kind))
        callee = parser.parse_optional_symbol_name()
        operands = [] if callee else [parser.parse_unresolved_operand()]
        operands += parser.parse_op_args_list()
        if variadic := parse_clause(parser, "vararg"):
            properties["var_callee_type"] = variadic["vararg"]
        attributes, types = directives.parse_attrs_and_colon(parser), list[Attribute]()
        if callee:
            properties["callee"] = SymbolRefAttr(callee)
        else:
            types.append(parser.parse_type())
            parser.parse_punctuation(",")
        start, (type, _) = parser.pos, _parse_signature(parser, properties)
        return cls.create(
            operands=parser.resolve_operands(operands, [*types, *type.inputs], start),
            result_types=results_of(type),
            properties=properties | segments(len(operands), 0),
            attributes=attributes,
        )


@define_op("llvm.module_flags")
class ModuleFlagsOp(IRDLOperation):
    flags = prop_def()

    assembly_format = "$flags attr-dict"


@define_op("llvm.comdat")
class ComdatOp(IRDLOperation):
    """It only tells a linker which copies of a symbol are the same."""

    sym_name = prop_def(StringAttr)
    body = region_def()

    traits = traits_def(NoTerminator())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = {"sym_name": parser.parse_symbol_name()}
        return cls.create(properties=properties, regions=[parser.parse_region()])


@define_op("llvm.comdat_selector")
class ComdatSelectorOp(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, kind = parser.parse_symbol_name(), parse_enum_keyword(parser, "comdat", _COMDATS)
        return cls.create(attributes={"sym_name": name, **kind})


def _check_call(op: Operation) -> None:
    """xDSL has checked that the callee is an `llvm.func`."""
    name = op.properties.get("callee")
    callee = SymbolTable.lookup_symbol(op, name) if isinstance(name, SymbolRefAttr) else None
    if isinstance(callee, llvm.FuncOp):
        type, given = callee.function_type, op.operand_types
        fixed = given[: len(type.inputs)] if type.is_variadic else given
        if (fixed, list(op.result_types)) != (type.inputs.data, results_of(type)):
            used = reading.call_type(op)
            raise VerifyException(f"{name} has the type {type}, but is used as {used}")


CHECKS: dict[str, Check] = {"llvm.call": _check_call}
