"""`fft`: along one axis at a time, a few lines are gathered into vectors, transformed and scattered."""

import math
from typing import cast

from xdsl.dialects.builtin import AnyFloat, ComplexType, VectorType
from xdsl.ir import SSAValue

from rt_types.layout.algebra.tiling import ceil_div
from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Values, replaced
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op, element_of
from rt_types.lowering.frontend.stablehlo.rules.elementwise import split_complex
from rt_types.lowering.frontend.stablehlo.rules.fourier import (
    Sample,
    complex_plan,
    real_plan,
    signal_of,
)
from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.tensor.fusion.builder import Extents

_MAX_LANES = 8


class _Lines:
    """A few lines of a tensor along `axis`, each in a lane. Lanes past its end repeat its last line."""

    def __init__(self, b: ArrayBuilder, sizes: Extents, axis: int, first: Extent, type: VectorType):
        self.b, self.axis, self.type = b, axis, type
        self.starts: list[Extents] = []
        others = replaced(sizes, axis, 1)
        for lane in range(type.element_count()):
            start, line = list[Extent](), b.least(first + lane, math.prod(others) - 1)
            for size in reversed(others):
                start.insert(0, 0 if size == 1 else line % size)
                line //= size
            self.starts.append(start)

    def gather(self, x: SSAValue, k: Extent) -> Values:
        """The elements at `k`, as one vector if they are real, and else as one for each part."""
        b = self.b
        elements = [b.read(x, replaced(start, self.axis, k)) for start in self.starts]
        parts = zip(*(split_complex(b, element) for element in elements), strict=True)
        return [b.value("vector.from_elements", part, self.type) for part in parts]

    def scatter(self, parts: Values, x: SSAValue, k: Extent) -> SSAValue:
        """The inverse of `gather`. A real tensor takes the first part."""
        b, type, types = self.b, element_of(x.type), [self.type.element_type] * len(self.starts)
        lanes = (b.op("vector.to_elements", [part], types).results for part in parts)
        for start, *own in zip(self.starts, *lanes, strict=True):
            z = b.value("complex.create", own, type) if isinstance(type, ComplexType) else own[0]
            x = b.write(z, x, replaced(start, self.axis, k))
        return x


def _along(
    b: ArrayBuilder, x: SSAValue, axis: int, length: int, kind: str, real: AnyFloat
) -> SSAValue:
    """A transform of one dimension. The parts of its numbers have the type `real`."""
    sizes, half, sign = b.sizes(x), length // 2 + 1, 1 if kind.startswith("I") else -1
    total: Extent = math.prod(replaced(sizes, axis, 1))
    lanes = min(1 << total.bit_length() - 1, _MAX_LANES) if isinstance(total, int) else _MAX_LANES
    vector = VectorType(real, [lanes])
    is_even_real = kind.endswith("RFFT") and length % 2 == 0
    takes_pairs, gives_pairs = is_even_real and sign < 0, is_even_real and sign > 0
    transform = (real_plan if is_even_real else complex_plan)(b, real, length, sign)
    scale = 1 / length if sign > 0 else 0.5 if takes_pairs else 1
    wanted = replaced(sizes, axis, half if kind == "RFFT" else length)

    def block(result: Values, number: Extents) -> Values:
        lines, zero = _Lines(b, sizes, axis, number[0] * lanes, vector), b.number(0, vector)

        def symmetric(z: Sample, k: Extent) -> Sample:
            """A real signal's spectrum is real where it meets its mirror image."""
            return z.unless(k * 2 % length, "eq", 0, z._replace(imaginary=zero))

        def sample(k: Extent) -> Sample:
            if takes_pairs:
                return Sample(b, *lines.gather(x, k * 2), *lines.gather(x, k * 2 + 1))
            if kind != "IRFFT":
                return Sample(b, *[*lines.gather(x, k), zero][:2])
            z = Sample(b, *lines.gather(x, b.least(k, length - k)))
            return symmetric(z.unless(k, "sge", half, z.conjugate()), k)

        def write(so_far: Values, index: Extents) -> Values:
            k = index[0]
            z = Sample.load(b, done, k).scaled(scale)
            if gives_pairs:
                first = lines.scatter([z.real], so_far[0], k * 2)
                return [lines.scatter([z.imaginary], first, k * 2 + 1)]
            z = symmetric(z, k) if kind == "RFFT" and not takes_pairs else z
            return [lines.scatter(z[1:], so_far[0], k)]

        count = length // 2 if takes_pairs else half if gives_pairs else length
        done = transform(signal_of(b, vector, count, sample))
        return b.for_each([length // 2 if gives_pairs else wanted[axis]], result, write)

    blank = b.blank(real if kind == "IRFFT" else ComplexType(real), wanted)
    return b.sized(b.for_each([ceil_div(total, lanes)], [blank], block)[0], wanted)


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
    spectrum = op.element(0) if kind == "IRFFT" else op.result_element()
    real = cast("ComplexType[AnyFloat]", spectrum).element_type
    axes = list(enumerate(lengths, first))
    for axis, length in axes if kind == "IRFFT" else reversed(axes):
        x = _along(b, x, axis, length, kind if axis == axes[-1][0] else kind.replace("R", ""), real)
    return [x]


RULES: dict[str, Rule] = {"fft": _fft}
