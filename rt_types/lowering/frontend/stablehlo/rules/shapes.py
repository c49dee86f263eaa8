"""The ops that move elements, at static and dynamic sizes alike."""

from collections.abc import Sequence
from itertools import product

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseIntOrFPElementsAttr, TensorType, i32, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineConstantExpr

from rt_types.dialects.linalg.form import shape_of
from rt_types.layout.algebra.tiling import ceil_div
from rt_types.lowering.frontend.stablehlo.builder import (
    ArrayBuilder,
    Values,
    replaced,
    tensor_type,
)
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op, element_of
from rt_types.lowering.frontend.stablehlo.rules.elementwise import convert
from rt_types.lowering.ir.builder import (
    INDEX,
    Extent,
    array_attribute,
    integer_attribute,
    segment_sizes,
)
from rt_types.lowering.tensor.fusion.builder import Extents


def numbers_in(b: ArrayBuilder, tensor: SSAValue) -> list[Extent]:
    """The integers of a small tensor, in order. JAX joins a shape from scalars, so look for those."""
    shape, op = shape_of(tensor), tensor.owner
    if not isinstance(tensor.type, TensorType):
        number = b.extent(tensor)
        return [number if isinstance(number, int) else b.extent(b.integer(tensor, INDEX))]
    if isinstance(op, Operation):
        if isinstance(value := op.properties.get("value"), DenseIntOrFPElementsAttr):
            return [int(number) for number in value.iter_values()]  # type: ignore[arg-type]
        if op.name == "tensor.splat":
            return numbers_in(b, op.operands[0]) * tensor.type.element_count()
        if op.name == "tensor.reshape":
            return numbers_in(b, op.operands[0])
        if op.name == "tensor.from_elements" or op.properties.get("dim") == integer_attribute(0):
            return [number for operand in op.operands for number in numbers_in(b, operand)]
    return [b.read_index(tensor, index) for index in product(*map(range, shape))]


def result_sizes(b: ArrayBuilder, op: Op, *shape: SSAValue, result: int = 0) -> Extents:
    """The static sizes of a result, and the others from a tensor that has them all."""
    stated = op.result_shape(result)
    if not shape or DYNAMIC_INDEX not in stated:
        return list(stated)
    pairs = zip(stated, numbers_in(b, shape[0]), strict=True)
    return [given if size == DYNAMIC_INDEX else size for size, given in pairs]


def padded(
    b: ArrayBuilder, tensor: SSAValue, value: SSAValue, low: Extents, high: Extents, steps: Extents
) -> SSAValue:
    """Spread the elements by `steps`, and pad both ends. Negative padding cuts elements off."""
    if all(n == 0 for n in (*low, *high)) and all(step == 1 for step in steps):
        return tensor
    sizes, firsts, counts, starts = [], [], [], []
    for size, before, after, step in zip(b.sizes(tensor), low, high, steps, strict=True):
        b.check(b.compare(step, "sgt", 0), "padding between elements cannot be ", step - 1)
        first, cut = (ceil_div(b.greatest(0, 0 - n), step) for n in (before, after))
        spread = size if step == 1 else b.greatest(0, (size - 1) * step + 1)
        sizes.append(before + spread + after)
        firsts.append(first)
        counts.append(size if first == cut == 0 else b.greatest(0, size - first - cut))
        starts.append(before + first * step)
    part = tensor if counts == list(b.sizes(tensor)) else b.sliced(tensor, firsts, counts)
    if part is tensor and all(step == 1 for step in steps) and _are_static([*low, *high]):
        return b.sized(_pad_op(b, tensor, value, low, high, tensor_type(value.type, sizes)), sizes)
    return b.inserted(part, b.filled(value, sizes), starts, steps)


def _are_static(numbers: Extents) -> bool:
    return all(isinstance(number, int) and number >= 0 for number in numbers)


def _pad_op(
    b: ArrayBuilder,
    tensor: SSAValue,
    value: SSAValue,
    low: Extents,
    high: Extents,
    type: TensorType,
) -> SSAValue:
    """It writes no element twice."""
    body = Block(arg_types=[INDEX] * len(low))
    with b.at(body):
        b.op("tensor.yield", [value])
    return b.op(
        "tensor.pad",
        [tensor],
        [type],
        regions=[Region(body)],
        static_low=array_attribute(tuple(low)),
        static_high=array_attribute(tuple(high)),
        operandSegmentSizes=segment_sizes([tensor], (), ()),
    ).results[0]


def reversed_along(b: ArrayBuilder, tensor: SSAValue, axes: Sequence[int]) -> SSAValue:
    sizes = b.sizes(tensor)

    def element(index: Extents) -> SSAValue:
        return b.read(tensor, [sizes[a] - 1 - i if a in axes else i for a, i in enumerate(index)])

    return b.tabulated(element_of(tensor.type), sizes, element) if axes else tensor


def _lists(b: Importer, op: Op, first: int, *names: str) -> list[Extents]:
    """An op's attributes, or the operands that its dynamic form has in their place."""
    given: list[Extents] = [numbers_in(b, operand) for operand in op.operands[first:]]
    return given or [op.integers(name) for name in names]


