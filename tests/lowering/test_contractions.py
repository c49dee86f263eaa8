"""Contractions. The law of strict mode: each element takes its products in the written order."""

import itertools
import random

import ml_dtypes
import numpy as np
import pytest
from kernels import compiled, same

import rt_types as rt
from rt_types.abi.targets import find_target
from rt_types.compiler.llvm import codegen
from rt_types.compiler.llvm import support as llvm_support
from rt_types.runtime.jit import support

DTYPES = {
    "f32": np.float32, "f64": np.float64, "i32": np.int32, "f16": np.float16,
    "bf16": ml_dtypes.bfloat16, "i8": np.int8, "i4": ml_dtypes.int4,
}  # fmt: skip
SUMS = {"f16": "f32", "bf16": "f32", "i8": "i32", "i4": "i32"}
CPUS = [cpu for cpu in codegen.host_cpus() if cpu != "generic"]

# The subscripts of the two inputs and of the output. Loops go in the order of the alphabet.
FORMS = [
    "m z, z n, m n",
    "m z, n z, m n",
    "z m, z n, n m",
    "b m z, b z n, b m n",
    "m b z, n b z, b n m",
    "m z, z, m",
    "b m z, b z, b m",
    "a y m z, z n y, m a n",
    "b h+x 2*w+y z, x y z n, b h w n",
    "b x h+2*y w+z, n x y z, b n h w",
    "b h+y w+z c, y z c, b h w c",
    "b g x w+y, g n x y, b g n w",
]


def is_blocked(module):
    return "rt.contraction.run" in module.lowered_mlir()


def numbers(rng, shape, element):
    if element.startswith("i"):
        return rng.integers(-8, 8, shape).astype(DTYPES[element])
    return rng.standard_normal(shape).astype(DTYPES[element])


