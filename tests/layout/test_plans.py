"""The forms in which the copier is told of a layout."""

import random
from functools import partial

import numpy as np
import pytest
from layout_model import random_layout

import rt_types as rt
from rt_types.layout.algebra import tiling
from rt_types.layout.algebra.padding import as_padded
from rt_types.layout.algebra.quotients import rows_of


def random_cases(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        sizes = [rng.randint(1, 9) for _ in range(rng.randint(1, 3))]
        model = random_layout(rng, len(sizes))
        yield model, rt.Layout.parse(str(model)), sizes


@pytest.mark.parametrize("seed", range(3))
def test_the_rows_give_each_position(seed):
    for model, layout, sizes in random_cases(seed, 200):
        order = layout.major_to_minor
        terms = [np.indices(sizes)[axis] for axis in order]
        for factors, divisor in rows_of(partial(tiling.position, layout, sizes), order):
            terms.append(sum(f * term for f, term in zip(factors, terms, strict=True)) // divisor)
        assert np.array_equal(terms[-1], model.offsets(sizes)), model


@pytest.mark.parametrize("seed", range(3))
def test_the_edges_hold_each_slot_of_padding_once(seed):
    found = 0
    for model, layout, sizes in random_cases(seed, 200):
        if array := as_padded(layout, sizes):
            grid = tiling.position(array.layout, array.sizes, np.indices(array.padded))
            edges = [grid[tuple(slice(*pair) for pair in ranges)].flat for ranges in array.edges()]
            padding = np.flatnonzero(model.slots(sizes)[: grid.size] < 0)
            assert sorted(slot for edge in edges for slot in edge) == padding.tolist(), model
            found += bool(edges)
    assert found > 20
