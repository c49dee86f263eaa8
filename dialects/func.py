"""Extends xDSL's `func`: argument attributes on declarations, and indirect calls."""

from collections.abc import Callable, Sequence
from typing import Self, TypeVar, cast

from xdsl import irdl
from xdsl.dialects import builtin, func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FlatSymbolRefAttrConstr, FunctionType
from xdsl.ir import Attribute, Operation, Region
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import (
    Check,
    define_op,
    defined_ops,
    extended,
    keep_as_attribute,
)
from rt_types.dialects.common.rules import expect
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_attrs_and_colon, print_remaining, show

_Op = TypeVar("_Op", bound=Operation)
_Entry = tuple[Parser.Argument | None, Attribute, dict[str, Attribute]]


def signature_of(function: Operation) -> FunctionType:
    return reading.get(function, "function_type", FunctionType)


def is_declaration(function: Operation) -> bool:
    return not function.regions[0].blocks


def is_public(symbol: Operation) -> bool:
    return symbol.get_attr_or_prop("sym_visibility") in (None, builtin.StringAttr("public"))


def argument_names(function: Operation) -> list[str]:
    """The name of each argument as it was written, or `argN` where it has none."""
    written: Sequence[str | None] = getattr(function, "written_names", ())
    count = len(signature_of(function).inputs)
    if len(written) != count:
        entry = function.regions[0].blocks.first
        written = [argument.name_hint for argument in entry.args] if entry else [None] * count
    return [name if name and not name.isdigit() else f"arg{i}" for i, name in enumerate(written)]


def argument_attributes(function: Operation, position: int) -> dict[str, Attribute]:
    return _entry_attributes(function, "arg_attrs", position)


def result_attributes(function: Operation, position: int) -> dict[str, Attribute]:
    return _entry_attributes(function, "res_attrs", position)


def _entry_attributes(function: Operation, name: str, position: int) -> dict[str, Attribute]:
    entries = function.get_attr_or_prop(name)
    if not isinstance(entries, ArrayAttr):
        return {}
    return dict(cast(DictionaryAttr, entries.data[position]).data)


def parse_function(
    kind: type[_Op], parser: Parser, clauses: Callable[[], None] | None = None
) -> _Op:
    """The syntax of `func.func`. Another dialect's function may have `clauses` after its results,
    and end its parameters with `...`."""
    attributes: dict[str, Attribute] = {}

    def parameter() -> _Entry | None:
        if clauses and parser.parse_optional_punctuation("..."):
            attributes["func.varargs"] = builtin.BoolAttr.from_bool(True)
            return None
        return entry()

    def entry() -> _Entry:
        argument = parser.parse_optional_argument()
        type = parser.parse_type() if argument is None else argument.type
        attributes = parser.parse_optional_attr_dict()
        parser.parse_optional_location()
        return argument, type, attributes

    properties: dict[str, Attribute] = {}
    if visibility := parser.parse_optional_visibility_keyword():
        properties["sym_visibility"] = visibility
    properties["sym_name"] = parser.parse_symbol_name()
    parameters = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parameter)
    inputs, outputs = [*filter(None, parameters)], []
    if parser.parse_optional_punctuation("->"):
        listed = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, entry)
        outputs = [(None, parser.parse_type(), {})] if listed is None else listed
    properties["function_type"] = FunctionType.from_lists(
        [type for _, type, _ in inputs], [type for _, type, _ in outputs]
    )
    for name, entries in ("arg_attrs", inputs), ("res_attrs", outputs):
        if any(found for _, _, found in entries):
            properties[name] = ArrayAttr(DictionaryAttr(found) for _, _, found in entries)
    if clauses:
        clauses()
    extra = parser.parse_optional_attr_dict_with_keyword(("sym_name", "function_type"))
    named = [argument for argument, _, _ in inputs if argument is not None]
    if len(named) not in (0, len(inputs)):
        parser.raise_error("name all of the arguments, or none of them")
    start = parser.pos
    body = parser.parse_optional_region(named or None)
    if body is not None and not body.blocks and not getattr(parser, "skips_bodies", False):
        parser.raise_error("the body is empty; end it with 'return', or drop the braces", start)
    attributes |= extra.data if extra else {}
    op = kind.create(properties=properties, attributes=attributes, regions=[body or Region()])
    # xDSL's name hints lose a suffix such as `_1`, and a declaration has none.
    names = [argument.name.text[1:] if argument else None for argument, _, _ in inputs]
    op.written_names = names  # type: ignore[attr-defined]
    return op


