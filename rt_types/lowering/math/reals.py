"""Dynamic floats and booleans, whose operators emit ops."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.dialects.arith import CMPF_COMPARISON_OPERATIONS
from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, SSAValue

from rt_types.lowering.ir.builder import Builder, integer_attribute
from rt_types.lowering.ir.constants import number


@dataclass(frozen=True, slots=True)
class Boolean:
    value: SSAValue
    b: Builder

    def _with(self, name: str, other: SSAValue) -> Boolean:
        return Boolean(self.b.value(name, [self.value, other], i1), self.b)

    def __and__(self, other: Boolean) -> Boolean:
        return self._with("arith.andi", other.value)

    def __or__(self, other: Boolean) -> Boolean:
        return self._with("arith.ori", other.value)

    def __invert__(self) -> Boolean:
        return self._with("arith.xori", self.b.truth(True))


@dataclass(frozen=True, slots=True)
class Real:
    value: SSAValue
    b: Builder
    flags: Mapping[str, Attribute] = field(default_factory=dict)
    """The properties of each op that computes with it."""

    def like(self, other: Real | float) -> Real:
        """`other`, in this one's type."""
        if isinstance(other, Real):
            return other
        return Real(number(self.b, other, self.value.type), self.b, self.flags)

    def apply(self, name: str, *others: Real | float) -> Real:
        operands = [self.value, *(self.like(other).value for other in others)]
        return Real(self.b.value(name, operands, self.value.type, **self.flags), self.b, self.flags)

    def math(self, name: str, *others: Real | float) -> Real:
        return self.apply(f"math.{name}", *others)

    def compare(self, predicate: str, other: Real | float) -> Boolean:
        code = integer_attribute(CMPF_COMPARISON_OPERATIONS.index(predicate))
        operands = [self.value, self.like(other).value]
        return Boolean(self.b.value("arith.cmpf", operands, i1, predicate=code), self.b)

    def unless(self, condition: Boolean, other: Real | float) -> Real:
        """This value, but `other` where `condition` holds."""
        chosen = self.b.choose(condition.value, self.like(other).value, self.value)
        return Real(chosen, self.b, self.flags)

    def sign_on(self, magnitude: Real | float) -> Real:
        return self.like(magnitude).math("copysign", self)

    def equals(self, other: Real | float) -> Boolean:
        return self.compare("oeq", other)

    def is_nan(self) -> Boolean:
        return self.compare("uno", self)

    def is_infinite(self) -> Boolean:
        return abs(self).equals(math.inf)

    def is_finite(self) -> Boolean:
        return abs(self).compare("one", math.inf)

    def __add__(self, other: Real | float) -> Real:
        return self.apply("arith.addf", other)

    def __sub__(self, other: Real | float) -> Real:
        return self.apply("arith.subf", other)

    def __mul__(self, other: Real | float) -> Real:
        return self.apply("arith.mulf", other)

    def __truediv__(self, other: Real | float) -> Real:
        return self.apply("arith.divf", other)

    def __neg__(self) -> Real:
        return self.apply("arith.negf")

    def __abs__(self) -> Real:
        return self.math("absf")
