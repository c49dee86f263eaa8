"""What whole models need: repeated layers, small helper functions, and loops over small tensors."""

import numpy as np
import pytest
from tensor_text import function, run

import rt_types as rt
from rt_types.abi.targets import find_target
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module
from rt_types.lowering.passes import STRUCTURE_PASSES
from rt_types.lowering.pipeline import run_passes

SQUARE = "tensor<16x16xi32>"
HELPER = f"""
func.func private @relu(%x: {SQUARE}) -> {SQUARE} {{
  %zero = arith.constant dense<0> : {SQUARE}
  %r = arith.maxsi %x, %zero : {SQUARE}
  return %r : {SQUARE}
}}"""
STEPS = {
    "linalg.matmul ins(A, B : T, T) outs(%zero : T) -> T": np.matmul,
    "linalg.transpose ins(A : T) outs(%zero : T) permutation = [1, 0]": lambda a, b: a.T,
    "func.call @relu(A) : (T) -> T": lambda a, b: np.maximum(a, 0),
    "arith.addi A, B : T": np.add,
    "arith.subi A, B : T": np.subtract,
    "arith.xori A, B : T": np.bitwise_xor,
}


def as_loops(text):
    module = read_module(text)
    run_passes(module, STRUCTURE_PASSES, find_target())
    return print_module(module)


def layered(lines, result):
    body = "\n".join(["%zero = arith.constant dense<0> : T", *lines, f"%r = {result}"])
    return function("%v0: T, %v1: T, %v2: T", "T", body).replace("T", SQUARE) + HELPER


@pytest.mark.parametrize("seed", range(4))
def test_random_layers_that_nearly_repeat(seed):
    random = np.random.default_rng(seed)
    values, lines = list(random.integers(-9, 9, (3, 16, 16), np.int32)), []
    layer = [(0, 1, 2), (3, 1, 3), *random.integers((0, 1, 1), (6, 4, 4), (6, 3)), (5, 1, 3)]
    for step, first, second in layer * 40:
        if random.random() < 0.02:
            first, second = second, first
        text, compute = list(STEPS.items())[step]
        operands = {ord("A"): f"%v{len(values) - first}", ord("B"): f"%v{len(values) - second}"}
        lines.append(f"%v{len(values)} = {text.translate(operands)}")
        values.append(compute(values[-first], values[-second]))
    text = layered(lines, f"arith.addi %v{len(values) - 1}, %v20 : T")
    assert "@outlined" in as_loops(text)
    np.testing.assert_array_equal(run(text, *values[:3]), values[-1] + values[20])


def test_a_failure_in_a_repeated_layer_names_its_own_line():
    lines = []
    for n in range(2, 122):
        lines += [
            f"%p{n} = linalg.matmul ins(%v{n}, %v0 : T, T) outs(%zero : T) -> T",
            f"%q{n} = arith.addi %p{n}, %v0 : T",
            f"%v{n + 1} = arith.{'divsi' if n in (5, 9) else 'muli'} %q{n}, %v{int(n == 9)} : T",
        ]
    text, ones = layered(lines, "arith.addi %v122, %v0 : T"), np.ones((16, 16), np.int32)
    line = 1 + text[: text.index("%v10 =")].count("\n")
    with pytest.raises(rt.KernelError, match=f":{line}:"):
        run(text, ones, 0 * ones, ones, checked=True)


def test_a_loop_over_small_tensors_allocates_nothing_in_an_iteration():
    text = function(
        "%x: <2x2>, %limit: <>",
        "<2x2>",
        """%one = arith.constant dense<1.0> : <>
        %n, %r = scf.while (%i = %one, %s = %x) : (<>, <2x2>) -> (<>, <2x2>) {
          %below = arith.cmpf olt, %i, %limit : <>
          %go = tensor.extract %below[] : tensor<i1>
          scf.condition(%go) %i, %s : <>, <2x2>
        } do {
        ^body(%i: <>, %s: <2x2>):
          %next = arith.addf %i, %one : <>
          %counts = linalg.broadcast ins(%next : <>) outs(%s : <2x2>) dimensions = [0, 1]
          %product = linalg.matmul ins(%s, %x : <2x2>, <2x2>) outs(%counts : <2x2>) -> <2x2>
          scf.yield %next, %product : <>, <2x2>
        }""",
    )
    x = np.float32([[1, 2], [-1, 0]])
    np.testing.assert_array_equal(run(text, x, np.array(3, "f4")), (x @ x + 2) @ x + 3)
    np.testing.assert_array_equal(run(text, x, np.array(0, "f4")), x)
    assert as_loops(text).partition("@f.body(")[2].partition("func.return")[0].count("alloc(") == 1
