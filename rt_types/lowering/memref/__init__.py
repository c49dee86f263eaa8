"""`rt-lower-memrefs`: memref ops become arithmetic on the fields of descriptors.

While the pass runs, a memref is the list of its fields, so a load costs only its address. It is
packed into a struct only where it meets an op that is not a memref's: a call, a branch, a return.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from rt_types.dialects.common.flow import in_order
from rt_types.lowering import support
from rt_types.lowering.analysis.effects import constant_globals
from rt_types.lowering.ir.editing import definitions, erase_unreachable_blocks
from rt_types.lowering.ir.target_pass import TargetPass, blaming
from rt_types.lowering.loops import Planner
from rt_types.lowering.loops.loop_splitting import settle_positions
from rt_types.lowering.memref import (
    access,
    allocation,
    atomics,
    buffers,
    casts,
    copy,
    globals,
    host_calls,
    tiled_views,
    unranked,
    vectors,
    views,
)
from rt_types.lowering.memref.function import FunctionLowering, Rule
from rt_types.lowering.memref.parameters import mark_parameters
from rt_types.lowering.memref.scratch import Sharing

RULES: dict[str, Rule] = {
    **access.RULES,
    **allocation.RULES,
    **atomics.RULES,
    **buffers.RULES,
    **casts.RULES,
    **copy.RULES,
    **globals.RULES,
    **host_calls.RULES,
    **vectors.RULES,
    **views.RULES,
}


@dataclass(frozen=True)
class LowerMemRefs(TargetPass):
    name = "rt-lower-memrefs"

    checked: bool = False
    """Whether indices and views are checked against their bounds."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.machine_for(op)
        mark_parameters(op)
        constants = constant_globals(op)
        symbols = globals.lower_globals(op, target)
        sharing = Sharing.of(op)
        for function in definitions(op):
            erase_unreachable_blocks(function)
            lowering = FunctionLowering(function, target, symbols, constants, sharing, self.checked)
            ops = list(in_order(function))
            for view in filter(tiled_views.rule_for, ops):
                with blaming(view):
                    tiled_views.prove(view, target)
            for block in dict.fromkeys(inner.parent for inner in ops if inner.parent):
                unranked.own_carried(lowering, block)
            planner = Planner(lowering)
            for inner in ops:
                if planner.takes(inner):
                    continue
                rule = (
                    unranked.RULES[inner.name]
                    if unranked.gives_unranked(inner)
                    else tiled_views.rule_for(inner) or RULES.get(inner.name)
                )
                if rule is not None:
                    with blaming(inner):
                        lowering.lower(inner, rule)
            lowering.finish()
            settle_positions(lowering)  # This replaces values, which fields may hold until now.
            lowering.sweep()
        support.declare_called(op)
