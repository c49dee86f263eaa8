"""Upstream has no lowering of these, so the values are those that its documentation describes."""

import numpy as np
import upstream
from kernels import ANY, counting, refused, same

import rt_types as rt

FAST = "memref<2x3xf32, 1>"
SOURCE = f"""
func.func @f(%slow: {ANY}, %fast: {FAST}, %i: index, %n: index, %stride: index, %run: index, %back: i1) {{
  %c0 = arith.constant 0 : index
  %tag = memref.alloc() : memref<1xi32>
  scf.if %back {{
    memref.dma_start %fast[%c0, %c0], %slow[%i, %i], %n, %tag[%c0], %stride, %run : {FAST}, {ANY}, memref<1xi32>
  }} else {{
    memref.dma_start %slow[%i, %i], %fast[%c0, %c0], %n, %tag[%c0] : {ANY}, {FAST}, memref<1xi32>
  }}
  memref.dma_wait %tag[%c0], %n : memref<1xi32>
  return
}}"""


def test_it_survives():
    assert upstream.survives(SOURCE)


def test_transfers():
    f, slow, fast = rt.compile(SOURCE).f, counting(4, 5).T, np.zeros((2, 3), np.float32)
    f(slow, fast, 1, 6, 0, 0, False)
    same(fast.ravel(), slow.ravel()[5:11])
    f(block := np.zeros((4, 5), np.float32), fast, 1, 6, 5, 3, True)
    same(block, np.pad(fast, 1))
    with refused(rt.KernelError, "element 6 of 6"):
        f(slow, fast, 0, 7, 0, 0, False)
