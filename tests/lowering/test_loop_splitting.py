"""An innermost loop over tiles has no division, whatever its start and its step."""

import random
import re
from functools import partial

import ml_dtypes
import numpy as np
import pytest
import upstream
from kernels import compiled, counting, refused, same

import rt_types as rt
from rt_types.abi.targets import find_target
from rt_types.dialects.syntax.source import read_module
from rt_types.lowering.passes import ALL_PASSES, PASSES
from rt_types.lowering.pipeline import run_passes

ROUNDS = 24
TILES = [
    "(3,5)",
    "(2,4)",
    "(3)",
    "(7,50)",
    "(8,128)(2,1)",
    "(*,7)",
    "(*,24)",
    "(6,20)(4,3)",
    "(*,3)(2,2)",
]
SIZE = 150


def typed(layout, shape="?x?", element="f32"):
    return f"memref<{shape}x{element}, #rt.layout<{layout}>>"


def walk(a, b, rows, columns, step="%step", sums=True):
    """For j from %low to %high, b[i, j] = a[row, column], or -1 if that is out of bounds.

    `rows` and `columns` are the factors of i and j in the two, to which %down and %right add.
    """
    subscripts = "\n".join(
        f"""%{name}i = arith.constant {factors[0]} : index
        %{name}j = arith.constant {factors[1]} : index
        %{name}0 = arith.muli %i, %{name}i : index
        %{name}1 = arith.muli %{name}j, %j : index
        %{name}2 = arith.addi %{name}0, %{name}1 : index
        %{name} = arith.addi %{name}2, %{offset} : index
        %{name}.fits = arith.cmpi ult, %{name}, %size : index"""
        for name, factors, offset in (("row", rows, "down"), ("column", columns, "right"))
    )
    return f"""func.func @f(%a: {a}, %b: {b}, %low: index, %high: index, %step: index,
                            %down: index, %right: index) -> f32 {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %c9 = arith.constant 9 : index
      %size = arith.constant {SIZE} : index
      %none = arith.constant -1.0 : f32
      {"%all =" * sums} scf.for %i = %c0 to %c9 step %c1 {"iter_args(%s = %none) -> f32" * sums} {{
        {"%row.sum =" * sums} scf.for %j = %low to %high step {step}
            {"iter_args(%sum = %s) -> f32" * sums} {{
          {subscripts}
          %fits = arith.andi %row.fits, %column.fits : i1
          %x = scf.if %fits -> f32 {{
            %v = memref.load %a[%row, %column] : {a}
            scf.yield %v : f32
          }} else {{
            scf.yield %none : f32
          }}
          memref.store %x, %b[%i, %j] : {b}
          {"%more = arith.addf %sum, %x : f32  scf.yield %more : f32" * sums}
        }}
        {"scf.yield %row.sum : f32" * sums}
      }}
      return {"%all" if sums else "%none"} : f32
    }}"""


def random_walk(seed):
    rng = random.Random(seed)
    layouts = [f"{{{rng.choice(['1,0', '1,0', '0,1'])}:T{rng.choice(TILES)}}}" for _ in "ab"]
    shape = rng.choice(["?x?", f"{SIZE}x{SIZE}"])
    rows, columns = (
        rng.choice([(1, 0), (1, 0), (0, 1), (2, -1)]),
        (0, rng.choice([1, 1, -1, 2, 9])),
    )
    step, sums = rng.choice(["%c1", "%c1", "%c1", "%c3", "%step"]), rng.random() < 0.3
    source = walk(*(typed(layout, shape) for layout in layouts), rows, columns, step, sums)
    return source, layouts, rows, columns, step, sums


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_random_walks(seed):
    source, layouts, rows, columns, step, sums = random_walk(seed)
    rng, a = random.Random(seed), counting(SIZE, SIZE) % 1009
    f = compiled(source, **rng.choice([{}, {}, {"checked": True}]))
    for _ in range(6):
        low, high = rng.choice([0, 1, 13, 77]), rng.choice([0, 14, 131, SIZE, SIZE])
        by = {"%c1": 1, "%c3": 3}.get(step) or rng.choice([1, 2, 5, 127])
        down, right = (rng.randint(-20, 40) + 120 * (n[1] < 0) for n in (rows, columns))
        i, j = np.ix_(range(9), np.arange(low, high, by))
        y, x = i * rows[0] + j * rows[1] + down, i * columns[0] + j * columns[1] + right
        expected, fits = np.zeros_like(a), (y >= 0) & (y < SIZE) & (x >= 0) & (x < SIZE)
        b = rt.relayout(expected, layouts[1])
        expected[i, j] = np.where(fits, a[y % SIZE, x % SIZE], -1)
        total = f(rt.relayout(a, layouts[0]), b, low, high, by, down, right)
        same(np.asarray(b), expected)
        assert total == expected.sum() * sums - 1