def _pad(b: Importer, op: Op) -> Values:
    names = "edge_padding_low", "edge_padding_high", "interior_padding"
    low, high, gaps = _lists(b, op, 2, *names)
    return [padded(b, op.operands[0], op.operands[1], low, high, [gap + 1 for gap in gaps])]


def _slice(b: Importer, op: Op) -> Values:
    starts, limits, steps = _lists(b, op, 1, "start_indices", "limit_indices", "strides")
    sizes = []
    for size, start, limit, step in zip(result_sizes(b, op), starts, limits, steps, strict=True):
        b.check(b.compare(step, "sgt", 0), "a slice cannot have a stride of ", step)
        sizes.append(ceil_div(limit - start, step) if size == DYNAMIC_INDEX else size)
    return [b.sliced(op.operands[0], starts, sizes, steps)]


def _broadcast(b: Importer, op: Op) -> Values:
    source, axes = op.operands[0], op.integers("broadcast_dimensions")
    sizes, own = list(result_sizes(b, op, *op.operands[1:])), b.sizes(source)
    if not own:
        return [b.filled(source, sizes)]
    if all(isinstance(size, int) for size in own):
        subscripts = [
            axis if size != 1 or sizes[axis] == 1 else AffineConstantExpr(0)
            for size, axis in zip(own, axes, strict=True)
        ]
        return [b.mapped(op.result_element(), sizes, [(source, subscripts)], lambda x: x)]
    steps = [b.select(b.compare(size, "eq", 1), 0, 1) for size in own]
    for size, axis, step in zip(own, axes, steps, strict=True):
        fits = b.any(b.compare(step, "eq", 0), b.compare(size, "eq", sizes[axis]))
        b.check(fits, "size ", size, " cannot be broadcast to ", sizes[axis])

    def element(index: Extents) -> SSAValue:
        return b.read(source, [index[axis] * step for axis, step in zip(axes, steps, strict=True)])

    return [b.tabulated(op.result_element(), sizes, element)]


def _reshape(b: Importer, op: Op) -> Values:
    return [b.reshaped(op.operands[0], result_sizes(b, op, *op.operands[1:]))]


def _transpose(b: Importer, op: Op) -> Values:
    source, order = op.operands[0], op.integers("permutation")
    sizes, subscripts = [b.sizes(source)[a] for a in order], map(order.index, range(len(order)))
    return [b.mapped(op.result_element(), sizes, [(source, subscripts)], lambda x: x)]


def iota(b: ArrayBuilder, type: Attribute, sizes: Extents, axis: int) -> SSAValue:
    def element() -> SSAValue:
        at = b.value("linalg.index", (), INDEX, dim=integer_attribute(axis))
        is_short = isinstance(size := sizes[axis], int) and size < 2**31
        wide = i32 if is_short or type == i32 else i64
        return convert(b, b.integer(at, wide), wide, type)

    return b.mapped(type, sizes, [], element)


def _iota(b: Importer, op: Op) -> Values:
    sizes = result_sizes(b, op, *op.operands)
    return [iota(b, op.result_element(), sizes, op.value("iota_dimension"))]


def _concatenate(b: Importer, op: Op) -> Values:
    axis = integer_attribute(op.value("dimension"))
    type = tensor_type(op.result_element(), result_sizes(b, op))
    return [b.value("tensor.concat", op.operands, type, dim=axis)]


def _set_size(b: Importer, op: Op) -> Values:
    """What a longer axis gains is unspecified, and is zero here."""
    tensor, axis = op.operands[0], op.value("dimension")
    zeros, (size,) = [0] * len(b.sizes(tensor)), numbers_in(b, op.operands[1])
    high = replaced(zeros, axis, size - b.sizes(tensor)[axis])
    return [padded(b, tensor, b.number(0, op.element(0)), zeros, high, [1] * len(zeros))]


def shape_as_tensor(b: Importer, op: Op) -> Values:
    """jaxlib's expansion of CHLO asks for it, where a size is dynamic."""
    sizes = list(map(b.index, b.sizes(op.operands[0])))
    return [b.value("tensor.from_elements", sizes, TensorType(INDEX, [len(sizes)]))]


RULES: dict[str, Rule] = {
    **dict.fromkeys(("broadcast_in_dim", "dynamic_broadcast_in_dim"), _broadcast),
    **dict.fromkeys(("iota", "dynamic_iota"), _iota),
    **dict.fromkeys(("pad", "dynamic_pad"), _pad),
    **dict.fromkeys(("reshape", "dynamic_reshape"), _reshape),
    **dict.fromkeys(("slice", "real_dynamic_slice"), _slice),
    "concatenate": _concatenate,
    "get_dimension_size": lambda b, op: [
        b.integer(b.sizes(op.operands[0])[op.value("dimension")], i32)
    ],
    "reverse": lambda b, op: [reversed_along(b, op.operands[0], op.integers("dimensions"))],
    "set_dimension_size": _set_size,
    "transpose": _transpose,
}
