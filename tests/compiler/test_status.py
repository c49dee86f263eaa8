"""The `status` convention, from C under AddressSanitizer and through `rt.load`."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import upstream
from kernels import PATIENCE, counting, identity, refused

import rt_types as rt

PRELUDE = """#include <assert.h>
#include <stdio.h>
#include <string.h>
#include "k.h"
static char *message;
#define FAILS(call) do { assert((call) != 0); puts(message); k_rt_free(message); } while (0)
#define SUCCEEDS(call) do { message = "stale"; assert((call) == 0 && !message); } while (0)
int main(void) {
  float data[8] = {1, 2, 3, 4, 5, 6, 7, 8};
"""


@pytest.fixture
def from_c(command):
    """The lines that a C body prints. It must neither leak nor touch what it does not own."""

    def run(source, body, **options):
        rt.build(source, "k.o", "status", prefix="k_", **options)
        Path("k.h").write_text(rt.bindings("k.o", "c"))
        flags = "-Wall -Werror -Wno-unused -fsanitize=address,undefined -pthread -I. -lm".split()
        upstream.run("gcc", "k.o", "-xc", "-", *flags, text=f"{PRELUDE}{body}}}")
        done = subprocess.run(["./a.out"], capture_output=True, text=True, timeout=PATIENCE)
        assert (done.returncode, done.stderr) == (0, "")
        return [line for line in done.stdout.splitlines() if not line.startswith("note: ")]

    return run


WRONG_DESCRIPTORS = {
    "data, data, 0, {2, 2}, {2, 1}": "size 3 on axis 1, not 2",
    "data, data, 0, {-1, 3}, {3, 1}": "a size on axis 0, not -1",
    "data, data, 0, {2, 3}, {1, 2}": "stride",
    "data, data, 0, {2, 3}, {4, 1}": "stride",
    "data, data, 1, {2, 3}, {3, 1}": "the offset 0, not 1",
    "data, NULL, 0, {2, 3}, {3, 1}": "`aligned` is null",
    "data, (float *)((char *)data + 1), 0, {2, 3}, {3, 1}": "aligned to 4 bytes",
}


@pytest.mark.parametrize("kind", ["memref", "tensor"])
@pytest.mark.parametrize("index_bits", [32, 64])
def test_a_wrong_descriptor_is_an_error_and_no_result_is_written(from_c, kind, index_bits):
    struct = "rt_memref_2d_f32" + "_index32" * (index_bits == 32)
    calls = "".join(f"FAILS(k_f(&({struct}){{{each}}}, &r, &message));" for each in WRONG_DESCRIPTORS)  # fmt: skip
    body = f"""{struct} r, before, x = {{data, data, 0, {{2, 3}}, {{3, 1}}}};
    memset(&r, 7, sizeof r), memset(&before, 7, sizeof r);
    {calls} FAILS(k_f(NULL, &r, &message)); FAILS(k_f(&x, NULL, &message));
    assert(k_f(NULL, &r, NULL) != 0 && !memcmp(&r, &before, sizeof r));
    /* Neither the strides of an empty array nor that of an axis of size 1 matter. */
    SUCCEEDS(k_f(&({struct}){{NULL, NULL, 5, {{0, 3}}, {{9, 9}}}}, &r, &message));
    k_rt_free(r.allocated);
    SUCCEEDS(k_f(&({struct}){{data, data, 0, {{1, 3}}, {{9, 1}}}}, &r, &message));
    assert(r.aligned[2] == 3);
    k_rt_free(r.allocated);"""
    lines = from_c(identity(f"{kind}<?x3xf32>"), body, index_bits=index_bits)
    reasons = [*WRONG_DESCRIPTORS.values(), "is null", "result 0 of @f is null"]
    for line, reason in zip(lines, reasons, strict=True):
        assert reason in line and "@f" in line


def test_each_result_is_the_callers_own(from_c):
    type, view = "memref<4xf32>", "memref<2xf32, strided<[2], offset: 1>>"
    source = f"""memref.global "private" constant @g : {type} = dense<[9.0, 8.0, 7.0, 6.0]>
    func.func @f(%x: {type}, %c: i1) -> ({f"{type}, " * 5}{view}, memref<*xf32>) {{
      %new = memref.alloc() {{alignment = 64}} : {type}
      memref.copy %x, %new : {type} to {type}
      %g = memref.get_global @g : {type}
      %either = arith.select %c, %g, %new : {type}
      %view = memref.subview %new[1] [2] [2] : {type} to {view}
      %any = memref.cast %x : {type} to memref<*xf32>
      return %x, %new, %new, %g, %either, %view, %any : {f"{type}, " * 5}{view}, memref<*xf32>
    }}"""
    body = """for (int c = 0; c < 2; c++) {
      rt_memref_1d_f32 x = {data, data, 0, {4}, {1}}, r[7];
      rt_unranked_memref any;
      SUCCEEDS(k_f(&x, c, r, r + 1, r + 2, r + 3, r + 4, r + 5, &any, &message));
      r[6] = *(rt_memref_1d_f32 *)any.descriptor;
      k_rt_free(any.descriptor);
      for (int i = 0; i < 7; i++) {
        float *second = r[i].aligned + r[i].offset + r[i].strides[0];
        printf("%g ", *second);
        *second = 0;
        k_rt_free(r[i].allocated);
      }
      puts("");
    }"""
    assert from_c(source, body) == ["2 2 2 8 2 4 2 ", "2 2 2 8 8 4 2 "]


@pytest.mark.parametrize("callee", ["twice", "outer"])
def test_a_tensor_that_a_task_gave_is_not_returned_twice(from_c, callee):
    type = "tensor<?xf32>"
    value, pair = f"!async.value<{type}>", f"{type}, {type}"
    source = f"""func.func @twice(%n: index) -> ({pair}) {{
      %empty = tensor.empty(%n) : {type}
      %token, %v = async.execute -> {value} {{ async.yield %empty : {type} }}
      %a = async.await %v : {value}
      %b = async.await %v : {value}
      return %a, %b : {pair}
    }}
    func.func @outer(%n: index) -> ({pair}) {{
      %r:2 = call @twice(%n) : (index) -> ({pair})
      return %r#0, %r#1 : {pair}
    }}"""
    body = f"""rt_memref_1d_f32 a, b;
    SUCCEEDS(k_{callee}(4, &a, &b, &message));
    k_rt_free(a.allocated);
    k_rt_free(b.allocated);"""
    assert from_c(source, body) == []
    assert "is fresh" not in rt.bindings(source, "c")


@pytest.mark.parametrize(
    "layout", ["[-3, 1], offset: 3", "[-3, ?], offset: ?", "[-3, 1], offset: ?"]
)
def test_a_result_with_a_negative_stride_is_copied(from_c, layout):
    type = f"memref<?x3xf32, strided<{layout}>>"
    body = """rt_memref_2d_f32 x = {data, data, 3, {2, 3}, {-3, 1}}, r;
    SUCCEEDS(k_f(&x, &r, &message));
    for (int i = 0; i < 6; i++)
      printf("%g", r.aligned[r.offset + i / 3 * r.strides[0] + i % 3 * r.strides[1]]);
    k_rt_free(r.allocated);"""
    assert from_c(identity(type), body, checked=True) == ["456123"]


def test_a_failure_frees_what_the_call_had_allocated(from_c):
    source = """func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>, %i: index, %n: i32) -> (tensor<?xf32>, f32, i32) {
      %twice = arith.addf %a, %a : tensor<?xf32>
      %v = tensor.extract %twice[%i] : tensor<?xf32>
      %q = arith.divsi %n, %n : i32
      %sum = arith.addf %twice, %b : tensor<?xf32>
      return %sum, %v, %q : tensor<?xf32>, f32, i32
    }"""
    body = """rt_memref_1d_f32 a = {data, data, 0, {4}, {1}}, b = {data, data, 0, {3}, {1}}, r;
    float v; int32_t q;
    FAILS(k_f(&a, &b, 0, 1, &r, &v, &q, &message));
    FAILS(k_f(&a, &a, 4, 1, &r, &v, &q, &message));
    FAILS(k_f(&a, &a, 0, 0, &r, &v, &q, &message));"""
    sizes, bounds, division = from_c(source, body, checked=True)
    assert "3" in sizes and "4" in sizes and "out of bounds" in bounds and "zero" in division


def test_a_division_never_traps_even_without_checks(from_c):
    source = (
        "func.func @f(%a: i32, %b: i32) -> i32 { %q = arith.divsi %a, %b : i32  return %q : i32 }"
    )
    body = "int32_t q; FAILS(k_f(1, 0, &q, &message)); FAILS(k_f(INT32_MIN, -1, &q, &message));"
    zero, overflow = from_c(source, body)
    assert "zero" in zero and "overflow" in overflow


def test_a_recursion_that_is_too_deep_is_an_error(from_c):
    source = """func.func @f(%n: i64) -> i64 {
      %one = arith.constant 1 : i64
      %is_last = arith.cmpi eq, %n, %one : i64
      cf.cond_br %is_last, ^last, ^more
    ^last:
      return %n : i64
    ^more:
      %less = arith.subi %n, %one : i64
      %inner = func.call @f(%less) : (i64) -> i64
      %r = arith.divsi %n, %inner : i64
      return %r : i64
    }"""
    (line,) = from_c(source, "int64_t r; FAILS(k_f(1LL << 40, &r, &message));")
    assert "stack" in line


def test_an_unranked_argument_is_checked(from_c):
    body = """rt_memref_1d_f32 x = {data, data, 0, {-2}, {1}};
    rt_unranked_memref r;
    FAILS(k_f(&(rt_unranked_memref){-1, &x}, &r, &message));
    FAILS(k_f(&(rt_unranked_memref){1, NULL}, &r, &message));
    FAILS(k_f(&(rt_unranked_memref){1, &x}, &r, &message));"""
    rank, null, size = from_c(identity("memref<*xf32>"), body)
    assert "rank" in rank and "null" in null and "not -2" in size


def test_async_results(from_c):
    value = "!async.value<memref<4xf32>>"
    source = f"""func.func @f(%x: memref<4xf32>, %ok: i1) -> ({value}, {value}) {{
      %token, %v = async.execute -> {value} {{
        cf.assert %ok, "it is not"
        async.yield %x : memref<4xf32>
      }}
      return %v, %v : {value}, {value}
    }}"""
    body = """rt_memref_1d_f32 x = {data, data, 0, {4}, {1}};
    for (int ok = 0; ok < 2; ok++) {
      void *r[2];
      SUCCEEDS(k_f(&x, ok, r, r + 1, &message));
      for (int i = 0; i < 2; i++) {
        rt_memref_1d_f32 *content = k_rt_async_content(r[i]);
        message = k_rt_async_message(r[i]);
        ok ? printf("%g\\n", content->aligned[3]++) : puts(message);
        k_rt_free(ok ? (void *)content->allocated : message);
        k_rt_async_drop(r[i]);
      }
    }"""
    lines = from_c(source, body)
    assert all("it is not" in line for line in lines[:2]) and lines[2:] == ["4", "4"]


def test_only_what_may_be_written_lacks_const(command):
    source = """func.func @f(%from: memref<4xf32>, %to: memref<4xf32>, %t: tensor<4xf32>) {
      memref.copy %from, %to : memref<4xf32> to memref<4xf32>
      return
    }"""
    header = " ".join(rt.bindings(source, "c", "status").split())
    assert "const rt_memref_1d_f32 *from, rt_memref_1d_f32 *to, const rt_memref_1d_f32 *t" in header
    report = json.loads(command("abi", "-", "--json", "--convention", "status", input=source).output)  # fmt: skip
    assert [a["is_written"] for a in report["functions"][0]["arguments"]] == [False, True, False]


def test_the_slots():
    abi = rt.function_abi("(memref<?xf32>, i8) -> (f64, memref<f32>)", convention="status")
    assert [s.name for s in abi.slots] == ["descriptor", "value", "result0", "result1", "message"]


VALUES = {
    "i1": True,
    "i24": -5,
    "f16": 1.5,
    "complex<f64>": 1 - 2j,
    "tuple<i8, f32>": (-1, 0.5),
    "tensor<*xf32>": counting(2, 3),
    "memref<?x?xf32, #rt.layout<{0,1}>>": counting(2, 3).T,
    "memref<?x?xf32, #rt.layout<{1,0:T(2,2)}>>": counting(3, 5),
    "memref<?xf32, strided<[?], offset: ?>>": counting(6)[::-2],
}


def test_load(tmp_path):
    source = "".join(identity(type).replace("@f", f"@f{i}") for i, type in enumerate(VALUES))
    rt.build(source, tmp_path / "k.so", "status", prefix="k_")
    library = rt.load(tmp_path / "k.so")
    for i, value in enumerate(VALUES.values()):
        result = library[f"f{i}"](value)
        assert np.array_equal(result, value) and not np.shares_memory(result, value)


def test_a_kernel_calls_a_status_function_and_hears_its_failure(tmp_path):
    inner = 'func.func @g(%ok: i1) -> i1 { cf.assert %ok, "it is not"  return %ok : i1 }'
    rt.build(inner, tmp_path / "g.so", "status")
    outer = """func.func private @g(i1) -> i1 attributes {rt.convention = "status"}
    func.func @f(%ok: i1) -> i1 { %r = func.call @g(%ok) : (i1) -> i1  return %r : i1 }"""
    for f in rt.compile(outer, shared_libs=[tmp_path / "g.so"]).f, rt.load(tmp_path / "g.so").g:
        assert f(True) is True
        with refused(rt.KernelError, "it is not"):
            f(False)
