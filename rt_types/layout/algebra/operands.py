"""The arguments of the public index algebra, checked as far as they are known."""

import numbers
import re
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar

from rt_types.errors import ArgumentError, Error
from rt_types.layout import checks
from rt_types.layout.algebra.tiling import Number
from rt_types.layout.checks import INT64_MIN, shown
from rt_types.layout.xla.shapes import AnyShape, dense
from rt_types.layout.xla.values import Layout, as_layout, why_no_offsets

ShapeOrSizes: TypeAlias = AnyShape | str | Sequence[Number]
_OPERATORS = ("__add__", "__mul__", "__floordiv__", "__mod__")
_BROADCAST_FAILURE = re.compile("broadcast|must match the size")  # NumPy and JAX, or PyTorch.
_P = ParamSpec("_P")
_R = TypeVar("_R")


class Array(NamedTuple):
    sizes: tuple[Number, ...]
    layout: Layout


def over_grids(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Report index grids that fail to broadcast, which only their array library can detect."""

    @wraps(function)
    def call(*positional: _P.args, **keywords: _P.kwargs) -> _R:
        try:
            return function(*positional, **keywords)
        except (RuntimeError, TypeError, ValueError) as error:
            if isinstance(error, Error) or not _BROADCAST_FAILURE.search(str(error)):
                raise
            raise ArgumentError(
                f"the index grids do not broadcast: {str(error).strip()}\n"
                "note: give each its own axis, as np.ix_ and np.indices do"
            ) from None

    return call


def is_static(*values: Number) -> bool:
    return all(isinstance(value, int) for value in values)


def number(value: Any, what: str, least: int = INT64_MIN) -> Number:
    """A plain int if `value` is any kind of integer, or else a value with integer arithmetic."""
    if isinstance(value, type):  # It has the operators and attributes of its instances.
        return checks.integer(value, what, least)
    is_numpy = hasattr(value, "__array_interface__")
    if is_numpy and value.ndim:
        if value.dtype.kind not in "iu":
            raise ArgumentError(f"{what} must hold integers, got an array of {value.dtype}")
        return value.astype("int64", copy=False)  # A narrower grid would wrap around.
    is_constant = isinstance(value, numbers.Number) or is_numpy
    if not is_constant and all(hasattr(value, operator) for operator in _OPERATORS):
        return value
    return checks.integer(value, what, least)


def per_dimension(values: object, what: str, rank: int) -> tuple[Number, ...]:
    members = checks.one_per_dimension(values, what, rank)
    return tuple(number(value, f"each entry of {what}") for value in members)


def array(shape: ShapeOrSizes, layout: Layout | str | None = None) -> Array:
    """The sizes of a shape, or sizes as they are; and `layout`, or the shape's, or row-major."""
    if isinstance(shape, AnyShape | str):
        known = dense(shape)
        sizes, default = known.sizes, known.layout
    else:
        sizes = tuple(number(size, "a size", 0) for size in checks.items(shape, "the sizes"))
        default = Layout.row_major(len(sizes))
    layout = default if layout is None else as_layout(layout)
    if why_no_offsets(layout) or layout.rank != len(sizes):
        raise ArgumentError(f"expected a dense layout of rank {len(sizes)}, got {layout}")
    return Array(sizes, layout)


def index_in(index: object, sizes: Sequence[Number], what: str = "the index") -> tuple[Number, ...]:
    coordinates = per_dimension(index, what, len(sizes))
    for axis, (coordinate, size) in enumerate(zip(coordinates, sizes, strict=True)):
        place = f"{what} of dimension {axis}"
        if is_static(coordinate, size):
            checks.below(coordinate, size, place)
        elif is_static(coordinate):
            checks.integer(coordinate, place)
    return coordinates


def check_sizes(what: str, expected: Sequence[Number], got: Sequence[Number]) -> None:
    pairs = zip(expected, got, strict=False)
    if len(expected) != len(got) or any(is_static(a, b) and a != b for a, b in pairs):
        raise ArgumentError(
            f"{what} must have the sizes {shown(tuple(expected))}, got {shown(tuple(got))}"
        )
