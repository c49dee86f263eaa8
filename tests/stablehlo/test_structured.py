"""The ops that move, index, reduce or contract elements, beside XLA."""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from beside_jax import agree, check, random
from jax import lax

import rt_types as rt

INDICES = np.int32([3, -1, 0, 99, 3, -99, 2**31 - 1, -(2**31)])


@pytest.mark.parametrize("dtype", ["bool", "complex64"])
def test_moving_elements(dtype):
    def function(x):
        return (
            lax.pad(x, x[0, 0, 0], [(1, 2, 0), (-1, 2, 1), (2, -3, 2)]),
            lax.pad(x, x[0, 0, 0], [(-4, 3, 0), (0, 0, 0), (0, 1, 0)]),
            x[::-1, 1::2, ::-2].transpose(2, 0, 1).reshape(-1, 3),
            jnp.concatenate([x, x[:, :0], x[:, :1]], 1),
            lax.broadcast_in_dim(x[:, :1], (2, 3, 6, 5), (1, 2, 3)),
            jnp.roll(jnp.tril(x), 2, 1),
        )

    check(function, random(dtype, 3, 4, 5), ulps=0)


def test_arrays_without_elements():
    def function(x, i):
        return x @ x.T, x.T @ x, x.sum(0), x.max(0, initial=-1), jnp.sort(x, 0), jnp.cumsum(x, 0), x.T[i], x.T.at[i].add(1)  # fmt: skip

    check(function, random("f4", 0, 3), INDICES)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
def test_dynamic_slices_are_clamped(dtype):
    def function(x, starts):
        pairs = list(zip(starts, starts[::-1], strict=True))
        slices = [lax.dynamic_slice(x, at, (2, 3), allow_negative_indices=False) for at in pairs]
        return slices, [lax.dynamic_update_slice(x, -x[:2, :3], at, allow_negative_indices=False) for at in pairs]  # fmt: skip

    check(function, random("f4", 5, 7), INDICES[1:5].astype(dtype), ulps=0)


@pytest.mark.parametrize("mode", ["fill", "promise_in_bounds"])
def test_gathers(mode):
    def function(x, i):
        window = jax.vmap(lambda row, start: lax.dynamic_slice(row, (start, np.int32(1)), (2, 3)))
        return (
            x.at[i].get(mode=mode),
            x.at[:, i.reshape(2, 4), 1:3].get(mode=mode),
            x.at[i, :, i[::-1]].get(mode=mode),
            jnp.take_along_axis(x, i[:5, None, None], 2, mode=mode),
            window(x, i[:5]),
        )

    check(function, random("f4", 5, 4, 6), INDICES, ulps=0)


@pytest.mark.parametrize("dtype", ["int32", "bfloat16", "complex64"])
def test_scatters(dtype):
    def function(x, i, y):
        return (
            x.at[i].add(y),
            x.at[i[1:]].set(y[1:]),
            x.at[i].add(y, mode="clip"),
            x.at[:, i[:3]].multiply(y[:5, :3]),
            x.real.at[i, i[::-1]].max(y.real[:, 0]),
            jax.vmap(lambda row, j: row.at[j].add(row[0]))(x, i[:5]),
            jax.vmap(lambda row, j: lax.dynamic_update_slice(row, row[:2], [j]))(x, i[:5]),
        )

    check(function, random(dtype, 5, 4), INDICES, random(dtype, 8, 4), ulps=4)


def test_a_scatter_drops_a_window_that_only_partly_fits():
    dims = lax.ScatterDimensionNumbers((1,), (), (0,))
    check(lambda x, i: lax.scatter_add(x, i, jnp.ones((3, 3), "f4"), dims), random("f4", 5), np.int32([[-1], [1], [3]]))  # fmt: skip


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16"])
def test_reductions(dtype):
    def function(x):
        kinds = jnp.sum, jnp.prod, jnp.max, jnp.min, jnp.all, jnp.argmax, jnp.argmin
        return [kind(x, axis) for kind in kinds for axis in (None, 1)]

    check(function, random(dtype, 2, 5, 3))


