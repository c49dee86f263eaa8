"""The parallel loops of `scf` visit each point once."""

import math
import random

import numpy as np
import upstream
from kernels import compiled, counting, refused, same

import rt_types as rt


def random_loops(rng, name):
    """A `forall` and a `parallel` over random ranges. %k and %n stand for 2 and 6."""
    rank = rng.randint(1, 3)
    ranges = [
        (rng.choice([0, 1, "%k"]), rng.choice([0, 5, 7, "%n"]), rng.choice([1, 3, "%k"]))
        for _ in range(rank)
    ]
    type = f"memref<{'?x' * rank}i64, strided<[{', '.join('?' * rank)}], offset: ?>>"
    at = ", ".join(f"%i{axis}" for axis in range(rank))

    def header(prefix):
        lists = [
            ", ".join(bound if isinstance(bound, str) else f"{prefix}{bound}" for bound in side)
            for side in zip(*ranges, strict=True)
        ]
        return "({}) = ({}) to ({}) step ({})".format(at, *lists)

    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 3, 5, 7))
    text = f"""func.func @{name}(%x: {type}, %k: index, %n: index) -> (i64, i64) {{
      {constants}
      %seven = arith.constant 7 : i64
      scf.forall {header("")} {{
        %v = memref.load %x[{at}] : {type}
        %w = arith.addi %v, %v : i64
        memref.store %w, %x[{at}] : {type}
      }}
      %r:2 = scf.parallel {header("%c")} init (%seven, %seven) -> (i64, i64) {{
        %v = memref.load %x[{at}] : {type}
        scf.reduce(%v, %v : i64, i64) {{
        ^bb0(%a: i64, %b: i64):
          %sum = arith.addi %a, %b : i64
          scf.reduce.return %sum : i64
        }}, {{
        ^bb0(%a: i64, %b: i64):
          %more = arith.cmpi sgt, %a, %b : i64
          %most = scf.if %more -> i64 {{ scf.yield %a : i64 }} else {{ scf.yield %b : i64 }}
          scf.reduce.return %most : i64
        }}
      }}
      return %r#0, %r#1 : i64, i64
    }}"""
    known = {"%k": 2, "%n": 6}
    return text, tuple(slice(*(known.get(bound, bound) for bound in range)) for range in ranges)


def test_random_loops_agree_with_numpy_and_upstream(tmp_path):
    rng = random.Random(3)
    loops = {f"f{n}": random_loops(rng, f"f{n}") for n in range(6)}
    text = "".join(source for source, _ in loops.values())
    assert upstream.survives(text)
    for module in rt.compile(text), upstream.functions(text, tmp_path):
        for name, (_, window) in loops.items():
            x = counting(*[7] * len(window), dtype=np.int64)[::-1].T
            expected = x.copy()
            expected[window] *= 2
            results = module[name](x, 2, 6)
            same(x, expected)
            assert results == (x[window].sum() + 7, x[window].max(initial=7))


def test_a_normalised_forall_counts_from_zero():
    f = compiled("""func.func @f(%x: memref<?x3xindex>, %n: index) {
      scf.forall (%i, %j) in (%n, 3) {
        %k = affine.linearize_index [%i, %j] by (3) : index
        memref.store %k, %x[%i, %j] : memref<?x3xindex>
      }
      return
    }""")
    x = np.zeros((4, 3), np.int64)
    f(x, 4)
    same(x.ravel(), np.arange(math.prod(x.shape)))


def test_a_step_that_folds_to_zero_fails_the_call():
    f = compiled("""func.func @f(%n: index) {
      %zero = index.constant 0
      scf.parallel (%i) = (%zero) to (%n) step (%zero) {}
      return
    }""")
    with refused(rt.KernelError, "must be positive"):
        f(3)


def test_too_many_loops_are_refused():
    counters, sizes = ", ".join(f"%i{n}" for n in range(128)), ", ".join("1" * 128)
    with refused(rt.CompileError, "deep", "limit is 128"):
        compiled(f"func.func @f() {{ scf.forall ({counters}) in ({sizes}) {{}} return }}")
