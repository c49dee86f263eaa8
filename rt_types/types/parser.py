"""Reading types: xDSL's parser, with upstream's validity rules and our limits and errors."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from typing import Any, TypeVar, cast

from xdsl.context import Context
from xdsl.dialects.builtin import (
    Builtin,
    MemRefLayoutAttr,
    MemRefType,
    UnrankedMemRefType,
    UnregisteredAttr,
)
from xdsl.ir import Attribute, Dialect, TypeAttribute
from xdsl.ir.affine import AffineMap, AffineSet
from xdsl.parser import Parser, ParserState
from xdsl.utils import exceptions
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from rt_types.arguments import diagnosed, shown
from rt_types.errors import ArgumentError, Error, ParseError
from rt_types.foreign.dynamo import untraced
from rt_types.types.affine import read_map, read_set
from rt_types.types.foreign import ForeignLayoutAttr, verbatim
from rt_types.types.handles import ASYNC_TYPES, RT_TYPES
from rt_types.types.keywords import AddressSpaceAttr
from rt_types.types.layouts import LayoutAttr
from rt_types.types.lexer import STRING, Lexer
from rt_types.types.printer import mlir_text
from rt_types.types.validity import canonical, nested_validity_error, validity_error

MAX_TYPE_NESTING = 32
_EXCERPT_COLUMNS = 100
_WORD = re.compile(r"\s*([\w$.]+)")
_COMPOSITE = re.compile(r"(\bmemref|\btensor|!llvm\.\w+)<")
_ANGLE = re.compile(rf"{STRING}|->|[<>]")
_MAX_CACHED_TEXT = 4096
_PLAIN_TYPE = re.compile(r"(?:memref|tensor|vector)<[\w?*]++>|(?:[fi][0-9]++|index)(?![\w$.])")
_PLAIN_DICTIONARY = re.compile(r'\{(?:[\w #=,\[\]]|"\w*+")*+\}')

_T = TypeVar("_T")


class TypeParser(Parser):
    """Checks each type as it is read, so that an error has a source location."""

    keeps_unknown = False
    """Whether the types and attributes that the context lacks are read as text, or refused."""

    def __init__(self, context: Context, text: str, name: str) -> None:
        super().__init__(context, "", name)
        self._input = Input(text, name)
        self._nesting = self._deepest = 0
        self._known: dict[str, object] = {}

    @contextmanager
    def reading(self, start: int = 0) -> Iterator[None]:
        """Read from `start`, and turn whatever goes wrong into a `ParseError`."""
        try:
            lexer = Lexer(self._input)
            lexer.pos = start
            self._parser_state = ParserState(lexer)
            yield
        except exceptions.ParseError as error:
            raise ParseError(explain(cast(Span[str], error.span), error.msg)) from None
        except (Error, MemoryError):
            raise
        except RecursionError:
            message = "this is nested too deeply; split it into parts"
            raise ParseError(explain(self._current_token.span, message)) from None
        except Exception as error:  # xDSL raises many kinds of exception on bad text.
            message = str(error) or "the text before this point is malformed"
            raise ParseError(explain(self._current_token.span, message)) from error

    def parse_optional_type(self) -> TypeAttribute | None:
        return self.memoized(_PLAIN_TYPE, self._parse_optional_type)

    def _parse_optional_type(self) -> TypeAttribute | None:
        start = self.pos
        type = self.nested(super().parse_optional_type)
        if type is None:
            return None
        if not isinstance(type, TypeAttribute):
            self.raise_error(f"expected a type, got the attribute {type}", start)
        if reason := validity_error(type):
            self.raise_error(f"malformed type: {reason}", start)
        return cast(TypeAttribute, canonical(type))

    def parse_optional_attribute(self) -> Attribute | None:
        parse = partial(self.nested, super().parse_optional_attribute)
        return self.memoized(_PLAIN_DICTIONARY, parse)

    def memoized(self, pattern: re.Pattern[str], parse: Callable[[], _T]) -> _T:
        """A model has a few dozen types and lists of maps, and repeats each a hundred times."""
        found = None if self._nesting else pattern.match(self._input.content, self.pos)
        if found is None:
            return parse()
        if self._known.get(found[0]) is not None:
            self._resume_from(found.end())
        else:
            self._known[found[0]] = parse()
        return cast(_T, self._known[found[0]])

    def parse_affine_map(self) -> AffineMap:
        return read_map(self)

    def parse_affine_set(self) -> AffineSet:
        return read_set(self)

    def parse_ranked_shape(self) -> tuple[list[int], Attribute]:
        """Unlike xDSL's, this allows a space between the last `x` and the element type."""
        sizes = []
        while self._current_token.kind in (MLIRTokenKind.INTEGER_LIT, MLIRTokenKind.QUESTION):
            sizes.append(self.parse_shape_dimension())
            self.parse_shape_delimiter()
        return sizes, self.expect(self.parse_optional_type, "expected a size or an element type")

    def _parse_memref_attrs(self) -> MemRefType | UnrankedMemRefType:
        """Unlike xDSL's, this allows a layout of an unknown dialect."""
        shape, element = self.parse_shape()
        rest: list[Any] = []
        while len(rest) < (1 if shape is None else 2) and self.parse_optional_punctuation(","):
            rest.append(self.parse_attribute())
        if shape is None:
            return UnrankedMemRefType.from_type(element, *rest)
        if not rest or isinstance(rest[0], MemRefLayoutAttr):
            return MemRefType(element, shape, *rest)
        if len(rest) == 1:
            return MemRefType(element, shape, memory_space=rest[0])
        if not isinstance(rest[0], UnregisteredAttr):
            self.raise_error(f"expected a layout before the memory space, got {rest[0]}")
        return MemRefType(element, shape, ForeignLayoutAttr(rest[0]), rest[1])

    def _parse_extended_type_or_attribute(self, attr_or_dialect_name: str, is_type: bool) -> Any:
        name, has_body = attr_or_dialect_name, self._current_token.kind is MLIRTokenKind.LESS
        if is_type and name.startswith("llvm."):
            from rt_types.types import llvm  # Slow to import.

            if (kind := name.removeprefix("llvm.")) in llvm.KINDS:
                return llvm.parse_llvm_type(self, kind)
        if ("." in name or has_body) and self._keeps(name, is_type) and not self._knows(name):
            return verbatim(name, self._parse_dialect_symbol_body() if has_body else None, is_type)
        return super()._parse_extended_type_or_attribute(name, is_type)  # type: ignore[call-overload]

    def _keeps(self, name: str, is_type: bool) -> bool:
        return self.keeps_unknown

    def _knows(self, name: str) -> bool:
        if "." not in name and (word := _WORD.match(self._input.content, self.pos + 1)):
            name += f".{word[1]}"  # The other spelling is `!dialect<name>`.
        return "." in name and bool(
            self.ctx.get_optional_type(name) or self.ctx.get_optional_attr(name)
        )

    def nested(self, parse: Callable[[], _T]) -> _T:
        self._reach(self._nesting)
        self._nesting += 1
        try:
            return parse()
        finally:  # A caller may skip what cannot be read, and go on.
            self._nesting -= 1

    def _reach(self, depth: int) -> None:
        if depth > MAX_TYPE_NESTING:
            self.raise_error(f"types and attributes nest at most {MAX_TYPE_NESTING} deep")
        self._deepest = max(self._deepest, depth)


