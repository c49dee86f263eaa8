"""Random programs on tensors, each with the NumPy code that says what it gives.

The elements are integers that wrap, so that every order of evaluation gives the same bits.
"""

import math
import random
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

import ml_dtypes
import numpy as np

DTYPES = {"i32": np.int32, "i8": np.int8, "i4": ml_dtypes.int4}
BINARY = {"addi": np.add, "subi": np.subtract, "muli": np.multiply, "maxsi": np.maximum}
LARGEST = 200
HANDLERS = {
    "fresh": lambda a: np.array(a),
    "same": lambda a: a,
    "fortran": lambda a: np.array(a, order="F"),
    "reversed": lambda a: np.array(np.flip(np.asarray(a)))[(slice(None, None, -1),) * len(a.shape)],
}
"""Each gives the values that it gets."""


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    is_open: tuple[bool, ...]
    element: str

    @property
    def type(self):
        sizes = ("?" if is_open else n for n, is_open in zip(self.shape, self.is_open, strict=True))
        return f"tensor<{''.join(f'{n}x' for n in sizes)}{self.element}>"

    @property
    def typed(self):
        return f"{self.name} : {self.type}"

    @property
    def sizes(self):
        """The operands for its open sizes."""
        return names(
            f"%c{n}" for n, is_open in zip(self.shape, self.is_open, strict=True) if is_open
        )


def names(items):
    return ", ".join(str(getattr(item, "name", item)) for item in items)


def types(tensors):
    return ", ".join(tensor.type for tensor in tensors)


def run(steps, values):
    for step in steps:
        step(values)


