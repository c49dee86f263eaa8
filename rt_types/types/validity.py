"""The rules for types that upstream MLIR enforces and xDSL does not."""

from xdsl.dialects import builtin
from xdsl.dialects.builtin import MemRefType, NoneAttr, TensorType, UnrankedMemRefType, VectorType
from xdsl.ir import Attribute, BuiltinAttribute

from rt_types.layout.algebra.strided import MAX_RANK
from rt_types.types.handles import AsyncHandleType, KernelContextType
from rt_types.types.layouts import LayoutAttr, layout_error
from rt_types.types.printer import mlir_text
from rt_types.types.shaped import AnyMemRefType, has_identity_layout

_MAX_INTEGER_BITS = 2**24 - 1
_INT64 = range(-(2**63), 2**63)

_SCALARS = builtin.IntegerType | builtin.IndexType | builtin.AnyFloat
_HANDLES = AsyncHandleType | KernelContextType


def validity_error(type: Attribute) -> str | None:
    """Why `type` is malformed, assuming that the types inside it are valid; None if it is not."""
    if isinstance(type, builtin.IntegerType) and type.bitwidth > _MAX_INTEGER_BITS:
        return f"an integer has at most {_MAX_INTEGER_BITS} bits, not {type.bitwidth}"
    if isinstance(type, MemRefType | TensorType | VectorType) and (reason := _shape_error(type)):
        return reason
    if isinstance(type, AnyMemRefType):
        return _memref_error(type)
    if isinstance(type, TensorType | builtin.UnrankedTensorType):
        element = type.element_type
        allowed = isinstance(element, _SCALARS | builtin.ComplexType | VectorType)
        if _is_builtin(element) and not allowed:
            return f"a tensor holds numbers or vectors, not {mlir_text(element)}"
    if isinstance(type, TensorType) and isinstance(type.encoding, LayoutAttr):
        return layout_error(type.encoding.data, type.get_num_dims(), type.element_type)
    if isinstance(type, VectorType):
        element = type.element_type
        if not isinstance(element, _SCALARS) and element.name != "llvm.ptr":
            return f"a vector holds integers, floats or pointers, not {mlir_text(element)}"
    return None


def nested_validity_error(type: Attribute) -> str | None:
    """Like `validity_error`, for a type that was built in Python and never parsed."""
    parts = type.data if isinstance(type, builtin.ArrayAttr) else getattr(type, "parameters", ())
    return next(filter(None, map(nested_validity_error, parts)), None) or validity_error(type)


def canonical(type: Attribute) -> Attribute:
    """Drop an identity layout and memory space 0, as upstream does, so that equal types are ==."""
    if not isinstance(type, AnyMemRefType):
        return type
    space = type.memory_space
    if isinstance(space, builtin.IntegerAttr) and not space.value.data:
        space = NoneAttr()
    if isinstance(type, UnrankedMemRefType):
        return UnrankedMemRefType(type.element_type, space)
    layout = NoneAttr() if has_identity_layout(type) else type.layout
    if layout == type.layout and space == type.memory_space:
        return type
    return MemRefType(type.element_type, type.shape, layout, space)


def _is_builtin(attribute: Attribute) -> bool:
    unregistered = isinstance(attribute, builtin.UnregisteredAttr)
    return isinstance(attribute, BuiltinAttribute) and not unregistered


def _shape_error(type: MemRefType | TensorType | VectorType) -> str | None:
    shape = type.get_shape()
    if len(shape) > MAX_RANK:
        return f"the rank is {len(shape)}, and the limit is {MAX_RANK}; merge some dimensions"
    least = 1 if isinstance(type, VectorType) else 0
    for size in shape:
        if size not in range(least, 2**63) and (least or size != builtin.DYNAMIC_INDEX):
            return f"a size must be between {least} and 2^63 - 1, not {size}"
    return None


def _memref_error(type: AnyMemRefType) -> str | None:
    element, space = type.element_type, type.memory_space
    allowed = isinstance(element, _SCALARS | builtin.ComplexType | VectorType | AnyMemRefType)
    if not allowed and (_is_builtin(element) or isinstance(element, _HANDLES)):
        return f"a memref holds numbers, vectors or memrefs, not {mlir_text(element)}"
    if isinstance(space, LayoutAttr):
        return f"{space} is in the position of the memory space; a layout needs a rank, and comes first"
    spaces = NoneAttr | builtin.IntegerAttr | builtin.StringAttr | builtin.DictionaryAttr
    if _is_builtin(space) and not isinstance(space, spaces):
        return f"a memory space is an integer, a string or a dictionary, not {space}"
    if isinstance(type, UnrankedMemRefType):
        return None
    rank, layout = type.get_num_dims(), type.layout
    if isinstance(layout, builtin.AffineMapAttr) and layout.data.num_dims != rank:
        return f"the rank is {rank}, but the layout map takes {layout.data.num_dims} dimensions"
    if isinstance(layout, LayoutAttr):
        return layout_error(layout.data, rank, element)
    if isinstance(layout, builtin.StridedLayoutAttr):
        if len(layout.strides) != rank:
            return f"the rank is {rank}, so it needs as many strides, not {len(layout.strides)}"
        for number in (*layout.get_strides(), layout.get_offset()):
            if number is not None and number not in _INT64[1:]:
                return f"a stride or offset must fit 64 signed bits, and {number} does not"
    return None
