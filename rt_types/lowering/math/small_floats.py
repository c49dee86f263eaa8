"""`rt-emulate-floats`: what a CPU cannot do with floats is done in `f64` and integers.

That is any op on a float of 8 bits or fewer, and a truncation that states its rounding mode.
"""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IntegerType,
    ModuleOp,
    VectorType,
    f32,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from rt_types.dialects.arith import ROUNDING_MODES
from rt_types.dialects.common import reading
from rt_types.lowering import support
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.editing import ops_in, replace
from rt_types.lowering.ir.fast_paths import operands_of
from rt_types.native.floats import AWAY_FROM_ZERO, TO_NEAREST_AWAY, TO_NEAREST_EVEN, TOWARD_ZERO
from rt_types.types.shaped import lane_type


class Format(NamedTuple):
    """A code is the bits of a float without its sign."""

    mantissa_bits: int
    bias: int
    largest: int
    """The code of the largest finite number."""
    overflow: int
    """The code that stands for anything larger."""
    nan: int | None

    @property
    def has_infinity(self) -> bool:
        return self.overflow not in (self.largest, self.nan)


FORMATS = {
    "f32": Format(23, 127, 0x7F7FFFFF, 0x7F800000, 0x7FC00000),
    "f16": Format(10, 15, 0x7BFF, 0x7C00, 0x7E00),
    "bf16": Format(7, 127, 0x7F7F, 0x7F80, 0x7FC0),
    "f8E3M4": Format(4, 3, 0x6F, 0x70, 0x78),
    "f8E4M3": Format(3, 7, 0x77, 0x78, 0x7C),
    "f8E5M2": Format(2, 15, 0x7B, 0x7C, 0x7E),
    "f8E4M3FN": Format(3, 7, 0x7E, 0x7F, 0x7F),
    # These have no negative zero: its bits are their NaN.
    "f8E4M3FNUZ": Format(3, 8, 0x7F, 0x80, 0x80),
    "f8E4M3B11FNUZ": Format(3, 11, 0x7F, 0x80, 0x80),
    "f8E5M2FNUZ": Format(2, 16, 0x7F, 0x80, 0x80),
    "f6E2M3FN": Format(3, 1, 0x1F, 0x1F, None),
    "f6E3M2FN": Format(2, 3, 0x1F, 0x1F, None),
    "f4E2M1FN": Format(1, 1, 0x7, 0x7, None),
}
_POWER_OF_TWO = "f8E8M0FNU"
"""A bare exponent, with no sign and no zero. As upstream does, a truncation drops the mantissa."""

_ROUNDINGS = {  # For a positive and for a negative number.
    "to_nearest_even": (TO_NEAREST_EVEN, TO_NEAREST_EVEN),
    "downward": (TOWARD_ZERO, AWAY_FROM_ZERO),
    "upward": (AWAY_FROM_ZERO, TOWARD_ZERO),
    "toward_zero": (TOWARD_ZERO, TOWARD_ZERO),
    "to_nearest_away": (TO_NEAREST_AWAY, TO_NEAREST_AWAY),
}
_USUAL = ("f32", "f64", "index", "integer_type")
"""Their names rule these out far sooner than `isinstance` would."""
_MOVES_BITS = ("arith.bitcast", "arith.constant", "arith.select")
CONVERSIONS = ("arith.extf", "arith.truncf", "arith.scaling_extf", "arith.scaling_truncf")


def _is_small(type: Attribute) -> bool:
    return isinstance(type, AnyFloat) and type.bitwidth <= 8


def _has_small_lanes(type: Attribute) -> bool:
    return type.name not in _USUAL and _is_small(lane_type(type))


def needs_emulation(op: Operation) -> bool:
    if op.name in _MOVES_BITS or not op.name.startswith(("arith.", "math.")):
        return False
    if op.name in CONVERSIONS and ("scaling" in op.name or reading.integer(op, "roundingmode")):
        return True
    return any(_has_small_lanes(value.type) for value in (*operands_of(op), *op.results))


@dataclass(frozen=True)
class EmulateFloats(ModulePass):
    name = "rt-emulate-floats"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        emulated = list(filter(needs_emulation, ops_in(op)))
        for inner in emulated:
            if isinstance(inner.results[0].type, VectorType):
                raise refuse(inner, "it is emulated only for scalars", "apply it to each element")
            if isinstance(inner.results[0].type, AnyFloat | IntegerType):
                replace(inner, _Emulation(inner).results(inner))
        if emulated:
            support.declare_called(op)


