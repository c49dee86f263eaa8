"""Each tensor op against NumPy and upstream, and the checks that always run."""

import numpy as np
import pytest
import upstream
from kernels import counting, refused, same
from tensor_text import function, run

import rt_types as rt

X, Y, V = counting(4, 6), counting(4, 6)[::-1] * np.float32(3), counting(6)
SEVEN = "%v = arith.constant 7.0 : f32\n"
MAPS = "affine_map<(i, j) -> ({})>".format
PARALLEL = 'iterator_types = ["parallel", "parallel"]'
AS_FLOAT = "%n = arith.index_cast %k : index to i32\n%e = arith.sitofp %n : i32 to f32\n"


def pasted(whole, where, part):
    whole = whole.copy()
    whole[where] = part
    return whole


# Each body has %x and %y, both of 4x6, and %w of 6.
CASES = {
    "arithmetic": (
        "<~4x~6>",
        """%a = arith.mulf %x, %x : <~4x~6>
        %b = math.sqrt %a : <~4x~6>
        %c = arith.cmpf olt, %b, %y : <~4x~6>
        %r = arith.select %c, %a, %y : tensor<~4x~6xi1>, <~4x~6>""",
        np.where(X < Y, X * X, Y),
    ),
    "scalar condition": (
        "<~4x~6>",
        """%a = arith.negf %x : <~4x~6>
        %m = tensor.dim %x, %c0 : <~4x~6>
        %c = arith.cmpi eq, %m, %c4 : index
        %r = arith.select %c, %a, %y : <~4x~6>""",
        -X,
    ),
    "two results": (
        "<~6>",
        """%i = arith.fptosi %w : <~6> to tensor<~6xi32>
        %low, %high = arith.mulsi_extended %i, %i : tensor<~6xi32>
        %s = arith.addi %low, %high : tensor<~6xi32>
        %k = arith.index_cast %s : tensor<~6xi32> to tensor<~6xindex>
        %j = arith.index_cast %k : tensor<~6xindex> to tensor<~6xi64>
        %r = arith.sitofp %j : tensor<~6xi64> to <~6>""",
        V * V,
    ),
    "bitcast": (
        "tensor<6xui32>",
        "%r = tensor.bitcast %w : <~6> to tensor<6xui32>",
        V.view(np.uint32),
    ),
    "unranked": (
        "<~4x~6>",
        """%a = tensor.cast %x : <~4x~6> to <*>
        %b = tensor.cast %y : <~4x~6> to <*>
        %c = arith.mulf %a, %b : <*>
        %d = arith.subf %c, %a : <*>
        %r = tensor.cast %d : <*> to <~4x~6>""",
        X * Y - X,
    ),
    "generic": (
        "<~4x~6>",
        f"""%r = linalg.generic {{indexing_maps = [{MAPS("i")}, {MAPS("j, i")}], {PARALLEL}}}
            ins(%w : <~6>) outs(%x : <~4x~6>) {{
        ^bb0(%a: f32, %old: f32):
          %k = linalg.index 1 : index
          {AS_FLOAT}
          %p = arith.mulf %a, %e : f32
          %s = arith.addf %p, %old : f32
          linalg.yield %s : f32
        }} -> <~4x~6>""",
        X + np.arange(4)[:, None] * V,
    ),
    "matvec": (
        "<4>",
        """%zero = arith.constant dense<0.0> : <4>
        %a = arith.addf %x, %y : <~4x~6>
        %r = linalg.matvec ins(%a, %w : <~4x~6>, <~6>) outs(%zero : <4>) -> <4>""",
        (X + Y) @ V,
    ),
    "transpose": (
        "<6x4>",
        """%e = bufferization.alloc_tensor() : <6x4>
        %s = tensor.cast %x : <~4x~6> to <4x6>
        %r = linalg.transpose ins(%s : <4x6>) outs(%e : <6x4>) permutation = [1, 0]""",
        X.T,
    ),
    "backward slice": (
        "<3>",
        "%r = tensor.extract_slice %x[%c2, 5] [1, 3] [1, -2] : <~4x~6> to <3>",
        X[2, ::-2],
    ),
    "empty slice": (
        "<?x2>",
        "%r = tensor.extract_slice %x[%c4, 0] [%c0, 2] [1, 1] : <~4x~6> to <?x2>",
        X[4:, :2],
    ),
    "rank 0": (
        "<>",
        """%a = tensor.extract_slice %x[1, 2] [1, 1] [1, 1] : <~4x~6> to <1x1>
        %b = tensor.collapse_shape %a [] : <1x1> into <>
        %c = arith.mulf %b, %b : <>
        %d = tensor.expand_shape %c [] output_shape [1] : <> into <1>
        %r = tensor.collapse_shape %d [] : <1> into <>""",
        X[1, 2] ** 2,
    ),
    "collapse": (
        "<~24>",
        """%a = arith.addf %x, %y : <~4x~6>
        %b = tensor.collapse_shape %a [[0, 1]] : <~4x~6> into <~24>
        %r = arith.negf %b : <~24>""",
        -(X + Y).ravel(),
    ),
    "reshape": (
        "<~3x~2x~4>",
        """%s = tensor.from_elements %c3, %c2, %c4 : tensor<3xindex>
        %a = tensor.reshape %x(%s) : (<~4x~6>, tensor<3xindex>) -> <~3x~2x~4>
        %r = arith.negf %a : <~3x~2x~4>""",
        -X.reshape(3, 2, 4),
    ),
    "insert_slice": (
        "<~4x~6>",
        """%a = tensor.extract_slice %x[0, 0] [3, 6] [1, 1] : <~4x~6> to <3x6>
        %b = tensor.insert_slice %a into %x[1, 0] [3, 6] [1, 1] : <3x6> into <~4x~6>
        %n = tensor.cast %w : <~6> to <?>
        %r = tensor.insert_slice %n into %b[0, 5] [1, %c6] [1, -1] : <?> into <~4x~6>""",
        np.vstack([V[::-1], X[:3]]),
    ),
    "pad": (
        "<?x~9>",
        f"""%r = tensor.pad %x low[%c1, 2] high[2, 1] {{
        ^bb0(%i: index, %j: index):
          %k = arith.subi %i, %j : index
          {AS_FLOAT}
          tensor.yield %e : f32
        }} : <~4x~6> to <?x~9>""",
        pasted(np.subtract(*np.indices((7, 9))), np.s_[1:5, 2:8], X),
    ),
    "concat": (
        "<~4x~18>",
        """%a = arith.negf %y : <~4x~6>
        %r = tensor.concat dim(1) %x, %a, %x : (<~4x~6>, <~4x~6>, <~4x~6>) -> <~4x~18>""",
        np.hstack([X, -Y, X]),
    ),
    "splat": ("<?x2>", SEVEN + "%r = tensor.splat %v[%c3] : <?x2>", np.full((3, 2), 7)),
    "from_elements": (
        "<2x2>",
        SEVEN
        + """%a = tensor.extract %w[%c1] : <~6>
        %r = tensor.from_elements %v, %a, %v, %v : <2x2>""",
        [[7, 2], [7, 7]],
    ),
    "generate": (
        "<?x4>",
        """%axis = tensor.rank %w : <~6>
        %n = tensor.dim %x, %axis : <~4x~6>
        %r = tensor.generate %n {
        ^bb0(%i: index, %j: index):
          %e = tensor.extract %x[%j, %i] : <~4x~6>
          tensor.yield %e : f32
        } : <?x4>""",
        X.T,
    ),
    "gather": (
        "<2x~6>",
        """%i = arith.constant dense<[[3], [0]]> : tensor<2x1xi32>
        %r = tensor.gather %x[%i] gather_dims([0]) : (<~4x~6>, tensor<2x1xi32>) -> <2x~6>""",
        X[[3, 0]],
    ),
    "scatter": (
        "<~4x~6>",
        """%i = arith.constant dense<[[3], [0]]> : tensor<2x1xi32>
        %g = tensor.gather %y[%i] gather_dims([0]) : (<~4x~6>, tensor<2x1xi32>) -> <2x1x~6>
        %r = tensor.scatter %g into %x[%i] scatter_dims([0]) unique
            : (<2x1x~6>, <~4x~6>, tensor<2x1xi32>) -> <~4x~6>""",
        pasted(X, [3, 0], Y[[3, 0]]),
    ),
    "bufferization": (
        "<~4x~6>",
        """%a = bufferization.alloc_tensor() copy(%x) : <~4x~6>
        %r = bufferization.materialize_in_destination %a in %y : (<~4x~6>, <~4x~6>) -> <~4x~6>""",
        X,
    ),
    "pack": (
        "<2x4x4>",
        SEVEN
        + """%e = tensor.empty() : <2x4x4>
        %r = linalg.pack %x padding_value(%v : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1]
            inner_tiles = [4] into %e : <~4x~6> -> <2x4x4>""",
        np.pad(X, [(0, 0), (0, 2)], constant_values=7).reshape(4, 2, 4).transpose(1, 0, 2),
    ),
    "unpack": (
        "<~4x~6>",
        """%e = tensor.empty(%c3) : <2x2x?x2>
        %p = linalg.pack %x inner_dims_pos = [1, 0] inner_tiles = [%c3, 2] into %e
            : <~4x~6> -> <2x2x?x2>
        %r = linalg.unpack %p inner_dims_pos = [1, 0] inner_tiles = [%c3, 2] into %y
            : <2x2x?x2> -> <~4x~6>""",
        X,
    ),
    "forall": (
        "<~4x~6>",
        """%r = scf.forall (%i, %j) in (4, 2) shared_outs(%o = %x) -> <~4x~6> {
          %k = arith.muli %j, %c3 : index
          %a = tensor.extract_slice %o[%i, %k] [1, 3] [1, 1] : <~4x~6> to <3>
          %b = arith.mulf %a, %a : <3>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %b into %o[%i, %k] [1, 3] [1, 1] : <3> into <~4x~6>
          }
        }""",
        X * X,
    ),
}


