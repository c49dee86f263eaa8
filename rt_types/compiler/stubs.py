"""The functions through which `rt.load` calls a library. They are compiled like any module."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    DictionaryAttr,
    FunctionType,
    ModuleOp,
    StringAttr,
)
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue

from rt_types.abi.attributes import CONVENTION, check_call
from rt_types.abi.calculator import abi_under
from rt_types.abi.conventions import UNROLLED, Convention
from rt_types.abi.ffi import Handler
from rt_types.abi.handles import has_handles, is_handle
from rt_types.abi.packing.specs import MemRefSpec
from rt_types.abi.summaries import FRESH, Summary
from rt_types.abi.targets import Target
from rt_types.abi.values import on_memrefs, storage_of
from rt_types.abi.xla import outs_of
from rt_types.compiler.artifact import Artifact, Export, Imports, Options
from rt_types.compiler.driver import as_loops, emit_artifact, handler_artifact
from rt_types.compiler.plan import CallPlan, Parameter, Uncallable
from rt_types.compiler.planning import Facts, analyze, plan_call, tensor_arguments, written_of
from rt_types.compiler.units import with_object_code
from rt_types.dialects.async_ import delivered
from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import argument_attributes, argument_names, signature_of
from rt_types.dialects.rt.constraints import constrained_signature
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.dialects.syntax.scanner import Header
from rt_types.dialects.syntax.text import Text
from rt_types.errors import AbiError, Error
from rt_types.lowering import support
from rt_types.lowering.analysis.effects import Effects, declared_effects
from rt_types.lowering.analysis.work import UNBOUNDED
from rt_types.lowering.calls.adapters import adapter_for
from rt_types.lowering.calls.declarations import adopt
from rt_types.lowering.calls.sites import READ_ONLY
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.outlining import new_function, start_function
from rt_types.lowering.ir.symbols import FUNCTION, mangled
from rt_types.lowering.memref.values import Descriptors
from rt_types.lowering.passes import DESCRIPTOR_PASSES
from rt_types.lowering.pipeline import run_passes
from rt_types.lowering.tasks.outlining import start_task
from rt_types.lowering.tensor.bufferization.boundaries import holds_tensor, mark_signature
from rt_types.lowering.tensor.bufferization.buffers import copy_of
from rt_types.types.printer import mlir_text
from rt_types.types.tensors import AnyTensorType

IMPORTED = "library.ours."
"""Before the name of one of a library's functions on handles, that under which it is imported."""


class LibraryFunction(NamedTuple):
    header: Header
    callee: str
    """The name under which its stub imports it."""
    convention: Convention
    keeps_tensors: bool
    """Whether the library says that it writes no tensor argument."""
    summary: Summary | None
    """What its record says."""


def compile_stubs(
    text: Text,
    functions: Sequence[LibraryFunction],
    target: Target,
    results_to_outs: bool,
    rules: tuple[str, ...],
    handler: Handler | None = None,
) -> Artifact:
    """The stubs are written as loops over memrefs are, and so skip the first passes."""
    stubs, exports, proved = ModuleOp([]), {}, _proved(text, target, rules)
    for number, (header, callee, convention, keeps_tensors, summary) in enumerate(functions):
        name, function = header.name, header.function
        assert function is not None
        copied = [] if keeps_tensors else _writable_tensors(function)
        _hold_tensors(function)
        signature = signature_of(function)
        try:
            abi_under(convention, signature, target)
        except AbiError as error:
            raise AbiError(f"{header.place}: @{name}: {error}") from None
        if has_handles(signature) and not _has_ready_handles(signature, convention):
            reason = "its async tokens and values belong to the library's own pool"
            remedy = (
                "use rt.compile, export a function that awaits them, or return them under 'status'"
            )
            exports[name] = Export(
                Uncallable(reason, remedy), mlir_text(signature), convention.name
            )
            continue
        plan = _plan(function, target, proved.get(name) if header.has_body else None, summary)
        if results_to_outs and isinstance(plan, CallPlan):
            plan, signature = _with_outs(plan, signature)
        is_bare = not convention.has_descriptors
        if is_bare and isinstance(plan, CallPlan) and _may_return_aligned(plan, text):
            plan = Uncallable(
                "under 'bare-ptr' upstream returns an allocation with an alignment at the wrong address",
                "build the library with another convention",
            )
        elif isinstance(plan, CallPlan):
            plan = replace(plan, symbol=mangled(FUNCTION, f"stub.{number}"))
            stub = new_function(f"stub.{number}", signature, Region(), is_public=True)
            stubs.body.block.add_op(stub)
            _write_stub(stub, function, target, callee, convention, copied, results_to_outs)
        written = None if results_to_outs else written_of(function, name)
        exports[name] = Export(plan, mlir_text(signature), convention.name, written=written)
    support.declare_called(stubs)
    # Which registers a vector is passed in depends on the CPU, and upstream's default is the oldest.
    with room_to_nest():
        run = partial(run_passes, stubs, target=target)
        if handler:
            stub_name = f"stub.{list(exports).index(handler.function)}"
            options = Options("generic", handler=handler._replace(function=stub_name))
            wrapped = {stub_name: exports[handler.function]}
            artifact = handler_artifact(stubs, target, options, wrapped, Imports(), run)
        else:
            run(DESCRIPTOR_PASSES)
            artifact = emit_artifact(stubs, target, Options("generic"), exports, Imports())
        return with_object_code(artifact)


