"""Taking transfers out of `vector.mask`, whose region has no room for a copy or a layout change."""

from xdsl.dialects.builtin import VectorType, i1
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from rt_types.dialects.common import reading
from rt_types.dialects.vector.attributes import permutation_map
from rt_types.lowering.ir.builder import Builder, array_attribute, segment_sizes
from rt_types.lowering.ir.editing import ops_in, replace

_TRANSFERS = ("vector.transfer_read", "vector.transfer_write")


def unmask_transfers(root: Operation) -> None:
    """Give each masked transfer its mask as an operand, and drop each mask around no op."""
    for op in [op for op in ops_in(root) if op.name == "vector.mask"]:
        (mask, *passthru), (inner, *_) = op.operands, op.regions[0].block.ops
        b = Builder(op)
        if inner.name in _TRANSFERS:
            *groups, own = reading.segments(inner)
            groups.append([b.value("arith.andi", [mask, *own], mask.type) if own else mask])
            inner.operands = [operand for group in groups for operand in group]
            inner.properties["operandSegmentSizes"] = segment_sizes(*groups)
            b.take(inner)
            if passthru:
                replace(op, [b.choose(_like_result(b, mask, inner), inner.results[0], *passthru)])
            else:
                replace(op, inner.results)
        elif inner.name == "vector.yield" and not passthru:
            replace(op, list(inner.operands))


def _like_result(b: Builder, mask: SSAValue, read: Operation) -> SSAValue:
    """A transfer's mask has its axes in the order of the source, and lacks the broadcast ones."""
    shape = reading.type_of(read.results[0], VectorType).get_shape()
    if not shape:  # Its mask has one lane.
        return b.value("vector.shape_cast", [mask], VectorType(i1, shape))
    results = permutation_map(read).results
    source_axis = {i: r.position for i, r in enumerate(results) if isinstance(r, AffineDimExpr)}
    order = sorted(range(len(shape)), key=lambda axis: source_axis.get(axis, -1))
    spread = b.value("vector.broadcast", [mask], VectorType(i1, [shape[axis] for axis in order]))
    inverse = array_attribute(tuple(map(order.index, range(len(shape)))))
    return b.value("vector.transpose", [spread], VectorType(i1, shape), permutation=inverse)
