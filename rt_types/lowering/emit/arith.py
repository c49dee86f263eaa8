"""The rules for `arith`."""

from collections.abc import Sequence
from functools import partial

from xdsl.ir import Operation

from rt_types.dialects.arith import PREDICATES
from rt_types.dialects.common import reading
from rt_types.lowering.emit.conversions import (
    as_bits,
    computed,
    convert_float,
    float_to_integer,
    integer_to_float,
    is_emulated,
    with_sign,
)
from rt_types.lowering.emit.rule import Rule, flags, result_type
from rt_types.lowering.emit.types import constant, type_text
from rt_types.native.ir_text import FunctionText, Value
from rt_types.types.shaped import lane_type

_BINARY = {
    "addi": "add", "subi": "sub", "muli": "mul", "divsi": "sdiv", "divui": "udiv",
    "remsi": "srem", "remui": "urem", "andi": "and", "ori": "or", "xori": "xor",
    "addf": "fadd", "subf": "fsub", "mulf": "fmul", "divf": "fdiv", "remf": "frem",
}  # fmt: skip
_SHIFTS = {"shli": "shl", "shrsi": "ashr", "shrui": "lshr"}
_INTRINSICS = {
    "minsi": "smin", "maxsi": "smax", "minui": "umin", "maxui": "umax",
    "minimumf": "minimum", "maximumf": "maximum", "minnumf": "minnum", "maxnumf": "maxnum",
}  # fmt: skip
_CASTS = {"extsi": "sext", "extui": "zext", "trunci": "trunc", "bitcast": "bitcast"}


def _kind(op: Operation) -> str:
    return op.name.removeprefix("arith.")


def _frozen(f: FunctionText, value: Value) -> Value:
    """Freeze a value that may be poison, since a branch on poison could crash."""
    return f.value(value.type, f"freeze {value}")


def _binary(f: FunctionText, op: Operation, a: Value, b: Value) -> Value:
    return computed(f, partial(f.binary, f"{_BINARY[_kind(op)]} {flags(op)}"), a, b)


def _shift(f: FunctionText, op: Operation, a: Value, b: Value) -> Value:
    shifted = f.binary(f"{_SHIFTS[_kind(op)]} {flags(op)}", a, b)
    amount = reading.constant_integer(op.operands[1])
    return shifted if amount in range(int(a.lane_type[1:])) else _frozen(f, shifted)


def extreme(f: FunctionText, name: str, a: Value, b: Value, flags: str = "") -> Value:
    """One of LLVM's intrinsics for the lesser or the greater of two numbers."""

    def expanded(x: Value, y: Value) -> Value:
        # Of two equal numbers only zeros can differ, and then the sign bits decide.
        tie = f.binary("or" if name == "minimum" else "and", as_bits(f, x), as_bits(f, y))
        result = f.select(f.compare(x, "olt" if name == "minimum" else "ogt", y), x, y)
        result = f.select(f.compare(x, "oeq", y), f.cast("bitcast", tie, x.type), result)
        return f.select(f.compare(x, "uno", y), f.binary("fadd", x, y), result)

    native = partial(f.intrinsic, name, flags=flags)
    return computed(f, expanded if needs_expansion(f, name) else native, a, b)


def needs_expansion(f: FunctionText, name: str) -> bool:
    """LLVM 22 aborts on these for armv7's doubles, and without an FPU calls what few libms have."""
    return name in ("minimum", "maximum") and f.module.architecture in ("", "armv7", "riscv32")


def _intrinsic(f: FunctionText, op: Operation, a: Value, b: Value) -> Value:
    return extreme(f, _INTRINSICS[_kind(op)], a, b, flags(op))


def _negate(f: FunctionText, op: Operation, value: Value) -> Value:
    if is_emulated(f, value):
        return with_sign(f, value, f.binary("xor", as_bits(f, value), -1))
    return f.value(value.type, f"fneg {flags(op)} {value}")


def _cast(f: FunctionText, op: Operation, value: Value) -> Value:
    kind, type = _kind(op), result_type(op)
    is_from_wide = (kind, type) == ("trunci", "<3 x i8>") and int(value.lane_type[1:]) > 32
    if is_from_wide and f.module.architecture in ("", "aarch64"):
        # LLVM 22 aborts if it has to store this truncation. A fence keeps it in two steps.
        halfway = f.cast("bitcast", f.cast("trunc", value, "<3 x i32>"), "<3 x float>")
        value = as_bits(f, f.intrinsic("arithmetic.fence", halfway))
    return f.cast(f"{_CASTS[kind]} {flags(op)}", value, type)


def _convert(f: FunctionText, op: Operation, value: Value) -> Value:
    kind, lane = _kind(op), type_text(lane_type(op.results[0].type))
    if kind.endswith("tofp"):
        return integer_to_float(f, value, lane, kind == "sitofp")
    if kind.startswith("fpto"):
        return _frozen(f, float_to_integer(f, value, lane, kind == "fptosi"))
    return convert_float(f, value, lane, flags(op))


def _compare(f: FunctionText, op: Operation, a: Value, b: Value) -> Value:
    predicate = PREDICATES[op.name][reading.integer(op, "predicate")]
    return computed(f, lambda x, y: f.compare(x, f"{flags(op)} {predicate}", y), a, b)


def _rounded_division(f: FunctionText, op: Operation, a: Value, b: Value) -> Value:
    """Division rounds toward zero, so an inexact quotient may be one short of where it belongs."""
    sign = "u" if op.name.endswith("ui") else "s"
    quotient = f.binary(f"{sign}div", a, b)
    is_short = f.compare(f.binary(f"{sign}rem", a, b), "ne", 0)
    is_floor = "floor" in op.name
    if sign == "s":
        is_on_that_side = f.compare(f.binary("xor", a, b), "slt" if is_floor else "sge", 0)
        is_short = f.binary("and", is_short, is_on_that_side)
    return f.binary("sub" if is_floor else "add", quotient, f.cast("zext", is_short, a.type))


def _add_extended(f: FunctionText, op: Operation, a: Value, b: Value) -> Sequence[Value]:
    total = f.binary("add", a, b)
    return total, f.compare(total, "ult", a)


def _multiply_extended(f: FunctionText, op: Operation, a: Value, b: Value) -> Sequence[Value]:
    bits, extend = int(a.lane_type[1:]), "sext" if "mulsi" in op.name else "zext"
    wide = a.type_with(f"i{2 * bits}")
    product = f.binary("mul", f.cast(extend, a, wide), f.cast(extend, b, wide))
    low = f.cast("trunc", product, a.type)
    return low, f.cast("trunc", f.binary("lshr", product, bits), a.type)


_RULES: dict[str, Rule] = {
    **dict.fromkeys(_BINARY, _binary),
    **dict.fromkeys(_SHIFTS, _shift),
    **dict.fromkeys(_INTRINSICS, _intrinsic),
    **dict.fromkeys(_CASTS, _cast),
    **dict.fromkeys(("extf", "truncf", "sitofp", "uitofp", "fptosi", "fptoui"), _convert),
    **dict.fromkeys(("cmpi", "cmpf"), _compare),
    **dict.fromkeys(("ceildivsi", "ceildivui", "floordivsi"), _rounded_division),
    **dict.fromkeys(("mulsi_extended", "mului_extended"), _multiply_extended),
    "addui_extended": _add_extended,
    "constant": lambda f, op: constant(op.properties["value"], op.results[0].type),
    "negf": _negate,
    "select": lambda f, op, *operands: f.select(*operands),
}

RULES = {f"arith.{name}": rule for name, rule in _RULES.items()}
