"""Arrays into descriptors and back, for any target."""

import ctypes
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from xdsl.ir import Attribute

from rt_types.abi.descriptor import (
    Descriptor,
    UnrankedDescriptor,
    field_offset_bytes,
    ranked_storage,
)
from rt_types.abi.packing import PackedMemRef, arrays, stored
from rt_types.abi.packing.specs import MemRefSpec
from rt_types.abi.packing.stored import NDArray
from rt_types.abi.storage import Storage, leaves
from rt_types.abi.targets import Target, find_target
from rt_types.abi.values import spec_of, storage_of
from rt_types.arguments import diagnosed
from rt_types.errors import AbiError, ArgumentError
from rt_types.foreign.devices import DeviceArray, as_device_array
from rt_types.foreign.dynamo import untraced
from rt_types.layout.algebra.strided import MAX_RANK, UNKNOWN
from rt_types.types.parser import as_type
from rt_types.types.printer import mlir_text
from rt_types.types.shaped import AnyMemRefType

_Bytes = bytes | bytearray | memoryview


@untraced
@diagnosed
def pack_memref(
    array: object,
    type: Attribute | str,
    *,
    target: str | None = None,
    index_bits: int = 64,
    address: int | None = None,
    descriptor_address: int | None = None,
) -> PackedMemRef:
    """Describe an array, on any device, or a Buffer as a memref of `type`. Nothing is copied or read.

    For another machine, give the `address` that the first element will have there, and for an
    unranked memref the `descriptor_address` at which `ranked_data` will be put.
    """
    machine = find_target(target, index_bits)
    memref = memref_spec(type, machine)
    data, viewed = describe(array, memref, machine, address, "the array")
    if memref.rank is not None:
        return PackedMemRef(decode(memref.storage, data), data, data, viewed)
    kept = np.frombuffer(data, np.uint8).copy()
    pointer = _pointer(
        descriptor_address, kept, "descriptor_address", machine, machine.pointer_bytes
    )
    slots = UnrankedDescriptor(viewed.ndim, pointer).slots
    return PackedMemRef(slots, arrays.encode(memref.storage, slots), data, (viewed, kept))


def check_elements(packed: PackedMemRef, memref: MemRefSpec, who: str) -> None:
    """A descriptor does not tell its element type, but the array that it keeps alive does."""
    array: Any = packed._alive[0] if isinstance(packed._alive, tuple) else packed._alive
    if array is not None:
        arrays.check_shape(array, array, memref, who, memref.text)


def refuse_buffer_resource(pointer_bits: int, who: str) -> None:
    if pointer_bits > 64:
        raise ArgumentError(
            f"{who}: a pointer of {pointer_bits} bits is a buffer resource, which no array has\n"
            "note: declare its slots as pointers, and give their bits as numbers"
        )


