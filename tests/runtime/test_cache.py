"""The disk cache. Elsewhere the tests' own process keeps no kernel in it; here it does."""

import ctypes
import os
import pickle
import shutil
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import upstream
from kernels import counting, identity, in_fresh_python, refused, same

import rt_types as rt
from rt_types.compiler import cache, driver
from rt_types.compiler.llvm import codegen

ADD = "func.func @f(%x: i32) -> i32 {{ %k = arith.constant {} : i32  %y = arith.addi %x, %k : i32  return %y : i32 }}"
COUNTER = """memref.global "private" @n : memref<i64> = dense<5>
func.func @f(%by: i64) -> i64 {
  %g = memref.get_global @n : memref<i64>
  %old = memref.load %g[] : memref<i64>
  %new = arith.addi %old, %by : i64
  memref.store %new, %g[] : memref<i64>
  return %new : i64
}
func.func @g(%ok: i1) { cf.assert %ok, "it is not"  return }"""
CALLING = """func.func private @outside(f64) -> f64 attributes {{{}}}
func.func @f(%x: f64) -> f64 {{ %y = call @outside(%x) : (f64) -> f64  return %y : f64 }}"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    module = rt.compile(COUNTER)
    module.f(1)
    module.g(True)  # The support code is loaded, so only kernels are written from here on.
    for name in "module.disk", "loading.disk", "jit.units.cache":
        monkeypatch.setattr(f"rt_types.runtime.{name}", cache)
    monkeypatch.setenv("RT_TYPES_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def work(folder, monkeypatch):
    """Gives the number of lowerings and of runs of LLVM since it was last asked."""
    calls = []
    for module, name in (driver, "lower"), (codegen, "object_file"):
        original = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, f=original, **k: calls.append(f) or f(*a, **k))
    return lambda: (len(calls), calls.clear())[0]


def test_a_hit_compiles_nothing_and_behaves_as_a_miss(work):
    messages = []
    for expected_work in 4, 0:
        module = rt.compile(COUNTER)
        assert [module.f(1), module.f(by=2)] == [6, 8]
        with pytest.raises(rt.KernelError) as raised:
            module.g(False)
        messages.append([str(raised.value), module.f.__doc__, module.abi("f")])
        assert pickle.loads(pickle.dumps(module.f)) is module.f
        assert work() == expected_work
    assert messages[0] == messages[1]


def test_all_that_shapes_the_code_is_in_the_key(work, tmp_path):
    (tmp_path / "f.mlir").write_text(ADD.format(1))
    variants = [(ADD.format(1), {}), (ADD.format(2), {}), (tmp_path / "f.mlir", {})]
    variants += [(ADD.format(1), {"checked": True}), (ADD.format(1), {"cpu": "generic"})]
    variants += [(ADD.format(1), o) for o in ({"fastmath": True}, {"threads": 1}, {"threads": 2})]
    for expected_work in 2, 0:
        for source, options in variants:
            assert rt.compile(source, **options).f(1) == 2 + (source == ADD.format(2))
            assert work() == expected_work


def test_modules_that_print_alike_keep_their_own_places(work):
    from rt_types.dialects.syntax.source import read_module

    for blank_lines, is_known in (0, False), (2, False), (2, True):
        g = rt.compile(read_module("\n" * blank_lines + COUNTER)).g
        with refused(rt.KernelError, f":{9 + blank_lines}:"):
            g(False)
        assert (work() == 0) == is_known


def test_handlers_are_those_of_each_compilation(work):
    source = CALLING.format('rt.custom_call = "h"')
    native = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
    handlers = [abs, lambda x: x * 2, native(lambda x: x * 3), native(lambda x: x * 4), "fabs", abs]
    assert [rt.compile(source, custom_calls={"h": h}).f(-1.0) for h in handlers] == [1, -2, -3, -4, 1, 1]  # fmt: skip
    work()
    with refused(rt.CompileError, "<string>:2:", "no handler for the custom call 'h'"):
        rt.compile(source, custom_calls={"other": abs})
    with refused(rt.CompileError, "is called as (f64) -> (f64)"):
        rt.compile(source, custom_calls={"h": ctypes.CFUNCTYPE(None)(lambda: None)})
    assert work() == 0


def test_libraries_are_those_of_each_compilation(folder, tmp_path):
    for n, symbol in enumerate(["outside", "outside", "_mlir_ciface_outside"]):
        code = f"double {symbol}(double x) {{ return x + {n}; }}"
        upstream.run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / f"{n}.so", text=code)
        assert rt.compile(CALLING.format(""), shared_libs=[tmp_path / f"{n}.so"]).f(1) == 1 + n
        assert rt.load(tmp_path / f"{n}.so", "func.func private @outside(f64) -> f64").outside(1) == 1 + n  # fmt: skip
    with refused(rt.CompileError, "<string>:1:1", "defined nowhere"):
        rt.compile(CALLING.format(""))


@pytest.mark.parametrize(
    "damage", [lambda d: b"", lambda d: d[:-9], lambda d: d[:99] + bytes([d[99] ^ 1]) + d[100:]]
)
def test_a_damaged_entry_is_compiled_again(folder, work, damage):
    rt.compile(ADD.format(1))
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [(work(), rt.compile(ADD.format(1)).f(1)) for _ in range(3)] == [(2, 2), (2, 2), (0, 2)]


def test_an_entry_under_another_name_is_not_taken(folder):
    rt.compile(ADD.format(1))
    (first,) = folder.iterdir()
    rt.compile(ADD.format(2))
    (second,) = set(folder.iterdir()) - {first}
    shutil.copy(first, second)
    assert rt.compile(ADD.format(2)).f(1) == 3


def test_it_is_private_and_what_others_can_write_is_not_read(folder, work, command):
    rt.compile(ADD.format(1))
    (entry,) = folder.iterdir()
    assert [path.stat().st_mode & 0o777 for path in (folder, entry)] == [0o700, 0o600]
    for path, mode in (entry, 0o666), (folder, 0o777), (folder, 0o770):
        path.chmod(mode)
        assert (work(), rt.compile(ADD.format(1)).f(1), work())[1:] == (2, 2)
    assert "other users can write" in command("cache").output


def test_a_disk_that_fails_costs_only_time(folder, monkeypatch):
    folder.write_text("a file stands where the folder would")
    assert rt.compile(ADD.format(1)).f(1) == 2
    folder.unlink()

    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "replace", full)
    assert rt.compile(ADD.format(1)).f(1) == 2
    assert not list(folder.iterdir())


def test_it_can_be_turned_off(folder, monkeypatch):
    module = rt.compile(COUNTER, cache=False)
    assert module.f(1) == 6
    assert rt.load("libc.so.6", "func.func private @abs(i32) -> i32", cache=False).abs(-2) == 2
    in_fresh_python(f"import pickle; pickle.loads({pickle.dumps(module)!r}).f(1)")
    monkeypatch.setenv("RT_TYPES_CACHE", "0")
    assert rt.compile(COUNTER).f(1) == 6
    assert not folder.exists()


def test_the_least_recently_used_go_and_other_files_stay(folder, work, command, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 3)
    folder.mkdir(0o700)
    (folder / "notes.txt").write_text("mine")
    for k in 1, 2, 3, 1, 4:
        rt.compile(ADD.format(k))
    work()
    assert [(rt.compile(ADD.format(k)), work())[1] for k in (1, 3, 4, 2)] == [0, 0, 0, 2]
    monkeypatch.setattr(cache, "MAX_ENTRIES", 60)
    monkeypatch.setattr(cache, "MAX_BYTES", 5 * cache.entries()[0][1].st_size)
    for k in range(10, 18):
        rt.compile(ADD.format(k))
    assert 0 < sum(status.st_size for _, status in cache.entries()) <= cache.MAX_BYTES
    assert f"{folder}\n{len(cache.entries())} files" in command("cache").output
    assert "0 files" in command("cache", "--clear").output
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


TILED = "memref<3x5xbf16, #rt.layout<{1,0:T(2,2)}>>"
WARM = f"""
    import sys, ml_dtypes, numpy as np, rt_types as rt
    module = rt.compile({COUNTER + identity(TILED).replace("@f", "@echo")!r})
    buffer = rt.relayout(np.ones((3, 5), ml_dtypes.bfloat16), "{{1,0:T(2,2)}}")
    print(module.f(1), module.f(by=1), np.asarray(module.echo(buffer)).sum(), "xdsl" in sys.modules)"""


def test_processes_share_it_and_a_hit_imports_no_xdsl():
    racing = [subprocess.Popen([sys.executable, "-c", f"if 1:{WARM}"], stdout=subprocess.PIPE) for _ in range(2)]  # fmt: skip
    assert [process.communicate()[0].split()[:3] for process in racing] == [[b"6", b"7", b"15"]] * 2
    assert in_fresh_python(WARM) == "6 7 15 False"


def test_a_dtype_of_another_package_may_have_another_number():
    """NumPy numbers such dtypes in the order of their registration."""
    source = identity("memref<?xbf16>")
    code = f"""import ml_dtypes, numpy as np, rt_types as rt
