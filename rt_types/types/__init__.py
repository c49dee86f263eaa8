"""The canonical runtime types, as xDSL attributes. `format_type` prints one; `parse_type` reads it.

Tensors and memrefs are xDSL's own classes, so they pass between tools without conversion.
"""

from xdsl.dialects.builtin import MemRefType, UnrankedMemRefType, UnrankedTensorType
from xdsl.dialects.builtin import TensorType as RankedTensorType

from rt_types.types.handles import AsyncTokenType, AsyncValueType, KernelContextType
from rt_types.types.layouts import LayoutAttr
from rt_types.types.parser import format_type, parse_type

__all__ = [
    "AsyncTokenType",
    "AsyncValueType",
    "KernelContextType",
    "LayoutAttr",
    "MemRefType",
    "RankedTensorType",
    "UnrankedMemRefType",
    "UnrankedTensorType",
    "format_type",
    "parse_type",
]
