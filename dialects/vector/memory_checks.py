"""The rules for `vector` ops on memrefs and tensors, which keep their accesses in the right memory."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    FixedBitwidthType,
    IndexType,
    IntegerType,
    MemRefType,
    TensorType,
    VectorType,
    i1,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check
from rt_types.dialects.common.elementwise import element_type
from rt_types.dialects.common.rules import expect, expect_indices
from rt_types.dialects.vector.attributes import (
    Extent,
    axes,
    extents,
    permutation_map,
    transfer_mask,
    vector_of,
)
from rt_types.types.shaped import has_identity_layout, static_view


def bits(type: Attribute) -> int:
    """The width of a vector's element."""
    return type.bitwidth if isinstance(type, FixedBitwidthType) else 64


def _indexed(base: SSAValue, indices: Sequence[SSAValue]) -> MemRefType | TensorType:
    type = base.type
    assert isinstance(type, MemRefType | TensorType)
    expect_indices(indices, type, type.get_num_dims())
    return type


def _check_alignment(op: Operation) -> None:
    alignment = reading.integer(op, "alignment", 1)
    if alignment < 1 or alignment.bit_count() != 1:
        raise VerifyException(f"the alignment must be a power of two, not {alignment}")


def _check_new_tensor(op: Operation, base: Attribute) -> None:
    """Writing to a tensor gives a new one."""
    expect("the results", list(op.result_types), [base] if isinstance(base, TensorType) else [])


def _check_plain(op: Operation) -> None:
    values: list[SSAValue] = [*op.results, *op.operands]
    value, base, *indices = values
    memref, vector = reading.type_of(base, MemRefType), reading.type_of(value, VectorType)
    expect_indices(indices, memref, memref.get_num_dims())
    _check_alignment(op)
    if isinstance(memref.element_type, VectorType):
        expect("the vector", vector, memref.element_type)
        return
    expect("the element type", vector.element_type, memref.element_type)
    if vector.get_num_dims() > memref.get_num_dims():
        raise VerifyException(f"{vector} has more axes than {memref}")
    view = static_view(memref)
    is_one_element = all(extent == Extent(1) for extent in extents(vector))
    if not is_one_element and view is not None and view.strides[-1] != 1:
        remedy = "use vector.transfer_read or vector.transfer_write"
        raise VerifyException(f"the last stride of {memref} must be 1; {remedy}")


def _check_masked(op: Operation) -> None:
    base, *indices, mask, value = op.operands
    vector = reading.type_of(value, VectorType)
    if op.name in ("vector.gather", "vector.scatter"):
        offsets = reading.type_of(indices.pop(), VectorType)
        if not isinstance(offsets.element_type, IntegerType | IndexType):
            raise VerifyException(f"the offsets must be integers, not {offsets}")
        expect("the offsets", offsets, vector_of(offsets.element_type, extents(vector)))
    expect("the element type", vector.element_type, _indexed(base, indices).element_type)
    expect("the mask", mask.type, vector_of(i1, extents(vector)))
    if not extents(vector):
        raise VerifyException(f"it needs a vector with at least one axis, not {vector}")
    _check_alignment(op)
    if op.name == "vector.scatter":
        _check_new_tensor(op, base.type)
    elif op.results:
        expect("the result", op.result_types[0], vector)


def _check_permutation(op: Operation, rank: int, count: int) -> None:
    map = permutation_map(op)
    if (map.num_dims, map.num_symbols, len(map.results)) != (rank, 0, count):
        wanted = f"{rank} dimensions, no symbols and {count} results"
        raise VerifyException(f"the permutation_map needs {wanted}, got {map}")
    used = {axis for axis in axes(map) if axis is not None}
    may_broadcast = op.name == "vector.transfer_read"
    if len(used) + may_broadcast * map.results.count(AffineConstantExpr(0)) != count:
        wanted = "a dimension of its own" + ", or 0" * may_broadcast
        raise VerifyException(f"each result of the permutation_map must be {wanted}, got {map}")
    expect("the length of in_bounds", len(reading.get(op, "in_bounds", ArrayAttr)), count)


def _row_bits(type: Attribute) -> int:
    return bits(element_type(type)) * (extents(type) or [Extent(1)])[-1].size


def _check_transfer(op: Operation) -> None:
    if op.name == "vector.transfer_read":
        [base], indices, [padding], masks = reading.segments(op)
        vector, shaped = reading.type_of(op.results[0], VectorType), _indexed(base, indices)
        expect("the padding", padding.type, shaped.element_type)
    else:
        [value], [base], indices, masks = reading.segments(op)
        vector, shaped = reading.type_of(value, VectorType), _indexed(base, indices)
        _check_new_tensor(op, shaped)
    element = shaped.element_type
    count = len(extents(vector)) - len(extents(element))
    if count < 0 or _row_bits(vector) % max(_row_bits(element), 1):
        raise VerifyException(f"{vector} is not made of whole elements of {shaped}")
    _check_permutation(op, shaped.get_num_dims(), count)
    for mask in masks:
        if isinstance(element, VectorType):
            raise VerifyException(f"it takes no mask, since the elements of {shaped} are vectors")
        expect("the mask", mask.type, transfer_mask(vector, permutation_map(op)))


def _is_packed(memref: MemRefType) -> bool:
    if not memref.has_static_shape():
        return False
    packed = static_view(MemRefType(memref.element_type, memref.shape))
    return has_identity_layout(memref) or static_view(memref) == packed


def _all_extents(memref: MemRefType) -> list[Extent]:
    return [*map(Extent, memref.get_shape()), *extents(memref.element_type)]


def _check_type_cast(op: Operation) -> None:
    source, result = (reading.type_of(value, MemRefType) for value in (*op.operands, *op.results))
    if not _is_packed(source) or not has_identity_layout(result):
        raise VerifyException("both memrefs need a static shape and the default layout")
    before, after = (
        (_all_extents(memref), element_type(memref.element_type), memref.memory_space)
        for memref in (source, result)
    )
    if before != after:
        raise VerifyException(f"{result} must have the axes, elements and space of {source}")


_MASKED = ("maskedload", "maskedstore", "expandload", "compressstore", "gather", "scatter")

CHECKS: dict[str, Check] = {
    **{f"vector.{name}": _check_masked for name in _MASKED},
    "vector.load": _check_plain,
    "vector.store": _check_plain,
    "vector.transfer_read": _check_transfer,
    "vector.transfer_write": _check_transfer,
    "vector.type_cast": _check_type_cast,
}
