"""Splitting the iterations of independent loops among threads.

A kernel outlines the loops into a closure, which runs any box of their iteration space.
"""

from collections.abc import Callable
from typing import cast

from rt_types.abi.runtime_structs import Context, Failure
from rt_types.native import context as contexts
from rt_types.native import dsl, memory
from rt_types.native.dsl import NULL, Globals, Ptr, Struct, VoidPtr, config, size_of, u8
from rt_types.native.pool import parallel_for
from rt_types.native.system.float_mode import get_float_mode, set_float_mode
from rt_types.native.system.threads import loop_thread_limit

WORK_PER_THREAD = 1 << 19
"""The unit of work is one lane of a vector instruction, and this much takes about 20 µs."""
_WORK_PER_PART = WORK_PER_THREAD // 2
MAX_PARTS, _MAX_PARTS_PER_THREAD = 256, 64
_MANY_GRANULES = 16
"""So many can be shared out evenly enough among any number of parts."""

Body = Callable[[Context, VoidPtr, VoidPtr], bool]
"""`body(context, environment, arguments)` is the code of a closure. It returns false if it fails."""


class Range(Struct):
    """Some iterations of one loop."""

    first: int
    count: int
    granule: int
    """It may be cut only at multiples of this."""
    weight: int
    """The range with the greatest `count * weight` is cut first."""


class Loops(Struct):
    """The ranges follow this struct, and are the body's arguments."""

    rank: int
    threads: int
    """The most to use, or 0 for no limit."""
    grain: int
    """More parts than threads balance the load, but each must have so many iterations."""


class Split(Struct):
    body: Body
    environment: VoidPtr
    loops: Loops
    parts: int
    failures: Ptr[u8]
    """One for each part."""
    float_mode: int
    """That of the caller. A worker may have been started under another."""


class hooks(Globals, prefix="py.", is_external=True):
    split_loops: Callable[[Context, Body, VoidPtr, Loops, int], bool]
    """In a Python process it is null until a long call has loaded the pool."""


@dsl.inline
def range_of(loops: Loops, number: int) -> Range:
    return cast(Range, cast(Ptr[u8], loops) + size_of(Loops) + number * size_of(Range))


def run_loops(context: Context, body: Body, environment: VoidPtr, loops: Loops, work: int) -> bool:
    if work >= 2 * WORK_PER_THREAD:
        if config.is_standalone:
            return split_loops(context, body, environment, loops, work)
        if hooks.split_loops is not NULL:
            return hooks.split_loops(context, body, environment, loops, work)
    return body(context, environment, range_of(loops, 0))


@dsl.noinline
def split_loops(
    context: Context, body: Body, environment: VoidPtr, loops: Loops, work: int
) -> bool:
    """Each part has a context of its own. The failure of the first that fails becomes the call's."""
    threads = min(
        work // WORK_PER_THREAD, loop_thread_limit(), loops.threads or MAX_PARTS, MAX_PARTS
    )
    if threads <= 1:
        return body(context, environment, range_of(loops, 0))
    iterations = 1
    for number in range(loops.rank):
        iterations *= range_of(loops, number).count
    most = min(iterations // loops.grain, work // _WORK_PER_PART, MAX_PARTS)
    each = min(max(most // threads, 1), _MAX_PARTS_PER_THREAD)
    split, parts = dsl.stack(Split), threads * each
    split.body, split.environment, split.loops, split.parts = body, environment, loops, parts
    split.failures = cast(Ptr[u8], dsl.stack_array(int, parts * (size_of(Failure) // 8 + 1)))
    split.float_mode = get_float_mode()
    parallel_for(run_part, split, parts, threads)
    for part in range(parts):
        failure = cast(Failure, split.failures + part * size_of(Failure))
        if contexts.has_failed(failure):
            dsl.move_bytes(context, failure, size_of(Failure))
            return False
    return True


def run_part(split: Split, part: int) -> None:
    size_bytes = size_of(Loops) + split.loops.rank * size_of(Range)
    context, box = dsl.stack(Context), cast(Loops, dsl.stack_array(int, size_bytes // 8))
    contexts.open(context)
    dsl.move_bytes(box, split.loops, size_bytes)
    if narrow(box, part, split.parts):
        own_mode = get_float_mode()
        set_float_mode(split.float_mode)
        split.body(context, split.environment, range_of(box, 0))
        set_float_mode(own_mode)
    dsl.move_bytes(split.failures + part * size_of(Failure), context, size_of(Failure))
    memory.close(context)


def narrow(box: Loops, part: int, parts: int) -> bool:
    """Cut a box down to one of its parts, by recursive bisection. Returns false if that is empty."""
    while parts > 1:
        cut = range_to_cut(box, parts)
        if not cut:
            return part == 0
        granules = (cut.count - 1) // cut.granule + 1
        taken = max(granules * (parts // 2) // parts, 1)
        takers = min(max((parts * taken + granules // 2) // granules, 1), parts - 1)
        if part < takers:
            cut.count, parts = taken * cut.granule, takers
        else:
            cut.first += taken * cut.granule
            cut.count -= taken * cut.granule
            part, parts = part - takers, parts - takers
    return True


def range_to_cut(box: Loops, parts: int) -> Range:
    """One that would give unequal parts is the last resort."""
    best: Range = NULL
    best_score = -1.0
    for number in range(box.rank):
        each = range_of(box, number)
        granules = (each.count - 1) // each.granule + 1
        if granules > 1:
            is_even = granules >= _MANY_GRANULES or not granules % parts or not parts % granules
            score = float(each.count) * float(each.weight) if is_even else -1.0 / float(granules)
            if score > best_score:
                best, best_score = each, score
    return best
