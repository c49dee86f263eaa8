"""`linalg` ops on tensors.

One that computes each element independently becomes a fusible producer, as does a contraction. A
reduction of a producer or into a slice becomes loops, which can take those in. The others stay.
"""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from rt_types.dialects.common import reading
from rt_types.dialects.linalg.checks import softmax_outline
from rt_types.dialects.linalg.form import Generic, generic_form
from rt_types.dialects.linalg.named import STRUCTURED
from rt_types.lowering.analysis.contractions import (
    ASSUMED_SIZE,
    groups_of,
    is_worth_blocking,
    product_of,
)
from rt_types.lowering.ir.editing import replace
from rt_types.lowering.ir.loops import inline_copy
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
from rt_types.lowering.tensor.fusion.invariant_operands import packed_ahead


def form_of(op: Operation) -> Generic:
    return softmax_outline(op) if op.name == "linalg.softmax" else generic_form(op)


def _permutation(map: AffineMap) -> list[int] | None:
    """The loop of each axis, if the map names each loop once."""
    loops = _loops_of(map)
    is_one_to_one = len(loops) == len(map.results) and sorted(loops) == list(range(map.num_dims))
    return loops if is_one_to_one else None


def _refill_shared_outputs(b: TensorBuilder, op: Operation) -> None:
    """Several reductions often start from one fill. To fill anew is cheaper than to copy on write."""
    for position in range(len(op.operands) - len(op.results), len(op.operands)):
        output = op.operands[position]
        if output in b.producers and isinstance(output, OpResult) and not output.has_one_use():
            body = output.op.regions[0].block
            if all(inner.name in ("arith.constant", "tensor.yield") for inner in body.ops):
                b.insert(copy := output.op.clone())
                b.producers[copy.results[0]] = None
                b.droppable.add(copy)
                op.operands[position] = b.sized(copy.results[0], b.sizes(output))


def _rewrite(b: TensorBuilder, op: Operation) -> Sequence[SSAValue] | None:
    _refill_shared_outputs(b, op)
    form = form_of(op)
    for result, output in zip(op.results, form.outputs, strict=True):
        b.sized(result, b.sizes(output))
    bounds = Bounds(b, form, op.name, b.sizes)
    if bounds.is_complete and is_pure(form.body):
        if len(op.results) == 1 and op.name != "linalg.softmax":
            if (loops := _permutation(form.maps[-1])) is not None:
                return [_producer(b, op, form, loops)]
            if _is_contraction(form, bounds.lengths):
                return [_contraction(b, op, form, bounds.lengths)]
        is_reduction = any(_permutation(map) is None for map in form.maps[len(form.inputs) :])
        gains = _reduces_producer(b, form) or not b.slices.keys().isdisjoint(form.outputs)
        if is_reduction and op.name != "linalg.softmax" and gains:
            return _reduction(b, form, bounds.lengths)
        b.droppable.add(op)
    _forget_overwritten(b, op, form)
    return None


def _producer(b: TensorBuilder, op: Operation, form: Generic, loops: Sequence[int]) -> SSAValue:
    def element(index: Extents) -> SSAValue:
        point = [index[loops.index(loop)] for loop in range(len(loops))]
        return _body_at(b, form, form.operands, point, depth=1)[0]

    sizes, shortcut = b.sizes(op.results[0]), _shortcut(b, op, form, loops)
    return b.generate(ranked(op.results[0]), sizes, element, shortcut)


def _reduces_producer(b: TensorBuilder, form: Generic) -> bool:
    """Whether it reads each element of some producer just once, so that fusing repeats no work."""
    pairs = zip(form.inputs, form.maps, strict=False)
    return any(value in b.producers and _permutation(map) is not None for value, map in pairs)


