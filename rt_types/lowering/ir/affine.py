"""Emitting affine expressions as `arith` ops, with constants folded."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

from xdsl.ir import SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSet,
    AffineSymExpr,
)
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from rt_types.lowering.ir.builder import Builder, Extent

_FOLDS: dict[str, Callable[[int, int], int]] = {
    "ceildivsi": lambda a, b: -(-a // b),
    "floordivsi": operator.floordiv,
    "maxsi": max,
    "minsi": min,
}


def folded(b: Builder, name: str, left: Extent, right: Extent) -> Extent:
    if isinstance(left, int) and isinstance(right, int):
        return _FOLDS[name](left, right)
    return b.arithmetic(f"arith.{name}", left, right)


def extreme(b: Builder, word: str, extents: Iterable[Extent]) -> Extent:
    """The "min" or the "max" of `extents`."""
    return reduce(lambda left, right: folded(b, f"{word}si", left, right), extents)


def divisor(b: Builder, extent: Extent) -> Extent:
    """`extent`, checked to be positive, since affine division is defined for no other."""
    b.check(b.compare(extent, "sgt", 0), "an affine divisor must be positive, not ", extent)
    return max(extent, 1) if isinstance(extent, int) else extent


def modulo(b: Builder, left: Extent, right: Extent) -> Extent:
    """Law: it lies in `range(right)`, even where `left` is negative."""
    if isinstance(left, int) and isinstance(right, int):
        return left % right
    remainder = b.arithmetic("arith.remsi", left, right)
    return b.select(b.compare(remainder, "slt", 0), remainder + right, remainder)


_OPERATORS: dict[Kind, Callable[[Builder, Extent, Extent], Extent]] = {
    Kind.Add: lambda b, left, right: left + right,
    Kind.Mul: lambda b, left, right: left * right,
    Kind.Mod: lambda b, left, right: modulo(b, left, divisor(b, right)),
    Kind.FloorDiv: lambda b, left, right: folded(b, "floordivsi", left, divisor(b, right)),
    Kind.CeilDiv: lambda b, left, right: folded(b, "ceildivsi", left, divisor(b, right)),
}


def emit_affine(
    b: Builder, expr: AffineExpr, dimensions: Sequence[Extent], symbols: Sequence[Extent] = ()
) -> Extent:
    match expr:
        case AffineDimExpr(position):
            return dimensions[position]
        case AffineSymExpr(position):
            return symbols[position]
        case AffineBinaryOpExpr(kind, left, right):
            sides = (emit_affine(b, side, dimensions, symbols) for side in (left, right))
            return _OPERATORS[kind](b, *sides)
    assert isinstance(expr, AffineConstantExpr)
    return expr.value


def evaluator(
    b: Builder, space: AffineMap | AffineSet, operands: Sequence[SSAValue]
) -> Callable[[AffineExpr], Extent]:
    """A function that emits expressions of `space`, with `operands` for its variables."""
    values, count = b.extents(operands), space.num_dims
    return partial(emit_affine, b, dimensions=values[:count], symbols=values[count:])
