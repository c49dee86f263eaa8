"""`rt-types layout`."""

import json
import os
import re
from pathlib import Path

import click

from rt_types.cli import options
from rt_types.cli.files import replacing
from rt_types.errors import ArgumentError, ParseError

_SHOWN_BY_DEFAULT = 20
_LEADING_HOLE = re.compile(
    rb"\A\0{4,}"
)  # A log that is truncated while it is open starts with one.


def _index(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.strip("()[] ").replace(",", " ").split()))
    except ValueError:
        raise click.BadParameter(f"expected integers such as 2,3, got {text!r}") from None


def _names_a_file(subject: str) -> bool:
    """A path that does not exist is still a path, unless it could be a shape."""
    could_be_shape = re.search(r"[\[{(<]", subject) and not re.fullmatch(r"\S*\.\w+", subject)
    return subject == "-" or os.path.exists(subject) or not (could_be_shape or not subject.strip())


def _is_pasted_log(subject: str) -> bool:
    return " = " in subject or "Shape: " in subject


def _read_log(name: str) -> str:
    """Unlike MLIR, a log may be of any size, and may hold bytes that are not text."""
    try:
        data = options.standard_input().read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise ParseError(
            f"cannot read {name}: {error.strerror}\n"
            "note: give a text file, or a shape in quotes, such as 'f32[3,5]{1,0:T(2,2)}'"
        ) from None
    data = _LEADING_HOLE.sub(b"", data)
    return data.decode(json.detect_encoding(data), errors="replace")


@click.command()
@click.argument("subject", metavar="SHAPE|FILE")
@click.option("--index", type=_index, metavar="I,J,...", help="Show this element's offset.")
@click.option("--offset", type=int, metavar="N", help="Show the element at this offset.")
@click.option("--svg", type=click.Path(), metavar="FILE", help="Write the picture as SVG.")
@click.option(
    "--top",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"List only the N worst shapes of a file.  [default: {_SHOWN_BY_DEFAULT}; all in JSON]",
)
@options.as_json
def layout(
    subject: str,
    index: tuple[int, ...] | None,
    offset: int | None,
    svg: str | None,
    top: int | None,
    as_json: bool,
) -> None:
    """Explain and draw an XLA shape's layout, or find the waste in a log.

    Give a shape; or an HLO dump or an out-of-memory log, whose shapes are ranked by the memory
    that they waste. - is standard input.

    \b
      rt-types layout 'f32[3,5]{1,0:T(2,2)}' --svg tiles.svg
      rt-types layout 'bf16[8,300]{1,0:T(8,128)(2,1)}' --index 2,3
      rt-types layout oom.log
    """
    from rt_types.cli.layout import log, tables
    from rt_types.cli.layout import report as layout_report

    if svg == "-" and (as_json or index is not None or offset is not None):
        raise click.UsageError("'--svg -' takes standard output for itself; give --svg a file")
    is_file = os.path.exists(subject) or (_names_a_file(subject) and not _is_pasted_log(subject))
    if is_file or _is_pasted_log(subject):
        if (index, offset, svg) != (None, None, None):
            raise click.UsageError("--index, --offset and --svg need one shape, not a file or log")
        name = {"-": "<stdin>"}.get(subject, subject) if is_file else "<argument>"
        limit = top or (None if as_json else _SHOWN_BY_DEFAULT)
        report = log.of_log(_read_log(subject) if is_file else subject, name, limit)
        options.print_json(report) if as_json else tables.show_log(report)
        return
    shape = layout_report.read_subject(subject)
    report = layout_report.of_shape(shape, index, offset)
    if svg is not None:
        from rt_types.layout.render.svg import to_svg
        from rt_types.layout.xla.shapes import figures_of

        _write(svg, to_svg(str(shape), figures_of(shape)))
    if as_json:
        options.print_json(report)
    elif svg != "-":
        tables.show_shape(report, shape)


def _write(name: str, text: str) -> None:
    if name == "-":
        click.echo(text, nl=False)
        return
    path = Path(name)
    if not path.name or path.is_dir():
        raise ArgumentError(f"cannot write {name!r}: it is a folder\nnote: name a file in it")
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode())
