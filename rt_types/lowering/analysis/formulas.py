"""Index values as symbolic formulas, from which divisibility and bounds can be proved."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xdsl.ir import BlockArgument, Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.algebra.symbolic import Value, variable

OPERATORS: Mapping[str, Callable[[Any, Any], Any]] = {
    "arith.addi": operator.add,
    "arith.muli": operator.mul,
    "arith.subi": operator.sub,
}
"""The ops that keep a formula polynomial."""

_MAX_DEPTH = 6


class Formulas:
    """A `memref.dim` of `memref` becomes one of `sizes`, and an opaque value becomes a variable."""

    def __init__(self, memref: SSAValue, sizes: Sequence[Value]) -> None:
        self._memref, self._sizes = memref, sizes
        self._known: dict[SSAValue, Value] = {}
        self.limits: dict[Value, int] = {}
        """Upper bounds of some of the variables."""

    def of(self, value: SSAValue | int, depth: int = 0) -> Value:
        if isinstance(value, int):
            return value
        if (constant := reading.constant_integer(value)) is not None:
            return constant
        if value not in self._known:
            unknown = f"v{id(value)}"
            found = self._read(value, unknown, depth + 1) if depth < _MAX_DEPTH else None
            self._known[value] = variable(unknown) if found is None else found
        return self._known[value]

    def _read(self, value: SSAValue, name: str, depth: int) -> Value | None:
        op = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
        assert isinstance(op, Operation)
        if isinstance(value, BlockArgument):
            if op.name != "scf.for" or value.index:
                return None
            return self.of(op.operands[0], depth) + self.of(op.operands[2], depth) * variable(name)
        if op.name == "memref.dim" and op.operands[0] is self._memref:
            axis = reading.constant_integer(op.operands[1])
            return self._sizes[axis] if axis is not None and 0 <= axis < len(self._sizes) else None
        if op.name not in (*OPERATORS, "arith.minsi", "arith.minui"):
            return None
        left, right = (self.of(operand, depth) for operand in op.operands)
        if op.name.startswith("arith.min"):
            self.limits |= {
                variable(name): n for n in (left, right) if isinstance(n, int) and n > 0
            }
            return None
        result: Value = OPERATORS[op.name](left, right)
        return result
