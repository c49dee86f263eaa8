"""A slice that goes back where it came from is updated in place."""

import numpy as np
import pytest
from allocations import Counted
from kernels import compiled, refused, same

import rt_types as rt


def by_tiles(update, back="%i"):
    """`update` turns the slice %s of 4 rows into %u. %a has the same rows of the argument."""
    return f"""
    !t = tensor<?x300xf32>
    func.func @f(%x: !t, %w: tensor<300x300xf32>, %rows: index, %at: index) -> !t {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %one = arith.constant 1.0 : f32
      %n = tensor.dim %x, %c0 : !t
      %r = scf.for %i = %c0 to %n step %rows iter_args(%t = %x) -> !t {{
        %from = arith.muli %i, %c1 : index
        %to = arith.muli {back}, %c1 : index
        %s = tensor.extract_slice %t[%from, 0][%rows, 300][1, 1] : !t to !t
        %a = tensor.extract_slice %x[%i, 0][%rows, 300][1, 1] : !t to !t
        {update}
        %v = tensor.insert_slice %u into %t[%to, 0][%rows, 300][1, 1] : !t into !t
        scf.yield %v : !t
      }}
      return %r : !t
    }}"""


def with_element(s, place, value):
    s = s.copy()
    s[place] = value
    return s


ROW_BY_ROW = """
  %m = tensor.dim %s, %c0 : !t
  %u = scf.for %j = %c1 to %m step %c1 iter_args(%q = %s) -> !t {
    %h = tensor.dim %q, %c0 : !t
    %is_last = arith.cmpi eq, %h, %at : index
    %row = tensor.extract_slice %q[%j, 5][1, 290][1, 1] : !t to tensor<290xf32>
    %d = arith.negf %row : tensor<290xf32>
    %e = tensor.insert_slice %d into %q[%j, 5][1, 290][1, 1] : tensor<290xf32> into !t
    %g = scf.if %is_last -> !t {
      scf.yield %e : !t
    } else {
      %p = tensor.insert %one into %e[%j, %c0] : !t
      scf.yield %p : !t
    }
    scf.yield %g : !t
  }"""
IN_PLACE = {
    "nothing": ("%u = tensor.cast %s : !t to !t", lambda s, w: s),
    "insert": ("%u = tensor.insert %one into %s[%at, %c1] : !t", lambda s, w: with_element(s, (2, 1), 1)),
    "chain": ("%p = arith.addf %s, %a : !t\n%u = arith.mulf %p, %s : !t", lambda s, w: 2 * s * s),
    "matmul": ("%p = linalg.matmul ins(%a, %w : !t, tensor<300x300xf32>) outs(%s : !t) -> !t\n%u = arith.negf %p : !t", lambda s, w: -(s + s @ w)),
    "nested": (ROW_BY_ROW, lambda s, w: with_element(with_element(s, np.s_[1:, 5:295], -s[1:, 5:295]), np.s_[1:, 0], 1)),
}  # fmt: skip
REREAD = """%p = tensor.insert %one into %s[%c0, %c0] : !t
  %old = tensor.extract %t[%i, %c0] : !t
  %u = tensor.insert %old into %p[%c0, %c1] : !t"""
REVERSED = """%u = tensor.generate %rows {
  ^bb0(%y: index, %z: index):
    %last = arith.subi %rows, %c1 : index
    %other = arith.subi %last, %y : index
    %here = tensor.extract %s[%y, %z] : !t
    %there = tensor.extract %s[%other, %z] : !t
    %d = arith.subf %here, %there : f32
    tensor.yield %d : f32
  } : !t"""
OTHERS = {
    "reread": (REREAD, lambda s, w: with_element(s, np.s_[0, :2], [1, s[0, 0]])),
    "reversed": (REVERSED, lambda s, w: s - s[::-1]),
}
X, W = (np.random.default_rng(0).integers(-9, 9, (n, 300)).astype("f4") for n in (40, 300))


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("name", IN_PLACE | OTHERS)
def test_a_loop_of_updates(name, checked):
    update, law = (IN_PLACE | OTHERS)[name]
    f = Counted(by_tiles(update), checked=checked)
    same(f(X, W, 4, 2), np.concatenate([law(tile, W) for tile in np.split(X, 10)]))
    assert f.total <= (1 if name in IN_PLACE else 21)


@pytest.mark.parametrize("name", ["insert", "chain"])
def test_a_slice_that_goes_elsewhere(name):
    update, law = IN_PLACE[name]
    expected = X.copy()
    for tile in range(0, 40, 4):
        s = expected[tile : tile + 4]
        expected[2:6] = (s + X[tile : tile + 4]) * s if name == "chain" else law(s, W)
    same(compiled(by_tiles(update, back="%at"))(X, W, 4, 2), expected)


def test_an_index_is_checked_against_the_slice():
    with refused(rt.KernelError, "index 4 is out of bounds on axis 0, of size 4"):
        compiled(by_tiles(IN_PLACE["insert"][0]), checked=True)(X, W, 4, 4)


@pytest.mark.parametrize(("type", "back"), [("i8", 4), ("i16", 260)])
def test_a_place_that_is_computed_again_after_the_update(type, back):
    f = compiled(f"""
    !t = tensor<300xf32>
    func.func @f(%x: !t, %at: i64, %new: f32) -> !t {{
      %c1 = arith.constant 1 : index
      %byte = arith.trunci %at : i64 to i8
      %from = arith.index_cast %byte : i8 to index
      %s = tensor.extract_slice %x[%from][2][1] : !t to tensor<2xf32>
      %u = tensor.insert %new into %s[%c1] : tensor<2xf32>
      %again = arith.trunci %at : i64 to {type}
      %to = arith.index_cast %again : {type} to index
      %v = tensor.insert_slice %u into %x[%to][2][1] : tensor<2xf32> into !t
      return %v : !t
    }}""")
    x = np.arange(300, dtype="f4")
    same(f(x, 260, -1), with_element(x, np.s_[back : back + 2], [4, -1]))
