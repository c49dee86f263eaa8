"""Giving each custom call of a module its handler."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Operation

from rt_types.abi.attributes import CONVENTION, OF_FUNCTION
from rt_types.abi.conventions import find_convention
from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.errors import ArgumentError
from rt_types.lowering.calls import sites
from rt_types.lowering.calls.declarations import convention_of
from rt_types.lowering.ir.builder import integer_attribute, refuse
from rt_types.lowering.ir.symbols import claim_name
from rt_types.runtime.callbacks.handlers import Handler, Site
from rt_types.runtime.callbacks.native_handlers import address_for, is_native
from rt_types.runtime.libraries.linking import find_symbol, symbols_for
from rt_types.runtime.libraries.opening import Library

Compiler = Callable[[str, object], Callable[..., Any]]
"""Gives the function `f` of some text, in which the custom call 'handler' has the given one."""


@dataclass
class Bindings:
    handlers: list[Handler] = field(default_factory=list)
    """Those of the calls that Python serves, by the numbers that the calls get at first."""
    sites: list[Site] = field(default_factory=list)
    imports: dict[str, int] = field(default_factory=dict)
    natives: list[object] = field(default_factory=list)
    """What has to live as long as the code."""
    named: dict[str, object] = field(default_factory=dict)
    """The handler of each name that the module calls."""

    def given(self) -> dict[str, object]:
        """The `custom_calls` that would bind the module as it is bound now."""
        found: dict[str, object] = {}
        for name, handler in self.named.items():
            found |= handler.current() if isinstance(handler, _Dynamic) else {name: handler}
        return found

    def add_sites(self, module: ModuleOp, target: Target) -> None:
        """Number the calls anew, once their types are final: one may have become several."""
        for call in sites.calls_in(module) if self.handlers else ():
            handler = self.handlers[reading.integer(call, sites.HOST)]
            call.attributes[sites.HOST] = integer_attribute(len(self.sites))
            self.sites.append(Site(call, handler, target))


def check_handlers(handlers: object) -> None:
    if not isinstance(handlers, Mapping):
        raise ArgumentError(
            f"custom_calls maps names to handlers, and is no {type(handlers).__name__}\n"
            "note: write custom_calls={'name': function}"
        )


def _fault(name: str, handlers: Mapping[str, object]) -> tuple[str, str] | None:
    """Why there is no handler of this name, and a remedy."""
    try:
        handler = handlers[name]
    except KeyError:
        given = ", ".join(map(repr, handlers)) or "none"
        reason = f"there is no handler for the custom call '{name}'; those given are: {given}"
        remedy = f"add one, as in rt.compile(..., custom_calls={{{name!r}: function}})"
        return reason, remedy if handlers else f"{remedy}, or a shared library that defines it"
    if is_native(handler) or callable(handler):
        return None
    reason = f"the handler '{name}' is of type {type(handler).__name__}"
    return reason, "give a callable, a ctypes function, a Numba cfunc, or the name of a symbol"


@dataclass(frozen=True)
class Binder:
    handlers: Mapping[str, object] | None
    """Without any, a custom call is a symbol of its own name in the libraries."""
    open_libraries: Callable[[Sequence[str]], Sequence[Library]]
    target: Target
    may_copy: bool
    compile: Compiler

    def bind(self, module: ModuleOp) -> Bindings:
        """Mark each `rt.call` as the host's, or name the symbol that it calls."""
        bindings, calls = Bindings(), sites.calls_in(module)
        taken = set(symbols_of(module) if calls else ())
        for number, call in enumerate(calls):
            call.attributes.pop(sites.HOST, None)
            handler = bindings.named[reading.text(call, "callee")] = self._handler(call)
            if not is_native(handler):
                call.attributes[sites.HOST] = integer_attribute(len(bindings.handlers))
                bindings.handlers.append(Handler.of(call, handler, self.may_copy))
                continue
            address, name = (
                self._address(call, handler),
                claim_name(f"handler.{number}", ".", taken),
            )
            call.properties["callee"] = StringAttr(name)
            bindings.imports[find_convention(convention_of(call), self.target).symbol(name)] = (
                address
            )
            bindings.natives.append(handler)
        return bindings

    def _handler(self, call: Operation) -> Any:
        name, handlers = reading.text(call, "callee"), self.handlers
        is_dynamic = reading.has(call, "dynamic")
        if handlers is None or not (handlers or is_dynamic):
            symbols = symbols_for(call, name, self.target)
            if find_symbol(symbols, self.open_libraries([name]), in_process=False):
                return name
            handlers = {}
        if is_dynamic:
            return _Dynamic(name, handlers, _stub(call, self.target), self.compile)
        if fault := _fault(name, handlers):
            raise refuse(call, *fault)
        return handlers[name]

    def _address(self, call: Operation, handler: object) -> int:
        if not isinstance(handler, str):
            return address_for(call, handler, self.target)
        libraries, symbols = self.open_libraries([]), symbols_for(call, handler, self.target)
        is_whole = handler.startswith(find_convention("c-interface", self.target).symbol(""))
        for wanted in (
            {"c-interface": handler} if is_whole else symbols,
            {convention_of(call): handler},
        ):
            if found := find_symbol(wanted, libraries, in_process=True):
                call.attributes[CONVENTION] = StringAttr(found.convention)
                return found.address
        places = " or ".join([*(library.name for library in libraries), "the process"])
        reason = (
            f"the handler '{reading.text(call, 'callee')}' is {handler!r}, which is not in {places}"
        )
        raise refuse(call, reason, "give the library that defines it in shared_libs")


class _Dynamic:
    """A handler that is looked up at each call. A native one gets a kernel that calls it."""

    def __init__(
        self, name: str, handlers: Mapping[str, Any], stub: str, compile: Compiler
    ) -> None:
        self._name = name
        self._handlers = handlers
        self._stub = stub
        self._compile = compile
        self._compiled: tuple[object, Callable[..., Any]] | None = None

    def current(self) -> dict[str, object]:
        try:
            return {self._name: self._handlers[self._name]}
        except KeyError:
            return {}

    def __call__(self, /, *arguments: object, **keywords: object) -> object:
        if fault := _fault(self._name, self._handlers):
            raise ArgumentError("{}\nnote: {}".format(*fault))
        handler, compiled = self._handlers[self._name], self._compiled
        if not is_native(handler):
            return handler(*arguments, **keywords)
        if compiled is None or compiled[0] is not handler:
            compiled = self._compiled = handler, self._compile(self._stub, handler)
        return compiled[1](*arguments)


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
