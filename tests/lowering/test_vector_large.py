"""Vectors so large that their transfers and shuffles are loops."""

import numpy as np
import pytest
import upstream
from kernels import compiled, counting, refused, same
from vector_kernels import Kernel, affine_map, check, source, vector

import rt_types as rt
from rt_types.abi.targets import find_target
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module
from rt_types.lowering.passes import ALL_PASSES
from rt_types.lowering.pipeline import run_passes

# The memref's shape, the start and the shape of the box, the order of the vector's axes, the
# element, and whether there is a mask.
TRANSFERS = {
    "tall": ((90, 4), (3, 2), (100, 3), (0, 1), np.float32, False),
    "column": ((700, 2), (5, 1), (1024, 1), (0, 1), np.int8, False),
    "long_rows": ((3, 280), (1, 9), (3, 300), (0, 1), np.int8, True),
    "transposed": ((25, 20), (2, 4), (20, 18), (1, 0), np.float32, True),
    "cube": ((6, 5, 9), (2, 0, 3), (5, 6, 4), (2, 0, 1), np.float64, True),
    "truths": ((20, 9), (1, 2), (24, 8), (0, 1), bool, False),
}


def transfer(sizes, start, shape, order, dtype, has_mask):
    """Reads the box, and writes another vector over it."""
    k = Kernel(np.random.default_rng(0))
    m, padding, new = k.array(sizes, dtype), np.asarray(77).astype(dtype), k.array(shape, dtype)
    mask = k.array(shape, bool) | (not has_mask)
    box = tuple(slice(at, at + size) for at, size in zip(start, shape, strict=True))
    padded = np.pad(m, [(0, size) for size in shape], constant_values=padding)
    old = np.where(mask, padded[box], padding).transpose(order)
    padded[box] = np.where(mask, new, padded[box])
    k.expected[0] = padded[tuple(map(slice, sizes))]
    memref, type = k.memory(m, strided=True)
    place, last = f"{memref}[{k.indices(start)}]", f", {k.input(mask)}" if has_mask else ""
    how, v = f"{last} {{permutation_map = {affine_map(m.ndim, order)}}}", vector(old)
    k.output(f"vector.transfer_read {place}, {k.scalar(padding)}{how} : {type}, {v}", old)
    written = k.input(new.transpose(order).copy())
    k.lines.append(f"vector.transfer_write {written}, {place}{how} : {v}, {type}")
    return k


def shuffles(dtype):
    k = Kernel(np.random.default_rng(1))
    a, b, c = k.array((17, 19), dtype), k.array(300, dtype), k.array(50, dtype)
    k.output(f"vector.transpose {k.input(a)}, [1, 0] : {vector(a)} to {vector(a.T)}", a.T)
    lanes = k.order(350)[:333]
    text = f"vector.shuffle {k.input(c)}, {k.input(b)} {lanes} : {vector(c)}, {vector(b)}"
    k.output(text, np.concatenate([c, b])[lanes])
    return k


def transfers():
    return {name: transfer(*case) for name, case in TRANSFERS.items()}


@pytest.mark.parametrize("options", [{}, {"cpu": "x86-64", "checked": True}], ids=str)
def test_transfers_give_numpys_values(options):
    kernels = transfers()
    check(kernels, rt.compile(source(kernels), **options))


def test_shuffles_give_numpys_values():
    kernels = {np.dtype(dtype).name: shuffles(dtype) for dtype in (np.float64, np.int8, bool)}
    check(kernels, rt.compile(source(kernels)))


def test_the_lowered_text_is_valid():
    lowered = read_module(source(transfers()))
    run_passes(lowered, ALL_PASSES, find_target())
    assert upstream.accepts(print_module(lowered))


def test_checked_code_checks_each_row():
    f = compiled(
        """
        func.func @f(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %i: index) {
          %v = vector.load %a[%i, %i] : memref<?x?xf32>, vector<40x2xf32>
          vector.store %v, %b[%i, %i] : memref<?x?xf32>, vector<40x2xf32>
          return
        }""",
        checked=True,
    )
    a, b = counting(41, 3), np.zeros((41, 3), np.float32)
    f(a, b, 1)
    same(b, np.pad(a[1:, 1:], (1, 0)))
    for arrays in (a[:40], b), (a, b[:40]):
        with refused(rt.KernelError, "40 is out of bounds on axis 0"):
            f(*arrays, 1)


def test_a_transpose_in_a_loop_over_a_memref_of_vectors():
    f = compiled("""
    func.func @f(%m: memref<18x18xi32>, %turns: index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %pad = arith.constant dense<-1> : vector<18xi32>
      %cells = memref.alloca() : memref<17xvector<18xi32>>
      %first = vector.load %m[%c0, %c0] : memref<18x18xi32>, vector<18x18xi32>
      %last = scf.for %i = %c0 to %turns step %c1 iter_args(%v = %first) -> vector<18x18xi32> {
        vector.transfer_write %v, %cells[%c0] : vector<18x18xi32>, memref<17xvector<18xi32>>
        %r = vector.transfer_read %cells[%c0], %pad : memref<17xvector<18xi32>>, vector<18x18xi32>
        %t = vector.transpose %r, [1, 0] : vector<18x18xi32> to vector<18x18xi32>
        scf.yield %t : vector<18x18xi32>
      }
      vector.store %last, %m[%c0, %c0] : memref<18x18xi32>, vector<18x18xi32>
      return
    }""")
    m = counting(18, 18, dtype=np.int32)
    expected = np.pad(m[:17, :17].T, (0, 1), constant_values=-1)
    f(m, 3)
    same(m, expected)
