"""Views of flat vectors, and the ops that materialise them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xdsl.dialects import builtin
from xdsl.dialects.builtin import AnyFloat, IntegerType, VectorType, i32, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from rt_types.abi.targets import Target
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import INDEX, Builder, Extent, array_attribute, integer_attribute
from rt_types.lowering.ir.constants import dense
from rt_types.types.shaped import lane_type

Lanes: TypeAlias = NDArray[np.intp]
Shape: TypeAlias = tuple[int, ...]


def shape_of(type: Attribute) -> Shape:
    return type.get_shape() if isinstance(type, VectorType) else ()


def count_of(value: SSAValue) -> int:
    return math.prod(shape_of(value.type))


def numbered(shape: Sequence[int]) -> Lanes:
    return np.arange(math.prod(shape)).reshape(shape)


def flat_type(lane: Attribute, count: int) -> Attribute:
    return VectorType(lane, [count])


def _rows(type: VectorType) -> tuple[list[Shape], Attribute]:
    """Upstream holds a vector as arrays of rows. Gives the path to each row, and their type."""
    *outer, count = type.get_shape() or (1,)
    return list(np.ndindex(*outer)), flat_type(type.element_type, count)


@dataclass(frozen=True, slots=True)
class View:
    """An array whose element at `i` is lane `lanes[i]` of `value`. Rearranging it emits nothing.

    What is not a vector counts as its own only lane.
    """

    value: SSAValue
    lanes: Lanes

    @staticmethod
    def of(value: SSAValue, shape: Sequence[int]) -> View:
        return View(value, numbered(shape))

    @property
    def shape(self) -> Shape:
        return self.lanes.shape

    @property
    def lane_type(self) -> Attribute:
        return lane_type(self.value.type)

    def __getitem__(self, key: Any) -> View:
        return View(self.value, np.asarray(self.lanes[key]))

    def transposed(self, axes: Sequence[int]) -> View:
        return View(self.value, self.lanes.transpose(axes))

    def reshaped(self, *shape: int) -> View:
        return View(self.value, self.lanes.reshape(shape))

    def broadcast(self, shape: Shape) -> View:
        return View(self.value, np.broadcast_to(self.lanes, shape))

    def spread(self, axes: Sequence[int], shape: Shape) -> View:
        """Axis `i` becomes axis `axes[i]` of `shape`. Along the others, the elements repeat."""
        sizes = [size if axis in axes else 1 for axis, size in enumerate(shape)]
        order = sorted(range(len(axes)), key=axes.__getitem__)
        return self.transposed(order).reshaped(*sizes).broadcast(shape)


def _is_wide(lane: Attribute) -> bool:
    """Whether a `dense` literal cannot hold it."""
    return isinstance(lane, IntegerType) and lane.bitwidth > 64


class VectorBuilder(Builder):
    """Emits ops on flat vectors."""

    def __init__(self, op: Operation, target: Target, shapes: Sequence[Shape] = ()) -> None:
        super().__init__(op)
        self.target = target
        self.shapes = shapes
        """The shapes that the results of the op had."""
        self.mask: View | None = None
        """The mask of a `vector.mask` around the op."""

    def numbers(self, numbers: ArrayLike, lane: Any) -> SSAValue:
        return self._dense(np.ravel(numbers).tolist(), lane, np.size(numbers))

    def filled(self, number: float, lane: Any, count: int) -> SSAValue:
        return self._dense([number], lane, count)

    def zeros(self, lane: Any, count: int) -> SSAValue:
        if _is_wide(lane):
            return self.filled(0, lane, count)
        return dense(self, VectorType(lane, [count]), bytes(lane.compile_time_size))

    def _dense(self, numbers: Sequence[Any], lane: Any, count: int) -> SSAValue:
        if _is_wide(lane):
            scalars = [self.constant(int(number), lane) for number in numbers]
            return self.splat(scalars[0], count) if len(scalars) == 1 else self.assembled(scalars)
        if not isinstance(lane, AnyFloat):
            numbers = [integer_attribute(int(number), lane).value.data for number in numbers]
        return dense(self, VectorType(lane, [count]), lane.pack(numbers))

    def splat(self, scalar: SSAValue, count: int) -> SSAValue:
        return self.value("vector.broadcast", [scalar], flat_type(scalar.type, count))

    def shuffle(self, first: SSAValue, second: SSAValue, lanes: Lanes) -> SSAValue:
        """The lanes of `second` are numbered after those of `first`."""
        mask = builtin.DenseArrayBase(i64, builtin.BytesAttr(lanes.astype("<i8").tobytes()))
        type = flat_type(lane_type(first.type), lanes.size)
        return self.value("vector.shuffle", [first, second], type, mask=mask)

    def flat(self, view: View) -> SSAValue:
        """The elements of `view`, in row-major order."""
        value, lanes = view.value, view.lanes.ravel()
        if not isinstance(value.type, VectorType):
            return self.splat(value, lanes.size)
        if np.array_equal(lanes, np.arange(count_of(value))):
            return value
        return self.shuffle(value, value, lanes)

    def scalar(self, view: View) -> SSAValue:
        """The only element of `view`."""
        if not isinstance(view.value.type, VectorType):
            return view.value
        position = array_attribute((view.lanes.item(),))
        return self.value("vector.extract", [view.value], view.lane_type, static_position=position)

    def joined(self, parts: Sequence[SSAValue]) -> SSAValue:
        """Vectors end to end. Halving keeps the shuffles' masks short."""
        if len(parts) == 1:
            return parts[0]
        half = 1 << (len(parts) - 1).bit_length() - 1
        first, second = self.joined(parts[:half]), self.joined(parts[half:])
        return self.shuffle(first, second, np.arange(count_of(first) + count_of(second)))

    def assembled(self, scalars: Sequence[SSAValue]) -> SSAValue:
        if len(scalars) > 16:  # Each insertion makes a whole new vector.
            starts = range(0, len(scalars), 16)
            return self.joined([self.assembled(scalars[start : start + 16]) for start in starts])
        vector = self.splat(scalars[0], len(scalars))
        for lane, scalar in enumerate(scalars[1:], 1):
            vector = self.with_lane(vector, lane, scalar)
        return vector

    def with_lane(self, vector: SSAValue, lane: int, scalar: SSAValue) -> SSAValue:
        position = array_attribute((lane,))
        return self.value("vector.insert", [scalar, vector], vector.type, static_position=position)

    def flattened(self, value: SSAValue) -> SSAValue:
        """A scalar or a vector of any rank, as a flat vector."""
        if not isinstance(value.type, VectorType):
            return self.splat(value, 1)
        paths, row = _rows(value.type)
        arrays, lowered = self.relabel(value, self._lowered(value.type)), self._lowered(row)
        rows = [llvm_ops.extract(self, arrays, path, lowered) for path in paths]
        return self.joined([self.relabel(value, row) for value in rows])

    def nested(self, view: View, type: Attribute) -> SSAValue:
        """The inverse of `flattened`."""
        if not isinstance(type, VectorType):
            return self.scalar(view)
        paths, row = _rows(type)
        matrix, lowered = view.reshaped(len(paths), -1), self._lowered(row)
        rows = [self.relabel(self.flat(matrix[i]), lowered) for i in range(len(paths))]
        return self.relabel(llvm_ops.insert(self, self._lowered(type), paths, rows), type)

    def _lowered(self, type: Attribute) -> Attribute:
        return llvm_ops.lowered_type(type, self.target)

    def both(self, first: SSAValue | None, second: SSAValue) -> SSAValue:
        """The lanes that are in two masks, of which the first may be absent."""
        return second if first is None else self.value("arith.andi", [first, second], second.type)

    def sweep(
        self,
        matrices: Sequence[View],
        initial: Sequence[SSAValue],
        step: Callable[[Sequence[View], Sequence[SSAValue]], Sequence[SSAValue]],
    ) -> Sequence[SSAValue]:
        """A loop that folds `step` over the rows of matrices, whose columns may repeat.

        Each matrix moves up by a row in each iteration, so that no position is dynamic.
        """
        columns = [np.unique(m.lanes[0], return_index=True, return_inverse=True) for m in matrices]
        distinct = [m[:, first] for m, (_, first, _) in zip(matrices, columns, strict=True)]
        carried = [*map(self.flat, distinct), *initial]
        types, count = [value.type for value in carried], len(matrices)
        body = Block(arg_types=[INDEX, *types])
        bounds = map(self.index, (0, matrices[0].shape[0], 1))
        loop = self.op("scf.for", [*bounds, *carried], types, regions=[Region(body)])
        with self.at(body):
            now = [
                View.of(value, m.shape) for value, m in zip(body.args[1:], distinct, strict=False)
            ]
            rows = [m[0, repeats] for m, (_, _, repeats) in zip(now, columns, strict=True)]
            following = step(rows, body.args[1 + count :])
            moved = [self.flat(View(m.value, np.roll(m.lanes, -1, axis=0))) for m in now]
            self.op("scf.yield", [*moved, *following])
        return loop.results[count:]

    def compare_lanes(self, numbers: ArrayLike, predicate: str, bound: Extent) -> SSAValue:
        """Which of some small natural numbers satisfy this comparison with `bound`."""
        count, beyond = np.size(numbers), int(np.max(numbers)) + 1
        if isinstance(bound, int):
            narrow = self.constant(max(-1, min(bound, beyond)), i32)
        else:  # Narrow lanes fill fewer registers.
            capped = self.arithmetic("arith.minsi", bound, beyond)
            narrow = self.integer(self.arithmetic("arith.maxsi", capped, -1), i32)
        return self.cmpi(predicate, self.numbers(numbers, i32), self.splat(narrow, count))


Rule: TypeAlias = Callable[..., Sequence[View | SSAValue] | View | SSAValue | None]
"""Takes the builder, the op and a view of each operand, and gives the results' replacements."""
