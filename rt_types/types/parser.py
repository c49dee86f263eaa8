"""Reading types: xDSL's parser, with upstream's validity rules and our limits and errors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import TypeVar, cast

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.ir import Attribute, Dialect, TypeAttribute
from xdsl.ir.affine import AffineMap, AffineSet
from xdsl.parser import Parser, ParserState
from xdsl.utils import exceptions
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from rt_types.errors import Error, ParseError
from rt_types.foreign.dynamo import untraced
from rt_types.types.affine import read_map, read_set
from rt_types.types.handles import ASYNC_TYPES, RT_TYPES
from rt_types.types.keywords import AddressSpaceAttr
from rt_types.types.layouts import LayoutAttr
from rt_types.types.lexer import Lexer
from rt_types.types.validity import canonical, nested_validity_error, validity_error

MAX_TYPE_NESTING = 32
_EXCERPT_COLUMNS = 100

_T = TypeVar("_T")


class TypeParser(Parser):
    """Checks each type as it is read, so that an error has a source location."""

    def __init__(self, context: Context, text: str, name: str) -> None:
        super().__init__(context, "", name)
        self._input = Input(text, name)
        self._nesting = self._deepest = 0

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
        start = self.pos
        type = self._nested(super().parse_optional_type)
        if type is None:
            return None
        if not isinstance(type, TypeAttribute):
            self.raise_error(f"expected a type, got the attribute {type}", start)
        if reason := validity_error(type):
            self.raise_error(f"malformed type: {reason}", start)
        return cast(TypeAttribute, canonical(type))

    def parse_optional_attribute(self) -> Attribute | None:
        return self._nested(super().parse_optional_attribute)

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

    def _nested(self, parse: Callable[[], _T]) -> _T:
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
    headline, *notes = message.split("\n")
    excerpt = [f"  {line}", f"  {' ' * (start - first)}^"] if line else []
    return "\n".join([f"{span.get_location()}: {headline}", *excerpt, *notes])


def _llvm_types() -> Dialect:
    from xdsl.dialects.llvm import LLVM  # Slow to import, and only `!llvm.ptr` needs it.

    return LLVM


def new_type_context() -> Context:
    """A context with the types that have an ABI, and no dialect's ops."""
    context = Context()
    context.load_dialect(Builtin)
    context.load_dialect(Dialect("async", [], ASYNC_TYPES))
    context.load_dialect(Dialect("rt", [], [*RT_TYPES, LayoutAttr]))
    context.load_dialect(Dialect("gpu", [], [AddressSpaceAttr]))
    context.register_dialect("llvm", _llvm_types)
    return context


_type_context = cache(new_type_context)


@untraced
def parse_type(text: str) -> TypeAttribute:
    """Read one MLIR type, such as `memref<?x4xf32>`. Raises `ParseError` if it is malformed."""
    if not isinstance(text, str):
        raise ParseError(f"expected the text of a type, such as 'f32', got {type(text).__name__}")
    return _parse_type(text)


@lru_cache(maxsize=256)
def _parse_type(text: str) -> TypeAttribute:
    parser = TypeParser(_type_context(), text, "<type>")
    with parser.reading():
        type = parser.expect(parser.parse_optional_type, "expected a type, such as memref<?x4xf32>")
        parser._parse_token(MLIRTokenKind.EOF, f"unexpected text after the type {type}")
    return type


def as_type(type: Attribute | str) -> Attribute:
    """A valid type, from its text or from an attribute."""
    if not isinstance(type, TypeAttribute):
        return parse_type(cast(str, type))
    if reason := nested_validity_error(type):
        raise ParseError(f"malformed type {type}: {reason}")
    return canonical(type)
