"""One program in each language calls two libraries. NumPy gives the expected values."""

import ctypes
import gc
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import upstream

import rt_types as rt
from rt_types.elements import ELEMENTS, find_element

PROGRAMS = Path(__file__).parent / "programs"
NUMBERS = [*(name for name in ELEMENTS if not name.startswith("si")), "si8", "si4", "i24"]
STRIDED = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
TILED = "memref<?x?xi32, #rt.layout<{1,0:T(2,4)}>>"
PACKED = "memref<?xi4, #rt.layout<{0:E(4)}>>"
DEEP = "memref<?x?x?xi32, #rt.layout<{2,1,0:T(3,5,7)(2,3)(2,1)}>>"
HOSTILE = ["class", "match", "self", "def", "a.b", "a_b", "EOF", "Ok", "drop", "property", "_call", "load", "View", "9", "q\\22 */ ??/", "größe", "range", "ctypes"]  # fmt: skip
CONVERSIONS = [lambda type: ("i32", ("memref<?xf32>",), ()) if "pair" in str(type) else None]


def identity(name, *types):
    values, listed = [f"%x{i}" for i in range(len(types))], ", ".join(types)
    arguments = ", ".join(map("{}: {}".format, values, types))
    return f"func.func @{name}({arguments}) -> ({listed}) {{ return {', '.join(values)} : {listed} }}\n"


def suffix(number):
    return re.sub(r"\W", "", number)


SMALL = (
    identity("strided", STRIDED)
    + identity("tiled", TILED)
    + identity("unranked", "memref<*xf32>")
    + identity("indices", "index", "memref<?xindex>")
    + """
func.func @at(%x: memref<?xf32>, %i: index) -> f32 {
  %v = memref.load %x[%i] : memref<?xf32>
  return %v : f32
}
"""
)
SOURCE = (
    SMALL
    + "".join(identity(f"same_{suffix(t)}", t, f"memref<?x{t}>") for t in NUMBERS)
    + identity("ranks", "memref<f32>", "memref<2x3xf32>", "tensor<?x?x?xf32>")
    + identity("offset", "memref<?xf32, strided<[2], offset: 5>>")
    + identity("columns", "memref<?x?xf32, #rt.layout<{0,1}>>", "memref<?x?xf32, strided<[1, ?]>>")
    + identity("packed", PACKED)
    + identity("deep", DEEP)
    + identity("any_tensor", "tensor<*xf32>")
    + identity("pair", "!my.pair", "i8")
    + identity("pointer", "!llvm.ptr")
    + identity("lanes", "vector<4xf32>")
    + "".join(
        f'func.func @"{name}"() -> i32 {{ %v = arith.constant {i} : i32\n return %v : i32 }}\n'
        for i, name in enumerate(HOSTILE)
    )
    + f"""
memref.global constant @primes : memref<2x2xi32> = dense<[[2, 3], [5, 7]]>
memref.global @nothing : memref<0xf32> = uninitialized
memref.global @total : memref<f32> = dense<1.5>
func.func @names(%class: i32, %self: i32, %EOF: i32, %rt_call: i32, %None: i32, %net_total: i32, %fn: i32, %a.b: i32, %a_b: i32) -> i32 {{
  %v = arith.subi %a.b, %a_b : i32
  return %v : i32
}}
func.func @main(%context: !rt.kernel_context, %t: tensor<?xf32>, %out: memref<?xf32>) {{
  %c0 = arith.constant 0 : index
  %v = tensor.extract %t[%c0] : tensor<?xf32>
  memref.store %v, %out[%c0] : memref<?xf32>
  %total = memref.get_global @total : memref<f32>
  memref.store %v, %total[] : memref<f32>
  return
}}
func.func @fill(%x: {STRIDED}, %v: f32) {{
  linalg.fill ins(%v : f32) outs(%x : {STRIDED})
  return
}}
func.func @poke(%x: {TILED}, %i: index, %j: index, %v: i32) {{
  memref.store %v, %x[%i, %j] : {TILED}
  return
}}
func.func @nibble(%x: {PACKED}, %i: index) -> i4 {{
  %v = memref.load %x[%i] : {PACKED}
  return %v : i4
}}
func.func @backwards(%n: index) -> memref<3xi32, strided<[-2], offset: 5>> {{
  %x = memref.alloc() : memref<6xi32>
  linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}} outs(%x : memref<6xi32>) {{
  ^bb0(%old: i32):
    %i = linalg.index 0 : index
    %v = arith.index_cast %i : index to i32
    linalg.yield %v : i32
  }}
  %y = memref.subview %x[5] [3] [-2] : memref<6xi32> to memref<3xi32, strided<[-2], offset: 5>>
  return %y : memref<3xi32, strided<[-2], offset: 5>>
}}
func.func @tasks(%x: memref<?xf32>, %ok: i1, %n: i4) -> (!async.value<memref<?xf32>>, !async.token, !async.value<memref<?xf32>>, !async.value<!async.value<i4>>, !async.value<i1>, memref<?xf32>) {{
  %k0, %a = async.execute -> !async.value<memref<?xf32>> {{ async.yield %x : memref<?xf32> }}
  %k1, %b = async.execute -> !async.value<memref<?xf32>> {{
    cf.assert %ok, "not ok"
    async.yield %x : memref<?xf32>
  }}
  %k2, %c, %d = async.execute -> (!async.value<!async.value<i4>>, !async.value<i1>) {{
    %k3, %inner = async.execute -> !async.value<i4> {{ async.yield %n : i4 }}
    async.yield %inner, %ok : !async.value<i4>, i1
  }}
  return %a, %k1, %b, %c, %d, %x : !async.value<memref<?xf32>>, !async.token, !async.value<memref<?xf32>>, !async.value<!async.value<i4>>, !async.value<i1>, memref<?xf32>
}}
"""
)
LIBRARIES = {
    "net": (SOURCE, {"checked": True, "conversions": CONVERSIONS}),
    "small": (SMALL, {"index_bits": 32}),
}

