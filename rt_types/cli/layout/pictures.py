"""A shape's picture in the terminal."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from rt_types.layout.render.picture import Cell, Drawing, Panel, Room, drawings
from rt_types.layout.xla.shapes import Shape, figures_of

_COLOURS = ("blue", "yellow", "green", "magenta", "cyan", "red")
_MAX_WIDTH = 100
_MIN_HALF, _MAX_HALF = 36, 60
_ROWS, _COLUMNS = 12, 16


class _Glyphs(NamedTuple):
    padding: str
    more_across: str
    more_down: str
    upright: str
    level: str
    top: str
    middle: str
    bottom: str


_UNICODE = _Glyphs("·", "…", "⋮", "│", "─", "┌┬┐", "├┼┤", "└┴┘")
_ASCII = _Glyphs(".", "...", ":", "|", "-", "+++", "+++", "+++")


def draw(console: Console, shape: Shape) -> None:
    for drawing in _drawings(shape):
        title, lines = _fitted(console, drawing, min(console.width, _MAX_WIDTH))
        console.print()
        console.print(Text(title, "bold"))
        _print(console, lines)
    _legend(console, [shape])


def draw_pair(console: Console, shapes: Sequence[Shape], roles: Sequence[str]) -> None:
    """The first plane and the memory of each, side by side unless the terminal is too narrow."""
    panels = [_drawings(shape) for shape in shapes]
    half = min(console.width // 2, _MAX_HALF) - 1
    width = half if half >= _MIN_HALF else console.width
    for which in (0, -1) if all(panels) else ():
        blocks = []
        for role, drawn in zip(roles, panels, strict=True):
            title, lines = _fitted(console, drawn[which], width)
            blocks.append((Text(f"[{role}] {title}", "bold").wrap(console, width), lines))
        if width != half:
            _print(console, [line for title, lines in blocks for line in (Text(), *title, *lines)])
            continue
        console.print()
        for left, right in zip(*blocks, strict=True):
            pairs = zip_longest(left, right, fillvalue=Text())
            _print(console, (Text.assemble(a, " " * (half + 2 - len(a)), b) for a, b in pairs))
    _legend(console, shapes if all(panels) else [])


def _glyphs(console: Console) -> _Glyphs:
    return _ASCII if console.options.ascii_only else _UNICODE


def _drawings(shape: Shape) -> list[Drawing]:
    [(_, _, array)] = figures_of(shape)
    return drawings(array) if array else []


def _fitted(console: Console, drawing: Drawing, width: int) -> tuple[str, list[Text]]:
    for columns in range(_COLUMNS, 0, -1):
        panel = drawing(Room(_ROWS, columns))
        lines = list(_lines(panel, _glyphs(console)))
        if max(map(len, lines)) <= width:
            break
    return panel.title, lines


def _print(console: Console, lines: Iterable[Text]) -> None:
    for line in lines:
        line.rstrip()
        console.print(line, soft_wrap=True)


def _legend(console: Console, shapes: Sequence[Shape]) -> None:
    if any(_drawings(shape) and shape.num_slots > shape.num_elements for shape in shapes):
        console.print(Text(f"  {_glyphs(console).padding} is padding", "dim"))


def _are_apart(first: Sequence[Cell | None], second: Sequence[Cell | None]) -> bool:
    """Characters can only show a border that runs the whole way."""
    pairs = [(a, b) for a, b in zip(first, second, strict=True) if a and b]
    return bool(pairs) and all(a.group != b.group for a, b in pairs)


def _lines(panel: Panel, glyphs: _Glyphs) -> Iterator[Text]:
    columns = list(zip(*panel.cells, strict=True))
    texts = [cell.text for column in columns for cell in column if cell]
    widest = max(len(text or "") for text in (*texts, *panel.column_labels, "."))
    widths = [len(glyphs.more_across) if x is None else widest for x in panel.column_labels]
    margin = 2 + max(len(label or "") for label in panel.row_labels)
    bars = [_are_apart(*pair) for pair in pairwise(columns)]
    rules = [_are_apart(*pair) for pair in pairwise(panel.cells)]
    if len(rules) > 2 and not any(map(_share_a_group, pairwise(panel.cells))):
        rules = [False] * len(rules)  # A rule under every row would say nothing.

    def line(label: str, parts: Sequence[Text], corners: str, fill: str = " ") -> Text:
        left, bar, right = tuple(corners)
        text = Text.assemble((f"{label:>{margin}} {left}{fill}", "dim"))
        ends = [fill + bar + fill if has_bar else fill for has_bar in bars] + [fill + right]
        for part, width, end in zip(parts, widths, ends, strict=True):
            text += Text.assemble((fill * (width - len(part)), "dim"), part, (end, "dim"))
        return text

    def rule(corners: str) -> Text:
        return line("", [Text()] * len(widths), corners, glyphs.level)

    if any(panel.column_labels):
        yield line("", [Text(label or "", "dim") for label in panel.column_labels], "   ")
    yield rule(glyphs.top)
    for label, row, has_rule in zip(panel.row_labels, panel.cells, [*rules, False], strict=True):
        parts = [
            _part(cell, label, across, glyphs)
            for cell, across in zip(row, panel.column_labels, strict=True)
        ]
        yield line(label or "", parts, glyphs.upright * 3)
        if has_rule:
            yield rule(glyphs.middle)
    yield rule(glyphs.bottom)


def _share_a_group(rows: tuple[Sequence[Cell | None], Sequence[Cell | None]]) -> bool:
    return any(a and b and a.group == b.group for a, b in zip(*rows, strict=True))


def _part(cell: Cell | None, row: str | None, column: str | None, glyphs: _Glyphs) -> Text:
    if cell is None:
        marks = {(True, False): glyphs.more_down, (False, True): glyphs.more_across}
        return Text(marks.get((row is None, column is None), ""), "dim")
    if cell.text is None:
        return Text(glyphs.padding, "dim")
    return Text(cell.text, _COLOURS[cell.tile % len(_COLOURS)])
