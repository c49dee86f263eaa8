"""The three `batch_norm` ops, which PyTorch/XLA and TensorFlow write."""

import math
from collections.abc import Callable

from xdsl.dialects.builtin import f64
from xdsl.ir import SSAValue

from rt_types.lowering.frontend.stablehlo.builder import Values
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op
from rt_types.lowering.frontend.stablehlo.rules.elementwise import convert, converted
from rt_types.lowering.frontend.stablehlo.rules.reductions import accumulator, arithmetic
from rt_types.lowering.math.reals import Real

_Formula = Callable[..., Real]


class _Features:
    """Formulas over operands that have all of the axes, or only that of the features."""

    def __init__(self, b: Importer, op: Op) -> None:
        self._b, self._op, self._type = b, op, accumulator(op.element(0))
        self._axis, self._sizes = op.value("feature_index"), b.sizes(op.operands[0])
        self.operands = [converted(b, x, op.element(0), self._type) for x in op.operands]

    def _apply(self, formula: _Formula, elements: Values) -> SSAValue:
        return formula(*(Real(x, self._b) for x in elements)).value

    def _inputs(self, tensors: Values) -> list[tuple[SSAValue, list[int]]]:
        every = list(range(len(self._sizes)))
        return [(x, every if len(self._b.sizes(x)) > 1 else [self._axis]) for x in tensors]

    def each(self, formula: _Formula, *tensors: SSAValue) -> SSAValue:
        b, inputs = self._b, self._inputs(tensors)
        if all(len(subscripts) == 1 for _, subscripts in inputs):
            return b.elementwise(self._type, tensors, lambda *xs: self._apply(formula, xs))
        return b.mapped(self._type, self._sizes, inputs, lambda *xs: self._apply(formula, xs))

    def sum(self, formula: _Formula, *tensors: SSAValue) -> SSAValue:
        b, zeros = self._b, self._b.filled(self._b.number(0, f64), [self._sizes[self._axis]])

        def body(elements: Values, so_far: Values) -> Values:
            term = convert(b, self._apply(formula, elements), self._type, f64)
            return [arithmetic(b, "add", so_far[0], term)]

        (total,) = b.generic(len(self._sizes), self._inputs(tensors), [zeros], [self._axis], body)
        return converted(b, total, f64, self._type)

    def mean(self, total: SSAValue) -> SSAValue:
        count = self._b.integer(math.prod(n for a, n in enumerate(self._sizes) if a != self._axis))
        divisor = Real(self._b.value("arith.sitofp", [count], self._type), self._b)
        return self.each(lambda x: x / divisor, total)

    def normalized(self, mean: SSAValue, variance: SSAValue) -> tuple[SSAValue, SSAValue]:
        """The first operand in standard deviations from the mean, and the inverse of one."""
        inverse = self.each(lambda v: (v + self._op.value("epsilon")).math("rsqrt"), variance)
        return self.each(lambda x, m, r: (x - m) * r, self.operands[0], mean, inverse), inverse

    def results(self, *tensors: SSAValue) -> Values:
        return [converted(self._b, x, self._type, self._op.element(0)) for x in tensors]


def _scaled(features: _Features, mean: SSAValue, variance: SSAValue) -> SSAValue:
    normal, _ = features.normalized(mean, variance)
    return features.each(
        lambda x, scale, offset: x * scale + offset, normal, *features.operands[1:3]
    )


def _inference(b: Importer, op: Op) -> Values:
    features = _Features(b, op)
    return features.results(_scaled(features, *features.operands[3:]))


def _training(b: Importer, op: Op) -> Values:
    features = _Features(b, op)
    operand = features.operands[0]
    mean = features.mean(features.sum(lambda x: x, operand))
    variance = features.mean(features.sum(lambda x, m: (x - m) * (x - m), operand, mean))
    return features.results(_scaled(features, mean, variance), mean, variance)


def _gradient(b: Importer, op: Op) -> Values:
    features = _Features(b, op)
    _, scale, mean, variance, gradient = features.operands
    normal, inverse = features.normalized(mean, variance)
    by_scale = features.sum(lambda g, x: g * x, gradient, normal)
    by_offset = features.sum(lambda g: g, gradient)
    by_operand = features.each(
        lambda g, x, s, r, ds, do: s * r * (g - do - x * ds),
        *(gradient, normal, scale, inverse, features.mean(by_scale), features.mean(by_offset)),
    )
    return features.results(by_operand, by_scale, by_offset)


RULES: dict[str, Rule] = {
    "batch_norm_grad": _gradient,
    "batch_norm_inference": _inference,
    "batch_norm_training": _training,
}
