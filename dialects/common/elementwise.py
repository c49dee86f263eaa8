"""What the ops of `arith` and `math` share: they apply to scalars, or to each element of a shape."""

from xdsl.dialects.builtin import TensorType, UnrankedTensorType, VectorType
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import VerifyException

from rt_types.types.tensors import stated_layout, with_layout


def element_type(type: Attribute) -> Attribute:
    if isinstance(type, VectorType | TensorType | UnrankedTensorType):
        element: Attribute = type.element_type
        return element
    return type


def with_element_type(type: Attribute, element: Attribute) -> Attribute:
    """The type of the same shape that holds `element`s."""
    if isinstance(type, VectorType):
        return VectorType(element, type.shape, type.scalable_dims)
    if isinstance(type, TensorType):
        kept = type if element == type.element_type else _unpacked(type)
        return TensorType(element, type.shape, kept.encoding)
    return UnrankedTensorType(element) if isinstance(type, UnrankedTensorType) else element


def _unpacked(type: TensorType) -> TensorType:
    """The `E(n)` of a layout belongs to one element type."""
    layout = stated_layout(type)
    return with_layout(type, layout.replace(element_size_in_bits=0)) if layout else type


def have_same_shape(first: Attribute, other: Attribute) -> bool:
    """Tensors also have the same layout, but for its packing."""
    if isinstance(first, TensorType) and isinstance(other, TensorType):
        first, other = _unpacked(first), _unpacked(other)
    return with_element_type(first, element_type(other)) == other


def check_same_shape(op: Operation) -> None:
    first, *others = (*op.operand_types, *op.result_types)
    for other in others:
        if not have_same_shape(first, other):
            raise VerifyException(f"{first} and {other} must have the same shape")
