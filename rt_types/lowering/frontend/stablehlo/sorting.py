"""`sort`, as a bottom-up merge sort, which is stable."""

from collections.abc import Callable

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from rt_types.layout.algebra.tiling import ceil_div
from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Values, replaced
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op, element_of
from rt_types.lowering.ir.builder import INDEX, Extent
from rt_types.lowering.tensor.fusion.builder import Extents


def _ceil_log2(b: ArrayBuilder, size: Extent) -> Extent:
    if isinstance(below := b.greatest(0, size - 1), int):
        return below.bit_length()
    return 64 - b.extent(b.integer(b.value("math.ctlz", [b.integer(below)], i64), INDEX))


def sorted_along(
    b: ArrayBuilder, tensors: Values, axis: int, precedes: Callable[[Values], SSAValue]
) -> Values:
    """`precedes` takes two elements of the first tensor, then two of the second, and so on."""
    sizes = b.sizes(tensors[0])
    for tensor in tensors[1:]:
        b.check_sizes("an axis of an operand", b.sizes(tensor), sizes)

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
    return sorted_along(b, op.operands, axis, lambda pairs: b.region(op.blocks[0], pairs)[0])


RULES: dict[str, Rule] = {"sort": _sort}
