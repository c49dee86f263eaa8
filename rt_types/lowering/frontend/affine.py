"""`rt-lower-affine`: `affine` ops become `scf`, `arith`, `memref` and `vector` ops.

xDSL's own pass is wrong for `mod` of a negative value, and fails on dynamic bounds.
"""

import math
from collections.abc import Sequence
from functools import partial

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IntegerType, ModuleOp
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.ir.affine import AffineConstraintKind

from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.memref.atomics import combining_op
from rt_types.lowering.ir.affine import divisor, evaluator, extreme, folded, modulo
from rt_types.lowering.ir.builder import Builder, Extent, refuse
from rt_types.lowering.ir.constants import number, placeholder
from rt_types.lowering.ir.editing import erase
from rt_types.lowering.ir.loops import run_in_order
from rt_types.lowering.ir.rules import Rule, apply_rules, signless
from rt_types.lowering.ir.target_pass import TargetPass

_PREDICATES = {
    AffineConstraintKind.eq: "eq",
    AffineConstraintKind.ge: "sge",
    AffineConstraintKind.le: "sle",
}

_NEUTRAL = {
    "addf": 0, "addi": 0, "andi": -1, "maximumf": -math.inf, "maxnumf": math.nan, "maxu": 0,
    "minimumf": math.inf, "minnumf": math.nan, "minu": -1, "mulf": 1, "muli": 1, "ori": 0, "xori": 0,
}  # fmt: skip
"""For each reduction whose neutral value does not depend on the width."""


def _results(
    b: Builder, op: Operation, operands: Sequence[SSAValue], name: str = "map"
) -> list[Extent]:
    applied = reading.get(op, name, builtin.AffineMapAttr).data
    return list(map(evaluator(b, applied, operands), applied.results))


def _access(name: str, position: int, b: Builder, op: Operation) -> Sequence[SSAValue]:
    """The op `name`, on the memref at `position` among the operands."""
    leading, operands = op.operands[: position + 1], op.operands[position + 1 :]
    subscripts = [b.index(extent) for extent in _results(b, op, operands)]
    access = b.op(name, [*leading, *subscripts], op.result_types)
    access.properties |= {key: value for key, value in op.properties.items() if key != "map"}
    return access.results


def _take_regions(op: Operation) -> list[Region]:
    regions = [op.detach_region(0) for _ in op.regions]
    for region in regions:
        if region.blocks and (last := region.block.last_op):
            Builder(last).op("scf.yield", last.operands)
            erase(last)
    return regions


def _for(b: Builder, op: Operation) -> Sequence[SSAValue]:
    lower, upper, initial = reading.segments(op)
    bounds = (
        extreme(b, "max", _results(b, op, lower, "lowerBoundMap")),
        extreme(b, "min", _results(b, op, upper, "upperBoundMap")),
        reading.integer(op, "step"),
    )
    operands = [*map(b.index, bounds), *initial]
    return b.op("scf.for", operands, op.result_types, regions=_take_regions(op)).results


def _if(b: Builder, op: Operation) -> Sequence[SSAValue]:
    domain = reading.get(op, "condition", builtin.AffineSetAttr).data
    evaluate = evaluator(b, domain, op.operands)
    tests = [
        b.compare(evaluate(constraint.lhs), _PREDICATES[constraint.kind], evaluate(constraint.rhs))
        for constraint in domain.constraints
    ]
    inside = b.truth(b.all(*tests))
    return b.op("scf.if", [inside], op.result_types, regions=_take_regions(op)).results


def _holds(type: AnyFloat, value: float) -> bool:
    held = FloatAttr(float(value), type).value.data
    return math.isnan(held) if math.isnan(value) else held == value


def _neutral(b: Builder, op: Operation, kind: str, type: Attribute, target: Target) -> SSAValue:
    if kind == "assign":
        return placeholder(b, op, type, target)
    bits = type.bitwidth if isinstance(type, IntegerType | AnyFloat) else target.index_bits
    neutral = {**_NEUTRAL, "maxs": -(2**bits // 2), "mins": 2**bits // 2 - 1}[kind]
    if isinstance(type, AnyFloat) and not _holds(type, neutral):
        reason = f'"{kind}" starts from {neutral}, which {type} cannot hold'
        raise refuse(op, reason, "reduce in f32, and truncate the result")
    return number(b, neutral, type)


def _reduce(b: Builder, kind: str, so_far: SSAValue, value: SSAValue) -> SSAValue:
    if kind == "assign":
        return value
    type = signless(value.type)
    operands = [b.relabel(so_far, type), b.relabel(value, type)]
    return b.relabel(b.value(combining_op(kind), operands, type), value.type)


def _parallel(target: Target, b: Builder, op: Operation) -> Sequence[SSAValue]:
    from rt_types.dialects.affine.loops import SIDES, parallel_bounds, reductions_of

    def bounds(side: str) -> list[Extent]:
        space, groups, operands = parallel_bounds(op, side)
        return [extreme(b, SIDES[side], map(evaluator(b, space, operands), g)) for g in groups]

    def combine(end: Operation, carried: Sequence[SSAValue]) -> list[SSAValue]:
        return [_reduce(b, *step) for step in zip(kinds, carried, end.operands, strict=True)]

    kinds = reductions_of(op)
    ranges = zip(bounds("lower"), bounds("upper"), reading.integers(op, "steps"), strict=True)
    pairs = zip(kinds, op.result_types, strict=True)
    initial = [_neutral(b, op, kind, type, target) for kind, type in pairs]
    return run_in_order(b, op, list(ranges), initial, combine)


def _inner_sizes(b: Builder, op: Operation, dynamic: Sequence[SSAValue], rank: int) -> list[Extent]:
    """The basis without its outermost size, which is optional and changes no value."""
    basis = reading.mixed(reading.integers(op, "static_basis"), dynamic)
    return b.extents(basis[len(basis) - rank + 1 :])


def _linearize(b: Builder, op: Operation) -> Sequence[Extent]:
    (first, *others), dynamic = reading.segments(op)
    linear = b.extent(first)
    for size, index in zip(_inner_sizes(b, op, dynamic, len(others) + 1), others, strict=True):
        linear = linear * size + b.extent(index)
    return [linear]


def _delinearize(b: Builder, op: Operation) -> Sequence[Extent]:
    rest, indices = b.extent(op.operands[0]), []
    for size in reversed(_inner_sizes(b, op, op.operands[1:], len(op.results))):
        size = divisor(b, size)
        indices.append(modulo(b, rest, size))
        rest = folded(b, "floordivsi", rest, size)
    return [rest, *reversed(indices)]


RULES: dict[str, Rule] = {
    "affine.apply": lambda b, op: _results(b, op, op.operands),
    "affine.delinearize_index": _delinearize,
    "affine.for": _for,
    "affine.if": _if,
    "affine.linearize_index": _linearize,
    "affine.load": partial(_access, "memref.load", 0),
    "affine.max": lambda b, op: [extreme(b, "max", _results(b, op, op.operands))],
    "affine.min": lambda b, op: [extreme(b, "min", _results(b, op, op.operands))],
    "affine.prefetch": partial(_access, "memref.prefetch", 0),
    "affine.store": partial(_access, "memref.store", 1),
    "affine.vector_load": partial(_access, "vector.load", 0),
    "affine.vector_store": partial(_access, "vector.store", 1),
}


class LowerAffine(TargetPass):
    name = "rt-lower-affine"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES | {"affine.parallel": partial(_parallel, self.machine_for(op))})
