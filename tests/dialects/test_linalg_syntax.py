"""Reading and printing `linalg`, and refusing what is malformed."""

import pytest
import upstream
from kernels import refused

import rt_types as rt
from rt_types.dialects.syntax.source import read_module

VALUES = {
    "s": "f32", "d": "f64", "i": "i32", "n": "index", "z": "memref<f32>", "v": "memref<?xf32>",
    "v3": "memref<3xf32>", "v4": "memref<4xf32>", "m": "memref<?x?xf32>", "m3": "memref<?x3xf32>",
    "b": "memref<?x?x?xf32>", "vi": "memref<?xi32>", "vb": "memref<?xi1>", "u": "memref<*xf32>",
    "vc": "memref<?xcomplex<f32>>", "vz": "memref<?xcomplex<f64>>", "t": "tensor<?x?xf32>",
    "tv": "tensor<?xf32>", "tb": "tensor<?x?x?xf32>",
}  # fmt: skip


def on(inputs, outputs):
    groups = {"ins": inputs.split(), "outs": outputs.split()}
    return " ".join(
        f"{word}({', '.join(f'%{n}' for n in names)} : {', '.join(VALUES[n] for n in names)})"
        for word, names in groups.items()
        if names
    )


def maps(loops, *results):
    return f"indexing_maps = [{', '.join(f'affine_map<({loops}) -> ({r})>' for r in results)}]"


def function(body):
    arguments = ", ".join(f"%{name}: {type}" for name, type in VALUES.items())
    return f"func.func @f({arguments}) {{\n{body}\nreturn }}"


def copying(indexing, operands, body="linalg.yield %x : f32"):
    traits = f'{{{indexing}, iterator_types = ["parallel"]}}'
    return f"linalg.generic {traits} {operands} {{ ^bb0(%x: f32, %y: f32): {body} }}"


SAMPLE = f"""
#trait = {{doc = "a", library_call = "b", {maps("i", "", "i", "i")}, iterator_types = ["parallel"], k}}
""" + function(f"""
%0:2 = linalg.generic #trait {on("s", "tv tv")} attrs = {{note}} {{
^bb0(%x: f32, %y: f32, %w: f32):
  %k = linalg.index 0 : index
  linalg.yield %x, %y : f32, f32
}} -> (tensor<?xf32>, tensor<?xf32>)
linalg.matmul {maps("m, n, k", "k", "n, k", "m, n")} {{cast = #linalg.type_fn<cast_unsigned>, note}} {on("vi m", "m")}
%1 = linalg.batch_reduce_matmul {on("tb tb", "t")} -> tensor<?x?xf32>
linalg.contract {maps("m, k", "m, k", "k", "m")} {on("m v", "v")}
linalg.elementwise kind=#linalg.elementwise_kind<exp> {on("m", "m")}
linalg.elementwise kind=#linalg.elementwise_kind<sub> {maps("i, j", "j", "j, i", "i, j")} {on("v m", "m")}
%2 = linalg.map {{ arith.addf {{fastmath = #arith.fastmath<fast>}} }} {on("t t", "t")} {{note}}
linalg.map {on("", "m")} (%old: f32) {{ linalg.yield %s : f32 }}
%3 = linalg.reduce {{ arith.subf }} {on("t", "tv")} dimensions = [1] {{note}}
linalg.reduce {on("v v", "z z")} dimensions = [0] (%p: f32, %q: f32, %x: f32, %y: f32) {{
  linalg.yield %q, %x : f32, f32
}}
%4 = linalg.transpose {on("tb", "tb")} permutation = [1, 2, 0] {{note}}
linalg.broadcast {on("z", "m")} dimensions = [0, 1]
%5 = linalg.softmax dimension(1) {on("t", "t")} -> tensor<?x?xf32>
linalg.conv_1d_nwc_wcf {{strides = dense<2> : tensor<1xi64>, dilations = dense<3> : vector<1xi64>}} {on("b b", "b")}
linalg.fill_rng_2d {on("d d i", "m")}
linalg.fill {on("s", "z")}
linalg.select {on("vb v s", "v")}
linalg.copy {on("vi", "vc")}
linalg.copy {on("vc", "vz")}
%6 = linalg.pack %t padding_value(%s : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0]
  inner_tiles = [%n] into %tb : tensor<?x?xf32> -> tensor<?x?x?xf32>
%7 = linalg.unpack %tb inner_dims_pos = [0] inner_tiles = [%n] into %t : tensor<?x?x?xf32> -> tensor<?x?xf32>
""")


