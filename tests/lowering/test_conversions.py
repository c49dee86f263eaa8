"""Conversions round once, and no value depends on the CPU or on flush-to-zero."""

import itertools
import math
import platform
import random
import re
from contextlib import nullcontext
from fractions import Fraction
from pathlib import Path

import llvmlite.binding as llvm
import ml_dtypes
import numpy as np
import pytest
import upstream
from kernels import compiled, elementwise, flushing, identity, refused, same

import rt_types as rt
from rt_types.compiler.llvm import codegen
from rt_types.elements import ELEMENTS, Kind

HALVES = ["f16", "bf16"]
FLOATS = [name for name, element in ELEMENTS.items() if element.kind is Kind.FLOAT]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


modes = pytest.mark.parametrize("mode", [nullcontext, flushing], ids=["ieee", "flushing"])
cpus = pytest.mark.parametrize("cpu", ["host", "generic"])


def dtype_of(type):
    return ELEMENTS[type].dtypes[0]


def patterns(type):
    return np.arange(1 << 16, dtype="u2").view(dtype_of(type))


def same_bits(actual, expected):
    """A NaN may have any payload."""
    is_nan, bits = np.isnan(expected), f"u{expected.itemsize}"
    same(np.isnan(actual), is_nan)
    same(actual.view(bits)[~is_nan], expected.view(bits)[~is_nan])


def midpoints(type, wide):
    """Numbers at and beside each tie, and what they round to by the definition."""
    narrow = patterns(type)[: np.array(np.inf, dtype_of(type)).view("u2") + 1]
    exact = narrow.astype(float)
    exact[-1] = 2 * exact[-2] - exact[-3]
    ties, below, above = ((exact[1:] + exact[:-1]) / 2).astype(wide), narrow[:-1], narrow[1:]
    even = np.where(below.view("u2") % 2, above, below)
    edges = np.array([np.inf, np.nan, np.finfo(wide).max, np.finfo(wide).smallest_subnormal], wide)
    given = [
        exact[:-1].astype(wide),
        np.nextafter(ties, 0),
        ties,
        np.nextafter(ties, np.inf),
        edges,
    ]
    rounded = [below, below, even, above, np.array([np.inf, np.nan, np.inf, 0], narrow.dtype)]
    return tuple(np.concatenate([*parts, *(-x for x in parts)]) for parts in (given, rounded))


def nearest(number, type):
    """Integer arithmetic on the exact number, with ties to even."""
    info, size = ml_dtypes.finfo(dtype_of(type)), abs(Fraction(number))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    step = Fraction(2) ** (
        max(exponent - (size < Fraction(2) ** exponent), info.minexp) - info.nmant
    )
    size = round(size / step) * step
    return (math.inf if size > float(info.max) else float(size)) * (-1 if number < 0 else 1)


def integer_ties(type, bits):
    """Integers of up to so many bits, at and beside the ties of a float type."""
    precision, rng = ml_dtypes.finfo(dtype_of(type)).nmant + 1, random.Random(0)
    for length in range(precision + 2, bits + 1):
        leading = 1 << precision | rng.getrandbits(precision) | 1
        yield from ((leading << length - precision - 1) + nudge for nudge in (-1, 0, 1))


def conversions(type, wide):
    """Kernels that widen and narrow arrays, and vectors of 8."""
    text = ""
    for name, source, result in ("extf", type, wide), ("truncf", wide, type):
        text += elementwise(
            f"%r0 = arith.{name} %a : {source} to {result}", [source], [result], name
        )
        text += f"""
        func.func @vector_{name}(%x: memref<?x{source}>, %y: memref<?x{result}>) {{
          %c0 = arith.constant 0 : index
          %zero = arith.constant 0.0 : {source}
          %n = memref.dim %x, %c0 : memref<?x{source}>
          affine.for %i = 0 to %n step 8 {{
            %a = vector.transfer_read %x[%i], %zero : memref<?x{source}>, vector<8x{source}>
            %r = arith.{name} %a : vector<8x{source}> to vector<8x{result}>
            vector.transfer_write %r, %y[%i] : vector<8x{result}>, memref<?x{result}>
          }}
          return
        }}"""
    return text


