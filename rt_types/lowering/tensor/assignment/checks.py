"""The preconditions and postconditions of layout assignment."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import FunctionType, NoneAttr, TensorType, TupleType, UnrankedTensorType
from xdsl.ir import Attribute, Operation

from rt_types.dialects.common import reading
from rt_types.dialects.rt.constraints import check_constraints
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.tensor.assignment.graph import Graph, row_major
from rt_types.lowering.tensor.bitcasts import Reshape
from rt_types.lowering.tensor.relations import AnyStrides
from rt_types.types import AsyncValueType
from rt_types.types.layouts import LayoutAttr, layout_error
from rt_types.types.tensors import AnyTensorType, layout_of

_MAY_CONTAIN_TENSORS = (TensorType, UnrankedTensorType, FunctionType, TupleType, AsyncValueType)


def tensors_of(op: Operation) -> Iterator[tuple[AnyTensorType, Attribute | None]]:
    """The tensor types in the results or the signature of `op`, each with its enclosing type."""
    types = (*op.result_types, op.properties.get("function_type"))
    pending: list[tuple[Attribute, Attribute | None]]
    pending = [(type, None) for type in types if isinstance(type, _MAY_CONTAIN_TENSORS)]
    while pending:
        type, enclosing = pending.pop()
        if isinstance(type, TensorType | UnrankedTensorType):
            yield type, enclosing
        elif isinstance(type, FunctionType):
            pending += ((inner, type) for inner in (*type.inputs, *type.outputs))
        elif isinstance(type, TupleType):
            pending += ((inner, type) for inner in type.types)
        elif isinstance(type, AsyncValueType):
            pending.append((type.value_type, type))


def check_encodings(op: Operation) -> None:
    for type, enclosing in tensors_of(op):
        if not isinstance(type, TensorType) or isinstance(type.encoding, NoneAttr):
            continue
        if not isinstance(type.encoding, LayoutAttr):
            reason = f"the encoding of {type} is not an #rt.layout, and only dense tensors run"
            raise refuse(op, reason, "remove the encoding, or lower its dialect first")
        rank = type.get_num_dims()
        if fault := layout_error(type.encoding.data, rank, type.element_type):
            raise refuse(op, f"in {type}, {fault}", f"give a layout such as {row_major(rank)}")
        if isinstance(enclosing, AsyncValueType) and type.encoding.data is not row_major(rank):
            reason = f"a tensor in an async value is row-major, but this is {enclosing}"
            raise refuse(op, reason, "remove the encoding")


def check_assignment(ops: Sequence[Operation], graph: Graph) -> None:
    """Verify that the module's layouts meet every constraint, and that no op needs a hidden copy."""
    for op in ops:
        check_constraints(op)
    remedy = "this is a fault of the compiler; please report it"
    for tensor in graph.tensors.values():
        found, fixed = layout_of(reading.type_of(tensor.value, TensorType)), tensor.node.fixed
        if fixed and found is not fixed.layout:
            raise refuse(fixed.op, f"{fixed.reason} gives {fixed.layout}, not {found}", remedy)
    for use in graph.uses:
        if not isinstance(use.relation, Reshape | AnyStrides):
            found = layout_of(reading.type_of(use.op.operands[use.position], TensorType))
            if (wanted := use.relation.backward(use.node.layout, found)) is not found:
                raise refuse(use.op, f"operand {use.position} needs {wanted}, not {found}", remedy)
