"""Compiling beside other threads and forks."""

import pytest
from kernels import PATIENCE, in_fresh_python

SOURCE = "func.func @f(%x: i32) -> i32 { %k = arith.constant K : i32  %y = arith.addi %x, %k : i32  return %y : i32 }"


@pytest.mark.parametrize(
    "work",
    [
        "rt.compile(SOURCE.replace('K', '1'), cache=False)",
        "rt.parse_type('!llvm.ptr')",
        "import rt_types.types",
    ],
)
def test_a_child_can_compile_whatever_another_thread_was_importing(work):
    """The thread pauses inside the import of xDSL, until the main one is about to fork."""
    program = f"""
        import os, signal, sys, threading, time, warnings
        import rt_types as rt
        warnings.simplefilter("ignore")
        SOURCE, inside = {SOURCE!r}, threading.Event()

        class Slow:
            def find_spec(name, *rest):
                if name == "xdsl.ir" and not inside.is_set():
                    inside.set()
                    time.sleep(0.3)

        def work():
            {work}

        sys.meta_path.insert(0, Slow)
        threading.Thread(target=work).start()
        inside.wait()
        if (child := os.fork()) == 0:
            signal.alarm({PATIENCE})
            os._exit(rt.compile(SOURCE.replace("K", "2"), cache=False).f(5))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))"""
    assert in_fresh_python(program) == "7"


def test_threads_that_race_for_support_code_load_it_once():
    program = """
        import threading, numpy as np, rt_types as rt
        from concurrent.futures import ThreadPoolExecutor
        from rt_types.runtime.jit import support
        loads, load, barrier = [], support.load, threading.Barrier(4)
        support.load = lambda *a, **k: loads.append(a[0]) or load(*a, **k)

        def transposed(n):
            barrier.wait()
            return np.asarray(rt.relayout(np.eye(n), "{0,1}")).trace()

        with ThreadPoolExecutor(4) as threads:
            print(sum(threads.map(transposed, range(400, 404))), *loads)"""
    assert in_fresh_python(program) == "1606.0 tasks copy.strided"


def test_without_the_calls_that_only_unix_has():
    program = f"""
        import os, numpy
        del os.register_at_fork, os.fork, os.sched_getaffinity, os.geteuid
        import rt_types as rt
        print(rt.compile({SOURCE.replace("K", "1")!r}).f(1))"""
    assert in_fresh_python(program) == "2"


def test_no_module_of_ours_takes_the_lock_while_it_is_imported():
    """A fork would wait for that import, with the lock held."""
    program = """
        import importlib, pkgutil, rt_types.lazy, rt_types.locking
        rt_types.lazy.LOCK = rt_types.locking.LOCK = None
        for found in pkgutil.walk_packages(rt_types.__path__, "rt_types."):
            if found.name != "rt_types.__main__":
                importlib.import_module(found.name)
        print(found.name)"""
    assert in_fresh_python(program).startswith("rt_types.types.")


def test_a_fork_waits_neither_for_logging_nor_for_a_users_import(tmp_path):
    """One thread logs while it compiles. Another compiles while it imports a module."""
    (tmp_path / "numpy_kernels.py").write_text(
        "import __main__, time, rt_types as rt\n__main__.inside.wait()\ntime.sleep(0.6)\n"
        f"rt.compile({SOURCE.replace('K', '1')!r})"
    )
    program = f"""
        import os, signal, sys, threading, time, warnings
        from rt_types.locking import LOCK
        import logging
        warnings.simplefilter("ignore")
        sys.path.append({str(tmp_path)!r})
        signal.alarm({PATIENCE})
        inside = threading.Barrier(3)

        def log():
            with LOCK:
                inside.wait()
                time.sleep(0.3)
                logging.getLogger("new")

        threading.Thread(target=log).start()
        threading.Thread(target=__import__, args=["numpy_kernels"]).start()
        inside.wait()
        print(os.wait()[1] if os.fork() else os._exit(0))"""
    assert in_fresh_python(program) == "0"
