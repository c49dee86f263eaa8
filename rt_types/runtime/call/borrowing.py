"""Arrays and Buffers that native code borrows as memrefs, and the copies that some of them need."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from rt_types.abi.packing import arrays, stored
from rt_types.abi.packing.scalars import encode_scalar
from rt_types.abi.packing.specs import MemRefSpec
from rt_types.abi.packing.stored import ArrayOrBuffer, NDArray
from rt_types.errors import ArgumentError
from rt_types.foreign.frameworks import mark_written
from rt_types.layout.algebra.strided import UNKNOWN, Static
from rt_types.layout.xla.values import Layout
from rt_types.runtime.buffers import Buffer
from rt_types.runtime.transfer import transfer

_OVERLAP_EFFORT = 100_000


@dataclass(slots=True)
class Borrowed:
    """An array or a Buffer that native code borrows as a memref: in place, or else as a copy."""

    who: str
    type: MemRefSpec
    is_written: bool
    given: ArrayOrBuffer
    mismatch: str | None
    passed: ArrayOrBuffer
    """What the descriptor points into, and so what owns a view of it."""
    tensor: str | None = None
    """The type of the tensor that it is, whose value must not change."""
    source: object = None
    """The value as the user gave it, which may be another library's."""
    descriptor: Any = None
    """What an unranked memref of it points to."""

    @staticmethod
    def of(
        value: object,
        type: MemRefSpec,
        who: str,
        is_written: bool,
        tensor: str | None = None,
        lasts: bool = True,
    ) -> Borrowed:
        """Check the element type, the rank and the sizes. Nothing is copied yet."""
        if tensor and isinstance(value, Number | np.generic):
            value = _number_as_tensor(value, type, who, tensor)
        given = arrays.check_value(value, type, who, tensor, lasts)
        mismatch = arrays.layout_mismatch(given, type)
        return Borrowed(who, type, is_written, given, mismatch, given, tensor, value)

    @property
    def is_writable(self) -> bool:
        return stored.array_view(self.given).flags.writeable

    def refusal(self, remedy: str, why: str = "") -> ArgumentError:
        wanted = f"{self.tensor}, which is {self._layout}" if self.tensor else self.type
        fault = f"{self.who} does not have the layout of {wanted}: {self.mismatch}"
        return ArgumentError(f"{fault}{'; ' * bool(why)}{why}\nnote: {remedy}")

    def refusal_to_copy(self) -> ArgumentError:
        remedy = arrays.remedy(self.given, self.type)
        if self.tensor and self.type.placement is None:
            remedy = f"convert it with rt.relayout(..., '{self._layout}')"
        return self.refusal(f"{remedy}, or use on_mismatch='copy'")

    @property
    def _layout(self) -> Layout:
        """That of a tensor."""
        return self.type.layout or Layout.row_major(len(self.given.shape))

    def copy_in(self) -> None:
        """Make the copy that is passed in place of the array, if there is a mismatch."""
        if self.mismatch:
            self.passed = self._allocate_copy()
            transfer(self.given, self.passed, self.type.element)

    def copy_back(self) -> None:
        """Pass on what was written to a copy, and tell its library of the write."""
        if not self.is_written:
            return
        mark_written(self.source)
        if self.passed is not self.given:
            transfer(self.passed, self.given, self.type.element)

    def _allocate_copy(self) -> ArrayOrBuffer:
        sizes, dtype = self.given.shape, self.given.dtype
        try:
            if (layout := arrays.required_layout(self.type, sizes)) is not None:
                return Buffer(stored.shape_for(dtype, sizes, layout))
            strides = _complete_strides(sizes, arrays.required_strides(self.type, sizes))
            if not _repeats_elements(sizes, strides):
                return _strided_array(sizes, dtype, strides)
        except (MemoryError, ValueError, OverflowError):
            is_tiled = self.type.placement is not None
            remedy = "pass a Buffer in that layout" if is_tiled else "declare the strides as '?'"
            raise self.refusal(
                f"{remedy}, so that it needs none",
                f"there is no memory for a copy of shape {sizes}",
            ) from None
        raise self.refusal(
            "pass a view with those strides, such as np.broadcast_to gives",
            "no copy can, because that layout gives several indices one element",
        )


