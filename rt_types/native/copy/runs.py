"""Copying, packing and unpacking a run of contiguous elements."""

from rt_types.native import dsl
from rt_types.native.atomics import store_bits
from rt_types.native.copy.boxes import FOR_SIZE, PREFIX, Job
from rt_types.native.copy.simd import LINE_BYTES, PACKED_AT_ONCE, Bytes, packed, unpacked
from rt_types.native.dsl import VoidPtr, ref, u8

__prefix__, __attributes__ = PREFIX, FOR_SIZE

EACH_BYTE = 0x0101010101010101


@dsl.inline
def is_short(count: int, size: int) -> bool:
    """Whether `copy_short` can copy `count` bytes with moves of this size."""
    return size <= count < 2 * size


@dsl.inline
def copy_short(target: Bytes, source: Bytes, count: int, size: int) -> None:
    """Copy with one or two moves of a constant size, which may overlap."""
    dsl.move_bytes(target, source, size)
    if count > size:
        dsl.move_bytes(target + count - size, source + count - size, size)


@dsl.inline
def copy_lines(target: Bytes, source: Bytes, count: int) -> None:
    """Copy at least one cache line, with moves of that size."""
    for at in range(0, count - LINE_BYTES, LINE_BYTES):
        dsl.move_bytes(target + at, source + at, LINE_BYTES)
    dsl.move_bytes(target + count - LINE_BYTES, source + count - LINE_BYTES, LINE_BYTES)


@dsl.inline
def read_slot(source: Bytes, position: int, bits: int) -> int:
    first, shift = source + (position * bits >> 3), position * bits & 7
    window = int(first[0]) | int(first[shift + bits > 8]) << 8
    return window >> shift & ((1 << bits) - 1)


@dsl.inline
def write_slot(job: Job, position: int, byte: int) -> None:
    bits, value = job.target_bits or 8, min(byte, job.limit) & job.mask
    first, shift = job.target + (position * bits >> 3), position * bits & 7
    mask = ((1 << bits) - 1) << shift
    write_bits(job, first, mask, value << shift)
    if mask >> 8:
        write_bits(job, first + 1, mask >> 8, value << shift >> 8)


@dsl.inline
def write_bits(job: Job, target: Bytes, mask: int, bits: int) -> None:
    if job.is_exclusive:
        target[0] = u8(target[0] & ~mask | bits)
    else:
        store_bits(target, mask, bits)


@dsl.noinline
def copy_slots(
    job: Job, source: int, target: int, count: int, source_stride: int, target_stride: int
) -> None:
    """Copy elements of less than a byte, one by one."""
    start, limit, mask = job.source, job.limit, job.mask
    if job.source_bits or job.target_bits:
        for i in range(count):
            position = source + i * source_stride
            byte = read_slot(start, position, job.source_bits or 8) if start else 0
            write_slot(job, target + i * target_stride, byte)
        return
    reads, writes = start + source, job.target + target
    for i in range(count):
        writes[i * target_stride] = u8(min(reads[i * source_stride], limit) & mask)


