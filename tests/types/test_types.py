import pytest
import upstream
from kernels import in_fresh_python, refused
from xdsl.dialects import builtin

import rt_types as rt
from rt_types import types

CANONICAL = {
    "!async.token": types.AsyncTokenType,
    "!async.value<memref<?x4xf32>>": types.AsyncValueType,
    "!async.value<!async.value<i1>>": types.AsyncValueType,
    "tensor<2x?xbf16>": types.RankedTensorType,
    "tensor<f32>": types.RankedTensorType,
    "tensor<*xi1>": types.UnrankedTensorType,
    "memref<f64>": types.MemRefType,
    "memref<0x3xui8>": types.MemRefType,
    "memref<?x?xf32, strided<[?, -1], offset: ?>>": types.MemRefType,
    "memref<4xf32, #gpu.address_space<workgroup>>": types.MemRefType,
    "memref<*xcomplex<f32>>": types.UnrankedMemRefType,
    "!rt.kernel_context": types.KernelContextType,
}

MALFORMED = [
    "memref<-1xf32>", "memref<4xtensor<2xf32>>", "memref<4x4xf32, strided<[1]>>", "memref<4x>", "memref<4xf32",
    "memref<99999999999999999999xf32>", "memref<4xf32, strided<[99999999999999999999]>>", "memref<4xnone>",
    "memref<4xf32, affine_map<(i, j) -> (i)>>", "memref<*xf32, strided<[1]>>", "memref<4x!async.token>",
    "memref<4xf32, f32>", "tensor<4xmemref<2xf32>>", "tensor<*x() -> ()>", "vector<0xf32>", "vector<?xf32>",
    "vector<4xcomplex<f32>>", "complex<index>", "i99999999", "f33", "!async.value<3>", "!async.value",
    "!async.value<f32, f32>", "memref<٤xf32>", '"' + "a" * 100,
]  # fmt: skip


@pytest.mark.parametrize(("text", "kind"), CANONICAL.items())
def test_a_type_prints_as_it_parses(text, kind):
    parsed = rt.parse_type(text)
    assert (type(parsed), str(parsed)) == (kind, text)


def test_upstream_prints_them_alike():
    signature = ", ".join(text for text in CANONICAL if "!rt." not in text)
    assert f"({signature})" in upstream.run("mlir-opt", text=f"func.func private @f({signature})")


def test_types_can_be_built():
    memref = types.MemRefType(builtin.f32, [builtin.DYNAMIC_INDEX, 4])
    assert types.AsyncValueType(memref) == rt.parse_type(" !async.value< memref<?x4xf32> > ")


@pytest.mark.parametrize(
    "text", ["memref<4x4xf32, affine_map<(i, j) -> (i, j)>>", "memref<4x4xf32, 0>"]
)
def test_equal_types_are_equal(text):
    assert rt.parse_type(text) == rt.parse_type("memref<4x4xf32>")


@pytest.mark.parametrize("text", [*MALFORMED, "", "f32 x", "!async.token<f32>", "!no.such", "3"])
def test_a_malformed_type_is_refused_with_its_place(text):
    with refused(rt.ParseError, "<type>:1:"):
        rt.parse_type(text)


def test_upstream_refuses_them_too():
    assert [text for text in MALFORMED if upstream.accepts(f"func.func private @f({text})")] == []


def test_limits():
    assert rt.parse_type(f"memref<{'?x' * 64}f32>").get_num_dims() == 64
    with refused(rt.ParseError, "65", "64"):
        rt.parse_type(f"memref<{'?x' * 65}f32>")
    with refused(rt.ParseError, "nest"):
        rt.parse_type("!async.value<" * 5000 + "f32" + ">" * 5000)
    with refused(rt.ParseError, "NoneType"):
        rt.parse_type(None)


def test_a_query_never_loads_llvm():
    assert in_fresh_python("""
        import sys, rt_types as rt
        from rt_types.cli import main
        rt.function_abi("(memref<?xbf16>, !llvm.ptr) -> !async.token")
        main(["abi", "memref<f32>"], standalone_mode=False)
        print("llvmlite" in sys.modules)
    """).endswith("False")
