"""What a shaped type states about its elements and where they lie."""

from typing import TypeAlias

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    MemRefType,
    NoneAttr,
    ShapedType,
    StridedLayoutAttr,
    UnrankedMemRefType,
    VectorType,
)
from xdsl.ir import Attribute
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
)

from rt_types.elements import Element, find_element
from rt_types.layout.algebra.strided import UNKNOWN, Static, Strided, Unknown
from rt_types.types.layouts import implied_view, placement_of, symbolic_sizes

AnyMemRefType: TypeAlias = MemRefType | UnrankedMemRefType


def element_of(type: Attribute, index_bits: int = 64) -> Element | None:
    """The row of the element table for a scalar type."""
    return find_element(str(type), index_bits)


def lane_type(type: Attribute) -> Attribute:
    """The type of one lane of a vector. A scalar is its own only lane."""
    return type.element_type if isinstance(type, VectorType) else type


def static(number: int | None) -> Static:
    """Read either of xDSL's two markers for `?`."""
    return UNKNOWN if number is None or number == DYNAMIC_INDEX else number


def static_sizes(type: ShapedType) -> tuple[Static, ...]:
    return tuple(map(static, type.get_shape()))


def has_identity_layout(type: MemRefType) -> bool:
    """Whether the type means dense row-major order, also where its strides are dynamic."""
    layout = type.layout
    if not isinstance(layout, AffineMapAttr):
        return isinstance(layout, NoneAttr)
    return tuple(layout.data.results) == tuple(map(AffineDimExpr, range(layout.data.num_dims)))


def static_view(type: MemRefType) -> Strided[Unknown] | None:
    """The offset, sizes and strides that a type states, or None if strides cannot describe it."""
    sizes, layout = static_sizes(type), type.layout
    if has_identity_layout(type):
        return Strided.row_major(sizes)
    if isinstance(layout, StridedLayoutAttr):
        return Strided(static(layout.get_offset()), sizes, tuple(map(static, layout.get_strides())))
    if isinstance(layout, AffineMapAttr) and len(layout.data.results) == 1:
        terms = _linear_terms(layout.data.results[0])
        if terms is not None:
            strides = tuple(terms.get(axis, 0) for axis in range(len(sizes)))
            return Strided(terms.get(None, 0), sizes, strides)
    if (view := implied_view(type, symbolic_sizes(type))) is None:
        return None
    offset, *steps = (n if isinstance(n, int) else UNKNOWN for n in (view.offset, *view.strides))
    return Strided(offset, sizes, tuple(steps))


def descriptor_view(type: MemRefType) -> Strided[Unknown] | None:
    """What a type states of its descriptor. That of a tiled or packed memref holds only sizes."""
    if placement_of(type) is None:
        return static_view(type)
    return Strided(0, static_sizes(type), (0,) * type.get_num_dims())


def _linear_terms(expr: AffineExpr) -> dict[int | None, Static] | None:
    """The coefficient of each dimension, and under None the rest; None if `expr` is not linear."""
    if isinstance(expr, AffineDimExpr):
        return {expr.position: 1}
    if not isinstance(expr, AffineBinaryOpExpr):
        return {None: expr.value if isinstance(expr, AffineConstantExpr) else UNKNOWN}
    left, right = _linear_terms(expr.lhs), _linear_terms(expr.rhs)
    if left is None or right is None:
        return None
    if expr.kind is AffineBinaryOpKind.Add:
        return {key: left.get(key, 0) + right.get(key, 0) for key in left | right}
    if expr.kind is AffineBinaryOpKind.Mul:
        for terms, factor in (left, right), (right, left):
            if list(factor) == [None]:
                return {key: term * factor[None] for key, term in terms.items()}
    return None
