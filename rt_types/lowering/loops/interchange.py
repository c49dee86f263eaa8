"""Loop interchange, cache blocking and loop collapsing, with versioning for dynamic strides."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from rt_types.lowering.ir.builder import Builder, Condition, Extent
from rt_types.lowering.ir.sizes import magnitude
from rt_types.lowering.loops.tiling import IterationSpace, Level, has_dynamic_order

BLOCK = 128
"""The side of a cache block. The lines that a block reads stay in the cache until it ends."""
_MIN_BLOCKED = 2 * BLOCK
"""The lines of a shorter row stay in the cache without blocking."""
_MAX_SORTED = 5
_SHORT = 8

# The cost model of the innermost loop. An access with a stride of 1 costs 1 for each iteration.
_NEW_LINE = 16
_WRITE_FACTOR = 3
_REDUCTION_LATENCY = 6
_LOOP_OVERHEAD = 64


class Version(NamedTuple):
    condition: Condition
    levels: list[Level]
    """The outermost comes first."""
    has_dynamic_strides: bool = False
    """If the innermost loop has, vectorising it would gain nothing."""


def versions(space: IterationSpace) -> list[Version]:
    """At most three. The first whose condition holds will run, and the last one's always holds."""
    b, nest = space.b, space.nest
    if not any(has_dynamic_order(a.type) and a.loops for a in nest.accesses):
        return [Version(True, _collapsed(space, _ordered(space, is_column_major=False)))]
    if _is_sortable(space):
        return _sorted_versions(space)
    found: list[Version] = []
    for is_column_major in (False, True)[: len(space.levels)]:
        levels = _ordered(space, is_column_major)
        strides = space.estimated_strides(levels[-1], is_column_major)
        condition, levels = _with_unit_strides(
            b, levels, [n for n, s in enumerate(strides) if s == 1]
        )
        if not isinstance(condition, bool) and all(levels[-1] != v.levels[-1] for v in found):
            found.append(Version(condition, _collapsed(space, levels)))
    return [
        *found,
        Version(True, space.levels if nest.reductions else _ordered(space, False), True),
    ]


def _may_interchange(space: IterationSpace, level: Level, inner: Level) -> bool:
    """Whether `level` may move inside a level that it originally encloses."""
    are_reductions = {level.loop, inner.loop} <= space.nest.reductions
    return level.loop != inner.loop and (not are_reductions or space.nest.may_reassociate)


def _ordered(space: IterationSpace, is_column_major: bool) -> list[Level]:
    """The cheapest level goes innermost, and around it go those with the smallest strides."""
    nest, left, order = space.nest, list(space.levels), list[Level]()
    strides = {level: space.estimated_strides(level, is_column_major) for level in left}

    def cost(level: Level) -> float:
        if order:
            return sum(strides[level])
        is_free = nest.may_reassociate or space.selection_along(level)
        is_serial = level.loop in nest.reductions and not is_free
        memory = sum(
            n if n < 2 else min(n + 2, _NEW_LINE) * (_WRITE_FACTOR if access.is_written else 1)
            for n, access in zip(strides[level], nest.accesses, strict=True)
        )
        count = level.estimated_count
        overhead = _LOOP_OVERHEAD / max(count, 1) * (count < _SHORT)
        return memory + _REDUCTION_LATENCY * is_serial + overhead

    def candidates() -> list[Level]:
        return [
            level
            for n, level in reversed(list(enumerate(left)))
            if all(_may_interchange(space, level, inner) for inner in left[n + 1 :])
        ]

    def blocking_partner(inner: Level) -> Level | None:
        """A level along which an access is nearly contiguous, though it is not along `inner`."""
        if not inner.is_untiled or inner.estimated_count < _MIN_BLOCKED:
            return None
        far = [n for n, stride in enumerate(strides[inner]) if stride >= _NEW_LINE]
        near = (c for c in candidates() for n in far if 0 < strides[c][n] < _NEW_LINE)
        return next((c for c in near if c.is_untiled and _may_interchange(space, c, inner)), None)

    partner = None
    while left:
        if len(order) == 1 and (partner := blocking_partner(order[0])):
            order.insert(0, partner)
        else:
            order.insert(0, min(candidates(), key=cost))
        left.remove(order[0])
    return _blocked(order) if partner else order


