"""The ops whose indices are data. Reads clamp them, and a scatter drops a window that does not fit."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxlib.mlir.dialects import stablehlo
from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, SSAValue

from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Values
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op, is_unsigned
from rt_types.lowering.frontend.stablehlo.rules.elementwise import convert, converted
from rt_types.lowering.frontend.stablehlo.rules.reductions import reducer_of
from rt_types.lowering.frontend.stablehlo.rules.shapes import numbers_in
from rt_types.lowering.ir.builder import INDEX, Condition, Extent
from rt_types.lowering.tensor.fusion.builder import Extents


def _room(b: ArrayBuilder, whole: Extents, window: Extents) -> Extents:
    """On each axis, the last index at which the window can start."""
    for axis, (size, length) in enumerate(zip(whole, window, strict=True)):
        message = ("a slice of size ", length, f" does not fit axis {axis}, of size ", size)
        b.check(b.compare(length, "ule", size), *message)
    return [size - length for size, length in zip(whole, window, strict=True)]


def _clamped(b: ArrayBuilder, start: SSAValue, type: Attribute, last: Extent) -> Extent:
    if last == 0:
        return 0
    if isinstance(last, int) and isinstance(known := b.extent(start), int) and known >= 0:
        return min(known, last)
    wide = convert(b, start, type, i64)
    if not is_unsigned(type):
        wide = b.value("arith.maxsi", [wide, b.constant(0, i64)], i64)
    return b.extent(b.integer(b.value("arith.minui", [wide, b.integer(last)], i64), INDEX))


def _starts(b: Importer, op: Op, first: int, window: Extents) -> Extents:
    room = enumerate(_room(b, b.sizes(op.operands[0]), window), first)
    return [_clamped(b, op.operands[n], op.element(n), last) for n, last in room]


def _dynamic_slice(b: Importer, op: Op) -> Values:
    sizes = op.integers("slice_sizes")
    return [b.sliced(op.operands[0], _starts(b, op, 1, sizes), sizes)]


def _dynamic_update_slice(b: Importer, op: Op) -> Values:
    whole, part = op.operands[:2]
    return [b.inserted(part, whole, _starts(b, op, 2, b.sizes(part)))]


@dataclass(frozen=True)
class _Windows:
    """How the indices of a gather or a scatter name windows of its operand."""

    b: ArrayBuilder
    operand: SSAValue
    indices: SSAValue
    vector_axis: int
    """That of `indices` along which the coordinates of one start lie."""
    indexed_axes: Sequence[int]
    collapsed_axes: Sequence[int]
    operand_batch_axes: Sequence[int]
    indices_batch_axes: Sequence[int]

    def __post_init__(self) -> None:
        whole, own = self.b.sizes(self.operand), self.b.sizes(self.indices)
        pairs = zip(self.indices_batch_axes, self.operand_batch_axes, strict=True)
        found, wanted = zip(
            ([*own, 1][self.vector_axis], len(self.indexed_axes)),
            *((own[mine], whole[theirs]) for mine, theirs in pairs),
            strict=True,
        )
        self.b.check_sizes("an axis of the indices", found, wanted)

    @property
    def counts(self) -> Extents:
        """The shape that the windows form."""
        return [n for a, n in enumerate(self.b.sizes(self.indices)) if a != self.vector_axis]

    @property
    def axes(self) -> list[int]:
        """Those of the operand that a window keeps."""
        dropped = {*self.collapsed_axes, *self.operand_batch_axes}
        return [a for a in range(len(self.b.sizes(self.operand))) if a not in dropped]

    def starts(self, window: Extents) -> dict[int, SSAValue]:
        return {
            axis: self.b.read(self.indices, self._place(window, column))
            for column, axis in enumerate(self.indexed_axes)
        }

    def index(self, window: Extents, starts: dict[int, Extent], within: Extents) -> Extents:
        place = self._place(window, 0)
        pairs = zip(self.operand_batch_axes, self.indices_batch_axes, strict=True)
        offsets = {a: place[theirs] for a, theirs in pairs}
        offsets |= zip(self.axes, within, strict=True)
        rank = len(self.b.sizes(self.operand))
        return [starts.get(axis, 0) + offsets.get(axis, 0) for axis in range(rank)]

    def _place(self, window: Extents, column: int) -> Extents:
        place = [*window[: self.vector_axis], column, *window[self.vector_axis :]]
        return place[: len(self.b.sizes(self.indices))]


def _split(index: Extents, window_axes: Sequence[int]) -> tuple[Extents, Extents]:
    """Which window, and where in it."""
    return [i for a, i in enumerate(index) if a not in window_axes], [index[a] for a in window_axes]


def _merged(window: Extents, within: Extents, window_axes: Sequence[int]) -> Extents:
    outer, inner = iter(window), iter(within)
    return [next(inner if a in window_axes else outer) for a in range(len(window) + len(within))]


def _gather(b: Importer, op: Op) -> Values:
    operand, indices, *dynamic = op.operands
    dims = stablehlo.GatherDimensionNumbers(op.attribute("dimension_numbers"))
    batch = dims.operand_batching_dims, dims.start_indices_batching_dims
    axes = dims.index_vector_dim, dims.start_index_map, dims.collapsed_slice_dims, *batch
    windows, offset_axes = _Windows(b, operand, indices, *axes), dims.offset_dims
    given = numbers_in(b, dynamic[0]) if dynamic else op.integers("slice_sizes")
    sizes = _merged(windows.counts, [given[axis] for axis in windows.axes], offset_axes)
    if 0 in sizes or 0 in b.sizes(operand):
        return [b.filled(b.number(0, op.element(0)), sizes)]
    lengths = [size if axis in windows.axes else 1 for axis, size in enumerate(given)]
    room = _room(b, b.sizes(operand), lengths)

    def element(index: Extents) -> SSAValue:
        window, within = _split(index, offset_axes)
        starts = {
            a: _clamped(b, x, op.element(1), room[a]) for a, x in windows.starts(window).items()
        }
        return b.read(operand, windows.index(window, starts, within))

    return [b.tabulated(op.result_element(), sizes, element)]


def _scatter(b: Importer, op: Op) -> Values:
    count = len(op.operands) // 2
    operands, indices, updates = op.operands[:count], op.operands[count], op.operands[count + 1 :]
    dims = stablehlo.ScatterDimensionNumbers(op.attribute("scatter_dimension_numbers"))
    batch = dims.input_batching_dims, dims.scatter_indices_batching_dims
    axes = dims.index_vector_dim, dims.scattered_dims_to_operand_dims, dims.inserted_window_dims
    windows, window_axes = _Windows(b, operands[0], indices, *axes, *batch), dims.update_window_dims
    whole, (counts, kept) = b.sizes(operands[0]), _split(b.sizes(updates[0]), window_axes)
    b.check_sizes("an axis of the updates", counts, windows.counts)
    for first, *others in operands, updates:
        for other in others:
            b.check_sizes("an axis of an operand", b.sizes(other), b.sizes(first))
    lengths = [dict(zip(windows.axes, kept, strict=True)).get(a, 1) for a in range(len(whole))]
    reducer = reducer_of(b, op.blocks[0], 1)

    def update(so_far: Values, window: Extents) -> Values:
        fits: Condition = b.all(*map(b.compare, lengths, ["ule"] * len(whole), whole))
        starts: dict[int, Extent] = {}
        for axis, start in windows.starts(window).items():
            wide, last = convert(b, start, op.element(count), i64), whole[axis] - lengths[axis]
            fits = b.all(fits, b.cmpi("ule", wide, b.integer(last)))
            starts[axis] = b.extent(b.integer(wide, INDEX))

        def step(tensors: Values, within: Extents) -> Values:
            at, source = windows.index(window, starts, within), _merged(window, within, window_axes)
            old, new = [b.read(x, at) for x in tensors], [b.read(x, source) for x in updates]
            combined = reducer.combine(old, reducer.widened(op, new))
            return [b.write(*pair, at) for pair in zip(combined, tensors, strict=True)]

        return b.branches(fits, lambda: b.for_each(kept, so_far, step), lambda: so_far)

    initial = [converted(b, x, op.element(n), reducer.types[n]) for n, x in enumerate(operands)]
    return reducer.narrowed(op, b.for_each(counts, initial, update))


RULES: dict[str, Rule] = {
    "dynamic_gather": _gather,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "scatter": _scatter,
}
