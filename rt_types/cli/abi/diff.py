"""`rt-types diff`: the two reports in, and their changes out."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from rt_types.abi.compatibility import compare
from rt_types.abi.interface import Interface
from rt_types.abi.report import SCHEMA_VERSION, Report
from rt_types.cli.terminal import counted, print_line
from rt_types.dialects.syntax.text import Text
from rt_types.errors import ParseError


def like_the_library(sides: Sequence[Interface]) -> list[Interface]:
    """A source that is compared with a library is taken to be built as that was."""
    built = next((side.options for side in sides if side.is_built), {})
    return [side if side.is_built else replace(side, **built) for side in sides]


def saved_report(text: Text) -> Report | None:
    """What `rt-types abi --json` has saved. None if the text is not JSON."""
    if not re.match(r"\s*\{(?!-#)", text.content):
        return None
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
    for function in diff["functions"] + diff["globals"]:
        style = "bold red" if function["breaks"] else "bold"
        verdict = ", which breaks its callers" * function["breaks"]
        name = f"@{function['name']}" if function["name"] else "The signature"
        print_line(f"{name} is {function['status']}{verdict}", style)
        for change in function["changes"]:
            line = "{what}: {old} -> {new}".format(**change)
            print_line(f"  {'break' if change['breaks'] else 'safe '}  {line}")
    broken = {
        kind: sum(each["breaks"] for each in diff[f"{kind}s"]) for kind in ("function", "global")
    }
    listed = " and ".join(counted(count, kind) for kind, count in broken.items() if count)
    print_line(f"The callers of {listed} break." if listed else "No caller breaks.")
