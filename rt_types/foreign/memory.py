"""Arrays over memory that something else owns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Described:
    """Memory with an `__array_interface__`. An array of it keeps `owner` alive."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__ = interface
        self.owner = owner


def array_at(
    address: int,
    dtype: np.dtype[Any],
    shape: Sequence[int],
    strides: Sequence[int] | None,
    owner: object,
    is_read_only: bool = False,
) -> NDArray[Any]:
    """`strides` count elements, and None means row-major."""
    if 0 in shape:  # It may have no address.
        return np.empty(shape, dtype)
    interface = {
        "version": 3,
        "typestr": f"|V{dtype.itemsize}",  # No typestr names the dtypes of ml_dtypes.
        "shape": tuple(shape),
        "strides": None if strides is None else tuple(n * dtype.itemsize for n in strides),
        "data": (address, is_read_only),
    }
    return np.asarray(Described(interface, owner)).view(dtype)
