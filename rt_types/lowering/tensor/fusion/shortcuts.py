"""The ways to store a view without a loop nest of its own."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from rt_types.layout.xla.values import Layout
from rt_types.lowering.tensor.bitcasts import is_bitcast
from rt_types.lowering.tensor.fusion.builder import Shortcut, TensorBuilder, ranked
from rt_types.types.tensors import layout_of, with_layout


def _relayout_to(b: TensorBuilder, source: SSAValue, layout: Layout) -> SSAValue:
    if layout_of(ranked(source)) is layout:
        return source
    return b.value("rt.relayout", [source], with_layout(ranked(source), layout))


def copying(b: TensorBuilder, op: Operation, source: SSAValue) -> Shortcut:
    """The shortcut for a result that has the same elements as `source`."""
    type = ranked(op.results[0])
    layout = layout_of(type)

    def emit(_: Sequence[SSAValue]) -> SSAValue:
        return b.retyped(_relayout_to(b, source, layout), type)

    return Shortcut(source, emit, is_free=layout_of(ranked(source)) is layout)


def reshaping(b: TensorBuilder, op: Operation) -> Shortcut | None:
    source, type = op.operands[0], op.result_types[0]
    if not is_bitcast(op):
        return None
    return Shortcut(source, lambda sizes: b.value("rt.bitcast", [source, *sizes], type), True)


def transposing(
    b: TensorBuilder, op: Operation, source: SSAValue, permutation: Sequence[int]
) -> Shortcut:
    """Axis `k` of the result is axis `permutation[k]` of `source`."""
    if free := reshaping(b, op):
        return free
    type = ranked(op.results[0])
    order = [permutation[axis] for axis in layout_of(type).minor_to_major]
    layout = layout_of(type).replace(minor_to_major=order)

    def emit(sizes: Sequence[SSAValue]) -> SSAValue:
        return b.value("rt.bitcast", [_relayout_to(b, source, layout), *sizes], type)

    return Shortcut(source, emit, is_free=layout_of(ranked(source)) is layout)
