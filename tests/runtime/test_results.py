"""What a call promises about its results, its failures and its threads."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernels import compiled, counting, doubling, identity, in_fresh_python, refused, same
from xdsl.context import Context
from xdsl.dialects import arith, builtin, func, memref, scf
from xdsl.parser import Parser

import rt_types as rt
from rt_types.runtime.functions import plan_of


def test_mixed_results():
    f = compiled("""
    func.func @f(%x: memref<f32>, %k: i8) -> (i8, memref<f32>, i1, f64) {
      %v = memref.load %x[] : memref<f32>
      %w = arith.negf %v : f32
      %out = memref.alloc() : memref<f32>
      memref.store %w, %out[] : memref<f32>
      %less = arith.cmpf olt, %v, %w : f32
      %wide = arith.extf %v : f32 to f64
      return %k, %out, %less, %wide : i8, memref<f32>, i1, f64
    }""")
    results = f(np.array(-1.5, np.float32), -7)
    assert results == (-7, 1.5, True, -1.5)
    assert list(map(type, results)) == [int, np.ndarray, bool, float]


@pytest.mark.parametrize("type", ["memref<?xf64>", "memref<*xf64>"])
def test_a_view_keeps_its_argument_alive_and_shares_its_flag(type):
    f, x = compiled(identity(type)), np.arange(1000.0)
    owner, result = weakref.ref(x), f(x)
    assert result.flags.writeable
    x.flags.writeable = False
    assert not f(x).flags.writeable
    del x
    assert owner() is not None
    same(result, np.arange(1000.0))
    del result
    assert owner() is None


def test_a_view_of_a_copy_is_a_read_only_snapshot():
    x = counting(6)
    result = compiled(identity("memref<?xf32>"))(x[::2])
    x[:] = 0
    same(result, [1, 3, 5])
    assert not result.flags.writeable


def test_the_owner_may_be_known_only_at_run_time():
    f = compiled("""
    memref.global constant @fixed : memref<2xi64> = dense<1>
    memref.global @free : memref<2xi64> = dense<2>
    func.func @f(%k: index, %a: memref<2xi64>, %b: memref<2xi64>) -> memref<2xi64> {
      %fresh = memref.alloc() : memref<2xi64>
      memref.copy %a, %fresh : memref<2xi64> to memref<2xi64>
      %r = scf.index_switch %k -> memref<2xi64>
      case 0 { scf.yield %a : memref<2xi64> }
      case 1 { scf.yield %b : memref<2xi64> }
      case 2 { %g = memref.get_global @fixed : memref<2xi64>  scf.yield %g : memref<2xi64> }
      case 3 { %g = memref.get_global @free : memref<2xi64>  scf.yield %g : memref<2xi64> }
      default { scf.yield %fresh : memref<2xi64> }
      return %r : memref<2xi64>
    }""")
    a, b = np.array([3, 3]), np.array([4, 4])
    a.flags.writeable = False
    results = [f(k, a, b) for k in range(5)]
    del f
    gc.collect()
    assert [(r[0], r.flags.writeable) for r in results] == [
        (3, False),
        (4, True),
        (1, False),
        (2, True),
        (3, True),
    ]
    assert [r.base is a for r in results] == [True, False, False, False, False]


ALLOCATING = """
func.func @f(%n: index, %ok: i1) -> (memref<?xi8>, memref<*xi8>) {
  %c0 = arith.constant 0 : index
  %page = arith.constant 4096 : index
  %one = arith.constant 1 : i8
  %a = memref.alloc(%n) : memref<?xi8>
  %forgotten = memref.alloc(%n) : memref<?xi8>
  scf.for %i = %c0 to %n step %page {
    memref.store %one, %a[%i] : memref<?xi8>
    %small = memref.alloc(%page) : memref<?xi8>
    memref.store %one, %small[%c0] : memref<?xi8>
  }
  memref.copy %a, %forgotten : memref<?xi8> to memref<?xi8>
  cf.assert %ok, "failed"
  %u = memref.cast %a : memref<?xi8> to memref<*xi8>
  return %a, %u : memref<?xi8>, memref<*xi8>
}"""


def test_memory_is_freed_once_and_after_its_last_view():
    printed = in_fresh_python(f"""
        import contextlib, resource, rt_types as rt
        f = rt.compile({ALLOCATING!r}).f
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for i in range(300):
            second = f(1 << 20, True)[i % 2]
            with contextlib.suppress(rt.KernelError):
                f(1 << 20, False)
            assert second[4096] == 1
        del f
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 40_000, second[0])
    """)
    assert printed == "True 1"


def test_returning_freed_memory_is_an_error():
    f = compiled("""
    func.func @f() -> (f32, memref<4xf32>) {
      %x = arith.constant 1.0 : f32
      %a = memref.alloc() : memref<4xf32>
      memref.dealloc %a : memref<4xf32>
      return %x, %a : f32, memref<4xf32>
    }""")
    with refused(rt.KernelError, "freed"):
        f()


def test_a_result_that_numpy_cannot_hold_is_an_error():
    f = compiled("""
    func.func @f(%x: memref<?xf32>, %n: index) -> memref<?xf32> {
      %r = memref.reinterpret_cast %x to offset: [0], sizes: [%n], strides: [1] : memref<?xf32> to memref<?xf32>
      return %r : memref<?xf32>
    }""")
    with refused(rt.KernelError, "size"):
        f(counting(3), -1)


def test_a_failed_assert_keeps_its_text():
    f = compiled(r"""
    func.func private @inner(%ok: i1) -> i32 {
      cf.assert %ok, "100% %s {} \"gr\C3\B6ßer\"\n\00."
      %c = arith.constant 5 : i32
      return %c : i32
    }
    func.func @f(%ok: i1) -> i32 {
      %r = func.call @inner(%ok) : (i1) -> i32
      return %r : i32
    }""")
    with refused(rt.KernelError, "<string>:3:7", '100% %s {} "größer"\n\\00.'):
        f(False)
    assert f(True) == 5


COUNTER = """
memref.global "private" @count : memref<i32> = dense<0>
func.func @f() -> i32 {
  %one = arith.constant 1 : i32
  %g = memref.get_global @count : memref<i32>
  %old = memref.load %g[] : memref<i32>
  %new = arith.addi %old, %one : i32
  memref.store %new, %g[] : memref<i32>
  return %new : i32
}"""


def test_each_compilation_has_its_own_globals():
    f, g = compiled(COUNTER), compiled(COUNTER)
    assert [f(), f(), g()] == [1, 2, 1]


def test_code_is_freed_with_its_last_function_even_in_a_cycle():
    cycle = [compiled(COUNTER)]
    cycle.append(cycle)
    code = weakref.ref(cycle[0].__self__.code)
    del cycle
    gc.collect()
    assert code() is None


def test_calls_from_threads():
    f = compiled(ALLOCATING)

    def call(i):
        try:
            return len(f(100_000 + i, i % 2 == 0)[1])
        except rt.KernelError:
            return None

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(400))) == [
            None if i % 2 else 100_000 + i for i in range(400)
        ]


def test_a_long_call_lets_python_run():
    """The kernel counts until this thread, which needs the GIL to do so, has seen it at work."""
    f = compiled("""
    func.func private @usleep(i32) -> i32
    func.func @f(%state: memref<2xi32>) -> i32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %pause = arith.constant 1000 : i32
      %most = arith.constant 300000000 : i32
      scf.while : () -> () {
        %waited = memref.load %state[%c0] : memref<2xi32>
        %longer = arith.addi %waited, %pause : i32
        memref.store %longer, %state[%c0] : memref<2xi32>
        %ignored = func.call @usleep(%pause) : (i32) -> i32
        %seen = memref.load %state[%c1] : memref<2xi32>
        %total = arith.addi %longer, %seen : i32
        %go = arith.cmpi slt, %total, %most : i32
        scf.condition(%go)
      } do { scf.yield }
      %waited = memref.load %state[%c0] : memref<2xi32>
      return %waited : i32
    }""")
    state = np.zeros(2, np.int32)
    worker = threading.Thread(target=f, args=(state,))
    worker.start()
    while not state[0]:
        time.sleep(0.001)
    state[1] = 300_000_000
    worker.join()
    assert state[0] < 300_000_000


def test_the_work_of_a_call_follows_from_its_arguments():
    module = rt.compile(doubling("memref<?x?xf32>") + """
    func.func @repeat(%x: memref<?x?xf32>, %times: i32) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = arith.index_cast %times : i32 to index
      scf.for %i = %c0 to %n step %c1 {
        func.call @f(%x, %x) : (memref<?x?xf32>, memref<?x?xf32>) -> ()
      }
      return
    }
    func.func @loaded(%x: memref<index>) {
      %c1 = arith.constant 1 : index
      %n = memref.load %x[] : memref<index>
      scf.for %i = %c1 to %n step %c1 { }
      return
    }""")  # fmt: skip
    assert max(plan_of(module.f).work, key=len) == ((1, 0), (1, 1))
    assert max(plan_of(module.repeat).work, key=len) == ((0, 0), (0, 1), (1, -1))
    assert plan_of(module.loaded).work is None


def test_a_module_gives_its_public_functions_by_any_name():
    names = ["plain", 'a "b"\\\n', "größe", "malloc", "__class__", "nul\0"]
    quoted = ["".join(f"\\{byte:02X}" for byte in name.encode()) for name in names]
    source = [
        f'func.func @"{name}"() -> i32 {{ %r = arith.constant {i} : i32  return %r : i32 }}'
        for i, name in enumerate(quoted)
    ]
    module = rt.compile("\n".join([*source, "func.func private @hidden() { return }"]))
    assert [(name, module[name]()) for name in module] == list(zip(names, range(6), strict=True))
    assert (module.plain(), module.plain.__name__) == (0, "plain")
    with refused(KeyError, "hidden", "plain"):
        module["hidden"]
    with pytest.raises(rt.Error, match=r"^there is no public function 'hidden'"):
        module["hidden"]


def test_sources(tmp_path):
    text, context = doubling("memref<?x?xf32>"), Context()
    for dialect in builtin.Builtin, arith.Arith, func.Func, memref.MemRef, scf.Scf:
        context.load_dialect(dialect)
    stock = Parser(context, text).parse_module()
    before = str(stock)
    (path := tmp_path / "k.mlir").write_text(text)
    for source in path, str(path), stock:
        compiled(source)(counting(2, 2), out := np.zeros((2, 2), np.float32))
        same(out, [[2, 4], [6, 8]])
    assert str(stock) == before


def test_a_file_name_with_another_suffix_needs_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.txt").touch()
    with pytest.raises(rt.ParseError, match=r"give pathlib.Path\('k.txt'\)"):
        rt.compile("k.txt")


@pytest.mark.parametrize(
    ("error", "source", "options", "words"),
    [
        (rt.ParseError, "missing.mlir", {}, "cannot read missing.mlir"),
        (rt.ArgumentError, abs, {}, "use rt.jit"),
        (rt.ArgumentError, b"", {}, "bytes"),
        (rt.ArgumentError, "", {"on_mismatch": "cast"}, "'copy' or 'error'"),
        (rt.ArgumentError, "", {"cpu": "pentium"}, "'host'"),
        (
            rt.CompileError,
            "func.func private @nowhere()  func.func @f() { call @nowhere() : () -> ()  return }",
            {},
            "@nowhere",
        ),
        (
            rt.CompileError,
            "func.func private @select(memref<f32>)  func.func @f(%x: memref<f32>) { call @select(%x) : (memref<f32>) -> ()  return }",
            {},
            "@select",
        ),
        (
            rt.CompileError,
            "memref.global @g : memref<f32>  func.func @f() { %0 = memref.get_global @g : memref<f32>  return }",
            {},
            "@g",
        ),
    ],
)
def test_what_cannot_be_compiled(error, source, options, words):
    with refused(error, words):
        rt.compile(source, **options)
