"""The unrealized casts with which front ends drop and restore the signedness of integers."""

from xdsl.dialects.builtin import VectorType
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, SSAValue

from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.editing import replace
from rt_types.lowering.ir.rules import signless
from rt_types.types.tensors import AnyTensorType


def _signless(type: Attribute) -> Attribute:
    element = getattr(type, "element_type", None)
    if element is None or not isinstance(type, ParametrizedAttribute):
        return signless(type)
    parts = (_signless(part) if part is element else part for part in type.parameters)
    return type.new(list(parts))


def _cast(b: Builder, value: SSAValue, type: Attribute) -> SSAValue:
    """Scalars and memrefs keep their cast, which `rt-lower-signatures` drops."""
    if value.type != type and isinstance(type, AnyTensorType | VectorType):
        dialect = "vector" if isinstance(type, VectorType) else "tensor"
        return b.value(f"{dialect}.bitcast", [value], type)
    return b.relabel(value, type)


def _changes_only_signedness(op: Operation) -> bool:
    return list(map(_signless, op.operand_types)) == list(map(_signless, op.result_types))


def legalize_cast(op: Operation) -> None:
    """Any other cast is left for the passes that know how values are stored."""
    if _changes_only_signedness(op):
        b, pairs = Builder(op), zip(op.operands, op.result_types, strict=True)
        replace(op, [_cast(b, value, type) for value, type in pairs])
    elif any(isinstance(type, AnyTensorType) for type in (*op.operand_types, *op.result_types)):
        before, after = (
            ", ".join(map(str, types)) for types in (op.operand_types, op.result_types)
        )
        raise refuse(
            op,
            f"from ({before}) to ({after}), more than the signedness of a tensor changes",
            "use tensor.cast for a shape, tensor.bitcast or arith for the elements, and "
            "bufferization.to_buffer or to_tensor for a memref",
        )
