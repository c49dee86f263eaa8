"""What all the functions are made of: the fields of a float, rounding, and polynomials."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from rt_types.native.dsl import (
    bitcast,
    config,
    lane_bits,
    llvm,
    macro,
    select,
    type_of,
    u32,
    u64,
)

Table: TypeAlias = Mapping[int, Sequence[float]]
"""One of those in `coefficients.py`."""


@macro
def by_width(x: float, single: Any, double: Any) -> Any:
    return single if lane_bits(x) == 32 else double


@macro
def row(x: float, table: Table) -> Sequence[float]:
    return table[lane_bits(x)]


@macro
def like(x: float, number: float) -> float:
    return type_of(x)(number)


@macro
def fraction_bits(x: float) -> int:
    return by_width(x, 23, 52)


@macro
def exponent_bias(x: float) -> int:
    return by_width(x, 127, 1023)


@macro
def bits_of(x: float) -> int:
    return bitcast(type_of(x, by_width(x, u32, u64)), x)


@macro
def from_bits(x: float, bits: int) -> float:
    """A float of the type of `x`."""
    return bitcast(type_of(x), bits)


@macro
def sign_bit(x: float) -> int:
    return bits_of(x) & 1 << lane_bits(x) - 1


@macro
def flip_sign(x: float, sign: int) -> float:
    return from_bits(x, bits_of(x) ^ sign)


@macro
def is_false(mask: bool) -> bool:
    return mask ^ True


@macro
def at_most(x: float, limit: float) -> float:
    """Unlike `min`, it keeps a NaN."""
    return select(x > limit, limit, x)


@macro
def at_least(x: float, limit: float) -> float:
    return select(x < limit, limit, x)


@macro
def mul_add(x: float, y: float, z: float) -> float:
    """`x * y + z`, fused where the CPU can."""
    return llvm("fma", x, y, z) if config.has_fma else x * y + z


@macro
def shifter(x: float) -> float:
    """Its last place is 1. So adding it rounds a number to an integer, and puts that in the low bits."""
    return 1.5 * 2 ** fraction_bits(x)


@macro
def round_product(x: float, factor: float, bias: int = 0) -> tuple[float, int]:
    """The integer nearest to `x * factor`, and a word whose low bits are that plus `bias`."""
    shifted = mul_add(x, factor, shifter(x) + bias)
    return shifted - (shifter(x) + bias), bits_of(shifted)


@macro
def polynomial(x: float, table: Table) -> float:
    """Horner's rule. A long one takes its higher terms in pairs, which halves the latency."""
    coefficients = row(x, table)
    if len(coefficients) < 8:
        return _horner(x, coefficients)
    pairs = [_horner(x, coefficients[i : i + 2]) for i in range(2, len(coefficients), 2)]
    return _horner(x, [*coefficients[:2], _horner(x * x, pairs)])


@macro
def _horner(x: float, coefficients: Sequence[float]) -> float:
    total = like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = mul_add(total, x, coefficient)
    return total
