"""`rt-types diff`: the two reports in, and their changes out."""

import json

from rt_types.abi.compatibility import compare
from rt_types.abi.file_report import report_of_file
from rt_types.abi.report import SCHEMA_VERSION, Report
from rt_types.cli.terminal import counted, print_line
from rt_types.dialects.syntax.text import Text
from rt_types.errors import ParseError
from rt_types.types.conversions import Converter


def read_report(
    text: Text,
    convention: str | None,
    triple: str | None,
    bits: int,
    outs: bool,
    convert: Converter,
) -> Report:
    """That of a file of MLIR, or one that `rt-types abi --json` has saved."""
    if not text.content.lstrip().startswith("{") or text.content.lstrip().startswith("{-#"):
        return report_of_file(text, convention, triple, bits, outs, convert)
    try:
        report: Report = json.loads(text.content)
        if report["schema_version"] != SCHEMA_VERSION:
            raise ValueError(
                f"its schema_version is {report['schema_version']}, not {SCHEMA_VERSION}"
            )
        compare(report, report)  # This reads each key that a comparison needs.
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        reason = f"it lacks the key {error}" if isinstance(error, KeyError) else str(error)
        raise ParseError(
            f"{text.name} is not a report of functions: {reason}\n"
            "note: save one with `rt-types abi FILE --json`"
        ) from None
    return report


def show(diff: Report) -> None:
    for function in diff["functions"]:
        style = "bold red" if function["breaks"] else "bold"
        verdict = ", which breaks its callers" * function["breaks"]
        name = f"@{function['name']}" if function["name"] else "The signature"
        print_line(f"{name} is {function['status']}{verdict}", style)
        for change in function["changes"]:
            line = "{what}: {old} -> {new}".format(**change)
            print_line(f"  {'break' if change['breaks'] else 'safe '}  {line}")
    broken = sum(function["breaks"] for function in diff["functions"])
    print_line(
        f"The callers of {counted(broken, 'function')} break." if broken else "No caller breaks."
    )
