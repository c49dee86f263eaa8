"""LLVM is told that a parameter has no alias only where a call has made sure of that."""

import re

import numpy as np
import pytest
import upstream
from kernels import compiled, counting, same

import rt_types as rt
from rt_types.abi.targets import find_target
from rt_types.compiler.llvm.codegen import host_machine, linked, optimize
from rt_types.dialects.syntax.source import read_module
from rt_types.lowering.emit.module import emit
from rt_types.lowering.passes import ALL_PASSES
from rt_types.lowering.pipeline import run_passes

M, T = "memref<4xf32>", "tensor<4xf32>"


def lowered(source, **options):
    module = read_module(source)
    run_passes(module, ALL_PASSES, find_target(), **options)
    return module


def promises(source, **options):
    """Those of each parameter of @f that has any, by its number."""
    (head,) = re.findall(r'define .*@"kernel.f"\(.*', str(emit(lowered(source, **options))))
    return {int(n): words for words, n in re.findall(r"ptr ([a-z ]+) %p(\d+)", head)}


def rereading(first, others="", between="", target="%m"):
    """Reads an element of %x, writes one elsewhere, and gives what a second read differs by."""
    read = f"tensor.extract %x[%c0] : {T}" if first == T else f"memref.load %x[%c0] : {M}"
    return f"""{others}
    func.func @f(%x: {first}, %m: {M}) -> f32 {{
      %c0 = arith.constant 0 : index
      %nine = arith.constant 9.0 : f32
      %before = {read}
      {between}
      memref.store %nine, {target}[%c0] : {M}
      %after = {read}
      %change = arith.subf %after, %before : f32
      return %change : f32
    }}"""


@pytest.mark.parametrize(
    ("first", "expected", "change"),
    [(T, {0: "noalias", 2: "noalias readonly"}, 0), (M, {0: "noalias"}, 8)],
)
def test_a_tensor_has_no_alias_and_a_memref_may(command, first, expected, change):
    source = rereading(first)
    assert promises(source) == expected
    assert command("build", "-", "-o", "k.so", input=source).exit_code == 0
    for f in compiled(source), rt.load("./k.so", source).f:
        x = counting(4)
        assert f(x, x) == change
        same(x, [9, 2, 3, 4])


@pytest.mark.parametrize(
    "parts",
    [
        (f"memref.global @g : {M} = dense<1.0>", f"%g = memref.get_global @g : {M}", "%g"),
        ("func.func private @outside()", "func.call @outside() : () -> ()"),
        ("", "%token = async.execute { async.yield }"),
    ],
    ids=["global", "external code", "task"],
)
def test_nothing_is_promised_where_something_else_may_write(parts):
    assert not promises(rereading(T, *parts))


def test_a_context_that_is_passed_twice_has_an_alias():
    assert not promises("func.func @f(%context: !rt.kernel_context) { return }")


def test_an_out_may_be_the_memory_of_a_tensor():
    source = f"func.func @f(%x: {T}) -> {T} {{ return %x : {T} }}"
    assert promises(source, convention="xla", results_to_outs=True) == {0: "noalias"}


def test_upstream_accepts_the_promises():
    text = str(lowered(rereading(T)))
    assert "llvm.noalias" in text
    assert upstream.accepts(text)


def test_a_loop_that_is_not_optimised_needs_no_check_for_a_tensor():
    source = """func.func @f(%x: tensor<?xi32>, %m: memref<?xi32>, %n: index) -> i32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0 : i32
      %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> i32 {
        %v = tensor.extract %x[%i] : tensor<?xi32>
        memref.store %v, %m[%i] : memref<?xi32>
        %more = arith.addi %sum, %v : i32
        scf.yield %more : i32
      }
      return %total : i32
    }"""
    machine = host_machine("generic")
    with linked(machine, str(emit(lowered(source)))) as module:
        optimize(machine, module, ["f"])
        text = str(module)
    assert re.search(r"add <\d+ x i32>", text)
    assert "vector.memcheck" not in text
    x = counting(100, dtype=np.int32)
    assert compiled(source)(x[:-1], x[1:], 99) == sum(range(100))
    same(x, [1, *range(1, 100)])
