"""A whole call as slots, as one parameter buffer and as an array of pointers, for any target."""

import ctypes
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Attribute

from rt_types.abi.calculator import abi_under, each_type, with_offsets
from rt_types.abi.conventions import Convention, find_convention
from rt_types.abi.descriptor import Descriptor, UnrankedDescriptor, ranked_storage
from rt_types.abi.native_types import struct_storage
from rt_types.abi.packing import PackedArguments, PackedMemRef, arrays, memrefs
from rt_types.abi.packing.scalars import encode_scalar, encode_vector
from rt_types.abi.packing.specs import VectorSpec
from rt_types.abi.packing.stored import NDArray, aligned_bytes
from rt_types.abi.packing.tuples import flatten, nesting_of
from rt_types.abi.queries import as_signature
from rt_types.abi.records import ArgumentAbi, FunctionAbi
from rt_types.abi.runtime_structs import XlaContext
from rt_types.abi.storage import Array, align_up
from rt_types.abi.targets import Target, find_target
from rt_types.abi.values import AGGREGATES, as_memref, spec_of, storage_of
from rt_types.arguments import diagnosed
from rt_types.elements import find_element
from rt_types.errors import AbiError, ArgumentError
from rt_types.foreign.devices import as_device_array
from rt_types.foreign.dynamo import untraced
from rt_types.foreign.views import as_array
from rt_types.layout.algebra.strided import Strided
from rt_types.types.conversions import Conversion, Converter, members
from rt_types.types.printer import mlir_text
from rt_types.types.shaped import AnyMemRefType

_MAX_ALIGN_BYTES = 256
_MAX_DESCRIPTOR_BYTES = 2048


@untraced
@diagnosed
def pack_arguments(
    signature: Attribute | str,
    arguments: Iterable[object],
    convention: str = "unrolled",
    target: str | None = None,
    index_bits: int = 64,
    *,
    conversions: Iterable[Conversion] = (),
    address: int | None = None,
) -> PackedArguments:
    """Check the arguments of a call, and describe them as its parameters. No array is copied or read.

    Some slots point to descriptors, a context or room for the results. Those make up `memory`,
    which is in this process unless you give the `address` at which you will put it.
    """
    rules, machine = find_convention(convention), find_target(target, index_bits)
    written, convert = as_signature(signature), Converter(conversions)
    converted = each_type(lambda type: as_memref(convert(type)), written)
    abi = with_offsets(abi_under(rules, converted, machine))
    packer, given = _Packer(rules, machine, abi, address), list(arguments)
    has_context = rules.packs_arguments and not abi.leading_slots  # It is the first argument.
    if len(given) != len(abi.arguments) - has_context:
        raise ArgumentError(
            f"expected {len(abi.arguments) - has_context} arguments for "
            f"{mlir_text(written)}, got {len(given)}\nnote: give one value for each type"
        )
    if abi.leading_slots or has_context:
        packer.lead()
    results = packer.room_for_results() if abi.trailing_slots else 0
    for i, value in enumerate(given, has_context):
        argument, who = abi.arguments[i], f"argument {i}"
        text = mlir_text(written.inputs.data[i])
        values = flatten(value, nesting_of(argument.abi_type), who, text)
        for k, pair in enumerate(zip(argument.members or [argument], values, strict=False)):
            packer.add(*pair, f"{who}, member {k}" if argument.members else who)
    if abi.trailing_slots:
        packer.trail(results)
    return packer.packed()


def _lanes(value: object, type: VectorSpec, who: str) -> object:
    """A list becomes an array, by the rules of scalars."""
    if not isinstance(value, list | tuple):
        return value
    lanes = np.array(value, object)
    data = b"".join(encode_scalar(lane, type.element, who) for lane in lanes.flat)
    return np.frombuffer(data, type.element.dtypes[0]).reshape(lanes.shape)


def _aligned_zeros(size_bytes: int) -> NDArray:
    return aligned_bytes(size_bytes, _MAX_ALIGN_BYTES, np.zeros)


