"""The parser that finds each function's header in a file, whatever dialects the rest is in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from xdsl.dialects.builtin import BoolAttr, FunctionType, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation, Region
from xdsl.parser import Parser
from xdsl.utils import exceptions
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from rt_types.dialects import dlti
from rt_types.dialects.common import reading
from rt_types.dialects.common.places import place, position_of
from rt_types.dialects.func import FuncOp, check_function, parse_function, signature_of
from rt_types.dialects.rt.constraints import check_constraints
from rt_types.dialects.rt.ops import ExportOp
from rt_types.dialects.syntax.nesting import MAX_REGION_NESTING
from rt_types.dialects.syntax.parser import ModuleParser
from rt_types.dialects.syntax.text import Text
from rt_types.errors import ParseError
from rt_types.types.lexer import STRING
from rt_types.types.parser import new_type_context

_READABLE = (*reading.FUNCTIONS, "gpu.func", "llvm.func")
_ALIASES = (Kind.HASH_IDENT, Kind.EXCLAMATION_IDENT)
_NEEDED = ("function_type", "sym_name", "dlti.dl_spec")
_SYMBOL = rf"@(?:[\w$.-]++|{STRING})"
_UNPREFIXED = ("func", "entry")
"""Inside another op, the name of a function's dialect may be left out."""
# The start of any dialect's function: by the op's name, or by its named arguments.
_FUNCTION = re.compile(
    rf"""(?<![\w.])(?:(?:{"|".join(_UNPREFIXED)})\s++{_SYMBOL}\( | "?\w++\.(?:
          (?:\w++\.)*+(?:func|function|kernel|entry|subgraph)(?:"\s*\(|\s[\w\s]*+@)
        | [\w.]++[ \t][\w \t]*+{_SYMBOL}\(\s*%[\w$.-]++\s*:))""",
    re.VERBOSE,
)
_OP_NAME = re.compile(r"\w++\.[\w.]++")
_NAME = re.compile(rf"({_SYMBOL})")
_GENERIC_NAME = re.compile(rf"sym_name\s*=\s*({STRING})")
_MAX_HEAD_CHARACTERS = 4096
_CONTAINER = "rt.container"
"""Marks a module of the scanner's that stands for another op, and holds that op's name."""


@dataclass(frozen=True, slots=True)
class Header:
    """A function without its body, or why even that much could not be read."""

    name: str
    place: str
    function: Operation | None
    has_body: bool = False
    error: ParseError | None = None
    kind: str = "func.func"
    """The name of its op."""
    module: ModuleOp = field(default_factory=lambda: ModuleOp([]))

    @property
    def modules(self) -> list[Operation]:
        """Those around it, from the inside out, less one that is the whole file."""
        found: list[Operation] = [self.module]
        while outer := found[-1].parent_op():
            found.append(outer)
        *inner, root = found
        is_whole_file = inner and root.regions[0].block.first_op is root.regions[0].block.last_op
        return inner[:-1] if is_whole_file and _CONTAINER not in inner[-1].attributes else inner

    @property
    def scope(self) -> list[str]:
        """The names of its modules, from the outside in."""
        named = (module for module in reversed(self.modules) if reading.has(module, "sym_name"))
        return [reading.text(module, "sym_name") for module in named]

    @property
    def container(self) -> str | None:
        """The nearest op around it that is not `builtin.module`."""
        marked = (module for module in self.modules if _CONTAINER in module.attributes)
        return next((reading.text(module, _CONTAINER) for module in marked), None)

    @property
    def is_compiled(self) -> bool:
        """Whether it is a function that a library of ours would define or import."""
        return self.kind in reading.FUNCTIONS and self.container is None


class _AsyncFuncOp(FuncOp):
    """It is called as any function is, so its header is read as one."""

    name = "async.func"


class _GpuFuncOp(FuncOp):
    name = "gpu.func"

    @classmethod
    def parse(cls, parser: Any) -> Self:
        """Of its keywords, only the linkage, the calling convention and `kernel` affect a call."""
        words: list[str] = []

        def clauses() -> None:
            while (token := parser._current_token).kind is Kind.BARE_IDENT:
                if token.text in ("attributes", "loc", "module") or "." in token.text:
                    break
                words.append(parser._consume_token().text)
                if parser._current_token.kind is Kind.L_PAREN:
                    parser.skip()

        clauses()
        linkage = words[:1]
        op = parse_function(cls, parser, clauses)
        stated = {"linkage": linkage, "CConv": [word for word in words if word.endswith("cc")]}
        op.attributes |= {name: StringAttr(found[0]) for name, found in stated.items() if found}
        op.attributes |= {"gpu.kernel": UnitAttr()} if "kernel" in words else {}
        return op


class _LlvmFuncOp(_GpuFuncOp):
    name = "llvm.func"


