"""A one-pass scanner for the array shapes in an HLO dump or a log."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from rt_types.elements import find_xla_element
from rt_types.layout.xla.log_text import SHAPE, LineCounter, read_shape
from rt_types.layout.xla.shapes import Shape

MAX_LISTED = 10
"""How many lines and names are kept for each shape."""

_SHAPES = re.compile(rf"\b{SHAPE}", re.ASCII)
_OPCODE = re.compile(r" [a-z-]+\(")
_FLOAT = re.compile(r"f\d+e\d")
_BACKWARD_NAME = re.compile(r"[\w.-]+")
_BETWEEN_MEMBERS = re.compile(r"\)*, ?(?:/\*index=\d+\*/ ?)?\(*")
_LOOK_BACK = 200

_Item = TypeVar("_Item", int, str)


@dataclass(slots=True)
class Mentions:
    count: int = 0
    lines: list[int] = field(default_factory=list)
    names: list[str] = field(default_factory=list)

    def add(self, line: int, name: str | None) -> None:
        self.count += 1
        note(self.lines, line)
        if name:
            note(self.names, name)


class Findings(NamedTuple):
    shapes: dict[Shape, Mentions]
    of_unknown_type: dict[str, Mentions]
    """By their text."""
    malformed: Mentions


def find_shapes(text: str) -> Findings:
    """The array shapes in `plain_text`, in the order of mention. A tuple counts as its members."""
    found = Findings(defaultdict(Mentions), defaultdict(Mentions), Mentions())
    by_spelling: dict[str, Mentions] = {}
    lines, end, name = LineCounter(text), 0, None
    for match in _SHAPES.finditer(text):
        spelling = match[0]
        before = text[max(end, match.start() - _LOOK_BACK) : match.start()]
        end = match.end()
        if not _BETWEEN_MEMBERS.fullmatch(before):
            name = _assigned_name(before)
        if spelling not in by_spelling:
            if find_xla_element(spelling.partition("[")[0]):
                shape = read_shape(spelling)
                by_spelling[spelling] = found.shapes[shape] if shape else found.malformed
            elif _is_shape(match, before):
                by_spelling[spelling] = found.of_unknown_type[spelling]
            else:
                continue
        by_spelling[spelling].add(lines.at(match.start()), name)
    return found


def _is_shape(match: re.Match[str], before: str) -> bool:
    """Whether an unknown word with sizes is used as a shape: `x1[3]` in a traceback is not."""
    is_result = before.endswith(" = ") and _OPCODE.match(match.string, match.end())
    return bool(
        "]{" in match[0] or _FLOAT.match(match[0]) or is_result or before.endswith("Shape: ")
    )


def note(items: list[_Item], item: _Item) -> None:
    if len(items) < MAX_LISTED and item not in items:
        items.append(item)


def _assigned_name(before: str) -> str | None:
    """The name in `%name = ` or `name = (`, if the text ends so."""
    head, sign, tail = before.rpartition(" = ")
    name = _BACKWARD_NAME.match(head[::-1]) if sign and not tail.strip("( ") else None
    return name[0][::-1] if name else None
