"""Copying the elements of an array or a Buffer into another, by the copier's jobs and plans."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from rt_types.abi.packing import stored
from rt_types.abi.packing.stored import ArrayOrBuffer
from rt_types.elements import Element, Kind
from rt_types.errors import ArgumentError
from rt_types.layout.algebra import tiling
from rt_types.layout.algebra.padding import Padded, as_padded
from rt_types.layout.algebra.plans import Position, divisors_of, steps_of
from rt_types.layout.algebra.strided import Strided, product
from rt_types.layout.xla.values import Layout
from rt_types.native.copy.encoding import Slots, direct_phase, encode_job, encode_plan, format_of
from rt_types.native.copy.structs import MIN_RUN_BYTES, Format
from rt_types.runtime.jit import support

_LONG_BYTES = 64 << 10
"""A longer transfer releases the GIL. A shorter one between strides is left to NumPy."""
_MANY_SLOTS = 1 << 20
"""The padding of fewer is not worth compiling the copier's plans."""


class _Side(NamedTuple):
    layout: Layout | None
    byte_strides: tuple[int, ...]
    is_native: bool

    def slots(self, element: Element) -> Slots:
        if self.layout:
            return Slots(self.layout.element_size_in_bits or 8 * element.size_bytes)
        part_bytes = element.size_bytes // (1 + (element.kind is Kind.COMPLEX))
        return Slots(8 * element.size_bytes, 0 if self.is_native else part_bytes, counts_bytes=True)

    def position(self, sizes: tuple[int, ...]) -> Position:
        if self.layout:
            return partial(tiling.position, self.layout, sizes)
        return Strided(0, sizes, self.byte_strides).position


class _Padding(NamedTuple):
    """How a target gets its zeros."""

    filled_bytes: int = 0
    """The storage after these is cleared first, and the copier writes all before."""
    jobs: Sequence[bytes] = ()
    sizes: Sequence[int] | None = None
    """Those up to which a plan writes zeros."""


def transfer(
    source: ArrayOrBuffer,
    target: ArrayOrBuffer,
    element: Element,
    threads: int = 0,
    pads: bool = False,
) -> None:
    """Copy each element's bits, and if it `pads`, zero the rest of the target's storage.

    The two have one shape and hold `element`. They do not overlap, and `target` is writable.
    """
    old, new = stored.array_view(source), stored.array_view(target)
    layouts = (stored.non_strided_layout(source), stored.non_strided_layout(target))
    is_long = old.nbytes > _LONG_BYTES
    if not old.size or not (is_long or any(layouts)):
        if pads:
            stored.memory_of(target)[...] = 0
        if old.size:
            np.copyto(new, old)
        return
    run, words, padding = _prepared(
        _Side(layouts[0], old.strides, old.dtype.isnative),
        _Side(layouts[1], new.strides, new.dtype.isnative),
        old.shape,
        element,
        pads and is_long,
    )
    if pads:
        stored.memory_of(target)[padding.filled_bytes :] = 0
    for job in padding.jobs:
        _run_job(job, 0, new.ctypes.data, 1, is_long)
    run(words, old.ctypes.data, new.ctypes.data, threads, is_long)


def _run_job(words: bytes, source: int, target: int, threads: int, is_long: bool) -> None:
    _job_entry(is_long)(words, source, target, threads)


def _run_plan(words: bytes, source: int, target: int, threads: int, is_long: bool) -> None:
    if not _plan_entry(is_long)(words, source, target, threads):
        raise ArgumentError("there is no scratch memory for a relayout\nnote: free some memory")


@cache
def _job_entry(releases_gil: bool) -> Callable[..., object]:
    return _entry(support.copier("host", 64)["rt.copy_job"], None, releases_gil)


@cache
def _plan_entry(releases_gil: bool) -> Callable[..., object]:
    return _entry(support.plan_copier("host", 64)["rt.copy_plan"], ctypes.c_bool, releases_gil)


def _entry(address: int, result: Any, releases_gil: bool) -> Callable[..., object]:
    kind, pointer = ctypes.CFUNCTYPE if releases_gil else ctypes.PYFUNCTYPE, ctypes.c_void_p
    return kind(result, ctypes.c_char_p, pointer, pointer, ctypes.c_int64)(address)


@lru_cache(maxsize=256)
def _prepared(
    source: _Side, target: _Side, sizes: tuple[int, ...], element: Element, pads: bool
) -> tuple[Callable[[bytes, int, int, int, bool], None], bytes, _Padding]:
    """One job if the layouts have tile indices in common, and else a plan; with what runs it."""
    layouts = tuple(side.layout for side in (source, target) if side.layout)
    format = format_of(element) if layouts else Format(element.size_bytes)
    slots = source.slots(element), target.slots(element)
    positions = source.position(sizes), target.position(sizes)
    phase, divisors = direct_phase(format, *slots), divisors_of(layouts, len(sizes))
    padding = _padding(target.layout, sizes, slots[1]) if pads else _Padding()
    if phase is None or divisors is None or padding.sizes:
        words = encode_plan(
            format, slots, positions, sizes, layouts[-1].major_to_minor, padding.sizes
        )
        return _run_plan, _packed(words), padding
    steps = steps_of(
        divisors,
        lambda index: positions[0](index) * phase.source_scale,
        lambda index: positions[1](index) * phase.target_scale,
    )
    words = encode_job(phase.format, steps, [(0, size) for size in sizes])
    return _run_job, _packed(words), padding


def _padding(layout: Layout | None, sizes: tuple[int, ...], slots: Slots) -> _Padding:
    if layout is None:
        return _Padding(product(sizes) * slots.size_bytes)
    if slots.is_ragged or (array := as_padded(layout, sizes)) is None:
        return _Padding()
    filled_bytes = product(array.padded) * slots.bits // 8
    if array.layout is layout and _is_best_padded_by_staging(array, slots):
        return _Padding(filled_bytes, sizes=array.padded)
    return _Padding(filled_bytes, _zeros(array, slots))


def _is_best_padded_by_staging(array: Padded, slots: Slots) -> bool:
    """Whether its edges leave so many short runs that they would take longer than a second pass."""
    count, edges = product(array.padded), array.edges()
    if count < _MANY_SLOTS or not edges:
        return False
    if array.first_run * slots.size_bytes < MIN_RUN_BYTES:
        return True
    return len(edges) > 1 and array.whole_count < 0.75 * count


def _zeros(array: Padded, slots: Slots) -> list[bytes]:
    if not (edges := array.edges()):
        return []
    format = Format(slots.size_bytes, target_bits=slots.packed_bits, mask=slots.packed_bits and 1)
    steps = steps_of(array.divisors, *[lambda index: array.position(index) * slots.size_bytes] * 2)
    return [_packed(encode_job(format, steps, ranges)) for ranges in edges]


def _packed(words: Sequence[int]) -> bytes:
    return struct.pack(f"{len(words)}Q", *(word % 2**64 for word in words))
