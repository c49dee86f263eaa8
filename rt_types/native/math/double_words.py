"""Double-word arithmetic: a number is the unevaluated sum of a float and a much smaller one."""

from typing import TypeAlias

from rt_types.native.dsl import config, macro
from rt_types.native.math.arithmetic import bits_of, by_width, from_bits, like, mul_add

DoubleWord: TypeAlias = tuple[float, float]


@macro
def fast_two_sum(larger: float, smaller: float) -> DoubleWord:
    """Dekker's exact sum."""
    total = larger + smaller
    return total, (larger - total) + smaller


@macro
def two_sum(x: float, y: float) -> DoubleWord:
    """Knuth's exact sum, for operands in either order."""
    total = x + y
    taken = total - x
    return total, (x - (total - taken)) + (y - taken)


@macro
def two_product(x: float, y: float) -> DoubleWord:
    """The product and its rounding error, which without FMA is Dekker's."""
    product = x * y
    if config.has_fma:
        return product, mul_add(x, y, -product)
    (a, b), (c, d) = _halves(x), _halves(like(x, y))
    return product, a * c - product + a * d + b * c + b * d


@macro
def _halves(x: float) -> DoubleWord:
    """A mask cannot overflow, as Veltkamp's splitting can."""
    dropped = by_width(x, 12, 27)
    high = from_bits(x, bits_of(x) >> dropped << dropped)
    return high, x - high


@macro
def residual(x: float, y: float, z: float) -> float:
    """`x - y * z`, rounded once, where the two nearly cancel."""
    if config.has_fma:
        return mul_add(-y, z, x)
    product, error = two_product(y, z)
    return x - product - error


@macro
def add(larger: DoubleWord, smaller: DoubleWord) -> DoubleWord:
    high, low = fast_two_sum(larger[0], smaller[0])
    return high, low + (larger[1] + smaller[1])


@macro
def multiply(x: DoubleWord, y: DoubleWord) -> DoubleWord:
    high, low = two_product(x[0], y[0])
    return high, mul_add(x[1], y[0], mul_add(x[0], y[1], low))


@macro
def divide(x: DoubleWord, y: DoubleWord) -> DoubleWord:
    inverse = 1 / y[0]
    high = x[0] * inverse
    return high, mul_add(-high, y[1], residual(x[0], high, y[0]) + x[1]) * inverse


@macro
def rounded(x: DoubleWord) -> float:
    return x[0] + x[1]
