"""Exponentials. Cody and Waite's reduction gives `x = n ln 2 + r`, so that `exp(x) = 2**n exp(r)`."""

import math

from rt_types.native.dsl import llvm, macro, select
from rt_types.native.math.arithmetic import (
    at_least,
    at_most,
    exponent_bias,
    fraction_bits,
    from_bits,
    like,
    mul_add,
    polynomial,
    round_product,
    row,
)
from rt_types.native.math.coefficients import COTH, EXP, LN_2
from rt_types.native.math.double_words import DoubleWord, fast_two_sum, rounded

_LN_2 = math.log(2)


@macro
def saturated(x: float) -> float:
    """Past these limits, both `exp` and `exp2` are zero or infinite."""
    limit = 1.25 * exponent_bias(x)
    return at_most(at_least(x, -limit), limit)


@macro
def _exponent(x: float, factor: float) -> tuple[float, int]:
    """n, as a float and in the form that `scale` takes."""
    return round_product(x, factor, 2 * exponent_bias(x))


@macro
def scale(x: float, exponent: int) -> float:
    """`x * 2**n`, given n plus twice the bias. Two factors reach subnormals and infinity."""
    half = exponent >> 1
    first, second = [from_bits(x, n << fraction_bits(x)) for n in (half, exponent - half)]
    return x * first * second


@macro
def _reduced_exp(r: float) -> float:
    return mul_add(mul_add(polynomial(r, EXP), r, 1), r, 1)


@macro
def exp(x: float) -> float:
    x, (high, low) = saturated(x), row(x, LN_2)
    n, exponent = _exponent(x, 1 / _LN_2)
    return scale(_reduced_exp(mul_add(n, -low, mul_add(n, -high, x))), exponent)


@macro
def exp2(x: float) -> float:
    x = saturated(x)
    n, exponent = _exponent(x, 1)
    return scale(_reduced_exp((x - n) * _LN_2), exponent)


@macro
def precise_exp(x: DoubleWord) -> tuple[DoubleWord, int]:
    """`exp(r)`, and the exponent to `scale` it by. `x` must be saturated."""
    high, low = row(x[0], LN_2)
    n, exponent = _exponent(x[0], 1 / _LN_2)
    r, tail = fast_two_sum(mul_add(n, -high, x[0]), mul_add(n, -low, x[1]))
    linear, error = fast_two_sum(1, r)
    rest = mul_add(r * r, polynomial(r, EXP), mul_add(tail, linear, error))
    return (linear, rest), exponent


@macro
def expm1(x: float) -> float:
    """`2**n (exp(r) - 2**-n)`, with `exp(r)` in double words."""
    (high, low), exponent = precise_exp((saturated(at_least(x, -64)), -0.0))
    one = scale(like(x, 1), 4 * exponent_bias(x) - exponent)
    return llvm("copysign", scale(rounded((high - one, low)), exponent), x)


@macro
def tanh(x: float) -> float:
    """With `|x| = n ln 2 + r` and `c = r coth(r)`, `exp(2 |x|)` is `4**n (c + r) / (c - r)`.

    So one division gives `1 - tanh |x|`, or for n = 0, where that would cancel, `|x| - tanh |x|`.
    """
    a = at_most(abs(x), 20)
    n, exponent = round_product(a - 0.34, 1 / _LN_2, (exponent_bias(x) + 1) // 2)
    twice_power = from_bits(x, exponent << fraction_bits(x) + 1)  # 2 * 4**n
    r = mul_add(n, -_LN_2, a)
    excess = r * r * polynomial(r * r, COTH)  # c - 1
    difference = (1 - r) + excess
    denominator = mul_add(twice_power, mul_add(difference, 0.5, r), difference)
    half_deficit = select(n == 0, r * excess, difference) / denominator
    return llvm("copysign", mul_add(half_deficit, -2, select(n == 0, a, 1)), x)
