"""Vectors in whole kernels: control flow, memory, printing, checks and limits."""

import numpy as np
import pytest
import upstream
from kernels import compiled, counting, refused, same

import rt_types as rt
from rt_types.abi.targets import find_target
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module
from rt_types.lowering.passes import ALL_PASSES
from rt_types.lowering.pipeline import run_passes

ZERO = "%c0 = arith.constant 0 : index"
MATMUL = """{
  indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                   affine_map<(i, j, k) -> (i, j)>],
  iterator_types = ["parallel", "parallel", "reduction"]}"""

KERNELS = f"""
func.func @dot(%x: memref<?xf32>, %y: memref<?xf32, strided<[?], offset: ?>>) -> f32 {{
  {ZERO}
  %c8 = arith.constant 8 : index
  %pad = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : vector<8xf32>
  %n = memref.dim %x, %c0 : memref<?xf32>
  %sums = scf.for %i = %c0 to %n step %c8 iter_args(%a = %zeros) -> vector<8xf32> {{
    %u = vector.transfer_read %x[%i], %pad : memref<?xf32>, vector<8xf32>
    %v = vector.transfer_read %y[%i], %pad : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
    %s = vector.fma %u, %v, %a : vector<8xf32>
    scf.yield %s : vector<8xf32>
  }}
  %r = vector.reduction <add>, %sums : vector<8xf32> into f32
  return %r : f32
}}
func.func private @root(%v: vector<2x3xf32>, %z: vector<f32>) -> (vector<2x3xf32>, vector<f32>) {{
  %r = math.sqrt %v : vector<2x3xf32>
  return %r, %z : vector<2x3xf32>, vector<f32>
}}
func.func @travel(%m: memref<2x3xf32>, %go: i1) {{
  {ZERO}
  %v = vector.load %m[%c0, %c0] : memref<2x3xf32>, vector<2x3xf32>
  %table = arith.constant dense<[[1.0, 4.0, 9.0], [16.0, 25.0, 36.0]]> : vector<2x3xf32>
  cf.cond_br %go, ^join(%v : vector<2x3xf32>), ^join(%table : vector<2x3xf32>)
^join(%w: vector<2x3xf32>):
  %cell = memref.alloca() : memref<vector<2x3xf32>>
  memref.store %w, %cell[] : memref<vector<2x3xf32>>
  %rows = vector.type_cast %cell : memref<vector<2x3xf32>> to memref<2xvector<3xf32>>
  %pad = arith.constant dense<0.0> : vector<3xf32>
  %back = vector.transfer_read %rows[%c0], %pad : memref<2xvector<3xf32>>, vector<2x3xf32>
  %two = arith.constant dense<2.0> : vector<f32>
  %f = func.constant @root : (vector<2x3xf32>, vector<f32>) -> (vector<2x3xf32>, vector<f32>)
  %r:2 = func.call_indirect %f(%back, %two)
    : (vector<2x3xf32>, vector<f32>) -> (vector<2x3xf32>, vector<f32>)
  %twos = vector.broadcast %r#1 : vector<f32> to vector<2x3xf32>
  %is_big = arith.cmpf ogt, %r#0, %twos : vector<2x3xf32>
  %out = arith.select %is_big, %r#0, %twos : vector<2x3xi1>, vector<2x3xf32>
  %whole = vector.type_cast %m : memref<2x3xf32> to memref<vector<2x3xf32>>
  memref.store %out, %whole[] : memref<vector<2x3xf32>>
  return
}}
func.func @overhang(%m: memref<3x2xi32>, %i: index) {{
  {ZERO}
  %cells = memref.alloca() : memref<2xvector<2xi32>>
  %v = vector.load %m[%c0, %c0] : memref<3x2xi32>, vector<3x2xi32>
  %pad = arith.constant dense<[-1, -2]> : vector<2xi32>
  vector.store %pad, %cells[%c0] : memref<2xvector<2xi32>>, vector<2xi32>
  vector.transfer_write %v, %cells[%i] : vector<3x2xi32>, memref<2xvector<2xi32>>
  %r = vector.transfer_read %cells[%c0], %pad : memref<2xvector<2xi32>>, vector<3x2xi32>
  vector.store %r, %m[%c0, %c0] : memref<3x2xi32>, vector<3x2xi32>
  return
}}
func.func @steps(%m: memref<?xindex>, %flags: memref<?xi1>, %i: index) -> index {{
  {ZERO}
  %steps = vector.step : vector<5xindex>
  %mask = vector.load %flags[%c0] : memref<?xi1>, vector<5xi1>
  vector.maskedstore %m[%c0], %mask, %steps : memref<?xindex>, vector<5xi1>, vector<5xindex>
  %changed = vector.insert %i, %steps[%i] : index into vector<5xindex>
  %r = vector.extract %changed[%i] : index from vector<5xindex>
  return %r : index
}}
func.func @ordered(%m: memref<4xf32>, %start: f32) -> (f32, f32, f32) {{
  {ZERO}
  %v = vector.load %m[%c0] : memref<4xf32>, vector<4xf32>
  %sum = vector.reduction <add>, %v, %start : vector<4xf32> into f32
  %number = vector.reduction <maxnumf>, %v : vector<4xf32> into f32
  %any = vector.reduction <maximumf>, %v : vector<4xf32> into f32
  return %sum, %number, %any : f32, f32, f32
}}
func.func @eight_bits(%m: memref<2x2xf32>) {{
  {ZERO}
  %v = vector.load %m[%c0, %c0] : memref<2x2xf32>, vector<2x2xf32>
  %small = arith.truncf %v : vector<2x2xf32> to vector<2x2xf8E4M3FN>
  %r = vector.contract {MATMUL} %small, %small, %v
    : vector<2x2xf8E4M3FN>, vector<2x2xf8E4M3FN> into vector<2x2xf32>
  vector.store %r, %m[%c0, %c0] : memref<2x2xf32>, vector<2x2xf32>
  return
}}
"""