def check_conversions(module, type, wide, mode, prefix=""):
    every = patterns(type)
    for name, given, expected in (
        ("extf", every, every.astype(dtype_of(wide))),
        ("truncf", *midpoints(type, dtype_of(wide))),
    ):
        with mode():
            module[prefix + name](given, out := np.zeros_like(expected))
        same_bits(out, expected)


@cpus
@pytest.mark.parametrize("wide", ["f32", "f64"])
@pytest.mark.parametrize("type", HALVES)
def test_every_pattern_widens_and_every_tie_narrows(type, wide, cpu):
    module = rt.compile(conversions(type, wide), cpu=cpu)
    for mode, prefix in itertools.product([nullcontext, flushing], ["", "vector_"]):
        check_conversions(module, type, wide, mode, prefix)


@pytest.mark.parametrize("type", HALVES)
def test_a_built_library_converts_alike(type, command):
    source = conversions(type, "f64")
    assert command("build", "-", "-o", "k.so", input=source).exit_code == 0
    check_conversions(rt.load("./k.so", source), type, "f64", flushing)


@pytest.mark.parametrize(("type", "wide"), [("f16", "f32"), ("f16", "f64"), ("bf16", "f32")])
def test_the_helpers_of_a_loaded_library_convert_alike(type, wide, tmp_path):
    source, path = conversions(type, wide), tmp_path / "k.so"
    options = ["-filetype=obj", "-relocation-model=pic", "-o", f"{path}.o"]
    upstream.run("llc", *options, text=upstream.llvm_ir(source, wrappers=True))
    upstream.run("gcc", "-shared", "-nostdlib", "-o", path, f"{path}.o")  # So not libgcc's.
    check_conversions(rt.load(path, source), type, wide, flushing)


@cpus
@pytest.mark.parametrize("type", HALVES)
def test_arithmetic_on_every_pattern(type, cpu):
    """bf16 has the subnormals of f32, whose arithmetic the hardware itself flushes."""
    a = patterns(type)
    b = np.roll(a, 3)
    b[::2] = np.random.default_rng(0).permutation(a)[::2]
    models = {
        "arith.addf %a, %b": a + b, "arith.subf %a, %b": a - b, "arith.mulf %a, %b": a * b,
        "arith.divf %a, %b": a / b, "math.sqrt %a": np.sqrt(a), "arith.negf %a": -a,
        "math.absf %a": abs(a), "math.copysign %a, %b": np.copysign(a, b),
    }  # fmt: skip
    body = "\n".join(f"%r{i} = {op} : {type}" for i, op in enumerate(models))
    f = compiled(elementwise(body, [type] * 2, [type] * len(models)), cpu=cpu)
    for mode in [nullcontext, flushing][: 1 + (type == "f16")]:
        with mode():
            f(a, b, *(outs := np.zeros((len(models), len(a)), a.dtype)))
        for out, expected in zip(outs, models.values(), strict=True):
            same_bits(out, expected)


@cpus
@pytest.mark.parametrize("type", HALVES)
def test_every_pattern_is_classified(type, cpu):
    kinds, a = ["nan", "inf", "finite", "normal"], patterns(type)
    body = "\n".join(f"%r{i} = math.is{kind} %a : {type}" for i, kind in enumerate(kinds))
    compiled(elementwise(body, [type], ["i1"] * 4), cpu=cpu)(
        a, *(out := np.empty((4, len(a)), bool))
    )
    is_normal = np.isfinite(a) & (abs(a) >= ml_dtypes.finfo(a.dtype).tiny)
    same(out, [np.isnan(a), np.isinf(a), np.isfinite(a), is_normal])


