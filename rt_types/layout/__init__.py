"""Memory layouts, shapes and the index algebra, without xDSL or LLVM.

The names load on first use, since a type query needs none of them.
"""

from typing import TYPE_CHECKING

from rt_types.lazy import lazy_names

if TYPE_CHECKING:
    from rt_types.layout.algebra.bitcasts import (
        position_is_valid_on,
        reshape_is_bitcast,
        transpose_is_bitcast,
        view_as,
    )
    from rt_types.layout.algebra.indices import (
        add_offset,
        bitcast_source_index,
        broadcast_source_index,
        delinearize,
        holds_element,
        linearize,
        reshape_source_index,
        slice_source_index,
        transpose_source_index,
    )
    from rt_types.layout.xla.shapes import OpaqueShape, Shape, TupleShape, parse_shape
    from rt_types.layout.xla.values import Layout, Tile

__all__ = [
    "Layout",
    "OpaqueShape",
    "Shape",
    "Tile",
    "TupleShape",
    "add_offset",
    "bitcast_source_index",
    "broadcast_source_index",
    "delinearize",
    "holds_element",
    "linearize",
    "parse_shape",
    "position_is_valid_on",
    "reshape_is_bitcast",
    "reshape_source_index",
    "slice_source_index",
    "transpose_is_bitcast",
    "transpose_source_index",
    "view_as",
]

_HOMES = {
    "algebra.bitcasts": "position_is_valid_on reshape_is_bitcast transpose_is_bitcast view_as",
    "algebra.indices": """add_offset bitcast_source_index broadcast_source_index delinearize holds_element
        linearize reshape_source_index slice_source_index transpose_source_index""",
    "xla.shapes": "OpaqueShape Shape TupleShape parse_shape",
    "xla.values": "Layout Tile",
}

if not TYPE_CHECKING:
    __getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
