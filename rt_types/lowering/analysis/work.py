"""An upper bound on the ops that a call runs, as a polynomial in its arguments' sizes.

It decides whether a call is worth releasing the GIL for. What cannot be bounded, such as a
`while` loop or external code, makes the whole bound infinite.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, Region, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import has_cycle, reverse_postorder
from rt_types.dialects.func import is_declaration
from rt_types.dialects.memref.view_checks import kept_axes, permutation
from rt_types.lowering.analysis.calls import CallGraph
from rt_types.lowering.ir.editing import entry_block
from rt_types.lowering.ir.traits import RUN_ONCE, UNBOUNDED_TIME
from rt_types.types.shaped import static_sizes

_MAX_TERMS = 32
_MAX_DEGREE = 8


class Quantity(NamedTuple):
    """The length of an argument along `axis`, or with an axis of -1, a scalar's magnitude."""

    argument: int
    axis: int


@dataclass(frozen=True, slots=True)
class Bound:
    """A sum of products of quantities, each with a positive coefficient."""

    terms: Mapping[tuple[Quantity, ...], float]

    @staticmethod
    def of(number: float) -> Bound:
        return Bound({(): float(min(abs(number), 1e30))} if number else {})

    @property
    def is_finite(self) -> bool:
        return math.inf not in self.terms.values()

    def __add__(self, other: Bound) -> Bound:
        return _limited([*self.terms.items(), *other.terms.items()])

    def __mul__(self, other: Bound) -> Bound:
        pairs = [(mine, theirs) for mine in self.terms.items() for theirs in other.terms.items()]
        return _limited((tuple(sorted(a + b)), x * y) for (a, x), (b, y) in pairs)

    def substitute(self, value_of: Callable[[Quantity], Bound]) -> Bound:
        terms = (
            _product([Bound({(): coefficient}), *map(value_of, quantities)])
            for quantities, coefficient in self.terms.items()
        )
        return sum(terms, _ZERO)


UNBOUNDED = Bound({(): math.inf})
_ZERO, _ONE = Bound.of(0), Bound.of(1)


def _limited(terms: Iterable[tuple[tuple[Quantity, ...], float]]) -> Bound:
    merged: Counter[tuple[Quantity, ...]] = Counter()
    for quantities, coefficient in terms:
        merged[quantities] += coefficient  # type: ignore[assignment]
    too_large = len(merged) > _MAX_TERMS or any(len(term) > _MAX_DEGREE for term in merged)
    return UNBOUNDED if too_large or math.inf in merged.values() else Bound(dict(merged))


def _product(factors: Iterable[Bound]) -> Bound:
    return math.prod(factors, start=_ONE)


# Ops whose result is no larger in magnitude than their first operand, or than the sum of them all.
_WITHIN_FIRST = {
    "ceildivsi", "divsi", "extsi", "floordivsi", "index_cast", "remsi", "shrsi", "trunci",
}  # fmt: skip
_WITHIN_SUM = {"addi", "maxsi", "maxui", "minsi", "minui", "subi"}
_SAME_SIZES = {
    "rt.as_unique",
    "rt.borrow",
    "rt.lend",
    "memref.assume_alignment",
    "memref.cast",
    "memref.memory_space_cast",
}


def work_of(graph: CallGraph) -> dict[str, Bound]:
    known: dict[str, Bound] = {}
    for name, function in graph.functions.items():
        known[name] = UNBOUNDED if is_declaration(function) else _Estimate(known).of(function)
    return known


