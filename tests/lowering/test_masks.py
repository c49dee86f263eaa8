"""`vector.mask` around ops on tensors, and gathers that cross rows."""

import numpy as np
import pytest
from kernels import ANY, compiled, counting, same

MASK = np.array([[1, 0, 1], [1, 1, 0]], bool)
X = "tensor<?x?xf32>"
TRANSPOSED = "permutation_map = affine_map<(i, j) -> (j, i)>"


def masked(body, results, x=X, **options):
    return compiled(
        f"""func.func @f(%x: {x}, %flags: tensor<2x3xi1>, %at: index) -> ({results}) {{
          %c0 = arith.constant 0 : index
          %false = arith.constant false
          %pad = arith.constant -1.0 : f32
          %mask = vector.transfer_read %flags[%c0, %c0], %false : tensor<2x3xi1>, vector<2x3xi1>
          {body}
        }}""",
        **options,
    )


def returned(shape):
    return f"""%e = tensor.empty() : tensor<{shape}xf32>
      %r = vector.transfer_write %v, %e[{", ".join(["%c0"] * len(shape.split("x")))}]
        : vector<{shape}xf32>, tensor<{shape}xf32>
      return %r : tensor<{shape}xf32>"""


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("layout", ["", ' {rt.layout = "{0,1}"}', ' {rt.layout = "{1,0:T(2,2)}"}'])
def test_a_masked_write_leaves_its_operand_as_it_was(layout, checked):
    body = f"""%v = arith.constant dense<[[10., 20.], [30., 40.], [50., 60.]]> : vector<3x2xf32>
      %y = arith.negf %x : {X}
      %z = vector.mask %mask {{
        vector.transfer_write %v, %y[%at, %at] {{{TRANSPOSED}}} : vector<3x2xf32>, {X}
      }} : vector<2x3xi1> -> {X}
      return %z, %y : {X}, {X}"""
    x = counting(4, 3)
    new, old = masked(body, f"{X}, {X}", X + layout, checked=checked)(x, MASK, 1)
    expected = -x
    expected[1, 1], expected[2, 1:] = 10, [20, 40]  # The last column of the mask is out of bounds.
    same(np.asarray(new), expected)
    same(np.asarray(old), -x)


def test_the_passthru_of_a_read_follows_its_permutation_and_broadcast():
    body = f"""%other = arith.constant dense<99.0> : vector<3x4x2xf32>
      %v = vector.mask %mask, %other {{
        vector.transfer_read %x[%at, %c0], %pad
          {{in_bounds = [false, true, false], permutation_map = affine_map<(i, j) -> (j, 0, i)>}}
          : {X}, vector<3x4x2xf32>
      }} : vector<2x3xi1> -> vector<3x4x2xf32>
      {returned("3x4x2")}"""
    x = counting(2, 3)
    read = np.float32(np.where(MASK, [x[1], [-1] * 3], 99))
    same(masked(body, "tensor<3x4x2xf32>")(x, MASK, 1), np.repeat(read.T[:, None], 4, 1))


def test_a_transfer_with_a_mask_of_its_own_obeys_both():
    body = f"""%own = vector.constant_mask [2, 2] : vector<2x3xi1>
      %v = vector.mask %mask {{
        vector.transfer_read %x[%c0, %c0], %pad, %own : {X}, vector<2x3xf32>
      }} : vector<2x3xi1> -> vector<2x3xf32>
      {returned("2x3")}"""
    same(masked(body, "tensor<2x3xf32>")(counting(2, 3), MASK, 0), [[1, -1, -1], [4, 5, -1]])


def test_a_mask_around_no_op_yields_its_tensor():
    body = f"%y = vector.mask %mask {{ vector.yield %x : {X} }} : vector<2x3xi1> -> {X}  return %y : {X}"
    same(masked(body, X)(counting(2, 3), MASK, 0), counting(2, 3))


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize(
    ("type", "layout"), [(X, ""), (X, "{0,1}"), (X, "{1,0:T(2,2)}"), (ANY, "")]
)
def test_the_offsets_of_a_gather_count_in_row_major_order(type, layout, checked):
    offsets = np.array([[0, 1000, 4], [-1, 8, -1000]])
    body = f"""%offsets = arith.constant dense<{offsets.tolist()}> : vector<2x3xindex>
      %all = arith.constant dense<true> : vector<2x3xi1>
      %other = arith.constant dense<99.0> : vector<2x3xf32>
      %v = vector.mask %mask, %other {{
        vector.gather %x[%at, %c0][%offsets], %all, %other
          : {type}, vector<2x3xindex>, vector<2x3xi1>, vector<2x3xf32> into vector<2x3xf32>
      }} : vector<2x3xi1> -> vector<2x3xf32>
      {returned("2x3")}"""
    stated = f' {{rt.layout = "{layout}"}}' if layout else ""
    x = counting(3, 8).T[::2]
    found = masked(body, "tensor<2x3xf32>", type + stated, checked=checked)(x, MASK, 1)
    same(found, np.where(MASK, x.ravel().take(3 + offsets, mode="clip"), 99))


def test_a_read_of_rank_0_has_a_mask_of_one_lane():
    f = compiled("""func.func @f(%x: tensor<f32>, %c: i1, %pad: f32) -> f32 {
      %mask = vector.broadcast %c : i1 to vector<1xi1>
      %other = arith.constant dense<9.0> : vector<f32>
      %v = vector.mask %mask, %other {
        vector.transfer_read %x[], %pad : tensor<f32>, vector<f32>
      } : vector<1xi1> -> vector<f32>
      %r = vector.extract %v[] : f32 from vector<f32>
      return %r : f32
    }""")
    assert [f(np.float32(2), c, -1) for c in (True, False)] == [2, 9]
