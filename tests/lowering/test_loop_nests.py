"""Optimised nests give the values of the written order, whatever the layouts and the aliasing."""

import random
import re

import ml_dtypes
import numpy as np
import pytest
import upstream
from kernels import ANY, compiled, counting, doubling, refused, same

import rt_types as rt
from rt_types.abi.targets import find_target
from rt_types.compiler.llvm.codegen import host_machine, linked, optimize
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module
from rt_types.lowering.emit.module import emit
from rt_types.lowering.loops.optimize import OptimizeLoops
from rt_types.lowering.passes import ALL_PASSES, PASSES
from rt_types.lowering.pipeline import run_passes

ROUNDS = 10
OPTIONS = [{}, {"checked": True}, {"cpu": "x86-64"}, {"threads": 1}]
TILES = ["", "", ":T(8,128)", ":T(2,4)", ":T(4,8)(2,1)", ":T(3,5)", ":T(*,4)", ":T(8)"]
FORMS = [
    ("ij", "ij", "ij"),
    ("ji", "ij", "ij"),
    ("j", "ij", "ij"),
    ("i", "i", "i"),
    ("ijk", "kij", "ijk"),
    ("ik", "kj", "ij"),
    ("ij", "j", "i"),
    ("ij", "ij", "j"),
    ("ij", "ji", ""),
    ("ijk", "ik", "j"),
]
"""The subscripts of two inputs and an output."""


def loops_of(form):
    return sorted(set("".join(form)))


def generic(form, types):
    """c = c / 2 + a - b + i, which exposes any other order of the terms of c."""
    loops = loops_of(form)
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(s)})>" for s in form)
    kinds = ", ".join('"parallel"' if loop in form[2] else '"reduction"' for loop in loops)
    return f"""func.func @f(%a: {types[0]}, %b: {types[1]}, %c: {types[2]}) {{
      linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
          ins(%a, %b : {types[0]}, {types[1]}) outs(%c : {types[2]}) {{
        ^bb0(%x: f32, %y: f32, %z: f32):
          %half = arith.constant 0.5 : f32
          %i = linalg.index 0 : index
          %n = arith.index_cast %i : index to i32
          %r = arith.sitofp %n : i32 to f32
          %0 = arith.mulf %z, %half : f32
          %1 = arith.addf %0, %x : f32
          %2 = arith.subf %1, %y : f32
          %3 = arith.addf %2, %r : f32
          linalg.yield %3 : f32
      }}
      return
    }}"""


def as_written(form, sizes, a, b, c):
    for point in np.ndindex(*sizes.values()):
        x, y, z = (tuple(point["ijk".index(loop)] for loop in subscripts) for subscripts in form)
        c[z] = c[z] * np.float32(0.5) + a[x] - b[y] + np.float32(point[0])


def random_sizes(rng, form):
    sizes = {loop: rng.choice([0, 1, 1, 2, 3, 5, 8, 9, 9, 12]) for loop in loops_of(form)}
    return sizes | {rng.choice(list(sizes)): rng.choice([4, 17, 67, 131, 260][: 7 - len(sizes)])}


def random_strides(rng, shape, order):
    strides, step = [0] * len(shape), rng.choice([1] * 7 + [2])
    for axis in order:
        strides[axis] = step * rng.choice([1] * 12 + [-1, 0])
        step *= max(shape[axis] + rng.choice([0] * 6 + [3, -1]), 1)
    return strides


def views(memory, places):
    return [np.ndarray(s, np.float32, memory, 4 * at, [4 * n for n in ns]) for at, s, ns in places]


