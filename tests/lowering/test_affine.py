"""`affine` kernels give the values of Python's integers, of NumPy and of upstream."""

import functools
import itertools
import random

import numpy as np
import pytest
import upstream
from kernels import compiled, counting, refused, same
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.parser import Parser

import rt_types as rt
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module

OPERATORS = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "mod": lambda a, b: a % b,
    "floordiv": lambda a, b: a // b,
    "ceildiv": lambda a, b: -(-a // b),
}


def random_expression(rng, dimensions, depth=3):
    """Its text, over these dimensions and a positive symbol `s`, and its value as a function."""
    if depth == 0:
        leaf = rng.choice([*dimensions, *dimensions, "s", rng.randint(-9, 9)])
        return str(leaf), lambda **known: known.get(leaf, leaf)
    word, (text, left) = rng.choice(list(OPERATORS)), random_expression(rng, dimensions, depth - 1)
    if word in "+-":
        other, right = random_expression(rng, dimensions, rng.randrange(depth))
    else:
        factor = rng.choice(["s", rng.randint(1, 7)])
        other, right = factor, lambda **known: known.get(factor, factor)
    return f"({text} {word} {other})", lambda **at: OPERATORS[word](left(**at), right(**at))


def test_random_expressions_round_as_python_and_upstream_do(tmp_path):
    rng = random.Random(1)
    cases = [[random_expression(rng, "ij") for _ in range(2)] for _ in range(12)]
    text = "".join(
        f"""func.func @f{n}(%i: index, %j: index, %s: index) -> (index, index, index) {{
          %a = affine.apply affine_map<(i, j)[s] -> ({first})>(%i, %j)[%s]
          %b = affine.min affine_map<(i, j)[s] -> ({first}, {second})>(%i, %j)[%s]
          %c = affine.max affine_map<(i, j)[s] -> ({first}, {second}, 0)>(%i, %j)[%s]
          return %a, %b, %c : index, index, index
        }}"""
        for n, ((first, _), (second, _)) in enumerate(cases)
    )
    ours, theirs = rt.compile(text), upstream.functions(text, tmp_path)
    for n, ((_, first), (_, second)) in enumerate(cases):
        for i, j, s in itertools.product(range(-13, 14, 2), (-8, 0, 5), (1, 3, 4)):
            a, b = first(i=i, j=j, s=s), second(i=i, j=j, s=s)
            assert ours[f"f{n}"](i, j, s) == (a, min(a, b), max(a, b, 0))
            assert ours[f"f{n}"](i, j, s) == theirs[f"f{n}"](i, j, s)


def random_nest(rng, name):
    """Two loops, a condition and a load, all random, and the same in Python."""
    (low, lower), (high, upper) = (random_expression(rng, "i", 2) for _ in range(2))
    (test, tested), (at, subscript) = (random_expression(rng, "ij", 2) for _ in range(2))
    start, step, sign = rng.randint(-5, 0), rng.randint(1, 3), rng.choice([">=", "<=", "=="])
    inline = at.replace("floordiv", "F").replace("ceildiv", "C")
    for old, new in ("i", "%i"), ("j", "%j"), ("s", "symbol(%s)"):
        inline = inline.replace(old, new)
    inline = inline.replace("F", "floordiv").replace("C", "ceildiv")
    type = "memref<11xi64, strided<[?], offset: ?>>"
    text = f"""func.func @{name}(%x: {type}, %s: index) -> i64 {{
      %zero = arith.constant 0 : i64
      %r = affine.for %i = {start} to %s iter_args(%outer = %zero) -> i64 {{
        %t = affine.for %j = max affine_map<(i)[s] -> ({low}, -6)>(%i)[%s]
            to min affine_map<(i)[s] -> ({high} + 9, 12)>(%i)[%s] step {step}
            iter_args(%sum = %outer) -> i64 {{
          %next = affine.if affine_set<(i, j)[s] : ({test} {sign} 1, j + 4 >= 0)>(%i, %j)[%s] -> i64 {{
            %v = affine.load %x[{inline} mod 11] : {type}
            %added = arith.addi %sum, %v : i64
            affine.yield %added : i64
          }} else {{
            %flipped = arith.xori %sum, %outer : i64
            affine.yield %flipped : i64
          }}
          affine.yield %next : i64
        }}
        affine.yield %t : i64
      }}
      return %r : i64
    }}"""

    def reference(x, s):
        total = 0
        for i in range(start, s):
            outer = total
            for j in range(max(lower(i=i, s=s), -6), min(upper(i=i, s=s) + 9, 12), step):
                value = tested(i=i, j=j, s=s)
                holds = {">=": value >= 1, "<=": value <= 1, "==": value == 1}[sign] and j >= -4
                total = total + x[subscript(i=i, j=j, s=s) % 11] if holds else total ^ outer
        return total

    return text, reference


