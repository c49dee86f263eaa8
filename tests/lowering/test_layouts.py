"""Kernels on tiled and packed memrefs, against the NumPy model of their bytes."""

import random
import re
import threading

import ml_dtypes
import numpy as np
import pytest
import upstream
from click.testing import CliRunner
from kernels import compiled, counting, refused, same
from layout_model import Model, element_bits, random_layout, random_sizes

import rt_types as rt
from rt_types.cli import main

ELEMENTS = {
    "i1": ("pred", np.bool_),
    "i2": ("s2", ml_dtypes.int2),
    "i4": ("s4", ml_dtypes.int4),
    "ui4": ("u4", ml_dtypes.uint4),
    "f4E2M1FN": ("f4e2m1fn", ml_dtypes.float4_e2m1fn),
    "i8": ("s8", np.int8),
    "bf16": ("bf16", ml_dtypes.bfloat16),
    "f32": ("f32", np.float32),
}
TILED = "memref<?x?xf32, #rt.layout<{1,0:T(8,128)}>>"


def memref(sizes, element, layout=None):
    layout = f"#rt.layout<{layout}>" if isinstance(layout, Model) else layout
    return f"memref<{''.join(f'{n}x' for n in sizes)}{element}{f', {layout}' * bool(layout)}>"


def random_array(rng, sizes, dtype):
    numbers = np.random.default_rng(rng.getrandbits(32)).integers(0, 100, sizes)
    return np.asarray(numbers % 2 if dtype is np.bool_ else numbers - 50).astype(dtype)


def moving(how, source, target, sizes, element):
    """Allocates a `target`, and moves the source's elements there."""
    axes = range(len(sizes))
    lines = ["%one = arith.constant 1 : index", "%zero = arith.constant 0 : index"]
    for k in axes:
        lines += [f"%k{k} = arith.constant {k} : index", f"%n{k} = memref.dim %x, %k{k} : {source}"]
    lines.append(
        f"%y = memref.alloc({', '.join(f'%n{k}' for k in axes if sizes[k] == '?')}) : {target}"
    )
    index = ", ".join(f"%i{k}" for k in axes)
    lines += {
        "copy": [f"memref.copy %x, %y : {source} to {target}"],
        "linalg": [f"linalg.copy ins(%x : {source}) outs(%y : {target})"],
        "loops": [
            *(f"scf.for %i{k} = %zero to %n{k} step %one {{" for k in axes),
            f"%v = memref.load %x[{index}] : {source}",
            f"memref.store %v, %y[{index}] : {target}",
            "}" * len(sizes),
        ],
    }[how]
    return (
        f"func.func @f(%x: {source}) -> {target} {{\n"
        + "\n".join(lines)
        + f"\nreturn %y : {target}\n}}"
    )


@pytest.mark.parametrize("seed", range(60))
def test_addressing_on_random_layouts(seed):
    rng = random.Random(seed)
    element, sizes = rng.choice(list(ELEMENTS)), random_sizes(rng)
    name, dtype = ELEMENTS[element]
    old, new = (random_layout(rng, len(sizes), element_bits(dtype)) for _ in range(2))
    new = new if new.tiles else Model(new.minor_to_major, ((2,),), new.tail, new.bits)
    stated = [rng.choice((n, "?")) for n in sizes]
    how = ("copy", "linalg", "loops")[seed % 3]
    source = moving(
        how, memref(stated, element, old), memref(stated, element, new), stated, element
    )
    f, x = compiled(source, on_mismatch="error", checked=seed % 2), random_array(rng, sizes, dtype)
    result = f(rt.Buffer.from_storage(old.shape_text(name, sizes), old.storage(x)))
    same(result.storage, new.storage(x))