class Case:
    def __init__(self, form, sizes):
        self.operands = [operand.split() for operand in form.split(",")]
        self.sizes = dict(sorted(sizes.items()))
        lasts = {loop: size - 1 for loop, size in sizes.items()}
        self.shapes = [[eval(s, {}, lasts) + 1 for s in operand] for operand in self.operands]
        self.reductions = [loop for loop in self.sizes if loop not in self.operands[2]]

    def op(self, types, element, result=""):
        total, loops = SUMS.get(element, element), ", ".join(self.sizes)
        maps = ", ".join(f"affine_map<({loops}) -> ({', '.join(o)})>" for o in self.operands)
        kinds = ['"reduction"' if loop in self.reductions else '"parallel"' for loop in self.sizes]
        kind, widen = ("i", "extsi") if total == "i32" else ("f", "extf")
        casts = [f"%{x}{x} = arith.{widen} %{x} : {element} to {total}" for x in "xy"]
        return f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{", ".join(kinds)}]}}
          ins(%a, %b : {types[0]}, {types[1]}) outs(%c : {types[2]}) {{
        ^bb0(%x: {element}, %y: {element}, %sum: {total}):
          {" ".join(casts) * (total != element)}
          %p = arith.mul{kind} {"%x, %y" if total == element else "%xx, %yy"} : {total}
          %s = arith.add{kind} %sum, %p : {total}
          linalg.yield %s : {total}
        }} {result}"""

    def expected(self, a, b, c):
        a, b, c = a.astype(c.dtype), b.astype(c.dtype), c.copy()
        grid = dict(zip(self.operands[2], np.indices(c.shape, sparse=True), strict=True))
        for point in itertools.product(*(range(self.sizes[loop]) for loop in self.reductions)):
            at = grid | dict(zip(self.reductions, point, strict=True))
            x, y = (tuple(eval(s, {}, at) for s in operand) for operand in self.operands[:2])
            c += a[x] * b[y]
        return c


def random_case(rng, form):
    loops = sorted(set(filter(str.isalpha, form)))
    is_window = {loop: f"+{loop}" in form or f"*{loop}" in form for loop in loops}
    limit = {2: 300, 3: 130, 4: 40}.get(len(loops), 12)
    sizes = {
        x: rng.randint(1, 3) if is_window[x] or x in "abg" else rng.randint(5, limit) for x in loops
    }
    return Case(form, sizes | ({"w": rng.randint(9, 20)} if "w" in loops else {}))


def random_type(rng, kind, shape, element):
    """The type, and how to put an array in it."""
    sizes = "".join(f"{'?' if rng.random() < 0.5 else size}x" for size in shape)
    order = rng.sample(range(len(shape)), len(shape))
    tiles = rng.choice(["", "", ":T(8,128)", ":T(4,16)(2,1)"] if len(shape) > 1 else ["", ":T(16)"])
    layout = f"{{{','.join(map(str, order))}{tiles or ':' * (element == 'i4')}{'E(4)' * (element == 'i4')}}}"
    choice = "xla" if element == "i4" else rng.choice(["plain", "xla", "xla", "strided"])
    if choice == "xla":
        return f"{kind}<{sizes}{element}, #rt.layout<{layout}>>", lambda x: rt.relayout(x, layout)
    if choice == "plain" or kind == "tensor":
        return f"{kind}<{sizes}{element}>", np.copy

    def strided(array):
        step = rng.choice([1, 1, -1, 2])
        memory = np.repeat(array.transpose(order), abs(step), -1)[..., :: np.sign(step)].copy()
        return memory[..., ::step].transpose(np.argsort(order))

    return f"memref<{sizes}{element}, strided<[{', '.join('?' * len(shape))}], offset: ?>>", strided


def check(case, seed, element, kind, **options):
    rng, elements = random.Random(seed), (element, element, SUMS.get(element, element))
    pairs = list(zip(case.shapes, elements, strict=True))
    types, makers = zip(*(random_type(rng, kind, *pair) for pair in pairs), strict=True)
    arrays = [numbers(np.random.default_rng([seed, n]), *pair) for n, pair in enumerate(pairs)]
    head = f"func.func @f(%a: {types[0]}, %b: {types[1]}, %c: {types[2]})"
    if kind == "tensor":
        op = case.op(types, element, f"-> {types[2]}")
        source = f"{head} -> {types[2]} {{ %r = {op}\n return %r : {types[2]} }}"
    else:
        source = f"{head} {{ {case.op(types, element)}\n return }}"
    given = [make(array) for make, array in zip(makers, arrays, strict=True)]
    result = compiled(source, **options)(*given)
    same(np.asarray(given[2] if result is None else result), case.expected(*arrays))


@pytest.mark.parametrize("seed", range(72))
def test_random_contractions_over_random_layouts(seed):
    rng = random.Random(seed)
    case = random_case(rng, FORMS[seed % len(FORMS)])
    options = {"cpu": rng.choice(CPUS), "checked": rng.random() < 0.3}
    check(case, seed, rng.choice(["f32", *DTYPES]), rng.choice(["memref", "tensor"]), **options)


MATMUL = """
!m = memref<?x?x{0}, strided<[?, ?], offset: ?>>
func.func @f(%a: !m, %b: !m, %c: !m) {{
  linalg.matmul ins(%a, %b : !m, !m) outs(%c : !m)
  return
}}"""
# Each way of blocking: thin, narrow, few rows, small, several blocks of each dimension.
SHAPES = [
    *(
        (1, 300, 70),
        (1, 67, 300),
        (300, 1, 70),
        (1, 1, 5000),
        (1, 67, 1601),
        (90, 3, 40),
        (3, 90, 40),
    ),
    *((7, 2100, 70), (25, 17, 1600), (800, 35, 9), (49, 2051, 17), (50, 700, 800), (13, 13, 33)),
]


def check_all_shapes(f, element):
    rng = np.random.default_rng(0)
    for (m, n, k), orders in zip(SHAPES * 3, itertools.cycle(["CCC", "CFC", "FCF", "FFC", "CCF"])):
        a, b, c = (numbers(rng, shape, element) for shape in ((m, k), (k, n), (m, n)))
        expected = Case(FORMS[0], {"m": m, "n": n, "z": k}).expected(a, b, c)
        a, b, c = map(np.copy, (a, b, c), orders)
        f(a, b, c)
        same(c, expected)


@pytest.mark.parametrize("element", ["f32", "f64", "i32"])
@pytest.mark.parametrize("cpu", CPUS)
def test_every_way_of_blocking(cpu, element):
    check_all_shapes(compiled(MATMUL.format(element), cpu=cpu), element)


@pytest.mark.parametrize("element", ["f32", "f64"])
def test_the_tiles_of_avx512_on_any_cpu(monkeypatch, element):
    """LLVM splits the vectors that this CPU lacks."""
    monkeypatch.setattr(codegen, "features_of", lambda cpu: frozenset({"avx2", "avx512bw"}))
    name = f"rt.contraction.run_{element}"
    code = llvm_support.compile_module(name, find_target(), "host", False, ())
    monkeypatch.undo()
    loaded = support.code.link(code.images, code.symbols, {})
    monkeypatch.setattr(support, "contraction", lambda name, cpu: loaded.addresses[name])
    check_all_shapes(compiled(MATMUL.format(element), threads=1), element)


def test_operands_that_overlap_keep_the_written_order():
    x = numbers(np.random.default_rng(0), (20, 20), "i32")
    expected = x.copy()
    with np.errstate(over="ignore"):
        for i, j, k in np.ndindex(20, 20, 20):
            expected[i, j] += expected[i, k] * expected[k, j]
    compiled(MATMUL.format("i32"))(x, x, x)
    same(x, expected)


def test_fastmath_keeps_the_special_values():
    a, b = np.ones((40, 50), "f4"), np.full((50, 30), -0.0, "f4")
    a[1, 7], b[:, 3], c = np.nan, np.inf, np.full((40, 30), -0.0, "f4")
    expected = Case(FORMS[0], {"m": 40, "n": 30, "z": 50}).expected(a, b, c)
    compiled(MATMUL.format("f32"), fastmath=True)(a, b, c)
    same(c, expected)
    same(np.signbit(c[2:]), np.signbit(expected[2:]))


@pytest.mark.skipif("fma" not in codegen.features_of("host"), reason="the CPU has no FMA")
@pytest.mark.parametrize("how", ["strict", "option", "flags"])
def test_products_are_fused_only_where_that_is_allowed(how):
    types = ["memref<?x?xf32>"] * 3
    op = Case(FORMS[0], dict.fromkeys("mnz", 1)).op(types, "f32")
    op = op.replace(" : f32\n", " fastmath<contract> : f32\n", 2) if how == "flags" else op
    source = f"func.func @f(%a: {types[0]}, %b: {types[0]}, %c: {types[0]}) {{ {op}\n return }}"
    a, c = np.eye(32, dtype="f4") * (1 + 2**-12), np.eye(32, dtype="f4") * -(1 + 2**-11)
    compiled(source, fastmath=how == "option")(a, a, c)
    same(c, np.eye(32, dtype="f4") * (0 if how == "strict" else 2**-24))


LAYER = """
!m = tensor<?x?xf32>
#rows = affine_map<(i, j) -> (i, j)>
func.func @f(%x: tensor<?x?xbf16>, %w: tensor<70x?xi8>, %bias: tensor<70xf32>) -> tensor<?x70xf16> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : tensor<?x?xbf16>
  %k = tensor.dim %x, %c1 : tensor<?x?xbf16>
  %a = arith.extf %x : tensor<?x?xbf16> to !m
  %wide = arith.sitofp %w : tensor<70x?xi8> to tensor<70x?xf32>
  %e = tensor.empty(%k) : tensor<?x70xf32>
  %b = linalg.transpose ins(%wide : tensor<70x?xf32>) outs(%e : tensor<?x70xf32>) permutation = [1, 0]
  %zeros = tensor.splat %zero[%m] : tensor<?x70xf32>
  %p = linalg.matmul ins(%a, %b : !m, tensor<?x70xf32>) outs(%zeros : tensor<?x70xf32>) -> tensor<?x70xf32>
  %rows = linalg.broadcast ins(%bias : tensor<70xf32>) outs(%zeros : tensor<?x70xf32>) dimensions = [0]
  %sum = arith.addf %p, %rows : tensor<?x70xf32>
  %relu = arith.maximumf %sum, %zeros : tensor<?x70xf32>
  %y = arith.truncf %relu : tensor<?x70xf32> to tensor<?x70xf16>
  return %y : tensor<?x70xf16>
}"""


def test_conversions_views_a_bias_and_an_activation_need_no_temporary():
    module, rng = rt.compile(LAYER), np.random.default_rng(0)
    assert is_blocked(module)
    assert module.lowered_mlir().count("call @rt.alloc") == 1
    for m, k in (1, 1), (2, 3), (1, 100), (9, 40), (100, 900), (5, 0):
        x, w, bias = (
            numbers(rng, (m, k), "bf16"),
            numbers(rng, (70, k), "i8"),
            numbers(rng, 70, "f32"),
        )
        case = Case(FORMS[1], {"m": m, "n": 70, "z": k})
        product = case.expected(x, w, np.zeros((m, 70), "f4"))
        same(module.f(x, w, bias), np.maximum(product + bias, 0).astype("f2"))


@pytest.mark.parametrize("checked", [False, True])
def test_products_that_feed_each_other_are_each_blocked(checked):
    module = rt.compile(
        """
    !m = tensor<40x40xi32>
    func.func @f(%a: !m, %b: !m) -> (tensor<40xi32>, tensor<1600xi32>) {
      %zero = arith.constant dense<0> : !m
      %p = linalg.matmul ins(%a, %b : !m, !m) outs(%zero : !m) -> !m
      %q = linalg.matmul ins(%b, %a : !m, !m) outs(%zero : !m) -> !m
      %s = arith.addi %p, %q : !m
      %r = linalg.matmul ins(%s, %a : !m, !m) outs(%b : !m) -> !m
      %start = arith.constant dense<0> : tensor<40xi32>
      %sums = linalg.reduce { arith.addi } ins(%r : !m) outs(%start : tensor<40xi32>) dimensions = [1]
      %t = linalg.matmul ins(%a, %a : !m, !m) outs(%zero : !m) -> !m
      %flat = tensor.collapse_shape %t [[0, 1]] : !m into tensor<1600xi32>
      %twice = arith.addi %flat, %flat : tensor<1600xi32>
      return %sums, %twice : tensor<40xi32>, tensor<1600xi32>
    }""",
        checked=checked,
    )
    assert module.lowered_mlir().count("call @rt.contraction.run") == 4
    a, b = numbers(np.random.default_rng(0), (2, 40, 40), "i32")
    sums, twice = module.f(a, b)
    same(sums, ((a @ b + b @ a) @ a + b).sum(1, dtype="i4"))
    same(twice, 2 * (a @ a).ravel())


def test_loops_that_carry_the_sum_are_a_contraction_too():
    module = rt.compile("""
    !m = memref<?x?xf64>
    func.func @f(%alpha: f64, %a: !m, %b: !m, %c: !m) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f64
      %m = memref.dim %c, %c0 : !m
      %n = memref.dim %c, %c1 : !m
      %k = memref.dim %a, %c1 : !m
      affine.for %i = 2 to %m {
        affine.for %j = 0 to %n {
          %dot = affine.for %z = 1 to %k iter_args(%sum = %zero) -> f64 {
            %x = affine.load %a[%i, %z] : !m
            %y = affine.load %b[%z, %j] : !m
            %p = arith.mulf %x, %y : f64
            %s = arith.addf %sum, %p : f64
            affine.yield %s : f64
          }
          %old = affine.load %c[%i, %j] : !m
          %scaled = arith.mulf %alpha, %dot : f64
          %new = arith.subf %old, %scaled : f64
          affine.store %new, %c[%i, %j] : !m
        }
      }
      return
    }""")
    assert is_blocked(module)
    a, b, c = (
        numbers(np.random.default_rng(0), s, "f64") for s in ((60, 900), (900, 45), (60, 45))
    )
    case, expected = Case(FORMS[0], {"m": 58, "n": 45, "z": 899}), c.copy()
    expected[2:] -= 0.3 * case.expected(a[2:, 1:], b[1:], np.zeros((58, 45)))
    module.f(0.3, a, b, c)
    same(c, expected)


@pytest.mark.parametrize("flags", [(), ("--threads", "2", "--fastmath", "--cpu", "host")])
def test_a_built_library_needs_no_blas(command, flags):
    source = MATMUL.format("f64")
    assert command("build", "-", "-o", "k.so", *flags, input=source).exit_code == 0
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 200, 200)).astype("f8")
    c = np.ones_like(a)
    rt.load("./k.so", source).f(a, b, c)
    same(c, a @ b + 1)


def test_a_condition_may_skip_terms():
    f = compiled("""
    !m = memref<40x40xi32>
    func.func @f(%a: !m, %c: !m) {
      affine.parallel (%i, %j) = (0, 0) to (40, 40) {
        affine.for %k = 0 to 40 {
          %x = affine.load %a[%i, %k] : !m
          %y = affine.load %a[%k, %j] : !m
          %is_lower = arith.cmpi sle, %k, %i : index
          scf.if %is_lower {
            %old = memref.load %c[%i, %j] : !m
            %p = arith.muli %x, %y : i32
            %new = arith.addi %old, %p : i32
            memref.store %new, %c[%i, %j] : !m
          }
        }
      }
      return
    }""")
    a = numbers(np.random.default_rng(0), (40, 40), "i32")
    f(a, c := np.zeros_like(a))
    same(c, np.tril(a) @ a)


def test_a_sliding_window_stays_plain_loops():
    assert not is_blocked(
        rt.compile("""
    !m = memref<?x?xf32>
    func.func @f(%x: !m, %w: !m, %y: !m) {
      linalg.conv_2d ins(%x, %w : !m, !m) outs(%y : !m)
      return
    }""")
    )
