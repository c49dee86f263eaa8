"""Async results and arguments, as Python sees them."""

import asyncio
import concurrent.futures
import gc
import os
import subprocess
import sys
import textwrap
import threading
import time
import weakref
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest
from kernels import PATIENCE, counting, identity, in_fresh_python, refused, same

import rt_types as rt

SOURCE = """
func.func private @hook() attributes {rt.custom_call = "hook"}
func.func @next(%v: !async.value<i32>) -> !async.value<i32> {
  %t, %r = async.execute (%v as %x: !async.value<i32>) -> !async.value<i32> {
    %one = arith.constant 1 : i32
    %y = arith.addi %x, %one : i32
    async.yield %y : i32
  }
  return %r : !async.value<i32>
}
func.func @double(%after: !async.token, %x: memref<?xf32>) -> !async.token {
  %t = async.execute [%after] {
    linalg.add ins(%x, %x : memref<?xf32>, memref<?xf32>) outs(%x : memref<?xf32>)
    async.yield
  }
  return %t : !async.token
}
func.func @detached(%after: !async.token, %x: memref<?xf32>) {
  %t = func.call @double(%after, %x) : (!async.token, memref<?xf32>) -> !async.token
  return
}
func.func @copy(%v: !async.value<memref<4xf32>>) -> !async.value<memref<4xf32>> {
  %t, %r = async.execute (%v as %x: !async.value<memref<4xf32>>) -> !async.value<memref<4xf32>> {
    %y = memref.alloc() : memref<4xf32>
    memref.copy %x, %y : memref<4xf32> to memref<4xf32>
    async.yield %y : memref<4xf32>
  }
  return %r : !async.value<memref<4xf32>>
}
func.func @hooked(%n: index) -> (index, !async.token) {
  %t = async.execute {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    scf.for %i = %c0 to %n step %c1 {
      func.call @hook() : () -> ()
    }
    async.yield
  }
  return %n, %t : index, !async.token
}"""

hooks = SimpleNamespace(run=None)


@pytest.fixture(scope="module")
def m():
    return rt.compile(SOURCE, custom_calls={"hook": lambda: hooks.run()})


def eventually(condition):
    for _ in range(200 * PATIENCE):
        if condition():
            return True
        time.sleep(0.005)
    return False


def script(code):
    head = f"""
import atexit, concurrent.futures, os, threading, time, numpy as np, rt_types as rt
os.environ["RT_TYPES_THREADS"] = "1"
PATIENCE, last_words = {PATIENCE}, []
atexit.register(lambda: [say() for say in last_words])
m = rt.compile({SOURCE!r}, custom_calls={{"hook": lambda: hook()}})
"""
    return head + textwrap.dedent(code)


def test_a_result_is_a_running_future_that_can_be_awaited(m):
    start = Future()
    result = m.next(start)
    assert isinstance(result, Future) and result.running() and not result.cancel()
    with pytest.raises(TimeoutError):
        result.result(0.001)

    async def main():
        asyncio.get_running_loop().call_soon(start.set_result, 1)
        return await asyncio.gather(result, m.next(result), m.next(9))

    assert asyncio.run(main()) == [2, 3, 10]
    assert concurrent.futures.wait([result, m.next(1)], PATIENCE).not_done == set()


def test_a_long_chain_does_not_block_and_passes_an_error_on_as_it_is(m):
    starts = ends = Future(), Future()
    for _ in range(1500):
        ends = list(map(m.next, ends))
    starts[0].set_result(0)
    starts[1].set_exception(OSError("no disk"))
    assert ends[0].result(PATIENCE) == 1500
    assert str(ends[1].exception(PATIENCE)) == "argument 'v' has failed: OSError: no disk"


