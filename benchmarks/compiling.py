"""How compilation scales, and what it leaves behind: `python benchmarks/compiling.py`.

Each figure is taken in a process of its own, after a first compilation has loaded everything.
"""

import gc
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import show

import rt_types as rt

HEAD = """(%x: memref<?xf32>, %v0: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?xf32>"""

# Each piece has five ops, and turns %v{i} into %v{j} by adding the first element of %x.
PIECES = {
    "straight code": """
      %k{i} = arith.constant {j} : index
      %a{i} = memref.load %x[%c0] : memref<?xf32>
      %b{i} = arith.mulf %v{i}, %a{i} : f32
      memref.store %b{i}, %x[%k{i}] : memref<?xf32>
      %v{j} = arith.addf %b{i}, %a{i} : f32""",
    "loops in a row": """
      %v{j} = scf.for %i = %c1 to %n step %c1 iter_args(%s = %v{i}) -> f32 {{
        %k = arith.subi %i, %c1 : index
        %a = memref.load %x[%k] : memref<?xf32>
        %b = arith.addf %s, %a : f32
        scf.yield %b : f32
      }}""",
}
PIECES_PER_FUNCTION = 20

# What follows the digits of a weight.
LAYER = """"> : {w}
  %e{i} = tensor.empty() : {w}
  %t{i} = linalg.transpose ins(%w{i} : {w}) outs(%e{i} : {w}) permutation = [1, 0]
  %x{j} = linalg.matmul ins(%x{i}, %t{i} : {x}, {w}) outs(%zero : {x}) -> {x}"""


def function(name: str, piece: str, count: int) -> str:
    body = "".join(piece.format(i=i, j=i + 1) for i in range(count))
    return f"func.func @{name}{HEAD}{body}\n  return %v{count} : f32\n}}\n"


def source(kind: str, ops: int) -> tuple[str, int]:
    """The text, and what each of its functions returns."""
    if kind in PIECES:
        return function("f0", PIECES[kind], ops // 5), ops // 5
    names = (f"f{i}" for i in range(ops // 5 // PIECES_PER_FUNCTION))
    return "".join(
        function(n, PIECES["loops in a row"], PIECES_PER_FUNCTION) for n in names
    ), PIECES_PER_FUNCTION


def compile_and_check(kind: str, ops: int) -> float:
    text, expected = source(kind, ops)
    x = np.ones(ops if kind == "straight code" else 2, np.float32)
    start = time.perf_counter()
    module = rt.compile(text, cache=False)
    # A function's machine code is made at its first call.
    for number in range(text.count("func.func")):
        assert module[f"f{number}"](x, 0.0) == expected
    return time.perf_counter() - start


def results_cost(count: int) -> float:
    """A function that negates each of `count` tensors, and returns them all."""
    type = "tensor<400xf32>"
    arguments, types = ", ".join(f"%a{i}: {type}" for i in range(count)), ", ".join([type] * count)
    body = "".join(f"%v{i} = arith.negf %a{i} : {type}\n" for i in range(count))
    results = ", ".join(f"%v{i}" for i in range(count))
    text = f"func.func @f({arguments}) -> ({types}) {{\n{body}return {results} : {types}\n}}"
    start = time.perf_counter()
    found = rt.compile(text, cache=False).f(*[np.ones(400, np.float32)] * count)
    assert np.all(np.array(found) == -1)
    return time.perf_counter() - start


def results_costs() -> list[float]:
    return [results_cost(count) for count in (1, 20, 200)][1:]


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def resident_mib() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def cost(kind: str, ops: int) -> tuple[float, float]:
    compile_and_check(kind, 100)
    before = peak_mib()
    return compile_and_check(kind, ops), peak_mib() - before


def residue(counts: list[int]) -> list[float]:
    found = []
    for done in range(1, counts[-1] + 1):
        compile_and_check("loops in a row", 5)
        found += [resident_mib()] if done in counts else []
    return found


def weights_peak(folder: str) -> float:
    """The growth of the peak over the size of the weights, for 16 layers of `x @ w.T` in a file."""
    w, x = "tensor<2048x2048xf32>", "tensor<32x2048xf32>"
    path, eye, count = Path(folder, "weights.mlir"), np.eye(2048, dtype=np.float32), 16
    with path.open("w") as file:
        print(
            f"func.func @f(%x0: {x}) -> {x} {{ %zero = arith.constant dense<0.0> : {x}", file=file
        )
        for i in range(count):
            print(f'%w{i} = arith.constant dense<"0x', end="", file=file)
            file.writelines(row.tobytes().hex() for row in np.roll(eye, i, 0))
            print(LAYER.format(i=i, j=i + 1, w=w, x=x), file=file)
        print(f"return %x{count} : {x} }}", file=file)
    compile_and_check("loops in a row", 5)
    before = resident_mib()
    found = rt.compile(path, cache=False).f(eye[:32])
    assert np.array_equal(found, np.roll(eye[:32], sum(range(count)), 1))
    return (peak_mib() - before) * 2**20 / (count * eye.nbytes)


def main() -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = []
        for kind in (*PIECES, "many functions"):
            (t1, m1), (t2, m2) = (pool.apply(cost, (kind, ops)) for ops in (1_000, 10_000))
            times = [f"{t1:.2f} s", f"{t2:.2f} s", f"{t2 / t1:.1f}"]
            rows.append([kind, *times, f"{m1:.1f} MiB", f"{m2:.1f} MiB", f"{m2 / m1:.1f}"])
        columns = ["1,000 ops", "10,000 ops", "ratio"]
        show(
            "Time, and growth of peak memory; linear is a ratio of 10",
            ["kernel", *columns, *columns],
            rows,
        )
        few, many = pool.apply(results_costs)
        row = [f"{few:.2f} s", f"{many:.2f} s", f"{many / few:.1f}"]
        show("Time by the number of tensor results", ["20", "200", "ratio"], [row])
        with tempfile.TemporaryDirectory() as folder:
            row = [f"{pool.apply(weights_peak, (folder,)):.2f}", "3"]
        show("Growth of peak memory, over 256 MiB of weights", ["ratio", "target: at most"], [row])
        counts = [100, 250, 500, 1000]
        sizes = [f"{size:.1f} MiB" for size in pool.apply(residue, (counts,))]
        show("Resident memory after so many compilations", list(map(str, counts)), [sizes])


if __name__ == "__main__":
    main()
