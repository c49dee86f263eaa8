"""The rules for `vector` ops on values: shapes, positions, maps, masks and kinds."""

import math
from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, AnyFloat, IndexType, IntegerType, VectorType, i1
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check
from rt_types.dialects.common.elementwise import element_type
from rt_types.dialects.common.rules import expect, expect_parent
from rt_types.dialects.vector.attributes import (
    FLOAT_KINDS,
    INTEGER_KINDS,
    Extent,
    axes,
    bits,
    extents,
    kind,
    outer_product,
    permutation_map,
    punctuation,
    shuffled,
    transfer_mask,
    vector_of,
    vector_or_scalar,
)

POISON_INDEX = -1


def _vector(value: SSAValue) -> VectorType:
    if not isinstance(value.type, VectorType):
        raise VerifyException(f"expected a vector, got {value.type}")
    return value.type


def _fixed(value: SSAValue) -> VectorType:
    vector = _vector(value)
    if any(vector.get_scalable_dims()):
        raise VerifyException(f"it needs a vector of fixed length, not {vector}")
    return vector


def _expect_result(op: Operation, shape: Sequence[Extent]) -> None:
    """The result has this shape, and the elements of the first operand."""
    expect("the result", op.result_types[0], vector_of(element_type(op.operand_types[0]), shape))


def _expect_rank(vector: VectorType, *ranks: int) -> None:
    if vector.get_num_dims() not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise VerifyException(f"it needs a vector of rank {wanted}, not {vector}")


def _check_create_mask(op: Operation) -> None:
    expect("the number of sizes", len(op.operands), len(extents(op.result_types[0])) or 1)


def _check_constant_mask(op: Operation) -> None:
    sizes = reading.integers(op, "mask_dim_sizes")
    shape = extents(op.result_types[0]) or [Extent(1)]
    expect("the number of sizes", len(sizes), len(shape))
    for size, extent in zip(sizes, shape, strict=True):
        if not 0 <= size <= extent.size or (extent.scalable and 0 < size < extent.size):
            raise VerifyException(f"the sizes {list(sizes)} do not fit {op.result_types[0]}")
    if any(sizes) and not all(sizes):
        raise VerifyException(f"if one size is 0, all must be; got {list(sizes)}")


def _check_elements(op: Operation) -> None:
    is_packing = op.name == "vector.from_elements"
    [whole], parts = (op.results, op.operands) if is_packing else (op.operands, op.results)
    vector = _fixed(whole) if is_packing else _vector(whole)
    expect("the number of elements", len(parts), vector.element_count())
    for part in parts:
        expect("each element", part.type, vector.element_type)


def _check_broadcast(op: Operation) -> None:
    source, result = op.operand_types[0], _vector(op.results[0])
    expect("the element type", result.element_type, element_type(source))
    before, after = extents(source), extents(result)
    pairs = zip(reversed(before), reversed(after), strict=False)
    is_tensor = not isinstance(source, VectorType) and source != result.element_type
    if is_tensor or len(before) > len(after) or any(a not in (b, Extent(1)) for a, b in pairs):
        raise VerifyException(f"{source} does not broadcast to {result}; only axes of length 1 do")


def _check_position(op: Operation) -> None:
    part, whole, *dynamic = (*op.results, *op.operands)[op.name == "vector.insert" :]
    vector, position = _vector(whole), reading.integers(op, "static_position")
    expect("the number of dynamic positions", len(dynamic), position.count(DYNAMIC_INDEX))
    shape = extents(vector)
    if len(position) > len(shape):
        raise VerifyException(f"{vector} takes at most {len(shape)} positions")
    for index, extent in zip(position, shape, strict=False):
        if index != DYNAMIC_INDEX and not POISON_INDEX <= index < extent.size:
            raise VerifyException(f"the position {index} is outside {vector}")
    expect("the part", part.type, vector_or_scalar(vector.element_type, shape[len(position) :]))


