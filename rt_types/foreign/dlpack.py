"""DLPack in both directions. NumPy's own lacks bfloat16 and the small floats."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rt_types.arguments import diagnosed
from rt_types.elements import ELEMENTS, XLA_ELEMENTS, Element, Kind, element_for_dtype
from rt_types.errors import ArgumentError, ExportError
from rt_types.foreign.dynamo import untraced
from rt_types.foreign.memory import array_at

CPU = 1
VERSION = (1, 1)
READ_ONLY, _IS_COPIED, _IS_PADDED = 1, 2, 4
_MAX_RANK = 64
_HOST_DEVICES = (CPU, 3, 11)  # CUDA's and ROCm's pinned memory is the CPU's too.
_DEVICES = {2: "CUDA", 4: "OpenCL", 7: "Vulkan", 8: "Metal", 10: "ROCm", 13: "CUDA", 14: "oneAPI"}

_KIND_CODES = {
    Kind.SIGNLESS: 0, Kind.SIGNED: 0, Kind.INDEX: 0, Kind.UNSIGNED: 1, Kind.FLOAT: 2,
    Kind.COMPLEX: 5, Kind.BOOL: 6,
}  # fmt: skip
_FLOAT_CODES = {
    "bf16": 4, "f8E3M4": 7, "f8E4M3": 8, "f8E4M3B11FNUZ": 9, "f8E4M3FN": 10, "f8E4M3FNUZ": 11,
    "f8E5M2": 12, "f8E5M2FNUZ": 13, "f8E8M0FNU": 14, "f6E2M3FN": 15, "f6E3M2FN": 16, "f4E2M1FN": 17,
}  # fmt: skip


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset_bytes", ctypes.c_uint64),
    )


# A deleter may touch Python's objects, so it is called with the GIL.
_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", Tensor), ("context", ctypes.c_void_p), ("deleter", _Deleter))
    major, flags = 1, 0


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", _Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


def python_api(name: str, result: Any, *parameters: Any) -> Any:
    """A function of CPython's. Setting types on `ctypes.pythonapi` would affect everyone."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


capsule_pointer = python_api(
    "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)
capsule_name = python_api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
_rename = python_api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)

_STRUCTURES: dict[bytes, type[Legacy | Versioned]] = {
    b"dltensor": Legacy,
    b"dltensor_versioned": Versioned,
}
_USED = {name: b"used_" + name for name in _STRUCTURES}
python_api("Py_IncRef", None, ctypes.py_object)(_USED)  # A capsule does not copy its name.


def type_of(element: Element) -> tuple[int, int]:
    """DLPack's code and bits, for one of `elements()`."""
    code = _FLOAT_CODES.get(element.name, _KIND_CODES[element.kind])
    return code, 8 if element.kind is Kind.BOOL else element.bits


@cache
def elements() -> dict[tuple[int, int], Element]:
    """By DLPack's code and bits. It has no code for the types that only XLA has."""
    return {type_of(each): each for each in XLA_ELEMENTS.values() if each.name in ELEMENTS}


class _Owner:
    """The tensor of a capsule, whose deleter runs when this object is collected."""

    def __init__(self, managed: Legacy | Versioned, producer: object) -> None:
        self._delete, self._address = managed.deleter, ctypes.addressof(managed)
        self._producer = producer

    def __del__(self) -> None:
        if self._delete:
            self._delete(self._address)


def is_capsule(value: object) -> bool:
    return type(value).__name__ == "PyCapsule"


def wrong_device(device: str) -> ArgumentError:
    return ArgumentError(
        f"the array is on a {device} device, not on the CPU\nnote: copy it to the CPU first"
    )


def consume(producer: Any) -> NDArray[Any]:
    """The array that views a producer's memory, or that of a bare capsule."""
    _check_device(device_of(producer) or CPU)
    dtype, shape, strides, address, owner, is_read_only = describe(producer, _check_device)
    return array_at(address, dtype, shape, strides, owner, is_read_only)


def device_of(value: Any) -> int | None:
    """DLPack's number for the kind of device, if `value` tells it."""
    if is_capsule(value):
        return managed_in(value).tensor.device if capsule_name(value) in _STRUCTURES else None
    return int(value.__dlpack_device__()[0]) if hasattr(value, "__dlpack_device__") else None