def divisions(source):
    """Those in the innermost loops, with the shifts and masks that could stand for some."""
    module = read_module(source)
    run_passes(
        module, ALL_PASSES[: ALL_PASSES.index(PASSES["rt-lower-memrefs"]) + 1], find_target()
    )
    loops = [op for op in module.walk() if op.name == "scf.for"]
    innermost = [loop for loop in loops if sum(op.name == "scf.for" for op in loop.walk()) == 1]
    assert innermost
    ops = [op for loop in innermost for op in loop.walk() if "i1" not in map(str, op.result_types)]
    return [op.name for op in ops if re.search(r"arith\..*(div|rem|shr|and)", op.name)]


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_a_random_walk_does_not_divide(seed):
    assert not divisions(random_walk(seed)[0])


def generic(types, subscripts):
    maps = ", ".join(f"affine_map<(i, j, k) -> ({text})>" for text in subscripts)
    kinds = ", ".join(f'"{"parallel" if n in subscripts[2] else "reduction"}"' for n in "ijk")
    return f"""func.func @f(%a: {types[0]}, %b: {types[1]}, %c: {types[2]}) {{
      linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
          ins(%a, %b : {types[0]}, {types[1]}) outs(%c : {types[2]}) {{
        ^bb0(%x: f32, %y: f32, %z: f32):
          %0 = arith.mulf %x, %y : f32
          %1 = arith.addf %0, %z : f32
          linalg.yield %1 : f32
      }}
      return
    }}"""


@pytest.mark.parametrize(
    "tiles",
    [
        ("(*,2,3)", "(3)", "(4)"),
        ("(3,*,5)", "(6,20)(4,3)", "(7,50)"),
        ("(97)(43)(23)(11)(7)(5)(3)(2)", "(3,5)", "(3,5)"),
    ],
)
def test_a_structured_op_on_tiles_that_do_not_agree(tiles):
    layouts = [f"{{{order}:T{t}}}" for order, t in zip(("2,1,0", "1,0", "1,0"), tiles, strict=True)]
    types = [typed(layouts[0], "?x?x?"), *map(typed, layouts[1:])]
    source = generic(types, ["k, i, j + k", "k, j", "i, j"])
    assert not divisions(source)
    a, b, c = counting(3, 11, 133) % 13, counting(3, 131) % 7, counting(11, 131)
    buffers = list(map(rt.relayout, (a, b, c), layouts))
    compiled(source)(*buffers)
    same(np.asarray(buffers[2]), c + sum(a[k, :, k : k + 131] * b[k] for k in range(3)))


def shifting(type, element, subscript="%before = arith.subi %j, %c1 : index"):
    return f"""func.func @f(%a: {type}) {{
      %c1 = arith.constant 1 : index
      %n = memref.dim %a, %c1 : {type}
      scf.for %j = %c1 to %n step %c1 {{
        {subscript}
        %x = memref.load %a[%c1, %before] : {type}
        %y = memref.load %a[%c1, %j] : {type}
        %z = arith.addi %x, %y : {element}
        memref.store %z, %a[%c1, %j] : {type}
      }}
      return
    }}"""


@pytest.mark.parametrize("tiles", ["T(2,3)", "T(2,50)", "T(3,9)E(4)"])
def test_each_iteration_sees_what_the_last_one_wrote(tiles):
    layout, a = f"{{1,0:{tiles}}}", np.random.default_rng(0).integers(-8, 8, (3, 111))
    buffer = rt.relayout(a.astype(ml_dtypes.int4), layout)
    compiled(shifting(typed(layout, element="i4"), "i4"))(buffer)
    a[1] = (a[1].cumsum() + 8) % 16 - 8
    same(np.asarray(buffer).astype(int), a)


def test_a_subscript_that_is_not_affine_divides():
    layout, a = "{1,0:T(2,3)}", counting(2, 40, dtype=np.int32)
    subscript = "%before = arith.xori %j, %c1 : index"
    source = shifting(typed(layout, element="i32"), "i32", subscript)
    assert divisions(source)
    compiled(source)(buffer := rt.relayout(a, layout))
    for j in range(1, 40):
        a[1, j] += a[1, j ^ 1]
    same(np.asarray(buffer), a)


