"""Globals without a value, and the large sparse constants that become globals."""

from collections.abc import Iterator

from xdsl.dialects.builtin import MemRefType, ModuleOp, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import Operation

from rt_types.dialects.common import reading
from rt_types.dialects.syntax.sparse import SparseAttr
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.editing import replace

_PRIVATE = StringAttr("private")


def is_private_without_value(op: Operation) -> bool:
    """Upstream gives such a global storage of its own."""
    is_private = op.name == "memref.global" and op.properties.get("sym_visibility") == _PRIVATE
    return is_private and not reading.has(op, "initial_value")


def outline_sparse_constant(op: Operation, module: ModuleOp, names: Iterator[str]) -> None:
    value, name, b = reading.get(op, "value", SparseAttr), next(names), Builder(op)
    type = MemRefType(value.type.element_type, value.type.shape)
    with b.at(module.body.block):
        b.op(
            "memref.global",
            sym_name=StringAttr(name),
            sym_visibility=_PRIVATE,
            type=type,
            initial_value=value,
            constant=UnitAttr(),
        )
    memref = b.value("memref.get_global", (), type, name=SymbolRefAttr(name))
    replace(op, [b.value("bufferization.to_tensor", [memref], value.type, restrict=UnitAttr())])
