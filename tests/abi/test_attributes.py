"""What a file says of its own ABI. Upstream, with no flag, and gcc say what is right."""

import ctypes
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import upstream
from kernels import ANY, counting, doubling, identity, refused, same

import rt_types as rt

VECTORS = Path(__file__).parents[1] / "vectors"
NARROW = "dlti.dl_spec = #dlti.dl_spec<index = 32 : i32>"
CGEIST = """dlti.dl_spec = #dlti.dl_spec<#dlti.dl_entry<"dlti.endianness", "little">, #dlti.dl_entry<i64, dense<64> : vector<2xi32>>,
  #dlti.dl_entry<f80, dense<128> : vector<2xi32>>, #dlti.dl_entry<!llvm.ptr<270>, dense<32> : vector<4xi32>>,
  #dlti.dl_entry<!llvm.ptr, dense<64> : vector<4xi32>>, #dlti.dl_entry<"dlti.stack_alignment", 128 : i32>>,
  llvm.data_layout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-f80:128-n8:16:32:64-S128",
  llvm.target_triple = "x86_64-unknown-linux-gnu", "polygeist.target-cpu" = "x86-64" """
SIZE = """func.func @f(%x: memref<?x?xf32>) -> index {
  %one = arith.constant 1 : index
  %n = memref.dim %x, %one : memref<?x?xf32>
  return %n : index
}"""


def within(attributes, text):
    return f"module attributes {{{attributes}}} {{\n{text}\n}}"


def marked(attributes, text):
    return text.replace(" {", f" attributes {{{attributes}}} {{", 1)


def upstream_ir(text):
    passes = ["--convert-scf-to-cf", "--finalize-memref-to-llvm", "--convert-func-to-llvm"]
    passes += ["--convert-to-llvm=dynamic=true", "--reconcile-unrealized-casts"]
    lowered = upstream.run("mlir-opt", *passes, text=text)
    return upstream.run("mlir-translate", "--mlir-to-llvmir", text=lowered)


def linked(ir, path):
    upstream.run("llc", "-filetype=obj", "-relocation-model=pic", "-o", f"{path}.o", text=ir)
    upstream.run("gcc", "-shared", "-o", path, f"{path}.o")
    return path


def from_c(text, path):
    upstream.run("gcc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", path, text=text)
    return path


def report(command, text, *options):
    return json.loads(command("abi", "-", "--json", *options, input=text).stdout)


def slots(function):
    return [slot["type"] for argument in function["arguments"] for slot in argument["slots"]]


STATIC = doubling("memref<2x3xf32>")
STATED = {
    "bare": marked("llvm.bareptr", STATIC),
    "bare even if false": marked("llvm.bareptr = false", STATIC),
    "bare and wrapped": marked("llvm.bareptr = true, llvm.emit_c_interface", STATIC),
    "narrow": within(NARROW, doubling(ANY)),
    "narrow as an entry": within(
        "dlti.dl_spec = #dlti.dl_spec<#dlti.dl_entry<index, 32>>", doubling("memref<?x?xf32>")
    ),
    "both": within(NARROW, marked("llvm.bareptr", STATIC)),
    "cgeist": within(
        CGEIST.replace("xi32", "xi64"), marked("llvm.linkage = #llvm.linkage<external>", STATIC)
    ),
}


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("text", STATED.values(), ids=STATED)
def test_every_door_agrees_with_upstream(command, text, generic):
    text = upstream.generic(text) if generic else text
    ir = upstream_ir(text)
    parameters = re.findall(r"(\w+) %", re.search(r"define void @f\((.*)\)", ir)[1])
    (function,) = report(command, text)["functions"]
    assert slots(function) == parameters
    header = command("header", "-", input=text).output
    prototype = re.search(r"void f\(([^)]*)\)", header)[1].split(",")
    assert [
        "ptr" if "*" in p else f"i{re.findall('[0-9]+', p)[0]}" for p in prototype
    ] == parameters
    assert ("_mlir_ciface_f" in header) == (len(parameters) > 2)
    command("build", "-", "-o", "ours.so", input=text)
    for module in (
        rt.load(linked(ir, "theirs.so"), text),
        rt.load("ours.so", text),
        rt.compile(text),
    ):
        x, out = counting(2, 3), np.zeros((2, 3), np.float32)
        module.f(x, out)
        same([x, out], [counting(2, 3), 2 * counting(2, 3)])
    assert [slot.type for slot in module.abi("f").slots] == parameters
    lowered = command("opt", "-", "-p", "rt-lower", input=text).output
    assert re.findall(r": (?:!llvm\.)?(\w+)", re.search(r"@f\((.*)\)", lowered)[1]) == parameters


