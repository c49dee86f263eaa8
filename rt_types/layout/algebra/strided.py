"""The algebra of strided views, written once over any value that adds and multiplies.

Ints give an answer, `UNKNOWN` gives what a type can state, and SSA values emit code.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Generic, Protocol, TypeAlias, TypeVar, cast


class Arithmetic(Protocol):
    def __add__(self, other: Any, /) -> Any: ...
    def __radd__(self, other: Any, /) -> Any: ...
    def __mul__(self, other: Any, /) -> Any: ...
    def __rmul__(self, other: Any, /) -> Any: ...


Ix = TypeVar("Ix", bound=Arithmetic)

MAX_RANK = 64
"""The highest rank of a memref or a tensor, which is also NumPy's."""


class Unknown(Enum):
    """A dynamic value. Any sum or product with it is dynamic too, except a product with 0."""

    UNKNOWN = "?"

    def __add__(self, other: Static) -> Static:
        return self

    def __mul__(self, other: Static) -> Static:
        return 0 if other == 0 else self

    __radd__ = __add__
    __rmul__ = __mul__

    def __str__(self) -> str:
        return "?"


UNKNOWN = Unknown.UNKNOWN
Static: TypeAlias = int | Unknown


def product(factors: Iterable[Ix | int]) -> Ix | int:
    """`math.prod`, which type checkers allow only on numbers."""
    result: Ix | int = math.prod(cast("Iterable[int]", factors))
    return result


def row_major_strides(sizes: Sequence[Ix | int], innermost: Ix | int = 1) -> tuple[Ix | int, ...]:
    """Law: an axis steps over all of the axes after it."""
    strides = [innermost]
    for size in reversed(sizes[1:]):
        strides.append(strides[-1] * size)
    return tuple(reversed(strides)) if sizes else ()


def strides_in_order(
    sizes: Sequence[Ix | int], major_to_minor: Sequence[int]
) -> tuple[Ix | int, ...]:
    """Law: an axis steps over all of the axes that follow it in `major_to_minor`."""
    steps = row_major_strides([sizes[axis] for axis in major_to_minor])
    return tuple(steps[major_to_minor.index(axis)] for axis in range(len(sizes)))


@dataclass(frozen=True, slots=True)
class Strided(Generic[Ix]):
    """A view in which element `i` is at `offset + sum(i * strides)`, counted in elements."""

    offset: Ix | int
    sizes: tuple[Ix | int, ...]
    strides: tuple[Ix | int, ...]

    @staticmethod
    def row_major(sizes: Sequence[Ix | int]) -> Strided[Ix]:
        return Strided(0, tuple(sizes), row_major_strides(sizes))

    @property
    def rank(self) -> int:
        return len(self.sizes)

    def position(self, index: Sequence[Ix | int]) -> Ix | int:
        position = self.offset
        for coordinate, stride in zip(index, self.strides, strict=True):
            position = position + coordinate * stride
        return position

    def slice(
        self, starts: Sequence[Ix | int], sizes: Sequence[Ix | int], steps: Sequence[Ix | int]
    ) -> Strided[Ix]:
        """Law: element `i` of the result is element `starts + i * steps` of this view."""
        strides = (stride * step for stride, step in zip(self.strides, steps, strict=True))
        return Strided(self.position(starts), tuple(sizes), tuple(strides))

    def select(self, axes: Sequence[int]) -> Strided[Ix]:
        """Law: axis `k` of the result is axis `axes[k]` of this view; the others stay at 0."""
        return Strided(
            self.offset,
            tuple(self.sizes[axis] for axis in axes),
            tuple(self.strides[axis] for axis in axes),
        )

    def expand(self, groups: Sequence[Sequence[int]], sizes: Sequence[Ix | int]) -> Strided[Ix]:
        """Split each axis into its group of `sizes`. Law: row-major order is kept."""
        if not groups:  # A scalar grows axes of length 1.
            return Strided(self.offset, tuple(sizes), (1,) * len(sizes))
        strides: list[Ix | int] = []
        for group, stride in zip(groups, self.strides, strict=True):
            strides += row_major_strides([sizes[axis] for axis in group], stride)
        return Strided(self.offset, tuple(sizes), tuple(strides))
