"""Calls a library that rt-types has built. `load(path)` gives an object with its functions.

This file needs only NumPy, and ml_dtypes for the elements that NumPy lacks.
"""

import cmath
import ctypes
import functools
import json
import math
import mmap
import numbers
import operator
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

__all__ = ["Error", "Library", "Stored", "load"]  # noqa: F822


class Error(RuntimeError):
    """The failure of a kernel."""


class Stored:
    """A tiled or packed array: its whole `storage`, with the padding, and its `shape`.

    The storage has bytes, or elements if each fills one slot. A function takes it without a copy.
    For a result, `np.asarray` gives a copy of the elements.
    """

    def __init__(self, storage: Any, shape: Sequence[int]) -> None:
        if not (isinstance(storage, np.ndarray) and storage.flags.c_contiguous):
            raise TypeError("the storage must be a contiguous NumPy array")
        self.storage, self.shape = storage.reshape(-1).view(np.uint8), tuple(shape)
        self._given_dtype = storage.dtype
        self._type: _Tiled | None = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self._type is None or copy is False:
            raise ValueError("only a result knows its layout, and its elements must be copied")
        return np.asarray(self._type.gather(self), dtype)


def _provider(dtype_name: str) -> Any:
    if hasattr(np, dtype_name):
        return np
    import ml_dtypes

    return ml_dtypes


@functools.cache
def _dtype(name: str) -> Any:
    return np.dtype(getattr(_provider(name), name))


@functools.cache
def _descriptor(index: Any, rank: int | None) -> Any:
    """The struct of a memref. The sizes come first in `extents`, and then the strides."""
    pointer = ctypes.c_void_p
    fields = [("rank", index), ("descriptor", pointer)]
    if rank is not None:
        fields = [("allocated", pointer), ("aligned", pointer), ("offset", index)]
        fields.append(("extents", index * (2 * rank)))
    return type("Descriptor", (ctypes.Structure,), {"_fields_": fields})


