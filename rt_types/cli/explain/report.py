"""The result of layout assignment, as the data that `rt-types explain` prints."""

import re
from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.utils.lexer import Span

from rt_types.abi.report import SCHEMA_VERSION, Report
from rt_types.abi.targets import Target, find_target
from rt_types.abi.values import storage_of
from rt_types.compiler.sources import is_stablehlo, read_program
from rt_types.dialects.common import reading
from rt_types.dialects.common.places import place
from rt_types.dialects.common.verifier import verify
from rt_types.dialects.registry import new_context
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.dialects.syntax.parser import ModuleParser
from rt_types.dialects.syntax.text import Text
from rt_types.layout.algebra.tiling import ceil_div, slot_count
from rt_types.lowering.ir.editing import defined_by, definitions
from rt_types.lowering.ir.target_pass import blaming
from rt_types.lowering.passes import PASSES, STRUCTURE_PASSES
from rt_types.lowering.pipeline import run_passes
from rt_types.lowering.tensor.assignment.assign_layouts import assign
from rt_types.lowering.tensor.assignment.graph import Graph, Node, reasons
from rt_types.lowering.tensor.assignment.rewriting import Copy
from rt_types.lowering.tensor.bitcasts import is_bitcast, reshape_of, transpose_of
from rt_types.lowering.tensor.explain_fusion import fused_copies
from rt_types.types.tensors import layout_of, with_layout

_WRAPPED = re.compile(r"%\$(\S+)\$([0-9]*)")


class _NamingParser(ModuleParser):
    """A name hint survives the passes, but cannot be `0`, `x_1` or `r#1` unless it is wrapped."""

    def _register_ssa_definition(
        self, name: str, values: Sequence[SSAValue], span: Span[str]
    ) -> None:
        super()._register_ssa_definition(name, values, span)
        for i, value in enumerate(values):
            if len(values) > 1 or value.name_hint != name:
                value.name_hint = f"${name}${i if len(values) > 1 else ''}"


def _unwrapped(text: str) -> str:
    return _WRAPPED.sub(lambda match: f"%{match[1]}{match[2] and '#'}{match[2]}", text)


def _name(value: SSAValue) -> str | None:
    return _unwrapped(f"%{value.name_hint}") if value.name_hint else None


def _read_with_names(text: Text, keeps_unknown: bool) -> ModuleOp:
    parser = _NamingParser(new_context(), text)
    parser.keeps_unknown = keeps_unknown
    verify(module := parser.read())
    return module


def explanation(text: Text, exported: bool, rules: tuple[str, ...] = ()) -> Report:
    target, earlier = (
        find_target(),
        STRUCTURE_PASSES[: STRUCTURE_PASSES.index(PASSES["rt-outline-repeats"])],
    )
    with room_to_nest():
        module = read_program(text) if is_stablehlo(text) else _read_with_names(text, bool(rules))
        # In the JIT a custom call is assumed to be a Python handler, which needs no linking.
        run_passes(
            module,
            [p for p in earlier if exported or p.name != "rt-link-custom-calls"],
            target,
            map=rules,
        )
        functions = _Explainer(module, *assign(module, not exported), target).functions()
    return {"schema_version": SCHEMA_VERSION, "is_exported": exported, "functions": functions}


class _Explainer:
    def __init__(self, module: ModuleOp, graph: Graph, copies: list[Copy], target: Target) -> None:
        self._module = module
        self._tensors = {tensor.value: tensor for tensor in graph.tensors.values()}
        self._reasons, self._target = reasons(graph), target
        self._copies = {copy.op: copy for copy in copies}
        self._described: dict[Operation, Report] = {}

    def functions(self) -> list[Report]:
        reports = [self._function(function) for function in definitions(self._module)]
        if self._described:
            fused = fused_copies(self._module, list(self._described), self._target)
            for op, report in self._described.items():
                report["is_fused"] = op in fused
        return [report for report in reports if report["values"]]

    def _function(self, function: Operation) -> Report:
        ops = list(function.walk())
        copies = [op for op in ops if op in self._copies or op.name == "rt.relayout"]
        self._described |= {op: self._copy(op) for op in copies}
        return {
            "name": reading.text(function, "sym_name"),
            "place": place(function),
            "values": [
                self._value(op, v) for op in ops for v in defined_by(op) if v in self._tensors
            ],
            "views": [self._view(op) for op in ops if reshape_of(op) or transpose_of(op)],
            "copies": [self._described[op] for op in copies],
        }

    def _constraint(self, node: Node, op: Operation) -> Report:
        found = self._reasons.get(node)
        return {
            "layout": str(found.layout if found else node.layout),
            "reason": _unwrapped(found.reason) if found else "the compiler's choice",
            "place": place(found.op if found else op),
        }

    def _value(self, op: Operation, value: SSAValue) -> Report:
        node, type = self._tensors[value].node, reading.type_of(value, TensorType)
        return {
            "name": _name(value),
            "place": place(op),
            "type": str(with_layout(type, None)),
            "layout": str(layout_of(type)),
            "constraint": self._constraint(node, op) if node in self._reasons else None,
        }

    def _view(self, op: Operation) -> Report:
        """It is not free if a copy was made for it alone, just before it or just after."""
        sides = [op.operands[0], op.results[0]]
        neighbours = sides[0].owner, sides[1].get_user_of_unique_use()
        has_own_copy = any(
            isinstance(other, Operation) and other.name == "rt.relayout" and value.has_one_use()
            for value, other in zip(sides, neighbours, strict=True)
        )
        return {
            "name": _name(op.results[0]),
            "place": place(op),
            "op": op.name,
            "is_free": is_bitcast(op) and not has_own_copy,
        }

    def _copy(self, op: Operation) -> Report:
        source, result = (reading.type_of(v, TensorType) for v in (op.operands[0], op.results[0]))
        layout, sizes, copy = layout_of(result), result.get_shape(), self._copies.get(op)
        with blaming(op):
            natural_bytes = storage_of(result.element_type, self._target).size_bytes
        bits = layout.element_size_in_bits or 8 * natural_bytes
        is_static = DYNAMIC_INDEX not in sizes
        nodes = (copy.tensor.node, copy.uses[0].node) if copy else ()
        return {
            "value": _name(copy.tensor.value if copy else op.operands[0]),
            "place": place(op),
            "op": op.name,
            "type": str(with_layout(source, None)),
            "from_layout": str(layout_of(source)),
            "to_layout": str(layout),
            "size_bytes": ceil_div(slot_count(layout, sizes) * bits, 8) if is_static else None,
            "element_size_in_bits": bits,
            "num_uses": len(copy.uses) if copy else op.results[0].uses.get_length(),
            "constraints": [self._constraint(node, op) for node in nodes],
        }
