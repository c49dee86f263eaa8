"""The rules for `memref` ops that allocate and access memory, which xDSL omits."""

from xdsl.dialects.builtin import AffineMapAttr, MemRefType, ShapedType, StridedLayoutAttr
from xdsl.ir import Operation, TypedAttribute
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check
from rt_types.dialects.memref import view_checks
from rt_types.dialects.memref.atomics import check_atomic_kind
from rt_types.dialects.memref.dma import check_dma_start
from rt_types.types.shaped import has_identity_layout

_MAX_ALIGNMENT = 2**29


def _check_alignment(op: Operation) -> None:
    alignment = reading.integer(op, "alignment", 1)
    if not 0 < alignment <= _MAX_ALIGNMENT or alignment & (alignment - 1):
        raise VerifyException(f"an alignment is a power of 2 up to 2^29, not {alignment}")


def _check_alloc(op: Operation) -> None:
    _check_alignment(op)
    type, given = reading.type_of(op.results[0], MemRefType), len(reading.segments(op)[1])
    layout, needed = type.layout, 0
    if isinstance(layout, StridedLayoutAttr):
        needed = [*layout.get_strides(), layout.get_offset()].count(None)
    elif isinstance(layout, AffineMapAttr):
        needed = layout.data.num_symbols
    if given != needed:
        raise VerifyException(f"the layout of {type} takes {needed} symbol operands, not {given}")


def _check_realloc(op: Operation) -> None:
    source, result = (
        reading.type_of(op.operands[0], MemRefType),
        reading.type_of(op.results[0], MemRefType),
    )
    _check_alignment(op)
    view_checks.check_same_elements(op, source, result)
    for type in source, result:
        if type.get_num_dims() != 1 or not has_identity_layout(type):
            raise VerifyException(f"it needs a 1-D memref with the identity layout, not {type}")
    if result.has_static_shape() != (len(op.operands) == 1):
        raise VerifyException("it takes a size exactly when the result's size is dynamic")


def _check_indices(op: Operation) -> None:
    position = int(op.name in ("memref.atomic_rmw", "memref.store"))
    type, given = (
        reading.type_of(op.operands[position], MemRefType),
        len(op.operands) - position - 1,
    )
    if given != type.get_num_dims():
        raise VerifyException(f"{type} takes {type.get_num_dims()} indices, not {given}")


def _check_atomic(op: Operation) -> None:
    _check_indices(op)
    check_atomic_kind(op)


def _check_global(op: Operation) -> None:
    _check_alignment(op)
    type, value = reading.get(op, "type", MemRefType), op.properties.get("initial_value")
    if not type.has_static_shape():
        raise VerifyException(f"a global has a static shape, not {type}")
    if isinstance(value, TypedAttribute):
        given = value.get_type()
        assert isinstance(given, ShapedType)
        if (given.get_shape(), given.element_type) != (type.get_shape(), type.element_type):  # type: ignore[attr-defined]
            raise VerifyException(f"the initial value is a {given}, which does not fit {type}")


CHECKS: dict[str, Check] = {
    **view_checks.CHECKS,
    "memref.alloc": _check_alloc,
    "memref.alloca": _check_alloc,
    "memref.assume_alignment": _check_alignment,
    "memref.atomic_rmw": _check_atomic,
    "memref.dma_start": check_dma_start,
    "memref.generic_atomic_rmw": _check_indices,
    "memref.global": _check_global,
    "memref.load": _check_indices,
    "memref.prefetch": _check_indices,
    "memref.realloc": _check_realloc,
    "memref.store": _check_indices,
}
