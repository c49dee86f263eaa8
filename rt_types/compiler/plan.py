"""The plan of a call from Python, which the native entry point and the slow path both follow."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from keyword import iskeyword
from typing import NamedTuple, TypeAlias

from rt_types.abi.packing.specs import MemRefSpec, Spec, VectorSpec
from rt_types.abi.packing.stored import addressing
from rt_types.abi.packing.tuples import Nesting
from rt_types.abi.storage import Storage, Struct, integer, pointer
from rt_types.abi.targets import Target
from rt_types.elements import Element
from rt_types.layout.algebra.placement import XlaPlacement
from rt_types.layout.algebra.strided import UNKNOWN
from rt_types.layout.xla.values import Layout

Variables: TypeAlias = Mapping[str, tuple[str, int] | None]
"""The globals that are not constant, each with its symbol and size in bytes if we define it."""

Work: TypeAlias = Mapping[tuple[tuple[int, int], ...], float]
"""An upper bound on the ops that a call runs, as a polynomial: the coefficient of each product of
quantities. A quantity is an argument's position and an axis of it, or -1 for a scalar's magnitude."""


@dataclass(frozen=True)
class Parameter:
    """An argument that the Python caller gives. The context is not one."""

    name: str
    position: int
    """Among the arguments of the MLIR function."""
    type: Spec
    """Of an async value, that of its content."""
    is_written: bool
    reaches_handler: bool = False
    """Whether a Python handler may get it, which can write it only if it is writable."""
    is_async: bool = False
    tensor: str | None = None
    """The type that the user wrote, if that is a tensor."""

    @cached_property
    def who(self) -> str:
        return f"argument '{self.name}'"

    @property
    def shown(self) -> str:
        return self.tensor or self.type.text

    @cached_property
    def addressing(self) -> Layout | None:
        """That of the Buffers which a tiled or packed memref takes, if it is one at all sizes.

        The native entry compares its address, and this keeps it alive.
        """
        if not isinstance(type := self.type, MemRefSpec) or not type.placement or not type.stated:
            return None
        sizes = [-1 if size is UNKNOWN else size for size in type.stated.sizes]
        if -1 not in sizes:
            return addressing(type.placement.layout_for(sizes), type.element.size_bytes)
        if isinstance(type.placement, XlaPlacement):
            return addressing(type.placement.layout, type.element.size_bytes)
        return None


@dataclass(frozen=True)
class Result:
    type: Spec
    """Of an async value, that of its content."""
    viewed: frozenset[int | str]
    """What it may view: arguments by their positions, and globals by their names."""
    is_async: bool
    shown: str
    """The type that the user wrote."""

    @property
    def needs_decoder(self) -> bool:
        """Whether CPython and NumPy lack a function that makes its Python value."""
        if isinstance(self.type, MemRefSpec):
            return self.type.placement is not None
        element = self.type.element
        is_native = element.bits <= 64 if element.is_integer else element.bits >= 16
        return isinstance(self.type, VectorSpec) or not is_native


@dataclass(frozen=True)
class CallPlan:
    name: str
    target: Target
    argument_count: int
    """That of the MLIR function. Each argument that is no parameter is the context."""
    parameters: tuple[Parameter, ...]
    results: tuple[Result, ...]
    work: Work | None
    """None if there is no bound."""
    variables: Variables
    symbol: str
    """That of the function which the entry point calls."""
    uses_callbacks: bool = False
    """Whether it has async types, or may reach a task or a Python handler."""
    calls_python: bool = False

    @cached_property
    def keywords(self) -> tuple[str, ...]:
        return _keywords([parameter.name for parameter in self.parameters])

    def storage(self, value: Parameter | Result) -> Storage:
        return pointer(self.target) if value.is_async else value.type.storage

    @cached_property
    def record(self) -> Struct:
        """The checked arguments, as both paths hand them over: each one's storage, and whether a
        view of it may be written."""
        members: list[tuple[str, Storage]] = []
        for parameter in self.parameters:
            members.append((f"value{parameter.position}", self.storage(parameter)))
            members.append((f"writable{parameter.position}", integer(8, self.target)))
        return Struct(tuple(members))

    @cached_property
    def result_record(self) -> Struct:
        """Where a call with callbacks finds its results."""
        return Struct(tuple((f"result{i}", self.storage(r)) for i, r in enumerate(self.results)))

    @cached_property
    def viewed(self) -> frozenset[int | str]:
        """All that any result may view."""
        return frozenset[int | str]().union(*(result.viewed for result in self.results))

    def value_offset_bytes(self, parameter: Parameter) -> int:
        return self.record.offsets_bytes[f"value{parameter.position}"]

    def writable_offset_bytes(self, parameter: Parameter) -> int:
        return self.record.offsets_bytes[f"writable{parameter.position}"]

    def objects(self) -> dict[str, object]:
        """The Python objects that the entry point imports, by their symbols."""
        types = [p.type for p in self.parameters] + [r.type for r in self.results]
        elements = (type.element for type in types if isinstance(type, MemRefSpec))
        layouts = filter(None, (parameter.addressing for parameter in self.parameters))
        found: dict[str, object] = {layout_symbol(layout): layout for layout in layouts}
        for element in elements:
            found |= {dtype_symbol(element, i): dtype for i, dtype in enumerate(element.dtypes)}
        return found


class WrittenValue(NamedTuple):
    name: str
    shown: str
    """Its type."""
    nesting: Nesting
    is_context: bool


@dataclass(frozen=True)
class Written:
    """A signature as it was before its types were converted and its tuples flattened."""

    name: str
    arguments: tuple[WrittenValue, ...]
    results: tuple[WrittenValue, ...]

    @cached_property
    def parameters(self) -> tuple[WrittenValue, ...]:
        return tuple(argument for argument in self.arguments if not argument.is_context)

    @cached_property
    def keywords(self) -> tuple[str, ...]:
        return _keywords([parameter.name for parameter in self.parameters])

    @property
    def has_tuples(self) -> bool:
        return any(value.nesting is not None for value in (*self.arguments, *self.results))


def _keywords(names: list[str]) -> tuple[str, ...]:
    """The parameters' names in Python. One that needs no change keeps its own."""
    written, chosen = set(names), dict[str, None]()
    for name in names:
        word = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
        while iskeyword(word) or word in chosen or (word != name and word in written):
            word += "_"
        chosen[word] = None
    return tuple(chosen)


def dtype_symbol(element: Element, which: int = 0) -> str:
    return f"py.dtype.{element.dtypes[which].name}"


def layout_symbol(layout: Layout) -> str:
    return f"py.layout.{str(layout).encode().hex()}"


@dataclass(frozen=True)
class Uncallable:
    """Why Python cannot call a function. Other kernels still can."""

    reason: str
    remedy: str = "call it from a function on memrefs and scalars"