def describe(
    value: object, memref: MemRefSpec, target: Target, address: int | None, who: str
) -> tuple[bytes, arrays.AnyArray]:
    """The ranked descriptor of `value`, and an array that keeps its memory alive."""
    refuse_buffer_resource(target.pointer_bits(memref.space), who)
    held: stored.ArrayOrBuffer | DeviceArray
    if on_device := as_device_array(value, who):
        arrays.check_shape(held := on_device, value, memref, who, memref.text)
        viewed: arrays.AnyArray = held
        memory = viewed
    else:
        held = arrays.check_value(value, memref, who)
        viewed, memory = stored.array_view(held), stored.memory_of(held)
    if mismatch := arrays.layout_mismatch(held, memref):
        raise ArgumentError(
            f"{who} does not have the layout of {memref}: {mismatch}\n"
            f"note: {arrays.remedy(held, memref)}"
        )
    first = _pointer(address, memory, "address", target, target.pointer_bits(memref.space) // 8)
    return arrays.descriptor_bytes(viewed, memref, first, target, who), viewed


@diagnosed
def unpack_memref(
    packed: PackedMemRef | _Bytes | Sequence[int],
    type: Attribute | str,
    *,
    target: str | None = None,
    index_bits: int = 64,
    ranked_data: _Bytes | None = None,
) -> Descriptor[int]:
    """The fields of a memref of `type`, from its bytes or its slots.

    An unranked memref points to its ranked descriptor. Give that as `ranked_data`, or else it is
    read from this process's memory.
    """
    machine = find_target(target, index_bits)
    return unpack(packed, memref_spec(type, machine), machine, ranked_data)


def unpack(
    packed: PackedMemRef | _Bytes | Sequence[int],
    memref: MemRefSpec,
    machine: Target,
    ranked_data: _Bytes | None = None,
) -> Descriptor[int]:
    if isinstance(packed, PackedMemRef):
        ranked_data = packed.ranked_data if ranked_data is None else ranked_data
        packed = packed.data
    slots = _slots(memref.storage, packed, str(memref))
    if memref.rank is not None:
        return _agreeing(Descriptor.from_slots(slots), memref)
    unranked = UnrankedDescriptor.from_slots(slots)
    if not 0 <= unranked.rank <= MAX_RANK:
        raise ArgumentError(f"the rank is {unranked.rank}, not one from 0 to {MAX_RANK}")
    storage = ranked_storage(unranked.rank, machine, memref.space)
    if ranked_data is None:
        if not _is_host(machine) or not unranked.descriptor:
            raise ArgumentError(
                f"the descriptor at {unranked.descriptor:#x} is not in this process\n"
                "note: give its bytes as ranked_data"
            )
        end = field_offset_bytes("end", unranked.rank, machine)
        ranked_data = ctypes.string_at(unranked.descriptor, end).ljust(storage.size_bytes, b"\0")
    slots = _slots(storage, ranked_data, f"rank {unranked.rank}")
    return _agreeing(Descriptor.from_slots(slots), memref)


@untraced
@diagnosed
def view_memref(
    descriptor: Descriptor[int],
    type: Attribute | str,
    *,
    target: str | None = None,
    index_bits: int = 64,
    memory: _Bytes | NDArray | None = None,
    address: int = 0,
) -> NDArray:
    """The array that a descriptor describes, without a copy.

    It views `memory`, whose first byte has `address`. Without that it views this process's memory,
    which nothing can check, and which the caller has to keep alive.
    """
    machine = find_target(target, index_bits)
    memref = memref_spec(type, machine)
    element = memref.element
    if (layout := arrays.required_layout(memref, descriptor.sizes)) is not None:
        shape = stored.shape_for(element.dtypes[0], descriptor.sizes, layout)
        raise AbiError(
            f"no array can view {memref}, because strides cannot describe it\n"
            f"note: give the bytes from its aligned pointer to rt.Buffer.from_storage('{shape}', ...)"
        )
    unit, dtype = element.size_bytes, element.dtypes[0]
    if 0 in descriptor.sizes:
        return np.empty(descriptor.sizes, dtype)
    low, high = arrays.reach(descriptor)
    start = (descriptor.aligned + low * unit) % 256**machine.pointer_bytes
    size_bytes = (high - low + 1) * unit
    if memory is None and start and _is_host(machine):
        memory, address = memoryview((ctypes.c_char * size_bytes).from_address(start)), start
    available = np.frombuffer(b"" if memory is None else memory, np.uint8)
    if not address <= start <= address + len(available) - size_bytes:
        raise ArgumentError(
            f"the elements span {start:#x} to {start + size_bytes:#x}, but the memory spans "
            f"{address:#x} to {address + len(available):#x}\nnote: give the memory that holds them"
        )
    first = start - address + (descriptor.offset - low) * unit
    strides_bytes = [unit * stride for stride in descriptor.strides]
    return np.ndarray(descriptor.sizes, dtype, available, first, strides_bytes)


def _is_host(target: Target) -> bool:
    return target.architecture == find_target().architecture


def _integer(value: object, what: str) -> int:
    if not isinstance(value, SupportsIndex):
        raise ArgumentError(f"{what} must be an int, not {type(value).__name__}")
    return operator.index(value)


def memref_spec(type: Attribute | str, target: Target) -> MemRefSpec:
    memref = as_type(type)
    if not isinstance(memref, AnyMemRefType):
        raise AbiError(f"{mlir_text(memref)} has no descriptor\nnote: give a memref type")
    storage_of(memref, target)
    if not isinstance(spec := spec_of(memref, target), MemRefSpec):
        raise AbiError(
            f"NumPy has no dtype for the elements of {mlir_text(memref)}\nnote: view them as bytes"
        )
    return spec


def _pointer(
    given: int | None, array: arrays.AnyArray, name: str, target: Target, size_bytes: int
) -> int:
    """The address of the first element, once every element's fits a pointer."""
    address = arrays.address_of(array) if given is None else _integer(given, name)
    in_bytes = Descriptor(0, 0, 0, array.shape, array.strides)
    low, high = arrays.reach(in_bytes) if array.size else (0, 0)
    if address + low < 0 or address + high + array.itemsize > 256**size_bytes:
        raise ArgumentError(
            f"from the address {address:#x}, the data does not fit the pointers of {target.triple}\n"
            f"note: give the one that it will have there, as pack_memref's {name}="
        )
    return int(address)


def decode(storage: Storage, data: bytes) -> tuple[int, ...]:
    return tuple(
        int.from_bytes(data[at : at + scalar.size_bytes], "little", signed=scalar.type != "ptr")
        for _, _, at, scalar in leaves(storage)
    )


def _slots(storage: Storage, packed: _Bytes | Sequence[int], of: str) -> tuple[int, ...]:
    fields = leaves(storage)
    given: bytes | tuple[int, ...]
    if isinstance(packed, _Bytes):
        given, unit, wanted = bytes(packed), "bytes", storage.size_bytes
    else:
        given, unit, wanted = tuple(_integer(n, "a slot") for n in packed), "slots", len(fields)
    if len(given) != wanted:
        raise ArgumentError(
            f"a descriptor of {of} has {wanted} {unit}, not {len(given)}\n"
            "note: check the type, the target and index_bits"
        )
    if isinstance(given, bytes):
        return decode(storage, given)
    truncated = decode(storage, arrays.encode(storage, given))
    for (name, _, _, scalar), number, kept in zip(fields, given, truncated, strict=True):
        if number != kept:
            raise ArgumentError(f"{name} is {number}, which does not fit its {scalar.type}")
    return given


def _agreeing(descriptor: Descriptor[int], type: MemRefSpec) -> Descriptor[int]:
    """A field that contradicts the type is the usual sign of a wrong target or index width."""
    sizes = descriptor.sizes
    view = type.fields(len(sizes))
    fields = [(f"size on axis {k}", n, 0 if n < 0 else view.sizes[k]) for k, n in enumerate(sizes)]
    if 0 not in sizes:
        fields.append(("offset", descriptor.offset, view.offset))
        pairs = zip(descriptor.strides, arrays.required_strides(type, sizes), strict=True)
        fields += [(f"stride on axis {k}", *pair) for k, pair in enumerate(pairs) if sizes[k] != 1]
    for name, found, stated in fields:
        if stated not in (UNKNOWN, found):
            raise ArgumentError(
                f"the {name} is {found}, which {type} cannot have\n"
                "note: check the type, the target and index_bits"
            )
    return descriptor
