"""`rt-types relayout`."""

from pathlib import Path

import click

from rt_types.cli import options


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
    from rt_types.cli.relayout.device_files import convert

    convert(file, output, source, target)
