"""Every `arith` op, against Python's integers and NumPy's floats."""

import itertools
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from kernels import compiled, elementwise, same

import rt_types as rt
from rt_types.elements import ELEMENTS
from rt_types.lowering.math.small_floats import FORMATS


def toward_zero(a, b):
    return int(Fraction(a, b))


SIGNED = {
    "addi": operator.add, "subi": operator.sub, "muli": operator.mul, "andi": operator.and_, "ori": operator.or_,
    "xori": operator.xor, "minsi": min, "maxsi": max, "divsi": toward_zero, "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b), "remsi": lambda a, b: a - b * toward_zero(a, b), "shrsi": operator.rshift,
    **{f"cmpi {p},": getattr(operator, p.lstrip("s")) for p in ("eq", "ne", "slt", "sle", "sgt", "sge")},
}  # fmt: skip
UNSIGNED = {
    "minui": min, "maxui": max, "divui": operator.floordiv, "remui": operator.mod, "ceildivui": lambda a, b: -(-a // b),
    "shli": operator.lshift, "shrui": operator.rshift,
    **{f"cmpi {p},": getattr(operator, p[1:]) for p in ("ult", "ule", "ugt", "uge")},
}  # fmt: skip


@pytest.mark.parametrize(
    ("type", "bits"), [("i8", 8), ("i24", 24), ("i32", 32), ("index", 64), ("i128", 128)]
)
def test_integer_ops(type, bits):
    ops, half = SIGNED | UNSIGNED, 1 << bits - 1

    def wrapped(number):
        return (number + half) % (2 * half) - half

    module = rt.compile("\n".join(
        f'func.func @"{op}"(%a: {type}, %b: {type}) -> {result} {{ %r = arith.{op} %a, %b : {type}  return %r : {result} }}'
        for op in ops for result in ["i1" if "cmpi" in op else type]
    ))  # fmt: skip
    numbers = [-half, -half + 1, -7, -2, -1, 0, 1, 2, 3, 7, half - 1]
    for (op, model), a, b in itertools.product(ops.items(), numbers, numbers):
        divides = "div" in op or "rem" in op
        if (divides and (b == 0 or (a, b) == (-half, -1))) or (
            op.startswith("sh") and not 0 <= b < bits
        ):
            continue
        expected = model(a, b) if op in SIGNED else model(a % (2 * half), b % (2 * half))
        assert module[op](a, b) == (expected if "cmpi" in op else wrapped(expected)), (op, a, b)


def test_extended_integer_ops():
    f = compiled("""
    func.func @f(%a: i64, %b: i64) -> (i64, i1, i64, i64, i64) {
      %sum, %carry = arith.addui_extended %a, %b : i64, i1
      %low, %high = arith.mulsi_extended %a, %b : i64
      %u:2 = arith.mului_extended %a, %b : i64
      return %sum, %carry, %low, %high, %u#1 : i64, i1, i64, i64, i64
    }""")
    for a, b in itertools.product([-(2**63), -3, 0, 5, 2**62 + 1], repeat=2):
        x, y = a % 2**64, b % 2**64
        expected = (x + y, x + y >= 2**64, a * b, a * b >> 64, x * y >> 64)
        assert [n % 2**64 for n in f(a, b)] == [n % 2**64 for n in expected]


@pytest.mark.parametrize(
    ("op", "source", "result", "value", "expected"),
    [
        ("extsi", "i8", "i64", -3, -3), ("extui", "i8", "i64", -3, 253), ("extsi", "i1", "i8", True, -1),
        ("trunci", "i32", "i8", 385, -127), ("index_cast", "i8", "index", -3, -3), ("index_castui", "i8", "index", -3, 253),
        ("index_cast", "index", "i16", 65537, 1), ("index_cast", "index", "i128", -5, -5), ("sitofp", "i8", "f32", -3, -3.0),
        ("uitofp", "i8", "f64", -3, 253.0), ("fptosi", "f32", "i32", -2.75, -2), ("fptoui", "f64", "i8", 200.5, -56),
        ("bitcast", "f32", "i32", 1.0, 0x3F800000), ("bitcast", "i16", "bf16", 0x4040, 3.0), ("extf", "f16", "f64", 0.5, 0.5),
        ("sitofp", "i128", "f64", -(2**100), -(2.0**100)), ("fptosi", "f32", "i128", 2.0**100, 2**100),
        ("uitofp", "i128", "f32", 2**127, 2.0**127), ("fptoui", "f64", "i128", 2.0**90, 2**90),
    ],
)  # fmt: skip
def test_casts(op, source, result, value, expected):
    body = f"%r = arith.{op} %a : {source} to {result}"
    assert (
        compiled(f"func.func @f(%a: {source}) -> {result} {{ {body}  return %r : {result} }}")(
            value
        )
        == expected
    )


FLOAT_OPS = {
    "addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "remf": np.fmod,
    "minimumf": np.minimum, "maximumf": np.maximum, "minnumf": np.fmin, "maxnumf": np.fmax,
}  # fmt: skip
ORDERED = {
    "eq": np.equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "le": np.less_equal,
    "ne": np.not_equal,
}


@pytest.mark.parametrize("cpu", ["host", "generic"])
@pytest.mark.parametrize("type", ["f8E4M3FN", "f16", "bf16", "f32", "f64"])
def test_float_ops(type, cpu):
    dtype = ELEMENTS[type].dtypes[0]
    numbers = [-np.inf, -3.5, -1, 0, 0.1, 1, 2, 7.25, 300, np.inf, np.nan]
    a, b = (x.ravel().astype(dtype) for x in np.meshgrid(numbers, numbers))
    predicates = [
        "false",
        "true",
        "ord",
        "uno",
        *(kind + name for kind in "ou" for name in ORDERED),
    ]
    source = [
        elementwise(f"%r0 = arith.{op} %a, %b : {type}", [type] * 2, [type], op) for op in FLOAT_OPS
    ]
    source += [
        elementwise(f"%r0 = arith.cmpf {p}, %a, %b : {type}", [type] * 2, ["i1"], p)
        for p in predicates
    ]
    module, x, y = rt.compile("\n".join(source), cpu=cpu), a.astype(float), b.astype(float)
    with np.errstate(all="ignore"):
        for op, model in FLOAT_OPS.items():
            module[op](a, b, out := np.empty_like(a))
            same(out.astype(float), model(x, y).astype(dtype).astype(float))
    unordered = np.isnan(x) | np.isnan(y)
    expected = {"false": x < x, "true": ~(x < x), "ord": ~unordered, "uno": unordered}
    for name, model in ORDERED.items():
        expected |= {"o" + name: model(x, y) & ~unordered, "u" + name: model(x, y) | unordered}
    for predicate in predicates:
        module[predicate](a, b, out := np.empty(a.shape, bool))
        same(out, expected[predicate])


def every_value(type):
    element = ELEMENTS[type]
    return np.arange(1 << element.bits).astype(f"u{element.size_bytes}").view(element.dtypes[0])


@pytest.mark.parametrize("type", [name for name in FORMATS if name != "f32"])
def test_narrow_floats_convert_as_ml_dtypes_does(type):
    """Every value, every midpoint between two, and the neighbours of each midpoint."""
    narrow = every_value(type)
    with np.errstate(all="ignore"):
        exact = narrow.astype(np.float32)
        finite = np.unique(exact[np.isfinite(exact)]).astype(float)
        middle = ((finite[1:] + finite[:-1]) / 2).astype(np.float32)
        wide = np.concatenate(
            [
                exact,
                exact * 1.5,
                middle,
                np.nextafter(middle, -np.inf),
                np.nextafter(middle, np.inf),
            ]
        )
        expected = wide.astype(narrow.dtype).astype(np.float32)
    module = rt.compile(
        elementwise(f"%r0 = arith.extf %a : {type} to f32", [type], ["f32"], "widen")
        + elementwise(f"%r0 = arith.truncf %a : f32 to {type}", ["f32"], [type], "narrow"),
        cpu="generic",
    )
    module.widen(narrow, out := np.empty_like(exact))
    same(out, exact)
    module.narrow(wide, out := np.empty(wide.shape, narrow.dtype))
    with np.errstate(all="ignore"):
        same(out.astype(np.float32), expected)
        same(
            np.signbit(out.astype(np.float32))[~np.isnan(expected)],
            np.signbit(expected)[~np.isnan(expected)],
        )


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("to_nearest_even", [2048, -2048, 2052, np.inf]),
        ("downward", [2048, -2050, 2050, 65504]),
        ("upward", [2050, -2048, 2052, np.inf]),
        ("toward_zero", [2048, -2048, 2050, 65504]),
        ("to_nearest_away", [2050, -2050, 2052, np.inf]),
    ],
)
def test_rounding_modes(mode, expected):
    """Above 2048, the values of f16 lie 2 apart."""
    f = compiled(
        f"func.func @f(%a: f32) -> f16 {{ %r = arith.truncf %a {mode} : f32 to f16  return %r : f16 }}"
    )
    assert [f(x) for x in (2049, -2049, 2051, 1e6)] == expected