def _blocked(levels: Sequence[Level]) -> list[Level]:
    """Tile the two innermost loops for the cache."""
    outer = (
        replace(level, divisor=BLOCK, strides=tuple(n * BLOCK for n in level.strides))
        for level in levels[-2:]
    )
    return [*levels[:-2], *outer, *(replace(level, radix=BLOCK) for level in levels[-2:])]


def _collapsed(space: IterationSpace, levels: Sequence[Level]) -> list[Level]:
    """The innermost loop takes over the iterations of outer loops that continue it in memory."""
    b, reductions = space.b, space.nest.reductions
    *outer, inner = levels
    absorbed: list[Level] = []
    joins: Condition = inner.is_untiled and all(a in space.strided for a in space.nest.accesses)
    while outer and joins is not False:
        level, count = outer[-1], inner.trip_count
        pairs = list(zip(level.strides, inner.strides, strict=True))
        is_alike = (level.loop in reductions) == (inner.loop in reductions) and level.is_untiled
        if not is_alike or any((far == 0) != (near == 0) for far, near in pairs):
            break
        joins = b.all(joins, *(b.compare(far, "eq", near * count) for far, near in pairs))
        inner = replace(inner, trip_count=count * b.select(joins, level.trip_count, 1))
        absorbed.insert(0, replace(outer.pop(), trip_count=b.select(joins, 1, level.trip_count)))
    return [*outer, *absorbed, inner]


def _with_unit_strides(
    b: Builder, levels: Sequence[Level], accesses: Sequence[int]
) -> tuple[Condition, list[Level]]:
    """Whether these accesses have an innermost stride of 1, and the levels specialised for that."""
    strides = levels[-1].strides
    dynamic = [n for n in accesses if not isinstance(strides[n], int)]
    ones = tuple(1 if n in dynamic else stride for n, stride in enumerate(strides))
    condition = b.all(*(b.compare(strides[n], "eq", 1) for n in dynamic))
    return condition, [*levels[:-1], replace(levels[-1], strides=ones)]


def _is_sortable(space: IterationSpace) -> bool:
    """Whether the loops differ only in trip counts and strides, which can be swapped at run time."""
    nest = space.nest
    return (
        len(space.levels) == len(nest.loops) <= _MAX_SORTED
        and not nest.reductions
        and all(a in space.strided and len(a.loops) in (0, len(nest.loops)) for a in nest.accesses)
    )


def _sink(b: Builder, levels: list[Level], end: int, key: Callable[[Level], Extent]) -> None:
    """Emit one round of a bubble sort, which moves the least of the levels up to `end` there."""

    def select(is_first: Condition, first: Level, second: Level, loop: int) -> Level:
        pairs = zip(first.strides, second.strides, strict=True)
        count = b.select(is_first, first.trip_count, second.trip_count)
        return Level(loop, count, tuple(b.select(is_first, *pair) for pair in pairs))

    for n in range(end):
        outer, inner = levels[n : n + 2]
        keys = [b.select(b.compare(x.trip_count, "eq", 1), -1, key(x)) for x in (outer, inner)]
        swaps = b.compare(keys[0], "ult", keys[1])
        levels[n : n + 2] = select(swaps, inner, outer, n), select(swaps, outer, inner, n + 1)


def _sorted_versions(space: IterationSpace) -> list[Version]:
    """Sort the loops by the first output's strides at run time. One version is for accesses that
    are then all contiguous, and the other is blocked."""
    b, accesses, levels = space.b, space.nest.accesses, list(space.levels)
    output = accesses.index(space.nest.written[0])
    varying = [n for n, access in enumerate(accesses) if access.loops]
    for end in reversed(range(len(levels))):
        _sink(b, levels, end, lambda level: magnitude(b, level.strides[output]))
    condition, dense = _with_unit_strides(b, levels, varying)
    first = Version(condition, _collapsed(space, dense))

    def smallest(level: Level) -> Extent:
        strides = [magnitude(b, level.strides[n]) for n in varying]
        return reduce(lambda x, y: b.arithmetic("arith.minui", x, y), strides)

    _sink(b, levels, len(levels) - 2, smallest)
    return [first, Version(True, _blocked(levels) if len(levels) > 1 else levels, True)]