def _number_as_tensor(number: object, type: MemRefSpec, who: str, tensor: str) -> NDArray:
    """An array of rank 0, by the rules of scalars. NumPy's scalar of that type keeps its bits."""
    element = type.element
    if type.rank:
        raise ArgumentError(
            f"{who}: expected rank {type.rank} for {tensor}, got a number, of rank 0\n"
            f"note: make an array with np.full(..., dtype='{element.dtypes[0]}')"
        )
    if isinstance(number, np.generic) and number.dtype in element.dtypes:
        return np.asarray(number)
    return np.frombuffer(encode_scalar(number, element, who), element.dtypes[0]).reshape(()).copy()


def overwritten_tensors(arguments: Sequence[Borrowed]) -> list[Borrowed]:
    """The tensors whose values would change, since they overlap a memref that is written."""
    return [
        argument
        for argument in arguments
        if argument.tensor
        and not argument.mismatch
        and any(other.is_written and overlap(argument.given, other.given) for other in arguments)
    ]


def protect_tensors(arguments: Sequence[Borrowed]) -> None:
    for argument in overwritten_tensors(arguments):
        argument.mismatch = "it overlaps a memref that the kernel writes"


def refuse_hidden_overlaps(arguments: Sequence[Borrowed]) -> None:
    """A copy would not see the writes to memory that it shares, nor pass on its own."""
    arguments = [argument for argument in arguments if not argument.tensor]
    for argument in (argument for argument in arguments if argument.mismatch):
        memory = stored.memory_of(argument.given)
        for other in arguments:
            if other is argument:
                is_hidden = argument.is_written and _repeats_elements(
                    memory.shape, memory.strides, memory.itemsize
                )
            else:
                is_written = argument.is_written or other.is_written
                is_hidden = is_written and overlap(argument.given, other.given)
            if is_hidden:
                raise argument.refusal(
                    "pass a copy of your own, or declare the layout that it has",
                    f"a copy would hide its overlap with {'itself' if other is argument else other.who}"
                    ", and the kernel writes there",
                )


def has_room_for(type: MemRefSpec, sizes: Sequence[int]) -> bool:
    """Whether a memref of this type and these sizes can have an element for each index."""
    strides = _complete_strides(sizes, arrays.required_strides(type, sizes))
    return bool(type.placement) or not _repeats_elements(sizes, strides)


def _complete_strides(shape: Sequence[int], required: Sequence[Static]) -> list[int]:
    """Choose the strides that are left open, each to step over everything before it."""
    axes = list(zip(shape, required, strict=True))
    step = 1 + sum((size - 1) * abs(stride) for size, stride in axes if stride is not UNKNOWN)
    strides = []
    for size, stride in reversed(axes):
        strides.append(step if stride is UNKNOWN else stride)
        step *= size if stride is UNKNOWN else 1
    return strides[::-1]


def _strided_array(shape: Sequence[int], dtype: np.dtype[Any], strides: Sequence[int]) -> NDArray:
    """Memory for a copy: aligned, in the machine's byte order, and with these strides in elements."""
    steps = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    memory = np.empty(1 + sum(map(abs, steps)), arrays.native(dtype))
    first = -sum(min(step, 0) for step in steps) * dtype.itemsize
    byte_strides = [stride * dtype.itemsize for stride in strides]
    return np.ndarray(shape, memory.dtype, memory.view(np.uint8), first, byte_strides)


def _repeats_elements(shape: Sequence[int], strides: Sequence[int], unit: int = 1) -> bool:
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
    first, second = stored.memory_of(a), stored.memory_of(b)
    try:
        return bool(np.shares_memory(first, second, max_work=_OVERLAP_EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
