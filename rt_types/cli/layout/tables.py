"""The layout report as text."""

import textwrap
from collections.abc import Iterable, Iterator

from rich.text import Text

from rt_types.cli.layout.explanation import cause_text, count, exact_bytes, explain, rounded_bytes
from rt_types.cli.layout.pictures import draw
from rt_types.cli.layout.report import Report
from rt_types.cli.terminal import new_console, print_line, printable
from rt_types.layout.xla.shapes import AnyShape, Shape

_MAX_HEADING, _MAX_LINE = 14, 100
_PLACES_SHOWN = 3
_ANSWERS = {"at_index": "{what} is at {where}", "at_offset": "{where} holds {what}"}
_WITHOUT_ELEMENTS = {
    "token": "A token only orders side effects. It has no elements, no layout and no bytes.",
    "opaque": "A handle, the size of a pointer. It has no elements and no layout.",
}


def show_shape(report: Report, shape: AnyShape) -> None:
    if answers := list(_answers(report)):
        print_line("\n".join(answers))
        return
    print_line(report["shape"], "bold")
    if isinstance(shape, Shape):
        _facts(explain(shape, report))
        draw(new_console(), shape)
    elif report["kind"] == "tuple":
        _tuple(report)
    else:
        print_line(_WITHOUT_ELEMENTS[report["kind"]])


def _facts(facts: Iterable[tuple[str, str]], indent: int = 2) -> None:
    """Two columns. A shape is never broken, and in a pipe nothing is."""
    console, facts = new_console(), list(facts)
    width = max((len(heading) for heading, _ in facts if len(heading) <= _MAX_HEADING), default=0)
    margin = indent + width + 2
    limit = min(console.width, _MAX_LINE) if console.is_terminal else console.width
    for heading, text in facts:
        lines = textwrap.wrap(
            printable(text), max(limit - margin, 16), break_long_words=False, break_on_hyphens=False
        )
        head = " " * indent + heading
        head = head.ljust(margin) if len(heading) <= width else f"{head}\n{' ' * margin}"
        body = f"\n{' ' * margin}".join(lines)
        console.print(Text.assemble((head, "cyan"), body), soft_wrap=True)


def _answers(report: Report) -> Iterator[str]:
    for key, sentence in _ANSWERS.items():
        if slot := report.get(key):
            index = slot["index"]
            what = "padding" if index is None else f"index ({', '.join(map(str, index))})"
            bit = f", bit {slot['bit']}" if report["element_size_in_bits"] % 8 else ""
            where = f"offset {slot['offset']} (byte {slot['offset_bytes']}{bit})"
            yield sentence.format(what=what, where=where)


def _tuple(report: Report) -> None:
    size = "of unknown size" if report["size_bytes"] is None else exact_bytes(report["size_bytes"])
    wasted = f", with {exact_bytes(waste)} wasted" if (waste := report["waste_bytes"]) else ""
    print_line(f"A tuple, whose members are stored apart. In all: {size}{wasted}.")
    for member in report["members"]:
        print_line(f"\n{{{','.join(map(str, member['path']))}}} {member['shape']}", "bold")
        _facts(_summary(member))
    if report["members"]:
        print_line("\nGive a member alone for its meaning and its picture.", "dim")


def _summary(entry: Report) -> Iterator[tuple[str, str]]:
    size, waste = entry["size_bytes"], entry["waste_bytes"]
    if not waste:
        yield "Size", "unknown" if size is None else f"{rounded_bytes(size)}, with no waste"
        return
    growth = f" ({size / (size - waste):,.1f}x its data)" if size > waste else ""
    source = ", as the log says; it prints no tiles" * entry.get("is_sized_by_log", False)
    yield "Waste", f"{rounded_bytes(waste)} of {rounded_bytes(size)}{growth}{source}"
    if entry.get("assumed_shape"):
        yield "Tiles", f"not printed, but {entry['layout']} gives the size in the log"
    causes = [cause_text(cause) for cause in entry["faults"]]
    if waste > entry["padding_bytes"] and not source:
        causes.append(f"E({entry['element_size_in_bits']}) widens each element")
    if causes or not source:
        yield "At fault", "; ".join(causes) or "L pads the end"
    if (best := entry["best_order"]) and best["size_bytes"] < size:
        yield "Best order", f"{best['shape']} takes {rounded_bytes(best['size_bytes'])}"


def _places(entry: Report) -> str:
    lines, names = _some(entry["lines"]), _some(entry["names"])
    times = "once" if entry["count"] == 1 else count(entry["count"], "time")
    where = f"{times}, on line{'s' * (len(entry['lines']) > 1)} {lines}"
    return f"{where}; as {names}" if names else where


def _some(places: list[object]) -> str:
    return ", ".join(map(str, places[:_PLACES_SHOWN])) + ", ..." * (len(places) > _PLACES_SHOWN)


def show_log(report: Report) -> None:
    shapes = report["shapes"]
    total, wasteful = count(report["num_shapes"], "distinct shape"), report["num_wasteful"]
    verdict = f"{wasteful:,} with waste, the worst first" if wasteful else "none with waste"
    print_line(f"{report['file']}: {total}, {verdict}")
    if not wasteful and not any(entry["tiles"] for entry in shapes):
        print_line("These have no tiles, which XLA assigns only as it compiles for a TPU.", "dim")
    width = len(str(len(shapes)))
    for rank, entry in enumerate(shapes, 1):
        print_line(f"\n{rank:>{width}}. {entry['shape']}", "bold")
        _facts([*_summary(entry), ("Seen", _places(entry))], width + 2)
    if rest := report["num_shapes"] - len(shapes):
        print_line(f"\n{rest:,} more; --top {report['num_shapes']} lists all.", "dim")
    if skipped := report["num_malformed"]:
        numbers = report["malformed_lines"]
        lines = f"line{'s' * (len(numbers) > 1)} {_some(numbers)}"
        print_line(f"\nSkipped {count(skipped, 'malformed shape')}, on {lines}.", "yellow")
