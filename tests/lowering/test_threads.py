"""Loops on the pool's threads."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernels import ANY, compiled, doubling, elementwise, flushing, in_fresh_python, refused, same

import rt_types as rt

N = 1500


def is_split(source, **options):
    return "rt.run_loops" in rt.compile(source, **options).lowered_mlir()


def collatz(loop="scf.parallel (%i) = (%c0) to (%n) step (%c1)", place="%i", extra=""):
    """out[place] = the number of steps that take i + 1 to 1."""
    return f"""
    func.func @f(%out: memref<?xi64>, %places: memref<?xindex>, %limit: i64) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0 : i64
      %one = arith.constant 1 : i64
      %three = arith.constant 3 : i64
      %n = memref.dim %out, %c0 : memref<?xi64>
      {loop} {{
        %k = arith.index_cast %i : index to i64
        %start = arith.addi %k, %one : i64
        %end:2 = scf.while (%x = %start, %steps = %zero) : (i64, i64) -> (i64, i64) {{
          %goes_on = arith.cmpi ne, %x, %one : i64
          scf.condition(%goes_on) %x, %steps : i64, i64
        }} do {{
        ^bb0(%x: i64, %steps: i64):
          %is_odd = arith.trunci %x : i64 to i1
          %half = arith.shrui %x, %one : i64
          %thrice = arith.muli %x, %three : i64
          %more = arith.addi %thrice, %one : i64
          %next = arith.select %is_odd, %more, %half : i64
          %count = arith.addi %steps, %one : i64
          scf.yield %next, %count : i64, i64
        }}
        {extra}
        %elsewhere = memref.load %places[%i] : memref<?xindex>
        memref.store %end#1, %out[{place}] : memref<?xi64>
      }}
      return
    }}"""


def steps(x):
    return 0 if x == 1 else 1 + steps(3 * x + 1 if x % 2 else x // 2)


STEPS = np.array([steps(x) for x in range(1, N + 1)])
PLAIN = "scf.for %i = %c0 to %n step %c1"
FAILING = """%memory = memref.alloc(%n) : memref<?xi64>
  %is_short = arith.cmpi slt, %end#1, %limit : i64
  cf.assert %is_short, "too long" """


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setenv("RT_TYPES_THREADS", "4")


@pytest.mark.parametrize(
    ("source", "by_default", "if_asked"),
    [
        (collatz(), True, True),
        (collatz(PLAIN), True, True),
        (collatz("scf.forall (%i) in (%n)"), True, True),
        (collatz("affine.parallel (%i) = (0) to (symbol(%n))"), True, True),
        (collatz(place="%elsewhere"), False, True),
        (collatz(PLAIN, "%elsewhere"), False, False),
        (collatz(extra=FAILING), True, True),
        (collatz(PLAIN, extra=FAILING), False, False),
        (collatz(PLAIN, extra="scf.for %j = %c0 to %c1 step %n { }"), False, False),
    ],
    ids="parallel for forall affine scatter ordered-scatter failing ordered-failing step".split(),
)
def test_a_loop_is_split_if_it_is_proved_or_trusted(source, by_default, if_asked):
    for threads, expected in (None, by_default), (3, if_asked), (1, False):
        assert is_split(source, threads=threads) == expected
        out = np.zeros(N, "i8")
        compiled(source, threads=threads)(out, np.arange(N), 1000)
        same(out, STEPS)


def test_iterations_that_share_memory_run_in_order():
    memory = np.zeros(N, "i8")
    out = np.lib.stride_tricks.as_strided(memory, (N,), (0,))
    compiled(collatz(PLAIN).replace("memref<?xi64>", "memref<?xi64, strided<[?]>>"))(
        out, np.arange(N), 0
    )
    assert memory[0] == STEPS[-1]


@pytest.mark.parametrize("shape", [(1, 10**6), (10**6, 1), (3, 333_333), (1001, 999), (0, 10**6)])
@pytest.mark.parametrize("order", "CF")
def test_a_nest_is_split_along_whatever_is_long(shape, order):
    x = np.random.default_rng(0).random(shape, "f4")
    y = np.zeros_like(x, order=order)
    compiled(doubling(ANY))(x, y)
    same(y, 2 * x)


def test_a_tiled_nest_is_split_between_tiles():
    layout, x = "{1,0:T(8,128)}", np.random.default_rng(0).random((21, 50_001), "f4")
    y = rt.relayout(x, layout)
    compiled(doubling("memref<?x?xf32>", f"memref<?x?xf32, #rt.layout<{layout}>>"))(x, y)
    same(np.asarray(y), 2 * x)


def test_values_do_not_depend_on_the_threads():
    source = """
    !m = tensor<?x?xf32>
    func.func @f(%a: !m, %v: tensor<?xf32>) -> (!m, tensor<?xf32>, tensor<?xf32>) {
      %p = linalg.matmul ins(%a, %a : !m, !m) outs(%a : !m) -> !m
      %q = linalg.matvec ins(%a, %v : !m, tensor<?xf32>) outs(%v : tensor<?xf32>) -> tensor<?xf32>
      %r = linalg.vecmat ins(%v, %a : tensor<?xf32>, !m) outs(%v : tensor<?xf32>) -> tensor<?xf32>
      return %p, %q, %r : !m, tensor<?xf32>, tensor<?xf32>
    }"""
    a = np.random.default_rng(0).normal(size=(651, 651)).astype("f4")
    first, *others = (compiled(source, fastmath=True, threads=n)(a, a[0]) for n in (1, 2, 3, None))
    np.testing.assert_allclose(first[0], a @ a + a, atol=1e-3)
    for results in others:
        for found, expected in zip(results, first, strict=True):
            same(found, expected)


def test_threads_take_the_floating_point_mode_of_their_caller():
    f = compiled(elementwise("%r0 = math.sqrt %a : f32", ["f32"], ["f32"]))
    tiny, roots = np.full((2, 1 << 22), 2.0**-140, "f4")
    f(tiny, roots)
    with flushing():
        f(tiny, roots)
    assert not roots.any()
    f(tiny, roots)
    assert roots.all()


def test_a_loop_uses_a_mask_from_outside_it():
    f = compiled(
        """
    func.func @f(%out: memref<?xi32>, %n: index, %length: index) {
      %c1 = arith.constant 1 : index
      %mask = vector.create_mask %length : vector<3xi1>
      scf.forall (%i) in (%n) {
        %lane = arith.andi %i, %c1 : index
        %bit = vector.extract %mask[%lane] : i1 from vector<3xi1>
        %real = arith.uitofp %bit : i1 to f32
        %word = arith.bitcast %real : f32 to i32
        memref.store %word, %out[%i] : memref<?xi32>
      }
      return
    }""",
        threads=2,
    )
    f(out := np.zeros(4, "i4"), 4, 3)
    same(out.view("f4"), [1, 1, 1, 1])


def test_calls_from_many_threads_and_from_tasks():
    source = (
        collatz().replace("@f", "private @g")
        + """
    func.func @f(%a: memref<?xi64>, %b: memref<?xi64>, %places: memref<?xindex>, %limit: i64) {
      %task = async.execute {
        func.call @g(%a, %places, %limit) : (memref<?xi64>, memref<?xindex>, i64) -> ()
        async.yield
      }
      func.call @g(%b, %places, %limit) : (memref<?xi64>, memref<?xindex>, i64) -> ()
      async.await %task : !async.token
      return
    }"""
    )
    f, outs = compiled(source), np.zeros((24, 2, N), "i8")
    with ThreadPoolExecutor(6) as callers:
        list(callers.map(lambda pair: f(*pair, np.arange(N), 0), outs))
    same(outs, np.broadcast_to(STEPS, outs.shape))


@pytest.mark.parametrize("threads", [0, -1, 1.5, True, "2"])
def test_a_wrong_number_of_threads(threads):
    with refused(rt.ArgumentError, "threads is a positive int or None"):
        rt.compile(collatz(), threads=threads)


def test_a_pickle_keeps_the_options():
    module = rt.compile(doubling(ANY), threads=1, fastmath=True)
    code = f"import pickle; text = pickle.loads({pickle.dumps(module)!r}).lowered_mlir()"
    assert in_fresh_python(f"{code}; print('run_loops' in text, 'reassoc' in text)") == "False True"


COUNTING = f"""
import os, numpy as np, rt_types as rt
def new_threads(n={N * 40}, **options):
    f, before = rt.compile({collatz()!r}, **options).f, len(os.listdir("/proc/self/task"))
    f(out := np.zeros(n, "i8"), np.arange(n), 0)
    assert out[6] == 16
    return len(os.listdir("/proc/self/task")) - before
