"""`rt-lower-complex`: complex ops become `arith` and `math` ops on the two parts.

While the pass runs, a complex number is a pair of values. It is packed into a struct only where it
meets an op of another dialect: a store, a call, a yield.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import llvm
from xdsl.dialects.builtin import AnyFloat, ArrayAttr, ComplexType, IntegerType, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import in_order
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.editing import erase
from rt_types.lowering.ir.target_pass import TargetPass
from rt_types.lowering.math.complex_formulas import FORMULAS, Complex
from rt_types.lowering.math.reals import Boolean, Real

# The other formulas pass through infinities and NaNs on the way to a finite result, so a promise
# about their operands does not hold for their steps.
_KEEPS_FASTMATH = {"complex.add", "complex.mul", "complex.sub"}
_PATHS = ((0,), (1,))


@dataclass(frozen=True)
class LowerComplex(TargetPass):
    name = "rt-lower-complex"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = [inner for inner in in_order(op) if inner.name.startswith("complex.")]
        parts: dict[SSAValue, tuple[SSAValue, SSAValue]] = {}
        for inner in ops:
            b = Builder(inner)
            found = _compute(b, inner, [_operand(b, inner, x, parts) for x in inner.operands])
            if isinstance(found, Complex):
                parts[inner.results[0]] = found.re.value, found.im.value
            else:
                inner.results[0].replace_all_uses_with(found.value)
        for inner in reversed(ops):
            if (result := inner.results[0]).first_use is not None:
                result.replace_all_uses_with(_pack(Builder(inner), parts[result], result.type))
            erase(inner)


def _struct(part: Attribute) -> Attribute:
    return llvm.LLVMStructType.from_type_list([part, part])


def _pack(b: Builder, parts: tuple[SSAValue, SSAValue], type: Attribute) -> SSAValue:
    return b.relabel(llvm_ops.insert(b, _struct(parts[0].type), _PATHS, parts), type)


def _operand(
    b: Builder, op: Operation, value: SSAValue, parts: Mapping[SSAValue, Sequence[SSAValue]]
) -> Complex | Real:
    if not isinstance(value.type, ComplexType):
        return Real(value, b)
    pair = parts.get(value)
    if pair is None:
        part = value.type.element_type
        struct = b.relabel(value, _struct(part))
        pair = [llvm_ops.extract(b, struct, path, part) for path in _PATHS]
    flags = op.properties if op.name in _KEEPS_FASTMATH else {}
    return Complex(*(Real(x, b, flags) for x in pair))


def _compute(b: Builder, op: Operation, operands: list[Complex | Real]) -> Complex | Real | Boolean:
    kind, type = op.name.removeprefix("complex."), op.result_types[0]
    match kind, operands:
        case "constant", _:
            part, pair = _part_of(type), reading.get(op, "value", ArrayAttr).data
            return Complex(*(Real(b.value("arith.constant", (), part, value=x), b) for x in pair))
        case "powi", [z, Real(power)]:
            exponent = Real(b.value("arith.sitofp", [power], _part_of(type)), b)
            return FORMULAS["pow"](z, Complex(exponent, exponent.like(0)))
        case "bitcast", [operand] if op.operand_types[0] == type:
            return operand
        case "bitcast", [Complex() as z]:
            return Real(_joined(b, z, type), b)
        case "bitcast", [Real(value)]:
            return _halves(b, value, _part_of(type))
    return FORMULAS[kind](*operands)


def _part_of(type: Attribute) -> Attribute:
    assert isinstance(type, ComplexType)
    part: Attribute = type.element_type
    return part


def _integers(part: Attribute) -> tuple[IntegerType, IntegerType]:
    """The integers as wide as one part, and as both."""
    assert isinstance(part, AnyFloat)
    return IntegerType(part.bitwidth), IntegerType(2 * part.bitwidth)


def _bitcast(b: Builder, value: SSAValue, type: Attribute) -> SSAValue:
    if isinstance(value.type, IntegerType) and isinstance(type, IntegerType):
        return b.relabel(value, type)
    return b.value("arith.bitcast", [value], type)


def _joined(b: Builder, z: Complex, type: Attribute) -> SSAValue:
    """The real part is the low half, as it is in the memory of every target of ours."""
    half, whole = _integers(z.re.value.type)
    low, high = (b.value("arith.extui", [_bitcast(b, x.value, half)], whole) for x in (z.re, z.im))
    high = b.value("arith.shli", [high, b.constant(half.bitwidth, whole)], whole)
    return _bitcast(b, b.value("arith.ori", [low, high], whole), type)


def _halves(b: Builder, value: SSAValue, part: Attribute) -> Complex:
    """The inverse of `_joined`."""
    half, whole = _integers(part)
    low = _bitcast(b, value, whole)
    high = b.value("arith.shrui", [low, b.constant(half.bitwidth, whole)], whole)
    return Complex(*(Real(_bitcast(b, b.integer(x, half), part), b) for x in (low, high)))
