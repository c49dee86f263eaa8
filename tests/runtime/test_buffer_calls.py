"""Buffers as arguments and results."""

import gc
import weakref
from functools import cache
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from kernels import ANY, compiled, counting, doubling, identity, refused, same
from layout_model import Model

import rt_types as rt
from rt_types.abi import pack_memref, unpack_memref, view_memref
from rt_types.runtime.call.slow_path import DirectPath

LAYOUT, OTHER = "{1,0:T(2,2)}", "{0,1:T(4)}"
TILED = f"memref<?x?xf32, #rt.layout<{LAYOUT}>>"
COLUMNS = "memref<?x?xf32, #rt.layout<{0,1}>>"
X = counting(3, 5)

kernel = cache(compiled)


def natively(f, *arguments):
    with mock.patch.object(DirectPath, "__call__", side_effect=AssertionError("the Python path")):
        return f(*arguments)


def misaligned(array, layout):
    buffer = rt.relayout(array, layout)
    memory = np.zeros(len(buffer.storage) + 1, np.uint8)[1:]
    memory[...] = buffer.storage
    return rt.Buffer.from_storage(f"f32[3,5]{layout}", memory)


FORMS = {
    "array": np.array,
    "swapped": lambda x: x.astype(">f4", order="F"),
    "tiled": lambda x: rt.relayout(x, LAYOUT),
    "other": lambda x: rt.relayout(x, OTHER),
    "columns": lambda x: rt.relayout(x, "{0,1}"),
    "misaligned": lambda x: misaligned(x, LAYOUT),
}


@pytest.mark.parametrize("type", [TILED, COLUMNS, ANY, "memref<3x5xf32>"])
@pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
def test_anything_is_converted_and_written_back(type, form):
    source, target = form(X), form(0 * X)
    kernel(doubling(type))(source, target)
    same(np.asarray(target), 2 * X)
    same(np.asarray(source), X)


@pytest.mark.parametrize(
    ("type", "layout"),
    [(TILED, LAYOUT), (TILED, "{1,0:T(2,2)E(32)S(1)}"), (COLUMNS, "{0,1}"), (ANY, "{0,1:L(4)}"), ("memref<*xf32>", "{1,0}"),
     ("memref<3x5xf32, affine_map<(i, j) -> (i floordiv 2, j floordiv 2, i mod 2, j mod 2)>>", LAYOUT)],
)  # fmt: skip
def test_a_matching_buffer_takes_the_native_entry(type, layout):
    buffer = rt.relayout(X, layout)
    result = natively(kernel(identity(type)), buffer)
    assert isinstance(result, rt.Buffer) == ("T" in layout)
    assert np.shares_memory(getattr(result, "storage", result), buffer.storage)
    same(np.asarray(result), X)


def test_what_counts_is_where_the_elements_lie():
    f = kernel(identity("memref<?x?xf32, #rt.layout<{1,0:T(2,2)L(16)}>>"), on_mismatch="error")
    for layout in "{1,0:T(2,2)L(64)}", "{1,0:T(2,2)(1,2)L(32)}":
        same(np.asarray(f(rt.relayout(X, layout))), X)
    with refused(rt.ArgumentError, "L(16)"):
        f(rt.relayout(X, LAYOUT))


@pytest.mark.parametrize(
    ("type", "form", "words"),
    [(TILED, "array", f"rt.relayout(..., '{LAYOUT}')"), (TILED, "other", OTHER), (TILED, "columns", "strides"), (TILED, "misaligned", "aligned"),
     (ANY, "tiled", "np.asarray"), ("memref<*xf32>", "tiled", LAYOUT), (COLUMNS, "array", "stride of")],
)  # fmt: skip
def test_a_mismatch_is_refused_or_gives_a_snapshot(type, form, words):
    with refused(rt.ArgumentError, "argument 'x'", words):
        kernel(identity(type), on_mismatch="error")(FORMS[form](X))
    result = kernel(identity(type))(FORMS[form](X))
    same(np.asarray(result), X)
    assert not getattr(result, "storage", result).flags.writeable


def test_implied_strides_are_checked():
    wide = np.asfortranarray(counting(4, 5))
    same(natively(kernel(identity(COLUMNS)), wide), wide)
    assert kernel(identity(COLUMNS))(wide[:3]).strides == (4, 12)


def test_elements_and_sizes_are_checked():
    f = kernel(identity("memref<3xi4, #rt.layout<{0:E(4)}>>"))
    result = natively(f, rt.relayout(np.array([1, 15, 3], ml_dtypes.uint4), "{0:E(4)}"))
    same(np.asarray(result).astype(int), [1, -1, 3])
    for shape, words in (
        ("s4[4]{0:E(4)}", "size 3"),
        ("s2[3]{0:E(4)}", "int2"),
        ("s4[]{:E(4)}", "rank"),
    ):
        with refused(rt.ArgumentError, words):
            f(rt.Buffer(shape))
    with refused(rt.ArgumentError, "Buffer", "list"):
        f([1, 2, 3])


