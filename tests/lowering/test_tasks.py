"""Async programs inside one call, against upstream's runtime and against plain arithmetic."""

import os
import random
from concurrent.futures import Future
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import upstream
from kernels import PATIENCE, compiled, counting, in_fresh_python, refused, same

import rt_types as rt

PATH = Path(__file__).with_name("tasks.mlir")


@pytest.fixture(scope="module")
def ours():
    return rt.compile(PATH)


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    text = PATH.read_text()
    return rt.load(
        upstream.build_async(text, tmp_path_factory.mktemp("async") / "async.so"),
        upstream.declarations(text),
    )


@pytest.mark.parametrize(
    "name, arguments, expected",
    [
        ("chain", (100,), 4950),
        ("nest", (1,), 1),
        ("fibonacci", (12,), 144),
        ("squares", (50,), sum(n * n for n in range(50))),
        ("carried", (5, 0.5), 6.0),
    ],
)
def test_the_values_are_upstreams(ours, theirs, name, arguments, expected):
    assert ours[name](*arguments) == theirs[name](*arguments) == expected


def random_program(rng, name):
    """A graph of tasks, which take their inputs as operands, by awaiting them, or from inner tasks."""
    lines, values = [], []

    def task(number, depth):
        inputs = rng.sample(values, min(len(values), rng.randint(0, 3)))
        operands = [v for v in inputs if rng.random() < 0.5]
        after = [f"%t{v}" for v, _ in rng.sample(values, min(len(values), rng.randint(0, 2)))]
        unwrapped = ", ".join(f"%v{v} as %x{number}_{v}: !async.value<i64>" for v, _ in operands)
        head = f"[{', '.join(after)}]" * bool(after) + f"({unwrapped})" * bool(operands)
        lines.append(f"%t{number}, %v{number} = async.execute {head} -> !async.value<i64> {{")
        total, result = f"%c{number}", rng.randint(1, 99)
        lines.append(f"{total} = arith.constant {result} : i64")
        if depth < 2 and rng.random() < 0.3:
            inputs.append(task(f"{number}i", depth + 1))
        for v, content in inputs:
            if (v, content) not in operands:
                lines.append(f"%x{number}_{v} = async.await %v{v} : !async.value<i64>")
            lines.append(f"%m{number}_{v} = arith.muli {total}, %a : i64")
            lines.append(f"%s{number}_{v} = arith.xori %m{number}_{v}, %x{number}_{v} : i64")
            total, result = f"%s{number}_{v}", (result * 3 ^ content) % 2**64
        lines.append(f"async.yield {total} : i64\n}}")
        return number, result

    for number in range(rng.randint(1, 12)):
        values.append(task(str(number), 0))
    lines += [f"%r{v} = async.await %v{v} : !async.value<i64>" for v, _ in values]
    body, (last, result) = "\n".join(lines), values[-1]
    return f"func.func @{name}(%a: i64) -> i64 {{\n{body}\nreturn %r{last} : i64\n}}", result


def test_random_graphs_of_tasks():
    """Upstream's runtime can deadlock on these: it runs a waiter while it holds the value's lock."""
    rng = random.Random(0)
    texts, results = zip(*(random_program(rng, f"f{n}") for n in range(12)), strict=True)
    module = rt.compile("\n".join(texts))
    for n, result in list(enumerate(results)) * 20:
        assert module[f"f{n}"](3) == result


def test_a_loop_carries_a_token():
    f = compiled("""func.func @f(%x: memref<i64>) {
      %first = async.execute { async.yield }
      %last = affine.for %i = 0 to 10000 iter_args(%before = %first) -> !async.token {
        %t = async.execute [%before] {
          %old = memref.load %x[] : memref<i64>
          %k = arith.index_cast %i : index to i64
          %new = arith.subi %k, %old : i64
          memref.store %new, %x[] : memref<i64>
          async.yield }
        affine.yield %t : !async.token
      }
      async.await %last : !async.token
      return }""")
    f(x := np.zeros((), np.int64))
    assert x == 5000


