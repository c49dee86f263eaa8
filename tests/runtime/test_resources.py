"""`resources=`, which binds arrays to the names of `dense_resource`."""

import gc
import pickle
import weakref

import numpy as np
import pytest
import torch
from dask.base import tokenize
from weights import blobs, holding, integers, layers

import rt_types as rt
from rt_types.runtime.compilation import PICKLED

W = integers(6, 10)
SOURCE = holding("memref", "dense_resource<w>", W)


def laid_out(layout):
    return SOURCE.replace("xf32>", f"xf32, {layout}>")


@pytest.mark.parametrize("holder", ["arith", "memref", "ml_program", "llvm"])
@pytest.mark.parametrize("shape", [(1, 1), (6, 10), (0, 4)])
def test_calls_read_the_array_itself(holder, shape):
    w = integers(*shape)
    module = rt.compile(holding(holder, "dense_resource<w>", w), resources={"w": w})
    assert np.array_equal(module.f(), w)
    w += 1
    assert np.array_equal(module.f(), w) and module.llvm_ir()


@pytest.mark.parametrize("holder", ["arith", "memref"])
def test_a_result_keeps_it_alive_and_cannot_write_it(holder):
    w = W.copy()
    alive = weakref.ref(w)
    result = rt.compile(holding(holder, "dense_resource<w>", w), resources={"w": w}).f()
    assert np.shares_memory(result, w) and w.flags.writeable
    with pytest.raises(ValueError, match="WRITEABLE"):
        result.flags.writeable = True
    del w
    gc.collect()
    assert alive() is not None and np.array_equal(result, W)
    del result
    gc.collect()
    assert alive() is None


def test_it_is_never_folded_or_packed():
    w, x = integers(192, 192), integers(40, 192)
    f = rt.compile(layers(["dense_resource<w>"] * 2, 40, 192), resources={"w": w}).f
    for _ in range(2):
        assert np.array_equal(f(x), x @ w.T @ w.T)
        w[...] = integers(192, 192)


def test_an_update_or_a_variable_works_on_a_copy():
    w = W.copy()
    update = """%i = arith.constant 0 : index  %v = arith.constant 99.0 : f32
      %u = tensor.insert %v into %c[%i, %i] : tensor<6x10xf32>  return %u"""
    source = holding("arith", "dense_resource<w>", w).replace("return %c", update)
    assert rt.compile(source, resources={"w": w}).f()[0, 0] == 99
    f = rt.compile(SOURCE.replace("constant @g", "@g"), resources={"w": w}).f
    f()[...] = 7
    assert (f() == 7).all() and np.array_equal(w, W)


def test_any_array_may_be_bound_and_overrides_a_blob(tmp_path):
    np.save(tmp_path / "w.npy", W)
    for given in torch.from_numpy(W), np.load(tmp_path / "w.npy", "r"), rt.relayout(W, "{1,0}"):
        assert np.array_equal(rt.compile(SOURCE + blobs(w=-W), resources={"w": given}).f(), W)


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize(
    ("source", "layout"),
    [
        (SOURCE.replace("<w>", "<w> {alignment = 64}"), "{1,0}"),
        (laid_out("strided<[1, 6]>"), "{0,1}"),
        (laid_out("#rt.layout<{1,0:T(4,4)}>"), "{1,0:T(4,4)}"),
    ],
    ids=["aligned", "strided", "tiled"],
)
def test_pickles_carry_it(source, layout, protocol):
    f = rt.compile(source, resources={"w": rt.relayout(W, layout)}).f
    data = pickle.dumps(f, protocol)
    PICKLED.clear()
    again = pickle.loads(data)
    assert again is not f and np.array_equal(f(), W) and np.array_equal(again(), W)
    assert tokenize(f) != tokenize(rt.compile(source, resources={"w": rt.relayout(-W, layout)}).f)


def shifted(by_bytes):
    return rt.Buffer("u8[400]").storage[by_bytes:][: W.nbytes].view("f4").reshape(W.shape)


@pytest.mark.parametrize(
    ("source", "resources", "message"),
    [
        (SOURCE, {"w": W.astype("f8")}, r"resource 'w': expected elements of f32 .* got float64"),
        (SOURCE, {"w": W.T}, r"resource 'w': expected the shape \(6, 10\), got \(10, 6\)"),
        (SOURCE, {"w": np.asfortranarray(W)}, "stride of 40 bytes on axis 0, got 4"),
        (SOURCE, {"w": W.astype(">f4")}, "byte order"),
        (SOURCE, {"w": W.tolist()}, "got list"),
        (SOURCE, {"w": shifted(1)}, "aligned to 4 bytes, got one 1 past"),
        (SOURCE.replace("<w>", "<w> {alignment = 64}"), {"w": shifted(16)}, "64 bytes, .* 16 past"),
        (laid_out("#rt.layout<{1,0:T(4,4)}>"), {"w": W}, "expected a Buffer of the layout"),
        (laid_out("strided<[12, 1]>"), {"w": W}, "has gaps or an offset"),
        (SOURCE, {}, "no blob for dense_resource<w>"),
        (SOURCE, {"w": W, "x": W}, "no dense_resource named 'x'; it has 'w'"),
        (SOURCE, [W], "resources maps names to arrays"),
        (
            holding("arith", "dense_resource<w>", W).replace("tensor", "vector"),
            {"w": W},
            "must be known",
        ),
    ],
    ids=lambda value: "",
)
def test_mistakes(source, resources, message):
    with pytest.raises(rt.Error, match=message + r".*\nnote: "):
        rt.compile(source, resources=resources)
