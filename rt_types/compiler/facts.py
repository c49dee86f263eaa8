"""What the analyses tell of each function of a module, which its plan is made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp

from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.lowering.analysis.calls import call_graph
from rt_types.lowering.analysis.effects import Effects, effects_of
from rt_types.lowering.analysis.work import Bound, work_of
from rt_types.lowering.ir.target_pass import blaming
from rt_types.lowering.memref.globals import size_bytes_of, symbol_of
from rt_types.lowering.pipeline import STRUCTURE_PASSES, run_passes

Variables: TypeAlias = Mapping[str, tuple[str, int] | None]
"""The globals that are not constant, each with its symbol and size in bytes if we define it."""


@dataclass(frozen=True)
class Facts:
    """What is known of a function without running it."""

    effects: Effects
    work: Bound
    variables: Variables
    is_hosted: bool = False
    """Whether it may reach a Python handler or a task."""


def analyze(
    module: ModuleOp, target: Target, free_entry: bool = False, checked: bool = False
) -> dict[str, Facts]:
    """Lower `module` in place as far as loops over memrefs, and tell what those show.

    With `free_entry`, the layouts that a public function leaves open are chosen, not row-major.
    """
    with room_to_nest():
        run_passes(module, STRUCTURE_PASSES, target, checked, free_entry=free_entry)
        graph = call_graph(module)
        effects, work = effects_of(module, graph), work_of(graph)
    hosted = graph.reaching(lambda op: op.name == "rt.call" or op.dialect_name() == "async")
    used = {reading.text(op, "name") for op in module.walk() if op.name == "memref.get_global"}
    variables = {}
    for op in module.ops:
        is_variable = op.name == "memref.global" and not reading.has(op, "constant")
        if is_variable and reading.text(op, "sym_name") in used:
            with blaming(op):
                variables[reading.text(op, "sym_name")] = symbol_of(op), size_bytes_of(op, target)
    return {
        name: Facts(effects[name], work[name], variables, name in hosted)
        for name in graph.functions
    }
