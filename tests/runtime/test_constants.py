"""Large constants in the JIT: read in place, or else folded and packed once."""

import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from dask.base import tokenize
from weights import blobs, dense, holding, integers, layers
from xdsl.parser import Parser

import rt_types as rt
from rt_types.compiler import cache
from rt_types.dialects.registry import new_context
from rt_types.runtime.compilation import PICKLED

W = integers(160, 128)
T = "tensor<160x128xf32>"


def restored(value):
    data = pickle.dumps(value)
    PICKLED.clear()
    return pickle.loads(data)


@pytest.mark.parametrize("holder", ["arith", "memref", "ml_program", "llvm"])
@pytest.mark.parametrize("is_resource", [False, True])
def test_each_holder(holder, is_resource):
    value = "dense_resource<w>" if is_resource else dense(W)
    module = rt.compile(holding(holder, value, W) + blobs(w=W) * is_resource)
    assert np.array_equal(module.f(), W)
    assert len(module.llvm_ir()) < W.nbytes


def test_files_modules_and_pickles(tmp_path):
    source = holding("arith", "dense_resource<in_xdsl>", W) + blobs(in_xdsl=W)
    (tmp_path / "w.mlir").write_text(source)
    for given in tmp_path / "w.mlir", Parser(new_context(), source).parse_module():
        f = rt.compile(given).f
        assert len(pickle.dumps(f)) < 1.1 * W.nbytes
        assert np.array_equal(f(), W) and np.array_equal(restored(f)(), W)
    tokens = {tokenize(rt.compile(holding("arith", dense(w), W)).f) for w in (W, W, -W)}
    assert len(tokens) == 2


def test_each_compilation_has_its_own_copy_of_a_variable():
    source = holding("memref", dense(W), W).replace("constant @g", "@g")
    source = source.replace(dense(W), dense(W) + " {alignment = 4096}")
    f = rt.compile(source).f
    f()[...] = 0
    assert not f().any() and f().ctypes.data % 4096 == 0
    assert np.array_equal(restored(f)(), W)


@pytest.mark.parametrize("layout", ["{0,1}", "{1,0:T(24,100)}"])
def test_a_layout_is_made_by_the_copier(layout):
    source = holding("memref", dense(W), W).replace("xf32>", f"xf32, #rt.layout<{layout}>>")
    assert np.array_equal(np.asarray(rt.compile(source).f()), W)


def test_strides_with_gaps():
    source = holding("memref", dense(W), W).replace("xf32>", "xf32, strided<[1, 170], offset: 3>>")
    assert np.array_equal(rt.compile(source).f(), W)


@pytest.mark.parametrize(("element", "dtype"), [("i1", bool), ("i4", ml_dtypes.int4)])
def test_narrow_integers_are_folded(element, dtype):
    w, type = integers(300, 300, dtype="i1").astype(dtype), f"tensor<300x300x{element}>"
    source = f"""func.func @f() -> ({type}, {type}) {{
      %w = arith.constant dense_resource<w> : {type}
      %e = tensor.empty() : {type}
      %t = linalg.transpose ins(%w : {type}) outs(%e : {type}) permutation = [1, 0]
      %x = arith.xori %w, %t : {type}
      return %w, %x : {type}, {type} }}"""
    same, folded = rt.compile(source + blobs(w=w)).f()
    assert np.array_equal(same, w)
    assert np.array_equal(folded.astype("i1"), w.astype("i1") ^ w.T.astype("i1"))


def test_a_computation_on_constants_is_not_in_the_code():
    module = rt.compile(f"""func.func @f(%x: {T}) -> ({T}, {T}) {{
      %w = arith.constant {dense(W)} : {T}
      %two = arith.constant dense<2.0> : {T}
      %a = math.absf %w : {T}
      %s = math.sqrt %a : {T}
      %d = arith.divf %s, %two : {T}
      %y = arith.addf %x, %d : {T}
      return %y, %w : {T}, {T} }}""")
    assert "sqrt" not in module.lowered_mlir()
    y, w = module.f(W)
    assert np.array_equal(y, W + np.sqrt(abs(W)) / 2) and np.array_equal(w, W)


