"""The ops on sliding windows."""

from dataclasses import dataclass

from jaxlib.mlir import ir
from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr

from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Subscripts, Values, replaced
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op
from rt_types.lowering.frontend.stablehlo.rules.reductions import Reducer, reducer_of, term_count
from rt_types.lowering.frontend.stablehlo.rules.shapes import numbers_in, padded
from rt_types.lowering.ir.builder import Condition, Extent
from rt_types.lowering.tensor.fusion.builder import Extents


@dataclass(frozen=True)
class Window:
    """Each field has a number for each axis."""

    sizes: Extents
    strides: Extents
    base_dilations: Extents
    dilations: Extents
    padding: Extents
    """Two numbers for each axis."""

    @property
    def low(self) -> Extents:
        return self.padding[::2]

    @property
    def high(self) -> Extents:
        return self.padding[1::2]

    def count(self, b: ArrayBuilder, axis: int, size: Extent) -> Extent:
        """How many windows fit an axis that is already padded."""
        span = b.greatest(0, (self.sizes[axis] - 1) * self.dilations[axis] + 1)
        fits = b.all(b.compare(size, "sge", span), b.compare(size, "sgt", 0))
        return b.select(fits, b.greatest(0, size - span) // self.strides[axis] + 1, 0)

    def subscript(self, axis: int, outer: int, inner: int | None) -> AffineExpr:
        """From the loop over the windows, and that within one if there is such a loop."""
        stride, dilation = self.strides[axis], self.dilations[axis]
        assert isinstance(stride, int) and isinstance(dilation, int)
        start = AffineDimExpr(outer) * stride
        return start if inner is None else start + AffineDimExpr(inner) * dilation


def window_of(
    op: Op, sizes: Extents, base: str = "base_dilations", own: str = "window_dilations"
) -> Window:
    ones = [1] * len(sizes)
    strides, spread, dilations = (op.integers(n, ones) for n in ("window_strides", base, own))
    return Window(sizes, strides, spread, dilations, op.integers("padding", [0] * 2 * len(sizes)))


def _reduce_window(b: Importer, op: Op) -> Values:
    return _windowed(b, op, window_of(op, op.integers("window_dimensions")), op.blocks[0])


def dynamic_reduce_window(b: Importer, op: Op, block: ir.Block) -> Values:
    """Its last five operands describe the window."""
    window = Window(*(numbers_in(b, operand) for operand in op.operands[-5:]))
    if not all(isinstance(n, int) and n > 0 for n in (*window.strides, *window.dilations)):
        raise op.refuse("its strides or dilations are symbolic", "export it with static ones")
    return _windowed(b, op, window, block)


def _windowed(b: Importer, op: Op, window: Window, block: ir.Block) -> Values:
    reducer = reducer_of(b, block, term_count(window.sizes))
    sizes = b.sizes(op.operands[0])
    moving = [axis for axis, size in enumerate(window.sizes) if size != 1]
    others = [n for i, n in enumerate(window.padding) if i // 2 not in moving]
    steps = (*window.strides, *window.base_dilations, *window.dilations)
    if len(moving) != 1 or any(n != 0 for n in others) or any(n != 1 for n in steps):
        return _each_window(b, op, window, reducer)
    # JAX writes a cumulative sum so, and window by window it would take quadratic time.
    (axis,) = moving
    is_backward = window.low[axis] == 0
    wide, narrow = (window.high, window.low) if is_backward else (window.low, window.high)
    is_scan = b.all(
        b.compare(window.sizes[axis], "eq", sizes[axis]),
        b.compare(wide[axis] + 1, "eq", sizes[axis]),
        b.compare(narrow[axis], "eq", 0),
    )
    return b.branches(
        is_scan,
        lambda: _scan(b, op, reducer, axis, is_backward),
        lambda: _each_window(b, op, window, reducer),
    )


def _each_window(b: Importer, op: Op, window: Window, reducer: Reducer) -> Values:
    count, rank = len(reducer.types), len(window.sizes)
    tensors = [
        padded(b, tensor, value, window.low, window.high, window.base_dilations)
        for tensor, value in zip(op.operands[:count], op.operands[count:], strict=False)
    ]
    sizes = [window.count(b, axis, size) for axis, size in enumerate(b.sizes(tensors[0]))]
    moving = [axis for axis, size in enumerate(window.sizes) if size != 1]
    inner = {axis: loop for loop, axis in enumerate(moving, rank)}
    subscripts = [window.subscript(axis, axis, inner.get(axis)) for axis in range(rank)]
    inputs: list[tuple[SSAValue, Subscripts]] = [(tensor, subscripts) for tensor in tensors]
    if moving:  # This operand only gives the inner loops their lengths.
        inputs.append((b.blank(i1, [window.sizes[axis] for axis in moving]), inner.values()))
    return reducer.reduce(op, rank + len(moving), inputs, sizes, range(rank))


def _scan(b: Importer, op: Op, reducer: Reducer, axis: int, is_backward: bool) -> Values:
    count = len(reducer.types)
    tensors, sizes = op.operands[:count], b.sizes(op.operands[0])
    for tensor in tensors[1:]:
        b.check_sizes("an axis of an operand", b.sizes(tensor), sizes)
    initial = reducer.widened(op, op.operands[count : 2 * count], count)

    def line(results: Values, index: Extents) -> Values:
        def step(carried: Values, position: Extents) -> Values:
            at = replaced(
                index, axis, sizes[axis] - 1 - position[0] if is_backward else position[0]
            )
            so_far, terms = carried[count:], reducer.widened(op, [b.read(x, at) for x in tensors])
            totals = reducer.combine(*((terms, so_far) if is_backward else (so_far, terms)))
            pairs = zip(reducer.narrowed(op, totals), carried, strict=False)
            return [*(b.write(total, result, at) for total, result in pairs), *totals]

        return b.for_each([sizes[axis]], [*results, *initial], step)[:count]

    blanks = [b.blank(op.result_element(n), sizes) for n in range(count)]
    return b.for_each(replaced(sizes, axis, 1), blanks, line)


def _select_and_scatter(b: Importer, op: Op) -> Values:
    operand, source, initial = op.operands
    sizes, (select, scatter) = b.sizes(operand), op.blocks
    window = window_of(op, op.integers("window_dimensions", [1] * len(sizes)))
    reducer, is_padded = reducer_of(b, scatter, 1), any(n != 0 for n in window.padding)
    ends = zip(sizes, window.low, window.high, strict=True)
    wanted = [window.count(b, axis, sum(parts)) for axis, parts in enumerate(ends)]
    b.check_sizes("an axis of the source", b.sizes(source), wanted)

    def choose(at: Extents, best: Values) -> Values:
        """`best` is whether an element is chosen, its value, and its index."""
        is_inside: Condition = not is_padded or b.all(*map(b.compare, at, ["ult"] * len(at), sizes))

        def compete() -> Values:
            value = b.read(operand, at)
            stays = b.all(best[0], b.region(select, [best[1], value])[0])
            pairs = zip(best, [b.truth(True), value, *map(b.index, at)], strict=True)
            return [b.choose(stays, old, new) for old, new in pairs]

        return b.branches(is_inside, compete, lambda: best)

    def step(so_far: Values, index: Extents) -> Values:
        starts = [i * n - low for i, n, low in zip(index, window.strides, window.low, strict=True)]
        nothing = [b.truth(False), b.number(0, op.element(0)), *(b.index(0) for _ in sizes)]
        is_chosen, _, *place = b.for_each(
            window.sizes,
            nothing,
            lambda best, at: choose([*map(sum, zip(starts, at, strict=True))], best),
        )

        def update() -> Values:
            at, terms = b.extents(place), reducer.widened(op, [b.read(source, index)], 1)
            return [b.write(reducer.combine([b.read(so_far[0], at)], terms)[0], so_far[0], at)]

        return b.branches(not is_padded or is_chosen, update, lambda: so_far)

    result: SSAValue = b.filled(reducer.widened(op, [initial], 2)[0], sizes)
    return reducer.narrowed(op, b.for_each(wanted, [result], step))


RULES: dict[str, Rule] = {
    "reduce_window": _reduce_window,
    "select_and_scatter": _select_and_scatter,
}