@pytest.mark.parametrize("threads", ["1", "4"])
def test_many_tasks_finish_on_any_pool_and_leave_no_memory(threads):
    printed = in_fresh_python(f"""
        import ctypes, os, time
        os.environ["RT_TYPES_THREADS"] = "{threads}"
        import rt_types as rt

        class Heap(ctypes.Structure):
            _fields_ = [(f"field{{n}}", ctypes.c_size_t) for n in range(10)]

        measure = ctypes.CFUNCTYPE(Heap)(("mallinfo2", ctypes.CDLL(None)))
        module, before = rt.compile({str(PATH)!r}), len(os.listdir("/proc/self/task"))

        def in_use():
            print(module.chain(10_000), module.nest(10_000), module.squares(10_000), module.fibonacci(18))
            time.sleep(0.05)
            return measure().field7

        first, *_, last = (in_use() for _ in range(6))
        for _ in range({PATIENCE} * 20):  # A worker may still be freeing the last call's memory.
            if last - first < 100_000:
                break
            time.sleep(0.05)
            last = measure().field7
        print(last - first < 100_000, len(os.listdir("/proc/self/task")) - before <= {threads})
    """)
    assert set(printed.splitlines()[:-1]) == {"49995000 50005000 333283335000 2584"}
    assert printed.splitlines()[-1] == "True True"


def awaiting(body, prelude="", signature="()", declarations=""):
    return compiled(f"""{declarations}
    func.func @f{signature} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %no = arith.constant false
      {prelude}
      {body}
      return
    }}""")


FAILING = """
%a = async.execute { cf.assert %no, "the first"
  async.yield }
%b = async.execute { cf.assert %no, "the second"
  async.yield }
%after_a = async.execute [%a] { async.yield }
%after_b = async.execute { async.await %b : !async.token
  async.yield }
"""


@pytest.mark.parametrize("token, message", [("%after_a", "the first"), ("%after_b", "the second")])
def test_an_error_reaches_each_dependant_with_its_own_message(token, message):
    f = awaiting(f"async.await {token} : !async.token", FAILING)
    for _ in range(3):
        with refused(rt.KernelError, "<string>:", message):
            f()


def test_a_group_fails_if_a_member_has():
    f = awaiting(
        """%g = async.create_group %c2 : !async.group
        %fine = async.execute { async.yield }
        %0 = async.add_to_group %fine, %g : !async.token
        %1 = async.add_to_group %after_b, %g : !async.token
        async.await_all %g""",
        FAILING,
    )
    with refused(rt.KernelError, "the second"):
        f()


@pytest.mark.parametrize("size", [-1, 0, 3, 4, 100])
def test_a_group_of_the_wrong_size_still_waits_for_its_members_and_no_longer(size):
    f = compiled("""func.func @f(%size: index, %ranks: memref<4xindex>, %done: memref<4xindex>) {
      %g = async.create_group %size : !async.group
      affine.for %i = 0 to 4 {
        %t = async.execute { memref.store %i, %done[%i] : memref<4xindex>
          async.yield }
        %rank = async.add_to_group %t, %g : !async.token
        memref.store %rank, %ranks[%i] : memref<4xindex>
      }
      async.await_all %g
      return }""")
    ranks, done = np.full((2, 4), -1)
    f(size, ranks, done)
    assert ranks.tolist() == done.tolist() == [0, 1, 2, 3]


def test_a_group_waits_for_members_that_other_tasks_add():
    f = compiled("""func.func @f(%x: memref<i64>) -> i64 {
      %c1 = arith.constant 1 : index
      %one = arith.constant 1 : i64
      %g = async.create_group %c1 : !async.group
      %outer = async.execute {
        affine.for %i = 0 to 1000000 { %old = memref.atomic_rmw addi %one, %x[] : (i64, memref<i64>) -> i64 }
        %inner = async.execute { async.yield }
        %rank = async.add_to_group %inner, %g : !async.token
        async.yield
      }
      async.await_all %g
      %sum = memref.load %x[] : memref<i64>
      return %sum : i64 }""")
    assert f(np.zeros((), np.int64)) == 1_000_000