def _span(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """How many elements of memory a view covers before its first element, and in all."""
    if 0 in shape:
        return 0, 0
    before, count = 0, 1
    for size, stride in zip(shape, strides, strict=True):
        before += (size - 1) * max(-stride, 0)
        count += (size - 1) * abs(stride)
    return before, count


def _is_injective(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether each stride steps over all the shorter ones, so that no two indices meet."""
    reach = 0
    for step, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and step <= reach:
            return 0 in shape
        reach += step * (size - 1)
    return True


class _Memory:
    """Bytes of the library's, as the base of arrays. With `free`, it ends with the last of them."""

    def __init__(self, free: Any = None, allocated: int | None = None) -> None:
        self.free, self.allocated = free, allocated

    def array(self, address: int, count: int, is_constant: bool = False) -> Any:
        if not count:
            return np.empty(0, np.uint8)
        data = (address, is_constant)
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (count,), "data": data}
        return np.asarray(self)

    def __del__(self) -> None:
        if self.free:
            self.free(self.allocated)


class _Scalar(NamedTuple):
    dtype: str
    ctype: Any
    """What it is passed as. A complex number is two of these, and a half is in the low bits of one."""
    bits: int
    values: range | None = None
    """Those of an integer."""

    def passed(self, value: Any, who: str) -> list[Any]:
        if self.values is None:
            data, size = self._rounded(value, who).tobytes(), ctypes.sizeof(self.ctype)
            parts = (data[i : i + size].ljust(size, b"\0") for i in range(0, len(data), size))
            return [self.ctype.from_buffer_copy(part) for part in parts]
        try:
            number = operator.index(bool(value) if isinstance(value, np.bool_) else value)
        except TypeError:
            raise TypeError(f"{who} must be an integer, not {type(value).__name__}") from None
        if number not in self.values:
            raise OverflowError(f"{who} must be in {self.values}, and is {number}")
        return [self.ctype(number)]

    def _rounded(self, value: Any, who: str) -> Any:
        dtype = _dtype(self.dtype)
        convert: Any
        kind, convert = (numbers.Complex, complex) if dtype.kind == "c" else (numbers.Real, float)
        if not isinstance(value, (kind, dtype.type)):
            raise TypeError(f"{who} must be a {convert.__name__}, not {type(value).__name__}")
        with np.errstate(all="ignore"):
            rounded = np.array(number := convert(value)).astype(dtype)
        saturates = self.bits < 8 and abs(number) > float(_provider(self.dtype).finfo(dtype).max)
        if saturates or any(f(number) != f(convert(rounded)) for f in (cmath.isinf, cmath.isnan)):
            raise OverflowError(f"{who} is {value}, which {dtype} cannot hold")
        return rounded

    def slot(self, library: "_Library") -> Any:
        return (ctypes.c_uint64 * -(-_dtype(self.dtype).itemsize // 8))()

    def take(self, library: "_Library", address: int) -> Any:
        dtype = _dtype(self.dtype)
        data = ctypes.string_at(address, dtype.itemsize)
        if self.values is None:
            return np.frombuffer(data, dtype).item()
        number = int.from_bytes(data, "little") % (1 << self.bits)
        if dtype.kind == "i":
            return number - (number >> self.bits - 1 << self.bits)
        return bool(number) if dtype.kind == "b" else number


class _MemRef:
    """`shape` is None if it is unranked. A size, the offset or a stride is None if it is dynamic."""

    def __init__(
        self,
        dtypes: Sequence[str],
        shape: Sequence[int | None] | None,
        offset: int | None = None,
        strides: Callable[[Sequence[int]], Sequence[int | None]] | None = None,
        is_tensor: bool = False,
        is_written: bool = False,
    ) -> None:
        self.dtypes, self.shape, self.offset, self.strides = dtypes, shape, offset, strides
        self.is_tensor, self.is_written = is_tensor, is_written

    def checked(self, value: Any, who: str) -> Any:
        if self.is_written and not isinstance(value, np.ndarray):
            raise TypeError(f"{who} is written, so it must be a NumPy array")
        array = np.asarray(value)
        if not any(array.dtype == _dtype(name) for name in self.dtypes):
            raise TypeError(f"{who} must have the dtype {self.dtypes[0]}, not {array.dtype}")
        self._check(array.shape, array, who)
        return array

    def _check(self, shape: Sequence[int], memory: Any, who: str) -> None:
        if self.shape is not None and (
            len(shape) != len(self.shape)
            or any(n not in (None, size) for n, size in zip(self.shape, shape, strict=True))
        ):
            wanted = str(tuple(self.shape)).replace("None", "?")
            raise ValueError(f"{who} must have the shape {wanted}, not {shape}")
        if self.is_written and not memory.flags.writeable:
            raise ValueError(f"{who} is written, but the array is read-only")

    def _stated(self, shape: Sequence[int]) -> Sequence[int | None]:
        if self.shape is None and self.is_tensor:
            return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return self.strides(shape) if self.strides else [None] * len(shape)

    def fits(self, array: Any) -> bool:
        size, stated = array.itemsize, self._stated(array.shape)
        for length, step, wanted in zip(array.shape, array.strides, stated, strict=True):
            if length > 1 and (step % size or wanted not in (None, step // size)):
                return not array.size
        return bool(array.flags.aligned)

    def copy(self, array: Any, who: str) -> Any:
        """The dynamic strides are chosen to step over all that the static ones cover."""
        shape, size, stated = array.shape, array.itemsize, self._stated(array.shape)
        strides = [stride or 0 for stride in stated]
        for axis in reversed(range(len(shape))):
            if stated[axis] is None:
                strides[axis] = _span(shape, strides)[1]
        if not _is_injective(shape, strides):
            raise ValueError(f"{who} must have the strides {stated}, which no copy of it can have")
        before, count = _span(shape, strides)
        steps = [stride * size for stride in strides]
        copy = np.ndarray(
            shape, array.dtype, np.empty(count * size, np.uint8), before * size, steps
        )
        copy[...] = array
        return copy

    def gather(self, copy: Any) -> Any:
        return copy

    def describe(self, library: "_Library", array: Any, who: str) -> Any:
        strides = [step // array.itemsize for step in array.strides]
        return self._describe(library, array, array.shape, strides, who)

    def _describe(
        self, library: "_Library", memory: Any, shape: Sequence[int], strides: list[int], who: str
    ) -> Any:
        (before, count), first, size = _span(shape, strides), memory.ctypes.data, memory.itemsize
        offset = before if self.offset is None else self.offset
        library._check_index(max(abs(offset) + count, math.prod(shape), *shape), who)
        fields = first - before * size, first - offset * size, offset, (*shape, *strides)
        ranked = _descriptor(library._index, len(shape))(*fields)
        if self.shape is not None:
            return ranked
        unranked = _descriptor(library._index, None)(len(shape), ctypes.addressof(ranked))
        unranked.keeps = ranked
        return unranked

    def slot(self, library: "_Library") -> Any:
        _dtype(self.dtypes[0])  # If ml_dtypes is absent, fail before the call.
        return _descriptor(library._index, None if self.shape is None else len(self.shape))()

    def take(self, library: "_Library", address: int) -> Any:
        if self.shape is None:
            unranked = _descriptor(library._index, None).from_address(address)
            rank, address = unranked.rank, unranked.descriptor
        else:
            rank = len(self.shape)
        ranked = _descriptor(library._index, rank)
        found = ranked.from_buffer_copy(ranked.from_address(address))
        if self.shape is None:
            library._free(address)
        memory, extents = _Memory(library._free, found.allocated), found.extents
        return self._view(memory, found.aligned or 0, found.offset, extents[:rank], extents[rank:])

    def _view(self, memory: _Memory, aligned: int, offset: int, shape: Any, strides: Any) -> Any:
        dtype, (before, count) = _dtype(self.dtypes[0]), _span(shape, strides)
        size = dtype.itemsize
        data = memory.array(aligned + (offset - before) * size, count * size)
        steps = [stride * size for stride in strides] if count else None
        return np.ndarray(shape, dtype, data, before * size, steps)


class _Layout(NamedTuple):
    text: str
    element_bits: int
    slot_bits: int
    storage_bytes: Callable[[Sequence[int]], int]
    position: Callable[[Sequence[int], Any], Any]


class _Tiled(_MemRef):
    """A tiled or packed memref."""

    def __init__(self, *arguments: Any, layout: _Layout, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.layout = layout

    def checked(self, value: Any, who: str) -> Any:
        if not isinstance(value, Stored) or (
            value._type
            and (value._type.layout.text, value._type.dtypes) != (self.layout.text, self.dtypes)
        ):
            return super().checked(value, who)
        is_plain = self.layout.slot_bits == 8 * _dtype(self.dtypes[0]).itemsize
        names = [*self.dtypes] * is_plain + ["uint8"]
        if value._given_dtype not in map(_dtype, names):
            raise TypeError(f"{who} needs storage of {names[0]}, not {value._given_dtype}")
        stored = Stored(value.storage, [*map(operator.index, value.shape)])
        self._check(stored.shape, stored.storage, who)
        if min(stored.shape, default=0) < 0:
            raise ValueError(f"{who} has a negative size, in {stored.shape}")
        if (given := stored.storage.size) < (needed := self.layout.storage_bytes(stored.shape)):
            raise ValueError(f"{who} needs {needed} bytes of storage, and has {given}")
        return stored

    def fits(self, array: Any) -> bool:
        return isinstance(array, Stored)

    def _slots(self, storage: Any, shape: Sequence[int]) -> tuple[Any, Any, bool]:
        """A row for each slot, the row of each element, and whether the rows have bits or bytes."""
        index, width = np.indices(shape, np.int64, sparse=True), self.layout.slot_bits
        is_packed = bool(width % 8)
        cells = np.unpackbits(storage, bitorder="little") if is_packed else storage
        width = width if is_packed else width // 8
        rows = cells[: cells.size - cells.size % width].reshape(-1, width)
        return rows, np.broadcast_to(self.layout.position(shape, index), shape), is_packed

    def copy(self, array: Any, who: str) -> Any:
        if isinstance(array, Stored):
            return Stored(array.storage.copy(), array.shape)
        storage = np.zeros(self.layout.storage_bytes(array.shape), np.uint8)
        rows, positions, is_packed = self._slots(storage, array.shape)
        data = np.ascontiguousarray(array).view(np.uint8).reshape(*array.shape, array.itemsize)
        if is_packed:
            data = np.unpackbits(data, -1, self.layout.element_bits, bitorder="little")
        rows[positions, : data.shape[-1]] = data[..., : rows.shape[1]]
        if is_packed:
            packed = np.packbits(rows, bitorder="little")
            storage[: packed.size] = packed
        return Stored(storage, array.shape)

    def gather(self, copy: Any) -> Any:
        rows, positions, is_packed = self._slots(copy.storage, copy.shape)
        dtype, data = _dtype(self.dtypes[0]), rows[positions]
        if is_packed:
            data = np.packbits(data[..., : self.layout.element_bits], -1, bitorder="little")
        whole = np.zeros((*copy.shape, dtype.itemsize), np.uint8)
        whole[..., : data.shape[-1]] = data[..., : dtype.itemsize]
        return whole.view(dtype)[..., 0]

    def describe(self, library: "_Library", array: Any, who: str) -> Any:
        library._check_index(
            self.layout.storage_bytes(array.shape) * 8 // self.layout.slot_bits, who
        )
        return self._describe(library, array.storage, array.shape, [0] * len(array.shape), who)

    def _view(self, memory: _Memory, aligned: int, offset: int, shape: Any, strides: Any) -> Any:
        stored = Stored(memory.array(aligned, self.layout.storage_bytes(shape)), shape)
        stored._type = self
        return stored


class _Async(NamedTuple):
    depth: int
    content: Any
    """None for a token."""

    def slot(self, library: "_Library") -> Any:
        if self.content:
            self.content.slot(library)
        return ctypes.c_void_p()

    def take(self, library: "_Library", address: int) -> Any:
        """The content, or the `Error`, which the caller raises once every result has its owner."""
        outermost = ctypes.c_void_p.from_address(address).value
        try:
            for _ in range(self.depth):
                handle = ctypes.c_void_p.from_address(address).value
                if not (address := library._runtime("async_content")(handle)):
                    return library._failure(library._runtime("async_message")(handle))
            return self.content and self.content.take(library, address)
        finally:
            library._runtime("async_drop")(outermost)


def _flatten(type: Any, value: Any, label: str, name: str) -> Iterator[tuple[Any, Any, str]]:
    """Each scalar or memref of an argument. A list of types stands for a tuple."""
    who = f"argument '{label}' of @{name}"
    if not isinstance(type, list):
        yield type, value, who
    elif isinstance(value, tuple) and len(value) == len(type):
        for i, member in enumerate(type):
            yield from _flatten(member, value[i], f"{label}[{i}]", name)
    else:
        raise TypeError(f"{who} must be a tuple of {len(type)}")


def _leaves(type: Any) -> list[Any]:
    return [leaf for each in type for leaf in _leaves(each)] if isinstance(type, list) else [type]


def _nest(type: Any, values: Iterator[Any]) -> Any:
    return tuple(_nest(each, values) for each in type) if isinstance(type, list) else next(values)


def _memory_of(array: Any) -> Any:
    return array.storage if isinstance(array, Stored) else array


class _Global(NamedTuple):
    dtype: str
    shape: Sequence[int]
    size_bytes: int
    is_constant: bool


def _variable(name: str) -> property:
    def array(library: "_Library") -> Any:
        variable = library._globals[name]
        return library._data[name].view(_dtype(variable.dtype)).reshape(variable.shape)

    return property(array)


def _open(path: str) -> ctypes.CDLL:
    """The loader answers a path that it has seen with the old code, even after a rebuild. So each
    file gets its own spelling of the path, from the bits of its inode number."""
    folder, name = os.path.split(path)
    steps = "".join("./" + "/" * int(bit) for bit in f"{os.stat(path).st_ino:b}")
    return ctypes.CDLL(f"{folder}/{steps}{name}" if os.name == "posix" else path)


class _Library:
    _expected: dict[str, Any]
    """What the library's record must hold."""
    _index: Any
    _functions: dict[str, tuple[list[tuple[str, Any]], Any]]
    """The parameters, where the type of the context is None, and the type of the result."""
    _globals: dict[str, _Global]
    _attributes: dict[str, str]

    def __init__(self, path: str | os.PathLike[str]) -> None:
        path = os.path.abspath(path)
        if reason := self._mismatch(path):
            raise ValueError(f"{path} is not the library of these bindings: {reason}")
        self._dll, self._prefix = _open(path), self._expected["prefix"]
        self._free = self._runtime("free")
        self._entries = {name: self._dll[self._prefix + name] for name in self._functions}
        self._data = {name: self._bytes_of(name, each) for name, each in self._globals.items()}
        self._mutable = [data for data in self._data.values() if data.flags.writeable]

    def __getitem__(self, name: str) -> Any:
        """A function or a global, by its name in MLIR."""
        return getattr(self, self._attributes[name])

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self, self._attributes.get(name, name))

    def _mismatch(self, path: str) -> str | None:
        expected = self._expected
        pattern = re.escape(expected["magic"]) + rb'(\{"version":[^\0]*)'
        if _descriptor(self._index, 1).extents.offset != expected["extents_offset"]:
            return "they were written for another target"
        if not os.path.getsize(path):
            return "it is empty"
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            records = [json.loads(text) for text in re.findall(pattern, data)]
        if not records:
            return "it has no record of rt-types"
        options = ["version", "prefix", "convention", "index_bits"]
        for key in options + ["checked"] * expected["checked"]:
            found = records[0].get(key)
            if not (records := [r for r in records if r.get(key) == expected[key]]):
                return f"it was built with {key}={found!r}, not {expected[key]!r}"
        for key in "declarations", "map", "globals":
            for entry in expected[key]:
                if not any(entry in record[key] for record in records):
                    return f"it lacks {entry}"
        for record in records:
            for name, (written, _) in record["summaries"].items():
                if not set(written) <= set(expected["written"].get(name, written)):
                    return f"its @{name} writes other arguments"
        return None

    def _runtime(self, name: str) -> Any:
        function = getattr(self._dll, f"{self._prefix}rt_{name}")
        function.argtypes, function.restype = [ctypes.c_void_p], ctypes.c_void_p
        return function

    def _failure(self, message: int | None) -> Error:
        text = ctypes.string_at(message) if message else b"out of memory for the message"
        self._free(message)
        return Error(text.decode(errors="replace"))

    def _check_index(self, number: int, who: str) -> None:
        if number >> (bits := self._expected["index_bits"]) - 1:
            raise OverflowError(f"{who} is too large for a {bits}-bit index")

    def _bytes_of(self, name: str, variable: _Global) -> Any:
        address = ctypes.addressof(ctypes.c_char.in_dll(self._dll, self._prefix + name))
        return _Memory().array(address, variable.size_bytes, variable.is_constant)

    def _call(self, name: str, *arguments: Any) -> Any:
        (parameters, result), given = self._functions[name], iter(arguments)
        leaves = [
            (type, type.checked(value, who) if isinstance(type, _MemRef) else value, who)
            for label, whole in parameters
            for type, value, who in _flatten(
                whole, None if whole is None else next(given), label, name
            )
        ]
        arrays = [
            (i, _memory_of(v), t) for i, (t, v, _) in enumerate(leaves) if isinstance(t, _MemRef)
        ]
        passed: list[Any] = []
        copies = []
        for i, (type, value, who) in enumerate(leaves):
            if not isinstance(type, _MemRef):
                passed += [None] if type is None else type.passed(value, who)
                continue
            others = [m for j, m, t in arrays if j != i and (t.is_written or type.is_written)]
            if self._needs_copy(type, value, others, who):
                copies.append((type, value, value := type.copy(value, who)))
            passed.append(ctypes.byref(type.describe(self, value, who)))
        types, message = [] if result is None else _leaves(result), ctypes.c_void_p()
        slots = [type.slot(self) for type in types]
        status = self._entries[name](*passed, *map(ctypes.byref, slots), ctypes.byref(message))
        if status:
            values = [self._failure(message.value)]
        else:
            values = [t.take(self, ctypes.addressof(s)) for t, s in zip(types, slots, strict=True)]
        for type, array, copy in copies:
            if type.is_written:
                array[...] = type.gather(copy).view(array.dtype)
        if failures := [str(value) for value in values if isinstance(value, Error)]:
            values.clear()  # The traceback would keep the other results alive.
            raise Error(failures[0])
        return None if result is None else _nest(result, iter(values))

    def _needs_copy(self, type: _MemRef, value: Any, others: list[Any], who: str) -> bool:
        """A tensor must overlap nothing that is written, and no copy may hide a memref's overlap."""
        fits, memory = type.fits(value), _memory_of(value)
        if fits and not type.is_tensor:
            return False
        work: Any = 1000  # Past this much, NumPy assumes an overlap.
        overlaps = any(np.may_share_memory(memory, other, work) for other in others + self._mutable)
        if type.is_tensor:
            return overlaps or not fits
        if overlaps or (type.is_written and not _is_injective(memory.shape, memory.strides)):
            raise ValueError(
                f"{who} does not have its type's layout, and a copy would hide an overlap"
            )
        return True
