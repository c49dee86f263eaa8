"""A compute-bound `scf.parallel`, beside Numba's `prange`: the Mandelbrot set."""

import numba
import numpy as np
from timing import best_seconds, record, show

import rt_types as rt

SOURCE = """
func.func @f(%xs: memref<?xf64>, %ys: memref<?xf64>, %out: memref<?x?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %four = arith.constant 4.0 : f64
  %none = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %limit = arith.constant 200 : i32
  %m = memref.dim %ys, %c0 : memref<?xf64>
  %n = memref.dim %xs, %c0 : memref<?xf64>
  scf.parallel (%i, %j) = (%c0, %c0) to (%m, %n) step (%c1, %c1) {
    %x = memref.load %xs[%j] : memref<?xf64>
    %y = memref.load %ys[%i] : memref<?xf64>
    %end:3 = scf.while (%a = %zero, %b = %zero, %k = %none) : (f64, f64, i32) -> (f64, f64, i32) {
      %aa = arith.mulf %a, %a : f64
      %bb = arith.mulf %b, %b : f64
      %norm = arith.addf %aa, %bb : f64
      %is_near = arith.cmpf ole, %norm, %four : f64
      %is_early = arith.cmpi slt, %k, %limit : i32
      %goes_on = arith.andi %is_near, %is_early : i1
      scf.condition(%goes_on) %a, %b, %k : f64, f64, i32
    } do {
    ^bb0(%a: f64, %b: f64, %k: i32):
      %aa = arith.mulf %a, %a : f64
      %bb = arith.mulf %b, %b : f64
      %ab = arith.mulf %a, %b : f64
      %real = arith.subf %aa, %bb : f64
      %imaginary = arith.addf %ab, %ab : f64
      %p = arith.addf %real, %x : f64
      %q = arith.addf %imaginary, %y : f64
      %next = arith.addi %k, %one : i32
      scf.yield %p, %q, %next : f64, f64, i32
    }
    memref.store %end#2, %out[%i, %j] : memref<?x?xi32>
  }
  return
}"""


@numba.njit(parallel=True)
def in_numba(xs: np.ndarray, ys: np.ndarray, out: np.ndarray) -> None:
    for i in numba.prange(len(ys)):
        for j in range(len(xs)):
            a, b, k = 0.0, 0.0, 0
            while a * a + b * b <= 4.0 and k < 200:
                a, b, k = a * a - b * b + xs[j], a * b + a * b + ys[i], k + 1
            out[i, j] = k


if __name__ == "__main__":
    xs, ys = np.linspace(-2, 1, 600), np.linspace(-1.2, 1.2, 400)  # Both halves take as long.
    # A pool's workers spin after its turn, so a serial turn follows each parallel one.
    contenders = {"prange": in_numba, "serial": numba.njit(in_numba.py_func)}
    contenders |= {"ours": rt.compile(SOURCE)["f"], "alone": rt.compile(SOURCE, threads=1)["f"]}
    outs = np.zeros((len(contenders), len(ys), len(xs)), np.int32)
    for f, out in zip(contenders.values(), outs, strict=True):
        f(xs, ys, out)
        np.testing.assert_array_equal(out, outs[0])
    names = contenders | {"xs": xs, "ys": ys, "out": outs[0]}
    seconds = best_seconds({name: f"{name}(xs, ys, out)" for name in contenders}, names, count=3)
    record("A parallel loop / Numba's prange", seconds["prange"] / seconds["ours"], 1)
    titles = "Numba's prange", "Numba, serial", "rt.compile", "rt.compile, threads=1"
    rows = [[t, f"{s * 1e3:.2f}"] for t, s in zip(titles, seconds.values(), strict=True)]
    show("The Mandelbrot set, 400×600", ["", "ms"], rows)
