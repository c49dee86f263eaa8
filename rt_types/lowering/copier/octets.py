"""Slots of 3, 5, 6 or 7 bits. Eight of them fill as many bytes, and are handled as one word."""

from rt_types.lowering.copier.machine import machine
from rt_types.lowering.copier.records import Job
from rt_types.lowering.copier.translation import hot, inline

EACH_BYTE = 0x0101010101010101


@inline
def low_bits(count: int, lane_bits: int) -> int:
    """A word with so many bits set at the start of each lane."""
    starts = 0
    for at in 0, 16, 32, 48:
        starts |= 0 if at % lane_bits else 1 << at
    return (starts << count) - starts


@inline
def move_word(target: int, source: int, size_bytes: int, room_bytes: int) -> None:
    """A whole word is quicker, if there is room for one."""
    if room_bytes >= 8:
        machine.copy_bytes(target, source, 8)
    else:
        machine.copy_bytes(target, source, size_bytes)


@hot
def pack_octets(job: Job, target: int, source: int, count: int) -> None:
    """Each step moves the upper half of a lane down to where the lower half's bits end."""
    bits, mask, is_truth, held = job.target_bits, job.mask, job.limit == 1, machine.words(1)
    for i in range(count):
        machine.copy_bytes(machine.after(held, 0), source + 8 * i, 8)
        word = held[0]
        if is_truth:
            word = ((word & 0x7F * EACH_BYTE) + 0x7F * EACH_BYTE | word) >> 7
        word &= mask * EACH_BYTE
        for slots in 1, 2, 4:
            lower = word & low_bits(slots * bits, 16 * slots)
            word = lower | word - lower >> slots * (8 - bits)
        held[0] = word
        move_word(target + i * bits, machine.after(held, 0), bits, (count - i) * bits)


@hot
def unpack_octets(bits: int, target: int, source: int, count: int) -> None:
    """The inverse."""
    held = machine.words(1)
    for i in range(count):
        held[0] = 0
        move_word(machine.after(held, 0), source + i * bits, bits, (count - i) * bits)
        word = held[0]
        for slots in 4, 2, 1:
            lower = low_bits(slots * bits, 16 * slots)
            word = word & lower | (word >> slots * bits & lower) << 8 * slots
        held[0] = word
        machine.copy_bytes(target + 8 * i, machine.after(held, 0), 8)
