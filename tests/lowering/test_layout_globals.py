"""Globals that have a layout, against the NumPy model of their bytes."""

import random

import ml_dtypes
import numpy as np
import pytest
from kernels import compiled, counting, refused, same
from layout_model import Model, element_bits, random_layout, random_sizes

import rt_types as rt

ELEMENTS = {
    "i1": np.bool_,
    "i2": ml_dtypes.int2,
    "i4": ml_dtypes.int4,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "i16": np.int16,
    "bf16": ml_dtypes.bfloat16,
    "f64": np.float64,
}


def returning(type, value, kind="constant"):
    return f"""memref.global {kind} @g : {type} = {value}
    func.func @f() -> ({type}) {{
      %g = memref.get_global @g : {type}
      return %g : {type}
    }}"""


@pytest.mark.parametrize("seed", range(42))
def test_a_random_global(seed):
    rng, (name, dtype) = random.Random(seed), list(ELEMENTS.items())[seed % len(ELEMENTS)]
    sizes = random_sizes(rng, largest=4)
    model = random_layout(rng, len(sizes), element_bits(dtype))
    is_splat = rng.random() < 0.3 or 0 in sizes
    numbers = np.random.default_rng(seed).integers(-2, 2, () if is_splat else sizes).astype(dtype)
    listed = numbers.astype(float if "f" in name else bool if name == "i1" else int).tolist()
    type = f"memref<{''.join(f'{n}x' for n in sizes)}{name}, #rt.layout<{model}>>"
    found = compiled(returning(type, f"dense<{str(listed).lower()}>"))()
    expected = np.broadcast_to(numbers, sizes)
    same(np.asarray(found), expected)
    if isinstance(found, rt.Buffer):
        same(found.storage, model.storage(expected))
        assert not found.storage.flags.writeable


@pytest.mark.parametrize(
    "layout",
    [
        "affine_map<(i, j) -> (j floordiv 2, i, j mod 2)>",
        "affine_map<(i, j) -> (j, i)>",
        "affine_map<(i, j) -> (2 - i, j + 1)>",
        "strided<[1, 4], offset: 2>",
    ],
)
def test_a_global_with_a_map_or_strides(layout):
    x = counting(3, 5)
    same(np.asarray(compiled(returning(f"memref<3x5xf32, {layout}>", f"dense<{x.tolist()}>"))()), x)


def test_complex_elements():
    f = compiled(returning("memref<3xcomplex<f32>, #rt.layout<{0:T(2)}>>", "dense<(1.0, 2.0)>"))
    same(f().storage, Model((0,), ((2,),)).storage(np.full(3, 1 + 2j, np.complex64)))


def test_a_view_of_a_variable_is_writable_behind_its_padding():
    type, row = "memref<2x1xi32, #rt.layout<{1,0:T(8)}>>", "memref<1xi32, strided<[1], offset: ?>>"
    f = compiled(f"""memref.global @g : {type} = dense<[[1], [2]]>
    func.func @f() -> {row} {{
      %g = memref.get_global @g : {type}
      %v = memref.subview %g[1, 0] [1, 1] [1, 1] : {type} to {row}
      return %v : {row}
    }}""")
    f()[0] += 5
    same(f(), [7])


@pytest.mark.parametrize("value", ["dense<0>", "dense<3>", "uninitialized"])
def test_a_large_splat_is_not_written_out(value):
    found = compiled(returning("memref<8192x4096xi8, #rt.layout<{1,0:T(8,128)}>>", value, ""))()
    assert found.storage[-1] == 3 * ("3" in value)


REFUSED = {
    "dynamic": "memref<2xi8, strided<[?]>>",
    "before its storage": "memref<2xi8, strided<[-1]>>",
    "several indices": "memref<2x2xi8, affine_map<(i, j) -> (i + j)>>",
    "no inverse": "memref<4xi8, affine_map<(i) -> (i floordiv 2)>>",
    "linalg.fill": "memref<2xi8, #rt.layout<{0:T(100000000)}>>",
    "limit": "memref<2xi8, #rt.layout<{0:T(10000000000)}>>",
}


@pytest.mark.parametrize("why", REFUSED)
def test_a_global_that_cannot_be_laid_out(why):
    with refused(rt.CompileError, "<string>:1", why):
        rt.compile(f"memref.global constant @g : {REFUSED[why]} = dense<1>")
