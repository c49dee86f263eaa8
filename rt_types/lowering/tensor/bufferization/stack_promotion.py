"""Moves small buffers that do not escape to the stack, where LLVM can keep them in registers."""

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.editing import erase, ops_in, replace
from rt_types.lowering.ir.sizes import new_memref
from rt_types.lowering.ir.symbols import COUNTED
from rt_types.lowering.tensor.bufferization.buffers import is_access

_MAX_ELEMENTS = 64


def promote_to_stack(function: Operation) -> None:
    for op in [op for op in ops_in(function) if COUNTED in op.attributes and not op.operands]:
        type, changes = reading.type_of(op.results[0], MemRefType), list[Operation]()
        if type.element_count() <= _MAX_ELEMENTS and _stays_local(op.results[0], changes):
            for change in changes:
                erase(change)
            replace(op, new_memref(Builder(op), type, name="memref.alloca").results)


def _stays_local(buffer: SSAValue, changes: list[Operation]) -> bool:
    """This collects the ops that change its reference count."""
    for user in (use.operation for use in buffer.uses):
        if user.name in ("rt.release", "rt.retain"):
            changes.append(user)
        elif not is_access(user) and not (
            user.name == "rt.view_as" and _stays_local(user.results[0], changes)
        ):
            return False
    return True
