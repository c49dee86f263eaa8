"""`rt-assign-layouts`: every ranked tensor gets a layout, and every conflict one copy.

The rules turn the module into a constraint graph, and the solver picks a layout for each node. The
layouts are then written into the types, as their encodings.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from rt_types.dialects.common import reading
from rt_types.lowering.ir.editing import defined_by, ops_in
from rt_types.lowering.ir.target_pass import TargetPass
from rt_types.lowering.tensor.assignment import functions, rewriting, rules
from rt_types.lowering.tensor.assignment.checks import check_assignment, check_encodings, tensors_of
from rt_types.lowering.tensor.assignment.graph import Graph
from rt_types.lowering.tensor.assignment.graph_builder import GraphBuilder
from rt_types.lowering.tensor.assignment.solver import solve
from rt_types.lowering.vector.masks import unmask_transfers


@dataclass(frozen=True)
class AssignLayouts(TargetPass):
    name = "rt-assign-layouts"

    free_entry: bool = False
    """Whether the layouts of a public function without constraints are chosen, as in the JIT."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(next(tensors_of(inner), None) for inner in ops_in(op)):
            for module in [inner for inner in ops_in(op) if isinstance(inner, ModuleOp)]:
                assign(module, self.free_entry)


def assign(module: ModuleOp, free_entry: bool) -> tuple[Graph, list[rewriting.Copy]]:
    """Assign the layouts in `module`, but not in the modules inside it."""
    unmask_transfers(module)
    c, ops = GraphBuilder(module), _ops_of(module)
    for op in ops:
        check_encodings(op)
    signatures = {reading.text(op, "sym_name"): op for op in ops if op.name == "func.func"}
    address_taken = {reading.text(op, "value") for op in ops if op.name == "func.constant"}
    for function in signatures.values():
        functions.declare(c, function, address_taken, free_entry)
    for call in (op for op in ops if op.name == "func.call"):
        functions.drop_erasing_casts(c, call)
    ops = [op for op in ops if op.parent]
    for op in ops:
        rules.collect(c, op)
    graph = c.finish(ops)
    solve(graph)
    for op in ops:
        _write_inner_layouts(op)
    for name, function in signatures.items():
        rewriting.write_signature(function, c.signatures[name])
    copies = rewriting.rewrite(graph, c.loops)
    check_assignment(ops, graph)
    return graph, copies


def _ops_of(module: ModuleOp) -> list[Operation]:
    return [op for top in module.ops if not isinstance(top, ModuleOp) for op in ops_in(top)]


def _write_inner_layouts(op: Operation) -> None:
    """A tensor inside another type keeps the layout that it states, or is row-major."""
    for value in defined_by(op):
        is_tensor = isinstance(value.type, TensorType)
        if not is_tensor and (new := rewriting.with_layouts(value.type)) != value.type:
            Rewriter.replace_value_with_new_type(value, new)