def _check_window(
    op: Operation, whole: VectorType, offsets: Sequence[int], window: Sequence[Extent]
) -> None:
    if any(stride != 1 for stride in reading.integers(op, "strides")):
        raise VerifyException("each stride must be 1; use vector.shuffle for others")
    for offset, part, extent in zip(offsets, window, extents(whole), strict=False):
        fits = 0 <= offset < offset + part.size <= extent.size
        if not fits or ((extent.scalable or part.scalable) and part != extent):
            sizes = [part.size for part in window]
            raise VerifyException(f"the sizes {sizes} at {list(offsets)} do not fit {whole}")


def _check_extract_slice(op: Operation) -> None:
    offsets, sizes, strides = (reading.integers(op, n) for n in ("offsets", "sizes", "strides"))
    source = _vector(op.operands[0])
    shape = extents(source)
    if not shape or not len(offsets) == len(sizes) == len(strides) <= len(shape):
        raise VerifyException(f"offsets, sizes and strides need one length, within {source}'s rank")
    window = [Extent(size, extent.scalable) for size, extent in zip(sizes, shape, strict=False)]
    _check_window(op, source, offsets, window)
    _expect_result(op, window + shape[len(window) :])


def _check_insert_slice(op: Operation) -> None:
    part, whole = map(_vector, op.operands)
    offsets, window = reading.integers(op, "offsets"), extents(part)
    expect("the element type", part.element_type, whole.element_type)
    expect("the number of offsets", len(offsets), whole.get_num_dims())
    expect("the number of strides", len(reading.integers(op, "strides")), len(window))
    if not offsets or len(window) > len(offsets):
        raise VerifyException(f"{part} does not fit {whole}")
    leading = extents(whole)[: len(offsets) - len(window)]
    padded = [extent if extent.scalable else Extent(1) for extent in leading] + window
    _check_window(op, whole, offsets, padded)


def _check_scalable_part(op: Operation) -> None:
    part, whole = map(_vector, (*op.results, *op.operands)[-2:])
    _expect_rank(part, 1)
    _expect_rank(whole, 1)
    expect("the element type", part.element_type, whole.element_type)
    if not extents(whole)[0].scalable or reading.integer(op, "pos") % part.element_count():
        raise VerifyException("it needs a scalable vector, and a multiple of the part's length")


def _check_shuffle(op: Operation) -> None:
    first, second = map(_fixed, op.operands)
    mask = reading.integers(op, "mask")
    if first.get_num_dims() != second.get_num_dims() or shuffled(first, 1) != shuffled(second, 1):
        raise VerifyException(f"{first} and {second} may differ only in their first length")
    count = sum((*vector.get_shape(), 1)[0] for vector in (first, second))
    if not all(POISON_INDEX <= choice < count for choice in mask):
        raise VerifyException(f"each position must be below {count}, got {list(mask)}")
    expect("the result", op.result_types[0], shuffled(first, len(mask)))


def _check_interleave(op: Operation) -> None:
    *leading, last = extents(op.operand_types[0]) or [Extent(1)]
    _expect_result(op, [*leading, Extent(2 * last.size, last.scalable)])


