"""Relayout on one thread, beside np.copyto of the same bytes and beside NumPy, PyTorch and JAX.

python benchmarks/relayout.py [SEED [COUNT]] picks other random shapes.
"""

import math
import os
import random
import sys
from statistics import geometric_mean
from typing import NamedTuple

import ml_dtypes
import numpy as np
from timing import best_seconds, record, show

import rt_types as rt

LEAST_BYTES = 16 << 20


class Case(NamedTuple):
    """A row-major array, and the layout that it gets."""

    dtype: type
    sizes: tuple[int, ...]
    layout: str


TABLE = [
    Case(np.float32, (4096, 4096), "{0,1}"),
    Case(np.float32, (4099, 4097), "{0,1}"),
    Case(np.uint8, (4096, 4096), "{0,1}"),
    Case(np.float32, (32, 64, 56, 56), "{1,3,2,0}"),
    Case(np.uint8, (2160, 3840, 3), "{1,0,2}"),
    Case(np.float32, (4096, 4096), "{1,0:T(8,128)}"),
    Case(ml_dtypes.bfloat16, (4096, 4096), "{1,0:T(8,128)(2,1)}"),
    Case(ml_dtypes.int4, (4096, 4096), "{1,0:E(4)}"),
]
AWKWARD = [
    Case(np.uint8, (2160, 3840, 3), "{2,0,1}"),
    Case(np.float64, (10000, 5, 7, 7), "{3,1,2,0}"),
    Case(np.float32, (20, 500, 600), "{2,0,1:T(*,8,128)}"),
    Case(np.float32, (250, 100, 240), "{0,1,2:T(*,8,128)}"),
    Case(np.int16, (3000, 3300), "{0,1:T(*,128)(2,1)}"),
    Case(np.float32, (2100, 2500), "{1,0:T(8,128)(3,1)}"),
]
"""Chosen because they are hard for us: short chunks, and tiles that merge axes or do not divide."""
TILED = [
    (np.float32, "T(8,128)"),
    (ml_dtypes.bfloat16, "T(8,128)(2,1)"),
    (np.uint8, "T(32,128)(4,1)"),
    (ml_dtypes.int4, "E(4)"),
]


