"""Each operation's law, against NumPy on random shapes."""

import json
import math
import random
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from layout_model import Model, random_layout, random_sizes

import rt_types as rt
from rt_types import layout as algebra

VECTORS = json.loads((Path(__file__).parents[1] / "vectors/layouts.json").read_text())


def cases(count=200):
    """A generator and an array of distinct numbers that is not empty."""
    rng = random.Random(count)
    for _ in range(count):
        sizes = tuple(size or 1 for size in random_sizes(rng, largest=6))
        yield rng, np.arange(math.prod(sizes)).reshape(sizes)


def regrouped(rng, sizes):
    """Other sizes with the same product."""
    factors = [f for size in sizes for f in {4: (2, 2), 6: (2, 3)}.get(size, (size,))]
    if rng.random() < 0.3:
        rng.shuffle(factors)
    result = [1] * rng.randint(1, 4)
    for factor, axis in zip(
        factors, sorted(rng.choices(range(len(result)), k=len(factors))), strict=True
    ):
        result[axis] *= factor
    return tuple(result)


def check_law(rng, operation, source, result, *arguments, dynamic=True, **options):
    """`result[i] == source[operation(i)]`: on grids, on ints, and with some sizes not known."""
    grid, point = np.indices(result.shape), tuple(map(rng.randrange, result.shape))
    assert np.all(
        source[operation(grid, source.shape, result.shape, *arguments, **options)] == result
    )
    found = operation(point, source.shape, result.shape, *arguments, **options)
    assert source[found] == result[point] and all(type(i) is int for i in found)
    unknown = {n: np.array([n]) for n in range(1 if dynamic else 2, 13) if rng.random() < 0.5}
    shapes = ([rng.choice((n, unknown.get(n, n))) for n in a.shape] for a in (source, result))
    assert np.all(source[operation(grid, *shapes, *arguments, **options)] == result)


def test_linearize_and_delinearize():
    for rng, array in cases():
        model = random_layout(rng, array.ndim)
        offsets, slots = model.offsets(array.shape), model.slots(array.shape)
        for sizes in array.shape, [np.array([size]) for size in array.shape]:
            grid = np.indices(array.shape, np.uint8)
            assert np.all(algebra.linearize(grid, sizes, str(model)) == offsets)
            assert np.all(array[algebra.delinearize(offsets, sizes, str(model))] == array)
            held = algebra.holds_element(np.arange(-2, slots.size + 2), sizes, str(model))
            assert np.array_equal(held, np.pad(slots >= 0, 2))


def test_add_offset():
    for rng, array in cases():
        start, end = (tuple(map(rng.randrange, array.shape)) for _ in range(2))
        assert algebra.add_offset(start, array.shape, np.subtract(end, start)) == end


def test_reshape():
    for rng, array in cases(600):
        check_law(
            rng, algebra.reshape_source_index, array, array.reshape(regrouped(rng, array.shape))
        )


def test_transpose():
    for rng, array in cases():
        order = rng.sample(range(array.ndim), array.ndim)
        check_law(rng, algebra.transpose_source_index, array, array.transpose(order), order)


def test_slice():
    for rng, array in cases():
        starts, steps = [*map(rng.randrange, array.shape)], rng.choices((1, 2, 3, -1), k=array.ndim)
        result = array[tuple(slice(a, None, b) for a, b in zip(starts, steps, strict=True))]
        check_law(rng, algebra.slice_source_index, array, result, starts, steps)


def test_broadcast():
    for rng, array in cases():
        rank = array.ndim + rng.randint(0, 2)
        order = rng.sample(range(rank), rank)
        widened = np.moveaxis(
            array.reshape(array.shape + (1,) * (rank - array.ndim)), range(rank), order
        )
        result = np.broadcast_to(
            widened, [n if n > 1 else rng.randint(1, 3) for n in widened.shape]
        )
        check_law(
            rng, algebra.broadcast_source_index, array, result, order[: array.ndim], dynamic=False
        )


