"""Running `linalg` on memrefs, against NumPy and upstream."""

import math
import re

import numpy as np
import pytest
import upstream
from kernels import compiled, counting, refused, same
from numpy.lib.stride_tricks import sliding_window_view
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.parser import Parser

import rt_types as rt
from rt_types.dialects.linalg.named import ARITIES, CASTING, NAMED, UNARY
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module

ELEMENTS = {
    "bool": "i1", "int8": "i8", "int16": "i16", "int32": "i32", "int64": "i64", "float32": "f32",
    "float64": "f64", "complex64": "complex<f32>", "complex128": "complex<f64>",
}  # fmt: skip


def type_of(value, style):
    element = ELEMENTS[value.dtype.name]
    if not isinstance(value, np.ndarray):
        return element
    sizes = "".join(f"{size if style == 'static' else '?'}x" for size in value.shape)
    strides = f", strided<[{', '.join('?' * value.ndim)}], offset: ?>" * (style == "strided")
    return f"memref<{sizes}{element}{strides}>"


def kernel(op, values, *, outputs=1, style="dynamic", name="f"):
    """A function of `values` that holds `op`, with its operands in place of `@`, or at its end."""
    names, types = [f"%a{i}" for i in range(len(values))], [type_of(v, style) for v in values]
    operands = " ".join(
        f"{word}({', '.join(names[part])} : {', '.join(types[part])})"
        for word, part in (("ins", slice(-outputs)), ("outs", slice(-outputs, None)))
        if names[part]
    )
    arguments = ", ".join(map("{}: {}".format, names, types))
    body = op.replace("@", operands) if "@" in op else f"{op} {operands}"
    return f"func.func @{name}({arguments}) {{\n{body}\nreturn }}\n"


def run(op, *values, **options):
    compiled(kernel(op, values, **options))(*values)
    return values[-1]


def maps(loops, *results):
    listed = (f"affine_map<({', '.join(loops)}) -> ({result})>" for result in results)
    return f"indexing_maps = [{', '.join(listed)}]"


def gathering(subscript):
    return f"""linalg.generic {{{maps("i", subscript, "i")}, iterator_types = ["parallel"]}} @ {{
      ^bb0(%x: f32, %y: f32): linalg.yield %x : f32 }}"""


def random_array(rng, shape, dtype):
    """An array without zeros, whose strides have any order and sign."""
    order = rng.permutation(len(shape))
    numbers = rng.uniform(1, 9, [shape[axis] for axis in order] + [2])
    numbers *= rng.choice([-1, 1], numbers.shape)
    if np.dtype(dtype).kind in "bc":
        numbers = numbers > 0 if dtype == "bool" else numbers + 1j * numbers[..., ::-1]
    flips = [slice(None, None, rng.choice([-1, 1])) for _ in shape]
    return numbers.astype(dtype)[(*flips, ..., 0)].transpose(np.argsort(order))


def random_named(rng, name):
    """The text of a named op, and operands that fit it."""
    named, attributes = NAMED[name], []
    sizes = {letter: int(rng.integers(2, 4)) for letter in named.loops}
    steps = rng.integers(1, 4 if named.is_strided else 2, (2, len(named.windows)))
    for letter, stride, dilation in zip(named.windows, *steps, strict=True):
        reach = (sizes[letter] - 1) * stride + (sizes[letter.upper()] - 1) * dilation
        sizes[f"*{letter}"] = int(reach + rng.integers(1, 3))
    if named.is_strided:
        for word, numbers in zip(("strides", "dilations"), steps.tolist(), strict=True):
            attributes.append(f"{word} = dense<{numbers}> : tensor<{len(numbers)}xi64>")
    if name in CASTING:
        attributes.append(f"cast = #linalg.type_fn<cast_{rng.choice(['signed', 'unsigned'])}>")
    mixes = [("int8", "int16", "int32"), ("int8", "int8", "float32")]
    if "unsigned" in name:
        mixes.pop()
    elif name not in CASTING:
        mixes += [("float32", "float64", "float32"), ("float32", "float32", "float64")]
    *inputs, output = mixes[rng.integers(len(mixes))]
    shapes = [[sizes[s] for s in re.findall(r"\*?\w", word)] for word in named.subscripts]
    values = [
        random_array(rng, shape, dtype) for shape, dtype in zip(shapes[:2], inputs, strict=True)
    ]
    values += [np.int32(rng.integers(-9, 9)) for _ in shapes[2:-1]]
    return f"{name} {{{', '.join(attributes)}}}", [*values, random_array(rng, shapes[-1], output)]


