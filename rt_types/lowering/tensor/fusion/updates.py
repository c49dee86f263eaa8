"""The ops that write parts of a tensor, as loops of `tensor.insert` that read their sources."""

from collections.abc import Sequence
from functools import partial

from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.xla.values import Layout
from rt_types.lowering.ir.builder import Extent, Index
from rt_types.lowering.ir.conditionals import either
from rt_types.lowering.ir.loops import inline, inline_copy
from rt_types.lowering.ir.sizes import check_index
from rt_types.lowering.tensor.fusion import checks, slices
from rt_types.lowering.tensor.fusion.builder import (
    Element,
    Extents,
    Rule,
    TensorBuilder,
    is_pure,
    ranked,
)


def run_body(b: TensorBuilder, op: Operation, index: Extents) -> SSAValue:
    """Emit the body of `op` at `index`. One with side effects is moved, so it is emitted only once."""
    body, arguments = op.regions[0].block, [b.index(i) for i in index]
    if is_pure(body):
        return inline_copy(b, body, arguments)[0]
    return inline(b, body, arguments).operands[0]


def in_order(b: TensorBuilder, op: Operation, sizes: Extents, element: Element) -> SSAValue:
    """Materialise a result whose elements have side effects, once each and in row-major order."""

    def step(tensor: SSAValue, index: Extents, _: int) -> SSAValue:
        return b.write(element(index), tensor, index)

    blank = b.empty(ranked(op.results[0]), sizes)
    return b.update(blank, sizes, step, Layout.row_major(len(sizes)), is_pure=False)


def _moved(index: Extents, starts: Extents) -> Extents:
    return [i + start for i, start in zip(index, starts, strict=True)]


def _paste(b: TensorBuilder, part: SSAValue, whole: SSAValue, starts: Extents) -> SSAValue:
    def step(tensor: SSAValue, index: Extents, loops: int) -> SSAValue:
        if loops:
            b.pastes[b.block.parent_op()] = [i.value for i in index if isinstance(i, Index)]
        return b.write(b.read(part, index, loops), tensor, _moved(index, starts))

    return b.update(whole, b.sizes(part), step)


