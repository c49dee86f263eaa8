"""Causes of padding and best orders, against a search of every order."""

import random
from itertools import permutations
from math import prod

import pytest

from rt_types.layout.algebra.tiling import slot_count
from rt_types.layout.xla.values import Layout, Tile
from rt_types.layout.xla.waste import best_order, padding_causes, roundings


def random_case(seed):
    rng = random.Random(seed)
    sizes = [rng.choice([1, 2, 3, 5, 7, 8, 9, 12, 17]) for _ in range(rng.randint(0, 5))]
    tiles = [
        Tile([*rng.choices(["*", 1, 2, 3, 4], k=rng.randint(0, 3)), rng.choice([1, 2, 4, 8])])
        for _ in range(rng.randint(1, 3))
    ]
    return Layout(rng.sample(range(len(sizes)), len(sizes)), tiles), sizes


def test_the_best_order_is_the_best_of_all():
    for seed in range(400):
        layout, sizes = random_case(seed)
        orders = permutations(range(len(sizes)))
        least = min(slot_count(layout.replace(minor_to_major=order), sizes) for order in orders)
        best, is_proven = best_order(layout, sizes)
        assert (slot_count(best, sizes), is_proven) == (least, True), (layout, sizes)
        assert (best == layout) == (slot_count(layout, sizes) == least)


def test_the_roundings_account_for_every_slot():
    for seed in range(400):
        layout, sizes = random_case(seed)
        found = roundings(layout, sizes)
        assert prod(each.padded_size for each in found) == slot_count(layout, sizes)
        assert sorted(d for each in found for d in each.dimensions) == list(range(len(sizes)))


@pytest.mark.parametrize(
    ("layout", "sizes", "expected"),
    [
        ("{2,1,0:T(8,128)}", (64, 7, 4), [((2,), 4, 128), ((1,), 7, 8)]),
        ("{1,0:T(*,8)}", (3, 5), [((0, 1), 15, 16)]),
        ("{0:T(8,128)}", (300,), [((), 1, 8), ((0,), 300, 384)]),
        ("{1,0:T(3,4)(2,1)}", (3, 4), [((0,), 3, 4)]),
        ("{1,0:T(8,128)}", (0, 3), []),
    ],
)
def test_the_worst_cause_comes_first(layout, sizes, expected):
    assert padding_causes(Layout.parse(layout), sizes) == expected


def test_a_high_rank_needs_no_search_of_its_orders():
    sizes = [256, 24, *range(2, 14), *[1] * 40]
    best, is_proven = best_order(Layout.row_major(54).replace(tiles=[Tile([8, 128])]), sizes)
    assert is_proven
    assert slot_count(best, sizes) == prod(sizes)


def test_a_search_that_is_cut_short_says_so():
    sizes = range(2, 16)
    layout = Layout.row_major(14).replace(tiles=[Tile(range(9, 1, -1))])
    best, is_proven = best_order(layout, sizes)
    assert not is_proven
    assert slot_count(best, sizes) < slot_count(layout, sizes)
