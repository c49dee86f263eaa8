"""What an `affine_map` means as a memref's layout.

Its results are the coordinates in a row-major array, which is as large as they need: upstream's
`--normalize-memrefs` reads it so too. That array's strides may describe the memref as well. If they
do not, the map has to be a permutation of tile indices.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from rt_types.layout.algebra.placement import MixedRadixLayout, TileIndex
from rt_types.layout.algebra.strided import Strided
from rt_types.layout.algebra.symbolic import (
    Value,
    any_index,
    as_quotient,
    atoms_of,
    terms_of,
    variable,
    variables_in,
)
from rt_types.layout.algebra.tiling import Number, ceil_div, linear


class NoInverse(Exception):
    """Says why the map is not known to be injective."""


class _Range(NamedTuple):
    """A coordinate, which is at least `low` and below `end`."""

    value: Value
    low: int
    end: Value


def read_layout(map: AffineMap, sizes: Sequence[Value]) -> Strided[Number] | MixedRadixLayout:
    """The strides as formulas in `sizes`, or else a mixed-radix layout. Raises `NoInverse`."""
    axes = [_Range(variable(str(axis)), 0, size) for axis, size in enumerate(sizes)]
    results = [_evaluate(expr, axes) for expr in map.results]
    if any(result.low < 0 for result in results):
        raise NoInverse("a result may be negative")
    used = {int(each.name) for result in results for each in variables_in(atoms_of(result.value))}
    if unused := [axis for axis, size in enumerate(sizes) if axis not in used and size != 1]:
        raise NoInverse(f"no result depends on d{unused[0]}")

    def position(index: Sequence[Value]) -> Value:
        at = [axis._replace(value=value) for axis, value in zip(axes, index, strict=True)]
        values = [_evaluate(expr, at).value for expr in map.results]
        found: Value = linear(values, [result.end for result in results])
        return found

    rank = len(sizes)
    offset = position([0] * rank)
    steps = [position([int(axis == k) for axis in range(rank)]) - offset for k in range(rank)]
    view: Strided[Number] = Strided(offset, tuple(sizes), tuple(steps))
    anywhere = any_index([variable("n")] * rank)
    if position(anywhere) == view.position(anywhere):
        return view
    indices = [part for result in results for part in _tile_indices(result.value)]
    missing = [TileIndex(axis, 1, None, True) for axis in range(rank) if axis not in used]
    return MixedRadixLayout(tuple(_completed([*missing, *indices], sizes)))


def _evaluate(expr: AffineExpr, axes: Sequence[_Range]) -> _Range:
    if isinstance(expr, AffineDimExpr):
        return axes[expr.position]
    if isinstance(expr, AffineConstantExpr):
        return _Range(expr.value, expr.value, expr.value + 1)
    if not isinstance(expr, AffineBinaryOpExpr):
        raise NoInverse("it has symbols, which a descriptor does not hold")
    left, right = _evaluate(expr.lhs, axes), _evaluate(expr.rhs, axes)
    if expr.kind is Kind.Add:
        return _Range(left.value + right.value, left.low + right.low, left.end + right.end - 1)
    if expr.kind is Kind.Mul and right.end != right.low + 1:
        left, right = right, left
    (value, low, end), by = left, right.low
    if right.end != by + 1 or (expr.kind is not Kind.Mul and by <= 0):
        raise NoInverse("a factor is not a constant, or a divisor not a positive one")
    if expr.kind is Kind.Mul and by >= 0:
        return _Range(value * by, low * by, (end - 1) * by + 1)
    if expr.kind is Kind.Mul:
        if not isinstance(end, int):
            raise NoInverse("it counts down from the end of a dynamic size")
        return _Range(value * by, (end - 1) * by, low * by + 1)
    if expr.kind is Kind.Mod:
        return _Range(value % by, 0, by)
    shift = by - 1 if expr.kind is Kind.CeilDiv else 0
    return _Range((value + shift) // by, (low + shift) // by, ceil_div(end + shift, by))


def _tile_indices(result: Value) -> list[TileIndex]:
    """The tile indices of which `result` is a weighted sum, by decreasing weight."""
    factors: dict[int, dict[int, int]] = {}
    for term, factor in terms_of(result).items():
        if len(term) != 1:
            raise NoInverse("it tiles and adds a constant")
        if (quotient := as_quotient(term[0])) is None:
            raise NoInverse("it divides something other than one dimension")
        dimension, divisor = quotient
        factors.setdefault(int(dimension.name), {})[divisor] = factor
    weighted: list[tuple[int, TileIndex]] = []
    for axis, by_divisor in factors.items():
        weight = 0
        for divisor, following in pairwise([*sorted(by_divisor), 0]):
            if following % divisor:
                raise NoInverse(f"it divides d{axis} by {divisor} and by {following}")
            weight += by_divisor[divisor]
            part = TileIndex(axis, divisor, following // divisor or None, not following)
            weighted.append((weight, part))
            weight *= following // divisor
    weighted = sorted((pair for pair in weighted if pair[0]), key=lambda pair: -pair[0])
    indices = [part for _, part in weighted[:1]]
    for (above, _), (weight, part) in pairwise(weighted):
        if above % weight or part.extent not in (None, above // weight):
            raise NoInverse("the terms of a sum overlap, or leave gaps")
        indices.append(part._replace(extent=above // weight))
    if weighted and weighted[-1][0] != 1:
        raise NoInverse("a result leaves gaps")
    return indices


def _completed(indices: list[TileIndex], sizes: Sequence[Value]) -> list[TileIndex]:
    """Check that the tile indices of each axis determine its coordinate, and mark the outermost."""
    for axis, size in enumerate(sizes):
        own, covered = sorted((d for d in indices if d.axis == axis), key=lambda d: d.divisor), 1
        for part in own:
            if part.divisor != covered:
                raise NoInverse(f"it loses a part of d{axis}, or holds one twice")
            covered = 0 if part.is_outermost else covered * (part.extent or 0)
        last = own[-1]
        if last.extent and not (isinstance(size, int) and size <= last.divisor * last.extent):
            raise NoInverse(f"from d{axis} = {last.divisor * last.extent} on, elements collide")
        indices[indices.index(last)] = last._replace(is_outermost=True)
    return indices
