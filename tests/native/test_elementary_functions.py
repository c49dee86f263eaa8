"""The elementary functions: mpmath is the oracle of their errors, and libm of their special values."""

import ctypes
import itertools
import math
import re
from fractions import Fraction

import derive_coefficients
import mpmath
import numpy as np
import pytest
from kernels import compiled, elementwise, in_fresh_python, same
from measure_errors import (
    CPUS,
    DTYPES,
    arguments,
    arity,
    computed,
    op_text,
    swept_errors,
    worst_errors,
)

import rt_types as rt
from rt_types.abi.targets import TARGETS
from rt_types.native.math import coefficients
from rt_types.native.symbols import ELEMENTARY_FUNCTIONS

every_function = pytest.mark.parametrize("name", ELEMENTARY_FUNCTIONS)
both_types = pytest.mark.parametrize("type", DTYPES)


def same_bits(actual, expected):
    """But for those of a NaN."""
    same(actual, expected)
    same(np.signbit(actual) | np.isnan(actual), np.signbit(expected) | np.isnan(expected))


def libm(name, *operands):
    dtype = operands[0].dtype
    function = ctypes.CDLL("libm.so.6")[name.replace("powf", "pow") + "f" * (dtype == np.float32)]
    function.restype = c_type = np.ctypeslib.as_ctypes_type(dtype)
    return np.array([function(*map(c_type, given)) for given in zip(*operands, strict=True)], dtype)


