"""A task's frame: the runtime's header, a cell for each result, and the values that outlive a wait."""

from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute, SSAValue

from rt_types.abi.runtime_structs import PAYLOAD_OFFSET_BYTES, TASK_BYTES
from rt_types.abi.storage import align_up
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder
from rt_types.types.handles import AsyncHandleType

ALIGN_BYTES = 8
"""The alignment of a frame, and the most that any of its parts can rely on."""


def load(
    b: Builder, memory: SSAValue, offset_bytes: int, type: Attribute, target: Target
) -> SSAValue:
    address = llvm_ops.advance(b, memory, offset_bytes)
    return llvm_ops.load_as(b, address, type, ALIGN_BYTES, target)


def store(b: Builder, value: SSAValue, memory: SSAValue, offset_bytes: int, target: Target) -> None:
    address = llvm_ops.advance(b, memory, offset_bytes)
    llvm_ops.store_lowered(b, value, address, ALIGN_BYTES, target)


class Frame:
    """All offsets count bytes from the start of the task."""

    def __init__(self, signature: FunctionType, target: Target) -> None:
        """`signature` has the context first, and the status last."""
        self._target, self.size_bytes = target, TASK_BYTES
        contents = list(enumerate(signature.outputs.data[:-1]))
        # The runtime drops the handles that the first cells hold.
        nested = [i for i, type in contents if isinstance(type, AsyncHandleType)]
        cells = {
            i: self.reserve(PAYLOAD_OFFSET_BYTES + storage_of(type, target).size_bytes)
            for i, type in sorted(contents, key=lambda pair: pair[0] not in nested)
        }
        self.nested_count = len(nested)
        self.cells = [self.reserve(PAYLOAD_OFFSET_BYTES), *(cells[i] for i, _ in contents)]
        """The offset of the token's cell, and then of each value's."""
        self.state = self.reserve(8)
        self.arguments = list(map(self.slot_for, signature.inputs.data[1:]))

    def reserve(self, size_bytes: int) -> int:
        start = self.size_bytes
        self.size_bytes = align_up(start + size_bytes, ALIGN_BYTES)
        return start

    def slot_for(self, type: Attribute) -> int:
        return self.reserve(storage_of(type, self._target).size_bytes)
