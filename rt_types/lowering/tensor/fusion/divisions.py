"""Removes the divisions that reshapes leave in a fused `tensor.generate`.

An index `a * n + i`, with `i` below `n`, has the quotient `a` and the remainder `i`. So an axis
that is divided by `n` is generated as two axes, and a bitcast joins them afterwards.
"""

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.algebra.strided import MAX_RANK
from rt_types.layout.xla.values import Layout
from rt_types.lowering.ir.builder import INDEX, Extent
from rt_types.lowering.ir.editing import replace
from rt_types.lowering.tensor.fusion.builder import Extents, TensorBuilder, ranked, shape_for
from rt_types.lowering.tensor.fusion.producers import DIVISIONS
from rt_types.types.tensors import layout_of, with_layout


def remove_divisions(b: TensorBuilder, op: Operation) -> None:
    type, body = ranked(op.results[0]), op.regions[0].block
    divisions = [i for i in body.walk() if i.name in DIVISIONS and i.result_types[0] == INDEX]
    if not divisions:
        return
    b.move_before(op)
    axes = _Axes(b, op)
    for division in divisions:
        if parts := axes.divided(division.operands[0], b.extent(division.operands[1])):
            replace(division, [parts[DIVISIONS.index(division.name)]])
    if len(axes.sizes) > type.get_num_dims():
        replace(op, [b.value("rt.bitcast", [axes.generated(), *op.operands], type)])


def _operands(value: SSAValue, name: str) -> tuple[SSAValue, ...]:
    return tuple(value.op.operands) if isinstance(value, OpResult) and value.op.name == name else ()


class _Axes:
    """The axes of a `tensor.generate`, as they are split."""

    def __init__(self, b: TensorBuilder, op: Operation) -> None:
        self._b, self._op, self._type = b, op, ranked(op.results[0])
        self._body: Block = op.regions[0].block
        sizes = b.extents(reading.mixed(self._type.get_shape(), op.operands))
        self.sizes: dict[SSAValue, Extent] = dict(zip(self._body.args, sizes, strict=True))
        layout = layout_of(self._type)
        self._order: list[SSAValue] = [self._body.args[axis] for axis in layout.minor_to_major]
        self._is_plain = layout is Layout(layout.minor_to_major)

    def divided(self, index: SSAValue, divisor: Extent) -> tuple[SSAValue, SSAValue] | None:
        """The quotient and the remainder, if they need no division."""
        if index in self.sizes:
            return self._split(index, divisor)
        scaled, remainder = _operands(index, "arith.addi") or (index, index)
        factors = _operands(scaled, "arith.muli")
        if factors and self._b.extent(factors[1]) == divisor == self.sizes.get(remainder):
            return factors[0], remainder
        return None

    def _quotient(self, size: Extent, divisor: Extent) -> Extent | None:
        """The quotient, if the division is known to be exact."""
        if isinstance(size, int):
            is_exact = isinstance(divisor, int) and divisor > 1 and size % divisor == 0
            return size // divisor if is_exact else None
        factors = self._b.extents(_operands(size.value, "arith.muli"))
        if divisor not in factors or size.value not in self._b.counts:
            return None
        return factors[factors[0] == divisor]

    def _split(self, index: SSAValue, divisor: Extent) -> tuple[SSAValue, SSAValue] | None:
        b, body = self._b, self._body
        quotient = self._quotient(self.sizes[index], divisor)
        if quotient is None or not self._is_plain or len(self.sizes) == MAX_RANK:
            return None
        old = next(argument for argument in body.args if argument is index)
        high, low = (body.insert_arg(INDEX, old.index) for _ in range(2))
        with b.at(body, body.first_op):
            old.replace_all_uses_with(b.index(b.extent(high) * divisor + b.extent(low)))
        body.erase_arg(old)
        del self.sizes[index]
        self.sizes |= {high: quotient, low: divisor}
        place = self._order.index(index)
        self._order[place : place + 1] = [low, high]
        return high, low

    def generated(self) -> SSAValue:
        """A `tensor.generate` of the axes as they are now. It takes the body."""
        arguments: list[SSAValue] = list(self._body.args)
        sizes: Extents = [self.sizes[argument] for argument in arguments]
        layout = Layout([arguments.index(argument) for argument in self._order])
        type = with_layout(TensorType(self._type.element_type, shape_for(sizes)), layout)
        region = Region(self._op.regions[0].detach_block(self._body))
        dynamic = self._b.dynamic(type, sizes)
        return self._b.op("tensor.generate", dynamic, [type], regions=[region]).results[0]