def test_bitcast():
    for rng, array in cases():
        sizes = regrouped(rng, array.shape)
        before, after = (Model(tuple(rng.sample(range(n), n))) for n in (array.ndim, len(sizes)))
        result = before.slots(array.shape)[after.offsets(sizes)]
        layouts = {"source_layout": str(before), "result_layout": str(after)}
        check_law(rng, algebra.bitcast_source_index, array, result, **layouts)
    assert algebra.bitcast_source_index([17], "f32[3,5]{1,0:T(2,2)}", "s32[24]") == (2, 3)


@dataclass(frozen=True)
class Code:
    """A dynamic value that records what is done to it."""

    text: str

    def __str__(self):
        return self.text

    def __add__(self, other):
        return Code(f"({self}+{other})") if other else self

    def __mul__(self, other):
        return Code(f"{self}*{other}") if other else 0

    def __floordiv__(self, other):
        return Code(f"{self}/{other}")

    def __mod__(self, other):
        return Code(f"{self}%{other}")

    __radd__, __rmul__ = __add__, __mul__


@pytest.mark.parametrize(
    ("source", "result", "expected"),
    [
        ("n 12 m", "n 3 4 m", "i (j*4+k) l"),
        ("n 1 m", "n m 1", "i 0 j"),
        ("x 8", "n 4 8", "(i*4+j) k"),
        ("n 4 m", "x m", "i/4 i%4 j"),
        ("6 x 5", "2 3 n m 5", "(i*3+j) (k*m+l) p"),
    ],
)
def test_a_reshape_divides_only_within_a_run(source, result, expected):
    shapes = [[int(n) if n.isdigit() else Code(n) for n in s.split()] for s in (source, result)]
    index = map(Code, "ijklp"[: len(shapes[1])])
    assert " ".join(map(str, algebra.reshape_source_index(index, *shapes))) == expected


@pytest.mark.parametrize("row", VECTORS["bitcast"])
def test_bitcast_vectors(row):
    arguments = [row[key] for key in ("operand", "result", "permutation") if key in row]
    assert getattr(algebra, f"{row['op']}_is_bitcast")(*arguments) is row["elements_stay"]


def test_bitcasts_are_exact():
    tiled_bitcasts = 0
    for rng, array in cases(500):
        before, order = random_layout(rng, array.ndim), rng.sample(range(array.ndim), array.ndim)
        source, offsets = before.shape_text("u8", array.shape), before.offsets(array.shape)
        for moved in offsets.transpose(order), offsets.reshape(regrouped(rng, array.shape)):
            is_transpose = moved.shape == offsets.transpose(order).shape and rng.random() < 0.8
            moved = offsets.transpose(order) if is_transpose else offsets.reshape(moved.shape)
            after = random_layout(rng, moved.ndim)
            if rng.random() < 0.7:  # The order that is most likely to fit.
                fastest = np.argsort(
                    [np.diff(moved, axis=k).max(initial=0) for k in range(moved.ndim)]
                )
                after = Model(tuple(fastest), rng.choice((before.tiles, after.tiles)))
            result = after.shape_text("u8", moved.shape)
            stay = np.array_equal(after.offsets(moved.shape), moved)
            fits = after.slots(moved.shape).size <= before.slots(array.shape).size
            if is_transpose:
                assert algebra.transpose_is_bitcast(source, result, order) is (stay and fits)
            else:
                assert algebra.reshape_is_bitcast(source, result) is (stay and fits)
                assert algebra.position_is_valid_on(source, result) is stay
            tiled_bitcasts += stay and bool(after.tiles)
    assert tiled_bitcasts > 100


@pytest.mark.parametrize(
    ("source", "result", "expected"),
    [
        (
            "u8[65536,65536,4096]{2,1,0:T(8,128)(2,1)}",
            "u8[4294967296,4096]{1,0:T(8,128)(2,1)}",
            True,
        ),
        ("u8[65536,65535,4096]{2,1,0:T(8,128)}", "u8[4294901760,4096]{1,0:T(8,128)}", False),
        ("u8[65536,65535,4096]{2,1,0:T(*,8,128)}", "u8[4294901760,4096]{1,0:T(8,128)}", True),
        ("u8[1000003,1000033]", "u8[1000033,1000003]", True),
        ("u8[1099511627776,128]{1,0:T(8,128)}", "u8[140737488355328]{0:T(1024)}", True),
        ("f32[5]{0:T(4)}", "f32[5]", True),
        ("f32[5]", "f32[5]{0:T(4)}", False),
        ("f32[4]", "f32[5]", False),
        ("f32[4]", "s32[4]", False),
        ("f32[4]", "f32[4]{0:S(1)}", False),
        ("s4[4]", "s4[4]{0:E(4)}", False),
        ("f32[0,3]{0,1}", "f32[5,0]{1,0:T(2,2)}", True),
    ],
)
def test_huge_and_special_reshapes(source, result, expected):
    assert algebra.reshape_is_bitcast(source, result) is expected


