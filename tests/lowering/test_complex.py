"""Complex ops agree with NumPy on ordinary numbers, and with upstream on all."""

import itertools
import re

import numpy as np
import pytest
import upstream
from kernels import compiled, elementwise, same

import rt_types as rt

UNARY = {
    "conj": np.conj, "cos": np.cos, "exp": np.exp, "expm1": np.expm1, "log": np.log,
    "log1p": np.log1p, "neg": np.negative, "rsqrt": lambda z: 1 / np.sqrt(z),
    "sign": lambda z: z / abs(z), "sin": np.sin, "sqrt": np.sqrt, "tan": np.tan, "tanh": np.tanh,
}  # fmt: skip
TO_REAL = {"abs": np.abs, "angle": np.angle, "im": np.imag, "re": np.real}
BINARY = {
    "add": np.add, "div": np.divide, "mul": np.multiply, "pow": np.power, "sub": np.subtract,
    "atan2": lambda y, x: -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)),
}  # fmt: skip
TO_BOOL = {"eq": np.equal, "neq": np.not_equal}
REFERENCES = UNARY | TO_REAL | BINARY | TO_BOOL
DTYPES = {"f32": np.complex64, "f64": np.complex128}


def arity(name):
    return 1 + (name in BINARY | TO_BOOL)


def kernel(name, part):
    type = f"complex<{part}>"
    result = part if name in TO_REAL else "i1" if name in TO_BOOL else type
    body = f"%r0 = complex.{name} {', '.join(['%a', '%b'][: arity(name)])} : {type}"
    return elementwise(body, [type] * arity(name), [result], f"complex_{name}")


def lowered(text, part):
    """Upstream's formulas, with the C library's `expm1` in place of its own `exp(x) - 1`."""
    text = upstream.run("mlir-opt", "--convert-complex-to-standard", text=text)
    name = "@expm1f" if part == "f32" else "@expm1"
    text = re.sub(r"math.expm1 (%\w+)", rf"llvm.call {name}(\1)", text)
    text = re.sub(rf"({name}\(.*\)) : {part}", rf"\1 : ({part}) -> {part}", text)
    return text.replace("module {", f"module {{ llvm.func {name}({part}) -> {part}")


@pytest.fixture(scope="module", params=DTYPES)
def built(request, tmp_path_factory):
    text = "".join(kernel(name, request.param) for name in REFERENCES)
    theirs = upstream.functions(lowered(text, request.param), tmp_path_factory.mktemp("z"), text)
    # These two magnify the last bits of the real functions without bound, so both sides get ours.
    sensitive = "".join(kernel(name, request.param) for name in ("pow", "atan2"))
    formulas = rt.compile(lowered(sensitive, request.param), cpu="x86-64")
    names = [f"complex_{name}" for name in REFERENCES]
    theirs = {name: (formulas if name in sensitive else theirs)[name] for name in names}
    return DTYPES[request.param], rt.compile(text, cpu="x86-64"), theirs


def applied(module, name, operands):
    like = operands[0].real if name in TO_REAL else operands[0]
    out = np.zeros(like.shape, bool if name in TO_BOOL else like.dtype)
    module[f"complex_{name}"](*operands, out)
    return out


@pytest.mark.parametrize("name", REFERENCES)
def test_random_numbers_agree_with_numpy(built, name):
    dtype, ours, _ = built
    parts = np.random.default_rng(4).normal(size=(arity(name), 200, 2))
    operands = parts.view(np.complex128)[..., 0].astype(dtype)
    expected, tolerance = REFERENCES[name](*operands.astype(complex)), 64 * np.finfo(dtype).eps
    np.testing.assert_allclose(applied(ours, name, operands), expected, tolerance, tolerance)


