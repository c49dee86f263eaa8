"""The tokenizer for XLA's text, and its error messages."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeVar

from rt_types.errors import ArgumentError, ParseError
from rt_types.layout.checks import shown

T = TypeVar("T")

_TOKEN = re.compile(
    r"(?:[ \t\r\n]+|/\*.*?\*/|//[^\n]*)*+([A-Za-z_]\w*|-?\d+|<=|/\*|.|\Z)", re.ASCII | re.DOTALL
)
_INTEGER = re.compile(r"(-?)0*(\d+)", re.ASCII)
_INT64_DIGITS = 19
_CONTEXT = 60


class Cursor:
    """`token` is the next one, which begins at `start`; the one before it stopped at `end`."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise ParseError(f"expected text, got {type(text).__name__} {shown(text)}")
        self.text = text
        self.token, self.start, self.end = "", 0, 0
        self.advance()

    def advance(self) -> str:
        passed, self.end = self.token, self.start + len(self.token)
        self.token, self.start = self._after()
        return passed

    def peek(self) -> str:
        """The token after the next."""
        return self._after()[0]

    def _after(self) -> tuple[str, int]:
        match = _TOKEN.match(self.text, self.start + len(self.token))
        assert match is not None
        return match[1], match.start(1)

    def accept(self, token: str) -> bool:
        found = self.token == token
        if found:
            self.advance()
        return found

    def expect(self, token: str, wanted: str = "") -> None:
        if not self.accept(token):
            self.unexpected(wanted or f"'{token}'")

    def integer(self, wanted: str) -> int:
        if not (match := _INTEGER.fullmatch(self.token)):
            self.unexpected(wanted)
        if len(match[2]) > _INT64_DIGITS:
            self.fail(f"{shown(self.token)} does not fit in a signed 64-bit integer")
        self.advance()
        return int(match[1] + match[2])

    def separated(self, item: Callable[[], T], *closers: str) -> list[T]:
        """Items with commas between them, up to one of `closers`, which stays unread."""
        items = [] if self.token in closers else [item()]
        while self.accept(","):
            items.append(item())
        if self.token not in closers:
            self.unexpected(" or ".join(f"'{token}'" for token in (",", *closers)))
        return items

    @contextmanager
    def reporting_at(self, place: int) -> Iterator[None]:
        """Turn a constructor's `ArgumentError` into a `ParseError` at the offset `place`."""
        try:
            yield
        except ArgumentError as error:
            reason, _, note = str(error).partition("\nnote: ")
            self.fail(reason, note, place)

    def unexpected(self, wanted: str, note: str = "") -> NoReturn:
        special = {"": "the end of the text", "/*": "a comment that is never closed"}
        self.fail(f"expected {wanted}, got {special.get(self.token) or shown(self.token)}", note)

    def fail(self, reason: str, note: str = "", place: int | None = None) -> NoReturn:
        text, place = self.text, self.start if place is None else place
        line = text.count("\n", 0, place) + 1
        begin = text.rfind("\n", 0, place) + 1
        before = text[max(begin, place - _CONTEXT) : place]
        before = "..." + before if place - begin > _CONTEXT else before
        after = text[place : place + _CONTEXT + 1].partition("\n")[0]
        after = after[:_CONTEXT] + "..." if len(after) > _CONTEXT else after
        excerpt = "".join(letter if letter.isprintable() else " " for letter in before + after)
        lines = [f"{line}:{place - begin + 1}: {reason}", f"  {excerpt}", f"  {' ' * len(before)}^"]
        raise ParseError("\n".join([*lines, f"note: {note}"] if note else lines)) from None
