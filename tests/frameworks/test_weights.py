"""Large constants in StableHLO, in each form of a source."""

import io
import pickle

import jax
import ml_dtypes
import numpy as np
import pytest
from jaxlib.mlir import ir
from weights import blobs, dense, integers

import rt_types as rt
from rt_types.dialects.syntax.text import read_text
from rt_types.lowering.frontend.stablehlo import reading
from rt_types.lowering.frontend.stablehlo.context import new_context
from rt_types.runtime.compilation import PICKLED
from rt_types.runtime.module import _lowered_anew

W, X = integers(192, 192), integers(40, 192)
T = "tensor<192x192xf32>"
DTYPES = ["f4", "u2", "c8", bool, ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.float8_e4m3fn]


def bytecode(text):
    stream = io.BytesIO()
    ir.Module.parse(text, new_context()).operation.write_bytecode(stream)
    return stream.getvalue()


FORMS = {
    "lowered": lambda f, *x: f.lower(*x),
    "text": lambda f, *x: f.lower(*x).as_text(),
    "generic": lambda f, *x: (
        f.lower(*x).compiler_ir().operation.get_asm(print_generic_op_form=True)
    ),
    "bytecode": lambda f, *x: bytecode(f.lower(*x).as_text()),
    "exported": lambda f, *x: jax.export.export(f)(*x),
    "portable": lambda f, *x: jax.export.export(f)(*x).mlir_module_serialized,
}


def giving(value, type=T):
    return f"""func.func @main() -> {type} {{
      %w = stablehlo.constant {value} : {type}
      %r = stablehlo.reverse %w, dims = [0] : {type}
      return %r : {type} }}"""


@pytest.mark.parametrize("form", FORMS)
def test_every_type_and_size(form):
    arrays = [integers(n, 5, dtype="i1").astype(dtype) for dtype in DTYPES for n in (7, 70, 1700)]
    module = rt.compile(FORMS[form](jax.jit(lambda: arrays)))
    for found, array in zip(module.main(), arrays, strict=True):
        assert found.dtype == array.dtype and np.array_equal(found, array)


@pytest.mark.parametrize("form", FORMS)
def test_only_the_source_holds_the_weights(form, tmp_path):
    v = integers(192, 192)
    text, expected = read_text(FORMS[form](jax.jit(lambda x: x @ W @ v), X)), X @ W @ v
    assert len(str(reading.read(text))) < 4096
    main = rt.compile(text).main
    data = pickle.dumps(main)
    PICKLED.clear()
    assert len(data) < 2.1 * W.nbytes
    assert np.array_equal(main(X), expected) and np.array_equal(pickle.loads(data)(X), expected)
    if form == "portable":
        rt.build(text, tmp_path / "model.so")
        assert np.array_equal(rt.load(tmp_path / "model.so").main(X), expected)


def test_jit_packs_what_it_closes_over():
    f = rt.jit(lambda x: x @ jax.numpy.transpose(W))
    assert np.array_equal(f(X), X @ W.T)
    (constant,) = _lowered_anew(rt.compile(jax.jit(f).lower(X))._rt_compilation)[1].constants
    assert "T(192,64)" in constant.value.text.content


@pytest.mark.parametrize(
    ("form", "size"), [(str, 2), (str, 10), (str, 192), (bytecode, 2), (bytecode, 192)]
)
def test_resources(form, size):
    w, name = integers(size, size), '"a weight"'
    source = form(
        giving(f"dense_resource<{name}>", f"tensor<{size}x{size}xf32>") + blobs(**{name: w})
    )
    assert np.array_equal(rt.compile(source).main(), w[::-1])
    bound = w.copy()
    main = rt.compile(source, resources={"a weight": bound}).main
    bound += 1
    assert np.array_equal(main(), w[::-1] + 1)


def test_bytecode_whose_resource_is_aligned_to_a_kibibyte():
    w = integers(2, 2)
    text = giving("dense_resource<w>", "tensor<2x2xf32>") + blobs(w=w).replace("0x40000000", "0x00040000")  # fmt: skip
    assert np.array_equal(rt.compile(bytecode(text)).main(), w[::-1])


def test_a_blob_in_a_comment_is_no_resource():
    source = giving("dense_resource<w>") + blobs(w=W) + "\n// " + blobs(w=-W).strip()
    assert np.array_equal(rt.compile(source).main(), W[::-1])


def test_a_resource_without_a_blob(tmp_path):
    source = giving("dense_resource<w>")
    rt.build(source, tmp_path / "w.so", resources={"w": W})
    assert np.array_equal(rt.load(tmp_path / "w.so").main(), W[::-1])
    with pytest.raises(rt.CompileError, match=r":2:12: .*no blob for dense_resource<w>\nnote: "):
        rt.compile(source)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (dense(W[1:]), "take 147456 bytes, not 146688"),
        ("dense_resource<rt.blob.7.0.9>", "reserved"),
    ],
    ids=["short", "reserved"],
)
def test_mistakes(value, message):
    with pytest.raises(rt.Error, match=rf":2:12: .*{message}\nnote: "):
        rt.compile(giving(value))
