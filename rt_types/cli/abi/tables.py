"""The ABI report as text: slots and frames, in the way that pahole shows a struct."""

from collections.abc import Sequence

from rich.console import Console

from rt_types.abi.non_strided import describe_storage
from rt_types.cli.abi.report import Report
from rt_types.cli.terminal import counted, new_console, print_line, print_table


def show(report: Report) -> None:
    console = new_console()
    print_line(
        console, "{convention} on {target}, with a {index_bits}-bit index".format(**report), "dim"
    )
    if "type" in report:
        _type(console, report)
    for function in report.get("functions", ()):
        console.print()
        _function(console, function, report["convention"])


def _type(console: Console, report: Report) -> None:
    argument, result = report["argument"], report["result"]
    print_line(console, report["type"], "bold")
    _notes(console, [argument])
    _arguments(console, f"As an argument: {counted(argument['num_slots'], 'slot')}", [], [argument])
    if "error" in result:
        print_line(console, f"\nAs a result: {result['error']}")
    else:
        _frame(
            console,
            "As a result",
            [result],
            result["size_bytes"],
            result["align_bytes"],
            result["padding"],
        )


def _function(console: Console, function: Report, convention: str) -> None:
    name = f"@{function['name']} " if "name" in function else ""
    print_line(console, name + function.get("signature", ""), "bold")
    if "error" in function:
        print_line(console, f"No ABI: {function['error']}", "red")
        return
    if function.get("convention", convention) != convention:
        print_line(console, f"Convention: {function['convention']}")
    if function.get("symbol") != function.get("name"):
        print_line(console, f"Symbol: {function['symbol']}")
    _notes(console, [*function["arguments"], *function["results"]])
    title = f"Arguments: {counted(function['num_slots'], 'slot')}"
    _arguments(console, title, function["leading_slots"], function["arguments"])
    frame = (function[f"result_{key}"] for key in ("size_bytes", "align_bytes", "padding"))
    _frame(console, "Results", function["results"], *frame)


def _notes(console: Console, values: Sequence[Report]) -> None:
    for type, lowered in dict.fromkeys((v["type"], v["abi_type"]) for v in values):
        if type != lowered:
            kind = "row-major " * (lowered.startswith("memref") and "#rt.layout" not in lowered)
            print_line(console, f"{type} is passed as the {kind}{lowered}.")
    for type, layout in {v["abi_type"]: v["layout"] for v in values if "layout" in v}.items():
        facts = (layout[key] for key in ("text", "element_size_in_bits", "storage_bytes"))
        print_line(console, f"{type} {describe_storage(*facts)}")


def _arguments(
    console: Console, title: str, leading: Sequence[Report], arguments: Sequence[Report]
) -> None:
    print_line(console, f"\n{title}")
    groups = [
        ("", leading),
        *((f"{a.get('name', '')}: {a['abi_type']}".lstrip(": "), a["slots"]) for a in arguments),
    ]
    rows = [
        (slot["index"], "" if i else label, slot["name"], slot["type"], slot["size_bytes"])
        for label, slots in groups
        for i, slot in enumerate(slots)
    ]
    print_table(console, ("slot", "argument", "field", "type", "bytes"), rows)
    for argument in (argument for argument in arguments if argument["fields"]):
        whose = f" of {argument['name']}" if "name" in argument else ""
        print_line(
            console,
            f"\nThe descriptor{whose}: {counted(argument['descriptor_size_bytes'], 'byte')}",
        )
        _struct(
            console, "memref", [(argument["abi_type"], 0, argument["fields"])], argument["padding"]
        )


def _frame(
    console: Console,
    title: str,
    results: Sequence[Report],
    size: int,
    align: int,
    padding: Sequence[Report],
) -> None:
    facts = [counted(size, "byte"), *([f"aligned to {align}"] if size else [])]
    facts += [f"{sum(hole['size_bytes'] for hole in padding)} of them padding"] if padding else []
    print_line(console, f"\n{title}: {', '.join(facts)}")
    members = [
        (f"{i}: {r['abi_type']}", r["offset_bytes"], r["fields"]) for i, r in enumerate(results)
    ]
    _struct(console, "result", members, padding)


def _struct(
    console: Console,
    noun: str,
    members: Sequence[tuple[str, int, Sequence[Report]]],
    padding: Sequence[Report],
) -> None:
    rows = [
        (
            start + field["offset_bytes"],
            "" if i else label,
            field["name"],
            field["type"],
            field["size_bytes"],
        )
        for label, start, fields in members
        for i, field in enumerate(fields)
    ]
    rows += [(hole["offset_bytes"], "", "(padding)", "", hole["size_bytes"]) for hole in padding]
    print_table(console, ("offset", noun, "field", "type", "bytes"), sorted(rows))
