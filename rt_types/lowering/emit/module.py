"""The emitter: functions, blocks and branches. Every other op has a rule in one table."""

from collections.abc import Collection, Sequence
from functools import partial

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.cf import case_values
from rt_types.dialects.common.flow import branch_operands, reverse_postorder
from rt_types.lowering.emit import arith, math, vector
from rt_types.lowering.emit import llvm as llvm_rules
from rt_types.lowering.emit.conversions import as_bits, is_emulated, received_bits
from rt_types.lowering.emit.globals import emit_globals
from rt_types.lowering.emit.metadata import Metadata, parameter_attributes
from rt_types.lowering.emit.rule import Rule
from rt_types.lowering.emit.types import type_text
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.fast_paths import operands_of
from rt_types.lowering.ir.target_pass import blaming
from rt_types.native.ir_text import FunctionText, ModuleText, Value, listed

TOP_LEVEL = ("llvm.func", "llvm.mlir.global")


def _switch(f: FunctionText, op: Operation, flag: Value, default: str, *labels: str) -> None:
    cases = (f"{flag.type} {n}, {to}" for n, to in zip(case_values(op), labels, strict=True))
    f.do(f"switch {flag}, {default} [{' '.join(cases)}]")


# A branch's rule gets its condition, if it has one, and then a label for each successor.
_BRANCHES: dict[str, Rule] = {
    "cf.br": lambda f, op, to: f.do(f"br {to}"),
    "cf.cond_br": lambda f, op, condition, yes, no: f.do(f"br {condition}, {yes}, {no}"),
    "cf.switch": _switch,
}
RULES: dict[str, Rule] = {
    **arith.RULES,
    **math.RULES,
    **vector.RULES,
    **llvm_rules.RULES,
    **_BRANCHES,
}

_MOVES_BITS = {
    "arith.bitcast", "arith.select", "llvm.store", "vector.bitcast", "vector.broadcast",
    "vector.extract", "vector.insert", "vector.shuffle",
}  # fmt: skip
"""These rules take an emulated float as the integer that holds it."""

_RECEIVES = {"llvm.call", "llvm.extractvalue", "llvm.func"}


def emit(module: ModuleOp, architecture: str = "", features: Collection[str] = ()) -> ModuleText:
    """The LLVM IR of a module that `rt-check-lowered` has accepted."""
    text = ModuleText(architecture, features)
    emit_globals(text, [op for op in module.ops if isinstance(op, llvm.GlobalOp)])
    for function in (op for op in module.ops if isinstance(op, llvm.FuncOp)):
        name, type = function.sym_name.data, function.function_type
        returns, parameters = type_text(type.output), list(map(type_text, type.inputs))
        if not function.body.blocks:
            text.declare(name, returns, parameters + ["..."] * type.is_variadic)
            continue
        linkage, traits = function.linkage.linkage.data, "noinline" if function.no_inline else ""
        with text.function(
            name, returns, parameters, linkage, traits, parameter_attributes(function)
        ) as f:
            _Body(f, function).emit()
    return text


class _Body:
    """An emulated float is held in an integer, since LLVM would convert it even to move it."""

    def __init__(self, f: FunctionText, function: llvm.FuncOp) -> None:
        self.f = f
        self.blocks = blocks = reverse_postorder(function.body)
        self.labels = {block: f.name("block") for block in blocks[1:]}
        self.values: dict[SSAValue, Value] = {}
        self.emulated: dict[SSAValue, str] = {}
        """The type of each float that is held in an integer."""
        self._define(function, blocks[0].args, f.parameters)
        self.started: set[str] = set()
        self.incoming: dict[SSAValue, list[str]] = {}
        for argument in (argument for block in blocks[1:] for argument in block.args):
            phi = Value(type_text(argument.type), f"%{f.name()}")
            if is_emulated(f, phi):
                self.emulated[argument], phi = phi.type, Value(phi.type_with("i16"), phi.text)
            self.values[argument] = phi
            self.incoming[argument] = []

    def emit(self) -> None:
        f, phi_lines, metadata = self.f, {}, Metadata(self.f)
        for block in self.blocks:
            if block in self.labels:
                f.start(self.labels[block])
                self.started.add(f.block)
                for argument in block.args:  # Later blocks may still branch here.
                    phi_lines[argument] = len(f.lines)
                    f.do("")
            for op in block.ops:
                with blaming(op):
                    results = self._op(op)
                if op.attributes or op.name in _BRANCHES:
                    metadata.attach(op)
                self._define(op, op.results, results)
        for argument, line in phi_lines.items():
            type, name = self.values[argument]
            f.lines[line] += f"{name} = phi {type} {listed(self.incoming[argument])}"

    def _define(self, op: Operation, names: Sequence[SSAValue], values: Sequence[Value]) -> None:
        for name, value in zip(names, values, strict=True):
            if self.f.module.architecture == "wasm32" and "bfloat" in value.type:
                raise refuse(op, "LLVM cannot compute with bf16 on wasm32", "use f16 or f32")
            if is_emulated(self.f, value):
                bits_of = received_bits if op.name in _RECEIVES else as_bits
                self.emulated[name], value = value.type, bits_of(self.f, value)
            self.values[name] = value

    def _operand(self, op: Operation, operand: SSAValue) -> Value:
        value = self.values[operand]
        if operand in self.emulated and op.name not in _MOVES_BITS:
            return self.f.cast("bitcast", value, self.emulated[operand])
        return value

    def _op(self, op: Operation) -> Sequence[Value]:
        if op.name in _BRANCHES:
            self._branch(op)
            return ()
        read = partial(self._operand, op) if self.emulated else self.values.__getitem__
        results = RULES[op.name](self.f, op, *map(read, operands_of(op)))
        if not isinstance(results, Value):
            return results or ()
        if op.name in _MOVES_BITS and results.lane_type == "i16":
            return [self.f.cast("bitcast", results, type_text(op.results[0].type))]
        return [results]

    def _branch(self, op: Operation) -> None:
        """An edge that passes values gets a block of its own, since two may share a successor."""
        f, edges = self.f, []
        for successor, passed in zip(op.successors, branch_operands(op), strict=True):
            needs_block = bool(passed) and len(op.successors) > 1
            source = f.name("edge") if needs_block else f.block
            for argument, value in zip(successor.args, passed, strict=True):
                self.incoming[argument].append(f"[{self.values[value].text}, %{source}]")
            edges.append((source if needs_block else None, self.labels[successor]))
        condition = [] if op.name == "cf.br" else [self.values[op.operands[0]]]
        RULES[op.name](f, op, *condition, *(f"label %{edge or to}" for edge, to in edges))
        if any(edge is None and to in self.started for edge, to in edges):
            f.close_loop()
        for edge, to in edges:
            if edge is not None:
                f.start(edge)
                f.do(f"br label %{to}")
                if to in self.started:
                    f.close_loop()
