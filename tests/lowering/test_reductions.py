"""Reductions that run in vectors, or a row at a time, give exactly the written loop's result."""

import ml_dtypes
import numpy as np
import pytest
import scipy.special
from kernels import compiled, refused, same
from tensor_text import fused

import rt_types as rt

# The condition under which an element `%x` at `%i` replaces the best so far, `%best` at `%at`.
ARGMAXES = {
    "first": ("%take = arith.cmpf ogt, %x, %best : f32", lambda x, i, best, at: x > best),
    "last": ("%take = arith.cmpf ole, %best, %x : f32", lambda x, i, best, at: best <= x),
    "least": ("%take = arith.cmpf ult, %x, %best : f32", lambda x, i, best, at: not x >= best),
    "unequal": ("%take = arith.cmpf one, %x, %best : f32", lambda x, i, b, at: x < b or x > b),
    "jax": (
        """%above = arith.cmpf ogt, %best, %x : f32
        %nan = arith.cmpf une, %best, %best : f32
        %tie = arith.cmpf oeq, %best, %x : f32
        %earlier = arith.cmpi slt, %at, %i : i64
        %holds = arith.andi %tie, %earlier : i1
        %wins = arith.ori %above, %nan : i1
        %stays = arith.ori %wins, %holds : i1
        %true = arith.constant true
        %take = arith.xori %stays, %true : i1""",
        lambda x, i, best, at: not (best > x or best != best or (best == x and at < i)),
    ),
}


def argmax(condition):
    return f"""
    !m = tensor<?x?xf32>
    #all = affine_map<(i, j) -> (i, j)>
    #row = affine_map<(i, j) -> (i)>
    func.func @f(%xs: !m, %start: tensor<?xf32>, %nowhere: tensor<?xi64>) -> (tensor<?xf32>, tensor<?xi64>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %m = tensor.dim %xs, %c0 : !m
      %n = tensor.dim %xs, %c1 : !m
      %iota = tensor.generate %m, %n {{
      ^bb0(%i: index, %j: index):
        %k = arith.index_cast %j : index to i64
        tensor.yield %k : i64
      }} : tensor<?x?xi64>
      %r:2 = linalg.generic {{indexing_maps = [#all, #all, #row, #row], iterator_types = ["parallel", "reduction"]}}
          ins(%xs, %iota : !m, tensor<?x?xi64>) outs(%start, %nowhere : tensor<?xf32>, tensor<?xi64>) {{
      ^bb0(%x: f32, %i: i64, %best: f32, %at: i64):
        {condition}
        %value = arith.select %take, %x, %best : f32
        %index = arith.select %take, %i, %at : i64
        linalg.yield %value, %index : f32, i64
      }} -> (tensor<?xf32>, tensor<?xi64>)
      return %r#0, %r#1 : tensor<?xf32>, tensor<?xi64>
    }}"""


def awkward_rows(length):
    """With ties, zeros of both signs, infinities and NaN, and what each row starts from."""
    rng = np.random.default_rng(length)
    pools = [-1, -0.0, 0.0], [0.0, -0.0, 1], [-np.inf], [np.inf, 1, -np.inf], [*range(99), np.nan]
    rows = [rng.choice(pool, (5, length)) for pool in pools] + [rng.normal(size=(5, length))]
    return np.concatenate(rows).astype("f4"), np.resize(
        np.float32([-np.inf, np.inf, np.nan, -0.0, 1]), 30
    )


def is_vectorised(module):
    return " x float>" in module.llvm_ir()


@pytest.mark.parametrize("name", ARGMAXES)
def test_an_argmax_selects_as_it_is_written(name):
    condition, takes = ARGMAXES[name]
    module = rt.compile(argmax(condition))
    assert ("numf" in module.lowered_mlir()) == (name != "unequal")
    assert not fused(argmax(condition))["tensor.generate"]
    for length in 0, 5, 32, 211:
        rows, starts = awkward_rows(length)
        values, indices = starts.copy(), np.full(len(rows), -1)
        for (row, i), x in np.ndenumerate(rows):
            if takes(x, i, values[row], indices[row]):
                values[row], indices[row] = x, i
        found = module.f(rows, starts, np.full(len(rows), -1))
        same(found[0].view("u4"), values.view("u4"))
        same(found[1], indices)


def row_reduction(op, element):
    return f"""func.func @f(%x: tensor<?x?x{element}>, %s: tensor<?x{element}>) -> tensor<?x{element}> {{
      %y = linalg.reduce {{ arith.{op} }} ins(%x : tensor<?x?x{element}>) outs(%s : tensor<?x{element}>) dimensions = [1]
      return %y : tensor<?x{element}>
    }}"""


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("op", ["maximumf", "minimumf", "maxnumf", "minnumf"])
def test_extremes_need_no_flags(op, bits):
    module = rt.compile(row_reduction(op, f"f{bits}"))
    assert "@llvm.vector.reduce." in module.llvm_ir()
    rows, starts = (np.concatenate([x, -x]).astype(f"f{bits // 8}") for x in awkward_rows(203))
    same(module.f(rows[:, :0], starts), starts)
    every, found = np.column_stack([starts, rows]), module.f(rows, starts)
    reduce = {
        "maximumf": np.maximum,
        "minimumf": np.minimum,
        "maxnumf": np.fmax,
        "minnumf": np.fmin,
    }
    same(found, reduce[op].reduce(every, 1))
    if "imum" in op:  # The lesser zero is the negative one.
        has_winner = ((every == 0) & (np.signbit(every) == (op == "minimumf"))).any(1)
        same((np.signbit(found) == (op == "minimumf"))[found == 0], has_winner[found == 0])


