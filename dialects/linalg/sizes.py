"""What a generic form asks of its operands' sizes. The verifier holds static sizes to this, and the
lowered code holds the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.linalg.form import Generic, shape_of

_Size = TypeVar("_Size")


@dataclass(frozen=True, slots=True)
class Linear:
    """`constant`, plus each loop's index times its factor, which is not 0."""

    factors: Mapping[int, int]
    constant: int = 0

    def plus(self, other: "Linear") -> "Linear":
        loops = sorted({*self.factors, *other.factors})
        sums = {loop: self.factors.get(loop, 0) + other.factors.get(loop, 0) for loop in loops}
        return Linear({loop: n for loop, n in sums.items() if n}, self.constant + other.constant)

    def times(self, number: int) -> "Linear":
        factors = {loop: factor * number for loop, factor in self.factors.items() if number}
        return Linear(factors, self.constant * number)


def linear(expr: AffineExpr, known: Sequence[int] = ()) -> Linear | None:
    """None if `expr` divides an index. With the indices `known`, the result is a constant."""
    if isinstance(expr, AffineConstantExpr):
        return Linear({}, expr.value)
    if isinstance(expr, AffineDimExpr):
        return Linear({}, known[expr.position]) if known else Linear({expr.position: 1})
    assert isinstance(expr, AffineBinaryOpExpr)
    left, right = linear(expr.lhs, known), linear(expr.rhs, known)
    if expr.kind not in (Kind.Add, Kind.Mul):
        if right is None or right.factors or right.constant <= 0:
            raise VerifyException(f"{expr} must divide by a positive constant")
        return left and _divided(expr.kind, left, right.constant)
    if left is None or right is None:
        return None
    if expr.kind is Kind.Add:
        return left.plus(right)
    if left.factors and right.factors:
        return None
    return left.times(right.constant) if left.factors else right.times(left.constant)


def _divided(kind: Kind, dividend: Linear, divisor: int) -> Linear | None:
    if any(factor % divisor for factor in dividend.factors.values()):
        return None
    if kind is Kind.Mod:
        return Linear({}, dividend.constant % divisor)
    rounding = divisor - 1 if kind is Kind.CeilDiv else 0
    factors = {loop: factor // divisor for loop, factor in dividend.factors.items()}
    return Linear(factors, (dividend.constant + rounding) // divisor)


@dataclass(frozen=True, slots=True)
class Axis:
    """One axis of one operand, and the subscript that runs along it."""

    operand: int
    position: int
    static_size: int | None
    subscript: AffineExpr
    linear: Linear | None

    @property
    def loop(self) -> int | None:
        """The loop that is the whole subscript, and so must have exactly this axis's size."""
        line = self.linear
        is_plain = line and not line.constant and list(line.factors.values()) == [1]
        return next(iter(line.factors)) if line and is_plain else None

    def __str__(self) -> str:
        return f"axis {self.position} of operand {self.operand}"


def axes_of(form: Generic) -> list[Axis]:
    return [
        Axis(operand, position, None if size == DYNAMIC_INDEX else size, expr, linear(expr))
        for operand, (value, map) in enumerate(zip(form.operands, form.maps, strict=True))
        for position, (size, expr) in enumerate(zip(shape_of(value), map.results, strict=True))
    ]


def loop_sources(axes: Sequence[Axis], loops: int) -> list[Axis]:
    """For each loop, the axis that tells its length: a static one, where there is one."""
    sources: dict[int | None, Axis] = {}
    for axis in sorted(axes, key=lambda axis: axis.static_size is None):
        sources.setdefault(axis.loop, axis)
    for loop in range(loops):
        if loop not in sources:
            raise VerifyException(
                f"nothing tells the length of loop d{loop}; let it index some operand by itself"
            )
    return [sources[loop] for loop in range(loops)]


def disagreement(axis: Axis, size: _Size, other: Axis, length: _Size) -> list[str | _Size]:
    return [f"sizes disagree: {other} has size ", length, f", but {axis} has size ", size]


def shortfall(axis: Axis, size: _Size, needed: _Size) -> list[str | _Size]:
    return [f"{axis} has size ", size, ", but the loops need a size of at least ", needed]


def stray(axis: Axis, size: _Size, index: _Size) -> list[str | _Size]:
    return [f"{axis} has size ", size, ", but the loops reach index ", index]
