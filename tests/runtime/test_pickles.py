"""Kernels, layouts and Buffers that go to another process."""

import copy
import ctypes
import gc
import inspect
import operator
import os
import pickle
import pickletools
import runpy
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from kernels import counting, identity, in_fresh_python, refused, same
from xdsl.parser import Parser

import rt_types as rt
from rt_types import pickles
from rt_types.dialects.registry import new_context
from rt_types.dialects.syntax.source import read_module
from rt_types.runtime import compilation
from rt_types.runtime.pickling import restoring

TESTS = Path(__file__).parents[1]
COUNTER = """
memref.global "private" @total : memref<i64> = dense<0>
func.func @count(%step: i64) -> i64 {
  %total = memref.get_global @total : memref<i64>
  %before = memref.atomic_rmw addi %step, %total[] : (i64, memref<i64>) -> i64
  return %before : i64
}
func.func @read() -> i64 {
  %total = memref.get_global @total : memref<i64>
  %now = memref.load %total[] : memref<i64>
  return %now : i64
}"""
HANDLED = """
func.func private @h(i32) -> i32 attributes {rt.custom_call = "h"}
func.func @f(%x: i32) -> i32 {
  %y = func.call @h(%x) : (i32) -> i32
  return %y : i32
}"""
EVERY_WAY = [(p, n) for p in (pickle, cloudpickle) for n in range(pickle.HIGHEST_PROTOCOL + 1)]


def as_a_stranger(data):
    """Open a pickle as a process would that has never seen its compilation."""
    compilation.PICKLED.clear()
    return pickle.loads(data)


def sent(value, pickler=pickle):
    return as_a_stranger(pickler.dumps(value))


def test_at_home_a_pickle_gives_the_same_object():
    module = rt.compile(COUNTER)
    for value in module, module.count, rt.Layout.parse("{0,1:T(2)}"), rt.Tile([2, "*", 4]):
        assert copy.copy(value) is copy.deepcopy(value) is value
        for pickler, protocol in EVERY_WAY:
            assert pickle.loads(pickler.dumps(value, protocol)) is value


def test_a_function_brings_back_its_dead_module_on_the_same_globals():
    module = rt.compile(COUNTER)
    data, count, gone = pickle.dumps(module), module.count, weakref.ref(module)
    del module
    count(5)
    assert gone() is None
    assert pickle.loads(data).read() == 5 and pickle.loads(data).count is count


def test_pickling_keeps_no_code_alive():
    function = rt.compile(identity("i32")).f
    pickle.dumps(function)
    code = weakref.ref(function.__self__.code)
    del function
    assert code() is None


def test_elsewhere_each_compilation_has_its_own_globals_once():
    one, other = rt.compile(COUNTER), rt.compile(COUNTER)
    one.count(100)
    data = [pickle.dumps(f, 0) for f in (one.count, one.read, other.read)]
    printed = in_fresh_python(f"""
        import gc, pickle
        count, read, other = {data}
        before = [(pickle.loads(count)(7), gc.collect())[0] for _ in range(2)]
        print(before, pickle.loads(read)(), pickle.loads(other)())""")
    assert printed == "[0, 7] 14 0"


def test_threads_that_open_one_pickle_share_one_compilation():
    data, start = pickle.dumps(rt.compile(COUNTER).count), threading.Barrier(4)
    compilation.PICKLED.clear()
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: (start.wait(), pickle.loads(data)(1))[1], range(4))
        assert sorted(counts) == [0, 1, 2, 3]


def test_the_least_recently_used_compilation_goes(monkeypatch):
    monkeypatch.setattr(restoring, "MAX_KEPT", 2)
    monkeypatch.setattr(restoring, "_kept", type(restoring._kept)())
    a, b, c = (pickle.dumps(rt.compile(COUNTER)) for _ in range(3))
    compilation.PICKLED.clear()
    modules = [weakref.ref(pickle.loads(data)) for data in (a, b, a, c)]
    gc.collect()
    assert [module() is not None for module in modules] == [True, False, True, True]