@pytest.mark.parametrize("form", FORMS, ids="-".join)
def test_random_strides_and_overlaps(form):
    rng = random.Random(str(form))
    types = [
        f"memref<{'?x' * len(s)}f32, strided<[{', '.join('?' * len(s))}], offset: ?>>" for s in form
    ]
    f = compiled(generic(form, types), **rng.choice(OPTIONS))
    for _ in range(4 * ROUNDS):
        sizes, places = random_sizes(rng, form), []
        common = rng.sample(list(sizes), len(sizes))
        for number, subscripts in enumerate(form):
            loops = common if rng.random() < 0.8 else rng.sample(common, len(common))
            order = [subscripts.index(loop) for loop in loops if loop in subscripts]
            shape = [sizes[loop] for loop in subscripts]
            start = rng.choice([number] * 3 + [2]) * 80_000 + 80_000 + rng.choice([0, 0, 1, -7])
            places.append((start, shape, random_strides(rng, shape, order)))
        if places[0][1] == places[2][1] and rng.random() < 0.3:
            places[0] = places[2]
        memory = np.random.default_rng(0).random(320_000, np.float32)
        expected = memory.copy()
        with np.errstate(over="ignore", invalid="ignore"):
            as_written(form, sizes, *views(expected, places))
        f(*views(memory, places))
        assert np.array_equal(memory, expected, equal_nan=True), places


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_random_layouts(seed):
    rng, form = random.Random(seed), FORMS[seed % len(FORMS)]
    sizes, is_static = random_sizes(rng, form), rng.random() < 0.3
    arrays = [np.random.default_rng(seed).random([sizes[n] for n in s], np.float32) for s in form]
    layouts, types = [], []
    for array in arrays:
        order = ",".join(map(str, rng.sample(range(array.ndim), array.ndim)))
        layouts.append(f"{{{order}{rng.choice(TILES) * bool(order)}}}")
        shape = "".join(f"{n}x" if is_static else "?x" for n in array.shape)
        types.append(f"memref<{shape}f32, #rt.layout<{layouts[-1]}>>")
    buffers = list(map(rt.relayout, arrays, layouts))
    if types[0] == types[2] and arrays[0].shape == arrays[2].shape:
        arrays[0], buffers[0] = arrays[2], buffers[2]
    compiled(generic(form, types), **rng.choice(OPTIONS))(*buffers)
    as_written(form, sizes, *arrays)
    same(np.asarray(buffers[2]), arrays[2])


def binary(name, *types):
    return f"""func.func @f(%a: {types[0]}, %b: {types[1]}, %c: {types[2]}) {{
      linalg.{name} ins(%a, %b : {types[0]}, {types[1]}) outs(%c : {types[2]})
      return
    }}"""


@pytest.mark.parametrize(
    "layouts", [("{1,0:E(4)}",) * 3, ("{1,0}", "{1,0:T(2,8)E(4)}", "{1,0:E(4)}")]
)
def test_packed_elements_in_rows_that_start_inside_a_byte(layouts):
    f = compiled(binary("add", *(f"memref<?x?xi4, #rt.layout<{text}>>" for text in layouts)))
    for shape in (1, 1), (3, 7), (5, 131), (4, 256):
        a, b, c = np.random.default_rng(0).integers(-4, 4, (3, *shape))
        buffers = [
            rt.relayout(x.astype(ml_dtypes.int4), n)
            for x, n in zip((a, b, c), layouts, strict=True)
        ]
        f(*buffers)
        same(np.asarray(buffers[2]).astype(int), a + b)
        f(buffers[0], buffers[1], buffers[2] if layouts[0] != layouts[2] else buffers[0])
        same(np.asarray(buffers[0]).astype(int), a + b * (layouts[0] == layouts[2]))


@pytest.mark.parametrize("dtype", ["i8", "i16", "f64"])
@pytest.mark.parametrize("layout", ["#rt.layout<{0,1}>", "strided<[?, ?], offset: ?>"])
def test_a_transposed_input_is_packed(dtype, layout):
    rows = f"memref<?x?x{dtype}>"
    f = compiled(binary("sub", rows, f"memref<?x?x{dtype}, {layout}>", rows))
    for shape in (8, 8), (7, 9), (75, 141), (130, 64), (24, 300), (1037, 1029):
        numbers = np.random.default_rng(0).integers(0, 99, (3, *shape))
        a, b, c = numbers.astype({"i8": np.int8, "i16": np.int16, "f64": np.float64}[dtype])
        f(a, np.asfortranarray(b), c)
        same(c, a - b)


