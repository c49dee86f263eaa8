"""`bufferization.clone` and `dealloc`, by hand and as upstream's deallocation leaves them."""

import itertools

import numpy as np
import pytest
import upstream
from allocations import Counted
from kernels import compiled, counting, refused, same
from upstream_pipelines import DENSE, FREE, OWN, STRIDED

import rt_types as rt

T = "tensor<?xf32>"
SOURCE = f"""
func.func private @maybe_double(%x: {T}, %is_doubled: i1) -> {T} {{
  %r = scf.if %is_doubled -> {T} {{
    %e = bufferization.alloc_tensor() copy(%x) : {T}
    %y = linalg.add ins(%x, %x : {T}, {T}) outs(%e : {T}) -> {T}
    scf.yield %y : {T}
  }} else {{
    scf.yield %x : {T}
  }}
  return %r : {T}
}}
func.func @f(%x: {T}, %n: index, %bits: index) -> ({T}, {T}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %x) -> ({T}, {T}) {{
    %rest = arith.shrui %bits, %i : index
    %bit = arith.index_cast %rest : index to i1
    %next = func.call @maybe_double(%b, %bit) : ({T}, i1) -> {T}
    scf.yield %next, %a : {T}, {T}
  }}
  return %r#0, %r#1 : {T}, {T}
}}"""
SWAPS = " allow-return-allocs-from-loops"
DYNAMIC = "=private-function-dynamic-ownership"
PIPELINES = {
    "ownership": [STRIDED[0] + SWAPS, *OWN],
    "simplified": [DENSE[0] + SWAPS, OWN[0] + DYNAMIC, "--canonicalize", "--buffer-deallocation-simplification"],
    "helper": [DENSE[0] + SWAPS, *OWN, "--bufferization-lower-deallocations"],
    "whole": [STRIDED[0] + SWAPS, FREE[0] + DYNAMIC],
    "branches": [DENSE[0] + SWAPS, *OWN, "--convert-scf-to-cf", "--mlir-print-op-generic"],
}  # fmt: skip


def check_results(f):
    x = counting(300)
    for n, bits in (0, 0), (1, 0), (1, 1), (3, 0b010), (40, 0x5A5A5A5A5A):
        a, b = x, x
        for i in range(n):
            a, b = b * (1 + (bits >> i & 1)), a
        found = f(x, n, bits)
        same(found, [a, b])
        same(x, counting(300))
        assert all(result.flags.writeable and not np.shares_memory(result, x) for result in found)


@pytest.mark.parametrize(("name", "checked"), [*zip(PIPELINES, itertools.cycle([True, False]))])
def test_a_loop_frees_what_it_owns_as_it_goes(name, checked):
    f = Counted(upstream.run("mlir-opt", *PIPELINES[name], text=SOURCE), checked=checked)
    check_results(f)
    assert f.total > 20
    assert f.most_alive <= 7


@pytest.mark.parametrize("name", ["branches", "simplified"])
def test_a_built_library_is_called_with_its_own_source(name, command, tmp_path):
    text = upstream.run("mlir-opt", *PIPELINES[name], text=SOURCE)
    upstream.tool("gcc")
    assert command("build", "-", "-o", "f.so", input=text).exit_code == 0
    check_results(rt.load(tmp_path / "f.so", text).f)


def test_upstreams_own_library_is_not_taken_to_free_its_argument(tmp_path):
    passes = [*PIPELINES["whole"], "--convert-bufferization-to-memref"]
    check_results(upstream.functions(upstream.run("mlir-opt", *passes, text=SOURCE), tmp_path).f)


