"""Conversions between numbers, which round once and give the same bits on every CPU.

LLVM's own do not. It narrows to bf16 with an instruction that flushes subnormals, takes integers to
bf16 through a second rounding, and on some targets aborts on wide integers or calls a helper that
no library has. The code here has no branches, so loops over it vectorise. It never computes with a
subnormal, so flush-to-zero and denormals-are-zero do not change its results.
"""

from collections.abc import Callable
from typing import NamedTuple

from rt_types.native.ir_text import FunctionText, Value, double


class _Format(NamedTuple):
    bits: int
    mantissa_bits: int
    bias: int

    @property
    def infinity(self) -> int:
        return 2 * self.bias + 1 << self.mantissa_bits

    @property
    def quiet_nan(self) -> int:
        return self.infinity | 1 << self.mantissa_bits - 1

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1


FORMATS = {
    "half": _Format(16, 10, 15),
    "bfloat": _Format(16, 7, 127),
    "float": _Format(32, 23, 127),
    "double": _Format(64, 52, 1023),
}


def is_emulated(f: FunctionText, value: Value) -> bool:
    """Whether it is a 16-bit float that LLVM should neither convert nor compute with."""
    if value.type.endswith(("half", "half>")):
        return f.module.architecture != "aarch64" and "f16c" not in f.module.features
    return value.type.endswith(("bfloat", "bfloat>"))


def as_bits(f: FunctionText, value: Value) -> Value:
    return _cast(f, "bitcast", value, f"i{FORMATS[value.lane_type].bits}")


def received_bits(f: FunctionText, value: Value) -> Value:
    """Those of a float from another function.

    For x86, LLVM aborts if another block uses only the sign of a `bfloat`. It has no such fault with a
    `half`, and the fence keeps it from seeing through that.
    """
    if value.type == "bfloat" and f.module.architecture in ("", "i686", "x86_64"):
        value = f.intrinsic("arithmetic.fence", f.cast("bitcast", value, "half"))
    return as_bits(f, value)


def with_sign(f: FunctionText, value: Value, sign: Value) -> Value:
    """`value` with the highest bit of the integer `sign`."""
    mask = FORMATS[value.lane_type].sign
    bits = f.binary(
        "or", f.binary("and", as_bits(f, value), mask - 1), f.binary("and", sign, -mask)
    )
    return f.cast("bitcast", bits, value.type)


def _cast(f: FunctionText, opcode: str, value: Value, lane: str) -> Value:
    return f.cast(opcode, value, value.type_with(lane))


def _resized(f: FunctionText, value: Value, bits: int) -> Value:
    return _cast(f, "zext" if int(value.lane_type[1:]) < bits else "trunc", value, f"i{bits}")


def convert_float(f: FunctionText, value: Value, lane: str, flags: str = "") -> Value:
    """`value` as the nearest float whose lanes have the type `lane`."""
    source, result = value.lane_type, Value(value.type_with(lane), "poison")
    if source == lane:
        return value
    if FORMATS[source].bits < FORMATS[lane].bits:
        if not is_emulated(f, value):
            return _cast(f, f"fpext {flags}", value, lane)
        return _cast(f, "bitcast", _extended(f, value, lane), lane)
    if (source, lane) == ("float", "bfloat"):
        return _cast(f, "bitcast", _upper_half(f, value), lane)
    # Most CPUs that convert f16 do so only from f32.
    if is_emulated(f, result) or (source, lane) == ("double", "half"):
        return _cast(f, "bitcast", _truncated(f, value, lane), lane)
    return _cast(f, f"fptrunc {flags}", value, lane)


def widened(f: FunctionText, compute: Callable[..., Value], *operands: Value) -> Value:
    """Compute in f32 where the operands have 16 bits, and round a float result."""
    lane = operands[0].lane_type
    if lane not in ("half", "bfloat"):
        return compute(*operands)
    result = compute(*(convert_float(f, operand, "float") for operand in operands))
    return convert_float(f, result, lane) if result.lane_type == "float" else result


def computed(f: FunctionText, compute: Callable[..., Value], *operands: Value) -> Value:
    """Compute in the operands' own type if LLVM may. For one basic operation, f32 rounds alike."""
    return widened(f, compute, *operands) if is_emulated(f, operands[0]) else compute(*operands)


def _extended(f: FunctionText, value: Value, lane: str) -> Value:
    old, new = FORMATS[value.lane_type], FORMATS[lane]
    bits = _resized(f, as_bits(f, value), new.bits)
    if old.bias == new.bias:
        return f.binary("shl", bits, new.bits - old.bits)
    code = f.binary("and", bits, old.sign - 1)
    moved = f.binary("shl", code, new.mantissa_bits - old.mantissa_bits)
    result = f.binary("add", moved, new.bias - old.bias << new.mantissa_bits)
    steps = _cast(f, "sitofp", _resized(f, code, 32), lane)
    step = steps.filled(double(2.0 ** (1 - old.bias - old.mantissa_bits)))
    small = as_bits(f, f.binary("fmul", steps, step))
    if value.lane_type == "bfloat":
        # LLVM aborts if only the sign of a bf16's bits is used, and it takes `code` for an `fabs`.
        # The hardware gives the same number, or else a zero.
        wide = _cast(f, "fpext", convert_float(f, value, "float"), lane)
        small = f.binary("or", small, as_bits(f, wide))
    for predicate, limit, special in (
        ("slt", 1 << old.mantissa_bits, small),
        ("eq", old.infinity, code.filled(new.infinity)),
        ("sgt", old.infinity, f.binary("or", moved, new.quiet_nan)),
    ):
        result = f.select(f.compare(code, predicate, limit), special, result)
    sign = f.binary("shl", f.binary("and", bits, old.sign), new.bits - old.bits)
    return f.binary("or", result, sign)


