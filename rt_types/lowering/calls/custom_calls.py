"""The passes for custom calls. They run early, so that the analyses see what a handler may do."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr, TensorType, UnitAttr, i1
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from rt_types.abi.attributes import CONVENTION, call_attributes
from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import is_declaration, signature_of
from rt_types.dialects.rt.constraints import LAYOUT
from rt_types.lowering import support
from rt_types.lowering.calls import sites
from rt_types.lowering.calls.declarations import convention_of
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.editing import erase, ops_in, replace
from rt_types.lowering.ir.outlining import new_function, start_function
from rt_types.lowering.ir.symbols import unique_name
from rt_types.lowering.lapack import routines
from rt_types.lowering.memref.custom_calls import MAY_FAIL, clear_cause, has_no_cause
from rt_types.types.handles import StatusType
from rt_types.types.tensors import stated_layout

CUSTOM_CALL = "rt.custom_call"
DYNAMIC = "rt.dynamic"

_ENTRIES = {"arg_attrs": sites.ARGUMENT_MARKS, "res_attrs": sites.RESULT_MARKS}


class ConvertCustomCalls(ModulePass):
    """A call of a declaration that is marked `rt.custom_call` becomes `rt.call` and a check."""

    name = "rt-convert-custom-calls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        marked = {name: f for name, f in symbols_of(op).items() if CUSTOM_CALL in f.attributes}
        if not marked:
            return
        for declaration in marked.values():
            _check_mark(declaration)
        thunks: dict[str, str] = {}
        for user in ops_in(op):
            if user.name == "func.call" and (found := marked.get(reading.text(user, "callee"))):
                replace(user, _checked_call(Builder(user), found, user.operands, user.attributes))
            elif user.name == "func.constant" and (name := reading.text(user, "value")) in marked:
                if name not in thunks:
                    thunks[name] = _thunk(op, marked[name])
                user.properties["value"] = builtin.SymbolRefAttr(thunks[name])
        for declaration in marked.values():
            erase(declaration)


def _check_mark(op: Operation) -> None:
    name = op.attributes[CUSTOM_CALL]
    if op.name != "func.func" or not is_declaration(op):
        raise refuse(op, f"only a func.func without a body can be {CUSTOM_CALL}", "remove the mark")
    if not isinstance(name, StringAttr) or not name.data:
        raise refuse(op, f"{CUSTOM_CALL} is {name}", "give the handler's name, as a string")


def _checked_call(
    b: Builder, declaration: Operation, arguments: Sequence[SSAValue], stated: dict[str, Attribute]
) -> Sequence[SSAValue]:
    name = reading.text(declaration, CUSTOM_CALL)
    context = b.value("rt.context", (), support.CONTEXT)
    types = [StatusType(), *signature_of(declaration).outputs]
    call = b.op("rt.call", [context, *arguments], types, callee=StringAttr(name))
    call.attributes = declaration.attributes | stated
    del call.attributes[CUSTOM_CALL]
    if call.attributes.pop(DYNAMIC, None) is not None:
        call.properties["dynamic"] = UnitAttr()
    for theirs, ours in _ENTRIES.items():
        if theirs in declaration.properties:
            call.attributes[ours] = declaration.properties[theirs]
    b.check(b.value("rt.is_ok", call.results[:1], i1), f"custom call '{name}' failed")
    return call.results[1:]


def _thunk(module: ModuleOp, declaration: Operation) -> str:
    """Add a function that makes the call, since a function value needs an address."""
    name = unique_name(reading.text(declaration, "sym_name"), ".indirect", set(symbols_of(module)))
    b = Builder(declaration)
    arguments = start_function(b, name, signature_of(declaration))
    b.op("func.return", _checked_call(b, declaration, arguments, {}))
    return name


class LinkCustomCalls(ModulePass):
    """Each `rt.call` that is not a Python callback becomes a call of the symbol of its name."""

    name = "rt-link-custom-calls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        found = [inner for inner in ops_in(op) if inner.name in ("rt.call", "rt.is_ok")]
        calls = [call for call in found if call.name == "rt.call"]
        linked = [call for call in calls if sites.CALLBACK not in call.attributes]
        symbols = symbols_of(op)
        for call in linked:
            _declare(op, symbols, call)
            _link(call)
        for test in (test for test in found if test.name == "rt.is_ok"):
            replace(test, [Builder(test).relabel(test.operands[0], i1)])
        if linked:
            support.declare_called(op)


def _declare(module: ModuleOp, symbols: dict[str, Operation], call: Operation) -> None:
    name, signature = reading.text(call, "callee"), sites.call_signature(call)
    if is_lapack := name in routines.CALLS:  # `rt-define-lapack` gives each call its own function.
        name = unique_name(name, ".", set(symbols))
        call.properties["callee"] = StringAttr(name)
    if name not in symbols:
        declaration = symbols[name] = new_function(name, signature, Region())
        declaration.properties |= _entries(call, signature)
        convention = StringAttr(convention_of(call).name)
        declaration.attributes = call.attributes | {CONVENTION: convention}
        declaration.attributes = call_attributes(declaration)
        if is_lapack:
            declaration.attributes[routines.MARK] = builtin.DictionaryAttr(call.attributes)
        declaration.location = call.location
        module.body.block.add_op(declaration)
    other = symbols[name]
    if other.name != "func.func" or not is_declaration(other):
        reason = f"the custom call '{name}' is an external symbol here, and the module defines that"
        raise refuse(call, reason, "rename one of the two")
    if (signature_of(other), convention_of(other)) != (signature, convention_of(call)):
        reason = (
            f"the symbol {name} is called as {signature} under '{convention_of(call).name}', "
            f"and as {signature_of(other)} under '{convention_of(other).name}'"
        )
        raise refuse(call, reason, "give each signature a name of its own")
    if support.CONTEXT in signature.inputs:
        other.attributes[MAY_FAIL] = UnitAttr()


def _entries(call: Operation, signature: FunctionType) -> dict[str, Attribute]:
    """The declaration's argument and result attributes. With a descriptor, any strides will do."""
    arguments = [
        dict(sites.marks(call, sites.ARGUMENT_MARKS, i)) for i in range(len(signature.inputs))
    ]
    results = [sites.marks(call, sites.RESULT_MARKS, i) for i in range(len(signature.outputs))]
    for entry, type in zip(arguments, signature.inputs, strict=True):
        is_open = isinstance(type, TensorType) and not stated_layout(type) and LAYOUT not in entry
        if is_open and convention_of(call).has_descriptors:
            entry[sites.ANY_STRIDES] = UnitAttr()
    both = ("arg_attrs", arguments), ("res_attrs", results)
    return {
        key: builtin.ArrayAttr(map(builtin.DictionaryAttr, entries))
        for key, entries in both
        if any(entries)
    }


def _link(call: Operation) -> None:
    b, signature = Builder(call), sites.call_signature(call)
    may_fail = support.CONTEXT in signature.inputs
    # In a task, the context that the text names is that of a function which may have returned.
    arguments = [
        b.value("rt.context", (), value.type) if value.type == support.CONTEXT else value
        for value in call.operands[1:]
    ]
    if may_fail:
        clear_cause(b)
    results = b.call(reading.text(call, "callee"), arguments, signature.outputs.data)
    has_succeeded = has_no_cause(b) if may_fail else b.truth(True)
    if may_fail and not sites.is_reported(call):
        clear_cause(b)
    replace(call, [b.relabel(has_succeeded, StatusType()), *results])