PRINTING = """
func.func @f() {
  %a = arith.constant dense<[[1.5, 0x7FC00000], [1.0e-7, 0xFF800000]]> : vector<2x2xf32>
  %z = arith.constant dense<1.0e10> : vector<f64>
  %b = arith.constant dense<[[[true, false, true]]]> : vector<1x1x3xi1>
  %i = arith.constant -1 : index
  %n = arith.constant -1 : i4
  %h = arith.constant 1.1 : f16
  %bytes = arith.constant dense<[-1, 7]> : vector<2xi8>
  %u = vector.bitcast %bytes : vector<2xi8> to vector<2xui8>
  vector.print %a : vector<2x2xf32>
  vector.print %z : vector<f64> punctuation <comma>
  vector.print %b : vector<1x1x3xi1>
  vector.print punctuation <open>
  vector.print %i : index punctuation <comma>
  vector.print %n : i4 punctuation <close>
  vector.print %h : f16 punctuation <no_punctuation>
  vector.print str " is 100% of a longer text\\n"
  vector.print %u : vector<2xui8>
  return
}
"""


@pytest.fixture(scope="module", params=[{}, {"cpu": "x86-64", "checked": True}], ids=str)
def module(request):
    return rt.compile(KERNELS, **request.param)


@pytest.mark.parametrize("step", [1, 2, -1])
def test_a_dot_product_with_a_tail(module, step):
    x, y = counting(37), counting(74)[::step][:37]
    x.flags.writeable = y.flags.writeable = False
    assert module.dot(x, y) == x @ y


def test_vectors_pass_through_blocks_calls_and_memory(module):
    for go, expected in (True, [[2, 2, 3], [4, 5, 7]]), (False, [[2, 2, 3], [4, 5, 6]]):
        m = np.array([0, 0, 1, 9, 16, 25, 49], np.float32)[1:].reshape(2, 3)
        module.travel(m, go)
        same(m, expected)