def _upper_half(f: FunctionText, value: Value) -> Value:
    """A bf16 is the upper half of an f32. Adding just under half of its last place rounds it."""
    bits = as_bits(f, value)
    nudge = f.binary("add", f.binary("and", f.binary("lshr", bits, 16), 1), 0x7FFF)
    quiet = f.binary("or", bits, FORMATS["float"].quiet_nan)
    rounded = f.select(f.compare(value, "uno", value), quiet, f.binary("add", bits, nudge))
    return _resized(f, f.binary("lshr", rounded, 16), 16)


def _truncated(f: FunctionText, value: Value, lane: str) -> Value:
    """The hardware rounds, by adding a power of two whose last place is that of the result."""
    old, new = FORMATS[value.lane_type], FORMATS[lane]
    bits, dropped = as_bits(f, value), old.mantissa_bits - new.mantissa_bits
    lowest, overflow = (old.bias + e << old.mantissa_bits for e in (1 - new.bias, new.bias + 1))
    code = f.binary("and", bits, old.sign - 1)
    bounded = f.intrinsic("smin", code, code.filled(overflow))
    binade = f.intrinsic("smax", f.binary("and", bounded, old.infinity), code.filled(lowest))
    power = f.binary("add", binade, dropped << old.mantissa_bits)
    total = f.binary("fadd", *(f.cast("bitcast", term, value.type) for term in (bounded, power)))
    codes_below = f.binary("lshr", f.binary("sub", binade, lowest), dropped)
    number = f.binary("add", codes_below, f.binary("sub", as_bits(f, total), power))
    payload = f.binary("and", f.binary("lshr", code, dropped), new.sign - 1)
    nan = f.binary("or", payload, new.quiet_nan)
    result = f.select(f.compare(code, "sgt", old.infinity), nan, number)
    sign = f.binary("and", f.binary("lshr", bits, old.bits - new.bits), new.sign)
    return _resized(f, f.binary("or", result, sign), new.bits)


def integer_to_float(f: FunctionText, value: Value, lane: str, is_signed: bool) -> Value:
    """An integer that would be rounded twice is first cut to its leading bits, rounding to odd."""
    bits, opcode = int(value.lane_type[1:]), "sitofp" if is_signed else "uitofp"
    via = "double" if lane == "double" else "float"  # An f32 is exact in the range of f16.
    kept = 24 if lane == "bfloat" else 63
    if bits <= (24 if lane == "bfloat" else 64):
        return convert_float(f, _cast(f, opcode, value, via), lane)
    false, format = Value("i1", "false"), FORMATS[via]
    magnitude = f.intrinsic("abs", value, false) if is_signed else value
    cut = f.intrinsic("usub.sat", value.filled(bits - kept), f.intrinsic("ctlz", magnitude, false))
    leading = f.binary("lshr", magnitude, cut)
    is_inexact = f.compare(f.binary("shl", leading, cut), "ne", magnitude)
    odd = f.binary("or", *(_resized(f, x, 32 if kept < 32 else 64) for x in (leading, is_inexact)))
    exponent = _resized(f, cut, format.bits)
    exponent = f.intrinsic("umin", exponent, exponent.filled(format.bias))
    scale = f.binary("shl", f.binary("add", exponent, format.bias), format.mantissa_bits)
    if is_signed:
        scale = f.select(f.compare(value, "slt", 0), f.binary("or", scale, -format.sign), scale)
    number = f.binary("fmul", _cast(f, "sitofp", odd, via), _cast(f, "bitcast", scale, via))
    return convert_float(f, number, lane)


def float_to_integer(f: FunctionText, value: Value, lane: str, is_signed: bool) -> Value:
    """It is poison if it does not fit."""
    bits = int(lane[1:])
    if bits <= 64:
        wide = convert_float(f, value, "float") if is_emulated(f, value) else value
        return _cast(f, "fptosi" if is_signed else "fptoui", wide, lane)
    format, wide = FORMATS["double"], convert_float(f, value, "double")
    pattern, unit = as_bits(f, wide), 1 << format.mantissa_bits
    field = f.binary("lshr", f.binary("and", pattern, format.infinity), format.mantissa_bits)
    shift = f.binary("sub", field, format.bias + format.mantissa_bits)
    digits = f.binary("or", f.binary("and", pattern, unit - 1), unit)
    digits = f.select(f.compare(pattern, "slt", 0), f.binary("mul", digits, -1), digits)
    large = f.binary("shl", _cast(f, "sext", digits, lane), _resized(f, shift, bits))
    small = _cast(f, "sext", _cast(f, "fptosi", wide, "i64"), lane)
    return f.select(f.compare(shift, "sgt", 0), large, small)
