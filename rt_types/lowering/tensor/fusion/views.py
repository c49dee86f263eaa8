"""Views: the ops that only rearrange elements. Each maps its index to an index of its source."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.traits import SymbolTable

from rt_types.dialects.common import reading
from rt_types.dialects.func import argument_attributes
from rt_types.layout.algebra.indices import Reshape
from rt_types.lowering.calls.sites import ANY_STRIDES
from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.tensor.fusion import checks, shortcuts
from rt_types.lowering.tensor.fusion.builder import Extents, Rule, Shortcut, TensorBuilder, ranked


def view(
    b: TensorBuilder,
    op: Operation,
    source: SSAValue,
    sizes: Extents,
    source_index: Callable[[Extents], Extents],
    shortcut: Shortcut | None = None,
    depth: int = 1,
) -> list[SSAValue]:
    def element(index: Extents) -> SSAValue:
        return b.read(source, source_index(index), depth)

    return [b.generate(ranked(op.results[0]), sizes, element, shortcut)]


def copy(b: TensorBuilder, op: Operation, source: SSAValue) -> list[SSAValue]:
    if source.type == op.result_types[0]:
        return [source]
    sizes = checks.stated_sizes(b, op, b.sizes(source))
    return view(b, op, source, sizes, lambda index: index, shortcuts.copying(b, op, source))


def _is_ranked(op: Operation) -> bool:
    return all(isinstance(type, TensorType) for type in (op.operand_types[0], op.result_types[0]))


def _takes_any_strides(call: Operation, position: int) -> bool:
    is_call = call.name == "func.call"
    callee = is_call and SymbolTable.lookup_symbol(call, reading.text(call, "callee"))
    return isinstance(callee, Operation) and ANY_STRIDES in argument_attributes(callee, position)


def _cast(b: TensorBuilder, op: Operation) -> Sequence[SSAValue] | None:
    """A cast that only erases a layout, for a callee that accepts any, is not a copy and stays."""
    if not _is_ranked(op):
        return None
    uses = list(op.results[0].uses)
    is_same_shape = ranked(op.operands[0]).shape == ranked(op.results[0]).shape
    if is_same_shape and all(_takes_any_strides(use.operation, use.index) for use in uses):
        return None
    return copy(b, op, op.operands[0])


def _relayout(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    return copy(b, op, op.operands[0])


def _materialize(b: TensorBuilder, op: Operation) -> Sequence[SSAValue] | None:
    """A tensor's address cannot be observed, so only the destination's sizes are checked."""
    source, destination = op.operands
    if not op.results:
        return None
    if not _is_ranked(op):
        return [source]
    checks.common_sizes(b, op, {0: b.sizes(source), 1: b.sizes(destination)})
    return copy(b, op, source)


def _extract_slice(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    source = op.operands[0]
    part = checks.Slice(b, op, b.sizes(source), op.result_types[0])
    sizes = [part.sizes[axis] for axis in part.kept]
    (result,) = view(b, op, source, sizes, part.from_part, depth=int(0 not in part.steps))
    b.slices[result] = source, part
    return [result]


def _pick(numbers: Extents, axes: Sequence[int]) -> Extents:
    return [numbers[axis] for axis in axes]


def _collapse_shape(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    source = op.operands[0]
    before = b.sizes(source)
    groups = [_pick(before, group) for group in reading.groups(op)]
    if not groups:
        checks.check_count(b, op, before, [])
    sizes = [checks.count(b, op, group) for group in groups]

    def source_index(index: Extents) -> Extents:
        runs = zip(groups, sizes, index, strict=True)
        parts = [part for old, new, i in runs for part in Reshape(old, [new]).source_index([i])]
        return parts or [0] * len(before)

    return view(b, op, source, sizes, source_index, shortcuts.reshaping(b, op))


def _expand_shape(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    source, *dynamic = op.operands
    given = b.extents(reading.mixed(reading.integers(op, "static_output_shape"), dynamic))
    checks.check_not_negative(b, op, "size", given)
    sizes = checks.stated_sizes(b, op, given)
    groups = list(zip(b.sizes(source), reading.groups(op), strict=True))
    for size, group in groups or [(1, tuple(range(len(sizes))))]:
        checks.check_count(b, op, [size], _pick(sizes, group))

    def source_index(index: Extents) -> list[Extent]:
        return [
            Reshape([size], _pick(sizes, group)).source_index(_pick(index, group))[0]
            for size, group in groups
        ]

    return view(b, op, source, sizes, source_index, shortcuts.reshaping(b, op))


def _reshape(b: TensorBuilder, op: Operation) -> Sequence[SSAValue] | None:
    if not _is_ranked(op):
        return None
    source, shape = op.operands
    given = [b.read_index(shape, [axis]) for axis in range(ranked(op.results[0]).get_num_dims())]
    checks.check_not_negative(b, op, "size", given)
    sizes = checks.stated_sizes(b, op, given)
    checks.check_count(b, op, b.sizes(source), sizes)
    source_index = Reshape(b.sizes(source), sizes).source_index
    return view(b, op, source, sizes, source_index, shortcuts.reshaping(b, op))


RULES: dict[str, Rule] = {
    "bufferization.materialize_in_destination": _materialize,
    "rt.relayout": _relayout,
    "tensor.cast": _cast,
    "tensor.collapse_shape": _collapse_shape,
    "tensor.expand_shape": _expand_shape,
    "tensor.extract_slice": _extract_slice,
    "tensor.reshape": _reshape,
}
