"""XLA's counter-based generators, ThreeFry-2x32-20 and Philox-4x32-10, with its order of the bits."""

import math
from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    IntegerType,
    MemRefType,
    Signedness,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    f64,
    i32,
    i64,
)
from xdsl.ir import SSAValue

from rt_types.dialects.registry import op_class
from rt_types.layout.algebra.tiling import ceil_div
from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Values, replaced
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op
from rt_types.lowering.frontend.stablehlo.rules.elementwise import convert
from rt_types.lowering.frontend.stablehlo.rules.shapes import result_sizes
from rt_types.lowering.ir.builder import Extent, integer_attribute
from rt_types.lowering.ir.rules import signless
from rt_types.lowering.ir.symbols import unique_name
from rt_types.lowering.math.reals import Real
from rt_types.lowering.tensor.fusion.builder import Extents

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA
_MULTIPLIERS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_ATOMIC_ADD = integer_attribute(1)


def _apply(b: ArrayBuilder, name: str, left: SSAValue, right: SSAValue | int) -> SSAValue:
    other = b.number(right, left.type) if isinstance(right, int) else right
    return b.value(f"arith.{name}", [left, other], left.type)


def _halves(b: ArrayBuilder, x: SSAValue) -> list[SSAValue]:
    """The low word comes first."""
    return [b.integer(x, i32), b.integer(_apply(b, "shrui", x, 32), i32)]


def _joined(b: ArrayBuilder, low: SSAValue, high: SSAValue) -> SSAValue:
    low, high = (b.value("arith.extui", [word], i64) for word in (low, high))
    return _apply(b, "ori", low, _apply(b, "shli", high, 32))


def _threefry(b: ArrayBuilder, key: SSAValue, counter: Values) -> Values:
    add, xor, keys = partial(_apply, b, "addi"), partial(_apply, b, "xori"), _halves(b, key)
    keys.append(xor(xor(*keys), _PARITY))
    x, y = map(add, _halves(b, counter[0]), keys)
    for n in range(1, 6):
        for bits in _ROTATIONS[1 - n % 2]:
            x = add(x, y)
            y = xor(x, xor(_apply(b, "shli", y, bits), _apply(b, "shrui", y, 32 - bits)))
        x, y = add(x, keys[n % 3]), add(add(y, keys[(n + 1) % 3]), n)
    return x, y


def _philox(b: ArrayBuilder, key: SSAValue, counter: Values) -> Values:
    xor, keys = partial(_apply, b, "xori"), _halves(b, key)
    x = [word for part in counter for word in _halves(b, part)]
    for _ in range(10):
        first, second = (
            _halves(b, _apply(b, "muli", b.value("arith.extui", [word], i64), factor))
            for word, factor in zip(x[::2], _MULTIPLIERS, strict=True)
        )
        x = [
            xor(xor(second[1], x[1]), keys[0]),
            second[0],
            xor(xor(first[1], x[3]), keys[1]),
            first[0],
        ]
        keys = list(map(partial(_apply, b, "addi"), keys, _KEY_STEPS))
    return x


def _advanced(b: ArrayBuilder, counter: Values, steps: Extent) -> Values:
    """A counter has one or two words of 64 bits, the low one first."""
    low = _apply(b, "addi", counter[0], b.integer(steps))
    carry = b.value("arith.extui", [b.cmpi("ult", low, counter[0])], i64)
    return [low, *(_apply(b, "addi", high, carry) for high in counter[1:])]


def _position(index: Extents, sizes: Extents) -> Extent:
    return sum(i * math.prod(sizes[axis + 1 :]) for axis, i in enumerate(index))


def _split_axis(sizes: Sequence[int]) -> int:
    """ThreeFry's two words are neighbours on the first even axis, or else on the longest."""
    return next((axis for axis, size in enumerate(sizes) if size % 2 == 0), sizes.index(max(sizes)))