def test_the_header_of_an_older_cgeist(command):
    text = within(CGEIST, SIZE)
    assert report(command, text)["target"] == "x86_64-unknown-linux-gnu"
    assert rt.compile(text).f(counting(2, 3)) == 3


def test_a_nested_module_inherits_and_siblings_have_to_agree(command):
    nested = within(NARROW, f"module @inner {{ {SIZE} }}")
    assert report(command, nested)["index_bits"] == rt.compile(nested).abi("f").index_bits == 32
    lowered = command("opt", "-", "-p", "rt-flatten-module,rt-lower", input=f"module {{ {within(NARROW, SIZE)} }}")  # fmt: skip
    assert "-> i32" in lowered.output
    both = f"{within(NARROW, SIZE)}\nmodule {{ {SIZE.replace('@f', '@g')} }}"
    failed = command("abi", "-", input=both).output
    assert "the index width is the default here, and 32 in the module at <stdin>:1:1" in failed
    assert report(command, both, "--index-bits", "32")["index_bits"] == 32


def test_each_function_has_its_own_convention(command):
    text = marked("llvm.bareptr", STATIC) + STATIC.replace("@f", "@g")
    found = report(command, text)
    assert [found["convention"], *(f["convention"] for f in found["functions"])] == ["unrolled", "bare-ptr", "unrolled"]  # fmt: skip
    assert command("abi", "-", input=text).output.count("Convention: bare-ptr") == 1
    command("build", "-", "-o", "k.so", input=text)
    exported = upstream.run("llvm-nm", "-Dj", "--defined-only", "k.so").split()
    assert set(exported) == {"f", "g", "_mlir_ciface_g"}


@pytest.mark.parametrize("verb", [["abi"], ["header"], ["build", "-o", "k.o"]], ids=lambda v: v[0])
@pytest.mark.parametrize(
    ("text", "option", "sides"),
    [
        (STATED["bare"], ["--convention", "unrolled"], ["@f", "'bare-ptr'", "'unrolled'"]),
        (STATED["narrow"], ["--index-bits", "64"], ["32", "64"]),
        (STATED["cgeist"], ["--target", "i686"], ["x86_64-unknown-linux-gnu", "i686"]),
        (within('llvm.data_layout = "E"', SIZE), ["--target", "host"], ["'big'", "host"]),
        (within('llvm.target_triple = "ppc64"', SIZE), ["--target", "host"], ["ppc64", "host"]),
        (STATED["both"], ["--index-bits", "32", "--convention", "bare-ptr"], None),
        (STATED["cgeist"], ["--target", "x86_64-pc-linux-gnu"], None),
    ],
)
def test_an_option_wins_with_a_warning(command, verb, text, option, sides):
    done = command(*verb, "-", *option, input=text)
    assert done.exit_code == 0
    if sides is None:
        assert not done.stderr
    else:
        (line,) = done.stderr.splitlines()
        assert all(word in line for word in ["Warning: <stdin>:", *sides])


def test_an_option_of_load_wins_and_is_pickled(tmp_path):
    text = within(NARROW, SIZE)
    wide, narrow = upstream.build(SIZE, tmp_path / "wide.so"), linked(upstream_ir(text), tmp_path / "narrow.so")  # fmt: skip
    with pytest.warns(UserWarning, match="index width 32, but the option index_bits=64 wins"):
        assert rt.load(wide, text, index_bits=64).f(counting(2, 3)) == 3
    with pytest.warns(UserWarning, match="'bare-ptr', but the option convention='unrolled' wins"):
        rt.load(wide, marked("llvm.bareptr", SIZE), convention="unrolled")
    script = (
        "import sys, pickle, numpy; print(pickle.load(sys.stdin.buffer)(numpy.ones((2, 5), 'f4')))"
    )
    data = pickle.dumps(rt.load(narrow, text).f)
    assert subprocess.check_output([sys.executable, "-c", script], input=data) == b"5\n"


def test_a_library_of_the_release_is_called_as_it_was_built(tmp_path):
    path = linked((VECTORS / "released_library.ll").read_text(), tmp_path / "old.so")
    with pytest.warns(UserWarning, match="ignored llvm.bareptr and dlti.dl_spec"):
        library = rt.load(path, VECTORS / "released_library.mlir")
    assert library.size(np.ones((2, 3), int)) == 3
    assert library.second(np.array(4), np.array(5)) == 5


