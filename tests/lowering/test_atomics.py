from concurrent.futures import ThreadPoolExecutor

import numpy as np
import upstream
from kernels import compiled

import rt_types as rt
from rt_types.dialects.memref.atomics import ATOMIC_KINDS

CASES = [
    (kind, type)
    for kind in ATOMIC_KINDS
    for type in (["f32", "f64"] if kind[-1] == "f" else ["i8", "i16", "i32", "i64"])
]
SOURCE = "\n".join(
    f"""func.func @{kind}_{t}(%m: memref<?x{t}>, %i: index, %v: {t}) -> {t} {{
      %old = memref.atomic_rmw {kind} %v, %m[%i] : ({t}, memref<?x{t}>) -> {t}
      return %old : {t}
    }}"""
    for kind, t in CASES
) + """
func.func @generic_i32(%m: memref<?xi32>, %i: index, %v: i32) -> i32 {
  memref.prefetch %m[%i], write, locality<2>, data : memref<?xi32>
  %r = memref.generic_atomic_rmw %m[%i] : memref<?xi32> {
  ^bb0(%x: i32):
    %y = arith.subi %v, %x : i32
    memref.atomic_yield %y : i32
  }
  return %r : i32
}"""  # fmt: skip


def test_every_kind_does_as_upstreams(tmp_path):
    assert upstream.survives(SOURCE)
    ours, theirs = (
        rt.compile(SOURCE),
        upstream.functions(
            SOURCE.replace("rmw mul", "rmw add").partition("func.func @generic")[0], tmp_path
        ),
    )
    for kind, type in CASES:
        for value in -6, 12:
            a, b = np.array([[1, 5, 1]] * 2, f"{type[0]}{int(type[1:]) // 8}")
            expected = (theirs[f"{kind}_{type}"](b, 1, value), *b)
            if kind.startswith("mul"):  # Upstream has no lowering of these.
                expected = (5, 1, 5 * value, 1)
            assert (ours[f"{kind}_{type}"](a, 1, value), *a) == expected


def test_a_generic_update_gives_the_value_that_it_replaced():
    x = np.int32([1, 5, 1])
    assert (rt.compile(SOURCE).generic_i32(x, 1, 12), *x) == (5, 1, 7, 1)


def test_no_update_is_lost_between_threads():
    f = compiled("""
    func.func @f(%m: memref<f64>, %n: index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %one = arith.constant 1.0 : f64
      scf.for %i = %c0 to %n step %c1 { %old = memref.atomic_rmw addf %one, %m[] : (f64, memref<f64>) -> f64 }
      return
    }""")
    total = np.zeros(())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(f, [total] * 4, [500_000] * 4))
    assert total == 2_000_000
