"""`sort`, as a bottom-up merge sort, or as an insertion sort of the first few. Both are stable."""

from collections.abc import Callable
from typing import TypeAlias

from xdsl.dialects.builtin import i1, i64
from xdsl.ir import SSAValue

from rt_types.layout.algebra.tiling import ceil_div
from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Values, replaced
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op, element_of
from rt_types.lowering.ir.builder import INDEX, Extent
from rt_types.lowering.tensor.fusion.builder import Extents

_Order: TypeAlias = Callable[[Values], SSAValue]
"""It takes two elements of the first tensor, then two of the second, and so on."""

_MAX_INSERTED = 128
"""Up to this many, even input in the worst order takes about as long as a whole sort."""


def _ceil_log2(b: ArrayBuilder, size: Extent) -> Extent:
    if isinstance(below := b.greatest(0, size - 1), int):
        return below.bit_length()
    return 64 - b.extent(b.integer(b.value("math.ctlz", [b.integer(below)], i64), INDEX))


def sorted_along(
    b: ArrayBuilder, tensors: Values, axis: int, precedes: _Order, count: Extent
) -> Values:
    """The first `count` elements of each line, in order."""
    sizes = b.sizes(tensors[0])
    for tensor in tensors[1:]:
        b.check_sizes("an axis of an operand", b.sizes(tensor), sizes)
    if isinstance(count, int) and 0 < count <= _MAX_INSERTED and count != sizes[axis]:
        b.check(b.compare(count, "ule", sizes[axis]), "cannot take ", count, " of ", sizes[axis])
        return _insertion_sorted(b, tensors, axis, precedes, count)
    ordered = _merge_sorted(b, tensors, axis, precedes)
    if count == sizes[axis]:
        return ordered
    return [b.sliced(x, [0] * len(sizes), replaced(sizes, axis, count)) for x in ordered]


def _insertion_sorted(
    b: ArrayBuilder, tensors: Values, axis: int, precedes: _Order, count: int
) -> Values:
    """Most elements of a long line are only compared with the last of those that are kept."""
    sizes, width = b.sizes(tensors[0]), len(tensors)

    def read(sources: Values, index: Extents, position: Extent) -> Values:
        return [b.read(source, replaced(index, axis, position)) for source in sources]

    def write(elements: Values, kept: Values, index: Extents, position: Extent) -> Values:
        at = replaced(index, axis, position)
        return [b.write(*pair, at) for pair in zip(elements, kept, strict=True)]

    def is_before(new: Values, old: Values) -> SSAValue:
        return precedes([x for pair in zip(new, old, strict=True) for x in pair])

    def insert(new: Values, kept: Values, index: Extents, last: Extent) -> Values:
        """From the place of `new` on, each element moves up by one, into `last` at most."""

        def step(carried: Values, position: Extents) -> Values:
            has_begun, held, so_far = carried[0], carried[1 : width + 1], carried[width + 1 :]
            old = read(so_far, index, position[0])
            moves = b.truth(b.any(has_begun, is_before(new, old)))
            staying, moving = (
                [b.choose(moves, *pair) for pair in zip(*sides, strict=True)]
                for sides in ((held, old), (old, held))
            )
            return [moves, *moving, *write(staying, so_far, index, position[0])]

        _, *rest = b.for_each([last], [b.constant(0, i1), *new, *kept], step)
        return write(rest[:width], rest[width:], index, last)

    def line(results: Values, index: Extents) -> Values:
        def step(kept: Values, position: Extents) -> Values:
            new, last = read(tensors, index, position[0]), b.least(position[0], count - 1)
            is_kept = b.branches(
                b.compare(position[0], "slt", count),
                lambda: [b.truth(True)],
                lambda: [is_before(new, read(kept, index, count - 1))],
            )
            return b.branches(is_kept[0], lambda: insert(new, kept, index, last), lambda: kept)

        return b.for_each([sizes[axis]], results, step)

    wanted = replaced(sizes, axis, count)
    blanks = [b.blank(element_of(tensor.type), wanted) for tensor in tensors]
    return [b.sized(x, wanted) for x in b.for_each(replaced(sizes, axis, 1), blanks, line)]


def _merge_sorted(b: ArrayBuilder, tensors: Values, axis: int, precedes: _Order) -> Values:
    sizes = b.sizes(tensors[0])

    def merge(sources: Values, targets: Values, index: Extents, width: Extent) -> Values:
        """One pair of runs, whose number is on `axis` of `index`."""
        start = index[axis] * width * 2
        middle, end = (b.least(start + width * n, sizes[axis]) for n in (1, 2))

        def step(carried: Values, position: Extents) -> Values:
            left, right = b.extents(carried[:2])
            places = [replaced(index, axis, b.least(i, end - 1)) for i in (right, left)]
            pairs = [[b.read(source, place) for place in places] for source in sources]
            wins = b.any(
                b.compare(left, "sge", middle), precedes([x for pair in pairs for x in pair])
            )
            is_right = b.all(b.compare(right, "slt", end), wins)
            taken, at = b.select(is_right, 1, 0), replaced(index, axis, start + position[0])
            chosen = [b.choose(is_right, *pair) for pair in pairs]
            written = [b.write(*pair, at) for pair in zip(chosen, carried[2:], strict=True)]
            return [b.index(left + 1 - taken), b.index(right + taken), *written]

        return b.for_each([end - start], [b.index(start), b.index(middle), *targets], step)[2:]

    def double_runs(sources: Values, level: Extents) -> Values:
        width = b.arithmetic("arith.shli", 1, level[0])
        counts = replaced(sizes, axis, ceil_div(sizes[axis], width * 2))
        blanks = [b.blank(element_of(tensor.type), sizes) for tensor in tensors]
        merged = b.for_each(counts, blanks, lambda targets, at: merge(sources, targets, at, width))
        return [b.retyped(new, old.type) for new, old in zip(merged, sources, strict=True)]

    results = b.for_each([_ceil_log2(b, sizes[axis])], tensors, double_runs)
    return [b.sized(result, sizes) for result in results]


def _sort(b: Importer, op: Op) -> Values:
    axis = op.value("dimension")
    axis = (-1 if axis is None else axis) % len(b.sizes(op.operands[0]))
    sizes = b.sizes(op.operands[0])
    count = _used_length(op, axis) or sizes[axis]
    ordered = sorted_along(b, op.operands, axis, lambda xs: b.region(op.blocks[0], xs)[0], count)
    if count == sizes[axis]:
        return ordered

    def extended(tensor: SSAValue) -> SSAValue:
        """A view with the stated shape, through which the slices read."""

        def element(index: Extents) -> SSAValue:
            position = b.arithmetic("arith.minui", index[axis], count - 1)
            return b.read(tensor, replaced(index, axis, position))

        return b.tabulated(element_of(tensor.type), sizes, element)

    return list(map(extended, ordered))


def _used_length(op: Op, axis: int) -> int | None:
    """Where only slices use the results, as in a `top_k`, the end of the last on `axis`."""
    users = [use.owner.operation for result in op.original.results for use in result.uses]
    if not users or any(user.name != "stablehlo.slice" for user in users):
        return None
    return max(int(user.attributes["limit_indices"][axis]) for user in users)


RULES: dict[str, Rule] = {"sort": _sort}