def _has_ready_handles(signature: FunctionType, convention: Convention) -> bool:
    return convention.returns_status and not any(map(is_handle, signature.inputs))


def _writable_tensors(function: Operation) -> list[int]:
    """Upstream's bufferization updates an argument in place, unless it is told not to."""
    marks = partial(argument_attributes, function)
    return [
        i
        for i, type in enumerate(signature_of(function).inputs)
        if isinstance(type, AnyTensorType)
        and READ_ONLY not in marks(i)
        and marks(i).get("bufferization.writable") != BoolAttr.from_bool(False)
    ]


def _hold_tensors(function: Operation) -> None:
    """Give a function the memrefs and the marks that `rt-bufferize` gives one."""
    signature = signature_of(function)
    if any(map(holds_tensor, (*signature.inputs, *signature.outputs))):
        mark_signature(function)
        function.properties["function_type"] = on_memrefs(constrained_signature(function))


def _proved(text: Text, target: Target, rules: tuple[str, ...]) -> dict[str, Facts]:
    """What the bodies show. If we cannot read them, they show nothing."""
    try:
        module, _ = as_loops(text, target, rules)
        with room_to_nest():
            return analyze(module, target)
    except Error:
        return {}


def _plan(
    function: Operation, target: Target, proved: Facts | None, summary: Summary | None
) -> CallPlan | Uncallable:
    try:
        check_call(function)
    except AbiError as error:
        return Uncallable(*str(error).split("\nnote: "))
    declared = declared_effects(function)
    if summary is not None:  # The library knows better than any signatures.
        viewed = tuple(
            frozenset() if owner.kind == FRESH else roots
            for owner, roots in zip(summary.results, declared.viewed, strict=True)
        )
        declared = Effects(frozenset(summary.written), viewed)
    if proved is None:
        return plan_call(function, target, Facts(declared, UNBOUNDED, {}))
    for position, name in enumerate(argument_names(function)):
        if position in proved.effects.freed:
            return Uncallable(
                f"it may free its argument '{name}', whose memory is NumPy's",
                "use rt.compile, under which an argument is only borrowed",
            )
    effects = replace(proved.effects, written=proved.effects.written & declared.written)
    effects = effects if summary is None else replace(effects, written=declared.written)
    # Another bufferization may return a tensor argument where ours makes a copy.
    tensors = tensor_arguments(function)
    effects = replace(effects, viewed=tuple(roots | tensors for roots in effects.viewed))
    return plan_call(function, target, Facts(effects, proved.work, dict.fromkeys(proved.variables)))


def _with_outs(plan: CallPlan, signature: FunctionType) -> tuple[CallPlan, FunctionType]:
    """Each memref result becomes a written argument. The others are still returned."""
    outs, outputs = outs_of(signature), signature.outputs.data
    added = [
        Parameter(f"out{i}", position, plan.results[i].type, is_written=True)
        for position, i in enumerate(outs, plan.argument_count)
    ]
    kept = [i for i in range(len(outputs)) if i not in outs]
    inputs = [*signature.inputs, *(outputs[i] for i in outs)]
    plan = replace(
        plan,
        argument_count=len(inputs),
        parameters=(*plan.parameters, *added),
        results=tuple(plan.results[i] for i in kept),
        work=None if outs else plan.work,
    )
    return plan, FunctionType.from_lists(inputs, [outputs[i] for i in kept])


