import numpy as np
import pytest
from kernels import compiled, refused, same

import rt_types as rt


def counting_loop(type, keyword=""):
    return compiled(f"""
    func.func @f(%from: {type}, %to: {type}, %step: {type}) -> (i64, {type}) {{
      %c0 = arith.constant 0 : i64
      %c1 = arith.constant 1 : i64
      %r:2 = scf.for {keyword} %i = %from to %to step %step iter_args(%n = %c0, %last = %to) -> (i64, {type}) : {type} {{
        %next = arith.addi %n, %c1 : i64
        scf.yield %next, %i : i64, {type}
      }}
      return %r#0, %r#1 : i64, {type}
    }}""")


def test_for_is_pythons_range_even_at_the_end_of_its_type():
    for type, top in ("i8", 127), ("index", 2**63 - 1):
        f = counting_loop(type)
        for bounds in (
            (0, 10, 3),
            (-5, 5, 1),
            (3, 3, 1),
            (7, 2, 1),
            (top - 9, top, 4),
            (-top, top, top),
        ):
            assert f(*bounds) == (len(range(*bounds)), (range(*bounds) or [bounds[1]])[-1])


def test_an_unsigned_for():
    assert counting_loop("i8", "unsigned")(100, 250, 50) == (3, 200 - 256)


@pytest.mark.parametrize("step", [0, -1])
def test_a_step_that_would_never_end_is_an_error(step):
    with refused(rt.KernelError, "step", f"not {step}"):
        counting_loop("index")(0, 5, step)


def test_while_and_if():
    collatz = compiled("""
    func.func @f(%start: i64) -> i64 {
      %c0 = arith.constant 0 : i64
      %c1 = arith.constant 1 : i64
      %c3 = arith.constant 3 : i64
      %r:2 = scf.while (%n = %start, %k = %c0) : (i64, i64) -> (i64, i64) {
        %go = arith.cmpi ne, %n, %c1 : i64
        scf.condition(%go) %n, %k : i64, i64
      } do {
      ^bb0(%n: i64, %k: i64):
        %odd = arith.trunci %n : i64 to i1
        %next = scf.if %odd -> i64 {
          %t = arith.muli %n, %c3 : i64
          %u = arith.addi %t, %c1 : i64
          scf.yield %u : i64
        } else {
          %h = arith.shrui %n, %c1 : i64
          scf.yield %h : i64
        }
        %count = arith.addi %k, %c1 : i64
        scf.yield %next, %count : i64, i64
      }
      return %r#1 : i64
    }""")
    assert [collatz(1), collatz(6), collatz(27)] == [0, 8, 111]


def test_switches_and_regions_with_blocks():
    f = compiled("""
    func.func @f(%k: index, %a: f32, %b: f32) -> f32 {
      %r = scf.index_switch %k -> f32
      case 4294967297 { scf.yield %a : f32 }
      case -2 { scf.yield %b : f32 }
      default {
        %inner = scf.execute_region -> f32 {
          %sum = arith.addf %a, %b : f32
          cf.switch %k : index, [default: ^done(%sum : f32), 5: ^done(%b : f32), 6: ^negate]
        ^never:
          %loop = arith.negf %loop : f32
          cf.br ^done(%loop : f32)
        ^done(%x: f32):
          scf.yield %x : f32
        ^negate:
          %minus = arith.negf %a : f32
          scf.yield %minus : f32
        }
        scf.yield %inner : f32
      }
      return %r : f32
    }""")
    assert [f(k, 1, 2) for k in (2**32 + 1, -2, 1, 5, 6)] == [1, 2, 3, 2, -1]


def test_memrefs_swap_around_a_loop_of_branches():
    f = compiled("""
    func.func @f(%a: memref<?xi8>, %b: memref<?xi8>, %n: i32) -> memref<?xi8> {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      cf.br ^loop(%a, %b, %n : memref<?xi8>, memref<?xi8>, i32)
    ^done:
      return %x : memref<?xi8>
    ^loop(%x: memref<?xi8>, %y: memref<?xi8>, %left: i32):
      %is_done = arith.cmpi eq, %left, %c0 : i32
      %fewer = arith.subi %left, %c1 : i32
      cf.cond_br %is_done, ^done, ^loop(%y, %x, %fewer : memref<?xi8>, memref<?xi8>, i32)
    }""")
    a, b = np.int8([1]), np.int8([2, 3])
    same(f(a, b, 4), a)
    same(f(a, b, 5), b)


