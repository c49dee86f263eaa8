"""Derives the numbers of the elementary functions: `python tests/derive_coefficients.py`.

It writes `rt_types/native/math/coefficients.py`. Each polynomial is a weighted minimax
approximation, found by Remez's exchange algorithm on a dense grid and then rounded.
"""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mpmath
from mpmath import atan, atanh, cos, cot, coth, erf, erfc, exp, log, mpf, pi, sin

GENERATED = Path(__file__).parents[1] / "rt_types/native/math/coefficients.py"
PRECISIONS = {32: 24, 64: 53}
WORKING_BITS = 256
GRID_POINTS = 600


class Fit(NamedTuple):
    """`function(x)` is approximated by a polynomial in `variable(x)`, for x in the interval."""

    formula: str
    function: Callable
    weight: Callable
    """What an error of the polynomial is multiplied by in the result."""
    variable: Callable
    interval: tuple[float, float]
    terms: int


def fits(bits):
    """An odd or even function has a polynomial in `z = x**2`."""

    def pick(single, double):
        return single if bits == 32 else double

    def square(x):
        return x * x

    def scaled_erfc(x):
        return erfc(x) * exp(x * x) * (1 + 2 * x)

    return {
        "EXP": Fit(
            "exp(x) = 1 + x + x**2 P(x)",
            lambda x: (exp(x) - 1 - x) / x**2,
            lambda x: x**2 / exp(x),
            lambda x: x,
            (-0.347, 0.347),
            pick(5, 10),
        ),
        "COTH": Fit(
            "x coth(x) = 1 + z P(z)",
            lambda x: (x * coth(x) - 1) / x**2,
            lambda x: x / coth(x),
            square,
            (0, 0.69),
            pick(4, 8),
        ),
        "ATANH": Fit(
            "2 atanh(x) = 2 x + x z P(z)",
            lambda x: 2 * (atanh(x) - x) / x**3,
            lambda x: x**3 / (2 * atanh(x)),
            square,
            (0, 0.2),
            pick(3, 7),
        ),
        "ATANH_TAIL": Fit(
            "atanh(x) = x + x z (1/3 + z P(z))",
            lambda x: (atanh(x) - x - x**3 / 3) / x**5,
            lambda x: x**5 / atanh(x),
            square,
            (0, 0.2),
            pick(0, 8),
        ),
        "SIN": Fit(
            "sin(x) = x + x z P(z)",
            lambda x: (sin(x) - x) / x**3,
            lambda x: x**3 / sin(x),
            square,
            (0, pick(0.805, 0.786)),
            pick(3, 6),
        ),
        "COS": Fit(
            "cos(x) = 1 + z P(z)",
            lambda x: (cos(x) - 1) / x**2,
            lambda x: x**2 / cos(x),
            square,
            (0, pick(0.805, 0.786)),
            pick(4, 7),
        ),
        "COT": Fit(
            "x cot(x) = 1 + z P(z)",
            lambda x: (x * cot(x) - 1) / x**2,
            lambda x: x / cot(x),
            square,
            (0, pick(0.805, 0.786)),
            pick(4, 9),
        ),
        "ATAN": Fit(
            "atan(x) = x + x z P(z)",
            lambda x: (atan(x) - x) / x**3,
            lambda x: x**3 / atan(x),
            square,
            (0, 1),
            pick(9, 20),
        ),
        "ERF": Fit(
            "erf(x) = x + x P(z)",
            lambda x: erf(x) / x - 1,
            lambda x: x / erf(x),
            square,
            (0, 1.125),
            pick(7, 13),
        ),
        "ERFC_ROOT": Fit(
            "erf(x) = 1 - P(x - 9/8)**4",
            lambda x: erfc(x) ** 0.25,
            # The floor keeps the first-order error estimate true where `erf` rounds to 1.
            lambda x: 4 * (erfc(x) + 2.0 ** -PRECISIONS[bits]) ** 0.75 / erf(x),
            lambda x: x - 1.125,
            (1.125, pick(4, 6)),
            pick(8, 20),
        ),
        "ERFC": Fit(
            "erfc(x) = exp(-z) (1 + u P(u - 1/2)) / (1 + 2 x), where u = x / (x + 4)",
            lambda x: (scaled_erfc(x) - 1) * (x + 4) / x,
            lambda x: x / (x + 4) / scaled_erfc(x),
            lambda x: x / (x + 4) - 0.5,
            (0, pick(10.25, 27.5)),
            pick(10, 22),
        ),
    }


