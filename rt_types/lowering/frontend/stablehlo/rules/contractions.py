"""Dots and convolutions, as `linalg.generic` with a wide accumulator."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, cast

from jaxlib.mlir.dialects import stablehlo
from xdsl.dialects.builtin import AnyFloat, ComplexType, IntegerType, f32, f64, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr

from rt_types.layout.algebra.tiling import ceil_div
from rt_types.lowering.analysis.contractions import MIN_DEPTH
from rt_types.lowering.frontend.stablehlo.builder import Subscripts, Values
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op, part_of
from rt_types.lowering.frontend.stablehlo.rules.elementwise import convert, converted, split_complex
from rt_types.lowering.frontend.stablehlo.rules.reductions import arithmetic, term_count
from rt_types.lowering.frontend.stablehlo.rules.shapes import numbers_in, padded, reversed_along
from rt_types.lowering.frontend.stablehlo.rules.windows import Window, window_of
from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.tensor.fusion.builder import Extents

_MAX_F32_DEPTH = 1 << 16
"""A deeper product is summed in `f64`, at half the speed."""
_MAX_PHASES = 16
"""Each is compiled as a convolution of its own."""


def _accumulator(types: Sequence[Attribute], is_long: bool) -> Attribute:
    """One that holds the operands and the result."""
    parts = list(map(part_of, types))
    if not any(isinstance(part, AnyFloat) for part in parts):
        return i64 if any(isinstance(t, IntegerType) and t.bitwidth > 32 for t in types) else i32
    real = f64 if is_long or f64 in parts else f32
    return real if parts == list(types) else ComplexType(real)


def _real_factors(b: Importer, left: SSAValue, right: SSAValue, part: int, term: int) -> Values:
    """Each of the two parts of a complex product is a sum of two terms."""
    x, y = split_complex(b, left)[term], split_complex(b, right)[part ^ term]
    return [b.value("arith.negf", [x], x.type) if (part, term) == (0, 1) else x, y]


def _contract(
    b: Importer,
    op: Op,
    factors: Sequence[tuple[SSAValue, Subscripts]],
    sizes: Extents,
    depth: Extents,
) -> SSAValue:
    """The loops over the result's `sizes` come first, and then those over `depth`."""
    types, loops = [op.element(0), op.element(1), op.result_element()], len(sizes) + len(depth)

    def added(total: SSAValue, wide: Attribute, taken: Callable[..., Values]) -> SSAValue:
        """`total` plus the products of what is `taken` from each pair of elements."""

        def body(elements: Values, so_far: Values) -> Values:
            pair = taken(*(convert(b, elements[n], types[n], wide) for n in range(2)))
            return [arithmetic(b, "add", so_far[0], arithmetic(b, "mul", *pair))]

        return b.generic(loops, factors, [total], range(len(sizes)), body)[0]

    def summed_part(wide: Attribute, part: int) -> SSAValue:
        total = b.filled(b.number(0, part_of(wide)), sizes)
        for term in range(2):
            total = added(total, wide, partial(_real_factors, b, part=part, term=term))
        return total

    def summed_in(wide: Attribute) -> Values:
        """The microkernels are real, so a product of complex matrices is four real ones."""
        is_shallow = term_count(depth) < MIN_DEPTH
        if isinstance(wide, ComplexType) and len(sizes) > 1 and not is_shallow:
            parts = [summed_part(wide, part) for part in range(2)]
            total = b.elementwise(wide, parts, lambda *z: b.value("complex.create", z, wide))
        else:
            total = added(b.filled(b.number(0, wide), sizes), wide, lambda *pair: pair)
        return [converted(b, total, wide, types[-1])]

    short, long = _accumulator(types, False), _accumulator(types, True)
    is_long = short != long and b.compare(math.prod(depth), "sgt", _MAX_F32_DEPTH)
    (result,) = b.branches(is_long, lambda: summed_in(long), lambda: summed_in(short))
    return b.sized(result, sizes) if sizes else result