def test_functions_as_values_and_from_libm():
    module = rt.compile("""
    func.func private @cbrt(f64) -> f64
    func.func private @cos(%x: f64) -> f64 { return %x : f64 }
    func.func @apply(%g: (f64) -> f64, %x: f64) -> f64 {
      %r = func.call_indirect %g(%x) : (f64) -> f64
      return %r : f64
    }
    func.func @f(%outside: i1, %x: f64) -> (f64, f64) {
      %a = func.constant @cbrt : (f64) -> f64
      %b = func.constant @cos : (f64) -> f64
      %g = arith.select %outside, %a, %b : (f64) -> f64
      %r = func.call @apply(%g, %x) : ((f64) -> f64, f64) -> f64
      %real = math.cos %x : f64
      return %r, %real : f64, f64
    }""")
    assert (module.f(True, 8), module.f(False, 8)) == ((2, np.cos(8)), (8, np.cos(8)))
    with refused(rt.ArgumentError, "@apply cannot be called", "(f64) -> f64"):
        module.apply(abs, 1.0)


def test_a_recursion_without_end_is_an_error():
    f = compiled("""
    func.func @f(%n: i64) -> f64 {
      %c0 = arith.constant 0 : i64
      %c1 = arith.constant 1 : i64
      %is_done = arith.cmpi eq, %n, %c0 : i64
      %r = scf.if %is_done -> f64 {
        %one = arith.constant 1.0 : f64
        scf.yield %one : f64
      } else {
        %m = arith.subi %n, %c1 : i64
        %inner = func.call @f(%m) : (i64) -> f64
        %x = math.cos %inner : f64
        scf.yield %x : f64
      }
      return %r : f64
    }""")
    with refused(rt.KernelError, "recursion of @f", "stack"):
        f(-1)
    assert f(20_000) == pytest.approx(0.7390851332)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('%0 = "test.op"() : () -> i32', ["test.op"]),
        (
            "%0 = arith.constant dense<1> : memref<2xi32>  memref.dealloc %0 : memref<2xi32>",
            ["memref.global"],
        ),
        (
            "%0 = memref.alloc() : memref<2xi64>  %1 = arith.index_cast %0 : memref<2xi64> to memref<2xindex>  memref.dealloc %1 : memref<2xindex>",
            ["whole memref"],
        ),
        (
            "%0 = memref.alloc() : memref<2xf32>  %1 = builtin.unrealized_conversion_cast %0 : memref<2xf32> to memref<2xi64>  memref.dealloc %1 : memref<2xi64>",
            ["stored"],
        ),
        ("%0 = arith.constant 1 : i5000  %1 = arith.xori %0, %0 : i5000", ["4096 bits"]),
        ("%0 = memref.alloc() : memref<2xmemref<f32>>", ["memref.alloc", "one by one"]),
        ("%0 = arith.constant 1.0 : f80  %1 = arith.fptosi %0 : f80 to i8", ["constant", "f80"]),
        (
            "%0 = arith.constant 1 : i32  %1 = arith.sitofp %0 : i32 to f128",
            ["arith.sitofp", "f128"],
        ),
    ],
)
def test_what_is_left_over_has_its_name_and_place(body, words):
    with refused(rt.CompileError, "<string>:2:", "note:", *words):
        rt.compile(f"func.func @f() {{\n  {body}\n  return\n}}")


def test_a_constant_step_never_wraps_the_induction_variable_around():
    f = compiled("""
    func.func @f(%from: i64, %to: i64) -> i64 {
      %c2 = arith.constant 2 : i64
      %r = scf.for %i = %from to %to step %c2 iter_args(%last = %to) -> i64 : i64 { scf.yield %i : i64 }
      return %r : i64
    }""")
    assert f(2**63 - 7, 2**63 - 2) == 2**63 - 3
    with refused(rt.KernelError, "overflow"):
        f(2**63 - 4, 2**63 - 1)


@pytest.mark.parametrize(
    ("type", "mark", "expected"), [("i8", "", 3), ("i8", "{llvm.zeroext}", 253), ("i1", "", 1)]
)
def test_a_narrow_integer_is_extended_for_c(type, mark, expected):
    f = compiled(f"""
    func.func private @abs({type} {mark}) -> i32
    func.func @f(%x: i32) -> i32 {{
      %narrow = arith.trunci %x : i32 to {type}
      %r = func.call @abs(%narrow) : ({type}) -> i32
      return %r : i32
    }}""")
    assert f(0x12FD) == expected
