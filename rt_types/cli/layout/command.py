"""The command. It imports the reports only when it runs."""

import json
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from rt_types.cli import options
from rt_types.errors import ArgumentError, ParseError
from rt_types.files import replacing

_SHOWN_BY_DEFAULT = 20
# A log that is truncated while it is open starts with zeros.
_LEADING_HOLE = re.compile(rb"\A\0{4,}")


def _parse_index(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.strip("()[] ").replace(",", " ").split()))
    except ValueError:
        raise click.BadParameter(f"expected integers such as 2,3, got {text!r}") from None


def _is_path_not_shape(subject: str) -> bool:
    """A path that does not exist is still a path, unless it could be a shape."""
    could_be_shape = re.search(r"[\[{(<]", subject) and not re.fullmatch(r"\S*\.\w+", subject)
    return subject == "-" or os.path.exists(subject) or not (could_be_shape or not subject.strip())


def _is_pasted_log(subject: str) -> bool:
    return bool(
        re.search(r" = |Shape: |xpected |not match |layout: |of memory |EXHAUSTED: ", subject)
    )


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
@click.argument("subject", metavar="SHAPE [LAYOUT]... | FILE", nargs=-1, required=True)
@click.option("--index", type=_parse_index, metavar="I,J,...", help="Show this element's offset.")
@click.option("--offset", type=int, metavar="N", help="Show the element at this offset.")
@click.option("--svg", type=click.Path(), metavar="FILE", help="Write the picture as SVG.")
@click.option(
    "--top",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Cut each list for a file at N entries.  [default: {_SHOWN_BY_DEFAULT}; all in JSON]",
)
@options.as_json
def layout(
    subject: tuple[str, ...],
    index: tuple[int, ...] | None,
    offset: int | None,
    svg: str | None,
    top: int | None,
    as_json: bool,
) -> None:
    """Explain an XLA shape, two layouts, a log or an HLO dump.

    A shape is explained and drawn, and two layouts of one are compared. A file shows what filled
    the memory, where XLA copies, which layouts disagree, and the shapes that waste the most.
    - is standard input.

    \b
      rt-types layout 'f32[3,5]{1,0:T(2,2)}' --svg tiles.svg
      rt-types layout 'bf16[8,300]{1,0:T(8,128)(2,1)}' --index 2,3
      rt-types layout 'f32[12,256]{1,0:T(128)}' '{1,0:T(8,128)}'
      rt-types layout oom.log
    """
    from rt_types.cli.layout import tables
    from rt_types.cli.layout.report import HEAD, of_pair, of_shape, read_pair, read_subject
    from rt_types.layout.render.svg import side_by_side, to_svg
    from rt_types.layout.xla.shapes import figures_of

    if svg == "-" and (as_json or index is not None or offset is not None):
        raise click.UsageError("'--svg -' takes standard output for itself; give --svg a file")
    if any(_is_path_not_shape(each) or _is_pasted_log(each) for each in subject):
        if len(subject) > 1:
            raise click.UsageError("give one file, or shapes in quotes; `cat` joins several files")
        if (index, offset, svg) != (None, None, None):
            raise click.UsageError("--index, --offset and --svg need one shape, not a file or log")
        _layout_of_log(subject[0], top or (None if as_json else _SHOWN_BY_DEFAULT), as_json)
        return
    show: Callable[[Any], None]
    if len(subject) == 1:
        shape = read_subject(subject[0])
        report = of_shape(shape, index, offset)
        show = partial(tables.show_shape, shape=shape)
        picture = partial(to_svg, str(shape), figures_of(shape))
    else:
        pair, roles = read_pair(subject), ("first", "second")
        report = HEAD | {"kind": "comparison"} | of_pair(pair, roles, index, offset)
        columns = zip(roles, (next(figures_of(each)) for each in pair), strict=True)
        show = tables.show_comparison
        picture = partial(side_by_side, f"{pair[0]} and {pair[1]}", columns)
    if svg is not None:
        _write_svg(svg, picture())
    if svg != "-":
        options.print_report(report, as_json, show)


def _layout_of_log(subject: str, limit: int | None, as_json: bool) -> None:
    from rt_types.cli.layout.log import of_log
    from rt_types.cli.layout.log_tables import show_log

    if _is_pasted_log(subject) and not os.path.exists(subject):
        report = of_log(subject, "<argument>", limit)
    else:
        report = of_log(_read_log(subject), {"-": "<stdin>"}.get(subject, subject), limit)
    options.print_report(report, as_json, show_log)


def _write_svg(name: str, text: str) -> None:
    if name == "-":
        click.echo(text, nl=False)
        return
    path = Path(name)
    if not path.name or path.is_dir():
        raise ArgumentError(f"cannot write {name!r}: it is a folder\nnote: name a file in it")
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode())