def print_function(printer: Printer, function: Operation) -> None:
    signature, entry = signature_of(function), function.regions[0].blocks.first

    def argument(position: int) -> None:
        if entry is not None:
            printer.print_block_argument(entry.args[position], print_type=False)
            printer.print_string(": ")
        printer.print_attribute(signature.inputs.data[position])
        printer.print_op_attributes(argument_attributes(function, position))

    def result(position: int) -> None:
        printer.print_attribute(signature.outputs.data[position])
        printer.print_op_attributes(result_attributes(function, position))

    if reading.has(function, "sym_visibility"):
        show(printer, " ", reading.text(function, "sym_visibility"))
    printer.print_string(" ")
    printer.print_symbol_name(reading.text(function, "sym_name"))
    with printer.in_parens():
        printer.print_list(range(len(signature.inputs)), argument)
    if outputs := signature.outputs.data:
        plain = len(outputs) == 1 and not isinstance(outputs[0], FunctionType)
        brackets = ("", "") if plain and not reading.has(function, "res_attrs") else ("(", ")")
        with printer.delimited(f" -> {brackets[0]}", brackets[1]):
            printer.print_list(range(len(outputs)), result)
    printed = ("sym_visibility", "sym_name", "function_type", "arg_attrs", "res_attrs")
    print_remaining(printer, function, *printed, keyword=True)
    if entry is not None:
        printer.print_string(" ")
        printer.print_region(function.regions[0], False, False)


class FuncOp(func.FuncOp):
    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        keep_as_attribute(self, "no_inline")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return parse_function(cls, parser)

    def print(self, printer: Printer) -> None:
        print_function(printer, self)


class _Call(irdl.IRDLOperation):
    arg_attrs = irdl.opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = irdl.opt_prop_def(ArrayAttr[DictionaryAttr])
    res = irdl.var_result_def()


class DirectCall(_Call):
    """Unlike xDSL's `func.call`, it leaves the callee to our verifier, which has a symbol table."""

    arguments = irdl.var_operand_def()
    callee = irdl.prop_def(FlatSymbolRefAttrConstr)
    irdl_options = (irdl.ParsePropInAttrDict(),)
    assembly_format = "$callee `(` $arguments `)` attr-dict `:` functional-type($arguments, $res)"


@define_op("func.call")
class CallOp(DirectCall):
    no_inline = irdl.opt_prop_def(builtin.UnitAttr)


@define_op("func.call_indirect")
class CallIndirectOp(_Call):
    callee = irdl.operand_def(FunctionType)
    arguments = irdl.var_operand_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        operands = [parser.parse_unresolved_operand(), *parser.parse_op_args_list()]
        attributes = parse_attrs_and_colon(parser)
        type = parser.parse_function_type()
        return cls.create(
            operands=parser.resolve_operands(operands, [type, *type.inputs], start),
            result_types=type.outputs.data,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.callee, "(", self.arguments, ")")
        directives.print_types(printer, self, [self.callee.type])

    def verify_(self) -> None:
        used = FunctionType.from_lists(self.arguments.types, self.res.types)
        if used != self.callee.type:
            raise VerifyException(f"the callee is {self.callee.type}, but it is called as {used}")


@define_op("func.constant")
class ConstantOp(irdl.IRDLOperation):
    value = irdl.prop_def(FlatSymbolRefAttrConstr)
    result = irdl.result_def(FunctionType)

    traits = irdl.traits_def(Pure())
    assembly_format = "attr-dict $value `:` type($result)"


def check_function(op: Operation) -> None:
    signature = signature_of(op)
    for name, types in ("arg_attrs", signature.inputs), ("res_attrs", signature.outputs):
        entries = op.get_attr_or_prop(name)
        if isinstance(entries, ArrayAttr) and len(entries) != len(types):
            raise VerifyException(f"{name} needs {len(types)} entries, and has {len(entries)}")
    entry = op.regions[0].blocks.first
    if entry is not None:
        expect("the arguments of its body", entry.arg_types, signature.inputs.data)


CHECKS: dict[str, Check] = {"func.func": check_function}

DIALECT = extended(func.Func, defined_ops(globals()))
