"""A one-pass scanner for the array shapes in an HLO dump or a log."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from rt_types.elements import find_xla_element
from rt_types.errors import Error
from rt_types.layout.xla.shapes import Shape, as_shape

MAX_LISTED = 10
"""How many lines and names are kept for each shape."""

_COLOURS = re.compile(r"(?:\x1b|\\u001[bB]|\\x1[bB]|\\033)\[[0-9;]*[A-Za-z]")
_ESCAPES = re.compile(r"\\(?:[nrt]|u00([2-7][0-9a-fA-F]))")

# No part can run into the next shape, so that a failed match costs only its own text. A shape that
# is cut short still matches, and then fails to parse: it must not be read as one without a layout.
_TOKENS = re.compile(
    r"""\b(?:
      (?P<shape>(?P<type>pred|[sufc]\d{1,3}(?:e\d\w{2,10})?|bf16)
        \[[\d,<=?\ ]*+(?:\](?:(?:sparse|invalid)?\{[\dA-Z,:()*+~\ ]*+\}?)?)?)
    | (?P<key>Size|Unpadded\ size):\ *(?P<number>\d{1,18}(?:\.\d{1,9})?)\ ?(?P<unit>[BKMGTP])
    | XLA\ label:\ %?(?P<label>[\w.-]{1,200})\ =\ (?=[a-z-]+\()
    )""",
    re.VERBOSE | re.ASCII,
)
_BACKWARD_NAME = re.compile(r"[\w.-]+")
_BETWEEN_MEMBERS = re.compile(r"\)*, ?(?:/\*index=\d+\*/ ?)?\(*")
_LOOK_BACK = 200

_Item = TypeVar("_Item", int, str)


class Logged(NamedTuple):
    """What an out-of-memory report says of an allocation, in its rounded figures."""

    size_bytes: int
    unpadded_bytes: int


@dataclass(slots=True)
class Occurrences:
    shape: Shape
    count: int = 0
    lines: list[int] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    logged: Logged | None = None


@dataclass(slots=True)
class Findings:
    shapes: dict[str, Occurrences] = field(default_factory=dict)
    num_malformed: int = 0
    malformed_lines: list[int] = field(default_factory=list)


def find_shapes(text: str) -> Findings:
    """Each distinct array shape, in the order of first mention. A tuple counts as its members."""
    text = _ESCAPES.sub(_unescape, _COLOURS.sub("", text))
    # A lone carriage return redraws a progress bar, and ends a line only where nothing else does.
    return _Scanner(text if "\n" in text else text.replace("\r", "\n")).scan()


def _unescape(match: re.Match[str]) -> str:
    """A log inside a JSON string keeps its line numbers, which are those of the file."""
    return chr(int(match[1], 16)) if match[1] else " "


def _note(items: list[_Item], item: _Item) -> None:
    if len(items) < MAX_LISTED and item not in items:
        items.append(item)


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._found = Findings()
        self._by_spelling: dict[str, Occurrences | None] = {}
        self._line, self._end = 1, 0
        self._name: str | None = None
        # The allocation that a report is describing: its size comes first, and then its shape.
        self._size: int | None = None
        self._allocation: Occurrences | None = None

    def scan(self) -> Findings:
        for match in _TOKENS.finditer(self._text):
            self._line += self._text.count("\n", self._end, match.start())
            if match["shape"]:
                self._shape(match)
            elif match["key"]:
                self._figure(match)
            elif self._allocation:
                _note(self._allocation.names, match["label"])
            self._end = match.end()
        return self._found

    def _shape(self, match: re.Match[str]) -> None:
        spelling = match["shape"]
        if spelling not in self._by_spelling:
            if not find_xla_element(match["type"]):
                return
            self._by_spelling[spelling] = self._read(spelling)
        before = self._text[max(self._end, match.start() - _LOOK_BACK) : match.start()]
        if not _BETWEEN_MEMBERS.fullmatch(before):
            self._name = _assigned_name(before)
        seen = self._by_spelling[spelling]
        if before.endswith("Shape: "):
            self._allocation = seen
        if seen is None:
            self._found.num_malformed += 1
            _note(self._found.malformed_lines, self._line)
            return
        seen.count += 1
        _note(seen.lines, self._line)
        if self._name:
            _note(seen.names, self._name)

    def _read(self, spelling: str) -> Occurrences | None:
        try:
            shape = as_shape(spelling)
        except Error:
            return None
        return self._found.shapes.setdefault(str(shape), Occurrences(shape))

    def _figure(self, match: re.Match[str]) -> None:
        size = round(float(match["number"]) * 1024 ** "BKMGTP".index(match["unit"]))
        if match["key"] == "Size":
            self._size, self._allocation = size, None
        elif self._allocation and self._size is not None:
            logged = Logged(self._size, size)
            self._allocation.logged = max(logged, self._allocation.logged or logged)
            self._size = None


def _assigned_name(before: str) -> str | None:
    """The name in `%name = ` or `name = (`, if the text ends so."""
    head, sign, tail = before.rpartition(" = ")
    name = _BACKWARD_NAME.match(head[::-1]) if sign and not tail.strip("( ") else None
    return name[0][::-1] if name else None
