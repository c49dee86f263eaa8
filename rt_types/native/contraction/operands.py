"""The block of an operand as a strided matrix. Only this file knows of layouts and closures."""

from typing import cast

from rt_types.native import dsl
from rt_types.native.contraction import structs
from rt_types.native.contraction.structs import (
    BATCH,
    DEPTH,
    PANEL_COLUMNS,
    Bytes,
    Contraction,
    Cursor,
    Level,
    Lines,
    Matrix,
    Operand,
)
from rt_types.native.dsl import Ptr, VoidPtr, size_of
from rt_types.native.parallel import Body

__prefix__ = "rt.contraction."
__attributes__ = "noinline"

MAX_POSITIONS = 63


@dsl.inline
def operand_of(job: Contraction, number: int) -> Operand:
    return cast(Operand, cast(Bytes, job) + size_of(Contraction) + number * size_of(Operand))


@dsl.inline
def starts_of(job: Contraction) -> Ptr[int]:
    return cast(Ptr[int], operand_of(job, len(structs.OPERANDS)))


@dsl.inline
def level_of(job: Contraction, number: int) -> Level:
    words = size_of(Level) // 8 + job.width
    return cast(Level, starts_of(job) + job.width + number * words)


@dsl.inline
def innermost_strides(job: Contraction, group: int) -> Ptr[int]:
    return level_of(job, job.level_starts[group]).strides


def locate(job: Contraction, group: int, index: int, wanted: int, positions: Ptr[int]) -> int:
    """Add the offsets of an index to the positions.

    Returns the length of the run from there, in which the `wanted` positions have constant strides.
    """
    first, innermost = job.level_starts[group], innermost_strides(job, group)
    rest, iteration, run, span = index, 0, 0, 0
    for number in range(first, job.level_starts[group + 1]):
        level = level_of(job, number)
        if level.divisor == 1:  # A loop starts here.
            iteration, rest = rest, 0
            if iteration >= level.count:
                iteration, rest = iteration % level.count, iteration // level.count
        step = iteration if level.divisor == 1 else iteration // level.divisor
        if level.radix:
            step %= level.radix
        for position in range(job.width):
            positions[position] += step * level.strides[position]
            if wanted >> position & 1 and level.strides[position] != span * innermost[position]:
                span = 0
        if number == first:
            run = min(level.count - iteration, (level.radix or level.count) - step)
            span = min(level.radix or level.count, level.count)
        elif level.radix:
            span = 0
        elif level.divisor > 1 and span:  # The tiles of the first loop are only other operands'.
            run, span = level.count - iteration, level.count
        else:  # While `span` is not 0, the outer loops continue the run.
            run += (level.count - 1 - iteration) * span
            span *= level.count
    return run


def panel_stride(job: Contraction, number: int, columns: int) -> int:
    """That of an operand whose layout has panels of the whole depth, and else 0."""
    operand, first = operand_of(job, number), job.level_starts[columns]
    inner, outer = level_of(job, first), level_of(job, first + 1)
    if operand.code or job.level_starts[columns + 1] != first + 2 or inner.radix != PANEL_COLUMNS:
        return 0
    position = dsl.llvm("ctpop", operand.positions - 1)
    positions = dsl.stack_array(int, MAX_POSITIONS)
    dsl.fill_bytes(positions, 0, 8 * job.width)
    is_deep = locate(job, DEPTH, 0, operand.positions, positions) >= job.sizes[DEPTH]
    is_dense = (
        inner.strides[position] == 1 and innermost_strides(job, DEPTH)[position] == PANEL_COLUMNS
    )
    return outer.strides[position] if is_deep and is_dense else 0


def start_batch(cursor: Cursor, index: int) -> None:
    dsl.move_bytes(cursor.origin, starts_of(cursor.job), 8 * cursor.job.width)
    locate(cursor.job, BATCH, index, 0, cursor.origin)


def run_length(cursor: Cursor, number: int, group: int) -> int:
    """That of an operand's first run in the block."""
    positions, job = dsl.stack_array(int, MAX_POSITIONS), cursor.job
    dsl.fill_bytes(positions, 0, 8 * job.width)
    return locate(job, group, cursor.firsts[group], operand_of(job, number).positions, positions)


