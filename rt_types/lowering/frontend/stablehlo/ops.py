"""One of jaxlib's ops as a rule sees it, and the types that stand for StableHLO's."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

from jaxlib.mlir import ir
from xdsl.dialects.builtin import (
    ArrayAttr,
    ComplexType,
    IntegerType,
    LocationAttr,
    Signedness,
    TensorType,
    TupleType,
    i1,
)
from xdsl.ir import Attribute, SSAValue

from rt_types.dialects.common.places import position_of
from rt_types.errors import CompileError, cannot_compile
from rt_types.lowering.ir.rules import signless
from rt_types.types.parser import parse_type

_BOUNDS = re.compile(r", #stablehlo\.bounds<[^>]*>")


@lru_cache(maxsize=1024)
def _parsed(text: str) -> Attribute:
    if "!quant." in text:
        raise ValueError(f"{text} is a quantized type")
    if "tensor<*" in text:
        raise ValueError(f"{text} has no rank")
    return parse_type(_BOUNDS.sub("", text).replace("!stablehlo.token", "tensor<0xi1>"))


def type_of(type: ir.Type) -> Attribute:
    """The type in a signature. A token is an empty array, as it is in JAX."""
    return _parsed(str(type))


@lru_cache(maxsize=1024)
def inner_type(type: Attribute) -> Attribute:
    """The type inside a function, where integers are signless and a tensor of rank 0 is a scalar."""
    if isinstance(type, TupleType):
        return tuple_type(map(inner_type, type.types))
    if not isinstance(type, TensorType):
        return signless(type)
    element = signless(type.element_type)
    return TensorType(element, type.get_shape()) if type.get_num_dims() else element


def tuple_type(members: Iterable[Any]) -> TupleType:
    return TupleType(ArrayAttr(members))


def element_of(type: Attribute) -> Attribute:
    return type.element_type if isinstance(type, TensorType) else type


def part_of(type: Attribute) -> Attribute:
    """The type of a number's real part."""
    return type.element_type if isinstance(type, ComplexType) else type


def is_unsigned(type: Attribute) -> bool:
    """A boolean counts as unsigned."""
    return type == i1 or (
        isinstance(type, IntegerType) and type.signedness.data == Signedness.UNSIGNED
    )


@dataclass(frozen=True, slots=True)
class Op:
    name: str
    original: ir.Operation
    operands: Sequence[SSAValue]
    """They have their inner types."""
    location: LocationAttr

    @property
    def result_types(self) -> list[Attribute]:
        return [type_of(result.type) for result in self.original.results]

    def result_shape(self, result: int = 0) -> tuple[int, ...]:
        return cast(TensorType, type_of(self.original.results[result].type)).get_shape()

    @property
    def blocks(self) -> list[ir.Block]:
        return [region.blocks[0] for region in self.original.regions]

    def element(self, operand: int) -> Attribute:
        """The element type of an operand, with its signedness."""
        return element_of(type_of(self.original.operands[operand].type))

    def result_element(self, result: int = 0) -> Attribute:
        return element_of(type_of(self.original.results[result].type))

    @property
    def attributes(self) -> list[ir.NamedAttribute]:
        return [self.original.attributes[n] for n in range(len(self.original.attributes))]

    def attribute(self, name: str) -> Any:
        attributes = self.original.attributes
        return attributes[name] if name in attributes else None  # noqa: SIM401

    def value(self, name: str) -> Any:
        """That of a number, a boolean or a string."""
        return getattr(self.attribute(name), "value", None)

    def integers(self, name: str, default: Sequence[int] = ()) -> list[int]:
        found = self.attribute(name)
        return list(default if found is None else map(int, found))

    def keyword(self, name: str) -> str:
        """The word in an attribute such as `#stablehlo<fft_type FFT>`."""
        return str(self.attribute(name)).removesuffix(">").rpartition(" ")[2]

    def refuse(self, reason: str, remedy: str) -> CompileError:
        return cannot_compile(position_of(self.location) or "<module>", self.name, reason, remedy)
