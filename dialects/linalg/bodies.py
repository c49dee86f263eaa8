"""The implicit bodies of named ops, op for op as upstream builds them."""

from collections.abc import Callable, Sequence
from functools import cache

from xdsl.dialects import builtin
from xdsl.dialects.builtin import AnyFloat, ComplexType, IndexType, IntegerType, f64, i32, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation, prop_def, result_def
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects import arith
from rt_types.dialects.common.definitions import define_op

_KINDS = ("float", "integer", "bool", "complex")

# The op for each of `_KINDS`, as far as there is one.
_FUNCTIONS: dict[str, tuple[str | None, ...]] = {
    "add": ("arith.addf", "arith.addi", "arith.ori", "complex.add"),
    "sub": ("arith.subf", "arith.subi", None, "complex.sub"),
    "mul": ("arith.mulf", "arith.muli", "arith.andi", "complex.mul"),
    "div": ("arith.divf", "arith.divsi", None, "complex.div"),
    "div_unsigned": (None, "arith.divui"),
    "max_signed": ("arith.maximumf", "arith.maxsi", "arith.maxsi"),
    "min_signed": ("arith.minimumf", "arith.minsi", "arith.minsi"),
    "max_unsigned": ("arith.maximumf", "arith.maxui", "arith.maxui"),
    "min_unsigned": ("arith.minimumf", "arith.minui", "arith.minui"),
    "abs": ("math.absf",),
    "negf": ("arith.negf",),
    "square": ("arith.mulf",),
    "reciprocal": ("arith.divf",),
    **{
        name: (f"math.{name}",)
        for name in ("ceil", "erf", "exp", "floor", "log", "powf", "round", "rsqrt", "sqrt", "tanh")
    },
}

# From one kind to another: the signed op and the unsigned one.
_CONVERSIONS = {
    ("float", "integer"): ("fptosi", "fptoui"),
    ("integer", "float"): ("sitofp", "uitofp"),
    ("index", "integer"): ("index_cast", "index_cast"),
}


@define_op("linalg.index")
class IndexOp(IRDLOperation):
    """Unlike xDSL's, it may appear in any structured op."""

    dim = prop_def(builtin.IntegerAttr.constr(i64))
    result = result_def(IndexType)
    assembly_format = "$dim attr-dict `:` type($result)"


@cache
def _op_class(name: str) -> type[Operation]:
    """Few bodies need `math` or `complex`, which are slow to import."""
    ops: list[type[Operation]] = [IndexOp, *arith.DIALECT.operations]
    if name.startswith("math."):
        from rt_types.dialects import math

        ops += math.DIALECT.operations
    elif name.startswith("complex."):
        from rt_types.dialects import complex

        ops += complex.DIALECT.operations
    return next(op for op in ops if op.name == name)


def _kind(type: Attribute) -> str:
    if isinstance(type, IntegerType):
        return "bool" if type.bitwidth == 1 else "integer"
    if isinstance(type, AnyFloat):
        return "float"
    return "complex" if isinstance(type, ComplexType) else str(type)


def _conversion(source: Attribute, target: Attribute, is_unsigned: bool) -> str:
    kinds = _kind(source).replace("bool", "integer"), _kind(target).replace("bool", "integer")
    if kinds in _CONVERSIONS:
        return _CONVERSIONS[kinds][is_unsigned]
    if isinstance(source, IntegerType) and isinstance(target, IntegerType):
        return "trunci" if target.bitwidth < source.bitwidth else ("extsi", "extui")[is_unsigned]
    if isinstance(source, AnyFloat) and isinstance(target, AnyFloat):  # noqa: SIM102
        if source.bitwidth != target.bitwidth:
            return "truncf" if target.bitwidth < source.bitwidth else "extf"
    raise VerifyException(f"it cannot convert {source} to {target}; do that in a linalg.generic")


