"""Calling the support code of `native/`, whose annotations give each function's signature."""

from functools import cache

from xdsl.dialects.builtin import FunctionType, ModuleOp, UnitAttr, f64, i1, i64
from xdsl.ir import Attribute, Operation, Region, SSAValue

from rt_types.abi.runtime_structs import Context, Failure
from rt_types.dialects.common.verifier import symbols_of
from rt_types.lowering.analysis.calls import address_or_callee
from rt_types.lowering.ir.builder import Builder, Extent
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.outlining import new_function
from rt_types.native import catalog
from rt_types.types import KernelContextType

MARK = "rt.support"
"""The attribute that tells a declaration of support code from a user's."""

CONTEXT = KernelContextType()

_TYPES: dict[object, Attribute] = {
    bool: i1, int: i64, float: f64, Context: CONTEXT, Failure: CONTEXT,
}  # fmt: skip
"""Any other annotation of a function that kernels call is a pointer."""


@cache
def _signature(name: str) -> tuple[list[Attribute], list[Attribute]]:
    *inputs, output = catalog.find(name).__annotations__.values()
    results = [] if output is None else [_TYPES.get(output, POINTER)]
    return [_TYPES.get(annotation, POINTER) for annotation in inputs], results


def call(
    b: Builder, name: str, *arguments: SSAValue | Extent, context: SSAValue | None = None
) -> list[SSAValue]:
    """Call support code. Indices are converted, and the context is by default the running call's."""
    inputs, outputs = _signature(name)
    given = list(arguments)
    if CONTEXT in inputs:
        given.insert(0, context or b.value("rt.context", (), CONTEXT))
    operands = [
        b.integer(value) if type == i64 else b.index(value)
        for value, type in zip(given, inputs, strict=True)
    ]
    return list(b.call(name, operands, outputs))


def is_support(function: Operation) -> bool:
    return MARK in function.attributes


def declare_called(module: ModuleOp) -> None:
    """Declare the support functions that `module` names and does not have yet."""
    called = set(filter(None, map(address_or_callee, ops_in(module))))
    for name in filter(catalog.find, sorted(called.difference(symbols_of(module)))):
        declaration = new_function(name, FunctionType.from_lists(*_signature(name)), Region())
        declaration.attributes[MARK] = UnitAttr()
        module.body.block.add_op(declaration)
