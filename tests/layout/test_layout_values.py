"""Layouts as values: interning, equality, and the conversions to protos, strides and JAX."""

import copy
import gc
import pickle
import random
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from layout_model import Model, random_layout, random_sizes

import rt_types as rt
from rt_types import Layout, Shape, Tile
from rt_types.elements import ELEMENTS, element_for_dtype, find_xla_element

FULL = "{1,0:T(8,128)(2,1)L(8)E(32)S(1)SC(0:1,2)(1:3)M(16)}"


def test_equal_values_are_one_object():
    layout = Layout(np.array([1, 0]), [[np.int8(8), 128], Tile(["*", 1])], memory_space=np.uint8(1))
    assert layout is Layout.parse("{1, 0 : T(8,128)(*,1) L(1) S(1)}")
    assert type(layout.memory_space) is type(layout.minor_to_major[0]) is int
    for value in layout, layout.tiles[1], Layout.parse(FULL), Layout.parse("sparse{0}"), Layout(()):
        assert (
            value is copy.copy(value) is copy.deepcopy(value) is pickle.loads(pickle.dumps(value))
        )


def test_unused_values_are_not_kept():
    layout = Layout([0], [[12345]])
    references = weakref.ref(layout), weakref.ref(layout.tiles[0])
    del layout
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_threads_get_the_same_objects():
    def make(_):
        return [Layout([0], [[size]]) for size in range(1000, 1400)]

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(make, range(4))
    assert all(a is b for other in others for a, b in zip(first, other, strict=True))


def test_a_pickle_of_a_later_format_is_refused():
    restore, (version, *fields) = Layout.row_major(2).__reduce__()
    with pytest.raises(rt.ParseError, match="upgrade"):
        restore(version + 1, *fields)


