"""Reads the out-of-memory reports of XLA's TPU and GPU back ends, in one pass over a log."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from rt_types.layout.xla.log_text import BREAK, SHAPE, LineCounter, Origin, read_origin, tokens

_BYTES = r"(?>\d{1,19}(?:\.\d{1,9})?(?: ?(?:[KMGTPE]i?B?|B)\b)?)"
_SPACE_NAME = r"(?P<space>[a-z_]*mem|hbm|HBM|host|sflag)\b"
_HEADLINES = (
    r"out of memory in memory space (?P<space>\w+)",
    rf"out of memory on {_SPACE_NAME}",
    rf"Used (?P<needed>#) of (?P<available>#) {_SPACE_NAME}",
    r"Scoped allocation with size (?P<needed>#) and limit (?P<available>#)",
    r"required for [A-Za-z ]{1,40}\((?P<needed>#)\) exceeds available (?P<space>\w+) \((?P<available>#)\)",
    r"TensorCore (?P<space>\w+) usage: (?P<needed>#), SparseCore \w+ usage:? (?P<more>#), "
    r"exceeding available bytes: (?P<available>#)",
    r"Allocation \(size=(?P<request>#)\) +would exceed memory \(size=(?P<available>#)\)",
    r"Attempting to (?:allocate|reserve) (?P<request>#)(?=[ a-z.\s]{1,40}That was not possible)",
    r"That was not possible\. There are (?P<available>#) free",
    r"Out of memory (?:while trying to allocate|allocating) (?P<request>#)",
    r"Allocator \((?P<space>[A-Za-z]+)\w*\) ran out of memory trying to allocate (?P<request>#)"
    r"(?! with freed_by_count)",
    r"BufferAssignment OOM Debugging",
    r"(?P<heading>Largest (?:program )?allocations) in (?P<space>\w+):",
    r"(?P<heading>BufferAssignment stats|Peak buffers):",
)
"""What tells that memory ran out, and how far; or only heads a list. `#` is a number of bytes."""
_PARTS = {
    "arguments": "arguments",
    "program": "program",
    "reserved": "reserved",
    "parameter allocation:": "arguments",
    "constant allocation:": "constants",
    "maybe_live_out allocation:": "results",
    "preallocated temp allocation:": "temporaries",
}
_FIELDS = "Operator|Shape|Entry Parameter Subshape|Unpadded size|XLA [lL]abel|Allocation type"

_HEADLINE_PATTERNS = [re.compile(each.replace("#", _BYTES)) for each in _HEADLINES]
_TOKENS = re.compile(
    r"(?<![\w.])(?:(?P<headline>{})".format(
        "|".join(re.sub(r"\?P<\w+>", "?:", each.pattern) for each in _HEADLINE_PATTERNS)
    )
    + rf"|(?:(?P<number>\d{{1,6}})\. +)?Size: *(?P<size>{_BYTES})|Buffer (?P<buffer>\d{{1,6}}):"
    + rf"|(?P<field>{_FIELDS}):|(?P<part>{'|'.join(_PARTS)}|Limit:|InUse:)[ \t]+(?P<bytes>{_BYTES})"
    + r"|(?P<totals>Total \w+ usage|Program \w+ requirement)|(?P<single>:: #allocation)"
    + r"|(?P<culprit>while allocating on stack for))|(?P<end>={10,})"
)
_SHAPE = re.compile(rf"\b{SHAPE}")
_INSTRUCTION = re.compile(r"%?([\w.-]+) = ")
_SPACE, _TAG = re.compile(r"space=(\w+)"), re.compile(r"tag = '([^'\n]*)")


@dataclass(slots=True)
class Allocation:
    """The sizes are the report's own, which are rounded. An old report of vmem gives none."""

    line: int
    size_bytes: int | None
    is_numbered: bool = False
    unpadded_bytes: int | None = None
    shape: str | None = None
    label: str | None = None
    """The name of an instruction, or XLA's words for what has none."""
    is_instruction: bool = False
    kind: str | None = None
    origin: Origin = field(default_factory=Origin)

    @property
    def is_described(self) -> bool:
        """Any program may print a size and a shape, but only XLA prints the rest."""
        return bool(self.label or self.kind or self.unpadded_bytes or any(self.origin))


