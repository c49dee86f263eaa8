"""Writing a job or a plan for the copier, with numbers of any kind."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rt_types.elements import Element, Kind
from rt_types.layout.algebra.plans import Position, Step
from rt_types.layout.algebra.quotients import rows_of
from rt_types.layout.algebra.tiling import Number, ceil_div

_MOST_PLANES = 16


class Format(NamedTuple):
    """The fields of `records.Job` that tell how the elements are stored, in its order."""

    element_bytes: int
    swapped_bytes: int = 0
    source_bits: int = 0
    target_bits: int = 0
    mask: int = 0
    limit: int = 0xFF
    is_alone: bool = True
    must_stream: bool = False

    @staticmethod
    def of(element: Element) -> "Format":
        """A narrow element loses the other bits of its byte. NumPy takes any byte but 0 for true."""
        mask = (1 << element.bits) - 1 if element.bits < 8 else 0
        return Format(element.size_bytes, mask=mask, limit=1 if element.kind is Kind.BOOL else 0xFF)


class Slots(NamedTuple):
    """How one side of a copy holds its elements."""

    bits: int
    swapped_bytes: int = 0
    counts_bytes: bool = False
    """Whether its positions do, and not slots."""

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


class Leg(NamedTuple):
    """A format, and the fields of `cutting.Leg`."""

    format: Format
    source_scale: int
    target_scale: int
    part_count: int = 1


def straight_leg(format: Format, source: Slots, target: Slots) -> Leg | None:
    """None if a job cannot do that: it neither widens an element, nor shifts a whole byte."""
    is_wider = target.size_bytes > min(format.element_bytes, source.size_bytes)
    if is_wider or source.is_ragged or target.is_ragged:
        return None
    return _leg(format._replace(element_bytes=target.size_bytes), source, target)


def _leg(format: Format, source: Slots, target: Slots) -> Leg:
    """It copies the first `element_bytes` of each slot."""
    if source.is_ragged or target.is_ragged:
        bits = format.mask.bit_length() or min(8 * format.element_bytes, target.bits)
        part = math.gcd(8, bits, source.bits, target.bits)
        format = Format(1, 0, part, part, (1 << part) - 1)
        return Leg(format, source.bits // part, target.bits // part, bits // part)
    format = format._replace(
        swapped_bytes=abs(source.swapped_bytes - target.swapped_bytes),
        source_bits=source.packed_bits,
        target_bits=target.packed_bits,
    )
    return Leg(format, *(1 if side.counts_bytes else side.size_bytes for side in (source, target)))


def words_of(
    format: Format,
    steps: Sequence[Step],
    source: Number,
    target: Number,
    ranges: Sequence[tuple[Number, Number]],
) -> list[Number]:
    """A `records.Job` and its digits."""
    digits = ((step.divisor, step.source, step.target, *ranges[step.axis], 0) for step in steps)
    return [source, target, *format, len(steps), *(word for digit in digits for word in digit)]


def plan_words(
    format: Format,
    slots: Sequence[Slots],
    positions: Sequence[Position],
    sizes: Sequence[Number],
    order: Sequence[int],
    padded: Sequence[int] | None = None,
) -> list[Number]:
    """A `slabs.Plan` from one side to the other. A slab has its axes in `order`, the slowest first.

    Up to the `padded` sizes, the target gets zeros.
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
    slab, gather, scatter = _by_slab(format, *slots)
    # Both sides' carries together would cut the array too fine.
    straight = None if padded or (reads and writes) else straight_leg(format, *slots)
    words = [rank, rank + len(reads), term_count, slab.size_bytes]
    words += [slots[1].size_bytes // slab.size_bytes]
    for leg in straight or Leg(format, 0, 0, 0), gather, scatter:
        words += [*leg[1:], *words_of(leg.format, [], 0, 0, [])]
    words += [side[axis] for side in (sizes, padded or sizes) for axis in order]
    return [*words, *(word for row in rows for word in row)]


def _by_slab(format: Format, source: Slots, target: Slots) -> tuple[Slots, Leg, Leg]:
    """A slab's slots, and the legs to and from it.

    A wider slot's zeros lie in the slab. In planes of their own, they leave no gap for either leg.
    """
    kept_bytes = min(format.element_bytes, source.size_bytes, target.size_bytes)
    planes, rest = divmod(target.bits, 8 * kept_bytes)
    planes = 1 if rest or planes > _MOST_PLANES else planes
    slab = Slots(8 * target.size_bytes // planes)
    plain = Format(slab.size_bytes)  # A mask takes time, so only one leg has it, unless both must.
    is_masked_later = target.packed_bits and source.bits % 8 == 0
    gather = _leg(
        plain if is_masked_later else format._replace(element_bytes=kept_bytes), source, slab
    )
    scatter = _leg(format if target.packed_bits else plain, slab, target)
    return slab, gather, scatter._replace(part_count=scatter.part_count * planes)
