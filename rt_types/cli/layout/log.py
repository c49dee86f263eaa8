"""The report of a dump or a log as plain data: what filled the memory, where XLA copies, which
layouts disagree, and the shapes, ranked by the memory that they waste."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rt_types.cli.layout.report import HEAD, Report, of_leaf, of_pair
from rt_types.errors import ParseError
from rt_types.layout.xla.hlo_copies import Copy, Dump, find_copies
from rt_types.layout.xla.log_scanner import MAX_LISTED, Findings, Mentions, find_shapes, note
from rt_types.layout.xla.log_text import plain_text, read_shape
from rt_types.layout.xla.mismatches import find_mismatches
from rt_types.layout.xla.oom_reports import Allocation, OutOfMemory, find_reports
from rt_types.layout.xla.shapes import Shape
from rt_types.layout.xla.values import why_no_offsets
from rt_types.layout.xla.waste import is_about, unpadded_bytes, with_usual_tiles


def of_log(text: str, name: str, limit: int | None) -> Report:
    """`limit` cuts each list, but no total."""
    text = plain_text(text)
    found, reports, mismatches = find_shapes(text), find_reports(text), find_mismatches(text)
    if not (found.shapes or reports or mismatches):
        raise ParseError(_nothing_found(name, found))
    ranked = _ranked(found, (entry for report in reports for entry in report.allocations))
    return HEAD | {
        "kind": "log",
        "file": name,
        "num_shapes": len(ranked),
        "num_wasteful": sum(bool(measured.waste_bytes) for measured, _ in ranked),
        "num_mentions": sum(seen.count for _, seen in ranked),
        "num_malformed": found.malformed.count,
        "malformed_lines": found.malformed.lines,
        "shapes": [_array(measured) | _places(seen) for measured, seen in ranked[:limit]],
        "unknown_shapes": [
            {"shape": text, "element_type": text.partition("[")[0], **_places(seen)}
            for text, seen in found.of_unknown_type.items()
        ],
        "num_out_of_memory": len(reports),
        "out_of_memory": [_out_of_memory(report, limit) for report in reports[:limit]],
        "num_mismatches": len(mismatches),
        "mismatches": [
            {"line": line, **of_pair(pair, roles)} for line, pair, roles in mismatches[:limit]
        ],
        **_copies(find_copies(text), limit),
    }


class _Measured(NamedTuple):
    printed: Shape
    shape: Shape
    """The shape in memory, which may have a tile that the log does not print."""
    size_bytes: int | None
    waste_bytes: int | None


def _ranked(found: Findings, allocations: Iterable[Allocation]) -> list[tuple[_Measured, Mentions]]:
    """The most wasteful first. Ties go to the larger."""
    largest: dict[Shape, Allocation] = {}
    for entry in allocations:
        if (shape := read_shape(entry.shape or "")) in found.shapes:
            largest[shape] = max(largest.get(shape, entry), entry, key=lambda a: a.size_bytes or 0)
            if entry.is_instruction and entry.label:
                note(found.shapes[shape].names, entry.label)
    measured = ((_measure(shape, largest.get(shape)), seen) for shape, seen in found.shapes.items())
    return sorted(measured, key=lambda m: (-(m[0].waste_bytes or 0), -(m[0].size_bytes or 0)))


def _measure(printed: Shape, entry: Allocation | None) -> _Measured:
    """Many reports print no tiles. If one reports padding anyway, one of TPU's usual tiles is
    assumed where that gives the reported size, and otherwise the report's figures are used."""
    shape, layout = printed, printed.layout
    if None in shape.dimensions:
        return _Measured(printed, shape, None, None)
    if entry and entry.size_bytes and not (layout.tiles or why_no_offsets(layout)):
        size, unpadded = entry.size_bytes, entry.unpadded_bytes
        is_padded = size > unpadded if unpadded else not is_about(shape.size_bytes, size)
        if is_padded and (tiled := with_usual_tiles(shape, size)):
            shape = tiled
        elif is_padded and unpadded:
            return _Measured(printed, shape, size, size - unpadded)
    return _Measured(printed, shape, shape.size_bytes, shape.size_bytes - unpadded_bytes(shape))


