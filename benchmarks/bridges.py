"""A kernel as an operation of JAX and of PyTorch: `python benchmarks/bridges.py`."""

import jax
import numpy as np
import torch
from timing import best_seconds, record, show

import rt_types as rt

STEPS = 1000
SOURCE = """
func.func @negate(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.negf %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
func.func @clear_first(%x: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  memref.store %zero, %x[%c0] : memref<?xf32>
  return
}"""


def looped(step, count):
    loop = jax.jit(lambda x: jax.lax.fori_loop(0, count, lambda _, x: step(x), x))
    return lambda x: loop(x).block_until_ready()


def main() -> None:
    module = rt.compile(SOURCE, threads=1)
    negate, clear = rt.as_jax(module.negate, lambda x: x.shape), rt.as_jax(module.clear_first)
    in_torch = rt.as_torch(module.negate, lambda x: x.shape)

    @torch.library.custom_op("benchmarks::negate", mutates_args=())
    def by_hand(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(module.negate(x))

    def call_back(x):
        return jax.pure_callback(lambda x: module.negate(np.asarray(x)), jax.typeof(x), x)

    small, large = (jax.numpy.arange(1.0, n) for n in (8, 4 << 20))
    comparisons = {
        "A call in a jitted loop / pure_callback": (negate, call_back, small, STEPS, 100),
        "Negating 16 MiB / XLA": (negate, jax.lax.neg, large, 1, None),
        "Writing one element of 16 MiB / XLA": (clear, lambda x: x.at[0].set(0), large, 11, None),
    }
    cases = {
        name: (looped(ours, count), looped(theirs, count), x, count, target)
        for name, (ours, theirs, x, count, target) in comparisons.items()
    }
    cases["A PyTorch op / a custom_op by hand"] = in_torch, by_hand, torch.arange(8.0), 1, 1
    rows = []
    for name, (ours, theirs, x, count, target) in cases.items():
        np.testing.assert_array_equal(ours(x), theirs(x))
        names = {"ours": ours, "theirs": theirs, "x": x}
        mine, peer = best_seconds({"ours": "ours(x)", "theirs": "theirs(x)"}, names, 7).values()
        record(name, peer / mine, target)
        rows.append(
            [name, *(f"{t / count * 1e6:.2f} µs" for t in (mine, peer)), f"{peer / mine:.2f}"]
        )
    show("Kernels as operations", ["", "ours", "theirs", "our speed"], rows)


if __name__ == "__main__":
    main()