def test_scaling():
    f = compiled("""
    func.func @f(%x: f32, %scale: f8E8M0FNU) -> (f4E2M1FN, f32) {
      %small = arith.scaling_truncf %x, %scale : f32, f8E8M0FNU to f4E2M1FN
      %back = arith.scaling_extf %small, %scale : f4E2M1FN, f8E8M0FNU to f32
      return %small, %back : f4E2M1FN, f32
    }""")
    assert f(-100.0, ml_dtypes.float8_e8m0fnu(32)) == (-3.0, -96.0)


def test_constants_keep_their_bits():
    assert str(compiled("""
    func.func @f() -> (f32, f16, bf16, f64, f8E5M2, i1, index, i128) {
      %0 = arith.constant 0xFF800000 : f32
      %1 = arith.constant -0.0 : f16
      %2 = arith.constant 1.5 : bf16
      %3 = arith.constant 0x7FF8000000000000 : f64
      %4 = arith.constant -1.75 : f8E5M2
      %5 = arith.constant true
      %6 = arith.constant -9223372036854775808 : index
      %7 = arith.constant 36893488147419103232 : i128
      return %0, %1, %2, %3, %4, %5, %6, %7 : f32, f16, bf16, f64, f8E5M2, i1, index, i128
    }""")()) == str((-np.inf, -0.0, 1.5, np.nan, -1.75, True, -(2**63), 2**65))  # fmt: skip


