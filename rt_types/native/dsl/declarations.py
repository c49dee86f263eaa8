"""How native code declares functions, globals and its configuration."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar, cast

from rt_types.abi.targets import Target
from rt_types.native.ir_text import has_fma

Function = Callable[..., Any]
_Function = TypeVar("_Function", bound=Function)


class Config(NamedTuple):
    """What code is translated for."""

    target: Target
    features: frozenset[str] = frozenset()
    """Those of the CPU, by LLVM's names."""
    is_standalone: bool = False
    """Whether the code goes into a built library, where there is no Python."""
    is_shared: bool = False
    """Whether a call's context may be shared with tasks or with Python handlers."""
    checks_stack: bool = True
    """Whether a recursion fails before it overflows the stack."""

    @property
    def has_fma(self) -> bool:
        return has_fma(self.target.architecture, self.features)


config = cast(Config, object())
"""In native code, the `Config` of the present translation, which is a compile-time value."""
NULL: Any = object()


class Vector(Protocol):
    """The operators work lane by lane, and a number stands for all lanes. A comparison gives a mask."""

    @property
    def lanes(self) -> int: ...
    def __getitem__(self, lane: int, /) -> Any: ...
    def __add__(self, other: Self | float, /) -> Self: ...
    def __sub__(self, other: Self | float, /) -> Self: ...
    def __mul__(self, other: Self | float, /) -> Self: ...
    def __and__(self, other: Self | int, /) -> Self: ...
    def __or__(self, other: Self | int, /) -> Self: ...
    def __xor__(self, other: Self | int, /) -> Self: ...
    def __lshift__(self, other: Self | int, /) -> Self: ...
    def __rshift__(self, other: Self | int, /) -> Self: ...
    def __lt__(self, other: Self | float, /) -> Self: ...
    def __gt__(self, other: Self | float, /) -> Self: ...


class Globals:
    """Each annotation of a subclass is a global variable, which starts as zeros.

    A struct may have a static method `initial_bytes(target)`, which gives its first bytes instead.
    """

    prefix: ClassVar[str]
    is_external: ClassVar[bool]

    def __init_subclass__(cls, prefix: str = "rt.", is_external: bool = False) -> None:
        """A variable's symbol is `prefix` and its name. An external one is defined elsewhere."""
        cls.prefix, cls.is_external = prefix, is_external


def _marking(**marks: object) -> Callable[[_Function], _Function]:
    def mark(function: _Function) -> _Function:
        vars(function).update(marks)
        return function

    return mark


def attributes(names: str) -> Callable[[_Function], _Function]:
    """Give a function these LLVM attributes, in place of its module's `__attributes__`."""
    return _marking(attributes=names)


def symbol(name: str) -> Callable[[_Function], _Function]:
    """Give a function this symbol, in place of its module's `__prefix__` and its name."""
    return _marking(symbol=name)


def inline(function: _Function) -> _Function:
    return attributes("alwaysinline")(function)


def noinline(function: _Function) -> _Function:
    return attributes("noinline")(function)


def cold(function: _Function) -> _Function:
    return attributes("cold noinline optsize")(function)


def extern(function: _Function) -> _Function:
    """Declare a function that is defined elsewhere. Its name is its symbol."""
    return _marking(kind="extern")(function)


def weak(function: _Function) -> _Function:
    """Declare an external function that may be missing, which `is_linked` tells."""
    return _marking(kind="extern", is_weak=True)(function)


def macro(function: _Function) -> _Function:
    """Expand a function in its caller. It takes and returns compile-time values and any vectors."""
    return _marking(kind="macro")(function)


def comptime(function: _Function) -> _Function:
    """Have Python run a function during the translation."""
    return _marking(kind="comptime")(function)


def kind_of(function: Function) -> str:
    return str(vars(function).get("kind", "native"))


def symbol_of(function: Function) -> str:
    prefix = "" if kind_of(function) == "extern" else function.__globals__.get("__prefix__", "rt.")
    return str(vars(function).get("symbol", prefix + function.__name__))


def attributes_of(function: Function) -> list[str]:
    default = (
        "" if kind_of(function) == "extern" else function.__globals__.get("__attributes__", "")
    )
    return str(vars(function).get("attributes", default)).split()
