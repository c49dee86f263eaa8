"""`rt.Buffer` and `rt.relayout`."""

import copy
import mmap
import pickle
import random
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from kernels import counting, refused, same
from layout_model import Model, element_bits, random_layout, random_sizes

import rt_types as rt
from rt_types.elements import XLA_ELEMENTS

ELEMENTS = [element for element in XLA_ELEMENTS.values() if element.dtypes]
TILED, SHAPE = Model((1, 0), ((2, 2),)), "f32[3,5]{1,0:T(2,2)}"


def any_bits(rng, sizes, dtype):
    """NaNs with payloads too."""
    data = np.frombuffer(rng.randbytes(np.prod(sizes, dtype=int) * dtype.itemsize), np.uint8)
    return (data & (1 << min(element_bits(dtype), 8)) - 1).view(dtype).reshape(sizes)


def awkward(rng, array):
    """The same elements, misaligned, at odd or negative strides, and maybe in the other order."""
    strides, step = [0] * array.ndim, array.itemsize
    for axis in rng.sample(range(array.ndim), array.ndim):
        strides[axis] = step = step + rng.choice((0, 0, 1, array.itemsize))
        step *= max(array.shape[axis], 1)
    is_swapped = array.dtype.isbuiltin == 1 and rng.random() < 0.4
    dtype = array.dtype.newbyteorder(">") if is_swapped else array.dtype
    view = np.ndarray(array.shape, dtype, bytearray(step + 3), rng.randrange(4), strides)
    view = view[(*(slice(None, None, rng.choice((1, -1))) for _ in strides), ...)]
    view[...] = array
    return view


@pytest.mark.parametrize("element", ELEMENTS, ids=[element.xla_name for element in ELEMENTS])
def test_random_layouts_agree_with_the_model(element):
    rng, dtype = random.Random(element.xla_name), element.dtypes[0]
    for _ in range(3):
        sizes = random_sizes(rng)
        x = any_bits(rng, sizes, dtype)
        first, second = (
            random_layout(rng, len(sizes), element.bits, matches=d) for d in (False, True)
        )
        buffer = rt.relayout(awkward(rng, x), str(first))
        same(buffer.storage, first.storage(x))
        assert (buffer.shape, buffer.dtype, str(buffer.layout)) == (sizes, dtype, str(first))
        dirty = np.full(len(second.storage(x)) + 2, 255, np.uint8)
        out = rt.Buffer.from_storage(second.shape_text(element.xla_name, sizes), dirty[1:])
        assert rt.relayout(buffer, str(second), out=out) is out
        same(dirty, np.array([255, *second.storage(x), 255], np.uint8))
        assert np.asarray(out).tobytes() == x.tobytes()


@pytest.mark.parametrize(("name", "bits"), [("int8", 12), ("complex64", 67), ("bool", 9)])
def test_a_slot_may_have_any_width_that_holds_the_element(name, bits):
    x, model = any_bits(random.Random(0), (3, 5), np.dtype(name)), Model((0, 1), bits=bits)
    buffer = rt.relayout(x, str(model))
    same(buffer.storage, model.storage(x))
    assert np.asarray(buffer).tobytes() == x.tobytes()


def test_bits_that_mean_nothing_stay_out_of_the_neighbours():
    raw = np.array([0xF1, 0, 0x82], np.uint8)
    assert rt.relayout(raw.view(ml_dtypes.int4), "{0:E(4)}").storage.tolist() == [0x01, 0x02]
    assert rt.relayout(raw.view(bool), "{0:E(1)}").storage.tolist() == [0b101]


def test_there_is_no_temporary():
    x, layout = counting(600, 1000).astype(">f4").T, "{1,0:T(8,128)}"
    other = rt.Buffer("f32[1000,600]{0,1:T(3,5)}")
    out = rt.relayout(x, layout)
    rt.relayout(rt.relayout(x[:30, :400], layout), other.layout)  # The copier is compiled.
    tracemalloc.start()
    rt.relayout(rt.relayout(x, layout, out=out), other.layout, out=other)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < x.nbytes / 20
    same(np.asarray(other), x)
    assert out.storage.ctypes.data % 64 == 0


def test_an_array_serves_as_out():
    out, buffer = np.zeros((3, 5), np.float32, order="F"), rt.relayout(counting(3, 5), SHAPE)
    assert rt.relayout(buffer, "{0,1}", out=out) is out
    same(out, counting(3, 5))