class Scanner(ModuleParser):
    """Parses aliases and function headers, enters whatever holds functions, and skips all else.

    Each function is put in a module with the attributes of its original module, which affect its ABI.
    """

    keeps_unknown = skips_bodies = True

    def __init__(self, text: Text) -> None:
        context = new_type_context()
        context.load_dialect(dlti.DIALECT)
        for op in FuncOp, _AsyncFuncOp, _GpuFuncOp, _LlvmFuncOp, ExportOp:
            context.load_op(op)
        super().__init__(context, text)
        self.headers: list[Header] = []
        self.exported: set[str] = set()
        self._has_body = False

    def scan(self) -> None:
        modules, last_op = [ModuleOp([])], ("", 0)
        while (token := self._current_token).kind is not Kind.EOF:
            word, module = token.text.strip('"'), None
            is_op = _OP_NAME.fullmatch(word) is not None
            is_op |= word in _UNPREFIXED and _CONTAINER in modules[-1].attributes
            last_op = (word, self.pos) if is_op else last_op
            if self.parse_optional_script():
                continue
            if word in _READABLE or (is_op and _FUNCTION.match(self._input.content, self.pos)):
                self._function(word, modules[-1])
            elif word == "rt.export":
                self.exported.add(reading.text(self.parse_operation(), "function_ref"))
            elif word in ("module", "builtin.module", "gpu.module"):
                module = self._enter_module(word)
            elif token.kind in _ALIASES and len(modules) == 1:
                self._alias()
            elif token.kind is Kind.R_BRACE:
                if len(modules) == 1:
                    self.raise_error("this brace closes nothing")
                self._leave_module(modules.pop())
            else:
                module = self._enter_or_skip(*last_op)
            if module is not None:
                if len(modules) > MAX_REGION_NESTING:
                    self.raise_error(f"regions nest at most {MAX_REGION_NESTING} deep")
                modules[-1].body.block.add_op(module)
                modules.append(module)
        if len(modules) > 1:
            self.raise_error("the text ends inside a module; a '}' is missing")

    def _enter_module(self, kind: str) -> ModuleOp | None:
        module = ModuleOp([], {_CONTAINER: StringAttr(kind)} if kind == "gpu.module" else {})
        module.location = self.location_at(self.pos)
        is_generic = self._consume_token().kind is Kind.STRING_LIT
        if is_generic:
            self.parse_op_args_list()
            module.attributes |= self.parse_optional_properties_dict()
            self.parse_punctuation("(")
        else:
            if name := self.parse_optional_symbol_name():
                module.attributes["sym_name"] = name
            if self._current_token.kind is Kind.LESS:  # How a GPU module's binary is loaded.
                self._parse_dialect_symbol_body()
            if self._current_token.kind is Kind.L_SQUARE:
                module.attributes["targets"] = self.parse_attribute()
            if self.parse_optional_keyword("attributes"):
                module.attributes |= self.parse_optional_attr_dict()
        return module if self.parse_optional_punctuation("{") else None

    def _enter_or_skip(self, op_name: str, op_start: int) -> ModuleOp | None:
        """A region of an unknown op counts as a module, if it has a function."""
        kind, start, end = self._current_token.kind, self.pos, self.skip()
        if kind not in (Kind.L_BRACE, Kind.L_PAREN):
            return None
        if not _FUNCTION.search(self._input.content, start, end):
            return None
        self._resume_from(start + 1)
        if kind is Kind.L_PAREN:
            return None
        module = ModuleOp([], {_CONTAINER: StringAttr(op_name)})
        if name := self._name_in(op_start, start):
            module.attributes["sym_name"] = StringAttr(name)
        return module

    def _name_in(self, start: int, end: int) -> str | None:
        head = self._input.content[start : min(end, start + _MAX_HEAD_CHARACTERS)]
        found = (_GENERIC_NAME if head.startswith('"') else _NAME).search(head)
        return found and found[1].removeprefix("@").strip('"')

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

    def _function(self, kind: str, module: ModuleOp) -> None:
        start, self._has_body = self.pos, False
        try:
            with self.reading(start):
                if kind not in _READABLE:
                    self.raise_error(
                        f"only its own dialect knows how '{kind}' is called\n"
                        "note: lower it to a func.func, a gpu.func or an llvm.func first"
                    )
                function = self.parse_operation()
                _adopt_llvm_type(function)
                signature_of(function)
                check_function(function)
                check_constraints(function)
                name = reading.text(function, "sym_name")
            module.body.block.add_op(function)
            header = Header(name, place(function), function, self._has_body)
        except ParseError as error:
            self._resume_from(start)
            self._consume_token()
            where = position_of(self.location_at(start)) or ""
            header = Header(self._name_in(start, len(self._input)) or "?", where, None, error=error)
        self.headers.append(replace(header, kind=kind, module=module))

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        if self._current_token.kind is not Kind.L_BRACE:
            return None
        start = self.pos
        self.skip()
        self._has_body = bool(self.lexer.input.content[start : self.pos].strip("{} \n\t"))
        return Region()

    def _knows(self, name: str) -> bool:
        """xDSL lacks the calling conventions of kernels."""
        return name != "llvm.cconv" and super()._knows(name)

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


def _adopt_llvm_type(function: Operation) -> None:
    """In the generic syntax, an `llvm.func` has a type of its own dialect."""
    type: Any = function.properties.get("function_type")
    if type is not None and type.name == "llvm.func":
        outputs = [type.output] * (type.output.name != "llvm.void")
        function.properties["function_type"] = FunctionType.from_lists(type.inputs.data, outputs)
        if type.is_variadic:
            function.attributes["func.varargs"] = BoolAttr.from_bool(True)
