"""Finding an artifact's imports: its handlers, and what it declares and does not define."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rt_types.abi.conventions import CONVENTIONS
from rt_types.abi.targets import Target
from rt_types.compiler.artifact import BUILT_IN, CustomCall, Declaration, Imports
from rt_types.errors import ArgumentError
from rt_types.native.system import host
from rt_types.runtime.call.tuples import with_tuples
from rt_types.runtime.libraries.lapack import scipy_routine
from rt_types.runtime.libraries.native_handlers import address_for, is_native
from rt_types.runtime.libraries.opening import Library, LibraryPath, open_libraries

Compiler = Callable[[str, object], Callable[..., Any]]
"""Gives the function `f` of some text, in which the custom call 'handler' has the given one."""


class Found(NamedTuple):
    convention: str
    address: int


class Linker:
    """The handlers and libraries of one `rt.compile`.

    Without any handlers, a custom call is the symbol of its own name in the libraries.
    """

    def __init__(
        self, handlers: Mapping[str, object] | None, paths: Iterable[LibraryPath], compile: Compiler
    ) -> None:
        if handlers is not None and not isinstance(handlers, Mapping):
            raise ArgumentError(
                f"custom_calls maps names to handlers, and is no {type(handlers).__name__}\n"
                "note: write custom_calls={'name': function}"
            )
        self._given = handlers
        self._paths = paths
        self._compile = compile
        self._definitions: dict[str, Found] = {}
        self._natives: dict[CustomCall, Found] = {}
        self.handlers: dict[CustomCall, Any] = {}

    def defined_globals(self, names: tuple[str, ...], target: Target) -> tuple[str, ...]:
        libraries = open_libraries(self._paths, target, names) if names else ()
        return tuple(n for n in names if any(library.address(n) for library in libraries))

    def handler_convention(self, call: CustomCall, target: Target) -> str | None:
        if call not in self.handlers:
            if (handler := self._handler(call, target)) is None:
                return BUILT_IN
            self.handlers[call] = handler
        if not is_native(handler := self.handlers[call]):
            return None
        self._natives[call] = self._native(call, handler, target)
        return self._natives[call].convention

    def conventions(self, declarations: Sequence[Declaration], target: Target) -> dict[str, str]:
        """The JIT would name a missing symbol only on standard error."""
        kernels = [declared.name for declared in declarations if not declared.may_be_libc]
        libraries = open_libraries(self._paths, target, kernels)
        self._definitions = {d.name: _define(d, libraries) for d in declarations if d.conventions}
        return {name: found.convention for name, found in self._definitions.items()}

    def addresses(self, imports: Imports) -> dict[str, int]:
        """Those of the symbols of `imports`, which has to agree with this linker."""
        calls = (call for call, answer in imports.custom_calls if answer not in (None, BUILT_IN))
        natives = {call.symbol: self._natives[call] for call in calls}
        found = self._definitions | natives
        return {CONVENTIONS[f.convention].symbol(name): f.address for name, f in found.items()}

    def current_handlers(self) -> dict[str, object]:
        """The `custom_calls` that would link the module as it is linked now."""
        found: dict[str, object] = {}
        for call, handler in self.handlers.items():
            found |= handler.current() if isinstance(handler, _Dynamic) else {call.name: handler}
        return found

    def _handler(self, call: CustomCall, target: Target) -> object:
        handlers = self._given
        if handlers is None or not (handlers or call.stub):
            libraries = open_libraries(self._paths, target, [call.name])
            if _find(_symbols(call.name, call.conventions), libraries, in_process=False):
                return call.name
            handlers = {}
        if call.stub:
            return _Dynamic(call, handlers, call.stub, self._compile)
        if call.is_built_in and call.name not in handlers:
            return None
        if fault := _fault(call.name, handlers):
            raise call.place.refuse(*fault)
        return handlers[call.name]

    def _native(self, call: CustomCall, handler: object, target: Target) -> Found:
        if not isinstance(handler, str):
            return Found(call.conventions[0], address_for(call, handler))
        libraries = open_libraries(self._paths, target)
        # A name that has a convention's prefix is a whole symbol already.
        prefixed = (c for c in CONVENTIONS.values() if c.prefix and handler.startswith(c.prefix))
        best = {c.name: handler for c in prefixed} or _symbols(handler, call.conventions)
        for wanted in best, {call.conventions[0]: handler}:
            if found := _find(wanted, libraries, in_process=True):
                return found
        places = " or ".join([*(library.name for library in libraries), "the process"])
        reason = f"the handler '{call.name}' is {handler!r}, which is not in {places}"
        raise call.place.refuse(reason, "give the library that defines it in shared_libs")


def _symbols(name: str, conventions: Collection[str]) -> dict[str, str]:
    return {convention: CONVENTIONS[convention].symbol(name) for convention in conventions}


def _find(
    symbols: Mapping[str, str], libraries: Sequence[Library], in_process: bool
) -> Found | None:
    for convention, symbol in symbols.items():
        found = [library.address(symbol) for library in libraries]
        found += [host.address_in(host.process(), symbol)] if in_process else []
        if address := next(filter(None, found), None):
            return Found(convention, address)
    return None


def _define(declared: Declaration, libraries: Sequence[Library]) -> Found:
    symbols = _symbols(declared.name, declared.conventions)
    if found := _find(symbols, libraries, declared.may_be_libc):
        return found
    if declared.may_be_libc and (address := scipy_routine(declared.name)):
        return Found(declared.conventions[0], address)
    searched = ", ".join(library.name for library in libraries)
    where = f"none of {searched} has {' or '.join(symbols.values())}"
    reason = f"@{declared.name} is declared, but {where if libraries else 'defined nowhere'}"
    raise declared.place.refuse(reason, "define it, or give its library in shared_libs")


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


class _Dynamic:
    """A handler that is looked up at each call. A native one gets a kernel that calls it."""

    def __init__(
        self, call: CustomCall, handlers: Mapping[str, Any], stub: str, compile: Compiler
    ) -> None:
        self._name, self._written = call.name, call.written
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
            return with_tuples(handler, self._written)(*arguments, **keywords)
        if compiled is None or compiled[0] is not handler:
            compiled = self._compiled = handler, self._compile(self._stub, handler)
        return compiled[1](*arguments)