"""
on_linux = pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="it reads /proc")


@on_linux
def test_what_limits_the_threads():
    printed = in_fresh_python(f"""{COUNTING}
print(new_threads(7), new_threads(threads=1), new_threads(threads=2), new_threads())
if not os.fork():
    os._exit(new_threads())
print(os.waitstatus_to_exitcode(os.wait()[1]))
if not os.fork():
    del os.environ["RT_TYPES_THREADS"]
    os.environ["OMP_NUM_THREADS"] = "1"
    os._exit(new_threads(threads=4))
print(os.waitstatus_to_exitcode(os.wait()[1]))""")
    assert printed.split() == ["0", "0", "1", "2", "3", "0"]


def test_a_built_library_has_threads_only_if_asked(command):
    for flags in (), ("--threads", "2"):
        assert command("build", "-", "-o", "k.ll", *flags, input=collatz()).exit_code == 0
        with open("k.ll") as file:
            assert ("pthread_create" in file.read()) == bool(flags)


@pytest.mark.parametrize("threads", [None, 1, 3])
def test_a_parallel_reduction_keeps_its_order(threads):
    source = collatz(
        "%none = arith.constant 0.0 : f32\n%sum = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%none) -> f32"
    )
    source = source.replace("%limit: i64)", "%limit: i64) -> f32").replace(
        "}\n      return",
        """%steps = arith.sitofp %end#1 : i64 to f32
        %root = math.sqrt %steps : f32
        scf.reduce(%root : f32) {
        ^bb0(%x: f32, %y: f32):
          %z = arith.addf %x, %y : f32
          scf.reduce.return %z : f32
        }
      }
      return %sum : f32""",
    )
    assert is_split(source, threads=threads) == (threads != 1)
    out = np.zeros(40_001, "i8")
    total = compiled(source, threads=threads)(out, np.arange(len(out)), 0)
    same(out[:N], STEPS)
    assert total == np.sqrt(out.astype("f4")).cumsum()[-1]


def test_a_failure_in_any_thread_is_one_error():
    for limit in STEPS.max(), 50:  # One iteration fails, and then some of each thread's do.
        with refused(rt.KernelError, "assertion failed: too long"):
            compiled(collatz(extra=FAILING))(np.zeros(N, "i8"), np.arange(N), limit)
    leaked = in_fresh_python(f"""