def test_a_bf16_result_of_a_function_that_may_fail():
    """LLVM once aborted on widening it."""
    f = rt.compile("""func.func @f(%x: memref<bf16>, %p: i1) -> (memref<2xf32>, bf16) {
        cf.assert %p, "no"
        %y = memref.alloc() : memref<2xf32>
        %a = memref.load %x[] : memref<bf16>
        return %y, %a : memref<2xf32>, bf16
    }""").f
    for bits in 0x8000, 0x8001, 0x007F, 0xBFC0, 0xFF80:
        wanted = np.uint32(bits << 16).view("f4").item()
        assert f(np.array(bits, "u2").view("bfloat16"), True)[1].hex() == wanted.hex()


@pytest.mark.parametrize("cpu", ["host", "generic"])
def test_only_the_sign_of_a_bf16_from_another_function(cpu):
    """LLVM aborts on this unless it is kept from knowing the type."""
    f = rt.compile("""func.func private @load(%x: memref<2xbf16>, %p: i1) -> bf16 {
        cf.assert %p, "no"
        %c0 = arith.constant 0 : index
        %a = memref.load %x[%c0] : memref<2xbf16>
        return %a : bf16
    }
    func.func @f(%x: memref<2xbf16>, %p: i1, %y: bf16) -> i16 {
        %a = call @load(%x, %p) : (memref<2xbf16>, i1) -> bf16
        %c1 = arith.constant 1 : index
        %b = arith.negf %a : bf16
        memref.store %b, %x[%c1] : memref<2xbf16>
        %bits = arith.bitcast %y : bf16 to i16
        %c15 = arith.constant 15 : i16
        %sign = arith.shrui %bits, %c15 : i16
        return %sign : i16
    }""", cpu=cpu).f  # fmt: skip
    for bits in 0x0000, 0x8001, 0x3FC0, 0x7FC1, 0xFF80:
        x = np.array([bits, 0], "u2")
        assert (f(x.view("bfloat16"), True, -1.0), x[1]) == (1, bits ^ 0x8000)
