"""Turns what a caller passes into plain ints and tuples, or says what is wrong with it."""

import operator
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import islice
from typing import Any

from rt_types.arguments import shown as shown
from rt_types.errors import ArgumentError

INT64_MIN, INT64_MAX = -(1 << 63), (1 << 63) - 1
MAX_ITEMS = 1024
"""The most dimensions, tiles or splits. It keeps products of sizes cheap to compute."""


def joined(values: Iterable[object]) -> str:
    return ",".join(map(str, values))


def integer(value: Any, what: str, least: int = 0) -> int:
    """An int64 of at least `least`. NumPy's integers will do; bools and floats will not."""
    try:
        if type(value).__name__ in ("bool", "bool_"):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise ArgumentError(f"{what} must be an integer, got {shown(value)}") from None
    if not INT64_MIN <= number <= INT64_MAX:
        raise ArgumentError(f"{what} must fit in a signed 64-bit integer, got {shown(number)}")
    if number < least:
        raise ArgumentError(f"{what} must be at least {least}, got {number}")
    return int(number)


def items(values: Any, what: str) -> tuple[Any, ...]:
    """The members of a list, a tuple, an array or anything else that has an order."""
    try:
        if isinstance(values, str | bytes | Set | Mapping):
            raise TypeError
        iterator = iter(values)
    except TypeError:
        raise ArgumentError(f"{what} must be a sequence, got {shown(values)}") from None
    if len(members := tuple(islice(iterator, MAX_ITEMS + 1))) > MAX_ITEMS:
        raise ArgumentError(f"{what} must have at most {MAX_ITEMS} entries, but has more")
    return members


def integers(values: Any, what: str, least: int = 0) -> tuple[int, ...]:
    return tuple(integer(value, f"each entry of {what}", least) for value in items(values, what))


def one_per_dimension(values: Any, what: str, rank: int) -> tuple[Any, ...]:
    members = items(values, what)
    if len(members) != rank:
        raise ArgumentError(
            f"{what} must have one entry for each dimension: expected {rank}, got {len(members)}"
        )
    return members


def permutation(values: Any, what: str) -> tuple[int, ...]:
    order = integers(values, what)
    if missing := set(range(len(order))) - set(order):
        raise ArgumentError(
            f"{what} must name each dimension from 0 to {len(order) - 1} once, "
            f"but {shown(list(order))} lacks {min(missing)}"
        )
    return order


def below(value: Any, limit: int, what: str) -> int:
    number = integer(value, what, INT64_MIN)
    if not 0 <= number < limit:
        expected = f"expected 0 to {limit - 1}" if limit else "the array is empty"
        raise ArgumentError(f"{what} is out of range: {expected}, got {number}")
    return number


def index_within(index: Any, sizes: Sequence[int]) -> tuple[int, ...]:
    pairs = zip(one_per_dimension(index, "the index", len(sizes)), sizes, strict=True)
    return tuple(below(i, n, f"the index of dimension {axis}") for axis, (i, n) in enumerate(pairs))
