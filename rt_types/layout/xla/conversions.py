"""A layout's fields, from strides, and to and from JAX's layouts."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypeAlias

from rt_types.elements import XLA_ELEMENTS, Element, Kind, element_for_dtype
from rt_types.errors import ArgumentError, Error
from rt_types.layout import checks
from rt_types.layout.algebra.strided import strides_in_order
from rt_types.layout.checks import INT64_MIN, shown

Fields: TypeAlias = dict[str, Any]
"""The keyword arguments of `Layout`."""


class MissingPackageError(Error, ImportError):
    """An optional package is not installed."""


def from_strides(given_sizes: object, given_strides: object, given_unit: object) -> Fields:
    sizes, unit = checks.integers(given_sizes, "sizes"), checks.integer(given_unit, "itemsize", 1)
    per_axis = checks.one_per_dimension(given_strides, "strides", len(sizes))
    strides = checks.integers(per_axis, "strides", INT64_MIN)
    order = sorted(range(len(sizes)), key=lambda axis: (strides[axis], sizes[axis] > 1, -axis))
    if strides == tuple(step * unit for step in strides_in_order(sizes, order[::-1])):
        longer = [axis for axis in order if sizes[axis] != 1]
        return {"minor_to_major": _unpermuted(longer, len(sizes)) or order}
    if 0 in sizes:
        return {"minor_to_major": range(len(sizes))[::-1]}
    try:
        extents = _padded_extents(order, sizes, strides, unit)
    except ArgumentError as error:
        raise ArgumentError(
            f"no layout gives sizes {shown(sizes)} the strides {shown(strides)}: {error}\n"
            "note: copy the array, or pass itemsize if these strides count bytes"
        ) from None
    unit_axes = [axis for axis in reversed(range(len(sizes))) if axis not in extents]
    order = _unpermuted(list(extents), len(sizes)) or [*extents, *unit_axes]
    tile = [extents.get(axis, 1) for axis in order]
    while tile and tile[-1] == sizes[order[len(tile) - 1]]:
        tile.pop()
    return {"minor_to_major": order, "tiles": [tile[::-1]] if tile else []}


def _padded_extents(
    order: Sequence[int], sizes: Sequence[int], strides: Sequence[int], unit: int
) -> dict[int, int]:
    """The padded extent of each dimension that affects addresses, fastest first.

    The stride of a dimension of size 1 is never used, but the dimension may be a padded row.
    """
    moving = [axis for axis in order if sizes[axis] > 1]
    if moving and strides[moving[0]] > unit:
        moving[:0] = [axis for axis in order if strides[axis] == unit][:1]
    if moving and (fastest := strides[moving[0]]) != unit:
        raise ArgumentError(f"the least stride must be {unit}, got {fastest}")
    extents = {axis: sizes[axis] for axis in moving}
    for inner, outer in pairwise(moving):
        extents[inner], rest = divmod(strides[outer], strides[inner])
        if rest or extents[inner] < sizes[inner]:
            raise ArgumentError(
                f"dimension {outer} must step by a multiple of {strides[inner]} that is at least "
                f"{strides[inner] * sizes[inner]}, got {strides[outer]}"
            )
    return extents


def _unpermuted(order: list[int], rank: int) -> list[int] | None:
    """Row-major or column-major order, if `order` is that without some dimensions of size 1."""
    if order == sorted(order, reverse=True):
        return list(reversed(range(rank)))
    return list(range(rank)) if order == sorted(order) else None


def to_jax(layout: Fields, text: str) -> Any:
    tiles = tuple(tile.dimensions for tile in layout["tiles"])
    beyond_jax: dict[str, object] = {
        "the sparse format": layout["max_sparse_elements"] is not None,
        "'*' in a tile": any("*" in tile for tile in tiles),
        "'d' in a tile": any("d" in tile for tile in tiles),
        "bit planes": layout["bit_planes"],
        "an index or pointer type": layout["index_primitive_type"]
        or layout["pointer_primitive_type"],
        "tail padding": layout["tail_padding_alignment_in_elements"] != 1,
        "splits": layout["split_configs"],
        "a metadata prefix": layout["dynamic_shape_metadata_prefix_bytes"],
    }
    for feature, is_used in beyond_jax.items():
        if is_used:
            raise ArgumentError(f"{text} has {feature}, which JAX's layouts cannot state")
    try:
        from jax.experimental.layout import Layout as JaxLayout
    except ImportError as error:
        raise MissingPackageError(f"to_jax needs JAX: {error}\nnote: pip install -U jax") from None
    return JaxLayout(layout["minor_to_major"][::-1], tiles, layout["element_size_in_bits"])


def from_jax(given: Any, dtype: object) -> Fields:
    layout = getattr(given, "layout", given)  # A Format holds one.
    if not hasattr(layout, "major_to_minor") or not hasattr(layout, "tiling"):
        raise ArgumentError(
            f"expected a JAX Layout with major_to_minor and tiling, got {shown(layout)}\n"
            "note: an array's is array.format.layout"
        )
    order = checks.permutation(layout.major_to_minor, "major_to_minor")
    bits = getattr(layout, "sub_byte_element_size_in_bits", 0)
    if dtype is not None:
        element = _element(dtype)
        is_narrow = element.is_integer and element.kind is not Kind.BOOL and element.bits < 8
        if is_narrow and layout.tiling is not None:
            bits = bits or element.bits
    tiles = () if layout.tiling is None else layout.tiling
    return {"minor_to_major": order[::-1], "tiles": tiles, "element_size_in_bits": bits}


def _element(dtype: Any) -> Element:
    if isinstance(dtype, str) and dtype in XLA_ELEMENTS:
        return XLA_ELEMENTS[dtype]
    import numpy as np

    with suppress(TypeError, ValueError, SyntaxError):
        if element := element_for_dtype(np.dtype(dtype)):
            return element
    raise ArgumentError(f"expected a dtype, or an element type such as 's4', got {shown(dtype)}")
