"""What a shaped type states about its elements, sizes and strides."""

from collections import defaultdict
from typing import TypeAlias

from xdsl.dialects import builtin
from xdsl.dialects.builtin import AffineMapAttr, MemRefType, ShapedType, UnrankedMemRefType
from xdsl.ir import Attribute
from xdsl.ir.affine import AffineBinaryOpExpr, AffineDimExpr, AffineExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from rt_types.elements import Element, find_element
from rt_types.layout.algebra.strided import UNKNOWN, Static, Strided, Unknown
from rt_types.layout.algebra.symbolic import terms_of, variables_in
from rt_types.types.affine import formula_of
from rt_types.types.layouts import implied_view, placement_of, symbolic_sizes

AnyMemRefType: TypeAlias = MemRefType | UnrankedMemRefType


def element_of(type: Attribute, index_bits: int = 64) -> Element | None:
    """The row of the element table for a scalar type."""
    return find_element(str(type), index_bits)


def lane_type(type: Attribute) -> Attribute:
    """The type of one lane of a vector. A scalar is its own only lane."""
    return type.element_type if isinstance(type, builtin.VectorType) else type


def static(number: int | None) -> Static:
    """Read either of xDSL's two markers for `?`."""
    return UNKNOWN if number is None or number == builtin.DYNAMIC_INDEX else number


def static_sizes(type: ShapedType) -> tuple[Static, ...]:
    return tuple(map(static, type.get_shape()))


def has_identity_layout(type: MemRefType) -> bool:
    """Whether the type means dense row-major order, also where its strides are dynamic."""
    layout = type.layout
    if not isinstance(layout, AffineMapAttr):
        return isinstance(layout, builtin.NoneAttr)
    return tuple(layout.data.results) == tuple(map(AffineDimExpr, range(layout.data.num_dims)))


def static_view(type: MemRefType) -> Strided[Unknown] | None:
    """The offset, sizes and strides that a type states, or None if strides cannot describe it."""
    sizes, layout = static_sizes(type), type.layout
    if has_identity_layout(type):
        return Strided.row_major(sizes)
    if isinstance(layout, builtin.StridedLayoutAttr):
        return Strided(static(layout.get_offset()), sizes, tuple(map(static, layout.get_strides())))
    results = layout.data.results if isinstance(layout, AffineMapAttr) else ()
    if len(results) == 1 and (linear := _linear_view(results[0], sizes)):
        return linear
    if (view := implied_view(type, symbolic_sizes(type))) is None:
        return None
    offset, *steps = (n if isinstance(n, int) else UNKNOWN for n in (view.offset, *view.strides))
    return Strided(offset, sizes, tuple(steps))


def descriptor_view(type: MemRefType) -> Strided[Unknown] | None:
    """What a type states of its descriptor. That of a tiled or packed memref holds only sizes."""
    if placement_of(type) is None:
        return static_view(type)
    return Strided(0, static_sizes(type), (0,) * type.get_num_dims())


def _linear_view(expr: AffineExpr, sizes: tuple[Static, ...]) -> Strided[Unknown] | None:
    """The offset and strides of a sum of products. Those that have a symbol are dynamic."""
    kinds = {part.kind for part in expr.dfs() if isinstance(part, AffineBinaryOpExpr)}
    if not kinds <= {Kind.Add, Kind.Mul} or (formula := formula_of(expr)) is None:
        return None
    factors: dict[str, Static] = defaultdict(int)
    for term, factor in terms_of(formula).items():
        axes = [each.name for each in variables_in(term) if each.name.isdigit()]
        factors["".join(axes)] += factor if len(axes) == len(term) else UNKNOWN
    return Strided(factors[""], sizes, tuple(factors[str(axis)] for axis in range(len(sizes))))
