"""Reductions, scans and products. Terms are combined in row-major order, the accumulator first."""

import math
from collections.abc import Sequence
from typing import Any, cast

from xdsl.dialects.builtin import AnyFloat, IntegerType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from rt_types.dialects.common import reading
from rt_types.dialects.vector.attributes import KindAttr
from rt_types.dialects.vector.attributes import kind as kind_of
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.vector.lanes import Rule, VectorBuilder, View, count_of, flat_type
from rt_types.types.shaped import lane_type

MAX_PRODUCTS = 2**18
"""In one `vector.contract`."""

_MAX_UNROLLED_TERMS = 4096
"""LLVM takes quadratic time over a longer run of code."""

_INTEGER_OPS = {"add": "addi", "mul": "muli", "and": "andi", "or": "ori", "xor": "xori"}
_FLOAT_OPS = {"add": "addf", "mul": "mulf"}
_NEUTRAL_FLOATS = {
    "add": -0.0, "mul": 1.0, "minnumf": math.nan, "maxnumf": math.nan,
    "minimumf": math.inf, "maximumf": -math.inf,
}  # fmt: skip


def _neutral(kind: str, lane: Attribute, index_bits: int) -> float:
    if isinstance(lane, AnyFloat):
        return _NEUTRAL_FLOATS[kind]
    sign = 1 << (lane.bitwidth if isinstance(lane, IntegerType) else index_bits) - 1
    return {"mul": 1, "and": -1, "minui": -1, "minsi": sign - 1, "maxsi": -sign}.get(kind, 0)


def _require_native(op: Operation, lane: Attribute) -> None:
    if isinstance(lane, AnyFloat) and lane.bitwidth <= 8:
        raise refuse(op, f"no CPU computes in {lane}", "widen the vectors with arith.extf")


def combine(b: VectorBuilder, kind: str, left: SSAValue, right: SSAValue) -> SSAValue:
    names = _FLOAT_OPS if isinstance(lane_type(left.type), AnyFloat) else _INTEGER_OPS
    return b.value(f"arith.{names.get(kind, kind)}", [left, right], left.type)


def _terms(b: VectorBuilder, kind: str, factors: Sequence[View], mask: View | None) -> SSAValue:
    """The products of one or two factors. Those outside the mask have no effect."""
    terms = b.flat(factors[0])
    for factor in factors[1:]:
        terms = combine(b, "mul", terms, b.flat(factor))
    if mask is None:
        return terms
    lane = lane_type(terms.type)
    neutral = _neutral(kind, lane, b.target.index_bits)
    return b.choose(b.flat(mask), terms, b.filled(neutral, lane, count_of(terms)))


def _accumulate(
    b: VectorBuilder, kind: str, total: SSAValue, factors: Sequence[View], mask: View | None
) -> SSAValue:
    following = combine(b, kind, total, _terms(b, kind, factors, None))
    return following if mask is None else b.choose(b.flat(mask), following, total)


def _reduce(
    b: VectorBuilder, op: Operation, factors: Sequence[View], kept: Sequence[int], initial: View
) -> SSAValue:
    """Combine the products of `factors` along all the axes that are not `kept`."""
    _require_native(op, initial.lane_type)
    kind, outputs = kind_of(op), initial.lanes.size
    order = [*(axis for axis in range(len(factors[0].shape)) if axis not in kept), *kept]
    matrices = [factor.transposed(order).reshaped(-1, outputs) for factor in factors]
    masks = b.mask and b.mask.transposed(order).reshaped(-1, outputs)
    steps = matrices[0].shape[0]
    if masks is None and steps * outputs > _MAX_UNROLLED_TERMS:

        def step(rows: Sequence[View], totals: Sequence[SSAValue]) -> list[SSAValue]:
            return [_accumulate(b, kind, totals[0], rows, None)]

        return b.sweep(matrices, [b.flat(initial)], step)[0]
    if steps <= 4 * outputs:
        total = b.flat(initial)
        for i in range(steps):
            total = _accumulate(b, kind, total, [m[i] for m in matrices], masks and masks[i])
        return total
    # With few outputs, the lanes are better spent on the terms of each.
    totals, named = [], KindAttr(kind)
    for i in range(outputs):
        terms = _terms(b, kind, [m[:, i] for m in matrices], masks and masks[:, i])
        operands = [terms, b.scalar(initial.reshaped(-1)[i])]
        totals.append(b.value("vector.reduction", operands, initial.lane_type, kind=named))
    return b.assembled(totals)