def test_a_file_travels_as_it_was_compiled_with_its_options(tmp_path):
    (
        path := tmp_path / "get.mlir"
    ).write_text("""func.func @f(%x: memref<?xf32>, %i: index) -> f32 {
      %v = memref.load %x[%i] : memref<?xf32>
      return %v : f32 }""")
    function = rt.compile(path, checked=True, on_mismatch="error").f
    path.unlink()
    assert b"host" in pickle.dumps(function)
    twin = sent(function)
    assert twin is not function and twin(counting(3), 2) == 3
    with refused(rt.KernelError, "get.mlir:2"):
        twin(counting(3), 3)
    with refused(rt.ArgumentError, "stride"):
        twin(counting(6)[::2], 0)


def test_a_module_op_travels_as_it_was_compiled():
    op = read_module("""func.func @f(%x_1: i8, %x_2: i8, %0: i8, %y: i8) -> i8 { return %x_2 : i8 }
        func.func @g(%y: i8) { return }""")
    module = rt.compile(op)
    op.body.block.first_op.detach()
    twin = sent(module)
    assert twin.f(1, 2, 3, 4) == 2
    assert [inspect.signature(twin[n]) for n in twin] == [
        inspect.signature(module[n]) for n in module
    ]


def test_the_blobs_that_xdsl_holds_travel_and_are_listed():
    source = """func.func @f() -> tensor<2xi32> {
      %c = arith.constant dense_resource<weights> : tensor<2xi32>
      return %c : tensor<2xi32> }
    {-# dialect_resources: { builtin: { weights: "0x040000000700000009000000" } } #-}"""
    op = Parser(new_context(), source).parse_module()
    module = rt.compile(op)
    assert not op.attributes
    assert sent(module).f().tolist() == [7, 9]
    assert "llvm.func" in module.lowered_mlir()


def test_any_name_travels():
    names = ["abi", "count", "code", "__class__", "__reduce_ex__", "a.b c", "\\00"]
    module = rt.compile(
        "".join(f'func.func @"{name}"(%x: i8) -> i8 {{ return %x : i8 }}\n' for name in names)
        + "func.func @odd(%x: memref<?xmemref<f32>>) { return }"
    )
    twin, functions = sent((module, [module[name] for name in module]))
    assert functions == [twin[name] for name in module] and twin is not module


def test_handlers_travel():
    handlers = {"h": operator.neg, "unused": threading.Lock()}
    function = rt.compile(HANDLED, custom_calls=handlers).f
    handlers["h"] = abs
    assert sent(function)(3) == -3
    assert sent(rt.compile(HANDLED, custom_calls={"h": "abs"}).f)(-3) == 3


def test_a_dynamic_handler_travels_as_it_is_now():
    handlers, source = {}, HANDLED.replace('"h"}', '"h", rt.dynamic}')
    function = rt.compile(source, custom_calls=handlers).f
    with refused(rt.KernelError, "no handler"):
        sent(function)(3)
    handlers["h"] = operator.neg
    assert sent(function)(3) == -3


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
def test_a_closure_over_its_own_module_travels(pickler):
    module = rt.compile(HANDLED, custom_calls={"h": lambda x: x and x + module.f(x - 1)})
    assert sent(module, pickler).f(3) == 6


def test_a_handler_that_cannot_travel_is_named(monkeypatch):
    def refuse(handler, *words):
        with refused(rt.Error, "the handler 'h'", "note:", *words):
            pickle.dumps(rt.compile(HANDLED, custom_calls={"h": handler}).f)

    lock = threading.Lock()
    refuse(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(abs), "shared_libs")
    refuse(lambda x: lock.locked(), "lock")
    monkeypatch.setitem(sys.modules, "cloudpickle", None)
    refuse(lambda x: x, "install cloudpickle")


def test_a_loaded_library_travels_by_its_path(command, monkeypatch):
    source = identity("memref<?xf32>")
    built = command("build", "-", "--index-bits", 32, "-o", "f.so", input=source)
    assert built.exit_code == 0
    library = rt.load("f.so", source, index_bits=32)
    monkeypatch.chdir("..")
    same(sent(library.f)(counting(3)), counting(3))
    assert library.abi("f") == rt.function_abi(
        "(memref<?xf32>) -> memref<?xf32>", convention="c-interface", index_bits=32
    )
    with refused(rt.ArgumentError, "f.so", "disassemble"):
        library.assembly()


