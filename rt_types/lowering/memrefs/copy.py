"""`memref.copy`: check that the sizes agree, and then call the support code."""

from collections.abc import Sequence

from xdsl.ir import Operation

from rt_types.layout.strided import product, row_major_strides
from rt_types.lowering import support
from rt_types.lowering.builder import Builder, Extent
from rt_types.lowering.memrefs.function import FunctionLowering, Result, Rule
from rt_types.lowering.memrefs.values import MemRef, Ranked


def _is_dense(memref: MemRef) -> bool:
    """Whether the strides are known, without a run, to be row-major."""
    if not isinstance(memref, Ranked):
        return False
    sizes, strides = memref.view.sizes, memref.view.strides
    return all(isinstance(size, int) for size in sizes[1:]) and strides == row_major_strides(sizes)


def _check_size(b: Builder, axis: Extent, source: Extent, target: Extent) -> None:
    message = ("memref.copy from size ", source, " to size ", target, " on axis ", axis)
    b.check(b.compare(source, "eq", target), *message)


def _copy(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, unit = f.b, f.element(op.operands[0]).size_bytes
    source, target = map(f.memref, op.operands)
    first_source, first_target = map(f.address, op.operands)
    if isinstance(source, Ranked) and isinstance(target, Ranked):
        for axis, sizes in enumerate(zip(source.view.sizes, target.view.sizes, strict=True)):
            _check_size(b, axis, *sizes)
        if _is_dense(source) and _is_dense(target):
            support.call(
                b, "rt.move", first_target, first_source, product(source.view.sizes) * unit
            )
            return []
        source, target = (f.unranked(operand, op) for operand in op.operands)
    else:
        source, target = (f.unranked(operand, op) for operand in op.operands)
        message = ("memref.copy from rank ", source.rank, " to rank ", target.rank)
        b.check(b.compare(source.rank, "eq", target.rank), *message)
        with b.loop(source.rank) as each:
            lengths = (f.descriptors.load_index(side, "sizes", each) for side in (source, target))
            _check_size(b, each, *lengths)
    field = f.descriptors.field_address
    (is_copied,) = support.call(
        b,
        "rt.copy",
        *(source.rank, unit, field(source, "sizes")),
        *(first_source, field(source, "strides")),
        *(first_target, field(target, "strides")),
    )
    b.check(is_copied, "cannot allocate a temporary for a memref.copy whose two sides overlap")
    return []


RULES: dict[str, Rule] = {"memref.copy": _copy}
