"""`rt-lower-tasks`: the remaining `async` ops become calls of the runtime.

It follows `rt-thread-context`, so every exit of a function, even a failure, is an explicit branch.
"""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.runtime_structs import PAYLOAD_OFFSET_BYTES
from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.lowering import support
from rt_types.lowering.ir import editing, llvm_ops
from rt_types.lowering.ir.builder import INDEX, Builder
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.refcount import RefCounting
from rt_types.lowering.ir.target_pass import TargetPass, blaming
from rt_types.lowering.tasks import frames
from rt_types.lowering.tasks.frames import Frame
from rt_types.lowering.tasks.state_machines import STEP, StateMachine, finish_wait
from rt_types.types.handles import AsyncHandleType


class LowerTasks(TargetPass):
    name = "rt-lower-tasks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.machine_for(op)
        started = {
            reading.text(inner, "callee")
            for inner in editing.ops_in(op)
            if inner.name == "async.start"
        }
        functions = {
            name: function
            for function in editing.definitions(op)
            if (name := reading.text(function, "sym_name")) in started
            or any(isinstance(v.type, AsyncHandleType) for _, v in editing.values_in(function))
        }
        known = {}
        for name, function in functions.items():
            editing.erase_unreachable_blocks(function)
            # A task outlives whoever started it, so it alone owns its arguments.
            borrowed = () if name in started else editing.entry_block(function).args
            _HandleRefCounting().insert(function, borrowed)
            if name in started:
                with blaming(function):
                    known[name] = StateMachine(function, target).frame
        for function in functions.values():
            lowering = _Lowering(editing.entry_block(function).args[0], known, target)
            for inner in [inner for inner in function.walk(reverse=True) if inner.name in RULES]:
                with blaming(inner):
                    RULES[inner.name](lowering, Builder(inner), inner)
        if functions:
            support.declare_called(op)


class _HandleRefCounting(RefCounting):
    def is_counted(self, type: Attribute) -> bool:
        return isinstance(type, AsyncHandleType)

    def consumes(self, op: Operation, position: int) -> bool:
        return op.name == "async.start"

    def owns_results(self, op: Operation) -> bool:
        return op.name in ("async.create_group", "async.start", "func.call", "func.call_indirect")

    def retain(self, b: Builder, value: SSAValue) -> None:
        support.call(b, "rt.retain", b.relabel(value, POINTER))

    def drop(self, b: Builder, value: SSAValue) -> None:
        support.call(b, "rt.drop", b.relabel(value, POINTER))


@dataclass(frozen=True)
class _Lowering:
    context: SSAValue
    frames: dict[str, Frame]
    target: Target

    def start(self, b: Builder, op: Operation) -> None:
        """If the task cannot be created its handles are null, which the check after this op reports."""
        frame, at_once = self.frames[reading.text(op, "callee")], reading.has(op, "at_once")
        code = b.relabel(b.value("func.constant", (), STEP, value=op.properties["callee"]), POINTER)
        options = frame.size_bytes, frame.nested_count, b.truth(at_once)
        (task,) = support.call(b, "rt.new_task", code, *options, context=self.context)
        handles = [
            b.relabel(support.call(b, "rt.handle", task, cell)[0], type)
            for cell, type in zip(frame.cells, op.result_types, strict=True)
        ]
        after, launch = editing.split_after(op), editing.split_after(op)
        exists = b.cmpi("ne", llvm_ops.number_of(b, task), b.integer(0))
        b.cond_branch(exists, (launch, ()), (after, ()))
        b.move_to(launch)
        for value, slot in zip(op.operands, frame.arguments, strict=True):
            frames.store(b, value, task, slot, self.target)
        support.call(b, "rt.launch", task)
        b.branch(after)
        editing.replace(op, handles)

    def wait(self, b: Builder, op: Operation) -> None:
        support.call(b, "rt.block", b.relabel(op.operands[0], POINTER))
        finish_wait(b, op, self.context)

    def content(self, b: Builder, op: Operation) -> None:
        handle, type = b.relabel(op.operands[0], POINTER), op.results[0].type
        editing.replace(op, [frames.load(b, handle, PAYLOAD_OFFSET_BYTES, type, self.target)])

    def create_group(self, b: Builder, op: Operation) -> None:
        (group,) = support.call(b, "rt.new_group", op.operands[0])
        editing.replace(op, [b.relabel(group, op.results[0].type)])

    def add_to_group(self, b: Builder, op: Operation) -> None:
        handles = (b.relabel(value, POINTER) for value in op.operands)
        (rank,) = support.call(b, "rt.add_to_group", *handles, context=self.context)
        editing.replace(op, [b.integer(rank, INDEX)])


RULES: dict[str, Callable[[_Lowering, Builder, Operation], None]] = {
    "async.add_to_group": _Lowering.add_to_group,
    "async.await": _Lowering.content,
    "async.create_group": _Lowering.create_group,
    "async.start": _Lowering.start,
    "async.wait": _Lowering.wait,
}