@pytest.mark.parametrize("step", [0, -2])
def test_the_step_is_still_checked(step):
    layout = "{1,0:T(3,5)}"
    f = compiled(walk(typed(layout), typed(layout), (1, 0), (0, 1)))
    a, b = (rt.relayout(counting(SIZE, SIZE), layout) for _ in "ab")
    assert f(a, b, 5, 5, step, 0, 0) == -1
    with refused(rt.KernelError, f"must be positive, not {step}"):
        f(a, b, 0, 5, step, 0, 0)


SMALL = "{1,0:T(3,5)}"
TILED = typed(SMALL, element="index")


def on_small_tiles(signature, body, others=""):
    """A function that takes %a first, and a call of it with 20×30 numbers."""
    f = compiled(f"""{others}
    func.func @f(%a: {TILED}, {signature} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {body}
    }}""")
    return partial(f, rt.relayout(counting(20, 30, dtype=np.int64), SMALL))


def test_views_may_hold_the_induction_variable_and_the_result_of_a_loop():
    view = "memref<?xindex, strided<[1], offset: ?>>"
    setter = f"""func.func private @set(%view: {view}, %x: index) {{
      %c0 = arith.constant 0 : index
      memref.store %x, %view[%c0] : {view}
      return
    }}"""
    body = f"""%sum = scf.for %j = %c1 to %n step %c1 iter_args(%s = %c0) -> index {{
        %x = memref.load %a[%c0, %j] : {TILED}
        %view = memref.subview %out[%j] [%j] [1] : memref<?xindex> to {view}
        func.call @set(%view, %x) : ({view}, index) -> ()
        %more = arith.addi %s, %x : index
        scf.yield %more : index
      }}
      %head = memref.subview %out[%c0] [%sum] [1] : memref<?xindex> to {view}
      return %head : {view}"""
    f = on_small_tiles(f"%out: memref<?xindex>, %n: index) -> {view}", body, setter)
    same(f(np.zeros(50, np.int64), 4), [0, 2, 3, 4, 0, 0, 0, 0, 0])


def test_a_tile_at_a_dynamic_position_may_be_returned():
    view = "memref<3x5xindex, strided<[5, 1], offset: ?>>"
    body = f"""%c5 = arith.constant 5 : index
      %left = arith.muli %n, %c5 : index
      %tile = memref.subview %a[0, %left] [3, 5] [1, 1] : {TILED} to {view}
      return %tile : {view}"""
    same(on_small_tiles(f"%n: index) -> {view}", body)(2), np.int64(counting(20, 30)[:3, 10:15]))


@pytest.mark.parametrize("step", ["%c1", "%step"])
@pytest.mark.parametrize("factor", [-1, 3, 2**62])
def test_a_subscript_may_overflow_in_the_iterations_that_do_not_use_it(factor, step):
    body = f"""%size = memref.dim %a, %c1 : {TILED}
      %factor = arith.constant {factor} : index
      %sum = scf.for %j = %low to %high step {step} iter_args(%s = %c0) -> index {{
        %k = arith.muli %j, %factor : index
        %fits = arith.cmpi ult, %k, %size : index
        %more = scf.if %fits -> index {{
          %x = memref.load %a[%c0, %k] : {TILED}
          %t = arith.addi %s, %x : index
          scf.yield %t : index
        }} else {{
          scf.yield %s : index
        }}
        scf.yield %more : index
      }}
      return %sum : index"""
    f = on_small_tiles("%low: index, %high: index, %step: index) -> index", body)
    huge = [(-(2**63), 2**63 - 1, 2**62), (7, 2**63 - 1, 2**63 - 1)]
    for bounds in [(-5, 40, 1), *huge * (step == "%step")]:
        subscripts = [j * factor % 2**64 for j in range(*bounds)]
        assert f(*bounds) == sum(k + 1 for k in subscripts if k < 30)