def _insert_slice(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    source, whole = op.operands[:2]
    part = checks.Slice(b, op, b.sizes(whole), source.type)
    for axis, (size, kept) in enumerate(zip(b.sizes(source), part.kept, strict=True)):
        checks.check_agree(b, op, axis, ("the source", size), ("the slice", part.sizes[kept]))
    if updated := slices.update_chain(b, op, part) or slices.update_elements(b, op, part):
        return [updated]

    def step(tensor: SSAValue, index: Extents, loops: int) -> SSAValue:
        element = b.read(source, [index[axis] for axis in part.kept], loops)
        return b.write(element, tensor, part.in_whole(index))

    return [b.update(whole, part.sizes, step)]


def _concat(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    joined, shapes = reading.integer(op, "dim"), [b.sizes(part) for part in op.operands]

    def but(sizes: Extents, size: Extent) -> Extents:
        return [*sizes[:joined], size, *sizes[joined + 1 :]]

    common = checks.common_sizes(b, op, {n: but(sizes, 0) for n, sizes in enumerate(shapes)})
    ends: list[Extent] = [0]
    for sizes in shapes:
        ends.append(checks.total(b, op, ends[-1], sizes[joined]))
    whole = b.empty(ranked(op.results[0]), checks.stated_sizes(b, op, but(common, ends[-1])))
    for part, start in zip(op.operands, ends, strict=False):
        whole = _paste(b, part, whole, but([0] * len(common), start))
    return [whole]


def _pad(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    [source], *dynamic = reading.segments(op)
    low, high = (
        b.extents(reading.mixed(reading.integers(op, name), values))
        for name, values in zip(("static_low", "static_high"), dynamic, strict=True)
    )
    checks.check_not_negative(b, op, "a low padding of", low)
    checks.check_not_negative(b, op, "a high padding of", high)
    inner, total = b.sizes(source), partial(checks.total, b, op)
    ends = list(map(total, low, inner))
    sizes = checks.stated_sizes(b, op, list(map(total, ends, high)))
    if not is_pure(op.regions[0].block):
        return [in_order(b, op, sizes, partial(_padded_element, b, op, low))]

    def border(starts: Extents, tensor: SSAValue, index: Extents, _: int) -> SSAValue:
        place = _moved(index, starts)
        return b.write(run_body(b, op, place), tensor, place)

    whole = b.empty(ranked(op.results[0]), sizes)
    for axis in range(len(sizes)):  # Two borders, less what those of earlier axes have covered.
        for start, width in (0, low[axis]), (ends[axis], high[axis]):
            starts = [*low[:axis], start, *[0] * len(sizes[axis + 1 :])]
            counts = [*inner[:axis], width, *sizes[axis + 1 :]]
            whole = b.update(whole, counts, partial(border, starts))
    return [_paste(b, source, whole, low)]


def _padded_element(b: TensorBuilder, op: Operation, low: Extents, index: Extents) -> SSAValue:
    source, place = op.operands[0], [i - start for i, start in zip(index, low, strict=True)]
    is_inside = b.all(
        *(b.compare(i, "ult", n) for i, n in zip(place, b.sizes(source), strict=True))
    )
    return either(b, is_inside, lambda: b.read(source, place), lambda: run_body(b, op, index))


def _addressed(b: TensorBuilder, op: Operation, name: str, rank: int, index: Extents) -> Extents:
    """Map an index in the slices of a gather or a scatter to one in the whole tensor."""
    rows, axes = op.operands[-1], reading.integers(op, name)
    depth = ranked(rows).get_num_dims() - 1
    row, within = index[:depth], list(index[depth:])
    if len(within) == rank:
        within = [i for axis, i in enumerate(within) if axis not in axes]
    for column, axis in enumerate(axes):
        within.insert(axis, b.read_index(rows, [*row, column]))
    return within


def _slices_sizes(b: TensorBuilder, op: Operation, name: str, whole: Extents, rank: int) -> Extents:
    rows, axes = b.sizes(op.operands[-1])[:-1], reading.integers(op, name)
    if rank == len(rows) + len(whole):
        return [*rows, *(1 if axis in axes else size for axis, size in enumerate(whole))]
    return [*rows, *(size for axis, size in enumerate(whole) if axis not in axes)]


def _gather(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    source, type = op.operands[0], ranked(op.results[0])
    whole = b.sizes(source)
    sizes = _slices_sizes(b, op, "gather_dims", whole, type.get_num_dims())

    def element(index: Extents) -> SSAValue:
        place = _addressed(b, op, "gather_dims", len(whole), index)
        if b.checked:
            check_index(b, place, whole)
        return b.read(source, place)

    return [in_order(b, op, sizes, element) if b.checked else b.generate(type, sizes, element)]


def _scatter(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    source, whole, _ = op.operands
    sizes, extents = b.sizes(source), b.sizes(whole)
    wanted = _slices_sizes(b, op, "scatter_dims", extents, len(sizes))
    for axis, (size, other) in enumerate(zip(sizes, wanted, strict=True)):
        checks.check_agree(b, op, axis, ("the source", size), ("what the indices name", other))

    def step(tensor: SSAValue, index: Extents, loops: int) -> SSAValue:
        place = _addressed(b, op, "scatter_dims", len(extents), index)
        return b.write(b.read(source, index, loops), tensor, place)

    return [b.update(whole, sizes, step, Layout.row_major(len(sizes)))]


RULES: dict[str, Rule] = {
    "tensor.concat": _concat,
    "tensor.gather": _gather,
    "tensor.insert_slice": _insert_slice,
    "tensor.pad": _pad,
    "tensor.scatter": _scatter,
}
