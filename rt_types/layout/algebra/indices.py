"""The index algebra: positions in storage, and where each element of a view comes from.

A coordinate or a size is an int or anything with `+ * // %`, so the same lines answer a query, fill
a NumPy grid or emit code. A shape is a `Shape`, its text, or just its sizes. Ints are checked.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from rt_types.errors import ArgumentError
from rt_types.layout import checks
from rt_types.layout.algebra import operands, tiling
from rt_types.layout.algebra.operands import ShapeOrSizes, array, index_in, is_static, over_grids
from rt_types.layout.algebra.tiling import Number
from rt_types.layout.checks import shown
from rt_types.layout.xla.shapes import AnyShape, dense
from rt_types.layout.xla.values import Layout

Index: TypeAlias = tuple[Number, ...]


@over_grids
def linearize(
    index: Iterable[Number], shape: ShapeOrSizes, layout: Layout | str | None = None
) -> Number:
    """The position of an element in storage, counted in elements."""
    sizes, layout = array(shape, layout)
    return tiling.position(layout, sizes, index_in(index, sizes))


@over_grids
def delinearize(position: Number, shape: ShapeOrSizes, layout: Layout | str | None = None) -> Index:
    """The inverse of `linearize`. The position must hold an element."""
    (sizes, layout), position = array(shape, layout), operands.number(position, "the position", 0)
    if _is_empty(sizes):
        raise ArgumentError(f"an array of sizes {shown(sizes)} has no elements")
    if is_static(position, *sizes):
        checks.below(position, tiling.slot_count(layout, sizes), "the position")
        if not holds_element(position, sizes, layout):
            raise ArgumentError(
                f"position {position} is padding in sizes {shown(sizes)} under {layout}\n"
                "note: holds_element tells padding from elements"
            )
    return tiling.untile(layout, sizes, position)[0]


@over_grids
def holds_element(position: Number, shape: ShapeOrSizes, layout: Layout | str | None = None) -> Any:
    """Whether a position is neither padding nor outside the storage. It also uses `< > &`."""
    (sizes, layout), position = array(shape, layout), operands.number(position, "the position")
    if _is_empty(sizes):
        return position < position
    return (position > -1) & tiling.locate(layout, sizes, position)[1]


@over_grids
def add_offset(index: Iterable[Number], shape: ShapeOrSizes, offset: Iterable[Number]) -> Index:
    """`index + offset`, which must also be within the shape. An offset may be negative."""
    sizes = array(shape).sizes
    start, steps = index_in(index, sizes), operands.per_dimension(offset, "the offset", len(sizes))
    moved = [i + step for i, step in zip(start, steps, strict=True)]
    return index_in(moved, sizes, "the moved index")


@over_grids
def slice_source_index(
    index: Iterable[Number],
    source: ShapeOrSizes,
    result: ShapeOrSizes,
    starts: Iterable[Number],
    steps: Iterable[Number] | None = None,
) -> Index:
    """Law: `result[index]` is `source[starts + index * steps]`. A step may be negative."""
    source, result = array(source).sizes, array(result).sizes
    rank = len(checks.one_per_dimension(result, "the result's sizes", len(source)))
    first = operands.per_dimension(starts, "starts", rank)
    strides = (1,) * rank if steps is None else operands.per_dimension(steps, "steps", rank)
    return index_in(sliced(index_in(index, result), first, strides), source, "the source index")


def sliced(index: Sequence[Number], starts: Sequence[Number], steps: Sequence[Number]) -> Index:
    return tuple(start + i * step for start, i, step in zip(starts, index, steps, strict=True))


def transpose_source_index(
    index: Iterable[Number], source: ShapeOrSizes, result: ShapeOrSizes, permutation: Iterable[int]
) -> Index:
    """Law: dimension `k` of the result is dimension `permutation[k]` of the source, as in NumPy."""
    source, result = array(source).sizes, array(result).sizes
    order = check_transpose(source, result, permutation)
    return index_in(untransposed(index_in(index, result), order), source)


def check_transpose(
    source: Sequence[Number], result: Sequence[Number], permutation: Iterable[int]
) -> tuple[int, ...]:
    given = checks.one_per_dimension(permutation, "the permutation", len(source))
    order = checks.permutation(given, "the permutation")
    operands.check_sizes("the transposed result", [source[axis] for axis in order], result)
    return order


def untransposed(index: Sequence[Number], order: Sequence[int]) -> Index:
    by_axis = dict(zip(order, index, strict=True))
    return tuple(by_axis[axis] for axis in range(len(order)))


def broadcast_source_index(
    index: Iterable[Number], source: ShapeOrSizes, result: ShapeOrSizes, dimensions: Iterable[int]
) -> Index:
    """Law: dimension `k` of the source is dimension `dimensions[k]` of the result.

    A source dimension whose size is the int 1 stretches. Any other has the result's size.
    """
    source, result = array(source).sizes, array(result).sizes
    given = checks.one_per_dimension(dimensions, "dimensions", len(source))
    axes = checks.integers(given, "dimensions")
    if len(set(axes)) < len(axes) or any(axis >= len(result) for axis in axes):
        raise ArgumentError(
            f"dimensions must be distinct and below the result's rank {len(result)}, "
            f"got {shown(axes)}"
        )
    pairs, at = list(zip(source, axes, strict=True)), index_in(index, result)
    expected = [1 if _is_one(size) else result[axis] for size, axis in pairs]
    operands.check_sizes("the source", expected, source)
    return index_in([0 if _is_one(size) else at[axis] for size, axis in pairs], source)


def bitcast_source_index(
    index: Iterable[Number],
    source: ShapeOrSizes,
    result: ShapeOrSizes,
    *,
    source_layout: Layout | str | None = None,
    result_layout: Layout | str | None = None,
) -> Index:
    """Law: both elements have the same position in storage."""
    if isinstance(source, AnyShape | str) and isinstance(result, AnyShape | str):
        widths = [dense(shape).element_size_in_bits for shape in (source, result)]
        if widths[0] != widths[1]:
            raise ArgumentError(
                f"a bitcast needs slots of one width, got {widths[0]} bits in the source "
                f"and {widths[1]} in the result"
            )
    return delinearize(linearize(index, result, result_layout), source, source_layout)


@over_grids
def reshape_source_index(
    index: Iterable[Number], source: ShapeOrSizes, result: ShapeOrSizes
) -> Index:
    """Law: both elements have the same position in row-major order, whatever the layouts are."""
    source, result = array(source).sizes, array(result).sizes
    if is_static(*source, *result) and math.prod(source) != math.prod(result):
        raise ArgumentError(
            f"a reshape keeps the number of elements, but {shown(source)} has "
            f"{shown(math.prod(source))} and {shown(result)} has {shown(math.prod(result))}"
        )
    return Reshape(source, result).source_index(index_in(index, result))


class Reshape:
    """A reshape's reassociation: the groups of dimensions that hold the same elements in both shapes.

    Only a group with several source dimensions needs any division.
    """

    def __init__(self, source: Sequence[Number], result: Sequence[Number]) -> None:
        self.source, self.result = source, result
        self.groups: list[tuple[list[int], list[int]]] = []
        if not _is_empty([*source, *result]):
            from_axes, to_axes = (
                [k for k, n in enumerate(s) if not _is_one(n)] for s in (source, result)
            )
            cuts = _cuts([source[k] for k in from_axes], [result[k] for k in to_axes])
            self.groups = [(from_axes[a:c], to_axes[b:d]) for (a, b), (c, d) in pairwise(cuts)]

    def source_index(self, index: Sequence[Number]) -> Index:
        found: dict[int, Number] = {}
        for from_axes, to_axes in self.groups:
            if from_axes and to_axes:
                flat = tiling.linear([index[k] for k in to_axes], [self.result[k] for k in to_axes])
                coordinates = tiling.unravel(flat, [self.source[k] for k in from_axes])
                found.update(zip(from_axes, coordinates, strict=True))
        return tuple(found.get(axis, 0) for axis in range(len(self.source)))


def _cuts(first: Sequence[Number], second: Sequence[Number]) -> list[tuple[int, int]]:
    """Increasing pairs of split points at which the leading or the trailing products are equal."""
    dynamic = [size for size in (*first, *second) if not is_static(size)]

    def products(sizes: Iterable[Number]) -> dict[object, int]:
        """Each leading product, as a constant and the dynamic factors, with its length."""
        constant, factors, lengths = 1, list[int](), dict[object, int]({(1,): 0})
        for length, size in enumerate(sizes, 1):
            if is_static(size):
                constant *= size
            else:
                factors.append(next(k for k, other in enumerate(dynamic) if _same(size, other)))
            lengths[constant, *sorted(factors)] = length
        return lengths

    def matches(a: Iterable[Number], b: Iterable[Number]) -> list[tuple[int, int]]:
        left, right = products(a), products(b)
        return [(left[product], right[product]) for product in left if product in right]

    from_end = matches(reversed(first), reversed(second))
    splits = {*matches(first, second), *((len(first) - a, len(second) - b) for a, b in from_end)}
    cuts = [(0, 0)]
    for cut in sorted(splits)[1:]:
        if cut[1] >= cuts[-1][1]:
            cuts.append(cut)
    return cuts


def _same(a: Number, b: Number) -> bool:
    return a is b or (not hasattr(a, "ndim") and (a == b) is True)


def _is_one(size: Number) -> bool:
    return is_static(size) and size == 1


def _is_empty(sizes: Sequence[Number]) -> bool:
    return any(is_static(size) and size == 0 for size in sizes)