def program(name, dynamic, layout=""):
    result, body, _ = CASES[name]
    return function(f"%x: <~4x~6> {layout}, %y: <~4x~6>, %w: <~6>", result, body, dynamic)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("dynamic", "layout", "checked"),
    [(False, "", False), (True, "", True), (True, '{rt.layout = "{0,1}"}', False)],
)
def test_an_op_gives_numpys_values(name, dynamic, layout, checked):
    x, y = X.copy(), Y.copy()
    expected = np.asarray(CASES[name][2], np.uint32 if name == "bitcast" else np.float32)
    same(run(program(name, dynamic, layout), x, y, V, checked=checked), expected)
    same(x, X)
    same(y, Y)


@pytest.mark.parametrize("name", ["generic", "pad", "forall", "collapse"])
def test_an_op_gives_upstreams_values(name, tmp_path):
    text = program(name, dynamic=True)
    options = "bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map"
    passes = "--convert-elementwise-to-linalg", f"--one-shot-bufferize={options}"
    theirs = upstream.functions(upstream.run("mlir-opt", *passes, text=text), tmp_path)["f"]
    same(run(text, X, Y, V), theirs(X.copy(), Y.copy(), V.copy()))


@pytest.mark.parametrize("name", ["arithmetic", "collapse", "concat", "unranked", "generic"])
def test_an_op_takes_empty_tensors(name):
    none = np.zeros((0, 6), np.float32)
    assert run(program(name, dynamic=True), none, none, V).size == 0


