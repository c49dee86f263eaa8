"""XLA's foreign function interface: the leading fields of its structs, and the layouts of its buffers.

The structs only grow, so these hold from version 0.1 on. A test compares them with jaxlib's header.
"""

from collections.abc import Callable
from typing import NamedTuple

from rt_types.abi.native_types import Inline, Ptr, Struct, VoidPtr, i32, u32, usize
from rt_types.abi.packing.specs import MemRefSpec, Spec
from rt_types.elements import Element
from rt_types.layout.algebra.placement import XlaPlacement
from rt_types.layout.algebra.strided import UNKNOWN, strides_in_order
from rt_types.layout.xla.values import Layout

MAJOR_VERSION, MINOR_VERSION = 0, 1
METADATA_EXTENSION = 1
INVALID_ARGUMENT = 3


class Extensible(Struct):
    struct_size: usize
    extension_start: "MetadataExtension"


class ApiVersion(Extensible):
    major_version: i32
    minor_version: i32


class Metadata(Struct):
    struct_size: usize
    api_version: Inline[ApiVersion]
    traits: u32


class MetadataExtension(Struct):
    struct_size: usize
    type: i32
    next: VoidPtr
    metadata: Metadata


class ErrorCreateArgs(Extensible):
    message: str
    errc: i32


class Api(Extensible):
    api_version: Inline[ApiVersion]
    internal_api: VoidPtr
    error_create: Callable[[ErrorCreateArgs], VoidPtr]


class Buffer(Extensible):
    dtype: i32
    data: VoidPtr
    rank: int
    dims: Ptr[int]


class Buffers(Extensible):
    size: int
    types: Ptr[i32]
    buffers: Ptr[Buffer]


class CallFrame(Extensible):
    api: Api
    ctx: VoidPtr
    stage: i32
    args: Inline[Buffers]
    rets: Inline[Buffers]


class BufferType(NamedTuple):
    """What XLA is told of a buffer. It is dense, and elements of under a byte are packed."""

    element: Element
    minor_to_major: tuple[int, ...]

    @property
    def layout(self) -> Layout:
        bits = self.element.bits if self.element.bits in (2, 4) else 0
        return Layout(self.minor_to_major, element_size_in_bits=bits)


class Handler(NamedTuple):
    """A function as XLA calls it. Each argument that it writes is one more result, after the others."""

    function: str
    operands: tuple[BufferType, ...]
    results: tuple[BufferType, ...]


def _generic_sizes(type: MemRefSpec, rank: int) -> list[int]:
    """No static stride can be mistaken for a product of dynamic sizes."""
    sizes = enumerate(type.fields(rank).sizes)
    return [2**64 + axis if size is UNKNOWN else size for axis, size in sizes]


def nearest_order(type: Spec, rank: int) -> tuple[int, ...]:
    """The axes from minor to major: of the type's own layout if that is dense, and else of a close one."""
    if not isinstance(type, MemRefSpec):
        return ()
    if type.layout:
        return type.layout.minor_to_major
    strides = (type.implied_view(_generic_sizes(type, rank)) or type.fields(rank)).strides
    steps = [float("inf") if stride is UNKNOWN or not stride else abs(stride) for stride in strides]
    return tuple(sorted(range(rank), key=lambda axis: (steps[axis], -axis)))


def takes_layout(type: MemRefSpec, layout: Layout) -> bool:
    """Whether a buffer of this layout, which has no tiles, is a memref of `type` at all sizes."""
    if type.placement or layout.element_size_in_bits:
        return type.placement == XlaPlacement(layout, layout.element_size_in_bits)
    sizes = _generic_sizes(type, layout.rank)
    stated = type.implied_view(sizes) or type.fields(layout.rank)
    axes = zip(sizes, stated.strides, strides_in_order(sizes, layout.major_to_minor), strict=True)
    return stated.offset in (0, UNKNOWN) and all(n == 1 or s in (UNKNOWN, t) for n, s, t in axes)


def has_layout(type: MemRefSpec, layout: Layout) -> bool:
    """Whether each memref of `type` has this layout."""
    stated = type.fields(layout.rank)
    is_fixed = type.is_row_major or type.formulas or UNKNOWN not in (stated.offset, *stated.strides)
    return bool(is_fixed or type.placement) and takes_layout(type, layout)
