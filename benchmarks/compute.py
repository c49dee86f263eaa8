"""Kernels on random shapes, beside the best of NumPy, PyTorch and jax.jit.

python benchmarks/compute.py [CORES [SEED]]
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

CORES, SEED = (int(word) for word in [*sys.argv[1:], *["1", "0"][len(sys.argv) - 1 :]])
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-CORES:])  # Before the peers count them.

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
import torch
from timing import record, show

import rt_types as rt

jax.config.update("jax_enable_x64", True)
torch.set_num_threads(CORES)
RANDOM = np.random.default_rng(SEED)


class Case(NamedTuple):
    name: str
    body: str
    """It turns %x0, %x1 of the types !x0, !x1 into %y of the type !y."""
    arguments: list[np.ndarray]
    in_numpy: Callable[..., Any] | None
    in_torch: Callable[..., Any]
    in_jax: Callable[..., Any]


def normal(*shape: int, dtype: str = "f4") -> np.ndarray:
    return RANDOM.standard_normal(shape).astype(dtype)


def sizes(low: int, high: int, count: int) -> list[int]:
    return RANDOM.integers(low, high, count).tolist()


def into(start: str, op: str, count: int = 2) -> str:
    names, types = (", ".join(f"{sign}x{n}" for n in range(count)) for sign in "%!")
    operands = f"ins({names} : {types}) outs(%start : !y)"
    return f"%start = arith.constant dense<{start}> : !y\n%y = {op.replace('OPERANDS', operands)}"


def contractions() -> Iterator[Case]:
    def case(name: str, op: str, a: np.ndarray, b: np.ndarray, *peers: Any) -> Case:
        return Case(name, into("0.0", f"{op} OPERANDS -> !y"), [a, b], *(peers * 3)[:3])

    for name, left, right, dtype in (
        ("a @ b", "mk", "kn", "f4"),
        ("a @ b", "mk", "kn", "f8"),
        ("a @ b.T", "mk", "nk", "f4"),
        ("a.T @ b", "km", "kn", "f4"),
    ):
        size = dict(zip("mnk", sizes(200, 900, 3), strict=True))
        maps = ", ".join(f"affine_map<(m, n, k) -> ({i}, {j})>" for i, j in (left, right, "mn"))
        a, b = (normal(size[i], size[j], dtype=dtype) for i, j in (left, right))
        op = f"linalg.matmul indexing_maps = [{maps}]"
        yield case(name, op, a, b, eval(f"lambda a, b: {name}"))
    (rows,), (n, k), (side, batch_side) = sizes(4, 17, 1), sizes(800, 2400, 2), sizes(28, 60, 2)
    product, channels = (lambda a, b: a @ b), 16 * sizes(2, 7, 1)[0]
    yield case("few rows", "linalg.matmul", normal(rows, k), normal(k, n), product)
    yield case("matvec", "linalg.matvec", normal(n, k), normal(k), product)
    a, b = normal(24, 3 * batch_side, 64), normal(24, 64, 3 * batch_side)
    yield case("batch", "linalg.batch_matmul", a, b, product)
    image, nhwc = normal(2, side, side, channels), {"dimension_numbers": ("NHWC", "HWIO", "NHWC")}
    yield case(
        *("NHWC convolution", "linalg.conv_2d_nhwc_hwcf", image, normal(3, 3, channels, 64), None),
        lambda a, b: torch.conv2d(a.permute(0, 3, 1, 2), b.permute(3, 2, 0, 1)),
        lambda a, b: jax.lax.conv_general_dilated(a, b, (1, 1), "VALID", **nhwc),
    )
    yield case(
        *("NCHW convolution", "linalg.conv_2d_nchw_fchw", normal(2, channels, side, side)),
        *(normal(64, channels, 3, 3), None, torch.conv2d),
        lambda a, b: jax.lax.conv(a, b, (1, 1), "VALID"),
    )
    yield case(
        *("depthwise", "linalg.depthwise_conv_2d_nhwc_hwc", image, normal(3, 3, channels), None),
        lambda a, b: torch.conv2d(
            a.permute(0, 3, 1, 2), b.permute(2, 0, 1)[:, None], groups=channels
        ),
        lambda a, b: jax.lax.conv_general_dilated(
            a, b[:, :, None], (1, 1), "VALID", feature_group_count=channels, **nhwc
        ),
    )


def elementary_functions() -> Iterator[Case]:
    for dtype in "f4", "f8":
        for name in "exp", "log", "tanh", "erf", "sin", "log1p":
            x = 2 * np.abs(normal(*sizes(200_000, 500_000, 1), dtype=dtype))
            peers = getattr(np, name, None), getattr(torch, name), getattr(jax.lax, name)
            yield Case(name, f"%y = math.{name} %x0 : !y", [x], *peers)


def reductions() -> Iterator[Case]:
    x = normal(*sizes(300, 700, 1), *sizes(700, 1500, 1))
    body = into("0.0", "linalg.softmax dimension(1) OPERANDS -> !y", 1)
    softmaxes = (lambda x: scipy.special.softmax(x, 1)), (lambda x: x.softmax(1)), jax.nn.softmax
    yield Case("softmax", body, [x], *softmaxes)
    for axis in 0, 1:
        for name, op, start in ("sum", "addf", "0.0"), ("amax", "maximumf", "0xFF800000"):
            body = into(start, f"linalg.reduce {{ arith.{op} }} OPERANDS dimensions = [{axis}]", 1)
            peers = (partial(getattr(module, name), axis=axis) for module in (np, torch, jnp))
            yield Case(f"{name} over axis {axis}", body, [x], *peers)


def best_in_turn(*contenders: Callable[[], object]) -> list[float]:
    """A pause lets the last one's spinning threads fall asleep, and a first call wakes its own."""
    best = [float("inf")] * len(contenders)
    for _ in range(9):
        for number, contender in enumerate(contenders):
            time.sleep(0.03 * (CORES > 1))
            contender()
            start = time.perf_counter()
            contender()
            best[number] = min(best[number], time.perf_counter() - start)
    return best