@pytest.mark.parametrize("op", ["maximumf", "minimumf"])
@pytest.mark.parametrize("bits", [32, 64])
def test_every_nan_beats_both_infinities(op, bits):
    rows = np.resize(np.array([np.inf, -np.inf], f"f{bits // 8}"), (4, 100))
    infinity, sign = int(rows.view(f"u{bits // 8}")[0, 0]), 1 << bits - 1
    rows.view(f"u{bits // 8}")[:, 37] = np.uint64(
        [infinity + 1, sign - 1, sign + infinity + 1, 2 * sign - 1]
    )
    assert np.isnan(compiled(row_reduction(op, f"f{bits}"))(rows, rows[:, 0])).all()


@pytest.mark.parametrize(("op", "pick"), [("maximumf", np.maximum), ("minimumf", np.minimum)])
@pytest.mark.parametrize(("type", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_extremes_of_every_16_bit_pattern(op, pick, type, dtype):
    module = rt.compile(row_reduction(op, type))
    assert "@llvm.vector.reduce." in module.llvm_ir()
    every = np.arange(1 << 16, dtype="u2").view(dtype)
    for other in np.array([-np.inf, -1, -0.0, 0.0, 1, np.inf], dtype):
        rows = np.full((len(every), 100), other)
        rows[:, 37] = every
        with np.errstate(invalid="ignore"):
            found, wide = module.f(rows, rows[:, 0]).astype("f4"), every.astype("f4")
            np.testing.assert_array_equal(found, pick(wide, np.float32(other)))
        if other == 0:
            same(~np.signbit(found[wide == 0]), pick([True, False], ~np.signbit(other)))


def test_ordered_sums_do_not_gather_on_zen(tmp_path):
    rt.build(row_reduction("addf", "f32"), tmp_path / "f.s", target="x86_64", cpu="znver5")
    assembly = (tmp_path / "f.s").read_text()
    assert "vaddss" in assembly or "vaddps" in assembly
    assert "vgather" not in assembly


@pytest.mark.parametrize(("predicate", "dtype"), [("sgt", "i1"), ("ult", "u1"), ("sle", "i1")])
def test_an_argmax_of_integers(predicate, dtype):
    source = argmax(f"%take = arith.cmpi {predicate}, %x, %best : i8").replace("f32", "i8")
    rows = np.random.default_rng(0).integers(0, 256, (9, 700)).astype(dtype)
    _, indices = compiled(source)(rows.view("i1"), rows[:, 0].view("i1"), np.zeros(9, "i8"))
    expected = {"sgt": rows.argmax(1), "ult": rows.argmin(1), "sle": 699 - rows[:, ::-1].argmin(1)}
    same(indices, expected[predicate])


def softmax(type, axis):
    return f"""func.func @f(%x: {type}, %y: {type}) {{
      linalg.softmax dimension({axis}) ins(%x : {type}) outs(%y : {type})
      return
    }}"""


@pytest.mark.parametrize(
    "shape", [(70, 3, 900), (2, 1500, 11), (3, 2, 20_000), (0, 4, 4), (4, 4, 0)]
)
@pytest.mark.parametrize("axis", range(3))
def test_a_softmax_by_blocks_of_rows(shape, axis):
    f, x = compiled(softmax("memref<?x?x?xf64>", axis)), np.random.default_rng(0).normal(size=shape)
    y, expected = np.empty_like(x), scipy.special.softmax(x, axis) if x.size else x
    f(x, y)
    np.testing.assert_allclose(y, expected, rtol=1e-12)
    f(x, x)
    same(x, y)


NORM = """
!m = tensor<?x?xf32>
!v = tensor<?xf32>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @f(%x: !m, %gain: !m, %n: f32) -> !m {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : !m
  %zeros = tensor.splat %zero[%rows] : !v
  %sum = linalg.reduce { arith.addf } ins(%x : !m) outs(%zeros : !v) dimensions = [1]
  %centred = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]} ins(%x, %sum : !m, !v) outs(%x : !m) {
  ^bb0(%a: f32, %s: f32, %o: f32):
    %mean = arith.divf %s, %n : f32
    %d = arith.subf %a, %mean : f32
    linalg.yield %d : f32
  } -> !m
  %squares = arith.mulf %centred, %centred : !m
  %spread = linalg.reduce { arith.addf } ins(%squares : !m) outs(%zeros : !v) dimensions = [1]
  %y = linalg.generic {indexing_maps = [#all, #row, #all, #all], iterator_types = ["parallel", "parallel"]} ins(%centred, %spread, %gain : !m, !v, !m) outs(%x : !m) {
  ^bb0(%a: f32, %s: f32, %g: f32, %o: f32):
    %deviation = math.sqrt %s : f32
    %d = arith.divf %a, %deviation : f32
    %e = arith.mulf %d, %g : f32
    linalg.yield %e : f32
  } -> !m
  return %y : !m
}"""


def test_a_layer_norm_is_one_pass_with_the_written_bits():
    module = rt.compile(NORM)
    assert module.lowered_mlir().count("call @rt.run_loops") == 1
    for shape in (1, 1), (301, 777), (5000, 3):
        x, gain = np.random.default_rng(0).normal(size=(2, *shape)).astype("f4")
        centred = x - x.cumsum(1)[:, -1:] / np.float32(shape[1])
        with np.errstate(invalid="ignore"):
            expected = centred / np.sqrt((centred * centred).cumsum(1)[:, -1:]) * gain
        same(module.f(x, gain, shape[1]), expected)
    with refused(rt.KernelError, "sizes disagree"):
        module.f(x, gain[1:], 3)