def test_what_lives_across_a_wait_is_kept():
    f = compiled("""func.func @f(%x: memref<*xf32>, %z: complex<f32>) -> (memref<*xf32>, vector<2x2xf64>, complex<f32>, i1) {
      %t, %r:4 = async.execute -> (!async.value<memref<*xf32>>, !async.value<vector<2x2xf64>>, !async.value<complex<f32>>, !async.value<i1>) {
        %c0 = arith.constant 0 : index
        %ranked = memref.cast %x : memref<*xf32> to memref<3xf32>
        %local = memref.alloca() {alignment = 64} : memref<3xf32>
        memref.copy %ranked, %local : memref<3xf32> to memref<3xf32>
        %first = memref.load %local[%c0] : memref<3xf32>
        %wide = arith.extf %first : f32 to f64
        %lanes = vector.broadcast %wide : f64 to vector<2x2xf64>
        %square = complex.mul %z, %z : complex<f32>
        %is_itself = arith.cmpf oeq, %first, %first : f32
        affine.for %i = 0 to 3 {
          %pause = async.execute { async.yield }
          async.await %pause : !async.token
          linalg.add ins(%local, %local : memref<3xf32>, memref<3xf32>) outs(%local : memref<3xf32>)
        }
        %y = memref.alloc() : memref<3xf32>
        memref.copy %local, %y : memref<3xf32> to memref<3xf32>
        %any = memref.cast %y : memref<3xf32> to memref<*xf32>
        async.yield %any, %lanes, %square, %is_itself : memref<*xf32>, vector<2x2xf64>, complex<f32>, i1
      }
      %0 = async.await %r#0 : !async.value<memref<*xf32>>
      %1 = async.await %r#1 : !async.value<vector<2x2xf64>>
      %2 = async.await %r#2 : !async.value<complex<f32>>
      %3 = async.await %r#3 : !async.value<i1>
      return %0, %1, %2, %3 : memref<*xf32>, vector<2x2xf64>, complex<f32>, i1 }""")
    array, lanes, square, flag = f(counting(3), 1 + 2j)
    same(array, 8 * counting(3))
    same(lanes, np.ones((2, 2)))
    assert (square, flag) == (-3 + 4j, True)


def test_a_value_may_hold_a_value_and_a_view_of_an_argument():
    f = compiled("""!v = !async.value<memref<?xf32>>
    func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %which: i1) -> memref<?xf32> {
      %t, %outer = async.execute -> !async.value<!v> {
        %u, %a = async.execute -> !v { async.yield %x : memref<?xf32> }
        %w, %b = async.execute -> !v { async.yield %y : memref<?xf32> }
        %chosen = arith.select %which, %a, %b : !v
        async.yield %chosen : !v
      }
      %inner = async.await %outer : !async.value<!v>
      %r = async.await %inner : !v
      return %r : memref<?xf32> }""")
    x, y = counting(2), counting(3)
    y.flags.writeable = False
    assert np.shares_memory(f(x, y, True), x)
    assert np.shares_memory(f(x, y, False), y)
    assert not f(x, y, False).flags.writeable


def test_a_write_in_a_task_counts():
    f = awaiting(
        """%t, %v = async.execute -> !async.value<memref<i1>> { async.yield %x : memref<i1> }
        %u = async.execute (%v as %y: !async.value<memref<i1>>) { memref.store %no, %y[] : memref<i1>
          async.yield }
        async.await %u : !async.token""",
        signature="(%x: memref<i1>)",
    )
    with refused(rt.ArgumentError, "read-only"):
        f(np.broadcast_to(True, ()))


def test_an_indirect_call_that_waits_does_not_stall_a_pool_of_one():
    printed = in_fresh_python('''
        import os
        os.environ["RT_TYPES_THREADS"] = "1"
        import rt_types as rt
        print(rt.compile("""
        func.func private @twice(%x: i32) -> i32 {
          %t, %v = async.execute -> !async.value<i32> { %y = arith.addi %x, %x : i32
            async.yield %y : i32 }
          %r = async.await %v : !async.value<i32>
          return %r : i32 }
        func.func @f(%x: i32) -> i32 {
          %g = func.constant @twice : (i32) -> i32
          %t, %v = async.execute -> !async.value<i32> { %y = func.call_indirect %g(%x) : (i32) -> i32
            async.yield %y : i32 }
          %r = async.await %v : !async.value<i32>
          return %r : i32 }""").f(21))
    ''')
    assert printed == "42"


def test_a_recursion_without_end_is_an_error():
    f = awaiting(
        "%t = async.call @again() : () -> !async.token\nasync.await %t : !async.token",
        declarations="""async.func private @again() -> !async.token {
          %t = async.call @again() : () -> !async.token
          async.await %t : !async.token
          return }""",
    )
    with refused(rt.KernelError, "a million deep"):
        f()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a race needs two CPUs")