def constants(bits):
    """Each is a sum of floats with these precisions. An exponent times a short one is exact."""
    full = PRECISIONS[bits]
    short = full - {32: 8, 64: 11}[bits]
    return {
        "LN_2": (log(2), (short, full)),
        "LOG10_2": (log(2, 10), (short, full)),
        "LOG2_E": (1 / log(2), (full, full)),
        "LOG10_E": (1 / log(10), (full, full)),
        "HALF_PI": (pi / 2, (full, full, full)),
        "THIRD": (mpf(1) / 3, (full, full)),
    }


def rounded(number, precision):
    with mpmath.workprec(precision):
        return float(+number)


def expansion(number, precisions):
    parts = []
    for precision in precisions:
        parts.append(rounded(number - mpmath.fsum(parts), precision))
    return parts


def samples(fit, count):
    """The variable, the function and the weight at Chebyshev nodes."""
    low, high = fit.interval
    nodes = (low + (high - low) * sin(pi * (i + 0.5) / (2 * count)) ** 2 for i in range(count))
    return [(fit.variable(x), fit.function(x), fit.weight(x)) for x in nodes]


def errors(coefficients, grid):
    return [weight * (mpmath.polyval(coefficients[::-1], t) - y) for t, y, weight in grid]


def minimax(grid, terms):
    """Make the error alternate on a reference, and move that to the extrema until they level."""
    reference = [len(grid) * (2 * i + 1) // (2 * terms + 2) for i in range(terms + 1)]
    while True:
        points = [grid[i] for i in reference]
        rows = [
            [*(t**k for k in range(terms)), (-1) ** i / weight]
            for i, (t, _, weight) in enumerate(points)
        ]
        *coefficients, level = mpmath.lu_solve(rows, [y for _, y, _ in points])
        error = errors(coefficients, grid)
        if max(map(abs, error)) < 1.001 * abs(level):
            return coefficients
        runs = itertools.groupby(enumerate(error), lambda point: point[1] > 0)
        reference = [max(run, key=lambda point: abs(point[1]))[0] for _, run in runs]
        while len(reference) > terms + 1:
            reference.pop(0 if abs(error[reference[0]]) < abs(error[reference[-1]]) else -1)


@mpmath.workprec(WORKING_BITS)
def derive(name, bits):
    """The coefficients, and their greatest error relative to the result, in units of roundoff."""
    fit, precision = fits(bits)[name], PRECISIONS[bits]
    grid = samples(fit, GRID_POINTS)
    coefficients = [rounded(c, precision) for c in minimax(grid, fit.terms)]
    return coefficients, float(max(map(abs, errors(coefficients, grid))) * 2**precision)


def _row(bits, numbers):
    lines = [", ".join(map(repr, numbers[i : i + 3])) for i in range(0, len(numbers), 3)]
    return f"    {bits}: (" + ",\n         ".join(lines) + "),"


@mpmath.workprec(WORKING_BITS)
def main():
    lines = [
        '"""Written by `tests/derive_coefficients.py`. Each table has a row for each width of float.',
        "",
        "A constant is the sum of its row. A polynomial P starts with its constant term, z is x**2, and",
        "the error of its formula is relative, in units of 2**-24 or 2**-53.",
        '"""',
        "",
        "# fmt: off",
    ]
    for name in constants(64):
        rows = (_row(bits, expansion(*constants(bits)[name])) for bits in PRECISIONS)
        lines += [f"{name} = {{", *rows, "}"]
    for name, fit in fits(64).items():
        lines += ["", f"# {fit.formula}", f"{name} = {{"]
        for bits in (bits for bits in PRECISIONS if fits(bits)[name].terms):
            coefficients, error = derive(name, bits)
            low, high = fits(bits)[name].interval
            lines += [f"    # Error {error:.2g} on [{low}, {high}]", _row(bits, coefficients)]
        lines.append("}")
    GENERATED.write_text("\n".join([*lines, ""]))


if __name__ == "__main__":
    main()