class _Estimate:
    def __init__(self, callees: Mapping[str, Bound]) -> None:
        self.callees = callees
        self.magnitudes: dict[SSAValue, Bound] = {}
        self.sizes: dict[SSAValue, Sequence[Bound]] = {}

    def of(self, function: Operation) -> Bound:
        for position, argument in enumerate(entry_block(function).args):
            self.magnitudes[argument] = Bound({(Quantity(position, -1),): 1})
            if isinstance(argument.type, MemRefType):
                axes = range(argument.type.get_num_dims())
                self.sizes[argument] = [Bound({(Quantity(position, axis),): 1}) for axis in axes]
        return self._region(function.regions[0])

    def _magnitude(self, value: SSAValue | int) -> Bound:
        return Bound.of(value) if isinstance(value, int) else self.magnitudes.get(value, UNBOUNDED)

    def _sizes(self, memref: SSAValue) -> Sequence[Bound]:
        if not isinstance(memref.type, MemRefType):
            return [UNBOUNDED]
        stated = static_sizes(memref.type)
        found = self.sizes.get(memref, [UNBOUNDED] * len(stated))
        return [
            Bound.of(a) if isinstance(a, int) else b for a, b in zip(stated, found, strict=True)
        ]

    def _region(self, region: Region) -> Bound:
        if has_cycle(region):
            return UNBOUNDED
        ops = [op for block in reverse_postorder(region) for op in block.ops]
        total = Bound.of(len(ops))
        for op in ops:
            self._note_result(op)
            if (extra := self._extra_work(op)) is not None:
                total += extra
        return total

    def _extra_work(self, op: Operation) -> Bound | None:
        if op.name == "scf.for" and not reading.has(op, "unsignedCmp"):
            reach = self._magnitude(op.operands[0]) + self._magnitude(op.operands[1])
            self.magnitudes[op.regions[0].block.args[0]] = reach
            return reach * self._region(op.regions[0])
        if op.name in RUN_ONCE:
            return sum(map(self._region, op.regions), _ZERO)
        if op.name in ("memref.copy", "memref.realloc"):
            return _product(self._sizes(op.operands[0]))
        if op.name in UNBOUNDED_TIME or op.name.startswith("llvm.intr.mem"):
            return UNBOUNDED
        if op.name == "func.call":
            bound = self.callees.get(reading.text(op, "callee"), UNBOUNDED)
            return bound.substitute(lambda at: self._quantity(op.operands[at.argument], at.axis))
        return UNBOUNDED if op.regions else None

    def _quantity(self, value: SSAValue, axis: int | None) -> Bound:
        if axis == -1:
            return self._magnitude(value)
        sizes = self._sizes(value)
        return sizes[axis] if axis is not None and 0 <= axis < len(sizes) else sum(sizes, _ZERO)

    def _note_result(self, op: Operation) -> None:
        if op.dialect_name() == "arith" or op.name == "memref.dim":
            self.magnitudes[op.results[0]] = self._result_magnitude(op)
        elif op.results and (sizes := self._result_sizes(op)) is not None:
            self.sizes[op.results[0]] = sizes

    def _result_magnitude(self, op: Operation) -> Bound:
        kind, operands = op.name.removeprefix("arith."), list(map(self._magnitude, op.operands))
        if kind == "memref.dim":
            axis = reading.constant_integer(op.operands[1])
            return self._quantity(op.operands[0], None if axis == -1 else axis)
        if (number := reading.constant_integer(op.results[0])) is not None:
            return Bound.of(number)
        if kind in _WITHIN_FIRST:
            return operands[0]
        if kind in _WITHIN_SUM or kind == "select":
            return operands[-2] + operands[-1]
        return _product(operands) if kind == "muli" else UNBOUNDED

    def _result_sizes(self, op: Operation) -> Sequence[Bound] | None:
        type = op.results[0].type
        if not isinstance(type, MemRefType):
            return None
        if op.name in ("memref.alloc", "memref.alloca"):
            return list(map(self._magnitude, reading.mixed(type.get_shape(), op.operands)))
        if op.name in ("memref.subview", "memref.reinterpret_cast"):
            sizes = list(map(self._magnitude, reading.slice_operands(op)[1]))
            return [sizes[axis] for axis in kept_axes(op)] if "subview" in op.name else sizes
        if not op.operands or not isinstance(op.operands[0].type, MemRefType):
            return None
        source = self._sizes(op.operands[0])
        if op.name == "memref.transpose":
            return [source[axis] for axis in permutation(op)]
        if op.name == "memref.collapse_shape":
            return [_product(source[axis] for axis in group) for group in reading.groups(op)]
        return source if op.name in _SAME_SIZES else None
