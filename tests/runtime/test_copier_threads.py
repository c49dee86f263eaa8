"""How large copies are shared among threads."""

import ctypes
import shutil
import subprocess
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner
from kernels import ANY, compiled, fresh_copier, same

import rt_types as rt
from rt_types.cli import main
from rt_types.runtime import transfer
from rt_types.runtime.jit import support

POINTER = ctypes.c_void_p
COPY = f"func.func @f(%x: {ANY}, %y: {ANY}) {{ memref.copy %x, %y : {ANY} to {ANY}\n return }}"


class Threads:
    """Stands in for `parallel_for`. Each iteration runs to its end between two `switch`es."""

    def __init__(self):
        self.started, self.switch = 0, lambda: None

    def parallel_for(self, body, data, count, thread_count):
        self.started += min(count, thread_count) - 1
        for iteration in range(count):
            self.switch()
            ctypes.CFUNCTYPE(None, POINTER, ctypes.c_int64)(body)(data, iteration)


@cache
def watched_copier():
    threads = Threads()
    hook = ctypes.CFUNCTYPE(None, POINTER, POINTER, ctypes.c_int64, ctypes.c_int64)(
        threads.parallel_for
    )
    imports = support.pool() | {"rt.parallel_for": ctypes.cast(hook, POINTER).value}
    return threads, fresh_copier("plans", fresh_copier("strided", imports)), hook


@pytest.fixture
def threads(monkeypatch):
    threads, addresses, _ = watched_copier()
    threads.__init__()
    monkeypatch.setenv("RT_TYPES_THREADS", "3")
    for name in "copier", "plan_copier":
        monkeypatch.setattr(support, name, lambda *_: addresses)
    for name in "_job_entry", "_plan_entry":
        monkeypatch.setattr(transfer, name, getattr(transfer, name).__wrapped__)
    return threads


@cache
def large():
    """Enough for four threads."""
    return np.random.default_rng(0).random((2053, 2051), np.float32)


@pytest.mark.parametrize(("limit", "used"), [(1, 1), (2, 2), (None, 3), (10**30, 4)])
def test_a_large_job_uses_as_many_threads_as_it_may(threads, limit, used):
    same(np.asarray(rt.relayout(large(), "{0,1}", threads=limit)), large())
    assert threads.started == used - 1


@pytest.mark.parametrize("layout", ["{0,1:T(*,12)(5,2)}", "{1,0:T(8,128)(3,1)}", "{1,0:E(64)}"])
def test_plans_use_threads_too(threads, layout):
    alone = rt.relayout(large(), layout, threads=1)
    assert not threads.started
    assert np.array_equal(rt.relayout(large(), layout).storage, alone.storage)
    assert threads.started


def test_a_small_job_uses_one(threads):
    rt.relayout(large()[:1000], "{0,1}")
    assert not threads.started


@pytest.mark.parametrize(
    "layout", ["{0,1,2:E(2)}", "{2,1,0:E(3)}", "{1,2,0:T(8,128)(4,1)E(2)}", "{0,2,1:T(3)E(2)}"]
)
def test_threads_never_share_a_byte(threads, layout):
    x, parts = np.full((237, 213, 251), 3, np.uint8).view(ml_dtypes.uint2), []
    out = rt.relayout(x, layout, threads=1)
    expected = out.storage.copy()

    def switch():
        parts.append(out.storage.copy())
        out.storage[:] = 0

    out.storage[:], threads.switch = 0, switch
    transfer.transfer(x, out, rt.elements.find_element("ui2"))
    switch()
    assert sum(part.any() for part in parts) == 3
    assert sum((part != 0).view(np.uint8) for part in parts).max() == 1
    assert np.array_equal(sum(parts), expected)


def test_real_threads_give_the_same_bytes():
    x = np.random.default_rng(0).integers(-8, 8, (3001, 5003), np.int8)
    packed = rt.relayout(x.astype(ml_dtypes.int4), "{0,1:E(4)}", threads=3)
    nibbles = np.append(x.T.ravel(), np.int8(0)).view(np.uint8) & 15
    assert np.array_equal(packed.storage, nibbles[::2] | nibbles[1::2] << 4)


@pytest.mark.parametrize("layout", ["{0,1}", "{1,0:T(8,128)}", "{1,0:T(8,128)E(64)}"])
def test_kernels_use_threads_to_copy(threads, layout):
    type = f"memref<?x?xf32, #rt.layout<{layout}>>"
    f = compiled(f"""func.func @f(%x: {ANY}, %y: {type}) {{
      memref.copy %x, %y : {ANY} to {type}
      return }}""")
    y = rt.Buffer(f"f32[2053,2051]{layout}")
    f(large(), y)
    assert threads.started == 2
    same(np.asarray(y), large())


def test_the_copies_of_layout_assignment_use_threads(threads):
    f = compiled("""func.func @f(%x: tensor<?x?xf32> {rt.layout = #rt.layout<{1,0}>})
        -> (tensor<?x?xf32> {rt.layout = #rt.layout<{0,1:T(8,128)}>}) {
      return %x : tensor<?x?xf32> }""")
    y = f(large())
    assert threads.started == 2
    same(np.asarray(y), large())


def test_arguments_are_copied_in_and_back_by_threads(threads):
    f = compiled("""func.func @f(%x: memref<?x?xf32>, %v: f32, %i: index) {
      memref.store %v, %x[%i, %i] : memref<?x?xf32>
      return }""")
    x = np.asfortranarray(large())
    f(x, large()[0, 0], 0)
    assert threads.started == 4
    same(x, large())


def test_a_task_copies_on_its_own_thread(threads):
    f = compiled(f"""func.func @f(%x: {ANY}, %y: {ANY}) {{
      %done = async.execute {{
        memref.copy %x, %y : {ANY} to {ANY}
        async.yield }}
      async.await %done : !async.token
      return }}""")
    y = np.zeros_like(large(), order="F")
    f(large(), y)
    assert not threads.started
    same(y, large())


PROGRAM = """
#include <pthread.h>
#include <stdio.h>
enum { N = 2000 };
static float x[N][N], y[N][N];
static int started;
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *t, const pthread_attr_t *a, void *(*f)(void *), void *p) {
  __sync_fetch_and_add(&started, 1);
  return __real_pthread_create(t, a, f, p);
}
void f(void *, void *, long, long, long, long, long, void *, void *, long, long, long, long, long);
int main(void) {
  int wrong = 0;
  for (int i = 0; i < N * N; i++) x[i / N][i % N] = i;
  f(x, x, 0, N, N, N, 1, y, y, 0, N, N, 1, N);
  for (int i = 0; i < N * N; i++) wrong += y[i % N][i / N] != i;
  printf("%d started, %d wrong", started, wrong);
}
"""


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_a_built_library_uses_threads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RT_TYPES_THREADS", "3")
    (tmp_path / "f.mlir").write_text(COPY)
    (tmp_path / "main.c").write_text(PROGRAM)
    assert CliRunner().invoke(main, ["build", "f.mlir", "-o", "f.o"]).exit_code == 0
    subprocess.run(["gcc", "main.c", "f.o", "-pthread", "-Wl,--wrap=pthread_create"], check=True)
    assert subprocess.check_output("./a.out", text=True) == "2 started, 0 wrong"


def test_a_target_without_threads_needs_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.mlir").write_text(COPY)
    command = ["build", "f.mlir", "-o", "f.s", "--target", "riscv32-unknown-elf"]
    assert CliRunner().invoke(main, command).exit_code == 0
    assembly = (tmp_path / "f.s").read_text()
    assert "malloc" in assembly and "pthread" not in assembly and "getenv" not in assembly
