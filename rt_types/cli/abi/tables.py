"""The ABI report as text: slots and frames, in the way that pahole shows a struct."""

from collections.abc import Sequence

from rt_types.abi.non_strided import describe_storage
from rt_types.abi.report import Report, describe_ownership, leaves_of
from rt_types.cli.terminal import counted, print_line, print_table

_OPTIONS = "{convention} on {target}, with a {index_bits}-bit index"


def show(report: Report) -> None:
    print_line(_OPTIONS.format(**report), "dim")
    if "type" in report:
        _type(report)
    for function in report.get("functions", ()):
        print_line("")
        _function(function, report)
    for each in report.get("globals", ()):
        kind = "constant" if each["is_constant"] else "variable"
        print_line(f"\nThe {kind} {each['symbol']} is a {each['type']}.")


def _type(report: Report) -> None:
    argument, result = report["argument"], report["result"]
    print_line(report["type"], "bold")
    _notes([argument])
    _arguments(f"As an argument: {counted(argument['num_slots'], 'slot')}", [], [argument])
    if "error" in result:
        print_line(f"\nAs a result: {result['error']}")
    else:
        frame = result["size_bytes"], result["align_bytes"], result["padding"]
        _frame("As a result", [result], *frame)


def _function(function: Report, report: Report) -> None:
    scope = function.get("scope", [])
    symbol = function.get("name", "").removeprefix("".join(f"{module}::" for module in scope))
    name = "::".join(f"@{part}" for part in (*scope, symbol)) + " " if "name" in function else ""
    print_line(name + function.get("signature", ""), "bold")
    if "error" in function:
        print_line(f"No ABI: {function['error']}", "red")
        return
    if any(function.get(key, report[key]) != report[key] for key in ("target", "index_bits")):
        print_line(_OPTIONS.format(**function), "dim")
    elif function.get("convention", report["convention"]) != report["convention"]:
        print_line(f"Convention: {function['convention']}")
    if function.get("symbol", symbol) != symbol:
        print_line(f"Symbol: {function['symbol']}")
    _notes([*function["arguments"], *function["results"]])
    title = f"Arguments: {counted(function['num_slots'], 'slot')}"
    title += ", and any number after them" * function.get("is_variadic", False)
    if "parameter_size_bytes" in function:
        title += f", in a parameter buffer of {counted(function['parameter_size_bytes'], 'byte')}"
    _arguments(
        title, function["leading_slots"], function["arguments"], function.get("trailing_slots", ())
    )
    if "parameter_size_bytes" in function and not function["results"]:
        return
    frame = (function[f"result_{key}"] for key in ("size_bytes", "align_bytes", "padding"))
    _frame("Results", function["results"], *frame)
    for i, result in enumerate(leaves_of(function["results"])):
        if "ownership" in result and function.get("has_body"):
            print_line(describe_ownership(i, result["ownership"], result["views"]))


def _notes(values: Sequence[Report]) -> None:
    for type, lowered in dict.fromkeys((v["type"], v["abi_type"]) for v in values):
        if type != lowered:
            kind = "row-major " * (lowered.startswith("memref") and "#rt.layout" not in lowered)
            print_line(f"{type} is passed as the {kind}{lowered}.")
    laid_out = {v["abi_type"]: v["layout"] for v in leaves_of(values) if "layout" in v}
    for type, layout in laid_out.items():
        facts = (layout[key] for key in ("text", "element_size_in_bits", "storage_bytes"))
        print_line(f"{type} {describe_storage(*facts)}")


def _arguments(
    title: str,
    leading: Sequence[Report],
    arguments: Sequence[Report],
    trailing: Sequence[Report] = (),
) -> None:
    print_line(f"\n{title}")
    arguments = leaves_of(arguments)
    groups = [
        ("", leading),
        *((f"{a.get('name', '')}: {a['abi_type']}".lstrip(": "), a["slots"]) for a in arguments),
        ("", trailing),
    ]
    has_offsets = any("offset_bytes" in slot for _, slots in groups for slot in slots)
    keys = ["name", "type", *["offset_bytes"] * has_offsets, "size_bytes"]
    rows = [
        (slot["index"], "" if i else label, *(slot[key] for key in keys))
        for label, slots in groups
        for i, slot in enumerate(slots)
    ]
    print_table(("slot", "argument", "field", "type", *["offset"] * has_offsets, "bytes"), rows)
    for argument in (argument for argument in arguments if argument["fields"]):
        whose = f" of {argument['name']}" if "name" in argument else ""
        size = counted(argument["descriptor_size_bytes"], "byte")
        print_line(f"\nThe descriptor{whose}: {size}")
        _struct("memref", [(argument["abi_type"], 0, argument["fields"])], argument["padding"])


def _frame(
    title: str, results: Sequence[Report], size: int, align: int, padding: Sequence[Report]
) -> None:
    facts = [counted(size, "byte"), *([f"aligned to {align}"] if size else [])]
    facts += [f"{sum(hole['size_bytes'] for hole in padding)} of them padding"] if padding else []
    print_line(f"\n{title}: {', '.join(facts)}")
    members = [
        (f"{i}: {r['abi_type']}", r["offset_bytes"], r["fields"])
        for i, r in enumerate(leaves_of(results))
    ]
    _struct("result", members, padding)


def _struct(
    noun: str, members: Sequence[tuple[str, int, Sequence[Report]]], padding: Sequence[Report]
) -> None:
    rows = [
        (start + f["offset_bytes"], "" if i else label, f["name"], f["type"], f["size_bytes"])
        for label, start, fields in members
        for i, f in enumerate(fields)
    ]
    rows += [(hole["offset_bytes"], "", "(padding)", "", hole["size_bytes"]) for hole in padding]
    print_table(("offset", noun, "field", "type", "bytes"), sorted(rows))
