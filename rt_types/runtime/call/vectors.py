"""Vectors as arguments and results: arrays of the vector's shape, which are copied."""

import numpy as np
from xdsl.dialects.builtin import MemRefType, VectorType

from rt_types.abi.packing import arrays
from rt_types.abi.packing.stored import NDArray
from rt_types.elements import Element


def has_array(lane: Element) -> bool:
    """Lanes of other widths are packed without regard to bytes."""
    return bool(lane.dtypes) and lane.bits in (1, 8 * lane.size_bytes)


def _rows(type: VectorType) -> tuple[int, int]:
    """Each row is one machine vector, padded to its alignment."""
    lanes = (type.get_shape() or (1,))[-1]
    return type.element_count() // lanes, lanes


def encode_vector(
    value: object, type: VectorType, lane: Element, size_bytes: int, who: str
) -> bytes:
    array = arrays.check_array(
        value, MemRefType(type.element_type, type.shape), lane, who, shown=type, lasts=False
    )
    rows = np.ascontiguousarray(array, arrays.native(array.dtype)).reshape(_rows(type))
    data = np.packbits(rows, axis=1, bitorder="little") if lane.bits == 1 else rows.view(np.uint8)
    return np.pad(data, ((0, 0), (0, size_bytes // len(data) - data.shape[1]))).tobytes()


def decode_vector(type: VectorType, lane: Element, data: bytes) -> NDArray:
    count, lanes = _rows(type)
    rows = np.frombuffer(data, np.uint8).reshape(count, -1)
    rows = np.unpackbits(rows, axis=1, bitorder="little") if lane.bits == 1 else rows
    array: NDArray = rows[:, : lanes * lane.size_bytes].copy().view(lane.dtypes[0])
    return array.reshape(type.get_shape())
