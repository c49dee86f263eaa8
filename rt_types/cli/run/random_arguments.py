"""Seeded arguments. They are small and positive, and so mostly serve as indices and divisors."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from rt_types.abi.packing.specs import MemRefSpec, TokenSpec, VectorSpec
from rt_types.compiler.plan import Parameter
from rt_types.elements import Element, Kind
from rt_types.errors import ArgumentError
from rt_types.layout.algebra.strided import UNKNOWN

_DEFAULT_SIZE = 8
_INTEGER_END = 100
_SIZE = re.compile(r"(?:%?(.+)=)?((?:[0-9]{1,18}[x,]?)*)")


def make(parameters: Sequence[Parameter], sizes: Sequence[str], seed: int) -> dict[int, Any]:
    """The value at each parameter's position. It does not depend on which others are made."""
    default, given = _DEFAULT_SIZE, {}
    names = [p.name for p in parameters if isinstance(p.type, MemRefSpec)]
    for word in sizes:
        found = _SIZE.fullmatch(word.replace(" ", ""))
        shape = tuple(map(int, re.findall("[0-9]+", found[2]))) if found else ()
        if found and found[1] in names:
            given[found[1]] = shape
        elif found and not found[1] and len(shape) == 1:
            (default,) = shape
        else:
            raise ArgumentError(
                f"--size takes a number, or NAME=SHAPE for one of the random arrays {names}, "
                f"not {word[:80]!r}\nnote: write --size 64, or --size {(*names, 'x')[0]}=3x4"
            )
    shapes = [_shape(p, given.get(p.name), default) for p in parameters]
    end = min([_INTEGER_END, *(size for shape in shapes for size in shape if size > 1)])
    return {
        p.position: _value(p, shape, end, np.random.default_rng([seed, p.position]))
        for p, shape in zip(parameters, shapes, strict=True)
    }


def _shape(parameter: Parameter, given: tuple[int, ...] | None, default: int) -> tuple[int, ...]:
    if not isinstance(type := parameter.type, MemRefSpec):
        return type.sizes if isinstance(type, VectorSpec) else ()
    stated = type.fields(1 if given is None else len(given)).sizes
    if given is None:
        return tuple(default if size is UNKNOWN else size for size in stated)
    if len(given) != len(stated) or any(
        a not in (UNKNOWN, b) for a, b in zip(stated, given, strict=True)
    ):
        raise ArgumentError(
            f"{parameter.who} is a {parameter.shown}, which cannot have the shape {given}\n"
            "note: give --size all of its sizes, the static ones too"
        )
    return given


def _value(
    parameter: Parameter, shape: tuple[int, ...], end: int, random: np.random.Generator
) -> Any:
    type = parameter.type
    if isinstance(type, TokenSpec):
        return None
    if type.is_pointer:
        raise ArgumentError(f"{parameter.who} is a {type}, which cannot be random\nnote: give it")
    try:
        numbers = np.asarray(_numbers(type.element, shape, end, random))
    except (ValueError, MemoryError) as error:
        raise ArgumentError(f"{parameter.who}: {error}\nnote: give a smaller --size") from None
    if type.element.dtypes:
        numbers = numbers.astype(type.element.dtypes[0], copy=False)
        if not type.element.is_integer and type.element.kind is not Kind.BOOL:
            numbers[numbers == 0] = 1  # A narrow float has rounded it to zero.
    return numbers if isinstance(type, MemRefSpec | VectorSpec) else numbers.item()


def _numbers(
    element: Element, shape: tuple[int, ...], end: int, random: np.random.Generator
) -> Any:
    if element.kind is Kind.BOOL:
        return random.integers(0, 2, shape, bool)
    if element.is_integer:
        end = min(end, 1 << element.bits - 1)
        return random.integers(min(1, end - 1), end, shape, np.int8)
    part: Any = np.float32 if element.size_bytes < 8 else np.float64
    real = 1 - random.random(shape, part)
    return real + 1j * random.random(shape) if element.kind is Kind.COMPLEX else real