@pytest.mark.filterwarnings("error")
def test_a_text_in_a_library_does_not_make_it_the_releases(tmp_path):
    source = within("dlti.dl_spec = #dlti.dl_spec<index = 32>", SIZE)
    text = (
        upstream.llvm_ir(source, index_bits=32) + '@text = constant [10 x i8] c"\\00<string>\\00"'
    )
    assert rt.load(linked(text, tmp_path / "k.so"), source).f(np.ones((2, 3), "f4")) == 3


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ("dlti.dl_spec = #dlti.dl_spec<index = 16>", ["index width 16", "--index-bits"]),
        ('dlti.dl_spec = #dlti.dl_spec<index = "wide">', ["index width 'wide'"]),
        ('dlti.dl_spec = #dlti.dl_spec<"dlti.endianness" = "big">', ["'big'", "'little'"]),
        ("dlti.dl_spec = #dlti.dl_spec<!llvm.ptr = dense<32> : vector<4xi64>>", ["32", "64"]),
        ('llvm.data_layout = "e-m:e-p:32:32"', ["pointer width 32", "--target"]),
        ('llvm.target_triple = "s390x-ibm-zos"', ["s390x-ibm-zos", "--target"]),
        ("dlti.dl_spec = #dlti.dl_spec<index>", ["expected '='"]),
    ],
)
def test_a_layout_that_the_target_lacks_is_refused(command, attributes, words):
    for verb in ["abi"], ["header"], ["build", "-o", "k.o"]:
        done = command(*verb, "-", input=within(attributes, SIZE))
        assert done.exit_code == 1
        assert all(word.lower() in done.output.lower() for word in ["<stdin>:1:", *words])


@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "armv7-unknown-linux-gnueabihf"])
def test_the_target_that_upstream_imports(command, triple):
    ir = upstream.run("opt", "-S", f"-mtriple={triple}", text="")
    imported = upstream.run("mlir-translate", "--import-llvm", text=ir)
    text = imported[: imported.rindex("}")] + SIZE + "}"
    assert report(command, text)["target"] == triple
    command("build", "-", "-o", "k.ll", input=text)
    assert f'target triple = "{triple}"' in Path("k.ll").read_text()
    assert rt.compile(text).f(counting(2, 3)) == 3
    assert upstream.survives(text)


@pytest.mark.parametrize(
    "triple", ["x86_64-pc-windows-msvc", "x86_64-apple-darwin", "x86_64-unknown-freebsd", "x86_64-linux-android", "aarch64"]
)  # fmt: skip
def test_only_the_hosts_libraries_are_linked(command, triple):
    done = command("build", "-", "-o", "k.so", "--target", triple, input=SIZE)
    assert done.exit_code == 1 and triple in done.output and not Path("k.so").exists()
    assert command("build", "-", "-o", "k.o", "--target", triple, input=SIZE).exit_code == 0


def calling(declaration, types, result):
    arguments = ", ".join(f"%a{i}" for i in range(len(types)))
    return f"""{declaration}
    func.func @f({", ".join(f"%a{i}: {type}" for i, type in enumerate(types))}) -> {result} {{
      %r = call @outside({arguments}) : ({", ".join(types)}) -> {result}
      return %r : {result}
    }}"""


@pytest.mark.parametrize("mark", ["", ', rt.custom_call = "outside"'])
def test_a_declaration_with_bare_pointers(tmp_path, mark):
    path = from_c("long outside(long *a, long *b) { return a[3] - b[1]; }", tmp_path / "c.so")
    types = ["memref<4xi64>"] * 2
    declared = (
        f"func.func private @outside({', '.join(types)}) -> i64 attributes {{llvm.bareptr{mark}}}"
    )
    f = rt.compile(calling(declared, types, "i64"), shared_libs=[path]).f
    assert f(np.arange(4) * 10, np.arange(4)) == 29


@pytest.mark.parametrize("mark", ["", 'rt.custom_call = "c"', 'rt.custom_call = "c", rt.dynamic'])
def test_a_declaration_in_a_module_with_a_narrow_index(tmp_path, mark):
    code = """struct m { float *allocated, *aligned; int offset, sizes[2], strides[2]; };
    int _mlir_ciface_outside(struct m *x) { return 100 * x->sizes[0] + 10 * x->sizes[1] + x->strides[1]; }"""
    declared = f"func.func private @outside({ANY}) -> index attributes {{{mark}}}"
    module = rt.compile(
        within(NARROW, calling(declared, [ANY], "index")),
        shared_libs=[from_c(code, tmp_path / "c.so")],
        custom_calls={"c": "_mlir_ciface_outside"},
    )
    assert module.f(counting(3, 2).T) == 232


@pytest.mark.parametrize("type", [ANY, "memref<*xf32>", "tensor<?x?xf32>", "index"])
def test_python_handlers_and_tasks_with_a_narrow_index(type):
    text = f"""
    func.func private @outside({type}) -> {type} attributes {{rt.custom_call = "less"}}
    func.func @f(%x: !async.value<{type}>) -> {type} {{
      %token, %value = async.execute(%x as %y: !async.value<{type}>) -> !async.value<{type}> {{
        %r = func.call @outside(%y) : ({type}) -> {type}
        async.yield %r : {type}
      }}
      %r = async.await %value : !async.value<{type}>
      return %r : {type}
    }}"""
    value = -7 if type == "index" else counting(4, 3)[::-2].T
    same(
        rt.compile(within(NARROW, text), custom_calls={"less": lambda x: x - 1}).f(value), value - 1
    )


