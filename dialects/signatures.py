"""Reading only the signatures of a file, whatever dialects its bodies are in."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation, Region
from xdsl.parser import Parser
from xdsl.utils import exceptions
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from rt_types.dialects import reading
from rt_types.dialects.func import CHECKS, FuncOp, signature_of
from rt_types.dialects.parser import ModuleParser
from rt_types.dialects.places import place
from rt_types.dialects.source import Text, read_module
from rt_types.errors import ParseError
from rt_types.types.parser import new_type_context

_OPENING = (Kind.L_BRACE, Kind.L_PAREN, Kind.L_SQUARE)
_ALIASES = (Kind.HASH_IDENT, Kind.EXCLAMATION_IDENT)


@dataclass(frozen=True, slots=True)
class Header:
    """A function without its body, or why even that much could not be read."""

    name: str
    place: str
    function: Operation | None
    has_body: bool = False
    error: ParseError | None = None


def read_headers(text: Text) -> list[Header]:
    """Each `func.func` of the text, in order, nested modules included."""
    context = new_type_context()
    context.allow_unregistered = True
    context.load_op(FuncOp)
    scanner = _Scanner(context, text.content, text.name)
    with scanner.reading():
        scanner.scan()
    return scanner.headers


def require_headers(text: Text) -> list[Header]:
    headers = read_headers(text)
    if not headers:
        read_module(text)  # If it is not MLIR at all, this tells where.
        raise ParseError(f"{text.name} has no func.func\nnote: give a file of MLIR functions")
    return headers


class _Scanner(ModuleParser):
    """Parses aliases and function headers, enters modules, and passes over all else."""

    headers: list[Header]
    _has_body = False

    def scan(self) -> None:
        self.headers, open_modules = [], 0
        while (token := self._current_token).kind is not Kind.EOF:
            word = token.text.strip('"')
            if word == "func.func":
                self._function()
            elif word in ("module", "builtin.module"):
                open_modules += self._enter_module()
            elif token.kind in _ALIASES and not open_modules:
                self._alias()
            elif token.kind is Kind.R_BRACE and not open_modules:
                self.raise_error("this brace closes nothing")
            else:
                open_modules -= token.kind is Kind.R_BRACE
                self._skip()
        if open_modules:
            self.raise_error("the text ends inside a module; a '}' is missing")

    def _skip(self) -> None:
        if self._current_token.kind in _OPENING:
            self.skip_brackets()
        else:
            self._consume_token()

    def _enter_module(self) -> bool:
        is_generic = self._consume_token().kind is Kind.STRING_LIT
        if is_generic:
            self.parse_op_args_list()
            self.parse_optional_properties_dict()
            self.parse_punctuation("(")
        else:
            self.parse_optional_symbol_name()
            if self.parse_optional_keyword("attributes"):
                self._skip()
        return self.parse_optional_punctuation("{") is not None

    def _alias(self) -> None:
        start = self.pos
        try:
            self.parse_alias()
        except (exceptions.ParseError, exceptions.VerifyException, ValueError):
            # It matters only if a signature uses it, and that will say so.
            self._resume_from(start)
            self._consume_token()

    def _function(self) -> None:
        start, self._has_body = self.pos, False
        try:
            with self.reading(start):
                function = self.parse_operation()
                signature_of(function)
                CHECKS["func.func"](function)
                name = reading.text(function, "sym_name")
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
        self.skip_brackets()
        self._has_body = bool(self.lexer.input.content[start : self.pos].strip("{} \n\t"))
        return Region()

    def _parse_attribute_entry(self) -> tuple[str, Attribute]:
        """An attribute of another dialect may be anything, and bears on no ABI."""
        start = self.pos
        try:
            return super()._parse_attribute_entry()
        except (exceptions.ParseError, exceptions.VerifyException, ValueError):
            self._resume_from(start)
            name = self.parse_optional_identifier_or_str_literal()
            if name is None or name in ("function_type", "sym_name") or name.startswith("rt."):
                raise
        depth = 0
        while depth or self._current_token.kind not in (Kind.COMMA, Kind.R_BRACE):
            if (kind := self._current_token.kind) is Kind.EOF:
                self.raise_error("this attribute never ends", start)
            depth += (kind is Kind.LESS) - (kind is Kind.GREATER and depth > 0)
            self._skip()
        return name, UnitAttr()