def test_transfers_overhang_a_memref_of_vectors(module):
    m = counting(3, 2, dtype=np.int32)
    module.overhang(m, 1)
    same(m, [[-1, -2], [1, 2], [-1, -2]])


def test_indices_and_bytes_of_truth(module):
    m, flags = np.full(4, -1), np.array([1, 0, 2, 255, 0], np.uint8).view(bool)
    assert module.steps(m, flags, 4) == 4
    same(m, [0, -1, 2, 3])


@pytest.mark.parametrize("position", [5, -1, 2**40, -(2**62)])
def test_a_position_out_of_bounds_stays_in_the_vector(module, position):
    assert module.steps(np.zeros(5, int), np.ones(5, bool), position) in range(5)


def test_floats_are_reduced_in_order(module):
    assert module.ordered(np.array([1, 1, -(2**24), 1], np.float32), 2**24)[0] == 1
    same(module.ordered(np.array([1, np.nan, 3, 2], np.float32), 0)[1:], [3, np.nan])


def test_small_floats_are_computed_lane_by_lane(module):
    m = np.array([[1.01, 2], [-3, 17.25]], np.float32)
    rounded = np.array([[1, 2], [-3, 18]], np.float32)
    expected = m + rounded @ rounded
    module.eight_bits(m)
    np.testing.assert_allclose(m, expected, rtol=1e-6)


def test_a_large_contraction_runs_as_a_loop():
    f = compiled(f"""
    func.func @f(%a: memref<8x64xi8>, %b: memref<64x16xi8>, %c: memref<8x16xi32>) {{
      {ZERO}
      %x = vector.load %a[%c0, %c0] : memref<8x64xi8>, vector<8x64xi8>
      %y = vector.load %b[%c0, %c0] : memref<64x16xi8>, vector<64x16xi8>
      %z = vector.load %c[%c0, %c0] : memref<8x16xi32>, vector<8x16xi32>
      %r = vector.contract {MATMUL} %x, %y, %z
        : vector<8x64xi8>, vector<64x16xi8> into vector<8x16xi32>
      vector.store %r, %c[%c0, %c0] : memref<8x16xi32>, vector<8x16xi32>
      return
    }}""")
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-128, 128, shape, np.int8) for shape in [(8, 64), (64, 16)])
    c = counting(8, 16, dtype=np.int32)
    expected = c + a.astype(np.int32) @ b
    f(a, b, c)
    same(c, expected)


def test_printing_is_upstreams(capfd):
    passes = ["--convert-vector-to-scf", "--convert-scf-to-cf", "--convert-vector-to-llvm"]
    passes += ["--convert-to-llvm", "--reconcile-unrealized-casts"]
    libraries = ",".join(str(upstream.library(f"mlir_{c}runner_utils")) for c in ("c_", ""))
    options = ["-e", "f", "-entry-point-result=void", f"-shared-libs={libraries}"]
    expected = upstream.run(
        "mlir-runner", *options, text=upstream.run("mlir-opt", *passes, text=PRINTING)
    )
    compiled(PRINTING)()
    assert capfd.readouterr().out == expected


@pytest.mark.parametrize("checked", [False, True])
def test_the_lowered_text_is_valid(checked):
    lowered = read_module(KERNELS + PRINTING)
    run_passes(lowered, ALL_PASSES, find_target(), checked=checked)
    text = print_module(lowered)
    upstream.run("mlir-opt", text=text)
    assert ("llvm.masked.load" in text) != checked


ACCESSES = {
    "load": "%r = vector.load %m[%i, %j] : {m}, {v}",
    "store": "vector.store %v, %m[%i, %j] : {m}, {v}",
    "read": "%r = vector.transfer_read %m[%i, %j], %x {{in_bounds = [true, true]}} : {m}, {v}",
    "write": "vector.transfer_write %v, %m[%i, %j], %mask {{in_bounds = [true, true]}} : {v}, {m}",
    "masked": "%r = vector.maskedload %m[%i, %j], %mask, %v : {m}, vector<2x2xi1>, {v} into {v}",
}


