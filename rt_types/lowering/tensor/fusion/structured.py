"""`linalg` ops on tensors.

One that computes each element independently becomes a fusible producer. A reduction of a producer
becomes loops, into which that can be inlined. The others stay.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from rt_types.dialects.common import reading
from rt_types.dialects.linalg.checks import softmax_outline
from rt_types.dialects.linalg.form import Generic, generic_form
from rt_types.dialects.linalg.named import STRUCTURED
from rt_types.layout.xla.values import Layout
from rt_types.lowering.ir.editing import replace
from rt_types.lowering.linalg.bounds import Bounds
from rt_types.lowering.linalg.loops import evaluate
from rt_types.lowering.tensor.bitcasts import is_bitcast
from rt_types.lowering.tensor.fusion import packing, shortcuts
from rt_types.lowering.tensor.fusion.builder import (
    Extents,
    Rule,
    Shortcut,
    TensorBuilder,
    is_pure,
    is_tensor,
    ranked,
)


def form_of(op: Operation) -> Generic:
    return softmax_outline(op) if op.name == "linalg.softmax" else generic_form(op)


def _permutation(map: AffineMap) -> list[int] | None:
    """The loop of each axis, if the map names each loop once."""
    loops = [expr.position for expr in map.results if isinstance(expr, AffineDimExpr)]
    is_one_to_one = len(loops) == len(map.results) and sorted(loops) == list(range(map.num_dims))
    return loops if is_one_to_one else None


def _rewrite(b: TensorBuilder, op: Operation) -> Sequence[SSAValue] | None:
    form = form_of(op)
    for result, output in zip(op.results, form.outputs, strict=True):
        b.sized(result, b.sizes(output))
    bounds = Bounds(b, form, op.name, b.sizes)
    if bounds.is_complete and is_pure(form.body):
        if len(op.results) == 1 and op.name != "linalg.softmax":
            if (loops := _permutation(form.maps[-1])) is not None:
                return [_producer(b, op, form, loops)]
            if _reduces_producer(b, form):
                return [_reduction(b, form, bounds.lengths)]
        b.droppable.add(op)
    _forget_overwritten(b, op, form)
    return None


def _producer(b: TensorBuilder, op: Operation, form: Generic, loops: Sequence[int]) -> SSAValue:
    def element(index: Extents) -> SSAValue:
        point = [index[loops.index(loop)] for loop in range(len(loops))]
        return _body_at(b, form, form.operands, point, depth=1)

    sizes, shortcut = b.sizes(op.results[0]), _shortcut(b, op, form, loops)
    return b.generate(ranked(op.results[0]), sizes, element, shortcut)


def _reduces_producer(b: TensorBuilder, form: Generic) -> bool:
    """Whether it reads each element of some producer just once, so that fusing repeats no work."""
    pairs = zip(form.inputs, form.maps, strict=False)
    return any(value in b.producers and _permutation(map) is not None for value, map in pairs)


def _reduction(b: TensorBuilder, form: Generic, lengths: Extents) -> SSAValue:
    """The loops keep their order, and so do the sums."""

    def step(so_far: SSAValue, point: Extents, loops: int) -> SSAValue:
        element = _body_at(b, form, (*form.inputs, so_far), point, loops)
        return b.write(element, so_far, _subscripts(b, form.maps[-1], point))

    return b.update(form.outputs[0], lengths, step, Layout.row_major(len(lengths)))


def _forget_overwritten(b: TensorBuilder, op: Operation, form: Generic) -> None:
    """An output that is fully overwritten, and never read, need not be computed or copied."""
    for position, output in enumerate(form.outputs, len(form.inputs)):
        if form.body.args[position].first_use is None and _permutation(form.maps[position]):
            op.operands[position] = b.empty(ranked(output), b.sizes(output))


def _subscripts(b: TensorBuilder, map: AffineMap, point: Extents) -> Extents:
    return [evaluate(b, expr, point) for expr in map.results]


def _body_at(
    b: TensorBuilder, form: Generic, operands: Sequence[SSAValue], point: Extents, depth: int
) -> SSAValue:
    """The body's value at `point`. `depth` counts the innermost loops that enumerate the points."""
    for op in [op for op in form.body.walk() if op.name == "linalg.index"]:
        replace(op, [b.index(point[reading.integer(op, "dim")])])
    arguments: list[SSAValue | None] = []
    for argument, operand, map in zip(form.body.args, operands, form.maps, strict=True):
        if not isinstance(operand.type, TensorType):
            arguments.append(operand)
        elif argument.first_use is None:
            arguments.append(None)
        else:
            is_once = _permutation(map) is not None
            arguments.append(b.read(operand, _subscripts(b, map, point), depth * is_once))
    return b.inline(form.body, arguments)


def _shortcut(
    b: TensorBuilder, op: Operation, form: Generic, loops: Sequence[int]
) -> Shortcut | None:
    """For a copy or a transpose, however it is written."""
    first, arguments = form.body.first_op, list[SSAValue](form.body.args)
    if first is None or first.name != "linalg.yield" or first.operands[0] not in arguments:
        return None
    position = arguments.index(first.operands[0])
    source, theirs = form.operands[position], _permutation(form.maps[position])
    if theirs is None or not is_tensor(source):
        return None
    if theirs == loops and not is_bitcast(op):
        return shortcuts.copying(b, op, source)
    return shortcuts.transposing(b, op, source, [theirs.index(loop) for loop in loops])


RULES: dict[str, Rule] = dict.fromkeys((*STRUCTURED, "linalg.softmax"), _rewrite) | packing.RULES
