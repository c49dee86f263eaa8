"""`arith`, `math` and `complex` ops on tensors, and `tensor.bitcast`."""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType, UnrankedTensorType
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.dialects.common.elementwise import element_type, with_element_type
from rt_types.lowering.ir.builder import INDEX, Extent, Index
from rt_types.lowering.ir.conditionals import either
from rt_types.lowering.ir.rules import signless
from rt_types.lowering.ir.sizes import size_of
from rt_types.lowering.ir.traits import ARITHMETIC
from rt_types.lowering.tensor.fusion import checks
from rt_types.lowering.tensor.fusion.builder import Extents, TensorBuilder, is_tensor, ranked


def applies(op: Operation) -> bool:
    return op.dialect_name() in ARITHMETIC or op.name == "tensor.bitcast"


def rewrite(b: TensorBuilder, op: Operation) -> Sequence[SSAValue] | None:
    if op.name == "arith.select" and not is_tensor(op.operands[0]):
        return _choose(b, op)
    operands, type = list(op.operands), op.result_types[0]
    if isinstance(type, UnrankedTensorType) != isinstance(operands[0].type, UnrankedTensorType):
        # Only `tensor.bitcast` may gain or lose a rank.
        operands = [b.retyped(operands[0], with_element_type(type, element_type(operands[0].type)))]
    if isinstance(type, UnrankedTensorType):
        return _unranked(b, op, operands)
    shapes = {position: b.sizes(operand) for position, operand in enumerate(operands)}
    sizes = checks.stated_sizes(b, op, checks.common_sizes(b, op, shapes))
    return [
        b.generate(ranked(result), sizes, partial(_element, b, op, operands, result.index))
        for result in op.results
    ]


def _element(
    b: TensorBuilder, op: Operation, tensors: Sequence[SSAValue], result: int, index: Extents
) -> SSAValue:
    read = {tensor: b.read(tensor, index) for tensor in dict.fromkeys(tensors)}
    scalars, types = [read[tensor] for tensor in tensors], list(map(element_type, op.result_types))
    if op.name == "tensor.bitcast":
        return _bitcast(b, scalars[0], types[0])
    scalar = b.op(op.name, scalars, types)
    scalar.properties.update(op.properties)
    return scalar.results[result]


def _bitcast(b: TensorBuilder, scalar: SSAValue, type: Attribute) -> SSAValue:
    bits = b.relabel(scalar, signless(scalar.type))
    if bits.type != signless(type):
        bits = b.value("arith.bitcast", [bits], signless(type))
    return b.relabel(bits, type)


def _choose(b: TensorBuilder, op: Operation) -> Sequence[SSAValue] | None:
    """A select between whole tensors, whose sizes may differ. It stays if neither is a producer."""
    condition, first, second = op.operands
    if first not in b.producers and second not in b.producers:
        return None
    sizes = [
        b.select(condition, *pair) for pair in zip(b.sizes(first), b.sizes(second), strict=True)
    ]

    def element(index: Extents) -> SSAValue:
        return either(
            b, condition, lambda: b.read(first, index, 1), lambda: b.read(second, index, 1)
        )

    return [b.generate(ranked(op.results[0]), sizes, element)]


def _unranked(b: TensorBuilder, op: Operation, operands: Sequence[SSAValue]) -> Sequence[SSAValue]:
    """Apply the op to the flattened operands, and reshape the results."""
    rows, shapes = zip(*(_flattened(b, operand) for operand in operands), strict=True)
    for position, shape in enumerate(shapes):
        if shape is not shapes[0]:
            _check_same_shape(b, op, shapes[0], shape, position)
    results = []
    for result in op.results:
        element = partial(_element, b, op, rows, result.index)
        row = b.generate(_row_of(element_type(result.type)), b.sizes(rows[0]), element)
        results.append(_reshaped(b, row, shapes[0], result.type))
        b.flattened[results[-1]] = row, shapes[0]
    return results


def _row_of(element: Attribute) -> TensorType:
    return TensorType(element, [DYNAMIC_INDEX])


def _reshaped(b: TensorBuilder, tensor: SSAValue, shape: SSAValue, type: Attribute) -> SSAValue:
    op = b.op("tensor.reshape", [tensor, shape], [type])
    b.droppable.add(op)
    return op.results[0]


def _flattened(b: TensorBuilder, tensor: SSAValue) -> tuple[SSAValue, SSAValue]:
    """An unranked tensor's elements and shape. They are emitted at its definition, for all uses."""
    if tensor not in b.flattened:
        with b.after(tensor):
            rank = Index(b.value("tensor.rank", [tensor], INDEX), b)

            def note_size(shape: SSAValue, index: Extents, _: int) -> SSAValue:
                return b.write(size_of(b, tensor, index[0]).value, shape, index)

            shape = b.update(b.empty(_row_of(INDEX), [rank]), [rank], note_size)
            with b.fold(rank, 1) as (axis, so_far, carry):
                count = carry(so_far * size_of(b, tensor, axis))
            length = b.write(count.value, b.empty(TensorType(INDEX, [1]), [1]), [0])
            row = _reshaped(b, tensor, length, _row_of(element_type(tensor.type)))
        b.flattened[tensor] = b.sized(row, [count]), shape
    return b.flattened[tensor]


def _check_same_shape(
    b: TensorBuilder, op: Operation, first: SSAValue, other: SSAValue, position: int
) -> None:
    (rank,), (found,) = b.sizes(first), b.sizes(other)
    b.check(
        b.compare(rank, "eq", found),
        *(f"{op.name}: ranks disagree: operand 0 has rank ", rank),
        *(f", but operand {position} has rank ", found),
    )
    with b.loop(rank) as axis:
        sides: list[tuple[str, Extent]] = [
            (f"operand {n}", b.read_index(shape, [axis]))
            for n, shape in ((0, first), (position, other))
        ]
        checks.check_agree(b, op, axis, *sides)