@pytest.mark.parametrize(("type", "layout"), [(TILED, LAYOUT), (TILED, OTHER), (COLUMNS, "{0,1}")])
def test_read_only_storage_is_never_written(type, layout):
    f, locked = kernel(doubling(type)), rt.relayout(X, layout)
    locked.storage.flags.writeable = False
    for buffer in locked, rt.Buffer.from_storage(f"f32[3,5]{layout}", locked.storage.tobytes()):
        f(buffer, out := 0 * X)
        same(out, 2 * X)
        with refused(rt.ArgumentError, "read-only"):
            f(rt.relayout(X, layout), buffer)
        result = kernel(identity(type))(buffer)
        assert not getattr(result, "storage", result).flags.writeable


def test_a_copy_may_not_hide_an_overlap():
    f, tiled, other = kernel(doubling(TILED)), rt.relayout(X, LAYOUT), rt.relayout(X, OTHER)
    f(tiled, tiled)
    for arguments in (other, other), (tiled.storage[36:].view(np.float32).reshape(3, 5), tiled):
        with refused(rt.ArgumentError, "overlap"):
            f(*arguments)
    same(np.asarray(tiled), 2 * X)


def test_a_result_keeps_its_argument_alive():
    memory = Model((1, 0), ((2, 2),)).storage(X).copy()
    alive = weakref.ref(memory)
    storage = kernel(identity(TILED))(rt.Buffer.from_storage(f"f32[3,5]{LAYOUT}", memory)).storage
    del memory
    gc.collect()
    assert alive() is not None and storage.flags.writeable
    del storage
    assert alive() is None


def test_a_fresh_result_and_an_empty_one():
    f = compiled(f"""func.func @f(%m: index, %n: index) -> ({TILED}, {TILED}) {{
      %y = memref.alloc(%m, %n) : {TILED}
      return %y, %y : {TILED}, {TILED}
    }}""")
    first, second = f(3, 5)
    rt.relayout(X, LAYOUT, out=first)
    del first
    same(np.asarray(second), X)
    assert f(0, 5)[0].storage.size == 0
    assert kernel(identity(TILED))(X[:0]).shape == (0, 5)


def test_descriptors_by_hand():
    buffer, wasm = rt.relayout(X, LAYOUT), {"target": "wasm32", "index_bits": 32}
    packed = pack_memref(buffer, TILED, address=64, **wasm)
    assert packed.slots == (64, 64, 0, 3, 5, 0, 0)
    descriptor = unpack_memref(packed.data, TILED, **wasm)
    with refused(rt.AbiError, f"from_storage('f32[3,5]{LAYOUT}'"):
        view_memref(descriptor, TILED)
    with refused(rt.ArgumentError, "stride on axis 0 is 5"):
        unpack_memref((64, 64, 0, 3, 5, 5, 1), TILED)
    with refused(rt.ArgumentError, "rt.relayout"):
        pack_memref(X, TILED)
    with refused(rt.ArgumentError, "pointers"):
        pack_memref(buffer, TILED, address=2**32 - 90, **wasm)
    with refused(rt.AbiError, "bare-ptr", "strides"):
        rt.argument_abi(TILED.replace("?", "4"), convention="bare-ptr")


@pytest.mark.parametrize(
    ("element", "dtype", "layout"),
    [("f32", np.float32, "{0:T(4)}"), ("i4", ml_dtypes.int4, "{0:E(4)}")],
)
def test_a_relayout_into_a_returned_view_spares_the_rest_of_the_array(element, dtype, layout):
    whole, part = (f"memref<{n}x{element}, #rt.layout<{layout}>>" for n in (6, 3))
    head = compiled(f"""func.func @f(%x: {whole}) -> {part} {{
      %v = memref.subview %x[0] [3] [1] : {whole} to {part}
      return %v : {part} }}""")
    buffer = rt.relayout(counting(6, dtype=dtype), layout)
    rt.relayout(np.full(3, 7, dtype), layout, out=head(buffer))
    same(np.asarray(buffer), np.array([7, 7, 7, 4, 5, 6], dtype))


def test_a_split_beyond_the_sizes_is_dropped():
    result = compiled(identity("memref<?x?xf32, #rt.layout<{1,0:T(2)SC(0:2,100)(1:5)}>>"))(X)
    same(np.asarray(result), X)
    assert str(result.layout) == "{1,0:T(2)SC(0:2)}"


def test_a_buffer_is_storage_for_another():
    flat = rt.Buffer.from_storage("f32[24]", rt.relayout(X, LAYOUT))
    same(np.asarray(flat).view(np.uint8), Model((1, 0), ((2, 2),)).storage(X))


def test_a_tiled_copy_that_is_too_large_advises_a_buffer():
    f = compiled(identity("memref<?x?xf32, #rt.layout<{1,0:T(2,2)}>>"))
    with refused(rt.ArgumentError, "no memory for a copy", "pass a Buffer"):
        f(np.broadcast_to(np.float32(1), (2**25, 2**25)))