def test_types_may_be_ignored_but_not_widths():
    assert algebra.reshape_is_bitcast("f32[4]", "s32[2,2]", ignore_element_type=True)
    assert not algebra.reshape_is_bitcast("f32[4]", "s8[2,2]", ignore_element_type=True)
    assert algebra.position_is_valid_on("f32[4]", "s8[2,2]")


def test_views_share_memory():
    for rng, array in cases(50):
        sizes = regrouped(rng, array.shape)
        model = Model(tuple(rng.sample(range(len(sizes)), len(sizes))))
        view = algebra.view_as(array.T, model.shape_text("s64", sizes))
        assert np.array_equal(view, model.offsets(sizes)) and np.shares_memory(view, array)
    view = algebra.view_as(SimpleNamespace(storage=bytes(range(8))), "u8[2,3]{1,0:T(4)}")
    assert view.tolist() == [[0, 1, 2], [4, 5, 6]] and not view.flags.writeable
    assert algebra.view_as(b"", "f32[0,3]").shape == (0, 3)
    assert algebra.view_as(algebra.view_as(b"\x80\x3f", "bf16[]"), "u16[1]") == [0x3F80]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("linearize", ((3, 0), (3, 5)), "expected 0 to 2, got 3"),
        ("linearize", ((0,), (3, 5)), "expected 2, got 1"),
        ("linearize", ((0.5,), (3,)), "must be an integer"),
        ("linearize", (("0",), (3,)), "must be an integer"),
        ("linearize", ((np.ones(2),), (3,)), "array of float64"),
        ("linearize", ((0,), (3,), "{1,0}"), "dense layout of rank 1"),
        ("linearize", ((0,), "f32[?]"), "unbounded"),
        ("linearize", ((0,), "(f32[1])"), "shape of an array"),
        ("delinearize", (15, (3, 5)), "expected 0 to 14"),
        ("delinearize", (9, "f32[3,5]{1,0:T(2,2)}"), "is padding"),
        ("delinearize", (0, (3, 0)), "no elements"),
        ("add_offset", ((1,), (3,), (-2,)), "moved index"),
        ("reshape_source_index", ((0,), (2, 3), (5,)), "keeps the number"),
        ("slice_source_index", ((2,), (4,), (3,), (0,), (2,)), "source index"),
        ("transpose_source_index", ((0, 0), (2, 3), (2, 3), (1, 0)), r"sizes \(3, 2\)"),
        ("broadcast_source_index", ((0, 0), (2,), (2, 3), (1,)), r"sizes \(3,\)"),
        ("broadcast_source_index", ((0, 0), (2, 2), (2, 2), (1, 1)), "distinct"),
        ("bitcast_source_index", ((0,), "f32[2]", "u8[8]"), "one width"),
        ("transpose_is_bitcast", ("f32[2,2]", "f32[2,2]", (0, 0)), "lacks 1"),
        ("view_as", (bytes(7), "f32[2]"), "takes 8 bytes, got 7"),
        ("view_as", (bytes(99), "f32[3,5]{1,0:T(2,2)}"), "from_storage"),
        ("view_as", (np.ones(8)[::2], "u8[2]"), "one contiguous block"),
        ("view_as", (np.array([None]), "u8[2]"), "Python objects"),
        ("view_as", ([1], "u8[1]"), "list cannot be storage"),
    ],
)
def test_refusals(name, arguments, message):
    with pytest.raises(rt.ArgumentError, match=message):
        getattr(algebra, name)(*arguments)
