"""The rules for `math`. An op is an elementary function, an intrinsic of LLVM, or a call of libm."""

from functools import partial

from xdsl.ir import Operation

from rt_types.lowering.emit import elementary
from rt_types.lowering.emit.arith import extreme
from rt_types.lowering.emit.conversions import (
    FORMATS,
    as_bits,
    computed,
    convert_float,
    is_emulated,
    widened,
    with_sign,
)
from rt_types.lowering.emit.rule import Rule, each_lane, flags
from rt_types.native.ir_text import FunctionText, ModuleText, Value, has_fma, mangled
from rt_types.native.symbols import ELEMENTARY_FUNCTIONS

_EXACT_INTRINSICS = {"absf": "fabs", "copysign": "copysign", "ctpop": "ctpop"}
_INTRINSICS = {
    "roundeven": "nearbyint",  # Of the C libraries, only glibc has `roundeven`.
    **{name: name for name in ("ceil", "floor", "round", "sqrt", "trunc")},
    **{name: name for name in ("asin", "acos", "sinh", "cosh")},
}
_LIBM = ("acosh", "asinh", "atanh", "cbrt")
_DEFINED_AT_THE_EDGE = {"absi": "abs", "ctlz": "ctlz", "cttz": "cttz"}
_CLASS_MASKS = {"isnan": 0x003, "isinf": 0x204, "isnormal": 0x108, "isfinite": 0x1F8}


def _kind(op: Operation) -> str:
    return op.name.removeprefix("math.")


def _float_intrinsic(f: FunctionText, op: Operation, name: str, *operands: Value) -> Value:
    return widened(f, partial(f.intrinsic, name, flags=flags(op)), *operands)


def _can_fuse(module: ModuleText, lane: str) -> bool:
    if lane in ("half", "bfloat"):
        return lane == "half" and "avx512fp16" in module.features
    return has_fma(module.architecture, module.features)


def fused(f: FunctionText, op: Operation, a: Value, b: Value, c: Value) -> Value:
    """`a * b + c`, rounded once on every CPU.

    The product of narrower floats is exact in a double. The sum is rounded to odd, with the help of
    Knuth's two-sum, after which a second rounding does no harm.
    """
    if a.lane_type == "double" or _can_fuse(f.module, a.lane_type):
        return f.intrinsic("fma", a, b, c, flags=flags(op))
    x, y, z = (convert_float(f, operand, "double") for operand in (a, b, c))
    product = f.binary("fmul", x, y)
    total = f.binary("fadd", product, z)
    taken = f.binary("fsub", total, product)
    rest = f.binary("fsub", product, f.binary("fsub", total, taken))
    error, bits = f.binary("fadd", rest, f.binary("fsub", z, taken)), as_bits(f, total)
    overshoot = f.binary("lshr", f.binary("xor", bits, as_bits(f, error)), 63)
    odd = f.cast("bitcast", f.binary("or", f.binary("sub", bits, overshoot), 1), total.type)
    is_inexact = f.compare(error, "one", error.filled("0.0"))
    return convert_float(f, f.select(is_inexact, odd, total), a.lane_type)


def _elementary(f: FunctionText, name: str, *operands: Value) -> Value:
    return widened(f, partial(elementary.call, f, name), *operands)


def _libm(f: FunctionText, op: Operation, value: Value) -> Value:
    def scalar(x: Value) -> Value:
        return f.call(x.type, _kind(op) + "f" * (x.type == "float"), x, flags=flags(op))

    return widened(f, lambda wide: each_lane(f, scalar, wide), value)


def _rsqrt(f: FunctionText, op: Operation, value: Value) -> Value:
    root = _float_intrinsic(f, op, "sqrt", value)
    return computed(f, partial(f.binary, f"fdiv {flags(op)}"), value.filled("1.0"), root)


def _clamp(f: FunctionText, op: Operation, value: Value, low: Value, high: Value) -> Value:
    return extreme(f, "maximum", extreme(f, "minimum", value, high, flags(op)), low, flags(op))


def _exact(f: FunctionText, op: Operation, value: Value, *sign: Value) -> Value:
    if is_emulated(f, value):
        return with_sign(f, value, as_bits(f, sign[0] if sign else value.filled("0.0")))
    return f.intrinsic(_EXACT_INTRINSICS[_kind(op)], value, *sign, flags=flags(op))


