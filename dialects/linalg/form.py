"""The generic form that every structured op has: loops, a map for each operand, and a body.

The functions here read xDSL's classes and ours alike, and raise `VerifyException` at an op that is
too malformed to have a form.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType, TensorType, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)
from xdsl.ir.affine import AffineBinaryOpKind as Kind
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.linalg.bodies import body_of
from rt_types.dialects.linalg.named import ARITIES, CASTING, MAPPED, MOVING, NAMED, Named

Shaped = MemRefType | TensorType


@dataclass(frozen=True, slots=True)
class Generic:
    """At each point of the loops, in order, `body` takes an element of every operand and yields
    the new elements of the outputs."""

    inputs: tuple[SSAValue, ...]
    outputs: tuple[SSAValue, ...]
    maps: tuple[AffineMap, ...]
    """From the loops to the subscripts of each operand. A scalar has no subscripts."""
    iterators: tuple[str, ...]
    """`parallel` or `reduction` for each loop, outermost first."""
    body: Block

    @property
    def operands(self) -> tuple[SSAValue, ...]:
        return self.inputs + self.outputs


def shape_of(value: SSAValue) -> tuple[int, ...]:
    return value.type.get_shape() if isinstance(value.type, Shaped) else ()


def element_of(value: SSAValue) -> Attribute:
    return value.type.element_type if isinstance(value.type, Shaped) else value.type


def projection(loops: int, kept: Iterable[int]) -> AffineMap:
    return AffineMap(loops, 0, tuple(map(AffineDimExpr, kept)))


def iterators_for(output: AffineMap) -> tuple[str, ...]:
    """A loop is a reduction if it does not index the output."""
    loops = map(AffineDimExpr, range(output.num_dims))
    return tuple("parallel" if loop in output.results else "reduction" for loop in loops)


def generic_form(op: Operation) -> Generic:
    inputs, outputs = _split(op)
    if op.name == "linalg.generic":
        maps, iterators = given_maps(op) or (), reading.iterator_types(op)
    else:
        maps = given_maps(op) or default_maps(op)
        iterators = iterators_for(maps[-1])
    # xDSL's classes build bodies of their own, and some are wrong: pooling reads the window.
    is_implied = op.name in NAMED or op.name in MOVING
    is_from_xdsl = type(op).__module__.startswith("xdsl.")
    body = implied_body(op) if is_implied and is_from_xdsl else op.regions[0].block
    return Generic(inputs, outputs, maps, iterators, body)


def _named(op: Operation) -> Named | None:
    if op.name == "linalg.elementwise":
        kind = reading.keyword(op, "kind")
        return Named(kind, ARITIES[kind])
    return Named("fill", 1) if op.name in MOVING else NAMED.get(op.name)


def _split(op: Operation) -> tuple[tuple[SSAValue, ...], tuple[SSAValue, ...]]:
    operands = tuple(op.operands)
    if op.name == "linalg.reduce":
        if not operands or len(operands) % 2:
            raise VerifyException("it needs an output for each input")
        count = len(operands) // 2
    elif op.name == "linalg.map" or op.name in MOVING:
        if not operands:
            raise VerifyException("it needs an output")
        count = len(operands) - 1
    else:
        count = reading.integers(op, "operandSegmentSizes")[0]
    inputs, outputs = operands[:count], operands[count:]
    if (named := _named(op)) and (len(inputs), len(outputs)) != (named.inputs, 1):
        raise VerifyException(
            f"it takes {named.inputs} in ins and 1 in outs, not {len(inputs)} and {len(outputs)}"
        )
    return inputs, outputs


def implied_body(op: Operation) -> Block:
    named, (inputs, outputs) = _named(op), _split(op)
    assert named is not None
    is_unsigned = op.name in CASTING and reading.keyword(op, "cast") == "cast_unsigned"
    return body_of(named.formula, [element_of(value) for value in inputs + outputs], is_unsigned)


def given_maps(op: Operation) -> tuple[AffineMap, ...] | None:
    takes_maps = op.name in (*MAPPED, "linalg.generic", "linalg.elementwise")
    if not takes_maps or not reading.has(op, "indexing_maps"):
        return None
    maps = reading.indexing_maps(op)
    if len(maps) != len(op.operands):
        raise VerifyException(f"it has {len(op.operands)} operands, but {len(maps)} indexing maps")
    return maps


def default_maps(op: Operation) -> tuple[AffineMap, ...]:
    """The maps of an op that is given none."""
    named = NAMED.get(op.name)
    if named and named.loops:
        return _maps_from_subscripts(op, named)
    if op.name == "linalg.contract":
        raise VerifyException("it needs indexing_maps = [...]")
    rank = len(shape_of(op.operands[0 if op.name == "linalg.reduce" else -1]))
    every, count = projection(rank, range(rank)), len(op.operands)
    match op.name:
        case "linalg.reduce":
            return (every,) * (count // 2) + (_without_dimensions(op, rank),) * (count // 2)
        case "linalg.broadcast":
            return _without_dimensions(op, rank), every
        case "linalg.transpose":
            order = list(reading.integers(op, "permutation"))
            if sorted(order) != list(range(rank)):
                raise VerifyException(f"{order} is not a permutation of {rank} axes")
            return projection(rank, map(order.index, range(rank))), every
        case "linalg.map" | "linalg.elementwise":
            return (every,) * count
    return tuple(every if shape_of(value) else projection(rank, ()) for value in op.operands)


def _without_dimensions(op: Operation, rank: int) -> AffineMap:
    dropped = reading.integers(op, "dimensions")
    kept = [axis for axis in range(rank) if axis not in dropped]
    if len(kept) + len(dropped) != rank:
        raise VerifyException(f"the dimensions {list(dropped)} must be distinct, and below {rank}")
    return projection(rank, kept)


def _steps(op: Operation, named: Named, name: str) -> Sequence[int]:
    """The strides or the dilations."""
    count = len(named.windows)
    if not named.is_strided or not reading.has(op, name):
        return [1] * count
    given = reading.get(op, name, DenseIntOrFPElementsAttr)
    if given.get_shape() != (count,) or given.get_element_type() != i64:
        raise VerifyException(f"its {name} must be a tensor<{count}xi64>, not a {given.type}")
    steps = [int(step) for step in cast(Iterable[int], given.iter_values())]
    return steps * (count // len(steps))


def _maps_from_subscripts(op: Operation, named: Named) -> tuple[AffineMap, ...]:
    exprs: dict[str, AffineExpr] = {name: AffineDimExpr(i) for i, name in enumerate(named.loops)}

    def scaled(letter: str, step: int) -> AffineExpr:
        return AffineBinaryOpExpr(Kind.Mul, exprs[letter], AffineConstantExpr(step))

    strides, dilations = _steps(op, named, "strides"), _steps(op, named, "dilations")
    for letter, stride, dilation in zip(named.windows, strides, dilations, strict=True):
        terms = scaled(letter, stride), scaled(letter.upper(), dilation)
        exprs[f"*{letter}"] = AffineBinaryOpExpr(Kind.Add, *terms)
    return tuple(
        AffineMap(len(named.loops), 0, tuple(exprs[s] for s in re.findall(r"\*?\w", subscripts)))
        for subscripts in named.subscripts
    )
