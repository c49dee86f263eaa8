"""Fusing the outer loops of successive nests, so that a softmax or a norm works in the cache.

The rows are cut into blocks, and each block goes through all the nests in turn. The nests keep
their bodies and get new bounds, so each is still optimised on its own. If the alias checks fail,
there is one block. A temporary that only these nests use shrinks to the rows of one block.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from math import inf, prod
from typing import cast

from xdsl.dialects.builtin import MemRefType, NoneAttr
from xdsl.ir import Block, Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.lowering.ir import closures, traits
from rt_types.lowering.ir.affine import extreme
from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.ir.editing import erase, ops_in, rebuilt
from rt_types.lowering.ir.symbols import COUNTED
from rt_types.lowering.loops import threads
from rt_types.lowering.loops.builder import LoopBuilder
from rt_types.lowering.loops.contraction import find_contraction
from rt_types.lowering.loops.independence import Footprint
from rt_types.lowering.loops.nest import Nest, constant_of, index_of, read_nest
from rt_types.lowering.loops.parallel_loops import run_on_threads
from rt_types.lowering.loops.tiling import bounds_of, estimated_stride, has_dynamic_order
from rt_types.types.layouts import placement_of

_BLOCK_ELEMENTS = 8192
_MIN_ROWS = 4
"""Ordered sums interleave this many rows."""
_MAX_NESTS = 16
_FREEING = ("memref.dealloc", "rt.release")
_HOISTABLE = "memref.alloc memref.alloca memref.cast memref.dim memref.get_global rt.borrow".split()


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


def _groups(b: LoopBuilder, nests: Sequence[Nest]) -> Iterator[Sequence[Nest]]:
    start = 0
    while start < len(nests):
        end, limit = start + 1, min(start + _MAX_NESTS, len(nests))
        while end < limit and _can_fuse(b, nests[start : end + 1]):
            end += 1
        while _raises_peak(nests[start:end]):
            end -= 1
        yield nests[start:end]
        start = end


def _can_fuse(b: LoopBuilder, group: Sequence[Nest]) -> bool:
    """What stands between the nests must move before the first, or after the last."""
    footprint = _footprint(group)

    def is_movable(op: Operation) -> bool:
        if op.name == "rt.check":
            return footprint.is_private
        return op.name in (*_HOISTABLE, *_FREEING) or (traits.is_pure(op) and not op.regions)

    is_legal = footprint.depth > 0 and (footprint.is_private or not b.checked)
    return is_legal and all(map(is_movable, _between(group)))


def _raises_peak(group: Sequence[Nest]) -> bool:
    """Whether it would allocate ahead of a free, and more than its temporaries give back."""
    footprint = _footprint(group)
    temporaries = _temporaries(group, footprint)
    large = {a.memref for nest in group for a in nest.accesses if len(a.loops) > footprint.depth}
    has_freed, early = False, []
    for op in _between(group):
        if op.name in _FREEING:
            has_freed |= op.operands[0] in large and op.operands[0] not in temporaries
        elif op.name == "memref.alloc" and has_freed and op.results[0] not in temporaries:
            early.append(op.results[0])
    return sum(map(_size, early)) > sum(map(_size, temporaries))


def _size(buffer: SSAValue) -> float:
    type = reading.type_of(buffer, MemRefType)
    return type.element_count() if type.has_static_shape() else inf


def _temporaries(group: Sequence[Nest], footprint: Footprint) -> list[SSAValue]:
    """The static, row-major buffers of tensors that only the group uses."""
    if any(constant_of(loop.operands[1]) is None for nest in group for loop in nest.loops):
        return []
    inside = {op for nest in group for access in nest.accesses for op in access.ops}
    return [
        memref
        for memref in footprint.written
        if isinstance(owner := memref.owner, Operation)
        and COUNTED in owner.attributes
        and owner.parent is group[0].loops[0].parent
        and not owner.operands
        and isinstance(reading.type_of(memref, MemRefType).layout, NoneAttr)
        and all(use.operation in inside or use.operation.name in _FREEING for use in memref.uses)
    ]


def _shrink(
    b: LoopBuilder, buffer: SSAValue, rows: Mapping[int, tuple[Extent, Extent]]
) -> SSAValue:
    """Allocate one block of it at the cursor. `rows` has the start and the size on some axes."""
    type, old = reading.type_of(buffer, MemRefType), cast(Operation, buffer.owner)
    shape = list(type.get_shape())
    for axis, (_, size) in rows.items():
        shape[axis] = min(shape[axis], cast(int, size))
    (new,) = rebuilt(b, old, (), [MemRefType(type.element_type, shape)]).results
    for op in [use.operation for use in buffer.uses]:
        if op.name in _FREEING:
            erase(op)
            continue
        _, *index = index_of(op)
        with b.at(cast(Block, op.parent), op):
            for axis, (start, _) in rows.items():
                index[axis] = b.index(b.extent(index[axis]) - start)
        op.operands = [*op.operands[: -len(index) - 1], new, *index]
    erase(old)
    return new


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
        b.move_before(after if op.name in _FREEING else first)
        b.take(op)
    b.move_before(first)
    b.move_to(b.block, last.next_op)
    counts = [[bounds_of(b, loop)[1] for loop in nest.loops] for nest in group]
    totals = [extreme(b, "max", dict.fromkeys([1, *(n[d] for n in counts)])) for d in range(depth)]
    row: Extent = extreme(b, "max", [1, prod(max(counts, key=len)[depth:], start=1)])
    is_safe = footprint.emit_checks(b)
    temporaries = _temporaries(group, footprint) if is_safe is True else []
    least = _MIN_ROWS if any(nest.reductions == {depth} for nest in group) or not temporaries else 1
    height = (_BLOCK_ELEMENTS // least // row + 1) * least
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
        rows = [(i * step, step) for i, step in zip(starts, steps, strict=True)]
        blocks = [
            _shrink(b, buffer, {axis: rows[n] for axis, n in footprint.row_axes(buffer).items()})
            for buffer in temporaries
        ]
        for nest, highs in zip(group, counts, strict=True):
            for loop, high, (start, step) in zip(nest.loops, highs, rows, strict=False):
                bounds = start, extreme(b, "min", (start + step, high))
                loop.operands = [*map(b.index, bounds), *loop.operands[2:]]
            b.take(nest.loops[0])
        for block in blocks:
            b.op("rt.release", [block])
    if may_use_threads and threads.may_split(b, work):
        run_on_threads(b, loops, work)
    return loops[0]
