"""What the readers of dumps and logs share: the text without escapes, and the patterns of HLO.

Each reader looks for tokens and never for the start of a line, so a log's prefixes do not matter.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice, tee
from typing import NamedTuple

from rt_types.errors import Error
from rt_types.layout.xla.shapes import Shape, as_shape

BREAK = "\v"
"""Stands for a line break that was escaped, so that line numbers stay those of the file."""

# No part can run into the next shape, so that a failed match costs only its own text. A shape that
# is cut short still matches, and then fails to parse: it must not be read as one without a layout.
LAYOUT = r"\{(?:[\dA-Z,:()*+~\#@\ ]|d\b|(?<=\()[su]\d+(?=\)))*+\}?"
SHAPE = (
    rf"(?:pred|[a-z]{{1,6}}\d[a-z\d]{{0,14}})\[[\d,<=?\ ]*+(?:\](?:(?:sparse|invalid)?{LAYOUT})?)?"
)

_COLOUR = r"\[[0-9;]*[A-Za-z]"
_ESCAPES = re.compile(
    rf"""\\(?:(?<="[A-Za-z]:\\)(?P<path>[^"\n]*+)
    | \\*+(?:(?P<letter>[nrt"'])|u00(?P<code>[2-7][0-9a-fA-F])
      | (?P<colour>u001[bB]|x1[bB]|033){_COLOUR})?)""",
    re.VERBOSE,
)
_LETTERS = {"n": BREAK, "r": " ", "t": " "}
_OPERATOR = re.compile(r'op_name="([^"\n]*)')
_OPERATOR_TYPE = re.compile(r'op_type="([^"\n]*)')
_SOURCE = re.compile(r'source_file="([^"\n]+)"(?:\s+source_line=(\d{1,9}))?')


def plain_text(text: str) -> str:
    """Without colours, and without the escapes of JSON, Python or C, however often applied."""
    text = _ESCAPES.sub(_unescaped, re.sub(rf"\x1b{_COLOUR}", "", text))
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # As copied from a web page.
    # A lone carriage return redraws a progress bar, and ends a line only where nothing else does.
    return text if "\n" in text else text.replace("\r", "\n")


def _unescaped(match: re.Match[str]) -> str:
    if path := match["path"]:  # In "C:\new", nothing is a line break.
        return re.sub(r"\\+", r"\\", "\\" + path).rstrip("\\")
    if letter := match["letter"]:
        return _LETTERS.get(letter, letter)
    return chr(int(match["code"], 16)) if match["code"] else "" if match["colour"] else "\\"


def last_line(text: str) -> str:
    return text.rpartition("\n")[2].rpartition(BREAK)[2]


def tokens(pattern: re.Pattern[str], text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each match, and where the next one starts."""
    matches, following = tee(pattern.finditer(text))
    starts = (match.start() for match in islice(following, 1, None))
    return zip(matches, chain(starts, [len(text)]), strict=False)


class LineCounter:
    """The line numbers of offsets that never decrease."""

    def __init__(self, text: str) -> None:
        self._text, self._offset, self._line = text, 0, 1

    def at(self, offset: int) -> int:
        self._line += self._text.count("\n", self._offset, offset)
        self._offset = offset
        return self._line


@lru_cache(maxsize=4096)
def read_shape(text: str) -> Shape | None:
    """None for anything but a valid array shape."""
    try:
        return as_shape(text)
    except Error:
        return None


class Origin(NamedTuple):
    """Where in the user's program an instruction comes from."""

    operator: str | None = None
    source_file: str | None = None
    source_line: int | None = None


def read_origin(metadata: str) -> Origin:
    names = (match[1] for each in (_OPERATOR, _OPERATOR_TYPE) if (match := each.search(metadata)))
    operator = " ".join(next(filter(None, names), "").split()) or None
    if source := _SOURCE.search(metadata):
        return Origin(operator, source[1], int(source[2]) if source[2] else None)
    return Origin(operator)
