"""Cutting a box into pieces in which no quotient carries. Both sides have plain strides there.

A box is an origin and some directions, each a vector of the terms of `layout/quotients.py`. Rows and
vectors have one word more than there are terms: a quotient's divisor, a number that is added to a
position, or how many steps the box takes along a direction.
"""

from rt_types.lowering.copier.boxes import digit_at
from rt_types.lowering.copier.machine import machine
from rt_types.lowering.copier.records import Job, Words
from rt_types.lowering.copier.sharing import share_job


class Leg:
    """One copy of a plan. A `Job` follows it, without addresses and digits."""

    source_scale: int
    """What 1 in the source's row comes to, as a position of the job."""
    target_scale: int
    part_count: int
    """So many of the job's elements make up one of the array's."""


class Cutter:
    axis_count: int
    term_count: int
    quotients: Words
    """Where the row of term 0 would be, if a coordinate had one."""
    origin: Words
    """The directions follow it."""
    direction_count: int
    is_trial: int
    spare_pieces: int
    """A trial only counts the pieces, and ends once this is below 0."""

    leg: Leg
    first_term: int
    """With `end_term`, the quotients that matter to the leg."""
    end_term: int
    job: Job
    threads: int
    source_row: Words
    target_row: Words
    plane_bytes: int
    """How far apart the parts of an element are in the source, unless that is packed."""


def vector_at(cutter: Cutter, first: Words, number: int) -> Words:
    vector: Words = machine.after(first, number * (cutter.term_count + 1))
    return vector


def dot(row: Words, vector: Words, length: int) -> int:
    total = 0
    for term in range(length):
        total += row[term] * vector[term]
    return total


def add_multiple(vector: Words, other: Words, factor: int, length: int) -> None:
    for term in range(length):
        vector[term] += other[term] * factor


def join_axes(cutter: Cutter, lengths: Words) -> None:
    """An axis joins the next if all the leg's rows take it for more of that, as after a tile's `*`."""
    outer = -1
    for axis in range(cutter.axis_count):
        length = lengths[axis]
        if length > 1:
            if outer >= 0 and continues(cutter, outer, axis, length):
                lengths[outer], lengths[axis] = 1, lengths[outer] * length
            outer = axis


def continues(cutter: Cutter, outer: int, inner: int, length: int) -> bool:
    for term in range(cutter.first_term, cutter.end_term):
        row = vector_at(cutter, cutter.quotients, term)
        if row[outer] != row[inner] * length:
            return False
    source, target = cutter.source_row, cutter.target_row
    return source[outer] == source[inner] * length and target[outer] == target[inner] * length


def has_few_pieces(cutter: Cutter, lengths: Words, most: int) -> bool:
    cutter.is_trial, cutter.spare_pieces = True, most
    copy_pieces(cutter, lengths)
    spare, cutter.is_trial, cutter.spare_pieces = cutter.spare_pieces, False, 0
    return spare >= 0


def copy_pieces(cutter: Cutter, lengths: Words) -> None:
    """Follow the leg through the box that has these lengths from the origin."""
    join_axes(cutter, lengths)
    cutter.direction_count = 0
    for axis in range(cutter.axis_count):
        if lengths[axis] > 1:
            add_direction(cutter, lengths[axis])[axis] = 1
    cut_box(cutter, cutter.first_term)


def cut_box(cutter: Cutter, term: int) -> None:
    """The vectors hold the terms before this one, which grow evenly throughout the box."""
    if term == cutter.end_term:
        if cutter.is_trial:
            cutter.spare_pieces -= 1
        else:
            copy_piece(cutter)
        return
    row, last = vector_at(cutter, cutter.quotients, term), cutter.term_count
    divisor, start = row[last], dot(row, cutter.origin, term)
    cutter.origin[term], reach, outermost, longest = start // divisor, 0, cutter.origin, 0
    for number in range(cutter.direction_count):
        direction = vector_at(cutter, cutter.origin, number + 1)
        step = dot(row, direction, term)
        direction[term] = step // divisor
        reach += step % divisor * (direction[last] - 1)
        if step % divisor and direction[last] > 1 and step > longest:
            outermost, longest = direction, step
    if start % divisor + reach < divisor:
        cut_box(cutter, term + 1)
    else:
        cut_along(cutter, term, outermost, longest % divisor, reach)


def cut_along(cutter: Cutter, term: int, direction: Words, gain: int, reach: int) -> None:
    """Each step adds `gain` to the term's remainder, and the whole box adds up to `reach`.

    The remainder repeats, so whole periods become one more direction. The rest is cut at each carry.
    """
    row, last = vector_at(cutter, cutter.quotients, term), cutter.term_count
    divisor, whole, directions = row[last], direction[last], cutter.direction_count
    period, left = divisor // common_factor(divisor, gain), whole
    room = divisor - 1 - (reach - gain * (whole - 1))
    while left and cutter.spare_pieces >= 0:
        remainder = dot(row, cutter.origin, term) % divisor
        if remainder < gain and left >= 2 * period:
            periods = add_direction(cutter, left // period)
            add_multiple(periods, direction, period, term)
            direction[last], taken = period, left - left % period
        else:
            taken = min(max((room - remainder) // gain + 1, 1), left)
            direction[last] = taken
        cut_box(cutter, term)
        add_multiple(cutter.origin, direction, taken, term)
        cutter.direction_count, left = directions, left - taken
    add_multiple(cutter.origin, direction, left - whole, term)
    direction[last] = whole


def common_factor(a: int, b: int) -> int:
    return common_factor(b, a % b) if b else a


def add_direction(cutter: Cutter, count: int) -> Words:
    """One that leads nowhere yet. There are fewer than 64, since each at least doubles the box."""
    cutter.direction_count += 1
    direction = vector_at(cutter, cutter.origin, cutter.direction_count)
    machine.zero_bytes(machine.after(direction, 0), 8 * cutter.term_count)
    direction[cutter.term_count] = count
    return direction


def copy_piece(cutter: Cutter) -> None:
    """The origin is an axis of which only step 1 is copied, since it may lie inside a byte."""
    leg, job, last = cutter.leg, cutter.job, cutter.term_count
    job.digit_count = 0
    for number in range(cutter.direction_count + 1):
        vector = vector_at(cutter, cutter.origin, number)
        source, target = dot(cutter.source_row, vector, last), dot(cutter.target_row, vector, last)
        first, end = 0, vector[last]
        if not number:
            first, end = 1, 2
            source, target = source + cutter.source_row[last], target + cutter.target_row[last]
        add_digit(job, first, end, source * leg.source_scale, target * leg.target_scale)
    add_digit(
        job, 0, leg.part_count, 1 if job.source_bits else cutter.plane_bytes, job.element_bytes
    )
    share_job(job, cutter.threads)


def add_digit(job: Job, first: int, end: int, source_step: int, target_step: int) -> None:
    digit = digit_at(job, job.digit_count)
    digit.divisor, digit.first, digit.end = 1, first, end
    digit.source_step, digit.target_step = source_step, target_step
    job.digit_count += 1
