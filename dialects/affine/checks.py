"""The rules of `affine` that its lowering relies on.

Upstream also limits which values may be dimensions and symbols. That serves its analyses only, so
any `index` will do here.
"""

from collections.abc import Sequence

from xdsl.dialects import builtin
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerType, MemRefType, VectorType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap, AffineSet
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.affine.loops import SIDES, parallel_bounds, reductions_of
from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check
from rt_types.dialects.common.rules import (
    ends_in,
    expect_else,
    expect_parent,
    expect_positive_steps,
)
from rt_types.dialects.memref.atomics import ATOMIC_KINDS


def _check_operands(applied: AffineMap | AffineSet, operands: Sequence[SSAValue]) -> None:
    if (count := applied.num_dims + applied.num_symbols) != len(operands):
        raise VerifyException(f"{applied} takes {count} operands, not {len(operands)}")


def _check_bound(bound: AffineMap, operands: Sequence[SSAValue]) -> None:
    _check_operands(bound, operands)
    if not bound.results:
        raise VerifyException(f"{bound} needs at least one result")


def _check_apply(op: Operation) -> None:
    _check_operands(map := reading.affine_map(op), op.operands)
    if len(map.results) != 1:
        raise VerifyException(f"{map} must have one result; apply a map for each")


def _check_access(op: Operation) -> None:
    stored = op.operands[: int("store" in op.name)]
    memref, *operands = op.operands[len(stored) :]
    type, subscripts = reading.type_of(memref, MemRefType), reading.affine_map(op)
    _check_operands(subscripts, operands)
    if len(subscripts.results) != type.get_num_dims():
        counts = f"{type.get_num_dims()} subscripts, not {len(subscripts.results)}"
        raise VerifyException(f"{type} takes {counts}")
    for value in (*stored, *op.results):
        element = value.type
        if "vector" in op.name:
            element = reading.type_of(value, VectorType).element_type
        if element != type.element_type:
            raise VerifyException(f"{type} holds {type.element_type}, not {element}")


def _check_regions(op: Operation, loops: int = 0) -> None:
    for block in [region.block for region in op.regions if region.blocks]:
        if not ends_in(block, "affine.yield"):
            raise VerifyException("its regions must end in affine.yield")
        if block.arg_types[:loops] != (IndexType(),) * loops:
            raise VerifyException("its body needs an index argument for each loop")


def _check_for(op: Operation) -> None:
    for side, operands in zip(SIDES, reading.segments(op), strict=False):
        _check_bound(reading.affine_map(op, f"{side}BoundMap"), operands)
    expect_positive_steps(reading.integer(op, "step"))
    _check_regions(op, loops=1)


def _check_if(op: Operation) -> None:
    _check_operands(reading.get(op, "condition", builtin.AffineSetAttr).data, op.operands)
    _check_regions(op)
    expect_else(op)


def _check_parallel(op: Operation) -> None:
    count, steps = len(op.regions[0].block.args), reading.integers(op, "steps")
    for side in SIDES:
        bounds, _, operands = parallel_bounds(op, side)
        sizes = reading.integers(op, f"{side}BoundsGroups")
        _check_operands(bounds, operands)
        if not len(sizes) == len(steps) == count:
            given = f"{len(sizes)} {side} bounds and {len(steps)} steps"
            raise VerifyException(f"it has {count} loops, but {given}")
        if sum(sizes) != len(bounds.results) or min(sizes, default=1) < 1:
            raise VerifyException(f"each {side} bound needs its own results of {bounds}")
    expect_positive_steps(*steps)
    _check_regions(op, count)
    _check_reductions(op)


def _check_reductions(op: Operation) -> None:
    kinds = reductions_of(op)
    if len(kinds) != len(op.results):
        raise VerifyException(f"it has {len(op.results)} results, but {len(kinds)} reductions")
    for kind, type in zip(kinds, op.result_types, strict=True):
        fits = isinstance(type, builtin.AnyFloat if kind.endswith("f") else IntegerType | IndexType)
        if kind not in ATOMIC_KINDS or not (fits or kind == "assign"):
            raise VerifyException(f'there is no reduction "{kind}" of {type}')


def _check_basis(op: Operation, indices: int, dynamic: Sequence[SSAValue]) -> None:
    basis = reading.integers(op, "static_basis")
    if not indices or indices - len(basis) not in (0, 1):
        raise VerifyException(
            f"it has {indices} indices and a basis of {len(basis)}; "
            "give a size for each index, or for all but the first"
        )
    if basis.count(DYNAMIC_INDEX) != len(dynamic):
        raise VerifyException("each dynamic size of the basis needs one operand")


def _check_delinearize(op: Operation) -> None:
    _check_basis(op, len(op.results), op.operands[1:])
    if any(DYNAMIC_INDEX < size <= 0 for size in reading.integers(op, "static_basis")):
        raise VerifyException("the sizes of the basis must be positive")


def _check_linearize(op: Operation) -> None:
    indices, dynamic = reading.segments(op)
    _check_basis(op, len(indices), dynamic)


_CHECKS: dict[str, Check] = {
    **dict.fromkeys(("load", "prefetch", "store", "vector_load", "vector_store"), _check_access),
    **dict.fromkeys(("max", "min"), lambda op: _check_bound(reading.affine_map(op), op.operands)),
    "apply": _check_apply,
    "delinearize_index": _check_delinearize,
    "for": _check_for,
    "if": _check_if,
    "linearize_index": _check_linearize,
    "parallel": _check_parallel,
    "yield": lambda op: expect_parent(op, ("affine.for", "affine.if", "affine.parallel")),
}

CHECKS = {f"affine.{name}": check for name, check in _CHECKS.items()}
