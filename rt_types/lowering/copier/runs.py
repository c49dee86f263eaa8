"""Writing and reading elements that lie next to each other."""

from rt_types.lowering.copier.machine import LINE_BYTES, PACKED_AT_ONCE, machine
from rt_types.lowering.copier.records import Job
from rt_types.lowering.copier.translation import hot, inline

PACKED_WORDS = PACKED_AT_ONCE // 8


@inline
def is_short(count: int, size: int) -> bool:
    return size <= count < 2 * size


@inline
def copy_short(target: int, source: int, count: int, size: int) -> None:
    """With moves of a constant `size`, of which the last may overlap the first."""
    machine.copy_bytes(target, source, size)
    if count > size:
        machine.copy_bytes(target + count - size, source + count - size, size)


@inline
def copy_lines(target: int, source: int, count: int) -> None:
    """Likewise for a line or more."""
    for at in range(0, count - LINE_BYTES, LINE_BYTES):
        machine.copy_bytes(target + at, source + at, LINE_BYTES)
    machine.copy_bytes(target + count - LINE_BYTES, source + count - LINE_BYTES, LINE_BYTES)


@hot
def read_slot(start: int, position: int, bits: int) -> int:
    first, shift = start + (position * bits >> 3), position * bits & 7
    window = machine.load_byte(first) | machine.load_byte(first + (shift + bits - 1) // 8) << 8
    return window >> shift & ((1 << bits) - 1)


@hot
def write_slot(job: Job, position: int, byte: int) -> None:
    bits, value = job.target_bits or 8, min(byte, job.limit) & job.mask
    first, shift = job.target_start + (position * bits >> 3), position * bits & 7
    mask = ((1 << bits) - 1) << shift
    write_bits(job, first, mask, value << shift)
    if mask >> 8:
        write_bits(job, first + 1, mask >> 8, value << shift >> 8)


@inline
def write_bits(job: Job, address: int, mask: int, bits: int) -> None:
    if job.is_alone:
        machine.store_byte(address, machine.load_byte(address) & (-1 - mask) | bits)
    else:
        machine.store_bits(address, mask, bits)


def copy_element(job: Job, source: int, target: int) -> None:
    write_slot(job, target, read_slot(job.source_start, source, job.source_bits))


@inline
def edge_of(position: int, count: int, bits: int) -> int:
    """How many of some slots go one by one before the rest can go in vectors."""
    return count if 8 % bits or count < PACKED_AT_ONCE + 8 else -position & (8 // bits - 1)


@hot
def store_run(job: Job, position: int, source: int, count: int) -> None:
    """`count` bytes from the address `source`, or zeros if that is 0, to a position of the target."""
    if not job.target_bits and not source:
        machine.zero_bytes(job.target_start + position, count)
    elif not job.mask:
        machine.copy_bytes(job.target_start + position, source, count)
    elif source:
        pack_run(job, position, source, count)
    else:
        head = min(-position & 7, count)
        whole = (count - head) // 8
        machine.zero_bytes(
            job.target_start + (position + head) // 8 * job.target_bits, whole * job.target_bits
        )
        for i in range(count - 8 * whole):
            write_slot(job, position + (i if i < head else i + 8 * whole), 0)


@hot
def pack_run(job: Job, position: int, source: int, count: int) -> None:
    """Only the slots of bytes that are not filled go one by one."""
    bits, few = job.target_bits or 8, machine.after(machine.words(PACKED_WORDS), 0)
    head = count if 8 % bits else min(-position & (8 // bits - 1), count)
    body = (count - head) & -(8 // bits)
    start, target = source + head, job.target_start + ((position + head) * bits >> 3)
    to = target
    if body < PACKED_AT_ONCE:
        machine.copy_bytes(few, start, body)
        start, to = few, few
    for width in 1, 2, 4, 8:
        if bits == width:
            for i in range(0, body, PACKED_AT_ONCE):
                at = max(min(i, body - PACKED_AT_ONCE), 0)
                machine.pack(width, to + (at * width >> 3), start + at, job.limit, job.mask)
    if body < PACKED_AT_ONCE:
        machine.copy_bytes(target, few, body * bits >> 3)
    for i in range(count - body):
        at = i if i < head else i + body
        write_slot(job, position + at, machine.load_byte(source + at))


@hot
def unpack_run(job: Job, position: int, target: int, count: int) -> None:
    """`count` slots from a position of the source, to a byte each at the address `target`."""
    start, bits = job.source_start, job.source_bits
    head = edge_of(position, count, bits)
    body = (count - head) & -8
    for width in 1, 2, 4:
        if bits == width:
            for i in range(0, body, PACKED_AT_ONCE):
                at = head + min(i, body - PACKED_AT_ONCE)
                machine.unpack(width, target + at, start + ((position + at) * width >> 3))
    for i in range(count - body):
        at = i if i < head else i + body
        machine.store_byte(target + at, read_slot(start, position + at, bits))
