"""Finds the messages in a log which say that an array has one layout and should have another."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from rt_types.elements import XLA_ELEMENTS
from rt_types.errors import Error
from rt_types.layout.xla.log_text import BREAK, LAYOUT, SHAPE, LineCounter, last_line, read_shape
from rt_types.layout.xla.shapes import Shape
from rt_types.layout.xla.values import Layout

_REACH = 1000
"""The most characters that a message may have on either side of its complaint."""
_COMPLAINT = re.compile(
    r"xpected|ismatch|(?:not|n't) match|want |ncompatible|(?:Passed|jit) layout:"
)
_LINES = re.compile(rf"(?P<first>[^\n{BREAK}]*)(?:[\n{BREAK}][^\n{BREAK}]*){{0,2}}")
_INSTRUCTION = re.compile(r" = (?:\(|\w+\[)")
_TOKENS = re.compile(
    rf"""\b(?P<shape>(?:{SHAPE}|(?:bool|complex\d+)\[[\d,]*\]))
    | (?<![=\w])(?P<layout>(?=\{{\d+[,:]|\{{:|\{{0\}}){LAYOUT})
    | Layout\(major_to_minor=\((?P<order>[\d,\ ]*)\),\ _?tiling=(?P<tiles>None|[\d(),\ ]*\)),
      \ _?sub_byte_element_size_in_bits=(?P<bits>\d+)
    | \b(?P<role>(?i:expected|want|required|got|actual|passed)|jit|arg|XLA|Mosaic|MLIR)\b""",
    re.VERBOSE | re.ASCII,
)
_DTYPES = {(each.dtype_name or "").rstrip("_"): name for name, each in XLA_ELEMENTS.items()}


class Mismatch(NamedTuple):
    line: int
    shapes: tuple[Shape, Shape]
    roles: tuple[str, str]
    """The message's words for the two, such as `expected` and `got`."""


def find_mismatches(text: str) -> list[Mismatch]:
    """The distinct pairs of layouts in `plain_text`, each where it is first complained of."""
    found: dict[tuple[Shape, Shape], Mismatch] = {}
    lines, offset = LineCounter(text), 0
    while complaint := _COMPLAINT.search(text, offset):
        before = last_line(text[max(complaint.start() - _REACH, 0) : complaint.start()])
        after = _LINES.match(text, complaint.start(), complaint.start() + _REACH)
        assert after is not None
        offset = max(after.end("first"), complaint.end())
        first_line = before + after["first"]
        if "{" not in first_line and "Layout(" not in first_line:
            continue
        # JAX names the array a line earlier.
        start = complaint.start() - len(before)
        above = text[max(start - _REACH, 0) : start] if "Passed" in complaint[0] else ""
        message = _INSTRUCTION.split(before + after[0], maxsplit=1)[0]
        if pair := _pair(message, above):
            found.setdefault(pair[0], Mismatch(lines.at(complaint.start()), *pair))
    return list(found.values())


def _pair(message: str, above: str) -> tuple[tuple[Shape, Shape], tuple[str, str]] | None:
    """The first two layouts of one array, whether they are printed with its shape or apart."""
    sides: list[tuple[str, Shape | Layout]] = []
    arrays = [item for _, item in _items(above) if isinstance(item, Shape)][-1:]
    for role, item in _items(message):
        if role is not None:
            sides.append((role, item))
        if isinstance(item, Shape):
            arrays.append(item)
    if len(sides) < 2 or not arrays:
        return None
    (role, first), (other_role, second) = sides[:2]
    array = next((side for side in (first, second) if isinstance(side, Shape)), arrays[0])
    try:
        a, b = (
            side if isinstance(side, Shape) else Shape(array.element_type, array.dimensions, side)
            for side in (first, second)
        )
    except Error:
        return None
    if (a.element_type, a.dimensions) != (b.element_type, b.dimensions) or a.layout is b.layout:
        return None
    return (a, b), (role or "first", other_role or "second")


def _items(message: str) -> Iterator[tuple[str | None, Shape | Layout]]:
    """Each layout, alone or in its shape, after the last word that could name it.

    A shape that is printed without a layout has None for that word.
    """
    role = ""
    for match in _TOKENS.finditer(message):
        if word := match["role"]:
            role = word if word in ("XLA", "MLIR", "Mosaic") else word.lower()
        elif text := match["shape"]:
            name, _, rest = text.partition("[")
            if shape := read_shape(f"{_DTYPES.get(name, name)}[{rest}"):
                yield role if "{" in text else None, shape
                role = "" if "{" in text else role
        else:
            with suppress(Error, ValueError):
                yield role, Layout.parse(match["layout"]) if match["layout"] else _of_jax(match)
            role = ""


def _of_jax(match: re.Match[str]) -> Layout:
    order = _numbers(match["order"])[::-1]
    tiles = filter(None, map(_numbers, match["tiles"].split(")")))
    return Layout(order, tiles, element_size_in_bits=int(match["bits"]))


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", text)]