@pytest.mark.parametrize("name", REFERENCES)
def test_extreme_numbers_agree_with_upstream(built, name):
    dtype, ours, theirs = built
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, 1e-9, 1, 2.5, np.log(info.max) + 0.2, info.max / 2, np.inf]
    numbers = [np.nan, *sizes, *(-float(size) for size in sizes)]
    parts = np.array(list(itertools.product(numbers, repeat=2 * arity(name))), info.dtype)
    operands = parts.view(dtype).T.copy()
    actual, expected = (applied(module, name, operands) for module in (ours, theirs))
    if name not in TO_BOOL:
        actual, expected = actual.view(info.dtype), expected.view(info.dtype)
    if name not in (*TO_BOOL, "tan", "tanh"):
        same(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))
    # The real part of expm1 is a difference, in which rounding errors of the terms remain.
    np.testing.assert_allclose(actual, expected, 16 * info.eps, info.eps * (name == "expm1"))


@pytest.mark.parametrize("name", ["tan", "tanh"])
def test_a_tangent_has_the_signed_zeros_of_c(built, name):
    """NumPy calls C's functions, which are odd and commute with conjugation."""
    dtype, ours, _ = built
    sizes = [0.0, 1e-30, 1, 2.5, 800, np.inf]
    numbers = [*sizes, *(-size for size in sizes)]
    z = np.array([complex(x, y) for x in numbers for y in numbers], dtype)
    with np.errstate(all="ignore"):
        expected = REFERENCES[name](z)
    actual, expected = (x.view(z.real.dtype) for x in (applied(ours, name, [z]), expected))
    is_zero = (expected == 0) & np.repeat(~np.isnan(expected.view(dtype)), 2)
    assert is_zero.sum() > 50
    assert not actual[is_zero].any()
    same(np.signbit(actual[is_zero]), np.signbit(expected[is_zero]))


def test_nothing_overflows_on_the_way_to_a_finite_result(built):
    dtype, ours, _ = built
    large = float(np.finfo(dtype).max) / 16
    z = np.array([complex(3 * large, 4 * large)], dtype)
    np.testing.assert_allclose(applied(ours, "abs", [z]), 5 * large, 1e-6)
    np.testing.assert_allclose(applied(ours, "div", [z, z.conj()]), (3 + 4j) / (3 - 4j), 1e-6)
    np.testing.assert_allclose(applied(ours, "sqrt", [z]), (2 + 1j) * large**0.5, 1e-6)


def test_complex_values_pass_through_loops_selects_and_calls():
    f = compiled("""
    func.func private @cube(%z: complex<f64>) -> complex<f64> {
      %three = arith.constant 3 : i8
      %r = complex.powi %z, %three : complex<f64>, i8
      return %r : complex<f64>
    }
    func.func @f(%x: f64, %n: index, %pick: i1) -> complex<f64> {
      %start = complex.constant [1.5, -2.0] : complex<f64>
      %step = complex.create %x, %x : complex<f64>
      %sum = affine.for %i = 0 to %n iter_args(%z = %start) -> complex<f64> {
        %next = complex.add %z, %step fastmath<fast> : complex<f64>
        affine.yield %next : complex<f64>
      }
      %cube = func.call @cube(%sum) : (complex<f64>) -> complex<f64>
      %r = arith.select %pick, %cube, %start : complex<f64>
      return %r : complex<f64>
    }""")
    assert f(0.5, 3, True) == pytest.approx((3 - 0.5j) ** 3)
    assert f(0.5, 3, False) == 1.5 - 2j


def test_a_bitcast_keeps_the_bytes():
    f = compiled("""func.func @f(%z: complex<f32>) -> (i64, f64, complex<f32>, complex<f32>) {
      %i = complex.bitcast %z : complex<f32> to i64
      %x = complex.bitcast %z : complex<f32> to f64
      %a = complex.bitcast %i : i64 to complex<f32>
      %b = complex.bitcast %x : f64 to complex<f32>
      return %i, %x, %a, %b : i64, f64, complex<f32>, complex<f32>
    }""")
    z = np.complex64(-1.5 + 7j)
    assert f(z) == (z.view(np.int64), z.view(np.float64), z, z)
