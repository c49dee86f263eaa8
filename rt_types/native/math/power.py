"""`x**y` is `exp(y log |x|)`, in enough precision that a result which a float can hold is exact."""

from math import inf, nan

from rt_types.native.dsl import lane_bits, macro, rarely, select, type_of
from rt_types.native.math.arithmetic import (
    at_least,
    at_most,
    flip_sign,
    fraction_bits,
    is_false,
    sign_bit,
)
from rt_types.native.math.double_words import multiply, rounded
from rt_types.native.math.exponentials import exp, precise_exp, saturated, scale
from rt_types.native.math.logarithms import log, precise_log

_HUGE = 2.0**70
"""An exponent that acts as infinity, except that its product with `log(1)` is zero."""


@macro
def powf(x: float, y: float) -> float:
    y = at_most(at_least(y, -_HUGE), _HUGE)
    magnitude = _unsigned_power(abs(x), y)
    result = _with_sign(magnitude, x, y) if rarely(sign_bit(x) != 0) else magnitude
    return select((x == 1) | (y == 0), 1, result)


@macro
def _unsigned_power(x: float, y: float) -> float:
    if lane_bits(x) == 32:
        wide = type_of(x, float)
        return type_of(x)(exp(wide(y) * log(wide(x))))
    high, low = multiply(precise_log(x), (y, 0.0))
    power, exponent = precise_exp((saturated(high), select(saturated(high) == high, low, 0)))
    return scale(rounded(power), exponent)


@macro
def _with_sign(magnitude: float, x: float, y: float) -> float:
    is_whole = _is_whole(abs(y))
    is_odd = is_whole & is_false(_is_whole(abs(y) * 0.5))
    signed = select(is_odd, flip_sign(magnitude, sign_bit(x)), magnitude)
    return select((x < 0) & (x > -inf) & is_false(is_whole), nan, signed)


@macro
def _is_whole(magnitude: float) -> bool:
    limit = 2.0 ** fraction_bits(magnitude)
    return (magnitude >= limit) | (magnitude + limit - limit == magnitude)
