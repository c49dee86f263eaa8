"""Values of one type, between Python and the memory of a hosted call."""

import ctypes
import struct
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.ir import Attribute

from rt_types.abi.descriptor import (
    UnrankedDescriptor,
    field_offset_bytes,
    ranked_storage,
    unranked_storage,
)
from rt_types.abi.packing import stored
from rt_types.abi.packing.stored import NDArray
from rt_types.abi.storage import Storage, leaves
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.elements import Element, Kind
from rt_types.errors import KernelError
from rt_types.runtime.call.borrowing import Loan, placed_value
from rt_types.runtime.call.scalars import decode_scalar, encode_scalar
from rt_types.runtime.call.vectors import decode_vector, encode_vector
from rt_types.runtime.callbacks.owners import Owner, Owners
from rt_types.runtime.jit import cpython
from rt_types.types.layouts import placement_of
from rt_types.types.shaped import AnyMemRefType

_FORMATS = {"f32": "f", "f64": "d"} | {
    f"{prefix}{bits}": code.upper() if prefix == "ui" else code
    for prefix in ("i", "si", "ui")
    for bits, code in {8: "b", 16: "h", 32: "i", 64: "q"}.items()
}
_MAX_FORMS = 64


@cache
def memory_of(size_bytes: int) -> Callable[[int], Any]:
    """What gives the buffer of this size at an address."""
    return (ctypes.c_char * size_bytes).from_address


class Plain:
    """A scalar or a vector, which is copied."""

    def __init__(self, type: Attribute, element: Element, target: Target) -> None:
        self.type = type
        self.element = element
        self.size_bytes = storage_of(type, target).size_bytes
        self._at = memory_of(self.size_bytes)
        name = f"i{element.bits}" if element.name == "index" else element.name
        is_usual = name in _FORMATS and not isinstance(type, VectorType)
        self._format = struct.Struct(f"<{_FORMATS[name]}") if is_usual else None
        self._usual = int if element.is_integer else float

    def read(self, address: int, owners: Owners, context: int) -> object:
        if self._format:
            return self._format.unpack(self._at(address))[0]
        data, element = self._at(address).raw, self.element
        if isinstance(self.type, VectorType):
            return decode_vector(self.type, element, data)
        if element.kind is Kind.BOOL:
            return bool(data[0] & 1)
        if element.is_integer or element.bits <= 8:
            return decode_scalar(element, data)
        number = np.frombuffer(data, element.dtypes[0])[0]
        return complex(number) if element.kind is Kind.COMPLEX else float(number)

    def encode(self, value: object, who: str) -> bytes:
        if self._format and type(value) is self._usual:
            with suppress(struct.error, OverflowError):  # The long way has the last word.
                return self._format.pack(value)
        if isinstance(self.type, VectorType):
            return encode_vector(value, self.type, self.element, self.size_bytes, who)
        return encode_scalar(value, self.element, who)


class Viewed:
    """A memref, whose memory both sides see."""

    def __init__(
        self,
        type: AnyMemRefType,
        element: Element,
        target: Target,
        may_write: Callable[[Owner], bool],
    ) -> None:
        """`may_write` tells whether a view of memory that is writable may be so too."""
        self.type = type
        self.element = element
        self.size_bytes = storage_of(type, target).size_bytes
        self._target = target
        self._may_write = may_write
        self._dtype = element.dtypes[0]
        self._rank = type.get_num_dims() if isinstance(type, MemRefType) else None
        self._placement = placement_of(type)
        self._axes = cache(partial(_axes_offsets_bytes, target))
        self._fitting: dict[Hashable, tuple[int, bytes]] = {}
        self._base = _format_of(ranked_storage(0, target))
        self._unranked = _format_of(unranked_storage(target))
        self._base_at = memory_of(self._base.size)
        self._view_of = cpython.viewer(target)

    def read(self, address: int, owners: Owners, context: int) -> object:
        if (rank := self._rank) is None:
            rank, address = self._unranked.unpack(memory_of(self._unranked.size)(address))
        allocated, aligned, offset = self._base.unpack(self._base_at(address))
        if (owner := owners.find(context, allocated, aligned)) is None:
            raise KernelError(
                f"a {self.type} views memory that was freed, or that has no owner\n"
                "note: do not deallocate it before Python has it"
            )
        is_writable, unit = owner.is_writable and self._may_write(owner), self.element.size_bytes
        sizes, strides = self._axes(rank)
        view = self._view_of(
            *(context, None, owner, is_writable, self._dtype, unit),
            *(aligned + offset * unit, rank, address + sizes, address + strides),
        )
        return placed_value(self._placement, view) if self._placement else view

    def loan(
        self, value: object, who: str, is_written: bool = False, tensor: Attribute | None = None
    ) -> Loan:
        """`Loan.of`, which is quick for an array like one that has fitted before."""
        if type(value) is np.ndarray and value.flags.aligned and _form(value) in self._fitting:
            return Loan(who, self.type, self.element, is_written, value, None, value, tensor)
        return Loan.of(value, self.type, self.element, who, is_written, tensor)

    def lend(self, loan: Loan, owners: Owners, is_argument: bool) -> tuple[bytes, int]:
        """The memref of a loan, and its `allocated` pointer."""
        offset, axes = self._view(loan)
        owner = Owner.of(loan.passed, not is_argument or (loan.is_writable and not loan.tensor))
        if is_argument:
            owner.is_copy = bool(loan.mismatch)
        first = stored.facade(loan.passed).ctypes.data
        allocated, aligned = owners.add(owner, first), first - offset * self.element.size_bytes
        data = self._base.pack(allocated, aligned % 2**64, offset) + axes
        if self._rank is None:
            owner.descriptor = kept = ctypes.create_string_buffer(data)
            slots = UnrankedDescriptor(len(loan.passed.shape), ctypes.addressof(kept)).slots
            data = self._unranked.pack(*slots)
        return data, allocated

    def _view(self, loan: Loan) -> tuple[int, bytes]:
        """The offset, and the bytes of the sizes and strides. A copy is made if one is needed."""
        form = (
            None if loan.mismatch or not isinstance(loan.given, np.ndarray) else _form(loan.given)
        )
        if (found := self._fitting.get(form)) is None:
            data = loan.lend(self._target).ranked_data
            found = self._base.unpack_from(data)[2], data[self._base.size :]
            if len(self._fitting) == _MAX_FORMS:
                self._fitting.clear()
            if form is not None:
                self._fitting[form] = found
        return found


def _format_of(storage: Storage) -> struct.Struct:
    """For a descriptor's pointers and indices, without any padding after the last."""
    return struct.Struct("".join(_FORMATS.get(leaf.scalar.type, "P") for leaf in leaves(storage)))


def _form(array: NDArray) -> Hashable:
    """All but its address that decides whether an array fits a type."""
    return array.dtype, array.shape, array.strides


def _axes_offsets_bytes(target: Target, rank: int) -> tuple[int, int]:
    return field_offset_bytes("sizes", rank, target), field_offset_bytes("strides", rank, target)


def codec_for(
    type: Attribute, element: Element, target: Target, may_write: Callable[[Owner], bool]
) -> Plain | Viewed:
    if isinstance(type, AnyMemRefType):
        return Viewed(type, element, target, may_write)
    return Plain(type, element, target)


def write(address: int, data: bytes) -> None:
    memory_of(len(data))(address).raw = data
