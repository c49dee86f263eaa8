"""The programs for which the compiler picks a special algorithm, beside `jax.jit` and NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import rt_types as rt

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def assert_agrees(function, *arguments, **options):
    found, expected = (jit(*arguments) for jit in (rt.jit(function, **options), jax.jit(function)))
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        tolerance = 2e-5 * np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(initial=0)
        np.testing.assert_allclose(ours, np.asarray(theirs), 0, tolerance, strict=True)


@pytest.mark.parametrize("count", [1, 7, 128, 129])
def test_top_k_keeps_ties_in_order(count):
    x = np.round(normal(4, 300) * 3)
    x[1].sort()
    x[2, ::41], x[3, 5:9] = np.nan, np.inf
    assert_agrees(lambda x: lax.top_k(x, count), x)


def test_slices_of_a_sort_see_its_first_elements():
    def function(x, y):
        keys, values = lax.sort((x, y), dimension=0, num_keys=1)
        return keys[1:3], values[:6:2, 1:]

    assert_agrees(function, np.round(normal(40, 3)), normal(40, 3))


@pytest.mark.parametrize(
    ("taps", "dilations", "padding", "groups"),
    [
        ((3, 4), (2, 2), ((2, 1), (2, 2)), 1),
        ((1, 2), (2, 3), ((0, 3), (-2, 1)), 1),
        ((5, 3), (3, 1), ((-1, -3), (1, 0)), 2),
    ],
)
def test_a_transposed_convolution(taps, dilations, padding, groups):
    def function(x, kernel):
        axes = "NHWC", "OIHW", "NCHW"
        return lax.conv_general_dilated(x, kernel, (1, 1), padding, dilations, None, axes, groups)

    x = normal(2, 5, 6, 4)
    x[0, 2, 3, 1] = np.nan
    assert_agrees(function, x, normal(6, 4 // groups, *taps))


@pytest.mark.parametrize("shape", [(1, 2), (3, 64), (2, 4, 8), (16, 12)])
def test_ffts_of_any_number_of_lines(shape):
    def function(module, x):
        half = module.fft.rfft2(x)
        return half, module.fft.irfft(half * 1j, shape[-1])

    x = normal(*shape)
    for ours, theirs in zip(
        rt.jit(function, static_argnums=0)(jnp, x), function(np, x), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * abs(theirs).max() + 1e-6)


def test_an_fft_of_a_symbolic_batch():
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 32"), np.complex64)
    function = rt.compile(jax.export.export(jax.jit(jnp.fft.fft))(spec)).main
    assert rt.jit(jnp.fft.fft)(normal(0, 4)).shape == (0, 4)
    for count in 1, 8, 13:
        x = normal(count, 32) + 1j * normal(count, 32)
        np.testing.assert_allclose(function(x), np.fft.fft(x), atol=1e-4)


def test_siblings_leave_their_arguments_alone():
    def step(_, state):
        x, y = state
        both = x * y
        return jnp.tanh(both + x), both.T - y + jnp.cos(both)

    def function(x, y):
        return lax.fori_loop(0, 3, step, (x, y)), lax.fori_loop(
            0, 2, lambda _, s: (s[0] + s[1], s[0] - s[1]), (x, x)
        )

    x, y = normal(70, 70), normal(70, 70)
    before = x.copy(), y.copy()
    assert_agrees(function, x, y)
    np.testing.assert_array_equal((x, y), before)


def test_random_bits():
    assert_agrees(
        lambda key: jax.random.uniform(jax.random.wrap_key_data(key), (5000,)), np.uint32([1, 2])
    )


@pytest.mark.parametrize("rows", [3, 40])
def test_weights_that_a_loop_only_reads(rows):
    def function(h, first, second):
        return lax.fori_loop(0, 3, lambda _, h: jnp.tanh(h @ first) @ second.T, h)

    assert_agrees(function, normal(rows, 128), normal(128, 192) / 9, normal(128, 192))


@pytest.mark.parametrize("threads", [1, 2])
def test_temporaries_of_blocks_of_rows(threads):
    def function(x, image):
        apart = x[None] - x[:, None]
        forces = (apart / (1 + (apart**2).sum(-1, keepdims=True))).sum(1)
        return forces, lax.reduce_window(image, 0.0, lax.add, (1, 1, 3, 3), (1, 1, 2, 2), "SAME")

    assert_agrees(function, normal(301, 3), normal(1, 37, 40, 40), threads=threads)


def test_products_that_are_padded_or_joined():
    def function(x, kernel, a):
        hidden = jax.nn.relu(lax.conv(x, kernel, (1, 1), "SAME"))
        return lax.conv(hidden, kernel, (1, 1), "SAME"), jnp.hstack([a @ a, a, (a @ a.T).T + 1])

    assert_agrees(function, normal(3, 16, 21, 19), normal(16, 16, 3, 3), normal(50, 50))
