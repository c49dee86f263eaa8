"""Python's tuples for MLIR's, which stand for their members in a native call."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from rt_types.errors import ArgumentError

Nesting: TypeAlias = "tuple[Nesting, ...] | None"
"""None for a type that is no tuple, and otherwise that of each member."""


def nesting_of(type: Any) -> Nesting:
    return tuple(map(nesting_of, type.types)) if type.name == "tuple" else None


def flatten(value: object, nesting: Nesting, who: str, shown: str) -> list[object]:
    if nesting is None:
        return [value]
    if not isinstance(value, tuple | list) or len(value) != len(nesting):
        found = f"one of {len(value)}" if isinstance(value, tuple | list) else type(value).__name__
        raise ArgumentError(
            f"{who}: expected a tuple of {len(nesting)} for {shown}, got {found}\n"
            "note: give a value for each member"
        )
    pairs = enumerate(zip(value, nesting, strict=True))
    return [leaf for i, pair in pairs for leaf in flatten(*pair, f"{who}, member {i}", shown)]


def nest(leaves: Iterator[Any], nesting: Nesting, make: Callable[[list[Any]], Any] = tuple) -> Any:
    """The inverse of `flatten`. It takes as many `leaves` as it needs."""
    return next(leaves) if nesting is None else make([nest(leaves, n, make) for n in nesting])
