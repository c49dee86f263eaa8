"""Running independent iterations on the pool's threads, through `native/parallel.py`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from xdsl.ir import SSAValue

from rt_types.lowering import support
from rt_types.lowering.ir import closures
from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.ir.closures import Word, in_order, load_word
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.sizes import magnitude
from rt_types.lowering.ir.traits import cost_of
from rt_types.lowering.loops.builder import LoopBuilder
from rt_types.lowering.loops.tiling import IterationSpace, Level, has_dynamic_order
from rt_types.lowering.memref.elements import slot_bits
from rt_types.native import parallel
from rt_types.native.symbols import RUN_LOOPS

_RANGE_FIELDS = list(parallel.Range.__annotations__)
_GRAIN = 1024
"""A part of fewer elements, such as some columns of a sum, would stream poorly."""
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


@contextmanager
def _in_boxes(
    b: LoopBuilder, ranges: Sequence[Range], work: Word, may_fail: bool, grain: int
) -> Iterator[SSAValue]:
    """The ops emitted inside run for each part. Gives the address of its ranges."""
    with closures.closure(b) as (body, box):
        yield box
    head = in_order(parallel.Loops, rank=len(ranges), threads=b.threads or 0, grain=grain)
    loops = closures.store_words(b, "ranges", [*head, *_words(ranges)])
    status = support.call(b, RUN_LOOPS, *body, loops, work)
    if may_fail:
        b.op("rt.propagate", status)


def call(
    b: LoopBuilder, name: str, data: SSAValue, ranges: Sequence[Range], work: Word, grain: int
) -> None:
    """Call a support function that runs a box of the ranges, and that may fail."""
    with ExitStack() as parts:
        if may_split(b, work):
            box = parts.enter_context(_in_boxes(b, ranges, work, True, grain))
        else:
            box = closures.store_words(b, "ranges", _words(ranges))
        b.op("rt.propagate", support.call(b, name, data, box))


@contextmanager
def in_parts(
    b: LoopBuilder, ranges: Sequence[Range], work: Word, may_fail: bool, grain: int
) -> Iterator[list[tuple[Extent, Extent]]]:
    """The ops emitted inside run for each part. Gives the first and the count of each range."""
    size, first, count = len(_RANGE_FIELDS), *map(_RANGE_FIELDS.index, ("first", "count"))
    with _in_boxes(b, ranges, work, may_fail, grain) as box:
        starts = range(0, len(ranges) * size, size)
        yield [(load_word(b, box, n + first), load_word(b, box, n + count)) for n in starts]


@contextmanager
def split_nest(space: IterationSpace) -> Iterator[IterationSpace]:
    """The ops emitted inside run for each part of a nest whose alias checks have passed."""
    b, nest = space.b, space.nest
    is_packed = any(slot_bits(access.memref) % 8 for access in nest.written)
    cost = sum(cost_of(op) for top in space.body for op in ops_in(top))
    levels = [] if is_packed or not may_split(b, 1 << 62) else _levels_to_cut(space, cost)
    work = closures.product(b, [cost, *space.trip_counts]) if levels else 0
    if not may_split(b, work):
        yield space
        return
    output, ranges = nest.accesses.index(nest.written[0]), []
    for level in levels:
        stride = level.strides[output]
        granule = _CONTIGUOUS_GRANULE if stride == 1 and level.is_untiled else level.divisor
        ranges.append(Range(level.trip_count, granule, magnitude(b, stride) // level.divisor))
    with in_parts(b, ranges, work, False, _GRAIN) as box:
        yield space.narrowed(dict(zip(levels, box, strict=True)))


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
