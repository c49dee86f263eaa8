"""Telling when two indices are the same, though different ops compute them."""

from collections.abc import Hashable, Iterable

from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.lowering.ir.builder import INDEX


class Numbering:
    def __init__(self) -> None:
        self._by_formula: dict[Hashable, SSAValue] = {}
        self._first: dict[SSAValue, SSAValue] = {}

    def note(self, op: Operation) -> None:
        """Ops must be noted after those that define their operands."""
        if len(op.results) == 1 and op.results[0].type == INDEX and op.dialect_name() == "arith":
            result = op.results[0]
            formula = op.name, reading.constant_integer(result), self.key(op.operands)
            self._first[result] = self._by_formula.setdefault(formula, result)

    def key(self, values: Iterable[SSAValue]) -> Hashable:
        return tuple(self._first.get(value, value) for value in values)