def random_elementwise(rng):
    for kind, arity in ARITIES.items():
        if kind == "erf":  # Upstream calls libm for it, by a name that its C wrappers change.
            continue
        dtypes = ["float32", "int16"]
        if kind in (*UNARY, "powf") or "unsigned" in kind:
            dtypes = ["int16" if "unsigned" in kind else "float64"]
        dtypes += ["bool"] * (kind in ("add", "mul", "max_signed"))
        for dtype in dtypes:
            values = [random_array(rng, (2, 3), dtype) for _ in range(arity + 1)]
            if kind == "select":
                values[0] = random_array(rng, (2, 3), "bool")
            name = f"linalg.{kind.removesuffix('_signed')}"
            general = f"linalg.elementwise kind=#linalg.elementwise_kind<{kind}>"
            yield name if name in NAMED and dtype == dtypes[0] else general, values


def module_of(cases, rng):
    styles = rng.choice(["static", "dynamic", "strided"], len(cases), p=[0.6, 0.2, 0.2])
    return "".join(
        kernel(op, values, style=style, name=f"f{i}")
        for i, ((op, values), style) in enumerate(zip(cases, styles, strict=True))
    )


def results(module, cases):
    for i, (_, values) in enumerate(cases):
        output = values[-1].copy()
        module[f"f{i}"](*values[:-1], output)
        yield output


def test_every_named_op_agrees_with_upstream(tmp_path):
    rng = np.random.default_rng(1)
    names = [name for name, named in NAMED.items() if named.loops and named.formula != "random"]
    cases = [*(random_named(rng, name) for name in names), *random_elementwise(rng)]
    cases.append(
        ("linalg.fill_rng_2d", [np.float64(-2), np.float64(5), np.int32(7), counting(3, 4)])
    )
    for source, target in ("float32", "int8"), ("int64", "float32"), ("bool", "int32"):
        cases.append(
            ("linalg.copy", [random_array(rng, [5], source), random_array(rng, [5], target)])
        )
    text = module_of(cases, rng)
    ours = results(rt.compile(text, cpu="x86-64"), cases)
    theirs = results(upstream.functions(text, tmp_path), cases)
    for (op, _), actual, expected in zip(cases, ours, theirs, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-14, err_msg=op)
    assert upstream.generic(print_module(read_module(text), generic=True)) == upstream.generic(text)


def test_erf():
    x = counting(4, dtype=np.float64) / 4
    np.testing.assert_allclose(run("linalg.erf", x, x.copy()), [*map(math.erf, x)])


def random_contraction(rng):
    sizes = dict(zip("ijkl", rng.integers(0, 5, 4).tolist(), strict=True))
    left, right = ("".join(rng.permutation([*sizes])[: rng.integers(4)]) for _ in "ab")
    loops = sorted({*left, *right})
    output = "".join(rng.permutation(loops)[: rng.integers(3)]) if loops else ""
    words = left, right, output
    a, b, c = (random_array(rng, [sizes[letter] for letter in word], "int32") for word in words)
    kinds = ", ".join('"parallel"' if loop in output else '"reduction"' for loop in loops)
    op = f"""linalg.generic {{{maps(loops, *map(", ".join, words))}, iterator_types = [{kinds}]}} @ {{
      ^bb0(%a: i32, %b: i32, %c: i32):
        %product = arith.muli %a, %b : i32
        %sum = arith.addi %c, %product : i32
        linalg.yield %sum : i32 }}"""
    return (op, [a, b, c]), c + np.einsum(f"{left},{right}->{output}", a, b)


