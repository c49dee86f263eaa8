"""An `rt.call` that the host serves: its values travel in a record on the stack."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.lowering import support
from rt_types.lowering.calls import sites
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.memref.failed_calls import clear_cause, or_zeros
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.types.shaped import AnyMemRefType


def _call(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    if sites.HOST not in op.attributes:
        raise refuse(op, "it has no handler yet", "run rt-link-custom-calls first")
    b, signature = f.b, sites.call_signature(op)
    record, types = sites.Record.of(signature, f.target), signature.outputs.data
    memory = f.scratch.temporary("host call", max(record.storage.size_bytes, 1))
    for position, offset_bytes in record.arguments.items():
        value = op.operands[1 + position]
        if isinstance(value.type, AnyMemRefType):
            value = f.descriptors.pack(f.memref(value))
        llvm_ops.store_lowered(b, value, llvm_ops.advance(b, memory, offset_bytes), 1, f.target)
    clear_cause(b)
    (has_succeeded,) = support.call(b, "rt.call_host", reading.integer(op, sites.HOST), memory)

    def load() -> list[SSAValue]:
        addresses = (llvm_ops.advance(b, memory, offset_bytes) for offset_bytes in record.results)
        return [
            llvm_ops.load_as(b, address, type, 1, f.target)
            for address, type in zip(addresses, types, strict=True)
        ]

    is_safe = not types or sites.is_checked(op)
    results = load() if is_safe else or_zeros(f.descriptors, has_succeeded, types, load)
    return [
        b.relabel(has_succeeded, op.results[0].type),
        *(f.descriptors.unpack(r) if isinstance(r.type, AnyMemRefType) else r for r in results),
    ]


RULES: dict[str, Rule] = {"rt.call": _call}