def test_a_wrong_out_is_left_as_it_was():
    memory = np.full(200, 7, np.uint8)
    x = memory[92:152].view(np.float32).reshape(3, 5)
    for out, layout, words in (
        (rt.Buffer.from_storage(SHAPE, memory), SHAPE, "overlaps"),
        (rt.Buffer.from_storage(SHAPE, bytes(96)), SHAPE, "read-only"),
        (rt.Buffer.from_storage("f32[3,5]{0,1:T(2,2)}", memory), SHAPE, "does not fit"),
        (rt.Buffer.from_storage("s32[3,5]{1,0:T(2,2)}", memory), SHAPE, "does not fit"),
        (rt.Buffer.from_storage("f32[3,4]{1,0:T(2,2)}", memory), SHAPE, "does not fit"),
        (rt.Buffer.from_storage("f32[3,5]{1,0}", memory), "{1,0:L(16)}", "does not fit"),
        (memory[:60].view(np.float32).reshape(3, 5), "{0,1}", "does not fit"),
        (memory[:60].view(np.float32).reshape(3, 5), SHAPE, "does not fit"),
        (x, "{1,0}", "overlaps"),
        (bytearray(96), SHAPE, "from_storage"),
    ):
        with refused(rt.ArgumentError, words):
            rt.relayout(x, layout, out=out)
    assert (memory == 7).all()


@pytest.mark.parametrize(
    ("array", "layout", "options", "words"),
    [(counting(3), "{1,0}", {}, "rank 2"), (counting(3), "sparse{3}", {}, "sparse"), (counting(3), "{0:E(16)}", {}, "never cast"),
     (counting(3), "f32[4]{0}", {}, "(3,)"), (counting(3), "s32[3]{0}", {}, "float32"), (counting(3), None, {}, "Layout"),
     (np.array(["a"]), "{0}", {}, "no element type"), (np.ma.array([1]), "{0}", {}, "mask"), ([[1], []], "{0}", {}, "array"),
     (counting(3), "{0:T(1000000000000000)}", {}, "no memory"), (counting(3), "{0}", {"threads": 0}, "threads"), (counting(3), "{0}", {"threads": 1.0}, "threads")],
)  # fmt: skip
def test_refusals(array, layout, options, words):
    with refused(rt.ArgumentError, words):
        rt.relayout(array, layout, **options)


def test_storage_is_viewed_with_its_write_flag():
    data = TILED.storage(counting(3, 5))
    mapped = mmap.mmap(-1, 100)
    mapped[:96] = data.tobytes()
    for storage in bytearray(data), mapped, data.view(ml_dtypes.bfloat16).reshape(6, 8).T:
        buffer = rt.Buffer.from_storage(SHAPE, storage)
        same(np.asarray(buffer), counting(3, 5))
        assert buffer.storage.flags.writeable and buffer.storage.shape == (96,)
    assert np.shares_memory(buffer.storage, data)
    assert (
        repr(rt.Buffer.from_storage(SHAPE, bytes(96)))
        == f"<rt_types.Buffer {SHAPE}, 96 bytes, read-only>"
    )


@pytest.mark.parametrize(
    ("shape", "data", "words"),
    [(SHAPE, bytes(95), "96 bytes"), (SHAPE, np.zeros(200)[::2], "contiguous"), (SHAPE, memoryview(bytes(200))[::2], "contiguous"),
     (SHAPE, "text", "str"), (SHAPE, np.empty(96, object), "objects"), ("f32[?]", b"", "unbounded"), ("(f32[1])", b"", "array"),
     (f"f32[0,{2**62},{2**62}]", b"", "NumPy")],
)  # fmt: skip
def test_storage_that_cannot_serve(shape, data, words):
    with refused(rt.ArgumentError, words):
        rt.Buffer.from_storage(shape, data)


def test_a_type_that_an_older_ml_dtypes_lacks_has_a_size_and_no_buffer(monkeypatch):
    monkeypatch.delattr("ml_dtypes.int1", raising=False)
    assert rt.parse_shape("s1[77]{0:E(1)}").size_bytes == 10
    with refused(rt.ArgumentError, "upgrade ml_dtypes"):
        rt.Buffer("s1[77]{0:E(1)}")


def test_a_buffer_cannot_lose_its_storage():
    data = bytearray(TILED.storage(counting(3, 5)))
    buffer = rt.Buffer.from_storage(SHAPE, data)
    for name in "shape", "dtype", "layout", "storage", "_view":
        with refused(AttributeError, name):
            setattr(buffer, name, None)
        with refused(AttributeError, name):
            delattr(buffer, name)
    with pytest.raises(BufferError):
        data.clear()
    with pytest.raises(ValueError, match="resize"):
        buffer.storage.resize(1, refcheck=False)
    same(np.asarray(buffer), counting(3, 5))


def test_the_rules_of_copy():
    tiled, plain = (rt.relayout(counting(3, 5), layout) for layout in (SHAPE, "{0,1}"))
    assert np.shares_memory(plain.__array__(copy=False), plain.storage)
    assert not np.shares_memory(np.array(plain), plain.storage)
    same(np.asarray(tiled, np.int8), counting(3, 5).astype(np.int8))
    for buffer, dtype in (tiled, None), (plain, np.int8):
        with refused(ValueError, "copy"):
            buffer.__array__(dtype, copy=False)
    for twin in copy.copy(tiled), pickle.loads(pickle.dumps(tiled)):
        same(twin.storage, tiled.storage)
        assert twin.layout is tiled.layout and not np.shares_memory(twin.storage, tiled.storage)