def random_movements(rng):
    x = random_array(rng, rng.integers(1, 4, rng.integers(4)), "int32")
    order = rng.permutation(x.ndim).tolist()
    axes = sorted(order[: rng.integers(3)])
    turned, total = x.transpose(order), np.asarray(x.sum(tuple(axes), dtype=np.int32))
    yield (f"linalg.transpose @ permutation = {order}", [x, np.zeros_like(turned)]), turned
    yield (f"linalg.reduce {{ arith.subi }} @ dimensions = {axes}", [x, total]), 0 * total
    spread = np.broadcast_to(np.expand_dims(total, axes), x.shape)
    yield (f"linalg.broadcast @ dimensions = {axes}", [total, x]), spread
    yield ("linalg.map { arith.subi }", [x, spread.copy(), x]), x - spread


def test_random_kernels_agree_with_numpy_and_upstream(tmp_path):
    rng = np.random.default_rng(2)
    kernels = [random_contraction(rng) for _ in range(14)]
    kernels += [pair for _ in range(4) for pair in random_movements(rng)]
    cases, expected = zip(*kernels, strict=True)
    text = module_of(cases, rng)
    for module in rt.compile(text), upstream.functions(text, tmp_path):
        for actual, wanted in zip(results(module, cases), expected, strict=True):
            same(actual, wanted)


def test_a_convolution_is_a_sum_over_windows():
    x, w = counting(2, 8, 7, 3), counting(2, 3, 3, 4)
    steps = "strides = dense<[3, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>"
    windows = sliding_window_view(x, (2, 5), (1, 2))[:, ::3, :, :, :, ::2]
    y = run(f"linalg.conv_2d_nhwc_hwcf {{{steps}}}", x, w, np.zeros((2, 3, 3, 4), np.float32))
    same(y, np.einsum("nhwcHW,HWcf->nhwf", windows, w))


def test_products_follow_their_maps():
    a, b = counting(4, 2), counting(3)
    indexing = maps("mnk", "k, m", "n", "m, n")
    for name in "matmul", "contract":
        c = run(f"linalg.{name} {indexing}", a, b, np.zeros((2, 3), np.float32))
        same(c, np.outer(a.sum(0), b))


def test_complex_elements_multiply_and_widen():
    rng = np.random.default_rng(7)
    a, b = random_array(rng, (2, 3), "complex64"), random_array(rng, (3, 2), "complex64")
    np.testing.assert_allclose(run("linalg.matmul", a, b, np.zeros((2, 2), a.dtype)), a @ b, 1e-5)
    for source in a, a.real:
        same(run("linalg.copy", source, np.ones((2, 3), np.complex128)), np.complex128(source))


def test_an_index_belongs_to_the_nearest_op_around_it():
    op = """%cell = memref.alloca() : memref<3xindex>
      linalg.map @ (%old: i64) {
        %i = linalg.index 0 : index
        linalg.map outs(%cell : memref<3xindex>) (%unused: index) {
          %j = linalg.index 0 : index
          %square = arith.muli %j, %j : index
          linalg.yield %square : index }
        %found = memref.load %cell[%i] : memref<3xindex>
        %new = arith.index_cast %found : index to i64
        linalg.yield %new : i64 }"""
    same(run(op, np.ones(3, np.int64)), [0, 1, 4])


def test_a_sum_keeps_its_order():
    x = np.random.default_rng(3).normal(size=1000).astype(np.float32)
    total = run("linalg.reduce { arith.addf } @ dimensions = [0]", x, np.zeros((), np.float32))
    assert total == np.cumsum(x)[-1]


def test_a_reduction_may_have_several_outputs_and_an_index():
    op = """linalg.reduce @ dimensions = [1] (%x: f32, %unused: f32, %best: f32, %at: i64) {
      %wins = arith.cmpf ogt, %x, %best : f32
      %r:2 = scf.if %wins -> (f32, i64) {
        %j = linalg.index 1 : index
        %here = arith.index_cast %j : index to i64
        scf.yield %x, %here : f32, i64
      } else { scf.yield %best, %at : f32, i64 }
      linalg.yield %r#0, %r#1 : f32, i64 }"""
    x, best = (
        random_array(np.random.default_rng(4), (3, 9), "float32"),
        np.full(3, -np.inf, np.float32),
    )
    same(run(op, x, x, best, np.zeros(3, np.int64), outputs=2), x.argmax(1))
    same(best, x.max(1))


