"""The constraints that a generic form puts on its operands' sizes.

The verifier checks the static sizes, and the lowered code checks the dynamic ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir.affine import AffineExpr
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.linalg.form import Generic, shape_of
from rt_types.layout.algebra.symbolic import Linear, as_linear
from rt_types.types.affine import formula_of

_Size = TypeVar("_Size")


@lru_cache(maxsize=1024)
def linear(expr: AffineExpr) -> Linear | None:
    """A subscript in terms of the loops' numbers, unless it is not linear."""
    try:
        formula = formula_of(expr)
    except ValueError as error:
        raise VerifyException(str(error)) from None
    return None if formula is None else as_linear(formula)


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
    """For each loop, the axis that gives its trip count: a static one, where there is one."""
    sources: dict[int | None, Axis] = {}
    for axis in sorted(axes, key=lambda axis: axis.static_size is None):
        sources.setdefault(axis.loop, axis)
    for loop in range(loops):
        if loop not in sources:
            raise VerifyException(
                f"no operand gives the length of loop d{loop}; let it index some operand by itself"
            )
    return [sources[loop] for loop in range(loops)]


# The parts of each error message. A size is an int in the verifier, and a value in lowered code.
def disagreement(axis: Axis, size: _Size, other: Axis, length: _Size) -> list[str | _Size]:
    return [f"sizes disagree: {other} has size ", length, f", but {axis} has size ", size]


def too_small(axis: Axis, size: _Size, needed: _Size) -> list[str | _Size]:
    return [f"{axis} has size ", size, ", but the loops need a size of at least ", needed]


def out_of_bounds(axis: Axis, size: _Size, index: _Size) -> list[str | _Size]:
    return [f"{axis} has size ", size, ", but the loops reach index ", index]
