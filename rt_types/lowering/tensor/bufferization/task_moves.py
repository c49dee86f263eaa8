"""Finds the tensors that move from a task to a single consumer, which may update and free them.

Any other tensor in an async value is shared by all who await it, and lives as long as the call.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.utils.disjoint_set import DisjointSet

from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import Forwarding, forwarded_operands
from rt_types.dialects.func import is_public
from rt_types.lowering.analysis.liveness import defining_block
from rt_types.lowering.ir.editing import definitions, entry_block, values_in
from rt_types.lowering.ir.traits import RUN_ONCE
from rt_types.types import AsyncValueType

_IGNORE_CONTENT = ("async.add_to_group", "async.wait")


class TaskMoves(NamedTuple):
    awaits: set[Operation]
    results: set[tuple[str, int]]
    """The name of a task, and the position of a result."""

    @staticmethod
    def of(module: ModuleOp) -> "TaskMoves":
        """Async values that flow into each other form one equivalence class."""
        functions = {reading.text(f, "sym_name"): f for f in definitions(module)}
        values = [v for f in functions.values() for _, v in values_in(f) if _holds_tensor(v)]
        if not values:
            return TaskMoves(set(), set())
        ops, classes = list(module.walk()), DisjointSet(values)
        named = {reading.text(op, "value") for op in ops if op.name == "func.constant"}
        made, known = dict[tuple[str, int], SSAValue](), set[SSAValue]()
        for op in ops:
            for given, received in _flows(op, functions):
                for pair in zip(given, received, strict=True):
                    if _holds_tensor(pair[1]):
                        classes.union(*pair)
                        known.add(pair[1])
            for result in filter(_holds_tensor, op.results if op.name == "async.start" else ()):
                classes.union(result, made.setdefault(_origin(op, result.index), result))
                known.add(result)
        for name, function in functions.items():
            is_open, arguments = is_public(function) or name in named, entry_block(function).args
            (known.difference_update if is_open else known.update)(arguments)
        shared = {classes.find(v) for v in values if v not in known or not _is_used_once(v)}
        read = {op: op.operands[0] for op in ops if op.name == "async.await"}
        awaits = {
            op for op, v in read.items() if _holds_tensor(v) and classes.find(v) not in shared
        }
        taken = {classes.find(read[op]) for op in awaits}
        return TaskMoves(
            awaits, {key for key, value in made.items() if classes.find(value) in taken}
        )


def _holds_tensor(value: SSAValue) -> bool:
    return isinstance(value.type, AsyncValueType) and isinstance(value.type.value_type, TensorType)


def _origin(start: Operation, index: int) -> tuple[str, int]:
    return reading.text(start, "callee"), index - 1  # The token comes first.


def _flows(op: Operation, functions: Mapping[str, Operation]) -> Iterator[Forwarding]:
    yield from forwarded_operands(op) or ()
    is_call = op.name in ("async.start", "func.call")
    if is_call and (callee := functions.get(reading.text(op, "callee"))):
        yield op.operands, entry_block(callee).args
        for block in callee.regions[0].blocks if op.name == "func.call" else ():
            if block.last_op is not None and block.last_op.name == "func.return":
                yield block.last_op.operands, op.results


def _is_used_once(value: SSAValue) -> bool:
    """Whether its content is read at most once for each execution of its definition."""
    users = [use.operation for use in value.uses if use.operation.name not in _IGNORE_CONTENT]
    return len(users) < 2 and not any(_may_repeat(user, value) for user in users)


def _may_repeat(op: Operation, value: SSAValue) -> bool:
    """Whether `op` can run again before `value` is defined again."""
    home = defining_block(value)
    while (block := op.parent) is not home:
        assert block is not None and block.last_op is not None
        seen, pending = {home}, list(block.last_op.successors)
        while pending:
            if (following := pending.pop()) not in seen and following.last_op is not None:
                seen.add(following)
                pending += following.last_op.successors
        if block in seen:
            return True
        if block.parent is home.parent:
            return False
        parent = op.parent_op()
        if parent is None or parent.name not in RUN_ONCE:
            return True
        op = parent
    return False
