"""JAX models beside jax.jit, on one core: speed, peak memory, a small call, and compile time.

python benchmarks/models.py
"""

import ctypes
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])  # Before JAX counts the cores.
CACHE = tempfile.TemporaryDirectory()
os.environ["RT_TYPES_CACHE_DIR"] = CACHE.name

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from timing import best_seconds, record, show

import rt_types as rt

RANDOM = np.random.default_rng(0)
NOISE_BYTES = 128 << 10
"""The resident peak varies by about so much, so a smaller plan counts as this."""
Function = Callable[..., Any]


def normal(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def weight(*shape: int) -> np.ndarray:
    return normal(*shape) * np.float32(0.04)


def rms_norm(x: Any, gain: Any) -> Any:
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * gain


def layer(x: Any, p: dict[str, Any]) -> Any:
    """Causal attention with eight heads, and a gated feed-forward network."""
    y, length = rms_norm(x, p["gain"]), len(x)
    q, k, v = ((y @ p[name]).reshape(length, 8, -1) for name in "qkv")
    scores = jnp.einsum("thd,shd->hts", q, k) * q.shape[-1] ** -0.5
    shares = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -jnp.inf))
    x += jnp.einsum("hts,shd->thd", shares, v).reshape(x.shape) @ p["out"]
    y = rms_norm(x, p["gain"])
    return x + (jax.nn.silu(y @ p["gate"]) * (y @ p["up"])) @ p["down"]


def transformer(x: Any, layers: list[dict[str, Any]]) -> Any:
    for p in layers:
        x = layer(x, p)
    return x


def layer_weights(width: int) -> dict[str, np.ndarray]:
    square = {name: weight(width, width) for name in ("q", "k", "v", "out")}
    wide = {name: weight(width, 3 * width) for name in ("gate", "up")}
    return square | wide | {"down": weight(3 * width, width), "gain": normal(width)}


def resnet(x: Any, kernels: list[Any]) -> Any:
    for first, second in zip(kernels[::2], kernels[1::2], strict=True):
        y = jax.nn.relu(lax.conv(x, first, (1, 1), "SAME"))
        x = jax.nn.relu(x + lax.conv(y, second, (1, 1), "SAME"))
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")


def lstm(xs: Any, w: Any, bias: Any) -> Any:
    def step(state: Any, x: Any) -> Any:
        h, c = state
        i, f, g, o = jnp.split(jnp.concatenate([x, h], 1) @ w + bias, 4, 1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    return lax.scan(step, (jnp.zeros_like(xs[0]),) * 2, xs)[1]


def gradient(model: Function) -> Function:
    return jax.grad(lambda *arguments: (model(*arguments) ** 2).mean(), argnums=1)


def spring(state: Any, force: Any) -> Any:
    position, speed = state
    return state + 0.01 * jnp.stack([speed, force[0] - position - 0.1 * speed * jnp.abs(speed)])


def trajectory(state: Any, forces: Any) -> Any:
    return lax.scan(lambda s, force: (spring(s, force),) * 2, state, forces)[1]


def dropout(key: Any, x: Any) -> Any:
    return jnp.where(jax.random.bernoulli(jax.random.wrap_key_data(key), 0.9, x.shape), x / 0.9, 0)


def upsample(x: Any, kernel: Any) -> Any:
    return lax.conv_transpose(x, kernel, (2, 2), "SAME")


MODELS: dict[str, tuple[Any, ...]] = {
    "RMS norm": (rms_norm, normal(2048, 512), normal(512)),
    "softmax": (jax.nn.softmax, normal(1024, 1000)),
    "transformer layer": (layer, normal(512, 512), layer_weights(512)),
    "transformer gradient": (gradient(layer), normal(256, 256), layer_weights(256)),
    "ResNet": (resnet, normal(16, 32, 28, 28), [weight(32, 32, 3, 3) for _ in range(4)]),
    "LSTM": (lstm, normal(200, 16, 128), weight(256, 512), normal(512)),
    "LSTM gradient": (gradient(lstm), normal(50, 16, 128), weight(256, 512), normal(512)),
    "dropout": (dropout, np.uint32([0, 1]), normal(512, 1024)),
    "transposed convolution": (upsample, normal(8, 32, 32, 64), weight(4, 4, 64, 32)),
    "top 10": (lambda x: lax.top_k(x, 10), normal(16, 32_000)),
    "spectrogram": (lambda x: jnp.abs(jnp.fft.rfft(x)), normal(512, 1024)),
    "ODE steps": (trajectory, normal(2), normal(200_000, 1)),
}


def race(f: Function, *arguments: Any) -> tuple[float, float]:
    """Our seconds, and our speed over JAX's. It gets and keeps arrays of its own."""
    ours, theirs, on_device = rt.jit(f), jax.jit(f), jax.device_put(arguments)
    for found, expected in zip(
        *map(jax.tree.leaves, (ours(*arguments), theirs(*on_device))), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-3 * abs(expected).max())
    statements = {"ours": "ours(*arguments)", "theirs": "wait(theirs(*on_device))"}
    seconds = best_seconds(statements, locals() | {"wait": jax.block_until_ready}, rounds=9)
    return seconds["ours"], seconds["theirs"] / seconds["ours"]


def peak_bytes(f: Function, *arguments: Any) -> int:
    """By how much a call raises the resident memory, once `malloc` has given back what is free."""

    def status_bytes(field: str) -> int:
        return 1024 * int(
            re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        )

    f(*arguments)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status_bytes("VmRSS")
    _results = f(*arguments)
    return status_bytes("VmHWM") - before


def first_result_seconds(jit: Function, f: Function, *arguments: Any) -> float:
    start = time.perf_counter()
    jax.block_until_ready(jit(lambda *given: f(*given))(*arguments))
    return time.perf_counter() - start


def main() -> None:
    rows, speeds = [], []
    for name, (f, *arguments) in MODELS.items():
        seconds, speed = race(f, *arguments)
        stated = jax.jit(f).lower(*arguments).compile().memory_analysis()
        planned = max(stated.temp_size_in_bytes + stated.output_size_in_bytes, NOISE_BYTES)
        peak = max(peak_bytes(rt.jit(f), *arguments), 1)
        record("Models / jax.jit", speed, 0.6)
        record("Models: XLA's planned memory / our peak", planned / peak, 1 / 1.5)
        figures = seconds * 1e3, speed, peak / 2**20, peak / planned
        rows.append([name, *(f"{x:.2f}" for x in figures)])
        speeds.append(speed)
    rows.append(["geometric mean", "", f"{geometric_mean(speeds):.2f}"])
    show("Models", ["", "ms", "times jax.jit's speed", "peak MiB", "times XLA's analysis"], rows)

    seconds, speed = race(spring, normal(2), normal(1))
    record("A small function's call / jax.jit", speed, 8)
    rows = [["a small function's call", f"{seconds * 1e6:.2f} µs", f"{speed:.2f}", "≥ 8"]]
    deep = transformer, normal(32, 192), [layer_weights(192) for _ in range(12)]
    ours, theirs = (first_result_seconds(jit, *deep) for jit in (rt.jit, jax.jit))
    record("First result: twelve layers / jax.jit", theirs / ours, 0.25)
    rows.append(["twelve layers, first result", f"{ours:.2f} s", f"{theirs / ours:.2f}", "≥ 0.25"])
    show("Overheads", ["", "ours", "times jax.jit's speed", "target"], rows)


if __name__ == "__main__":
    main()
