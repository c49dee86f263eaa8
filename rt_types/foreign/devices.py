"""Arrays in a GPU's memory, of which only the description is ever read."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rt_types.errors import ArgumentError
from rt_types.foreign import dlpack, frameworks
from rt_types.foreign.views import explaining

_HAVE_POINTERS = (2, 10, 13, 14)
"""DLPack's CUDA, ROCm, managed and oneAPI memory. The other devices have opaque handles."""


@dataclass(frozen=True)
class DeviceArray:
    """It has those attributes of an ndarray that describe one. An ndarray's `repr` would crash."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    address: int
    owner: object

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize


def as_device_array(value: Any, who: str) -> DeviceArray | None:
    """None unless `value` is on a device. DLPack comes first, since it has more element types."""
    if isinstance(value, np.ndarray) or frameworks.is_off_gpu(value):
        return None
    with explaining(value, who):
        if (device := dlpack.device_of(value)) is not None:
            if device not in _HAVE_POINTERS:
                return None
            frameworks.check_on_device(value)
            dtype, shape, strides, address, owner, _ = dlpack.describe(value)
            steps = None if strides is None else [stride * dtype.itemsize for stride in strides]
            return _checked(dtype, shape, steps, address, owner)
        if (interface := getattr(value, "__cuda_array_interface__", None)) is None:
            return None
        if interface.get("mask") is not None:
            raise ArgumentError("the array has a mask, which would be lost\nnote: fill it in first")
        dtype, address = np.dtype(interface["typestr"]), interface["data"][0] or 0
        return _checked(dtype, interface["shape"], interface.get("strides"), address, value)


def _checked(
    dtype: np.dtype[Any], shape: Any, strides: Any, address: int, owner: object
) -> DeviceArray:
    sizes = tuple(map(operator.index, shape))
    if strides is None:
        strides = [dtype.itemsize * math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    steps = tuple(map(operator.index, strides))
    if min(sizes, default=0) < 0 or len(steps) != len(sizes) or not (address or 0 in sizes):
        raise ArgumentError(
            f"no array has the shape {sizes}, the strides {steps} and the address {address:#x}\n"
            "note: pass one with values"
        )
    return DeviceArray(dtype, sizes, steps, operator.index(address), owner)
