"""Prints the manual's table of errors: `python tests/measure_errors.py [FUNCTION ...]`.

The whole table takes twenty minutes. The tests take the same kinds of samples, but fewer.
"""

import sys
from functools import cache

import mpmath
import numpy as np
from kernels import compiled, elementwise

from rt_types.native.symbols import ELEMENTARY_FUNCTIONS

CPUS = ("host", "x86-64")
DTYPES = {"f32": np.float32, "f64": np.float64}
ORACLES = {
    **{name: getattr(mpmath, name, None) for name in ELEMENTARY_FUNCTIONS},
    "exp2": lambda x: mpmath.power(2, x),
    "log2": lambda x: mpmath.log(x, 2),
    "powf": mpmath.power,
}
_LIMITS = {"exp": 800, "exp2": 1100, "expm1": 800, "tanh": 800, "erf": 30, "erfc": 30}
"""Past these the result is constant, and mpmath slow."""


def arity(name):
    return 1 + (name in ("atan2", "powf"))


def op_text(name, type):
    return f"math.{name} {', '.join(['%a', '%b'][: arity(name)])} : {type}"


@cache
def kernel(name, type, cpu):
    return compiled(
        elementwise(f"%r0 = {op_text(name, type)}", [type] * arity(name), [type]), cpu=cpu
    )


def computed(name, cpu, *operands):
    out = np.empty_like(operands[0])
    kernel(name, f"f{8 * out.itemsize}", cpu)(*operands, out)
    return out


@np.errstate(all="ignore")
def arguments(name, type, count, rng):
    """Finite operands in the domain: `count` of each kind that is hard for some function."""
    info = np.finfo(DTYPES[type])
    lowest = info.minexp - info.nmant

    def spread(low, high):
        return rng.choice([-1, 1], count) * 2 ** rng.uniform(low, high, count)

    def near(points):
        return rng.choice(points, count) * (1 + spread(-info.nmant - 1, -3))

    exponents = np.array([lowest, info.minexp, info.maxexp])
    edges = [*exponents, *exponents * np.log(2), *np.sqrt(-exponents[:2] * np.log(2))]
    kinds = [
        spread(lowest, info.maxexp),
        spread(lowest, info.minexp + 2),
        spread(-30, 30),
        rng.uniform(-2, 2, count),
        rng.uniform(-30, 30, count),
        near([-1, 1]),
        near([-0.25, 0.34, 0.5, 0.69, 0.75, 1.125, 1.5]),
        near(edges),
        np.round(spread(0, 28)) * (np.pi / 2),
    ]
    x = np.concatenate(kinds).astype(info.dtype)
    x = abs(x) if name in ("log", "log2", "log10", "powf") else x
    x = np.where((name == "log1p") & (x <= -1), -x, x)
    x = x[(x != 0) & (abs(x) < _LIMITS.get(name, np.inf)) & ((x != 1) | (name != "powf"))]
    if name == "powf":  # The results cover the whole range, and go a little past its ends.
        y = rng.uniform(lowest - 2, info.maxexp + 2, len(x)) / np.log2(x)
        return x, np.where(rng.random(len(x)) < 0.8, y, y / 100).astype(info.dtype)
    if name == "atan2":
        is_unrelated = rng.random(len(x)) < 0.5
        y = np.where(is_unrelated, rng.permutation(x), x / rng.uniform(-4, 4, len(x)))
        return x, y.clip(info.min, info.max).astype(info.dtype)
    return (x,)


@mpmath.workprec(100)
def worst_errors(name, operands):
    """For each CPU, the greatest error in ULP. Infinity counts as the next power of two."""
    info, worst = np.finfo(operands[0].dtype), [0.0] * len(CPUS)
    limit = mpmath.ldexp(1, info.maxexp)
    results = zip(*(computed(name, cpu, *operands).tolist() for cpu in CPUS), strict=True)
    for given, found in zip(np.transpose(operands).tolist(), results, strict=True):
        exact = min(ORACLES[name](*given), limit)
        exponent = max(mpmath.frexp(exact)[1] - 1, info.minexp) if exact else info.minexp
        errors = (mpmath.ldexp(abs(min(y, limit) - exact), info.nmant - exponent) for y in found)
        worst = np.maximum(worst, [float(error) for error in errors])
    return worst


