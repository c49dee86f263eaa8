"""All that a call of one function involves, which the native and the Python path both follow."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from keyword import iskeyword

from xdsl.dialects.builtin import DYNAMIC_INDEX, FunctionType, MemRefType, VectorType
from xdsl.ir import Attribute, Operation

from rt_types.abi.packing.stored import addressing
from rt_types.abi.storage import Storage, Struct, integer
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.compiler.facts import Facts, Variables
from rt_types.dialects.common import reading
from rt_types.dialects.func import (
    argument_attributes,
    argument_names,
    result_attributes,
    signature_of,
)
from rt_types.elements import Element, find_element
from rt_types.layout.algebra.placement import XlaPlacement
from rt_types.layout.xla.values import Layout
from rt_types.lowering.analysis.effects import Root
from rt_types.lowering.analysis.work import Bound
from rt_types.lowering.ir import symbols
from rt_types.runtime.call.vectors import has_array
from rt_types.types import AsyncTokenType, AsyncValueType, KernelContextType
from rt_types.types.layouts import placement_of
from rt_types.types.shaped import AnyMemRefType, element_of
from rt_types.types.tensors import held_in

_ASYNC = AsyncTokenType | AsyncValueType


@dataclass(frozen=True)
class Parameter:
    """An argument that the Python caller gives. The context is not one."""

    name: str
    position: int
    """Among the arguments of the MLIR function."""
    type: Attribute
    """Of an async value, that of its content."""
    element: Element
    is_written: bool
    is_handed: bool = False
    """Whether a Python handler may get it, which can write it only if it is writable."""
    is_async: bool = False
    tensor: Attribute | None = None
    """The type that the user wrote, if that is a tensor."""

    @property
    def who(self) -> str:
        return f"argument '{self.name}'"

    @property
    def shown(self) -> Attribute:
        return self.tensor or self.type

    @cached_property
    def addressing(self) -> Layout | None:
        """That of the Buffers which a tiled or packed memref takes, if it is one at all sizes.

        The native entry knows it by its address, and this keeps it alive.
        """
        if not isinstance(self.type, MemRefType) or (placement := placement_of(self.type)) is None:
            return None
        sizes = self.type.get_shape()
        if isinstance(placement, XlaPlacement) or DYNAMIC_INDEX not in sizes:
            return addressing(placement.layout_for(sizes), self.element.size_bytes)
        return None


@dataclass(frozen=True)
class Result:
    type: Attribute
    element: Element
    viewed: frozenset[Root]
    is_async: bool = False


@dataclass(frozen=True)
class CallPlan:
    name: str
    signature: FunctionType
    shown: FunctionType
    """The signature with the tensors that the user wrote."""
    target: Target
    parameters: tuple[Parameter, ...]
    results: tuple[Result, ...]
    work: Bound
    variables: Variables
    body: str
    """The name of the function that the entry points call."""
    is_hosted: bool = False
    """Whether Python has to stay in touch with the call."""

    @property
    def symbol(self) -> str:
        return symbols.FUNCTION + self.body

    @cached_property
    def keywords(self) -> tuple[str, ...]:
        """The parameters' names in Python. One that needs no change keeps its own."""
        names = [parameter.name for parameter in self.parameters]
        written, chosen = set(names), dict[str, None]()
        for name in names:
            word = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
            while iskeyword(word) or word in chosen or (word != name and word in written):
                word += "_"
            chosen[word] = None
        return tuple(chosen)

    def storage(self, type: Attribute) -> Storage:
        return storage_of(type, self.target)

    @cached_property
    def record(self) -> Struct:
        """The checked arguments, as both paths hand them over: each one's storage, and whether a
        view of it may be written."""
        members: list[tuple[str, Storage]] = []
        for parameter in self.parameters:
            type = self.signature.inputs.data[parameter.position]
            members.append((f"value{parameter.position}", self.storage(type)))
            members.append((f"writable{parameter.position}", integer(8, self.target)))
        return Struct(tuple(members))

    @cached_property
    def result_record(self) -> Struct:
        """Where a hosted call finds its results."""
        outputs = enumerate(self.signature.outputs)
        return Struct(tuple((f"result{i}", self.storage(type)) for i, type in outputs))

    def is_viewed(self, parameter: Parameter) -> bool:
        """Whether a result may view this argument."""
        return any(parameter.position in result.viewed for result in self.results)

    def value_offset_bytes(self, parameter: Parameter) -> int:
        return self.record.offsets_bytes[f"value{parameter.position}"]

    def writable_offset_bytes(self, parameter: Parameter) -> int:
        return self.record.offsets_bytes[f"writable{parameter.position}"]


