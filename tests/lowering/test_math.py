"""Every `math` op, against NumPy or Python."""

import math

import numpy as np
import pytest
from kernels import compiled, elementwise, same

import rt_types as rt
from rt_types.dialects import arith
from rt_types.dialects import math as math_dialect
from rt_types.elements import ELEMENTS
from rt_types.lowering.calls import signatures
from rt_types.lowering.emit.module import RULES

UNARY = {
    **{name: getattr(np, name) for name in "cbrt ceil cos cosh exp exp2 expm1 floor log log10 log1p log2 sin sinh sqrt tan tanh trunc".split()},
    **{name: getattr(np, "arc" + name[1:]) for name in "acos acosh asin asinh atan atanh".split()},
    "absf": np.abs, "roundeven": np.rint, "round": lambda x: np.trunc(x + np.copysign(0.5, x)), "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf), "erfc": np.vectorize(math.erfc),
}  # fmt: skip
BINARY = {"atan2": np.arctan2, "copysign": np.copysign, "powf": np.power}
NUMBERS = np.array([-np.inf, -2.5, -1.5, -0.5, -1e-3, 0, 0.25, 0.5, 1, 1.5, 2.5, 9, np.inf, np.nan])


def test_every_op_has_a_lowering():
    names = {op.name for dialect in (arith, math_dialect) for op in dialect.DIALECT.operations}
    assert names - RULES.keys() - signatures.RULES.keys() == {
        "arith.scaling_extf",
        "arith.scaling_truncf",
    }


@pytest.mark.parametrize(
    ("type", "tolerance"), [("f16", 2e-3), ("bf16", 2e-2), ("f32", 5e-7), ("f64", 1e-15)]
)
def test_float_functions(type, tolerance):
    source = [elementwise(f"%r0 = math.{op} %a : {type}", [type], [type], op) for op in UNARY]
    source += [
        elementwise(f"%r0 = math.{op} %a, %b : {type}", [type] * 2, [type], op) for op in BINARY
    ]
    module, dtype = rt.compile("\n".join(source)), ELEMENTS[type].dtypes[0]
    for op, model in (UNARY | BINARY).items():
        operands = [x.ravel().astype(dtype) for x in np.meshgrid(*[NUMBERS] * (1 + (op in BINARY)))]
        module[op](*operands, out := np.empty_like(operands[0]))
        with np.errstate(all="ignore"):
            expected = model(*(x.astype(float) for x in operands)).astype(dtype)
        np.testing.assert_allclose(
            out.astype(float), expected.astype(float), rtol=tolerance, err_msg=op
        )


def test_classification():
    body = "\n".join(
        f"%r{i} = math.is{name} %a : f32"
        for i, name in enumerate(["nan", "inf", "finite", "normal"])
    )
    x = np.append(NUMBERS, 1e-40).astype(np.float32)
    compiled(elementwise(body, ["f32"], ["i1"] * 4))(x, *(out := np.empty((4, len(x)), bool)))
    same(
        out,
        [
            np.isnan(x),
            np.isinf(x),
            np.isfinite(x),
            np.isfinite(x) & (abs(x) >= np.finfo(np.float32).tiny),
        ],
    )


def test_ops_of_their_own_form():
    f = compiled("""
    func.func @f(%x: f64, %y: f64, %z: f64) -> (f64, f64, f64, f64) {
      %s, %c = math.sincos %x : f64
      %clamped = math.clampf %x to [%z, %y] : f64
      %fused = math.fma %x, %y, %z : f64
      return %s, %c, %clamped, %fused : f64, f64, f64, f64
    }""")
    x, y = 1 + 2**-30, 1 - 2**-30
    assert f(x, y, -1) == (math.sin(x), math.cos(x), y, -(2**-60))


def test_integer_functions_and_powers():
    f = compiled("""
    func.func @f(%a: i16, %n: i16, %x: f64) -> (i16, i16, i16, i16, i16, f64) {
      %0 = math.absi %a : i16
      %1 = math.ctlz %a : i16
      %2 = math.cttz %a : i16
      %3 = math.ctpop %a : i16
      %4 = math.ipowi %a, %n : i16
      %5 = math.fpowi %x, %n : f64, i16
      return %0, %1, %2, %3, %4, %5 : i16, i16, i16, i16, i16, f64
    }""")
    for a in (-12, -1, 0, 1, 2, 12):
        bits = f"{a % 2**16:016b}"
        counts = (abs(a), 16 - len(bits.lstrip("0")), 16 - len(bits.rstrip("0")), bits.count("1"))
        for n in (0, 1, 4) if a == 0 else (-3, -2, 0, 1, 4):
            assert f(a, n, -2.0) == (*counts, int(a**n), (-2.0) ** n)
