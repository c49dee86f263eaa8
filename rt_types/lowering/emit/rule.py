"""What the emitter's table holds, and the helpers that its rules share."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from xdsl.ir import Operation

from rt_types.lowering.emit.types import type_text
from rt_types.native.ir_text import FunctionText, Value

Rule: TypeAlias = Callable[..., Value | Sequence[Value] | None]
"""Takes the function, the op and its operands, writes instructions, and gives the results."""

_FLAG_PROPERTIES = ("fastmath", "overflowFlags")


def flags(op: Operation) -> str:
    """The op's fast-math and overflow flags, which MLIR and LLVM spell alike."""
    words = ["exact"] if "isExact" in op.properties else []
    for name in _FLAG_PROPERTIES:
        words += sorted(flag.value for flag in getattr(op.properties.get(name), "data", ()))
    return " ".join(words)


def result_type(op: Operation) -> str:
    return type_text(op.results[0].type)


def each_lane(f: FunctionText, scalar: Callable[..., Value], *operands: Value) -> Value:
    """Apply a scalar operation to each lane of vectors."""
    first = operands[0]
    if first.lanes is None:
        return scalar(*operands)
    result = Value(first.type, "poison")
    for i in range(first.lanes):
        lanes = [f.value(v.lane_type, f"extractelement {v}, i64 {i}") for v in operands]
        result = f.value(first.type, f"insertelement {result}, {scalar(*lanes)}, i64 {i}")
    return result