def _check_deinterleave(op: Operation) -> None:
    *leading, last = extents(op.operand_types[0]) or [Extent(1)]
    if last.size % 2:
        raise VerifyException(f"the last length of {op.operand_types[0]} must be even")
    _expect_result(op, [*leading, Extent(last.size // 2, last.scalable)])


def _check_transpose(op: Operation) -> None:
    order, shape = reading.integers(op, "permutation"), extents(op.operand_types[0])
    if sorted(order) != list(range(len(shape))):
        raise VerifyException(f"{list(order)} must name each axis of {op.operand_types[0]} once")
    _expect_result(op, [shape[axis] for axis in order])


def _check_shape_cast(op: Operation) -> None:
    source, result = _vector(op.operands[0]), _vector(op.results[0])
    expect("the element type", result.element_type, source.element_type)
    counts = {(v.element_count(), v.get_num_scalable_dims()) for v in (source, result)}
    if len(counts) > 1:
        raise VerifyException(f"{source} and {result} must have as many elements")


def _check_bitcast(op: Operation) -> None:
    def rows(vector: VectorType) -> tuple[list[Extent], int]:
        shape = extents(vector)
        return shape[:-1], bits(vector.element_type) * math.prod(vector.get_shape()[-1:])

    source, result = _vector(op.operands[0]), _vector(op.results[0])
    if rows(source) != rows(result) or source.scalable_dims != result.scalable_dims:
        rule = "may differ only in their last axis, which must have as many bits"
        raise VerifyException(f"{source} and {result} {rule}")


def _check_fma(op: Operation) -> None:
    if not isinstance(element_type(op.result_types[0]), AnyFloat):
        raise VerifyException(f"it needs floats, not {op.result_types[0]}")


def _check_kind(op: Operation) -> None:
    element = element_type(op.result_types[0])
    kinds = INTEGER_KINDS if isinstance(element, IntegerType | IndexType) else FLOAT_KINDS
    if kind(op) not in kinds:
        raise VerifyException(f"<{kind(op)}> does not combine {element}; use {', '.join(kinds)}")


def _check_reduction(op: Operation) -> None:
    source = _vector(op.operands[0])
    _expect_rank(source, 0, 1)
    expect("the result", op.result_types[0], source.element_type)
    _check_kind(op)


def _without(source: VectorType, dropped: Sequence[int]) -> list[Extent]:
    kept = [extent for axis, extent in enumerate(extents(source)) if axis not in dropped]
    if len(kept) + len(dropped) != source.get_num_dims():
        raise VerifyException(f"{list(dropped)} must be different axes of {source}")
    return kept


def _check_multi_reduction(op: Operation) -> None:
    source = _vector(op.operands[0])
    kept = _without(source, reading.integers(op, "reduction_dims"))
    expect("the result", op.result_types[0], vector_or_scalar(source.element_type, kept))
    _check_kind(op)


def _check_scan(op: Operation) -> None:
    source = _vector(op.operands[0])
    kept = _without(source, [reading.integer(op, "reduction_dim")])
    expect("the initial value", op.operand_types[1], vector_of(source.element_type, kept))
    _check_kind(op)


def _check_outer_product(op: Operation) -> None:
    left, right = _vector(op.operands[0]), op.operand_types[1]
    _expect_rank(left, 1)
    if isinstance(right, VectorType):
        _expect_rank(right, 1)
    expect("the second operand", right, vector_or_scalar(left.element_type, extents(right)))
    expect("the result", op.result_types[0], outer_product(left, right))
    _check_kind(op)


def iteration_space(contraction: Operation) -> list[Extent]:
    """The length of each of a contraction's loops."""
    maps, count = reading.indexing_maps(contraction), len(reading.iterator_types(contraction))
    expect("the number of indexing_maps", len(maps), 3)
    found: dict[int | None, Extent] = {}
    for map, type in zip(maps, contraction.operand_types, strict=True):
        used, shape = axes(map), extents(type)
        is_projection = None not in used and len(set(used)) == len(used) == len(shape)
        if (map.num_dims, map.num_symbols) != (count, 0) or not is_projection:
            raise VerifyException(f"{map} must pick one of {count} loops for each axis of {type}")
        for loop, extent in zip(used, shape, strict=True):
            if found.setdefault(loop, extent) != extent:
                lengths = f"{found[loop].size} and {extent.size}"
                raise VerifyException(f"the operands give d{loop} the lengths {lengths}")
    if len({*axes(maps[0]), *axes(maps[1])}) != count:
        raise VerifyException("each loop must run over one of the first two operands")
    return [found[loop] for loop in range(count)]


def _check_contract(op: Operation) -> None:
    left, right, result = op.operand_types
    iteration_space(op)
    expect("the second element type", element_type(right), element_type(left))
    expect("the result", result, vector_or_scalar(element_type(result), extents(result)))
    first, second, kept = (set(axes(map)) for map in reading.indexing_maps(op))
    reduced = {loop for loop, word in enumerate(reading.iterator_types(op)) if word == "reduction"}
    if not reduced & first & second:
        raise VerifyException("it needs a reduction over both operands; use vector.outerproduct")
    if kept != (first | second) - reduced:
        raise VerifyException("the result must have the parallel loops as its axes, and no others")
    _check_kind(op)


def _transfer_mask(op: Operation) -> list[Extent]:
    vector = _vector(op.results[0] if op.name == "vector.transfer_read" else op.operands[0])
    return extents(transfer_mask(vector, permutation_map(op)))


# The shape of the mask for each op that `vector.mask` may hold.
_MASK_SHAPES: dict[str, Callable[[Operation], list[Extent]]] = {
    "vector.contract": iteration_space,
    "vector.gather": lambda op: extents(op.result_types[0]),
    "vector.multi_reduction": lambda op: extents(op.operand_types[0]),
    "vector.outerproduct": lambda op: extents(op.result_types[0]),
    "vector.reduction": lambda op: extents(op.operand_types[0]),
    "vector.transfer_read": _transfer_mask,
    "vector.transfer_write": _transfer_mask,
}


def _check_mask(op: Operation) -> None:
    block = op.regions[0].block
    ops = list(block.ops)
    if block.args or len(ops) not in (1, 2) or ops[-1].name != "vector.yield":
        raise VerifyException("its region holds one operation, and then vector.yield")
    mask, *passthru = op.operand_types
    expect("the results", list(op.result_types), list(ops[-1].operand_types))
    if passthru:
        expect("the results", list(op.result_types), passthru)
    if len(ops) == 1:
        return
    masked, end = ops
    if masked.name not in _MASK_SHAPES:
        raise VerifyException(f"it cannot mask {masked.name}, only {', '.join(_MASK_SHAPES)}")
    if list(end.operands) != list(masked.results):
        raise VerifyException(f"it must yield the results of {masked.name}")
    if passthru and masked.name not in ("vector.gather", "vector.transfer_read"):
        raise VerifyException(f"{masked.name} takes no pass-through value")
    masked.verify_()
    expect("the mask", mask, vector_of(i1, _MASK_SHAPES[masked.name](masked)))


def _check_print(op: Operation) -> None:
    if reading.has(op, "stringLiteral") and (op.operands or punctuation(op) != "newline"):
        raise VerifyException("a string is printed alone, with no value and no punctuation")


CHECKS: dict[str, Check] = {
    "vector.bitcast": _check_bitcast,
    "vector.broadcast": _check_broadcast,
    "vector.constant_mask": _check_constant_mask,
    "vector.contract": _check_contract,
    "vector.create_mask": _check_create_mask,
    "vector.deinterleave": _check_deinterleave,
    "vector.extract": _check_position,
    "vector.extract_strided_slice": _check_extract_slice,
    "vector.fma": _check_fma,
    "vector.from_elements": _check_elements,
    "vector.insert": _check_position,
    "vector.insert_strided_slice": _check_insert_slice,
    "vector.interleave": _check_interleave,
    "vector.mask": _check_mask,
    "vector.multi_reduction": _check_multi_reduction,
    "vector.outerproduct": _check_outer_product,
    "vector.print": _check_print,
    "vector.reduction": _check_reduction,
    "vector.scalable.extract": _check_scalable_part,
    "vector.scalable.insert": _check_scalable_part,
    "vector.scan": _check_scan,
    "vector.shape_cast": _check_shape_cast,
    "vector.shuffle": _check_shuffle,
    "vector.step": lambda op: _expect_rank(_vector(op.results[0]), 1),
    "vector.to_elements": _check_elements,
    "vector.transpose": _check_transpose,
    "vector.yield": lambda op: expect_parent(op, ["vector.mask"]),
}
