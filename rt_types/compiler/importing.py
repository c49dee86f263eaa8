"""What a module needs from outside: globals, handlers and declared functions.

Each step describes its imports to the linker as plain data, records the answers, and marks the
module with them. A library has no linker, and keeps its imports as they are written.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation

from rt_types.abi.attributes import CONVENTION, OF_FUNCTION, stated_convention
from rt_types.abi.conventions import DEFAULT_SYMBOLS
from rt_types.abi.packing.specs import Spec, TokenSpec
from rt_types.abi.storage import Scalar, leaves
from rt_types.abi.targets import Target
from rt_types.abi.values import on_memrefs, spec_of
from rt_types.compiler.artifact import (
    BUILT_IN,
    CallSite,
    CustomCall,
    Declaration,
    Imports,
    Linker,
    Place,
    SiteArgument,
    SiteResult,
)
from rt_types.compiler.keywords import keywords_of
from rt_types.compiler.planning import written_of
from rt_types.dialects.common import reading
from rt_types.dialects.common.places import place
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import is_declaration, signature_of
from rt_types.dialects.rt.constraints import result_layout
from rt_types.errors import AbiError
from rt_types.lowering.analysis.calls import REFERENCES
from rt_types.lowering.calls import sites
from rt_types.lowering.calls.adapters import adapter_for
from rt_types.lowering.calls.declarations import convention_of
from rt_types.lowering.calls.unrolled import NativeSignature
from rt_types.lowering.frontend.legalize.lower import is_private_without_value
from rt_types.lowering.ir.builder import Builder, integer_attribute, refuse
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.symbols import C_VARIABLE, unique_name
from rt_types.lowering.ir.target_pass import blaming
from rt_types.lowering.lapack import routines
from rt_types.lowering.support import is_support
from rt_types.types.printer import mlir_text
from rt_types.types.shaped import AnyMemRefType
from rt_types.types.tensors import AnyTensorType

_USES = {**REFERENCES, "llvm.call": "callee", "memref.get_global": "name"}


class Callback(NamedTuple):
    """A custom call that Python serves, and what it said before its tensors became memrefs."""

    call: CustomCall
    tensors: Sequence[tuple[str | None, bool]]
    """For each result: its type if that is a tensor, and whether its layout is left open."""


def link_private_globals(
    module: ModuleOp, target: Target, linker: Linker | None, imports: Imports
) -> None:
    """A private global without a value has storage of its own, unless a library defines it."""
    if linker:
        found = {
            reading.text(g, "sym_name"): g for g in filter(is_private_without_value, module.ops)
        }
        imports.private_globals = tuple(found)
        imports.defined_globals = linker.defined_globals(imports.private_globals, target)
        for name in imports.defined_globals:
            found[name].properties.pop("sym_visibility")


def link_custom_calls(
    module: ModuleOp, target: Target, linker: Linker | None, imports: Imports
) -> list[Callback]:
    """Number each `rt.call` that Python serves, and give each other one the symbol that it calls."""
    ops, callbacks = sites.calls_in(module), list[Callback]()
    taken = set(symbols_of(module) if ops else ())
    for number, op in enumerate(ops):
        op.attributes.pop(sites.CALLBACK, None)
        if linker is None:
            continue
        call = CustomCall(
            reading.text(op, "callee"),
            Place(place(op), op.name),
            _conventions(op),
            _prototype(op, target),
            unique_name(f"handler.{number}", ".", taken),
            _stub(op, target) if reading.has(op, "dynamic") else None,
            written_of(op, reading.text(op, "callee")),
            reading.text(op, "callee") in routines.CALLS,
        )
        convention = linker.handler_convention(call, target)
        imports.custom_calls.append((call, convention))
        if convention == BUILT_IN:
            continue
        if convention is not None:
            op.properties["callee"] = StringAttr(call.symbol)
            op.attributes[CONVENTION] = StringAttr(convention)
            continue
        op.attributes[sites.CALLBACK] = integer_attribute(len(callbacks))
        tensors = [
            (str(t), result_layout(op, i) is None)
            if isinstance(t, AnyTensorType)
            else (None, False)
            for i, t in enumerate(sites.call_signature(op).outputs)
        ]
        callbacks.append(Callback(call, tensors))
    return callbacks


def call_sites(module: ModuleOp, target: Target, callbacks: Sequence[Callback]) -> list[CallSite]:
    """Number the calls of Python handlers anew, once their types are final.

    One may have become several.
    """
    found: list[CallSite] = []
    for op in sites.calls_in(module) if callbacks else ():
        found.append(_call_site(op, target, callbacks[reading.integer(op, sites.CALLBACK)]))
        op.attributes[sites.CALLBACK] = integer_attribute(len(found) - 1)
    return found


def link_declarations(
    module: ModuleOp, target: Target, linker: Linker | None, imports: Imports
) -> None:
    """Mark each declaration in use with the convention of the symbol that defines it."""
    if linker is None:
        return
    handlers = {call.symbol for call, _ in imports.custom_calls}
    used = {
        reading.text(op, _USES[op.name]) for op in ops_in(module) if op.name in _USES
    } - handlers
    external = {reading.text(op, "sym_name"): op for op in filter(_is_external, module.ops)}
    for name, op in external.items():
        conventions = _conventions(op) if name in used else ()
        where = Place(place(op), op.name)
        imports.declarations.append(Declaration(name, where, conventions, _may_be_libc(op)))
    imports.conventions = linker.conventions(imports.declarations, target)
    for name, convention in imports.conventions.items():
        external[name].attributes[CONVENTION] = StringAttr(convention)


def _conventions(op: Operation) -> tuple[str, ...]:
    """The names of the conventions under which to look for a symbol, best first."""
    is_fixed = op.name == "memref.global" or stated_convention(op)
    candidates = [convention_of(op), *(() if is_fixed else DEFAULT_SYMBOLS)]
    return tuple(convention.name for convention in dict.fromkeys(candidates))


def _is_external(op: Operation) -> bool:
    if op.name == "memref.global":
        return not reading.has(op, "initial_value")
    if op.name == "llvm.func":  # Only a variadic one is left.
        return True
    return op.name == "func.func" and is_declaration(op) and not is_support(op)


def _may_be_libc(op: Operation) -> bool:
    if op.name != "func.func":
        return op.name == "llvm.func" or C_VARIABLE in op.attributes
    signature = signature_of(op)
    return not any(isinstance(t, AnyMemRefType) for t in (*signature.inputs, *signature.outputs))


def _prototype(
    op: Operation, target: Target
) -> tuple[tuple[Scalar, ...], tuple[Scalar, ...]] | str:
    signature, convention = on_memrefs(sites.call_signature(op)), convention_of(op)
    try:
        adapter = adapter_for(convention, Builder(op), signature, target)
        native = NativeSignature(adapter.type, target)
    except AbiError as error:
        return str(error)
    slots = (leaf.scalar for group in native.parameters for slot in group for leaf in leaves(slot))
    returned = leaves(native.frame) if native.frame else ()
    return tuple(slots), tuple(leaf.scalar for leaf in returned)


def _call_site(op: Operation, target: Target, callback: Callback) -> CallSite:
    signature = sites.call_signature(op)
    with blaming(op):
        record = sites.Record.of(signature, target)

    def spec(type: Attribute) -> Spec:
        if (found := spec_of(type, target)) is None or isinstance(found, TokenSpec):
            reason = f"there is no Python value for {mlir_text(type)}, which '{callback.call.name}' passes"
            raise refuse(op, reason, "pass memrefs, tensors and scalars, or give a native handler")
        return found

    arguments, results = [], []
    for i, offset_bytes in record.arguments.items():
        is_read_only = sites.READ_ONLY in sites.marks(op, sites.ARGUMENT_MARKS, i)
        arguments.append(SiteArgument(offset_bytes, spec(signature.inputs.data[i]), is_read_only))
    for i, (offset_bytes, type) in enumerate(zip(record.results, signature.outputs, strict=True)):
        is_exclusive = sites.EXCLUSIVE in sites.marks(op, sites.RESULT_MARKS, i)
        results.append(SiteResult(offset_bytes, spec(type), is_exclusive, *callback.tensors[i]))
    is_reported = sites.is_reported(op)
    return CallSite(callback.call, is_reported, keywords_of(op), tuple(arguments), tuple(results))


def _stub(call: Operation, target: Target) -> str:
    signature = sites.call_signature(call)
    inputs = list(enumerate(signature.inputs))
    takes, gives = (
        ", ".join(f"{t} {DictionaryAttr(sites.marks(call, which, i))}" for i, t in enumerate(types))
        for which, types in (
            (sites.ARGUMENT_MARKS, signature.inputs),
            (sites.RESULT_MARKS, signature.outputs),
        )
    )
    stated = {name: value for name, value in call.attributes.items() if name in OF_FUNCTION}
    outputs = ", ".join(map(str, signature.outputs))
    arguments = ", ".join(f"%a{i}" for i, _ in inputs)
    results = ", ".join(f"%r{i}" for i in range(len(signature.outputs)))
    return f"""module attributes {{dlti.dl_spec = #dlti.dl_spec<index = {target.index_bits}>}} {{
    func.func private @handler({takes}) -> ({gives})
        attributes {DictionaryAttr(stated | {"rt.custom_call": StringAttr("handler")})}
    func.func @f({", ".join(f"%a{i}: {type}" for i, type in inputs)}) -> ({outputs}) {{
      {results and f"{results} ="} func.call @handler({arguments}) : {signature}
      return {results and f"{results} : {outputs}"}
    }}}}"""
