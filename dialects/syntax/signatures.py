"""Reading only the signatures of a file, whatever dialects its bodies are in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import FunctionType, ModuleOp, UnitAttr
from xdsl.ir import Attribute, Operation, Region
from xdsl.parser import Parser
from xdsl.utils import exceptions
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from rt_types.dialects import dlti
from rt_types.dialects.common import reading
from rt_types.dialects.common.places import place
from rt_types.dialects.common.reading import FUNCTIONS
from rt_types.dialects.func import FuncOp, check_function, is_public, signature_of
from rt_types.dialects.rt.constraints import check_constraints
from rt_types.dialects.rt.ops import ExportOp
from rt_types.dialects.rt.outputs import result_types, setters_in
from rt_types.dialects.syntax.parser import ModuleParser
from rt_types.dialects.syntax.source import read_module
from rt_types.dialects.syntax.text import Text
from rt_types.errors import ParseError
from rt_types.types import KernelContextType
from rt_types.types.parser import new_type_context

_ALIASES = (Kind.HASH_IDENT, Kind.EXCLAMATION_IDENT)
_NEEDED = ("function_type", "sym_name", "dlti.dl_spec")
_SET_OUTPUT = r'rt\.set_output(\s*%|"\s*\()'


@dataclass(frozen=True, slots=True)
class Header:
    """A function without its body, or why even that much could not be read."""

    name: str
    place: str
    function: Operation | None
    has_body: bool = False
    error: ParseError | None = None


class _AsyncFuncOp(FuncOp):
    """It is called as any function is, so its header is read as one."""

    name = "async.func"


def read_headers(text: Text) -> list[Header]:
    """Each function of the text as its callers see it, in order, nested modules included."""
    context = new_type_context()
    context.allow_unregistered = True
    context.load_dialect(dlti.DIALECT)
    for op in FuncOp, _AsyncFuncOp, ExportOp:
        context.load_op(op)
    scanner = _Scanner(context, text.content, text.name)
    with scanner.reading():
        scanner.scan()
    for header in scanner.headers:
        if header.function is not None and header.name in scanner.exported:
            header.function.properties.pop("sym_visibility", None)
    sets_outputs = "rt.set_output" in text.content and re.search(_SET_OUTPUT, text.content)
    return _with_outputs(scanner.headers, text) if sets_outputs else scanner.headers


def _with_outputs(headers: list[Header], text: Text) -> list[Header]:
    """Only the bodies tell which results `rt.set_output` gives."""
    try:
        modules = [op for op in read_module(text).walk() if isinstance(op, ModuleOp)]
        setters = {place(f): found for m in modules for f, found in setters_in(m).items()}
    except ParseError as error:
        return [replace(h, function=None, error=error) if _may_set(h) else h for h in headers]

    def completed(header: Header) -> Header:
        function = header.function
        if function is None or header.place not in setters or not is_public(function):
            return header
        try:
            outputs = result_types(function, setters[header.place])
        except ParseError as error:
            return replace(header, function=None, error=error)
        inputs = signature_of(function).inputs.data
        function.properties["function_type"] = FunctionType.from_lists(inputs, outputs)
        return header

    return list(map(completed, headers))


def _may_set(header: Header) -> bool:
    if header.function is None or not header.has_body:
        return False
    signature = signature_of(header.function)
    return KernelContextType() in signature.inputs.data and not signature.outputs


def require_headers(text: Text) -> list[Header]:
    headers = read_headers(text)
    if not headers:
        read_module(text)  # If it is not MLIR at all, this tells where.
        raise ParseError(f"{text.name} has no func.func\nnote: give a file of MLIR functions")
    return headers


class _Scanner(ModuleParser):
    """Parses aliases and function headers, enters modules, and skips all else.

    Each function is put in a module with the attributes of its original module, which affect its ABI.
    """

    headers: list[Header]
    exported: set[str]
    skips_bodies = True
    _has_body = False

    def scan(self) -> None:
        self.headers, self.exported, modules = [], set(), [ModuleOp([])]
        while (token := self._current_token).kind is not Kind.EOF:
            word = token.text.strip('"')
            if self.parse_optional_script():
                continue
            if word in FUNCTIONS:
                self._function(modules[-1])
            elif word == "rt.export":
                self.exported.add(reading.text(self.parse_operation(), "function_ref"))
            elif word in ("module", "builtin.module"):
                if (module := self._enter_module()) is not None:
                    modules[-1].body.block.add_op(module)
                    modules.append(module)
            elif token.kind in _ALIASES and len(modules) == 1:
                self._alias()
            elif token.kind is Kind.R_BRACE:
                if len(modules) == 1:
                    self.raise_error("this brace closes nothing")
                self._leave_module(modules.pop())
            else:
                self.skip()
        if len(modules) > 1:
            self.raise_error("the text ends inside a module; a '}' is missing")

    def _enter_module(self) -> ModuleOp | None:
        module = ModuleOp([])
        module.location = self.location_at(self.pos)
        is_generic = self._consume_token().kind is Kind.STRING_LIT
        if is_generic:
            self.parse_op_args_list()
            self.parse_optional_properties_dict()
            self.parse_punctuation("(")
        else:
            self.parse_optional_symbol_name()
            if self.parse_optional_keyword("attributes"):
                module.attributes |= self.parse_optional_attr_dict()
        return module if self.parse_optional_punctuation("{") else None

    def _leave_module(self, module: ModuleOp) -> None:
        self._consume_token()
        if self.parse_optional_punctuation(")"):  # In the generic syntax the attributes come last.
            module.attributes |= self.parse_optional_attr_dict()

    def _alias(self) -> None:
        start = self.pos
        try:
            self.parse_alias()
        except (exceptions.ParseError, exceptions.VerifyException, ValueError):
            # It matters only if a signature uses it, and that will say so.
            self._resume_from(start)
            self._consume_token()

    def _function(self, module: ModuleOp) -> None:
        start, self._has_body = self.pos, False
        try:
            with self.reading(start):
                function = self.parse_operation()
                signature_of(function)
                check_function(function)
                check_constraints(function)
                name = reading.text(function, "sym_name")
            module.body.block.add_op(function)
            self.headers.append(Header(name, place(function), function, self._has_body))
        except ParseError as error:
            self._resume_from(start)
            self._consume_token()
            self.parse_optional_visibility_keyword()
            symbol, here = self.parse_optional_symbol_name(), self.location_at(start)
            where = f"{here.filename.data}:{here.line.data}:{here.column.data}"
            self.headers.append(Header(symbol.data if symbol else "?", where, None, error=error))

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        if self._current_token.kind is not Kind.L_BRACE:
            return None
        start = self.pos
        self.skip()
        self._has_body = bool(self.lexer.input.content[start : self.pos].strip("{} \n\t"))
        return Region()

    def _parse_attribute_entry(self) -> tuple[str, Attribute]:
        """An attribute of another dialect may be anything. All that is kept is its name."""
        start = self.pos
        try:
            return super()._parse_attribute_entry()
        except (exceptions.ParseError, exceptions.VerifyException, ValueError):
            self._resume_from(start)
            name = self.parse_optional_identifier_or_str_literal()
            if name is None or name in _NEEDED or name.startswith("rt."):
                raise
        depth = 0
        while depth or self._current_token.kind not in (Kind.COMMA, Kind.R_BRACE):
            if (kind := self._current_token.kind) is Kind.EOF:
                self.raise_error("this attribute never ends", start)
            depth += (kind is Kind.LESS) - (kind is Kind.GREATER and depth > 0)
            self.skip()
        return name, UnitAttr()