def _by_labels(
    b: Importer, op: Op, labels: Sequence[Sequence[object]], kept: Sequence[object]
) -> Values:
    """As in an einsum, each axis has a label, and those that are not `kept` are summed over."""
    sizes: dict[object, Extent] = {}
    for own, operand in zip(labels, op.operands, strict=True):
        sizes |= zip(own, b.sizes(operand), strict=True)
    loops = list(dict.fromkeys([*kept, *sizes]))
    factors = [(x, list(map(loops.index, own))) for x, own in zip(op.operands, labels, strict=True)]
    lengths = [sizes[label] for label in loops]
    return [_contract(b, op, factors, lengths[: len(kept)], lengths[len(kept) :])]


def _dot_general(b: Importer, op: Op) -> Values:
    dims = stablehlo.DotDimensionNumbers(op.attribute("dot_dimension_numbers"))
    left_shared = [*dims.lhs_batching_dimensions, *dims.lhs_contracting_dimensions]
    right_shared = [*dims.rhs_batching_dimensions, *dims.rhs_contracting_dimensions]
    left_rank, right_rank = (len(b.sizes(operand)) for operand in op.operands)
    shared = dict(zip(right_shared, left_shared, strict=True))
    left = range(left_rank)
    right = [shared.get(axis, left_rank + axis) for axis in range(right_rank)]
    free = [label for label in (*left, *right) if label not in left_shared]
    return _by_labels(b, op, [left, right], [*dims.lhs_batching_dimensions, *free])


def _einsum(b: Importer, op: Op) -> Values:
    inputs, arrow, kept = op.value("einsum_config").replace(" ", "").partition("->")
    labels, ranks = inputs.split(","), [len(b.sizes(operand)) for operand in op.operands]
    is_whole = arrow and len({*kept} & {*"".join(labels)}) == len(kept) == len(op.result_shape())
    if not is_whole or list(map(len, labels)) != ranks or "." in inputs:
        raise op.refuse("its labels do not match its axes", "give each axis one, as in ab,bc->ac")
    return _by_labels(b, op, labels, kept)


def _convolution(b: Importer, op: Op) -> Values:
    image, kernel, *dynamic = op.operands
    dims = stablehlo.ConvDimensionNumbers(op.attribute("dimension_numbers"))
    taps = dims.kernel_spatial_dimensions
    window = window_of(op, [b.sizes(kernel)[axis] for axis in taps], "lhs_dilation", "rhs_dilation")
    window = replace(window, padding=numbers_in(b, dynamic[0])) if dynamic else window
    flips = zip(taps, op.integers("window_reversal"), strict=False)
    kernel = reversed_along(b, kernel, [axis for axis, is_flipped in flips if is_flipped])
    numbers = *op.result_shape(), *b.sizes(image), *b.sizes(kernel)
    has_phases = (
        1 < term_count(window.base_dilations) <= _MAX_PHASES
        and all(step == 1 for step in (*window.strides, *window.dilations))
        and all(isinstance(number, int) and number > 0 for number in numbers)
        and not dynamic
    )
    return [(_by_phases if has_phases else _convolved)(b, op, dims, image, kernel, window)]


def _spread(numbers: Extents, axes: Sequence[int], others: Extents) -> Extents:
    """`others`, with `numbers` on these axes."""
    return [numbers[axes.index(a)] if a in axes else other for a, other in enumerate(others)]


