"""Values of one type, between Python and the bytes that native code reads and writes."""

import ctypes
import struct
from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any

import numpy as np

from rt_types.abi.descriptor import field_offset_bytes, ranked_storage
from rt_types.abi.packing import arrays, stored
from rt_types.abi.packing.scalars import decode_scalar, encode_scalar, encode_vector
from rt_types.abi.packing.specs import MemRefSpec, Spec, VectorSpec
from rt_types.abi.packing.stored import NDArray
from rt_types.abi.storage import Storage, leaves
from rt_types.abi.targets import Target
from rt_types.elements import Kind
from rt_types.errors import Error, KernelError
from rt_types.runtime.buffers import Buffer, buffer_at
from rt_types.runtime.call.borrowing import Borrowed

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


def write(address: int, data: bytes) -> None:
    memory_of(len(data))(address).raw = data


class ScalarCodec:
    def __init__(self, type: Spec) -> None:
        self.size_bytes = type.storage.size_bytes
        self._element = element = type.element
        name = f"i{element.bits}" if element.kind is Kind.INDEX else element.name
        self._format = struct.Struct(f"<{_FORMATS[name]}") if name in _FORMATS else None
        self._usual = int if element.is_integer else float

    def encode(self, value: object, who: str) -> bytes:
        if self._format and type(value) is self._usual:
            try:
                return self._format.pack(value)
            except (struct.error, OverflowError):
                pass  # `encode_scalar` converts or refuses it.
        return encode_scalar(value, self._element, who)

    def decode(self, data: bytes) -> object:
        if self._format:
            return self._format.unpack(data)[0]
        element = self._element
        if element.kind is Kind.BOOL:
            return bool(data[0] & 1)
        if element.is_integer or element.bits <= 8:
            return decode_scalar(element, data)
        number = np.frombuffer(data, element.dtypes[0])[0]
        return complex(number) if element.kind is Kind.COMPLEX else float(number)


class VectorCodec:
    """A vector is an array of its shape, which is copied."""

    def __init__(self, type: VectorSpec) -> None:
        self.size_bytes = type.storage.size_bytes
        self._type = type
        self._lanes = (type.sizes or (1,))[-1]

    def encode(self, value: object, who: str) -> bytes:
        return encode_vector(value, self._type, who)

    def decode(self, data: bytes) -> NDArray:
        lane, sizes = self._type.element, self._type.sizes
        rows = np.frombuffer(data, np.uint8).reshape(np.prod(sizes[:-1], dtype=int), -1)
        rows = np.unpackbits(rows, axis=1, bitorder="little") if lane.bits == 1 else rows
        array: NDArray = rows[:, : self._lanes * lane.size_bytes].copy().view(lane.dtypes[0])
        return array.reshape(sizes)


class MemRefCodec:
    """A memref is a descriptor of memory that both sides see."""

    def __init__(self, type: MemRefSpec, target: Target) -> None:
        self.type = type
        self.size_bytes = type.storage.size_bytes
        self.dtype = type.element.dtypes[0]
        self.axes_offsets_bytes = cache(partial(_axes_offsets_bytes, target))
        """Those of the sizes and the strides, in a descriptor of some rank."""
        self._target, self._rank = target, type.rank or 0
        self._head = _format_of(ranked_storage(0, target))
        self._head_at = memory_of(self._head.size)
        self._unranked = _format_of(type.storage) if type.rank is None else None
        self._forms: dict[Hashable, tuple[int, bytes]] = {}
        """The offset, and the bytes of the sizes and strides, of arrays that have fitted the type."""

    def borrow(
        self, value: object, who: str, is_written: bool, tensor: str | None, lasts: bool = True
    ) -> Borrowed:
        """`Borrowed.of`, which is quick for an array like one that has fitted before."""
        if type(value) is np.ndarray and value.flags.aligned and _form(value) in self._forms:
            return Borrowed(who, self.type, is_written, value, None, value, tensor, value)
        return Borrowed.of(value, self.type, who, is_written, tensor, lasts)

    def encode(self, borrowed: Borrowed, first: int, allocated: int) -> bytes:
        """The descriptor of what is passed, whose first element has the address `first`."""
        is_plain = not borrowed.mismatch and isinstance(borrowed.given, np.ndarray)
        form = _form(borrowed.given) if is_plain else None
        if (known := self._forms.get(form)) is None:
            passed = stored.array_view(borrowed.passed)
            data = arrays.descriptor_bytes(passed, self.type, 0, self._target, borrowed.who)
            known = self._head.unpack_from(data)[2], data[self._head.size :]
            if len(self._forms) == _MAX_FORMS:
                self._forms.clear()
            if form is not None:
                self._forms[form] = known
        offset, axes = known
        aligned = (first - offset * self.type.element.size_bytes) % 256**self._target.pointer_bytes
        data = self._head.pack(allocated, aligned, offset) + axes
        if self._unranked is None:
            return data
        borrowed.descriptor = ctypes.create_string_buffer(data)
        rank = len(borrowed.passed.shape)
        return self._unranked.pack(rank, ctypes.addressof(borrowed.descriptor))

    def unpack(self, address: int) -> tuple[int, int, int, int, int]:
        """The rank and the address of the ranked descriptor, and then its first three fields."""
        rank = self._rank
        if self._unranked:
            rank, address = self._unranked.unpack(memory_of(self._unranked.size)(address))
        allocated, aligned, offset = self._head.unpack(self._head_at(address))
        return rank, address, allocated, aligned, offset

    def decode(self, view: NDArray) -> NDArray | Buffer:
        """The value of a memref, from the array that its descriptor describes."""
        if self.type.placement is None:
            return view
        try:
            layout = self.type.placement.layout_for(view.shape)
            return buffer_at(view, stored.shape_for(view.dtype, view.shape, layout))
        except Error as error:
            raise KernelError(f"a result cannot be a Buffer: {error}") from None


Codec = ScalarCodec | VectorCodec | MemRefCodec


def codec_for(type: Spec, target: Target) -> Codec:
    if isinstance(type, MemRefSpec):
        return MemRefCodec(type, target)
    return VectorCodec(type) if isinstance(type, VectorSpec) else ScalarCodec(type)


def _format_of(storage: Storage) -> struct.Struct:
    """For a descriptor's pointers and indices, without any padding after the last."""
    return struct.Struct("".join(_FORMATS.get(leaf.scalar.type, "P") for leaf in leaves(storage)))


def _axes_offsets_bytes(target: Target, rank: int) -> tuple[int, int]:
    return field_offset_bytes("sizes", rank, target), field_offset_bytes("strides", rank, target)


def _form(array: Any) -> Hashable:
    """All but its address that decides whether an array fits a type."""
    return array.dtype, array.shape, array.strides
