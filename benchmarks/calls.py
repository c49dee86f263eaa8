"""The cost of a call beside Numba's, on the same loop nest: `python benchmarks/calls.py`."""

import numba
import numpy as np
from timing import best_seconds, show

import rt_types as rt

ADD = """
!matrix = memref<?x?xf32>
func.func @add(%a: !matrix, %b: !matrix, %out: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = memref.dim %out, %c0 : !matrix
  %n = memref.dim %out, %c1 : !matrix
  scf.for %i = %c0 to %m step %c1 {
    scf.for %j = %c0 to %n step %c1 {
      %x = memref.load %a[%i, %j] : !matrix
      %y = memref.load %b[%i, %j] : !matrix
      %sum = arith.addf %x, %y : f32
      memref.store %sum, %out[%i, %j] : !matrix
    }
  }
  return
}"""


@numba.njit
def numba_add(a, b, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = a[i, j] + b[i, j]


def main() -> None:
    contenders, rows = {"ours": rt.compile(ADD).add, "numba": numba_add}, []
    for shape, limit in ((2, 3), 0.25), ((200, 500), 1.1):
        a, b, out = (np.random.default_rng(i).random(shape, np.float32) for i in range(3))
        for add in contenders.values():
            out[...] = 0
            add(a, b, out)
            np.testing.assert_array_equal(out, a + b)
        calls = {name: f"{name}(a, b, out)" for name in contenders}
        ours, theirs = best_seconds(calls, contenders | {"a": a, "b": b, "out": out}).values()
        times = [f"{seconds * 1e9:,.0f} ns" for seconds in (ours, theirs)]
        rows.append([f"{shape[0]}×{shape[1]}", *times, f"{ours / theirs:.3f}", f"≤ {limit}"])
    show("out = a + b, in f32", ["arrays", "rt-types", "Numba", "ratio of times", "target"], rows)


if __name__ == "__main__":
    main()