def test_values_cannot_change():
    layout = Layout.parse(FULL)
    for value, name in (
        (layout, "tiles"),
        (layout.tiles[0], "dimensions"),
        (Shape("f32", []), "layout"),
    ):
        with pytest.raises(AttributeError):
            setattr(value, name, ())
        with pytest.raises(AttributeError):
            delattr(value, name)
    assert str(layout.replace(tiles=(), split_configs=[])) == "{1,0:L(8)E(32)S(1)M(16)}"
    assert str(layout) == FULL


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Layout([True, False]), "must be an integer"),
        (lambda: Layout([np.True_]), "must be an integer"),
        (lambda: Layout([0.0]), "must be an integer"),
        (lambda: Layout("10"), "must be a sequence"),
        (lambda: Layout({0, 1}), "must be a sequence"),
        (lambda: Layout(2), "must be a sequence"),
        (lambda: Layout([0, 2]), "lacks 1"),
        (lambda: Layout([1, 0], (8, 128)), r"write one tile as"),
        (lambda: Layout([0], [[1]] * 17), "at most 16"),
        (lambda: Layout([0], memory_space=2**63), "64-bit"),
        (lambda: Layout([0], memory_space=10**5000), "64-bit"),
        (lambda: Layout([0], split_configs=[(0,)]), "dimension, indices"),
        (lambda: Layout([0], max_sparse_elements=3), "sparse layout has only"),
        (lambda: Layout.row_major(2**40), "at most 1024"),
        (lambda: Layout.row_major(1).replace(tile=()), "no field 'tile'"),
        (lambda: Layout.row_major(1).equals(None), "expected a Layout"),
        (lambda: Tile([2, "*"]), "cannot end"),
        (lambda: Shape(np.float32, [2]), "unknown element type"),
        (lambda: Shape("float32", [2]), "XLA calls it f32"),
        (lambda: Shape("f32", [2], "{1,0}"), "has rank 2, but the shape has rank 1"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(rt.ArgumentError, match=message):
        make()


CHANGES = {
    "ignore_tiles": {"tiles": [[2]]},
    "ignore_element_size": {"element_size_in_bits": 4},
    "ignore_memory_space": {"memory_space": 5},
    "ignore_tail_padding_alignment_in_elements": {"tail_padding_alignment_in_elements": 2},
    "ignore_split_configs": {"split_configs": []},
}


@pytest.mark.parametrize("option", CHANGES)
def test_each_option_ignores_its_own_field(option):
    layout = Layout.parse(FULL)
    other = layout.replace(**CHANGES[option])
    assert [name for name in CHANGES if layout.equals(other, **{name: True})] == [option]
    assert layout.equals(other, minor_to_major_only=True) == (option != "ignore_split_configs")


def test_what_equals_always_and_never_compares():
    assert Layout.parse("{0:M(8)}").equals("{0}") and Layout.parse("{0:M(8)}") != Layout([0])
    for a, b in ("{0,1}", "{1,0}"), ("sparse{1}", "sparse{2}"), ("sparse{0}", "{}"):
        assert not Layout.parse(a).equals(b, minor_to_major_only=True, ignore_split_configs=True)


@pytest.mark.parametrize(
    ("proto", "text"),
    [
        ("", "{}"),
        ("0a020100 2001", "{1,0}"),  # The old dense format.
        ("0801 0800", "{1,0}"),  # Numbers that are not packed.
        ("0a020100 1801 4a020001 6a020101", "{1,0}"),  # A padding value, and level types.
        ("2002 280a", "sparse{10}"),
        ("2002", "sparse{0}"),
    ],
)
def test_old_protos(proto, text):
    layout = Layout.from_proto(bytearray.fromhex(proto))
    assert str(layout) == text and Layout.from_proto(layout.to_proto()) is layout


@pytest.mark.parametrize(
    ("proto", "message"),
    [
        ("0a05", "cut short"),
        ("0a020101", "lacks 0"),
        ("2000", r"invalid\{\}"),
        ("2007", "got 7"),
        ("280a", "not sparse"),
        ("0a0100 2002", "sparse layout has only"),
        ("0a0100 120108", "padded_dimensions"),
        ("0a0100 5202100b", "physical_shape"),
        ("0a0100 580b", "the index type must be an integer type"),
        ("0a0100 3200", "at least one size"),
        ("0a0100 32021001", "TileProto has no field 2"),
        ("0a0100 f80101", "no field 31"),
        ("3a0100", "no field 7 of wire type 2"),
    ],
)
def test_bad_protos(proto, message):
    with pytest.raises(rt.ParseError, match=message):
        Layout.from_proto(bytes.fromhex(proto))


def test_damaged_protos_are_read_or_refused():
    rng, valid, refused = random.Random(0), Layout.parse(FULL).to_proto(), 0
    for _ in range(1000):
        data = bytearray(valid[: rng.randint(1, len(valid))])
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            layout = Layout.from_proto(data)
        except rt.ParseError:
            refused += 1
        else:
            assert Layout.parse(str(layout)) is layout
    assert refused > 500
    with pytest.raises(rt.ParseError, match="got str"):
        Layout.from_proto("{1,0}")


def test_a_star_is_the_least_int64():
    data = bytes.fromhex("0a0b" + "80" * 9 + "01" + "02")
    assert Tile(["*", 2]).to_proto() == data and Tile.from_proto(data) is Tile(["*", 2])


def test_strides_exist_exactly_where_the_offsets_are_linear():
    rng, found = random.Random(1), 0
    for _ in range(400):
        sizes = tuple(size or 1 for size in random_sizes(rng))
        model = random_layout(rng, len(sizes))
        offsets, strides = model.offsets(sizes), Shape("u8", sizes, str(model)).strides
        steps = (np.diff(offsets, axis=axis) for axis in range(len(sizes)))
        assert (strides is not None) == all(np.unique(step).size <= 1 for step in steps), model
        if strides is not None:
            assert np.array_equal(np.tensordot(strides, np.indices(sizes), 1), offsets)
            found += bool(model.tiles)
    assert found > 50
    assert Shape("s4", [4], "{0:E(4)}").strides is None


def test_layouts_of_numpys_arrays():
    rng = random.Random(2)
    for _ in range(400):
        room = random_sizes(rng, largest=4)
        whole = np.arange(np.prod(room, dtype=int), dtype=np.int32).reshape(room)
        array = whole[(*(slice(rng.randint(min(n, 2), n)) for n in room), ...)]
        array = array.transpose(rng.sample(range(array.ndim), array.ndim))
        if rng.random() < 0.3:
            array = array[None]
        layout = Layout.from_strides(array.shape, array.strides, itemsize=4)
        model = Model(layout.minor_to_major, [tile.dimensions for tile in layout.tiles])
        assert np.array_equal(model.offsets(array.shape), array)
        assert array.size != whole.size or not layout.tiles


@pytest.mark.parametrize(
    ("sizes", "strides", "text"),
    [
        ((3, 5), (1, 3), "{0,1}"),
        ((3, 5), (8, 1), "{1,0:T(8)}"),
        ((2, 3, 5), (20, 5, 1), "{2,1,0:T(4,5)}"),
        ((3, 1), (5, 1), "{1,0:T(5)}"),
        ((3, 1, 5), (5, 0, 1), "{2,1,0}"),
        ((0, 5), (0, 0), "{1,0}"),
        ((2, 1, 3), (3, 1, 1), "{2,1,0}"),
        ((1, 2, 3), (1, 3, 1), "{2,1,0}"),
        ((2, 1, 3), (1, 6, 2), "{0,1,2}"),
    ],
)
def test_from_strides(sizes, strides, text):
    assert str(Layout.from_strides(sizes, strides)) == text


@pytest.mark.parametrize("strides", [(5, -1), (0, 1), (10, 2), (4, 1), (1, 1), (1,), (5.0, 1)])
def test_strides_that_no_layout_has(strides):
    with pytest.raises(rt.ArgumentError):
        Layout.from_strides((3, 5), strides)


def test_jax_reads_our_layouts_and_we_read_its():
    jax = pytest.importorskip("jax")
    rng = random.Random(3)
    for _ in range(100):
        model = random_layout(rng, rng.randint(1, 4), bits=4, stars=False)
        layout = Layout(model.minor_to_major, model.tiles, element_size_in_bits=model.bits)
        theirs = layout.to_jax()
        assert Layout.from_jax(theirs) is layout
        for dtype in jax.numpy.int4, jax.numpy.uint2, np.bool_, np.float32:
            assert str(Layout.from_jax(theirs, dtype)) == theirs._to_xla_layout(dtype).to_string()
    assert Layout.parse("{1,0,2:S(1)}").to_jax().major_to_minor == (2, 0, 1)
    assert Layout.from_jax(jax.device_put(np.ones((2, 3))).format) is Layout.row_major(2)


def test_jax_conversions_that_need_no_jax(monkeypatch):
    assert (
        str(Layout.from_jax(SimpleNamespace(major_to_minor=[1, 0], tiling=None), "s4")) == "{0,1}"
    )
    for text in (
        "{0:L(4)}",
        "{1,0:T(*,2)}",
        "{0:T(d)}",
        "{0:#(u8)}",
        "{0:SC(0:1)}",
        "{0:M(8)}",
        "sparse{3}",
    ):
        with pytest.raises(rt.ArgumentError, match="cannot state"):
            Layout.parse(text).to_jax()
    with pytest.raises(rt.ArgumentError, match="expected a JAX Layout"):
        Layout.from_jax(None)
    monkeypatch.setitem(sys.modules, "jax.experimental.layout", None)
    with pytest.raises(rt.Error, match="pip install"):
        Layout.row_major(1).to_jax()


def test_elements_by_xla_name_and_by_dtype():
    for element in ELEMENTS.values():
        found = find_xla_element(element.xla_name)
        assert found.dtypes[0] == element.dtypes[0] and element_for_dtype(found.dtypes[0]) is found
    assert element_for_dtype(np.dtype(">i4")).name == "i32"
    assert element_for_dtype(np.dtype("U3")) is find_xla_element("i32") is None


def test_queries_load_no_large_package():
    code = (
        "import sys, rt_types as rt; s = rt.parse_shape('f32[3,5]{1,0:T(8)}');"
        "s.strides, s.index(3), rt.layout.linearize((1, 1), s);"
        "print(*{'numpy', 'xdsl', 'jax', 'google.protobuf'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"
