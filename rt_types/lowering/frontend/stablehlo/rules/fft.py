"""`fft`, in `complex<f64>`: Stockham's algorithm for a power of two, and Bluestein's for other lengths."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

from xdsl.dialects.builtin import ComplexType, VectorType, f64, i64
from xdsl.ir import Attribute, SSAValue

from rt_types.layout.algebra.tiling import ceil_div
from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Values, replaced
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op, element_of
from rt_types.lowering.frontend.stablehlo.rules.elementwise import conjugate, convert, converted
from rt_types.lowering.frontend.stablehlo.rules.reductions import REASSOCIATES, arithmetic
from rt_types.lowering.frontend.stablehlo.rules.shapes import padded
from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.math.reals import Real
from rt_types.lowering.tensor.fusion.builder import Extents

_COMPLEX = ComplexType(f64)
_MAX_LANES = 8


def _roots(
    b: ArrayBuilder, count: int, angle: float, multiple: Callable[[SSAValue], SSAValue]
) -> SSAValue:
    """A table of exp(i * angle * multiple(k))."""

    def element(index: Extents) -> SSAValue:
        phase = Real(b.value("arith.sitofp", [multiple(b.integer(index[0]))], f64), b) * angle
        return b.value("complex.create", [phase.math(f).value for f in ("cos", "sin")], _COMPLEX)

    return b.tabulated(_COMPLEX, [count], element)


class _Lanes(NamedTuple):
    """A complex number of each of several lines, as a vector of each part."""

    b: ArrayBuilder
    real: SSAValue
    imaginary: SSAValue

    def _op(self, name: str, left: SSAValue, right: SSAValue) -> SSAValue:
        return self.b.value(f"arith.{name}f", [left, right], left.type, fastmath=REASSOCIATES)

    def combined(self, name: str, other: "_Lanes") -> "_Lanes":
        return _Lanes(self.b, *map(self._op, [name] * 2, self[1:], other[1:]))

    def times(self, factor: SSAValue) -> "_Lanes":
        b, (_, x, y), op = self.b, self, self._op
        u, v = (b.value("vector.broadcast", [part], x.type) for part in _parts(b, factor))
        real = op("sub", op("mul", x, u), op("mul", y, v))
        return _Lanes(b, real, op("add", op("mul", x, v), op("mul", y, u)))

    def rotated(self, sign: int) -> "_Lanes":
        """Times `sign * i`."""
        parts = [self.imaginary, self.real]
        parts[sign < 0] = self.b.value("arith.negf", [parts[sign < 0]], self.real.type)
        return _Lanes(self.b, *parts)


def _parts(b: ArrayBuilder, z: SSAValue) -> Values:
    return [b.value(f"complex.{name}", [z], f64) for name in ("re", "im")]


def _load(b: ArrayBuilder, buffer: SSAValue, k: Extent) -> _Lanes:
    return _Lanes(b, b.read(buffer, [k, 0]), b.read(buffer, [k, 1]))


def _store(z: _Lanes, buffer: SSAValue, k: Extent) -> SSAValue:
    return z.b.write(z.imaginary, z.b.write(z.real, buffer, [k, 0]), [k, 1])


def _butterfly(terms: Sequence[_Lanes], sign: int) -> list[_Lanes]:
    """The transform of length 1, 2 or 4."""
    if len(terms) == 1:
        return [*terms]
    even, odd = _butterfly(terms[::2], sign), _butterfly(terms[1::2], sign)
    odd[1:] = (z.rotated(sign) for z in odd[1:])
    return [x.combined(name, y) for name in ("add", "sub") for x, y in zip(even, odd, strict=True)]


def _stages(b: ArrayBuilder, buffer: SSAValue, roots: SSAValue, sign: int) -> SSAValue:
    """Each stage joins `radix` transforms of length `2 ** level`, which lie evenly apart."""
    length = cast(int, b.sizes(roots)[0])

    def stage(before: SSAValue, radix: int, level: Extent) -> Values:
        span = b.arithmetic("arith.shli", 1, level)
        step = b.arithmetic("arith.shrui", length // radix, level)

        def join(so_far: Values, index: Extents) -> Values:
            k, after = b.arithmetic("arith.andi", index[0], span - 1), so_far[0]
            terms = [_load(b, before, index[0] + n * length // radix) for n in range(radix)]
            terms[1:] = (z.times(b.read(roots, [k * step * n])) for n, z in enumerate(terms[1:], 1))
            for n, z in enumerate(_butterfly(terms, sign)):
                after = _store(z, after, (index[0] - k) * radix + k + span * n)
            return [after]

        return b.for_each([length // radix], [b.blank(element_of(buffer.type), [length, 2])], join)

    fours, two = divmod(length.bit_length() - 1, 2)
    first = stage(buffer, 2, 0) if two else [buffer]
    if not fours:
        return first[0]
    return b.for_each([fours], first, lambda x, at: stage(x[0], 4, at[0] * 2 + two))[0]


def _stockham(
    b: ArrayBuilder, x: SSAValue, axis: int, sign: int, type: Attribute = _COMPLEX, count: int = 0
) -> SSAValue:
    """The first `count` frequencies, or all. A few lines at a time go through all stages, in vectors."""
    sizes = b.sizes(x)
    length, others = cast(int, sizes[axis]), replaced(sizes, axis, 1)
    lines: Extent = math.prod(others)
    lanes = min(1 << lines.bit_length() - 1, _MAX_LANES) if isinstance(lines, int) else _MAX_LANES
    roots = _roots(b, length, sign * 2 * math.pi / length, lambda k: k)
    vector = VectorType(f64, [lanes])

    def index_of(line: Extent) -> Extents:
        """The last block repeats the last line."""
        index, line = list[Extent](), b.least(line, lines - 1)
        for size in reversed(others):
            index.insert(0, 0 if size == 1 else line % size)
            line //= size
        return index

    def block(result: Values, number: Extents) -> Values:
        starts = [index_of(number[0] * lanes + lane) for lane in range(lanes)]

        def gather(buffer: Values, k: Extents) -> Values:
            numbers = (b.read(x, replaced(start, axis, k[0])) for start in starts)
            parts = zip(*(_parts(b, convert(b, z, z.type, _COMPLEX)) for z in numbers), strict=True)
            z = _Lanes(b, *(b.value("vector.from_elements", part, vector) for part in parts))
            return [_store(z, buffer[0], k[0])]

        def scatter(so_far: Values, k: Extents) -> Values:
            parts = (
                b.op("vector.to_elements", [v], [f64] * lanes).results
                for v in _load(b, done, k[0])[1:]
            )
            for start, *pair in zip(starts, *parts, strict=True):
                z = convert(b, b.value("complex.create", pair, _COMPLEX), _COMPLEX, type)
                so_far = [b.write(z, so_far[0], replaced(start, axis, k[0]))]
            return so_far

        (gathered,) = b.for_each([length], [b.blank(vector, [length, 2])], gather)
        done = _stages(b, gathered, roots, sign)
        return b.for_each([count or length], result, scatter)

    wanted = replaced(sizes, axis, count or length)
    return b.sized(b.for_each([ceil_div(lines, lanes)], [b.blank(type, wanted)], block)[0], wanted)


def _times(b: ArrayBuilder, x: SSAValue, factors: SSAValue, axis: int) -> SSAValue:
    sizes = b.sizes(x)
    inputs = [(x, range(len(sizes))), (factors, [axis])]
    return b.mapped(_COMPLEX, sizes, inputs, lambda z, w: arithmetic(b, "mul", z, w))


def _bluestein(b: ArrayBuilder, x: SSAValue, axis: int, length: int, sign: int) -> SSAValue:
    """As jk = (j² + k² - (k - j)²) / 2, the transform is a convolution with a chirp."""
    x = converted(b, x, element_of(x.type), _COMPLEX)
    sizes, longer = b.sizes(x), 1 << (2 * length - 2).bit_length()

    def squared(k: SSAValue) -> SSAValue:
        return b.value(
            "arith.remui", [b.value("arith.muli", [k, k], i64), b.integer(2 * length)], i64
        )

    chirp, zero = _roots(b, length, sign * math.pi / length, squared), b.number(0, _COMPLEX)

    def tap(index: Extents) -> SSAValue:
        distance = b.least(index[0], longer - index[0])
        value = conjugate(b, b.read(chirp, [b.least(distance, length - 1)]))
        scaled = arithmetic(b, "mul", value, b.number(1 / longer, _COMPLEX))
        return b.choose(b.compare(distance, "slt", length), scaled, zero)

    zeros = [0] * len(sizes)
    high = replaced(zeros, axis, longer - length)
    signal = padded(b, _times(b, x, chirp, axis), zero, zeros, high, [1] * len(sizes))
    response = _stockham(b, b.tabulated(_COMPLEX, [longer], tap), 0, -1)
    convolved = _stockham(b, _times(b, _stockham(b, signal, axis, -1), response, axis), axis, 1)
    return _times(b, b.sliced(convolved, zeros, sizes), chirp, axis)


def _mirrored(b: ArrayBuilder, x: SSAValue, length: int) -> SSAValue:
    """The whole spectrum of a real signal along the last axis, from its first half."""

    def element(index: Extents) -> SSAValue:
        k: Extent = index[-1]
        z = b.read(x, [*index[:-1], b.least(k, length - k)])
        return b.choose(b.compare(k, "sle", length // 2), z, conjugate(b, z))

    return b.tabulated(element_of(x.type), [*b.sizes(x)[:-1], length], element)


def _fft(b: Importer, op: Op) -> Values:
    kind, lengths = op.keyword("fft_type"), op.integers("fft_length")
    found = b.sizes(op.operands[0])
    first, half = len(found) - len(lengths), lengths[-1] and lengths[-1] // 2 + 1
    whole, halved = [*found[:first], *lengths], [*found[:first], *lengths[:-1], half]
    sizes, wanted = halved if kind == "IRFFT" else whole, halved if kind == "RFFT" else whole
    b.check_sizes("an axis", found[first:], sizes[first:])
    if 0 in (*lengths, *wanted):
        return [b.blank(op.result_element(), wanted)]
    x = b.sliced(op.operands[0], [0] * len(sizes), sizes)
    type = op.element(0) if kind == "IRFFT" else op.result_element()
    sign, axes = 1 if kind.startswith("I") else -1, list(enumerate(lengths, first))
    for axis, length in axes if kind == "IRFFT" else reversed(axes):
        is_last = axis == len(sizes) - 1
        x = _mirrored(b, x, length) if is_last and kind == "IRFFT" else x
        count = half if is_last and kind == "RFFT" else length
        if length & (length - 1) == 0:
            x = _stockham(b, x, axis, sign, type, count)
        else:
            x = _bluestein(b, x, axis, length, sign)
            x = b.sliced(x, [0] * len(sizes), replaced(b.sizes(x), axis, count))
    type = element_of(x.type)
    if sign > 0:
        scale = b.number(1 / math.prod(lengths), type)
        x = b.elementwise(type, [x], lambda z: arithmetic(b, "mul", z, scale))
    return [converted(b, x, type, op.result_element())]


RULES: dict[str, Rule] = {"fft": _fft}