def _array(measured: _Measured) -> Report:
    printed, shape, size_bytes, waste_bytes = measured
    return of_leaf(shape) | {
        "shape": str(printed),
        "assumed_shape": None if shape is printed else str(shape),
        "is_sized_by_log": size_bytes is not None and size_bytes != shape.size_bytes,
        "size_bytes": size_bytes,
        "waste_bytes": waste_bytes,
    }


def _places(seen: Mentions) -> Report:
    return {"count": seen.count, "lines": seen.lines, "names": seen.names}


def _out_of_memory(report: OutOfMemory, limit: int | None) -> Report:
    equal: dict[object, list[Allocation]] = defaultdict(list)
    for entry in report.allocations:
        equal[entry.size_bytes, entry.shape or entry.label].append(entry)
    groups = sorted(map(_allocations, equal.values()), key=lambda each: -(each["total_bytes"] or 0))
    return {
        "line": report.line,
        "count": report.count,
        "is_failure": report.is_failure,
        "space": report.space,
        "needed_bytes": report.needed_bytes,
        "available_bytes": report.available_bytes,
        "is_one_request": report.is_one_request,
        "parts": [{"name": name, "size_bytes": size} for name, size in report.parts.items()],
        "failed_in": report.culprit and _origins([report.culprit])[0],
        "num_allocations": len(report.allocations),
        "num_groups": len(groups),
        **{
            key: sum(group[key] or 0 for group in groups)
            for key in ("total_bytes", "waste_bytes", "saved_bytes")
        },
        "allocations": groups[:limit],
    }


def _allocations(equal: Sequence[Allocation]) -> Report:
    """A shape tells of the waste only if it has the size that the report states."""
    entry, count = equal[0], len(equal)
    size, shape = entry.size_bytes, read_shape(entry.shape or "")
    array = _array(_measure(shape, entry)) if shape and size else None
    if array and not is_about(array["size_bytes"] or 0, size or 0):
        array = None
    waste = max(size - entry.unpadded_bytes, 0) if size and entry.unpadded_bytes else 0
    best = array and array["best_order"]
    return {
        "shape": entry.shape,
        "count": count,
        "size_bytes": size,
        "total_bytes": size and count * size,
        "waste_bytes": count * (array["waste_bytes"] if array else waste),
        "saved_bytes": count * (array["size_bytes"] - best["size_bytes"]) if array and best else 0,
        "lines": [each.line for each in equal[:MAX_LISTED]],
        "origins": _origins(equal),
        "array": array,
    }


def _origins(entries: Sequence[Allocation]) -> list[Report]:
    """Each distinct operator and source line, the most frequent first, with its first label."""
    first = {entry.origin: entry for entry in reversed(entries)}
    return [
        {
            **origin._asdict(),
            "label": first[origin].label,
            "type": first[origin].kind,
            "count": count,
        }
        for origin, count in Counter(entry.origin for entry in entries).most_common()
    ]


def _copies(dump: Dump, limit: int | None) -> Report:
    entries = sorted(map(_copy, dump.copies), key=lambda entry: -(entry["size_bytes"] or 0))
    copies = [entry for entry in entries if not entry["is_bitcast"]]
    bitcasts = [entry for entry in entries if entry["is_bitcast"]]
    return {
        "unassigned_modules": list(dict.fromkeys(dump.unassigned_modules)),
        "num_copies": len(copies),
        "copied_bytes": sum(entry["size_bytes"] or 0 for entry in copies),
        "copies": copies[:limit],
        "num_bitcasts": len(bitcasts),
        "bitcasts": bitcasts[:limit],
    }


def _copy(copy: Copy) -> Report:
    fields, result = copy._asdict(), read_shape(copy.result)
    size = result.size_bytes if result and None not in result.dimensions else None
    origin = fields.pop("origin")
    return {**fields, **origin._asdict(), "size_bytes": size}


def _nothing_found(name: str, found: Findings) -> str:
    for text, seen in found.of_unknown_type.items():
        return (
            f"{name}:{seen.lines[0]}: the element type of {text} is unknown, and there is no other shape\n"
            "note: upgrade rt-types, or write a type of the same width in its place"
        )
    if found.malformed.count:
        return (
            f"{name}:{found.malformed.lines[0]}: this shape is malformed, and there is no valid one\n"
            "note: give that shape alone to see what is wrong with it"
        )
    return (
        f"found no shape such as f32[3,5]{{1,0}} in {name}\n"
        "note: give HLO or a log as text, neither compressed nor a proto; "
        "for MLIR there is `rt-types abi`"
    )
