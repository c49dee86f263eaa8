"""`sparse<indices, values>` literals. A small one is read as the dense literal of the same value."""

import math
import re

from xdsl.dialects import builtin
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, TensorType, i64
from xdsl.ir import Attribute, BuiltinAttribute, TypedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.printer import Printer

from rt_types.dialects.common import reading
from rt_types.dialects.syntax.literals import dense_attribute, dense_text, shaped_parts

_LARGEST_EXPANDED_BYTES = 64 << 10

_PARTS = re.compile(
    r"(?P<indices>\[(?:[^][]++|\[[^][]*+\])*+\]|[^][,]++)\s*+,\s*+(?P<values>.+)", re.DOTALL
)


@irdl_attr_definition
class SparseAttr(TypedAttribute, BuiltinAttribute):
    """A tensor of zeros, but for one value at each of some distinct row-major positions."""

    name = "sparse"

    type: TensorType[Attribute]
    positions: builtin.DenseArrayBase
    values: DenseIntOrFPElementsAttr

    def print_without_type(self, printer: Printer) -> None:
        shape = self.type.get_shape()
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        indices = [
            [position // stride % size for stride, size in zip(strides, shape, strict=True)]
            for position in reading.integers_in(self.positions)
        ]
        printer.print_string(f"sparse<{indices}, {dense_text(self.values).removeprefix('dense<')}")

    def print_builtin(self, printer: Printer) -> None:
        self.print_without_type(printer)
        printer.print_string(" : ")
        printer.print_attribute(self.type)


def sparse_attribute(body: str, type: Attribute) -> DenseIntOrFPElementsAttr | SparseAttr:
    """The literal `sparse<body> : type`. Raises `ValueError` if it is malformed."""
    shaped, part, parts = shaped_parts(type)
    step, count = part.compile_time_size * parts, shaped.element_count()
    entries = _entries(re.sub(r"//[^\n]*", "", body).strip(), shaped, step)
    if not entries:
        return DenseIntOrFPElementsAttr(shaped, BytesAttr(bytes(step * min(count, 1))))
    if count * step <= max(_LARGEST_EXPANDED_BYTES, len(body)):
        data = bytearray(count * step)
        for position, element in entries.items():
            data[position * step : (position + 1) * step] = element
        return DenseIntOrFPElementsAttr(shaped, BytesAttr(bytes(data)))
    if not isinstance(shaped, TensorType) or count >= 1 << 63:
        raise ValueError(f"{type} has too many elements for a literal")
    values = TensorType(shaped.element_type, [len(entries)])
    return SparseAttr(
        shaped,
        builtin.DenseArrayBase.from_list(i64, list(entries)),
        DenseIntOrFPElementsAttr(values, BytesAttr(b"".join(entries.values()))),
    )


def _entries(body: str, type: TensorType[Attribute], step: int) -> dict[int, bytes]:
    """Each element by its position. As upstream does, keep the first of two at one index."""
    if not body:
        return {}
    if (match := _PARTS.fullmatch(body)) is None:
        raise ValueError("a sparse literal is sparse<[[index, ...], ...], [value, ...]>")
    indices, values, shape = match["indices"].strip(), match["values"], type.get_shape()
    rank, rows = len(shape), indices.count("[") - 1
    if rows < 0:  # One number stands for every coordinate of every index.
        rows = 1 + (values.count("(") - 1 if "(" in values else values.count(","))
    elif not rows and rank == 1:
        rows = indices.count(",") + bool(indices.strip("[] \t\n"))
    is_flat = rank == 1 and indices.count("[") == 1
    listed = dense_attribute(indices, TensorType(i64, [rows] if is_flat else [rows, rank]))
    numbers = reading.integers_in(listed) * (rows * rank if len(listed) == 1 else 1)
    data = dense_attribute(values, TensorType(type.element_type, [rows])).data.data
    entries: dict[int, bytes] = {}
    for row in range(rows):
        index, position = numbers[row * rank : (row + 1) * rank], 0
        for coordinate, size in zip(index, shape, strict=True):
            if not 0 <= coordinate < size:
                raise ValueError(f"the index {list(index)} is outside the shape {list(shape)}")
            position = position * size + coordinate
        element = data if len(data) == step else data[row * step : (row + 1) * step]
        entries.setdefault(position, element)
    return entries