def explain(span: Span[str], message: str) -> str:
    """The location and the message, the source line with a caret, and then any notes."""
    source = span.input
    start = min(span.start, source.len)
    first = max(source.get_start_of_line(start), start - _EXCERPT_COLUMNS // 2)
    line = source.content[first : min(source.get_end_of_line(start), first + _EXCERPT_COLUMNS)]
    line = "".join(c if c.isprintable() else " " for c in line).rstrip()
    headline, *notes = respelled(message).split("\n")
    excerpt = [f"  {line}", f"  {' ' * (start - first)}^"] if line else []
    return "\n".join([f"{span.get_location()}: {headline}", *excerpt, *notes])


def respelled(message: str) -> str:
    """`message` with its types as upstream prints them. Those of verifiers have xDSL's spelling."""
    parts, end = [], 0
    while start := _COMPOSITE.search(message, end):
        depth, stop = 0, len(message)
        for bracket in _ANGLE.finditer(message, start.start()):
            depth += {"<": 1, ">": -1}.get(bracket[0], 0)
            if not depth:
                stop = bracket.end()
                break
        text = message[start.start() : stop]
        with suppress(ParseError):
            text = format_type(text) if not depth else text
        parts += [message[end : start.start()], text]
        end = stop
    return "".join([*parts, message[end:]])


def _llvm_attributes() -> Dialect:
    from xdsl.dialects.llvm import LLVM  # Slow to import.

    return Dialect("llvm", [], list(LLVM.attributes))


def new_type_context(dialects: Iterable[Dialect] = ()) -> Context:
    """A context with the types that have an ABI and those of `dialects`, and no dialect's ops."""
    ours: list[type[Attribute]] = [*ASYNC_TYPES, *RT_TYPES, LayoutAttr, AddressSpaceAttr]
    theirs = (attribute for dialect in dialects for attribute in dialect.attributes)
    context = Context()
    context.load_dialect(Builtin)
    for attribute in {a.name: a for a in (*theirs, *ours)}.values():
        if "." in attribute.name and not attribute.name.startswith(("builtin.", "llvm.")):
            context.load_attr_or_type(attribute)
    context.register_dialect("llvm", _llvm_attributes)
    return context


_type_context = cache(new_type_context)


@untraced
@diagnosed
def parse_type(
    text: str, allow_unregistered: bool = False, dialects: Iterable[Dialect] = ()
) -> TypeAttribute:
    """Read one MLIR type, such as `memref<?x4xf32>`. Raises `ParseError` if it is malformed.

    The types and attributes of the xDSL `dialects` are read too. With `allow_unregistered`, those
    of any other dialect are kept as text.
    """
    if not isinstance(text, str):
        raise ParseError(f"expected the text of a type, such as 'f32', got {type(text).__name__}")
    listed: list[Any] = list(dialects) if isinstance(dialects, Iterable) else [None]
    if not all(isinstance(dialect, Dialect) for dialect in listed):
        raise ArgumentError(f"dialects is a list of xDSL's Dialect objects, not {shown(dialects)}")
    if listed or len(text) > _MAX_CACHED_TEXT:
        context = new_type_context(listed)
        return _parse_type.__wrapped__(text, bool(allow_unregistered), context)
    return _parse_type(text, bool(allow_unregistered))


@lru_cache(maxsize=256)
def _parse_type(text: str, keeps_unknown: bool, context: Context | None = None) -> TypeAttribute:
    parser = TypeParser(context or _type_context(), text, "<type>")
    parser.keeps_unknown = keeps_unknown
    try:
        with parser.reading():
            return _last_type(parser)
    except ParseError as error:
        if keeps_unknown or "' is not registered" not in str(error):
            raise
        remedy = "give its dialect in dialects=, or pass allow_unregistered=True"
        raise ParseError(f"{error}\nnote: {remedy}") from None


def _last_type(parser: TypeParser) -> TypeAttribute:
    type = parser.expect(parser.parse_optional_type, "expected a type, such as memref<?x4xf32>")
    if parser._current_token.kind is not MLIRTokenKind.EOF:
        parser.raise_error(f"unexpected text after the type {mlir_text(type)}")
    return type


def parse_rule(text: str) -> tuple[TypeAttribute, TypeAttribute]:
    """The two sides of `TYPE=TYPE`, either of which may have `=` inside."""
    parser = TypeParser(_type_context(), text, "<map>")
    parser.keeps_unknown = True
    with parser.reading():
        source = parser.expect(parser.parse_optional_type, "expected TYPE=TYPE")
        parser.parse_punctuation("=", ", and then the type that it becomes")
        return source, _last_type(parser)


def as_type(type: Attribute | str) -> Attribute:
    """A valid type of any dialect, from its text or from an attribute."""
    if not isinstance(type, TypeAttribute):
        return parse_type(cast(str, type), allow_unregistered=True)
    if reason := nested_validity_error(type):
        raise ParseError(f"malformed type {mlir_text(type)}: {reason}")
    return canonical(type)


@untraced
def format_type(type: Attribute | str) -> str:
    """A type, or its text, exactly as `mlir-opt` prints it. Other dialects' text stays as it is."""
    return mlir_text(as_type(type))
