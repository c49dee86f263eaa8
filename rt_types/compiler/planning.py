"""From functions on memrefs to their call plans, by way of the analyses."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, FunctionType, ModuleOp, TupleType
from xdsl.ir import Attribute, Operation

from rt_types.abi.attributes import conventions_of, is_exported
from rt_types.abi.calculator import abi_under, as_written
from rt_types.abi.conventions import find_convention
from rt_types.abi.handles import has_handles, is_handle
from rt_types.abi.packing.specs import Spec
from rt_types.abi.packing.tuples import nest, nesting_of
from rt_types.abi.queries import as_signature
from rt_types.abi.records import FunctionAbi
from rt_types.abi.summaries import Global, Summary
from rt_types.abi.targets import Target
from rt_types.abi.values import spec_of
from rt_types.compiler.artifact import Export
from rt_types.compiler.plan import (
    CallPlan,
    Parameter,
    Result,
    Uncallable,
    Variables,
    Written,
    WrittenValue,
)
from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import (
    argument_attributes,
    argument_names,
    is_public,
    result_attributes,
    signature_of,
)
from rt_types.dialects.rt.conversion import WRITTEN
from rt_types.lowering.analysis.calls import call_graph
from rt_types.lowering.analysis.effects import Effects, effects_of
from rt_types.lowering.analysis.ownership import Owners
from rt_types.lowering.analysis.work import Bound, work_of
from rt_types.lowering.ir import symbols
from rt_types.lowering.ir.editing import definitions, ops_in
from rt_types.lowering.ir.target_pass import blaming
from rt_types.lowering.memref.globals import size_bytes_of, symbol_of
from rt_types.types import AsyncValueType, KernelContextType
from rt_types.types.handles import AwaitableType, content_of
from rt_types.types.parser import as_type
from rt_types.types.printer import mlir_text
from rt_types.types.shaped import AnyMemRefType
from rt_types.types.tensors import tensor_type_of


class Facts(NamedTuple):
    """What is known of a function without running it."""

    effects: Effects
    work: Bound
    variables: Variables
    uses_callbacks: bool = False
    """Whether it may reach a Python handler or a task."""
    takes_addresses: bool = False
    """Whether it may take the address of a function."""
    calls_python: bool = False


def analyze(module: ModuleOp, target: Target) -> dict[str, Facts]:
    """The facts of each function, in a module that has been lowered to loops over memrefs."""
    graph = call_graph(module)
    effects, work = effects_of(module, graph), work_of(graph)
    calling = graph.reaching(lambda op: op.name == "rt.call" or op.dialect_name() == "async")
    handing = calling and graph.reaching(lambda op: op.name == "rt.call")
    taking = graph.reaching(lambda op: op.name == "func.constant")
    used = {reading.text(op, "name") for op in ops_in(module) if op.name == "memref.get_global"}
    variables = {}
    for op in module.ops:
        is_variable = op.name == "memref.global" and not reading.has(op, "constant")
        if is_variable and reading.text(op, "sym_name") in used:
            with blaming(op):
                variables[reading.text(op, "sym_name")] = symbol_of(op), size_bytes_of(op, target)
    return {
        name: Facts(
            effects[name], work[name], variables, name in calling, name in taking, name in handing
        )
        for name in graph.functions
    }


def exports_of(module: ModuleOp, target: Target, facts: Mapping[str, Facts]) -> dict[str, Export]:
    exports = {}
    for function in filter(is_public, definitions(module)):
        name, signature = reading.text(function, "sym_name"), signature_of(function)
        exports[name] = Export(
            plan_call(function, target, facts[name]),
            mlir_text(signature),
            conventions_of(function, None)[0].name,
            is_exported(function) and has_handles(signature),
            written_of(function, name),
        )
    return exports


def summarize(
    module: ModuleOp, facts: Mapping[str, Facts]
) -> tuple[dict[str, Summary], list[Global]]:
    """What each exported function does with memory, and the public globals."""
    owners, summaries = Owners(symbols_of(module)), {}
    for function in filter(is_exported, definitions(module)):
        effects = facts[name := reading.text(function, "sym_name")].effects
        written = {root for root in effects.written | effects.handed if isinstance(root, int)}
        summaries[name] = Summary(sorted(written - tensor_arguments(function)), owners.of(function))
    defined = (
        op for op in module.ops if op.name == "memref.global" and reading.has(op, "initial_value")
    )
    return summaries, [
        Global(
            reading.text(op, "sym_name"),
            mlir_text(op.properties["type"]),
            reading.has(op, "constant"),
        )
        for op in filter(is_public, defined)
    ]


def written_of(op: Operation, name: str) -> Written | None:
    """What `rt-convert-types` has recorded of a function or a custom call."""
    if WRITTEN not in op.attributes:
        return None
    names, texts, converted = reading.get(op, WRITTEN, ArrayAttr).data
    labels = [*(label.data for label in names), *[""] * len(converted.outputs)]
    values = [
        WrittenValue(label, text.data, nesting_of(type), isinstance(type, KernelContextType))
        for label, text, type in zip(
            labels, texts, [*converted.inputs, *converted.outputs], strict=True
        )
    ]
    return Written(name, tuple(values[: len(names)]), tuple(values[len(names) :]))


def abi_of(export: Export, convention: str, target: Target) -> FunctionAbi:
    """With the types as they were written, if they have been converted."""
    signature, written = as_signature(export.signature), export.written
    if written is None:
        return abi_under(find_convention(convention), signature, target)

    def nested(types: Iterator[Attribute], values: Iterable[WrittenValue]) -> list[Attribute]:
        return [nest(types, v.nesting, lambda parts: TupleType(ArrayAttr(parts))) for v in values]

    sides = written.arguments, written.results
    converted = map(nested, (iter(signature.inputs), iter(signature.outputs)), sides)
    abi = abi_under(find_convention(convention), FunctionType.from_lists(*converted), target)
    types = ([as_type(value.shown) for value in values] for values in sides)
    return as_written(abi, FunctionType.from_lists(*types))


def tensor_arguments(function: Operation) -> set[int]:
    """The positions of those that were tensors before they became memrefs."""
    positions = range(len(signature_of(function).inputs))
    return {i for i in positions if symbols.WAS_TENSOR in argument_attributes(function, i)}


def plan_call(function: Operation, target: Target, facts: Facts) -> CallPlan | Uncallable:
    signature, names, effects = signature_of(function), argument_names(function), facts.effects
    tensors, parameters, results = tensor_arguments(function), [], []
    for i, (name, type) in enumerate(zip(names, signature.inputs, strict=True)):
        if (spec := _spec(type, target)) is not None:
            tensor = mlir_text(content_of(_as_tensor(type))) if i in tensors else None
            is_written = i in effects.written and not tensor
            reaches_handler = i in effects.handed and not tensor
            is_async = isinstance(type, AwaitableType)
            parameters.append(
                Parameter(name, i, spec, is_written, reaches_handler, is_async, tensor)
            )
        elif not isinstance(type, KernelContextType):
            return Uncallable(
                f"there is no Python value for its argument of type {mlir_text(type)}"
            )
    for i, (type, viewed) in enumerate(zip(signature.outputs, effects.viewed, strict=True)):
        if (spec := _spec(type, target)) is None:
            return Uncallable(f"there is no Python value for its result of type {mlir_text(type)}")
        shown = _as_tensor(type) if symbols.WAS_TENSOR in result_attributes(function, i) else type
        results.append(
            Result(spec, frozenset(viewed), isinstance(type, AwaitableType), mlir_text(shown))
        )
    name, terms = reading.text(function, "sym_name"), facts.work.terms.items()
    work = {tuple((q.argument, q.axis) for q in product): factor for product, factor in terms}
    values: list[Parameter | Result] = [*parameters, *results]
    return CallPlan(
        name,
        target,
        len(signature.inputs),
        tuple(parameters),
        tuple(results),
        work if facts.work.is_finite else None,
        facts.variables,
        symbols.mangled(symbols.FUNCTION, name),
        facts.uses_callbacks or any(value.is_async for value in values),
        facts.calls_python,
    )


def _spec(type: Attribute, target: Target) -> Spec | None:
    """That of an async value is its content's, which must not be a handle again."""
    is_nested = isinstance(type, AsyncValueType) and is_handle(type.value_type)
    return None if is_nested else spec_of(content_of(type), target)


def _as_tensor(type: Attribute) -> Attribute:
    if isinstance(type, AsyncValueType):
        return AsyncValueType(_as_tensor(type.value_type))  # type: ignore[arg-type]
    return tensor_type_of(type) if isinstance(type, AnyMemRefType) else type