def _bit_generator(b: Importer, op: Op) -> Values:
    state, *shape = op.operands
    type, (length, *others) = signless(op.result_element(1)), b.sizes(state) or [0]
    sizes = result_sizes(b, op, *shape, result=1) or [1]
    is_philox, is_wide = op.keyword("rng_algorithm") != "THREE_FRY", type in (i64, f64)
    if others or length not in (2, 3) or signless(op.element(0)) != i64:
        raise op.refuse(
            "its state is not two or three words of 64 bits", "give it a tensor<2xui64>"
        )
    if not isinstance(type, IntegerType | AnyFloat) or (shape and not is_philox and not is_wide):
        raise op.refuse(f"it cannot give {type} in this shape", "use Philox and integers")
    key, *counter = (b.read(state, [n]) for n in range(length))
    counter = [*counter, key][: 1 + is_philox]
    axis = None if is_philox or is_wide else _split_axis(sizes)  # type: ignore[arg-type]
    blocks = sizes if axis is None else replaced(sizes, axis, ceil_div(sizes[axis], 2))
    per_block = (1 + is_philox) * (2 - is_wide) if axis is None else 1

    def element(index: Extents) -> SSAValue:
        place = index if axis is None else replaced(index, axis, index[axis] // 2)
        position = _position(place, blocks)
        lane = position % per_block if axis is None else index[axis] % 2
        at = _advanced(b, counter, position // per_block)
        words = (_philox if is_philox else _threefry)(b, key, at)
        chosen, *rest = map(partial(_joined, b), words[::2], words[1::2]) if is_wide else words
        for n, word in enumerate(rest, 1):
            chosen = b.choose(b.compare(lane, "eq", n), word, chosen)
        bits = b.integer(chosen, IntegerType(type.bitwidth))
        return bits if bits.type == type else b.value("arith.bitcast", [bits], type)

    bits = b.tabulated(type, sizes, element) if op.result_shape(1) else element([0])
    following = [key, *_advanced(b, counter, ceil_div(math.prod(blocks), per_block))]
    words = [*following, b.read(state, [length - 1])][:length]
    return [b.value("tensor.from_elements", words, TensorType(i64, [len(words)])), bits]


def _calls_so_far(b: Importer) -> SSAValue:
    """From a variable of the op's own, which is its hidden state."""
    name, type = unique_name(f"rng.{len(b.taken)}", ".", b.taken), MemRefType(i64, [])
    zero = DenseIntOrFPElementsAttr.from_list(TensorType(i64, []), [0])
    stated = {"sym_name": StringAttr(name), "sym_visibility": StringAttr("private")}
    b.module.body.block.add_op(
        op_class("memref.global").create(properties={**stated, "type": type, "initial_value": zero})
    )
    variable = b.value("memref.get_global", (), type, name=SymbolRefAttr(name))
    return b.value("memref.atomic_rmw", [b.integer(1), variable], i64, kind=_ATOMIC_ADD)


def _rng(b: Importer, op: Op) -> Values:
    type, sizes = op.result_element(), result_sizes(b, op, op.operands[2])
    if not isinstance(type, IntegerType | AnyFloat):
        raise op.refuse(f"it cannot give {type}", "generate the two parts")
    key, call, (first, second, _) = b.integer(len(b.taken)), _calls_so_far(b), op.operands

    def element(index: Extents) -> SSAValue:
        words = _philox(b, key, [b.integer(_position(index, sizes)), call])
        samples = list(map(partial(_joined, b), words[::2], words[1::2]))
        if isinstance(type, IntegerType):
            span = _apply(b, "maxui", _apply(b, "subi", second, first), 1)
            step = _apply(b, "remui", samples[0], convert(b, span, _unsigned(type), i64))
            return _apply(b, "addi", first, b.integer(step, first.type))
        tops = (b.value("arith.sitofp", [_apply(b, "shrui", x, 11)], f64) for x in samples)
        u, v = (Real(top, b) * 2.0**-53 for top in tops)
        x, y = (Real(convert(b, bound, type, f64), b) for bound in (first, second))
        if op.keyword("rng_distribution") == "NORMAL":  # By Box and Muller.
            normal = ((-u).math("log1p") * -2).math("sqrt") * (v * math.tau).math("cos")
            return convert(b, (x + y * normal).value, f64, type)
        rounded = Real(convert(b, (x + (y - x) * u).value, f64, type), b)
        return rounded.unless(rounded.equals(Real(second, b)), Real(first, b)).value

    return [b.tabulated(type, sizes, element)]


def _unsigned(type: IntegerType) -> IntegerType:
    return IntegerType(type.bitwidth, Signedness.UNSIGNED)


RULES: dict[str, Rule] = {"rng": _rng, "rng_bit_generator": _bit_generator}