X = np.arange(12, dtype=np.float32)
MATRIX = np.arange(15, dtype=np.int32).reshape(3, 5)
TILES = np.pad(MATRIX, [(0, 1), (0, 3)]).reshape(2, 2, 2, 4).transpose(0, 2, 1, 3).ravel()
# What both programs print: numbers, or a part of a failure's message.
PRINTED = {
    "ranks": [X[0], *X[:6], *X],
    "strided": X.reshape(3, 4).T[::-1].ravel(),
    "strided32": X.reshape(3, 4).T[::-1].ravel(),
    "chained": X.reshape(3, 4).T[::-1].ravel(),
    "empty": [0],
    "offset": X[:6:2],
    "backwards": np.arange(6)[::-2],
    "fill": np.where(np.arange(12) % 2, X, 9),
    "unranked": [3, *X],
    "unranked32": [3, *X],
    "tiled": TILES,
    "tiled32": [MATRIX[2, 4]],
    "poke": [77],
    "packed": [-2, 0x21, 0xE],
    "scalars": [1, -3, 200, -5, 2**40, 1.5, 2.5, -1, 1.5],
    "pair": [7, *X, -1],
    "tasks": [*X, *X, -3, 1, *X],
    "globals": [2, 3, 5, 7, X[3], X[3]],
    "names": [*range(14), 5],
    "indices32": [-4, 1, 2],
    "bounds": "index 12 is out of bounds",
    "failed task": "not ok",
    "static size": "needs size 2 on axis 0, not 3",
    "stride": "needs a stride of 1 on axis 0, not 2",
    "outside": "reaches out of its",
    "too large": "is too large for",
    "storage": "too few",
    "sparse tensor": "must be row-major",
    "overlap": "overlap",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    upstream.tool("gcc")
    folder = tmp_path_factory.mktemp("bindings")
    for name, (source, options) in LIBRARIES.items():
        library = folder / f"{name}.so"
        rt.build(source, library, "status", prefix=f"{name}_", **options)
        for language, extension in {"c": "h", "c++": "hpp", "rust": "rs", "python": "py"}.items():
            (folder / f"{name}.{extension}").write_text(rt.bindings(library, language), "ascii")
    return folder


def imported(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture(scope="module")
def module(folder):
    return imported(folder / "net.py")


@pytest.fixture(scope="module")
def net(module, folder):
    return module.load(folder / "net.so")


def check_program(path, **environment):
    done = subprocess.run([path], capture_output=True, text=True, env=os.environ | environment)
    assert (done.returncode, done.stderr) == (0, "")
    printed = dict(line.split(":", 1) for line in done.stdout.splitlines() if line[:5] != "note:")
    assert printed.keys() == PRINTED.keys()
    for name, expected in PRINTED.items():
        if isinstance(expected, str):
            assert expected in printed[name]
        else:
            assert list(map(float, printed[name].split())) == list(expected), name


def test_a_cpp_program_is_clean_under_address_sanitizer(folder):
    warnings = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Werror".split()
    flags = "-std=c++17", "-fsanitize=address,undefined", *warnings, f"-I{folder}"
    libraries = folder / "net.so", folder / "small.so", "-Wl,--fatal-warnings"
    upstream.run("g++", *flags, PROGRAMS / "bindings.cpp", *libraries, "-o", folder / "cpp")
    check_program(folder / "cpp")


def test_cpp_refuses_too_few_sizes_or_strides(folder):
    program = """#include "small.hpp"
    void f(float *x) { small::strided({x, {6}}); small::strided({x, {2, 3}, {3}}); }"""
    command = ["g++", "-std=c++17", "-fsyntax-only", f"-I{folder}", "-xc++", "-"]
    errors = subprocess.run(command, input=program, capture_output=True, text=True).stderr
    assert errors.count("failed: give one number for each axis") == 2, errors


def test_cpp_names_avoid_the_systems_macros_and_functions():
    flags = "-std=c++17", "-xc++", "-"
    defined = upstream.run("g++", "-E", "-dM", *flags, text=rt.bindings(SMALL, "c++"))
    macros = re.findall(r"#define ([a-z]\w*|[A-Z][A-Z0-9]*)\b", defined)
    source = "".join(f"func.func @{name}(%{name}: i32) {{ return }}\n" for name in macros)
    upstream.run("g++", "-fsyntax-only", *flags, text=rt.bindings(source, "c++", prefix="qsort_"))


def rustc(folder, text, *flags):
    (folder / "main.rs").write_text(text)
    command = [upstream.tool("rustc"), "-Dwarnings", "main.rs", "-o", "rust", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_rust_program_runs_and_leaks_nothing(folder):
    linked = [f"-Clink-arg={folder / name}.so" for name in LIBRARIES]
    done = rustc(folder, (PROGRAMS / "bindings.rs").read_text(), "--edition=2021", *linked)
    assert done.returncode == 0, done.stderr
    # With its runtime loaded first, AddressSanitizer finds leaks without help from rustc.
    sanitizer = upstream.run("gcc", "-print-file-name=libasan.so").strip()
    check_program(folder / "rust", LD_PRELOAD=sanitizer)


def test_rust_refuses_what_would_be_unsound(folder):
    mistakes = """mod net; mod small;
    fn main() {
        let _ = small::at(&[1.0], 0);
        let _ = net::pointer(std::ptr::null_mut());
        let _ = net::total();
    }
    pub fn aliased(x: &mut [f32; 2]) { let _ = net::main(&*x, &mut *x); }"""
    errors = rustc(folder, mistakes, "--edition=2021", "--emit=metadata").stderr
    assert sorted(re.findall(r"error\[(\w+)]", errors)) == ["E0133"] * 3 + ["E0502"], errors


def test_safe_rust_links_only_to_a_checked_library(folder):
    (folder / "hoped.rs").write_text(rt.bindings(SMALL, "rust", None, "small_", None, 32, True))
    program = "mod hoped; fn main() { hoped::at(&[1.0], 0).unwrap(); }"
    flags = "--edition=2018", "-O", f"-Clink-arg={folder / 'small.so'}"
    assert re.search("undefined.*small_rt_checked", rustc(folder, program, *flags).stderr)


def test_rust_is_a_crate_in_the_latest_edition(folder):
    flags = "--edition=2024", "--crate-type=lib", "--emit=metadata"
    done = rustc(folder, (folder / "net.rs").read_text(), *flags)
    if "`--edition`" in done.stderr or "requires edition" in done.stderr:
        pytest.skip("this rustc is older than edition 2024")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("language", ["c", "c++", "rust", "python"])
def test_the_source_gives_the_same_bindings_as_the_library(language, folder):
    from_source = rt.bindings(SMALL, language, "status", "small_", index_bits=32)
    assert from_source == rt.bindings(folder / "small.so", language)


@pytest.mark.parametrize("extension", ["hpp", "rs", "py"])
def test_what_is_left_out_has_a_reason(extension, folder):
    reason = "@lanes is left out: the bindings have no type for vector<4xf32>"
    assert reason in (folder / f"net.{extension}").read_text()


@pytest.mark.parametrize("language", ["c++", "rust", "python"])
def test_a_scalar_that_a_target_cannot_pass_is_left_out(language):
    source = identity("z", "complex<f32>") + identity("h", "f16") + identity("k", "!async.token")
    text = rt.bindings(source, language, target="armv7")
    assert re.findall(r"@(\w+) is left out", text) == ["z", "h", "k"]


def test_names_stay_names_without_a_prefix(tmp_path):
    source = (
        "memref.global @x0 : memref<f32> = dense<0.0>\n"
        + "".join(identity(name, "f32") for name in ("main", "kernels", "sizes", "rt_symbol"))
        + identity('"a\\0A*/ \\22\\22\\22 b"', "f32")
    )
    texts = {name: rt.bindings(source, name, checked=True) for name in ("c++", "rust", "python")}
    omitted = [len(re.findall(r"@\S+ .*is left out", text)) for text in texts.values()]
    assert omitted == [2, 2, 1]  # Only Python can call a symbol named main.
    compile(texts["python"], "bindings", "exec")
    flags = "-std=c++17", "-Wall", "-Wshadow", "-Werror", "-fsyntax-only", "-xc++", "-"
    upstream.run("g++", *flags, text=texts["c++"])
    done = rustc(tmp_path, texts["rust"], "--edition=2021", "--crate-type=lib", "--emit=metadata")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("number", NUMBERS)
def test_python_passes_every_element(number, net):
    element, function = find_element(number), net[f"same_{suffix(number)}"]
    dtype = element.dtypes[0] if element.dtypes else np.uint32
    array, scalar = np.array([1, 1, 0.5]).astype(dtype), 0.5
    if element.is_integer:
        values = element.integer_range
        scalar = values[0] or values[-1]
        for outside in values[0] - 1, values[-1] + 1:
            with pytest.raises(OverflowError, match="argument 'x0'"):
                function(outside, array)
    elif "complex" in number:
        scalar = 0.5 - 2j
    value, result = function(scalar, array)
    assert value == scalar and result.dtype == dtype and result.tobytes() == array.tobytes()


def test_python_passes_every_layout(net, module):
    view = X.reshape(3, 4).T[::-1]
    same = np.testing.assert_array_equal
    for function in net.strided, net.unranked, net.any_tensor:
        for array in view, view[:0], np.broadcast_to(X[:2], (3, 2)):
            same(function(array), array, strict=True)
    for function, arrays in (
        (net.ranks, [X[1, ...], view[:2], view[None]]),
        (net.columns, [view.T, view.T]),
    ):
        for result, array in zip(function(*arrays), arrays, strict=True):
            same(result, array, strict=True)
    same(net.offset(X), X)
    same(net.offset(X[::2]), X[::2])
    same(net.backwards(0), np.arange(6)[::-2])
    assert net.at(np.frombuffer(b"." + X.tobytes(), np.float32, offset=1), 3) == X[3]

    tiled = net.tiled(MATRIX)
    same(net.tiled(tiled), MATRIX)
    same(net.tiled(module.Stored(TILES, (3, 5))), MATRIX)
    same(net.tiled(MATRIX[:0]), MATRIX[:0])
    cube = np.arange(240, dtype=np.int32).reshape(4, 6, 10)
    same(net.deep(cube), cube)
    nibbles = np.array([1, 2, -2]).astype(ml_dtypes.int4)
    same(np.asarray(net.packed(nibbles)).astype(int), [1, 2, -2])
    assert net.nibble(nibbles, 2) == net.nibble(module.Stored(np.uint8([0x21, 14]), [3]), 2) == -2


def test_python_writes_through_views_and_copies(net):
    x, matrix = X.copy(), MATRIX.copy()
    net.fill(x.reshape(3, 4)[:, ::2], 9)
    assert x.tolist() == PRINTED["fill"].tolist()
    assert net.main(X[5:], x[1::2]) is None and x[1] == net.total == X[5]
    net.main(x[1:], x)  # The tensor overlaps, and is copied.
    net.poke(matrix, 2, 4, 77)
    assert x[0] == X[5] and (matrix == np.where(MATRIX == 14, 77, MATRIX)).all()
    assert net.primes.tolist() == [[2, 3], [5, 7]] and not net.primes.flags.writeable


def test_python_unwraps_tuples_and_tasks(net):
    (number, (array,), nothing), byte = net.pair((7, (X,), ()), 255)
    assert (number, array.tolist(), nothing, byte) == (7, X.tolist(), (), -1)
    first, token, second, nested, flag, plain = net.tasks(X, True, -3)
    assert (token, nested, flag) == (None, -3, True)
    assert first.tolist() == second.tolist() == plain.tolist() == X.tolist()
    assert net.pointer(4096) == 4096


def test_python_keeps_every_name(net):
    names = [name.replace("\\22", '"') for name in HOSTILE]
    assert [net[name]() for name in names] == list(range(len(names)))
    assert (net.class_(), getattr(net, "a.b")(), net.a_b(), net.load()) == (0, 4, 5, 11)
    assert net.names(0, 0, 0, 0, 0, 0, 0, 9, a_b=4) == 5


def test_python_refuses_wrong_arguments(net, module, folder):
    small, frozen = imported(folder / "small.py").load(folder / "small.so"), X.copy()
    frozen.flags.writeable = False
    assert small.indices(-4, np.int32([1]))[0] == -4 and (small.tiled(MATRIX) == MATRIX).all()
    wrong = [
        (TypeError, "dtype float32, not float64", net.at, [1.0], 0),
        (TypeError, "dtype float32, not >f4", net.at, X.astype(">f4"), 0),
        (TypeError, "'i' of @at must be an integer", net.at, X, 1.0),
        (TypeError, "must be a float", net.fill, X.reshape(3, 4), 1j),
        (TypeError, "must be a NumPy array", net.main, X, list(X)),
        (TypeError, r"'x0\[1]' of @pair must be a tuple of 1", net.pair, (7, X, ()), 0),
        (OverflowError, "float16 cannot hold", net.same_f16, 1e6, np.float16([])),
        (OverflowError, "32-bit index", small.strided, np.broadcast_to(X[0], (2**16, 2**16))),
        (ValueError, r"shape \(\?,\), not \(3, 4\)", net.at, X.reshape(3, 4), 0),
        (ValueError, r"shape \(2, 3\)", net.ranks, X[0], X.reshape(3, 4), X[None, None]),
        (ValueError, "read-only", net.main, X, frozen),
        (ValueError, "hide an overlap", net.main, X, X[::2]),
        (TypeError, "of int32, not int64", net.tiled, module.Stored(np.int64(TILES), (3, 5))),
        (TypeError, "of uint8", net.packed, module.Stored(np.ones(4, ml_dtypes.int4), [4])),
        (OverflowError, "cannot hold", net.same_f8E4M3FN, np.inf, np.zeros(0, "float8_e4m3fn")),
        (ValueError, "needs 128 bytes", net.tiled, module.Stored(TILES[:-1], (3, 5))),
        (module.Error, "index 12 is out of bounds", net.at, X, 12),
        (module.Error, "not ok", net.tasks, X, False, 0),
    ]
    for error, message, function, *arguments in wrong:
        with pytest.raises(error, match=message):
            function(*arguments)


def test_python_frees_a_result_after_its_last_view(module, folder):
    net, freed = module.load(folder / "net.so"), []
    free = net._free
    net._free = lambda pointer: (freed.append(pointer), free(pointer))
    view = net.strided(X.reshape(3, 4))[1:].T
    gc.collect()
    assert not freed and (view == X.reshape(3, 4)[1:].T).all()
    del view
    assert len(freed) == 1
    with pytest.raises(module.Error):
        net.tasks(X, False, 0)
    assert len(freed) == 1 + 2 + 2  # Two arrays, and the messages of a token and a value.


@pytest.mark.parametrize(
    ("source", "options", "reason"),
    [
        (SMALL, {"prefix": "other_"}, "prefix='small_', not 'other_'"),
        (SMALL, {"index_bits": 64}, "index_bits=32, not 64"),
        (SMALL, {"checked": True}, "checked=False, not True"),
        (identity("at", "f64"), {}, 'lacks func.func @"at"'),
    ],
    ids=["prefix", "index", "checked", "signature"],
)
def test_python_refuses_another_library(source, options, reason, folder, tmp_path):
    options = {"prefix": "small_", "index_bits": 32} | options
    (tmp_path / "other.py").write_text(rt.bindings(source, "python", **options))
    other = imported(tmp_path / "other.py")
    with pytest.raises(ValueError, match=reason):
        other.load(folder / "small.so")
    with pytest.raises(ValueError, match="no record"):
        other.load(ctypes.__file__)


def test_python_loads_a_library_that_was_built_again(tmp_path):
    for type in "i32", "f64":
        rt.build(identity("same", type), library := tmp_path / "again.so", "status")
        (path := tmp_path / f"{type}.py").write_text(rt.bindings(library, "python"))
        assert imported(path).load(library).same(7) == 7


def test_python_needs_only_numpy(folder, tmp_path):
    (tmp_path / "net.py").write_text((folder / "net.py").read_text())
    script = """if True:
        import sys; sys.modules.update(rt_types=None, xdsl=None, llvmlite=None, ml_dtypes=None)
        import numpy, net
        assert net.load(sys.argv[1]).at(numpy.float32([3]), 0) == 3"""
    subprocess.run([sys.executable, "-c", script, folder / "net.so"], check=True, cwd=tmp_path)


def test_bindings_need_a_library_that_was_built_for_them(tmp_path):
    rt.build("func.func @f() { return }", tmp_path / "f.o")
    with pytest.raises(
        rt.ArgumentError, match="not the default\nnote: build with --convention status"
    ):
        rt.bindings(tmp_path / "f.o", "c++")
