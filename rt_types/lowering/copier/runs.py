"""Writing and reading elements that lie next to each other."""

from rt_types.lowering.copier.machine import LINE_BYTES, PACKED_AT_ONCE, machine
from rt_types.lowering.copier.octets import pack_octets, unpack_octets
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


@inline
def read_slot(start: int, position: int, bits: int) -> int:
    first, shift = start + (position * bits >> 3), position * bits & 7
    window = machine.load_byte(first) | machine.load_byte(first + (shift + bits > 8)) << 8
    return window >> shift & ((1 << bits) - 1)


@inline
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


@hot
def copy_slots(
    job: Job, source: int, target: int, count: int, source_step: int, target_step: int
) -> None:
    """Narrow elements, one by one."""
    start, limit, mask = job.source_start, job.limit, job.mask
    if job.source_bits or job.target_bits:
        for i in range(count):
            byte = start and read_slot(start, source + i * source_step, job.source_bits or 8)
            write_slot(job, target + i * target_step, byte)
        return
    source, target = start + source, job.target_start + target
    for i in range(count):
        byte = machine.load_byte(source + i * source_step)
        machine.store_byte(target + i * target_step, min(byte, limit) & mask)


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
    bits = job.target_bits or 8
    group = 8 if bits & (bits - 1) else 8 // bits
    head = min(-position & (group - 1), count)
    body, target = (count - head) & -group, job.target_start + ((position + head) * bits >> 3)
    if bits & (bits - 1):
        pack_octets(job, target, source + head, body >> 3)
    else:
        pack_vectors(job, bits, target, source + head, body)
    for i in range(count - body):
        at = i if i < head else i + body
        write_slot(job, position + at, machine.load_byte(source + at))


@inline
def pack_vectors(job: Job, bits: int, target: int, source: int, count: int) -> None:
    """Too few for a vector are packed in a copy."""
    few, to = machine.after(machine.words(PACKED_WORDS), 0), target
    if count < PACKED_AT_ONCE:
        machine.copy_bytes(few, source, count)
        source, to = few, few
    for width in 1, 2, 4, 8:
        if bits == width:
            for i in range(0, count, PACKED_AT_ONCE):
                at = max(min(i, count - PACKED_AT_ONCE), 0)
                machine.pack(width, to + (at * width >> 3), source + at, job.limit, job.mask)
    if count < PACKED_AT_ONCE:
        machine.copy_bytes(target, few, count * bits >> 3)


@hot
def unpack_run(job: Job, position: int, target: int, count: int) -> None:
    """`count` slots from a position of the source, to a byte each at the address `target`."""
    bits, head = job.source_bits, min(-position & 7, count)
    body, source = (count - head) & -8, job.source_start + ((position + head) * bits >> 3)
    if bits & (bits - 1) or body < PACKED_AT_ONCE:
        unpack_octets(bits, target + head, source, body >> 3)
    else:
        for width in 1, 2, 4:
            if bits == width:
                for i in range(0, body, PACKED_AT_ONCE):
                    at = min(i, body - PACKED_AT_ONCE)
                    machine.unpack(width, target + head + at, source + (at * width >> 3))
    for i in range(count - body):
        at = i if i < head else i + body
        machine.store_byte(target + at, read_slot(job.source_start, position + at, bits))
