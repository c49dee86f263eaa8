"""`rt-lower-parallel`: `scf.parallel` and `scf.forall` become nests of `scf.for`.

The iterations run in order, on one thread, so a reduction gives the same value each time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from rt_types.dialects import reading
from rt_types.dialects.scf_parallel import forall_bounds
from rt_types.lowering.builder import Builder, refuse
from rt_types.lowering.structured.loops import inline, run_in_order
from rt_types.lowering.structured.rules import Rule, apply_rules
from rt_types.lowering.target_pass import TargetPass


def _parallel(b: Builder, op: Operation) -> Sequence[SSAValue]:
    def combine(reduce: Operation, carried: Sequence[SSAValue]) -> list[SSAValue]:
        reductions = zip(reduce.regions, carried, reduce.operands, strict=True)
        return [inline(b, region.block, pair).operands[0] for region, *pair in reductions]

    *bounds, initial = reading.segments(op)
    return run_in_order(b, op, list(zip(*bounds, strict=True)), initial, combine)


def _forall(b: Builder, op: Operation) -> Sequence[SSAValue]:
    if op.results:
        remedy = "bufferize it first, with mlir-opt --one-shot-bufferize"
        raise refuse(op, "its shared_outs are tensors, which do not run", remedy)
    return run_in_order(b, op, list(zip(*forall_bounds(op), strict=True)))


RULES: dict[str, Rule] = {"scf.forall": _forall, "scf.parallel": _parallel}


@dataclass(frozen=True)
class LowerParallel(TargetPass):
    name = "rt-lower-parallel"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES)