@modes
@cpus
@pytest.mark.parametrize("type", HALVES)
def test_every_pattern_passes_as_a_scalar(type, cpu, mode):
    f, numbers = compiled(identity(type), cpu=cpu), patterns(type).astype(float)
    ties = midpoints(type, np.float64)[0]
    ties = ties[abs(ties) < 1e-4][::37]
    rounded = np.array([math.copysign(nearest(x, type), x) for x in ties])
    with mode():
        passed, narrowed = ([f(x) for x in given.tolist()] for given in (numbers, ties))
        slowly = [f(x) for x in patterns(type)[:300]], [f(np.array(x)) for x in ties[:300]]
    same_bits(np.array(passed), numbers)
    same_bits(np.array(narrowed), rounded)
    same(slowly, [numbers[:300], rounded[:300]])


@modes
def test_a_stated_rounding_sees_subnormals(mode):
    f = compiled(elementwise("%r0 = arith.truncf %a upward : f32 to bf16", ["f32"], ["bf16"]))
    given, out = np.array([1, 0x10000, 0x10001], "u4").view("f4"), np.zeros(3, ml_dtypes.bfloat16)
    with mode():
        f(given, out)
    same(out.view("u2"), [1, 1, 2])


@modes
def test_subnormal_constants_keep_their_bits(mode):
    with mode():
        results = compiled("""func.func @f() -> (i16, i16, i32, i64) {
          %a = arith.constant 1.0e-39 : bf16
          %b = arith.constant 6.0e-8 : f16
          %c = arith.constant 1.4e-45 : f32
          %d = arith.constant 5.0e-324 : f64
          %0 = arith.bitcast %a : bf16 to i16
          %1 = arith.bitcast %b : f16 to i16
          %2 = arith.bitcast %c : f32 to i32
          %3 = arith.bitcast %d : f64 to i64
          return %0, %1, %2, %3 : i16, i16, i32, i64
        }""")()
    assert results == (11, 1, 1, 1)


@pytest.mark.parametrize("bits", [32, 64, 128, 200, 1100])
@pytest.mark.parametrize("type", [*HALVES, "f32", "f64"])
def test_a_kernel_rounds_an_integer_once(type, bits):
    f = compiled(f"""func.func @f(%n: i{bits}) -> ({type}, {type}, i{bits}) {{
      %s = arith.sitofp %n : i{bits} to {type}
      %u = arith.uitofp %n : i{bits} to {type}
      %back = arith.fptosi %s : {type} to i{bits}
      return %s, %u, %back : {type}, {type}, i{bits}
    }}""")
    sizes = [0, 1, *integer_ties(type, bits - 1)]
    for n in (*sizes, *(-size for size in sizes), -(2 ** (bits - 1))):
        signed, unsigned, back = f(n)
        assert (signed, unsigned) == (nearest(n, type), nearest(n % 2**bits, type)), n
        assert back == signed or math.isinf(signed) or signed == 2 ** (bits - 1)


@pytest.mark.parametrize("type", [name for name in FLOATS if name != "f8E8M0FNU"])
def test_an_argument_is_rounded_once(type):
    f, largest = compiled(identity(type)), float(ml_dtypes.finfo(dtype_of(type)).max)
    for n in (n for n in integer_ties(type, 1024) if n <= largest):
        kinds = [int, Fraction, *[np.uint64] * (n < 2**64), *[np.int64] * (n < 2**63)]
        assert {f(kind(n)) for kind in kinds} == {-f(-n)} == {nearest(n, type)}
        beside = float(n) * (1 + 2**-40)
        assert beside > largest or f(beside) == f(np.array(beside)) == nearest(beside, type)
    for huge in 2**1024, -(10**400), 2 * int(largest):
        with refused(rt.ArgumentError, f"out of the range of {type}"):
            f(huge)


def test_an_argument_is_rounded_once_to_a_power_of_two():
    f = compiled(identity("f8E8M0FNU"))
    assert [f(3 * 2**59 + nudge) for nudge in (-1, 1)] == [2**60, 2**61]


