"""The report of a shape, or of two layouts of one, as text."""

import textwrap
from collections.abc import Iterable, Iterator

from rich.text import Text

from rt_types.cli.layout.explanation import (
    Facts,
    cause_text,
    exact_bytes,
    explain,
    listed,
    rounded_bytes,
)
from rt_types.cli.layout.pictures import draw, draw_pair
from rt_types.cli.layout.report import Report
from rt_types.cli.terminal import new_console, print_line, print_table, printable
from rt_types.layout.xla.shapes import AnyShape, Shape, as_shape

_MAX_HEADING, _MAX_LINE = 14, 100
_ANSWERS = {"at_index": "{what} is at {where}", "at_offset": "{where} holds {what}"}
_FIELDS = {
    "minor_to_major": "order of the dimensions",
    "tail_padding_alignment_in_elements": "tail padding",
    "element_size_in_bits": "width of a slot",
    "split_configs": "splits",
}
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
        print_facts(explain(shape, report))
        draw(new_console(), shape)
    elif report["kind"] == "tuple":
        _tuple(report)
    else:
        print_line(_WITHOUT_ELEMENTS[report["kind"]])


def print_facts(facts: Iterable[tuple[str, str]], indent: int = 2) -> None:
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
        print_facts(summary(member))
    if report["members"]:
        print_line("\nGive a member alone for its meaning and its picture.", "dim")


def summary(entry: Report) -> Facts:
    size, waste = entry["size_bytes"], entry["waste_bytes"]
    if not waste:
        yield "Size", "unknown" if size is None else f"{rounded_bytes(size)}, with no waste"
        return
    growth = f" ({size / (size - waste):,.1f}x its data)" if size > waste else ""
    source = ", as the log says; it prints no tiles" * entry.get("is_sized_by_log", False)
    yield "Waste", f"{rounded_bytes(waste)} of {rounded_bytes(size)}{growth}{source}"
    if entry.get("assumed_shape"):
        yield "Tiles", f"not printed, but {entry['layout']} gives the size in the log"
    causes, has_planes = [cause_text(cause) for cause in entry["faults"]], "BP" in entry["layout"]
    if waste > entry["padding_bytes"] and not source:
        width = "BP" if has_planes else f"E({entry['element_size_in_bits']})"
        causes.append(f"{width} widens each element")
    if causes or not source:
        otherwise = "the bit planes are padded" if has_planes else "L pads the end"
        yield "At fault", "; ".join(causes) or otherwise
    if (best := entry["best_order"]) and best["size_bytes"] < size:
        yield "Best order", f"{best['shape']} takes {rounded_bytes(best['size_bytes'])}"


def show_comparison(report: Report, place: str = "") -> None:
    sides = report["layouts"]
    roles, shapes = [side["role"] for side in sides], [as_shape(side["shape"]) for side in sides]
    if answers := [f"{side['role']}: {answer}" for side in sides for answer in _answers(side)]:
        print_line("\n".join(answers))
        return
    array = sides[0]["shape"].partition("]")[0].removeprefix("b(")
    print_line(f"{place}{array}] in two layouts", "bold")
    print_facts(_verdict(report))
    print_line("")
    rows = zip(*map(_column, sides), strict=True)
    print_table(["", *roles], [(name, a, b) for (name, a), (_, b) in rows if a or b])
    draw_pair(new_console(), shapes, roles)


def _verdict(report: Report) -> Facts:
    first, second = report["layouts"]
    roles = first["role"], second["role"]
    there, back = first["serves_as_other"], second["serves_as_other"]
    if there is None:
        yield "Bitcast", "Unknown: a size is ?, or the elements have no fixed offsets."
    elif there and back:
        yield "Bitcast", "Yes, both ways: every element has the same offset."
    elif there or back:
        larger, smaller = roles if there else roles[::-1]
        text = f"Only from [{larger}] to [{smaller}]: every element has the same offset, "
        yield "Bitcast", text + f"but [{larger}] has more padding at its end."
    elif moved := report["moved_element"]:
        index, (a, b) = ", ".join(map(str, moved["index"])), moved["offsets"]
        yield "Bitcast", f"No, it takes a copy: element ({index}) moves from offset {a} to {b}."
    else:
        yield "Bitcast", "No, it takes a copy."
    words = [_FIELDS.get(name, name.replace("_", " ")) for name in report["differences"]]
    yield "Differences", f"In {listed([f'the {word}' for word in words])}." if words else "None."


def _column(side: Report) -> Facts:
    size, padding, strides = side["size_bytes"], side["padding_bytes"], side["strides"]
    yield "Layout", side["layout"]
    yield "Size", "unknown" if size is None else exact_bytes(size)
    yield "Padding", exact_bytes(padding) if padding else "unknown" if size is None else "none"
    yield "At fault", "\n".join(map(cause_text, side["faults"]))
    yield "Strides", "" if size is None else "none" if strides is None else str(list(strides))
