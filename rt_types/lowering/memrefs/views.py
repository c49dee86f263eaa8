"""Views that choose their own offset and strides. The arithmetic is the index algebra's."""

from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation

from rt_types.dialects import reading
from rt_types.dialects.memref_checks import kept_axes, permutation
from rt_types.layout.strided import Strided
from rt_types.lowering import llvm_ops
from rt_types.lowering.builder import INDEX
from rt_types.lowering.memrefs.function import FunctionLowering, Result, Rule
from rt_types.lowering.memrefs.values import Ranked


def _subview(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    source = f.ranked(op.operands[0])
    sliced = source.view.slice(*map(f.extents, reading.slice_operands(op)))
    return [source.viewed_as(sliced.select(kept_axes(op)))]


def _transpose(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    source = f.ranked(op.operands[0])
    return [source.viewed_as(source.view.select(permutation(op)))]


def _reinterpret_cast(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    (offset,), sizes, strides = map(f.extents, reading.slice_operands(op))
    return [f.base(op.operands[0]).viewed_as(Strided(offset, tuple(sizes), tuple(strides)))]


def _view(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    """A misaligned element can crash a vector load, so the alignment is always checked."""
    b, (source, shift, *dynamic) = f.b, op.operands
    type = reading.type_of(op.results[0], MemRefType)
    aligned = f.address(source, f.extents([shift]))
    align_bytes = f.element(op.results[0]).align_bytes
    if align_bytes > 1:
        address = b.extent(b.integer(llvm_ops.number_of(b, aligned), INDEX))
        excess = b.arithmetic("arith.andi", address, align_bytes - 1)
        message = f"memref.view to {type} needs an address that is a multiple of {align_bytes}"
        b.check(b.compare(excess, "eq", 0), f"{message}, and this one is ", excess, " past one")
    sizes = f.extents(reading.mixed(type.get_shape(), dynamic))
    return [Ranked(f.ranked(source).allocated, aligned, Strided.row_major(sizes))]


RULES: dict[str, Rule] = {
    # The promise is not passed on to LLVM: a caller who broke it would crash.
    "memref.assume_alignment": lambda f, op: [f.ranked(op.operands[0])],
    "memref.reinterpret_cast": _reinterpret_cast,
    "memref.subview": _subview,
    "memref.transpose": _transpose,
    "memref.view": _view,
}
