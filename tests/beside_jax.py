"""Runs a JAX function through our compiler and through XLA, and compares the results."""

import jax
import ml_dtypes
import numpy as np
from jax import export

import rt_types as rt


def random(dtype, *shape, seed=0):
    generator, dtype = np.random.default_rng([seed, *shape]), jax.numpy.dtype(dtype)
    if dtype.kind in "biu":
        return generator.integers(0, 2 if dtype.kind == "b" else 10, shape).astype(dtype)
    real, imaginary = generator.standard_normal((2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def agree(ours, theirs, ulps=16):
    """Integers are equal. Floats are within `ulps` of themselves or the median, or with 0 have the same bits."""
    expected = jax.tree.leaves_with_path(theirs)
    for found, (path, wanted) in zip(jax.tree.leaves(ours), expected, strict=True):
        wanted, name = np.asarray(wanted), jax.tree_util.keystr(path)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), name
        if not jax.numpy.issubdtype(wanted.dtype, np.inexact):
            np.testing.assert_array_equal(found, wanted, name)
            continue
        tolerance = ulps * float(ml_dtypes.finfo(wanted.dtype).eps)
        found, wanted = (
            x.astype(complex if x.dtype.kind == "c" else float) for x in (found, wanted)
        )
        scale = (
            np.median(abs(wanted[is_plain]))
            if (is_plain := np.isfinite(wanted) & (wanted != 0)).any()
            else 0
        )
        np.testing.assert_allclose(found, wanted, tolerance, tolerance * scale, err_msg=name)
        if not ulps and wanted.dtype.kind == "f":
            np.testing.assert_array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0]), name)  # fmt: skip


def check(function, *arguments, ulps=16):
    """Indices are checked, so a rule that reads out of bounds fails too."""
    agree(rt.jit(function, checked=True)(*arguments), jax.jit(function)(*arguments), ulps)


def check_symbolic(function, shapes, *calls, ulps=16):
    """One compilation serves each list of arguments."""
    specs = export.symbolic_args_specs(tuple(calls[0]), tuple(shapes))
    main = rt.compile(export.export(jax.jit(function))(*specs), checked=True).main
    for arguments in calls:
        agree(main(*arguments), jax.jit(function)(*arguments), ulps)