def test_a_matmul_across_three_layouts():
    a, b, c = (
        memref("??", "f32", f"#rt.layout<{text}>")
        for text in ("{1,0:T(8,128)}", "{0,1}", "{0,1:T(4,4)(2,1)}")
    )
    f = compiled(f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) {{
      %zero = arith.constant 0.0 : f32
      linalg.fill ins(%zero : f32) outs(%c : {c})
      linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})
      return }}""")
    x, y, out = counting(9, 130) % 5, counting(130, 6) % 3, np.ones((9, 6), np.float32)
    f(x, y, out)
    same(out, x @ y)


def test_an_untiled_layout_gives_an_array_with_its_strides():
    type = memref("???", "f32", "#rt.layout<{0,2,1}>")
    x = counting(2, 3, 4)
    result = compiled(moving("copy", memref("???", "f32"), type, "???", "f32"))(x)
    same(result, x)
    assert result.strides == (4, 32, 8)


def test_threads_that_store_to_one_byte_lose_nothing():
    f = compiled("""!t = memref<8xi1, #rt.layout<{0:E(1)}>>
    func.func @f(%x: !t, %i: index, %n: index) -> index {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %lost = scf.for %k = %c0 to %n step %c1 iter_args(%count = %c0) -> index {
        %old = memref.load %x[%i] : !t
        %expected = arith.index_cast %k : index to i1
        %new = arith.cmpi eq, %expected, %expected : i1
        %flipped = arith.xori %expected, %new : i1
        memref.store %flipped, %x[%i] : !t
        %differs = arith.xori %old, %expected : i1
        %one = arith.index_castui %differs : i1 to index
        %next = arith.addi %count, %one : index
        scf.yield %next : index
      }
      return %lost : index
    }""")
    buffer, lost = rt.relayout(np.zeros(8, bool), "{0:E(1)}"), []
    threads = [
        threading.Thread(target=lambda i=i: lost.append(f(buffer, i, 2_000_000))) for i in (2, 3)
    ]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert lost == [0, 0]


def test_a_copy_between_overlapping_views_reads_first():
    f = compiled("""!t = memref<4x4xi4, #rt.layout<{1,0:T(2,2)E(4)}>>
    !u = memref<4x4xi4, #rt.layout<{0,1:T(2,2)E(4)}>>
    func.func @f(%x: !t) {
      %t = memref.transpose %x (i, j) -> (j, i) : !t to !u
      memref.copy %t, %x : !u to !t
      return }""")
    x = (np.arange(16) - 8).reshape(4, 4)
    buffer = rt.relayout(x.astype(ml_dtypes.int4), "{1,0:T(2,2)E(4)}")
    f(buffer)
    same(np.asarray(buffer).astype(int), x.T)


def test_a_copy_from_an_unranked_memref():
    f = compiled(f"""func.func @f(%x: memref<*xf32>, %y: {TILED}) {{
      memref.copy %x, %y : memref<*xf32> to {TILED}
      return }}""")
    x, y = counting(9, 3)[::-1], np.zeros((9, 3), np.float32)
    f(x, y)
    same(y, x)
    with refused(rt.KernelError, "rank 1", "rank 2"):
        f(x[0], y)
    with refused(rt.KernelError, "size 8 to size 9"):
        f(x[1:], y)


@pytest.mark.parametrize("layout, element", [("{1,0:T(2,2)}", "i8"), ("{0,1:E(4)}", "i4")])
def test_vectors_go_lane_by_lane(layout, element):
    type = memref((3, 5), element, f"#rt.layout<{layout}>")
    f = compiled(f"""func.func @f(%x: {type}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %v = vector.load %x[%c0, %c1] : {type}, vector<4x{element}>
      vector.transfer_write %v, %x[%c1, %c0] : vector<4x{element}>, {type}
      return }}""")
    expected = (np.arange(15) - 7).reshape(3, 5)
    x = expected.astype(ELEMENTS[element][1])
    expected[1, :4] = expected[0, 1:]
    f(x)
    same(x.astype(int), expected)


def test_padding_counts_toward_an_overflow():
    f = compiled(f"""func.func @f(%m: index, %n: index) {{
      %x = memref.alloc(%m, %n) : {TILED}
      return }}""")
    for sizes in (2**55, 1), (2**63 - 1, 2**63 - 1), (2**61, 2**10):
        with refused(rt.KernelError, "cannot allocate"):
            f(*sizes)


def test_checked_indices_stop_at_the_size_and_not_at_the_padding():
    source = f"""func.func @f(%x: {TILED}, %i: index) -> f32 {{
      %v = memref.load %x[%i, %i] : {TILED}
      return %v : f32 }}"""
    with refused(rt.KernelError, "index 3", "size 3"):
        compiled(source, checked=True)(counting(3, 5), 3)


MAPS = {
    "(i, j) -> (j, i)": lambda i, j: (j, i),
    "(i, j) -> (j, i + j)": lambda i, j: (j, i + j),
    "(i, j) -> (i, (j + 2) floordiv 2, (j + 2) mod 2)": lambda i, j: (i, (j + 2) // 2, j % 2),
    "(i, j) -> (i floordiv 2, j floordiv 4, i mod 2, j mod 4)": lambda i, j: (i // 2, j // 4, i % 2, j % 4),
    "(i, j) -> (j floordiv 4, i, j mod 4)": lambda i, j: (j // 4, i, j % 4),
    "(i, j) -> (i mod 2, j, i floordiv 2)": lambda i, j: (i % 2, j, i // 2),
    "(i, j) -> (i floordiv 2, j floordiv 4, (i mod 2) * 4 + j mod 4)": lambda i, j: (i // 2, j // 4, i % 2 * 4 + j % 4),
    "(i, j) -> (j floordiv 4, j mod 2, i, (j floordiv 2) mod 2)": lambda i, j: (j // 4, j % 2, i, j // 2 % 2),
}  # fmt: skip


@pytest.mark.parametrize("sizes", ["??", (5, 7)])
@pytest.mark.parametrize("text", MAPS)
def test_an_affine_layout_is_a_row_major_array_of_its_results(text, sizes):
    type, x = memref(sizes, "f32", f"affine_map<{text}>"), counting(5, 7)
    result = compiled(moving("loops", memref(sizes, "f32"), type, sizes, "f32"))(x)
    coordinates = MAPS[text](*np.indices(x.shape))
    offsets = np.ravel_multi_index(coordinates, [c.max() + 1 for c in coordinates])
    if isinstance(result, np.ndarray):
        same(np.tensordot(result.strides, np.indices(x.shape), 1) // 4, offsets - offsets[0, 0])
    else:
        same(result.storage.view(np.float32)[offsets], x)
    back = compiled(moving("copy", type, memref(sizes, "f32"), sizes, "f32"), on_mismatch="error")
    same(back(result), x)


def test_an_affine_layout_has_the_bytes_that_upstream_normalises_it_to(tmp_path):
    type = memref(
        (5, 7), "f32", "affine_map<(i, j) -> (j floordiv 4, i floordiv 2, i mod 2, j mod 4)>"
    )
    source = f"""func.func @f(%x: memref<5x7xf32>, %y: {type}) {{
      affine.for %i = 0 to 5 {{ affine.for %j = 0 to 7 {{
        %v = affine.load %x[%i, %j] : memref<5x7xf32>
        affine.store %v, %y[%i, %j] : {type}
      }} }}
      return }}"""
    theirs, x = np.zeros((2, 3, 2, 4), np.float32), counting(5, 7)
    upstream.functions(upstream.run("mlir-opt", "--normalize-memrefs", text=source), tmp_path).f(
        x, theirs
    )
    ours = compiled(moving("copy", "memref<5x7xf32>", type, (5, 7), "f32"))(x)
    same(ours.storage.view(np.float32), theirs.ravel())


@pytest.mark.parametrize(
    "text, why",
    [
        ("(i, j) -> (i mod 4, j)", "from d0 = 4 on"),
        ("(i, j) -> (i floordiv 4, j)", "loses a part of d0"),
        ("(i, j) -> (i, i floordiv 2)", "d1"),
        ("(i, j) -> (i floordiv 4, j, i mod 3)", "d0"),
        ("(i, j)[s] -> (i floordiv s, j, i mod s)", "symbols"),
        ("(i, j) -> (j, 7 - i)", "dynamic size"),
    ],
)
def test_a_map_without_an_inverse_is_refused(text, why):
    type = memref("??", "f32", f"affine_map<{text}>")
    with refused(rt.AbiError, why):
        rt.argument_abi(type)
    with refused(rt.CompileError, why):
        compiled(
            moving("copy", type, type, (), "f32")
            .replace("%y = memref.alloc() :", "//")
            .replace("%y", "%x")
        )


@pytest.mark.parametrize(
    "type, why",
    [
        ("memref<3xf32, #rt.layout<{1,0}>>", "rank is 1"),
        ("memref<3xf32, #rt.layout<{0:E(4)}>>", "32 bits"),
        ("memref<3xi4, #rt.layout<{0:E(12)}>>", "whole bytes"),
        ("memref<3xindex, #rt.layout<{0:E(32)}>>", "index"),
        ("memref<3xf32, #rt.layout<{0:T(0)}>>", "malformed #rt.layout"),
        ("memref<3xf32, #rt.layout<sparse{2}>>", "sparse"),
        ("memref<3xf32, #rt.layout>", "angle brackets"),
        ("memref<*xf32, #rt.layout<{0}>>", "needs a rank"),
    ],
)
def test_a_layout_must_fit_its_memref(type, why):
    with refused(rt.ParseError, "<type>:1:", why):
        rt.parse_type(type)


def test_a_layout_prints_in_xlas_own_form():
    type = rt.parse_type("memref<?x3xi4, #rt.layout<{ 0, 1 : T(*, 2) E(4) }>, 1>")
    assert str(type.layout) == "#rt.layout<{0,1:T(*,2)E(4)}>"
    assert rt.parse_type(str(type)) == type
    assert rt.argument_abi(type).num_slots == 7


def test_upstream_accepts_the_lowered_text():
    source = moving("loops", TILED, memref("??", "f32", "#rt.layout<{0,1:E(40)}>"), "??", "f32")
    lowered = CliRunner().invoke(main, ["opt", "-", "-p", "rt-lower"], source).output
    assert re.search(r"arith\.divui", lowered)
    assert upstream.accepts(lowered)
