"""The ops that make a tensor of scalars, and those that read a scalar or a size from one."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, cast

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, TensorType
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.ir.constants import number
from rt_types.lowering.ir.sizes import check_index
from rt_types.lowering.tensor.fusion import checks, updates, views
from rt_types.lowering.tensor.fusion.builder import Rule, TensorBuilder, is_pure, ranked


def _empty(b: TensorBuilder, op: Operation) -> None:
    b.sized(op.results[0], checks.allocated_sizes(b, op))


def _alloc_tensor(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    if copied := reading.segments(op)[1]:
        return views.copy(b, op, copied[0])
    return [b.empty(ranked(op.results[0]), checks.allocated_sizes(b, op))]


def _splat(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    sizes = checks.allocated_sizes(b, op, first=1)
    return [b.generate(ranked(op.results[0]), sizes, lambda _: op.operands[0])]


def _constant(b: TensorBuilder, op: Operation) -> Sequence[SSAValue] | None:
    value, type = op.properties["value"], ranked(op.results[0])
    if not isinstance(value, DenseIntOrFPElementsAttr) or len(value) != 1:
        return None
    element, (scalar,) = type.element_type, value.iter_values()
    if not isinstance(scalar, tuple) and scalar == scalar:
        return [b.generate(type, type.get_shape(), lambda _: number(b, scalar, element))]
    # A complex number or a NaN keeps its bits in a tensor of its own.
    single = TensorType(element, [])
    bits = DenseIntOrFPElementsAttr(cast("TensorType[Any]", single), value.data)
    constant = b.value("arith.constant", (), single, value=bits)
    return [b.generate(type, type.get_shape(), lambda _: b.read(constant, ()))]


def _from_elements(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    type = ranked(op.results[0])
    if not type.get_num_dims():
        return [b.generate(type, (), lambda _: op.operands[0])]
    tensor = b.empty(type, type.get_shape())
    for element, index in zip(op.operands, product(*map(range, type.get_shape())), strict=True):
        tensor = b.write(element, tensor, index)
    if type.get_num_dims() == 1:
        b.elements[tensor] = list(op.operands)
    return [tensor]


def _generate(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    sizes, element = checks.allocated_sizes(b, op), partial(updates.run_body, b, op)
    if not is_pure(op.regions[0].block):
        return [updates.in_order(b, op, sizes, element)]
    return [b.generate(ranked(op.results[0]), sizes, element)]


def _insert(b: TensorBuilder, op: Operation) -> None:
    b.sized(op.results[0], b.sizes(op.operands[1]))


def _extract(b: TensorBuilder, op: Operation) -> None:
    """Check the index now: one that is outside a view may be inside the tensor that is finally read."""
    tensor, *index = op.operands
    if b.checked and tensor in b.producers:
        check_index(b, b.extents(index), b.sizes(tensor))


def _rank(b: TensorBuilder, op: Operation) -> Sequence[Extent] | None:
    type = op.operand_types[0]
    return [type.get_num_dims()] if isinstance(type, TensorType) else None


def _dim(b: TensorBuilder, op: Operation) -> Sequence[Extent] | None:
    if not isinstance(op.operand_types[0], TensorType):
        return None
    sizes, axis = b.sizes(op.operands[0]), b.extent(op.operands[1])
    message = ("tensor.dim asks for axis ", axis, f" of a tensor of rank {len(sizes)}")
    b.check(b.compare(axis, "ult", len(sizes)), *message)
    found = sizes[0]
    for other in range(1, len(sizes)):
        found = b.select(b.compare(axis, "eq", other), sizes[other], found)
    return [found]


RULES: dict[str, Rule] = {
    "arith.constant": _constant,
    "bufferization.alloc_tensor": _alloc_tensor,
    "bufferization.dealloc_tensor": lambda b, op: [],
    "tensor.dim": _dim,
    "tensor.empty": _empty,
    "tensor.extract": _extract,
    "tensor.from_elements": _from_elements,
    "tensor.generate": _generate,
    "tensor.insert": _insert,
    "tensor.rank": _rank,
    "tensor.splat": _splat,
}
