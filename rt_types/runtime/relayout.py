"""`rt.relayout`: all that is checked before a transfer writes anything."""

from functools import lru_cache
from typing import TypeVar, overload

import numpy as np

from rt_types.abi.packing import stored
from rt_types.abi.packing.stored import ArrayOrBuffer
from rt_types.arguments import thread_count
from rt_types.elements import Element
from rt_types.errors import ArgumentError
from rt_types.foreign.dynamo import untraced
from rt_types.foreign.frameworks import mark_written
from rt_types.foreign.views import as_array, writable_remedy
from rt_types.layout.xla.shapes import Shape, as_shape
from rt_types.layout.xla.values import Layout, as_layout
from rt_types.runtime.buffers import Buffer, empty_buffer, owns_padding
from rt_types.runtime.call.borrowing import overlap
from rt_types.runtime.transfer import transfer

_Out = TypeVar("_Out")

_parsed = lru_cache(maxsize=64)(Layout.parse)


@overload
def relayout(
    array: object, layout: Layout | Shape | str, out: None = None, threads: int | None = None
) -> Buffer: ...
@overload
def relayout(
    array: object, layout: Layout | Shape | str, out: _Out, threads: int | None = None
) -> _Out: ...
@untraced
def relayout(
    array: object, layout: Layout | Shape | str, out: object = None, threads: int | None = None
) -> object:
    """Copy an array or a Buffer into `layout`, with zeroed padding.

    The result is a new Buffer, or else `out`: a Buffer, or an array whose strides are the layout's.
    `threads` is the most threads that may be used.
    """
    limit = thread_count(threads)
    source = _source(array)
    shape = target_shape(source, layout)
    element = stored.element_in(shape)
    target = empty_buffer(shape) if out is None else _checked_out(out, shape, element, source)
    pads = isinstance(target, Buffer) and owns_padding(target)
    transfer(source, target, element, limit, pads)
    if out is None:
        return target
    mark_written(out)
    return out


def _source(array: object) -> ArrayOrBuffer:
    if isinstance(array, Buffer):
        return array
    if hasattr(array, "mask") and isinstance(array, np.ma.MaskedArray):
        raise ArgumentError("a Buffer has no mask\nnote: pass .filled(...) or .data")
    viewed = as_array(array, "the source", lasts=False)
    try:
        return np.asarray(array if viewed is None else viewed)
    except Exception as error:  # An `__array__` may raise anything.
        raise ArgumentError(f"expected an array or a Buffer: {error}") from error


def is_shape_text(text: str) -> bool:
    return "[" in text.partition("{")[0]


def target_shape(source: ArrayOrBuffer, layout: Layout | Shape | str) -> Shape:
    """The shape that `source` has in `layout`. A whole shape has to agree with it."""
    if isinstance(layout, Shape) or (isinstance(layout, str) and is_shape_text(layout)):
        shape = as_shape(layout)
        found = stored.shape_for(source.dtype, source.shape, Layout.row_major(len(source.shape)))
        if (found.element_type, found.dimensions) != (shape.element_type, shape.dimensions):
            raise ArgumentError(
                f"expected the elements and sizes of {shape}, got {source.dtype} with shape "
                f"{source.shape}\nnote: values are never cast or reshaped; give the layout alone"
            )
        return shape
    layout = _parsed(layout) if isinstance(layout, str) else as_layout(layout)
    if not layout.is_sparse and layout.rank != len(source.shape):
        raise ArgumentError(
            f"the layout {layout} has rank {layout.rank}, and the array has rank "
            f"{len(source.shape)} with shape {source.shape}\n"
            "note: list each dimension once, the fastest first"
        )
    return stored.shape_for(source.dtype, source.shape, layout)


def _checked_out(
    given: object, shape: Shape, element: Element, source: ArrayOrBuffer
) -> ArrayOrBuffer:
    out = given if isinstance(given, Buffer) else as_array(given, "out", lasts=False)
    if out is None or hasattr(out, "mask"):
        raise ArgumentError(
            f"out is a Buffer or a plain array, not {type(given).__name__}\n"
            f"note: view memory as one with Buffer.from_storage('{shape}', ...)"
        )
    if not _fits(out, shape, element):
        found = (
            f"a Buffer of {stored.shape_of(out)}"
            if isinstance(out, Buffer)
            else f"an array of {out.dtype} with shape {out.shape} and strides {out.strides}"
        )
        raise ArgumentError(
            f"out does not fit: expected {shape}, got {found}\n"
            f"note: make one with Buffer('{shape}') or Buffer.from_storage"
        )
    if not stored.array_view(out).flags.writeable:
        raise ArgumentError(f"out is read-only\nnote: {writable_remedy(given)}")
    if overlap(source, out):
        raise ArgumentError("out overlaps the source\nnote: give other memory, or leave out unset")
    return out


def _fits(out: ArrayOrBuffer, shape: Shape, element: Element) -> bool:
    if (out.dtype, out.shape) != (element.dtypes[0], shape.dimensions):
        return False
    is_too_small = stored.memory_of(out).nbytes < stored.geometry_of(shape).size_bytes
    if is_too_small or not stored.has_layout(out, shape.layout):
        return False
    in_order = stored.array_view(out).transpose(shape.layout.major_to_minor)
    return stored.non_strided_layout(out) is not None or in_order.flags.c_contiguous
