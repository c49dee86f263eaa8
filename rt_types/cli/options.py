"""The arguments and options that several commands share."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import click

from rt_types.abi.conventions import CONVENTIONS

if TYPE_CHECKING:
    from rt_types.dialects.syntax.text import Text
    from rt_types.types.conversions import Converter

_Command = TypeVar("_Command", bound=Callable[..., Any])
_CONVENTIONS = ", ".join(CONVENTIONS)

as_json = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
checked = click.option("--checked", is_flag=True, help="Check indices, views and divisions.")
prefix = click.option(
    "--prefix", metavar="TEXT", default="", help="What each symbol of the library starts with."
)
results_to_outs = click.option(
    "--results-to-outs", is_flag=True, help="Under xla, pass the results as the last arguments."
)
target = click.option(
    "--target",
    metavar="TRIPLE",
    help="Such as aarch64-linux-gnu.  [default: the file's, or the host]",
)
rules = click.option(
    "--map",
    "rules",
    metavar="TYPE=TYPE",
    multiple=True,
    help="Give a type that has no ABI that of another. It may be repeated.",
)
fastmath = click.option(
    "--fastmath", is_flag=True, help="Allow float sums and products to be reassociated and fused."
)


def threads(default: str) -> Callable[[_Command], _Command]:
    help = f"The most threads that a loop may use.  [default: {default}]"
    return click.option("--threads", metavar="N", type=click.IntRange(1, 1 << 16), help=help)


def _or_default(ctx: click.Context, option: click.Parameter, bits: int | None) -> int:
    from rt_types.abi.targets import DEFAULT_INDEX_BITS

    return bits or DEFAULT_INDEX_BITS


index_bits = click.option(
    "--index-bits",
    type=click.Choice([32, 64]),
    callback=_or_default,
    help="The width of `index`, and of a descriptor's sizes and strides.  [default: the file's, or 64]",
)


def interface(default: str) -> Callable[[_Command], _Command]:
    """The options that shape the ABI. `default` is that of the convention."""
    help = f"One of {_CONVENTIONS}.  [default: {default}]"
    convention = click.option("--convention", metavar="NAME", help=help)

    def add(command: _Command) -> _Command:
        for option in rules, prefix, results_to_outs, index_bits, target, convention:
            command = option(command)
        return command

    return add


def output(help: str, required: bool = True) -> Callable[[_Command], _Command]:
    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option("-o", "--output", metavar="OUT", required=required, type=kind, help=help)


def print_report(report: Any, as_json: bool, show: Callable[[Any], None]) -> None:
    if as_json:
        click.echo(json.dumps(report, indent=2))
    else:
        show(report)


def standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise click.UsageError("standard input is closed; give a file")
    return sys.stdin.buffer


def read_file(name: str) -> "Text":
    """The MLIR in a file, or for `-` in standard input."""
    from rt_types.dialects.syntax.text import read_stream, read_text  # Keeps --help quick.

    return read_stream(standard_input(), "<stdin>") if name == "-" else read_text(Path(name))


def converter(rules: Sequence[str]) -> "Converter":
    from rt_types.types.conversions import Converter, from_rules

    return Converter(from_rules(rules))
