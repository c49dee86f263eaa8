"""`rt.export`, `rt.set_output` and `rt.set_error`."""

import numpy as np
import pytest
from kernels import PATIENCE, compiled, counting, refused, same

import rt_types as rt

CONTEXT = "%ctx: !rt.kernel_context"


def function(body, arguments=""):
    return f"func.func @f({CONTEXT}{arguments and ', '}{arguments}) {{ {body}\n return }}"


def test_an_export_is_public_whatever_the_function_says():
    module = rt.compile("""
    rt.export @f ordinal 1
    rt.export @g ordinal 0
    func.func private @f(%ctx: !rt.execution_context, %x: i32) -> i32 { return %x : i32 }
    func.func private @g() { return }
    func.func private @h() { return }""")
    assert list(module) == ["f", "g"]
    assert module.f(7) == 7


@pytest.mark.parametrize(
    ("exports", "words"),
    [
        ("rt.export @missing", "no function @missing"),
        ("rt.export @declared", "with a body"),
        ("rt.export @f\nrt.export @f", "twice"),
        ("rt.export @f ordinal 0\nrt.export @g ordinal 0", "the ordinal 0"),
        ("rt.export @f ordinal 0\nrt.export @g ordinal 2", "0 to 1, got 2"),
    ],
)
def test_a_wrong_export(exports, words):
    with refused(rt.ParseError, words):
        rt.compile(f"""{exports}
        func.func private @declared()
        func.func @f() {{ return }}
        func.func @g() {{ return }}""")


def test_an_error_stops_the_call_at_any_depth():
    f = compiled("""
    func.func private @deep(%ctx: !rt.kernel_context, %x: memref<i32>) {
      %one = arith.constant 1 : i32
      rt.set_error %ctx, "100% {wrong} %s"
      memref.store %one, %x[] : memref<i32>
      return
    }""" + function("func.call @deep(%ctx, %x) : (!rt.kernel_context, memref<i32>) -> ()", "%x: memref<i32>"))  # fmt: skip
    x = np.zeros((), np.int32)
    with refused(rt.KernelError, ":4:", "100% {wrong} %s"):
        f(x)
    assert x == 0


@pytest.mark.parametrize(
    "loop",
    [
        "scf.for %i = %c0 to %n step %c1 { SET }",
        "affine.for %i = 0 to %n { SET }",
        "scf.parallel (%i) = (%c0) to (%n) step (%c1) { SET }",
        """scf.while (%j = %c0) : (index) -> index {
             %more = arith.cmpi slt, %j, %n : index
             scf.condition(%more) %j : index
           } do { ^body(%i: index):
             scf.execute_region { SET
               scf.yield }
             %next = arith.addi %i, %c1 : index
             scf.yield %next : index
           }""",
        """cf.br ^test(%c0 : index)
           ^test(%i: index):
             %more = arith.cmpi slt, %i, %n : index
             %flag = arith.extui %more : i1 to i32
             cf.switch %flag : i32, [default: ^end, 1: ^body]
           ^body: SET
             %next = arith.addi %i, %c1 : index
             cf.cond_br %more, ^test(%next : index), ^end
           ^end:""",
    ],
)
def test_the_last_write_wins_and_none_is_an_error(loop):
    constants = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n"
    setting = """%m = memref.alloca() : memref<index>
        memref.store %i, %m[] : memref<index>
        rt.set_output %ctx, 1, %i : index
        rt.set_output %ctx, 0, %m : memref<index>"""
    f = compiled(function(constants + loop.replace("SET", setting), "%n: index"))
    assert f(5) == (4, 4)
    with refused(rt.KernelError, "without setting output 0"):
        f(0)


@pytest.mark.parametrize("type", ["memref<?xf32>", "memref<*xf32>"])
def test_an_output_that_views_an_argument(type):
    body = f"scf.if %ok {{ rt.set_output %ctx, 0, %x : {type} }}"
    f, x = compiled(function(body, f"%ok: i1, %x: {type}")), counting(3)
    x.flags.writeable = False
    result = f(True, x)
    same(result, x)
    assert np.shares_memory(result, x)
    assert not result.flags.writeable
    with refused(rt.KernelError, "output 0"):
        f(False, x)


def test_a_callee_sets_the_outputs_of_its_caller():
    module = rt.compile("""
    func.func private @second(%ctx: !rt.kernel_context, %x: f32) -> f32 {
      rt.set_output %ctx, 1, %x : f32
      %y = arith.addf %x, %x : f32
      return %y : f32
    }
    func.func @g(%ctx: !rt.kernel_context, %x: f32) {
      rt.set_output %ctx, 0, %x : f32
      return
    }""" + function("""
      %y = func.call @second(%ctx, %x) : (!rt.kernel_context, f32) -> f32
      func.call @g(%ctx, %y) : (!rt.kernel_context, f32) -> ()""", "%x: f32"))  # fmt: skip
    assert (module.f(x=3.0), module.g(3.0)) == ((6.0, 3.0), 3.0)


def test_an_async_value_as_an_output():
    f = compiled(function("""
      scf.if %ok {
        %t, %v = async.execute -> !async.value<i32> { async.yield %x : i32 }
        rt.set_output %ctx, 0, %v : !async.value<i32>
      }""", "%ok: i1, %x: i32"))  # fmt: skip
    assert f(True, 4).result(PATIENCE) == 4
    with refused(rt.KernelError, "output 0"):
        f(False, 4)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (function("rt.set_output %ctx, 1, %x : f32", "%x: f32"), "never output 0"),
        (function("rt.set_output %ctx, -1, %x : f32", "%x: f32"), "no -1"),
        (
            function("rt.set_output %ctx, 0, %x : f32\nrt.set_output %ctx, 0, %y : i8", "%x: f32, %y: i8"),
            "one type",
        ),
        (function("async.execute { rt.set_output %ctx, 0, %x : f32 }", "%x: f32"), "outside any task"),
        (
            f"func.func @f({CONTEXT}, %x: f32) -> f32 {{ rt.set_output %ctx, 0, %x : f32\nreturn %x : f32 }}",
            "also declares results",
        ),
    ],
)  # fmt: skip
def test_wrong_outputs(source, words):
    with refused(rt.ParseError, words):
        rt.compile(source)
