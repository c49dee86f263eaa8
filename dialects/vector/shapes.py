"""The vector types that follow from others, which both the syntax and the checks need."""

from collections.abc import Iterable
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, BoolAttr, VectorType, i1
from xdsl.ir import Attribute
from xdsl.ir.affine import AffineMap

from rt_types.dialects.vector.attributes import axes


class Extent(NamedTuple):
    """The length of one axis. If it is scalable, that is `size` times `vector.vscale`."""

    size: int
    scalable: bool = False


def extents(type: Attribute) -> list[Extent]:
    """A scalar has none."""
    if not isinstance(type, VectorType):
        return []
    return list(map(Extent, type.get_shape(), type.get_scalable_dims()))


def vector_of(element: Attribute, shape: Iterable[Extent]) -> VectorType:
    listed = list(shape)
    flags = ArrayAttr(BoolAttr.from_bool(extent.scalable) for extent in listed)
    return VectorType(element, [extent.size for extent in listed], flags)


def vector_or_scalar(element: Attribute, shape: list[Extent]) -> Attribute:
    return vector_of(element, shape) if shape else element


def transfer_mask(vector: VectorType, map: AffineMap) -> VectorType:
    """A transfer's mask has its axes in the order of memory, and none for a broadcast."""
    pairs = zip(axes(map), extents(vector), strict=False)
    in_memory = sorted((axis, extent) for axis, extent in pairs if axis is not None)
    return vector_of(i1, [extent for _, extent in in_memory] or [Extent(1)])


def shuffled(first: VectorType, count: int) -> VectorType:
    return vector_of(first.element_type, [Extent(count), *extents(first)[1:]])


def outer_product(left: VectorType, right: Attribute) -> VectorType:
    return vector_of(left.element_type, extents(left) + extents(right))