@pytest.mark.parametrize(("shape", "axis"), [((5,), 0), ((2, 3, 4), 1)])
def test_softmax(shape, axis):
    x = random_array(np.random.default_rng(5), shape, "float64")
    y = run(f"linalg.softmax dimension({axis})", x + 1000, np.zeros(shape))
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(axis, keepdims=True))


@pytest.mark.parametrize(
    "subscript",
    ["2", "5 - i", "i * 2 + 1", "(i - 3) mod 4", "(i - 3) floordiv 2 + 2", "(i - 3) ceildiv 2 + 1"],
)
def test_a_subscript_stays_in_bounds(subscript):
    python = re.sub(r"(.*) ceildiv 2", r"-(-\1 // 2)", subscript)
    python = python.replace("mod", "%").replace("floordiv", "//")
    indices = [eval(python, {"i": i}) for i in range(6)]
    x, y = counting(max(indices) + 1), counting(6)
    f = compiled(kernel(gathering(subscript), [x, y]))
    f(x, y)
    same(y, x[indices])
    with refused(rt.KernelError, f"operand 0 has size {len(x) - 1}"):
        f(x[:-1], y)
    f(x[:0], y[:0])


@pytest.mark.parametrize(("subscript", "index"), [("2 - i", -2), (f"i * {2**62}", 2**62)])
def test_a_negative_or_overflowing_subscript_is_caught(subscript, index):
    with refused(rt.KernelError, "size 9", f"index {index}"):
        run(gathering(subscript), counting(9), counting(5))


def test_sizes_that_disagree_fail_before_anything_is_written():
    c = counting(2, 3)
    with refused(rt.KernelError, ":2:1", "linalg.matmul", "size 4", "size 5"):
        run("linalg.matmul", counting(2, 4), counting(5, 3), c)
    same(c, counting(2, 3))
    with refused(rt.KernelError, "size 6", "at least 7"):
        run("linalg.conv_1d", counting(6), counting(3), counting(5))


def test_the_classes_of_xdsl_compute_what_ours_do():
    rng, context = np.random.default_rng(6), Context()
    for name, dialect in get_all_dialects().items():
        context.register_dialect(name, dialect)
    steps = "{strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}"
    shapes = {
        f"linalg.pooling_nchw_max {steps}": [(1, 2, 4, 4), (2, 2), (1, 2, 2, 2)],
        f"linalg.conv_2d_nchw_fchw {steps}": [(1, 2, 4, 4), (3, 2, 2, 2), (1, 3, 2, 2)],
        "linalg.matmul": [(2, 3), (3, 4), (2, 4)],
        "linalg.max": [(3,)] * 3,
        "linalg.transpose @ permutation = [1, 2, 0]": [(2, 3, 4), (3, 4, 2)],
        "linalg.broadcast @ dimensions = [1]": [(2,), (2, 3)],
        "linalg.reduce @ dimensions = [0] (%x: f32, %y: f32) { linalg.yield %x : f32 }": [
            (2, 3),
            (3,),
        ],
        gathering("i + 1"): [(4,), (3,)],
    }
    cases = [(op, [random_array(rng, shape, "float32") for shape in shapes[op]]) for op in shapes]
    cases.append(("linalg.fill", [np.float32(3), counting(2)]))
    cases.append(
        ("linalg.matmul", [random_array(rng, (2, 2), t) for t in ("int8", "int8", "int32")])
    )
    text = "".join(kernel(*case, style="static", name=f"f{i}") for i, case in enumerate(cases))
    stock, ours = rt.compile(Parser(context, text).parse_module()), rt.compile(text)
    for actual, expected in zip(results(stock, cases), results(ours, cases), strict=True):
        same(actual, expected)
