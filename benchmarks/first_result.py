"""From source text to the first result, beside Numba: `python benchmarks/first_result.py`."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from calls import ADD
from timing import record, show

import rt_types as rt

ROUNDS = 15
TARGET = 1.5
CACHES = ("NUMBA_CACHE_DIR", "PYTHONPYCACHEPREFIX", "RT_TYPES_CACHE_DIR")
TRANSPOSE = """
def f(x):
    out = np.empty((x.shape[1], x.shape[0]), x.dtype)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            out[j, i] = x[i, j]
    return out"""


class Kernel(NamedTuple):
    """One function `f` in both languages, and in NumPy. It returns, or writes its last argument."""

    mlir: str
    python: str
    shapes: tuple[tuple[int, ...], ...]
    expected: Callable[..., Any]


def _looping(signature: str, loop: str) -> str:
    return f"""
func.func @f{signature} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  {loop}
}}"""


KERNELS = {
    "saxpy": Kernel(
        _looping(
            "(%a: f32, %x: memref<?xf32>, %y: memref<?xf32>)",
            """scf.for %i = %c0 to %n step %c1 {
    %u = memref.load %x[%i] : memref<?xf32>
    %v = memref.load %y[%i] : memref<?xf32>
    %p = arith.mulf %a, %u : f32
    %s = arith.addf %p, %v : f32
    memref.store %s, %y[%i] : memref<?xf32>
  }
  return""",
        ),
        """
def f(a, x, y):
    for i in range(x.shape[0]):
        y[i] = a * x[i] + y[i]""",
        ((), (100,), (100,)),
        lambda a, x, y: a * x + y,
    ),
    "2-D add": Kernel(
        ADD.replace("@add", "@f"),
        """
def f(a, b, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = a[i, j] + b[i, j]""",
        ((8, 9),) * 3,
        lambda a, b, out: a + b,
    ),
    "sum": Kernel(
        _looping(
            "(%x: memref<?xf32>) -> f32",
            """%zero = arith.constant 0.0 : f32
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%so_far = %zero) -> f32 {
    %u = memref.load %x[%i] : memref<?xf32>
    %s = arith.addf %so_far, %u : f32
    scf.yield %s : f32
  }
  return %sum : f32""",
        ),
        """
def f(x):
    total = np.float32(0)
    for i in range(x.shape[0]):
        total += x[i]
    return total""",
        ((100,),),
        np.sum,
    ),
    "linalg.matmul": Kernel(
        """
!matrix = memref<?x?xf32>
func.func @f(%a: !matrix, %b: !matrix, %c: !matrix) {
  linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%c : !matrix)
  return
}""",
        """
def f(a, b, c):
    for i in range(c.shape[0]):
        for k in range(a.shape[1]):
            for j in range(c.shape[1]):
                c[i, j] += a[i, k] * b[k, j]""",
        ((5, 6), (6, 7), (5, 7)),
        lambda a, b, c: c + a @ b,
    ),
    "tensor chain": Kernel(
        """
!vector = tensor<?xf32>
func.func @f(%a: !vector, %b: !vector) -> !vector {
  %sum = arith.addf %a, %b : !vector
  %product = arith.mulf %sum, %a : !vector
  %root = math.sqrt %product : !vector
  return %root : !vector
}""",
        """
