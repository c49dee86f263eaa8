"""`rt-lower-outputs`: `rt.export`, `rt.set_error` and `rt.set_output` become ordinary code.

Each output is a pair: whether it is set, and its value. The pairs are threaded through every
region, branch and call that may set one, and a public function checks and returns them. So later
passes and analyses see only results.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp, SymbolRefAttr, i1
from xdsl.ir import Attribute, Operation, Region, SSAValue

from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import branch_operands
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import is_public, signature_of
from rt_types.dialects.rt.conversion import record_outputs
from rt_types.dialects.rt.outputs import Setters, result_types, setters_in
from rt_types.lowering.analysis.calls import referenced
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, refuse, segment_sizes
from rt_types.lowering.ir.constants import placeholder
from rt_types.lowering.ir.editing import entry_block, erase, fill_if_empty, rebuilt, replace
from rt_types.lowering.ir.outlining import split_off_body
from rt_types.lowering.ir.target_pass import TargetPass, blaming
from rt_types.lowering.ir.traits import LOOPS, RUN_ONCE
from rt_types.types.handles import StatusType
from rt_types.types.tensors import AnyTensorType

_State: TypeAlias = dict[int, Sequence[SSAValue]]
"""The pair of each output."""


class LowerOutputs(TargetPass):
    name = "rt-lower-outputs"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ours = [inner for inner in op.walk() if inner.dialect_name() == "rt"]
        symbols = symbols_of(op) if ours else {}
        for inner in ours:
            if inner.name == "rt.export" and inner.parent_op() is op:
                symbols[reading.text(inner, "function_ref")].properties.pop("sym_visibility", None)
                erase(inner)
            elif inner.name == "rt.set_error":
                Builder(inner).check(False, reading.text(inner, "error"))
                erase(inner)
        if any(inner.name == "rt.set_output" for inner in ours):
            _return_outputs(op, set(symbols), self.machine_for(op))


def _return_outputs(module: ModuleOp, taken: set[str], target: Target) -> None:
    setters = setters_in(module)
    bodies = {function: split_off_body(function, taken) for function in setters}
    callees = {
        reading.text(function, "sym_name"): (reading.text(body, "sym_name"), setters[function])
        for function, body in bodies.items()
    }
    for function, body in bodies.items():
        _OutputThreading(body, setters[function], callees).run()
    for op in module.walk():
        if referenced(op) in callees:
            reason = "what it runs sets outputs, which would be lost"
            raise refuse(op, reason, "set them through direct calls, and outside any task")
    for function, body in bodies.items():
        if is_public(function):
            _collect(function, body, setters[function], target)
        else:
            erase(function)


def _collect(function: Operation, body: Operation, setters: Setters, target: Target) -> None:
    """Make `function` call its body with no output set, and return those that come back."""
    b, entry, name = Builder(function), entry_block(function), reading.text(function, "sym_name")
    types = result_types(function, setters)
    record_outputs(function, types)
    function.properties["function_type"] = FunctionType.from_lists(entry.arg_types, types)
    b.move_to(entry)
    operands: list[SSAValue] = list(entry.args)
    for op in setters.values():
        operands += [b.truth(False), _unset(b, op, op.operands[1].type, target)]
    pairs = b.call(reading.text(body, "sym_name"), operands, signature_of(body).outputs.data)
    for index, is_set in enumerate(pairs[::2]):
        remedy = "note: reach an rt.set_output for it, or an rt.set_error, on every path"
        b.check(is_set, f"@{name} has returned without setting output {index}\n{remedy}")
    b.op("func.return", pairs[1::2])


def _unset(b: Builder, op: Operation, type: Attribute, target: Target) -> SSAValue:
    if isinstance(type, AnyTensorType):
        return placeholder(b, op, type, target)
    with blaming(op):
        is_pointer = llvm_ops.lowered_type(type, target) == llvm_ops.POINTER
    if is_pointer or isinstance(type, StatusType):
        return b.relabel(llvm_ops.address(b, 0) if is_pointer else b.truth(False), type)
    return placeholder(b, op, type, target)


def _flat(state: _State, indices: Iterable[int]) -> list[SSAValue]:
    return [value for index in indices for value in state[index]]


def _paired(values: Sequence[SSAValue], indices: Iterable[int]) -> _State:
    return {index: values[2 * i : 2 * i + 2] for i, index in enumerate(indices)}


class _OutputThreading:
    """Makes one function take the pairs after its arguments, and return them after its results."""

    def __init__(
        self, function: Operation, setters: Setters, callees: Mapping[str, tuple[str, Setters]]
    ) -> None:
        self.function = function
        self.indices = list(setters)
        self.types = [type for op in setters.values() for type in (i1, op.operands[1].type)]
        self.callees = callees
        self.setting: set[Operation] = set()
        """The ops that may set an output, and those around them."""
        for op in filter(self._sets, function.walk()):
            around: Operation | None = op
            while around is not None and around not in self.setting:
                self.setting.add(around)
                around = around.parent_op()

    def run(self) -> None:
        before = signature_of(self.function)
        self._region(self.function.regions[0], None)
        self.function.properties["function_type"] = FunctionType.from_lists(
            [*before.inputs, *self.types], [*before.outputs, *self.types]
        )

    def _sets(self, op: Operation) -> bool:
        is_call = op.name == "func.call" and reading.text(op, "callee") in self.callees
        return is_call or op.name == "rt.set_output"

    def _region(self, region: Region, outer: _State | None) -> None:
        """Each block takes the pairs as arguments, except an entry that sees the `outer` ones."""
        for block in region.blocks:
            if outer is not None and block.prev_block is None:
                state = outer
            else:
                taken = [block.insert_arg(type, len(block.args)) for type in self.types]
                state = _paired(taken, self.indices)
            for op in [op for op in block.ops if op in self.setting]:
                state = state | self._changes(op, state)
            assert block.last_op is not None
            _append_operands(block.last_op, _flat(state, self.indices))

    def _changes(self, op: Operation, state: _State) -> _State:
        b = Builder(op)
        if op.name == "rt.set_output":
            changed: _State = {reading.integer(op, "index"): (b.truth(True), op.operands[1])}
            erase(op)
            return changed
        if op.name == "func.call":
            name, indices = self.callees[reading.text(op, "callee")]
            op.properties["callee"] = SymbolRefAttr(name)
            given = _flat(state, indices)
            return _paired(_widen(op, given, [value.type for value in given]), indices)
        if op.name not in (*LOOPS, *RUN_ONCE):
            raise refuse(op, "an output is set inside it", "yield the value, and set it afterwards")
        for region in op.regions:
            fill_if_empty(b, region)
            self._region(region, None if op.name in LOOPS else state)
        initial = _flat(state, self.indices) if op.name in LOOPS else []
        return _paired(_widen(op, initial, self.types), self.indices)


def _widen(
    op: Operation, operands: Sequence[SSAValue], types: Sequence[Attribute]
) -> Sequence[SSAValue]:
    """Replace `op` with one that has more operands and results. Gives the added results."""
    count = len(op.results)
    wider = rebuilt(Builder(op), op, [*op.operands, *operands], [*op.result_types, *types])
    wider.properties = {k: v for k, v in op.properties.items() if not k.endswith("_attrs")}
    replace(op, wider.results[:count])
    return wider.results[count:]


def _append_operands(terminator: Operation, values: Sequence[SSAValue]) -> None:
    if len(terminator.successors) > 1 or terminator.name == "cf.switch":
        first, *rest = ([*passed, *values] for passed in branch_operands(terminator))
        flag, others = terminator.operands[:1], [value for passed in rest for value in passed]
        terminator.operands = [*flag, *first, *others]
        terminator.properties["operandSegmentSizes"] = segment_sizes(flag, first, others)
        if terminator.name == "cf.switch":
            terminator.properties["case_operand_segments"] = segment_sizes(*rest)
    elif not terminator.name.endswith(".unreachable"):
        terminator.operands = [*terminator.operands, *values]
