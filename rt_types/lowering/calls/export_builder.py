"""The steps that exported symbols are made of, under any convention."""

from collections.abc import Callable, Mapping, Sequence

from xdsl.dialects.builtin import FunctionType, IntegerType, Signedness, i1
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.attributes import EXTENSIONS
from rt_types.abi.handles import innermost, is_handle
from rt_types.abi.runtime_structs import CONTEXT_BYTES
from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.func import signature_of
from rt_types.lowering import support
from rt_types.lowering.calls.context import PUBLIC_NAME
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.outlining import start_function
from rt_types.lowering.memref.values import Descriptors, Unranked
from rt_types.types.shaped import AnyMemRefType


class ExportBuilder:
    """Builds the symbols of `kernel`, which takes the context and returns a status."""

    def __init__(self, kernel: Operation, target: Target, has_tasks: bool) -> None:
        self.kernel = kernel
        self.name = reading.text(kernel, PUBLIC_NAME)
        self.b = Builder(kernel)
        threaded = signature_of(kernel)
        self.inputs, self.outputs = threaded.inputs.data[1:], threaded.outputs.data[:-1]
        self.signature = FunctionType.from_lists(self.inputs, self.outputs)
        self.plain_symbol: str | None = None
        """An exported symbol that has `signature`, and that later ones can therefore call."""
        self._target = target
        self._has_tasks = has_tasks

    def start(self, symbol: str, type: FunctionType) -> Sequence[SSAValue]:
        """Start the body of `symbol`, and give its parameters."""
        self.b.move_before(self.kernel)
        return start_function(self.b, symbol, type, is_public=True)

    def finish(self, results: Sequence[SSAValue]) -> bool:
        """Return the results, extended if an attribute says so. Tell whether their types stay."""
        function, stated = self.b.block.parent_op(), self.kernel.attributes
        assert function is not None
        if stated.keys() & EXTENSIONS:
            results = [extended(self.b, result, stated, self._target) for result in results]
        self.b.op("func.return", results)
        before = signature_of(function)
        after = FunctionType.from_lists(before.inputs.data, [result.type for result in results])
        function.properties["function_type"] = after
        return after == before

    def run(
        self,
        arguments: Sequence[SSAValue],
        hand_over: Callable[[SSAValue, SSAValue], SSAValue] | None = None,
    ) -> Sequence[SSAValue]:
        """A whole call in a context of its own, which aborts if it fails."""
        if self.plain_symbol and not hand_over:
            return self.b.call(self.plain_symbol, arguments, self.outputs)
        context = self.open_context()
        *results, status = self.call_kernel(context, arguments)
        support.call(self.b, "rt.abort_unless", status, context=context)
        returned = [(hand_over or self.hand_over)(context, result) for result in results]
        self.close_context(context, self.outputs)
        return returned

    def open_context(self) -> SSAValue:
        b = self.b
        context = b.relabel(llvm_ops.stack_slot(b, CONTEXT_BYTES, 8), support.CONTEXT)
        support.call(b, "rt.open", context=context)
        return context

    def call_kernel(self, context: SSAValue, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        """Gives the results, and then the status."""
        operands = [context, *(context if a.type == support.CONTEXT else a for a in arguments)]
        types = signature_of(self.kernel).outputs.data
        return self.b.call(reading.text(self.kernel, "sym_name"), operands, types)

    def close_context(self, context: SSAValue, returned: Sequence[Attribute]) -> None:
        """Tasks may be using the arguments, so this waits for them unless the caller gets a handle."""
        must_wait = self._has_tasks and not any(map(is_handle, returned))
        support.call(self.b, "rt.drain" if must_wait else "rt.close", context=context)

    def hand_over(self, context: SSAValue, result: SSAValue) -> SSAValue:
        """Make the caller the owner of a result, and of an unranked one's descriptor."""
        b, (content, depth) = self.b, innermost(result.type)
        if not isinstance(content, AnyMemRefType):
            return result
        if depth:
            handle = b.relabel(result, POINTER)
            support.call(b, "rt.release_later", handle, depth - 1, context=context)
            return result
        descriptors = Descriptors(b, self._target)
        memref = descriptors.unpack(result)
        support.call(b, "rt.release", descriptors.base(memref).allocated, context=context)
        if isinstance(memref, Unranked):
            support.call(b, "rt.release", memref.descriptor, context=context)
        return result


def extended(
    b: Builder, value: SSAValue, attributes: Mapping[str, Attribute], target: Target
) -> SSAValue:
    """A narrow integer as C passes it. The other side may count on the upper bits."""
    type = value.type
    if not isinstance(type, IntegerType) or type.bitwidth >= target.c.extended_bits:
        return value
    # RISC-V extends the sign of a 32-bit integer, even of an unsigned one.
    is_unsigned = type == i1 or (type.signedness.data is Signedness.UNSIGNED and type.bitwidth < 32)
    has_zeros = "llvm.zeroext" in attributes or (is_unsigned and "llvm.signext" not in attributes)
    plain = b.relabel(value, IntegerType(type.bitwidth))
    wide = IntegerType(target.c.extended_bits)
    return b.value("arith.extui" if has_zeros else "arith.extsi", [plain], wide)