def test_random_nests_agree_with_numpy_and_upstream(tmp_path):
    rng = random.Random(2)
    nests = {f"f{n}": random_nest(rng, f"f{n}") for n in range(8)}
    text = "".join(source for source, _ in nests.values())
    assert upstream.generic(print_module(read_module(text))) == upstream.generic(text)
    ours, theirs = rt.compile(text, cpu="x86-64"), upstream.functions(text, tmp_path)
    x = (counting(22, dtype=np.int64) ** 3)[::-2]
    for (name, (_, reference)), s in itertools.product(nests.items(), (1, 2, 7)):
        assert ours[name](x, s) == reference(x, s) == theirs[name](x, s)


def unsigned(function):
    return lambda x, **options: function(x.view(np.uint32), **options).astype(np.int32)


REDUCTIONS = {
    "addf": (np.sum, 0), "mulf": (np.prod, 1), "maximumf": (np.max, -np.inf),
    "minimumf": (np.min, np.inf), "maxnumf": (np.fmax.reduce, np.nan),
    "minnumf": (np.fmin.reduce, np.nan), "addi": (np.sum, 0), "muli": (np.prod, 1),
    "andi": (np.bitwise_and.reduce, -1), "ori": (np.bitwise_or.reduce, 0),
    "xori": (np.bitwise_xor.reduce, 0), "maxs": (np.max, -(2**31)), "mins": (np.min, 2**31 - 1),
    "maxu": (unsigned(np.max), 0), "minu": (unsigned(np.min), -1), "assign": (lambda x: x[-1], 0),
}  # fmt: skip


@functools.cache
def reductions():
    def kernel(kind, type):
        return f"""func.func @{kind}(%x: memref<?x5x{type}>, %n: index) -> {type} {{
          %r = affine.parallel (%i, %j) = (max(1, symbol(%n) - 9), 0) to (symbol(%n), min(5, 7))
              step (1, 2) reduce ("{kind}") -> {type} {{
            %v = affine.load %x[%i, %j] : memref<?x5x{type}>
            affine.yield %v : {type}
          }}
          return %r : {type}
        }}"""

    return rt.compile("".join(kernel(k, "f32" if k[-1] == "f" else "i32") for k in REDUCTIONS))


@pytest.mark.parametrize("kind", REDUCTIONS)
def test_a_parallel_loop_reduces_from_the_neutral_value(kind):
    reference, neutral = REDUCTIONS[kind]
    x = (counting(3, 5) * 2 - 23).astype(np.float32 if kind[-1] == "f" else np.int32)
    if "num" in kind:
        x[1, 0] = np.nan
    same(reductions()[kind](x, 3), reference(x[1:, ::2].ravel()).item())
    same(reductions()[kind](x, 0), neutral)


def test_a_type_without_the_neutral_value_is_refused():
    with refused(rt.CompileError, "-inf", "f8E4M3FN", "f32"):
        compiled("""func.func @f(%x: f8E4M3FN) -> f8E4M3FN {
          %r = affine.parallel (%i) = (0) to (2) reduce ("maximumf") -> f8E4M3FN {
            affine.yield %x : f8E4M3FN
          }
          return %r : f8E4M3FN
        }""")


