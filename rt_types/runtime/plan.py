"""All that a call of one function involves, which the native and the Python path both follow."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute, Operation

from rt_types.abi.storage import Storage, Struct, integer
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.dialects import reading
from rt_types.dialects.func import argument_names, signature_of
from rt_types.elements import Element, find_element
from rt_types.lowering import symbols
from rt_types.lowering.analysis.effects import Effects, Root
from rt_types.lowering.analysis.work import Bound
from rt_types.types import KernelContextType
from rt_types.types.shaped import AnyMemRefType, element_of


@dataclass(frozen=True)
class Parameter:
    """An argument that the Python caller gives. The context is not one."""

    name: str
    position: int
    """Among the arguments of the MLIR function."""
    type: Attribute
    element: Element
    is_written: bool

    @property
    def who(self) -> str:
        return f"argument '{self.name}'"


@dataclass(frozen=True)
class Result:
    type: Attribute
    element: Element
    viewed: frozenset[Root]


@dataclass(frozen=True)
class CallPlan:
    name: str
    signature: FunctionType
    target: Target
    parameters: tuple[Parameter, ...]
    results: tuple[Result, ...]
    work: Bound
    mutable_globals: Mapping[str, tuple[str, int]]
    """For each, its symbol and its size in bytes."""

    @property
    def symbol(self) -> str:
        return symbols.FUNCTION + self.name

    def storage(self, type: Attribute) -> Storage:
        return storage_of(type, self.target)

    @cached_property
    def record(self) -> Struct:
        """The checked arguments, as both paths hand them over: each one's storage, and whether a
        view of it may be written."""
        members: list[tuple[str, Storage]] = []
        for parameter in self.parameters:
            members.append((f"value{parameter.position}", self.storage(parameter.type)))
            members.append((f"writable{parameter.position}", integer(8, self.target)))
        return Struct(tuple(members))

    def value_offset_bytes(self, parameter: Parameter) -> int:
        return self.record.offsets_bytes[f"value{parameter.position}"]

    def writable_offset_bytes(self, parameter: Parameter) -> int:
        return self.record.offsets_bytes[f"writable{parameter.position}"]


class Uncallable(Exception):
    """Python has no value for a type in the signature. Other kernels can still call the function."""


def plan_call(
    function: Operation,
    target: Target,
    effects: Effects,
    work: Bound,
    mutable_globals: Mapping[str, tuple[str, int]],
) -> CallPlan:
    signature, names = signature_of(function), argument_names(function)
    parameters = tuple(
        Parameter(name, i, type, _element(type, target), i in effects.written)
        for i, (name, type) in enumerate(zip(names, signature.inputs, strict=True))
        if not isinstance(type, KernelContextType)
    )
    results = tuple(
        Result(type, _element(type, target), viewed)
        for type, viewed in zip(signature.outputs, effects.viewed, strict=True)
    )
    name = reading.text(function, "sym_name")
    return CallPlan(name, signature, target, parameters, results, work, mutable_globals)


def _element(type: Attribute, target: Target) -> Element:
    if isinstance(type, AnyMemRefType):
        element = element_of(type.element_type, target.index_bits)
        if element is None or not element.dtypes:
            raise Uncallable(f"NumPy has no dtype for the elements of {type}")
    elif type.name == "llvm.ptr":
        element = find_element(f"ui{8 * target.pointer_bytes}")
    else:
        element = element_of(type, target.index_bits)
    if element is None:
        raise Uncallable(f"Python has no value for {type}")
    return element
