"""Shapes: their text, sizes and offsets, against XLA's vectors, a NumPy model and jaxlib."""

import copy
import json
import pickle
import random
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from layout_model import Model, random_layout, random_sizes

import rt_types as rt
from rt_types import Layout, Shape, parse_shape
from rt_types.elements import XLA_ELEMENTS
from rt_types.layout import TupleShape
from rt_types.layout.xla.shapes import xla_size_bytes

VECTORS = json.loads((Path(__file__).parents[1] / "vectors/layouts.json").read_text())


def rows(*names):
    return pytest.mark.parametrize(
        "row", [row for name in names for row in VECTORS[name]], ids=lambda row: row["shape"]
    )


@rows("cases", "divergent")
def test_arrays(row):
    shape, proto = parse_shape(row["shape"]), bytes.fromhex(row["layout_proto"])
    assert (str(shape), shape.size_bytes) == (row["canonical"], row["bytes"])
    assert shape.layout.to_proto() == proto and Layout.from_proto(proto) is shape.layout
    for index, offset in row["offsets"]:
        assert (shape.offset(index), shape.index(offset)) == (offset, tuple(index))
    if "xla_array_size" in row or row["source"]["bytes"] == "jaxlib":
        assert xla_size_bytes(shape) == row.get("xla_array_size", row["bytes"])


@rows("round_trip")
def test_round_trips(row):
    shape = parse_shape(row["shape"])
    assert str(shape) == row["canonical"]
    assert len({shape, eval(repr(shape)), pickle.loads(pickle.dumps(shape)), copy.copy(shape)}) == 1


@rows("invalid")
def test_invalid_text(row):
    with pytest.raises(rt.ParseError, match=r"^1:\d+: .*\n.*\n *\^"):
        parse_shape(row["shape"])


@rows("lenient")
def test_dubious_text_is_refused_or_read_as_xla_reads_it(row):
    try:
        assert str(parse_shape(row["shape"])) == row["canonical"]
    except rt.ParseError:
        assert any(fault in row["shape"] for fault in ("(2,2}", "*)", "(-"))


@pytest.mark.parametrize("row", VECTORS["packing"])
def test_the_model_packs_as_xla_does(row):

    dtype = {1: bool, 2: ml_dtypes.uint2, 4: ml_dtypes.uint4}[row["bits"]]
    storage = Model((0,), bits=row["bits"]).storage(np.array(row["values"]).astype(dtype))
    assert storage.tobytes().hex() == row["packed"]


@pytest.mark.parametrize("matches", [False, True])
def test_random_shapes_agree_with_the_model(matches):
    rng = random.Random(0)
    for _ in range(200):
        sizes = random_sizes(rng, largest=5)
        model = random_layout(rng, len(sizes), bits=8, matches=matches)
        shape, slots = parse_shape(model.shape_text("u8", sizes)), model.slots(sizes)
        assert shape.size_bytes == model.storage(np.zeros(sizes, np.uint8)).size
        assert shape.padding_bytes * 8 == (slots < 0).sum() * shape.element_size_in_bits
        for slot in rng.sample(range(slots.size), min(slots.size, 20)):
            index = None if slots[slot] < 0 else np.unravel_index(slots[slot], sizes)
            assert shape.index(slot) == index
            assert index is None or shape.offset(index) == slot


def random_text(rng):
    if rng.random() < 0.2:
        return "(" + ",".join(random_text(rng) for _ in range(rng.choice((0, 1, 2, 7)))) + ")"
    sizes = [rng.choice(("", "", "<=")) + str(n) for n in random_sizes(rng)]
    name = rng.choice([name for name in XLA_ELEMENTS if not name.startswith(("f6", "f8e5m3"))])
    text = random_layout(rng, len(sizes), XLA_ELEMENTS[name].bits).shape_text(name, sizes)
    if ":" in text:
        text = text[:-1] + rng.choice(("", "S(1)", "S(0)M(8)", " /* c */ S(5)")) + "}"
    return rng.choice(("token[]", f"b({text})", *[text] * 8))


def test_random_text_and_protos_agree_with_jaxlib():
    xla = pytest.importorskip("jaxlib.xla_client")
    rng = random.Random(1)
    for _ in range(400):
        text = random_text(rng)
        ours, theirs = parse_shape(text), xla.Shape(text)
        assert str(ours) == repr(theirs)
        if isinstance(ours, Shape):
            proto = ours.layout.to_proto()  # It is field 5 of the ShapeProto.
            assert bytes([5 << 3 | 2, len(proto)]) + proto in theirs.to_serialized_proto()
            assert Layout.from_proto(proto) is ours.layout


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("f32[3]invalid{}", "1:7", "never set"),
        ("f32[3]sparse{-1}", "1:14", "at least 0"),
        ("(f32[3],\n  f32[2]{0:E(x)})", "2:14", "expected a number, got 'x'"),
        ("f32[\N{ARABIC-INDIC DIGIT THREE}]", "1:5", "expected a size"),
        ("f32[3]{\N{SUPERSCRIPT TWO}}", "1:8", "expected a dimension's number"),
        ("f32[3] /* open", "1:8", "never closed"),
        ("f32[\x1b[2J]", "1:5", r"got '\\x1b'"),
        ("u8[3]{0:BP(8)}", "1:9", "at least 2 bit planes"),
        ("u8[3]{0:BP(4)(4@2)}", "1:9", "hold 0 to 3, 2 to 5"),
        ("u8[3]{0:BP(4)(2)}", "1:6", "hold 6 bits, but u8 has 8"),
        ("u8[3]{0:E(8)BP(4)(4)}", "1:13", "neither E"),
        ("u8[3]{0:#(f32)*(u8)}", "1:9", "must be an integer type"),
        ("b((f32[3]))", "1:3", "expected an element type"),
        pytest.param("f32[" + "9" * 100_000 + "]", "1:5", "does not fit", id="long number"),
        pytest.param("f32[" + "9," * 5000 + "9]", "1:4", "at most 1024", id="high rank"),
        pytest.param("(" * 50_000, "1:50001", "the end of the text", id="deep"),
    ],
)
def test_errors_give_the_place(text, place, message):
    with pytest.raises(rt.ParseError, match=f"^{place}: .*{message}") as caught:
        parse_shape(text)
    assert len(str(caught.value)) < 500 and "\x1b" not in str(caught.value)