def test_a_sum_that_may_be_reassociated_has_all_its_terms():
    f = compiled(f"""func.func @f(%a: {ANY}, %s: memref<f32>) {{
      linalg.reduce ins(%a : {ANY}) outs(%s : memref<f32>) dimensions = [0, 1] (%x: f32, %y: f32) {{
        %t = arith.addf %x, %y fastmath<reassoc> : f32
        linalg.yield %t : f32
      }}
      return
    }}""")
    x = counting(37, 45)
    for view in x, x.T, x[1:, 2:].T, x[::2, ::-3]:
        f(view, total := np.zeros((), np.float32))
        assert total == view.sum()


def test_scopes_do_not_outlast_an_execution_of_their_nest():
    type = "memref<300xf32>"
    f = compiled(f"""func.func @f(%a: {type}, %b: {type}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      scf.for %t = %c0 to %c3 step %c1 iter_args(%x = %a, %y = %b) -> ({type}, {type}) {{
        linalg.add ins(%x, %x : {type}, {type}) outs(%y : {type})
        scf.yield %y, %x : {type}, {type}
      }}
      return
    }}""")
    f(a := counting(300), b := np.zeros_like(a))
    same([a, b], [4 * counting(300), 8 * counting(300)])


def test_a_checked_nest_fails_where_the_written_order_does():
    source, target = np.asfortranarray(counting(20, 30)), np.zeros((21, 30), np.float32, order="F")
    with refused(rt.KernelError, "index 20 is out of bounds on axis 0"):
        compiled(doubling(ANY), checked=True)(source, target)
    same(target, np.pad(2 * source, [(0, 1), (0, 0)]))


def test_a_tiled_read_under_a_condition_may_start_out_of_bounds():
    tiled, rows = "memref<4x300xf32, #rt.layout<{1,0:T(8,128)}>>", "memref<5x300xf32>"
    f = compiled(f"""func.func @f(%x: {tiled}, %y: {rows}) {{
      affine.for %i = 0 to 5 {{
        affine.for %j = 0 to 300 {{
          affine.if affine_set<(i) : (i - 1 >= 0)>(%i) {{
            %v = affine.load %x[%i - 1, %j] : {tiled}
            affine.store %v, %y[%i, %j] : {rows}
          }}
        }}
      }}
      return
    }}""")
    f(counting(4, 300), y := np.zeros((5, 300), np.float32))
    same(y, np.pad(counting(4, 300), [(1, 0), (0, 0)]))


def test_a_constant_is_an_invariant_load():
    type = "memref<300xf32>"
    source = f"""memref.global "private" constant @k : {type} = dense<2.0>
    func.func @f(%x: {type}) {{
      %k = memref.get_global @k : {type}
      linalg.mul ins(%x, %k : {type}, {type}) outs(%x : {type})
      return
    }}"""
    assert llvm_text(source).count("!invariant.load") == 1
    compiled(source)(x := counting(300))
    same(x, 2 * counting(300))


def test_the_panel_into_which_a_constant_is_packed_is_not_invariant():
    k, type, transposed = counting(256, 16), "memref<256x16xf32>", "memref<16x256xf32>"
    source = f"""memref.global "private" constant @k : {type} = dense<"0x{k.tobytes().hex()}">
    func.func @f(%x: {transposed}) {{
      %k = memref.get_global @k : {type}
      linalg.transpose ins(%k : {type}) outs(%x : {transposed}) permutation = [1, 0]
      return
    }}"""
    assert "shufflevector" in llvm_text(source)
    assert "!invariant.load" not in llvm_text(source)
    compiled(source)(x := np.zeros((16, 256), np.float32))
    same(x, k.T)


