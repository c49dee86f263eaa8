"""Allocating and freeing."""

from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType, StridedLayoutAttr
from xdsl.ir import Operation, SSAValue

from rt_types.dialects import reading
from rt_types.layout.strided import UNKNOWN, Strided
from rt_types.lowering import support
from rt_types.lowering.builder import Builder, Extent, Index, refuse
from rt_types.lowering.memrefs.function import FunctionLowering, Result, Rule
from rt_types.lowering.memrefs.scratch import allocate
from rt_types.lowering.memrefs.values import Ranked
from rt_types.types.shaped import has_identity_layout, static_view

Count = SSAValue | int
"""An unsigned 64-bit number that stays at its largest, rather than overflow."""


def multiply_add(b: Builder, x: Count | Extent, y: Count | Extent, z: Count | Extent) -> Count:
    if isinstance(x, int) and isinstance(y, int) and isinstance(z, int):
        return min(x % 2**64 * (y % 2**64) + z % 2**64, 2**64 - 1)
    return support.call(b, "rt.multiply_add", x, y, z)[0]


def _view(f: FunctionLowering, op: Operation, operands: Sequence[SSAValue]) -> Strided[Index]:
    """The layout of a fresh memref. The operands give its dynamic sizes, and then its symbols."""
    type, remaining = reading.type_of(op.results[0], MemRefType), iter(operands)
    sizes = f.extents(reading.mixed(type.get_shape(), remaining))
    if has_identity_layout(type):
        return Strided.row_major(sizes)
    stated = static_view(type)
    assert stated is not None
    numbers = (stated.offset, *stated.strides)
    if UNKNOWN in numbers and not isinstance(type.layout, StridedLayoutAttr):
        raise refuse(op, "its layout map has symbols", "write the layout as strided<[...]>")
    offset, *strides = f.extents([next(remaining) if n is UNKNOWN else n for n in numbers])
    return Strided(offset, tuple(sizes), tuple(strides))


def _size_bytes(f: FunctionLowering, op: Operation, view: Strided[Index]) -> Count:
    b = f.b
    for axis, size in enumerate(view.sizes):
        b.check(b.compare(size, "sge", 0), "cannot allocate a size of ", size, f" on axis {axis}")
    count: Count = 1
    if has_identity_layout(reading.type_of(op.results[0], MemRefType)):
        for size in view.sizes:
            count = multiply_add(b, count, size, 0)
    else:
        for number in (view.offset, *view.strides):
            b.check(
                b.compare(number, "sge", 0), "cannot allocate with a stride or offset of ", number
            )
        count = multiply_add(b, view.offset, 1, 1)
        for size, stride in zip(view.sizes, view.strides, strict=True):
            last = b.select(b.compare(size, "eq", 0), 0, size - 1)
            count = multiply_add(b, last, stride, count)
    return multiply_add(b, count, f.element(op.results[0]).size_bytes, 0)


def _fresh(f: FunctionLowering, op: Operation, operands: Sequence[SSAValue]) -> Ranked:
    view = _view(f, op, operands)
    size_bytes = _size_bytes(f, op, view)
    align_bytes = max(reading.integer(op, "alignment"), f.element(op.results[0]).align_bytes)
    if op.name == "memref.alloca":
        return Ranked(*f.scratch.allocate(op, size_bytes, align_bytes), view)
    return Ranked(*allocate(f.b, size_bytes, align_bytes), view)


def _dealloc(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    support.call(f.b, "rt.free", f.base(op.operands[0]).allocated)
    return []


def _realloc(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, old, new = f.b, f.ranked(op.operands[0]), _fresh(f, op, op.operands[1:])
    (before,), (after,) = old.view.sizes, new.view.sizes
    kept = b.select(b.compare(before, "slt", after), before, after)
    support.call(b, "rt.move", new.aligned, old.aligned, kept * f.element(op.results[0]).size_bytes)
    _dealloc(f, op)
    return [new]


RULES: dict[str, Rule] = {
    "memref.alloc": lambda f, op: [_fresh(f, op, op.operands)],
    "memref.alloca": lambda f, op: [_fresh(f, op, op.operands)],
    "memref.dealloc": _dealloc,
    "memref.realloc": _realloc,
}
