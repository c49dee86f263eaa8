"""Pairs of layouts that have no digits in common, and slots wider than their elements."""

import ctypes
import math
import random
import shutil
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner
from kernels import compiled, fresh_copier, refused
from layout_model import Model, element_bits, random_layout

import rt_types as rt
from rt_types.cli import main
from rt_types.compiler.llvm import codegen
from rt_types.runtime import transfer
from rt_types.runtime.jit import support

ELEMENTS = {
    "pred": ("i1", np.bool_),
    "s4": ("i4", ml_dtypes.int4),
    "f6e2m3fn": ("f6E2M3FN", ml_dtypes.float6_e2m3fn),
    "s8": ("i8", np.int8),
    "s16": ("i16", np.int16),
    "f32": ("f32", np.float32),
    "c64": (None, np.complex64),
}
TILINGS = [
    (("*", 8, 128),),
    (("*", "*", 16), (2, 1)),
    (("*", 100), (3, 7)),
    ((8, 128), (3, 1)),
    ((8, 16), ("*", 5), (2, 1)),
    ((7, 50),),
    ((5,), (2,)),
    (),
]


def random_array(rng, sizes, dtype):
    """Its axes lie in any order."""
    order, size_bytes = rng.sample(range(len(sizes)), len(sizes)), np.dtype(dtype).itemsize
    data = np.frombuffer(rng.randbytes(math.prod(sizes) * size_bytes), np.uint8)
    data = (data & (1 << min(element_bits(dtype), 8)) - 1).view(dtype)
    return data.reshape([sizes[axis] for axis in order]).transpose(np.argsort(order))


