"""Circular functions and their inverse.

Cody and Waite's reduction gives `|x| = n pi/2 + r`, with r in double words. A lane that is too large
for it gets the result of libm.
"""

import math

from rt_types.native.dsl import lane_bits, llvm, macro, rarely, select
from rt_types.native.math.arithmetic import (
    by_width,
    flip_sign,
    like,
    mul_add,
    polynomial,
    round_product,
    row,
    sign_bit,
)
from rt_types.native.math.coefficients import ATAN, COS, COT, HALF_PI, SIN
from rt_types.native.math.double_words import (
    DoubleWord,
    add,
    divide,
    fast_two_sum,
    multiply,
    residual,
    rounded,
    two_product,
)


@macro
def _reduce(x: float, quarter_turns: int = 0) -> tuple[DoubleWord, int]:
    """r, and a word whose low bits are `n + quarter_turns`."""
    first, second, third = row(x, HALF_PI)
    n, quadrant = round_product(abs(x), 2 / math.pi, quarter_turns)
    product, error = two_product(n, -second)
    high, low = fast_two_sum(residual(abs(x), n, first), product)
    return (high, mul_add(n, -third, low + error)), quadrant


@macro
def _or_from_libm(name: str, x: float, y: float) -> float:
    is_huge = abs(x) > by_width(x, 2.0**17, 2.0**26)
    return select(is_huge, llvm(name, x), y) if rarely(is_huge) else y


@macro
def _sine(r: DoubleWord, quadrant: int) -> float:
    high, low = r
    z = high * high
    sine = high + mul_add(high * z, polynomial(z, SIN), low)
    cosine = 1 + mul_add(z, polynomial(z, COS), -high * low)
    y = select(quadrant & 1 == 0, sine, cosine)
    return flip_sign(y, quadrant >> 1 << lane_bits(y) - 1)


@macro
def sin(x: float) -> float:
    return _or_from_libm("sin", x, flip_sign(_sine(*_reduce(x)), sign_bit(x)))


@macro
def cos(x: float) -> float:
    return _or_from_libm("cos", x, _sine(*_reduce(x, 1)))


@macro
def tan(x: float) -> float:
    """With `c = r cot(r)`, it is `r / c`, or `-c / r` for an odd n."""
    reduced, quadrant = _reduce(x)
    r, is_even = fast_two_sum(*reduced), quadrant & 1 == 0
    z = rounded(multiply(r, r))
    c = fast_two_sum(1, z * polynomial(z, COT))
    y = rounded(divide(_choose(is_even, r, c), _choose(is_even, c, r)))
    return _or_from_libm("tan", x, flip_sign(y, sign_bit(x) ^ quadrant << lane_bits(x) - 1))


@macro
def _choose(condition: bool, x: DoubleWord, y: DoubleWord) -> DoubleWord:
    return select(condition, x[0], y[0]), select(condition, x[1], y[1])


@macro
def atan(x: float) -> float:
    return atan2(x, like(x, 1))


@macro
def atan2(y: float, x: float) -> float:
    """The angle is `n pi/2 + atan(t)`, where `|t|` is the shorter side over the longer."""
    height, width = abs(y), abs(x)
    is_steep, is_diagonal = height > width, height == width
    ratio = select(is_steep, -width, height) / select(is_steep, height, width)
    t = flip_sign(select(is_diagonal, 0, ratio), sign_bit(x))  # Two infinities have no ratio.
    from_axis = select(is_steep, 1, select(is_diagonal & (width > 0), 0.5, like(x, 0)))
    n = select(sign_bit(x) == 0, from_axis, 2 - from_axis)
    high, low, _ = row(x, HALF_PI)
    angle = add((n * high, n * low), (t, t * (t * t) * polynomial(t * t, ATAN)))
    return llvm("copysign", rounded(angle), y)
