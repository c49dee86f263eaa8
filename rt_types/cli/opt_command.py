"""`rt-types opt`."""

import sys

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
def opt(file: str, passes: str, generic: bool) -> None:
    """Read a module, verify it, run passes, and print it.

    Without FILE, or with -, it reads standard input.

    \b
      rt-types opt kernel.mlir -p rt-lower
      rt-types opt kernel.mlir -p 'rt-lower-memrefs{index_bits=32},cse'
    """
    from rt_types.dialects.syntax.printer import print_module
    from rt_types.dialects.syntax.source import read_with_scripts
    from rt_types.lowering.pipeline import parse_passes, run_and_verify

    steps = parse_passes(passes)
    module = read_with_scripts(options.read_file(file))
    run_and_verify(module, steps)
    sys.stdout.buffer.write(print_module(module, generic=generic).encode())