def test_an_overlap_is_seen_though_a_skipped_read_would_be_below_address_zero():
    f = compiled(f"""func.func @f(%x: {ANY}, %y: {ANY}) {{
      affine.for %i = 0 to 2 {{
        affine.for %j = 0 to 300 {{
          affine.if affine_set<(i) : (i - 1 >= 0)>(%i) {{
            %v = affine.load %x[%i - 1, %j] : {ANY}
            affine.store %v, %y[%i, %j] : {ANY}
          }}
        }}
      }}
      return
    }}""")
    memory = counting(601)
    row = np.lib.stride_tricks.as_strided(memory[300:], (1, 300), (1 << 50, 4))
    f(row, memory[1:].reshape(2, 300))
    same(memory, np.minimum(counting(601), 301))


def llvm_text(source):
    module = read_module(source)
    run_passes(module, ALL_PASSES, find_target())
    return str(emit(module))


@pytest.mark.parametrize("last", [ANY, "memref<?x?xf32, #rt.layout<{1,0:T(8,128)}>>"])
def test_upstream_accepts_the_lowered_text(last):
    module = read_module(binary("add", "memref<?x?xf32, #rt.layout<{0,1}>>", ANY, last))
    run_passes(module, ALL_PASSES, find_target())
    assert upstream.accepts(str(module))


def marked_blocks(text, mark):
    return [block for block in re.split(r"(?m)^[\w.]+:", text) if mark in block]


@pytest.mark.parametrize("name", ["add", "matmul"])
@pytest.mark.parametrize("tiles", ["T(8,128)", "T(3,6)", "T(8,128)(2,1)"])
def test_a_tiled_body_has_no_division(name, tiles):
    text = llvm_text(binary(name, *[f"memref<?x?xf32, #rt.layout<{{1,0:{tiles}}}>>"] * 3))
    (body,) = marked_blocks(text, "!alias.scope")
    assert "fadd" in body
    assert not re.search("div|rem|shr", body)


@pytest.mark.parametrize(
    "source",
    [doubling(ANY), binary("add", ANY, ANY, ANY), binary("matmul", *["memref<?x?xf32>"] * 3)],
    ids=["by hand", "add", "matmul"],
)
def test_loops_become_vectors_without_checks_of_llvms_own(source):
    machine = host_machine("generic")
    with linked(machine, llvm_text(source)) as module:
        optimize(machine, module, ["f"])
        text = str(module)
    assert re.search(r"fadd <\d+ x float>", text)
    assert "vector.memcheck" not in text


TRANSPOSED_AND_TILED = binary(
    "add", "memref<?x?xf32, #rt.layout<{0,1}>>", "memref<?x?xf32, #rt.layout<{1,0:T(3,5)}>>", ANY
)


def test_a_pipeline_without_the_loop_optimiser_gives_the_same_values(monkeypatch):
    monkeypatch.setattr(OptimizeLoops, "apply", lambda *arguments: None)
    assert "!alias.scope" not in llvm_text(TRANSPOSED_AND_TILED)
    a, c = counting(7, 11), np.zeros((7, 11), np.float32)
    rt.compile(TRANSPOSED_AND_TILED, cache=False).f(a, 2 * a, c)
    same(c, 3 * a)


@pytest.mark.parametrize("source", [TRANSPOSED_AND_TILED, binary("add", ANY, ANY, ANY)])
def test_optimised_loops_survive_printing(source):
    module, count = read_module(source), ALL_PASSES.index(PASSES["rt-optimize-loops"]) + 1
    run_passes(module, ALL_PASSES[:count], find_target())
    module = read_module(print_module(module))
    run_passes(module, ALL_PASSES[count:], find_target())
    messages = r".*constant \[.*"  # These name places in the text.
    assert re.sub(messages, "", str(emit(module))) == re.sub(messages, "", llvm_text(source))
