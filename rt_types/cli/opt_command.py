"""`rt-types opt`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from rt_types.cli import options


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
def opt(file: str, passes: str, generic: bool, print_after_all: bool, timing: bool) -> None:
    """Read a module, verify it, run passes, and print it.

    Without FILE, or with -, it reads standard input.

    \b
      rt-types opt kernel.mlir -p rt-lower
      rt-types opt kernel.mlir -p 'rt-lower-memrefs{index_bits=32},cse'
    """
    from rt_types.dialects.syntax.printer import print_module
    from rt_types.dialects.syntax.source import read_with_scripts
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

    steps = parse_passes(passes)
    with timed("Parser"):
        module = read_with_scripts(options.read_file(file))
    run_and_verify(module, steps, observed)
    with timed("Output"):
        sys.stdout.buffer.write(print_module(module, generic=generic).encode())
    if timing:
        total = sum(spent for _, spent in seconds)
        click.echo("  ----Wall Time----  ----Name----", err=True)
        for name, spent in *seconds, ("Total", total):
            click.echo(f"  {spent:8.4f} ({100 * spent / total:5.1f}%)  {name}", err=True)