import ctypes, numpy as np, resource, rt_types as rt
f = rt.compile({collatz(extra=FAILING.replace("cf.assert", "memref.store %k, %memory[%c0] : memref<?xi64>" + chr(10) + "cf.assert"))!r}, threads=4).f
for round in range(300):
    try:
        f(np.zeros({N}, "i8"), np.arange({N}), 100)
    except rt.KernelError:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    first = peak if round <= 20 else first
print(peak - first)""")
    assert int(leaked) < 20_000  # KiB. To leak the parts' memory would take ten times that.


def dispatchers_in(source, **options):
    return rt.compile(source, **options).f.__self__.code._artifact.dispatchers


def test_only_a_function_with_nothing_to_optimise_skips_o2():
    matrix = "memref<?x?xf32>"
    source = doubling(matrix)
    caller = f"""func.func @g(%x: {matrix}) {{
      func.call @f(%x, %x) : ({matrix}, {matrix}) -> ()
      return
    }}"""
    repeated = source.replace("scf.for %i", "scf.for %k = %c0 to %m step %n {\nscf.for %i")
    recurrence = source.replace("%src[%i, %j]", "%dst[%j, %i]")
    assert dispatchers_in(source) == {"kernel.f"}
    assert not dispatchers_in(source, threads=1)
    assert not dispatchers_in(source, fastmath=True)
    assert not dispatchers_in(source + caller)
    assert not dispatchers_in(recurrence)
    assert not dispatchers_in(repeated.replace("return", "}\nreturn"))


@pytest.mark.parametrize("shift", [-3, -1, 0, 1, 3, 200])
def test_few_iterations_and_overlaps_keep_the_written_order(shift):
    f = compiled(doubling("memref<?x?xf32>"))
    for shape in (0, 3), (1, 1), (2, 3), (3, 7), (2, 11), (9, 10):
        memory, size = np.arange(400, dtype=np.float32), shape[0] * shape[1]
        expected = memory.copy()
        for i in range(size):
            expected[5 + shift + i] = 2 * expected[5 + i]
        f(*(memory[start : start + size].reshape(shape) for start in (5, 5 + shift)))
        same(memory, expected)


def test_threads_do_not_change_the_nan_of_a_short_sum():
    source = """func.func @f(%x: memref<?x?xf32>, %sums: memref<?xf32>) {
      linalg.reduce { arith.addf } ins(%x : memref<?x?xf32>) outs(%sums : memref<?xf32>) dimensions = [1]
      return
    }"""
    x, sums = np.float32([[np.inf, -np.inf, np.nan]]), np.zeros((2, 1), np.float32)
    for threads, out in zip((None, 1), sums, strict=True):
        compiled(source, threads=threads)(x, out)
    assert np.isnan(sums).all()
    assert sums[0].tobytes() == sums[1].tobytes()