def test_nan_in_reductions():
    x = np.float32([[1, np.nan, 3, np.nan], [-0.0, 0.0, -np.inf, 0.0]])
    check(lambda x: (x.max(1), x.min(1), x.argmax(1), x.argmin(1), jnp.nanmax(x, 1)), x, ulps=0)


def test_long_sums_stay_accurate():
    """Added in a row, in their own types, these would stop at 256 and at 2 ** 24."""
    few, many = np.ones(1024, jnp.bfloat16), np.ones(1 << 25, "f4")
    found = rt.jit(lambda a, b: (a @ a, a.sum(), a.cumsum()[-1], b.mean(), b @ b, b.reshape(-1, 1).sum(0)[0]))(few, many)  # fmt: skip
    assert [float(x) for x in found] == [1024, 1024, 1024, 1, 2**25, 2**25]


@pytest.mark.parametrize(
    ("dtype", "result"),
    [("bool", None), ("int8", "int32"), ("uint8", None), ("bfloat16", None), ("float16", "float32"), ("float64", None), ("complex64", None)],
)  # fmt: skip
def test_dots(dtype, result):
    def function(x, y):
        forms = "bij,bkj->bik", "bij,bkj->kbi", "bij,cij->bc", "bij,bij->", "bij,bkl->ijkl"
        return [jnp.einsum(form, x, y, preferred_element_type=result) for form in forms]

    check(function, random(dtype, 2, 5, 40), random(dtype, 2, 5, 40, seed=1))


@pytest.mark.parametrize("seed", range(6))
def test_random_convolutions_and_their_gradients(seed):
    generator = np.random.default_rng(seed)
    rank, groups = seed % 3 + 1, [(1, 1), (2, 1), (1, 2), (4, 1)][seed % 4]

    def some(low, high, *shape):
        return generator.integers(low, high + 1, (rank, *shape)).tolist()

    image = {"N": 2 * groups[1], "C": (1 + seed % 2) * groups[0]} | dict(zip("012", some(5, 7), strict=False))  # fmt: skip
    kernel = {"O": 4, "I": 1 + seed % 2} | dict(zip("012", some(1, 3), strict=False))
    orders = ["".join(generator.permutation(list(axes))) for axes in (image, kernel, image)]
    options = some(1, 2), some(0, 2, 2) if seed % 2 else [(-1, 2)] * rank, some(1, 2), some(1, 2), tuple(orders), *groups  # fmt: skip

    def function(x, w):
        y, pull = jax.vjp(lambda x, w: lax.conv_general_dilated(x, w, *options), x, w)
        return y, pull(y)

    check(function, *(random("f4", *map(sizes.get, order)) for sizes, order in zip((image, kernel), orders, strict=False)))  # fmt: skip


def test_windows_and_their_gradients():
    def function(x):
        window = (2, 3), (1, 2), [(1, 0), (2, 1)]
        pools = [lambda x, k=k: lax.reduce_window(x, k[0], k[1], *window) for k in ((-np.inf, lax.max), (np.inf, lax.min), (0.0, lax.add))]  # fmt: skip
        dilated = lax.reduce_window(x, 0.0, lax.add, *window, (2, 1), (1, 2))
        return dilated, [(pool(x), jax.grad(lambda x, pool=pool: (pool(x) ** 2).sum())(x)) for pool in pools]  # fmt: skip

    check(function, random("f4", 5, 8).round())


def test_cumulative_ops():
    kinds = [(lax.cumsum, 0, False), (lax.cumprod, 1, False), (lax.cummax, 0, True), (lax.cumlogsumexp, 1, True)]  # fmt: skip
    check(lambda x: [kind(x, axis, is_reversed) for kind, axis, is_reversed in kinds], random("f4", 4, 9))  # fmt: skip


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_sorts_are_stable_and_total(dtype):
    x = (random("f4", 3, 37) * 2).round()
    x = abs(x) if dtype == "uint8" else np.where(x == 3, np.nan, x)

    def function(x):
        return (
            jnp.sort(x, 0),
            jnp.argsort(x, descending=True),
            lax.sort((x, -x, x[::-1]), num_keys=2),
            lax.top_k(x, 4),
            jnp.searchsorted(jnp.sort(x[0]), x[1]),
        )

    check(function, x.astype(dtype), ulps=0)