def test_a_bad_future_fails_its_dependants(m):
    wrong, cancelled, failed = given = Future(), Future(), Future()
    results = [*map(m.next, given), m.next(Future())]
    wrong.set_result(1.5), cancelled.cancel(), failed.set_exception(KeyError("k"))
    causes = rt.ArgumentError, concurrent.futures.CancelledError, KeyError, rt.KernelError
    for result, cause, words in zip(
        results, causes, ("expected int", "cancelled", "'k'", "dropped"), strict=True
    ):
        with refused(rt.KernelError, "argument 'v'", words):
            result.result(PATIENCE)
        assert isinstance(result.exception().__cause__, cause)


def test_a_plain_value_is_checked_at_once(m):
    with refused(rt.ArgumentError, "expected int"):
        m.next("1")
    with refused(rt.ArgumentError, "None"):
        m.double(1, counting(2))


def test_a_handlers_exception_reaches_the_future(m):
    hooks.run = lambda: 1 / 0
    count, token = m.hooked(1)
    assert count == 1 and isinstance(token.exception(PATIENCE).__cause__, ZeroDivisionError)
    assert str(m.double(token, counting(1)).exception(PATIENCE)) == str(token.exception())


@pytest.mark.parametrize("type", ["memref<?xf32>", "memref<*xf32>"])
def test_a_value_has_the_ownership_of_a_plain_result(type):
    f, x = rt.compile(identity(f"!async.value<{type}>"))["f"], counting(4)
    x.flags.writeable = False
    view = f(f(x)).result(PATIENCE)
    assert np.shares_memory(view, x) and not view.flags.writeable
    snapshot = f(counting(4).astype(">f4")).result(PATIENCE)
    same(snapshot, x)
    assert not snapshot.flags.writeable


def test_arguments_live_until_the_end_and_no_longer(m):
    gc.disable()
    try:
        start, x = Future(), counting(4)
        reference, result = weakref.ref(x), m.double(start, x)
        del x
        assert reference() is not None
        start.set_result(None)
        assert eventually(lambda: reference() is None) and result.done()
        result = m.copy(counting(4))
        reference = weakref.ref(result.result(PATIENCE))
        del result
        assert eventually(lambda: reference() is None)
    finally:
        gc.enable()


def test_a_result_that_a_worker_made_is_freed_while_the_worker_sleeps(m):
    gc.disable()
    try:
        result = m.copy(start := Future())
        start.set_result(counting(4))
        reference = weakref.ref(result.result())
        time.sleep(0.05)
        del result
        assert eventually(lambda: reference() is None)
    finally:
        gc.enable()


def test_copies_are_written_back_before_the_future_completes(m):
    x, start, seen = counting(4), Future(), Future()
    m.double(start, x[::2]).add_done_callback(lambda _: seen.set_result(x.copy()))
    start.set_result(None)
    same(seen.result(PATIENCE), [2, 2, 6, 4])


def test_without_a_future_the_call_waits_for_the_write_back(m):
    x, start = counting(4), Future()
    threading.Timer(0.02, start.set_result, [None]).start()
    m.detached(start, x[::2])
    same(x, [2, 2, 6, 4])


def test_a_copy_waits_for_the_kernels_before_it(m):
    x, start, value = counting(8), Future(), Future()
    token = start
    for _ in range(5):
        token = m.double(token, x[::2])
    assert not token.done()
    threading.Timer(0.02, start.set_result, [None]).start()
    m.detached(token, x[::2])
    same(x[::2], 64 * counting(8)[::2])
    result = m.copy(value)
    value.set_result(x[1::2])
    same(result.result(PATIENCE), [2, 4, 6, 8])


@pytest.mark.parametrize("type", ["!async.group", "!async.value<!async.token>"])
def test_groups_and_nested_handles_have_no_python_value(type):
    with refused(rt.ArgumentError, "no Python value"):
        rt.compile(identity(type))["f"](None)


def test_on_a_pool_of_one_a_handler_may_wait_for_a_kernel():
    code = """
    def hook():
        assert m.next(m.next(1)).result() == 3
    print(m.hooked(50)[1].result(PATIENCE))
    """
    assert in_fresh_python(script(code)) == "None"


