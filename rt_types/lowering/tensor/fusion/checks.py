"""Size checks. They cost a few comparisons, so they always run, and they are safe from overflow."""

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Operation

from rt_types.dialects.common import reading
from rt_types.dialects.tensor.checks import kept_axes, sizes_of
from rt_types.layout.algebra.indices import sliced
from rt_types.lowering.ir.builder import Condition, Extent, Index
from rt_types.lowering.tensor.fusion.builder import Extents, TensorBuilder, ranked
from rt_types.types.shaped import static


def check_not_negative(b: TensorBuilder, op: Operation, what: str, numbers: Extents) -> None:
    for axis, number in enumerate(numbers):
        message = (f"{op.name} cannot have {what} ", number, f" on axis {axis}")
        b.check(b.compare(number, "sge", 0), *message)


def stated_sizes(b: TensorBuilder, op: Operation, given: Extents) -> Extents:
    """The sizes of the result, once those that were `given` agree with its type."""
    type, sizes = ranked(op.results[0]), []
    for axis, (size, known) in enumerate(zip(given, type.get_shape(), strict=True)):
        sizes.append(size if known == DYNAMIC_INDEX else known)
        claim = f"{op.name} to {type} needs size {known} on axis {axis}, not "
        b.check(b.compare(size, "eq", sizes[-1]), claim, size)
    return sizes


def allocated_sizes(b: TensorBuilder, op: Operation, first: int = 0) -> Extents:
    """The sizes of a result whose dynamic ones are the operands from `first` on."""
    sizes = b.extents(reading.mixed(ranked(op.results[0]).get_shape(), op.operands[first:]))
    check_not_negative(b, op, "size", sizes)
    return sizes


def check_agree(b: TensorBuilder, op: Operation, axis: Extent, *sides: tuple[str, Extent]) -> None:
    (first, size), (second, other) = sides
    b.check(
        b.compare(size, "eq", other),
        *(f"{op.name}: sizes disagree on axis ", axis),
        *(f": {first} has size ", size, f", but {second} has size ", other),
    )


def common_sizes(b: TensorBuilder, op: Operation, shapes: dict[int, Extents]) -> Extents:
    """The sizes that several operands, given by their positions, have to share."""
    common = []
    for axis, sizes in enumerate(zip(*shapes.values(), strict=True)):
        first, *others = ((f"operand {n}", size) for n, size in zip(shapes, sizes, strict=True))
        for other in others:
            check_agree(b, op, axis, first, other)
        common.append(next((size for size in sizes if isinstance(size, int)), sizes[0]))
    return common


def at_least_one(b: TensorBuilder, number: Extent) -> Extent:
    """A divisor that cannot trap."""
    return b.select(b.compare(number, "eq", 0), 1, number)


def count(b: TensorBuilder, op: Operation, sizes: Extents) -> Extent:
    """The product of sizes that are not negative."""
    total: Extent = 1
    fits: Condition = True
    for size in sizes:
        if total != 1 and size != 1:
            factor, other = (total, size) if isinstance(total, int) else (size, total)
            fits = b.all(fits, b.compare(other, "ule", b.largest // at_least_one(b, factor)))
        total = total * size
        if isinstance(total, Index):
            b.counts.add(total.value)
    if fits is not True:
        is_empty = [b.compare(size, "eq", 0) for size in sizes]
        b.check(b.any(fits, *is_empty), f"{op.name} has more than {b.largest} elements")
    return total


def check_count(b: TensorBuilder, op: Operation, before: Extents, after: Extents) -> None:
    old, new = count(b, op, before), count(b, op, after)
    b.check(b.compare(old, "eq", new), f"{op.name} turns ", old, " elements into ", new)


def total(b: TensorBuilder, op: Operation, first: Extent, second: Extent) -> Extent:
    """The sum of two sizes that are not negative."""
    result = first + second
    if 0 not in (first, second):
        message = (f"{op.name} adds the sizes ", first, " and ", second, ", which overflows")
        b.check(b.compare(result, "ule", b.largest), *message)
    return result


class Slice:
    """The slice that an op names. The constructor emits its bounds check."""

    def __init__(self, b: TensorBuilder, op: Operation, whole: Extents, part: Attribute) -> None:
        self.starts, self.sizes, self.steps = map(b.extents, reading.slice_operands(op))
        stated = [static(size) for size in reading.integers(op, "static_sizes")]
        self.kept = kept_axes(stated, sizes_of(part)) or []
        """The axes that the part has. The others have size 1."""
        check_not_negative(b, op, "size", self.sizes)
        for axis, (extent, start, size, step) in enumerate(
            zip(whole, self.starts, self.sizes, self.steps, strict=True)
        ):
            if (fits := _fits(b, extent, start, size, step)) is not True:
                b.check(
                    b.any(fits, b.compare(size, "eq", 0)),
                    *(f"{op.name} of ", size, " elements from index ", start),
                    *(" in steps of ", step, f" is out of bounds on axis {axis}, of size ", extent),
                )

    @property
    def place(self) -> Extents:
        return [*self.starts, *self.sizes, *self.steps, len(self.kept), *self.kept]

    def in_whole(self, index: Extents) -> Extents:
        """`index` has the rank of the whole."""
        return sliced(index, self.starts, self.steps)

    def from_part(self, index: Extents) -> Extents:
        """`index` has the rank of the part."""
        given = dict(zip(self.kept, index, strict=True))
        return self.in_whole([given.get(axis, 0) for axis in range(len(self.sizes))])


def _fits(b: TensorBuilder, extent: Extent, start: Extent, size: Extent, step: Extent) -> Condition:
    if (start, size, step) == (0, extent, 1):
        return True
    starts_inside = b.compare(start, "ult", extent)
    if size == 1 or step == 0:
        return starts_inside
    is_backward = b.compare(step, "slt", 0)
    room = start if is_backward is True else b.select(is_backward, start, extent - 1 - start)
    steps = room // at_least_one(b, b.select(is_backward, 0 - step, step))
    return b.all(starts_inside, b.any(b.compare(size - 1, "ule", steps), b.compare(step, "eq", 0)))
