"""`rt-bufferize`: each tensor becomes a reference-counted memref, with copy-on-write.

An update is in place if it has the only reference, and otherwise works on a copy. That is exact
through any control flow and across calls, and the last release frees the buffer. Where the count is
statically known to be 1, as in a loop of inserts, no check is emitted.
"""

from dataclasses import dataclass
from functools import lru_cache

from xdsl.context import Context
from xdsl.dialects.builtin import (
    FunctionType,
    MemRefType,
    ModuleOp,
    StridedLayoutAttr,
)
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import Rewriter

from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import forwarded_operands
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import argument_attributes, is_declaration, is_public, signature_of
from rt_types.lowering.analysis.calls import redirect, referenced
from rt_types.lowering.calls.sites import ANY_STRIDES
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.editing import erase_unreachable_blocks, functions, replace, values_in
from rt_types.lowering.ir.outlining import split_off_body
from rt_types.lowering.ir.rules import Rule, apply_rules
from rt_types.lowering.ir.target_pass import TargetPass
from rt_types.lowering.ir.traits import ARITHMETIC
from rt_types.lowering.tensor.bufferization import boundaries, buffers, operations, ownership
from rt_types.lowering.tensor.bufferization.stack_promotion import promote_to_stack
from rt_types.lowering.tensor.bufferization.task_moves import TaskMoves
from rt_types.lowering.vector.masks import unmask_transfers
from rt_types.types import AsyncValueType
from rt_types.types.tensors import AnyTensorType, memref_type_of

_UNCHANGED = {
    "arith.select",
    "async.start",
    "func.call",
    "func.call_indirect",
    "func.return",
    "rt.release",
    "rt.retain",
    "vector.gather",
    "vector.transfer_read",
}
"""These ops work on memrefs as they do on tensors."""

_TO_MEMREFS = "give it the elements from tensor.extract, or a memref from bufferization.to_buffer"

CLONE_RULES: dict[str, Rule] = {
    "bufferization.clone": lambda b, op: [
        buffers.plain_copy(b, op.operands[0], op.results[0].type, "memref.alloc")
    ]
}


@lru_cache(maxsize=1024)
def _bufferized(type: Attribute) -> Attribute:
    if isinstance(type, FunctionType):
        return FunctionType.from_lists(
            list(map(_bufferized, type.inputs)), list(map(_bufferized, type.outputs))
        )
    if isinstance(type, AsyncValueType):
        return AsyncValueType(_bufferized(type.value_type))  # type: ignore[arg-type]
    return memref_type_of(type) if isinstance(type, AnyTensorType) else type


def _may_hold_tensors(type: Attribute) -> bool:
    return isinstance(type, AnyTensorType) or (
        isinstance(type, FunctionType | AsyncValueType) and _bufferized(type) != type
    )


@dataclass(frozen=True)
class BufferizeTensors(TargetPass):
    name = "rt-bufferize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, CLONE_RULES)
        affected = [
            function
            for function in functions(op)
            if _may_hold_tensors(signature_of(function))
            or any(_may_hold_tensors(value.type) for _, value in values_in(function))
        ]
        if affected:
            _Bufferizer(op).run(affected)


class _Bufferizer:
    def __init__(self, module: ModuleOp) -> None:
        self._module, self._taken = module, set(symbols_of(module))
        self._declarations = {
            reading.text(f, "sym_name"): f for f in functions(module) if is_declaration(f)
        }
        self._tasks = {
            reading.text(op, "callee") for op in module.walk() if op.name == "async.start"
        }
        self._moves = TaskMoves.of(module) if self._tasks else TaskMoves(set(), set())
        self._constants = boundaries.Constants(module, self._taken)

    def run(self, affected: list[Operation]) -> None:
        bodies: dict[str, str] = {}
        for function in filter(is_declaration, affected):
            boundaries.mark_signature(function)
            function.properties["function_type"] = _declared_type(function)
        for function in (f for f in affected if not is_declaration(f)):
            before = signature_of(function)
            if not is_public(function) or not _may_hold_tensors(before):
                self._function(function)
                continue
            boundaries.mark_signature(function)
            self._function(body := split_off_body(function, self._taken))
            bodies[reading.text(function, "sym_name")] = reading.text(body, "sym_name")
            _retype(function)
            boundaries.wrap_body(function, body, before)
        redirect(self._module.walk(), bodies)

    def _function(self, function: Operation) -> None:
        erase_unreachable_blocks(function)
        unmask_transfers(function)
        boundaries.drop_erasing_casts(function)
        ownership.TensorRefCounting(self._declarations).insert(function)
        known = ownership.Uniqueness.of(function)
        found = [
            (op, FunctionType.from_lists(op.operand_types, op.result_types))
            for op in function.walk(region_first=True)
            if op.name == "func.constant"
            or any(isinstance(t, AnyTensorType) for t in (*op.operand_types, *op.result_types))
        ]
        _retype(function)
        name = reading.text(function, "sym_name")
        for op, before in found:
            if op.name == "func.return" and name in self._tasks:
                taken = [i for i in range(len(op.operands)) if (name, i) in self._moves.results]
                boundaries.return_tensors(
                    op, before.inputs.data, dict.fromkeys(taken, buffers.movable)
                )
            elif op.parent is not None:
                self._op(op, before, known)
        for op in list(function.walk(region_first=True)):
            if op.name in ("scf.for", "scf.if"):
                operations.forward_unchanged(op)
        promote_to_stack(function)

    def _op(self, op: Operation, before: FunctionType, known: ownership.Uniqueness) -> None:
        callee = referenced(op)
        if op.name == "rt.call":
            boundaries.call_external(op, before, op.operand_types)
        elif op.name == "func.call" and callee in self._declarations:
            wanted = signature_of(self._declarations[callee]).inputs.data
            boundaries.call_external(op, before, wanted)
        elif op.name == "func.constant":
            if callee in self._declarations and _may_hold_tensors(before.outputs.data[0]):
                reason = f"@{callee} is external code on tensors"
                raise refuse(op, reason, "call it from a function of your own")
        elif op.name == "arith.constant":
            self._constants.lower(op)
        elif op.name == "async.await":
            if op not in self._moves.awaits:
                boundaries.borrow_content(op)
        elif op.name == "scf.for":
            operations.make_carried_unique(op, known)
        elif op.name in operations.RULES or ownership.updated_positions(op):
            results = operations.RULES.get(op.name, operations.update)(Builder(op), op, known)
            replace(op, results)
        elif op.name not in _UNCHANGED and forwarded_operands(op) is None:
            is_fusible = op.dialect_name() in (*ARITHMETIC, "linalg", "tensor")
            remedy = "run rt-fuse-tensors first" if is_fusible else _TO_MEMREFS
            raise refuse(op, "it has no lowering on tensors", remedy)


def _retype(function: Operation) -> None:
    function.properties["function_type"] = _bufferized(signature_of(function))
    for _, value in list(values_in(function)):
        if _may_hold_tensors(value.type):
            Rewriter.replace_value_with_new_type(value, _bufferized(value.type))


def _declared_type(declaration: Operation) -> FunctionType:
    bufferized = _bufferized(signature_of(declaration))
    assert isinstance(bufferized, FunctionType)
    inputs = list(bufferized.inputs)
    for position, type in enumerate(inputs):
        marks = argument_attributes(declaration, position)
        if isinstance(type, MemRefType) and ANY_STRIDES in marks:
            layout = StridedLayoutAttr([None] * type.get_num_dims(), 0)
            inputs[position] = MemRefType(type.element_type, type.shape, layout)
    return FunctionType.from_lists(inputs, bufferized.outputs.data)
