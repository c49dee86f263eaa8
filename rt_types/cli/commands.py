"""The commands. Each imports what it needs only when it runs, which keeps `--help` quick."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from rt_types.cli import options
from rt_types.cli.abi import commands as abi
from rt_types.cli.run.command import run
from rt_types.cli.terminal import counted, printable, progress
from rt_types.errors import ArgumentError, ParseError
from rt_types.files import replacing

_SHOWN_BY_DEFAULT = 20
# A log that is truncated while it is open starts with zeros.
_LEADING_HOLE = re.compile(rb"\A\0{4,}")


@click.command()
@click.option("--clear", is_flag=True, help="Remove every entry first.")
def cache(clear: bool) -> None:
    """Show the cache of compiled code, or clear it.

    RT_TYPES_CACHE_DIR moves it, and RT_TYPES_CACHE=0 turns it off.
    """
    from rt_types.compiler import cache as disk

    for path, _ in disk.entries() if clear else ():
        path.unlink(missing_ok=True)
    sizes, unused = [status.st_size for _, status in disk.entries()], disk.why_unused()
    click.echo(printable(str(disk.folder())))
    size, limit = sum(sizes) / 2**20, disk.MAX_BYTES >> 20
    click.echo(f"{counted(len(sizes), 'file')}, with {size:.1f} MiB of at most {limit}")
    if unused:
        click.echo(f"It is not used: {unused}.")


@click.command()
@click.argument("file")
@click.option(
    "--exported",
    is_flag=True,
    help="As build compiles it: a public function's tensors are row-major unless constrained.",
)
@options.rules
@options.as_json
def explain(file: str, exported: bool, rules: tuple[str, ...], as_json: bool) -> None:
    """Show each tensor's layout, and what forces each copy.

    The layouts are those that rt.compile chooses. No handler is needed; - is standard input.

    \b
      rt-types explain model.mlir
      rt-types explain model.mlir --exported --json
    """
    from rt_types.cli.explain.report import explanation
    from rt_types.cli.explain.tables import show

    text = options.read_file(file)
    with progress(text.name):
        report = explanation(text, exported, rules)
    options.print_report(report, as_json, show)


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
    from rt_types.cli.layout import report as layout_report
    from rt_types.cli.layout import tables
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
        shape = layout_report.read_subject(subject[0])
        report = layout_report.of_shape(shape, index, offset)
        show, picture = (
            partial(tables.show_shape, shape=shape),
            partial(to_svg, str(shape), figures_of(shape)),
        )
    else:
        pair, roles = layout_report.read_pair(subject), ("first", "second")
        report = (
            layout_report.HEAD
            | {"kind": "comparison"}
            | layout_report.of_pair(pair, roles, index, offset)
        )
        columns = zip(roles, (next(figures_of(each)) for each in pair), strict=True)
        show, picture = (
            tables.show_comparison,
            partial(side_by_side, f"{pair[0]} and {pair[1]}", columns),
        )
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


@click.command()
@click.argument("file", default="-")
@click.option(
    "-p",
    "--passes",
    metavar="PASSES",
    default="",
    help="Passes to run, with commas between them, as xdsl-opt takes them.",
)
@click.option("--generic", is_flag=True, help="Print every op in the generic syntax.")
@click.option(
    "--print-after-all",
    "--mlir-print-ir-after-all",
    is_flag=True,
    help="Print the module to standard error after each pass.",
)
@click.option(
    "--timing", "--mlir-timing", is_flag=True, help="Report each pass's time to standard error."
)
@options.rules
def opt(
    file: str,
    passes: str,
    generic: bool,
    print_after_all: bool,
    timing: bool,
    rules: tuple[str, ...],
) -> None:
    """Read a module, verify it, run passes, and print it.

    Without FILE, or with -, it reads standard input.

    \b
      rt-types opt kernel.mlir -p rt-lower
      rt-types opt kernel.mlir -p 'rt-lower-memrefs{index_bits=32},cse'
    """
    from rt_types.compiler.sources import is_stablehlo, read_program
    from rt_types.dialects.syntax.printer import print_module
    from rt_types.dialects.syntax.source import read_for_passes
    from rt_types.lowering.frontend.type_conversion import ConvertTypes
    from rt_types.lowering.pipeline import parse_passes, run_and_verify

    seconds: list[tuple[str, float]] = []

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds.append((name, time.perf_counter() - start))

    @contextmanager
    def observed(step: Any, module: Any) -> Iterator[None]:
        with timed(step.name):
            yield
        if print_after_all:
            title = f"// -----// IR Dump After {type(step).__name__} ({step.name}) //----- //"
            click.echo(f"{title}\n{print_module(module, generic=generic)}".encode(), err=True)

    steps = [*[ConvertTypes(rules)] * bool(rules), *parse_passes(passes)]
    with timed("Parser"):
        text = options.read_file(file)
        module = read_program(text) if is_stablehlo(text) else read_for_passes(text, bool(rules))
    run_and_verify(module, steps, observed)
    with timed("Output"):
        sys.stdout.buffer.write(print_module(module, generic=generic).encode())
    if timing:
        total = sum(spent for _, spent in seconds)
        click.echo("  ----Wall Time----  ----Name----", err=True)
        for name, spent in *seconds, ("Total", total):
            click.echo(f"  {spent:8.4f} ({100 * spent / total:5.1f}%)  {name}", err=True)


@click.command()
@click.argument("file", metavar="IN")
@options.output("The file to write.")
@click.option("--from", "source", metavar="SHAPE", help="The shape of the raw bytes in IN.")
@click.option("--to", "target", metavar="SHAPE", help="The shape, or only the layout, of OUT.")
def relayout(file: str, output: Path, source: str | None, target: str | None) -> None:
    """Convert between .npy files and raw device bytes.

    A file whose name ends in .npy is NumPy's, and any other is raw. IN is never changed.

    \b
      rt-types relayout x.npy --to 'bf16[8,300]{1,0:T(8,128)(2,1)}' -o x.bin
      rt-types relayout x.bin --from 'bf16[8,300]{1,0:T(8,128)(2,1)}' -o y.npy
    """
    from rt_types.cli.device_files import convert

    convert(file, output, source, target)


COMMANDS = [*abi.COMMANDS, cache, explain, layout, opt, relayout, run]
