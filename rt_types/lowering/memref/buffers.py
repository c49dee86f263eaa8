"""Reference counting and borrowing of tensors' buffers, through the `allocated` pointer."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from rt_types.abi.descriptor import GLOBAL_MARK, ranked_storage
from rt_types.layout.algebra.strided import MAX_RANK
from rt_types.lowering import support
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, Extent
from rt_types.lowering.memref.checked_sizes import Count, multiply_add
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.lowering.memref.scratch import allocate
from rt_types.lowering.memref.values import Ranked

HEADER_BYTES = 16
CACHE_LINE_BYTES = 64


def allocate_counted(b: Builder, size_bytes: Count, align_bytes: int) -> tuple[SSAValue, SSAValue]:
    """The header, and the elements after it."""
    align_bytes = max(align_bytes, CACHE_LINE_BYTES)
    header, _ = allocate(b, multiply_add(b, size_bytes, 1, HEADER_BYTES + align_bytes), 1)
    support.call(b, "rt.own_buffer", header, header)
    after = llvm_ops.advance(b, header, HEADER_BYTES)
    return header, support.call(b, "rt.align", after, align_bytes)[0]


def _support_call(name: str) -> Rule:
    return lambda f, op: support.call(f.b, name, f.base(op.operands[0]).allocated)


def _with_allocated(change: Callable[[Builder, SSAValue], SSAValue]) -> Rule:
    """A rule that gives its operand with another `allocated` pointer."""

    def rule(f: FunctionLowering, op: Operation) -> Sequence[Result]:
        b, memref = f.b, f.memref(op.operands[0])
        allocated = change(b, f.descriptors.base(memref).allocated)
        if isinstance(memref, Ranked):
            return [replace(memref, allocated=allocated)]
        align_bytes = ranked_storage(0, f.target).align_bytes
        memory = f.descriptor_memory(op)
        b.check(b.compare(memref.rank, "ule", MAX_RANK), "a tensor has rank ", memref.rank)
        copy = f.descriptors.moved(memref, memory)
        llvm_ops.store(b, allocated, f.descriptors.field_address(copy, "allocated"), align_bytes)
        return [copy]

    return rule


def _adopted(b: Builder, elements: SSAValue) -> SSAValue:
    header, _ = allocate(b, HEADER_BYTES, 1)
    support.call(b, "rt.own_buffer", header, elements)
    return header


def _is_new(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b = f.b
    mine, *others = (llvm_ops.number_of(b, f.base(value).allocated) for value in op.operands)
    known = b.constant(GLOBAL_MARK, i64), *others
    return [b.truth(b.all(*(b.cmpi("ne", mine, other) for other in known)))]


def _is_dense(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, memref = f.b, f.unranked(op.operands[0], op)
    with b.fold(memref.rank, 1) as (step, wanted, carry):  # -1 after a mismatch.
        size, stride = f.descriptors.load_axis(memref, memref.rank - 1 - step)
        fits = b.any(b.compare(stride, "eq", wanted), b.compare(size, "eq", 1))
        count: Extent = carry(b.select(b.all(fits, b.compare(wanted, "sge", 0)), wanted * size, -1))
    offset = f.base(op.operands[0]).view.offset
    return [b.truth(b.all(b.compare(count, "sge", 0), b.compare(offset, "eq", 0)))]


RULES: dict[str, Rule] = {
    "rt.adopt": _with_allocated(_adopted),
    "rt.as_unique": lambda f, op: [f.memref(op.operands[0])],
    "rt.borrow": _with_allocated(lambda b, p: support.call(b, "rt.borrow_buffer", p)[0]),
    "rt.is_counted": _support_call("rt.is_counted"),
    "rt.is_dense": _is_dense,
    "rt.is_new": _is_new,
    "rt.is_unique": _support_call("rt.is_unique"),
    "rt.lend": _with_allocated(
        lambda b, p: support.call(b, "rt.lend_buffer", p, b.truth(False))[0]
    ),
    "rt.release": _support_call("rt.release_buffer"),
    "rt.retain": _support_call("rt.retain_buffer"),
    "rt.show": _with_allocated(lambda b, p: support.call(b, "rt.lend_buffer", p, b.truth(True))[0]),
}
