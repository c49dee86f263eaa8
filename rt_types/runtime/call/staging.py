"""Copies of arguments that do not have the layout of their type."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rt_types.abi.packing.arrays import native
from rt_types.abi.packing.stored import ArrayOrBuffer, NDArray, memory_of
from rt_types.layout.algebra.strided import UNKNOWN, Static

_OVERLAP_EFFORT = 100_000


def complete_strides(shape: Sequence[int], required: Sequence[Static]) -> list[int]:
    """Choose the strides that are left open, each to step over everything before it."""
    stated = [
        (n, stride) for n, stride in zip(shape, required, strict=True) if stride is not UNKNOWN
    ]
    step = 1 + sum((size - 1) * abs(stride) for size, stride in stated)
    strides = []
    for size, stride in zip(reversed(shape), reversed(required), strict=True):
        strides.append(step if stride is UNKNOWN else stride)
        step *= size if stride is UNKNOWN else 1
    return strides[::-1]


def empty(shape: Sequence[int], dtype: np.dtype[Any], strides: Sequence[int]) -> NDArray:
    """Memory for a copy: aligned, in the machine's byte order, and with these strides in elements."""
    steps = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    memory = np.empty(1 + sum(map(abs, steps)), native(dtype))
    first = -sum(min(step, 0) for step in steps)
    byte_strides = [stride * dtype.itemsize for stride in strides]
    return np.ndarray(
        shape, memory.dtype, memory.view(np.uint8), first * dtype.itemsize, byte_strides
    )


def repeats_elements(shape: Sequence[int], strides: Sequence[int], unit: int = 1) -> bool:
    """Whether two indices lead to overlapping elements, each `unit` long."""
    axes = sorted(
        (abs(stride), size) for size, stride in zip(shape, strides, strict=True) if size > 1
    )
    reach = unit
    for stride, size in axes:
        if stride < reach:
            break
        reach += stride * (size - 1)
    else:
        return False
    if math.prod(shape) * unit > unit + sum(stride * (size - 1) for stride, size in axes):
        return True
    positions = np.zeros(1, np.int64)  # The axes interleave, so only the positions can tell.
    for stride, size in axes:
        positions = np.add.outer(positions, np.arange(size) * stride).ravel()
    return bool((np.diff(np.sort(positions)) < unit).any())


def overlap(a: ArrayOrBuffer, b: ArrayOrBuffer) -> bool:
    try:
        return bool(np.shares_memory(memory_of(a), memory_of(b), max_work=_OVERLAP_EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
