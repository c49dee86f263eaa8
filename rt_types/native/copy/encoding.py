"""Encoding a job or a plan for the copier as a list of words, which may be ints or SSA values."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rt_types.abi.native_types import Struct
from rt_types.elements import Element, Kind
from rt_types.layout.algebra.plans import Position, Step
from rt_types.layout.algebra.quotients import rows_of
from rt_types.layout.algebra.tiling import Number, ceil_div
from rt_types.native.copy.structs import EncodedJob, Format, Phase, Plan, TileIndex

_MAX_PLANES = 16


class Slots(NamedTuple):
    """How one side of a copy stores its elements."""

    bits: int
    swapped_bytes: int = 0
    counts_bytes: bool = False
    """Whether its positions count bytes instead of slots."""

    @property
    def size_bytes(self) -> int:
        return int(ceil_div(self.bits, 8))

    @property
    def packed_bits(self) -> int:
        return self.bits if self.bits < 8 else 0

    @property
    def is_ragged(self) -> bool:
        """Whether a slot is longer than a byte, and ends inside one."""
        return self.bits > 8 and self.bits % 8 > 0


def format_of(element: Element) -> Format:
    """A narrow element loses the other bits of its byte. NumPy takes any byte but 0 for true."""
    mask = (1 << element.bits) - 1 if element.bits < 8 else 0
    return Format(element.size_bytes, mask=mask, limit=1 if element.kind is Kind.BOOL else 0xFF)


def direct_phase(format: Format, source: Slots, target: Slots) -> Phase | None:
    """None if the copy needs a staging buffer, to widen an element or to shift a whole byte."""
    is_wider = target.size_bytes > min(format.element_bytes, source.size_bytes)
    if is_wider or source.is_ragged or target.is_ragged:
        return None
    return _phase(replace(format, element_bytes=target.size_bytes), source, target)


def encode_job(
    format: Format, steps: Sequence[Step], ranges: Sequence[tuple[Number, Number]]
) -> list[Number]:
    """An `EncodedJob` that copies one range of each axis."""
    indices = [
        _encode(
            TileIndex,
            divisor=step.divisor,
            source_stride=step.source,
            target_stride=step.target,
            first=ranges[step.axis][0],
            end=ranges[step.axis][1],
        )
        for step in steps
    ]
    return _encode(EncodedJob, format=format, index_count=len(steps), indices=indices)


def encode_plan(
    format: Format,
    slots: Sequence[Slots],
    positions: Sequence[Position],
    sizes: Sequence[Number],
    order: Sequence[int],
    padded: Sequence[int] | None = None,
) -> list[Number]:
    """A `Plan` that fills the target with zeros up to the `padded` sizes.

    The staging buffer has its axes in `order`, from major to minor.
    """
    (*reads, source), (*writes, target) = (rows_of(position, order) for position in positions)
    rank, term_count = len(sizes), len(sizes) + len(reads) + len(writes)

    def row(factors: list[Number], skipped: int, last: int) -> list[Number]:
        factors = [*factors[:rank], *[0] * skipped, *factors[rank:]]
        return [*factors, *[0] * (term_count - len(factors)), last]

    rows = [
        *(row(factors, 0, divisor) for factors, divisor in reads),
        *(row(factors, len(reads), divisor) for factors, divisor in writes),
        row(source.factors, 0, 0),
        row(target.factors, len(reads), 0),
    ]
    staged, gather, scatter = _staged_phases(format, *slots)
    # The carries of both sides together would split the array into too many pieces.
    direct = None if padded or (reads and writes) else direct_phase(format, *slots)
    return _encode(
        Plan,
        rank=rank,
        first_target_term=rank + len(reads),
        term_count=term_count,
        slot_bytes=staged.size_bytes,
        plane_count=slots[1].size_bytes // staged.size_bytes,
        phases=[direct or Phase(format, 0, 0, part_count=0), gather, scatter],
        numbers=[[side[axis] for side in (sizes, padded or sizes) for axis in order], rows],
    )


def _phase(format: Format, source: Slots, target: Slots) -> Phase:
    """It copies the first `element_bytes` of each slot."""
    if source.is_ragged or target.is_ragged:
        bits = format.mask.bit_length() or min(8 * format.element_bytes, target.bits)
        part = math.gcd(8, bits, source.bits, target.bits)
        format = Format(1, source_bits=part, target_bits=part, mask=(1 << part) - 1)
        return Phase(format, source.bits // part, target.bits // part, bits // part)
    format = replace(
        format,
        swapped_bytes=abs(source.swapped_bytes - target.swapped_bytes),
        source_bits=source.packed_bits,
        target_bits=target.packed_bits,
    )
    scales = (1 if side.counts_bytes else side.size_bytes for side in (source, target))
    return Phase(format, *scales)


def _staged_phases(format: Format, source: Slots, target: Slots) -> tuple[Slots, Phase, Phase]:
    """The slots of the staging buffer, and the phases to and from it.

    The buffer holds the zeros of a wider slot. In planes of their own, they leave no gaps.
    """
    kept_bytes = min(format.element_bytes, source.size_bytes, target.size_bytes)
    planes, rest = divmod(target.bits, 8 * kept_bytes)
    planes = 1 if rest or planes > _MAX_PLANES else planes
    staged = Slots(8 * target.size_bytes // planes)
    plain = Format(staged.size_bytes)  # Masking takes time, so only one phase masks if it can.
    is_masked_later = target.packed_bits and source.bits % 8 == 0
    first_format = plain if is_masked_later else replace(format, element_bytes=kept_bytes)
    scatter = _phase(format if target.packed_bits else plain, staged, target)
    scatter.part_count *= planes
    return staged, _phase(first_format, source, staged), scatter


def _encode(struct: type[Struct], /, **fields: object) -> list[Number]:
    return [word for name in struct.__annotations__ for word in _words_in(fields[name])]


def _words_in(value: object) -> Iterator[Number]:
    if isinstance(value, Struct):
        yield from _encode(type(value), **vars(value))
    elif isinstance(value, list):
        for item in value:
            yield from _words_in(item)
    else:
        yield value