def find_in_place(cursor: Cursor, number: int, down: int, along: int, matrix: Matrix) -> bool:
    """Describe a block in the operand's own memory, if it is strided there."""
    job, positions = cursor.job, dsl.stack_array(int, MAX_POSITIONS)
    operand = operand_of(job, number)
    if operand.code:
        return False
    dsl.move_bytes(positions, cursor.origin, 8 * job.width)
    for group in down, along:
        run = locate(job, group, cursor.firsts[group], operand.positions, positions)
        if run < cursor.counts[group]:
            return False
    position = dsl.llvm("ctpop", operand.positions - 1)
    matrix.data = cast(Bytes, operand.data) + positions[position] * cursor.kernels.element_bytes
    matrix.row_stride = innermost_strides(job, down)[position]
    matrix.column_stride = (
        innermost_strides(job, along)[position] if cursor.counts[along] > 1 else 1
    )
    return True


def line_offsets(cursor: Cursor, number: int, group: int) -> Ptr[int]:
    """Those of each line of the block. The table goes on past it, for the blocks that follow."""
    job, first, length = cursor.job, cursor.firsts[group], cursor.table_length
    table = cursor.tables + number * length * job.width
    skipped = first - cursor.table_firsts[number]
    if skipped >= 0 and skipped + cursor.counts[group] <= length:
        return table + skipped * job.width
    cursor.table_firsts[number] = first
    wanted, strides, run = operand_of(job, number).positions, innermost_strides(job, group), 0
    for line in range(min(length, job.sizes[group] - first)):
        row = table + line * job.width
        for position in range(job.width):
            row[position] = row[position - job.width] + strides[position] if run else 0
        run = (run or locate(job, group, first + line, wanted, row)) - 1
    return table


def transfer(cursor: Cursor, number: int, major: int, buffer: Bytes, pitch: int) -> None:
    """Gather a block into a buffer, or scatter the output's. Its lines follow the minor group."""
    job, lines, starts = cursor.job, dsl.stack(Lines), dsl.stack_array(int, MAX_POSITIONS)
    operand = operand_of(job, number)
    lines.pitch, lines.count, lines.starts = pitch, cursor.counts[major], starts
    lines.offsets = line_offsets(cursor, number, major)
    minor, done = operand.minor, 0
    while done < cursor.counts[minor]:
        dsl.move_bytes(starts, cursor.origin, 8 * job.width)
        run = locate(job, minor, cursor.firsts[minor] + done, operand.positions, starts)
        lines.length = min(run, cursor.counts[minor] - done)
        lines.buffer = buffer + done * cursor.kernels.element_bytes
        if operand.code:
            cast(Body, operand.code)(cursor.context, cast(VoidPtr, operand.data), lines)
        else:
            position, offsets = dsl.llvm("ctpop", operand.positions - 1), lines.offsets
            data = cast(Bytes, operand.data) + starts[position] * cursor.kernels.element_bytes
            stride, lines.offsets = innermost_strides(job, minor)[position], offsets + position
            cursor.kernels.copy_lines(lines, data, stride, job.width, number == structs.OUTPUT)
            lines.offsets = offsets
        done += lines.length


def find(cursor: Cursor, number: int, down: int, along: int, matrix: Matrix) -> None:
    """A block with any strides: in place, or else in the staging buffer."""
    if not find_in_place(cursor, number, down, along, matrix):
        is_along = operand_of(cursor.job, number).minor == along
        pitch = cursor.counts[along if is_along else down]
        transfer(cursor, number, down if is_along else along, cursor.staging, pitch)
        matrix.data = cursor.staging
        matrix.row_stride = pitch if is_along else 1
        matrix.column_stride = 1 if is_along else pitch


def find_dense(cursor: Cursor, number: int, down: int, along: int, matrix: Matrix) -> None:
    """A block with contiguous rows: in place, or else in the buffer that `matrix` describes."""
    found = dsl.stack(Matrix)
    if not find_in_place(cursor, number, down, along, found):
        if operand_of(cursor.job, number).minor == along:
            transfer(cursor, number, down, matrix.data, matrix.row_stride)
            return
        find(cursor, number, down, along, found)
    elif found.column_stride == 1:
        matrix.data, matrix.row_stride = found.data, found.row_stride
        return
    if not found.row_stride:  # A broadcast needs only one row.
        matrix.row_stride = 0
    rows = cursor.counts[down] if found.row_stride else 1
    cursor.kernels.copy(matrix, found, rows, cursor.counts[along])
