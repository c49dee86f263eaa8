"""Tables for a notebook, as HTML without a style sheet. All that goes in is shown as text."""

from collections.abc import Sequence

MAX_ROWS, MAX_CHARACTERS = 200, 500


def table(caption: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Without rows, only the caption."""
    lines = [_row("th", columns), *(_row("td", row) for row in rows[:MAX_ROWS])]
    if len(rows) > MAX_ROWS:
        lines.append(_row("td", [f"and {len(rows) - MAX_ROWS:,} more"]))
    body = "\n".join(["<table>", *lines, "</table>"]) if rows else ""
    # A name may hold a `$`, which would start a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{_text(caption)}</b></p>{body}</div>\n'
    )


def _row(tag: str, cells: Sequence[object]) -> str:
    sides = ("right" if isinstance(cell, int) else "left" for cell in cells)
    written = (
        f'<{tag} style="text-align: {side}">{_text(cell)}</{tag}>'
        for side, cell in zip(sides, cells, strict=True)
    )
    return f"<tr>{''.join(written)}</tr>"


def _text(value: object) -> str:
    from html import escape  # Its table of entities is large, and few programs need it.

    text = str(value)
    return escape(printable(text[:MAX_CHARACTERS] + "..." * (len(text) > MAX_CHARACTERS)))


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
