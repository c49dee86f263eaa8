"""xDSL's parser, extended to read what upstream prints and to record each op's location."""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NoReturn, TypeVar

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.dialects.builtin import DenseResourceAttr, FileLineColLoc, IntAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.utils import exceptions
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from rt_types.dialects.common.definitions import keep_as_attribute
from rt_types.dialects.supported import UnsupportedError, is_supported, known_remedy, remedy_for
from rt_types.dialects.syntax.blobs import Bytes
from rt_types.dialects.syntax.literals import DENSE_BODY, dense_attribute, pack_number
from rt_types.dialects.syntax.nesting import MAX_REGION_NESTING
from rt_types.dialects.syntax.resources import RESOURCES, entry_of
from rt_types.dialects.syntax.scripts import (
    NEXT_STATEMENT,
    OP_NAME,
    SCRIPT_START,
    ScriptOp,
    without_aliases,
)
from rt_types.dialects.syntax.sparse import sparse_attribute
from rt_types.dialects.syntax.text import Text
from rt_types.errors import ParseError
from rt_types.types.conversions import TORCH_SCALARS
from rt_types.types.foreign import verbatim
from rt_types.types.lexer import STRING
from rt_types.types.parser import TypeParser, explain

_A = TypeVar("_A", bound=Attribute)
_column = lru_cache(maxsize=256)(IntAttr)
"""Every op has a location, and most share their column."""

_MAX_ALIAS_GROWTH = 1 << 16
_DEBUG_INFORMATION = re.compile(r"#llvm\.di_")
_FLOAT_ARRAY = re.compile(r"<\s*(?=b?f[0-9]\w*\s*:[^>]*0x)")
_NUMBERED = re.compile(r"(_[0-9]+)+$")
_BRACKET = re.compile(rf"{STRING}|//[^\n]*|(?P<opening>[({{\[])|(?P<closing>[)}}\]])")
_OPENING = (MLIRTokenKind.L_BRACE, MLIRTokenKind.L_PAREN, MLIRTokenKind.L_SQUARE)


