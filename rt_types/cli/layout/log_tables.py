"""The report of a dump or a log as text. The answer comes first, and the list of shapes last."""

import re
from collections.abc import Iterator, Sequence

from rt_types.cli.layout.explanation import (
    Facts,
    count,
    exact_bytes,
    listed,
    percent,
    rounded_bytes,
)
from rt_types.cli.layout.report import Report
from rt_types.cli.layout.tables import print_facts, show_comparison, summary
from rt_types.cli.terminal import print_line
from rt_types.layout.xla.log_text import read_shape

_PLACES_SHOWN = 3
_MAX_OPERATOR = 160
_PARAMETERS = re.compile(r"\[[^/]*$")


def show_log(report: Report) -> None:
    name = report["file"]
    for failure in report["out_of_memory"]:
        _out_of_memory(name, failure)
    _rest(report["num_out_of_memory"], report["out_of_memory"], "report")
    for mismatch in report["mismatches"]:
        show_comparison(mismatch, f"{name}:{mismatch['line']}: ")
        print_line("")
    _rest(report["num_mismatches"], report["mismatches"], "pair")
    _copies(report)
    _shapes(report)
    _skipped(report)


def _numbered(entries: Sequence[tuple[int, str, Facts]]) -> None:
    width = max((len(str(rank)) for rank, _, _ in entries), default=0)
    for rank, heading, facts in entries:
        print_line(f"\n{rank:>{width}}. {heading}", "bold")
        print_facts(facts, width + 2)


def _rest(total: int, shown: Sequence[object], noun: str) -> None:
    if rest := total - len(shown):
        print_line(f"{rest:,} more {noun}{'s' * (rest > 1)}; --top {total} lists all.\n", "dim")


def _some(places: Sequence[object]) -> str:
    return ", ".join(map(str, places[:_PLACES_SHOWN])) + ", ..." * (len(places) > _PLACES_SHOWN)


def _lines(numbers: Sequence[int]) -> str:
    return f"line{'s' * (len(numbers) > 1)} {_some(numbers)}"


def _out_of_memory(name: str, failure: Report) -> None:
    space = f" in {failure['space']}" if failure["space"] else ""
    what = "out of memory" if failure["is_failure"] else "the largest allocations"
    print_line(f"{name}:{failure['line']}: {what}{space}{_shortfall(failure)}", "bold")
    print_facts(_totals(failure))
    groups = enumerate(failure["allocations"], 1)
    _numbered([(rank, _allocation(group), _allocation_facts(group)) for rank, group in groups])
    print_line("")
    _rest(failure["num_groups"], failure["allocations"], "allocation")


def _shortfall(failure: Report) -> str:
    needed, available = failure["needed_bytes"], failure["available_bytes"]
    figures = []
    if needed is not None:
        purpose = " for one allocation" * failure["is_one_request"]
        figures.append(f"{rounded_bytes(needed)} needed{purpose}")
    if available is not None:
        figures.append(f"{rounded_bytes(available)} available")
    if len(figures) == 2 and needed > available:
        figures.append(f"{rounded_bytes(needed - available)} short")
    elif len(figures) == 2 and needed < available and failure["is_one_request"]:
        figures.append("but not in one piece")
    return f": {', '.join(figures)}" if figures else ""


def _totals(failure: Report) -> Facts:
    if parts := sorted(failure["parts"], key=lambda part: -part["size_bytes"]):
        sizes = (f"{part['name']} {rounded_bytes(part['size_bytes'])}" for part in parts)
        yield "Use", ", ".join(sizes)
    if culprit := failure["failed_in"]:
        yield "Failed in", _origin(culprit)
    total, needed = failure["total_bytes"], failure["needed_bytes"]
    if total:
        is_part = needed and total < needed and not failure["is_one_request"]
        share = f", {percent(total, needed)} of the need" if is_part else ""
        allocations = count(failure["num_allocations"], "allocation")
        yield "Listed", f"{allocations} of {rounded_bytes(total)} in all{share}"
    elif not failure["allocations"]:
        yield "Listed", "no allocation"
    if waste := failure["waste_bytes"]:
        yield "Padding", f"{rounded_bytes(waste)}, {percent(waste, max(total, waste))} of those"
        yield "Best orders", _savings(failure)
    if failure["count"] > 1:
        yield "Repeated", f"{failure['count']:,} times in the log, and counted once"


