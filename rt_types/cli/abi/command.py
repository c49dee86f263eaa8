"""`rt-types abi`."""

import os
import re

import click

from rt_types.cli import options


def _names_a_file(subject: str) -> bool:
    """A path that does not exist is still a path, unless it could be a type."""
    could_be_type = re.search(r"[<(!]", subject) or not re.search(r"[./\\]", subject)
    return subject == "-" or os.path.exists(subject) or not could_be_type


@click.command()
@click.argument("subject", metavar="TYPE|SIGNATURE|FILE")
@options.convention
@options.target
@options.index_bits
@options.results_to_outs
@options.as_json
def abi(
    subject: str,
    convention: str | None,
    target: str | None,
    index_bits: int,
    results_to_outs: bool,
    as_json: bool,
) -> None:
    """Show the slots of arguments and the bytes of results.

    Give a type, a signature, or a file, of which every function is shown; - is standard input.
    The status is 1 if something has no ABI.

    \b
      rt-types abi 'memref<?x4xf32>'
      rt-types abi '(memref<?xf32>) -> (i32, f64)' --target i686-linux-gnu
      rt-types abi model.mlir --json
    """
    from rt_types.cli.abi.report import has_errors, report_of_file, report_of_text
    from rt_types.cli.abi.tables import show

    given = convention, target, index_bits, results_to_outs
    if _names_a_file(subject):
        report = report_of_file(options.read_file(subject), *given)
    else:
        report = report_of_text(subject, *given)
    if as_json:
        options.print_json(report)
    else:
        show(report)
    if has_errors(report):
        raise click.exceptions.Exit(1)