def test_dealloc_frees_once_what_is_owned_and_not_retained():
    m, view = "memref<300xf32>", "memref<9xf32, strided<[1], offset: 5>>"
    f = Counted(f"""
    func.func @f(%x: {m}, %y: {m}, %p: i1, %q: i1, %r: i1) -> (i1, i1, i1, i1) {{
      %a = bufferization.clone %x : {m} to {m}
      %b = bufferization.clone %x : {m} to {m}
      %part = memref.subview %b[5][9][1] : {m} to {view}
      %owned:4 = bufferization.dealloc (%a, %b, %a, %x : {m}, {m}, {m}, {m}) if (%p, %q, %r, %p)
        retain (%part, %y, %b, %x : {view}, {m}, {m}, {m})
      %c = bufferization.clone %b : {m} to {m}
      %d = bufferization.clone %b : {m} to {m}
      memref.copy %c, %y : {m} to {m}
      memref.copy %d, %x : {m} to {m}
      bufferization.dealloc (%x : {m}) if (%q)
      bufferization.dealloc
      return %owned#0, %owned#1, %owned#2, %owned#3 : i1, i1, i1, i1
    }}""")
    for p, q, r in itertools.product([False, True], repeat=3):
        x, y = counting(300), -counting(300)
        assert f(x, y, p, q, r) == (q, False, q, p)
        assert (f.most_alive, f.alive) == (3 if p or r else 4, set())
        same([x, y], [counting(300)] * 2)


@pytest.mark.parametrize(
    ("type", "take"),
    [
        ("memref<?x3xf32>", np.s_[:, :3]),
        ("memref<?x?xf32, strided<[?, ?], offset: ?>>", np.s_[::-1, ::2]),
        ("memref<?x?xf32, strided<[?, ?], offset: ?>>", np.s_[:0, :0]),
        ("memref<2x3xf32, strided<[8, 1], offset: ?>>", np.s_[1:3, 2:5]),
        ("memref<?x?xf32, strided<[?, 2], offset: ?>>", np.s_[1:, ::2]),
        ("memref<?x?xf32, strided<[8, ?], offset: 3>>", np.s_[:, 3::2]),
        ("memref<?x?xf32, affine_map<(i, j)[s, o] -> (i * s + j + o)>>", np.s_[1:, 2:]),
        ("memref<4x8xf32, #rt.layout<{1,0:T(2,2)}>>", np.s_[:]),
        ("memref<*xf32>", np.s_[::2, 1:]),
    ],
)
def test_a_clone_has_memory_of_its_own_in_any_layout(type, take):
    f = compiled(f"""func.func @f(%x: {type}) -> {type} {{
      %y = bufferization.clone %x : {type} to {type}
      return %y : {type}
    }}""")
    x = counting(4, 8)[take]
    x.flags.writeable = False
    y = np.asarray(f(x))
    same(y, x)
    assert not np.shares_memory(x, y)


def test_a_library_that_deallocates_its_argument_is_not_called(tmp_path):
    text = """func.func @f(%x: memref<4xf32>, %c: i1) {
      %base:4 = memref.extract_strided_metadata %x : memref<4xf32> -> memref<f32>, index, index, index
      bufferization.dealloc (%base#0 : memref<f32>) if (%c)
      return
    }"""
    lowered = upstream.run("mlir-opt", "--bufferization-lower-deallocations", text=text)
    with refused(rt.Error, "may free its argument 'x'"):
        upstream.functions(lowered, tmp_path, text).f(counting(4), False)


def test_comparing_the_address_of_an_argument_is_no_write():
    m = "memref<4xf32>"
    text = f"""func.func private @cbrt(f64) -> f64
    func.func @f(%x: {m}, %c: i1) -> {m} {{
      %copy = bufferization.clone %x : {m} to {m}
      %r = arith.select %c, %x, %copy : {m}
      %owned = bufferization.dealloc (%copy : {m}) if (%c) retain (%r : {m})
      return %r : {m}
    }}"""
    f, x = (
        compiled(upstream.run("mlir-opt", "--bufferization-lower-deallocations", text=text)),
        counting(4),
    )
    x.flags.writeable = False
    same([f(x, True), f(x, False)], [x, x])
