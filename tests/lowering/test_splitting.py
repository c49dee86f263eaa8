import numpy as np
import pytest
from kernels import compiled, counting, refused, same

import rt_types as rt
from rt_types.lowering import splitting

KERNEL = """
func.func @f(%x: memref<?xf32>, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %total = memref.alloca() : memref<f32>
  memref.store %zero, %total[] : memref<f32>
  %base, %m:3 = memref.extract_strided_metadata %x : memref<?xf32> -> memref<f32>, index, index, index
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%before = %zero) -> f32 {
    %row = memref.reinterpret_cast %base to offset: [0], sizes: [%m#1], strides: [1] : memref<f32> to memref<?xf32>
    scf.for %j = %c0 to %i step %c1 {
      %v = memref.load %row[%j] : memref<?xf32>
      %old = memref.load %total[] : memref<f32>
      %new = arith.addf %old, %v : f32
      %twice = arith.addf %v, %v : f32
      %more = arith.addf %twice, %before : f32
      memref.store %new, %total[] : memref<f32>
      memref.store %more, %x[%j] : memref<?xf32>
    }
    %sum = memref.load %total[] : memref<f32>
    scf.yield %sum : f32
  }
  return %last : f32
}"""


@pytest.fixture
def low_limits(monkeypatch):
    for name, limit in (
        ("MAX_LOOPS_PER_FUNCTION", 0),
        ("MAX_OPS_PER_BLOCK", 2),
        ("_OPS_PER_PART", 3),
    ):
        monkeypatch.setattr(splitting, name, limit)


def test_a_function_in_parts_does_what_it_did_whole(low_limits, command):
    assert command("opt", "-p", "rt-split-functions", input=KERNEL).output.count("no_inline") > 4
    f, x, model, total = compiled(KERNEL, checked=True), counting(5), counting(5), 0
    for i in range(5):
        total, model[:i] = total + model[:i].sum(), 2 * model[:i] + total
    assert f(x, 5) == total
    same(x, model)
    with refused(rt.KernelError, ":12:7: index 2 is out of bounds"):
        f(np.ones(2, np.float32), 4)
