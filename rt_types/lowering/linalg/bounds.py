"""The lengths of a generic form's loops, and the checks that keep its subscripts in bounds."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from rt_types.dialects.linalg.form import Generic
from rt_types.dialects.linalg.sizes import (
    Axis,
    axes_of,
    disagreement,
    loop_sources,
    out_of_bounds,
    too_small,
)
from rt_types.layout.algebra.symbolic import Linear
from rt_types.lowering.ir.builder import Builder, Extent
from rt_types.lowering.ir.sizes import size_of

_MAX_FACTOR = 2**16
"""With a greater factor or constant, the ends of a subscript's range might overflow."""


def _cannot_overflow(line: Linear) -> bool:
    return all(abs(number) <= _MAX_FACTOR for number in (line.constant, *line.factors.values()))


class Bounds:
    """The constructor emits all the checks that can precede the loops. `name` starts their messages.

    `sizes_of` measures an operand that is not a memref.
    """

    def __init__(
        self,
        b: Builder,
        form: Generic,
        name: str,
        sizes_of: Callable[[SSAValue], Sequence[Extent]] | None = None,
    ) -> None:
        self._b, self._prefix, self._sizes_of = b, f"{name}: ", sizes_of
        axes = axes_of(form)
        self._sizes = {(axis.operand, axis.position): self._measure(form, axis) for axis in axes}
        sources = loop_sources(axes, len(form.iterators))
        self.lengths = [self._size(source) for source in sources]
        """The trip count of each loop."""
        for axis in axes:
            if axis.loop is not None:
                size, length = self._size(axis), self.lengths[axis.loop]
                message = disagreement(axis, size, sources[axis.loop], length)
                b.check(b.compare(size, "eq", length), self._prefix, *message)
        self._irregular: list[Axis] = []
        for axis in axes:
            if axis.linear is None or not _cannot_overflow(axis.linear):
                self._irregular.append(axis)
            elif axis.loop is None:
                self._check_range(axis, axis.linear)

    @property
    def is_complete(self) -> bool:
        """Whether all checks were hoisted out of the loops."""
        return not self._irregular

    def check_point(self, subscripts: Sequence[Sequence[Extent]]) -> None:
        """Inside the loops: check those of the operands' subscripts that have no known range."""
        for axis in self._irregular:
            size, index = self._size(axis), subscripts[axis.operand][axis.position]
            is_inside = self._b.compare(index, "ult", size)
            self._b.check(is_inside, self._prefix, *out_of_bounds(axis, size, index))

    def _measure(self, form: Generic, axis: Axis) -> Extent:
        if axis.static_size is not None:
            return axis.static_size
        if self._sizes_of:
            return self._sizes_of(form.operands[axis.operand])[axis.position]
        return size_of(self._b, form.operands[axis.operand], axis.position)

    def _size(self, axis: Axis) -> Extent:
        return self._sizes[axis.operand, axis.position]

    def _check_range(self, axis: Axis, line: Linear) -> None:
        b, size = self._b, self._size(axis)
        least: Extent = line.constant
        needed: Extent = line.constant + 1
        for loop, factor in line.factors.items():
            span = (self.lengths[loop] - 1) * factor
            least, needed = (least, needed + span) if factor > 0 else (least + span, needed)
        for holds, message in (
            (b.compare(needed, "sle", size), too_small(axis, size, needed)),
            (b.compare(least, "sge", 0), out_of_bounds(axis, size, least)),
        ):
            if holds is not True:
                is_empty = [b.compare(length, "eq", 0) for length in self.lengths]
                b.check(b.any(holds, *is_empty), self._prefix, *message)
