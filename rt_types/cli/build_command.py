"""`rt-types build`."""

from pathlib import Path

import click

from rt_types.cli import options
from rt_types.cli.files import refuse_overwriting, replacing


@click.command()
@click.argument("file")
@options.output("Its suffix tells what to write: .ll, .s, .o or .so.")
@options.symbols
@options.results_to_outs
@options.target
@options.index_bits
@click.option(
    "--cpu", default="generic", show_default=True, help="Or host, or a level such as x86-64-v3."
)
def build(
    file: str,
    output: Path,
    convention: str | None,
    results_to_outs: bool,
    target: str | None,
    index_bits: int,
    cpu: str,
) -> None:
    """Compile to code that needs no Python.

    Each public function gets its plain and its _mlir_ciface_ symbol, or that of one convention. If
    the build fails, an existing OUT stays as it was.
    """
    from rt_types.abi.attributes import functions_in, stated_target
    from rt_types.abi.conventions import chosen_convention
    from rt_types.compiler import building
    from rt_types.dialects.syntax.source import read_module

    chosen_convention(convention or None, results_to_outs)
    refuse_overwriting(output, [file])
    module = read_module(options.read_file(file))
    machine = stated_target(functions_in(module), target, index_bits)
    building.check_format(output, machine)
    with replacing(output) as temporary:
        building.build(module, temporary, machine, cpu, convention, results_to_outs)
