"""Loading, storing and measuring."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from rt_types.layout.algebra.strided import Strided
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import INDEX, Extent
from rt_types.lowering.ir.symbols import WRITES_ALL
from rt_types.lowering.memref import bounds
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.lowering.memref.values import Unranked


def _checked(f: FunctionLowering, memref: SSAValue, index: Sequence[SSAValue]) -> list[Extent]:
    """A base buffer has no index to check, and yet its one element may lie outside the memref."""
    if f.checked and bounds.is_base_buffer(memref):
        bounds.check_reinterpretation(f, memref, f.ranked(memref))
    f.check_index(memref, f.b.extents(index))
    return f.b.extents(index)


def _load(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    memref, *index = op.operands
    return [f.load(memref, _checked(f, memref, index))]


def _store(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    value, memref, *index = op.operands
    f.store(value, memref, _checked(f, memref, index), is_alone=WRITES_ALL in op.attributes)
    return []


def _dim(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, memref, axis = f.b, f.memref(op.operands[0]), f.b.extent(op.operands[1])
    rank = memref.rank
    b.check(b.compare(axis, "ult", rank), "memref.dim asks for axis ", axis, " at rank ", rank)
    if isinstance(memref, Unranked):
        return [f.descriptors.load_index(memref, "sizes", axis)]
    size: Extent = 0
    for candidate, found in enumerate(memref.view.sizes):
        size = b.select(b.compare(axis, "eq", candidate), found, size)
    return [size]


def _metadata(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    memref = f.ranked(op.operands[0])
    view = memref.view
    return [memref.viewed_as(Strided(0, (), ())), view.offset, *view.sizes, *view.strides]


def _aligned_pointer(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    return [f.b.integer(llvm_ops.number_of(f.b, f.base(op.operands[0]).aligned), INDEX)]


RULES: dict[str, Rule] = {
    "memref.dim": _dim,
    "memref.extract_aligned_pointer_as_index": _aligned_pointer,
    "memref.extract_strided_metadata": _metadata,
    "memref.load": _load,
    "memref.rank": lambda f, op: [f.memref(op.operands[0]).rank],
    "memref.store": _store,
}
