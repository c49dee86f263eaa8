"""`rt-lower-ml-program`: each global of `ml_program` becomes constants or a `memref.global`.

One that nothing stores to is a constant at each load, so it takes part in layout assignment and
fusion, and is no state of the module. Any other is copied by each load and store, since a loaded
tensor must not change at a later store.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias, cast

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    FloatAttr,
    IntegerAttr,
    TensorType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from rt_types.dialects.common import reading
from rt_types.dialects.common.rules import are_compatible
from rt_types.dialects.ml_program import ACCESSES, LOADS, ExternAttr, accessed_name
from rt_types.dialects.syntax.resources import retyped_literal
from rt_types.dialects.syntax.sparse import SparseAttr
from rt_types.dialects.tensor.checks import sizes_of
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.editing import erase, ops_in, replace
from rt_types.lowering.ir.symbols import BOUND
from rt_types.types.tensors import AnyTensorType

_Literal: TypeAlias = (
    DenseIntOrFPElementsAttr | DenseResourceAttr | FloatAttr | IntegerAttr | SparseAttr
)


class LowerMlProgram(ModulePass):
    name = "rt-lower-ml-program"

    def apply(self, ctx: Context, op: builtin.ModuleOp) -> None:
        globals = [symbol for symbol in op.ops if symbol.name == "ml_program.global"]
        accesses = defaultdict(list)
        for inner in ops_in(op) if globals else ():
            if inner.name in ACCESSES:
                accesses[accessed_name(inner)].append(inner)
        for symbol in globals:
            if used := accesses[reading.text(symbol, "sym_name")]:
                _lower(symbol, used)
            erase(symbol)


def _lower(symbol: Operation, accesses: Sequence[Operation]) -> None:
    value = _initial_value(symbol)
    if value is not None and all(op.name in LOADS for op in accesses):
        for op in accesses:
            b, (type,) = Builder(op), op.result_types
            constant = b.value("arith.constant", (), value.type, value=value)
            if isinstance(value, DenseResourceAttr):
                cast(Operation, constant.owner).attributes[BOUND] = builtin.UnitAttr()
            fitted = constant if type == value.type else b.value("tensor.cast", [constant], type)
            replace(op, [fitted])
        return
    type, name = _declare(symbol, value), builtin.SymbolRefAttr(reading.text(symbol, "sym_name"))
    for op in accesses:
        b = Builder(op)
        replace(op, _access(b, op, b.value("memref.get_global", (), type, name=name)))


def _initial_value(symbol: Operation) -> _Literal | None:
    type, value = symbol.properties["type"], symbol.properties.get("value")
    if value is None or isinstance(value, ExternAttr):
        return None
    if not isinstance(value, _Literal):
        raise refuse(symbol, f"its value is {value}", "write it as dense<...> or as a number")
    fits = value.type == type
    if isinstance(value.type, TensorType) and isinstance(type, AnyTensorType):
        fits = value.type.element_type == type.element_type and (
            not isinstance(type, TensorType) or are_compatible(sizes_of(value.type), sizes_of(type))
        )
    if not fits:
        reason = f"its type is {type}, but that of its value is {value.type}"
        raise refuse(symbol, reason, "give both the same type")
    return value


def _declare(symbol: Operation, value: Attribute | None) -> builtin.MemRefType:
    """Without a value the global starts as zeros. An extern one is found in a library."""
    type = symbol.properties["type"]
    if isinstance(type, builtin.AnyFloat | builtin.IndexType) or (
        isinstance(type, builtin.IntegerType) and type.bitwidth <= 64
    ):
        type = TensorType(type, [])
    if not isinstance(type, TensorType) or not type.has_static_shape():
        reason = f"a variable cannot have the type {type}"
        remedy = "use a tensor of static shape, or a real number of up to 64 bits"
        raise refuse(symbol, reason, remedy)
    plain: Any = TensorType(type.element_type, type.shape)
    memref = builtin.MemRefType(type.element_type, type.shape)
    properties: dict[str, Any] = {"sym_name": symbol.properties["sym_name"], "type": memref}
    if isinstance(value, DenseIntOrFPElementsAttr | DenseResourceAttr):
        value = retyped_literal(value, plain)
    elif isinstance(value, FloatAttr | IntegerAttr):
        value = DenseIntOrFPElementsAttr.from_list(plain, [cast(Any, value.value.data)])
    if not isinstance(symbol.properties.get("value"), ExternAttr):
        initial = builtin.UnitAttr() if value is None else value
        properties |= {"sym_visibility": builtin.StringAttr("private"), "initial_value": initial}
    Builder(symbol).op("memref.global", **properties)
    return memref


def _access(b: Builder, op: Operation, memref: SSAValue) -> Sequence[SSAValue]:
    (type,) = (*op.operand_types, *op.result_types)
    if not isinstance(type, TensorType):
        name = "memref.load" if op.results else "memref.store"
        return b.op(name, [*op.operands, memref], op.result_types).results
    if op.results:
        return [b.value("bufferization.to_tensor", [memref], type)]
    store = b.op("bufferization.materialize_in_destination", [*op.operands, memref])
    store.properties["writable"] = builtin.UnitAttr()
    return []
