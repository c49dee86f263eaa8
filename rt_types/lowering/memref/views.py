"""Views that choose their own offset and strides. The arithmetic is the index algebra's."""

from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType, i8
from xdsl.ir import Operation

from rt_types.dialects.common import reading
from rt_types.dialects.memref.view_checks import kept_axes, permutation
from rt_types.layout.algebra.strided import Strided
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.memref import bounds
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.lowering.memref.values import Ranked


def _subview(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    source = f.ranked(op.operands[0])
    starts, sizes, steps = map(f.b.extents, reading.slice_operands(op))
    if f.checked:
        bounds.check_slice(f.b, source.view, starts, sizes, steps)
    return [source.viewed_as(source.view.slice(starts, sizes, steps).select(kept_axes(op)))]


def _transpose(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    source = f.ranked(op.operands[0])
    return [source.viewed_as(source.view.select(permutation(op)))]


def _reinterpret_cast(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    (offset,), sizes, strides = map(f.b.extents, reading.slice_operands(op))
    result = f.base(op.operands[0]).viewed_as(Strided(offset, tuple(sizes), tuple(strides)))
    if f.checked:
        bounds.check_reinterpretation(f, op.operands[0], result)
    return [result]


def _view(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    """A misaligned element can crash a vector load, so the alignment is always checked."""
    (source, shift, *dynamic), element = op.operands, f.element(op.results[0])
    bytes, aligned = f.ranked(source), f.address(source, f.b.extents([shift]))
    shape = reading.type_of(op.results[0], MemRefType).get_shape()
    sizes, (available,) = f.b.extents(reading.mixed(shape, dynamic)), bytes.view.sizes
    if f.checked:
        bounds.check_byte_view(f.b, available, f.b.extent(shift), sizes, element.size_bytes)
    bounds.check_alignment(f.b, op, aligned, element.align_bytes)
    return [Ranked(bytes.allocated, aligned, Strided.row_major(sizes))]


def _advance(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    source = f.ranked(op.operands[0])
    rank = reading.type_of(op.results[0], MemRefType).get_num_dims()
    unit = llvm_ops.array_type(reading.integer(op, "unit_bytes"), i8)
    aligned = llvm_ops.advance(f.b, source.aligned, f.b.extent(op.operands[1]), unit)
    return [Ranked(source.allocated, aligned, source.view.select(range(rank)))]


def _assume_alignment(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    if f.checked:
        bounds.check_alignment(f.b, op, f.address(op.operands[0]), reading.integer(op, "alignment"))
    return [f.ranked(op.operands[0])]


# The assumptions and hints are not passed on to LLVM: a caller who broke one would crash.
RULES: dict[str, Rule] = {
    "memref.assume_alignment": _assume_alignment,
    "memref.distinct_objects": lambda f, op: list(map(f.ranked, op.operands)),
    "memref.prefetch": lambda f, op: [],
    "memref.reinterpret_cast": _reinterpret_cast,
    "memref.subview": _subview,
    "memref.transpose": _transpose,
    "memref.view": _view,
    "rt.advance": _advance,
}
