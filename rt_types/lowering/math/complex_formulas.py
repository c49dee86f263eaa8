"""The complex functions, in terms of real ones.

They take the same route as upstream's `convert-complex-to-standard`, and so agree with it at
infinities, NaNs and signed zeros, even where C's Annex G says otherwise. The exception is the sign of
a zero from `tan` and `tanh`, which is C's. No formula branches, so a loop over them can be
vectorised.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, nan

from rt_types.lowering.math.reals import Boolean, Real


@dataclass(frozen=True, slots=True)
class Complex:
    re: Real
    im: Real

    def unless(self, condition: Boolean, re: Real | float, im: Real | float) -> Complex:
        return Complex(self.re.unless(condition, re), self.im.unless(condition, im))

    def equals(self, re: Real | float, im: Real | float) -> Boolean:
        return self.re.equals(re) & self.im.equals(im)

    def like(self, re: float, im: float) -> Complex:
        return Complex(self.re.like(re), self.re.like(im))

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.re - other.re, self.im - other.im)

    def __mul__(self, other: Complex) -> Complex:
        a, b, c, d = self.re, self.im, other.re, other.im
        return Complex(a * c - b * d, b * c + a * d)


def _polar(radius: Real, angle: Real) -> Complex:
    return Complex(radius * angle.math("cos"), radius * angle.math("sin"))


def _angle(z: Complex) -> Real:
    return z.im.math("atan2", z.re)


def _sides(z: Complex) -> tuple[Real, Real, Real]:
    """The longer part, the shorter, and the square of their ratio, which cannot overflow.

    The ratio is NaN where both are zero or both infinite; the shorter is then the modulus.
    """
    width, height = abs(z.re), abs(z.im)
    longer, shorter = width.apply("arith.maximumf", height), width.apply("arith.minimumf", height)
    ratio = shorter / longer
    return longer, shorter, ratio * ratio


def _or_else(value: Real, fallback: Real) -> Real:
    return value.unless(value.is_nan(), fallback)


def _abs(z: Complex) -> Real:
    longer, shorter, square = _sides(z)
    return _or_else(longer * (square + 1).math("sqrt"), shorter)


def _sign(z: Complex) -> Complex:
    modulus = _abs(z)
    return Complex(z.re / modulus, z.im / modulus).unless(z.equals(0, 0), z.re, z.im)


def _direction(z: Complex) -> tuple[Real, Real]:
    """Each part as 1 if it is infinite and else as 0, with its sign."""
    re, im = (x.sign_on(x.like(0).unless(x.is_infinite(), 1)) for x in (z.re, z.im))
    return re, im


def _div(z: Complex, w: Complex) -> Complex:
    """Smith's method, which scales by the longer part of `w`, so that no square can overflow."""
    a, b, c, d = z.re, z.im, w.re, w.im
    is_steep = abs(c).compare("olt", abs(d))
    longer, shorter = c.unless(is_steep, d), d.unless(is_steep, c)
    ratio = shorter / longer
    scale, ar, br = longer + ratio * shorter, a * ratio, b * ratio
    scaled = Complex(a + br, b - ar).unless(is_steep, ar + b, br - a)
    quotient = Complex(scaled.re / scale, scaled.im / scale)

    # Where that is all NaN, a zero or an infinity among the operands may still decide it.
    (p, q), (r, s), pole = _direction(z), _direction(w), c.sign_on(inf)
    over_infinity = a.is_finite() & b.is_finite() & (c.is_infinite() | d.is_infinite())
    of_infinity = (a.is_infinite() | b.is_infinite()) & c.is_finite() & d.is_finite()
    over_zero = w.equals(0, 0) & ~(a.is_nan() & b.is_nan())
    limit = (
        quotient.unless(over_infinity, (a * r + b * s) * 0, (b * r - a * s) * 0)
        .unless(of_infinity, (p * c + q * d) * inf, (q * c - p * d) * inf)
        .unless(over_zero, pole * a, pole * b)
    )
    return quotient.unless(quotient.re.is_nan() & quotient.im.is_nan(), limit.re, limit.im)


def _sqrt(z: Complex) -> Complex:
    longer, shorter, square = _sides(z)
    radius = _or_else(longer.math("sqrt") * (square + 1).math("powf", 0.25), shorter)
    half = _angle(z) * 0.5
    sine, is_far_left, is_tall = half.math("sin"), z.re.equals(-inf), z.im.is_infinite()
    re = (radius * half.math("cos")).unless(is_far_left & z.im.is_finite(), 0)
    im = (radius * sine).unless(sine.equals(0), 0).unless(radius.is_nan(), nan)
    return Complex(
        re.unless(is_tall | z.re.equals(inf), inf),
        im.unless(is_tall | is_far_left, z.im.sign_on(inf)),
    ).unless(radius.equals(0), 0, 0)


