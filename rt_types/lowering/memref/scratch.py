"""Memory for a running function: the context's heap, or the stack where that is safe.

The stack never grows while a function runs, so no size and no loop can overflow it. A request that
is large or dynamic goes to the heap, and so does one whose instances could be live at once,
or that a task or a handler could keep.
"""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import forwarded_operands
from rt_types.lowering import support
from rt_types.lowering.analysis.calls import call_graph
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.closures import frame_of
from rt_types.lowering.ir.editing import entry_block, ops_in
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.traits import RUN_ONCE
from rt_types.types.shaped import AnyMemRefType

_STACK_BYTES_PER_FUNCTION = 16 << 10
_MALLOC_ALIGN_BYTES = 8


def allocate(b: Builder, size_bytes: SSAValue | int, align_bytes: int) -> tuple[SSAValue, SSAValue]:
    """The allocated and the aligned pointer of fresh memory. The call fails if there is none."""
    is_padded = align_bytes > _MALLOC_ALIGN_BYTES
    (allocated,) = support.call(b, "rt.alloc", size_bytes, is_padded * (align_bytes - 1))
    size = b.integer(size_bytes)
    zero = b.constant(0, size.type)
    b.check(b.cmpi("sge", size, zero), "cannot allocate: the size in bytes overflows 63 bits")
    has_memory = b.cmpi("ne", llvm_ops.number_of(b, allocated), zero)
    b.check(has_memory, "cannot allocate ", size, " bytes: out of memory")
    if not is_padded:
        return allocated, allocated
    return allocated, support.call(b, "rt.align", allocated, align_bytes)[0]


class Sharing(NamedTuple):
    """The functions from which a memref may escape to a task, and to a handler."""

    with_tasks: set[str]
    with_handlers: set[str]

    @staticmethod
    def of(module: ModuleOp) -> "Sharing":
        if not any(op.name in ("async.start", "rt.call") for op in ops_in(module)):
            return Sharing(set(), set())
        graph = call_graph(module)
        return Sharing(
            graph.reaching(lambda op: op.name == "async.start"),
            graph.reaching(lambda op: op.name == "rt.call"),
        )


def _escapes_to(user: Operation, name: str, callees: set[str]) -> bool:
    if user.name == "func.call":
        return reading.text(user, "callee") in callees
    return user.name == name or (user.name == "func.call_indirect" and bool(callees))


class Scratch:
    def __init__(self, function: Operation, b: Builder, target: Target, sharing: Sharing) -> None:
        self._sharing = sharing
        self._function = function
        self._b = b
        self.block = entry_block(function)
        """That of the op which is being lowered. It tells whose stack frame to use."""
        self._pointer_bytes = target.pointer_bytes
        self._stack_bytes = 0
        self._heap_slots: list[tuple[Block, SSAValue]] = []
        self._temporaries: dict[tuple[str, int, Block], SSAValue] = {}

    def memory(self, op: Operation, size_bytes: SSAValue | int, align_bytes: int) -> SSAValue:
        """For a descriptor. It lasts as long as the results of `op`; see `unranked.py`."""
        return self.allocate(op, size_bytes, align_bytes)[1]

    def allocate(
        self, op: Operation, size_bytes: SSAValue | int, align_bytes: int
    ) -> tuple[SSAValue, SSAValue]:
        b, entry = self._b, frame_of(op.parent or self.block)
        users, (with_tasks, with_handlers) = _users_of_views(op), self._sharing
        reaches_task = any(_escapes_to(user, "async.start", with_tasks) for user in users)
        if reaches_task or not _has_one_live_instance(op, users):
            return allocate(b, size_bytes, align_bytes)
        room = _STACK_BYTES_PER_FUNCTION - self._stack_bytes - align_bytes
        may_be_kept = any(_escapes_to(user, "rt.call", with_handlers) for user in users)
        if isinstance(size_bytes, int) and size_bytes <= room and not may_be_kept:
            self._stack_bytes += size_bytes + align_bytes
            with b.at(entry, entry.first_op):
                memory = llvm_ops.stack_slot(b, size_bytes, align_bytes)
            return memory, memory
        with b.at(entry, entry.first_op):
            slot = llvm_ops.stack_slot(b, self._pointer_bytes, self._pointer_bytes)
            llvm_ops.store(b, llvm_ops.address(b, 0), slot, self._pointer_bytes)
        self._heap_slots.append((entry, slot))
        self._free(slot)
        allocated, aligned = allocate(b, size_bytes, align_bytes)
        llvm_ops.store(b, allocated, slot, self._pointer_bytes)
        return allocated, aligned

    def temporary(self, role: str, size_bytes: int, align_bytes: int = 16) -> SSAValue:
        """A little memory for the code of one op. The next op that has this role reuses it."""
        entry = frame_of(self.block)
        key = role, 1 << (size_bytes - 1).bit_length(), entry
        if key not in self._temporaries:
            with self._b.at(entry, entry.first_op):
                self._temporaries[key] = llvm_ops.stack_slot(self._b, key[1], align_bytes)
        return self._temporaries[key]

    def release(self) -> None:
        """At each return, free the heap memory that replaced stack memory."""
        lasts = (block.last_op for block in self._function.regions[0].blocks)
        returns = [op for op in lasts if op is not None and op.name == "func.return"]
        for frame, slot in self._heap_slots:
            if frame is not entry_block(self._function):  # A closure ends with its one block.
                self._b.move_to(frame)
                self._free(slot)
                continue
            for op in returns:
                self._b.move_before(op)
                self._free(slot)

    def _free(self, slot: SSAValue) -> None:
        support.call(self._b, "rt.free", llvm_ops.load(self._b, slot, POINTER, self._pointer_bytes))


def _has_one_live_instance(op: Operation, users: set[Operation]) -> bool:
    """Whether the results of `op` are dead when it runs again, and when the function ends."""
    if op.name != "memref.alloca":  # A descriptor is moved when it is returned or carried.
        return True
    is_returned = any(user.name == "func.return" for user in users)
    is_carried = any(
        user.has_trait(IsTerminator) and may_repeat(user) and user.name != "func.return"
        for user in users
    )
    return not is_returned and not (is_carried and may_repeat(op))


def may_repeat(op: Operation) -> bool:
    while (parent := op.parent_op()) is not None and op.name != "func.func":
        is_later_block = op.parent and op.parent.prev_block is not None
        if is_later_block or parent.name not in ("func.func", *RUN_ONCE):
            return True
        op = parent
    return False


def _users_of_views(op: Operation) -> set[Operation]:
    """Every op that may see a memref result of `op`, or a view of one."""
    pending: list[SSAValue] = list(op.results)
    seen, users = set(pending), set()
    while pending:
        value = pending.pop()
        for use in value.uses if isinstance(value.type, AnyMemRefType) else ():
            users.add(use.operation)
            following: list[SSAValue] = list(use.operation.results)
            if use.operation.name == "memref.reshape" and use.index == 1:  # It only gives sizes.
                following = []
            elif (found := forwarded_operands(use.operation)) is not None:
                pairs = (
                    pair for given, received in found for pair in zip(given, received, strict=True)
                )
                following = [receiver for given, receiver in pairs if given is value]
            pending += [view for view in following if view not in seen]
            seen.update(following)
    return users