class _Packer:
    def __init__(
        self, convention: Convention, target: Target, abi: FunctionAbi, address: int | None
    ) -> None:
        self._convention, self._target, self._abi = convention, target, abi
        self._slots: list[tuple[object, bytes]] = []
        self._alive: list[object] = []
        count = 1 + len(members(argument.abi_type for argument in abi.arguments))
        self._memory = _aligned_zeros(abi.result_size_bytes + 2 * count * _MAX_DESCRIPTOR_BYTES)
        self._base = self._memory.ctypes.data if address is None else operator.index(address)
        self._used_bytes = 0

    def room_for_results(self) -> int:
        return self._place(bytes(self._abi.result_size_bytes), self._abi.result_align_bytes)

    def trail(self, results: int) -> None:
        """Pass the address of each result, and that of a pointer to the message."""
        parts = (r.members if r.abi_type.name == "tuple" else [r] for r in self._abi.results)
        addresses = [results + part.offset_bytes for group in parts for part in group]
        message = self._place(bytes(self._target.pointer_bytes))
        self._add_integers([*addresses, message], self._abi.trailing_slots)

    def lead(self) -> None:
        """Pass room for the results, or a context that points to it."""
        address = self.room_for_results()
        if self._convention.packs_arguments:
            context = struct_storage(XlaContext, self._target)
            fields = [address if name == "results" else 0 for name, _ in context.members]
            address = self._place(arrays.encode(context, fields))
        self._add_integers([address], self._abi.slots[:1])

    def add(self, argument: ArgumentAbi, value: object, who: str) -> None:
        if not isinstance(type := argument.abi_type, AnyMemRefType):
            self._slots.append(self._encode(type, value, who))
            return
        spec = memrefs.memref_spec(type, self._target)
        if isinstance(value, PackedMemRef):
            memrefs.check_elements(value, spec, who)
            descriptor, data = memrefs.unpack(value, spec, self._target), value.ranked_data
        else:
            data, value = memrefs.describe(value, spec, self._target, None, who)
            storage = ranked_storage(value.ndim, self._target, spec.space)
            descriptor = Descriptor.from_slots(memrefs.decode(storage, data))
        self._alive.append(value)
        slots = descriptor.slots if self._convention.has_descriptors else (descriptor.aligned,)
        if spec.rank is None:
            slots = UnrankedDescriptor(len(descriptor.sizes), self._place(data)).slots
        if argument.fields:
            slots = (self._place(arrays.encode(spec.storage, slots)),)
        self._add_integers(slots, argument.slots)

    def packed(self) -> PackedArguments:
        slots, data = self._abi.slots, bytearray()
        for slot, (_, encoded) in zip(slots, self._slots, strict=True):
            data += bytes((slot.offset_bytes or 0) - len(data))
            data += encoded.ljust(slot.size_bytes, b"\0")
        kept, memory = _aligned_zeros(len(data)), self._memory[: self._used_bytes]
        kept[:] = np.frombuffer(data, np.uint8)
        addresses = (kept.ctypes.data + (slot.offset_bytes or 0) for slot in slots)
        pointers: Any = (ctypes.c_void_p * len(slots))(*addresses)
        pointers.alive = kept, memory, self._alive
        values = tuple(value for value, _ in self._slots)
        return PackedArguments(values, bytes(data), pointers, memory.data)

    def _add_integers(self, numbers: Sequence[int], slots: Sequence[Any]) -> None:
        for number, size in zip(numbers, (slot.size_bytes for slot in slots), strict=True):
            self._slots.append((number, (number % 256**size).to_bytes(size, "little")))

    def _place(self, data: bytes, align_bytes: int = 1) -> int:
        """Put `data` in the memory, and give its address."""
        start = align_up(self._base + self._used_bytes, max(align_bytes, 16)) - self._base
        self._used_bytes = start + len(data)
        if not 0 < self._base <= 256**self._target.pointer_bytes - self._used_bytes:
            raise ArgumentError(
                f"the call needs memory at {self._base:#x}, which does not fit the pointers of "
                f"{self._target.triple}\nnote: give the address= at which you will put .memory"
            )
        self._memory[start : self._used_bytes] = np.frombuffer(data, np.uint8)
        return self._base + start

    def _encode(self, type: Any, value: object, who: str) -> tuple[object, bytes]:
        """The value of a slot that is no part of a memref, and its bytes."""
        storage = storage_of(type, self._target)
        if type.name in AGGREGATES:
            return value, self._encode_aggregate(type, storage, value, who)
        if getattr(storage, "type", None) == "ptr":
            bits = 8 * storage.size_bytes
            number, width = self._address(value, bits, who), find_element(f"ui{bits}")
            assert width is not None
            return number, encode_scalar(number, width, who)
        if (spec := spec_of(type, self._target)) is None:
            reason = f"Python has no value of {mlir_text(type)}"
            raise AbiError(
                f"{who}: {reason}\nnote: declare an integer of its size, and give its bits"
            )
        if isinstance(spec, VectorSpec):
            return value, encode_vector(_lanes(value, spec, who), spec, who)
        return value, encode_scalar(value, spec.element, who)[: storage.size_bytes]

    def _encode_aggregate(self, type: Any, storage: Any, value: object, who: str) -> bytes:
        if isinstance(storage, Array):
            types = [type.type] * storage.count
            offsets = [i * storage.element.size_bytes for i in range(storage.count)]
        else:
            types, offsets = type.types.data, list(storage.offsets_bytes.values())
        values, data = flatten(value, (None,) * len(types), who, mlir_text(type)), b""
        for i, offset in enumerate(offsets):
            _, encoded = self._encode(types[i], values[i], f"{who}, member {i}")
            data = data.ljust(offset, b"\0") + encoded
        return data

    def _address(self, value: Any, bits: int, who: str) -> object:
        """A pointer is a number, None, a number of ctypes such as a `c_void_p`, or a dense array."""
        if value is None or isinstance(value, ctypes._SimpleCData):
            return 0 if value is None else value.value or 0
        if isinstance(value, int | np.generic):
            return value
        array = as_device_array(value, who) or as_array(value, who)
        if array is None:
            return value
        memrefs.refuse_buffer_resource(bits, who)
        dense = Strided.row_major(array.shape).strides
        axes = zip(array.shape, array.strides, dense, strict=True)
        if array.size and any(n > 1 and found != step * array.itemsize for n, found, step in axes):
            raise ArgumentError(
                f"{who}: a pointer has no strides, but the array has {array.strides} for the shape "
                f"{array.shape}\nnote: pass a row-major one, or its address"
            )
        self._alive.append(array)
        return arrays.address_of(array)