def _by_phases(
    b: Importer, op: Op, dims: Any, image: SSAValue, kernel: SSAValue, window: Window
) -> SSAValue:
    """A transposed convolution, without multiplying the zeros between the pixels.

    The outputs that are one dilation apart meet pixels under the same taps, and so are a plain
    convolution with only those.
    """
    taps, places = dims.kernel_spatial_dimensions, dims.output_spatial_dimensions
    steps, shape = cast(Sequence[int], window.base_dilations), op.result_shape()
    zeros, ones, units = [0] * len(shape), [1] * len(shape), [1] * len(steps)
    result = b.filled(b.number(0, op.result_element()), shape)
    for phases in product(*map(range, steps)):
        firsts, sizes, counts, padding = [], [], [], list[Extent]()
        for n, (phase, step) in enumerate(zip(phases, steps, strict=True)):
            firsts.append((window.low[n] - phase) % step)
            sizes.append(ceil_div(window.sizes[n] - firsts[n], step))
            counts.append(ceil_div(shape[places[n]] - phase, step))
            low = (window.low[n] - phase) // step
            pixels = b.sizes(image)[dims.input_spatial_dimensions[n]]
            padding += low, counts[n] + sizes[n] - 1 - pixels - low
        if 0 not in (*sizes, *counts):
            lists = zip((firsts, sizes, steps), (zeros, b.sizes(kernel), ones), strict=True)
            some = b.sliced(kernel, *(_spread(numbers, taps, rest) for numbers, rest in lists))
            part = _convolved(b, op, dims, image, some, Window(sizes, units, units, units, padding))
            result = b.inserted(
                part, result, _spread(phases, places, zeros), _spread(steps, places, ones)
            )
    return result


def _convolved(
    b: Importer, op: Op, dims: Any, image: SSAValue, kernel: SSAValue, window: Window
) -> SSAValue:
    """The groups are one more loop. The result has it as an axis, just before the features."""
    spatial, taps = dims.input_spatial_dimensions, dims.kernel_spatial_dimensions
    weights, rank = b.sizes(kernel), len(spatial) + 2
    lists = (window.low, 0), (window.high, 0), (window.base_dilations, 1)
    edges = (_spread(numbers, spatial, [other] * rank) for numbers, other in lists)
    image = padded(b, image, b.number(0, op.element(0)), *edges)

    feature_groups, batch_groups = op.value("feature_group_count"), op.value("batch_group_count")
    groups, pixels = feature_groups * batch_groups, b.sizes(image)
    channels = weights[dims.kernel_input_feature_dimension]
    filters = weights[dims.kernel_output_feature_dimension] // groups
    batch = pixels[dims.input_batch_dimension] // batch_groups
    b.check_sizes(
        "the feature axis", [pixels[dims.input_feature_dimension]], [channels * feature_groups]
    )
    feature_axis, group_axes = int(dims.output_feature_dimension), [groups] * (groups > 1)

    def loop_of(axis: int) -> int:
        return axis + len(group_axes) * (axis >= feature_axis)

    def grouped(loop: int, count: int, size: Extent) -> AffineExpr:
        if count == 1:
            return AffineDimExpr(loop)
        if not isinstance(size, int):
            raise op.refuse("its groups have a symbolic size", "export it with a static one")
        return AffineDimExpr(feature_axis) * size + AffineDimExpr(loop)

    first_tap = rank + len(group_axes)
    channel = first_tap + len(spatial)
    sizes = {dims.output_batch_dimension: batch, feature_axis: filters}
    left = {
        dims.input_batch_dimension: grouped(
            loop_of(dims.output_batch_dimension), batch_groups, batch
        ),
        dims.input_feature_dimension: grouped(channel, feature_groups, channels),
    }
    right: dict[int, int | AffineExpr] = {
        dims.kernel_input_feature_dimension: channel,
        dims.kernel_output_feature_dimension: grouped(loop_of(feature_axis), groups, filters),
    }
    for n, axis in enumerate(dims.output_spatial_dimensions):
        sizes[axis] = window.count(b, n, pixels[spatial[n]])
        left[spatial[n]] = window.subscript(n, loop_of(axis), first_tap + n)
        right[taps[n]] = first_tap + n
    shape = [sizes[axis] for axis in range(rank)]
    factors = [(x, [own[a] for a in range(rank)]) for x, own in ((image, left), (kernel, right))]
    split = [*shape[:feature_axis], *group_axes, *shape[feature_axis:]]
    result = _contract(b, op, factors, split, [*window.sizes, channels])
    shape[feature_axis] *= groups
    return b.reshaped(result, shape) if group_axes else result


RULES: dict[str, Rule] = {
    "convolution": _convolution,
    "dot_general": _dot_general,
    "dynamic_conv": _convolution,
    "einsum": _einsum,
}
