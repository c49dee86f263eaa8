"""What other tools print: sparse literals, globals without a value, casts, and other dialects."""

import re
import shlex
import tracemalloc

import numpy as np
import pytest
import upstream
from kernels import compiled, counting, refused, same

import rt_types as rt
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module

SPARSE = {
    "sparse<[[0, 2], [1, 0]], [7, -8]> : tensor<2x3xi32>": [[0, 0, 7], [-8, 0, 0]],
    "sparse<[[0, 1], [1, 0]], 2.5> : tensor<2x2xf16>": [[0, 2.5], [2.5, 0]],
    "sparse<1, 5> : tensor<2x2xindex>": [[0, 0], [0, 5]],
    "sparse<[2, 0, 2], [5, 6, 7]> : tensor<3xi8>": [6, 0, 5],
    "sparse<[1], [true]> : tensor<3xi1>": [False, True, False],
    "sparse<[[1], [0]], [(1.0, 2.0), (3.0, 4.0)]> : tensor<3xcomplex<f32>>": [3 + 4j, 1 + 2j, 0],
    "sparse<1, (1.0, 2.0)> : tensor<2xcomplex<f64>>": [0, 1 + 2j],
    'sparse<[[0], [2]], "0x05000600"> : tensor<3xi16>': [5, 0, 6],
    "sparse<[[1]], [0x7F800000]> : tensor<2xf32>": [0, np.inf],
    "sparse<> : tensor<2xf32>": [0, 0],
    "sparse<[], []> : tensor<2xi32>": [0, 0],
    "sparse<> : tensor<0xi32>": [],
    "sparse<[[]], [5]> : tensor<i32>": 5,
    "sparse<0, 5> : tensor<i32>": 5,
}


def constant(literal):
    type = literal.rpartition(" : ")[2]
    return f"func.func @f() -> {type} {{ %c = arith.constant {literal}  return %c : {type} }}"


def as_global(literal, layout=""):
    value, _, tensor = literal.rpartition(" : ")
    type = f"memref{tensor[6:-1]}{layout}>"
    return f"""memref.global "private" @g : {type} = {value}
    func.func @f() -> {type} {{ %g = memref.get_global @g : {type}  return %g : {type} }}"""


@pytest.mark.parametrize("literal", SPARSE)
def test_a_sparse_literal(literal):
    assert upstream.accepts(constant(literal))
    same(compiled(constant(literal))(), SPARSE[literal])
    same(compiled(as_global(literal))(), SPARSE[literal])


@pytest.mark.parametrize(
    ("element", "dtype"), [("f32", "f4"), ("index", "i8"), ("i1", "?"), ("complex<f64>", "c16")]
)
def test_a_large_sparse_literal(element, dtype):
    value = {"f32": "1.0", "complex<f64>": "(1.0, 0.0)"}.get(element, "1")
    literal = f"sparse<[[0, 3], [299, 398]], {value}> : tensor<300x400x{element}>"
    expected = np.zeros((300, 400), dtype)
    expected[0, 3] = expected[299, 398] = 1
    for text in constant(literal), as_global(literal), as_global(literal, ", strided<[1, 300]>"):
        same(compiled(print_module(read_module(text), generic=True))(), expected)
    assert upstream.survives(as_global(literal.replace("[0, 3]", "[7, 3]")))