def test_tasks_that_share_a_byte_lose_no_store():
    f = compiled("""!t = memref<2xi4, #rt.layout<{0:E(4)}>>
    !first = memref<1xi4, #rt.layout<{0:E(4)}>>
    func.func @f(%x: !t) {
      %c1 = arith.constant 1 : index
      %one = arith.constant 1 : i4
      %view = memref.subview %x[0] [1] [1] : !t to !first
      %a = async.execute {
        affine.for %i = 0 to 1600003 {
          linalg.map outs(%view : !first) (%old: i4) { %new = arith.addi %old, %one : i4
            linalg.yield %new : i4 }
        }
        async.yield }
      %b = async.execute {
        affine.for %i = 0 to 1600005 {
          %old = memref.load %x[%c1] : !t
          %new = arith.addi %old, %one : i4
          memref.store %new, %x[%c1] : !t
        }
        async.yield }
      async.await %a : !async.token
      async.await %b : !async.token
      return }""")
    for _ in range(3):
        f(x := np.zeros(2, ml_dtypes.int4))
        assert x.astype(int).tolist() == [3, 5]


def test_an_async_function_needs_a_body():
    with refused(rt.CompileError, "@g has no body"):
        awaiting("", declarations="async.func private @g() -> !async.token")


def fanning_out(count):
    """Starts that many tasks and only then adds up their values. Task number %bad fails."""
    starts = "".join(
        f"""%t{i}, %v{i} = async.execute -> !async.value<i32> {{
          %i = arith.constant {i} : i32
          %is_fine = arith.cmpi ne, %i, %bad : i32
          cf.assert %is_fine, "task {i} is bad"
          async.yield %i : i32
        }}\n"""
        for i in range(count)
    )
    waits = "".join(
        f"%x{i} = async.await %v{i} : !async.value<i32>\n%s{i + 1} = arith.addi %s{i}, %x{i} : i32\n"
        for i in range(count)
    )
    return f"async.func @f(%s0: i32, %bad: i32) -> !async.value<i32> {{ {starts} {waits} return %s{count} : i32 }}"


def test_a_wide_fan_of_tasks_may_fail_anywhere():
    f = compiled(fanning_out(24))
    assert f(5, -1).result(PATIENCE) == 5 + sum(range(24))
    for bad in range(24):
        assert f"task {bad} is bad" in str(f(5, bad).exception(PATIENCE))


def test_the_code_for_a_fan_of_tasks_grows_linearly(command):
    small, large = (
        command("opt", "-", "-p", "rt-lower", input=fanning_out(count)).output.count("\n")
        for count in (24, 48)
    )
    assert small < large < 2.2 * small


def test_a_member_that_never_joins_does_not_hang_several_waiters():
    f = compiled("""
    func.func @f() -> (!async.token, !async.token, !async.token) {
      %c1 = arith.constant 1 : index
      %group = async.create_group %c1 : !async.group
      %adder = async.execute {
        %no = arith.constant false
        cf.assert %no, "too early"
        %member = async.execute { async.yield }
        %rank = async.add_to_group %member, %group : !async.token
        async.yield
      }
      %a = async.execute {
        async.await_all %group
        async.yield
      }
      %b = async.execute {
        async.await_all %group
        async.yield
      }
      return %adder, %a, %b : !async.token, !async.token, !async.token
    }""")
    for _ in range(200):
        adder, a, b = f()
        assert "too early" in str(adder.exception(PATIENCE))
        assert (a.result(PATIENCE), b.result(PATIENCE)) == (None, None)


def test_tasks_free_in_the_order_of_allocation():
    f = compiled("""
    func.func @f(%start: !async.token, %n: index, %sum: memref<index>) -> !async.token {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %last = scf.for %i = %c0 to %n step %c1 iter_args(%before = %start) -> !async.token {
        %cell = memref.alloc(%c1) : memref<?xindex>
        memref.store %i, %cell[%c0] : memref<?xindex>
        %done = async.execute [%before] {
          %x = memref.load %cell[%c0] : memref<?xindex>
          %old = memref.load %sum[] : memref<index>
          %new = arith.addi %old, %x : index
          memref.store %new, %sum[] : memref<index>
          memref.dealloc %cell : memref<?xindex>
          async.yield
        }
        scf.yield %done : !async.token
      }
      return %last : !async.token
    }""")
    start, total = Future(), np.zeros((), np.int64)
    last = f(start, 100_001, total)
    start.set_result(None)
    last.result(PATIENCE)
    assert total == sum(range(100_001))
