"""Fusing the outer loops of successive nests, so that a softmax or a norm works in the cache.

The rows are cut into blocks, and each block goes through all the nests in turn. The nests keep
their bodies and get new bounds, so each is still optimised on its own. If the alias checks fail,
there is one block.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from math import prod

from xdsl.ir import Block, Operation

from rt_types.lowering.ir import closures, traits
from rt_types.lowering.ir.affine import extreme
from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.loops import threads
from rt_types.lowering.loops.builder import LoopBuilder
from rt_types.lowering.loops.contraction import find_contraction
from rt_types.lowering.loops.independence import Footprint
from rt_types.lowering.loops.nest import Nest, constant_of, read_nest
from rt_types.lowering.loops.parallel_loops import run_on_threads
from rt_types.lowering.loops.tiling import bounds_of, estimated_stride, has_dynamic_order
from rt_types.types.layouts import placement_of

_BLOCK_ELEMENTS = 8192
_MIN_ROWS = 4
"""Ordered sums interleave this many rows."""
_MAX_NESTS = 16
_FREEING = ("memref.dealloc", "rt.release")
_HOISTABLE = ("memref.alloc", "memref.cast", "memref.dim", "memref.get_global", "rt.borrow")


def fuse_rows(b: LoopBuilder, block: Block, may_use_threads: bool) -> list[Operation]:
    """Gives the new outermost loops."""
    roots = [op for op in block.ops if op.name == "scf.for"]
    if len(roots) < 2:
        return []
    nests = [nest for nest in map(read_nest, roots) if nest and _may_join(nest)]
    if not any(nest.reductions for nest in nests):
        return []
    groups = list(filter(_is_worthwhile, _groups(b, nests)))
    return [_fuse(b, group, may_use_threads) for group in groups]


def _may_join(nest: Nest) -> bool:
    return (
        all(constant_of(loop.operands[0]) == 0 for loop in nest.loops)
        and not any(placement_of(a.type) or has_dynamic_order(a.type) for a in nest.accesses)
        and not nest.is_carried
        and not find_contraction(nest)
    )


def _footprint(group: Sequence[Nest]) -> Footprint:
    return Footprint([nest.loops for nest in group])


def _between(group: Sequence[Nest]) -> Iterator[Operation]:
    roots, op = {nest.loops[0] for nest in group}, group[0].loops[0]
    while op is not group[-1].loops[0]:
        if op not in roots:
            yield op
        assert op.next_op is not None
        op = op.next_op


def _groups(b: LoopBuilder, nests: Sequence[Nest]) -> Iterator[list[Nest]]:
    group = [nests[0]]
    for nest in nests[1:]:
        if len(group) == _MAX_NESTS or not _can_fuse(b, [*group, nest]):
            yield group
            group = []
        group.append(nest)
    yield group


def _can_fuse(b: LoopBuilder, group: Sequence[Nest]) -> bool:
    """What stands between the nests must move before the first, or after the last."""
    footprint, has_freed = _footprint(group), False
    if not footprint.depth or (b.checked and not footprint.is_private):
        return False
    large = {a.memref for nest in group for a in nest.accesses if len(a.loops) > footprint.depth}
    for op in _between(group):
        is_hoistable = op.name in _HOISTABLE or (traits.is_pure(op) and not op.regions)
        is_movable = footprint.is_private if op.name == "rt.check" else is_hoistable
        raises_peak = op.name == "memref.alloc" and has_freed
        if op.name in _FREEING:
            has_freed |= op.operands[0] in large
        elif raises_peak or not is_movable:
            return False
    return True


def _is_worthwhile(group: Sequence[Nest]) -> bool:
    """Whether several nests pass over the same contiguous rows, and one of them reduces them."""
    depth = _footprint(group).depth
    deep = [nest for nest in group if len(nest.loops) > depth]
    if not depth or len(deep) < 2 or not any(nest.reductions for nest in deep):
        return False
    return prod(deep[0].estimated_counts) > 2 * _BLOCK_ELEMENTS and all(
        estimated_stride(access, outer) > estimated_stride(access, inner)
        for nest in deep
        for access in nest.accesses
        for outer in access.loops
        for inner in access.loops
        if outer < depth <= inner
    )


def _fuse(b: LoopBuilder, group: Sequence[Nest], may_use_threads: bool) -> Operation:
    footprint, first, last = _footprint(group), group[0].loops[0], group[-1].loops[0]
    depth, after = footprint.depth, last.next_op
    assert after is not None
    for op in list(_between(group)):
        op.detach()
        b.move_before(after if op.name in _FREEING else first)
        b.insert(op)
    b.move_before(first)
    b.move_to(b.block, last.next_op)
    counts = [[bounds_of(b, loop)[1] for loop in nest.loops] for nest in group]
    totals = [extreme(b, "max", dict.fromkeys([1, *(n[d] for n in counts)])) for d in range(depth)]
    row: Extent = extreme(b, "max", [1, prod(max(counts, key=len)[depth:], start=1)])
    height = (_BLOCK_ELEMENTS // _MIN_ROWS // row + 1) * _MIN_ROWS
    is_safe = footprint.emit_checks(b)
    steps = [
        b.select(is_safe, *pair) for pair in zip([*[1] * (depth - 1), height], totals, strict=True)
    ]
    block_counts = [(total - 1) // step + 1 for total, step in zip(totals, steps, strict=True)]
    cost = sum(traits.cost_of(op) for nest in group for top in nest.body for op in ops_in(top))
    work = closures.product(b, [cost, row, *totals])
    loops = []
    with ExitStack() as outer:
        starts = []
        for count in block_counts:
            starts.append(outer.enter_context(b.loop(count)))
            loops.append(b.block.parent_op() or first)
        starts_and_ends = [
            (i * step, (i + 1) * step) for i, step in zip(starts, steps, strict=True)
        ]
        for nest, highs in zip(group, counts, strict=True):
            for loop, high, (start, end) in zip(nest.loops, highs, starts_and_ends, strict=False):
                bounds = start, extreme(b, "min", (end, high))
                loop.operands = [*map(b.index, bounds), *loop.operands[2:]]
            nest.loops[0].detach()
            b.insert(nest.loops[0])
    if may_use_threads and threads.may_split(b, work):
        run_on_threads(b, loops, work)
    return loops[0]
