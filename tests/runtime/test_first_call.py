"""A module of several functions compiles each at its first call."""

import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernels import PATIENCE, counting, doubling, in_fresh_python, refused, same

import rt_types as rt
from rt_types.compiler.llvm import codegen


def adders(count):
    return "".join(
        f"""func.func @add{i}(%x: i64) -> i64 {{
          %c = arith.constant {i} : i64
          %y = arith.addi %x, %c : i64
          return %y : i64
        }}"""
        for i in range(count)
    )


def counter(name):
    return f"""
    memref.global "private" @{name} : memref<2000xi64> = dense<5>
    func.func private @bump(%by: i64) -> i64 {{
      %c = arith.constant 1999 : index
      %g = memref.get_global @{name} : memref<2000xi64>
      %old = memref.load %g[%c] : memref<2000xi64>
      %new = arith.addi %old, %by : i64
      memref.store %new, %g[%c] : memref<2000xi64>
      return %new : i64
    }}
    func.func @up(%by: i64) -> i64 {{
      %new = func.call @bump(%by) : (i64) -> i64
      return %new : i64
    }}
    func.func @view() -> memref<2000xi64> {{
      %g = memref.get_global @{name} : memref<2000xi64>
      return %g : memref<2000xi64>
    }}"""


@pytest.fixture
def loaded(monkeypatch):
    """The IR that LLVM is given to compile from now on."""
    rt.compile(adders(1))
    texts, load = [], codegen.object_file
    monkeypatch.setattr(
        codegen, "object_file", lambda ir, *a, **k: texts.append(ir) or load(ir, *a, **k)
    )
    return texts


def test_only_what_a_call_reaches_is_compiled_and_only_once(loaded):
    module = rt.compile(adders(20) + "func.func private @unused() { return }")
    kept = module.add7
    assert not loaded
    assert [kept(1), module.add7(2), kept(x=3), kept(np.int8(4))] == [8, 9, 10, 11]
    (text,) = loaded
    assert [name for name in (*module, "unused") if f'.{name}"' in text] == ["add7"]


def test_a_function_that_was_kept_calls_no_python_after_its_first_call():
    kept, events = rt.compile(adders(2)).add1, []
    kept(0)
    sys.setprofile(lambda frame, event, argument: events.append(event))
    result = kept(1)
    sys.setprofile(None)
    assert (result, events.count("call")) == (2, 0)


def test_a_first_call_may_be_wrong_or_need_a_copy():
    module, x = rt.compile(doubling("memref<?x?xf32>") + adders(1)), counting(3, 4)
    with refused(rt.ArgumentError, "takes 1 argument"):
        module.add0()
    out = np.zeros((4, 3), np.float32)
    module.f(x.T, out)
    same(out, 2 * x.T)


def test_errors_come_from_compile():
    with refused(rt.CompileError, "@missing"):
        rt.compile(
            adders(2)
            + "func.func private @missing()\n"
            + "func.func @g() { func.call @missing() : () -> ()\n return }"
        )
    with refused(rt.ArgumentError, "pentium"):
        rt.compile(adders(2), cpu="pentium")


@pytest.mark.parametrize("name", ["count", '"zähler \\22 @x"'])
def test_functions_share_the_globals_of_their_module_alone(name):
    first, second = rt.compile(counter(name)), rt.compile(counter(name))
    assert first.up(2) == 7
    assert first.view()[-1] == 7
    first.view()[-1] = 40
    assert (first.up(2), second.up(1)) == (42, 6)


def test_a_constant_has_one_address():
    getters = (
        f"""func.func @{name}() -> memref<3xi32> {{
          %g = memref.get_global @table : memref<3xi32>
          return %g : memref<3xi32>
        }}"""
        for name in "fg"
    )
    table = 'memref.global "private" constant @table : memref<3xi32> = dense<[1, 2, 3]>\n'
    module = rt.compile(table + "".join(getters))
    same(module.f(), [1, 2, 3])
    assert np.shares_memory(module.f(), module.g())
    assert not module.g().flags.writeable


def test_a_function_has_one_address():
    takers = (
        f"""func.func @{name}(%x: i64) -> (!llvm.ptr, i64) {{
          %f = func.constant @add1 : (i64) -> i64
          %y = func.call_indirect %f(%x) : (i64) -> i64
          %p = builtin.unrealized_conversion_cast %f : (i64) -> i64 to !llvm.ptr
          return %p, %y : !llvm.ptr, i64
        }}"""
        for name in "fg"
    )
    module = rt.compile(adders(3) + "".join(takers))
    address, answer = module.f(4)
    assert (answer, module.g(5)) == (5, (address, 6))


def test_threads_that_make_the_first_call_together_compile_once(loaded):
    module, barrier = rt.compile(adders(2)), threading.Barrier(6)

    def call(x):
        barrier.wait()
        return module[f"add{x % 2}"](x)

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(call, range(6))) == [x + x % 2 for x in range(6)]
    assert len(loaded) == 2


def test_a_child_can_compile_whatever_other_threads_did_at_the_fork():
    program = f"""
        import os, signal, threading, warnings
        import rt_types as rt
        warnings.simplefilter("ignore")
        module = rt.compile({adders(30)!r})
        busy = threading.Thread(target=lambda: [module[f"add{{i}}"](0) for i in range(1, 30)])
        busy.start()
        for _ in range(5):
            if (child := os.fork()) == 0:
                signal.alarm({PATIENCE})
                os._exit(module.add0(3))
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), end="")
        busy.join()"""
    assert in_fresh_python(program) == "33333"


def test_a_first_call_that_is_interrupted_as_llvm_links_can_be_made_again():
    code = f"""
        import gc, llvmlite.binding as llvm, rt_types as rt
        from unittest import mock

        def interrupted(*arguments, link=llvm.ffi.lib.LLVMPY_LinkModules):
            link(*arguments)
            raise KeyboardInterrupt

        module = rt.compile({adders(3)!r})
        with mock.patch.dict(llvm.ffi.lib._fntab, LLVMPY_LinkModules=interrupted):
            try:
                module.add2(1)
            except KeyboardInterrupt:
                print("interrupted")
        gc.collect()
        print(module.add2(1))"""
    assert in_fresh_python(code).split() == ["interrupted", "3"]


def test_the_code_goes_with_the_last_function_or_view():
    module = rt.compile(counter("count"))
    up, view, code = module.up, module.view(), weakref.ref(module.up.__self__.code)
    del module
    gc.collect()
    assert up(1) == 6
    del up
    gc.collect()
    assert view[-1] == 6
    del view
    assert code() is None


def test_a_function_with_a_handler_shares_globals_with_one_without():
    hosted = """
    func.func private @half(i64) -> i64 attributes {rt.custom_call = "half"}
    func.func @down(%x: i64) -> i64 {
      %by = func.call @half(%x) : (i64) -> i64
      %new = func.call @bump(%by) : (i64) -> i64
      return %new : i64
    }"""
    module = rt.compile(counter("count") + hosted, custom_calls={"half": lambda x: x // 2})
    assert [module.down(-4), module.up(1), module.down(x=-2), module.view()[-1]] == [3, 4, 3, 3]
