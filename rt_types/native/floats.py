"""Conversions between f64 and any narrower binary float, given its mantissa bits and its bias.

A code is the exponent and mantissa fields, without the sign. Callers handle NaN and overflow.
"""

from rt_types.native import dsl
from rt_types.native.dsl import u64

TO_NEAREST_EVEN, TOWARD_ZERO, AWAY_FROM_ZERO, TO_NEAREST_AWAY = range(4)
_MANTISSA_BITS, _BIAS = 52, 1023


@dsl.macro
def _power_of_two(exponent: int) -> float:
    return dsl.bitcast(float, exponent + _BIAS << _MANTISSA_BITS)


@dsl.inline
def decode_float(code: int, mantissa_bits: int, bias: int) -> float:
    binade = max(code >> mantissa_bits, 1)  # Subnormals share the first binade's scale.
    steps = code - (binade - 1 << mantissa_bits)
    return float(steps) * _power_of_two(binade - bias - mantissa_bits)


@dsl.inline
def encode_float(magnitude: float, mantissa_bits: int, bias: int, rounding: int) -> int:
    """The code of a magnitude below 2^200. It has no branches, so that loops over it vectorise."""
    binade = max(int(dsl.bitcast(u64, magnitude) >> _MANTISSA_BITS) - _BIAS + bias, 1)
    exact = magnitude * _power_of_two(bias - binade + mantissa_bits)
    steps = int(exact)
    rest = exact - float(steps)
    to_even = dsl.select(steps & 1 == 1, rest >= 0.5, rest > 0.5)
    rounds_up = (
        (rounding == TO_NEAREST_EVEN) & to_even
        | (rounding == AWAY_FROM_ZERO) & (rest > 0.0)
        | (rounding == TO_NEAREST_AWAY) & (rest >= 0.5)
    )
    return (binade - 1 << mantissa_bits) + steps + rounds_up
