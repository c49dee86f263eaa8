"""Each operation's law, against NumPy, at every index."""

import numpy as np
import pytest

from rt_types.layout.algebra.strided import UNKNOWN, Strided


def positions(view):
    return np.broadcast_to(view.position(list(np.indices(view.sizes))), view.sizes)


@pytest.mark.parametrize("seed", range(20))
def test_laws(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 6, rng.integers(1, 5)).tolist()
    view, model = Strided.row_major(shape), np.arange(np.prod(shape)).reshape(shape)
    np.testing.assert_array_equal(positions(view), model)

    starts, steps = (
        [int(rng.integers(n)) for n in shape],
        rng.choice([-2, -1, 1, 2], len(shape)).tolist(),
    )
    model = model[
        tuple(slice(start, None, step) for start, step in zip(starts, steps, strict=True))
    ]
    view = view.slice(starts, model.shape, steps)
    np.testing.assert_array_equal(positions(view), model)

    axes = rng.permutation(len(shape)).tolist()
    view, model = view.select(axes), model.transpose(axes)
    np.testing.assert_array_equal(positions(view), model)

    sizes = [part for n in model.shape for part in ((2, n // 2) if n % 2 == 0 else (n, 1))]
    groups = [(2 * axis, 2 * axis + 1) for axis in range(model.ndim)]
    np.testing.assert_array_equal(positions(view.expand(groups, sizes)), model.reshape(sizes))


def test_what_is_unknown_spreads_except_through_zero():
    view = Strided.row_major([2, UNKNOWN, 4])
    assert view.strides == (UNKNOWN, 4, 1)
    assert (view.position([0, 1, 2]), view.position([1, 0, 0])) == (6, UNKNOWN)
