"""`rt-types header`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rt_types.cli import options
from rt_types.cli.files import refuse_overwriting, replacing
from rt_types.errors import ParseError

if TYPE_CHECKING:
    from xdsl.ir import Operation

    from rt_types.abi.bindings.header import Function
    from rt_types.abi.conventions import Convention


@click.command()
@click.argument("file")
@options.output("Write to this file.  [default: standard output]", required=False)
@options.symbols
@options.results_to_outs
@options.target
@options.index_bits
def header(
    file: str,
    output: Path | None,
    convention: str | None,
    results_to_outs: bool,
    target: str | None,
    index_bits: int,
) -> None:
    """Write structs and prototypes for C11 and C++17.

    They cover the public functions and the declarations of FILE, whose bodies need not be readable.
    """
    from rt_types.abi.attributes import is_exported, stated_target
    from rt_types.abi.bindings.header import c_header
    from rt_types.abi.conventions import chosen_convention
    from rt_types.dialects.syntax.signatures import require_headers

    chosen = chosen_convention(convention or None, results_to_outs)
    headers, functions, errors = require_headers(options.read_file(file)), [], []
    machine = stated_target((h.function for h in headers if h.function), target, index_bits)
    for found in headers:
        if (op := found.function) is None:
            errors.append(f"@{found.name} is left out: {str(found.error).splitlines()[0]}")
        elif is_exported(op) or not found.has_body:
            functions.append(_described(op, chosen))
    text = c_header(functions, machine, errors, results_to_outs)
    if output is None:
        click.echo(text, nl=False)
    else:
        refuse_overwriting(output, [file])
        with replacing(output) as temporary:
            temporary.write_text(text, "ascii")
    if errors:
        raise ParseError("\n".join(errors))


def _described(op: "Operation", convention: "Convention | None") -> "Function":
    """A custom call is declared under the name of its handler."""
    from xdsl.dialects.builtin import StringAttr

    from rt_types.abi.attributes import check_call, conventions_of
    from rt_types.abi.bindings.header import Function
    from rt_types.abi.conventions import DEFAULT_SYMBOLS
    from rt_types.dialects.common import reading
    from rt_types.dialects.func import argument_names
    from rt_types.dialects.rt.constraints import constrained_signature

    name, handler = reading.text(op, "sym_name"), op.attributes.get("rt.custom_call")
    if is_handler := isinstance(handler, StringAttr):
        from rt_types.lowering.calls.declarations import convention_of

        name, conventions = reading.text(op, "rt.custom_call"), [convention_of(op)]
    else:
        conventions = list(conventions_of(op, convention, DEFAULT_SYMBOLS))
    signature, names = constrained_signature(op), argument_names(op)
    return Function(name, signature, names, conventions, is_handler, partial(check_call, op))
