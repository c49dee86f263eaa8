"""`fft`, in `complex<f64>`: Stockham's algorithm for a power of two, and Bluestein's for other lengths."""

import math
from collections.abc import Callable

from xdsl.dialects.builtin import ComplexType, f64, i64
from xdsl.ir import SSAValue

from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Values, replaced
from rt_types.lowering.frontend.stablehlo.elementwise import converted
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op
from rt_types.lowering.frontend.stablehlo.reductions import arithmetic
from rt_types.lowering.frontend.stablehlo.shapes import padded
from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.math.reals import Real
from rt_types.lowering.tensor.fusion.builder import Extents

_COMPLEX = ComplexType(f64)


def _roots(
    b: ArrayBuilder, count: int, angle: float, multiple: Callable[[SSAValue], SSAValue]
) -> SSAValue:
    """A table of exp(i * angle * multiple(k))."""

    def element(index: Extents) -> SSAValue:
        turned = Real(b.value("arith.sitofp", [multiple(b.integer(index[0]))], f64), b) * angle
        return b.value("complex.create", [turned.math(f).value for f in ("cos", "sin")], _COMPLEX)

    return b.tabulated(_COMPLEX, [count], element)


def _conjugate(b: ArrayBuilder, z: SSAValue) -> SSAValue:
    return b.value("complex.conj", [z], _COMPLEX)


def _stockham(b: ArrayBuilder, x: SSAValue, axis: int, sign: int) -> SSAValue:
    """Each stage joins pairs of transforms of length `span`, which lie half the axis apart."""
    sizes = b.sizes(x)
    length = sizes[axis]
    assert isinstance(length, int)
    roots = _roots(b, length, sign * 2 * math.pi / length, lambda k: k)

    def stage(before: Values, level: Extents) -> Values:
        span, step = (
            b.arithmetic("arith.shli", 1, level[0]),
            b.arithmetic("arith.shrui", length // 2, level[0]),
        )

        def element(index: Extents) -> SSAValue:
            k = index[axis]
            phase, offset = (b.arithmetic("arith.andi", k, span * n - 1) for n in (2, 1))
            first = (k - phase) // 2 + offset
            even, odd = (
                b.read(before[0], replaced(index, axis, first + n)) for n in (0, length // 2)
            )
            return arithmetic(
                b, "add", even, arithmetic(b, "mul", b.read(roots, [phase * step]), odd)
            )

        return [b.retyped(b.tabulated(_COMPLEX, sizes, element), x.type)]

    return b.sized(b.for_each([length.bit_length() - 1], [x], stage)[0], sizes)


def _times(b: ArrayBuilder, x: SSAValue, factors: SSAValue, axis: int) -> SSAValue:
    sizes = b.sizes(x)
    inputs = [(x, range(len(sizes))), (factors, [axis])]
    return b.mapped(_COMPLEX, sizes, inputs, lambda z, w: arithmetic(b, "mul", z, w))


def _bluestein(b: ArrayBuilder, x: SSAValue, axis: int, length: int, sign: int) -> SSAValue:
    """As jk = (j² + k² - (k - j)²) / 2, the transform is a convolution with a chirp."""
    sizes, longer = b.sizes(x), 1 << (2 * length - 2).bit_length()

    def squared(k: SSAValue) -> SSAValue:
        return b.value(
            "arith.remui", [b.value("arith.muli", [k, k], i64), b.integer(2 * length)], i64
        )

    chirp, zero = _roots(b, length, sign * math.pi / length, squared), b.number(0, _COMPLEX)

    def tap(index: Extents) -> SSAValue:
        distance = b.least(index[0], longer - index[0])
        value = _conjugate(b, b.read(chirp, [b.least(distance, length - 1)]))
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
        return b.choose(b.compare(k, "sle", length // 2), z, _conjugate(b, z))

    return b.tabulated(_COMPLEX, [*b.sizes(x)[:-1], length], element)


def _fft(b: Importer, op: Op) -> Values:
    kind, lengths, sizes = (
        op.keyword("fft_type"),
        op.integers("fft_length"),
        b.sizes(op.operands[0]),
    )
    first, half = len(sizes) - len(lengths), lengths[-1] and lengths[-1] // 2 + 1
    b.check_sizes(
        "an axis", sizes[first:], [*lengths[:-1], half if kind == "IRFFT" else lengths[-1]]
    )
    wanted = [*sizes[:first], *lengths[:-1], half if kind == "RFFT" else lengths[-1]]
    if 0 in lengths:
        return [b.blank(op.result_element(), wanted)]
    sizes = [*sizes[:first], *lengths[:-1], half if kind == "IRFFT" else lengths[-1]]
    x = converted(b, b.sliced(op.operands[0], [0] * len(sizes), sizes), op.element(0), _COMPLEX)
    sign, axes = 1 if kind.startswith("I") else -1, list(enumerate(lengths, first))
    for axis, length in axes if kind == "IRFFT" else reversed(axes):
        is_last = axis == len(sizes) - 1
        x = _mirrored(b, x, length) if is_last and kind == "IRFFT" else x
        is_power = length & (length - 1) == 0
        x = _stockham(b, x, axis, sign) if is_power else _bluestein(b, x, axis, length, sign)
        x = b.sliced(x, [0] * len(sizes), wanted) if is_last and kind == "RFFT" else x
    if sign > 0:
        scale = b.number(1 / math.prod(lengths), _COMPLEX)
        x = b.elementwise(_COMPLEX, [x], lambda z: arithmetic(b, "mul", z, scale))
    return [converted(b, x, _COMPLEX, op.result_element())]


RULES: dict[str, Rule] = {"fft": _fft}