class _Emulation:
    def __init__(self, op: Operation) -> None:
        self.b = Builder(op)
        self.mode = ROUNDING_MODES[reading.integer(op, "roundingmode")]

    def results(self, op: Operation) -> list[SSAValue]:
        operands, types = op.operands, op.result_types
        if op.name in CONVERSIONS:
            value, *scales = map(self.to_f64, operands)
            for scale in scales:
                power = self._from_power(self._to_power(scale))
                name = "arith.mulf" if op.name.endswith("extf") else "arith.divf"
                value = self.b.value(name, [value, power], f64)
            return [self.from_f64(value, types[0])]
        wide = [self.to_f64(value) if _is_small(value.type) else value for value in operands]
        wide_types = [f64 if _is_small(type) else type for type in types]
        results = self.b.op(op.name, wide, wide_types, **op.properties).results  # type: ignore[arg-type]
        return [
            self.from_f64(result, type) if _is_small(type) else result
            for result, type in zip(results, types, strict=True)
        ]

    def to_f64(self, value: SSAValue) -> SSAValue:
        b, type = self.b, value.type
        # Denormals-are-zero would lose an f32 subnormal, which matters only to a stated rounding.
        if not _is_small(type) and (type != f32 or self.mode == "to_nearest_even"):
            return value if type == f64 else b.value("arith.extf", [value], f64)
        assert isinstance(type, AnyFloat)
        bits = b.value(
            "arith.extui", [b.value("arith.bitcast", [value], IntegerType(type.bitwidth))], i64
        )
        if type.name == _POWER_OF_TWO:
            return self._from_power(bits)
        format, sign = FORMATS[type.name], 1 << type.bitwidth - 1
        code = self._integer("andi", bits, sign - 1)
        (number,) = support.call(b, "rt.decode_float", code, format.mantissa_bits, format.bias)
        is_nan = (
            self._is(bits, "eq", sign)
            if format.nan == sign
            else self._is(code, "ugt", format.largest)
        )
        number = self._choose(is_nan, float("nan"), number)
        if format.has_infinity:
            number = self._choose(self._is(code, "eq", format.overflow), float("inf"), number)
        return self._choose(
            self._is(bits, "uge", sign), b.value("arith.negf", [number], f64), number
        )

    def from_f64(self, value: SSAValue, type: Attribute) -> SSAValue:
        b = self.b
        assert isinstance(type, AnyFloat)
        if type == f64:
            return value
        bits = self._to_power(value) if type.name == _POWER_OF_TWO else self._encode(value, type)
        return b.value("arith.bitcast", [b.integer(bits, IntegerType(type.bitwidth))], type)

    def _encode(self, value: SSAValue, type: AnyFloat) -> SSAValue:
        b, format, sign = self.b, FORMATS[type.name], 1 << type.bitwidth - 1
        is_negative = self._is(b.value("arith.bitcast", [value], i64), "slt", 0)
        magnitude = b.value("math.absf", [value], f64)
        bounded = b.value("arith.minnumf", [magnitude, self._constant(2.0**199)], f64)
        positive, negative = _ROUNDINGS[self.mode]
        rounding = self._choose(is_negative, negative, positive)
        (code,) = support.call(
            b, "rt.encode_float", bounded, format.mantissa_bits, format.bias, rounding
        )
        is_capped = b.all(
            self._is(rounding, "eq", TOWARD_ZERO), b.value("math.isfinite", [value], i1)
        )
        beyond = self._choose(b.truth(is_capped), format.largest, format.overflow)
        code = self._choose(self._is(code, "ugt", format.largest), beyond, code)
        if format.nan is not None:
            code = self._choose(b.value("math.isnan", [value], i1), format.nan, code)
        if format.nan == sign:
            is_negative = b.truth(b.all(is_negative, self._is(code, "ne", 0)))
        return self._choose(is_negative, self._integer("ori", code, sign), code)

    def _to_power(self, value: SSAValue) -> SSAValue:
        b = self.b
        bits = b.value("arith.bitcast", [b.value("math.absf", [value], f64)], i64)
        exponent = self._integer("subi", self._integer("shrui", bits, 52), 1023 - 127)
        return self._integer("minsi", self._integer("maxsi", exponent, 0), 0xFF)

    def _from_power(self, bits: SSAValue) -> SSAValue:
        shifted = self._integer("shli", self._integer("addi", bits, 1023 - 127), 52)
        power = self.b.value("arith.bitcast", [shifted], f64)
        return self._choose(self._is(bits, "eq", 0xFF), float("nan"), power)

    def _constant(self, value: SSAValue | float) -> SSAValue:
        if isinstance(value, float):
            return self.b.value("arith.constant", (), f64, value=FloatAttr(value, f64))
        return self.b.integer(value) if isinstance(value, int) else value

    def _integer(self, name: str, left: SSAValue, right: int) -> SSAValue:
        return self.b.value(f"arith.{name}", [left, self._constant(right)], i64)

    def _is(self, left: SSAValue, predicate: str, right: int) -> SSAValue:
        return self.b.cmpi(predicate, left, self._constant(right))

    def _choose(
        self, condition: SSAValue, then: SSAValue | float, otherwise: SSAValue | float
    ) -> SSAValue:
        return self.b.choose(condition, self._constant(then), self._constant(otherwise))
