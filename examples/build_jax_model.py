"""Builds a JAX model into a library, with its weights inside and a batch of any size.

call_jax_model.cpp calls it. docs/jax.md has the commands.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import rt_types as rt

HIDDEN = np.float32([[2, -2], [2, -2]]), np.float32([-1, 3])
OUTPUT = np.float32([[-4, 4], [-4, 4]]), np.float32([4, -4])


def classify(x):
    """The probabilities that two bits are equal, and that they differ."""
    hidden = jnp.tanh(x @ HIDDEN[0] + HIDDEN[1])
    return jax.nn.softmax(hidden @ OUTPUT[0] + OUTPUT[1])


batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 2"), np.float32)
exported = jax.export.export(jax.jit(classify), platforms=["cpu"])(batch)

options = {"convention": "status", "prefix": "model_"}
rt.build(exported, "libmodel.so", **options)
Path("model.hpp").write_text(rt.bindings(exported, "c++", **options))

bits = np.float32([[0, 0], [0, 1], [1, 0], [1, 1]])
np.testing.assert_allclose(rt.load("./libmodel.so").main(bits), classify(bits), rtol=1e-5)
