"""The bounds checks that `checked=True` adds to views. They are safe against overflow."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, OpResult, SSAValue

from rt_types.layout.algebra.strided import Strided
from rt_types.lowering import support
from rt_types.lowering.analysis.effects import viewed_operand
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import INDEX, Builder, Condition, Extent, Index
from rt_types.lowering.ir.sizes import magnitude
from rt_types.lowering.memref.function import FunctionLowering
from rt_types.lowering.memref.values import Ranked
from rt_types.types.layouts import placement_of


def _is_at_most(b: Builder, count: SSAValue, limit: Extent) -> Condition:
    return b.all(b.compare(limit, "sge", 0), b.cmpi("ule", count, b.integer(limit)))


def is_empty(b: Builder, sizes: Sequence[Extent]) -> Condition:
    return b.any(*(b.compare(size, "eq", 0) for size in sizes))


def _check_sizes(b: Builder, sizes: Sequence[Extent]) -> None:
    for axis, size in enumerate(sizes):
        b.check(b.compare(size, "sge", 0), "a view cannot have size ", size, f" on axis {axis}")


def check_slice(
    b: Builder,
    source: Strided[Index],
    starts: Sequence[Extent],
    sizes: Sequence[Extent],
    steps: Sequence[Extent],
) -> None:
    _check_sizes(b, sizes)
    for axis, (extent, start, size, step) in enumerate(
        zip(source.sizes, starts, sizes, steps, strict=True)
    ):
        room = b.select(b.compare(step, "slt", 0), start, extent - 1 - start)
        (span,) = support.call(b, "rt.multiply_add", size - 1, magnitude(b, step), 0)
        fits = b.all(b.compare(start, "ult", extent), _is_at_most(b, span, room))
        b.check(
            b.any(fits, b.compare(size, "eq", 0)),
            *("a subview of ", size, " elements from index ", start, " in steps of ", step),
            *(f" is out of bounds on axis {axis}, of size ", extent),
        )


def check_byte_view(
    b: Builder, available: Extent, shift: Extent, sizes: Sequence[Extent], unit: int
) -> None:
    _check_sizes(b, sizes)
    needed = b.constant(unit, i64)
    for size in sizes:
        (needed,) = support.call(b, "rt.multiply_add", needed, size, 0)
    fits = b.all(b.compare(shift, "sge", 0), _is_at_most(b, needed, available - shift))
    view = ("a view of ", needed, " bytes from byte ", shift)
    b.check(fits, *view, " is out of bounds, in ", available, " bytes")


def check_reinterpretation(f: FunctionLowering, source: SSAValue, result: Ranked) -> None:
    """Check that the result is within the memref that `source` views, as far as that is visible."""
    b, view, unit = f.b, result.view, f.element(source).size_bytes
    _check_sizes(b, view.sizes)
    has_none, whole = is_empty(b, view.sizes), source
    while isinstance(whole, OpResult) and (viewed := viewed_operand(whole)) is not None:
        if f.element(viewed).size_bytes != unit or whole.op.name == "memref.view":
            break
        whole = viewed
    distance = [llvm_ops.number_of(b, p) for p in (f.base(whole).aligned, result.aligned)]
    apart = b.value("arith.divsi", [b.value("arith.subi", distance, i64), b.integer(unit)], i64)
    shift = Index(b.integer(apart, INDEX), b)
    low, high = (position + shift for position in position_range(f, whole))

    below = above = b.constant(0, i64)
    for size, stride in zip(view.sizes, view.strides, strict=True):
        down = b.select(b.compare(stride, "slt", 0), 0 - stride, 0)
        (below,) = support.call(b, "rt.multiply_add", size - 1, down, below)
        (above,) = support.call(b, "rt.multiply_add", size - 1, stride + down, above)
    starts_inside = b.all(b.compare(view.offset, "sge", low), b.compare(view.offset, "sle", high))
    fits = b.all(
        starts_inside,
        _is_at_most(b, below, view.offset - low),
        _is_at_most(b, above, high - view.offset),
    )
    b.check(
        b.any(fits, has_none),
        *("a view from offset ", view.offset, " up by ", above, " elements is out of bounds: "),
        *("the memref has the positions ", low, " to ", high),
    )


def position_range(f: FunctionLowering, value: SSAValue) -> tuple[Extent, Extent]:
    """The lowest and the highest position of an element. If there is none, the second is less."""
    b, offset = f.b, f.base(value).view.offset
    if placement := placement_of(value.type):
        sizes = f.ranked(value).view.sizes
        return 0, placement.slot_count(sizes) - 1

    def extreme(predicate: str) -> Extent:
        """The position after all the steps along those axes whose stride has this sign."""

        def step(so_far: Extent, size: Extent, stride: Extent) -> Extent:
            return so_far + b.select(b.compare(stride, predicate, 0), (size - 1) * stride, 0)

        return f.fold_axes(value, offset, step)

    low, high = extreme("slt"), extreme("sgt")
    has_any = f.fold_axes(
        value, 1, lambda so_far, size, _: b.select(b.compare(size, "eq", 0), 0, so_far)
    )
    return low, b.select(b.compare(has_any, "eq", 0), low - 1, high)


def check_alignment(b: Builder, op: Operation, address: SSAValue, align_bytes: int) -> None:
    if align_bytes > 1:
        number = Index(b.integer(llvm_ops.number_of(b, address), INDEX), b)
        excess = b.arithmetic("arith.andi", number, align_bytes - 1)
        need = f"{op.name} needs an address that is a multiple of {align_bytes}"
        b.check(b.compare(excess, "eq", 0), f"{need}, and this one is ", excess, " past one")
