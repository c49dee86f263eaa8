"""Custom calls: lowering those that Python serves, and handling a failure of any.

A call into Python passes its values in a record on the stack. A failed call leaves a cause in the
context, and zeros stand in for its results.
"""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from rt_types.abi.descriptor import ranked_storage
from rt_types.abi.values import storage_of
from rt_types.dialects.common import reading
from rt_types.layout.algebra.strided import Strided
from rt_types.layout.algebra.tiling import ceil_div
from rt_types.lowering import support
from rt_types.lowering.calls import sites
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.lowering.memref.scratch import allocate
from rt_types.lowering.memref.values import Descriptors, MemRef, Ranked
from rt_types.types.layouts import placement_of
from rt_types.types.shaped import AnyMemRefType, descriptor_view

MAY_FAIL = "rt.may_fail"
"""Marks a declaration of external code that fails by giving its context a cause."""


def clear_cause(b: Builder) -> None:
    support.call(b, "rt.set_cause", llvm_ops.address(b, 0))


def has_no_cause(b: Builder) -> SSAValue:
    return b.cmpi("eq", llvm_ops.number_of(b, support.call(b, "rt.cause")[0]), b.integer(0))


def or_zeros(
    descriptors: Descriptors,
    has_succeeded: SSAValue,
    types: Sequence[Attribute],
    results: Callable[[], Sequence[SSAValue]],
) -> Sequence[SSAValue]:
    """What `results` emits and gives, or after a failure values that are safe to use."""
    b, then, otherwise = descriptors.b, Block(), Block()
    with b.at(then):
        b.op("scf.yield", results())
    with b.at(otherwise):
        b.op("scf.yield", [b.relabel(_zero(descriptors, type), type) for type in types])
    return b.op("scf.if", [has_succeeded], types, regions=[Region(then), Region(otherwise)]).results


def _zero(descriptors: Descriptors, type: Attribute) -> SSAValue:
    b, target = descriptors.b, descriptors.target
    if not isinstance(type, AnyMemRefType):
        return b.value("llvm.mlir.zero", (), llvm_ops.lowered_type(type, target))
    memref: MemRef
    if isinstance(type, MemRefType):
        memref = _zeroed(descriptors, type)
    else:
        storage = ranked_storage(1, target)
        _, memory = allocate(b, storage.size_bytes, storage.align_bytes)
        memref = descriptors.spill(_zeroed(descriptors, MemRefType(type.element_type, [0])), memory)
    return descriptors.pack(memref)


def _zeroed(descriptors: Descriptors, type: MemRefType) -> Ranked:
    """Fresh memory of zeros. Each dynamic size, stride and offset is zero too."""
    b, stated = descriptors.b, descriptor_view(type)
    assert stated is not None
    (offset,), sizes, strides = (
        tuple(n if isinstance(n, int) else 0 for n in numbers)
        for numbers in ([stated.offset], stated.sizes, stated.strides)
    )
    element = storage_of(type.element_type, descriptors.target)
    steps = [max(size - 1, 0) * stride for size, stride in zip(sizes, strides, strict=True)]
    low, count = offset + sum(min(step, 0) for step in steps), 1 + sum(map(abs, steps))
    size_bytes = count * element.size_bytes
    if placement := placement_of(type):
        slot_bits = placement.slot_bits or 8 * element.size_bytes
        size_bytes = ceil_div(placement.slot_count(sizes) * slot_bits, 8)
    size_bytes += max(low, 0) * element.size_bytes
    allocated, first = allocate(b, size_bytes, element.align_bytes)
    support.call(b, "rt.zero", first, size_bytes)
    aligned = llvm_ops.advance(b, first, max(-low, 0) * element.size_bytes)
    return Ranked(allocated, aligned, Strided(offset, sizes, strides))


def _call(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    if sites.CALLBACK not in op.attributes:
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
    (has_succeeded,) = support.call(b, "rt.call_host", reading.integer(op, sites.CALLBACK), memory)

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
