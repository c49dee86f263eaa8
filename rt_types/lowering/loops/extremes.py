"""A reduction by `maximumf` or `minimumf`, as one over integers that order as the floats do.

x86 has no instruction that treats NaN and signed zero as those ops must, and its five in their place
each wait for the last. The integers need one.
"""

from collections.abc import Callable
from typing import cast

from xdsl.dialects.builtin import AnyFloat, IntegerType, bf16, f16, f32, f64
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.lowering.ir.builder import Builder, Extent
from rt_types.lowering.loops.nest import Accumulator
from rt_types.lowering.loops.selection import MIN_LENGTH
from rt_types.lowering.loops.tiling import IterationSpace, Level

EXTREMES = {"arith.maximumf": "arith.maxsi", "arith.minimumf": "arith.minsi"}
_MANTISSA_BITS: dict[Attribute, int] = {bf16: 7, f16: 10, f32: 23, f64: 52}


def find_extreme(space: IterationSpace, level: Level) -> tuple[Accumulator, Operation] | None:
    """The accumulator and its op, if the reduction at this level is better done on integers."""
    found, is_long = space.nest.accumulator, level.estimated_count >= MIN_LENGTH
    if not (found and is_long and space.b.target.architecture in ("x86_64", "i686")):
        return None
    op, is_plain = found.new.owner, space.nest.may_reassociate and found.store in space.body
    if not (is_plain and isinstance(op, Operation) and op.name in EXTREMES):
        return None
    return (found, op) if found.new.type in _MANTISSA_BITS else None


def extreme_of(
    b: Builder, op: Operation, count: Extent, best: SSAValue, element: Callable[[Extent], SSAValue]
) -> SSAValue:
    """What `op` makes of `best` and the elements."""
    type = cast(AnyFloat, best.type)
    word, nan_count = IntegerType(type.bitwidth), (1 << _MANTISSA_BITS[type]) - 1
    # With this added, the NaNs at the losing end wrap around to the winning one.
    rotation = b.constant(-nan_count if op.name == "arith.maximumf" else nan_count, word)

    def apply(name: str, *operands: SSAValue) -> SSAValue:
        return b.value(f"arith.{name}", operands, word)

    def flipped(bits: SSAValue) -> SSAValue:
        """Between sign and magnitude and two's complement, in which -0 is -1."""
        signs = apply("shrsi", bits, b.constant(type.bitwidth - 1, word))
        return apply("xori", bits, apply("shrui", signs, b.constant(1, word)))

    def key(x: SSAValue) -> SSAValue:
        return apply("addi", flipped(apply("bitcast", x)), rotation)

    def step(i: Extent, so_far: SSAValue) -> list[SSAValue]:
        return [b.value(EXTREMES[op.name], [so_far, key(element(i))], word)]

    (winner,) = b.carrying_loop(count, [key(best)], step).results
    return b.value("arith.bitcast", [flipped(apply("subi", winner, rotation))], type)
