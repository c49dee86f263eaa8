"""Symbolic sizes from `jax.export` stay dynamic."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from beside_jax import agree, check_symbolic, random
from jax import export, lax

import rt_types as rt

FUNCTIONS = {
    "shapes": lambda x: (x.T.reshape(-1), jnp.concatenate([x, x[1:]]), jnp.pad(x, 1)[::2], x[::-1], jnp.tile(x, 2)),
    "sizes": lambda x: (x / x.shape[0], jnp.arange(x.shape[1]), jnp.eye(x.shape[0]), jnp.tril(x)),
    "reductions": lambda x: (jax.nn.softmax(x), x.var(0), x.argmax(1), x.T @ x, jnp.cumsum(x, 0)),
    "chlo": lambda x: (lax.erf(x), lax.asinh(x), lax.atan(x), lax.nextafter(x, -x), lax.square(x)),
    "indexing": lambda x: (x[x.argmax(0)], x.at[x.argmin(0)].add(1.0), lax.dynamic_slice(x, (x.argmax(), 0), (1, x.shape[1]))),
    "sorting": lambda x: (jnp.sort(x, 0), jnp.argsort(x), lax.top_k(x, 1), lax.top_k(x, x.shape[1])),
    "windows": lambda x: jax.value_and_grad(lambda x: lax.reduce_window(x, -np.inf, lax.max, (1, 2), (1, 1), "SAME").sum())(x),
    "convolution": lambda x: lax.conv(x[:, None], jnp.float32([[[1, 2, 3]], [[4, 5, 6]]]), (2,), "SAME"),
    "loops": lambda x: lax.scan(lambda h, row: (jnp.tanh(h + row),) * 2, x[0], x),
    "fft": lambda x: jnp.fft.rfft(jnp.stack([x, -x, x * x], -1)),
    "random": lambda x: [jax.random.uniform(jax.random.key(0, impl=kind), x.shape, "f4") for kind in ("threefry2x32", "rbg")],
    "bitcast": lambda x: lax.bitcast_convert_type(lax.bitcast_convert_type(x, "uint8"), "int32"),
}  # fmt: skip


@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_compilation_serves_any_sizes(name):
    check_symbolic(FUNCTIONS[name], ["m, n"], *([random("f4", *shape)] for shape in ((3, 5), (1, 1), (18, 4))))  # fmt: skip


def test_sizes_that_break_the_constraints_get_the_message_of_jax():
    (size,) = export.symbolic_shape("n")
    specs = [jax.ShapeDtypeStruct((n,), "f4") for n in (size, 2 * size)]
    main = rt.compile(export.export(jax.jit(lambda x, y: x + y[::2]))(*specs)).main
    assert main(np.ones(2, "f4"), np.ones(4, "f4")).tolist() == [2, 2]
    with pytest.raises(rt.KernelError, match=r"inconsistency between dimension size .* \(= 5\)"):
        main(np.ones(2, "f4"), np.ones(5, "f4"))


def test_a_product_of_a_dynamic_depth_stays_accurate_when_long():
    """Summed in `f32`, the longer would be off by 1%."""
    (depth,) = export.symbolic_shape("depth")
    main = rt.compile(export.export(jax.jit(lambda x: x.T @ x))(jax.ShapeDtypeStruct((depth, 3), "f4"))).main  # fmt: skip
    for count in 10, 1 << 20:
        agree(main(np.full((count, 3), 0.1, "f4")), np.full((3, 3), count / 100, "f4"))


def test_only_one_element_is_reshaped_to_a_scalar():
    main = rt.compile("""func.func @main(%x: tensor<?xf32>) -> tensor<f32> {
        %y = stablehlo.reshape %x : (tensor<?xf32>) -> tensor<f32>
        return %y : tensor<f32> }""").main
    assert main(np.float32([7])) == 7
    for size in 0, 2:
        with pytest.raises(rt.KernelError, match=f":2:14: .* has size {size}, not 1"):
            main(np.ones(size, "f4"))
