"""`rt-lower-memrefs`: memref ops become arithmetic on the fields of descriptors.

While the pass runs, a memref is the list of its fields, so a load costs only its address. It is
packed into a struct only where another op uses it, such as a call, a branch or a return.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from rt_types.dialects.common.flow import in_order
from rt_types.lowering import support
from rt_types.lowering.calls.closures import outline_closures
from rt_types.lowering.ir.closures import CLOSURE
from rt_types.lowering.ir.editing import definitions, erase_unreachable_blocks, ops_in
from rt_types.lowering.ir.target_pass import TargetPass, blaming
from rt_types.lowering.memref import (
    access,
    allocation,
    buffers,
    casts,
    copy,
    custom_calls,
    globals,
    tiled_views,
    unranked,
    vectors,
    views,
)
from rt_types.lowering.memref.function import FunctionLowering, Rule
from rt_types.lowering.memref.parameters import mark_parameters
from rt_types.lowering.memref.scratch import Sharing

_TABLES = access, allocation, buffers, casts, copy, custom_calls, globals, vectors, views
RULES: dict[str, Rule] = {name: rule for table in _TABLES for name, rule in table.RULES.items()}


@dataclass(frozen=True)
class LowerMemRefs(TargetPass):
    name = "rt-lower-memrefs"

    checked: bool = False
    """Whether indices and views are checked against their bounds."""
    threads: int | None = None
    """The most that a copy may use. With None or 0 there is no limit."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.machine_for(op)
        mark_parameters(op)
        symbols = globals.lower_globals(op, target)
        sharing, threads = Sharing.of(op), self.threads or 0
        for function in definitions(op):
            erase_unreachable_blocks(function)
            _lower(FunctionLowering(function, target, symbols, sharing, self.checked, threads))
        outline_closures(op, [inner for inner in ops_in(op) if inner.name == CLOSURE], target)
        support.declare_called(op)


def _lower(f: FunctionLowering) -> None:
    reached = list(in_order(f.function))
    ops = [op for op in reached if op.name in RULES or op.name in unranked.RULES]
    for view in filter(tiled_views.rule_for, ops):
        with blaming(view):
            tiled_views.prove(view, f.target)
    for block in dict.fromkeys(op.parent for op in reached if op.parent):
        unranked.own_carried(f, block)
    for op in ops:
        rule = unranked.rule_for(op) or tiled_views.rule_for(op) or RULES.get(op.name)
        if rule is not None:
            with blaming(op):
                f.lower(op, rule)
    f.finish()
