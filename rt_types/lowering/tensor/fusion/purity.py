"""Which ops may be moved, repeated or dropped."""

from xdsl.dialects.builtin import UnrankedTensorType
from xdsl.ir import Block, Operation

from rt_types.types.tensors import AnyTensorType

ARITHMETIC = ("arith", "complex", "math")
CONDITIONALS = ("scf.if", "scf.index_switch")

_PURE = {
    *CONDITIONALS,
    "builtin.unrealized_conversion_cast",
    "linalg.index",
    "linalg.yield",
    "scf.for",
    "scf.yield",
    *(f"tensor.{name}" for name in ("dim", "extract", "rank", "yield")),
}
_DROPPABLE = {
    "arith.constant",
    "rt.bitcast",
    "rt.relayout",
    *(f"tensor.{name}" for name in ("dim", "empty", "insert", "rank")),
}


def is_pure(body: Block) -> bool:
    """Whether it only computes numbers, from numbers and the elements of tensors."""
    return all(
        (op.name in _PURE or op.dialect_name() in ARITHMETIC)
        and not any(isinstance(type, AnyTensorType) for type in op.result_types)
        for op in body.walk()
    )


def is_droppable(op: Operation, checked: bool) -> bool:
    """Whether nothing is lost with `op` if its results are unused: not even a failed check."""
    if op.name in _DROPPABLE:
        return True
    if op.name == "tensor.cast":
        return not isinstance(op.operand_types[0], UnrankedTensorType)
    return not checked and (op.name == "tensor.extract" or op.dialect_name() in ARITHMETIC)
