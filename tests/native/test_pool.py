"""The pool's parallel loops, its number of threads, and what it needs of each system."""

import ctypes
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
import upstream
from kernels import in_fresh_python

from rt_types.abi.targets import find_target
from rt_types.compiler.llvm import codegen
from rt_types.native import context, tasks
from rt_types.native.dsl import Config, symbol_of, translate
from rt_types.native.system import linux
from rt_types.runtime.jit import code, support

BODY = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


def parallel_for(body, count, thread_count):
    prototype = ctypes.CFUNCTYPE(None, BODY, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    run = prototype(support.pool()["rt.parallel_for"])
    run(BODY(lambda _, iteration: body(iteration)), None, count, thread_count)


@pytest.mark.parametrize("thread_count", [1, 2, 5])
@pytest.mark.parametrize("count", [0, 1, 2, 100])
def test_each_iteration_runs_once_on_few_enough_threads(count, thread_count):
    seen = []
    parallel_for(lambda i: seen.append((i, threading.get_ident())), count, thread_count)
    assert sorted(i for i, _ in seen) == list(range(count))
    assert len({thread for _, thread in seen}) <= thread_count


def test_two_iterations_run_at_once():
    barrier, passed = threading.Barrier(2), []
    parallel_for(lambda i: passed.append(barrier.wait(60)), 2, 2)
    assert sorted(passed) == [0, 1]


def test_loops_nest_and_run_from_many_threads():
    def nest(_):
        seen = []
        parallel_for(lambda i: parallel_for(lambda j: seen.append(5 * i + j), 5, 3), 6, 3)
        return sorted(seen)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(nest, range(40))) == [list(range(30))] * 40


def test_copies_and_tasks_share_their_workers_and_a_forked_child_gets_its_own():
    assert in_fresh_python('''
        import os, warnings
        os.environ |= {"RT_TYPES_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
        import numpy as np, rt_types as rt
        x = np.arange(2048 * 2048, dtype=np.float32).reshape(2048, 2048)
        f = rt.compile("""func.func @f() { %t = async.execute { async.yield }
          async.await %t : !async.token
          return }""").f

        def workers():
            for _ in range(5):
                assert (np.asarray(rt.relayout(x, "{0,1}")) == x).all()
                f()
            return len(os.listdir("/proc/self/task")) - 1

        warnings.simplefilter("ignore")
        assert workers() in (1, 2)
        if not os.fork():
            os._exit(workers() not in (1, 2))
        print(os.wait()[1])''') == "0"  # fmt: skip


def test_the_affinity_mask_limits_the_threads(monkeypatch):
    monkeypatch.delenv("RT_TYPES_THREADS", raising=False)
    limit = ctypes.CFUNCTYPE(ctypes.c_int32)(support.pool()["rt.thread_limit"])
    cpus = os.sched_getaffinity(0)
    assert 1 <= limit() <= len(cpus)
    with ThreadPoolExecutor(1, initializer=os.sched_setaffinity, initargs=(0, [min(cpus)])) as one:
        assert one.submit(limit).result() == 1
    monkeypatch.setenv("RT_TYPES_THREADS", "7")
    assert limit() == 7


@cache
def cgroup_quota():
    name, text = (
        symbol_of(linux.cgroup_quota),
        translate([linux.cgroup_quota], Config(find_target())),
    )
    image = codegen.object_file(str(text), exports=[name], cpu="generic")
    address = code.immortal(code.link([image], [name], {}))[name]
    return ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, ctypes.c_char_p)(address)


V1 = "5:cpuset:/other\n4:cpu,cpuacct:/a\n0::/\n"


@pytest.mark.parametrize(
    ("listing", "files", "cpus"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/a/b\n", {"a/b/cpu.max": "150000 100000\n"}, 2),
        ("0::/a/b\n", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "5000 100000\n"}, 1),
        ("0::/a b\n", {"a b/cpu.max": "300000 100000\n", "cpu.max": "800000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "max 100000\n"}, linux.UNLIMITED),
        (V1, {"cpu/a/cpu.cfs_quota_us": "400000\n", "cpu/a/cpu.cfs_period_us": "100000\n"}, 4),
        (
            V1,
            {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"},
            linux.UNLIMITED,
        ),
        ("", {}, linux.UNLIMITED),
    ],
)
def test_a_cgroups_quota(tmp_path, listing, files, cpus):
    for name, text in {"listing": listing, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_quota()(bytes(tmp_path / "listing"), bytes(tmp_path)) == cpus


# All of these are in Darwin's libSystem.
LIBSYSTEM = """abort atoi bzero __bzero calloc free getenv malloc memcpy memmove memset realloc
    sched_yield snprintf sysconf write pthread_atfork pthread_cond_broadcast pthread_cond_init
    pthread_cond_signal pthread_cond_wait pthread_create pthread_detach pthread_get_stackaddr_np
    pthread_get_stacksize_np pthread_getspecific pthread_join pthread_key_create pthread_mutex_init
    pthread_mutex_lock pthread_mutex_unlock pthread_self pthread_setspecific""".split()


def undefined_in(path):
    needed = upstream.run("llvm-nm", "--undefined-only", "--just-symbol-name", path).split()
    return {name.removeprefix("_") for name in needed}


@pytest.mark.parametrize("triple", ["arm64-apple-darwin", "x86_64-apple-darwin"])
def test_a_library_for_darwin_needs_only_what_it_has(command, triple):
    source = """func.func @f(%x: memref<?x?xf32>, %y: memref<?x?xf32, strided<[?, ?]>>) -> !async.token {
      %t = async.execute {
        memref.copy %x, %y : memref<?x?xf32> to memref<?x?xf32, strided<[?, ?]>>
        async.yield }
      return %t : !async.token }"""
    assert not command("build", "-", "-o", "f.o", "--target", triple, input=source).exit_code
    assert {"pthread_create", "sysconf"} <= undefined_in("f.o") <= {*LIBSYSTEM}


def test_the_jit_for_darwin_needs_only_what_it_has(tmp_path):
    target, roots = find_target("arm64-apple-darwin"), [*tasks.EXPORTS, context.has_stack]
    machine = codegen.machine_for(target, "generic")
    with codegen.linked(machine, str(translate(roots, Config(target, is_shared=True)))) as module:
        (tmp_path / "f.o").write_bytes(machine.emit_object(module))
    assert {"pthread_get_stackaddr_np"} <= undefined_in(tmp_path / "f.o") <= {*LIBSYSTEM}
