"""The error function and its complement."""

from rt_types.native.dsl import llvm, macro, select
from rt_types.native.math.arithmetic import at_most, by_width, mul_add, polynomial
from rt_types.native.math.coefficients import ERF, ERFC, ERFC_ROOT
from rt_types.native.math.double_words import (
    divide,
    fast_two_sum,
    multiply,
    rounded,
    two_product,
    two_sum,
)
from rt_types.native.math.exponentials import precise_exp, scale


@macro
def erf(x: float) -> float:
    """Past 9/8 a polynomial gives the fourth root of `erfc`, at less cost than an exponential."""
    a = at_most(abs(x), by_width(x, 4, 6))
    near = mul_add(a, polynomial(a * a, ERF), a)
    root = polynomial(a - 1.125, ERFC_ROOT)
    far = mul_add(-(root * root), root * root, 1)
    return llvm("copysign", select(a < 1.125, near, far), x)


@macro
def erfc(x: float) -> float:
    """`(1 + 2 x) exp(x**2) erfc(x)` stays near 1, and is smooth in `x / (x + 4)` up to infinity."""
    a = at_most(abs(x), by_width(x, 10.25, 27.5))
    u = a / (a + 4)
    factor = divide(fast_two_sum(1, u * polynomial(u - 0.5, ERFC)), two_sum(1, 2 * a))
    gaussian, exponent = precise_exp(two_product(a, -a))
    y = scale(rounded(multiply(fast_two_sum(*gaussian), factor)), exponent)
    return select(x < 0, 2 - y, y)
