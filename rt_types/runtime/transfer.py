"""Copying the elements of an array or a Buffer into another, by the copier's jobs."""

import ctypes
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from rt_types.abi import stored
from rt_types.abi.stored import Held
from rt_types.elements import Element, Kind
from rt_types.layout import tiling
from rt_types.layout.plans import Divisors, Position, Step, common_divisors, steps_of
from rt_types.layout.strided import Strided, product
from rt_types.layout.symbolic import Value, variable
from rt_types.layout.values import Layout
from rt_types.lowering.copier import ENTRIES, jobs
from rt_types.lowering.copier.jobs import Format
from rt_types.runtime import copier
from rt_types.runtime.irregular import transfer_irregular

_LONG_BYTES = 64 << 10
"""A longer transfer releases the GIL. A shorter one between strides is left to NumPy."""

_Ranges = Sequence[tuple[int, int]]


class _Side(NamedTuple):
    layout: Layout | None
    byte_strides: tuple[int, ...]

    @property
    def bits(self) -> int:
        return self.layout.element_size_in_bits if self.layout else 0

    def position(self, sizes: Sequence[int], element_bytes: int) -> Position:
        """In bytes, or if it is packed in slots."""
        if (layout := self.layout) is None:
            return Strided(0, tuple(sizes), self.byte_strides).position
        return lambda index: tiling.position(layout, sizes, index) * element_bytes


class _Plan(NamedTuple):
    format: Format
    steps: list[Step]
    padded_sizes: Sequence[int] | None
    """The sizes up to which the target's digits reach, if that box holds all of its padding."""


def transfer(
    source: Held, target: Held, element: Element, threads: int | None = None, pads: bool = False
) -> None:
    """Copy each element's bits, and if it `pads`, zero the rest of the target's storage.

    The two have one shape and hold `element`. They do not overlap, and `target` is writable.
    """
    views = stored.facade(source), stored.facade(target)
    layouts, sizes = (stored.placing(source), stored.placing(target)), views[0].shape
    is_long, is_swapped = (
        views[0].nbytes > _LONG_BYTES,
        views[0].dtype.isnative != views[1].dtype.isnative,
    )
    plan = None
    if views[0].size and (is_long or any(layouts)):
        sides = (_Side(layout, view.strides) for layout, view in zip(layouts, views, strict=True))
        plan = _plan(*sides, sizes, element, is_swapped)
    padded = plan.padded_sizes if plan and pads and is_long else None
    if pads:  # What no box covers: all, or at most the last byte and a tail.
        bits = (layouts[1] and layouts[1].element_size_in_bits) or 8 * element.size_bytes
        stored.footprint(target)[product(padded or [0]) * bits // 8 :] = 0
    if plan is None:
        if views[0].size and any(layouts):
            transfer_irregular(source, target, element)
        elif views[0].size:
            np.copyto(views[1], views[0])
        return
    run, addresses = _entry(is_long), (views[0].ctypes.data, views[1].ctypes.data)
    whole = [(0, size) for size in sizes]
    run(_job(plan.format, plan.steps, *addresses, whole), min(int(threads or 0), sys.maxsize))
    zeros = [step._replace(source=step.target) for step in plan.steps] if padded else []
    for ranges in _padding(sizes, padded or sizes):
        run(
            _job(
                plan.format._replace(swapped_bytes=0, source_bits=0), zeros, 0, addresses[1], ranges
            ),
            1,
        )


@cache
def _entry(releases_gil: bool) -> Callable[[ctypes.Array[ctypes.c_char], int], None]:
    kind = ctypes.CFUNCTYPE if releases_gil else ctypes.PYFUNCTYPE
    return kind(None, ctypes.c_void_p, ctypes.c_int64)(copier.addresses("host", 64)[ENTRIES[0]])


@lru_cache(maxsize=256)
def _divisors(layouts: tuple[Layout, ...], sizes: tuple[Value, ...]) -> Divisors | None:
    return common_divisors([partial(tiling.position, layout, sizes) for layout in layouts], sizes)


@lru_cache(maxsize=256)
def _plan(
    source: _Side, target: _Side, sizes: tuple[int, ...], element: Element, is_swapped: bool
) -> _Plan | None:
    """None if the layouts have no digits in common, or a slot is wider than its element."""
    layouts = tuple(side.layout for side in (source, target) if side.layout)
    at_any_sizes = _divisors(layouts, _any_sizes(len(sizes)))
    divisors = at_any_sizes or _divisors(layouts, sizes)  # These may not hold in the padding.
    if divisors is None or max(source.bits, target.bits) >= 8:
        return None
    steps = steps_of(
        divisors, *(side.position(sizes, element.size_bytes) for side in (source, target))
    )
    format = Format.of(element, source.bits, target.bits) if layouts else Format(element.size_bytes)
    if is_swapped:
        format = format._replace(
            swapped_bytes=element.size_bytes // (1 + (element.kind is Kind.COMPLEX))
        )
    return _Plan(format, steps, _padded_sizes(target.layout, sizes) if at_any_sizes else None)


@cache
def _any_sizes(rank: int) -> tuple[Value, ...]:
    return tuple(variable(f"n{axis}") for axis in range(rank))


def _padded_sizes(layout: Layout | None, sizes: tuple[int, ...]) -> Sequence[int] | None:
    if layout is None:
        return sizes
    own = _divisors((layout,), _any_sizes(len(sizes)))
    assert own is not None
    padded = [size + -size % chain[-1] for size, chain in zip(sizes, own, strict=True)]
    last = tiling.position(layout, sizes, [size - 1 for size in padded])
    return padded if last + 1 == product(padded) else None


def _padding(sizes: Sequence[int], padded: Sequence[int]) -> Iterator[_Ranges]:
    for axis in (axis for axis, size in enumerate(sizes) if size < padded[axis]):
        yield [
            *((0, n) for n in sizes[:axis]),
            (sizes[axis], padded[axis]),
            *((0, n) for n in padded[axis + 1 :]),
        ]


def _job(
    format: Format, steps: Sequence[Step], source: int, target: int, ranges: _Ranges
) -> ctypes.Array[ctypes.c_char]:
    words = [word % 2**64 for word in jobs.words_of(format, steps, source, target, ranges)]
    return ctypes.create_string_buffer(struct.pack(f"{len(words)}Q", *words))