class Body:
    """A block under construction. Its last argument is the output's element."""

    def __init__(self, types: Sequence[Attribute], is_unsigned: bool = False) -> None:
        self.block = Block(arg_types=types)
        *self.inputs, self.output = self.block.args
        self.is_unsigned = is_unsigned

    def value(
        self, name: str, operands: Sequence[SSAValue], type: Attribute, **properties: Attribute
    ) -> SSAValue:
        op = _op_class(name).create(operands=operands, result_types=[type], properties=properties)
        self.block.add_op(op)
        return op.results[0]

    def yielding(self, result: SSAValue) -> Block:
        # It is slow to import, and a module without linalg ops never needs it.
        from xdsl.dialects.linalg.ops import YieldOp

        self.block.add_op(YieldOp(result))
        return self.block

    def real(self, number: float, type: Attribute) -> SSAValue:
        assert isinstance(type, AnyFloat)
        return self.value("arith.constant", (), type, value=builtin.FloatAttr(number, type))

    def integer(self, number: int, type: Attribute) -> SSAValue:
        wide = self.value("arith.constant", (), i64, value=builtin.IntegerAttr(number, i64))
        return self.cast(wide, type)

    def index(self, loop: int) -> SSAValue:
        return self.value("linalg.index", (), IndexType(), dim=builtin.IntegerAttr(loop, i64))

    def cast(self, value: SSAValue, type: Attribute | None = None) -> SSAValue:
        """`value` as a `type`, which is the output's unless it is given."""
        type = type or self.output.type
        if value.type == type:
            return value
        if not isinstance(type, ComplexType):
            name = _conversion(value.type, type, self.is_unsigned)
            return self.value(f"arith.{name}", [value], type)
        part, source = type.element_type, value.type
        if isinstance(source, ComplexType):
            parts = [self.value(f"complex.{n}", [value], source.element_type) for n in ("re", "im")]
            parts = [self.cast(given, part) for given in parts]
        elif isinstance(part, AnyFloat):
            parts = [self.cast(value, part), self.real(0.0, part)]
        else:
            raise VerifyException(f"it cannot convert {source} to {type}")
        return self.value("complex.create", parts, type)

    def apply(self, function: str, *operands: SSAValue) -> SSAValue:
        type = operands[-1].type
        if function == "select":
            return self.value("arith.select", operands, type)
        if operands[0].type != type:
            remedy = "convert one of them with linalg.copy"
            raise VerifyException(f"its elements differ: {operands[0].type} and {type}; {remedy}")
        name = dict(zip(_KINDS, _FUNCTIONS[function], strict=False)).get(_kind(type))
        if name is None:
            raise VerifyException(f"'{function}' is not defined for {type}; use a linalg.generic")
        if function == "square":
            operands *= 2
        elif function == "reciprocal":
            operands = (self.real(1.0, type), *operands)
        return self.value(name, operands, type)


def _product(b: Body) -> SSAValue:
    return b.apply("add", b.output, b.apply("mul", *map(b.cast, b.inputs)))


def _quantized(b: Body) -> SSAValue:
    pairs = zip(b.inputs[:2], b.inputs[2:], strict=True)
    factors = [b.apply("sub", b.cast(value), b.cast(zero_point)) for value, zero_point in pairs]
    return b.apply("add", b.output, b.apply("mul", *factors))


def _random(b: Body) -> SSAValue:
    """Two steps of a linear congruential generator, one for each index, scaled to the range."""
    low, high, state = b.inputs[0], b.inputs[1], SSAValue.get(b.inputs[2])
    offset = b.integer(2**31 - 1, f64)
    column, row = (b.cast(b.index(loop), i32) for loop in (1, 0))
    for index in row, column:
        state = b.apply("mul", b.apply("add", index, state), b.integer(1103515245, i32))
        state = b.apply("add", state, b.integer(12345, i32))
    sample = b.apply("add", offset, b.cast(state, f64))
    scale = b.apply("mul", b.apply("sub", high, low), b.real(2.3283064e-10, f64))
    return b.cast(b.apply("add", b.apply("mul", sample, scale), low))


_FORMULAS: dict[str, Callable[[Body], SSAValue]] = {
    "copy": lambda b: b.cast(b.inputs[0]),
    "fill": lambda b: b.inputs[0],
    "product": _product,
    "quantized": _quantized,
    "random": _random,
}


def body_of(formula: str, types: Sequence[Attribute], is_unsigned: bool = False) -> Block:
    """The block that computes a `Named.formula` on elements of these types."""
    b = Body(types, is_unsigned or formula.endswith("_unsigned"))
    if formula in _FORMULAS:
        return b.yielding(_FORMULAS[formula](b))
    if formula.startswith("pool_"):
        return b.yielding(b.apply(formula.removeprefix("pool_"), b.output, b.cast(b.inputs[0])))
    return b.yielding(b.apply(formula, *b.inputs))