@dataclass(frozen=True)
class Uncallable:
    """Why Python cannot call a function. Other kernels still can."""

    reason: str
    remedy: str = "call it from a function on memrefs and scalars"


def plan_call(function: Operation, target: Target, facts: Facts) -> CallPlan | Uncallable:
    signature, names = signature_of(function), argument_names(function)
    shown, parameters, results = _as_written(function), [], []
    for i, (name, type) in enumerate(zip(names, signature.inputs, strict=True)):
        if (element := _content_element(type, target)) is not None:
            flags = i in facts.effects.written, i in facts.effects.handed, isinstance(type, _ASYNC)
            if (written := shown.inputs.data[i]) is type:
                parameters.append(Parameter(name, i, _content(type), element, *flags))
            else:
                parameters.append(
                    Parameter(
                        name, i, _content(type), element, False, False, flags[2], _content(written)
                    )
                )
        elif not isinstance(type, KernelContextType):
            return Uncallable(f"there is no Python value for its argument of type {type}")
    for type, viewed in zip(signature.outputs, facts.effects.viewed, strict=True):
        if (element := _content_element(type, target)) is None:
            return Uncallable(f"there is no Python value for its result of type {type}")
        results.append(Result(_content(type), element, viewed, isinstance(type, _ASYNC)))
    name = reading.text(function, "sym_name")
    return CallPlan(
        name,
        signature,
        shown,
        target,
        tuple(parameters),
        tuple(results),
        facts.work,
        facts.variables,
        name,
        facts.is_hosted
        or any(isinstance(t, _ASYNC) for t in (*signature.inputs, *signature.outputs)),
    )


def _as_written(function: Operation) -> FunctionType:
    signature = signature_of(function)
    sides = (signature.inputs, argument_attributes), (signature.outputs, result_attributes)
    return FunctionType.from_lists(
        *(
            [
                _tensor_in(t) if symbols.WAS_TENSOR in marks(function, i) else t
                for i, t in enumerate(types)
            ]
            for types, marks in sides
        )
    )


def _tensor_in(type: Attribute) -> Attribute:
    if isinstance(type, AsyncValueType):
        return AsyncValueType(_tensor_in(type.value_type))  # type: ignore[arg-type]
    return held_in(type) if isinstance(type, AnyMemRefType) else type


def _content(type: Attribute) -> Attribute:
    return type.value_type if isinstance(type, AsyncValueType) else type


def _content_element(type: Attribute, target: Target) -> Element | None:
    """A token has no content, and counts as the truth that its task has ended."""
    return (
        find_element("i1")
        if isinstance(type, AsyncTokenType)
        else element_for(_content(type), target)
    )


def element_for(type: Attribute, target: Target) -> Element | None:
    """The element type of the Python values of `type`, if it has any."""
    if isinstance(type, AnyMemRefType):
        element = element_of(type.element_type, target.index_bits)
        return element if element and element.dtypes else None
    if isinstance(type, VectorType):
        element = element_of(type.element_type, target.index_bits)
        return element if element and has_array(element) else None
    if type.name == "llvm.ptr":
        return find_element(f"ui{8 * target.pointer_bytes}")
    return element_of(type, target.index_bits)