def test_every_form_survives():
    assert upstream.survives(SAMPLE)


def test_what_upstream_prints_with_locations_survives():
    assert upstream.survives(upstream.run("mlir-opt", "--mlir-print-debuginfo", text=SAMPLE))


MALFORMED = {
    f"linalg.add {on('v3 v4', 'v')}": ["size 3", "size 4"],
    f"linalg.conv_1d {on('v4 v3', 'v3')}": ["size 4", "at least 5"],
    f"linalg.add {on('v vi', 'v')}": ["f32 and i32"],
    f"linalg.add {on('v', 'v')}": ["2 in ins"],
    f"linalg.add {on('v m', 'v')}": ["rank 1"],
    f"linalg.add {on('v tv', 'v')}": ["mixes"],
    f"linalg.add {on('tv tv', 'tv')}": ["results"],
    f"linalg.sub {on('vb vb', 'vb')}": ["not defined for i1"],
    f"linalg.exp {on('vi', 'vi')}": ["not defined for i32"],
    f"linalg.copy {on('vc', 'v')}": ["cannot convert"],
    f"linalg.fill {on('d', 'v')}": ["f64", "f32"],
    f"linalg.fill {on('z', 'v')}": ["scalar"],
    f"linalg.fill {on('s', 's')}": ["memref or a tensor"],
    f"linalg.fill {on('s', 'u')}": ["no rank"],
    f"linalg.transpose {on('m', 'm')} permutation = [1, 1]": ["permutation"],
    f"linalg.broadcast {on('v', 'm')} dimensions = [2]": ["below 2"],
    f"linalg.reduce {{ arith.addf }} {on('m', 'v')} dimensions = [0, 1]": ["rank 0"],
    f"linalg.map {{ arith.adf }} {on('v v', 'v')}": ["arith.addf"],
    f"linalg.softmax dimension(2) {on('m', 'm')}": ["dimension 2"],
    f"linalg.contract {on('m v', 'v')}": ["indexing_maps"],
    f"linalg.matmul {maps('m, n, k', 'm + k, k', 'k, n', 'm, n')} {on('m m', 'm')}": ["reorder"],
    f"linalg.conv_1d_nwc_wcf {{strides = dense<1> : tensor<2xi64>}} {on('b b', 'b')}": ["1xi64"],
    copying(maps("i", "i"), on("v", "v")): ["2 operands", "1 indexing"],
    copying(maps("i", "i + 1", "i * 2"), on("v", "v")): ["loop d0"],
    copying(maps("i", "i - 1", "i"), on("v4", "v3")): ["index -1"],
    copying(maps("i", "i", "i"), on("vi", "v")): ["(i32, f32)"],
    copying(maps("i", "i", "i"), on("v", "v"), "linalg.yield"): ["yields ()"],
    copying(
        maps("i", "i", "i"), on("v", "v"), "%k = linalg.index 1 : index linalg.yield %x : f32"
    ): ["no loop 1"],
    "%k = linalg.index 0 : index": ["body"],
}


@pytest.mark.parametrize("op", MALFORMED, ids=range(len(MALFORMED)))
def test_a_malformed_op_is_refused_at_its_place(op):
    with refused(rt.ParseError, ":2:", *MALFORMED[op]):
        read_module(function(op))


def test_static_sizes_must_agree_beside_dynamic_ones():
    with refused(rt.ParseError, "size 3", "size 4"):
        read_module(function(f"linalg.matvec {on('m3 v4', 'v')}"))
