"""A builder of ops on tensors, to which a scalar is a tensor of rank 0."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    ComplexType,
    FloatAttr,
    TensorType,
    TupleType,
)
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from rt_types.dialects.linalg.form import iterators_for
from rt_types.lowering.frontend.stablehlo.ops import element_of, tuple_type
from rt_types.lowering.ir import constants
from rt_types.lowering.ir.builder import (
    INDEX,
    Condition,
    Extent,
    Index,
    array_attribute,
    segment_sizes,
)
from rt_types.lowering.ir.rules import signless
from rt_types.lowering.tensor.fusion.builder import (
    Element,
    Extents,
    TensorBuilder,
    is_tensor,
    ranked,
    shape_for,
)

Values: TypeAlias = Sequence[SSAValue]
Subscripts: TypeAlias = Iterable[int | AffineExpr]
"""For each axis of an operand, the number of its loop or an expression of the loops."""


def replaced(numbers: Extents, axis: int, number: Extent) -> list[Extent]:
    return [*numbers[:axis], number, *numbers[axis + 1 :]]


def tensor_type(element: Attribute, sizes: Extents) -> TensorType:
    return TensorType(signless(element), shape_for(sizes))


class ArrayBuilder(TensorBuilder):
    def sizes(self, tensor: SSAValue) -> Extents:
        return super().sizes(tensor) if is_tensor(tensor) else []

    def read(self, tensor: SSAValue, index: Extents, depth: int = 0) -> SSAValue:
        return super().read(tensor, index, depth) if is_tensor(tensor) else tensor

    def write(self, element: SSAValue, tensor: SSAValue, index: Extents) -> SSAValue:
        return super().write(element, tensor, index) if is_tensor(tensor) else element

    def adapted(self, value: SSAValue, type: Attribute) -> SSAValue:
        """The same value under a type that differs in signedness or in what it tells of the shape."""
        if value.type == type:
            return value
        if isinstance(type, TupleType):
            pairs = zip(self.members(value), type.types, strict=True)
            return self.joined([self.adapted(*pair) for pair in pairs])
        if not isinstance(type, TensorType):
            return self.relabel(self.read(value, ()), type)
        if not is_tensor(value):
            scalar = self.relabel(value, type.element_type)
            return self.value("tensor.from_elements", [scalar], type)
        own = ranked(value)
        signed = TensorType(type.element_type, own.shape, own.encoding)
        return self.retyped(self.relabel(value, signed), type)

    def as_tensor(self, value: SSAValue) -> SSAValue:
        return value if is_tensor(value) else self.adapted(value, TensorType(value.type, []))

    def joined(self, members: Values) -> SSAValue:
        type = tuple_type(member.type for member in members)
        return self.value("builtin.unrealized_conversion_cast", members, type)

    def members(self, value: SSAValue) -> Values:
        assert isinstance(value.type, TupleType)
        return self.op("builtin.unrealized_conversion_cast", [value], value.type.types.data).results

    def number(self, number: float, type: Attribute) -> SSAValue:
        if not isinstance(type, ComplexType):
            return constants.number(self, number, signless(type))
        parts = ArrayAttr(FloatAttr(float(x), type.element_type) for x in (number, 0))
        return self.value("complex.constant", (), type, value=parts)

    def greatest(self, first: Extent, second: Extent) -> Extent:
        return self.select(self.compare(first, "sgt", second), first, second)

    def least(self, first: Extent, second: Extent) -> Extent:
        return self.select(self.compare(first, "slt", second), first, second)

    def check_sizes(self, what: str, found: Extents, wanted: Extents) -> None:
        """jaxlib has compared the static ones."""
        for size, other in zip(found, wanted, strict=True):
            self.check(self.compare(size, "eq", other), f"{what} has size ", size, ", not ", other)

    def blank(self, element: Attribute, sizes: Extents) -> SSAValue:
        return self.empty(tensor_type(element, sizes), sizes)

    def filled(self, value: SSAValue, sizes: Extents) -> SSAValue:
        if not sizes:
            return value
        type = tensor_type(value.type, sizes)
        splat = self.value("tensor.splat", [value, *self.dynamic(type, sizes)], type)
        return self.sized(splat, sizes)

    def tabulated(self, type: Attribute, sizes: Extents, element: Element) -> SSAValue:
        return self.generate(tensor_type(type, sizes), sizes, element) if sizes else element(())

    def generic(
        self,
        loops: int,
        inputs: Sequence[tuple[SSAValue, Subscripts]],
        outputs: Values,
        subscripts: Subscripts,
        body: Callable[[Values, Values], Values],
    ) -> Values:
        """`body` takes the elements of the inputs, and those of the outputs, which share `subscripts`."""
        if not loops:
            return body([value for value, _ in inputs], outputs)

        def map_of(subscripts: Subscripts) -> AffineMap:
            exprs = (AffineDimExpr(s) if isinstance(s, int) else s for s in subscripts)
            return AffineMap(loops, 0, tuple(exprs))

        operands = [*(value for value, _ in inputs), *map(self.as_tensor, outputs)]
        maps = [*(map_of(each) for _, each in inputs), *[map_of(subscripts)] * len(outputs)]
        kinds = (IteratorTypeAttr(IteratorType(kind)) for kind in iterators_for(maps[-1]))
        block = Block(arg_types=[element_of(operand.type) for operand in operands])
        op = self.op(
            "linalg.generic",
            operands,
            [output.type for output in operands[len(inputs) :]],
            regions=[Region(block)],
            indexing_maps=ArrayAttr(map(AffineMapAttr, maps)),
            iterator_types=ArrayAttr(kinds),
            operandSegmentSizes=segment_sizes(inputs, outputs),
        )
        with self.at(block):
            self.op("linalg.yield", body(block.args[: len(inputs)], block.args[len(inputs) :]))
        return [
            self.sized(result, self.sizes(output)) if is_tensor(output) else self.read(result, ())
            for result, output in zip(op.results, outputs, strict=True)
        ]

    def mapped(
        self,
        type: Attribute,
        sizes: Extents,
        inputs: Sequence[tuple[SSAValue, Subscripts]],
        element: Callable[..., SSAValue],
    ) -> SSAValue:
        """Each element is a function of one element of each input."""
        if not sizes:
            return element(*(value for value, _ in inputs))
        rank, outputs = len(sizes), [self.blank(type, sizes)]
        return self.generic(rank, inputs, outputs, range(rank), lambda xs, _: [element(*xs)])[0]

    def elementwise(
        self, type: Attribute, operands: Values, element: Callable[..., SSAValue]
    ) -> SSAValue:
        """A scalar among the operands is broadcast."""
        shapes = [self.sizes(operand) for operand in operands]
        inputs = [(x, range(len(sizes))) for x, sizes in zip(operands, shapes, strict=True)]
        return self.mapped(type, max(shapes, key=len), inputs, element)

    def reshaped(self, tensor: SSAValue, sizes: Extents) -> SSAValue:
        if not (own := self.sizes(tensor)) or not sizes:
            ones = [1] * len(own or sizes)
            self.check_sizes("an axis of a single element", own or sizes, ones)
            return self.filled(self.read(tensor, [0] * len(own)), [1] * len(sizes))
        type = tensor_type(element_of(tensor.type), sizes)
        operands = list(map(self.index, sizes))
        shape = self.value("tensor.from_elements", operands, TensorType(INDEX, [len(sizes)]))
        return self.sized(self.value("tensor.reshape", [tensor, shape], type), sizes)

    def sliced(
        self, tensor: SSAValue, starts: Extents, sizes: Extents, steps: Extents | None = None
    ) -> SSAValue:
        element = element_of(tensor.type)
        if not sizes or 0 in sizes:
            return self.blank(element, sizes) if sizes else tensor
        type = tensor_type(element, sizes)
        op = self._slice_op("tensor.extract_slice", [tensor], type, starts, sizes, steps)
        return self.sized(op.results[0], sizes)

    def inserted(
        self, part: SSAValue, whole: SSAValue, starts: Extents, steps: Extents | None = None
    ) -> SSAValue:
        if not (sizes := self.sizes(part)) or 0 in sizes:
            return whole if sizes else part
        part = self.retyped(part, tensor_type(element_of(part.type), sizes))
        op = self._slice_op("tensor.insert_slice", [part, whole], whole.type, starts, sizes, steps)
        return self.sized(op.results[0], self.sizes(whole))

    def _slice_op(
        self, name: str, tensors: Values, type: Attribute, *lists: Extents | None
    ) -> Operation:
        filled = [numbers or [1] * len(lists[0] or ()) for numbers in lists]
        dynamic = [[n.value for n in numbers if isinstance(n, Index)] for numbers in filled]
        offsets, sizes, strides = (
            array_attribute(tuple(n if isinstance(n, int) else DYNAMIC_INDEX for n in numbers))
            for numbers in filled
        )
        return self.op(
            name,
            [*tensors, *(value for values in dynamic for value in values)],
            [type],
            static_offsets=offsets,
            static_sizes=sizes,
            static_strides=strides,
            operandSegmentSizes=segment_sizes(*([tensor] for tensor in tensors), *dynamic),
        )

    def for_each(
        self, counts: Extents, initial: Values, step: Callable[[Values, Extents], Values]
    ) -> Values:
        """Carry some values through each index below `counts`, in row-major order."""
        order = range(len(counts))
        return self.carry(initial, counts, order, lambda values, at, _: step(values, [*at]))

    def branches(
        self, condition: Condition, then: Callable[[], Values], otherwise: Callable[[], Values]
    ) -> Values:
        if isinstance(condition, bool):
            return then() if condition else otherwise()
        first, second = Block(), Block()
        with self.at(first):
            types = self.op("scf.yield", then()).operand_types
        with self.at(second):
            self.op("scf.yield", list(map(self.adapted, otherwise(), types)))
        return self.op(
            "scf.if", [condition], types, regions=[Region(first), Region(second)]
        ).results