def _reduction(b: TensorBuilder, form: Generic, lengths: Extents) -> Sequence[SSAValue]:
    """The loops keep their order, and so do the sums."""

    def step(so_far: Sequence[SSAValue], point: Extents, loops: int) -> list[SSAValue]:
        elements = _body_at(b, form, (*form.inputs, *so_far), point, loops)
        outputs = zip(elements, so_far, form.maps[len(form.inputs) :], strict=True)
        return [b.write(x, tensor, _subscripts(b, map, point)) for x, tensor, map in outputs]

    if 0 in lengths:
        return form.outputs
    results = b.carry(form.outputs, lengths, range(len(lengths)), step)
    return [b.sized(new, b.sizes(old)) for new, old in zip(results, form.outputs, strict=True)]


def _loops_of(map: AffineMap) -> list[int]:
    return [expr.position for expr in map.results if isinstance(expr, AffineDimExpr)]


def _is_contraction(form: Generic, lengths: Extents) -> bool:
    """Whether it is one that a microkernel will run."""
    *ops, last = form.body.ops
    product, outer = product_of(form.body.args[-1], last.operands[0]), _loops_of(form.maps[-1])
    is_plain = all(not op.regions and op.name != "linalg.index" for op in ops)
    if not product or not is_plain or len(set(outer)) < len(form.maps[-1].results):
        return False
    used = {arg: map.used_dims() for arg, map in zip(form.body.args, form.maps, strict=True)}
    depends: dict[SSAValue, set[int]] = {arg: set(loops) for arg, loops in used.items()}
    for op in ops:
        depends |= {r: {n for v in op.operands for n in depends.get(v, ())} for r in op.results}
    left, right = (depends.get(factor, set()) for factor in product.operands)
    loops = [loop for loop, length in enumerate(lengths) if length != 1]
    groups = groups_of(loops, set(loops).difference(outer), left, right)
    minor = {n for map in form.maps[:-1] for expr in map.results[-1:] for n in expr.used_dims()}
    counts = (length if isinstance(length, int) else ASSUMED_SIZE for length in lengths)
    return minor.isdisjoint(groups.batch) and is_worth_blocking(*groups.sizes(counts)[1:])


def _contraction(b: TensorBuilder, op: Operation, form: Generic, lengths: Extents) -> SSAValue:
    """A producer whose inner loops carry the sum, so that its neighbours can fuse with it."""
    outer, inputs = _loops_of(form.maps[-1]), packed_ahead(b, op, form)

    def element(index: Extents) -> SSAValue:
        def step(so_far: Sequence[SSAValue], inner: Extents, loops: int) -> list[SSAValue]:
            point = [index[outer.index(n)] if n in outer else i for n, i in enumerate(inner)]
            # An element is packed about once, however many products it is in.
            return _body_at(b, form, (*inputs, *so_far), point, loops + 1, is_packed=True)

        inner = [loop for loop in range(len(lengths)) if loop not in outer]
        return b.carry([b.read(form.outputs[0], index, 1)], lengths, inner, step)[0]

    result = b.generate(ranked(op.results[0]), b.sizes(op.results[0]), element)
    b.contractions.add(cast(Operation, result.owner))
    return result


def _forget_overwritten(b: TensorBuilder, op: Operation, form: Generic) -> None:
    """An output that is fully overwritten, and never read, need not be computed or copied."""
    for position, output in enumerate(form.outputs, len(form.inputs)):
        if form.body.args[position].first_use is None and _permutation(form.maps[position]):
            op.operands[position] = b.empty(ranked(output), b.sizes(output))


def _subscripts(b: TensorBuilder, map: AffineMap, point: Extents) -> Extents:
    return [evaluate(b, expr, point) for expr in map.results]


def _body_at(
    b: TensorBuilder,
    form: Generic,
    operands: Sequence[SSAValue],
    point: Extents,
    depth: int,
    is_packed: bool = False,
) -> list[SSAValue]:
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
            is_projection = len(_loops_of(map)) == len(map.results)
            is_once = is_projection if is_packed else _permutation(map) is not None
            arguments.append(b.read(operand, _subscripts(b, map, point), depth * is_once))
    return inline_copy(b, form.body, arguments)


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