@dsl.noinline
def store_run(job: Job, position: int, source: Bytes, count: int) -> None:
    """Write `count` bytes to a position of the target, or zeros if `source` is null."""
    if not job.target_bits and not source:
        dsl.fill_bytes(job.target + position, 0, count)
    elif not job.mask:
        dsl.move_bytes(job.target + position, source, count)
    elif source:
        pack_run(job, position, source, count)
    else:
        bits, head = job.target_bits, min(-position & 7, count)
        groups = (count - head) // 8
        dsl.fill_bytes(job.target + (position + head) // 8 * bits, 0, groups * bits)
        for i in range(count - 8 * groups):
            write_slot(job, position + (i if i < head else i + 8 * groups), 0)


@dsl.noinline
def pack_run(job: Job, position: int, source: Bytes, count: int) -> None:
    """Only the slots in partial bytes at the two ends are written one by one."""
    bits = job.target_bits or 8
    group = 8 if bits & (bits - 1) else 8 // bits
    head = min(-position & (group - 1), count)
    body, target = (count - head) & -group, job.target + ((position + head) * bits >> 3)
    if bits & (bits - 1):
        pack_words(job, target, source + head, body >> 3)
    else:
        pack_vectors(job, bits, target, source + head, body)
    for i in range(count - body):
        at = i if i < head else i + body
        write_slot(job, position + at, source[at])


@dsl.noinline
def unpack_run(job: Job, position: int, target: Bytes, count: int) -> None:
    """Read `count` slots from a position of the source, and write a byte for each."""
    bits, head = job.source_bits, min(-position & 7, count)
    body, source = (count - head) & -8, job.source + ((position + head) * bits >> 3)
    if bits & (bits - 1) or body < PACKED_AT_ONCE:
        unpack_words(bits, target + head, source, body >> 3)
    else:
        for width in 1, 2, 4:
            if bits == width:
                for i in range(0, body, PACKED_AT_ONCE):
                    at = min(i, body - PACKED_AT_ONCE)
                    dsl.store(target + head + at, unpacked(source + (at * width >> 3), width))
    for i in range(count - body):
        at = i if i < head else i + body
        target[at] = u8(read_slot(job.source, position + at, bits))


@dsl.inline
def pack_vectors(job: Job, bits: int, target: Bytes, source: Bytes, count: int) -> None:
    """Fewer elements than fill a vector are packed in a buffer."""
    buffer, output = dsl.stack_array(u8, PACKED_AT_ONCE), target
    if count < PACKED_AT_ONCE:
        dsl.move_bytes(buffer, source, count)
        source, output = buffer, buffer
    for width in 1, 2, 4, 8:
        if bits == width:
            for i in range(0, count, PACKED_AT_ONCE):
                at = max(min(i, count - PACKED_AT_ONCE), 0)
                dsl.store(
                    output + (at * width >> 3), packed(source + at, width, job.limit, job.mask)
                )
    if count < PACKED_AT_ONCE:
        dsl.move_bytes(target, buffer, count * bits >> 3)


@dsl.noinline
def pack_words(job: Job, target: Bytes, source: Bytes, count: int) -> None:
    """Pack groups of eight slots of any width, each group in one 64-bit word.

    Each step shifts the upper half of a field down to where the bits of its lower half end.
    """
    bits, mask, is_bool = job.target_bits, job.mask, job.limit == 1
    for i in range(count):
        word: int = dsl.load(int, source + 8 * i)
        if is_bool:
            word = ((word & 0x7F * EACH_BYTE) + 0x7F * EACH_BYTE | word) >> 7
        word &= mask * EACH_BYTE
        for slots in 1, 2, 4:
            lower = word & low_bits(slots * bits, field_starts(16 * slots))
            word = lower | word - lower >> slots * (8 - bits)
        spilled = word
        move_word(target + i * bits, ref(spilled), bits, (count - i) * bits)


@dsl.noinline
def unpack_words(bits: int, target: Bytes, source: Bytes, count: int) -> None:
    """The inverse of `pack_words`."""
    for i in range(count):
        loaded = 0
        move_word(ref(loaded), source + i * bits, bits, (count - i) * bits)
        word = loaded
        for slots in 4, 2, 1:
            lower = low_bits(slots * bits, field_starts(16 * slots))
            word = word & lower | (word >> slots * bits & lower) << 8 * slots
        dsl.store(target + 8 * i, word)


@dsl.comptime
def field_starts(field_bits: int) -> int:
    return sum(1 << at for at in range(0, 64, field_bits))


@dsl.inline
def low_bits(count: int, starts: int) -> int:
    """A word with `count` bits set at the start of each field."""
    return (starts << count) - starts


@dsl.inline
def move_word(target: VoidPtr, source: VoidPtr, size_bytes: int, available_bytes: int) -> None:
    """Moving a whole word is faster, if there is room for it."""
    if available_bytes >= 8:
        dsl.move_bytes(target, source, 8)
    else:
        dsl.move_bytes(target, source, size_bytes)