def test_indices_are_linearized_and_back(tmp_path):
    text = """func.func @f(%i: index, %n: index) -> (index, index, index, index, index) {
      %d:3 = affine.delinearize_index %i into (%n, 4) : index, index, index
      %e:2 = affine.delinearize_index %i into (1000, %n) : index, index
      %a = affine.linearize_index [%d#0, %d#1, %d#2] by (%n, 4) : index
      %b = affine.linearize_index [%e#0, %e#1] by (1000, %n) : index
      return %d#0, %d#1, %d#2, %a, %b : index, index, index, index, index
    }"""
    ours = compiled(text)
    expanded = upstream.run("mlir-opt", "--affine-expand-index-ops", text=text)
    theirs = upstream.functions(expanded, tmp_path).f
    for i, n in itertools.product(range(-30, 30), (1, 3)):
        assert ours(i, n) == (i // (4 * n), i // 4 % n, i % 4, i, i) == theirs(i, n)


def test_two_results_of_one_op_are_two_subscripts():
    f = compiled("""func.func @f(%x: memref<3x4xf32>, %i: index) -> f32 {
      %d:2 = affine.delinearize_index %i into (3, 4) : index, index
      %v = affine.load %x[%d#0, %d#1] : memref<3x4xf32>
      return %v : f32
    }""")
    x = counting(3, 4)
    same([f(x, i) for i in range(12)], x.ravel().tolist())


def test_vectors_are_loaded_and_stored():
    f = compiled("""func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
      affine.for %i = 0 to %n {
        affine.prefetch %x[%i * 4 + 64], read, locality<3>, data : memref<?xf32>
        %v = affine.vector_load %x[%i * 4 + 1] : memref<?xf32>, vector<4xf32>
        affine.vector_store %v, %y[(symbol(%n) - %i - 1) * 4] : memref<?xf32>, vector<4xf32>
      }
      return
    }""")
    x, y = counting(13), np.zeros(12, np.float32)
    f(x, y, 3)
    same(y, x[1:].reshape(3, 4)[::-1].ravel())


@pytest.mark.parametrize("word", ["mod", "floordiv", "ceildiv"])
def test_a_divisor_that_is_not_positive_fails_the_call(word):
    module = rt.compile(f"""
    func.func @given(%i: index, %s: index) -> index {{
      %r = affine.apply affine_map<(i)[s] -> (i {word} s)>(%i)[%s]
      return %r : index
    }}
    func.func @constant() -> index {{
      %r = affine.apply affine_map<() -> (7 {word} 0)>()
      return %r : index
    }}""")
    for call in lambda: module.given(5, 0), lambda: module.given(-(2**63), -1), module.constant:
        with refused(rt.KernelError, "divisor must be positive"):
            call()


def test_the_classes_of_xdsl_lower_too():
    text = """func.func @f(%x: memref<6xi32>, %n: index) -> i32 {
      %zero = arith.constant 0 : i32
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %a = affine.for %i = 0 to 3 iter_args(%sum = %zero) -> i32 {
        %k = affine.apply affine_map<(d0) -> ((d0 - 2) mod 6)>(%i)
        %v = affine.load %x[%k] : memref<6xi32>
        %next = arith.addi %sum, %v : i32
        affine.yield %next : i32
      }
      %b = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %a) -> (i32) {
        %next = arith.addi %sum, %sum : i32
        scf.yield %next : i32
      }
      %c = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%b) -> i32 {
        scf.reduce(%a : i32) {
        ^bb0(%l: i32, %r: i32):
          %next = arith.addi %l, %r : i32
          scf.reduce.return %next : i32
        }
      }
      return %c : i32
    }"""
    context = Context()
    for name, factory in get_all_dialects().items():
        context.register_dialect(name, factory)
    module = Parser(context, upstream.generic(text)).parse_module()
    x = counting(6, dtype=np.int32)
    assert compiled(module)(x, 3) == x[[4, 5, 0]].sum() * (2**3 + 3)
