"""A nest as digits of its counters, along each of which every position has a plain stride."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Operation, SSAValue

from rt_types.layout.algebra.plans import Divisors, common_divisors
from rt_types.layout.algebra.tiling import Number, ceil_div
from rt_types.lowering.ir.affine import extreme
from rt_types.lowering.ir.builder import Builder, Extent
from rt_types.lowering.loops.nest import ACCESSES, Access, Form, Nest, index_of
from rt_types.lowering.memref.function import FunctionLowering
from rt_types.types.layouts import implied_view, placement_of, symbolic_sizes
from rt_types.types.shaped import static_view

USUAL_SIZE = 1024
"""What a size that only a run will tell is taken for, in choosing an order."""


@dataclass(frozen=True)
class Digit:
    """A loop over `counter // divisor % radix`, where the counter runs up to `total`."""

    loop: int
    total: Extent
    steps: tuple[Extent, ...]
    """How far a turn moves the position of each access, and then each counter that the body uses."""
    divisor: int = 1
    radix: int | None = None
    """None for the highest digit."""

    @property
    def is_whole(self) -> bool:
        return self.divisor == 1 and self.radix is None

    @property
    def usual_count(self) -> int:
        total = self.total if isinstance(self.total, int) else USUAL_SIZE
        return min(int(ceil_div(total, self.divisor)), self.radix or total)


def quotient(b: Builder, count: Extent, divisor: int) -> Extent:
    if isinstance(count, int) or divisor.bit_count() > 1 or divisor == 1:
        return count // divisor
    return b.arithmetic("arith.shrui", count, divisor.bit_length() - 1)


def turns_of(b: Builder, low: Extent, high: Extent, step: Extent = 1) -> Extent:
    """A loop without turns may have any step."""
    span = extreme(b, "max", (high, low)) - low
    if isinstance(span, int) and isinstance(step, int):
        return int(ceil_div(span, step))
    if step == 1:
        return span
    return b.arithmetic("arith.ceildivui", span, extreme(b, "max", (step, 1)))


@lru_cache(maxsize=256)
def _divisors(type: MemRefType) -> Divisors | None:
    placement, sizes = placement_of(type), symbolic_sizes(type)
    assert placement is not None
    return common_divisors([partial(placement.position, sizes)], sizes)


def has_open_order(type: MemRefType) -> bool:
    """Whether only a run will tell along which axis the elements are neighbours."""
    view = static_view(type)
    if view is None or view.rank == 0 or 1 in view.strides:
        return False
    return not all(isinstance(stride, int) for stride in view.strides)


def _usual_position(type: MemRefType, index: Sequence[int], is_reversed: bool) -> int:
    """Strides of an open order are taken for row-major, or if `is_reversed` for column-major."""
    sizes = [USUAL_SIZE if size == DYNAMIC_INDEX else size for size in type.get_shape()]
    if placement := placement_of(type):
        return int(placement.position(sizes, [abs(i) for i in index]))
    view = implied_view(type, sizes) or static_view(type)
    assert view is not None
    is_open, strides = has_open_order(type), list[Number](view.strides)
    usual = 1 if is_open else USUAL_SIZE
    for axis in range(len(sizes))[:: 1 if is_open and is_reversed else -1]:
        if not isinstance(strides[axis], int):
            strides[axis], usual = usual, usual * USUAL_SIZE
    return int(sum(i * stride for i, stride in zip(index, strides, strict=True)))


class Space:
    """Making one emits the arithmetic that precedes the loops."""

    def __init__(self, f: FunctionLowering, nest: Nest) -> None:
        self.f, self.nest = f, nest
        b, bounds = f.b, [f.b.extents(loop.operands[:2]) for loop in nest.loops]
        self._firsts = {c: low for c, (low, _) in zip(nest.counters, bounds, strict=True)}
        self.counts = [turns_of(b, low, high) for low, high in bounds]
        self._chains = [{1} for _ in nest.loops]
        self.origins = {
            access: [self._at_first(form) for form in access.forms]
            for access in nest.accesses
            if access.is_linear
        }
        """The index in the first turn."""
        self.stepped = [a for a, index in self.origins.items() if self._admit(a, index)]
        """The accesses whose positions follow from the digits. The others are left to segments."""
        self.body, self.counters = self._needed()
        self.starts = [
            *(
                f.position(a.memref, self.origins[a]) if a in self.stepped else 0
                for a in nest.accesses
            ),
            *(self._firsts[counter] for counter in self.counters),
        ]
        self.digits = [
            Digit(loop, self.counts[loop], self._steps(loop, low), low, high and high // low)
            for loop, chain in enumerate(self._chains)
            for high, low in pairwise([None, *sorted(chain, reverse=True)])
            if low
        ]
        """In the order as written."""

    def usual_steps(self, digit: Digit, is_reversed: bool) -> list[int]:
        """For each access, without the sign."""
        return [
            abs(_usual_position(a.type, _moved(a, digit.loop, digit.divisor), is_reversed))
            for a in self.nest.accesses
        ]

    def _at_first(self, form: Form) -> Extent:
        b = self.f.b
        return sum(
            (n if v is None else self._firsts.get(v, b.extent(v)) * n for v, n in form), start=0
        )

    def _admit(self, access: Access, origin: Sequence[Extent]) -> bool:
        """Split the loops along the tiles of `access`, if they start where those do."""
        if placement_of(access.type) is None:
            return True
        if (divisors := _divisors(access.type)) is None:
            return False
        chains = [set(chain) for chain in self._chains]
        for row, first, wanted in zip(access.factors, origin, divisors, strict=True):
            if any(row) and first != 0 and not access.is_certain:
                return False
            if len(wanted) > 1 and any(row):
                if [n for n in row if n] != [1] or not isinstance(first, int) or first % wanted[-1]:
                    return False
                chains[row.index(1)] |= set(wanted)
            elif min(row) < 0:
                return False
        if any(high % low for chain in chains for low, high in pairwise(sorted(chain))):
            return False
        self._chains = chains
        return True

    def _needed(self) -> tuple[list[Operation], list[SSAValue]]:
        """The body less the arithmetic of stepped subscripts, and the counters that it still uses."""
        stepped = {op for access in self.stepped for op in access.ops}
        used, body = set[SSAValue](), []
        for top in reversed(self.nest.body):
            if top.regions or top.name in ACCESSES or used.intersection(top.results):
                body.append(top)
                for op in top.walk():
                    used.update(op.operands[: -len(index_of(op))] if op in stepped else op.operands)
        return body[::-1], [counter for counter in self.nest.counters if counter in used]

    def _steps(self, loop: int, divisor: int) -> tuple[Extent, ...]:
        def step(access: Access) -> Extent:
            index, view = _moved(access, loop, divisor), self.f.ranked(access.memref).view
            if placement_of(access.type):
                return self.f.position(access.memref, index)
            return sum((s * i for s, i in zip(view.strides, index, strict=True)), start=0)

        return (
            *(step(access) if access in self.stepped else 0 for access in self.nest.accesses),
            *(divisor * (counter is self.nest.counters[loop]) for counter in self.counters),
        )


def _moved(access: Access, loop: int, turns: int) -> list[int]:
    return [row[loop] * turns for row in access.factors]