def _classify(f: FunctionText, op: Operation, value: Value) -> Value:
    if is_emulated(f, value):
        format = FORMATS[value.lane_type]
        code, infinity = f.binary("and", as_bits(f, value), format.sign - 1), format.infinity
        low = 1 << format.mantissa_bits if _kind(op) == "isnormal" else 0
        predicate = {"isnan": "ugt", "isinf": "eq"}.get(_kind(op), "ult")
        return f.compare(f.binary("sub", code, low), predicate, infinity - low)
    mask = Value("i32", str(_CLASS_MASKS[_kind(op)]))
    return f.call(value.type_with("i1"), f"llvm.is.fpclass.{mangled(value)}", value, mask)


def _power_function(module: ModuleText, base_type: str, exponent_type: str) -> str:
    """Define `base ** abs(exponent)`, by squaring, in the order that compiler-rt multiplies."""
    name = f"rt.power.{base_type}.{exponent_type}"
    multiply, one = ("mul", "1") if base_type.startswith("i") else ("fmul", "1.0")
    with module.function(name, base_type, [base_type, exponent_type]) as f:
        base, exponent = f.parameters
        magnitude = f.intrinsic("abs", exponent, Value("i1", "false"))
        f.do("br label %step")
        f.start("step")
        result = f.value(base_type, f"phi {base_type} [{one}, %entry], [%result, %step]")
        square = f.value(base_type, f"phi {base_type} [{base.text}, %entry], [%square, %step]")
        bits = f.value(
            exponent_type, f"phi {exponent_type} [{magnitude.text}, %entry], [%bits, %step]"
        )
        product = f.binary(multiply, result, square)
        f.do(f"%result = select {f.cast('trunc', bits, 'i1')}, {product}, {result}")
        f.do(f"%square = {multiply} {square}, {square.text}")
        f.do(f"%bits = lshr {bits}, 1")
        f.require(f.compare(Value(exponent_type, "%bits"), "eq", 0), "step")
        f.do(f"ret {base_type} %result")
    return name


def power(f: FunctionText, base: Value, exponent: Value) -> Value:
    if exponent.type == "i1":
        exponent = f.cast("sext", exponent, "i8")
    raised = f.call(base.type, _power_function(f.module, base.type, exponent.type), base, exponent)
    if base.type.startswith("i"):  # The inverse rounds to 0, unless the base is 1 or -1.
        is_unit = f.binary("or", f.compare(base, "eq", 1), f.compare(base, "eq", -1))
        inverse = f.select(is_unit, raised, base.filled(0))
    else:
        inverse = f.binary("fdiv", base.filled("1.0"), raised)
    return f.select(f.compare(exponent, "slt", 0), inverse, raised)


def _powi(f: FunctionText, op: Operation, base: Value, exponent: Value) -> Value:
    return widened(f, lambda wide: each_lane(f, partial(power, f), wide, exponent), base)


_RULES: dict[str, Rule] = {
    **dict.fromkeys(_EXACT_INTRINSICS, _exact),
    **dict.fromkeys(
        _INTRINSICS,
        lambda f, op, *operands: _float_intrinsic(f, op, _INTRINSICS[_kind(op)], *operands),
    ),
    **dict.fromkeys(
        _DEFINED_AT_THE_EDGE,
        lambda f, op, a: f.intrinsic(_DEFINED_AT_THE_EDGE[_kind(op)], a, Value("i1", "false")),
    ),
    **dict.fromkeys(
        ELEMENTARY_FUNCTIONS, lambda f, op, *operands: _elementary(f, _kind(op), *operands)
    ),
    **dict.fromkeys(_LIBM, _libm),
    **dict.fromkeys(_CLASS_MASKS, _classify),
    **dict.fromkeys(("fpowi", "ipowi"), _powi),
    "clampf": _clamp,
    "fma": fused,
    "rsqrt": _rsqrt,
    "sincos": lambda f, op, a: [_elementary(f, name, a) for name in ("sin", "cos")],
}

RULES = {f"math.{name}": rule for name, rule in _RULES.items()}