def taps(offsets, around="{}"):
    """The sum of a[0, j + offset], for j below %n and each offset. `around` encloses each load."""
    loads = "\n".join(
        f"""%offset{n} = arith.constant {offset} : index
        %k{n} = arith.addi %j, %offset{n} : index
        %x{n} = {around.format(f"memref.load %a[%c0, %k{n}] : {TILED}")}
        %s{n + 1} = arith.addi %s{n}, %x{n} : index"""
        for n, offset in enumerate(offsets)
    )
    return f"""func.func @f(%a: {TILED}, %n: index) -> index {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %sum = scf.for %j = %c0 to %n step %c1 iter_args(%s0 = %c0) -> index {{
        {loads}
        scf.yield %s{len(offsets)} : index
      }}
      return %sum : index
    }}"""


@pytest.mark.parametrize(
    ("offsets", "around", "divides"),
    [
        ([*range(5)] * 5, "{}", False),
        (range(25), "{}", True),
        ([1], "scf.execute_region -> index {{ %x = {}  scf.yield %x : index }}", False),
    ],
    ids=["alike", "too many", "in a region"],
)
def test_which_subscripts_are_strength_reduced(offsets, around, divides):
    source, a = taps(offsets, around), counting(2, 50, dtype=np.int64)
    assert bool(divisions(source)) == divides
    assert compiled(source)(rt.relayout(a, SMALL), 20) == sum(a[0, n:][:20].sum() for n in offsets)


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("lanes", [1, 3, 40])
def test_a_vector_transfer_on_tiles(lanes, checked):
    """The row may overhang the memref, where it reads as 7 and is not written."""
    type, row = typed(SMALL), f"vector<{lanes}xf32>"
    source = f"""func.func @f(%a: {type}, %i: index, %j: index) -> f32 {{
      %seven = arith.constant 7.0 : f32
      %v = vector.transfer_read %a[%i, %j], %seven : {type}, {row}
      %w = arith.addf %v, %v : {row}
      vector.transfer_write %w, %a[%i, %j] : {row}, {type}
      %sum = vector.reduction <add>, %v : {row} into f32
      return %sum : f32
    }}"""
    assert lanes == 1 or not divisions(source)
    f = compiled(source, checked=checked)
    for j in 0, 4, 48:
        a = counting(5, 50)
        buffer, inside = rt.relayout(a, SMALL), a[4, j : j + lanes]
        assert f(buffer, 4, j) == inside.sum() + 7 * (lanes - inside.size)
        inside *= 2
        same(np.asarray(buffer), a)


def test_a_split_loop_is_still_checked():
    f = compiled(taps([0, 3]), checked=True)
    with refused(rt.KernelError, "index 50 is out of bounds on axis 1, of size 50"):
        f(rt.relayout(counting(2, 50, dtype=np.int64), SMALL), 49)


def test_a_loop_may_take_views_of_tiles_beside_its_accesses():
    view = "memref<3x5xindex, strided<[5, 1], offset: ?>>"
    body = f"""%c5 = arith.constant 5 : index
      %sum = scf.for %j = %c0 to %n step %c5 iter_args(%s = %c0) -> index {{
        %tile = memref.subview %a[0, %j] [3, 5] [1, 1] : {TILED} to {view}
        %x = memref.load %tile[%c1, %c1] : {view}
        %y = memref.load %a[%c0, %j] : {TILED}
        %both = arith.addi %x, %y : index
        %more = arith.addi %s, %both : index
        scf.yield %more : index
      }}
      return %sum : index"""
    a = counting(20, 30)
    assert on_small_tiles("%n: index) -> index", body)(30) == (a[1, 1::5] + a[0, ::5]).sum()


def test_upstream_accepts_the_lowered_text():
    module = read_module(walk(typed("{1,0:T(3,5)}"), typed("{1,0:T(7,50)}"), (1, 0), (0, 1), "%c1"))
    run_passes(module, ALL_PASSES, find_target())
    assert upstream.accepts(str(module))


def test_a_task_may_wait_in_a_segment():
    layout, a = "{1,0:T(2,9)(2,2)}", counting(2, 40, dtype=np.int32)
    type = typed(layout, element="i32")
    waiting = """%before = arith.subi %j, %c1 : index
        %token = async.execute { async.yield }
        async.await %token : !async.token"""
    source = shifting(type, "i32", waiting).replace("@f", "private @g")
    source += f"""func.func @f(%a: {type}) {{
      %token = async.execute {{
        func.call @g(%a) : ({type}) -> ()
        async.yield
      }}
      async.await %token : !async.token
      return
    }}"""
    compiled(source)(buffer := rt.relayout(a, layout))
    same(np.asarray(buffer), [a[0], a[1].cumsum(dtype=np.int32)])