def test_a_huge_sparse_literal_takes_no_memory_to_compile():
    compiled(constant("sparse<> : tensor<2xf32>"))
    tracemalloc.start()
    values = compiled(as_global("sparse<[99999999], [3.0]> : tensor<100000000xf32>"))()
    with refused(rt.CompileError, "<string>:1:", "limit"):
        compiled(constant("sparse<[[5, 5]], [3.0]> : tensor<1000000x1000000xf32>"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    same(values[-2:], [0, 3])
    assert peak < 50 << 20


@pytest.mark.parametrize(
    "body", ["[[2, 0]], [1]", "[[0, -1]], [1]", "[[0]], [1]", "[0, 1], 5", "[[0, 0]], [1, 2]", "[[0, 0]]"]
)  # fmt: skip
def test_a_malformed_sparse_literal(body):
    text = constant(f"sparse<{body}> : tensor<2x2xi32>")
    assert not upstream.accepts(text)
    with refused(rt.ParseError, "<string>:1:"):
        rt.compile(text)


COUNTER = """memref.global "private" @cell : memref<i32>
func.func @f(%new: i32) -> i32 {
  %cell = memref.get_global @cell : memref<i32>
  %old = memref.load %cell[] : memref<i32>
  memref.store %new, %cell[] : memref<i32>
  return %old : i32
}"""


def test_a_private_global_without_a_value_has_storage_of_its_own():
    f = compiled(COUNTER)
    assert [f(4), f(5), f(6)] == [0, 4, 5]
    with refused(rt.CompileError, "defined nowhere"):
        compiled(COUNTER.replace('"private" ', ""))


def test_a_library_may_define_a_private_global(tmp_path):
    upstream.run("gcc", "-shared", "-o", tmp_path / "a.so", "-xc", "-", text="int cell = 9;")
    assert compiled(COUNTER, shared_libs=[tmp_path / "a.so"])(1) == 9


@pytest.mark.parametrize("tag", ["i1", "i8", "i64", "index"])
def test_a_dma_tag_of_any_integer_type(tag):
    text = f"""func.func @f(%from: memref<4xf32>, %to: memref<4xf32>) {{
      %c0 = arith.constant 0 : index
      %c3 = arith.constant 3 : index
      %tag = memref.alloca() : memref<1x{tag}>
      memref.dma_start %from[%c0], %to[%c0], %c3, %tag[%c0] : memref<4xf32>, memref<4xf32>, memref<1x{tag}>
      memref.dma_wait %tag[%c0], %c3 : memref<1x{tag}>
      return
    }}"""
    for form in text, upstream.generic(text):
        compiled(form)(counting(4), copy := np.zeros(4, np.float32))
        same(copy, [1, 2, 3, 0])


def cast(before, after):
    return f"""func.func @f(%x: {before}) -> {after} {{
      %y = builtin.unrealized_conversion_cast %x : {before} to {after}
      return %y : {after}
    }}"""


@pytest.mark.parametrize(("before", "after"), [("ui8", "i8"), ("i8", "ui8"), ("si8", "ui8")])
@pytest.mark.parametrize(
    "shape", ["{}", "tensor<?x2x{}>", "tensor<*x{}>", "memref<?x2x{}>", "memref<*x{}>"]
)
def test_a_cast_of_signedness(shape, before, after):
    dtypes = [np.uint8 if type == "ui8" else np.int8 for type in (before, after)]
    x = np.uint8(200 if shape == "{}" else [[1, 200], [255, 0]]).view(dtypes[0])
    if shape != "{}":
        x.flags.writeable = False
    expected = x.view(dtypes[1]).item() if shape == "{}" else x.view(dtypes[1])
    same(compiled(cast(shape.format(before), shape.format(after)))(x), expected)


def test_casts_of_vectors_and_a_write_through_a_cast_memref():
    f = compiled("""func.func @f(%m: memref<2x2xui8>) {
      %c0 = arith.constant 0 : index
      %pad = ub.poison : ui8
      %v = vector.transfer_read %m[%c0, %c0], %pad : memref<2x2xui8>, vector<2x2xui8>
      %s, %w = builtin.unrealized_conversion_cast %v, %m : vector<2x2xui8>, memref<2x2xui8> to vector<2x2xi8>, memref<2x2xi8>
      %d = arith.addi %s, %s : vector<2x2xi8>
      vector.transfer_write %d, %w[%c0, %c0] : vector<2x2xi8>, memref<2x2xi8>
      return
    }""")
    x = np.uint8([[1, 100], [200, 0]])
    f(x.T)
    same(x, [[2, 200], [144, 0]])


@pytest.mark.parametrize("after", ["tensor<2xf32>", "tensor<?xi32>", "memref<2xi32>"])
def test_any_other_cast_of_a_tensor_is_refused(after):
    with refused(rt.CompileError, "<string>:2:", "more than the signedness", after):
        rt.compile(cast("tensor<2xi32>", after))


def unary(*lines):
    body = "\n".join(lines)
    return (
        f"func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {{\n{body}\nreturn %r : tensor<2xf32> }}"
    )


SAME = "(tensor<2xf32>) -> tensor<2xf32>"


@pytest.mark.parametrize(
    ("op", "remedy"),
    [
        (f"%r = tosa.reciprocal %x : {SAME}", "tosa-to-linalg"),
        (f'%r = "tosa.reciprocal"(%x) : {SAME}', "tosa-to-linalg"),
        (f'%r = "tosa.mul"(%x) <{{shift = 0 : i8}}> : {SAME}', "tosa-to-linalg"),
        (f"%r = tosa.clamp %x {{mode = #tosa.new<A>}} : {SAME}", "tosa-to-linalg"),
        ("%r = mhlo.abs %x : tensor<2xf32>", "hlo-legalize-to-stablehlo"),
        (f'%r = "torch.aten.relu"(%x) : {SAME}', "torch-mlir"),
        ("%r = gpu.thread_id x", "CPU"),
        ('%r = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index', "CPU"),
        (f'%r = "made.up"(%x) : {SAME}', "tools of its dialect"),
        ("%r = earth.sqrt %x : tensor<2xf32>", "tools of its dialect"),
    ],
)
def test_an_op_of_another_dialect_is_named_with_its_place(op, remedy):
    text = unary(op).replace("return %r", "return %x")
    with refused(rt.CompileError, "<string>:2:", re.search(r"\w+\.[\w.]+", op)[0], remedy):
        rt.compile(text)


def test_a_type_of_another_dialect_gets_the_same_note():
    with refused(rt.CompileError, "<string>:1:", "torch.list", "torch-mlir"):
        rt.compile("func.func @f(%x: !torch.list<int>) { return }")


def test_an_op_that_takes_no_tensor_is_not_sent_to_a_pass():
    with refused(rt.CompileError, "<string>:2:", "vector.print", "tensor.extract"):
        rt.compile(unary("vector.print %x : tensor<2xf32>").replace("return %r", "return %x"))


QUANTIZED = "tensor<2x!quant.uniform<i8:f32, 0.5:1>>"
COMPRESSED = "tensor<2xf32, #sparse_tensor.encoding<{map = (i) -> (i: compressed)}>>"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            unary(
                '%c = "tosa.const"() <{values = dense<2.0> : tensor<1xf32>}> : () -> tensor<1xf32>',
                "%r = tosa.add %x, %c : (tensor<2xf32>, tensor<1xf32>) -> tensor<2xf32>",
            ),
            [3, 4],
        ),
        (
            unary(
                f"%q = quant.qcast %x : tensor<2xf32> to {QUANTIZED}",
                f"%r = quant.dcast %q : {QUANTIZED} to tensor<2xf32>",
            ),
            [1, 2],
        ),
        (
            unary(
                f"%s = sparse_tensor.convert %x : tensor<2xf32> to {COMPRESSED}",
                f"%r = sparse_tensor.convert %s : {COMPRESSED} to tensor<2xf32>",
            ),
            [1, 2],
        ),
        (
            unary(
                "%s = shape.shape_of %x : tensor<2xf32> -> tensor<1xindex>",
                "%r = tensor.reshape %x(%s) : (tensor<2xf32>, tensor<1xindex>) -> tensor<2xf32>",
            ),
            [1, 2],
        ),
    ],
    ids=["tosa", "quant", "sparse_tensor", "shape"],
)
def test_the_pipeline_in_a_note_gives_a_module_that_runs(text, expected):
    with pytest.raises(rt.CompileError) as raised:
        rt.compile(text)
    flags = shlex.split(str(raised.value).rpartition("mlir-opt ")[2])
    same(compiled(upstream.run("mlir-opt", *flags, text=text))(counting(2)), expected)