f = rt.compile({source!r}).f
for dtype in ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3:
    try:
        print(f(np.ones(2, dtype)).sum(), np.dtype(dtype).num)
    except rt.ArgumentError:
        print("refused")"""
    shifted = "import numpy._core._rational_tests\n"
    first, second = (in_fresh_python(head + code).split() for head in ("", shifted))
    assert first[1] != second[1]
    assert first[::2] == second[::2] == ["2", "refused"] and second[-1] == "refused"


def test_an_edit_of_our_own_source_changes_the_key(tmp_path):
    root = Path(rt.__file__).parent
    shutil.copytree(root, tmp_path / "rt_types", ignore=shutil.ignore_patterns("__pycache__"))
    code = "from rt_types.compiler import cache; print(cache._fingerprint())"
    environment, prints = os.environ | {"PYTHONPATH": str(tmp_path)}, []
    for name in None, None, "lowering/pipeline.py", "dialects/arith.py":
        if name:
            with open(tmp_path / "rt_types" / name, "a") as file:
                file.write("# edited\n")
        prints.append(subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=tmp_path))  # fmt: skip
    assert prints[0] == prints[1] and len(set(prints)) == 3


def test_the_slow_path_serves_a_hit(folder):
    for _ in range(2):
        f = rt.compile(identity("tensor<?x?xf32>")).f
        same(f(counting(4, 3)[::2]), counting(4, 3)[::2])
        with refused(rt.ArgumentError, "tensor<?x?xf32>", "float64"):
            f(np.ones((2, 2)))


def test_nothing_is_stored_once_our_source_has_been_edited(folder, monkeypatch):
    monkeypatch.setattr(cache, "FIRST_IMPORT_TIME", 0)
    assert rt.compile(ADD.format(1)).f(1) == 2
    assert not cache.entries()


def test_nor_once_it_has_been_replaced_by_older_files(folder, tmp_path, monkeypatch):
    (upgraded := tmp_path / "upgraded.py").touch()
    os.utime(upgraded, (0, 0))
    monkeypatch.setattr(cache, "FIRST_IMPORT_TIME", time.time() - 60)
    monkeypatch.setattr(cache, "_sources", lambda: [upgraded])
    assert rt.compile(ADD.format(1)).f(1) == 2
    assert not cache.entries()


def test_an_editable_dependency_is_known_by_its_files(tmp_path):
    (home := tmp_path / "xdsl").mkdir()
    (home / "parser.py").touch()
    before = cache._version_at(home)
    os.utime(home / "parser.py", (0, 0))
    assert cache._version_at(home) != before
    (tmp_path / "xdsl-0.75.dist-info").mkdir()
    assert cache._version_at(home) == ["xdsl-0.75.dist-info"]


def test_it_is_not_used_from_an_archive(folder, command, monkeypatch):
    monkeypatch.setattr(cache, "__file__", "packages.zip/rt_types/compiler/cache.py")
    assert rt.compile(ADD.format(1)).f(1) == 2
    assert not folder.exists()
    assert "from an archive" in command("cache").output


def test_a_user_without_a_home_can_compile(folder, command, monkeypatch):
    for name in "RT_TYPES_CACHE_DIR", "XDG_CACHE_HOME", "HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert rt.compile(ADD.format(1)).f(1) == 2
    assert "set RT_TYPES_CACHE_DIR" in command("cache").output
    assert not os.listdir()


def test_a_relative_folder_may_have_lost_its_parent(folder, tmp_path, monkeypatch):
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    monkeypatch.setenv("RT_TYPES_CACHE_DIR", "cache")
    gone.rmdir()
    assert rt.compile(ADD.format(1)).f(1) == 2


def test_a_hit_asks_for_no_more_memory_than_its_entry_needs(folder):
    """A process may have a limit on its address space."""
    rt.compile(ADD.format(1))
    tracemalloc.start()
    try:
        rt.compile(ADD.format(1))
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
