"""A shape's picture as SVG.

It has no style sheet and no ids, which would leak into a page that holds several, and it brings
its own background, so it reads the same on light and dark pages.
"""

from collections.abc import Iterable, Iterator
from html import escape
from itertools import accumulate, islice
from math import prod

from rt_types.layout.algebra.tiling import ceil_div
from rt_types.layout.checks import INT64_MAX
from rt_types.layout.render.picture import Array, Cell, Drawing, Figure, Panel, Room, drawings

MAX_MEMBERS = 4
_MAX_PREVIEW_TEXT = 1000

_FILLS = ("#cfe3fb", "#fde3c3", "#cdeed6", "#f9d3dc", "#e0d8f8", "#faf1b5", "#c6edee")
_INK, _FAINT, _PADDING, _HATCH = "#1f2937", "#5f6b7a", "#f1f2f4", "#c9ced6"
_FONT = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
_MARGIN, _ROW, _GAP = 20, 26, 22
_MAX_WIDTH, _MAX_CELLS = 860, 16
_SIZE = 12
_ADVANCE = 0.61
"""The width of a character, as a part of the font's size."""


def to_svg(title: str, leaves: Iterable[Figure]) -> str:
    """A tuple shows its first few members. A leaf without slots has only its heading."""
    return _document(title, [_page(title, leaves)])


def side_by_side(title: str, columns: Iterable[tuple[str, Figure]]) -> str:
    """Arrays beside each other, each after the word that names it."""
    pages = (_page(title, [((), f"{role}: {text}", array)]) for role, (_, text, array) in columns)
    return _document(title, pages)


def _page(title: str, leaves: Iterable[Figure]) -> "_Page":
    page, figures = _Page(), list(islice(leaves, MAX_MEMBERS + 1))
    if not figures or figures[0][0]:  # It is a tuple.
        page.line(_shortened(title), 15, _INK, is_bold=True)
    for path, text, array in figures[:MAX_MEMBERS]:
        prefix = f"{{{','.join(map(str, path))}}} " if path else ""
        page.line(_shortened(prefix + text), 15, _INK, is_bold=True)
        if array is None:
            page.line("No element has a fixed offset to draw.", _SIZE, _FAINT)
            continue
        page.line(_summary(array), _SIZE, _FAINT)
        for drawing in drawings(array):
            page.panel(_fitted(drawing))
    if len(figures) > MAX_MEMBERS:
        page.line("The other members are left out.", _SIZE, _FAINT)
    return page


def preview(title: str, leaves: Iterable[Figure]) -> str | None:
    """For a notebook, which shows the text instead if the shape is too long or too large."""
    if len(title) > _MAX_PREVIEW_TEXT:
        return None
    figures = list(leaves)
    is_huge = any(array and array.num_slots > INT64_MAX for _, _, array in figures)
    return None if is_huge else to_svg(title, figures)


def _shortened(heading: str) -> str:
    return heading if len(heading) <= 90 else heading[:87] + "..."


def _fitted(drawing: Drawing) -> Panel:
    for columns in range(_MAX_CELLS, 0, -1):
        panel = drawing(Room(_MAX_CELLS, columns))
        if _edges(panel)[-1] <= _MAX_WIDTH:
            break
    return panel


def _summary(array: Array) -> str:
    count, size_bytes = array.num_slots, ceil_div(array.num_slots * array.slot_bits, 8)
    padding = count - prod(array.sizes)
    slots = f"{count:,} slot{'s' * (count != 1)}"
    size = f"{size_bytes:,} byte{'s' * (size_bytes != 1)}"
    waste = f"{padding:,} of padding (hatched)" if padding else "no padding"
    return f"{size} in {slots}, {waste}"


def _width(text: str, size: int = _SIZE) -> int:
    return round(len(text) * size * _ADVANCE)


def _edges(panel: Panel) -> list[int]:
    """Where each column starts, and where the last one ends."""
    texts = [cell.text for row in panel.cells for cell in row if cell]
    width = max(max(_width(text or "") for text in (*texts, *panel.column_labels)) + 14, 34)
    left = _MARGIN + max(_width(label or "") for label in panel.row_labels) + 8
    widths = (_GAP if label is None else width for label in panel.column_labels)
    return list(accumulate(widths, initial=left))