def _rsqrt(z: Complex) -> Complex:
    longer, shorter, square = _sides(z)
    radius = longer.math("rsqrt") * (square + 1).math("rsqrt").math("sqrt")
    root = _polar(_or_else(radius, shorter.math("rsqrt")), _angle(z) * -0.5)
    vanishes = z.re.is_infinite() | (z.im.is_infinite() & z.re.is_nan())
    root = root.unless(vanishes, z.re.sign_on(0), -z.im.sign_on(0))
    return root.unless(z.equals(0, 0), inf, nan)


def _exp(z: Complex) -> Complex:
    """Where `exp(re)` overflows, its product with a sine may not, so it is applied in halves."""
    radius, half = z.re.math("exp"), (z.re * 0.5).math("exp")
    overflows = radius.equals(inf)
    re, im = (
        (radius * factor).unless(overflows, half * factor * half)
        for factor in (z.im.math("cos"), z.im.math("sin"))
    )
    return Complex(re, im.unless(z.im.equals(0), 0))


def _expm1(z: Complex) -> Complex:
    """`cos(x) - 1` is `-2 sin(x / 2)**2`, which keeps its precision near zero."""
    growth, sine = z.re.math("expm1"), (z.im * 0.5).math("sin")
    re = growth * z.im.math("cos") + (sine.like(0) - sine * sine * 2)
    return Complex(re, ((growth + 1) * z.im.math("sin")).unless(z.im.equals(0), 0))


def _log(z: Complex) -> Complex:
    return Complex(_abs(z).math("log"), _angle(z))


def _log1p(z: Complex) -> Complex:
    shifted = Complex(z.re + 1, z.im)
    longer, shorter, square = _sides(shifted)
    excess = (longer - 1).unless(shifted.re.compare("ogt", abs(z.im)), z.re)
    re = square.math("log1p") * 0.5 + excess.math("log1p")
    return Complex(_or_else(re, shorter), _angle(shifted))


def _half_exponentials(x: Real) -> tuple[Real, Real]:
    """Their sum is `cosh(x)`, and their difference `sinh(x)`."""
    growth = x.math("exp")
    return growth * 0.5, x.like(0.5) / growth


def _sin(z: Complex) -> Complex:
    up, down = _half_exponentials(z.im)
    return Complex((up + down) * z.re.math("sin"), (up - down) * z.re.math("cos"))


def _cos(z: Complex) -> Complex:
    up, down = _half_exponentials(z.im)
    return Complex((up + down) * z.re.math("cos"), (down - up) * z.re.math("sin"))


def _tanh(z: Complex) -> Complex:
    """`(sinh(2 re) + i sin(2 im)) / (cosh(2 re) + cos(2 im))`, free of cancellation near zero."""
    twice, cosine = z.re + z.re, z.im.math("cos")
    up, down = twice.math("expm1"), (-twice).math("expm1")
    total, wave = up + down, cosine * z.im.math("sin") * 4
    scale, is_far, is_lost = total + cosine * cosine * 4, z.re.is_infinite(), wave.is_nan()
    re = ((up - down) / scale).unless(total.equals(inf), z.re.sign_on(1))
    im = (wave / scale).unless(z.im.equals(0) | (is_far & is_lost), z.im.sign_on(0))
    return Complex(re.unless(is_lost & ~is_far, nan), im)


def _tan(z: Complex) -> Complex:
    turned = _tanh(Complex(-z.im, z.re))
    return Complex(turned.im, -turned.re)


def _pow(z: Complex, w: Complex) -> Complex:
    modulus, angle, c, d = _abs(z), _angle(z), w.re, w.im
    radius = modulus.math("powf", c) * (-d * angle).math("exp")
    is_real = d.equals(0)
    of_infinity = z.equals(inf, 0) & is_real
    return (
        _polar(radius, c * angle + d * modulus.math("log"))
        .unless(modulus.equals(0) & is_real & c.compare("ogt", 0), 0, 0)
        .unless(w.equals(0, 0) | z.equals(1, 0), 1, 0)
        .unless(of_infinity & c.compare("ogt", 0), inf, 0)
        .unless(of_infinity & c.compare("olt", 0), 0, 0)
    )


def _atan2(y: Complex, x: Complex) -> Complex:
    return y.like(0, -1) * _log(_div(x + y.like(0, 1) * y, _sqrt(x * x + y * y)))


FORMULAS: dict[str, Callable[..., Complex | Real | Boolean]] = {
    "abs": _abs,
    "add": Complex.__add__,
    "angle": _angle,
    "atan2": _atan2,
    "conj": lambda z: Complex(z.re, -z.im),
    "cos": _cos,
    "create": Complex,
    "div": _div,
    "eq": lambda z, w: z.equals(w.re, w.im),
    "exp": _exp,
    "expm1": _expm1,
    "im": lambda z: z.im,
    "log": _log,
    "log1p": _log1p,
    "mul": Complex.__mul__,
    "neg": lambda z: Complex(-z.re, -z.im),
    "neq": lambda z, w: ~z.equals(w.re, w.im),
    "pow": _pow,
    "re": lambda z: z.re,
    "rsqrt": _rsqrt,
    "sign": _sign,
    "sin": _sin,
    "sqrt": _sqrt,
    "sub": Complex.__sub__,
    "tan": _tan,
    "tanh": _tanh,
}
