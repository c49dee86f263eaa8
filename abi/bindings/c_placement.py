"""The position of an element in a tiled or packed memref: as text, and as C functions."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType

from rt_types.abi.non_strided import NonStrided
from rt_types.layout.algebra.tiling import Number

_LONGEST_EXPRESSION = 60
"""A longer one gets a name. Each tile uses a coordinate twice, which would double the text."""


@dataclass(frozen=True, slots=True)
class _Expression:
    """An `int64_t` that is not negative, so that C's `/` and `%` are Python's."""

    text: str
    named: dict[str, str]
    """The temporaries of the function, by their text."""
    is_sum: bool = False

    def _then(self, operator: str, other: _Expression | int) -> _Expression:
        left, right = self.text, other if isinstance(other, int) else other.text
        if operator != "+":
            left = f"({left})" if self.is_sum else left
            right = f"({right})" if " " in str(right) else right
        text = f"{left} {operator} {right}"
        if len(text) > _LONGEST_EXPRESSION:
            return _Expression(self.named.setdefault(text, f"t{len(self.named)}"), self.named)
        return _Expression(text, self.named, operator == "+")

    def __add__(self, other: _Expression | int) -> _Expression:
        return self if other == 0 else self._then("+", other)

    def __mul__(self, other: _Expression | int) -> _Expression | int:
        return 0 if other == 0 else self if other == 1 else self._then("*", other)

    def __floordiv__(self, other: _Expression | int) -> _Expression:
        return self if other == 1 else self._then("/", other)

    def __mod__(self, other: _Expression | int) -> _Expression | int:
        return 0 if other == 1 else self._then("%", other)

    __radd__ = __add__
    __rmul__ = __mul__


def placement_functions(stem: str, memref: NonStrided, index_bits: int) -> list[str]:
    """`STEM_position(sizes, i0, ...)` and `STEM_storage_bytes(sizes)`."""
    index = [f"i{axis}" for axis in range(memref.type.get_num_dims())]
    define = partial(_function, memref, index_bits)
    return [
        define(f"{stem}_position", index, memref.placement.position),
        define(f"{stem}_storage_bytes", [], lambda sizes, _: memref.storage_bytes(sizes)),
    ]


class Formula(NamedTuple):
    """Arithmetic in C's syntax, on numbers that are not negative."""

    temporaries: list[tuple[str, str]]
    """The name and the text of each, in order."""
    value: str


def expand(
    type: MemRefType,
    formula: Callable[[list[Number], list[Number]], Number],
    index: Sequence[str] = (),
    size: str = "sizes[{}]",
) -> Formula:
    """`formula` of the sizes and of an index, as text. Static sizes are numbers in it."""
    named: dict[str, str] = {}
    sizes = [
        _Expression(size.format(k), named) if n == DYNAMIC_INDEX else n
        for k, n in enumerate(type.get_shape())
    ]
    answer = formula(sizes, [_Expression(coordinate, named) for coordinate in index])
    value, temporaries = str(answer) if isinstance(answer, int) else answer.text, []
    used = set(re.findall(r"\w+", value))  # Compilers warn of unused variables.
    for text, temporary in reversed(named.items()):
        if temporary in used:
            temporaries.append((temporary, text))
            used.update(re.findall(r"\w+", text))
    return Formula(temporaries[::-1], value)


def _function(
    memref: NonStrided,
    index_bits: int,
    name: str,
    index: Sequence[str],
    formula: Callable[[list[Number], list[Number]], Number],
) -> str:
    widen = "(int64_t)" if index_bits < 64 else ""
    temporaries, value = expand(memref.type, formula, index, widen + "sizes[{}]")
    lines = [*(f"const int64_t {t} = {text};" for t, text in temporaries), f"return {value};"]
    used = set(re.findall(r"\w+", " ".join(lines)))
    parameters = {"sizes": f"const int{index_bits}_t *"} if memref.type.get_num_dims() else {}
    parameters |= dict.fromkeys(index, "int64_t ")
    lines[:0] = [f"(void){parameter};" for parameter in parameters if parameter not in used]
    listed = ", ".join(c_type + parameter for parameter, c_type in parameters.items()) or "void"
    return "\n  ".join([f"static inline int64_t {name}({listed}) {{", *lines]) + "\n}"
