"""A builder for the few tensor ops that fusion leaves, which records what is known of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING, TypeAlias

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.xla.values import Layout
from rt_types.lowering.ir import traits
from rt_types.lowering.ir.builder import INDEX, Builder, Extent, Index
from rt_types.lowering.ir.sizes import size_of
from rt_types.types.tensors import AnyTensorType, layout_of

if TYPE_CHECKING:
    from rt_types.lowering.tensor.fusion.checks import Slice

Extents: TypeAlias = Sequence[Extent]
Element: TypeAlias = Callable[[Extents], SSAValue]
"""Emits the element at an index."""

Rule: TypeAlias = "Callable[[TensorBuilder, Operation], Sequence[SSAValue | Extent] | None]"
"""Gives the replacement of each result of an op, or None if the op stays."""


def is_tensor(value: SSAValue) -> bool:
    return isinstance(value.type, AnyTensorType)


def is_pure(body: Block) -> bool:
    """Whether `body` only computes scalars, from scalars and the elements of tensors."""
    return all(traits.is_pure(op) and not any(map(is_tensor, op.results)) for op in body.walk())


def ranked(value: SSAValue) -> TensorType:
    return reading.type_of(value, TensorType)


def shape_for(sizes: Extents) -> list[int]:
    return [size if isinstance(size, int) and size >= 0 else DYNAMIC_INDEX for size in sizes]


@dataclass(frozen=True, slots=True)
class Shortcut:
    """How to materialise a producer without a loop nest, if `source` is materialised."""

    source: SSAValue
    emit: Callable[[Sequence[SSAValue]], SSAValue]
    """It takes the dynamic sizes of the result."""
    is_free: bool
    """Whether the result shares the storage of `source`."""


class TensorBuilder(Builder):
    def __init__(self, function: Operation, index_bits: int, checked: bool) -> None:
        super().__init__(function)
        self.checked = checked
        self.largest: int = 2 ** (index_bits - 1) - 1
        self.producers: dict[SSAValue, Shortcut | None] = {}
        """The results of the `tensor.generate` ops that may still be inlined."""
        self.read_once_depths: dict[Operation, int] = {}
        """For each `tensor.extract`, the number of enclosing loops over which it reads no element twice."""
        self.contractions: set[Operation] = set()
        """The `tensor.generate` ops, and the loops, that compute each element as a sum of products."""
        self.pastes: dict[Operation | None, list[SSAValue]] = {}
        """The innermost loop of each nest that copies a tensor into a new one, and the index it reads."""
        self.slices: dict[SSAValue, tuple[SSAValue, Slice]] = {}
        """For each `tensor.extract_slice`, its source and its place there."""
        self.droppable: set[Operation] = set()
        """Ops that are known to have no side effect, whatever their traits say."""
        self.elements: dict[SSAValue, Sequence[SSAValue]] = {}
        """Those of each `tensor.from_elements` of rank 1."""
        self.flattened: dict[SSAValue, tuple[SSAValue, SSAValue]] = {}
        """An unranked tensor as one row of elements, and its shape."""
        self.counts: set[SSAValue] = set()
        """The products of sizes that are checked not to overflow."""
        self._sizes: dict[SSAValue, Extents] = {}

    def sizes(self, tensor: SSAValue) -> Extents:
        """The sizes are read at the tensor's definition, since a later read would keep it alive."""
        if tensor not in self._sizes:
            with self.after(tensor):
                self._sizes[tensor] = [
                    size_of(self, tensor, axis) if size == DYNAMIC_INDEX else size
                    for axis, size in enumerate(ranked(tensor).get_shape())
                ]
        return self._sizes[tensor]

    def sized(self, tensor: SSAValue, sizes: Extents) -> SSAValue:
        pairs = zip(ranked(tensor).get_shape(), sizes, strict=True)
        self._sizes[tensor] = [size if known == DYNAMIC_INDEX else known for known, size in pairs]
        return tensor

    def replace_size(self, old: Extent, new: Extent, since: SSAValue | None) -> None:
        """Correct the sizes of the tensors that were measured after some tensor."""
        for tensor in takewhile(lambda tensor: tensor is not since, reversed(self._sizes)):
            self._sizes[tensor] = [new if size == old else size for size in self._sizes[tensor]]

    def dynamic(self, type: TensorType, sizes: Extents) -> list[SSAValue]:
        pairs = zip(type.get_shape(), sizes, strict=True)
        return [self.index(size) for known, size in pairs if known == DYNAMIC_INDEX]

    def empty(self, type: TensorType, sizes: Extents) -> SSAValue:
        return self.sized(self.value("tensor.empty", self.dynamic(type, sizes), type), sizes)

    def read(self, tensor: SSAValue, index: Extents, depth: int = 0) -> SSAValue:
        known = self.elements.get(tensor, ())
        if known and isinstance(index[0], int) and 0 <= index[0] < len(known):
            return known[index[0]]
        operands = [tensor, *map(self.index, index)]
        op = self.op("tensor.extract", operands, [ranked(tensor).element_type])
        self.read_once_depths[op] = depth
        return op.results[0]

    def read_index(self, tensor: SSAValue, index: Extents) -> Extent:
        """An element of a tensor of integers."""
        return self.extent(self.integer(self.read(tensor, index), INDEX))

    def write(self, element: SSAValue, tensor: SSAValue, index: Extents) -> SSAValue:
        return self.value("tensor.insert", [element, tensor, *map(self.index, index)], tensor.type)

    def retyped(self, tensor: SSAValue, type: Attribute) -> SSAValue:
        return tensor if tensor.type == type else self.value("tensor.cast", [tensor], type)

    def generate(
        self, type: TensorType, sizes: Extents, element: Element, shortcut: Shortcut | None = None
    ) -> SSAValue:
        """A fusible producer. `element` must emit only pure ops."""
        body = Block(arg_types=[INDEX] * len(sizes))
        op = self.op("tensor.generate", self.dynamic(type, sizes), [type], regions=[Region(body)])
        index = [0 if n == 1 else Index(i, self) for n, i in zip(sizes, body.args, strict=True)]
        with self.at(body):
            self.op("tensor.yield", [element(index)])
        moving = {i.value for i in index if isinstance(i, Index)}
        for inner in list(body.ops)[:-1]:
            if not moving and not shortcut:  # Consumers share a single element without a buffer.
                self.block.insert_op_before(body.detach_op(inner), op)
                self.read_once_depths.pop(inner, None)
            elif inner.name == "tensor.extract" and moving.issubset(inner.operands):
                self.read_once_depths[inner] = 1
        self.producers[op.results[0]] = shortcut
        self.droppable.add(op)
        return self.sized(op.results[0], sizes)

    def update(
        self,
        tensor: SSAValue,
        counts: Extents,
        step: Callable[[SSAValue, Extents, int], SSAValue],
        layout: Layout | None = None,
        is_pure: bool = True,
    ) -> SSAValue:
        """Run `step` at each index below `counts`, in the order of `layout` or else the tensor's.

        It takes the tensor so far, the index and the number of loops, and gives the next tensor.
        """
        if 0 in counts:
            return tensor
        order = (layout or layout_of(ranked(tensor))).major_to_minor
        (result,) = self.carry(
            [tensor], counts, order, lambda so_far, *where: [step(so_far[0], *where)], is_pure
        )
        return self.sized(result, self.sizes(tensor))

    def carry(
        self,
        initial: Sequence[SSAValue],
        counts: Extents,
        order: Iterable[int],
        step: Callable[[Sequence[SSAValue], Extents, int], Sequence[SSAValue]],
        is_pure: bool = True,
    ) -> Sequence[SSAValue]:
        """Loops that carry some values, over the axes that `order` names. The others are at 0."""
        axes = [axis for axis in order if counts[axis] != 1]
        index: list[Extent] = [0] * len(counts)

        def nest(so_far: Sequence[SSAValue], depth: int) -> Sequence[SSAValue]:
            if depth == len(axes):
                return step(so_far, index, depth)

            def iteration(i: Index, *carried: SSAValue) -> Sequence[SSAValue]:
                index[axes[depth]] = i
                return nest(carried, depth + 1)

            loop = self.carrying_loop(counts[axes[depth]], so_far, iteration)
            if is_pure:
                self.droppable.add(loop)
            return loop.results

        return nest(initial, 0)

    def copy_op(self, op: Operation, copies: dict[SSAValue, SSAValue], depth: int) -> Operation:
        """Copy an op of a producer's body to where `depth` loops enumerate that producer's elements."""
        self.insert(copy := op.clone(copies, clone_name_hints=False))
        for old, new in zip(op.walk(), copy.walk(), strict=True):
            if own := self.read_once_depths.get(old):
                self.read_once_depths[new] = depth and depth + own - 1
        return copy