@pytest.mark.parametrize("access", ACCESSES.values(), ids=ACCESSES)
def test_checked_code_checks_each_lane(access):
    source = f"""
    func.func @f(%m: memref<?x?xf32>, %i: index, %j: index) {{
      %x = arith.constant 0.0 : f32
      %v = arith.constant dense<0.0> : vector<2x2xf32>
      %mask = vector.constant_mask [2, 2] : vector<2x2xi1>
      {access.format(m="memref<?x?xf32>", v="vector<2x2xf32>")}
      return
    }}"""
    f, m = compiled(source, checked=True), counting(3, 4)
    f(m, 1, 2)
    for i, j, words in (2, 0, "3 is out of bounds on axis 0"), (0, 3, "axis 1"), (0, -1, "-1"):
        with refused(rt.KernelError, words):
            f(m, i, j)


def test_a_checked_gather_may_cross_the_rows_of_a_dense_memref():
    source = f"""
    func.func @f(%m: memref<?x?xf32>, %i: i32) -> f32 {{
      {ZERO}
      %at = vector.broadcast %i : i32 to vector<1x2xi32>
      %zeros = arith.constant dense<0.0> : vector<1x2xf32>
      %mask = arith.constant dense<true> : vector<1x2xi1>
      %v = vector.gather %m[%c0, %c0][%at], %mask, %zeros
        : memref<?x?xf32>, vector<1x2xi32>, vector<1x2xi1>, vector<1x2xf32> into vector<1x2xf32>
      %r = vector.extract %v[0, 1] : f32 from vector<1x2xf32>
      return %r : f32
    }}"""
    f = compiled(source, checked=True)
    assert f(counting(2, 3), 5) == 6
    with refused(rt.KernelError, "element 6", "6 elements"):
        f(counting(2, 3), 6)


READ = "%v = vector.transfer_read %m[%c0], %x :"
REFUSALS = {
    "the limit is 4096": "%v = arith.constant dense<1.0> : vector<1000000x1000000xf32>",
    "the limit is 32": f"%v = vector.broadcast %x : i8 to vector<{'1x' * 33}i8>",
    "fixed size": "%v = vector.broadcast %x : i8 to vector<[4]xi8>",
    "vector.bitcast": f"{READ} memref<?xi8>, vector<4xf32>",
    "at most 64 bits": "%v = arith.constant 1 : i128 vector.print %v : i128",
    "arith.extf": "%v = arith.constant dense<1.0> : vector<4xf8E5M2>"
    " %r = vector.reduction <add>, %v : vector<4xf8E5M2> into f8E5M2",
}


@pytest.mark.parametrize("words", REFUSALS)
def test_refusals_give_the_place_and_a_remedy(words):
    with refused(rt.CompileError, ":2:", words):
        compiled(f"func.func @f(%m: memref<?xi8>, %x: i8) {{ {ZERO}\n{REFUSALS[words]}\nreturn }}")


@pytest.mark.parametrize("index_bits", [32, 64])
def test_a_masked_reduction_of_indices_ignores_the_other_lanes(command, index_bits):
    source = f"""
    func.func @f(%m: memref<4xindex>, %n: index) -> (index, index) {{
      {ZERO}
      %v = vector.load %m[%c0] : memref<4xindex>, vector<4xindex>
      %k = vector.create_mask %n : vector<4xi1>
      %least = vector.mask %k {{ vector.reduction <minsi>, %v : vector<4xindex> into index }}
        : vector<4xi1> -> index
      %most = vector.mask %k {{ vector.reduction <maxsi>, %v : vector<4xindex> into index }}
        : vector<4xi1> -> index
      return %least, %most : index, index
    }}"""
    built = command("build", "-", "--index-bits", index_bits, "-o", "f.so", input=source)
    assert built.exit_code == 0
    f = rt.load("f.so", source, index_bits=index_bits).f
    for sign in 1, -1:
        numbers = sign * np.array([7, 5, 1, 9], f"int{index_bits}")
        assert f(numbers, 2) == (numbers[:2].min(), numbers[:2].max())
