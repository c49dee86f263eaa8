"""Built libraries under each convention, called from C and through `rt.load`."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import upstream
from kernels import counting, identity, in_fresh_python, refused, same

import rt_types as rt

LONG = "too few elements" + ", really" * 1000

KERNELS = f"""
rt.export @scale
func.func private @scale(%ctx: !rt.kernel_context, %by: f32, %x: memref<?xf32>) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %y = memref.alloc(%n) : memref<?xf32>
  %few = arith.cmpi sle, %n, %c1 : index
  scf.if %few {{ rt.set_error %ctx, "{LONG}" }}
  scf.for %i = %c0 to %n step %c1 {{
    %v = memref.load %x[%i] : memref<?xf32>
    %w = arith.mulf %v, %by : f32
    memref.store %w, %y[%i] : memref<?xf32>
  }}
  %count = arith.index_cast %n : index to i32
  rt.set_output %ctx, 0, %count : i32
  rt.set_output %ctx, 1, %y : memref<?xf32>
  return
}}
func.func @same(%x: memref<2xi8>) -> memref<2xi8> {{ return %x : memref<2xi8> }}
"""

TASKS = """
async.func @fill(%v: i32, %ok: i1) -> !async.value<memref<2xi32>> {
  %t, %r = async.execute -> !async.value<memref<2xi32>> {
    %m = memref.alloc() : memref<2xi32>
    cf.assert %ok, "not ok"
    linalg.fill ins(%v : i32) outs(%m : memref<2xi32>)
    async.yield %m : memref<2xi32>
  }
  %m = async.await %r : !async.value<memref<2xi32>>
  async.return %m : memref<2xi32>
}
func.func @unawaited(%x: memref<100000xi32>) {
  %seven = arith.constant 7 : i32
  %t = async.execute { linalg.fill ins(%seven : i32) outs(%x : memref<100000xi32>) }
  return
}
"""

PRELUDE = """
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include "k.h"
#define FIELDS(m) &m.allocated, &m.aligned, &m.offset, &m.sizes[0], &m.strides[0]
"""


def run_c(command, source, options, main, definitions="", others=()):
    """The program asserts what it expects, and must leak nothing."""
    for verb, output in ("header", "k.h"), ("build", "k.so"):
        assert command(verb, "-", "-o", output, *options, input=source).output == ""
    Path("main.c").write_text(f"{PRELUDE}{definitions}\nint main(void) {{ {main} }}")
    flags = ["-Wall", "-Werror", "-fsanitize=address", "-rdynamic"]
    upstream.run("gcc", *flags, "main.c", "./k.so", *others, "-o", "program")
    done = subprocess.run(["./program"], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_xla_from_c(command):
    run_c(command, KERNELS, ["--convention", "xla"], f"""
      float by = 2, data[] = {{1, 2, 3}};
      rt_memref_1d_f32 x = {{data, data, 0, {{3}}, {{1}}}};
      rt_result_scale r;
      rt_xla_context context = {{.results = &r}}, *pointer = &context;
      void *args[] = {{&pointer, &by, FIELDS(x)}};
      scale(args);
      assert(!context.failed && !context.message && r.result0 == 3 && r.result1.aligned[2] == 6);
      free(r.result1.allocated);

      x.sizes[0] = 1;
      scale(args);
      assert(context.failed && strstr(context.message, "{LONG}"));
      free(context.message);

      void *wrong[] = {{&pointer, FIELDS(x)}};
      same(wrong);
      assert(context.failed && strstr(context.message, "args[4] points to the size 1"));
      free(context.message);""")  # fmt: skip


def test_results_to_outs_from_c(command):
    run_c(command, KERNELS, ["--convention", "xla", "--results-to-outs"], """
      float by = 2, data[] = {1, 2, 3}, room[3] = {0};
      rt_memref_1d_f32 x = {data, data, 0, {3}, {1}}, y = {room, room, 0, {2}, {1}};
      int32_t count = 0;
      rt_xla_context context, *pointer = &context;
      void *args[] = {&pointer, &by, FIELDS(x), &count, FIELDS(y)};
      scale(args);
      assert(context.failed && strstr(context.message, "its out has size 2") && !count && !room[0]);
      free(context.message);

      y.sizes[0] = 3;
      scale(args);
      assert(!context.failed && count == 3 && room[2] == 6);""")  # fmt: skip


def test_xla_through_load(command):
    command("build", "-", "-o", "k.so", "--convention", "xla", input=KERNELS)
    library, x, pair = rt.load("k.so", KERNELS, convention="xla"), counting(3), np.ones(2, np.int8)
    count, y = library.scale(2.0, x)
    assert count == 3
    same(y, 2 * x)
    assert np.shares_memory(library.same(pair), pair)
    with refused(rt.KernelError, LONG):
        library.scale(2.0, x[:1])


def test_results_to_outs_through_load(command):
    command("build", "-", "-o", "k.so", "--convention", "xla", "--results-to-outs", input=KERNELS)
    library = rt.load("k.so", KERNELS, convention="xla", results_to_outs=True)
    x, out = counting(3), np.zeros(6, np.float32)
    assert library.scale(2.0, x, out[::2]) == 3
    same(out, [2, 0, 4, 0, 6, 0])
    with refused(rt.KernelError, "result 1 has size 3 on axis 0, but its out has size 6"):
        library.scale(2.0, x, out)
    with refused(rt.ArgumentError, "only under 'xla'"):
        rt.load("k.so", KERNELS, results_to_outs=True)


TWO_RESULTS = """
!t = tensor<?xf32>
func.func @f(%x: !t, %y: !t) -> (!t, !t) {
  %first = arith.negf %x : !t
  %second = arith.subf %x, %y : !t
  return %first, %second : !t, !t
}"""


def test_results_are_computed_in_their_outs(command):
    command(
        "build", "-", "-o", "k.so", "--convention", "xla", "--results-to-outs", input=TWO_RESULTS
    )
    growth = in_fresh_python(f"""
