"""One Python value as a memref, and one memref as a Python value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Number

import numpy as np
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute

from rt_types.abi.packing import arrays, stored
from rt_types.abi.packing.memrefs import PackedMemRef, pack_checked
from rt_types.abi.packing.stored import Held, NDArray
from rt_types.abi.targets import Target
from rt_types.elements import Element
from rt_types.errors import ArgumentError, Error, KernelError
from rt_types.foreign.frameworks import mark_written
from rt_types.layout.algebra.placement import Placement
from rt_types.layout.xla.values import Layout
from rt_types.runtime.buffers import Buffer, buffer_at
from rt_types.runtime.call import staging
from rt_types.runtime.call.scalars import encode_scalar
from rt_types.runtime.transfer import transfer
from rt_types.types.layouts import LayoutAttr, placement_of
from rt_types.types.shaped import AnyMemRefType


@dataclass(slots=True)
class Loan:
    """An array or a Buffer that native code borrows as a memref: in place, or else as a copy."""

    who: str
    type: AnyMemRefType
    element: Element
    is_written: bool
    given: Held
    mismatch: str | None
    passed: Held
    """What the descriptor points into, and so what owns a view of it."""
    tensor: Attribute | None = None
    """The type of the tensor that it is, whose value must not change."""
    source: object = None
    """The value as the user gave it, which may be another library's."""

    @staticmethod
    def of(
        value: object,
        type: AnyMemRefType,
        element: Element,
        who: str,
        is_written: bool,
        tensor: Attribute | None = None,
        lasts: bool = True,
    ) -> Loan:
        """Check the element type, the rank and the sizes. Nothing is copied yet."""
        if tensor and isinstance(value, Number | np.generic):
            value = _number_as_tensor(value, type, element, who, tensor)
        given = arrays.check_value(value, type, element, who, tensor, lasts)
        mismatch = arrays.layout_mismatch(given, type, element)
        return Loan(who, type, element, is_written, given, mismatch, given, tensor, value)

    @property
    def is_writable(self) -> bool:
        return stored.facade(self.given).flags.writeable

    def refusal(self, remedy: str, why: str = "") -> ArgumentError:
        wanted = f"{self.tensor} in the layout {self._layout}" if self.tensor else self.type
        fault = f"{self.who} does not lie as {wanted} says: {self.mismatch}"
        return ArgumentError(f"{fault}{'; ' * bool(why)}{why}\nnote: {remedy}")

    def refusal_to_copy(self) -> ArgumentError:
        remedy = arrays.remedy(self.given, self.type)
        if self.tensor and placement_of(self.type) is None:
            remedy = f"convert it with rt.relayout(..., '{self._layout}')"
        return self.refusal(f"{remedy}, or use on_mismatch='copy'")

    @property
    def _layout(self) -> Layout:
        """That of a tensor."""
        stated = self.type.layout if isinstance(self.type, MemRefType) else None
        return (
            stated.data
            if isinstance(stated, LayoutAttr)
            else Layout.row_major(len(self.given.shape))
        )

    def lend(self, target: Target) -> PackedMemRef:
        """The descriptor, of a copy if there is a mismatch."""
        if self.mismatch:
            self.passed = self._room()
            transfer(self.given, self.passed, self.element)
        return pack_checked(self.passed, self.type, target, self.who)

    def give_back(self) -> None:
        """Pass on what was written to a copy, and tell its library of the write."""
        if not self.is_written:
            return
        mark_written(self.source)
        if self.passed is not self.given:
            transfer(self.passed, self.given, self.element)

    def _room(self) -> Held:
        sizes, dtype = self.given.shape, self.given.dtype
        try:
            if (layout := arrays.required_layout(self.type, sizes)) is not None:
                return Buffer(stored.shape_for(dtype, sizes, layout))
            strides = staging.complete_strides(sizes, arrays.required_strides(self.type, sizes))
            if not staging.repeats_elements(sizes, strides):
                return staging.empty(sizes, dtype, strides)
        except (MemoryError, ValueError, OverflowError):
            is_placed = isinstance(self.type, MemRefType) and placement_of(self.type) is not None
            remedy = "pass a Buffer in that layout" if is_placed else "declare the strides as '?'"
            raise self.refusal(
                f"{remedy}, so that it needs none",
                f"there is no memory for a copy of shape {sizes}",
            ) from None
        raise self.refusal(
            "pass a view with those strides, such as np.broadcast_to gives",
            "no copy can, because that layout gives several indices one element",
        )


def _number_as_tensor(
    number: object, type: AnyMemRefType, element: Element, who: str, tensor: Attribute
) -> NDArray:
    """An array of rank 0, by the rules of scalars. NumPy's scalar of that type keeps its bits."""
    if isinstance(type, MemRefType) and type.get_num_dims():
        raise ArgumentError(
            f"{who}: expected rank {type.get_num_dims()} for {tensor}, got a number, of rank 0\n"
            f"note: make an array with np.full(..., dtype='{element.dtypes[0]}')"
        )
    if isinstance(number, np.generic) and number.dtype in element.dtypes:
        return np.asarray(number)
    return np.frombuffer(encode_scalar(number, element, who), element.dtypes[0]).reshape(()).copy()


def endangered(loans: Sequence[Loan]) -> list[Loan]:
    """The tensors that would change where they lie, since a memref over them is written."""
    return [
        loan
        for loan in loans
        if loan.tensor
        and not loan.mismatch
        and any(other.is_written and staging.overlap(loan.given, other.given) for other in loans)
    ]


def keep_values(loans: Sequence[Loan]) -> None:
    for loan in endangered(loans):
        loan.mismatch = "it overlaps a memref that the kernel writes"


def refuse_hidden_overlaps(loans: Sequence[Loan]) -> None:
    """A copy would not see the writes to memory that it shares, nor pass on its own."""
    loans = [loan for loan in loans if not loan.tensor]
    for loan in (loan for loan in loans if loan.mismatch):
        memory = stored.footprint(loan.given)
        for other in loans:
            if other is loan:
                is_hidden = loan.is_written and staging.repeats_elements(
                    memory.shape, memory.strides, memory.itemsize
                )
            else:
                is_written = loan.is_written or other.is_written
                is_hidden = is_written and staging.overlap(loan.given, other.given)
            if is_hidden:
                raise loan.refusal(
                    "pass a copy of your own, or declare the layout that it has",
                    f"a copy would hide its overlap with {'itself' if other is loan else other.who}"
                    ", and the kernel writes there",
                )


def placed_value(placement: Placement, view: NDArray) -> Buffer:
    """The Buffer for a tiled or packed memref, from the array that its descriptor describes."""
    try:
        layout = placement.layout_for(view.shape)
        return buffer_at(view, stored.shape_for(view.dtype, view.shape, layout))
    except Error as error:
        raise KernelError(f"a result cannot be a Buffer: {error}") from None
