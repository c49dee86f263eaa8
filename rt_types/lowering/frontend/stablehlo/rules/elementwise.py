"""Elementwise ops. jaxlib has the formulas of most."""

from functools import partial

from xdsl.dialects.builtin import AnyFloat, ComplexType, IntegerType, f32, i1
from xdsl.ir import Attribute, SSAValue

from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Values
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op, is_unsigned
from rt_types.lowering.frontend.stablehlo.rules.delegation import attributes_of, formula
from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.ir.rules import signless
from rt_types.lowering.math.reals import Real
from rt_types.lowering.tensor.fusion.builder import Extents

_REAL = IntegerType | AnyFloat
_DELEGATED = """abs add and atan2 cbrt ceil clamp compare complex cosine count_leading_zeros divide
exponential exponential_minus_one floor imag is_finite log log_plus_one logistic maximum minimum
multiply negate not or popcnt power real reduce_precision remainder round_nearest_afz
round_nearest_even rsqrt select shift_left shift_right_arithmetic shift_right_logical sign sine sqrt
subtract tan tanh xor""".split()


def convert(b: ArrayBuilder, value: SSAValue, source: Attribute, target: Attribute) -> SSAValue:
    """A scalar's conversion. The types have their signedness."""
    if signless(source) == signless(target):
        return value
    if isinstance(source, ComplexType) and not isinstance(target, ComplexType):
        part = source.element_type
        return convert(b, b.value("complex.re", [value], part), part, target)
    if isinstance(source, AnyFloat) and isinstance(target, IntegerType) and target != i1:
        return _saturated(b, value, target)
    return formula(b, "convert", [value], [source, target])


def converted(b: ArrayBuilder, tensor: SSAValue, source: Attribute, target: Attribute) -> SSAValue:
    if signless(source) == signless(target):
        return tensor
    return b.elementwise(target, [tensor], lambda x: convert(b, x, source, target))


def split_complex(b: ArrayBuilder, z: SSAValue) -> Values:
    """Its real and its imaginary part. A real number has only itself."""
    if not isinstance(z.type, ComplexType):
        return [z]
    return [b.value(f"complex.{name}", [z], z.type.element_type) for name in ("re", "im")]


def _saturated(b: ArrayBuilder, value: SSAValue, target: IntegerType) -> SSAValue:
    """Out of range a float becomes the nearest integer, and NaN becomes 0."""
    assert isinstance(value.type, AnyFloat)
    x = Real(b.value("arith.extf", [value], f32) if value.type.bitwidth < 32 else value, b)
    bits, name = target.bitwidth, "arith.fptoui" if is_unsigned(target) else "arith.fptosi"
    low, end = (0, 2**bits) if is_unsigned(target) else (-(2 ** (bits - 1)), 2 ** (bits - 1))
    is_high = x.compare("oge", end)
    inside = x.unless(x.compare("olt", low), low).unless(x.compare("uge", end), 0)
    result = b.value(name, [inside.value], signless(target))
    return b.choose(is_high.value, b.constant(end - 1, result.type), result)


def _convert(b: Importer, op: Op) -> Values:
    return [converted(b, op.operands[0], op.element(0), op.result_element())]


def _delegated(b: Importer, op: Op) -> Values:
    types = [*map(op.element, range(len(op.operands))), op.result_element()]
    name = op.name.removeprefix("stablehlo.")
    if name in ("cbrt", "remainder") and isinstance(types[0], ComplexType):
        raise op.refuse("XLA does not define it for complex numbers", "take the two parts first")
    scalar = partial(formula, b, "or" if name == "add" and types[0] == i1 else name)
    return [b.elementwise(types[-1], op.operands, lambda *xs: scalar(xs, types, attributes_of(op)))]


def _bitcast(b: Importer, op: Op) -> Values:
    if signless(op.element(0)) == signless(op.result_element()):
        return op.operands
    sizes, source, target = b.sizes(op.operands[0]), op.element(0), op.result_element()
    if not isinstance(source, _REAL) or not isinstance(target, _REAL):
        raise op.refuse(f"it cannot take {source} to {target}", "take the two parts first")
    if source.bitwidth == target.bitwidth:
        return _delegated(b, op)
    narrow, wide = (IntegerType(n) for n in sorted([source.bitwidth, target.bitwidth]))
    count = wide.bitwidth // narrow.bitwidth

    def cast(x: SSAValue, type: Attribute) -> SSAValue:
        return x if x.type == signless(type) else b.value("arith.bitcast", [x], signless(type))

    def shifted(name: str, x: SSAValue, part: Extent) -> SSAValue:
        return b.value(name, [x, b.integer(part * narrow.bitwidth, wide)], wide)

    def split(index: Extents) -> SSAValue:
        bits = shifted("arith.shrui", cast(b.read(op.operands[0], index[:-1]), wide), index[-1])
        return cast(b.integer(bits, narrow), target)

    def join(index: Extents) -> SSAValue:
        bits = b.constant(0, wide)
        for n in range(count):
            part = b.value("arith.extui", [cast(b.read(op.operands[0], [*index, n]), narrow)], wide)
            bits = b.value("arith.ori", [bits, shifted("arith.shli", part, n)], wide)
        return cast(bits, target)

    if source.bitwidth > target.bitwidth:
        return [b.tabulated(target, [*sizes, count], split)]
    b.check_sizes("the last axis", sizes[-1:], [count])
    return [b.tabulated(target, sizes[:-1], join)]


def _map(b: Importer, op: Op) -> Values:
    return [
        b.elementwise(op.result_element(), op.operands, lambda *xs: b.region(op.blocks[0], xs)[0])
    ]


RULES: dict[str, Rule] = dict.fromkeys(_DELEGATED, _delegated) | {
    "bitcast_convert": _bitcast,
    "convert": _convert,
    "map": _map,
}
