"""The bytes of each large constant. It needs no xDSL, and so neither does a cache hit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rt_types.abi.packing import arrays
from rt_types.abi.packing.stored import NDArray, aligned_bytes
from rt_types.arguments import shown
from rt_types.compiler.artifact import Bound, Constant, Data, Folded, Span
from rt_types.dialects.syntax.blobs import Blobs
from rt_types.dialects.syntax.text import Text
from rt_types.errors import ArgumentError, ParseError
from rt_types.layout.storage import bytes_of

_COPY_ALIGN_BYTES = 64


class Unpickled(dict[str, NDArray]):
    """Resources as the bytes of arrays that were checked when they were first bound."""


def names_of(resources: Mapping[str, object] | None) -> tuple[str, ...]:
    if resources is None:
        return ()
    if not isinstance(resources, Mapping) or not all(isinstance(n, str) for n in resources):
        raise ArgumentError(
            f"resources maps names to arrays, and {shown(resources)} does not\n"
            "note: write resources={'name': array}"
        )
    return tuple(sorted(resources))


class Storage:
    """Each array is flat, has bytes for elements, and keeps its memory alive."""

    def __init__(
        self, blobs: Blobs, resources: Mapping[str, object] | None, compile: Callable[[Text], Any]
    ) -> None:
        """`compile` gives a module for this process, whose functions compute the folded constants."""
        self._blobs, self._compile = blobs, compile
        self._given, self._is_checked = dict(resources or {}), isinstance(resources, Unpickled)
        self._functions: dict[Text, Any] = {}
        self.bound = dict.fromkeys(self._given, np.zeros(0, np.uint8))
        """The storage of each resource. It stays empty if the code does not use it."""

    def of(self, constant: Constant) -> NDArray:
        """It may have any alignment, and must not be written."""
        value = constant.value
        if isinstance(value, Bound):
            found = self._bound(value)
        else:
            found = self._folded(value) if isinstance(value, Folded) else self._bytes(value)
        if len(found) < constant.size_bytes:
            raise ParseError(f"the data of {constant.symbol} is damaged\nnote: compile it again")
        return found[: constant.size_bytes]

    def loaded(self, constants: Sequence[Constant]) -> dict[str, NDArray]:
        """The memory of each symbol, for code in this process."""
        return {constant.symbol: self._loaded(constant) for constant in constants}

    def _loaded(self, constant: Constant) -> NDArray:
        found, value, align_bytes = self.of(constant), constant.value, constant.align_bytes
        if value.is_constant if isinstance(value, Bound) else not constant.is_written:
            if not (excess := arrays.address_of(found) % align_bytes) or not found.size:
                return found
            if isinstance(value, Bound) and not self._is_checked:
                raise ArgumentError(
                    f"resource '{value.name}': expected an address aligned to {align_bytes} bytes, "
                    f"as its global states, got one {excess} past it\n"
                    "note: lower that alignment, or copy it with rt.relayout, which aligns to 64"
                )
        copy = aligned_bytes(len(found), max(align_bytes, _COPY_ALIGN_BYTES), np.empty)
        copy[...] = found
        return copy

    def _bytes(self, data: Data) -> NDArray:
        if not isinstance(data, Span):
            return data
        return np.frombuffer(self._blobs[data.blob][1], np.uint8)[data.start : data.end]

    def _folded(self, value: Folded) -> NDArray:
        if value.text not in self._functions:
            self._functions[value.text] = self._compile(value.text).f
        inputs = (
            self._bytes(x.data).view(x.element.dtypes[0]).reshape(x.shape) for x in value.inputs
        )
        return bytes_of(self._functions[value.text](*inputs))

    def _bound(self, value: Bound) -> NDArray:
        (name, type, _), given = value, self._given[value.name]
        if not self._is_checked:
            who, sizes = f"resource '{name}'", type.fields(0).sizes
            self._given[name] = given = arrays.check_value(given, replace(type, stated=None), who)
            if given.shape != sizes:
                raise ArgumentError(
                    f"{who}: expected the shape {sizes}, got {given.shape}\n"
                    "note: bind an array of that shape, or change the resource's type"
                )
            if mismatch := arrays.layout_mismatch(given, type):
                remedy = (
                    f"rt.relayout(..., '{type.layout}')" if type.layout else "np.ascontiguousarray"
                )
                raise ArgumentError(
                    f"{who} does not have the layout of {type}: {mismatch}\n"
                    f"note: a resource is never copied; copy it first, as with {remedy}"
                )
        self.bound[name] = bytes_of(given)
        return self.bound[name]