class ModuleParser(TypeParser):
    skips_scripts = True
    plugins: Collection[str] = ()
    """The names of users' dialects, whose own errors are the best that there are."""

    def __init__(self, context: Context, source: Text) -> None:
        text, name = source.content, source.name
        if source.is_bytecode:
            raise ParseError(f"{name} is MLIR bytecode\nnote: print it as text with mlir-opt first")
        super().__init__(context, text, name)
        self._file = StringAttr(name)
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._depth = self._expanded_length = 0
        self._alias_sizes: dict[str, tuple[int, int]] = {}
        self._blobs = source.blobs
        self._resources: dict[str, Attribute] | None = None
        self._first_uses: dict[str, Span[str]] = {}
        self._may_have_script = "transform." in text or "pdl.pattern" in text
        self._alias_texts: dict[str, str] = {}
        self._unread_aliases: dict[str, Exception] = {}

    def read(self) -> ModuleOp:
        """The whole text, as one module."""
        ops: list[Operation] = []
        with self.reading():
            while (kind := self._current_token.kind) is not MLIRTokenKind.EOF:
                if kind in (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT):
                    self.parse_alias()
                elif kind is MLIRTokenKind.FILE_METADATA_BEGIN:
                    self._parse_file_metadata_dictionary()
                else:
                    ops.append(self.expect(self.parse_optional_operation, "expected an operation"))
            for name in self.forward_ssa_references:
                self.raise_error(f"%{name} is not defined here", self._first_uses[name])
        module = ops[0] if len(ops) == 1 and isinstance(ops[0], ModuleOp) else ModuleOp(ops)
        if self._resources is not None:
            module.attributes[RESOURCES] = builtin.DictionaryAttr(self._resources)
        return module

    def _blob_in(self, start: int, end: int) -> Bytes | None:
        """The first that was cut out of this part of the text."""
        first = bisect_right(self._blobs, start, key=itemgetter(0))
        return next((data for offset, data in self._blobs[first : first + 1] if offset < end), None)

    def _parse_metadata_element(self, path: tuple[str, ...] = ()) -> None:
        """Of the metadata between `{-#` and `#-}`, only the builtin blobs affect the module."""
        name = self.expect(self.parse_optional_identifier_or_str_literal, "expected a name")
        self.parse_punctuation(":")
        if len(path) < 2:
            entry = partial(self._parse_metadata_element, (*path, name))
            self.parse_comma_separated_list(self.Delimiter.BRACES, entry)
        elif path == ("dialect_resources", "builtin"):
            start, end, literal = self.pos, self._current_token.span.end, self.parse_str_literal()
            self._resources = self._resources or {}
            try:
                self._resources[name] = entry_of(literal, self._blob_in(start, end))
            except ValueError as error:
                self.raise_error(str(error), start)
        else:
            self.parse_attribute()

    def parse_resource(self, type: Attribute | None) -> DenseResourceAttr:
        """What follows `dense_resource`. The type follows too, unless it is given."""
        with self.in_angle_brackets():
            name = self.expect(self.parse_optional_identifier_or_str_literal, "expected a name")
        type = type or self._parse_attribute_type()
        if not isinstance(type, builtin.ShapedType):
            self.raise_error(f"a resource has a shaped type, not {type}")
        self._resources = self._resources or {}
        return DenseResourceAttr.from_params(name, type)

    def _parse_builtin_dense_resource_attr(self) -> DenseResourceAttr:
        return self.parse_resource(None)

    def _register_ssa_definition(
        self, name: str, values: Sequence[SSAValue], span: Span[str]
    ) -> None:
        super()._register_ssa_definition(name, values, span)
        if _NUMBERED.search(name):
            # The printer numbers equal hints, which could collide with such a suffix.
            for value in values:
                value.name_hint = _NUMBERED.sub("", name) or None

    def _parse_block(self) -> Block:
        block = super()._parse_block()
        if re.search(r"[0-9]$", block.name_hint or ""):
            block.name_hint = None
        return block

    def parse_alias(self) -> None:
        """`#name = attribute` or `!name = type`."""
        name = self._consume_token()
        if name.text in self.attribute_aliases:
            self.raise_error(f"{name.text} is already defined; rename one of them", name.span)
        self.parse_punctuation("=", f" after {name.text}")
        if _DEBUG_INFORMATION.match(self._current_token.text):  # Only locations refer to it.
            self._consume_token()
            if self._current_token.kind is MLIRTokenKind.LESS:
                self._parse_dialect_symbol_body()
            self.attribute_aliases[name.text] = builtin.UnitAttr()
            return
        start, self._deepest, self._expanded_length = self.pos, 0, 0
        self._known.clear()  # An alias is measured as it is parsed.
        is_type = name.kind is MLIRTokenKind.EXCLAMATION_IDENT
        is_for_script = self.skips_scripts and self._may_have_script
        try:
            value = self.parse_type() if is_type else self.parse_attribute()
            self.attribute_aliases[name.text] = value
        except (exceptions.ParseError, UnsupportedError) as error:
            if not is_for_script:
                raise
            self._unread_aliases[name.text] = error  # It is raised if the program uses the alias.
        self._alias_sizes[name.text] = self._deepest, self.pos - start + self._expanded_length
        if is_for_script:
            end = None if name.text in self._unread_aliases else self.pos
            self._resume_from(start)
            self._alias_texts[name.text] = self._skip_statement(start, end)

    def parse_optional_script(self) -> ScriptOp | None:
        """An op of a `transform` script, as text."""
        if not (self.skips_scripts and self._may_have_script):
            return None
        if not SCRIPT_START.match(self._input.content, self.pos):
            return None
        start = self.pos
        for result, _ in self._parse_op_result_list():  # The printer may give out the same names.
            self._alias_texts[result.text] = f"%script.{result.text[1:].removeprefix('script.')}"
        return ScriptOp(properties={"text": StringAttr(self._skip_statement(start))})

    def _skip_statement(self, start: int, limit: int | None = None) -> str:
        """Skip an op or an alias's value, at most up to `limit`, and give the text from `start`."""
        content = self._input.content
        while True:
            end = self.skip()
            if NEXT_STATEMENT.match(content, self.pos) if limit is None else self.pos >= limit:
                break
        room = len(content) + _MAX_ALIAS_GROWTH
        return without_aliases(content[start:end], self._alias_texts, room)

    def _parse_extended_type_or_attribute(self, attr_or_dialect_name: str, is_type: bool) -> Any:
        """An alias counts toward the limits as its text would, since nested ones grow exponentially."""
        name = "#!"[is_type] + attr_or_dialect_name
        if name in self._unread_aliases:
            raise self._unread_aliases[name]
        if name.startswith("#llvm.") and not self.ctx.get_optional_attr(name[1:]):
            return self._parse_hint(name[1:])
        depth, length = self._alias_sizes.get(name, (0, 0))
        self._reach(self._nesting - 1 + depth)
        self._expanded_length += length
        if length > len(self._input) + _MAX_ALIAS_GROWTH:
            self.raise_error("written out, this alias is far longer than the file; simplify it")
        return super()._parse_extended_type_or_attribute(attr_or_dialect_name, is_type)

    def _keeps(self, name: str, is_type: bool) -> bool:
        """The types of torch-mlir that have a built-in conversion can always be read."""
        return self.keeps_unknown or (is_type and f"!{name}" in (*TORCH_SCALARS, "!torch.vtensor"))

    def _parse_hint(self, name: str) -> Attribute:
        """An attribute of `llvm` that affects no value, such as a TBAA tag. It is kept as text."""
        has_body = self._current_token.kind is MLIRTokenKind.LESS
        body = self._parse_dialect_symbol_body() if has_body else ""
        aliases = {
            alias: str(self.attribute_aliases[alias])
            for alias in re.findall(r"#[\w$.-]+", body)
            if alias in self.attribute_aliases
        }
        body = without_aliases(body, aliases, len(self._input) + _MAX_ALIAS_GROWTH)
        return verbatim(name, body or None, False)

    def location_at(self, position: int) -> FileLineColLoc:
        line = bisect_right(self._line_starts, position)
        column = position - self._line_starts[line - 1] + 1
        return FileLineColLoc(self._file, IntAttr(line), _column(column))

    def parse_operation(self) -> Operation:
        start = self.pos
        try:
            op = self.parse_optional_script() or super().parse_operation()
        except exceptions.VerifyException as error:  # By now the parser is past the invalid op.
            self._refuse_unsupported_op(start)
            self.raise_error(str(error), start)
        except (exceptions.ParseError, AssertionError, ValueError) as error:
            if not isinstance(error, UnsupportedError):
                self._refuse_unsupported_op(start)
            raise
        given, op.location = op.location, self.location_at(start)
        if not isinstance(given, builtin.UnknownLoc):
            both = builtin.ArrayAttr([op.location, given])
            op.location = builtin.FusedLoc(both, builtin.NoneAttr())
        if isinstance(op, IRDLOperation):
            _sort_properties(op)
        return op

    def _refuse_unsupported_op(self, start: int) -> None:
        """xDSL may know another version of a dialect that we do not compile, so its error misleads."""
        found = OP_NAME.match(self._input.content, start)
        if SCRIPT_START.match(self._input.content, start):
            return
        name = found["name"] if found else ""
        if found and not is_supported(name) and name.partition(".")[0] not in self.plugins:
            message = f"cannot read '{name}'\nnote: {remedy_for(name)}"
            self._unsupported(message, found.start("name"))

    def _name_start(self, name: str) -> int:
        """The offset of the name that has just been read."""
        start = self._input.content.rfind(name, 0, self.pos)
        return self.pos if start < 0 else start

    def _unsupported(self, message: str, start: int) -> NoReturn:
        raise UnsupportedError(explain(Span(start, start, self._input), message)) from None

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        if self._depth >= MAX_REGION_NESTING:
            limit = f"regions nest at most {MAX_REGION_NESTING} deep"
            self.raise_error(f"{limit}; move the inner ones into a function")
        self._depth += 1
        region = super().parse_optional_region(arguments)
        self._depth -= 1
        return region

    def parse_optional_argument(self, expect_type: bool = True) -> Any:
        """With debug information, even an induction variable has a location."""
        argument = super().parse_optional_argument(expect_type)
        if argument is not None and not expect_type:
            self.parse_optional_location()
        return argument

    def _parse_block_body(self, block: Block) -> None:
        super()._parse_block_body(block)
        if self._current_token.kind not in (MLIRTokenKind.R_BRACE, MLIRTokenKind.CARET_IDENT):
            self.raise_error("expected an operation, a block label or '}'")

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> SSAValue[Any]:
        if operand.operand_name not in self.ssa_values:
            self._first_uses.setdefault(operand.operand_name, operand.span)
        return super().resolve_operand(operand, type)

    def raise_error(self, msg: str, *span: Any, **named: Any) -> NoReturn:
        if formless := re.fullmatch(r"Operation (\S+) does not have a custom format.", msg):
            msg = f"cannot read '{formless[1]}'\nnote: {remedy_for(formless[1])}"
        elif unknown := re.fullmatch(r"'(.*)' is not registered", msg):
            remedy = "remove this type or attribute, lower its dialect first, or give a conversion"
            known = None if is_supported(unknown[1]) else known_remedy(unknown[1])
            self._unsupported(f"{msg}\nnote: {known or remedy}", self._name_start(unknown[1]))
        super().raise_error(msg, *span, **named)

    def _get_op_by_name(self, name: str) -> type[Operation]:
        stack = self._parser_state.dialect_stack
        return self.ctx.get_optional_op(name, dialect_stack=stack) or self._refuse_op(name)

    def _refuse_op(self, name: str) -> NoReturn:
        from difflib import get_close_matches  # Only an error needs it.

        known = [op.name for op in self.ctx.loaded_ops if is_supported(op.name)]
        known += [other.removeprefix("func.") for other in known if other.startswith("func.")]
        close = get_close_matches(name, known, n=1, cutoff=0.8)
        is_foreign = "." in name and not is_supported(name)
        is_misspelt = close and not known_remedy(name)
        if is_misspelt and is_foreign:  # Only its dialect may be misspelt.
            is_misspelt = close[0].partition(".")[2] == name.partition(".")[2]
        remedy = f"did you mean '{close[0]}'?" if is_misspelt else remedy_for(name)
        self._unsupported(f"unknown operation '{name}'\nnote: {remedy}", self._name_start(name))

    def parse_optional_location(self) -> builtin.LocationAttr | None:
        """A location that xDSL cannot hold, or an alias that comes later, is read as unknown."""
        if self._current_token.text != "loc":
            return None
        start = self.pos
        try:
            return super().parse_optional_location()
        except (exceptions.ParseError, UnsupportedError):
            self._resume_from(start + len("loc"))
            if self._current_token.kind is not MLIRTokenKind.L_PAREN:
                raise
            self.skip()
            return builtin.UnknownLoc()

    def skip(self) -> int:
        """Skip a token, or a bracket and all that it encloses, and return the end offset."""
        if self._current_token.kind not in _OPENING:
            return self._consume_token().span.end
        depth = 0
        for match in _BRACKET.finditer(self.lexer.input.content, self.pos):
            depth += bool(match["opening"]) - bool(match["closing"])
            if depth == 0:
                break
        else:
            self.raise_error("this bracket is never closed")
        self._resume_from(match.end())
        return match.end()

    def parse_dense_int_or_fp_elements_attr(
        self, type: Attribute | None
    ) -> builtin.DenseIntOrFPElementsAttr:
        return self._parse_literal(type, "dense", dense_attribute)

    def parse_optional_sparse(self, type: Attribute | None) -> Attribute | None:
        if self.parse_optional_keyword("sparse") is None:
            return None
        return self._parse_literal(
            type, "sparse", lambda body, type, _: sparse_attribute(body, type)
        )

    def _parse_optional_builtin_parametrized_attr(self) -> Attribute | None:
        sparse = self.parse_optional_sparse(None)
        return super()._parse_optional_builtin_parametrized_attr() if sparse is None else sparse

    def _parse_builtin_densearray_attr(self) -> builtin.DenseArrayBase | None:
        """Upstream prints some floats, such as infinity, as their bits, which xDSL cannot read here."""
        content = self.lexer.input.content
        if not _FLOAT_ARRAY.match(content, self.pos):
            return super()._parse_builtin_densearray_attr()
        self.parse_punctuation("<")
        type = self.parse_type()
        self.parse_punctuation(":")
        start = self.pos
        end = content.find(">", start)
        if end < 0 or not isinstance(type, builtin.AnyFloat):
            self.raise_error("expected array<TYPE: NUMBER, ...>")
        self._resume_from(end + 1)
        try:
            data = b"".join(pack_number(token, type) for token in content[start:end].split(","))
        except ValueError as error:
            self.raise_error(str(error), start)
        return builtin.DenseArrayBase(type, builtin.BytesAttr(data))

    def _parse_literal(
        self, type: Attribute | None, word: str, read: Callable[[str, Attribute, Bytes | None], _A]
    ) -> _A:
        """What follows `word`. The type follows too, unless it is given."""
        start = self.pos
        match = DENSE_BODY.match(self.lexer.input.content, start)
        if match is None:
            self.raise_error(f"expected <...> after '{word}'")
        self._resume_from(match.end())
        if type is None:
            type = self._parse_attribute_type()
        try:
            return read(match["body"], type, self._blob_in(start, match.end()))
        except ValueError as error:
            self.raise_error(str(error), start)


def _sort_properties(op: IRDLOperation) -> None:
    """Upstream reads an op's own properties from its attribute dictionary too."""
    known = op.get_irdl_definition().properties
    for name in [name for name in op.attributes if name in known]:
        op.properties[name] = op.attributes.pop(name)
    if op.dialect_name() == "llvm":  # Its ops have dozens of hints, of which xDSL knows a few.
        for name in [name for name in op.properties if name not in known]:
            keep_as_attribute(op, name)
