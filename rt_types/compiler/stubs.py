"""The functions through which `rt.load` calls a library. They are compiled like any module."""

from collections.abc import Collection, Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    ModuleOp,
    StringAttr,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from rt_types.abi.attributes import CONVENTION
from rt_types.compiler.plan import CallPlan
from rt_types.dialects.func import argument_attributes, signature_of
from rt_types.lowering.calls.declarations import adopt
from rt_types.lowering.calls.xla import XlaCall
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.outlining import new_function
from rt_types.lowering.memref.values import Descriptors
from rt_types.lowering.tensor.bufferization.buffers import copy_of


def add_stub(
    stubs: ModuleOp,
    function: Operation,
    plan: CallPlan,
    callee: str,
    convention: str,
    copied: Collection[int],
    results_to_outs: bool,
) -> None:
    """Define the body of `plan`, which calls `callee` as `function` declares it.

    The arguments at the positions `copied` are passed as copies.
    """
    body, signature = Block(arg_types=plan.signature.inputs), signature_of(function)
    stub = new_function(plan.body, plan.signature, Region(body), is_public=True)
    stub.location = function.location
    stubs.body.block.add_op(stub)
    b = Builder(stub)
    b.move_to(body)
    given = [copy_of(b, a, a.type) if a.index in copied else a for a in body.args]
    if convention != "xla":
        stated = [argument_attributes(function, i).items() for i in range(len(given))]
        marks = [{k: v for k, v in items if k.startswith("llvm.")} for items in stated]
        outputs = signature.outputs.data
        b.op("func.return", _call_outside(b, callee, convention, given, outputs, marks))
        return
    results = XlaCall(b, signature, plan.target, results_to_outs).call(
        plan.name, lambda args: _call_outside(b, callee, "unrolled", [args], []), given
    )
    adopt(Descriptors(b, plan.target), given, results)
    b.op("func.return", results)


def _call_outside(
    b: Builder,
    callee: str,
    convention: str,
    operands: Sequence[SSAValue],
    types: Sequence[Attribute],
    marks: Sequence[dict[str, Attribute]] = (),
) -> Sequence[SSAValue]:
    """Declare `callee` before the stub, and call it."""
    stub, type = b.block.parent_op(), FunctionType.from_lists([v.type for v in operands], types)
    assert stub is not None
    declaration = Builder(stub).op(
        "func.func", regions=[Region()], sym_name=StringAttr(callee), function_type=type
    )
    declaration.attributes[CONVENTION] = StringAttr(convention)
    if any(marks):
        declaration.properties["arg_attrs"] = ArrayAttr(map(DictionaryAttr, marks))
    return b.call(callee, operands, types)
