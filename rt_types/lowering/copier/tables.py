"""Tables of offsets. With them any number of short axes counts as one long one."""

from typing import Any

from rt_types.lowering.copier.machine import LINE_BYTES, PAGE_BYTES, machine
from rt_types.lowering.copier.records import Box, Words
from rt_types.lowering.copier.translation import inline


def room_for(box: Box, size_bytes: int) -> Any:
    """Memory that starts a cache line and lasts until the box is copied. If there is none, 0."""
    memory = machine.allocate(size_bytes + LINE_BYTES)
    box.allocations[box.allocation_count] = memory
    box.allocation_count += 1
    box.has_failed |= not memory
    return memory + (-memory & (LINE_BYTES - 1))


def count_of(box: Box, axes: int) -> int:
    """The points of a block along a set of axes, which has a bit for each."""
    count = 1
    for axis in range(box.rank):
        count *= box.extents[axis] if axes >> axis & 1 else 1
    return count


def extend(table: Words, length: int, count: int, stride: int, last: int, step: int) -> int:
    """Repeat the table at `count` points of one more axis, `stride` apart, and none past `last`."""
    for point in range(1, count):
        shift = min(point * stride, last) * step
        for i in range(length):
            table[point * length + i] = table[i] + shift
    return length * count


def offsets(box: Box, axes: int, steps: Words, in_source_order: bool, spare: int) -> Words:
    """Those of the points along some axes, with room for `spare` times as many."""
    table: Words = room_for(box, 8 * count_of(box, axes) * spare)
    if not box.has_failed:
        table[0], length = 0, 1
        for place in range(box.rank):
            axis = box.by_source[place] if in_source_order else place
            if axes >> axis & 1:
                length = extend(table, length, box.extents[axis], 1, box.extents[axis], steps[axis])
    return table


def plan_parts(box: Box, axes: int, spare: int) -> None:
    box.part_count = count_of(box, axes)
    box.part_reads = offsets(box, axes, box.read_steps, False, spare)
    box.part_writes = offsets(box, axes, box.stage_steps, False, spare)


def reach(box: Box, lengths: Words, axes: int, sign: int) -> int:
    """How far some axes of these lengths lead up in the source, or with a `sign` of -1 down."""
    distance = 0
    for axis in range(box.rank):
        distance += (axes >> axis & 1) * (lengths[axis] - 1) * max(sign * box.source_steps[axis], 0)
    return distance


def has_holes(box: Box) -> bool:
    """Whether a whole page may lie between the source's elements. It need not be readable."""
    axes, span = 0, 1
    for _ in range(box.rank):
        for axis in range(box.rank):
            if not axes >> axis & 1 and abs(box.source_steps[axis]) < span + PAGE_BYTES:
                axes |= 1 << axis
                span += (box.sizes[axis] - 1) * abs(box.source_steps[axis])
    return axes != (1 << box.rank) - 1


@inline
def share_page(first: int, second: int) -> bool:
    return first & -PAGE_BYTES == second & -PAGE_BYTES


def source_bound(box: Box, sign: int) -> int:
    """The address of the source's highest byte, or with a `sign` of -1 its lowest."""
    return box.job.source_start + box.source + sign * reach(box, box.sizes, -1, sign)