@pytest.mark.parametrize("parse", [parse_shape, Layout.parse])
@pytest.mark.parametrize("value", [b"f32[]", None, 3])
def test_only_text_is_parsed(parse, value):
    with pytest.raises(rt.ParseError, match="expected text"):
        parse(value)


def test_damaged_text_is_read_or_refused():
    rng, refused = random.Random(2), 0
    for _ in range(1500):
        text = random_text(rng)
        cut = rng.randrange(len(text))
        text = text[:cut] + rng.choice("(){}[],:*?-09TE<=/ ") + text[cut + rng.randint(0, 2) :]
        try:
            shape = parse_shape(text)
        except rt.ParseError:
            refused += 1
        else:
            assert parse_shape(str(shape)) == shape
    assert refused > 1000


def test_tuples_nest_to_any_depth():
    text = "(" * 20_000 + "f32[3]{0}, opaque[], token[]" + ")" * 20_000
    shape = parse_shape(text)
    assert (str(shape), shape.size_bytes, len(shape.leaves)) == (text, 20, 3)
    assert TupleShape(shape.members) == pickle.loads(pickle.dumps(shape))


def test_sparse_arrays_store_their_coordinates():
    shape = parse_shape("f32[100,200]sparse{10}")
    assert (str(shape), shape.size_bytes) == ("f32[100,200]sparse{10}", 10 * (4 + 2 * 8))
    with pytest.raises(rt.ArgumentError, match="no fixed offsets"):
        shape.offset((0, 0))


@pytest.mark.parametrize(
    "name", [f"{sign}{bits}" for sign in "su" for bits in (1, 2, 4, 8, 16, 32, 64)]
)
def test_index_types_and_splits_agree_with_jaxlib(name):
    text = f"f32[5,6]{{0,1:T(2,2)L(4)#({name})*(u8)E(32)SC(0:3)(1:0,4)}}"
    ours, theirs = parse_shape(text), pytest.importorskip("jaxlib.xla_client").Shape(text)
    assert str(ours) == repr(theirs) and ours.layout.to_proto() in theirs.to_serialized_proto()
    assert Layout.from_proto(ours.layout.to_proto()) is ours.layout
    assert ours.layout.equals("{0,1:SC(0:3)(1:0,4)}", minor_to_major_only=True)
    assert not ours.layout.equals(ours.layout.replace(index_primitive_type=None))


def test_a_d_is_the_second_least_int64():
    layout, data = (
        Layout.parse("{1,0:T(d,2)}"),
        bytes.fromhex("0a020100 320d0a0b81" + "80" * 8 + "0102 800101"),
    )
    assert layout.to_proto() == data and Layout.from_proto(data) is layout
    assert pickle.loads(pickle.dumps(layout.tiles[0])) is layout.tiles[0]


@pytest.mark.parametrize(
    ("text", "size_bytes"),
    [
        ("f6e2m3fn[300,200]{1,0:T(256,128)(16,128)BP(4:(8,1))(2:(16,1))S(1)}", 512 * 256 * 6 // 8),
        ("f6e3m2fn[16,128]{1,0:T(16,128)BP(2@4:(16,1))(4@0:(8,1))}", 16 * 128 * 6 // 8),
        ("s64[5]{0:BP(32:(128))(32:(8))}", 128 * 4 + 8 * 4),
        ("s64[]{:L(4)BP(32)(32)}", 32),
    ],
)
def test_bit_planes_have_a_size_and_no_offsets(text, size_bytes):
    shape = parse_shape(text)
    assert (str(shape), shape.size_bytes, shape.strides) == (text, size_bytes, None)
    assert pickle.loads(pickle.dumps(shape)) == shape and xla_size_bytes(shape) is None
    assert shape.layout.equals(shape.layout.replace(bit_planes=()), ignore_tiles=True)
    for use in (
        lambda: shape.index(0),
        lambda: rt.Buffer(shape),
        shape.layout.to_proto,
        shape.layout.to_jax,
    ):
        with pytest.raises(rt.ArgumentError, match="bit planes"):
            use()
    with pytest.raises(rt.ParseError, match="bit planes"):
        rt.parse_type(f"memref<{'4x' * shape.rank}i64, #rt.layout<{shape.layout}>>")


def test_dynamic_sizes():
    assert parse_shape("f32[<=6,5]").size_bytes == 120
    shape = parse_shape("f32[5,?]")
    assert shape == Shape("f32", [5, None]) and shape.dynamic_dimensions == (False, True)
    with pytest.raises(rt.ArgumentError, match="dimension 1 is unbounded"):
        _ = shape.size_bytes


def test_queries_out_of_range():
    shape = parse_shape("f32[3,5]{1,0:T(2,2)}")
    for index in (3, 0), (0, -1), (0,), (0, 1.0), 2:
        with pytest.raises(rt.ArgumentError):
            shape.offset(index)
    for offset in -1, 24, "0":
        with pytest.raises(rt.ArgumentError):
            shape.index(offset)