def _savings(failure: Report) -> str:
    saved, needed, available = (failure[f"{key}_bytes"] for key in ("saved", "needed", "available"))
    if not saved:
        return "none is known that would save anything"
    text = f"would save {rounded_bytes(saved)} in all"
    if needed is None or available is None or needed <= available:
        return text
    return f"{text}, which is {'enough' if saved >= needed - available else 'not enough'}"


def _allocation(group: Report) -> str:
    what = group["shape"] or group["origins"][0]["label"] or "no shape"
    if group["size_bytes"] is None:
        times = f", {group['count']:,} times" if group["count"] > 1 else ""
        return f"{what}, of unstated size{times}"
    each = f" = {group['count']:,} x {rounded_bytes(group['size_bytes'])}" * (group["count"] > 1)
    return f"{rounded_bytes(group['total_bytes'])}{each}: {what}"


def _allocation_facts(group: Report) -> Facts:
    origins = group["origins"]
    for number, origin in enumerate(origins[:_PLACES_SHOWN]):
        times = f"{origin['count']:,} x " * (len(origins) > 1 and origin["count"] > 1)
        if text := _origin(origin if group["shape"] else origin | {"label": None}):
            yield "From" * (not number), times + text
    if rest := origins[_PLACES_SHOWN:]:
        yield "", f"and {sum(origin['count'] for origin in rest):,} more"
    if group["array"] and group["waste_bytes"]:
        for heading, text in summary(group["array"]):
            yield heading, text + " in each" * (heading == "Waste" and group["count"] > 1)
    elif group["waste_bytes"]:
        yield "Waste", f"{rounded_bytes(group['waste_bytes'])}, as the log says"
    kinds = dict.fromkeys(origin["type"] for origin in origins if origin["type"])
    yield "Seen", f"on {_lines(group['lines'])}" + "".join(f"; {kind}" for kind in kinds)


def _origin(entry: Report) -> str:
    """The operator without its parameters, and its source line; else the instruction's name."""
    operator = _PARAMETERS.sub("", (entry["operator"] or "")[-4 * _MAX_OPERATOR :])
    if len(operator) > _MAX_OPERATOR:
        operator = "..." + operator[-_MAX_OPERATOR:]
    line = f":{entry['source_line']}" if entry["source_line"] else ""
    source = entry["source_file"] and entry["source_file"] + line
    text = " at ".join(filter(None, (operator, source)))
    label = entry.get("label") or ""
    return f"{text} ({label})" if text and label else text or label


def _copies(report: Report) -> None:
    copies, bitcasts = report["copies"], report["bitcasts"]
    if modules := report["unassigned_modules"]:
        print_line(
            f"The layouts of {_some(modules)} are not assigned yet, so XLA may still add copies. "
            "For those, give the dump after optimisation.\n",
            "yellow",
        )
    if not (copies or bitcasts):
        return
    number, free = report["num_copies"], count(report["num_bitcasts"], "bitcast")
    moved = f"{number:,} copies move" if number != 1 else "1 copy moves"
    moved = f"{moved} {rounded_bytes(report['copied_bytes'])}" if number else "no copy moves data"
    print_line(f"{report['file']}: {moved}; {free}", "bold")
    _numbered([(rank, _copy(copy), _copy_facts(copy)) for rank, copy in enumerate(copies, 1)])
    print_line("")
    _rest(number, copies, "instruction")
    if bitcasts:
        print_line("Bitcasts, which move nothing:", "bold")
        for each in bitcasts:
            source = f"; from {text}" if (text := _copy_origin(each)) else ""
            print_line(f"  %{each['name']}: {_conversion(each)}, on line {each['line']}{source}")
        print_line("")
        _rest(report["num_bitcasts"], bitcasts, "bitcast")


