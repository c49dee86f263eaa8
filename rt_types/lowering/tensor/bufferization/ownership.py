"""Reference counting for tensors, and the analysis of where a buffer is statically unique."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from rt_types.dialects.common import reading
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.refcount import RefCounting
from rt_types.lowering.ir.traits import WRITTEN_OPERAND
from rt_types.types.tensors import AnyTensorType

_SAME_BUFFER = ("rt.bitcast", "tensor.cast", "tensor.reshape")
_FRESH = ("bufferization.to_tensor", "rt.relayout", "tensor.empty", "tensor.generate")


def updated_positions(op: Operation) -> Sequence[int]:
    """For each result, the position of the operand that it updates."""
    if op.dialect_name() == "linalg" and op.name != "linalg.index":
        return range(len(op.operands) - len(op.results), len(op.operands))
    is_update = op.name in WRITTEN_OPERAND and op.results and op.dialect_name() != "memref"
    return [WRITTEN_OPERAND[op.name]] if is_update else []


class TensorRefCounting(RefCounting):
    """A defined function consumes its arguments' references, so that it can update them in place."""

    def __init__(self, declarations: Collection[str]) -> None:
        self._declarations = declarations

    def is_counted(self, type: Attribute) -> bool:
        return isinstance(type, AnyTensorType)

    def consumes(self, op: Operation, position: int) -> bool:
        if op.name == "func.call":
            return reading.text(op, "callee") not in self._declarations
        if op.name in ("async.start", "func.call_indirect", "scf.for", "scf.while"):
            return True
        return position == 0 if op.name in _SAME_BUFFER else position in updated_positions(op)

    def owns_results(self, op: Operation) -> bool:
        return op.name != "arith.select"

    def retain(self, b: Builder, value: SSAValue) -> None:
        b.op("rt.retain", [value])

    def drop(self, b: Builder, value: SSAValue) -> None:
        b.op("rt.release", [value])


def _release_of(op: Operation, value: SSAValue) -> Operation | None:
    """The release of `value`, if it directly follows `op`."""
    following = op.next_op
    while following is not None and following.name == "rt.release":
        if following.operands[0] is value:
            return following
        following = following.next_op
    return None


def _dynamic_sizes_agree(generate: Operation, value: SSAValue) -> bool:
    shape = reading.type_of(value, TensorType).get_shape()
    if isinstance(value, OpResult) and value.op.name in ("tensor.empty", "tensor.generate"):
        return tuple(value.op.operands) == tuple(generate.operands)
    axes = (axis for axis, size in enumerate(shape) if size == DYNAMIC_INDEX)
    return all(
        isinstance(size, OpResult)
        and size.op.name == "tensor.dim"
        and (size.op.operands[0], reading.constant_integer(size.op.operands[1])) == (value, axis)
        for size, axis in zip(generate.operands, axes, strict=True)
    )


def _overwritable(generate: Operation) -> Iterator[SSAValue]:
    """Tensors of the result's type whose last use this is, and that are read only at the index written."""
    body, reads = generate.regions[0].block, dict[SSAValue, bool]()
    for op in body.walk():
        for value in (v for v in op.operands if v.type == generate.results[0].type):
            is_same_index = op.name == "tensor.extract" and tuple(op.operands[1:]) == body.args
            reads[value] = reads.get(value, True) and is_same_index
    for value, is_same_index in reads.items():
        if is_same_index and _release_of(generate, value) and _dynamic_sizes_agree(generate, value):
            yield value


def _unique_values(function: Operation) -> set[SSAValue]:
    """The tensors whose reference count is known to be 1.

    A loop that updates a carried tensor is assumed to start from a unique buffer, so that the
    check, and perhaps a copy, is hoisted out of it.
    """
    ops, wanted = list(function.walk()), set[SSAValue]()
    needs: dict[SSAValue, Sequence[SSAValue]] = {}
    shared = set[SSAValue]()
    for op in reversed(ops):  # Inner loops come before those around them.
        updated = [op.operands[position] for position in updated_positions(op)]
        wanted.update(_overwritable(op) if op.name == "tensor.generate" else updated)
        if op.name in ("rt.call", "rt.retain", "arith.select"):
            shared.update(op.operands)
        if updated or op.name in _FRESH or op.name in _SAME_BUFFER:
            needs |= dict.fromkeys(op.results, op.operands[:1] if op.name in _SAME_BUFFER else ())
        elif op.name == "scf.for":
            body = op.regions[0].block
            assert body.last_op is not None
            carried = zip(
                op.operands[3:], body.args[1:], body.last_op.operands, op.results, strict=True
            )
            for initial, argument, yielded, result in (row for row in carried if row[1] in wanted):
                needs |= {argument: [yielded], result: [argument]}
                wanted.add(initial)
        elif op.name == "scf.if":
            yields = [last.operands for r in op.regions for b in r.blocks if (last := b.last_op)]
            needs |= {result: [values[result.index] for values in yields] for result in op.results}
    dependants = defaultdict(list)
    for value, sources in needs.items():
        for source in sources:
            dependants[source].append(value)
    unique = needs.keys() - shared
    pending = [value for value in dependants if value not in unique]
    while pending:
        lost = unique.intersection(dependants[pending.pop()])
        unique -= lost
        pending += lost
    return unique


class Uniqueness(NamedTuple):
    """Where no check is needed. It lists uses, since one buffer will replace several values."""

    unique: set[tuple[Operation, int]]
    made_unique: set[tuple[Operation, int]]
    """The initial values that a loop has to make unique."""
    reused: dict[Operation, Operation | None]
    """For a `tensor.generate` that can reuse a buffer, the release of that buffer."""

    @staticmethod
    def of(function: Operation) -> "Uniqueness":
        values = _unique_values(function)
        known = Uniqueness(
            {(use.operation, use.index) for v in values for use in v.uses}, set(), {}
        )
        for op in function.walk():
            if op.name == "scf.for":
                known.made_unique.update(
                    (op, a.index + 2) for a in op.regions[0].block.args if a in values
                )
            elif op.name == "tensor.generate":
                reusable = (value for value in _overwritable(op) if value in values)
                known.reused[op] = next((_release_of(op, value) for value in reusable), None)
        return known