def _may_return_aligned(plan: CallPlan, text: Text) -> bool:
    is_fresh = any(isinstance(r.type, MemRefSpec) and not r.viewed for r in plan.results)
    return is_fresh and re.search(r"memref\.alloc\b[^\n]*alignment", text.content) is not None


def _write_stub(
    stub: Operation,
    function: Operation,
    target: Target,
    callee: str,
    convention: Convention,
    copied: Collection[int],
    results_to_outs: bool,
) -> None:
    """Define the body of `stub`, which calls `callee` as `function` declares it.

    The arguments at the positions `copied` are passed as copies.
    """
    body, signature = Block(arg_types=signature_of(stub).inputs), signature_of(function)
    stub.regions[0].add_block(body)
    stub.location = function.location
    b = Builder(stub)
    b.move_to(body)
    given = [copy_of(b, a, a.type) if a.index in copied else a for a in body.args]
    if convention.can_be_declared:
        stated = [argument_attributes(function, i).items() for i in range(len(given))]
        marks = [{k: v for k, v in items if k.startswith("llvm.")} for items in stated]
        outputs = signature.outputs.data
        types = [POINTER if is_handle(type) else type for type in outputs]
        returned = _call_external(b, callee, convention, given, types, marks)
        pairs = zip(returned, outputs, strict=True)
        b.op("func.return", [_our_handle(b, target, v, t) if is_handle(t) else v for v, t in pairs])
        return
    results = adapter_for(convention, b, signature, target, results_to_outs).call(
        reading.text(function, "sym_name"),
        partial(_call_external, b, convention.symbol(callee), UNROLLED),
        given,
    )
    adopt(Descriptors(b, target), given, results)
    b.op("func.return", results)


def _our_handle(b: Builder, target: Target, theirs: SSAValue, type: Attribute) -> SSAValue:
    """Start a task that takes over the outcome of a library's handle, and drops that."""
    stub, contents = b.block.parent_op(), delivered([type])
    assert stub is not None and isinstance(theirs, OpResult)
    name, task = f"{reading.text(stub, 'sym_name')}.{theirs.index}", Builder(stub)
    given = start_function(task, name, FunctionType.from_lists([POINTER], contents))
    (content,), (text,) = (
        _call_external(task, IMPORTED + each, UNROLLED, given, [POINTER])
        for each in ("rt_async_content", "rt_async_message")
    )
    has_failed = task.cmpi("eq", llvm_ops.number_of(task, content), task.integer(0))
    room = max([target.pointer_bytes, *(storage_of(each, target).size_bytes for each in contents)])
    llvm_ops.store(task, text, message := llvm_ops.stack_slot(task, room, 8), target.pointer_bytes)
    source = task.choose(has_failed, message, content)  # After a failure, what is loaded is unused.
    values = [llvm_ops.load_as(task, source, each, 1, target) for each in contents]
    _call_external(task, IMPORTED + "rt_async_drop", UNROLLED, given, [])
    task.check(support.call(task, "rt.hear_status", has_failed, message)[0], "a task failed")
    adopt(Descriptors(task, target), [], values)
    task.op("func.return", values)
    return start_task(b, name, [theirs], contents, at_once=False)[-1]


def _call_external(
    b: Builder,
    callee: str,
    convention: Convention,
    operands: Sequence[SSAValue],
    types: Sequence[Attribute],
    marks: Sequence[dict[str, Attribute]] = (),
) -> Sequence[SSAValue]:
    """Declare `callee` before the stub, and call it."""
    stub, type = b.block.parent_op(), FunctionType.from_lists([v.type for v in operands], types)
    assert stub is not None
    if callee.startswith(IMPORTED) and callee in symbols_of(stub.parent_op() or stub):
        return b.call(callee, operands, types)
    declaration = Builder(stub).op(
        "func.func", regions=[Region()], sym_name=StringAttr(callee), function_type=type
    )
    declaration.attributes[CONVENTION] = StringAttr(convention.name)
    if any(marks):
        declaration.properties["arg_attrs"] = ArrayAttr(map(DictionaryAttr, marks))
    return b.call(callee, operands, types)