def test_an_approximate_top_k_is_exact():
    check(
        lambda x: (lax.approx_max_k(x, 3), lax.approx_min_k(x, 2, 0)), random("f4", 6, 50), ulps=0
    )


@pytest.mark.parametrize("length", [1, 32, 45])
def test_ffts(length):
    def function(x):
        half = jnp.fft.rfftn(x.real, axes=(0, 2))
        return jnp.fft.ifft2(x), half, jnp.fft.irfft2(x, (4, length))

    check(function, random("c8", 3 if length == 1 else 2, 4, length))


@pytest.mark.parametrize(
    ("length", "dtype"), [(2, "c8"), (17, "c8"), (34, "c8"), (143, "c8"), (140, "c16"), (18, "c16")]
)
def test_ffts_of_each_radix_and_of_other_primes(length, dtype):
    def function(module, x):
        return module.fft.ifft(x), module.fft.rfft(x.real), module.fft.irfft(x, length)

    x = random(dtype, 11, length)
    ours = rt.jit(function, static_argnums=0, checked=True)(jnp, x)
    agree(ours, function(np, x))
    assert not ours[1][:, [0] if length % 2 else [0, -1]].imag.any()


def test_a_line_of_an_fft_does_not_disturb_the_others():
    x = random("f4", 3, 40) * np.float32([[np.nan], [1e-20], [1e20]])
    for ours, theirs in zip(rt.jit(jnp.fft.rfft)(x)[1:], np.fft.rfft(x[1:]), strict=True):
        agree(ours, theirs)


def test_an_fft_of_a_large_prime_length():
    """The plain sum would have 4e10 terms."""
    x = random("c16", 200_003)
    agree(rt.jit(jnp.fft.fft)(x), np.fft.fft(x), ulps=256)


@pytest.mark.parametrize("kind", ["threefry2x32", "rbg"])
def test_random_numbers(kind):
    def function(seed):
        first, second = jax.random.split(jax.random.key(seed, impl=kind))
        bits = [jax.random.bits(first, (3, 5), dtype) for dtype in ("uint8", "uint32", "uint64")]
        return bits, jax.random.normal(second, (7,), "f4"), jax.random.permutation(second, 9)

    check(function, 42)


@pytest.mark.parametrize("algorithm", ["RNG_THREE_FRY", "RNG_PHILOX"])
def test_bit_generators(algorithm):
    def function(state):
        kinds = itertools.product([(), (3, 5), (3, 2)], ["uint8", "uint64"])
        return [
            lax.rng_bit_generator(state, *kind, lax.RandomAlgorithm[algorithm]) for kind in kinds
        ]

    check(function, np.uint64([3, 2**64 - 2]))


def test_control_flow():
    def function(x, n):
        branches = [jnp.sin, lambda x: x[::-1], lambda x: x]
        swapped = lax.while_loop(lambda c: c[0] < n, lambda c: (c[0] + 1, c[2], c[1] + c[2]), (0, x, -x))  # fmt: skip
        scanned = lax.scan(lambda h, row: (jnp.tanh(h + row), h), x[0], x, reverse=True)
        gradient = jax.grad(lambda x: lax.fori_loop(0, 3, lambda i, y: jax.checkpoint(jnp.cos)(y * x), x).sum())(x)  # fmt: skip
        return [lax.switch(n - k, branches, x) for k in range(5)], swapped, scanned, gradient

    check(function, random("f4", 3, 4), 3)


@pytest.mark.parametrize("dtype", ["int8", "uint32"])
def test_a_constant_divisor_takes_no_division_on_threads(dtype):
    x = random(dtype, 1 << 19) * 13
    module = rt.compile(jax.jit(lambda x: x % 7 + x // 3).lower(x), threads=2)
    np.testing.assert_array_equal(module.main(x), x % 7 + x // 3)
    assert not re.search(r"\t[isu]?div[bwl]?\t", module.assembly())