def _reduction(b: VectorBuilder, op: Operation, source: View, *initial: View) -> SSAValue:
    _require_native(op, source.lane_type)
    operands = [_terms(b, kind_of(op), [source], b.mask), *op.operands[1:]]
    properties = op.properties | {"kind": KindAttr(kind_of(op))}
    return b.value(op.name, operands, source.lane_type, **properties)


def _multi_reduction(b: VectorBuilder, op: Operation, source: View, initial: View) -> SSAValue:
    reduced = reading.integers(op, "reduction_dims")
    kept = [axis for axis in range(len(source.shape)) if axis not in reduced]
    return _reduce(b, op, [source], kept, initial)


def _widened(b: VectorBuilder, op: Operation, factor: View, lane: Attribute) -> View:
    """As upstream does, integers are taken as signed."""
    if factor.lane_type == lane:
        return factor
    old, new = cast(Any, factor.lane_type), cast(Any, lane)
    is_float = isinstance(new, AnyFloat)
    is_alike = isinstance(old, AnyFloat) if is_float else type(old) is type(new)
    if not is_alike or old.bitwidth >= new.bitwidth:
        raise refuse(op, f"{old} does not widen to {new}", "cast the operands with arith first")
    wide = flat_type(lane, count_of(factor.value))
    extend = "arith.extf" if is_float else "arith.extsi"
    return View(b.value(extend, [factor.value], wide), factor.lanes)


def _contract(b: VectorBuilder, op: Operation, left: View, right: View, initial: View) -> SSAValue:
    maps = reading.indexing_maps(op)
    axes = [[cast(AffineDimExpr, result).position for result in map.results] for map in maps]
    sizes = dict(zip(axes[0] + axes[1], left.shape + right.shape, strict=True))
    shape = tuple(sizes.get(axis, 1) for axis in range(maps[0].num_dims))
    if math.prod(shape) > MAX_PRODUCTS:
        reason = f"it has {math.prod(shape)} products, and the limit is {MAX_PRODUCTS}"
        raise refuse(op, reason, "loop over smaller tiles")
    factors = [
        _widened(b, op, factor, initial.lane_type).spread(its_axes, shape)
        for factor, its_axes in zip((left, right), axes, strict=False)
    ]
    return _reduce(b, op, factors, axes[2], initial)


def _outer_product(
    b: VectorBuilder, op: Operation, left: View, right: View, initial: View | None = None
) -> SSAValue:
    _require_native(op, left.lane_type)
    factors = [left.spread([0], b.shapes[0]), right.broadcast(b.shapes[0])]
    if initial is None:
        return _terms(b, "mul", factors, None)
    total = initial.value
    if kind_of(op) != "add" or not isinstance(left.lane_type, AnyFloat):
        return _accumulate(b, kind_of(op), total, factors, b.mask)
    fused = b.value("vector.fma", [*map(b.flat, factors), total], total.type)
    return fused if b.mask is None else b.choose(b.flat(b.mask), fused, total)


def _fma(b: VectorBuilder, op: Operation, *operands: View) -> SSAValue:
    _require_native(op, operands[0].lane_type)
    return b.value(op.name, op.operands, op.results[0].type)


def _scan(b: VectorBuilder, op: Operation, source: View, initial: View) -> list[View | SSAValue]:
    """As in upstream's lowering, an inclusive scan does not read its initial value."""
    axis = reading.integer(op, "reduction_dim")
    order = [axis, *(other for other in range(len(source.shape)) if other != axis)]
    rows = source.transposed(order)
    terms = [rows[i] for i in range(rows.shape[0])]
    first, *rest = terms if reading.integer(op, "inclusive") else [initial, *terms[:-1]]
    totals = [b.flat(first)]
    for term in rest:
        totals.append(combine(b, kind_of(op), totals[-1], b.flat(term)))
    return [View.of(b.joined(totals), rows.shape).spread(order, source.shape), totals[-1]]


RULES: dict[str, Rule] = {
    "vector.contract": _contract,
    "vector.fma": _fma,
    "vector.multi_reduction": _multi_reduction,
    "vector.outerproduct": _outer_product,
    "vector.reduction": _reduction,
    "vector.scan": _scan,
}
