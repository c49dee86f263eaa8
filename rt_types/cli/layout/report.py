"""The layout report as plain data. `--json` prints it as it is, and the text is made from it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from rt_types.elements import find_element
from rt_types.errors import ArgumentError, ParseError
from rt_types.layout.algebra.bitcasts import reshape_is_bitcast
from rt_types.layout.algebra.proofs import probes
from rt_types.layout.xla import shapes
from rt_types.layout.xla.shapes import AnyShape, OpaqueShape, Shape, TupleShape
from rt_types.layout.xla.values import ATTRIBUTES, Layout, why_no_offsets
from rt_types.layout.xla.waste import best_order, padding_causes, unpadded_bytes

Report: TypeAlias = dict[str, Any]

HEAD = {"schema_version": 1}
_MEMREF = re.compile(
    r"memref<(?P<sizes>(?:(?:\d+|\?)x)*)(?P<element>\w+(?:<\w+>)?)(?:,#rt\.layout<(?P<layout>.*)>)?>"
)


def read_subject(text: str) -> AnyShape:
    """A shape, or the MLIR type that is equivalent to one."""
    compact = "".join(text.split())
    if compact.startswith(("memref<", "tensor<", "vector<")):
        return _shape_of_memref(compact)
    if layout := _lone_layout(text):
        example = f"f32[{','.join(['100'] * (layout.rank or layout.is_sparse))}]{layout}"
        raise ParseError(
            f"{layout} is only a layout, and offsets also depend on the element type and the sizes\n"
            f"note: put those in front, as in '{example.removesuffix('{}')}'"
        )
    return shapes.parse_shape(text)


def _lone_layout(text: str) -> Layout | None:
    compact = "".join(text.split())
    if not compact.startswith(("{", "#rt.layout<", "sparse{")):
        return None
    return Layout.parse(compact.removeprefix("#rt.layout<").removesuffix(">"))


def read_pair(texts: Sequence[str]) -> tuple[Shape, Shape]:
    """Two shapes; or a shape and another layout for it; or a shape and two layouts."""
    layouts = [_lone_layout(text) for text in texts]
    array = shapes.as_shape(read_subject(texts[layouts.index(None) if None in layouts else 0]))
    given = [
        replace(array, layout=layout) if layout else shapes.as_shape(read_subject(text))
        for text, layout in zip(texts, layouts, strict=True)
    ]
    if len(given) == 3 and layouts.count(None) == 1:
        del given[layouts.index(None)]
    if len(given) != 2:
        raise ArgumentError(
            f"expected two layouts to compare, got {len(given)}\n"
            "note: give two shapes, or a shape and one or two layouts"
        )
    first, second = given
    if (first.element_type, first.dimensions) != (second.element_type, second.dimensions):
        raise ArgumentError(
            f"expected two layouts of one array, got {first} and {second}\n"
            "note: give the same element type and sizes, or only the second layout"
        )
    return first, second


def _shape_of_memref(text: str) -> AnyShape:
    match = _MEMREF.fullmatch(text)
    element = find_element(match["element"]) if match else None
    if not match or not element or not element.xla_name:
        raise ParseError(
            "this MLIR type has no XLA shape: expected a memref of one of XLA's element types, "
            "with no layout or an #rt.layout\n"
            "note: write a shape such as 'f32[3,5]{1,0}', or ask `rt-types abi` about the type"
        )
    sizes = ",".join(match["sizes"].split("x")[:-1])
    shape = f"{element.xla_name}[{sizes}]{match['layout'] or ''}"
    return shapes.parse_shape(shape.removesuffix("{}"))


def of_shape(shape: AnyShape, index: Sequence[int] | None, offset: int | None) -> Report:
    report = HEAD | (_tuple(shape) if isinstance(shape, TupleShape) else of_leaf(shape))
    if index is None and offset is None:
        return report
    if not isinstance(shape, Shape):
        raise ArgumentError(
            f"only an array has indices and offsets, but this is of the kind '{report['kind']}'\n"
            "note: give the shape of one array"
        )
    if index is not None:
        report["at_index"] = _slot(shape, shape.offset(index))
    if offset is not None:
        report["at_offset"] = _slot(shape, offset)
    return report


def of_pair(
    pair: tuple[Shape, Shape],
    roles: tuple[str, str],
    index: Sequence[int] | None = None,
    offset: int | None = None,
) -> Report:
    first, second = pair
    sides = [
        {"role": role, **of_shape(shape, index, offset)}
        for role, shape in zip(roles, pair, strict=True)
    ]
    has_offsets = not any(None in each.dimensions or why_no_offsets(each.layout) for each in pair)
    for side, (source, result) in zip(sides, (pair, pair[::-1]), strict=True):
        del side["schema_version"]
        is_bitcast = reshape_is_bitcast(source, result) if has_offsets else None
        side["serves_as_other"] = source.layout is result.layout or is_bitcast
    fields = ["minor_to_major", *(name for name, _ in ATTRIBUTES.values()), "max_sparse_elements"]
    return {
        "layouts": sides,
        "differences": [f for f in fields if getattr(first.layout, f) != getattr(second.layout, f)],
        "moved_element": _moved_element(first, second) if has_offsets else None,
    }


def _moved_element(first: Shape, second: Shape) -> Report | None:
    """An element that has two offsets, and is near the origin, where the pictures show it."""
    tried = sorted(probes(first.sizes), key=sum) if first.num_elements else []
    for index in tried:
        offsets = [first.offset(index), second.offset(index)]
        if offsets[0] != offsets[1]:
            return {"index": index, "offsets": offsets}
    return None


def _slot(shape: Shape, offset: int) -> Report:
    byte, bit = divmod(offset * shape.element_size_in_bits, 8)
    return {"index": shape.index(offset), "offset": offset, "offset_bytes": byte, "bit": bit}


def _tuple(shape: TupleShape) -> Report:
    members: list[Report] = [{"path": at, **of_leaf(leaf)} for at, leaf in shapes.leaves_of(shape)]
    totals = {}
    for key in ("size_bytes", "padding_bytes", "waste_bytes"):
        parts = [member[key] for member in members]
        totals[key] = None if None in parts else sum(parts)
    return {"kind": "tuple", "shape": str(shape), **totals, "members": members}


def of_leaf(shape: Shape | OpaqueShape) -> Report:
    if isinstance(shape, OpaqueShape):
        sizes = {"size_bytes": shape.size_bytes, "padding_bytes": 0, "waste_bytes": 0}
        return {"kind": shape.element_type, "shape": str(shape), **sizes}
    layout, is_sized = shape.layout, None not in shape.dimensions
    counts = ("num_elements", "num_slots", "size_bytes", "padding_bytes", "strides")
    return {
        "kind": "array",
        "shape": str(shape),
        "element_type": shape.element_type,
        "dimensions": shape.dimensions,
        "dynamic_dimensions": shape.dynamic_dimensions,
        "layout": str(layout),
        "minor_to_major": layout.minor_to_major,
        "tiles": [tile.dimensions for tile in layout.tiles],
        "element_size_in_bits": shape.element_size_in_bits,
        "memory_space": layout.memory_space,
        "mlir_type": _mlir_type(shape),
        **{key: getattr(shape, key) if is_sized else None for key in counts},
        "xla_size_bytes": shapes.xla_size_bytes(shape) if is_sized else None,
        "waste_bytes": shape.size_bytes - unpadded_bytes(shape) if is_sized else None,
        **_advice(shape),
    }


def _advice(shape: Shape) -> Report:
    if None in shape.dimensions or not shape.layout.tiles:
        return {"faults": [], "best_order": None}
    layout, is_proven = best_order(shape.layout, shape.sizes)
    best = replace(shape, layout=layout)
    return {
        "faults": [cause._asdict() for cause in padding_causes(shape.layout, shape.sizes)],
        "best_order": {
            "shape": str(best),
            "minor_to_major": layout.minor_to_major,
            "size_bytes": best.size_bytes,
            "is_proven": is_proven,
        },
    }


def _mlir_type(shape: Shape) -> str | None:
    """None where no memref has the same bytes: that of `<=N` would shrink with the size."""
    layout, element = shape.layout, shapes.element_of(shape)
    is_bounded = sum(shape.dynamic_dimensions) > shape.dimensions.count(None)
    if why_no_offsets(layout) or is_bounded or not find_element(element.name):
        return None
    if layout.element_size_in_bits not in (0, element.bits):
        from rt_types.types import parse_type  # Only an unusual width is worth loading xDSL for.
        from rt_types.types.layouts import layout_error

        if layout_error(layout, shape.rank, parse_type(element.name)):
            return None
    sizes = "".join(f"{'?' if size is None else size}x" for size in shape.dimensions)
    attribute = "" if layout == Layout.row_major(shape.rank) else f", #rt.layout<{layout}>"
    return f"memref<{sizes}{element.name}{attribute}>"