@pytest.mark.parametrize(("mark", "seen"), [("llvm.zeroext", 200), ("llvm.signext", -56)])
def test_a_narrow_integer_is_extended_as_stated(command, mark, seen):
    path = from_c("int f(int whole) { return whole; }", "c.so")
    assert rt.load(path, f"func.func private @f(i8 {{{mark}}}) -> i32").f(-56) == seen
    text = f"""func.func @f(%x: i32) -> (i8 {{{mark}}}) {{
      %r = arith.trunci %x : i32 to i8
      return %r : i8
    }}"""
    for name, options in ("both", []), ("bare", ["--convention", "bare-ptr"]):
        command("build", "-", "-o", f"{name}.so", *options, input=text)
        assert ctypes.CDLL(Path(f"{name}.so").absolute()).f(0x1234C8) == seen
    assert ctypes.CDLL(Path("both.so").absolute())._mlir_ciface_f(0x1234C8) == seen


def test_a_stated_alignment_is_checked(tmp_path):
    text = """func.func @f(%x: memref<4xf32> {llvm.align = 16}) -> f32 attributes {llvm.bareptr} {
      %one = arith.constant 1 : index
      %v = memref.load %x[%one] : memref<4xf32>
      return %v : f32
    }"""
    f, x = rt.load(linked(upstream_ir(text), tmp_path / "k.so"), text).f, counting(12)
    start = -x.ctypes.data % 16 // 4
    assert f(x[start : start + 4]) == x[start + 1]
    with refused(rt.KernelError, "argument 0", "16 bytes"):
        f(x[start + 1 : start + 5])


def test_internal_linkage_gives_no_symbol(command):
    text = marked("llvm.linkage = #llvm.linkage<internal>", SIZE) + SIZE.replace("@f", "@g")
    assert [f["is_public"] for f in report(command, text)["functions"]] == [False, True]
    assert " f(" not in command("header", "-", input=text).output
    command("build", "-", "-o", "ours.so", input=text)
    for path in "ours.so", linked(upstream_ir(text), "theirs.so"):
        assert list(rt.load(path, text)) == ["g"]
    assert list(rt.compile(text)) == ["f", "g"]


@pytest.mark.parametrize(
    ("type", "of_argument", "of_function"),
    [
        *(("!llvm.ptr", f"llvm.{name} = i64", "") for name in ("byval", "sret", "inalloca", "preallocated")),
        *(("!llvm.ptr", mark, "") for mark in ("llvm.inreg", "llvm.swiftself", "llvm.nest", "llvm.alignstack = 32")),
        ("i32", "", "CConv = #llvm.cconv<fastcc>"),
        ("f64", "", "func.varargs = true"),
        ("vector<8xf32>", "", 'target_cpu = "haswell"'),
        ("vector<8xf32>", "", 'passthrough = [["target-features", "+avx"]]'),
    ],
)  # fmt: skip
def test_what_no_convention_follows_is_refused_at_the_border(
    command, type, of_argument, of_function
):
    name = (of_argument or of_function).split()[0]
    head = f"(%x: {type} {{{of_argument}}}) -> {type} attributes {{{of_function}}}"
    text, path = f"func.func @f{head} {{ return %x : {type} }}", from_c("void f() {} void outside() {}", "c.so")  # fmt: skip
    assert name in report(command, text)["functions"][0]["error"]
    assert f"C cannot call f: {name}" in command("header", "-", input=text).output
    assert name in command("build", "-", "-o", "k.o", input=text).stderr
    with refused(rt.ArgumentError, name):
        rt.load(path, text).f(0)
    for custom in "", ', rt.custom_call = "outside"':
        declared = f"func.func private @outside{head[:-1]}{custom if of_function else custom[1:]}}}"
        with refused(rt.CompileError, name, ":3:" if custom else ":1:"):
            rt.compile(calling(declared, [type], type), shared_libs=[path])
    value = np.ones(8, np.float32) if "vector" in type else 1
    same(rt.compile(text).f(value), value)


@pytest.mark.parametrize("mark", ["CConv = #llvm.cconv<ccc>", "func.varargs = false", 'target_cpu = "haswell"'])  # fmt: skip
def test_what_changes_no_call_is_taken(command, mark):
    text = marked(mark, identity("vector<4xf32>"))
    command("build", "-", "-o", "k.so", input=text)
    same(rt.load("k.so", text).f(counting(4)), counting(4))
