"""Kernels that are built for other architectures, linked by GCC and run under qemu."""

import io
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import upstream
from kernels import counting, elementwise

import rt_types as rt

STRIDED = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
TYPES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64", "int64": "i64"}
COPY = f"""
func.func @copy(%x: {STRIDED}, %y: memref<?x?xf32>) {{
  memref.copy %x, %y : {STRIDED} to memref<?x?xf32>
  return
}}"""
SOURCE = """
func.func @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}
func.func @tasks(%x: memref<?xi64>) {
  %c0 = arith.constant 0 : index
  %t, %v = async.execute -> !async.value<i64> {
    %n = memref.load %x[%c0] : memref<?xi64>
    async.yield %n : i64
  }
  %u = async.execute [%t] (%v as %n: !async.value<i64>) {
    %square = arith.muli %n, %n : i64
    memref.store %square, %x[%c0] : memref<?xi64>
    async.yield
  }
  async.await %u : !async.token
  return
}
""" + elementwise(
    "%r0 = math.exp %a : f32  %r1 = math.sin %b : f64", ["f32", "f64"], ["f32", "f64"], "math"
)


def narrow(type):
    """LLVM calls its helpers to pass a vector of one 16-bit float."""
    one = f"vector<1x{type}>"
    body = f"""%w = arith.truncf %b : f64 to {type}
    %v = vector.broadcast %a : {type} to {one}
    %sum = func.call @twice_{type}(%v) : ({one}) -> {one}
    %x = vector.extract %sum[0] : {type} from {one}
    %r0 = arith.minimumf %x, %w : {type}
    %m = arith.mulf %x, %w : {type}
    %r1 = arith.extf %m : {type} to f32"""
    twice = f"""func.func private @twice_{type}(%x: {one}) -> {one} attributes {{no_inline}} {{
      %y = arith.addf %x, %x : {one}
      return %y : {one}
    }}"""
    return elementwise(body, [type, "f64"], [type, "f32"], type) + twice


def cases():
    """Each function's inputs, and what its outputs must be. They start as zeros."""
    rng = np.random.default_rng(0)
    view = counting(70, 90)[::-1, 1::2].T
    yield "copy", [view], [view]
    # The products are subnormal, and their sums are exact.
    a, b = (np.float32(rng.integers(-9, 9, shape) * 2.0**-70) for shape in ((37, 45), (45, 41)))
    yield "matmul", [a, b], [np.float32(np.float64(a) @ np.float64(b))]
    x, y = np.linspace(-100, 80, 99, dtype=np.float32), np.linspace(-50, 50, 99)
    yield "math", [x, y], [np.float32(np.exp(np.float64(x))), np.sin(y)]
    for dtype in np.float16, ml_dtypes.bfloat16:
        wide = rng.normal(size=(2, 99)) * np.geomspace(ml_dtypes.finfo(dtype).tiny / 99.0, 9, 99)
        wide[1] = np.float32(rng.normal(size=99))
        a, b = wide.astype(dtype)
        yield TYPES[a.dtype.name], [a, wide[1]], [np.minimum(a + a, b), np.float32((a + a) * b)]


def c_descriptor(name, array):
    whole = array if array.flags.c_contiguous else array.base
    offset, *strides = np.array([array.ctypes.data - whole.ctypes.data, *array.strides]) // array.itemsize  # fmt: skip
    fields = (", ".join(map(str, part)) for part in (whole.tobytes(), array.shape, strides))
    return """static _Alignas(8) unsigned char {0}_data[] = {{{3}}};
    rt_memref_{1} {0} = {{(void *){0}_data, (void *){0}_data, {2}, {{{4}}}, {{{5}}}}};
    """.format(name, f"{array.ndim}d_{TYPES[array.dtype.name]}", offset, *fields)


@pytest.mark.parametrize(
    ("architecture", "cpu", "index_bits"),
    [("aarch64", "neoverse-v1", 64), ("armv7", "generic", 64), ("armv7", "cortex-a15", 32), ("riscv64", "generic", 64), ("i686", "generic", 32)],
)  # fmt: skip
def test_kernels(architecture, cpu, index_bits, command):
    upstream.cross_tools(architecture)
    options = {"target": architecture, "cpu": cpu, "index_bits": index_bits}
    options["target"] = "thumbv7neon" if cpu == "cortex-a15" else architecture
    rt.build(SOURCE + narrow("f16") + narrow("bf16"), "k.a", "status", prefix="k_", **options)
    rt.build(narrow("bf16"), "other.o", prefix="other_", **options)  # It has the same helpers.
    rt.build(COPY, "copy.o", "status", prefix="k_", **options)  # Alone, it may use armv7's NEON.
    Path("k.h").write_text(rt.bindings("k.a", "c") + rt.bindings("copy.o", "c"))
    lines, expected = [], []
    for name, inputs, outputs in [*cases(), ("tasks", [], [np.array([3**38])])]:
        arrays = [*inputs, *(np.zeros(out.shape, out.dtype) for out in outputs)]
        if name == "tasks":
            arrays[0][0] = 3**19
        lines += ["{", *(c_descriptor(f"m{i}", array) for i, array in enumerate(arrays))]
        lines.append(f"assert(!k_{name}({''.join(f'&m{i}, ' for i in range(len(arrays)))}NULL));")
        for i in range(len(inputs), len(arrays)):
            lines.append(f"fwrite(m{i}_data, 1, sizeof m{i}_data, stdout);")
        if name == "copy":
            lines.append("char *text; m1.strides[1] = 2; assert(k_copy(&m0, &m1, &text));")
            lines.append('assert(strstr(text, "stride")); k_rt_free(text);')
        lines.append("}")
        expected += [(name, output) for output in outputs]
    head = [f"#include <{name}.h>" for name in ("assert", "stdio", "string")]
    program = "\n".join([*head, '#include "k.h"', "int main(void) {", *lines, "}"])
    if index_bits == 32:
        program = re.sub(r"rt_memref_\w+", r"\g<0>_index32", program)
    printed = io.BytesIO(upstream.run_cross(architecture, program, "k.a", "copy.o", "other.o"))
    for name, output in expected:
        actual = np.frombuffer(printed.read(output.nbytes), output.dtype).reshape(output.shape)
        if name == "math":
            np.testing.assert_array_max_ulp(actual, output, 2)
        else:
            assert actual.tobytes() == output.tobytes(), name
