"""A task's function as a coroutine: a state machine that returns to the pool wherever it must wait.

It takes the task, resumes where it was suspended, and returns the handle that it waits for, or null
when it is done. A value that is live across a wait is spilled to the frame. It is read through a
copy on the stack, which LLVM promotes to a register.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from xdsl.dialects.builtin import FunctionType, i64
from xdsl.ir import Block, Operation, OpResult, SSAValue

from rt_types.abi.runtime_structs import PAYLOAD_OFFSET_BYTES
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.dialects.common import reading
from rt_types.dialects.func import signature_of
from rt_types.lowering import support
from rt_types.lowering.analysis.liveness import defining_block, live_at_entry
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.editing import entry_block, erase, replace, split_after, values_in
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.tasks import frames
from rt_types.lowering.tasks.frames import Frame

STEP = FunctionType.from_lists([support.CONTEXT], [POINTER])
_MAX_RELOADS = 16
"""A value that is live across more waits is always read from the frame, to keep the code linear."""


def finish_wait(b: Builder, wait: Operation, context: SSAValue) -> None:
    """Replace `wait` with the status of its handle, which is ready at the cursor."""
    handle = b.relabel(wait.operands[0], POINTER)
    replace(wait, support.call(b, "rt.inherit", handle, context=context))


class StateMachine:
    """The constructor rewrites the function."""

    def __init__(self, function: Operation, target: Target) -> None:
        self.frame = Frame(signature_of(function), target)
        self._target, self._region, self._b = target, function.regions[0], Builder(function)
        first, ops = entry_block(function), list(function.walk())
        self._entry = Block(arg_types=STEP.inputs)
        self._region.insert_block_before(self._entry, first)
        self._b.move_to(self._entry)
        self._task = self._b.relabel(self._entry.args[0], POINTER)
        self._read_arguments(first)
        for op in (op for op in ops if op.name == "func.return"):
            self._store_results(op)
        stops = [self._split_at(op) for op in reversed(ops) if op.name == "async.wait"][::-1]
        self._move_allocas([op for op in ops if op.name == "llvm.alloca"], stops)
        inside = [v for _, v in values_in(function) if defining_block(v) is not self._entry]
        live = live_at_entry(inside)
        kept = Counter(value for stop in stops for value in live[stop.successors[0]])
        places = {
            value: place
            for value, waits in kept.items()
            if not _rematerialize(value) and (place := self._spill(value, waits))
        }
        resumes = {}
        for number, stop in enumerate(stops, 1):
            spilled = {v: places[v] for v in live[stop.successors[0]] if v in places}
            resumes[number] = self._suspend(stop, number, spilled)
        self._b.move_to(self._entry)
        state = frames.load(self._b, self._task, self.frame.state, i64, target)
        self._b.switch(state, first, resumes)
        function.properties["function_type"] = STEP

    def _read_arguments(self, first: Block) -> None:
        """Load the arguments from the frame. A captured context is replaced by the task's own."""
        b, slots = self._b, [0, *self.frame.arguments]
        b.move_to(first, first.first_op)
        for argument, slot in reversed(list(zip(first.args, slots, strict=True))):
            if argument.type == support.CONTEXT:
                argument.replace_all_uses_with(self._entry.args[0])
            else:
                value = frames.load(b, self._task, slot, argument.type, self._target)
                argument.replace_all_uses_with(value)
            first.erase_arg(argument)

    def _store_results(self, op: Operation) -> None:
        """Store the results in their cells. The runtime reads a failure from the context."""
        b = Builder(op)
        for value, cell in zip(op.operands[:-1], self.frame.cells[1:], strict=True):
            frames.store(b, value, self._task, cell + PAYLOAD_OFFSET_BYTES, self._target)
        op.operands = [llvm_ops.address(b, 0)]

    def _split_at(self, wait: Operation) -> Operation:
        """Split the block at `wait`, and give the branch that joins the halves. The handle precedes it."""
        b, block, after = Builder(wait), wait.parent, split_after(wait)
        assert block is not None
        b.value("builtin.unrealized_conversion_cast", wait.operands, POINTER)
        b.move_to(after, after.first_op)
        finish_wait(b, wait, self._entry.args[0])
        b.move_to(block)
        return b.op("cf.br", successors=[after])

    def _move_allocas(self, allocas: Sequence[Operation], stops: Collection[Operation]) -> None:
        """Memory that may be in use at a wait moves from the stack into the frame."""
        b, early, pending = self._b, set(), [stop.parent for stop in stops]
        while pending:
            if (block := pending.pop()) not in early and block is not None:
                early.add(block)
                pending += block.predecessors()
        b.move_to(self._entry)
        for op in allocas:
            size_bytes = reading.constant_integer(op.operands[0])
            align_bytes = reading.integer(op, "alignment")
            assert size_bytes is not None
            if early.isdisjoint(use.operation.parent for use in op.results[0].uses):
                replace(op, [llvm_ops.stack_slot(b, size_bytes, align_bytes)])
                continue
            slack = max(align_bytes - frames.ALIGN_BYTES, 0)
            memory = llvm_ops.advance(b, self._task, self.frame.reserve(size_bytes + slack))
            replace(op, support.call(b, "rt.align", memory, align_bytes) if slack else [memory])

    def _spill(self, value: SSAValue, waits: int) -> tuple[int, SSAValue] | None:
        """Spill `value`, and give its slot and the stack copy that its uses now read, if it has one."""
        b, target, uses = self._b, self._target, list(value.uses)
        slot, copy = self.frame.slot_for(value.type), None
        if waits <= _MAX_RELOADS:
            b.move_to(self._entry)
            size_bytes = storage_of(value.type, target).size_bytes
            copy = llvm_ops.stack_slot(b, size_bytes, frames.ALIGN_BYTES)
        homes = [(self._task, slot)] if copy is None else [(self._task, slot), (copy, 0)]
        with b.after(value):
            for home in homes:
                frames.store(b, value, *home, target)
        for use in uses:
            reloaded = frames.load(Builder(use.operation), *homes[-1], value.type, target)
            use.operation.operands[use.index] = reloaded
        return None if copy is None else (slot, copy)

    def _suspend(
        self, stop: Operation, state: int, places: dict[SSAValue, tuple[int, SSAValue]]
    ) -> Block:
        """Return at `stop`, and give the block that resumes from there."""
        b, target, resume, awaited = Builder(stop), self._target, Block(), stop.prev_op
        assert awaited is not None
        frames.store(b, b.constant(state, i64), self._task, self.frame.state, target)
        b.op("func.return", awaited.results)
        self._region.insert_block_before(resume, stop.successors[0])
        b.move_to(resume)
        for value, (slot, copy) in places.items():
            frames.store(b, frames.load(b, self._task, slot, value.type, target), copy, 0, target)
        b.branch(stop.successors[0])
        erase(stop)
        return resume


def _rematerialize(value: SSAValue) -> bool:
    """Rematerialize a constant before each use. Tells whether `value` is one."""
    if not isinstance(value, OpResult) or value.op.name != "arith.constant":
        return False
    for use in list(value.uses):
        again = Builder(use.operation).value(value.op.name, (), value.type, **value.op.properties)
        use.operation.operands[use.index] = again
    return True
