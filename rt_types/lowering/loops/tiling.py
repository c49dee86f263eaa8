"""Tiling a nest's loops as its memrefs are tiled, so that each position is a sum of strides."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Operation, SSAValue

from rt_types.layout.algebra.plans import Divisors, common_divisors
from rt_types.layout.algebra.symbolic import Linear
from rt_types.layout.algebra.tiling import Number, ceil_div
from rt_types.lowering.analysis.contractions import ASSUMED_SIZE
from rt_types.lowering.ir.affine import extreme
from rt_types.lowering.ir.builder import Builder, Extent
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.loops.builder import LoopBuilder
from rt_types.lowering.loops.nest import ACCESSES, Access, Nest, constant_of, index_of
from rt_types.lowering.loops.selection import MIN_LENGTH, Selection, find_selection
from rt_types.types.layouts import implied_view, placement_of, symbolic_sizes
from rt_types.types.shaped import static_view


@dataclass(frozen=True)
class Level:
    """One loop of the tiled nest. It runs over `i // divisor % radix`, where `i` counts the
    `trip_count` iterations of the original loop number `loop`."""

    loop: int
    trip_count: Extent
    strides: tuple[Extent, ...]
    """What an iteration adds to the position of each access, and then to each induction variable
    that the body uses."""
    divisor: int = 1
    radix: int | None = None
    """None for the outermost level of its loop."""
    assumed_count: int = ASSUMED_SIZE
    """What the cost model takes a dynamic `trip_count` for."""

    @property
    def is_untiled(self) -> bool:
        return self.divisor == 1 and self.radix is None

    @property
    def estimated_count(self) -> int:
        total = self.trip_count if isinstance(self.trip_count, int) else self.assumed_count
        return min(int(ceil_div(total, self.divisor)), self.radix or total)


def quotient(b: Builder, count: Extent, divisor: int) -> Extent:
    if isinstance(count, int) or divisor.bit_count() > 1 or divisor == 1:
        return count // divisor
    return b.arithmetic("arith.shrui", count, divisor.bit_length() - 1)


def bounds_of(b: Builder, loop: Operation) -> list[Extent]:
    """The lower bound, the upper bound and the step."""
    return [b.extent(v if (n := constant_of(v)) is None else n) for v in loop.operands[:3]]


def trip_count(b: Builder, low: Extent, high: Extent, step: Extent) -> Extent:
    """A loop without iterations may have any step."""
    span = extreme(b, "max", (high, low)) - low
    if isinstance(span, int) and isinstance(step, int):
        return int(ceil_div(span, step))
    if step == 1:
        return span
    return b.arithmetic("arith.ceildivui", span, extreme(b, "max", (step, 1)))


@lru_cache(maxsize=256)
def _tile_sizes(type: MemRefType) -> Divisors | None:
    placement, sizes = placement_of(type), symbolic_sizes(type)
    assert placement is not None
    return common_divisors([partial(placement.position, sizes)], sizes)


def has_dynamic_order(type: MemRefType) -> bool:
    """Whether the contiguous axis, if there is one, is known only at run time."""
    view = static_view(type)
    if view is None or view.rank == 0 or 1 in view.strides:
        return False
    return not all(isinstance(stride, int) for stride in view.strides)


@lru_cache(maxsize=256)
def _estimated_position(type: MemRefType, index: tuple[int, ...], is_column_major: bool) -> int:
    """`is_column_major` is the assumption for a type with a dynamic order."""
    sizes = [ASSUMED_SIZE if size == DYNAMIC_INDEX else size for size in type.get_shape()]
    if placement := placement_of(type):
        return int(placement.position(sizes, [abs(i) for i in index]))
    view = implied_view(type, sizes) or static_view(type)
    assert view is not None
    is_dynamic, strides = has_dynamic_order(type), list[Number](view.strides)
    assumed = 1 if is_dynamic else ASSUMED_SIZE
    for axis in range(len(sizes))[:: 1 if is_dynamic and is_column_major else -1]:
        if not isinstance(strides[axis], int):
            strides[axis], assumed = assumed, assumed * ASSUMED_SIZE
    return int(sum(i * stride for i, stride in zip(index, strides, strict=True)))


def estimated_stride(access: Access, loop: int) -> int:
    return abs(_estimated_position(access.type, _step(access, loop, 1), is_column_major=False))


class IterationSpace:
    """A nest's levels. The constructor emits the arithmetic that precedes the loops."""

    def __init__(self, b: LoopBuilder, nest: Nest) -> None:
        self.b, self.nest = b, nest
        bounds = [bounds_of(b, loop) for loop in nest.loops]
        self._lows = {v: low for v, (low, *_) in zip(nest.variables, bounds, strict=False)}
        self.trip_counts = [trip_count(b, *each) for each in bounds]
        self._divisors = [{1} for _ in nest.loops]
        self.first_index = {
            access: list(map(self._in_first_iteration, access.subscripts))
            for access in nest.accesses
            if access.is_linear
        }
        self.strided = [a for a, index in self.first_index.items() if self._tile_for(a, index)]
        """The accesses that have a stride at each level. The others are left to loop splitting."""
        self._strided_ops = {op for access in self.strided for op in access.ops}
        effects = [op for op in nest.body if op.regions or op.name in ACCESSES]
        kept = (nest.carried.initial, nest.carried.new) if nest.carried else ()
        self.body = self.slice_of(kept, effects)
        """It lacks the subscripts of strided accesses."""
        used = self.used_by(self.body).union(kept)
        self.used_variables = [value for value in nest.induction_variables if value in used]
        self.starts = [
            *(
                b.position(a.memref, self.first_index[a]) if a in self.strided else 0
                for a in nest.accesses
            ),
            *(self._lows[value] for value in self.used_variables),
        ]
        """The values to which the levels' strides are added."""
        self.levels = [
            Level(loop, self.trip_counts[loop], self._strides(loop, low), low, high and high // low)
            for loop, divisors in enumerate(self._divisors)
            for high, low in pairwise([None, *sorted(divisors, reverse=True)])
            if low
        ]
        """In the original order."""

    def estimated_strides(self, level: Level, is_column_major: bool) -> list[int]:
        """The magnitude of each access's stride, for the cost model."""
        return [
            abs(_estimated_position(a.type, _step(a, level.loop, level.divisor), is_column_major))
            for a in self.nest.accesses
        ]

    def selection_along(self, level: Level) -> Selection | None:
        """The nest's selection, if a loop at this level is long enough to search in vectors."""
        is_long = level.loop in self.nest.reductions and level.estimated_count >= MIN_LENGTH
        return self._selection if is_long else None

    @cached_property
    def _selection(self) -> Selection | None:
        return None if self.nest.may_reassociate else find_selection(self.nest)

    def slice_of(
        self,
        values: Iterable[SSAValue],
        ops: Collection[Operation] = (),
        given: SSAValue | None = None,
    ) -> list[Operation]:
        return self.nest.slice_of(values, ops, given, self._live_operands)

    def used_by(self, ops: Iterable[Operation]) -> set[SSAValue]:
        return {value for top in ops for op in ops_in(top) for value in self._live_operands(op)}

    def _live_operands(self, op: Operation) -> Sequence[SSAValue]:
        return op.operands[: -len(index_of(op))] if op in self._strided_ops else op.operands

    def narrowed(self, ranges: Mapping[Level, tuple[Extent, Extent]]) -> IterationSpace:
        """A box of it. Some loops, given by their outermost levels, get a first iteration and a count."""
        part = copy.copy(self)
        for level, (first, count) in ranges.items():
            steps = quotient(self.b, first, level.divisor)
            part.starts = [at + steps * n for at, n in zip(part.starts, level.strides, strict=True)]
            assumed = self.nest.estimated_counts[level.loop]
            part.levels = [
                replace(x, trip_count=count, assumed_count=assumed) if x.loop == level.loop else x
                for x in part.levels
            ]
        return part

    def _in_first_iteration(self, subscript: Linear) -> Extent:
        terms = ((self.nest.variables[number], n) for number, n in subscript.factors.items())
        return sum((self._lows.get(v, self.b.extent(v)) * n for v, n in terms), subscript.constant)

    def _tile_for(self, access: Access, first_index: Sequence[Extent]) -> bool:
        """Tile the loops as the memref is tiled. This fails unless they start at a tile's edge."""
        if placement_of(access.type) is None:
            return True
        if (tile_sizes := _tile_sizes(access.type)) is None:
            return False
        divisors = [set(each) for each in self._divisors]
        for row, first, wanted in zip(access.factors, first_index, tile_sizes, strict=True):
            if any(row) and first != 0 and not access.is_unconditional:
                return False
            if len(wanted) > 1 and any(row):
                if [n for n in row if n] != [1] or not isinstance(first, int) or first % wanted[-1]:
                    return False
                divisors[row.index(1)] |= set(wanted)
            elif min(row) < 0:
                return False
        if any(high % low for each in divisors for low, high in pairwise(sorted(each))):
            return False
        self._divisors = divisors
        return True

    def _strides(self, loop: int, divisor: int) -> tuple[Extent, ...]:
        def stride(access: Access) -> Extent:
            index, view = _step(access, loop, divisor), self.b.view(access.memref)
            if placement_of(access.type):
                return self.b.position(access.memref, index)
            return sum((s * i for s, i in zip(view.strides, index, strict=True)), start=0)

        return (
            *(stride(access) if access in self.strided else 0 for access in self.nest.accesses),
            *(divisor * (value is self.nest.variables[loop]) for value in self.used_variables),
        )


def _step(access: Access, loop: int, iterations: int) -> tuple[int, ...]:
    """What some iterations of a loop add to the index."""
    return tuple(row[loop] * iterations for row in access.factors)