class Program:
    def __init__(self, seed, length=10):
        self.random, self.numbers = random.Random(seed), count()
        self.element = self.random.choice(["i32", "i32", "i8", "i4"])
        self.open_share, self.layout_share = (
            self.random.choice([0, 0.3, 1]),
            self.random.choice([0, 0.4, 0.9]),
        )
        self.functions, self.depth, self.kept, self.has_handlers = [], 0, [], False
        shape = [self.random.randint(1, 5) for _ in range(self.random.choice([1, 2, 2, 2, 3]))]
        self.arguments = [self.new(shape) for _ in range(self.random.randint(1, 3))]
        self.lines, self.steps, self.pool = [], [], list(self.arguments)
        self.grow(length)
        self.results = [self.pool[-1], *(self.pick() for _ in range(self.random.randint(0, 2)))]
        self.takes, self.gives = (
            list(map(self.layout, self.arguments)),
            list(map(self.layout, self.results)),
        )
        self.define("@f", self.arguments, self.takes, self.lines, self.results, self.gives)
        self.text = "\n".join(self.functions)
        self.handlers = HANDLERS | {"keeping": self.keep}

    def inputs(self):
        generator = np.random.default_rng(self.random.getrandbits(32))
        return [
            generator.integers(-8, 8, a.shape).astype(DTYPES[self.element]) for a in self.arguments
        ]

    def expected(self, inputs):
        values = {a.name: x.astype(np.int64) for a, x in zip(self.arguments, inputs, strict=True)}
        run(self.steps, values)
        return [values[result.name] for result in self.results]

    def keep(self, operand):
        """A handler that keeps both what it gets and what it gives. Neither may ever change."""
        result = np.array(operand)
        self.kept += [(operand, result.copy()), (result, result.copy())]
        return result

    # What the ops share.

    def new(self, shape, is_open=None):
        is_open = (
            [self.random.random() < self.open_share for _ in shape] if is_open is None else is_open
        )
        return Tensor(f"%t{next(self.numbers)}", tuple(shape), tuple(is_open), self.element)

    def like(self, x):
        return self.new(x.shape, x.is_open)

    def pick(self):
        return self.random.choice(self.pool[-3:] if self.random.random() < 0.6 else self.pool)

    def partner(self, x):
        """A tensor of the same type."""
        found = [y for y in self.pool if y.shape == x.shape]
        return self.cast(self.random.choice(found) if found else self.constant(x), x.is_open)

    def layout(self, x):
        if self.random.random() >= self.layout_share:
            return None
        order = ",".join(map(str, self.random.sample(range(len(x.shape)), len(x.shape))))
        tile = self.random.choice(
            ["", "", "", "T(2)", "T(2,3)", "T(4,2)(2,1)"][: 2 + 2 * len(x.shape)]
        )
        extra = tile + "E(4)" * (self.element == "i4" and self.random.random() < 0.4)
        return f"{{{order}{':' * bool(extra)}{extra}}}"

    def marked(self, x, layout):
        return f'{x.type} {{rt.layout = "{layout}"}}' if layout else x.type

    def define(self, name, arguments, takes, lines, results, gives):
        listed = ", ".join(
            f"{a.name}: {self.marked(a, t)}" for a, t in zip(arguments, takes, strict=True)
        )
        text = "\n  ".join([*lines, f"return {names(results)} : {types(results)}"])
        used = [
            f"%c{n} = arith.constant {n} : index"
            for n in range(4 * LARGEST)
            if n < 2 or f"%c{n}" in text
        ]
        outputs = ", ".join(map(self.marked, results, gives))
        self.functions.append(
            f"func.func {name}({listed}) -> ({outputs}) {{\n  {' '.join(used)}\n  {text}\n}}"
        )

    def emit(self, y, text, compute, *operands):
        half = 1 << int(self.element[1:]) - 1

        def step(values):
            exact = np.asarray(compute(*(values[x.name] for x in operands)))
            values[y.name] = (exact + half) % (2 * half) - half

        self.lines.append(f"{y.name} = {text}")
        self.steps.append(step)
        return y

    def scalar(self, text):
        self.lines.append(f"{(name := f'%s{next(self.numbers)}')} = {text}")
        return name

    def empty(self, y):
        return f"{self.scalar(f'tensor.empty({y.sizes}) : {y.type}')} : {y.type}"

    def index(self, x):
        return tuple(self.random.randrange(n) for n in x.shape)

    def element_at(self, x, at):
        return self.scalar(f"tensor.extract {x.name}[{names(f'%c{i}' for i in at)}] : {x.type}")

    def window(self, x):
        """A part of `x`: as text, as NumPy's index, and as a new tensor."""
        starts, steps = self.index(x), [self.random.choice([1, 1, 2]) for _ in x.shape]
        axes = zip(x.shape, starts, steps, strict=True)
        y = self.new(
            [self.random.randint(1, len(range(start, n, step))) for n, start, step in axes]
        )
        offsets = (f"%c{i}" if self.random.random() < self.open_share else i for i in starts)
        sizes = (f"%c{n}" if is_open else n for n, is_open in zip(y.shape, y.is_open, strict=True))
        key = tuple(
            slice(i, i + n * step, step) for i, n, step in zip(starts, y.shape, steps, strict=True)
        )
        return f"[{names(offsets)}] [{names(sizes)}] [{names(steps)}]", key, y

    def grow(self, length):
        flat = [self.elementwise, self.elementwise, self.insert, self.insert, self.transpose, self.collapse,
                self.expand, self.slice, self.insert_slice, self.pad, self.concat, self.reduce, self.broadcast,
                self.cast, self.constant, self.accumulate, self.unranked, self.custom_call]  # fmt: skip
        nested = [self.loop, self.loop, self.branch, self.call] * (self.depth < 2)
        for _ in range(length):
            y = self.random.choice(flat + nested)(self.pick())
            self.pool += [y] * (math.prod(y.shape) <= LARGEST and len(y.shape) <= 4)

    @contextmanager
    def block(self, arguments, is_isolated=False):
        outer = self.lines, self.steps, self.pool
        self.lines, self.steps, self.pool = (
            [],
            [],
            [*([] if is_isolated else self.pool), *arguments],
        )
        self.depth += 1
        self.grow(self.random.randint(0, 4))
        yield self.lines, self.steps
        self.lines, self.steps, self.pool = outer
        self.depth -= 1

    # The ops.

    def cast(self, x, is_open=None):
        y = self.new(x.shape, is_open)
        return (
            x
            if y.type == x.type
            else self.emit(y, f"tensor.cast {x.typed} to {y.type}", np.array, x)
        )

    def constant(self, x):
        y = self.new(x.shape, [False] * len(x.shape))
        data = np.reshape(
            [self.random.randrange(-8, 8) for _ in range(math.prod(x.shape))], x.shape
        )
        return self.emit(y, f"arith.constant dense<{data.tolist()}> : {y.type}", lambda: data)

    def unranked(self, x):
        any_rank, y = f"tensor<*x{self.element}>", self.new(x.shape)
        between = self.scalar(f"tensor.cast {x.typed} to {any_rank}")
        return self.emit(y, f"tensor.cast {between} : {any_rank} to {y.type}", np.array, x)

    def elementwise(self, x):
        other, op = self.partner(x), self.random.choice(list(BINARY))
        return self.emit(self.like(x), f"arith.{op} {x.name}, {other.typed}", BINARY[op], x, other)

    def accumulate(self, x):
        """A generic that reads its output."""
        other, axes, e = self.partner(x), names(f"d{i}" for i in range(len(x.shape))), self.element
        text = f"""linalg.generic {{indexing_maps = [{names([f"affine_map<({axes}) -> ({axes})>"] * 2)}],
            iterator_types = [{names(['"parallel"'] * len(x.shape))}]}} ins({other.typed}) outs({x.typed}) {{
            ^bb0(%a: {e}, %b: {e}): %r = arith.subi %b, %a : {e}  linalg.yield %r : {e} }} -> {x.type}"""
        return self.emit(self.like(x), text, np.subtract, x, other)

    def insert(self, x):
        source, to = self.pick(), self.index(x)
        value = self.element_at(source, at := self.index(source))
        text = f"tensor.insert {value} into {x.name}[{names(f'%c{i}' for i in to)}] : {x.type}"
        return self.emit(self.like(x), text, lambda a, b: updated(a, to, b[at]), x, source)

    def transpose(self, x):
        order = self.random.sample(range(len(x.shape)), len(x.shape))
        y = self.new([x.shape[i] for i in order], [x.is_open[i] for i in order])
        text = f"linalg.transpose ins({x.typed}) outs({self.empty(y)}) permutation = {order}"
        return self.emit(y, text, lambda a: a.transpose(order), x)

    def groups(self, rank, axis):
        return [[i, i + 1] if i == axis else [i + (i > axis)] for i in range(rank)]

    def collapse(self, x):
        if len(x.shape) < 2:
            return self.expand(x)
        groups = self.groups(len(x.shape) - 1, self.random.randrange(len(x.shape) - 1))
        y = self.new(
            [math.prod(x.shape[i] for i in g) for g in groups],
            [any(x.is_open[i] for i in g) for g in groups],
        )
        text = f"tensor.collapse_shape {x.name} {groups} : {x.type} into {y.type}"
        return self.emit(y, text, lambda a: a.reshape(y.shape), x)

    def expand(self, x):
        i = self.random.randrange(len(x.shape))
        factor = self.random.choice([k for k in range(1, x.shape[i] + 1) if x.shape[i] % k == 0])
        y = self.new(
            [*x.shape[:i], x.shape[i] // factor, factor, *x.shape[i + 1 :]],
            [*x.is_open[: i + 1], False, *x.is_open[i + 1 :]],
        )
        sizes = names(
            f"%c{n}" if is_open else n for n, is_open in zip(y.shape, y.is_open, strict=True)
        )
        text = f"tensor.expand_shape {x.name} {self.groups(len(x.shape), i)} output_shape [{sizes}] : {x.type} into {y.type}"
        return self.emit(y, text, lambda a: a.reshape(y.shape), x)

    def slice(self, x):
        text, key, y = self.window(x)
        return self.emit(
            y, f"tensor.extract_slice {x.name}{text} : {x.type} to {y.type}", lambda a: a[key], x
        )

    def insert_slice(self, x):
        """The part often comes from another place in the same tensor."""
        text, key, y = self.window(x)
        if self.random.random() < 0.6:
            corner, ones = self.new(y.shape, [False] * len(y.shape)), [1] * len(y.shape)
            taking = f"tensor.extract_slice {x.name}{[0] * len(ones)} {list(y.shape)} {ones} : {x.type} to {corner.type}"
            self.pool.append(self.emit(corner, taking, lambda a: a[tuple(map(slice, y.shape))], x))
        part = self.partner(y)
        text = f"tensor.insert_slice {part.name} into {x.name}{text} : {part.type} into {x.type}"
        return self.emit(self.like(x), text, lambda a, b: updated(a, key, b), x, part)

    def pad(self, x):
        low, high = ([self.random.randint(0, 1) for _ in x.shape] for _ in range(2))
        y = self.new([sum(sizes) for sizes in zip(x.shape, low, high, strict=True)], x.is_open)
        value = self.element_at(x, at := self.index(x))
        index = names(f"%i{i}: index" for i in range(len(low)))
        text = f"tensor.pad {x.name} low{low} high{high} {{ ^bb0({index}): tensor.yield {value} : {self.element} }} : {x.type} to {y.type}"
        return self.emit(
            y,
            text,
            lambda a: np.pad(a, list(zip(low, high, strict=True)), constant_values=a[at]),
            x,
        )

    def concat(self, x):
        other, axis = self.partner(x), self.random.randrange(len(x.shape))
        y = self.new([n * (1 + (i == axis)) for i, n in enumerate(x.shape)], x.is_open)
        text = (
            f"tensor.concat dim({axis}) {x.name}, {other.name} : ({x.type}, {x.type}) -> {y.type}"
        )
        return self.emit(y, text, lambda a, b: np.concatenate([a, b], axis), x, other)

    def reduce(self, x):
        if len(x.shape) < 2:
            return self.broadcast(x)
        i = self.random.randrange(len(x.shape))
        start = self.partner(
            self.new(x.shape[:i] + x.shape[i + 1 :], x.is_open[:i] + x.is_open[i + 1 :])
        )
        text = (
            f"linalg.reduce {{ arith.addi }} ins({x.typed}) outs({start.typed}) dimensions = [{i}]"
        )
        return self.emit(self.like(start), text, lambda a, b: a.sum(i) + b, x, start)

    def broadcast(self, x):
        i = self.random.randint(0, len(x.shape))
        y = self.new(
            [*x.shape[:i], self.random.randint(1, 3), *x.shape[i:]],
            [*x.is_open[:i], False, *x.is_open[i:]],
        )
        text = f"linalg.broadcast ins({x.typed}) outs({self.empty(y)}) dimensions = [{i}]"
        return self.emit(y, text, lambda a: np.broadcast_to(np.expand_dims(a, i), y.shape), x)

    def custom_call(self, x):
        name, handler = (
            f"@h{next(self.numbers)}",
            self.random.choice([*HANDLERS, "keeping", "keeping"]),
        )
        takes, gives = (self.marked(x, self.layout(x)) for _ in range(2))
        self.functions.append(
            f'func.func private {name}({takes}) -> ({gives}) attributes {{rt.custom_call = "{handler}"}}'
        )
        self.has_handlers = True
        return self.emit(
            self.like(x), f"func.call {name}({x.name}) : ({x.type}) -> {x.type}", np.array, x
        )

    def loop(self, x):
        """It carries two tensors of one type, which its body may swap, share or replace."""
        initial, turns, i = (
            [x, self.partner(x)],
            self.random.randint(0, 3),
            f"%n{next(self.numbers)}",
        )
        carried, tested, results = ([self.like(x), self.like(x)] for _ in range(3))
        with self.block(carried) as (lines, steps):
            yielded = [self.partner(x), self.partner(x)]
        body, both = "\n    ".join(lines), types(initial)
        if self.random.random() < 0.6:
            starts = names(f"{a.name} = {b.name}" for a, b in zip(carried, initial, strict=True))
            text = f"""scf.for {i} = %c0 to %c{turns} step %c1 iter_args({starts}) -> ({both}) {{
    {body}
    scf.yield {names(yielded)} : {both} }}"""
        else:
            starts = names(f"{a.name} = {b.name}" for a, b in zip(tested, initial, strict=True))
            text = f"""scf.while ({starts}, {i} = %c0) : ({both}, index) -> ({both}, index) {{
    {i}go = arith.cmpi ult, {i}, %c{turns} : index
    scf.condition({i}go) {names(tested)}, {i} : {both}, index
    }} do {{ ^bb0({names(a.typed for a in carried)}, {i}: index):
    {body}
    {i}next = arith.addi {i}, %c1 : index
    scf.yield {names(yielded)}, {i}next : {both}, index }}"""

        def step(values):
            state = [values[a.name] for a in initial]
            for _ in range(turns):
                values.update(zip((a.name for a in carried), state, strict=True))
                run(steps, values)
                state = [values[a.name] for a in yielded]
            values.update(zip((a.name for a in results), state, strict=True))

        self.lines.append(f"{names(results + [f'{i}end'] * text.startswith('scf.while'))} = {text}")
        self.steps.append(step)
        self.pool.append(results[1])
        return results[0]

    def branch(self, x):
        value, y, arms = self.element_at(x, at := self.index(x)), self.like(x), []
        zero = self.scalar(f"arith.constant 0 : {self.element}")
        is_positive = self.scalar(f"arith.cmpi sgt, {value}, {zero} : {self.element}")
        for _ in range(2):
            with self.block([]) as (lines, steps):
                chosen = self.partner(x)
            arms.append(("\n    ".join([*lines, f"scf.yield {chosen.typed}"]), steps, chosen))

        def step(values):
            _, steps, chosen = arms[0 if values[x.name][at] > 0 else 1]
            run(steps, values)
            values[y.name] = values[chosen.name]

        self.lines.append(
            f"{y.name} = scf.if {is_positive} -> {x.type} {{\n    {arms[0][0]} }} else {{\n    {arms[1][0]} }}"
        )
        self.steps.append(step)
        return y

    def call(self, x):
        """Of a new function, perhaps twice."""
        name, parameters = f"@g{next(self.numbers)}", [self.like(x), self.like(x)]
        with self.block(parameters, is_isolated=True) as (lines, steps):
            result = self.pool[-1]
        self.define(
            f"private {name}",
            parameters,
            list(map(self.layout, parameters)),
            lines,
            [result],
            [self.layout(result)],
        )

        def compute(*arrays):
            run(steps, values := {p.name: a for p, a in zip(parameters, arrays, strict=True)})
            return values[result.name]

        for _ in range(self.random.randint(1, 2)):
            given = [self.partner(x), x]
            text = f"func.call {name}({names(given)}) : ({types(given)}) -> {result.type}"
            self.pool.append(self.emit(self.like(result), text, compute, *given))
        return self.pool.pop()


def updated(array, key, value):
    copy = array.copy()
    copy[key] = value
    return copy