def random_sizes(rng, count):
    sizes = [rng.choice((1, 2, 3, 8, 13, 37)) for _ in range(rng.randint(0, 3))]
    sizes.insert(rng.randint(0, len(sizes)), max(count // math.prod(sizes), 1))
    return sizes


def random_model(rng, sizes, dtype, spare_bits=(8, 24)):
    """One that is not nearly all padding."""
    while True:
        model = random_layout(rng, len(sizes), element_bits(dtype))
        tiles = rng.choice((model.tiles, rng.choice(TILINGS)))
        wide = 8 * np.dtype(dtype).itemsize + rng.choice(spare_bits)
        model = Model(
            model.minor_to_major, tiles, model.tail, rng.choice((model.bits,) * 3 + (wide,))
        )
        if rt.parse_shape(model.shape_text("s8", sizes)).num_slots < 4 * math.prod(sizes) + 5000:
            return model


def dirty(name, sizes, model, margin=0):
    shape = rt.parse_shape(model.shape_text(name, sizes))
    memory = np.full(shape.size_bytes + 2 * margin, 255, np.uint8)
    return memory, rt.Buffer.from_storage(shape, memory[margin:])


@pytest.mark.parametrize("seed", range(14))
def test_random_pairs(seed):
    rng, name = random.Random(seed), list(ELEMENTS)[seed % len(ELEMENTS)]
    dtype = np.dtype(ELEMENTS[name][1])
    for count in 400_000 // dtype.itemsize, *(1, 30, 30, 500, 500, 3000) * 2:
        sizes = random_sizes(rng, count)
        x = source = random_array(rng, sizes, dtype)
        if dtype.itemsize > 1 and rng.random() < 0.3:
            source = np.flip(np.flip(x).byteswap().view(dtype.newbyteorder()))
        for model in (random_model(rng, sizes, dtype, (1, 4, 8, 24, 136)) for _ in range(2)):
            memory, out = dirty(name, sizes, model, margin=3)
            source = rt.relayout(source, str(model), out)
            assert memory.tobytes() == b"\xff" * 3 + model.storage(x).tobytes() + b"\xff" * 3, out
        assert np.asarray(source).tobytes() == x.tobytes(), source


@pytest.mark.parametrize(
    ("name", "sizes", "model"),
    [("s8", (29, 5, 61, 119), Model((3, 2, 1, 0), ((32, 128), (4, 1)))),
     ("s4", (61, 70, 139), Model((2, 0, 1), ((8, 128), (8, 1)), tail=3000, bits=4)),
     ("pred", (1030, 7, 9), Model((1, 2, 0), ((8, 128),), bits=16)),
     ("s8", (3, 270_004), Model((1, 0), ((4, 4),))),
     ("s4", (70_001, 15), Model((1, 0), ((2,),), bits=4)),
     ("s16", (1001, 2, 301), Model((0, 1, 2), ((3, 600),)))],
)  # fmt: skip
def test_large_arrays_that_are_mostly_edges(name, sizes, model):
    x = random_array(random.Random(0), sizes, ELEMENTS[name][1])
    memory, out = dirty(name, sizes, model)
    rt.relayout(x, str(model), out)
    assert np.array_equal(memory, model.storage(x))


def copying(sizes, element, old, new):
    source, target = (
        f"memref<{''.join(f'{n}x' for n in sizes)}{element}, {layout}>" for layout in (old, new)
    )
    return compiled(f"""func.func @f(%x: {source}, %y: {target}) {{
      memref.copy %x, %y : {source} to {target}
      return }}""")


@pytest.mark.parametrize("seed", range(24))
def test_random_pairs_in_kernels_leave_the_padding_alone(seed):
    rng, name = random.Random(seed), list(ELEMENTS)[seed % (len(ELEMENTS) - 1)]
    element, dtype = ELEMENTS[name]
    sizes = random_sizes(rng, rng.choice((40, 2000, 100_000)))
    x, (old, new) = random_array(rng, sizes, dtype), (random_model(rng, sizes, dtype) for _ in "ab")
    stated, is_strided = [rng.choice((n, "?")) for n in sizes], rng.random() < 0.4
    any_strides = f"strided<[{', '.join('?' * len(sizes))}], offset: ?>"
    f = copying(
        stated, element, any_strides if is_strided else f"#rt.layout<{old}>", f"#rt.layout<{new}>"
    )
    source = rt.Buffer.from_storage(old.shape_text(name, sizes), old.storage(x))
    memory, out = dirty(name, sizes, new)
    f(x if is_strided else source, out)
    is_padding = np.repeat(new.slots(sizes) < 0, new.bits or 8 * x.itemsize)
    expected = ~np.packbits(~is_padding, bitorder="little") | new.storage(x)
    assert np.array_equal(memory, expected), (source, out)


def test_a_tiling_map_meets_a_tile_that_does_not_divide_it():
    tiled = "affine_map<(i, j) -> (i floordiv 2, j floordiv 4, i mod 2, j mod 4)>"
    x, model = np.arange(23 * 31, dtype=np.int16).reshape(23, 31), Model((0, 1), ((3, 5),))
    out = rt.Buffer(model.shape_text("s16", x.shape))
    copying("??", "i16", tiled, f"#rt.layout<{model}>")(x, out)
    assert np.array_equal(out.storage, model.storage(x))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_built_library_with_a_narrow_index(tmp_path):
    old, new = Model((2, 1, 0), ((2, 16),)), Model((1, 2, 0), (("*", 7, 4), (2, 1)), bits=32)
    source, target = (f"memref<?x?x?xi16, #rt.layout<{model}>>" for model in (old, new))
    text, library = tmp_path / "f.mlir", tmp_path / "f.so"
    text.write_text(f"""func.func @f(%x: {source}, %y: {target}) {{
      memref.copy %x, %y : {source} to {target}
      return }}""")
    command = ["build", str(text), "-o", str(library), "--index-bits", "32"]
    assert CliRunner().invoke(main, command).exit_code == 0
    x = random_array(random.Random(0), (19, 61, 93), np.int16)
    given, out = old.storage(x), np.zeros_like(new.storage(x))
    descriptors = (
        [*[ctypes.c_void_p(storage.ctypes.data)] * 2, 0, *x.shape, 0, 0, 0]
        for storage in (given, out)
    )
    ctypes.CDLL(str(library)).f(*next(descriptors), *next(descriptors))
    assert np.array_equal(out, new.storage(x))


def test_a_slot_may_be_shorter_than_the_bytes_of_its_element():
    narrow, plain = "memref<3xi24, #rt.layout<{0:E(24)}>>", "memref<3xi24>"
    f = compiled(f"""func.func @f(%x: memref<12xi8>, %y: memref<12xi8>) {{
      %zero = arith.constant 0 : index
      %old = memref.view %x[%zero][] : memref<12xi8> to {plain}
      %new = memref.view %y[%zero][] : memref<12xi8> to {plain}
      %between = memref.alloc() : {narrow}
      memref.copy %old, %between : {plain} to {narrow}
      memref.copy %between, %new : {narrow} to {plain}
      return }}""")
    x, y = np.array([0x010203, 0xFFFEFD, 7], np.int32), np.full(3, -1, np.int32)
    f(x.view(np.int8), y.view(np.int8))
    assert y.tolist() == x.tolist()


@pytest.mark.parametrize("bits", [9, 16, 32])
def test_bits_that_mean_nothing_stay_out_of_a_wide_slot(bits):
    raw, model = np.array([0xF1, 0, 0x82], np.uint8), Model((0,), bits=bits)
    for dtype, clean in (bool, raw != 0), (ml_dtypes.uint4, (raw & 15).view(ml_dtypes.uint4)):
        assert np.array_equal(
            rt.relayout(raw.view(dtype), str(model)).storage, model.storage(clean)
        )


def test_a_slot_may_be_longer_than_a_slab():
    x, model = np.arange(1, 4, dtype=np.int16), Model((0,), bits=3_000_000)
    assert np.array_equal(rt.relayout(x, str(model)).storage, model.storage(x))


def test_new_layouts_compile_nothing():
    rng = random.Random(0)
    rt.relayout(np.zeros(3), "{0:E(128)}")
    with mock.patch.object(codegen, "object_file", side_effect=AssertionError):
        for n in range(2, 30):
            x, model = random_array(rng, (n, 9, 5), np.int16), Model((0, 2, 1), (("*", n, 3), (2,)))
            assert np.array_equal(rt.relayout(x, str(model)).storage, model.storage(x))


def test_a_lack_of_scratch_memory_is_an_error():
    nothing = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(lambda size_bytes: None)
    hook = {"malloc": ctypes.cast(nothing, ctypes.c_void_p).value}
    failing = {
        "rt.copy_plan": fresh_copier("plans", support.copier("host", 64) | hook)["rt.copy_plan"]
    }
    with (
        mock.patch.object(support, "plan_copier", lambda *_: failing),
        mock.patch.object(transfer, "_plan_entry", transfer._plan_entry.__wrapped__),
    ):
        with refused(rt.ArgumentError, "scratch memory"):
            rt.relayout(np.ones(3, np.int8), "{0:E(16)}")
        with refused(rt.KernelError, "scratch memory", "memref.copy"):
            f = copying("?", "i8", "strided<[1]>", "#rt.layout<{0:E(16)}>")
            f(np.ones(3, np.int8), rt.Buffer("s8[3]{0:E(16)}"))