def mixed(name, type, count):
    """Hard and special operands, in random order."""
    rng = np.random.default_rng(2)
    operands = np.array(arguments(name, type, count, rng))
    special = rng.choice([0.0, -0.0, -1, -3, 2, np.inf, -np.inf, np.nan], (arity(name), count // 2))
    return rng.permutation(np.hstack([operands, special]), axis=1)[:, :count].astype(
        DTYPES[type], order="C"
    )


@every_function
@both_types
def test_the_error_is_within_the_bound(name, type):
    assert all(worst_errors(name, arguments(name, type, 100, np.random.default_rng(1))) <= 2)


@pytest.mark.parametrize("name", ["exp", "log", "tan"])
def test_the_sweep_finds_the_errors_of_f32(name):
    assert all(0.5 < error <= 2 for error in swept_errors(name, stride=8191))


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
@both_types
@mpmath.workprec(200)
def test_the_floats_nearest_to_multiples_of_half_pi(name, type):
    """For each binade, they are the convergents of a continued fraction."""
    digits, x = np.finfo(DTYPES[type]).nmant + 1, []
    for exponent in range(1, 31):
        step = Fraction(2) ** (exponent - digits)
        ratio = Fraction(int(mpmath.pi * 2**190), 2**191) / step
        x.append(ratio.limit_denominator(int(2**digits / ratio)).numerator * step)
    assert all(worst_errors(name, [np.array(x, DTYPES[type])]) <= 2)


@every_function
@both_types
def test_special_values_are_libms(name, type):
    info = np.finfo(DTYPES[type])
    sizes = [0, info.smallest_subnormal, 0.5, 1, 2, 3, 2.5, 2**info.nmant + 1, info.max, np.inf]
    numbers = np.array([np.nan, *sizes, *(-float(size) for size in sizes)], info.dtype)
    operands = [x.ravel() for x in np.meshgrid(*[numbers] * arity(name))]
    expected = libm(name, *operands)
    is_special = np.isin(abs(np.array([*operands, expected])), [0, np.inf]).any(axis=0)
    is_special |= np.isnan(expected) | (abs(expected) == 1)
    for cpu in CPUS:
        actual = computed(name, cpu, *operands)
        same_bits(actual[is_special], expected[is_special])
        np.testing.assert_allclose(actual, expected, 3 * info.eps, info.smallest_subnormal)


@pytest.mark.parametrize("cpu", CPUS)
@both_types
def test_exact_results_are_exact(type, cpu):
    info = np.finfo(DTYPES[type])
    n = np.arange(info.minexp - info.nmant, info.maxexp).astype(info.dtype)
    powers = np.ldexp(np.ones_like(n), n.astype(int))
    same(computed("exp2", cpu, n), powers)
    same(computed("log2", cpu, powers), n)
    same(computed("powf", cpu, np.full_like(n, 2), n), powers)
    digits = range(int(np.log10(info.tiny)), int(np.log10(info.max)) + 1)
    same(computed("log10", cpu, np.array([f"1e{n}" for n in digits], info.dtype)), list(digits))
    same(computed("log", cpu, np.array([1, math.e], np.float64)), [0, 1])
    cases = [
        (float(sign * base**root), power / root, float((sign * base) ** power))
        for base, root, power in itertools.product(range(2, 200), (1, 2, 4), range(1, 54))
        for sign in (1, -1)[: 1 + (root == 1)]
        if base ** max(root, power) >> info.nmant + 1 == 0
    ]
    x, y, z = np.array(cases, info.dtype).T.copy()
    same(computed("powf", cpu, x, y), z)


@pytest.mark.parametrize("name", ["tanh", "erf", "sin", "cos"])
@both_types
def test_a_bounded_function_stays_in_its_bounds(name, type):
    x = np.append(np.linspace(-25, 25, 100_001), np.arange(10_000) * np.pi / 2).astype(DTYPES[type])
    assert [abs(computed(name, cpu, x)).max() for cpu in CPUS] == [1, 1]


@every_function
@both_types
def test_an_element_has_the_same_bits_at_every_position(name, type):
    operands = mixed(name, type, 150)
    for cpu in CPUS:
        alone = np.concatenate([computed(name, cpu, *x[:, None].copy()) for x in operands.T])
        for start in range(40):
            same_bits(computed(name, cpu, *operands[:, start:]), alone[start:])


@pytest.mark.parametrize(
    ("name", "type", "lanes"),
    [("exp", "f32", 1), ("log", "f64", 3), ("sin", "f32", 16), ("powf", "f64", 8), ("atan2", "f32", 37), ("cos", "f64", 1000)],
)  # fmt: skip
def test_vectors_strides_and_fast_math_change_no_bit(name, type, lanes):
    operands, vector = mixed(name, type, 1000)[:, :lanes], f"vector<{lanes}x{type}>"
    expected, inputs = computed(name, "host", *operands), "ab"[: arity(name)]
    reads = (f"%{x} = vector.load %in{x}[%c0] : memref<?x{type}>, {vector}" for x in inputs)
    compiled(f"""
    func.func @f({"".join(f"%in{x}: memref<?x{type}>, " for x in inputs)} %out: memref<?x{type}>) {{
      %c0 = arith.constant 0 : index
      {" ".join(reads)}
      %r = {op_text(name, vector)}
      vector.store %r, %out[%c0] : memref<?x{type}>, {vector}
      return
    }}""")(*operands, out := np.zeros_like(expected))
    same_bits(out, expected)
    fast = op_text(name, type).replace(" :", " fastmath<reassoc,contract,afn> :")
    source = elementwise(f"%r0 = {fast}", [type] * arity(name), [type])
    strided = compiled(source.replace(f"?x{type}>", f"?x{type}, strided<[?], offset: ?>>"))
    strided(*operands.repeat(3, axis=1)[:, ::-3], out := np.zeros_like(expected))
    same_bits(out[::-1], expected)


@both_types
def test_constants_give_the_bits_of_run_time_operands(type):
    x, exponents = mixed("powf", type, 200)[0], [-1.0, 0.0, 0.5, 1.0, 2.0, 3.0]
    body = "".join(
        f"%y{i} = arith.constant {y} : {type}\n%r{i} = math.powf %a, %y{i} : {type}\n"
        for i, y in enumerate(exponents)
    )
    body += f"%r6 = math.powf %y4, %a : {type}\n%r7, %r8 = math.sincos %y5 : {type}"
    compiled(elementwise(body, [type], [type] * 9))(x, *(out := np.zeros((9, len(x)), x.dtype)))
    full = [np.full_like(x, y) for y in exponents]
    expected = [computed("powf", "host", *pair) for pair in [*((x, y) for y in full), (full[4], x)]]
    same_bits(out, np.array([*expected, *(computed(f, "host", full[5]) for f in ("sin", "cos"))]))


def test_a_square_is_one_multiplication():
    body = "%two = arith.constant 2.0 : f64\n%r0 = math.powf %a, %two : f64"
    code = rt.compile(elementwise(body, ["f64"], ["f64"])).llvm_ir()
    assert set(re.findall(r"= (f(?:add|sub|mul|div)) |(sqrt|rt\.math)", code)) == {("fmul", "")}


def built(source, path, architecture="x86_64", cpu="generic"):
    rt.build(source, path, target=architecture, cpu=cpu)
    return path.read_text()


@pytest.mark.parametrize("name", ["exp", "log", "sin"])
def test_loops_use_all_of_avx512_and_call_only_for_huge_angles(name, tmp_path):
    source = elementwise(f"%r0 = {op_text(name, 'f32')}", ["f32"], ["f32"])
    code = built(source, tmp_path / "f.s", cpu="x86-64-v4")
    assert re.search(r"vfmadd\w+ps.*zmm", code)
    assert "llvm.fma.v16f32" in built(source, tmp_path / "f.ll", cpu="x86-64-v4")
    assert set(re.findall(r"callq\s+([\w.]+)", code)) == ({"sinf"} if name == "sin" else set())


@pytest.mark.parametrize(
    "target", [t for t in TARGETS if not t.is_gpu], ids=lambda t: t.architecture
)
def test_every_target_gets_the_code(target, tmp_path):
    source = elementwise("%r0 = math.log1p %a : f64", ["f64"], ["f64"])
    code = built(source, tmp_path / "f.ll", target.architecture)
    assert not re.search(r"@\S*log1p", code)
    assert ("llvm.fma" in code) == (target.architecture in ("aarch64", "riscv64"))


def test_many_calls_share_one_copy():
    steps = "\n".join(f"%x{i + 1} = math.tanh %x{i} : f64" for i in range(300))
    module = rt.compile(f"func.func @f(%x0: f64) -> f64 {{ {steps}\nreturn %x300 : f64 }}")
    assert module.llvm_ir().count("fdiv") == 1
    assert math.isclose(module.f(1.0), 0.0705, rel_tol=0.01)


def test_other_kernels_import_none_of_it():
    assert in_fresh_python("""
        import sys, rt_types as rt
        rt.compile("func.func @f(%x: f64) -> f64 { %y = math.sqrt %x : f64 return %y : f64 }", cache=False)
        print("rt_types.native.math" in sys.modules)""") == "False"  # fmt: skip


@pytest.mark.parametrize(("name", "bits"), [("EXP", 32), ("SIN", 64), ("ERFC_ROOT", 32)])
def test_the_script_derives_the_stored_coefficients(name, bits):
    derived, error = derive_coefficients.derive(name, bits)
    assert tuple(derived) == getattr(coefficients, name)[bits]
    assert error < 0.5
