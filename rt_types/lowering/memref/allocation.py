"""Allocating and freeing."""

from collections.abc import Sequence

from xdsl.dialects.builtin import AffineMapAttr, MemRefType, StridedLayoutAttr
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.algebra.placement import Placement, XlaPlacement
from rt_types.layout.algebra.strided import UNKNOWN, Strided
from rt_types.layout.algebra.tiling import ceil_div
from rt_types.layout.xla.values import Layout
from rt_types.lowering import support
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Index, refuse
from rt_types.lowering.ir.symbols import COUNTED
from rt_types.lowering.memref.buffers import CACHE_LINE_BYTES, allocate_counted
from rt_types.lowering.memref.checked_sizes import Count, Saturating, in_bytes, multiply_add
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.lowering.memref.scratch import allocate
from rt_types.lowering.memref.values import Ranked
from rt_types.types.layouts import LayoutAttr, implied_view, placement_of
from rt_types.types.shaped import has_identity_layout, static_view


def dense_placement(type: MemRefType) -> Placement | None:
    """The placement of a layout that has no gaps between its elements other than padding."""
    if has_identity_layout(type):
        return XlaPlacement(Layout.row_major(type.get_num_dims()))
    layout = type.layout
    stated = XlaPlacement(layout.data) if isinstance(layout, LayoutAttr) else None
    return placement_of(type) or stated


def _view(f: FunctionLowering, op: Operation, operands: Sequence[SSAValue]) -> Strided[Index]:
    """The layout of a fresh memref. The operands give its dynamic sizes, and then its symbols."""
    type, remaining = reading.type_of(op.results[0], MemRefType), iter(operands)
    sizes = f.b.extents(reading.mixed(type.get_shape(), remaining))
    if placement_of(type):
        return Strided(0, tuple(sizes), (0,) * len(sizes))
    if implied := implied_view(type, sizes):
        return implied
    stated = static_view(type)
    assert stated is not None
    numbers = (stated.offset, *stated.strides)
    if UNKNOWN in numbers and not isinstance(type.layout, StridedLayoutAttr):
        raise refuse(op, "its layout map has symbols", "write the layout as strided<[...]>")
    offset, *strides = f.b.extents([next(remaining) if n is UNKNOWN else n for n in numbers])
    return Strided(offset, tuple(sizes), tuple(strides))


def _size_bytes(f: FunctionLowering, memref: SSAValue, view: Strided[Index]) -> Count:
    b, type = f.b, reading.type_of(memref, MemRefType)
    for axis, size in enumerate(view.sizes):
        b.check(b.compare(size, "sge", 0), "cannot allocate a size of ", size, f" on axis {axis}")
    count: Count = 1
    if placement := dense_placement(type):
        slots = Saturating(b, 0) + placement.slot_count([Saturating(b, n) for n in view.sizes])
        if placement.slot_bits:
            packed: Saturating = ceil_div(slots * placement.slot_bits, 8)
            return packed.count
        count = slots.count
    else:
        # A map that counts down has an offset which makes room for that.
        is_reversible = isinstance(type.layout, AffineMapAttr) and implied_view(type, view.sizes)
        strides = [max(n, 0) if is_reversible and isinstance(n, int) else n for n in view.strides]
        for number in (view.offset, *strides):
            is_valid = b.compare(number, "sge", 0)
            b.check(is_valid, "cannot allocate with a stride or offset of ", number)
        count = multiply_add(b, view.offset, 1, 1)
        for size, stride in zip(view.sizes, strides, strict=True):
            last = b.select(b.compare(size, "eq", 0), 0, size - 1)
            count = multiply_add(b, last, stride, count)
    return multiply_add(b, count, f.element(memref).size_bytes, 0)


def _allocate_memref(f: FunctionLowering, op: Operation, operands: Sequence[SSAValue]) -> Ranked:
    view = _view(f, op, operands)
    size_bytes = _size_bytes(f, op.results[0], view)
    align_bytes = max(reading.integer(op, "alignment"), f.element(op.results[0]).align_bytes)
    if op.name == "memref.alloca":
        fresh = Ranked(*f.scratch.allocate(op, size_bytes, align_bytes), view)
    elif COUNTED in op.attributes:
        fresh = Ranked(*allocate_counted(f.b, size_bytes, align_bytes), view)
    else:
        fresh = Ranked(*allocate(f.b, size_bytes, align_bytes), view)
    if placement_of(op.results[0].type):  # No store ever reaches the padding.
        support.call(f.b, "rt.zero", fresh.aligned, size_bytes)
    return fresh


def _scratch(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    role, size_bytes = reading.text(op, "role"), reading.integer(op, "size_bytes")
    memory = f.scratch.temporary(role, size_bytes, CACHE_LINE_BYTES)
    is_pointer = op.result_types[0] == llvm_ops.POINTER
    return [memory if is_pointer else Ranked(memory, memory, Strided(0, (), ()))]


def _dealloc(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    support.call(f.b, "rt.free", f.base(op.operands[0]).allocated)
    return []


def _dealloc_owned(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    """Free each owned allocation once, unless it is retained, and report which retained ones are owned.

    The pointers are searched in a table, so that the code is linear in the number of operands.
    """
    b, (memrefs, conditions, retained) = f.b, reading.segments(op)
    kept = [f.base(value).allocated for value in retained]
    candidates = [f.base(value).allocated for value in memrefs]
    null, pointer_bytes = llvm_ops.address(b, 0), f.target.pointer_bytes
    owned = [b.choose(*pair, null) for pair in zip(conditions, candidates, strict=True)]
    table = f.scratch.temporary("allocations", pointer_bytes * (len(kept) + len(owned) + 1))

    def entry(position: int) -> SSAValue:
        return llvm_ops.advance(b, table, position, llvm_ops.POINTER)

    for position, memory in enumerate([*kept, *owned]):
        llvm_ops.store(b, memory, entry(position), pointer_bytes)
    for position, memory in enumerate(owned, len(kept)):
        (is_spared,) = support.call(b, "rt.is_listed", table, position, memory)
        support.call(b, "rt.free", b.choose(is_spared, null, memory))
    return [support.call(b, "rt.is_listed", entry(len(kept)), len(owned), m)[0] for m in kept]


def _realloc(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, old, new = f.b, f.ranked(op.operands[0]), _allocate_memref(f, op, op.operands[1:])
    (before,), (after,) = old.view.sizes, new.view.sizes
    kept = b.select(b.compare(before, "slt", after), before, after)
    size_bytes = in_bytes(b, kept, f.element(op.results[0]).size_bytes)
    support.call(b, "rt.move", new.aligned, old.aligned, size_bytes)
    _dealloc(f, op)
    return [new]


def _view_as(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, source, view = f.b, f.ranked(op.operands[0]), _view(f, op, op.operands[1:])
    needed = b.integer(_size_bytes(f, op.results[0], view))
    held = b.integer(_size_bytes(f, op.operands[0], source.view))
    fits = b.cmpi("ule", needed, held)
    b.check(fits, "a bitcast needs ", needed, " bytes, and the tensor has ", held)
    return [source.viewed_as(view)]


RULES: dict[str, Rule] = {
    "bufferization.dealloc": _dealloc_owned,
    "memref.alloc": lambda f, op: [_allocate_memref(f, op, op.operands)],
    "memref.alloca": lambda f, op: [_allocate_memref(f, op, op.operands)],
    "memref.dealloc": _dealloc,
    "memref.realloc": _realloc,
    "rt.scratch": _scratch,
    "rt.view_as": _view_as,
}
