"""Copying the elements of an array or a Buffer into another, by the copier's jobs and plans."""

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from rt_types.abi import stored
from rt_types.abi.stored import Held
from rt_types.elements import Element, Kind
from rt_types.errors import ArgumentError
from rt_types.layout import tiling
from rt_types.layout.plans import Divisors, Position, common_divisors, steps_of, unmerged
from rt_types.layout.strided import Strided, product
from rt_types.layout.symbolic import variable
from rt_types.layout.values import Layout
from rt_types.lowering.copier import JOB_ENTRY, PLAN_ENTRY, jobs
from rt_types.lowering.copier.jobs import Format, Slots
from rt_types.runtime import copier

_LONG_BYTES = 64 << 10
"""A longer transfer releases the GIL. A shorter one between strides is left to NumPy."""
_ADDRESSES = struct.Struct("2Q")
"""How a job begins."""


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


def transfer(
    source: Held, target: Held, element: Element, threads: int | None = None, pads: bool = False
) -> None:
    """Copy each element's bits, and if it `pads`, zero the rest of the target's storage.

    The two have one shape and hold `element`. They do not overlap, and `target` is writable.
    """
    old, new = stored.facade(source), stored.facade(target)
    layouts, is_long = (stored.placing(source), stored.placing(target)), old.nbytes > _LONG_BYTES
    if pads:
        covered_bytes, zeros = _padding(layouts[1], new.shape, element) if is_long else (0, ())
        stored.footprint(target)[covered_bytes:] = 0
        for job in zeros:
            _run_job(job, 0, new.ctypes.data, 1, is_long)
    if not old.size:
        return
    if not is_long and not any(layouts):
        np.copyto(new, old)
        return
    run, words = _prepared(
        _Side(layouts[0], old.strides, old.dtype.isnative),
        _Side(layouts[1], new.strides, new.dtype.isnative),
        old.shape,
        element,
    )
    run(words, old.ctypes.data, new.ctypes.data, min(int(threads or 0), sys.maxsize), is_long)


def _run_job(words: bytes, source: int, target: int, threads: int, is_long: bool) -> None:
    """The copier writes into a job, so it gets a copy."""
    job = ctypes.create_string_buffer(words)
    _ADDRESSES.pack_into(job, 0, source, target)
    _job_entry(is_long)(job, threads)


def _run_plan(words: bytes, source: int, target: int, threads: int, is_long: bool) -> None:
    if not _plan_entry(is_long)(words, source, target, threads):
        raise ArgumentError("there is no scratch memory for a relayout\nnote: free some memory")


@cache
def _job_entry(releases_gil: bool) -> Callable[..., None]:
    kind = ctypes.CFUNCTYPE if releases_gil else ctypes.PYFUNCTYPE
    return kind(None, ctypes.c_void_p, ctypes.c_int64)(copier.addresses("host", 64)[JOB_ENTRY])


@cache
def _plan_entry(releases_gil: bool) -> Callable[..., int]:
    kind, word = ctypes.CFUNCTYPE if releases_gil else ctypes.PYFUNCTYPE, ctypes.c_int64
    address = copier.plan_addresses("host", 64)[PLAN_ENTRY]
    return kind(word, ctypes.c_char_p, word, word, word)(address)


@lru_cache(maxsize=256)
def _prepared(
    source: _Side, target: _Side, sizes: tuple[int, ...], element: Element
) -> tuple[Callable[[bytes, int, int, int, bool], None], bytes]:
    """One job if the layouts have digits in common, and else a plan; each with what runs it."""
    layouts = tuple(side.layout for side in (source, target) if side.layout)
    format = Format.of(element) if layouts else Format(element.size_bytes)
    slots = source.slots(element), target.slots(element)
    positions = source.position(sizes), target.position(sizes)
    leg, divisors = jobs.straight_leg(format, *slots), _divisors(layouts, len(sizes))
    if leg is None or divisors is None:
        order = layouts[-1].major_to_minor
        return _run_plan, _packed(jobs.plan_words(format, slots, positions, sizes, order))
    steps = steps_of(
        divisors,
        lambda index: positions[0](index) * leg.source_scale,
        lambda index: positions[1](index) * leg.target_scale,
    )
    return _run_job, _packed(jobs.words_of(leg.format, steps, 0, 0, [(0, n) for n in sizes]))


@lru_cache(maxsize=256)
def _divisors(layouts: tuple[Layout, ...], rank: int) -> Divisors | None:
    sizes = [variable(f"n{axis}") for axis in range(rank)]
    return common_divisors([partial(tiling.position, layout, sizes) for layout in layouts], sizes)


@lru_cache(maxsize=256)
def _padding(
    layout: Layout | None, sizes: tuple[int, ...], element: Element
) -> tuple[int, Sequence[bytes]]:
    """The bytes that the elements and some jobs of zeros fill from the start, and those jobs.

    The jobs are the edges of a box. If the padding lies elsewhere too, nothing counts as filled.
    """
    if layout is None:
        return product(sizes) * element.size_bytes, ()
    slots = Slots(layout.element_size_in_bits or 8 * element.size_bytes)
    layout, sizes = unmerged(layout, sizes)
    divisors, position = _divisors((layout,), len(sizes)), partial(tiling.position, layout, sizes)
    if divisors is None or slots.is_ragged:
        return 0, ()
    padded = [size + -size % chain[-1] for size, chain in zip(sizes, divisors, strict=True)]
    if position([size - 1 for size in padded]) + 1 != product(padded):
        return 0, ()
    format = Format(slots.size_bytes, target_bits=slots.packed_bits, mask=slots.packed_bits and 1)
    steps = steps_of(divisors, *[lambda index: position(index) * slots.size_bytes] * 2)
    edges = (
        [
            *((0, n) for n in sizes[:axis]),
            (size, padded[axis]),
            *((0, n) for n in padded[axis + 1 :]),
        ]
        for axis, size in enumerate(sizes)
        if size < padded[axis]
    )
    zeros = [_packed(jobs.words_of(format, steps, 0, 0, ranges)) for ranges in edges]
    return product(padded) * slots.bits // 8, zeros


def _packed(words: Sequence[int]) -> bytes:
    return struct.pack(f"{len(words)}Q", *(word % 2**64 for word in words))