def test_what_grows_or_may_fail_stays_in_the_code():
    w, half, ints = W.repeat(2, 0), "tensor<320x128xf16>", "tensor<320x128xi32>"
    module = rt.compile(
        f"""func.func @widen() -> tensor<320x128xf32> {{
      %w = arith.constant {dense(w.astype("f2"))} : {half}
      %y = arith.extf %w : {half} to tensor<320x128xf32>
      return %y : tensor<320x128xf32> }}
    func.func @divide() -> {ints} {{
      %w = arith.constant {dense(w.astype("i4"))} : {ints}
      %y = arith.divsi %w, %w : {ints}
      return %y : {ints} }}""",
        checked=True,
    )
    assert np.array_equal(module.widen(), w) and "extf" in module.lowered_mlir()
    with pytest.raises(rt.KernelError, match="zero"):
        module.divide()


def test_an_index_of_a_loop_is_no_constant():
    source = f"""func.func @f(%x: tensor<3xf32>) -> tensor<3xf32> {{
      %w = arith.constant {dense(W)} : {T}
      %one = arith.constant 1 : index
      %y = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}} outs(%x : tensor<3xf32>) {{
      ^bb0(%old: f32):
        %i = linalg.index 0 : index
        %n = arith.index_cast %i : index to i32
        %f = arith.sitofp %n : i32 to f32
        %s = tensor.splat %f : {T}
        %t = arith.addf %w, %s : {T}
        %v = tensor.extract %t[%one, %one] : {T}
        linalg.yield %v : f32 }} -> tensor<3xf32>
      return %y : tensor<3xf32> }}"""
    assert np.array_equal(rt.compile(source).f(W[0, :3]), W[1, 1] + np.arange(3))


@pytest.mark.parametrize(
    ("count", "rows", "size", "is_packed"),
    [
        (1, 50, 832, True),
        (2, "?", 192, True),
        (60, 32, 128, True),
        (1, 50, 200, False),
        (1, 8, 192, False),
    ],
)
def test_weights_are_packed_once(count, rows, size, is_packed):
    """Sixty layers share one function. Each weight is a permutation with signs, so sums are exact."""
    eye = np.eye(size, dtype="f4")
    weights = [np.roll(eye, n + 1, 1) * np.sign(integers(size) + 0.5) for n in range(count)]
    weights[0] = integers(size, size)
    source = layers(list(map(dense, weights)), rows, size)
    module = rt.compile(source, threads=2)
    folded = rt.runtime.module._lowered_anew(module._rt_compilation)[1].constants
    assert [f"T({size},64)" in c.value.text.content for c in folded] == [is_packed] * count
    for height in (0, 1, 5, 100, 800) if rows == "?" else (rows,):
        expected = x = integers(height, size)
        for w in weights:
            expected = expected @ w.T
        assert np.array_equal(module.f(x), expected)


def test_the_cache_holds_no_weights_and_never_mixes_them_up(tmp_path, monkeypatch):
    monkeypatch.setenv("RT_TYPES_CACHE_DIR", str(tmp_path / "cache"))
    w, script = integers(512, 512), tmp_path / "run.py"
    np.save(tmp_path / "w.npy", w)
    doubled = "%d = arith.addf %c, %c : tensor<512x512xf32>  return %d"
    for name, value in ("a", dense(w)), ("b", dense(-w)), ("bound", "dense_resource<w>"):
        (tmp_path / name).write_text(holding("arith", value, w).replace("return %c", doubled))
    script.write_text("""if True:
        import sys, numpy as np, rt_types as rt
        w, sign = np.load("w.npy"), int(sys.argv[1])
        assert (rt.compile(open("a").read()).f() == 2 * w).all()
        assert (rt.compile(open("b").read()).f() == -2 * w).all()
        assert (rt.compile(open("bound").read(), resources={"w": sign * w}).f() == 2 * sign * w).all()
        assert ("xdsl" in sys.modules) == (sign == 1)""")
    for sign in "1", "-1":
        subprocess.run([sys.executable, script, sign], cwd=tmp_path, check=True)
    assert sum(status.st_size for _, status in cache.entries()) < w.nbytes / 2
