"""The results that a function gives through `rt.set_output`, which its signature does not show."""

from collections import defaultdict
from typing import TypeAlias

from xdsl.ir import Attribute, Operation

from rt_types.dialects.common import reading
from rt_types.dialects.common.places import place
from rt_types.dialects.func import signature_of
from rt_types.errors import ParseError
from rt_types.types.printer import mlir_text

Setters: TypeAlias = dict[int, Operation]
"""For each output, one of the ops that set it."""


def setters_in(module: Operation) -> dict[Operation, Setters]:
    """The functions that set outputs, themselves or through those that they call."""
    ops = list(module.regions[0].block.ops)
    pending = [(f, op) for f in ops if f.name == "func.func" for op in _ops(f, "rt.set_output")]
    callers = defaultdict(list)
    for function in ops if pending else ():
        for call in _ops(function, "func.call") if function.name == "func.func" else ():
            callers[reading.text(call, "callee")].append(function)
    found: dict[Operation, Setters] = {}
    for function, op in pending:
        setters, index = found.setdefault(function, {}), reading.integer(op, "index")
        if index not in setters:
            setters[index] = op
            pending += [(caller, op) for caller in callers[reading.text(function, "sym_name")]]
        elif (first := setters[index]).operands[1].type != op.operands[1].type:
            here, there = op.operands[1].type, first.operands[1].type
            both = f"{mlir_text(here)} here, but to {mlir_text(there)} at {place(first)}"
            reason = f"output {index} is set to {both}"
            raise _error(op, reason, "give each output one type")
    return {function: dict(sorted(setters.items())) for function, setters in found.items()}


def result_types(function: Operation, setters: Setters) -> list[Attribute]:
    """What a public function that has these setters returns."""
    name = reading.text(function, "sym_name")
    for expected, (index, op) in enumerate(setters.items()):
        if signature_of(function).outputs:
            reason = f"the public @{name} also declares results"
            raise _error(op, reason, "return them all, or set them all")
        if index != expected:
            reason = f"@{name} sets output {index}, but never output {expected}"
            raise _error(op, reason, "number the outputs from 0, without a gap")
    return [op.operands[1].type for op in setters.values()]


def _ops(function: Operation, name: str) -> list[Operation]:
    return [op for op in function.walk() if op.name == name]


def _error(op: Operation, reason: str, remedy: str) -> ParseError:
    return ParseError(f"{place(op)}: '{op.name}': {reason}\nnote: {remedy}")