def test_a_forked_child_runs_kernels_and_fails_what_it_inherits():
    code = """
    start = concurrent.futures.Future()
    pending = m.next(start)
    if not os.fork():
        atexit._clear()  # As multiprocessing does.
        start.set_result(5)
        print(type(pending.exception(PATIENCE)).__name__, m.next(m.next(1)).result(PATIENCE), flush=True)
        os._exit(0)
    os.wait()
    start.set_result(1)
    print(pending.result(PATIENCE))
    """
    assert in_fresh_python(script(code)).split() == ["KernelError", "3", "2"]


def test_exit_with_tasks_pending_neither_hangs_nor_crashes():
    """Each child leaves at another moment, with tasks that run, wait, call handlers, or sleep in one."""
    code = """
    rt.relayout(np.ones(10**5, np.float32)[::2], "{0}")  # Or each child would compile the copier.
    for i in range(12):
        if os.fork():
            assert os.wait()[1] == 0
            continue
        os.environ["RT_TYPES_THREADS"] = str(1 + i % 4)
        pause, entered = [0, 0.001, 10**6][i % 3], threading.Event()
        hook = lambda: entered.set() or (time.sleep(pause) if pause else None)
        never = concurrent.futures.Future()
        tokens = [m.hooked(10**9)[1] for _ in range(3)]
        entered.wait()
        waiting = [m.double(token, np.ones(10**5, np.float32)[::2]) for token in (never, *tokens)]
        busy = m.double(None, np.zeros(10**7, np.float32))
        time.sleep(i / 2000)
        break
    else:
        last_words.append(lambda: print(m.next(1).result(PATIENCE)))
    """
    done = subprocess.run(
        [sys.executable, "-c", script(code)], capture_output=True, text=True, timeout=PATIENCE
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "2\n", "")


def test_the_command_waits_for_futures(tmp_path):
    source = tmp_path / "kernel.mlir"
    source.write_text(SOURCE.replace("func.call @hook() : () -> ()", ""))

    def run(*words):
        command = [sys.executable, "-m", "rt_types", "run", os.fspath(source), "--entry", *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert run("next", "41") == "result 0: !async.value<i32> = 42\n"
    assert run("double", "ready", "[1, 2]").splitlines() == [
        "result 0: !async.token = ready",
        "x: memref<?xf32> = [2., 4.]",
    ]


def test_the_command_waits_for_detached_tasks_and_tells_of_their_failure(command):
    source = """func.func @f(%n: index, %x: memref<f32>) {
      %t = async.execute {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %one = arith.constant 1.0 : f32
        %sum = scf.for %i = %c0 to %n step %c1 iter_args(%s = %one) -> f32 {
          %more = arith.addf %s, %one : f32
          scf.yield %more : f32
        }
        memref.store %sum, %x[] : memref<f32>
        %has_run = arith.cmpi sgt, %n, %c0 : index
        cf.assert %has_run, "nothing to do"
        async.yield
      }
      return
    }"""
    assert command("run", "-", "9999999", "0", input=source).output == "x: memref<f32> = 1.e+07\n"
    words = [sys.executable, "-m", "rt_types", "run", "-", "0", "0"]
    done = subprocess.run(words, input=source, capture_output=True, text=True)
    assert done.returncode == 1 and "nothing to do" in done.stderr


@pytest.mark.parametrize("step", [1, 2])
def test_a_failure_that_nothing_awaits_is_a_warning(m, recwarn, step):
    failed = Future()
    failed.set_exception(ValueError("no input"))
    assert "no input" in str(m.double(failed, counting(4)[::step]).exception(PATIENCE))
    m.detached(failed, counting(4)[::step])
    assert eventually(lambda: len(recwarn) == 1)
    assert "nothing awaited it: argument 'after' has failed" in str(recwarn[0].message)


def test_a_future_of_asyncio_is_refused_with_a_remedy(m):
    async def main():
        m.next(asyncio.get_running_loop().create_future())

    with refused(rt.ArgumentError, "argument 'v'", "run_coroutine_threadsafe"):
        asyncio.run(main())
