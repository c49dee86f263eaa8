"""Running independent iterations on the pool's threads, through `native/parallel.py`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from rt_types.lowering import support
from rt_types.lowering.ir import closures, llvm_ops
from rt_types.lowering.ir.builder import Condition, Extent
from rt_types.lowering.ir.closures import Closure, Word, in_order, load_word
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.sizes import magnitude
from rt_types.lowering.ir.traits import cost_of, fastmath_flags
from rt_types.lowering.loops.builder import LoopBuilder
from rt_types.lowering.loops.tiling import IterationSpace, Level, has_dynamic_order
from rt_types.lowering.memref.elements import slot_bits
from rt_types.native import parallel
from rt_types.native.symbols import RUN_LOOPS

_RANGE_FIELDS = list(parallel.Range.__annotations__)
_GRAIN = 1024
"""A part of fewer elements, such as some columns of a sum, would stream poorly."""
_MIN_CLOSURE_WORK = 64
"""Scalar code does this much in the time of the alias checks and the call of a closure."""
_ENOUGH_ITERATIONS = 64
_COSTLY = 16
_CONTIGUOUS_GRANULE = 64
"""Two threads then share few cache lines."""


class Range(NamedTuple):
    """The iterations of a loop. See the struct of this name."""

    iterations: Word
    granule: int
    weight: Word


def may_split(b: LoopBuilder, work: Word) -> bool:
    is_small = isinstance(work, int) and work < 2 * parallel.WORK_PER_THREAD
    return b.threads not in (None, 1) and b.target.has_threads and not is_small


def _words(ranges: Sequence[Range]) -> list[Word]:
    fields = ({"count": n, "granule": granule, "weight": weight} for n, granule, weight in ranges)
    return [word for each in fields for word in in_order(parallel.Range, first=0, **each)]


def _run_loops(
    b: LoopBuilder, body: Closure, ranges: Sequence[Range], work: Word, grain: int
) -> list[SSAValue]:
    """Call `body` for each part, with the address of its ranges. Gives the status."""
    head = in_order(parallel.Loops, rank=len(ranges), threads=b.threads or 0, grain=grain)
    loops = closures.store_words(b, "ranges", [*head, *_words(ranges)])
    return support.call(b, RUN_LOOPS, *body, loops, work)


def call(
    b: LoopBuilder, name: str, data: SSAValue, ranges: Sequence[Range], work: Word, grain: int
) -> None:
    """Call a support function that runs a box of the ranges, as a closure does, and that may fail."""
    if may_split(b, work):
        status = _run_loops(b, Closure(llvm_ops.address_of(b, name), data), ranges, work, grain)
    else:
        status = support.call(b, name, data, closures.store_words(b, "ranges", _words(ranges)))
    b.op("rt.propagate", status)


@contextmanager
def in_parts(
    b: LoopBuilder, ranges: Sequence[Range], work: Word, may_fail: bool, grain: int
) -> Iterator[list[tuple[Extent, Extent]]]:
    """The ops emitted inside run for each part. Gives the first and the count of each range."""
    size, first, count = len(_RANGE_FIELDS), *map(_RANGE_FIELDS.index, ("first", "count"))
    with closures.closure(b) as (body, box):
        starts = range(0, len(ranges) * size, size)
        yield [(load_word(b, box, n + first), load_word(b, box, n + count)) for n in starts]
    status = _run_loops(b, body, ranges, work, grain)
    if may_fail:
        b.op("rt.propagate", status)


class NestSplit:
    """How threads would share a nest. The constructor emits the estimate of its work."""

    def __init__(self, space: IterationSpace, may_use_threads: bool) -> None:
        b, self._space = space.b, space
        is_packed = any(slot_bits(access.memref) % 8 for access in space.nest.written)
        cost = sum(cost_of(op) for top in space.body for op in ops_in(top))
        is_possible = may_use_threads and not is_packed and may_split(b, 1 << 62)
        self._levels = _levels_to_cut(space, cost) if is_possible else []
        self._work = closures.product(b, [cost, *space.trip_counts]) if self._levels else 0

    def repays_closure(self) -> Condition:
        """Whether there is enough work. A few iterations end sooner in the original loops."""
        b, nest, work = self._space.b, self._space.nest, self._work
        # With these the original loops could give other bits than `threads=1` does, as in a NaN.
        may_differ = nest.reductions or any(map(fastmath_flags, ops_in(nest.loops[0])))
        if isinstance(work, int) or may_differ:
            return True
        return b.cmpi("uge", b.integer(work), b.constant(_MIN_CLOSURE_WORK, i64))

    @contextmanager
    def parts(self) -> Iterator[IterationSpace]:
        """The ops emitted inside run for each part. The nest's alias checks must have passed."""
        space, levels = self._space, self._levels
        if not may_split(space.b, self._work):
            yield space
            return
        with in_parts(space.b, list(map(self._range, levels)), self._work, False, _GRAIN) as box:
            yield space.narrowed(dict(zip(levels, box, strict=True)))

    def _range(self, level: Level) -> Range:
        nest = self._space.nest
        stride = level.strides[nest.accesses.index(nest.written[0])]
        granule = _CONTIGUOUS_GRANULE if stride == 1 and level.is_untiled else level.divisor
        has_choice = len(self._levels) > 1
        weight = magnitude(self._space.b, stride) // level.divisor if has_choice else 1
        return Range(level.trip_count, granule, weight)


def _levels_to_cut(space: IterationSpace, cost: int) -> list[Level]:
    """The outer levels of the output's major loops. The other loops keep their static counts.

    To cut the minor loop too takes longer to compile, and gains little if memory is the bound.
    """
    nest = space.nest
    levels = [x for x in space.levels if x.radix is None and x.loop not in nest.reductions]
    levels = [level for level in levels if level.trip_count != 1]
    if has_dynamic_order(nest.written[0].type):
        return levels
    output = nest.accesses.index(nest.written[0])
    levels.sort(key=lambda level: -space.estimated_strides(level, False)[output])
    chosen, iterations = list[Level](), 1
    for level in levels:
        is_static = isinstance(level.trip_count, int)
        is_cheap = cost < _COSTLY and not nest.reductions and not is_static
        is_kept = level is levels[-1] and (is_cheap or level.estimated_count < _ENOUGH_ITERATIONS)
        if iterations < _ENOUGH_ITERATIONS and not (chosen and is_kept):
            chosen.append(level)
            iterations *= level.estimated_count if is_static else 1
    return chosen