@pytest.mark.parametrize("shape", ["s4[3,5]{0,1:T(2,2)E(4)}", "bf16[0,2]", "f64[]"])
def test_a_buffer_travels_with_its_padding(shape):
    size = rt.parse_shape(shape).size_bytes
    buffer = rt.Buffer.from_storage(shape, bytes(range(size)))
    twins = [pickle.loads(pickler.dumps(buffer, protocol)) for pickler, protocol in EVERY_WAY]
    apart = []
    twins.append(pickle.loads(pickle.dumps(buffer, 5, buffer_callback=apart.append), buffers=apart))
    assert len(apart) == 1
    for twin in *twins, copy.deepcopy(buffer):
        assert (twin.shape, twin.dtype, twin.layout) == (buffer.shape, buffer.dtype, buffer.layout)
        assert twin.storage.tobytes() == bytes(range(size)) and twin.storage.flags.writeable


def stored_values():
    """What `tests/vectors/format1.pickle` holds. That file must never be written again."""
    module = rt.compile(COUNTER, checked=True)
    return [
        rt.Tile([8, 128]),
        rt.Layout.parse("{0,1:T(2,2)}"),
        rt.parse_shape("(f32[3,5]{0,1:T(2,2)}, token[])"),
        rt.relayout(counting(3, 5), "{0,1:T(2,2)}"),
        module,
        module.count,
        rt.compile(HANDLED, custom_calls={"h": operator.neg}).f,
    ]


def test_the_pickles_of_format_1_open():
    data = (TESTS / "vectors/format1.pickle").read_bytes()
    *values, buffer, module, count, negate = pickle.loads(data)
    assert values == stored_values()[:3] and buffer.layout is values[1]
    same(np.asarray(buffer), counting(3, 5))
    assert (count(4), module.read(), negate(2)) == (0, 4, -2)


def test_a_pickle_names_one_function_of_ours():
    steps = pickletools.genops(pickle.dumps(stored_values(), 3))
    assert {name for op, name, _ in steps if op.name == "GLOBAL"} == {
        "rt_types.pickles restore",
        "builtins getattr",
        "_operator neg",
    }


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(pickles, "VERSION", 2)
        stored = list(map(pickle.dumps, stored_values()))
    for data in stored:
        with refused(rt.ParseError, "format 2", "upgrade"):
            pickle.loads(data)


def test_dask_tells_functions_apart_only_where_they_may_differ():
    from dask.base import tokenize

    def token(value):
        return tokenize(value, ensure_deterministic=True)

    pure, counter = rt.compile(identity("i32")), rt.compile(COUNTER)
    assert token(pure.f) == token(rt.compile(identity("i32")).f)
    assert token(counter.count) == token(sent(counter.count))
    others = rt.compile(COUNTER).count, rt.compile(identity("i32"), checked=True).f
    values = pure, pure.f, counter, counter.count, counter.read, *others
    assert len(set(map(token, values))) == len(values)


def test_each_worker_of_a_cluster_compiles_once():
    import dask.array as da
    from distributed import Client

    example, matrix = (
        runpy.run_path(TESTS.parent / "examples/chunks.py"),
        counting(40, 3, dtype=float),
    )
    with example["local_cluster"]() as cluster, Client(cluster) as client:
        sums = example["row_sums_by_chunk"](da.from_array(matrix, (4, 3)))
        same(sums.compute(), matrix.sum(axis=1))
        # A second compilation in a worker would count from 0 again.
        count, workers = rt.compile(COUNTER).count, list(client.run(os.getpid))
        for worker in workers:
            calls = [client.submit(count, 1, workers=[worker], pure=False) for _ in range(6)]
            assert sorted(client.gather(calls)) == list(range(6))
        assert len(workers) == 2 and count(0) == 0