SLICE = "%r = tensor.extract_slice %w[%a] [%b] [%c] : <?> to <?>"
EXPAND = """%e = tensor.expand_shape %w [[0, 1]] output_shape [%a, %b] : <?> into <?x?>
%r = tensor.extract_slice %e[0, 0] [1, %c] [1, 1] : <?x?> to <?>"""
PAD = (
    SEVEN
    + "%r = tensor.pad %w low[%a] high[%b] { ^bb0(%i: index): tensor.yield %v : f32 } : <?> to <?>"
)
SPLAT = SEVEN + "%s = tensor.splat %v[%a] : <?>\n"
FAILURES = [
    (SLICE, [(4, 3, 1), (1, 3, -1), (-1, 1, 1), (6, 2, 0), (0, 5, 2**62), (5, 3, -(2**63))],
     "is out of bounds on axis 0, of size 6"),
    (SLICE, [(0, -1, 1)], "cannot have size -1"),
    (EXPAND, [(2, 4, 1)], "turns 6 elements into 8"),
    (EXPAND, [(2**62 + 1, 4, 1), (2**63 - 3, 2**63 - 2, 1)], "has more than"),
    (EXPAND, [(-2, -3, 1)], "cannot have size -2"),
    (PAD, [(-1, 2, 0)], "a low padding of -1"),
    (PAD, [(2**63 - 1, 2**63 - 1, 0)], "overflows"),
    (SPLAT + "%r = arith.addf %w, %s : <?>", [(5, 0, 0)], "has size 6, but operand 1 has size 5"),
    (SPLAT + "%r = linalg.copy ins(%w : <?>) outs(%s : <?>) -> <?>", [(5, 0, 0)], "has size 5"),
    (SPLAT + "%r = tensor.insert_slice %s into %w[0] [%b] [1] : <?> into <?>", [(2, 3, 0)],
     "the source has size 2, but the slice has size 3"),
    (SPLAT + "%t = tensor.cast %s : <?> to <4>\n%r = tensor.cast %t : <4> to <?>", [(5, 0, 0)],
     "needs size 4 on axis 0, not 5"),
    ("%n = tensor.dim %w, %a : <?>\n%r = tensor.empty(%n) : <?>", [(1, 0, 0)], "axis 1"),
    (SPLAT + """%p = tensor.cast %s : <?> to <*>
     %q = tensor.cast %w : <?> to <*>
     %t = arith.addf %p, %q : <*>
     %r = tensor.cast %t : <*> to <?>""", [(5, 0, 0)], "has size 5, but operand 1 has size 6"),
]  # fmt: skip


