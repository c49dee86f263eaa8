"""`rt-lower-parallel`: `scf.parallel` and `scf.forall` become nests of `scf.for`.

The iterations run in order, on one thread, so a reduction gives the same value each time.
"""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.scf.parallel import forall_bounds
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.loops import inline, run_in_order
from rt_types.lowering.ir.rules import Rule, apply_rules
from rt_types.lowering.ir.target_pass import TargetPass


def _parallel(b: Builder, op: Operation) -> Sequence[SSAValue]:
    def combine(reduce: Operation, carried: Sequence[SSAValue]) -> list[SSAValue]:
        reductions = zip(reduce.regions, carried, reduce.operands, strict=True)
        return [inline(b, region.block, pair).operands[0] for region, *pair in reductions]

    *bounds, initial = reading.segments(op)
    return run_in_order(b, op, list(zip(*bounds, strict=True)), initial, combine)


def _forall(b: Builder, op: Operation) -> Sequence[SSAValue]:
    """An iteration sees the slices of earlier ones, which upstream allows: they run in any order."""
    block, ranges = op.regions[0].block, list(zip(*forall_bounds(op), strict=True))
    shared = block.args[len(ranges) :]
    assert block.last_op is not None
    inserts = [
        (insert, shared.index(insert.operands[1])) for insert in block.last_op.regions[0].ops
    ]

    def combine(_: Operation, carried: Sequence[SSAValue]) -> list[SSAValue]:
        tensors, origin = list(carried), b.location
        for insert, position in inserts:
            part, whole, *place = insert.operands
            b.location = insert.location
            operands, properties = [part, tensors[position], *place], insert.properties
            tensors[position] = b.value("tensor.insert_slice", operands, whole.type, **properties)
        b.location = origin
        return tensors

    return run_in_order(b, op, ranges, reading.segments(op)[-1], combine)


RULES: dict[str, Rule] = {"scf.forall": _forall, "scf.parallel": _parallel}


class LowerParallel(TargetPass):
    name = "rt-lower-parallel"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES)
