"""Logarithms. With `x = 2**k (1 + f)` and `s = f / (2 + f)`, `log(x) = k ln 2 + 2 atanh(s)`.

`1 + f` is in [3/4, 3/2), where f is exact for `log1p` too.
"""

from collections.abc import Callable
from math import inf, nan

from rt_types.native.dsl import lane_bits, llvm, macro, rarely, select
from rt_types.native.math.arithmetic import (
    Table,
    bits_of,
    exponent_bias,
    fraction_bits,
    from_bits,
    is_false,
    like,
    mul_add,
    polynomial,
    row,
    shifter,
)
from rt_types.native.math.coefficients import (
    ATANH,
    ATANH_TAIL,
    LN_2,
    LOG2_E,
    LOG10_2,
    LOG10_E,
    THIRD,
)
from rt_types.native.math.double_words import (
    DoubleWord,
    add,
    divide,
    fast_two_sum,
    multiply,
    rounded,
)


@macro
def _exponent(x: float) -> tuple[float, int]:
    """k of a normal number, as a float and as an addend to an exponent field."""
    field = bits_of(x) - bits_of(like(x, 0.75)) >> fraction_bits(x)
    zero = like(x, shifter(x) + 2 * (exponent_bias(x) + 1))  # Its lowest set bit is the sign of k.
    return from_bits(x, field ^ bits_of(zero)) - zero, field << fraction_bits(x)


@macro
def _reduce_normal(x: float) -> tuple[float, float]:
    k, addend = _exponent(x)
    return k, from_bits(x, bits_of(x) - addend) - 1


@macro
def _reduce(x: float) -> tuple[float, float]:
    """k and f."""
    is_subnormal = x < 2.0 ** (1 - exponent_bias(x))
    k, f = _reduce_normal(select(is_subnormal, x * 2.0**64, x))
    return select(is_subnormal, k - 64, k), f


@macro
def _is_unusual(x: float) -> bool:
    return is_false((x >= 2.0 ** (1 - exponent_bias(x))) & (x < inf))


@macro
def _with_special_values(x: float, logarithm: float) -> float:
    special = select(x == 0, -inf, select(x < 0, nan, x + x))
    return select((x > 0) & (x < inf), logarithm, special)


@macro
def _logarithm(x: float, of_reduced: Callable[[float, float], float]) -> float:
    return (
        _with_special_values(x, of_reduced(*_reduce(x)))
        if rarely(_is_unusual(x))
        else of_reduced(*_reduce_normal(x))
    )


@macro
def _tail(f: float) -> tuple[float, float]:
    """The factors of `log(1 + f) - f`, since `2 s = f - s f`."""
    s = f / (2 + f)
    return s, mul_add(s * s, polynomial(s * s, ATANH), -f)


@macro
def _natural(k: float, f: float) -> float:
    high, low = row(f, LN_2)
    return mul_add(k, high, f) + mul_add(*_tail(f), k * low)


@macro
def _converted(of_power: DoubleWord, f: float, factor: Table) -> float:
    """`of_power + factor log(1 + f)`. It is precise enough that a whole result is exact."""
    s, rest = _tail(f)
    high, low = row(f, factor)
    return rounded(add(of_power, multiply((f, s * rest), (high, low))))


@macro
def _binary(k: float, f: float) -> float:
    return _converted((k, -0.0), f, LOG2_E)


@macro
def _decimal(k: float, f: float) -> float:
    high, low = row(f, LOG10_2)
    return _converted((k * high, k * low), f, LOG10_E)


@macro
def log(x: float) -> float:
    return _logarithm(x, _natural)


@macro
def log2(x: float) -> float:
    return _logarithm(x, _binary)


@macro
def log10(x: float) -> float:
    return _logarithm(x, _decimal)


@macro
def log1p(x: float) -> float:
    """k comes from the rounded `1 + x`, and `f = x 2**-k - (1 - 2**-k)` from `x` itself."""
    k, addend = _exponent(1 + x)
    scaled, four = [from_bits(x, bits_of(term) - addend) for term in (x, like(x, 4))]
    f = scaled + mul_add(four, 0.25, -1)  # 2**-k itself may have no exponent field.
    y = llvm("copysign", _natural(k, f), x)
    return _with_special_values(1 + x, y) if rarely(_is_unusual(1 + x)) else y


@macro
def precise_log(x: float) -> DoubleWord:
    """It has ten more bits than an f64."""
    assert lane_bits(x) == 64
    k, f = _reduce(x)
    s = divide((f, -0.0), fast_two_sum(2, f))
    z = multiply(s, s)
    (third, third_low), (high, low) = row(x, THIRD), row(x, LN_2)
    series = add((third, third_low), (rounded(z) * polynomial(z[0], ATANH_TAIL), -0.0))
    atanh = add(s, multiply(multiply(s, z), series))
    head, tail = add((k * high, k * low), (2 * atanh[0], 2 * atanh[1]))
    return _with_special_values(x, head), tail