def _copy(copy: Report) -> str:
    size = "unknown size" if copy["size_bytes"] is None else exact_bytes(copy["size_bytes"])
    opcode = f", a {copy['opcode']}" * (not copy["name"].startswith(copy["opcode"]))
    return f"%{copy['name']}{opcode}: {size}"


def _conversion(copy: Report) -> str:
    return f"{copy['source'] or '?'} -> {copy['result']}"


def _copy_origin(copy: Report) -> str:
    return _origin(copy) + f", by way of %{copy['origin_of']}" * bool(copy["origin_of"])


def _copy_facts(copy: Report) -> Facts:
    yield "Layouts", _conversion(copy)
    yield "Moves", listed(list(_effects(copy)))
    if origin := _copy_origin(copy):
        yield "From", origin
    places = [f"on line {copy['line']}"]
    places += [f"fused into %{copy['fusion']}"] * bool(copy["fusion"])
    places += ["in a loop, so once in each iteration"] * copy["is_in_loop"]
    yield "Seen", "; ".join(places)


def _effects(copy: Report) -> Iterator[str]:
    shapes = filter(None, (read_shape(copy[key] or "") for key in ("source", "result")))
    spaces = dict.fromkeys(shape.layout.memory_space for shape in shapes)
    if copy["is_reordered"] is None:
        yield "data, unless it is a bitcast" if copy["opcode"] == "transpose" else "data"
    elif copy["is_reordered"]:
        yield "the elements to new offsets"
    elif len(spaces) == 1:
        yield "the same bytes to a new buffer"
    if len(spaces) == 2:
        yield "from memory space {} to {}".format(*spaces)


def _shapes(report: Report) -> None:
    """After an answer about a failure, only the waste that it has not shown."""
    shapes = list(enumerate(report["shapes"], 1))
    total, wasteful = count(report["num_shapes"], "distinct shape"), report["num_wasteful"]
    verdict = f"{wasteful:,} with waste, the worst first" if wasteful else "none with waste"
    if is_answered := bool(report["out_of_memory"] or report["mismatches"]):
        arrays = [each["array"] for oom in report["out_of_memory"] for each in oom["allocations"]]
        arrays += [side for each in report["mismatches"] for side in each["layouts"]]
        shown = {array["shape"] for array in arrays if array}
        shapes = [(n, s) for n, s in shapes if s["waste_bytes"] and s["shape"] not in shown]
        if not shapes and wasteful <= len(report["shapes"]):
            return
        verdict = f"{wasteful:,} with waste" + "; besides those above:" * bool(shapes)
    print_line(f"{report['file']}: {total}, {verdict}")
    if not (is_answered or wasteful or any(entry["tiles"] for _, entry in shapes)):
        print_line("These have no tiles, which XLA assigns only as it compiles for a TPU.", "dim")
    _numbered([(rank, entry["shape"], _shape_facts(entry)) for rank, entry in shapes])
    if rest := report["num_shapes"] - len(report["shapes"]):
        print_line(f"\n{rest:,} more; --top {report['num_shapes']} lists all.", "dim")


def _shape_facts(entry: Report) -> Facts:
    yield from summary(entry)
    times = "once" if entry["count"] == 1 else count(entry["count"], "time")
    names = f"; as {_some(entry['names'])}" if entry["names"] else ""
    yield "Seen", f"{times}, on {_lines(entry['lines'])}{names}"


def _skipped(report: Report) -> None:
    by_type: dict[str, list[Report]] = {}
    for entry in report["unknown_shapes"]:
        by_type.setdefault(entry["element_type"], []).append(entry)
    for name, entries in by_type.items():
        shapes = _some([f"{entry['shape']} on line {entry['lines'][0]}" for entry in entries])
        print_line(f"\nNot measured, as the element type {name} is unknown: {shapes}.", "yellow")
    if skipped := report["num_malformed"]:
        lines = _lines(report["malformed_lines"])
        print_line(f"\nSkipped {count(skipped, 'malformed shape')}, on {lines}.", "yellow")