def speed(case: Case, fastmath: bool) -> tuple[float, float]:
    """Our seconds, and our speed over the best peer's."""
    arrays, jitted = case.arguments, jax.jit(case.in_jax)
    tensors, on_device = list(map(torch.from_numpy, arrays)), jax.device_put(arrays)
    expected = np.asarray(jitted(*on_device))
    named = {"y": expected, **{f"x{n}": array for n, array in enumerate(arrays)}}
    types = (
        f"!{k} = tensor<{'x'.join(map(str, a.shape))}xf{8 * a.itemsize}>\n"
        for k, a in named.items()
    )
    parameters = ", ".join(f"%x{n}: !x{n}" for n in range(len(arrays)))
    source = f"{''.join(types)}func.func @f({parameters}) -> !y {{\n{case.body}\nreturn %y : !y\n}}"
    f = rt.compile(source, fastmath=fastmath)["f"]
    np.testing.assert_allclose(f(*arrays), expected, rtol=1e-3, atol=2e-3)
    peers = [lambda: case.in_torch(*tensors), lambda: jitted(*on_device).block_until_ready()]
    if in_numpy := case.in_numpy:
        peers.append(lambda: in_numpy(*arrays))
    ours, *others = best_in_turn(lambda: f(*arrays), *peers)
    return ours, min(others) / ours


def measure(title: str, cases: Iterator[Case], fastmath: bool, worst: float) -> None:
    rows, speeds = [], []
    for case in cases:
        seconds, ratio = speed(case, fastmath)
        record(f"{title} / the best peer", ratio, worst)
        shapes = " ".join(f"{a.dtype}{list(a.shape)}" for a in case.arguments)
        rows.append([case.name, shapes, f"{seconds * 1e3:.3f}", f"{ratio:.2f}"])
        speeds.append(ratio)
    rows.append(["geometric mean", "", "", f"{geometric_mean(speeds):.2f}"])
    show(title, ["Case", "Arguments", "ms", "The best peer's speed"], rows)


if __name__ == "__main__":
    measure(f"Contractions, fastmath, {CORES} core{'s' * (CORES > 1)}", contractions(), True, 0.7)
    if CORES == 1:
        measure("Contractions, written order", contractions(), False, 0.4)
        measure("Elementary functions", elementary_functions(), False, 0.5)
        measure("Softmax, sums and maxima", reductions(), True, 0.7)