@dataclass(slots=True)
class OutOfMemory:
    line: int
    is_failure: bool = False
    """False for a list of allocations that comes with no word of running out."""
    space: str | None = None
    needed_bytes: int | None = None
    available_bytes: int | None = None
    is_one_request: bool = False
    """Whether `needed_bytes` is a single allocation that failed, and not the program's total."""
    parts: dict[str, int] = field(default_factory=dict)
    culprit: Allocation | None = None
    """The instruction whose scoped memory did not fit."""
    allocations: list[Allocation] = field(default_factory=list)
    count: int = 1
    """How often the log repeats the report, as for each worker or each chained exception."""


def _bytes(text: str) -> int:
    """XLA's `4.00G` and `3.83GiB` both count in powers of 1024."""
    number = text.rstrip("BKMGTPEi ")
    unit = text.removeprefix(number).strip()[:1] or "B"
    return round(Decimal(number) * (1 << 10 * "BKMGTPE".index(unit)))


def find_reports(text: str) -> list[OutOfMemory]:
    """The distinct reports in `plain_text`, in their order."""
    distinct: list[OutOfMemory] = []
    latest: dict[object, OutOfMemory] = {}
    for report in _Reader(text).read():
        key = f"{report.needed_bytes:.2e}" if report.needed_bytes else report.space
        first = latest.get(key)
        if first is None or not _repeats(first, report):
            distinct.append(report)
            latest[key] = report
            continue
        first.count += 1
        first.is_failure |= report.is_failure
        first.space, first.parts = first.space or report.space, first.parts or report.parts
        first.available_bytes = first.available_bytes or report.available_bytes
        first.allocations = max(first.allocations, report.allocations, key=len)
    return distinct


