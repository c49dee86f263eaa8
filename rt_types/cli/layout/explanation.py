"""What a shape's layout means, in words: a heading and a sentence or two for each part."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import TypeAlias

from rt_types.cli.layout.report import Report
from rt_types.layout.xla.shapes import Shape, element_of
from rt_types.layout.xla.values import Layout, Tile, attribute_text

Facts: TypeAlias = Iterator[tuple[str, str]]

_UNITS = ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def rounded_bytes(size: int) -> str:
    power = min((size.bit_length() - 1) // 10, len(_UNITS))
    return f"{size / 1024**power:.2f} {_UNITS[power - 1]}" if power > 0 else f"{size} B"


def exact_bytes(size: int) -> str:
    return count(size, "byte") + f" ({rounded_bytes(size)})" * (size >= 1024)


def listed(items: Sequence[object]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def explain(shape: Shape, report: Report) -> Facts:
    yield from _elements(shape)
    yield from _order(shape)
    yield from _tiles(shape.layout)
    yield from _slot_width(shape)
    yield from _attributes(shape.layout)
    if report["size_bytes"] is None:
        yield "Size", "Unknown until each ? has a size. Write one in for bytes, waste and pictures."
    else:
        yield from _size(shape, report)
        yield from _strides(shape)
        yield from _waste(shape, report)
    if report["mlir_type"]:
        yield "In MLIR", report["mlir_type"]


def _elements(shape: Shape) -> Facts:
    kind = f"{shape.element_type}, {count(shape.element_size_in_bits, 'bit')}"
    if not shape.rank:
        yield "Elements", f"One scalar of {kind}."
    else:
        sizes = " x ".join("?" if size is None else str(size) for size in shape.dimensions)
        is_product = shape.rank > 1 and None not in shape.dimensions
        total = f" = {shape.num_elements:,}" if is_product else ""
        yield "Elements", f"{sizes}{total} of {kind} each."
    for number, size in enumerate(shape.dimensions):
        if size is None:
            yield "?", f"Dimension {number} is dynamic, and has no bound."
        elif shape.dynamic_dimensions[number]:
            yield f"<={size}", f"Dimension {number} is dynamic. It is stored as if it were {size}."
    if shape.is_buffer:
        yield "b(...)", "A buffer, which XLA may change in place."


def _order(shape: Shape) -> Facts:
    layout, order = shape.layout, shape.layout.minor_to_major
    if layout.max_sparse_elements is not None:
        most, each = count(layout.max_sparse_elements, "element"), count(shape.rank, "coordinate")
        yield str(layout), f"XLA's old sparse format: at most {most}, each with {each} of int64."
    elif shape.rank > 1:
        name = "Row-major: dimension" if order[::-1] == tuple(sorted(order)) else "Dimension"
        name = "Column-major: dimension" if order == tuple(sorted(order)) else name
        middle = "".join(f", then {number}" for number in order[1:-1])
        text = f"{name} {order[0]} varies fastest{middle}, and dimension {order[-1]} slowest."
        yield str(Layout(order)), text


def _tiles(layout: Layout) -> Facts:
    """Each axis keeps a name through the tiles, so that a later tile can say what it cuts."""
    axes = [f"dimension {number}" for number in layout.major_to_minor]
    inside = 0
    for level, tile in enumerate(layout.tiles):
        length = len(tile.dimensions)
        missing = max(length - len(axes), 0)
        axes = ["an added dimension of size 1"] * missing + axes
        cut, sizes = _merged(axes[-length:], tile)
        lengths = (f"{size} along" if size else "the whole of" for size in sizes)
        along = listed([f"{size} {axis}" for size, axis in zip(lengths, cut, strict=True)])
        tiles = "tiles" if None in sizes else f"tiles of {count(prod(filter(None, sizes)), 'slot')}"
        if not level:
            text = f"The array is cut into {tiles}: {along}. "
            text += "Tiles are stored one after another, and partial ones are padded."
        else:
            whole = "Each tile is cut again" if length <= inside else "The tiled array is cut again"
            text = f"{whole}, into {tiles}: {along}."
            if len(sizes) == 2 and sizes[1] == 1 != sizes[0]:
                text += " That interleaves neighbouring rows, as TPUs do to fill a word."
        if "*" in tile.dimensions:
            text += " A * merges a dimension into the next before the cut."
        yield "T" * (not level) + str(tile), text
        axes[-length:] = [*(f"the tiles of {axis}" for axis in cut), *cut]
        inside = len(cut)


def _merged(axes: Sequence[str], tile: Tile) -> tuple[list[str], list[int | None]]:
    """The axes that a tile cuts, and its size along each, which for a `d` is None."""
    names, sizes, pending = [], [], []
    for axis, size in zip(axes, tile.dimensions, strict=True):
        # A name that grew with every tile would soon be unreadable.
        pending.append(axis if len(axis) < 80 else "a merged dimension")
        if size != "*":
            names.append(f"({' * '.join(pending)})" if len(pending) > 1 else pending[0])
            sizes.append(None if size == "d" else size)
            pending = []
    return names, sizes


def _slot_width(shape: Shape) -> Facts:
    bits, element = shape.layout.element_size_in_bits, element_of(shape)
    if planes := shape.layout.bit_planes:
        parts = [
            f"bits {offset} to {offset + width - 1}"
            + f" in tiles {''.join(map(str, tiles))}" * bool(tiles)
            for offset, width, tiles in planes
        ]
        whole = "Each innermost tile" if shape.layout.tiles else "The array"
        text = f"{whole} is stored as {len(planes)} bit planes, one after another: {listed(parts)}."
        yield attribute_text(shape.layout, "BP"), text + " So no element has a single offset."
        return
    if not bits:
        if element.bits < 8 and not shape.layout.is_sparse:
            yield "No E", f"Each element takes a whole byte. E({element.bits}) would pack them."
        return
    text = f"Each slot takes {count(bits, 'bit')}."
    if bits % 8:
        share = f"{8 // bits} to a byte" if 8 % bits == 0 else "across bytes"
        text += f" They are packed {share}, low bits first, with no gap between rows."
    if bits < element.bits:
        text += f" That is too few for {shape.element_type}, which has {element.bits}."
    yield f"E({bits})", text


def _attributes(layout: Layout) -> Facts:
    if (step := layout.tail_padding_alignment_in_elements) > 1:
        yield f"L({step})", f"Padding at the end makes the number of slots a multiple of {step}."
    if types := attribute_text(layout, "#") + attribute_text(layout, "*"):
        yield types, "The types of a sparse array's indices and pointers, which move no element."
    if space := layout.memory_space:
        yield f"S({space})", f"It is in the device's memory space {space}, which moves no element."
    for split in layout.split_configs:
        where = f"before {listed(split.split_indices)}" if split.split_indices else "nowhere"
        number = layout.major_to_minor[split.dimension]
        text = f"Dimension {number} is split between memories {where}."
        yield f"SC{split}", text + " The sizes and offsets here are those of the whole."
    if prefix := layout.dynamic_shape_metadata_prefix_bytes:
        text = f"The dynamic sizes take {count(prefix, 'byte')} before the data."
        yield f"M({prefix})", text + " The sizes and offsets here leave that out."


def _size(shape: Shape, report: Report) -> Facts:
    text = f"{exact_bytes(shape.size_bytes)} in {count(shape.num_slots, 'slot')}"
    if shape.layout.is_sparse:
        yield "Size", f"{text}, coordinates included."
        return
    yield "Size", f"{text}." if shape.num_slots else "0 bytes: the array is empty."
    if slots := shape.num_slots - shape.num_elements:
        text = f"{exact_bytes(shape.padding_bytes)} in {count(slots, 'slot')}"
        yield "Padding", f"{text}, {percent(slots, shape.num_slots)} of the whole."
    else:
        yield "Padding", "None."
    if report["xla_size_bytes"] not in (None, shape.size_bytes):
        text = f"XLA's ArraySize gives {exact_bytes(report['xla_size_bytes'])}: it counts only "
        text += "the first tile and the largest split, and L only if there is a tile."
        yield "In XLA", text


def percent(part: int, whole: int) -> str:
    share = part / whole
    return "under 0.1%" if share < 0.001 else "over 99.9%" if share > 0.999 else f"{share:.1%}"


def _strides(shape: Shape) -> Facts:
    strides, bits = shape.strides, shape.element_size_in_bits
    if strides is None:
        yield "Strides", "None: no strides describe this layout."
    elif strides:
        in_bytes = "" if bits % 8 else f", or {[stride * bits // 8 for stride in strides]} in bytes"
        yield "Strides", f"{list(strides)} in elements{in_bytes}."


def cause_text(cause: Report) -> str:
    numbers, growth = cause["dimensions"], f"from {cause['size']:,} to {cause['padded_size']:,}"
    if not numbers:
        return f"the tile has a higher rank than the array, and pads an added dimension {growth}"
    if len(numbers) == 1:
        return f"dimension {numbers[0]} is padded {growth}"
    return f"dimensions {listed(numbers)} are padded together {growth}"


def _growth(size: int, padded: int) -> str:
    if padded >= 2 * size:
        return f"{padded / size:,.1f}x"
    return f"{percent(padded - size, size)} more"


def _waste(shape: Shape, report: Report) -> Facts:
    causes = [
        f"{cause_text(cause)} ({_growth(cause['size'], cause['padded_size'])})"
        for cause in report["faults"]
    ]
    tiled_slots = shape.num_elements
    for cause in report["faults"]:
        tiled_slots = tiled_slots // cause["size"] * cause["padded_size"]
    tail = shape.num_slots - tiled_slots
    if tail and shape.layout.tail_padding_alignment_in_elements > 1:
        causes.append(f"L adds {count(tail, 'slot')}")
    if report["waste_bytes"] > shape.padding_bytes:
        letters = "BP" if shape.layout.bit_planes else "E"
        causes.append(f"{letters} widens each element from {8 * element_of(shape).size_bytes} bits")
    if causes:
        text = "; ".join(causes)
        yield "At fault", f"{text[0].upper()}{text[1:]}."
    if report["faults"] and shape.rank > 1:
        yield "Best order", _best_order(shape, report["best_order"])


def _best_order(shape: Shape, best: Report) -> str:
    doubt = " There are too many orders to be sure that none is better." * (not best["is_proven"])
    if saved := shape.size_bytes - best["size_bytes"]:
        size = exact_bytes(best["size_bytes"])
        return f"{best['shape']} takes {size}, {percent(saved, shape.size_bytes)} less.{doubt}"
    return f"This one: no other order is smaller under these tiles.{doubt}"
