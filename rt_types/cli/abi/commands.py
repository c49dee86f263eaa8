"""The commands on a library's interface. Each imports what it needs only when it runs."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rt_types.cli import options
from rt_types.cli.terminal import printable, progress
from rt_types.errors import Error, ParseError
from rt_types.files import refuse_overwriting, replacing

if TYPE_CHECKING:
    from rt_types.abi.interface import Interface
    from rt_types.abi.report import Report

_MAX_ANALYZED_CHARACTERS = 1 << 20
"""A report leaves the bodies of a longer file unread, so that it stays quick."""


def _is_path_not_type(subject: str) -> bool:
    """A path that does not exist is still a path, unless it could be a type."""
    could_be_type = re.search(r"[<(!]", subject) or not re.search(r"[./\\]", subject)
    return subject == "-" or os.path.exists(subject) or not could_be_type


def _read(name: str, rules: tuple[str, ...], **given: Any) -> "Interface":
    """That of a file of MLIR under the options, or that which a library of ours records."""
    from rt_types.abi.interface import Interface, record_in

    given["convention"] = given["convention"] or None
    if built := record_in(name, given["prefix"] or None):
        return built.agreeing(Interface(built.text, **given))
    if (text := options.read_file(name)).is_bytecode:
        from rt_types.compiler.sources import translated

        text = translated(text)
    return Interface(text, **given, convert=options.converter(rules))


def _report(interface: "Interface") -> "Report":
    """The bodies are compiled only if they decide what the report says of some memref."""
    from rt_types.abi.file_report import has_memrefs, report_of

    report, is_short = report_of(interface), len(interface.text.content) <= _MAX_ANALYZED_CHARACTERS
    if interface.is_built or not (is_short and has_memrefs(report)):
        return report
    from rt_types.compiler.interfaces import analyzed

    return report_of(analyzed(interface))


@click.command()
@click.argument("subject", metavar="TYPE|SIGNATURE|FILE")
@options.interface("the file's, or unrolled")
@options.as_json
def abi(subject: str, as_json: bool, **given: Any) -> None:
    """Show the slots of arguments and the bytes of results.

    Give a type, a signature, a file, of which every function is shown, or a library that `build`
    wrote; - is standard input. The status is 1 if something has no ABI.

    \b
      rt-types abi 'memref<?x4xf32>'
      rt-types abi '(memref<?xf32>) -> (i32, f64)' --target i686-linux-gnu
      rt-types abi model.mlir --json
    """
    from rt_types.abi.report import has_errors, report_of_text
    from rt_types.cli.abi.tables import show

    if _is_path_not_type(subject):
        report = _report(_read(subject, **given))
    else:
        stated = (given[name] for name in ("convention", "target", "index_bits", "results_to_outs"))
        report = report_of_text(subject, *stated, options.converter(given["rules"]))  # type: ignore[call-arg]
    options.print_report(report, as_json, show)
    if has_errors(report):
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("old")
@click.argument("new")
@options.interface("the file's, or unrolled")
@options.as_json
def diff(old: str, new: str, as_json: bool, **given: Any) -> None:
    """Tell whether the callers of OLD still work with NEW.

    Each is a file of MLIR, a library that `build` wrote, or a report that `abi --json` has saved.
    The status is 1 if a caller breaks, and 2 if a file cannot be read.

    \b
      rt-types diff released.json model.mlir
    """
    from rt_types.abi.compatibility import compare
    from rt_types.cli.abi.diff import like_the_library, saved_report, show

    try:
        sides = like_the_library([_read(name, **given) for name in (old, new)])
        report = compare(*(saved_report(side.text) or _report(side) for side in sides))
    except Error as error:
        click.echo(f"Error: {printable(str(error))}", err=True)
        raise click.exceptions.Exit(2) from None
    options.print_report(report, as_json, show)
    if report["breaks"]:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("file")
@options.output("Its suffix tells what to write: .ll, .s, .o, .obj, .a or .so.")
@options.interface("the file's, or the first two")
@click.option(
    "--cpu",
    default="generic",
    show_default=True,
    help="Or host, or LLVM's name, such as znver3.",
)
@options.checked
@options.fastmath
@options.threads("one, except for large copies")
def build(
    file: str,
    output: Path,
    cpu: str,
    fastmath: bool,
    threads: int | None,
    rules: tuple[str, ...],
    **given: Any,
) -> None:
    """Compile to code that needs no Python.

    Each public function gets its plain and its _mlir_ciface_ symbol, or that of one convention. If
    the build fails, an existing OUT stays as it was.
    """
    from rt_types.abi.interface import Interface
    from rt_types.compiler.sources import translated
    from rt_types.runtime.building import write_library

    given["convention"] = given["convention"] or None
    text = options.read_file(file)
    with progress(text.name):
        interface = Interface(translated(text), **given, convert=options.converter(rules))
        write_library(interface.text, interface, output, cpu, fastmath, threads)


@click.command()
@click.argument("file")
@options.output("Write to this file.  [default: standard output]", required=False)
@options.interface("the file's, or the first two")
@options.checked
def header(file: str, output: Path | None, **given: Any) -> None:
    """Write structs and prototypes for C11 and C++17.

    They cover the public functions and the declarations of FILE, whose bodies need not be readable.
    FILE may be a library that `build` wrote.
    """
    from rt_types.abi.bindings.header import c_header
    from rt_types.compiler.interfaces import analyzed

    text, faults = c_header(analyzed(_read(file, **given)))
    _write(text, output, file)
    if faults:
        raise ParseError("\n".join(faults))


@click.command()
@click.argument("file")
@click.option("--lang", required=True, metavar="NAME", help="One of c, c++, rust, python.")
@options.output("Write to this file.  [default: standard output]", required=False)
@options.interface("status; for c, as for header")
@options.checked
def bindings(file: str, lang: str, output: Path | None, **given: Any) -> None:
    """Write the code through which a program calls a library.

    Give a library that `build` wrote, or its source and the options of that build.

    \b
      rt-types bindings net.so --lang c++ -o net.hpp
    """
    from rt_types.abi.bindings.languages import bindings_of
    from rt_types.compiler.interfaces import analyzed

    _write(bindings_of(analyzed(_read(file, **given)), lang), output, file)


def _write(text: str, output: Path | None, input: str) -> None:
    if output is None:
        click.echo(text, nl=False)
        return
    refuse_overwriting(output, [input])
    with replacing(output) as temporary:
        temporary.write_text(text, "ascii")


COMMANDS = [abi, bindings, build, diff, header]
