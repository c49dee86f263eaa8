"""What fuses and what is stored, and random chains against NumPy."""

import math
import random

import numpy as np
import pytest
from kernels import counting, same
from tensor_text import function, fused, run


class Chain:
    """A random chain of views and elementwise ops, and what NumPy makes of it."""

    def __init__(self, seed):
        self.random, self.lines, self.name = random.Random(seed), [], "%x"
        self.dynamic = seed % 2 == 1
        self.x = self.value = np.asarray(counting(*self.shape(self.random.randrange(4))) % 5)
        self.square()
        for _ in range(6):
            self.random.choice([self.transpose, self.slice, self.reshape, self.diamond])()
        self.diamond()
        body = "\n".join([*self.lines, f"%r = arith.negf {self.name} : {self.type()}"])
        arguments = f"%x: {self.type(self.x)}"
        self.text = function(arguments, self.type(), body)

    def shape(self, rank):
        return [self.random.choice([1, 2, 3, 4, 6]) for _ in range(rank)]

    def type(self, value=None):
        shape = (self.value if value is None else value).shape
        return "<" + "x".join("?" if self.dynamic else str(size) for size in shape) + ">"

    def emit(self, text):
        self.lines.append(f"%t{len(self.lines)} = {text}")
        return f"%t{len(self.lines) - 1}"

    def sizes(self, shape):
        return [self.emit(f"arith.constant {size} : index") for size in shape]

    def step(self, text, value):
        self.name, self.value = self.emit(text), np.asarray(value)

    def empty(self, value):
        sizes = ", ".join(self.sizes(value.shape) if self.dynamic else [])
        return (
            f"outs({self.emit(f'tensor.empty({sizes}) : {self.type(value)}')} : {self.type(value)})"
        )

    def square(self):
        self.step(f"arith.mulf {self.name}, {self.name} : {self.type()}", self.value**2)

    def diamond(self):
        left, right = (
            self.emit(f"{op} {self.name} : {self.type()}") for op in ("math.absf", "arith.negf")
        )
        self.step(f"arith.subf {left}, {right} : {self.type()}", abs(self.value) + self.value)

    def transpose(self):
        order = self.random.sample(range(self.value.ndim), self.value.ndim)
        value = self.value.transpose(order)
        operands = f"ins({self.name} : {self.type()}) {self.empty(value)}"
        self.step(f"linalg.transpose {operands} permutation = {order}", value)

    def slice(self):
        starts = [self.random.randrange(size) for size in self.value.shape]
        steps = [self.random.choice([1, 1, 2, -1]) for _ in starts]
        value = self.value[(*(slice(a, None, s) for a, s in zip(starts, steps, strict=True)), ...)]
        sizes = ", ".join(self.sizes(value.shape) if self.dynamic else map(str, value.shape))
        types = f"{self.type()} to {self.type(value)}"
        self.step(f"tensor.extract_slice {self.name}{starts} [{sizes}] {steps} : {types}", value)

    def reshape(self):
        shape = []
        for size in self.shape(2):
            shape.append(math.gcd(size, self.value.size // math.prod(shape)))
        value = self.value.reshape(*shape, -1)
        sizes = self.emit(
            f"tensor.from_elements {', '.join(self.sizes(value.shape))} : tensor<3xindex>"
        )
        types = f"({self.type()}, tensor<3xindex>) -> {self.type(value)}"
        self.step(f"tensor.reshape {self.name}({sizes}) : {types}", value)


@pytest.mark.parametrize("seed", range(16))
def test_a_random_chain_is_one_nest(seed):
    chain = Chain(seed)
    ops = fused(chain.text)
    assert (ops["tensor.generate"], ops["tensor.extract"], ops["arith.mulf"]) == (1, 1, 1)
    assert not ops["tensor.empty"] + ops["rt.relayout"]
    same(run(chain.text, chain.x), -chain.value)


def test_a_long_chain_of_diamonds_grows_linearly():
    steps = [
        f"%n{i} = arith.negf %t{i} : <?>\n%t{i + 1} = arith.mulf %t{i}, %n{i} : <?>"
        for i in range(600)
    ]
    ops = fused(function("%t0: <?>", "<?>", "\n".join([*steps, "%r = math.exp %t600 : <?>"])))
    assert (ops["tensor.generate"], ops["arith.mulf"], ops["arith.negf"]) == (1, 600, 600)


EXP = "%e = math.exp %w : <6>\n"
WIDE = """%o = tensor.empty() : <6x6>
%r = linalg.broadcast ins(%e : <6>) outs(%o : <6x6>) dimensions = [0]"""
IN_LOOP = """%r = scf.for %i = %c0 to %c6 step %c1 iter_args(%t = %x) -> <6x6> {
  %n = tensor.insert_slice %e into %t[%i, 0] [1, 6] [1, 1] : <6> into <6x6>
  scf.yield %n : <6x6>
}"""
TWICE = """%b = tensor.extract_slice %e[5] [6] [-1] : <6> to <6>
%s = arith.addf %e, %b : <6>
%r = tensor.insert_slice %s into %x[0, 0] [1, 6] [1, 1] : <6> into <6x6>"""


@pytest.mark.parametrize(("reader", "nests"), [(WIDE, 1), (IN_LOOP, 0), (TWICE, 0)])
def test_computation_is_stored_rather_than_repeated_but_a_view_is_not(reader, nests):
    view = "%e = tensor.extract_slice %x[0, 0] [6, 1] [1, 1] : <6x6> to <6>\n".replace("%x", "%y")
    computed, viewed = (
        fused(function("%w: <6>, %x: <6x6>, %y: <6x6>", "<6x6>", source + reader))
        for source in (EXP, view)
    )
    assert (computed["math.exp"], computed["tensor.generate"]) == (1, nests + 1)
    assert viewed["tensor.generate"] == nests


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_collapse_in_a_chain_does_not_divide(dynamic):
    body = """%t = linalg.transpose ins(%x : <~2x~3x~4>) outs(%o : <~4x~2x~3>) permutation = [2, 0, 1]
    %f = tensor.collapse_shape %t [[0, 1, 2]] : <~4x~2x~3> into <~24>
    %r = arith.negf %f : <~24>"""
    text = function("%x: <~2x~3x~4>, %o: <~4x~2x~3>", "<~24>", body, dynamic)
    ops = fused(text)
    assert (ops["tensor.generate"], ops["rt.bitcast"], ops["arith.remui"]) == (1, 1, 0)
    x = counting(2, 3, 4)
    same(run(text, x, counting(4, 2, 3)), -x.transpose(2, 0, 1).ravel())


def test_a_loop_over_rows_updates_in_place():
    """With a copy in each turn, this would move a terabyte."""
    body = """%n = tensor.dim %x, %c0 : <?x2>
    %r = scf.for %i = %c1 to %n step %c1 iter_args(%t = %x) -> <?x2> {
      %h = arith.subi %i, %c1 : index
      %above = tensor.extract_slice %t[%h, 0] [1, 2] [1, 1] : <?x2> to <2>
      %row = tensor.extract_slice %t[%i, 0] [1, 2] [1, 1] : <?x2> to <2>
      %sum = arith.addf %above, %row : <2>
      %u = tensor.insert_slice %sum into %t[%i, 0] [1, 2] [1, 1] : <2> into <?x2>
      %late = tensor.dim %t, %c0 : <?x2>
      %fits = arith.cmpi eq, %late, %n : index
      cf.assert %fits, "the size is kept"
      scf.yield %u : <?x2>
    }"""
    x = np.ones((400_000, 2), np.float32)
    same(run(function("%x: <?x2>", "<?x2>", body), x), x.cumsum(0))


@pytest.mark.parametrize("rows", [0, 1, 4])
def test_a_reduction_reads_a_chain_without_storing_it(rows):
    body = """%p = arith.mulf %x, %x : <?x6>
    %r = linalg.reduce { arith.addf } ins(%p : <?x6>) outs(%w : <6>) dimensions = [0]"""
    text, x, w = function("%x: <?x6>, %w: <6>", "<6>", body), counting(rows, 6), counting(6)
    assert not fused(text)["tensor.generate"]
    same(run(text, x, w), counting(6) + (x * x).sum(0))
    same(w, counting(6))