@pytest.mark.parametrize(("body", "numbers", "message"), FAILURES)
def test_sizes_are_always_checked(body, numbers, message):
    f = rt.compile(function("%w: <?>, %a: index, %b: index, %c: index", "<?>", body))["f"]
    for given in numbers:
        with refused(rt.KernelError, message):
            f(V, *given)


def test_a_checked_index_is_held_to_the_view():
    body = """%s = tensor.extract_slice %w[1] [2] [1] : <6> to <2>
    %r = tensor.extract %s[%i] : <2>"""
    f = rt.compile(function("%w: <6>, %i: index", "f32", body), checked=True)["f"]
    assert f(V, 1) == V[2]
    with refused(rt.KernelError, "index 2 is out of bounds on axis 0, of size 2"):
        f(V, 2)


LOGGED = """^bb0(%i: index, %j: index):
  %n = memref.load %log[%c0] : memref<?xindex>
  %next = arith.addi %n, %c1 : index
  %row = arith.muli %i, %c6 : index
  %place = arith.addi %row, %j : index
  memref.store %next, %log[%c0] : memref<?xindex>
  memref.store %place, %log[%next] : memref<?xindex>
  tensor.yield %r : f32"""


@pytest.mark.parametrize(
    ("op", "places"),
    [
        (f"tensor.generate {{ {LOGGED} }} : <2x2>", [0, 1, 6, 7]),
        (f"tensor.pad %x low[1, 0] high[0, 1] {{ {LOGGED} }} : <1x2> to <2x3>", [0, 1, 2, 8]),
    ],
)
def test_a_body_with_effects_runs_once_in_order_though_unused(op, places):
    log = np.zeros(9, np.int64)
    text = function("%x: <1x2>, %log: memref<?xindex>, %r: f32", "f32", f"%unused = {op}")
    run(text, counting(1, 2), log, 0.0)
    assert list(log[: 1 + log[0]]) == [len(places), *places]


@pytest.mark.parametrize(
    ("type", "literal", "value"),
    [
        ("i1", "true", True),
        ("ui8", "200", 200),
        ("index", "-5", -5),
        ("f16", "1.5", 1.5),
        ("f32", "0x7FC00000", np.nan),
        ("complex<f32>", "(1.0, 2.0)", 1 + 2j),
    ],
)
def test_a_splat_constant_takes_no_memory(type, literal, value):
    huge, small = f"tensor<{2**50}x{type}>", f"tensor<2x{type}>"
    body = f"""%c = arith.constant dense<{literal}> : {huge}
    %r = tensor.extract_slice %c[7] [2] [1] : {huge} to {small}"""
    same(run(function("", small, body)), [value, value])