def random_case(rng: random.Random, number: int) -> Case:
    """Ranks 2 to 6 in any other order, of 16 to 80 MiB. Each third is tiled or packed."""
    is_plain = number % 3
    dtype, attributes = (
        (rng.choice((np.uint8, np.int16, np.float32, np.float64)), "")
        if is_plain
        else TILED[number // 3 % 4]
    )
    rank, count = (
        rng.randint(2, 6) if is_plain else rng.randint(2, 3),
        LEAST_BYTES * 5 ** rng.random() / np.dtype(dtype).itemsize,
    )
    shares = [
        rng.uniform(0.3, 1) if is_plain else 1 if axis >= rank - 2 else 0.2 for axis in range(rank)
    ]
    sizes = tuple(math.ceil(count ** (share / sum(shares))) for share in shares)
    order = list(range(rank))[::-1]
    while is_plain and order == sorted(order, reverse=True):
        rng.shuffle(order)
    if not is_plain and rng.random() < 0.5:
        order[:2] = order[1::-1]
    return Case(
        dtype, sizes, f"{{{','.join(map(str, order))}{':' * bool(attributes)}{attributes}}}"
    )


def arranged(x, layout: rt.Layout, library):
    """What a user of a peer writes: pad, reshape and transpose, as lazily as the library allows."""
    pad, permute = library
    x = permute(x, layout.major_to_minor)
    for tile in (tile.dimensions for tile in layout.tiles):
        while "*" in tile:
            at = tile.index("*")
            axis, tile = x.ndim - len(tile) + at, tile[:at] + tile[at + 1 :]
            x = x.reshape(*x.shape[:axis], -1, *x.shape[axis + 2 :])
        kept = x.ndim - len(tile)
        missing = [0] * kept + [-size % n for size, n in zip(x.shape[kept:], tile, strict=True)]
        x = pad(x, missing) if any(missing) else x
        pairs = [(size // n, n) for size, n in zip(x.shape[kept:], tile, strict=True)]
        x = x.reshape(*x.shape[:kept], *(n for pair in pairs for n in pair))
        x = permute(x, (*range(kept), *range(kept, x.ndim, 2), *range(kept + 1, x.ndim, 2)))
    if layout.element_size_in_bits:
        x = x.reshape(-1)
        x = pad(x, [1]) if x.shape[0] % 2 else x
        return x[::2] | x[1::2] << 4
    return x


def peers(bits: np.ndarray, layout: rt.Layout) -> dict:
    """Each gives the storage. All but JAX write into memory that is there already."""
    import jax
    import torch

    jax.config.update("jax_enable_x64", True)
    torch.set_num_threads(1)
    numpy = (lambda x, more: np.pad(x, [(0, n) for n in more]), np.transpose)
    pytorch = (
        lambda x, more: torch.nn.functional.pad(x, [k for n in more[::-1] for k in (0, n)]),
        torch.permute,
    )
    jitted = jax.jit(
        lambda x: arranged(
            x,
            layout,
            (lambda x, more: jax.numpy.pad(x, [(0, n) for n in more]), jax.numpy.transpose),
        )
    )
    out, tensor, device = (
        np.empty_like(arranged(bits, layout, numpy), order="C"),
        torch.from_numpy(bits),
        jax.device_put(bits),
    )
    return {
        "NumPy": lambda: np.copyto(out, arranged(bits, layout, numpy)) or out,
        "PyTorch": lambda: torch.from_numpy(out).copy_(arranged(tensor, layout, pytorch)),
        "JAX": lambda: jitted(device).block_until_ready(),
    }


def measure(case: Case) -> tuple[float, float, str]:
    """Our speed over np.copyto's and over the best peer's, and that peer."""
    size_bytes, layout = np.dtype(case.dtype).itemsize, rt.Layout.parse(case.layout)
    numbers = np.random.default_rng(0).integers(
        0, 16 if layout.element_size_in_bits else 127, case.sizes, np.uint8
    )
    bits = numbers.astype(f"i{size_bytes}" if size_bytes > 1 else np.uint8)
    x, copy = bits.view(case.dtype), np.empty_like(bits)
    out = rt.relayout(x, layout)
    others = peers(bits, layout)
    for run in others.values():
        assert np.array_equal(np.asarray(run()).reshape(-1).view(np.uint8), out.storage)
    heats = best_seconds({key: f"{key}()" for key in others}, others, rounds=2, count=1)
    finalists = {key: others[key] for key in heats if heats[key] < 1.5 * min(heats.values())}
    runs = finalists | {
        "copy": lambda: np.copyto(copy, bits),
        "ours": lambda: rt.relayout(x, layout, out, threads=1),
    }
    times = best_seconds({key: f"{key}()" for key in runs}, runs, rounds=9, count=2)
    best = min(finalists, key=times.get)
    return times["copy"] / times["ours"], times[best] / times["ours"], best


def compare(title: str, cases: list[Case]) -> None:
    rows, found = [], []
    for case in cases:
        mebibytes = math.prod(case.sizes) * np.dtype(case.dtype).itemsize >> 20
        name = f"{np.dtype(case.dtype)}[{','.join(map(str, case.sizes))}]{case.layout}"
        copy, peer, best = measure(case)
        rows.append([name, str(mebibytes), f"{copy:.2f}", f"{peer:.2f}", best])
        found.append((copy, peer))
        record(f"{title} / np.copyto of the same bytes", copy, 0.7)
        record(f"{title} / the best of NumPy, PyTorch and JAX", peer, 0.95)
    copies, others = zip(*found, strict=True)
    means = (f"{geometric_mean(ratios):.2f}" for ratios in (copies, others))
    rows += [
        ["geometric mean", "", *means, "≥ 2"],
        ["worst", "", f"{min(copies):.2f} (≥ 0.7)", f"{min(others):.2f}", "≥ 0.95"],
    ]
    columns = ["to", "MiB", "np.copyto", "best peer", ""]
    show(f"{title}, on one thread: our speed over theirs", columns, rows)


def main(seed: int = 0, count: int = 24) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # JAX has no other switch for threads.
    rng = random.Random(seed)
    compare(
        "Relayout", [*TABLE * (not seed), *(random_case(rng, number) for number in range(count))]
    )
    if not seed:
        compare("Awkward relayouts", AWKWARD)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