def test_an_int_for_a_complex_number_is_rounded_once():
    f = compiled(identity("complex<f32>"))
    assert f(2**53 + 2**29 + 1) == f(np.int64(2**53 + 2**29 + 1)) == 2**53 + 2**30


@cpus
@pytest.mark.parametrize("type", [*HALVES, "f32", "f64"])
def test_what_is_fused_does_not_depend_on_the_cpu(type, cpu):
    v, dtype, rng = f"vector<1x{type}>", dtype_of(type), np.random.default_rng(1)
    maps = ", ".join(f"affine_map<(k) -> ({axis})>" for axis in ("k", "k", ""))
    body = "".join(f"%v{x} = vector.broadcast %{x} : {type} to {v}\n" for x in "abc")
    body += f"""
      %r0 = math.fma %a, %b, %c : {type}
      %fma = vector.fma %va, %vb, %vc : {v}
      %r1 = vector.extract %fma[0] : {type} from {v}
      %outer = vector.outerproduct %va, %b, %vc : {v}, {type}
      %r2 = vector.extract %outer[0] : {type} from {v}
      %r3 = vector.contract {{indexing_maps = [{maps}], iterator_types = ["reduction"]}}
        %va, %vb, %c : {v}, {v} into {type}"""
    a, b, c = rng.uniform(-2, 2, (3, 600)).astype(dtype)
    b[300:], c[300:] = 1.5, c[300:] * ml_dtypes.finfo(dtype).tiny  # It only breaks a tie.
    outs = np.zeros((4, len(a)), dtype)
    compiled(elementwise(body, [type] * 3, [type] * 4), cpu=cpu)(a, b, c, *outs)
    exact = zip(*(map(Fraction, x.astype(float)) for x in (a, b, c)), strict=True)
    same(outs[:3].astype(float), [[nearest(x * y + z, type) for x, y, z in exact]] * 3)
    same_bits(outs[3], a * b + c)


BF16_LOOPS = (
    conversions("bf16", "f32")
    + elementwise("%r0 = arith.subf %a, %b : bf16", ["bf16"] * 2, ["bf16"], "subtract")
    + """func.func @carried(%x: bf16, %y: bf16, %n: index) -> bf16 {
      %r:2 = affine.for %i = 0 to %n iter_args(%a = %x, %b = %y) -> (bf16, bf16) {
        affine.yield %b, %a : bf16, bf16
      }
      return %r#0 : bf16
    }"""
)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it pretends to be another x86-64")
@pytest.mark.parametrize(
    ("name", "features"),
    [
        ("sapphirerapids", "avx512f avx512vl avx512bw avx512bf16 avx512fp16"),
        ("arrowlake", "avx2 avxneconvert"),
    ],
)
def test_the_instruction_that_flushes_bf16_is_never_used(name, features, command, monkeypatch):
    present = llvm.FeatureMap(dict.fromkeys(features.split(), True))
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: name)
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: present)
    monkeypatch.setattr(codegen, "features_of", codegen.features_of.__wrapped__)
    assert command("build", "-", "-o", "k.s", "--cpu", "host", input=BF16_LOOPS).exit_code == 0
    assembly = Path("k.s").read_text()
    assert not re.search(r"vcvtne2?ps2bf16", assembly)
    assert re.search(r"vsubps\s.*%[yz]mm", assembly)


@pytest.mark.parametrize(
    ("target", "vector"), [("x86_64", r"subps\s"), ("aarch64", r"fsub\s+v\d+\.")]
)
@pytest.mark.parametrize("type", HALVES)
def test_loops_run_in_vectors_without_calls(type, target, vector, command):
    source = elementwise(f"%r0 = arith.subf %a, %b : {type}", [type] * 2, [type])
    command("build", "-", "-o", "k.s", "--target", target, input=source)
    assembly = Path("k.s").read_text()
    assert re.search(vector, assembly)
    assert not re.search(r"(callq|bl)\s+__(trunc|extend)", assembly)