def _repeats(first: OutOfMemory, second: OutOfMemory) -> bool:
    """Either may be cut short."""
    pairs = zip(first.allocations, second.allocations, strict=False)
    is_same_space = not (first.space and second.space) or first.space == second.space
    return is_same_space and all(a.size_bytes == b.size_bytes for a, b in pairs)


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._lines = text, LineCounter(text)
        self._reports: list[OutOfMemory] = []
        self._entry: Allocation | None = None
        self._numbered: dict[str, Allocation] = {}
        self._number: str | None = None
        self._limit: int | None = None
        self._is_in_totals = False

    def read(self) -> Iterator[OutOfMemory]:
        for match, end in tokens(_TOKENS, self._text):
            self._token(match, end)
        for report in self._reports:
            is_xla = report.is_failure or report.space
            report.allocations = [
                each
                for each in report.allocations
                if each.is_described or (is_xla and each.is_numbered)
            ]
            if report.is_failure or report.allocations:
                yield report

    def _token(self, match: re.Match[str], end: int) -> None:
        line, report = self._lines.at(match.start()), self._reports[-1] if self._reports else None
        if match["headline"]:
            self._headline(match, line)
        elif match["size"]:
            self._start_entry(line, _bytes(match["size"]), match["number"] or self._number)
        elif match["buffer"]:
            self._number = match["buffer"]
        elif match["end"]:
            self._entry = None
        elif report is None:
            return
        elif match["field"]:
            self._field(report, line, match["field"].lower(), self._rest(match, end))
        elif match["totals"]:
            self._is_in_totals = match["totals"].startswith("Total")
        elif match["part"]:
            self._part(report, match["part"], _bytes(match["bytes"]))
        elif match["culprit"]:
            report.culprit = Allocation(line, None)
            _describe(report.culprit, self._rest(match, end))
        else:
            self._single(report, line, self._rest(match, end))

    def _rest(self, match: re.Match[str], end: int) -> str:
        """Up to the next token. An operator's name may have escaped line breaks."""
        return self._text[match.end() : end].partition("\n")[0].strip()

    def _new_report(self, line: int) -> OutOfMemory:
        self._reports.append(OutOfMemory(line))
        self._entry, self._numbered = None, {}
        return self._reports[-1]

    def _headline(self, match: re.Match[str], line: int) -> None:
        """Several sentences make one headline, unless they disagree or a list is between them."""
        found = (each.match(self._text, match.start()) for each in _HEADLINE_PATTERNS)
        said = next(filter(None, found)).groupdict()
        space = (said.get("space") or "").lower() or None
        needed, available = (
            _bytes(figure) if figure else None
            for figure in (said.get("needed") or said.get("request"), said.get("available"))
        )
        if needed is not None and "more" in said:
            needed += _bytes(said["more"])
        report = self._reports[-1] if self._reports else None
        if (
            report is None
            or any(each.is_numbered or each.is_described for each in report.allocations[-1:])
            or (space and report.space and space != report.space)
            or (needed and report.needed_bytes and not 0.99 < needed / report.needed_bytes < 1.01)
        ):
            report = self._new_report(line)
        report.space = space or report.space
        report.needed_bytes = needed or report.needed_bytes
        report.available_bytes = report.available_bytes if available is None else available
        report.is_failure |= "heading" not in said
        report.is_one_request |= "request" in said

    def _part(self, report: OutOfMemory, name: str, size: int) -> None:
        if name == "Limit:":  # The statistics of a GPU's allocator.
            self._limit = size
        elif name == "InUse:":
            if self._limit is not None and report.is_one_request and report.available_bytes is None:
                report.available_bytes = max(self._limit - size, 0)
        elif self._is_in_totals or " " in name:  # A lone word could be any line of the log.
            report.parts.setdefault(_PARTS[name], size)

    def _start_entry(self, line: int, size: int, number: str | None) -> None:
        """The lines of several workers may alternate, and then repeat a number with its size."""
        earlier, self._number = self._numbered.get(number or ""), None
        if earlier and earlier.size_bytes == size:
            self._entry = earlier
            return
        report = self._new_report(line) if earlier or not self._reports else self._reports[-1]
        self._entry = Allocation(line, size, bool(number))
        report.allocations.append(self._entry)
        if number:
            self._numbered[number] = self._entry

    def _field(self, report: OutOfMemory, line: int, name: str, text: str) -> None:
        if self._entry is None and name == "xla label" and report.space and not self._numbered:
            self._entry = Allocation(line, None)
            report.allocations.append(self._entry)
        if (entry := self._entry) is None:
            return
        if name == "operator":
            entry.origin = read_origin(text)
        elif name == "xla label":
            _describe(entry, text)
        elif name == "allocation type":
            entry.kind, self._entry = _first_line(text), None
        elif name == "unpadded size":
            size = re.match(_BYTES, text)
            entry.unpadded_bytes = _bytes(size[0]) if size else None
        elif shape := _SHAPE.match(text):
            entry.shape = entry.shape or shape[0]
            entry.kind = entry.kind if name == "shape" else "argument"

    def _single(self, report: OutOfMemory, line: int, text: str) -> None:
        """One allocation that is larger than the whole space."""
        shape, space, tag = (pattern.search(text) for pattern in (_SHAPE, _SPACE, _TAG))
        report.space = space[1] if space else report.space
        label = _first_line(tag[1]) if tag else "one allocation"
        report.allocations.append(
            Allocation(line, report.needed_bytes, shape=shape and shape[0], label=label)
        )


def _first_line(text: str) -> str:
    """A line of a notebook or of JSON ends in the punctuation of its string."""
    return " ".join(text.partition(BREAK)[0].split()).rstrip('",}')


def _describe(entry: Allocation, label: str) -> None:
    """A label is an instruction with its metadata, or its name, or a phrase."""
    instruction = _INSTRUCTION.match(label)
    entry.label = instruction[1] if instruction else _first_line(label)
    entry.is_instruction = bool(instruction)
    if not any(entry.origin):
        entry.origin = read_origin(label)