import numpy as np, resource, rt_types as rt
f = rt.load("./k.so", {TWO_RESULTS!r}, convention="xla", results_to_outs=True).f
f(*np.ones((4, 1), "f4"))
arrays, before = np.ones((4, 1 << 24), "f4"), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
f(*arrays)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
assert arrays[:, -1].tolist() == [1, 1, -1, 0]""")
    assert int(growth) < 1 << 14  # KiB, and a quarter of one result.


def test_nobody_can_tell_that_results_are_computed_in_their_outs(command):
    command(
        "build", "-", "-o", "k.so", "--convention", "xla", "--results-to-outs", input=TWO_RESULTS
    )
    f = rt.load("k.so", TWO_RESULTS, convention="xla", results_to_outs=True).f
    x, outs = counting(5), np.zeros((2, 5), "f4")
    with refused(rt.KernelError, "sizes disagree"):
        f(x, x[1:], *outs)
    with refused(rt.KernelError, "result 1 has size 5"):
        f(x, x, outs[0], outs[1, 1:])
    assert not outs.any()
    f(x, 3 * x, x, outs[1])
    same([x, outs[1]], [-counting(5), -2 * counting(5)])


def test_a_result_is_measured_along_a_dynamic_axis(command):
    source = """func.func @f(%x: memref<?xf32>, %n: index, %axis: index) -> (memref<?xf32>, index) {
      %y = memref.alloc(%n) : memref<?xf32>
      %size = memref.dim %y, %axis : memref<?xf32>
      linalg.copy ins(%x : memref<?xf32>) outs(%y : memref<?xf32>)
      return %y, %size : memref<?xf32>, index
    }"""
    command("build", "-", "-o", "k.so", "--convention", "xla", "--results-to-outs", input=source)
    f = rt.load("k.so", source, convention="xla", results_to_outs=True).f
    out = np.zeros(5, "f4")
    assert f(counting(5), 5, 0, out) == 5
    same(out, counting(5))


@pytest.mark.parametrize("type", ["memref<?xf32>", "memref<3xf32, strided<[?], offset: ?>>"])
def test_an_out_may_be_an_argument_that_a_later_result_views(command, type):
    source = f"""func.func @swap(%a: {type}, %b: {type}) -> ({type}, {type}) {{
      return %b, %a : {type}, {type} }}"""
    command("build", "-", "-o", "k.so", "--convention", "xla", "--results-to-outs", input=source)
    a, b = counting(3), -counting(3)
    rt.load("k.so", source, convention="xla", results_to_outs=True).swap(a, b, a, b)
    same([a, b], [-counting(3), counting(3)])


@pytest.mark.parametrize("options", [[], ["--results-to-outs"]])
def test_every_kind_of_scalar(command, options):
    values = {
        "i1": True,
        "i8": -3,
        "f16": 1.5,
        "i128": -(2**100),
        "complex<f64>": 1 - 2j,
        "index": 9,
    }
    types, names = ", ".join(values), [f"%a{i}" for i in range(len(values))]
    arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, values, strict=True))
    source = f"""func.func @f({arguments}, %ctx: !rt.kernel_context) -> ({types}) {{
      return {", ".join(names)} : {types} }}"""
    command("build", "-", "-o", "k.so", "--convention", "xla", *options, input=source)
    library = rt.load("k.so", source, convention="xla", results_to_outs=bool(options))
    assert library.f(*values.values()) == tuple(values.values())


@pytest.mark.parametrize(
    ("convention", "symbol"),
    [("unrolled", "f"), ("c-interface", "_mlir_ciface_f"), ("bare-ptr", "f"), ("xla", "f")],
)
def test_one_convention_gives_one_symbol(command, convention, symbol):
    source = """
    memref.global "private" constant @g : memref<2xi32> = dense<[4, 5]>
    func.func @f(%x: memref<3xf32>) -> (memref<3xf32>, memref<2xi32>) {
      %g = memref.get_global @g : memref<2xi32>
      return %x, %g : memref<3xf32>, memref<2xi32>
    }"""
    command("build", "-", "-o", "k.so", "--convention", convention, input=source)
    assert upstream.run("llvm-nm", "-Dj", "--defined-only", "k.so").split() == [symbol]
    x, g = rt.load("k.so", source, convention=convention).f(counting(3))
    same(x, counting(3))
    same(g, [4, 5])


def test_the_report_sees_exports_outputs_and_async_functions(command):
    scale, _, fill, _ = json.loads(command("abi", "-", "--json", input=KERNELS + TASKS).output)["functions"]  # fmt: skip
    assert scale["is_public"]
    assert [result["type"] for result in scale["results"]] == ["i32", "memref<?xf32>"]
    assert [argument["name"] for argument in fill["arguments"]] == ["v", "ok"]


@pytest.mark.parametrize(
    ("convention", "call"),
    [
        ("c-interface", "return _mlir_ciface_fill(v, ok);"),
        ("bare-ptr", "return fill(v, ok);"),
        (
            "xla",
            """void *handle; rt_xla_context context = {.results = &handle}, *pointer = &context;
            fill((void *[]){&pointer, &v, &ok}); return handle;""",
        ),
    ],
)
def test_handles_from_c(command, convention, call):
    run_c(command, TASKS, ["--convention", convention], """
      for (int i = 0; i < 200; i++) {
        void *good = start(i, true), *bad = start(i, false);
        rt_memref_1d_i32 m = *(rt_memref_1d_i32 *)rt_async_content(good);
        assert(rt_async_wait(good) && !rt_async_message(good));
        rt_async_drop(good);
        char *message = rt_async_message(bad);
        assert(!rt_async_wait(bad) && !rt_async_content(bad) && strstr(message, "not ok"));
        rt_async_drop(bad);
        assert(m.aligned[1] == i);
        free(m.allocated);
        free(message);
      }""", f"static void *start(int32_t v, bool ok) {{ {call} }}")  # fmt: skip


@pytest.mark.parametrize("name", ["malloc", "getenv", "fopen", "pthread_cond_wait"])
def test_no_export_can_shadow_what_the_support_code_calls(command, name):
    source = f"""func.func @{name}() {{
      %t = async.execute {{ async.yield }}
      async.await %t : !async.token
      return }}"""
    result = command("build", "-", "-o", "f.o", input=source)
    assert result.exit_code and name in result.output and "rename" in result.output


@pytest.mark.parametrize(
    "run", ["CALL", "%t = async.execute { CALL }  async.await %t : !async.token"]
)
def test_a_handler_in_c_fails_with_its_own_message(command, run):
    call = "func.call @check(%ctx, %x) : (!rt.kernel_context, i32) -> ()"
    source = f"""
    func.func private @check(!rt.kernel_context, i32) attributes {{rt.custom_call = "positive"}}
    func.func @f(%ctx: !rt.kernel_context, %x: i32) {{ {run.replace("CALL", call)}  return }}"""
    handler = 'void positive(void *c, int32_t x) { if (x < 1) rt_set_error(c, "%d is too low"); }'
    run_c(command, source, ["--convention", "xla"], """
      rt_xla_context context, *pointer = &context;
      int32_t x = 0;
      f((void *[]){&pointer, &x});
      assert(context.failed && strstr(context.message, "'positive' failed: %d is too low"));
      free(context.message);
      x = 1;
      f((void *[]){&pointer, &x});
      assert(!context.failed);""", handler)  # fmt: skip


def test_a_handle_passes_between_libraries(command):
    other = """func.func @first(%v: !async.value<memref<2xi32>>) -> i32 {
      %m = async.await %v : !async.value<memref<2xi32>>
      %x = affine.load %m[0] : memref<2xi32>
      return %x : i32 }"""
    command("build", "-", "-o", "other.so", input=other)
    run_c(command, TASKS, [], """
      for (int i = 0; i < 200; i++) {
        void *value = fill(i, true);
        assert(first(value) == i);
        free(((rt_memref_1d_i32 *)rt_async_content(value))->allocated);
        rt_async_drop(value);
      }""", "int32_t first(void *);", ["./other.so"])  # fmt: skip


@pytest.mark.parametrize("convention", ["unrolled", "xla"])
def test_a_loaded_library_keeps_its_tasks_inside(command, convention):
    command("build", "-", "-o", "k.so", "--convention", convention, input=TASKS)
    library, x = rt.load("k.so", TASKS, convention=convention), np.zeros(100000, np.int32)
    library.unawaited(x)
    assert x[-1] == 7
    with refused(rt.ArgumentError, "use rt.compile"):
        library.fill(1, True)


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (TASKS, ["--target", "wasm32"], "needs the threads of Linux"),
        (TASKS + "func.func @getenv() { return }", [], "the C library's getenv"),
        (identity("memref<*xf32>"), ["--convention", "xla"], "needs a rank"),
        (identity("memref<?xf32>"), ["--convention", "bare-ptr"], "must all be static"),
        (identity("!async.value<memref<*xf32>>"), [], "give the memref a rank"),
        (identity("f32"), ["--convention", "fast"], "unknown convention"),
        (identity("f32"), ["--results-to-outs"], "only under 'xla'"),
        (
            """func.func @f(%t: !async.token, %x: memref<f32>) -> (!async.token, memref<f32>) {
              return %t, %x : !async.token, memref<f32> }""",
            ["--convention", "xla", "--results-to-outs"],
            "a task may still write it",
        ),
        (
            """func.func private @g(!async.token)
            func.func @f(%t: !async.token) { call @g(%t) : (!async.token) -> ()  return }""",
            [],
            "external code",
        ),
    ],
)
def test_what_cannot_be_built(command, source, options, words):
    result = command("build", "-", "-o", "k.o", *options, input=source)
    assert result.exit_code == 1
    assert words in result.output