def _comparison(name):
    """A kernel that gives the bits of the greatest error of each result, against the f64 function."""
    errors = "".join(
        f"""
        %y{n} = memref.load %results{n}[%i] : memref<?xf32>
        %wide{n} = arith.extf %y{n} : f32 to f64
        %error{n} = func.call @error(%wide{n}, %exact) : (f64, f64) -> i64
        %worse{n} = arith.maxsi %worst{n}, %error{n} : i64"""
        for n in range(2)
    )
    return compiled(f"""
    func.func private @magnitude(%x: f64) -> f64 {{
      %limit = arith.constant {2.0**128:.17e} : f64
      %size = math.absf %x : f64
      %is_over = arith.cmpf ogt, %size, %limit : f64
      %bounded = arith.select %is_over, %limit, %size : f64
      %signed = math.copysign %bounded, %x : f64
      return %signed : f64
    }}
    func.func private @error(%found: f64, %exact: f64) -> i64 {{
      %y = func.call @magnitude(%found) : (f64) -> f64
      %z = func.call @magnitude(%exact) : (f64) -> f64
      %field = arith.constant {2047 << 52} : i64
      %lowest = arith.constant {1023 - 126 << 52} : i64
      %inverter = arith.constant {2046 + 23 << 52} : i64
      %zero = arith.constant 0 : i64
      %bits = arith.bitcast %z : f64 to i64
      %exponent = arith.andi %bits, %field : i64
      %binade = arith.maxsi %exponent, %lowest : i64
      %inverse = arith.subi %inverter, %binade : i64
      %per_ulp = arith.bitcast %inverse : i64 to f64
      %difference = arith.subf %y, %z : f64
      %ulps = arith.mulf %difference, %per_ulp : f64
      %size = math.absf %ulps : f64
      %error = arith.bitcast %size : f64 to i64
      %gives_nan = math.isnan %found : f64
      %is_nan = math.isnan %exact : f64
      %agree = arith.andi %gives_nan, %is_nan : i1
      %result = arith.select %agree, %zero, %error : i64
      return %result : i64
    }}
    func.func @f(%x: memref<?xf32>, %results0: memref<?xf32>, %results1: memref<?xf32>) -> (i64, i64) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0 : i64
      %n = memref.dim %x, %c0 : memref<?xf32>
      %worst:2 = scf.for %i = %c0 to %n step %c1 iter_args(%worst0 = %zero, %worst1 = %zero) -> (i64, i64) {{
        %narrow = memref.load %x[%i] : memref<?xf32>
        %a = arith.extf %narrow : f32 to f64
        %exact = {op_text(name, "f64")}{errors}
        scf.yield %worse0, %worse1 : i64, i64
      }}
      return %worst#0, %worst#1 : i64, i64
    }}""")


def swept_errors(name, stride=1):
    """For each CPU, the greatest error of a unary function over every `stride`th f32."""
    compare, step, worst = _comparison(name), stride << 16, (0, 0)
    offsets = np.arange(0, step, stride, np.uint32)
    for start in range(0, 1 << 32, step):
        x = (offsets + np.uint32(start)).view(np.float32)
        worst = np.maximum(worst, compare(x, *(computed(name, cpu, x) for cpu in CPUS)))
    return worst.view(np.float64)


def main(names):
    print(
        "| Function | `f32` | `f32` without FMA | `f64` | `f64` without FMA |\n|---|---|---|---|---|"
    )
    for name in names:

        def sampled(type, name=name):
            return worst_errors(name, arguments(name, type, 25_000, np.random.default_rng(0)))

        errors = [*(swept_errors(name) if arity(name) == 1 else sampled("f32")), *sampled("f64")]
        print(f"| `{name}` |", *(f"{np.ceil(100 * e) / 100:.2f} |" for e in errors), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ELEMENTARY_FUNCTIONS)
