"""Discrete Fourier transforms of a batch of signals, with one signal in each lane of a vector.

A signal is a tensor of shape `[length, 2]`: the real and the imaginary part of each sample. A plan
emits its tables at once, and gives the function that emits the transform, for use inside a loop.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

from xdsl.dialects.builtin import AnyFloat, ComplexType, f64, i64
from xdsl.ir import Attribute, SSAValue

from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Values
from rt_types.lowering.frontend.stablehlo.ops import element_of
from rt_types.lowering.frontend.stablehlo.rules.elementwise import convert, split_complex
from rt_types.lowering.frontend.stablehlo.rules.reductions import REASSOCIATES
from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.math.reals import Real
from rt_types.lowering.tensor.fusion.builder import Extents

Transform: TypeAlias = Callable[[SSAValue], SSAValue]
_RADICES = (4, 2, 3, 5, 7, 11, 13)


class Sample(NamedTuple):
    """A complex number whose parts are scalars, or vectors with a lane for each signal."""

    b: ArrayBuilder
    real: SSAValue
    imaginary: SSAValue

    @staticmethod
    def load(b: ArrayBuilder, signal: SSAValue, k: Extent) -> "Sample":
        return Sample(b, b.read(signal, [k, 0]), b.read(signal, [k, 1]))

    def store(self, signal: SSAValue, k: Extent) -> SSAValue:
        return self.b.write(self.imaginary, self.b.write(self.real, signal, [k, 0]), [k, 1])

    def _op(self, name: str, left: SSAValue, right: SSAValue) -> SSAValue:
        if right.type != left.type:
            right = self.b.value("vector.broadcast", [right], left.type)
        return self.b.value(f"arith.{name}f", [left, right], left.type, fastmath=REASSOCIATES)

    def plus(self, other: "Sample") -> "Sample":
        return Sample(self.b, *map(partial(self._op, "add"), self[1:], other[1:]))

    def minus(self, other: "Sample") -> "Sample":
        return Sample(self.b, *map(partial(self._op, "sub"), self[1:], other[1:]))

    def scaled(self, factor: float) -> "Sample":
        number = self.b.number(factor, self.real.type)
        return Sample(self.b, *(self._op("mul", part, number) for part in self[1:]))

    def times(self, other: "Sample") -> "Sample":
        (b, x, y), (_, u, v), op = self, other, self._op
        real = op("sub", op("mul", x, u), op("mul", y, v))
        return Sample(b, real, op("add", op("mul", x, v), op("mul", y, u)))

    def conjugate(self) -> "Sample":
        b, x, y = self
        return Sample(b, x, b.value("arith.negf", [y], y.type))

    def rotated(self, sign: int) -> "Sample":
        """Times `sign * i`."""
        b, x, y = self
        if sign > 0:
            return Sample(b, b.value("arith.negf", [y], y.type), x)
        return Sample(b, y, b.value("arith.negf", [x], x.type))

    def unless(self, k: Extent, predicate: str, bound: int, other: "Sample") -> "Sample":
        """`other` where `k` compares so with `bound`."""
        choose = partial(self.b.choose, self.b.compare(k, predicate, bound))
        return Sample(self.b, *map(choose, other[1:], self[1:]))


def signal_of(
    b: ArrayBuilder, type: Attribute, length: int, sample: Callable[[Extent], Sample]
) -> SSAValue:
    blank = b.blank(type, [length, 2])
    return b.for_each([length], [blank], lambda x, k: [sample(k[0]).store(x[0], k[0])])[0]


def _roots(
    b: ArrayBuilder,
    type: AnyFloat,
    count: int,
    angle: float,
    multiple: Callable[[SSAValue], SSAValue] = lambda k: k,
) -> Callable[[Extent], Sample]:
    """Looks up exp(i * angle * multiple(k)) in a table, which is rounded from `f64`."""

    def element(index: Extents) -> SSAValue:
        phase = Real(b.value("arith.sitofp", [multiple(b.integer(index[0]))], f64), b) * angle
        parts = [convert(b, phase.math(f).value, f64, type) for f in ("cos", "sin")]
        return b.value("complex.create", parts, ComplexType(type))

    table = b.tabulated(ComplexType(type), [count], element)
    return lambda k: Sample(b, *split_complex(b, b.read(table, [k])))


def _butterfly(terms: Sequence[Sample], sign: int) -> list[Sample]:
    """The transform whose length is a radix, in straight code."""
    radix = len(terms)
    if radix % 2 == 0:
        even, odd = _butterfly(terms[::2], sign), _butterfly(terms[1::2], sign)
        odd[1:] = (z.rotated(sign) for z in odd[1:])
        return [*map(Sample.plus, even, odd), *map(Sample.minus, even, odd)]
    # Opposite terms share their cosines and sines, and so do opposite frequencies.
    half = range(1, radix // 2 + 1)
    sums = [terms[j].plus(terms[-j]) for j in half]
    differences = [terms[j].minus(terms[-j]).rotated(sign) for j in half]
    result = [reduce(Sample.plus, sums, terms[0])] * radix
    for k in half:
        angles = [math.tau * (j * k % radix) / radix for j in half]
        cosines = reduce(Sample.plus, map(Sample.scaled, sums, map(math.cos, angles)), terms[0])
        sines = reduce(Sample.plus, map(Sample.scaled, differences, map(math.sin, angles)))
        result[k], result[-k] = cosines.plus(sines), cosines.minus(sines)
    return result


def _radices(length: int) -> list[int]:
    radix = next((radix for radix in _RADICES if length % radix == 0), None)
    return [radix, *_radices(length // radix)] if radix else []


def _stockham(b: ArrayBuilder, type: AnyFloat, length: int, sign: int) -> Transform:
    """Each stage joins `radix` transforms of length `span`, which lie evenly apart."""
    root = _roots(b, type, length, sign * math.tau / length)

    def stage(before: SSAValue, radix: int, span: int) -> SSAValue:
        groups = length // (radix * span)

        def join(after: Values, index: Extents) -> Values:
            (group, k), signal = index, after[0]
            first = group * span + k
            terms = [Sample.load(b, before, first + n * length // radix) for n in range(radix)]
            if span > 1:
                terms[1:] = (z.times(root(k * (groups * n))) for n, z in enumerate(terms[1:], 1))
            for n, z in enumerate(_butterfly(terms, sign)):
                signal = z.store(signal, group * (span * radix) + k + span * n)
            return [signal]

        return b.for_each([groups, span], [b.blank(element_of(before.type), [length, 2])], join)[0]

    def transform(signal: SSAValue) -> SSAValue:
        for n, radix in enumerate(radices := _radices(length)):
            signal = stage(signal, radix, math.prod(radices[:n]))
        return signal

    return transform


def _bluestein(b: ArrayBuilder, type: AnyFloat, length: int, sign: int) -> Transform:
    """As jk = (j² + k² - (k - j)²) / 2, the transform is a convolution with a chirp."""
    longer = 1 << (2 * length - 2).bit_length()

    def squared(k: SSAValue) -> SSAValue:
        square = b.value("arith.muli", [k, k], i64)
        return b.value("arith.remui", [square, b.integer(2 * length)], i64)

    def padded(part: Attribute, sample: Callable[[Extent], Sample], mirrored: bool) -> SSAValue:
        def element(k: Extent) -> Sample:
            k, zero = b.least(k, longer - k) if mirrored else k, b.number(0, part)
            return sample(b.least(k, length - 1)).unless(k, "sge", length, Sample(b, zero, zero))

        return signal_of(b, part, longer, element)

    chirp = _roots(b, type, length, sign * math.pi / length, squared)
    forward, load = _stockham(b, type, longer, -1), partial(Sample.load, b)
    response = forward(padded(type, lambda k: chirp(k).conjugate().scaled(1 / longer), True))

    def transform(x: SSAValue) -> SSAValue:
        """A second forward transform is the inverse one, read backwards."""
        part = element_of(x.type)
        y = forward(padded(part, lambda k: load(x, k).times(chirp(k)), False))
        z = forward(signal_of(b, part, longer, lambda k: load(y, k).times(load(response, k))))
        return signal_of(b, part, length, lambda k: load(z, (longer - k) % longer).times(chirp(k)))

    return transform


def complex_plan(b: ArrayBuilder, type: AnyFloat, length: int, sign: int) -> Transform:
    """The sums of `x[j] * exp(sign * 2πijk / length)`, whose parts have the float `type`."""
    algorithm = _stockham if math.prod(_radices(length)) == length else _bluestein
    return algorithm(b, type, length, sign)


def real_plan(b: ArrayBuilder, type: AnyFloat, length: int, sign: int) -> Transform:
    """For a real signal of even length, whose samples pair up as a complex signal of half that.

    With a negative `sign` it takes the pairs, and gives twice the first `length / 2 + 1`
    frequencies. With a positive one it takes those frequencies, and gives the pairs.
    """
    half = length // 2
    halved = complex_plan(b, type, half, sign)
    root = _roots(b, type, half // 2 + 1, sign * math.tau / length)

    def recombined(x: SSAValue) -> SSAValue:
        def opposites(so_far: Values, index: Extents) -> Values:
            k = index[0]
            low = Sample.load(b, x, k)
            high = Sample.load(b, x, half - k if sign > 0 else (half - k) % half).conjugate()
            even, odd = low.plus(high), low.minus(high).times(root(k)).rotated(sign)
            return [even.minus(odd).conjugate().store(even.plus(odd).store(so_far[0], k), half - k)]

        blank = b.blank(element_of(x.type), [half + 1, 2])
        return b.for_each([half // 2 + 1], [blank], opposites)[0]

    return lambda x: halved(recombined(x)) if sign > 0 else recombined(halved(x))
