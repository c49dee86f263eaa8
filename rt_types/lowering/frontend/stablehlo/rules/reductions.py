"""`reduce`, and the accumulators that all sums share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jaxlib.mlir import ir
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import AnyFloat, ComplexType, f32, f64
from xdsl.dialects.utils.fast_math import FastMathFlag
from xdsl.ir import Attribute, SSAValue

from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Subscripts, Values
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op, element_of, part_of, type_of
from rt_types.lowering.frontend.stablehlo.rules.elementwise import convert, converted
from rt_types.lowering.tensor.fusion.builder import Extents

_MAX_F32_TERMS = 1024
"""Added in a row, more terms than these could be off by over 3e-5 of their sum."""

REASSOCIATES = FastMathFlagsAttr((FastMathFlag.REASSOC, FastMathFlag.ALLOW_CONTRACT))
_ARITHMETIC = {"stablehlo.add": "add", "stablehlo.multiply": "mul"}


def term_count(sizes: Extents) -> float:
    return math.prod(size if isinstance(size, int) else math.inf for size in sizes)


def accumulator(type: Attribute, is_long: bool = False) -> Attribute:
    """The type in which floats are summed: at least `f32`, and `f64` for a long sum."""
    if not isinstance(part := part_of(type), AnyFloat):
        return type
    wide = f64 if is_long or part == f64 else f32
    return ComplexType(wide) if isinstance(type, ComplexType) else wide


def arithmetic(b: ArrayBuilder, name: str, left: SSAValue, right: SSAValue) -> SSAValue:
    """`add`, `sub`, `mul` or `div`, which may be reassociated and fused, as in XLA."""
    type = left.type
    if isinstance(type, AnyFloat):
        return b.value(f"arith.{name}f", [left, right], type, fastmath=REASSOCIATES)
    return b.value(
        f"complex.{name}" if isinstance(type, ComplexType) else f"arith.{name}i",
        [left, right],
        type,
    )


@dataclass(frozen=True)
class Reducer:
    """The region of an op whose first operands are reduced, and whose results match those."""

    b: ArrayBuilder
    types: Sequence[Attribute]
    """Those of the accumulators."""
    combine: Callable[[Values, Values], Values]
    """Takes the accumulators, and then the new terms."""

    def widened(self, op: Op, terms: Values, first: int = 0) -> Values:
        """From the types of the operands, which start at `first`."""
        pairs = enumerate(zip(terms, self.types, strict=True), first)
        return [convert(self.b, term, op.element(n), type) for n, (term, type) in pairs]

    def narrowed(self, op: Op, totals: Values) -> Values:
        pairs = enumerate(zip(totals, self.types, strict=True))
        return [converted(self.b, total, type, op.result_element(n)) for n, (total, type) in pairs]

    def reduce(
        self,
        op: Op,
        loops: int,
        inputs: Sequence[tuple[SSAValue, Subscripts]],
        sizes: Extents,
        kept: Subscripts,
    ) -> Values:
        """The operands of `op` are the tensors, and then their initial values."""
        b, count = self.b, len(self.types)
        initial = [
            b.filled(x, sizes) for x in self.widened(op, op.operands[count : 2 * count], count)
        ]

        def body(terms: Values, so_far: Values) -> Values:
            return self.combine(so_far, self.widened(op, terms[:count]))

        return self.narrowed(op, b.generic(loops, inputs, initial, kept, body))


def reducer_of(b: Importer, block: ir.Block, terms: float) -> Reducer:
    """A plain sum or product of floats gets a wider accumulator."""
    types = [element_of(type_of(argument.type)) for argument in block.arguments]
    first, last = block.operations[0], block.operations[len(block.operations) - 1]
    name = _ARITHMETIC.get(first.operation.name, "")
    is_plain = len(types) == 2 and name and {*first.operands} == {*block.arguments}
    if (
        is_plain
        and isinstance(types[0], AnyFloat | ComplexType)
        and last.operands[0] == first.result
    ):
        wide = accumulator(types[0], name == "add" and terms > _MAX_F32_TERMS)
        return Reducer(b, [wide], lambda old, new: [arithmetic(b, name, old[0], new[0])])
    return Reducer(b, types[: len(types) // 2], lambda old, new: b.region(block, [*old, *new]))


def _reduce(b: Importer, op: Op) -> Values:
    tensors, axes = op.operands[: len(op.operands) // 2], op.integers("dimensions")
    sizes = b.sizes(tensors[0])
    kept, rank = [axis for axis in range(len(sizes)) if axis not in axes], len(sizes)
    reducer = reducer_of(b, op.blocks[0], term_count([sizes[axis] for axis in axes]))
    inputs = [(tensor, range(rank)) for tensor in tensors]
    return reducer.reduce(op, rank, inputs, [sizes[axis] for axis in kept], kept)


RULES: dict[str, Rule] = {"reduce": _reduce}