def _text(x: float, y: float, text: str, fill: str = _INK, extra: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" fill="{fill}"{extra}>{escape(text)}</text>'


def _cell(cell: Cell, x: int, y: int, width: int) -> Iterator[str]:
    fill = _PADDING if cell.text is None else _FILLS[cell.tile % len(_FILLS)]
    yield f'<rect x="{x}" y="{y}" width="{width}" height="{_ROW}" fill="{fill}" stroke="#fff"/>'
    if cell.text is not None:
        yield _text(x + width / 2, y + 17, cell.text)
        return
    strokes = []
    for reach in range(9, width + _ROW, 9):
        start, end = max(reach - _ROW, 0), min(reach, width)
        strokes.append(f"M{x + start} {y + reach - start}l{end - start} {start - end}")
    yield f'<path d="{"".join(strokes)}" stroke="{_HATCH}"/>'


def _borders(panel: Panel, xs: list[int], ys: list[int]) -> Iterator[str]:
    """The outline, and the lines between groups. A side that faces an ellipsis stays open."""
    groups = {
        (r, c): cell.group
        for r, row in enumerate(panel.cells)
        for c, cell in enumerate(row)
        if cell
    }
    open_rows = {r for r, label in enumerate(panel.row_labels) if label is None}
    open_columns = {c for c, label in enumerate(panel.column_labels) if label is None}
    for (r, c), group in groups.items():
        for far in (0, 1):
            row, column = r + 2 * far - 1, c + 2 * far - 1
            if row not in open_rows and groups.get((row, c)) != group:
                yield f"M{xs[c]} {ys[r + far]}H{xs[c + 1]}"
            if column not in open_columns and groups.get((r, column)) != group:
                yield f"M{xs[c + far]} {ys[r]}V{ys[r + 1]}"


class _Page:
    """Lines and panels, one below the other."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.right, self.bottom = 0, _MARGIN - 8

    def line(self, text: str, size: int, fill: str, is_bold: bool = False) -> None:
        self.bottom += size + (12 if is_bold and self.parts else 8)
        style = f' font-size="{size}" text-anchor="start"' + ' font-weight="bold"' * is_bold
        self.parts.append(_text(_MARGIN, self.bottom, text, fill, style))
        self.right = max(self.right, _MARGIN + _width(text, size))

    def panel(self, panel: Panel) -> None:
        self.bottom += 6
        self.line(panel.title, _SIZE, _INK, is_bold=True)
        xs, top = _edges(panel), self.bottom + (28 if any(panel.column_labels) else 12)
        heights = (_GAP if label is None else _ROW for label in panel.row_labels)
        ys = list(accumulate(heights, initial=top))
        for c, label in enumerate(panel.column_labels):
            if label:
                self.parts.append(_text((xs[c] + xs[c + 1]) / 2, top - 7, label, _FAINT))
        for r, (label, row) in enumerate(zip(panel.row_labels, panel.cells, strict=True)):
            if label:
                self.parts.append(_text(xs[0] - 8, ys[r] + 17, label, _FAINT, ' text-anchor="end"'))
            for c, cell in enumerate(row):
                if cell:
                    self.parts += _cell(cell, xs[c], ys[r], xs[c + 1] - xs[c])
                elif (label is None) != (panel.column_labels[c] is None):
                    self._ellipsis((xs[c] + xs[c + 1]) / 2, (ys[r] + ys[r + 1]) / 2, label is None)
        outline = "".join(dict.fromkeys(_borders(panel, xs, ys)))
        self.parts.append(
            f'<path d="{outline}" stroke="{_INK}" stroke-width="1.5" stroke-linecap="square"/>'
        )
        self.right, self.bottom = max(self.right, xs[-1]), ys[-1]

    def _ellipsis(self, x: float, y: float, is_upright: bool) -> None:
        start, step = (f"{x:g} {y - 4:g}", "0 4") if is_upright else (f"{x - 4:g} {y:g}", "4 0")
        self.parts.append(
            f'<path d="M{start}h.01m{step}h.01m{step}h.01" stroke="{_FAINT}" stroke-width="2" '
            'stroke-linecap="round"/>'
        )


def _document(title: str, pages: Iterable[_Page]) -> str:
    """The pages stand from left to right."""
    parts: list[str] = []
    width = height = 0
    for page in pages:
        moved = [f'<g transform="translate({width})">', *page.parts, "</g>"]
        parts += moved if width else page.parts
        width, height = width + page.right + _MARGIN, max(height, page.bottom + _MARGIN)
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" font-family="{_FONT}" font-size="{_SIZE}" '
        'text-anchor="middle">',
        f"<title>{escape(title)}</title>",
        f'<rect x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="8" fill="#fff" '
        f'stroke="{_HATCH}"/>',
        *parts,
        "</svg>\n",
    ])  # fmt: skip
