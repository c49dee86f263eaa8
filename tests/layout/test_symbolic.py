"""A symbolic result evaluates to what numbers give, and so proves only what is true."""

import operator
import random

import numpy as np
from layout_model import random_layout, random_sizes

from rt_types import Layout
from rt_types.layout.algebra import proofs, tiling
from rt_types.layout.algebra.symbolic import Symbolic, any_index, evaluate, variable


def random_formula(rng, depth, products=True):
    """A function of three values."""
    if not depth:
        return operator.itemgetter(rng.randrange(3))
    left, right = (random_formula(rng, rng.randrange(depth), products) for _ in range(2))
    n = rng.choice((1, 2, 3, 4, 6, 8, 12))
    return rng.choice(
        [
            lambda v: left(v) + right(v),
            lambda v: left(v) * n + right(v),
            lambda v: left(v) - right(v),
            lambda v: left(v) + (n - 4),
            lambda v: n - left(v),
            lambda v: left(v) * (right(v) if products else -n),
            lambda v: left(v) // (right(v) % 5 + 1 if products else n),
            lambda v: left(v) % (right(v) % 5 + 1 if products else n),
            *[lambda v: left(v) // n, lambda v: left(v) % n] * 3,
        ]
    )


def test_random_formulas():
    rng = random.Random(0)
    for _ in range(2500):
        bounds = rng.choices((None, 1, 2, 3, 4, 8, 13), k=3)
        grids = np.meshgrid(*(np.arange(n) if n else np.arange(-9, 10) for n in bounds))
        formula = random_formula(rng, 8)
        value = formula([variable(str(k), n) for k, n in enumerate(bounds)])
        expected = formula(grids)
        assert np.all(evaluate(value, lambda v, grids=grids: grids[int(v.name)]) == expected)
        if isinstance(value, Symbolic) and value.bound is not None:
            assert 0 <= expected.min() <= expected.max() < value.bound


def test_positions_and_their_inverses():
    rng = random.Random(1)
    for _ in range(300):
        sizes = [size or 1 for size in random_sizes(rng)]
        model = random_layout(rng, len(sizes))
        layout, grid = Layout.parse(str(model)), np.indices(sizes)
        position = tiling.position(layout, sizes, any_index(sizes, ""))
        values = position, *tiling.untile(layout, sizes, position)[0]
        for value, expected in zip(values, (model.offsets(sizes), *grid), strict=True):
            assert np.all(evaluate(value, lambda v, grid=grid: grid[int(v.name)]) == expected)


def test_agreement_is_exact_without_probes(monkeypatch):
    monkeypatch.setattr(proofs, "probes", lambda sizes: ())
    rng, agreed = random.Random(2), 0
    for _ in range(1500):
        sizes = rng.choices((1, 2, 3, 9, 30), k=3)
        first, second = (random_formula(rng, 6, products=False) for _ in range(2))
        expected = np.array_equal(first(np.indices(sizes)), second(np.indices(sizes)))
        assert proofs.agree(first, second, sizes) is expected
        agreed += expected
    assert agreed > 50
