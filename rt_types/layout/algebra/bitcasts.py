"""Whether a reshape or a transpose is a bitcast, and viewing a buffer as another shape."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from rt_types.arguments import diagnosed
from rt_types.errors import ArgumentError
from rt_types.foreign.dynamo import untraced
from rt_types.layout.algebra import tiling
from rt_types.layout.algebra.indices import Reshape, check_transpose, untransposed
from rt_types.layout.algebra.proofs import Formula, agree, probes
from rt_types.layout.xla.shapes import AnyShape, Shape, dense, element_of

if TYPE_CHECKING:
    from numpy.typing import NDArray


def position_is_valid_on(shape: AnyShape | str, other: AnyShape | str) -> bool:
    """Whether every element keeps its position when `shape` is reshaped to `other`.

    One linear position then serves both arrays. Positions count elements, so types do not matter.
    """
    shape, other = dense(shape), dense(other)
    if shape.num_elements != other.num_elements or not shape.num_elements:
        return shape.num_elements == other.num_elements
    # A mismatch may show only at an edge of one of the shapes, so probe both.
    there, back = _reshaped(other, shape), _reshaped(shape, other)
    if any(there(index) != _position(shape)(index) for index in probes(shape.sizes)):
        return False
    return agree(back, _position(other), other.sizes)


@diagnosed
def reshape_is_bitcast(
    source: AnyShape | str, result: AnyShape | str, *, ignore_element_type: bool = False
) -> bool:
    """Whether the source's storage, untouched, is storage for the reshaped result."""
    source, result = dense(source), dense(result)
    return _can_share(source, result, ignore_element_type) and position_is_valid_on(source, result)


@diagnosed
def transpose_is_bitcast(
    source: AnyShape | str,
    result: AnyShape | str,
    permutation: Iterable[int],
    *,
    ignore_element_type: bool = False,
) -> bool:
    """Whether the source's storage, untouched, is storage for the transposed result."""
    source, result = dense(source), dense(result)
    order, before = check_transpose(source.sizes, result.sizes, permutation), _position(source)
    return _can_share(source, result, ignore_element_type) and agree(
        lambda index: before(untransposed(index, order)), _position(result), result.sizes
    )


def _can_share(source: Shape, result: Shape, ignore_element_type: bool) -> bool:
    """The result may leave out padding at the end, but cannot add any."""
    return (
        (ignore_element_type or source.element_type == result.element_type)
        and source.element_size_in_bits == result.element_size_in_bits
        and source.layout.memory_space == result.layout.memory_space
        and source.size_bytes >= result.size_bytes
    )


def _position(shape: Shape) -> Formula:
    return partial(tiling.position, shape.layout, shape.sizes)


def _reshaped(source: Shape, result: Shape) -> Formula:
    """The position in the source of each element of the result."""
    position, reshape = _position(source), Reshape(source.sizes, result.sizes)
    return lambda index: position(reshape.source_index(index))


@untraced
def view_as(buffer: object, shape: AnyShape | str) -> NDArray[Any]:
    """An array of `shape` over the memory of `buffer`, from its first byte, without a copy.

    The buffer is an `rt.Buffer`, an array without gaps, or any other object that exports its bytes.
    """
    import numpy as np

    from rt_types.layout.storage import bytes_of

    shape, storage = dense(shape), bytes_of(buffer)
    if (strides := shape.strides) is None or not element_of(shape).dtypes:
        raise ArgumentError(
            f"NumPy cannot describe {shape}\n"
            "note: rt.Buffer.from_storage(shape, data) views tiled and packed storage"
        )
    if storage.size < shape.size_bytes:
        raise ArgumentError(f"{shape} takes {shape.size_bytes} bytes, got {storage.size}")
    dtype = element_of(shape).dtypes[0]
    try:
        return np.ndarray(shape.sizes, dtype, storage, 0, [n * dtype.itemsize for n in strides])
    except (ValueError, OverflowError) as error:
        raise ArgumentError(f"NumPy cannot describe {shape}: {error}") from None
