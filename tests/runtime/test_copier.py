"""The copier on arrays that are large enough for each of its methods, between guard pages."""

import ctypes
import itertools
import math
import mmap
import random
from functools import cache
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from kernels import compiled, fresh_copier, same
from layout_model import Model, element_bits, random_layout

import rt_types as rt
from rt_types.abi.packing import stored
from rt_types.compiler.llvm import codegen
from rt_types.native.copy import blocking, jobs
from rt_types.runtime import transfer
from rt_types.runtime.jit import support

DTYPES = {
    "u8": np.uint8,
    "s16": np.int16,
    "f32": np.float32,
    "s64": np.int64,
    "c128": np.complex128,
}
NARROW = {"pred": np.bool_, "u2": ml_dtypes.uint2, "s4": ml_dtypes.int4}
TILINGS = [
    ((8, 128),),
    ((8, 128), (2, 1)),
    ((32, 128), (4, 1)),
    ((4, 4),),
    ((16,),),
    ((64, 8), (8, 1)),
]


def forbid(page_address):
    protect = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    assert not protect(("mprotect", ctypes.CDLL(None)))(page_address, 1, 0)


def guarded(size_bytes, rng):
    """Random bytes that touch a page which cannot be read or written, at one end or the other."""
    pages = -(-size_bytes // mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE), np.uint8)
    for page in 0, pages + 1:
        forbid(memory.ctypes.data + page * mmap.PAGESIZE)
    start = rng.choice((mmap.PAGESIZE, (pages + 1) * mmap.PAGESIZE - size_bytes))
    inside = memory[start : start + size_bytes]
    inside[...] = np.frombuffer(
        np.random.default_rng(rng.getrandbits(32)).bytes(size_bytes), np.uint8
    )
    return inside


def random_sizes(rng, count):
    sizes = [
        rng.choice((1, 2, 3, 4, 5, 7, 8, 16, 17, 33, 64, 100)) for _ in range(rng.randint(1, 5))
    ]
    while math.prod(sizes) > count:
        sizes[rng.randrange(len(sizes))] = rng.randint(1, 4)
    sizes.insert(rng.randint(0, len(sizes)), count // math.prod(sizes) + rng.choice((0, 0, 1, 3)))
    return sizes


def random_view(rng, sizes, dtype):
    """Its axes lie in any order, and some are reversed, stepped or broadcast."""
    order = rng.sample(range(len(sizes)), len(sizes))
    steps = [rng.choice((1,) * 9 + (-1, 2, 0)) for _ in sizes]
    stored = [(sizes[axis] - 1) * abs(steps[axis]) + 1 for axis in order]
    array = guarded(math.prod(stored) * np.dtype(dtype).itemsize, rng).view(dtype).reshape(stored)
    view = array.transpose(np.argsort(order))[tuple(slice(None, None, step or 1) for step in steps)]
    return np.broadcast_to(view, sizes)


def bits_of(array):
    return np.ascontiguousarray(array).view(np.uint8)


@pytest.mark.parametrize("seed", range(12))
def test_random_strides(seed):
    rng = random.Random(seed)
    for turn in range(12):
        dtype = np.dtype(rng.choice(list(DTYPES.values())))
        sizes = random_sizes(
            rng, (rng.randint(70_000, 200_000) if turn else 5_000_000) // dtype.itemsize
        )
        x = random_view(rng, sizes, dtype.newbyteorder() if rng.random() < 0.15 else dtype)
        order = rng.sample(range(len(sizes)), len(sizes))
        memory = guarded(x.nbytes, rng).view(dtype).reshape([sizes[axis] for axis in order])
        out = memory.transpose(np.argsort(order))
        rt.relayout(x, rt.Layout(order[::-1]), out)
        native = x if x.dtype.isnative else x.byteswap()
        assert np.array_equal(bits_of(out), bits_of(native)), (sizes, x.strides, order)


def random_model(rng, sizes, dtype):
    model = random_layout(rng, len(sizes), element_bits(dtype))
    if rng.random() < 0.3:
        return model
    bits = element_bits(dtype) if element_bits(dtype) < 8 and rng.random() < 0.8 else 0
    return Model(model.minor_to_major, rng.choice([*TILINGS, ()]), model.tail, bits)


def check_two_layouts(rng):
    name, dtype = rng.choice([*DTYPES.items(), *NARROW.items()])
    sizes = [rng.choice((rng.randint(100, 300), 128, 256)) for _ in range(2)] + [
        rng.randint(1, 3)
    ] * rng.randint(0, 1)
    x = random_view(rng, sizes, np.uint8 if name in NARROW else dtype)
    x = (x % 3 if name == "pred" else x).view(dtype)
    clean = x != 0 if name == "pred" else x
    for model in (random_model(rng, sizes, dtype) for _ in range(2)):
        shape = rt.parse_shape(model.shape_text(name, sizes))
        if shape.num_slots < 10 * shape.num_elements and (model.tiles or shape.strides is None):
            out = rt.Buffer.from_storage(shape, guarded(shape.size_bytes, rng))
            x = rt.relayout(x, shape.layout, out)
            assert np.array_equal(out.storage, model.storage(clean)), shape


@pytest.mark.parametrize("seed", range(12))
def test_random_tilings_and_packings(seed):
    rng = random.Random(seed)
    for _ in range(8):
        check_two_layouts(rng)


@pytest.mark.parametrize("bits", range(1, 8))
def test_packed_runs_of_every_length(bits):
    """Rows start anywhere in a byte, and the bits that an element does not have are set."""
    rng, model = random.Random(bits), Model((1, 0), bits=bits)
    types = ("pred", np.bool_), ("u2", ml_dtypes.uint2), ("f6e2m3fn", ml_dtypes.float6_e2m3fn)
    for (name, dtype), length in itertools.product(types, (*range(1, 42), 71, 72, 73, 1001)):
        if element_bits(dtype) <= bits:
            raw = guarded(70 * (length + 1), rng).reshape(70, -1)[:, 1:]
            raw[raw % 3 == 0] = 0
            clean = raw != 0 if name == "pred" else (raw % 2 ** element_bits(dtype)).view(dtype)
            shape = rt.parse_shape(model.shape_text(name, raw.shape))
            out = rt.Buffer.from_storage(shape, guarded(shape.size_bytes, rng))
            same(rt.relayout(raw.view(dtype), shape, out).storage, model.storage(clean))
            for layout in "{1,0}", "{0,1}":
                same(bits_of(np.asarray(rt.relayout(out, layout))), bits_of(clean))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("height", [2, 3, 4, 8])
def test_a_few_rows_are_interleaved_and_parted_again(dtype, height):
    x = np.random.default_rng(height).integers(0, 127, (7, height, 5003)).astype(dtype)
    together = rt.relayout(x, "{1,2,0}")
    same(together.storage, bits_of(x.transpose(0, 2, 1)).ravel())
    same(rt.relayout(together, "{2,1,0}").storage, bits_of(x).ravel())


@cache
def kernel(element, cpu):
    type = f"memref<*x{element}>"
    return compiled(
        f"func.func @f(%x: {type}, %y: {type}) {{ memref.copy %x, %y : {type} to {type}\n return }}",
        cpu=cpu,
    )


@pytest.mark.parametrize(
    "cpu", [cpu for cpu in ("x86-64", "x86-64-v2", "host") if cpu in codegen.host_cpus()]
)
def test_memref_copy_on_each_cpu(cpu):
    rng = random.Random(cpu)
    for turn in range(60):
        size = rng.choice((1, 2, 4, 8))
        sizes = random_sizes(
            rng, rng.choice((5, 500, 5000, 50_000)) if turn % 20 else 5_000_000 // size
        )
        x = random_view(rng, sizes, f"i{size}")
        y = np.empty([2 * sizes[-1], *sizes[-2::-1]], x.dtype).T
        y = y[::-1, ..., ::2] if turn % 3 == 0 else y[..., : sizes[-1]]
        kernel(f"i{8 * size}", cpu)(x, y)
        assert np.array_equal(x, y), (sizes, x.strides)


@pytest.mark.parametrize("tiles", ["", "T(8,128)", "T(*,100)(3,7)"])
def test_a_packed_source_meets_a_reversed_target(tiles):
    layout, rng = f"{{1,0:{tiles}E(4)}}", random.Random(0)
    old, new = (
        f"memref<?x?xi4, {text}>" for text in (f"#rt.layout<{layout}>", "strided<[?,?], offset: ?>")
    )
    f = compiled(
        f"func.func @f(%x: {old}, %y: {new}) {{ memref.copy %x, %y : {old} to {new}\n return }}"
    )
    x = (guarded(301 * 503, rng) & 15).view(ml_dtypes.int4).reshape(301, 503)
    shape = rt.parse_shape(f"s4[301,503]{layout}")
    packed = rt.relayout(x, shape, rt.Buffer.from_storage(shape, guarded(shape.size_bytes, rng)))
    for order, axes in itertools.product("CF", (0, 1, (0, 1))):
        y = np.flip(np.zeros_like(x, order=order), axes)
        f(packed, y)
        same(y, x)


@cache
def eager_copier(features):
    """One that streams the smallest target, in many small blocks and panels."""
    with (
        mock.patch.object(codegen, "features_of", lambda cpu: features),
        mock.patch.multiple(jobs, LARGE_BYTES=0, MIN_BLOCKED_BYTES=0, LONG_CHUNK_BYTES=700),
        mock.patch.multiple(
            blocking,
            TARGET_RUN_BYTES=128,
            MIN_SOURCE_RUN_BYTES=64,
            MIN_BLOCK_BYTES=512,
            USUAL_BLOCK_BYTES=512,
            PANEL_RUN_BYTES=200,
        ),
    ):
        address = fresh_copier("strided", support.pool())["rt.copy_job"]
    return transfer._entry(address, None, releases_gil=True)


@pytest.fixture(params=["host", "SSE2", "AVX-512"])
def eagerly(request):
    """LLVM splits vectors of 64 bytes on a CPU that has none."""
    host = frozenset(codegen.features_of("host"))
    features = {"host": host, "SSE2": frozenset(), "AVX-512": host | {"avx512bw"}}[request.param]
    entry = eager_copier(features)
    with mock.patch.multiple(transfer, _job_entry=lambda releases_gil: entry, _LONG_BYTES=0):
        yield random.Random(request.param)


def element_for(dtype):
    return stored.element_in(stored.shape_for(dtype, (), rt.Layout.row_major(0)))


def test_streamed_runs_with_odd_ends(eagerly):
    """The target starts anywhere in a line, and may have gaps, which must stay as they are."""
    rng = eagerly
    for _ in range(250):
        dtype = np.dtype(rng.choice(("u1", "u1", "i2", "f4", "i8", "c16")))
        sizes = [
            rng.choice((rng.randint(2, 15), rng.randint(16, 70))) for _ in range(rng.randint(0, 2))
        ]
        for _ in range(2):
            longest = 150_000 // dtype.itemsize // math.prod(sizes)
            size = rng.randint(2, rng.choice((15, 100, 900)))
            sizes.insert(rng.randint(0, len(sizes)), max(min(size, longest), 1))
        x, order = random_view(rng, sizes, dtype), rng.sample(range(len(sizes)), len(sizes))
        room = [sizes[axis] + rng.choice((0, 0, 0, 0, 1, 9)) for axis in order]
        memory = guarded(math.prod(room) * dtype.itemsize, rng).view(dtype).reshape(room)
        expected, inside = memory.copy(), tuple(slice(size) for size in sizes)
        bits, back = f"V{dtype.itemsize}", np.argsort(order)
        expected.view(bits).transpose(back)[inside] = x.view(bits)
        transfer.transfer(x, memory.transpose(back)[inside], element_for(dtype))
        assert memory.tobytes() == expected.tobytes(), (sizes, x.strides, order, room)


def test_long_chunks_meet_anywhere_in_a_line(eagerly):
    """Those at the two ends of the source touch a guard page."""
    rng = eagerly
    for chunk in (*range(60, 200, 3), 255, 256, 1000, 9001):
        sizes = [rng.randint(1, 6) for _ in range(3)]
        x = guarded(math.prod(sizes) * chunk, rng).reshape(*sizes, chunk)
        x = x[tuple(slice(None, None, rng.choice((1, 1, -1))) for _ in sizes)]
        x, room = x.transpose(*rng.sample(range(3), 3), 3), chunk + rng.choice((0, 0, 0, 5))
        memory = guarded(math.prod(sizes) * room, rng).reshape(*x.shape[:3], room)
        expected = np.concatenate([x, memory[..., chunk:]], 3)
        transfer.transfer(x, memory[..., :chunk], element_for(x.dtype))
        same(memory, expected)


def test_streamed_tilings_and_packings(eagerly):
    for _ in range(25):
        check_two_layouts(eagerly)


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_long_packed_runs_meet_inside_a_byte(eagerly, bits):
    name, dtype = {1: ("pred", np.bool_), 2: ("u2", ml_dtypes.uint2), 4: ("s4", ml_dtypes.int4)}[
        bits
    ]
    sizes, model = [3001, 45], Model((0, 1), (), 1, bits)
    x = (guarded(math.prod(sizes), eagerly) % (1 << bits)).view(dtype).reshape(sizes)
    shape = rt.parse_shape(model.shape_text(name, sizes))
    out = rt.relayout(x, shape, rt.Buffer.from_storage(shape, guarded(shape.size_bytes, eagerly)))
    assert np.array_equal(out.storage, model.storage(x))


def test_runs_that_touch_in_an_interleaved_target(eagerly):
    """Rows 3 and 4 are neighbours, though no axis leads from one to the other."""
    x = np.arange(240, dtype=np.int32).reshape(60, 2, 2).transpose(1, 2, 0)
    memory = np.zeros(481, np.int32)
    out = np.lib.stride_tricks.as_strided(memory[1:], x.shape, (960, 720, 4))
    transfer.transfer(x, out, element_for(x.dtype))
    same(out, x)
    assert memory.sum() == x.sum()


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_matrices_that_do_not_fill_a_vector(eagerly, dtype):
    for rows, columns in itertools.product(range(2, 18), repeat=2):
        x = guarded(50 * rows * columns * np.dtype(dtype).itemsize, eagerly)
        x = x.view(dtype).reshape(50, rows, columns)[:: eagerly.choice((1, -1))]
        same(rt.relayout(x, "{1,2,0}").storage, bits_of(x.transpose(0, 2, 1)).ravel())


def test_new_shapes_and_layouts_compile_nothing():
    rt.relayout(np.zeros((3, 3)), "{0,1:T(2,2)}")
    with mock.patch.object(codegen, "object_file", side_effect=AssertionError):
        for n in range(1, 40):
            x = np.arange(n * 300, dtype=f"i{1 << n % 4}").reshape(n, 300)
            same(np.asarray(rt.relayout(x, f"{{{n % 2},{1 - n % 2}:T({n},8)}}")), x)


def rows_between_guards(count, size_bytes, rng):
    """Random rows, each of which touches a page that cannot be read, all at the same end."""
    pitch = (-(-size_bytes // mmap.PAGESIZE) + 1) * mmap.PAGESIZE
    memory = guarded(count * pitch, rng).reshape(count, pitch)[:, mmap.PAGESIZE :]
    for row in memory:
        forbid(row.ctypes.data - mmap.PAGESIZE)
    return rng.choice((memory[:, :size_bytes], memory[:, -size_bytes:]))


def check_rows_between_guards(rng):
    name, dtype = rng.choice([*DTYPES.items(), *NARROW.items()])
    inner = [rng.choice((1, 2, 3, 4, 7, 16)), rng.choice((1, 2, 3, 5, 8, 15, 17, 33, 64, 130))]
    raw = rows_between_guards(
        rng.choice((2, 9, 64, 300)), math.prod(inner) * np.dtype(dtype).itemsize, rng
    )
    if name in NARROW:
        raw %= 2 ** element_bits(dtype)
    x = raw.view(dtype).reshape(len(raw), *inner)
    x = x[tuple(slice(None, None, rng.choice((1, 1, 1, -1, 2))) for _ in range(3))]
    model = random_model(rng, x.shape, dtype)
    shape = rt.parse_shape(model.shape_text(name, x.shape))
    for layout in rt.Layout(rng.sample(range(3), 3)), shape.layout:
        if rt.Shape(name, x.shape, layout).size_bytes < 10**7:
            same(bits_of(np.asarray(rt.relayout(x, layout))), bits_of(x))


def test_the_gaps_between_rows_are_never_read(eagerly):
    for _ in range(100):
        check_rows_between_guards(eagerly)
    for size_bytes in 300, 1001:
        x = rows_between_guards(20, size_bytes, eagerly)
        same(rt.relayout(x, "{1,0}").storage, x.ravel())
    for dtype, length in (np.uint8, 7), (np.int16, 5), (np.int32, 3):
        x = rows_between_guards(400, length * dtype().itemsize, eagerly).view(dtype)
        same(rt.relayout(x, "{0,1}").storage, bits_of(x.T).ravel())
        x = rows_between_guards(9, 100 * x[0].nbytes, eagerly).view(dtype).reshape(9, 100, length)
        same(rt.relayout(x, "{1,0,2}").storage, bits_of(x.transpose(2, 0, 1)).ravel())