def f(a, b):
    out = np.empty(a.shape[0], np.float32)
    for i in range(a.shape[0]):
        out[i] = np.sqrt((a[i] + b[i]) * a[i])
    return out""",
        ((100,),) * 2,
        lambda a, b: np.sqrt((a + b) * a),
    ),
}


def with_numba(kernel: Kernel) -> Callable[..., Any]:
    names: dict[str, Any] = {"np": np}
    exec(kernel.python, names)
    return numba.njit(names["f"])


def with_rt(kernel: Kernel) -> Callable[..., Any]:
    return rt.compile(kernel.mlir, cache=False)["f"]


def first_result_seconds(kernel: Kernel, build: Callable[[Kernel], Callable[..., Any]]) -> float:
    arguments = [np.random.default_rng(1).random(shape, np.float32)[()] for shape in kernel.shapes]
    expected, start = kernel.expected(*arguments), time.perf_counter()
    result = build(kernel)(*arguments)
    seconds = time.perf_counter() - start
    np.testing.assert_allclose(arguments[-1] if result is None else result, expected, rtol=1e-5)
    return seconds


def compared(
    name: str,
    theirs: Callable[[], float],
    ours: Callable[[], float],
    rounds: int,
    target: float | None,
) -> list[str]:
    """The best time of each. They take turns, so a slow spell hits both."""
    numba_seconds, seconds = map(
        min, zip(*((theirs(), ours()) for _ in range(rounds)), strict=True)
    )
    title = "First result" if name in KERNELS else f"First result: {name}"
    record(f"{title} / Numba", numba_seconds / seconds, target)
    times = (f"{x * 1e3:,.1f} ms" for x in (numba_seconds, seconds))
    return [name, *times, f"{numba_seconds / seconds:.2f}", f"≥ {target}" if target else ""]


def process_seconds(program: Path) -> float:
    """A new process, from its start to its end. Its caches are beside the program."""
    folders = {name: str(program.parent / name) for name in CACHES}
    # Both keep their bytecode, as an installed package does.
    environment = os.environ | folders | {"PYTHONDONTWRITEBYTECODE": "", "RT_TYPES_CACHE": "1"}
    start = time.perf_counter()
    subprocess.run([sys.executable, program], env=environment, check=True)
    return time.perf_counter() - start


def programs() -> dict[str, tuple[str, str, float | None]]:
    """Numba's and ours, and the target. A comment that never repeats keeps a kernel out of our cache."""
    saxpy, cached = KERNELS["saxpy"], "import numba\n@numba.njit(cache=True)"
    call = "\nx = np.ones(9, np.float32); f(np.float32(2), x, x); assert (x == 3).all()"
    ours = f"import os, rt_types as rt\nf = rt.compile({saxpy.mlir!r}SUFFIX).f{call}"
    matrix = "x = np.arange(512 * 512, dtype=np.float32).reshape(512, 512)\n"
    return {
        "saxpy in a new process": (
            f"import numba\n@numba.njit{saxpy.python}{call}",
            ours.replace("SUFFIX", " + '//' + os.urandom(8).hex()"),
            None,
        ),
        "saxpy from the cache": (cached + saxpy.python + call, ours.replace("SUFFIX", ""), TARGET),
        "a relayout from the cache": (
            f"{matrix}{cached}{TRANSPOSE}\nassert f(x)[1, 0] == 1",
            f"{matrix}import rt_types as rt\nassert np.asarray(rt.relayout(x, '{{0,1}}'))[0, 1] == 1",
            TARGET,
        ),
    }


def one_of_many(kernel: Kernel, count: int) -> Kernel:
    others = (kernel.mlir.replace("@f", f"@other{i}") for i in range(count - 1))
    return kernel._replace(mlir=kernel.mlir + "".join(others))


def main() -> None:
    def warm(name: str, kernel: Kernel, rounds: int, target: float | None) -> list[str]:
        theirs, ours = (partial(first_result_seconds, kernel, x) for x in (with_numba, with_rt))
        return compared(name, theirs, ours, rounds, target)

    rows = [warm(name, kernel, ROUNDS, TARGET) for name, kernel in KERNELS.items()]
    rows.append(warm("saxpy, one of 200 in a module", one_of_many(KERNELS["saxpy"], 200), 3, None))
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, (*texts, target)) in enumerate(programs().items()):
            paths = [Path(folder, f"{side}{number}.py") for side in ("theirs", "ours")]
            for path, text in zip(paths, texts, strict=True):
                path.write_text(f"import numpy as np\n{text}")
            theirs, ours = (partial(process_seconds, path) for path in paths)
            rows.append(compared(name, theirs, ours, 6, target))
    columns = ["kernel", "Numba", "rt.compile", "times Numba's speed", "target"]
    show("From source text to the first result", columns, rows)


if __name__ == "__main__":
    main()