def describe(
    producer: Any, check_device: Callable[[int], object] = int
) -> tuple[np.dtype[Any], tuple[int, ...], list[int] | None, int, object, bool]:
    """The dtype, shape, strides, address and owner of a tensor, and whether it is read-only."""
    capsule = producer if is_capsule(producer) else _capsule_of(producer)
    if not is_capsule(capsule) or capsule_name(capsule) not in _STRUCTURES:
        raise ArgumentError(
            f"expected an unused DLPack capsule, got {capsule!r}\n"
            "note: a capsule can be used only once; pass the array that it came from"
        )
    managed = managed_in(capsule)
    mark_used(capsule)
    owner = _Owner(managed, producer)
    if managed.major != VERSION[0]:
        raise ArgumentError(
            f"expected version {VERSION[0]} of DLPack, got {managed.major}\n"
            "note: convert it to a NumPy array first"
        )
    tensor, flags = managed.tensor, managed.flags
    check_device(tensor.device)
    dtype, rank = _dtype_of(tensor, flags), tensor.rank
    is_valid = 0 <= rank <= _MAX_RANK and (tensor.shape or not rank)
    shape = tuple(tensor.shape[:rank]) if is_valid else ()
    if not is_valid or not (tensor.data or 0 in shape):
        raise ArgumentError("the DLPack tensor has no shape or no data\nnote: pass one with values")
    strides = tensor.strides[:rank] if tensor.strides else None
    # What is written to the producer's own copy would never reach the producer.
    is_read_only = bool(flags & (READ_ONLY | _IS_COPIED))
    return dtype, shape, strides, (tensor.data or 0) + tensor.offset_bytes, owner, is_read_only


def _capsule_of(producer: Any) -> object:
    try:
        return producer.__dlpack__(max_version=VERSION)
    except TypeError:  # It is older than that keyword.
        return producer.__dlpack__()


def managed_in(capsule: object) -> Legacy | Versioned:
    name = capsule_name(capsule)
    return _STRUCTURES[name].from_address(capsule_pointer(capsule, name))


def mark_used(capsule: object) -> None:
    """From now on it is the caller, not the capsule, that has to call the deleter."""
    _rename(capsule, _USED[capsule_name(capsule)])


def _check_device(device: int) -> None:
    if device not in _HOST_DEVICES:
        raise wrong_device(_DEVICES.get(device, f"DLPack type {int(device)}"))


def _dtype_of(tensor: Tensor, flags: int) -> np.dtype[Any]:
    element = elements().get((tensor.code, tensor.bits))
    if element is None or tensor.lanes != 1 or (tensor.bits < 8 and not flags & _IS_PADDED):
        raise ArgumentError(
            f"no array can view DLPack's elements of code {tensor.code}, {tensor.bits} bits and "
            f"{tensor.lanes} lanes\nnote: export the bytes, and give them to rt.Buffer.from_storage"
        )
    return element.dtypes[0]


class Exporter:
    """An array as a DLPack producer. NumPy makes the capsule, and this corrects its element type."""

    def __init__(
        self, array: NDArray[Any], versioned_capsule: Callable[[NDArray[Any]], object]
    ) -> None:
        self._array = array
        self._versioned_capsule = versioned_capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU, 0

    @untraced
    @diagnosed
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        array, element = self._array, element_for_dtype(self._array.dtype)
        if element is None or element.name not in ELEMENTS or type_of(element)[1] < 8:
            raise ExportError(
                f"DLPack cannot carry an array of {array.dtype}\n"
                "note: convert it with .astype(...), or give JAX the array itself"
            )
        if stream not in (None, -1) or tuple(dl_device or (CPU, 0)) != (CPU, 0):
            raise ExportError(
                f"the array is on the CPU, so it has no device {dl_device} or stream {stream}\n"
                "note: take it on the CPU, and move it from there"
            )
        has_flags = bool(max_version and max_version[0] >= 1)
        if (reason := _reason_to_copy(array, has_flags)) and copy is False:
            raise ExportError(f"only a copy can be exported, since {reason}\nnote: allow a copy")
        if is_copied := bool(reason or copy):
            array = np.array(array, element.dtypes[0])
        plain: Any = array if element.kind is Kind.COMPLEX else array.view(f"u{array.itemsize}")
        capsule = self._versioned_capsule(plain) if has_flags else plain.__dlpack__()
        managed = managed_in(capsule)
        managed.tensor.code = type_of(element)[0]
        if has_flags and is_copied:
            managed.flags |= _IS_COPIED
        return capsule


def _reason_to_copy(array: NDArray[Any], has_flags: bool) -> str | None:
    """Why a consumer cannot share the array's memory, or None if it can."""
    if not (array.flags.writeable or has_flags):
        return "the array is read-only, and the consumer's version of DLPack cannot say so"
    if not (array.dtype.isnative and array.flags.aligned):
        return "the array is misaligned, or not in the machine's byte order"
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        return "a stride is negative, which PyTorch cannot take, or not a count of elements"
    return None
