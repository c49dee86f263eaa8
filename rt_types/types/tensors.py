"""A tensor's layout, which is its encoding, and the memref that holds such a tensor."""

from functools import lru_cache
from typing import TypeAlias

from xdsl.dialects.builtin import (
    MemRefType,
    NoneAttr,
    TensorType,
    UnrankedMemRefType,
    UnrankedTensorType,
)
from xdsl.ir import Attribute

from rt_types.layout.xla.values import Layout
from rt_types.types.layouts import LayoutAttr
from rt_types.types.shaped import AnyMemRefType

AnyTensorType: TypeAlias = TensorType | UnrankedTensorType


def stated_layout(type: Attribute) -> Layout | None:
    encoding = type.encoding if isinstance(type, TensorType) else None
    return encoding.data if isinstance(encoding, LayoutAttr) else None


def layout_of(type: TensorType) -> Layout:
    """A tensor that states none is row-major."""
    return stated_layout(type) or Layout.row_major(type.get_num_dims())


def with_layout(type: TensorType, layout: Layout | None) -> TensorType:
    return TensorType(type.element_type, type.shape, LayoutAttr(layout) if layout else NoneAttr())


@lru_cache(maxsize=256)
def tensor_type_of(type: AnyMemRefType) -> AnyTensorType:
    """The tensor that a memref holds, without the layout that it was given."""
    if isinstance(type, UnrankedMemRefType):
        return UnrankedTensorType(type.element_type)
    return TensorType(type.element_type, type.shape)


def memref_type_of(type: AnyTensorType) -> AnyMemRefType:
    """The dense memref of the same shape and layout."""
    if isinstance(type, UnrankedTensorType):
        return UnrankedMemRefType.from_type(type.element_type)
    if layout_of(type) is Layout.row_major(type.get_num_dims()):
        return MemRefType(type.element_type, type.shape)
    return MemRefType(type.element_type, type.shape, LayoutAttr(layout_of(type)))
