"""The report of a dump or a log as plain data: its shapes, ranked by the memory that they waste."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rt_types.cli.layout.report import HEAD, Report, of_leaf
from rt_types.errors import ParseError
from rt_types.layout.algebra.tiling import slot_count
from rt_types.layout.checks import INT64_MAX
from rt_types.layout.xla.log_scanner import Occurrences, find_shapes
from rt_types.layout.xla.shapes import Shape
from rt_types.layout.xla.waste import unpadded_bytes

_TPU_TILE = (8, 128)
_LOG_PRECISION = 0.05
"""A report's figures are rounded, to as little as one decimal place."""


def of_log(text: str, name: str, limit: int | None) -> Report:
    """The shapes of a dump or a log, the most wasteful first. Ties go to the larger."""
    found = find_shapes(text)
    if not found.shapes:
        raise ParseError(_nothing_found(name, found.malformed_lines))
    ranked = sorted(
        map(_measure, found.shapes.values()),
        key=lambda each: (-(each.waste_bytes or 0), -(each.size_bytes or 0)),
    )
    return HEAD | {
        "kind": "log",
        "file": name,
        "num_shapes": len(ranked),
        "num_wasteful": sum(bool(each.waste_bytes) for each in ranked),
        "num_mentions": sum(each.seen.count for each in ranked),
        "num_malformed": found.num_malformed,
        "malformed_lines": found.malformed_lines,
        "shapes": [_entry(each) for each in ranked[:limit]],
    }


class _Measured(NamedTuple):
    seen: Occurrences
    shape: Shape
    """The shape in memory, which may have a tile that the log does not print."""
    size_bytes: int | None
    waste_bytes: int | None


def _entry(measured: _Measured) -> Report:
    seen, shape, size_bytes, waste_bytes = measured
    return of_leaf(shape) | {
        "shape": str(seen.shape),
        "assumed_shape": None if shape is seen.shape else str(shape),
        "is_sized_by_log": size_bytes is not None and size_bytes != shape.size_bytes,
        "size_bytes": size_bytes,
        "waste_bytes": waste_bytes,
        "count": seen.count,
        "lines": seen.lines,
        "names": seen.names,
    }


def _measure(seen: Occurrences) -> _Measured:
    """Many reports print no tiles. If one reports padding anyway, its figures are used, and the
    usual TPU tile is assumed where that gives the reported size."""
    shape, logged = seen.shape, seen.logged
    if None in shape.dimensions:
        return _Measured(seen, shape, None, None)
    is_padded = logged and logged.size_bytes > logged.unpadded_bytes
    if logged and is_padded and not shape.layout.tiles and not shape.layout.is_sparse:
        tiled = shape.layout.replace(tiles=[_TPU_TILE])
        size = slot_count(tiled, shape.sizes) * shape.element_size_in_bits // 8
        is_match = abs(size - logged.size_bytes) <= _LOG_PRECISION * logged.size_bytes
        if not (is_match and shape.rank > 1 and shape.size_bytes < size <= INT64_MAX // 8):
            waste = logged.size_bytes - logged.unpadded_bytes
            return _Measured(seen, shape, logged.size_bytes, waste)
        shape = replace(shape, layout=tiled)
    return _Measured(seen, shape, shape.size_bytes, shape.size_bytes - unpadded_bytes(shape))


def _nothing_found(name: str, malformed_lines: Sequence[int]) -> str:
    if malformed_lines:
        return (
            f"{name}:{malformed_lines[0]}: this shape is malformed, and there is no valid one\n"
            "note: give that shape alone to see what is wrong with it"
        )
    return (
        f"found no shape such as f32[3,5]{{1,0}} in {name}\n"
        "note: give HLO or a log as text, neither compressed nor a proto; "
        "for MLIR there is `rt-types abi`"
    )
