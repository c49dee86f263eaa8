"""Writing kernels of vector ops, together with their arguments and what they should give."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from kernels import same

import rt_types as rt

NAMES = {"float32": "f32", "float64": "f64", "int8": "i8", "int32": "i32", "bool": "i1"}


def _unsigned(function):
    return lambda a, b: function(a.astype(np.uint32), b.astype(np.uint32)).astype(np.int32)


FLOAT_KINDS = {
    "add": np.add, "mul": np.multiply, "minnumf": np.fmin, "maxnumf": np.fmax,
    "minimumf": np.minimum, "maximumf": np.maximum,
}  # fmt: skip
INTEGER_KINDS = {
    "add": np.add, "mul": np.multiply, "minsi": np.minimum, "maxsi": np.maximum,
    "minui": _unsigned(np.minimum), "maxui": _unsigned(np.maximum),
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip


def spelled(array):
    return "x".join([*map(str, array.shape), NAMES[array.dtype.name]])


def vector(array):
    return f"vector<{spelled(array)}>"


def affine_map(rank, axes):
    results = ", ".join("0" if axis is None else f"d{axis}" for axis in axes)
    return f"affine_map<({', '.join(f'd{i}' for i in range(rank))}) -> ({results})>"


@dataclass
class Kernel:
    """Makes random operands, and writes the function that loads them and stores the results."""

    rng: np.random.Generator
    parameters: list = field(default_factory=list)
    arguments: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    expected: dict = field(default_factory=dict)
    runs_upstream: bool = True

    def pick(self, choices):
        return list(choices)[self.rng.integers(len(choices))]

    def shape(self, low=0, high=3):
        return tuple(self.pick([1, 2, 3, 4, 5]) for _ in range(self.rng.integers(low, high + 1)))

    def order(self, count):
        return self.rng.permutation(count).tolist()

    def array(self, shape, dtype=np.float32):
        low, high = (0, 2) if dtype is bool else (-9, 10)
        return np.asarray(self.rng.integers(low, high, shape)).astype(dtype)

    def kind(self):
        dtype, kinds = self.pick([(np.float64, FLOAT_KINDS), (np.int32, INTEGER_KINDS)])
        name = self.pick(kinds)
        return dtype, name, kinds[name]

    def given(self, value, type):
        self.arguments.append(value)
        self.parameters.append(f"%p{len(self.arguments)}: {type}")
        return f"%p{len(self.arguments)}"

    def indices(self, numbers):
        return ", ".join(self.given(int(number), "index") for number in numbers)

    def scalar(self, array):
        return self.given(array.item(), NAMES[array.dtype.name])

    def _whole(self, array):
        type = f"memref<{spelled(array)}>"
        return f"{self.given(array, type)}[{', '.join(['%c0'] * array.ndim)}]", type

    def input(self, array):
        stored = array.astype(np.int8) if array.dtype == bool else array  # Upstream packs bits.
        place, type = self._whole(stored)
        name = f"%v{len(self.lines)}"
        lane, promise = NAMES[stored.dtype.name], str([True] * array.ndim).lower()
        self.lines += [
            f"{name}p = arith.constant {stored.dtype.type(0)} : {lane}",
            f"{name} = vector.transfer_read {place}, {name}p {{in_bounds = {promise}}}"
            f" : {type}, {vector(stored)}",
        ]
        if array.dtype != bool:
            return name
        self.lines.append(f"{name}b = arith.trunci {name} : {vector(stored)} to {vector(array)}")
        return f"{name}b"

    def operand(self, array):
        """A scalar in place of a vector of rank 0, and its type."""
        if array.ndim:
            return self.input(array), vector(array)
        return self.scalar(array), spelled(array)

    def output(self, text, expected, may_be_scalar=False, name=None):
        expected = np.asarray(expected)
        if name is None:
            name = f"%v{len(self.lines)}"
            self.lines.append(f"{name} = {text}")
        if expected.dtype == bool:
            wide = expected.astype(np.int8)
            return self.output(f"arith.extui {name} : {vector(expected)} to {vector(wide)}", wide)
        self.expected[len(self.arguments)] = expected
        place, type = self._whole(np.zeros(expected.shape, expected.dtype))
        if may_be_scalar and not expected.ndim:
            return self.lines.append(f"memref.store {name}, {place} : {type}")
        return self.lines.append(
            f"vector.transfer_write {name}, {place} : {vector(expected)}, {type}"
        )

    def memory(self, array, strided):
        """A memref of dynamic shape, and a copy of `array` that is laid out as it allows."""
        layout = f", strided<[{', '.join('?' * array.ndim)}], offset: ?>" * strided
        type = f"memref<{'?x' * array.ndim}{NAMES[array.dtype.name]}{layout}>"
        steps = [self.pick([1, 1, 2, -1]) if strided else 1 for _ in array.shape]
        self.runs_upstream &= not strided and array.dtype != bool

        def laid_out():
            room = np.zeros(
                [n * abs(s) for n, s in zip(array.shape, steps, strict=True)], array.dtype
            )
            view = room[(..., *(slice(None, None, step) for step in steps))]
            view[...] = array
            return view

        return self.given(laid_out, type), type

    def masked(self, text, mask, result):
        self.runs_upstream = False
        return f"vector.mask {self.input(mask)} {{ {text} }} : {vector(mask)} -> {result}"

    def text(self, name):
        body = "\n".join(["%c0 = arith.constant 0 : index", *self.lines, "return"])
        return f"func.func @{name}({', '.join(self.parameters)}) {{\n{body}\n}}\n"

    def check(self, function):
        arguments = [
            a() if callable(a) else a.copy() if isinstance(a, np.ndarray) else a
            for a in self.arguments
        ]
        function(*arguments)
        for position, expected in self.expected.items():
            same(arguments[position], expected)


def source(kernels):
    return "".join(k.text(name) for name, k in kernels.items())


def check(kernels, module):
    for name, k in kernels.items():
        try:
            k.check(module[name])
        except (AssertionError, rt.Error) as error:
            pytest.fail(f"{k.text(name)}{error}")
