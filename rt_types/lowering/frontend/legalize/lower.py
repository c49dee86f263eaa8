"""`rt-legalize`: rewrites the output of other tools into ops that the later passes know.

Helpers in the `llvm` dialect become private functions, and a cast of signedness becomes a bitcast.
An op of a dialect that has no lowering is refused here, before any pass can misread it.
"""

from collections.abc import Iterator

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.dialects.builtin import MemRefType, ModuleOp, StringAttr, UnitAttr, VectorType
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of, verify
from rt_types.dialects.supported import is_supported
from rt_types.dialects.syntax.sparse import SparseAttr
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.constants import constant_global
from rt_types.lowering.ir.editing import ops_in, replace
from rt_types.lowering.ir.rules import signless
from rt_types.lowering.ir.symbols import numbered_names
from rt_types.lowering.ir.target_pass import TargetPass
from rt_types.lowering.legality import left_over
from rt_types.types.tensors import AnyTensorType

_PRIVATE = StringAttr("private")


class Legalize(TargetPass):
    name = "rt-legalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        has_llvm, names = False, numbered_names("sparse", symbols_of(op))
        for inner in ops_in(op)[1:]:
            if not is_supported(inner.name) or isinstance(inner, ModuleOp):
                raise left_over(inner)
            if inner.name == "builtin.unrealized_conversion_cast":
                _legalize_cast(inner)
            elif is_private_without_value(inner):
                inner.properties["initial_value"] = UnitAttr()
            elif _is_sparse_constant(inner):
                _outline_sparse_constant(inner, op, names)
            has_llvm |= inner.dialect_name() == "llvm"
        if has_llvm:  # Few programs need these.
            from rt_types.lowering.frontend.legalize.llvm_instructions import legalize_instructions
            from rt_types.lowering.frontend.legalize.llvm_symbols import legalize_symbols

            target = self.machine_for(op)
            legalize_instructions(op, legalize_symbols(op, target), target)
            verify(op)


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


def _legalize_cast(op: Operation) -> None:
    """Front ends drop and restore the signedness of integers with unrealized casts.

    Any other cast is left for the passes that know how values are stored.
    """
    if list(map(_signless, op.operand_types)) == list(map(_signless, op.result_types)):
        b, pairs = Builder(op), zip(op.operands, op.result_types, strict=True)
        replace(op, [_cast(b, value, type) for value, type in pairs])
    elif any(isinstance(type, AnyTensorType) for type in (*op.operand_types, *op.result_types)):
        before, after = (", ".join(map(str, side)) for side in (op.operand_types, op.result_types))
        raise refuse(
            op,
            f"from ({before}) to ({after}), more than the signedness of a tensor changes",
            "use tensor.cast for a shape, tensor.bitcast or arith for the elements, and "
            "bufferization.to_buffer or to_tensor for a memref",
        )


def is_private_without_value(op: Operation) -> bool:
    """Upstream gives such a global storage of its own."""
    is_private = op.name == "memref.global" and op.properties.get("sym_visibility") == _PRIVATE
    return is_private and not reading.has(op, "initial_value")


def _is_sparse_constant(op: Operation) -> bool:
    return op.name == "arith.constant" and isinstance(op.properties["value"], SparseAttr)


def _outline_sparse_constant(op: Operation, module: ModuleOp, names: Iterator[str]) -> None:
    value, name, b = reading.get(op, "value", SparseAttr), next(names), Builder(op)
    type = MemRefType(value.type.element_type, value.type.shape)
    with b.at(module.body.block):
        constant_global(b, name, type, value)
    memref = b.value("memref.get_global", (), type, name=builtin.SymbolRefAttr(name))
    replace(op, [b.value("bufferization.to_tensor", [memref], value.type, restrict=UnitAttr())])
