"""The small commands. Each imports what it needs only when it runs, which keeps `--help` quick."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from rt_types.cli import options
from rt_types.cli.abi import commands as abi
from rt_types.cli.layout.command import layout
from rt_types.cli.run.command import run
from rt_types.cli.terminal import counted, printable, progress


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
