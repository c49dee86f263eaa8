"""Elementwise ops, at the edges of each type, beside XLA."""

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from beside_jax import check, random
from jax import lax

INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
COMPARISONS = "eq ne lt le gt ge"


def edges(dtype):
    dtype = jnp.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if jnp.issubdtype(dtype, np.integer):
        info = ml_dtypes.iinfo(dtype)
        near = [0, 1, 2, 3, 7, -1, -2, -7, info.bits - 1, info.bits, info.bits + 1]
        return np.array(
            [n for n in [*near, info.min, info.max] if info.min <= n <= info.max], dtype
        )
    numbers = [0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 3, 200, -200, 3e4, np.inf, -np.inf, np.nan]  # fmt: skip
    return np.array(numbers).astype(dtype)


def pairs(dtype):
    return [side.ravel() for side in np.meshgrid(edges(dtype), edges(dtype))]


def each(unary, binary=""):
    def function(x, y):
        results = {name: getattr(lax, name)(x) for name in unary.split()}
        return results | {name: getattr(lax, name)(x, y) for name in binary.split()}

    return function


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint64"])
def test_integers(dtype):
    unary = "neg sign bitwise_not population_count clz" + " abs" * (dtype[0] == "i")
    binary = "add sub mul div rem min max bitwise_and bitwise_or bitwise_xor shift_left shift_right_logical shift_right_arithmetic"
    check(each(unary, f"{binary} {COMPARISONS}"), *pairs(dtype))


def test_booleans():
    check(each("bitwise_not", f"min max bitwise_and bitwise_or bitwise_xor {COMPARISONS}"), *pairs(bool))  # fmt: skip


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_floats_that_are_exact(dtype):
    binary = f"add sub mul div rem min max nextafter {COMPARISONS}"
    check(each("neg abs sign floor ceil round is_finite sqrt", binary), *pairs(dtype), ulps=0)
    check(
        lambda x, y: (jnp.rint(x), lax.clamp(x, y, -x), jnp.copysign(x, y)), *pairs(dtype), ulps=0
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_elementary_functions(dtype):
    unary = "exp expm1 exp2 log log1p rsqrt cbrt logistic sin cos tan tanh sinh cosh asin acos atan asinh acosh atanh erf erfc erf_inv"
    check(each(unary, "pow atan2"), *pairs(dtype), ulps=64)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_elementary_functions_of_narrow_floats(dtype):
    check(each("exp log1p rsqrt logistic tanh erf", "pow"), *pairs(dtype), ulps=4)


def test_special_functions():
    x, y = abs(random("f4", 2, 50)) + 0.25
    check(each("lgamma bessel_i1e", "igamma"), x, y, ulps=256)


def test_complex_numbers():
    unary = "neg abs sign real imag conj sqrt rsqrt exp expm1 log log1p logistic sin cos tan tanh"
    check(each(unary, "add sub mul div pow eq ne"), *random("c8", 2, 50), ulps=64)
    check(each("abs exp", "div"), *random("c16", 2, 50), ulps=64)


@pytest.mark.parametrize("source", ["bool", "int8", "uint64", "float16", "float32", "float64"])
def test_conversions_saturate_and_round_once(source):
    x = edges(source)
    if source in ("float32", "float64"):
        x = np.concatenate(
            [x, np.array([2**31, -(2**31) - 256, 2**32, 2**63, 2e19, 257, 259], source)]
        )
    targets = [
        "bool",
        *INTEGERS,
        *FLOATS,
        "complex64",
        "float8_e4m3fn",
        "float8_e5m2",
        "int4",
        "uint4",
    ]
    check(lambda x: {name: lax.convert_element_type(x, name) for name in targets}, x, ulps=0)


def test_bitcasts_that_change_the_width():
    def function(x):
        narrow = lax.bitcast_convert_type(x, "uint8")
        return (
            narrow,
            lax.bitcast_convert_type(narrow, "int32"),
            lax.bitcast_convert_type(x, "uint32"),
        )

    check(function, random("f4", 3, 2))


def test_reduced_precision():
    check(lambda x: [lax.reduce_precision(x, *bits) for bits in ((5, 10), (8, 7), (4, 3))], np.r_[edges("f4"), random("f4", 50) * 100], ulps=0)  # fmt: skip


def test_powers_of_integers():
    x, y = pairs("int32")
    check(lambda x, y: (jnp.power(x, y & 31), x**3, jnp.floor_divide(x, y), jnp.mod(x, y)), x, y)


@pytest.mark.parametrize("dtype", ["bool", "int4", "uint8", "uint64", "bfloat16", "float8_e4m3fn", "float32", "complex64"])  # fmt: skip
def test_constants_of_each_size(dtype):
    """jaxlib prints a large one in hexadecimal, and booleans then as bits."""
    constants = [(random("f4", *shape) * 2 + 0.5).clip(0, 7).round().astype(dtype) for shape in ((), (3,), (13, 11))]  # fmt: skip
    check(lambda: [jnp.asarray(c) for c in (*constants, np.full((20, 20), constants[0]))], ulps=0)


def test_a_constant_keeps_the_sign_of_nan():
    check(lambda x: [jnp.copysign(x, np.float32(n)) for n in (np.nan, -np.nan, -0.0)], edges("f4"), ulps=0)  # fmt: skip
