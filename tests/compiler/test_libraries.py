"""What a built library exports, and what it tells of itself."""

import ctypes
import json
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
import upstream
from kernels import identity, refused

import rt_types as rt

VECTORS = Path(__file__).parents[1] / "vectors"
SAMPLE = VECTORS / "record1.mlir"
CONVENTIONS = [None, "unrolled", "c-interface", "xla", "status"]
MAIN = """memref.global @count : memref<i32> = dense<{0}>
func.func @main() -> i32 {{
  %count = memref.get_global @count : memref<i32>
  %n = memref.load %count[] : memref<i32>
  return %n : i32
}}"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(command):
    pass


@pytest.mark.parametrize("suffix", ["o", "so"])
def test_two_mains_link_together_and_the_program_shares_their_globals(suffix):
    for n, name in enumerate("ab", 1):
        rt.build(MAIN.format(n), f"{name}.{suffix}", "status", prefix=f"{name}_")
        Path(f"{name}.h").write_text(rt.bindings(f"{name}.{suffix}", "c"))
    program = """#include "a.h"
    #include "b.h"
    int main(void) {
      int32_t a, b;
      b_count += 3;
      return a_main(&a, 0) || b_main(&b, 0) ? 0 : 10 * a + b;
    }"""
    upstream.run("gcc", "-I.", "-xc", "-", "-xnone", f"./a.{suffix}", f"./b.{suffix}", text=program)
    assert subprocess.run(["./a.out"]).returncode == 15


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_the_prefix_covers_every_symbol(convention):
    rt.build(SAMPLE, "k.o", convention, checked=True, prefix="net_")
    symbols = upstream.run("llvm-nm", "--defined-only", "--extern-only", "-j", "k.o").split()
    assert "net_total" in symbols and all(name.startswith("net_") for name in symbols)


@pytest.mark.parametrize("name", ["round", "malloc", "qsort"])
def test_a_name_of_the_c_library(name):
    source = identity("f64").replace("@f", f"@{name}")
    with refused(rt.CompileError, name, "--prefix"):
        rt.build(source, "k.o", "status")
    rt.build(source, "k.o", "status", prefix="k_")
    if name != "malloc":
        with pytest.warns(UserWarning, match=f"(?s){name}.*--prefix"):
            rt.build(source, "k.o")


@pytest.mark.parametrize("prefix", ["1", "a b", "é", 'a"', None])
def test_a_prefix_is_a_name_in_c(prefix):
    with refused(rt.ArgumentError, "prefix"):
        rt.build(SAMPLE, "k.o", prefix=prefix)


@pytest.mark.parametrize("name", [r"a\\b", r"a\nb"])
def test_a_name_that_no_symbol_can_have(name):
    with refused(rt.CompileError, "backslash or a control character", "rename"):
        rt.build(identity("i8").replace("@f", f'@"{name}"'), "k.o")


def check_sample(library):
    doubled, pair = library.f(np.arange(3.0), (-1, 2))
    assert doubled.tolist() == [0, 2, 4] and pair == (-1, 2)
    x = np.arange(3.0)
    x.flags.writeable = False  # The record tells that it is only read.
    before = library.add(x, 0)
    assert library.add(x, 2) == before + 2


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_load_needs_nothing_but_the_library(convention):
    rt.build(SAMPLE, "k.so", convention, index_bits=64 if convention == "xla" else 32, prefix="k_")
    upstream.run("llvm-strip", "k.so")
    library = rt.load("./k.so")
    for each in library, pickle.loads(pickle.dumps(library)), rt.load("./k.so", SAMPLE):
        check_sample(each)


def test_a_library_with_the_first_record_loads():
    upstream.run("llc", "-filetype=obj", "-relocation-model=pic", "-o", "k.o", VECTORS / "record1.ll")  # fmt: skip
    upstream.run("gcc", "-shared", "-o", "k.so", "k.o")
    library = rt.load("./k.so")
    check_sample(library)
    assert ctypes.c_double.in_dll(ctypes.CDLL("./k.so"), "net_total").value == 2
    with refused(rt.KernelError, "record1.mlir:12:", "out of bounds"):
        library.add(np.ones(1), 1)


@pytest.mark.parametrize(
    ("signature", "options", "words"),
    [
        ("(memref<?xf32>, index) -> f64", {}, ["element type", "f32", "f64"]),
        ("(memref<?xf64>) -> f64", {}, ["number of arguments"]),
        ("(memref<?xf64, strided<[?]>>, index) -> f64", {}, ["layout"]),
        ("(memref<?xf64>, index) -> f32", {}, ["result 0"]),
        (None, {"index_bits": 32}, ["index_bits=64", "32"]),
        (None, {"convention": "xla"}, ["status", "xla"]),
    ],
)
def test_what_would_break_the_call_is_an_error(signature, options, words):
    rt.build(SAMPLE, "k.so", "status")
    with refused(rt.AbiError, "k.so", *words):
        rt.load("./k.so", signature and f"func.func private @add{signature}", **options)
    stricter = rt.load("./k.so", "func.func private @add(memref<2xf64>, index) -> f64")
    assert stricter.add(np.zeros(2), 1) == 0


@pytest.mark.parametrize("path", ["./k.so", "./outer.so"])
def test_a_record_counts_however_its_symbol_is_reached(path):
    rt.build(SAMPLE, "k.so", "status", prefix="k_")
    needing = "-shared", "-Wl,--no-as-needed", Path("k.so").absolute()
    upstream.run("gcc", "-o", "outer.so", *needing, "-xc", "-", text="int outer;")
    signature = "func.func private @k_add(memref<?xf64>, index) -> f64"
    with refused(rt.AbiError, "k.so", "the convention", "status"):
        rt.load(path, signature)
    assert rt.load(path, signature, convention="status").k_add(np.zeros(2), 1) == 0


def test_the_commands_read_a_library_for_another_machine(command):
    options = "--convention status --target armv7 --index-bits 32 --prefix k_".split()
    command("build", SAMPLE, "-o", "k.a", *options)
    reports = [json.loads(command("abi", *words, "--json").output) for words in (["k.a"], [SAMPLE, *options])]  # fmt: skip
    for function in (function for report in reports for function in report["functions"]):
        del function["place"]
    assert reports[0] == reports[1] and reports[0]["globals"][0]["symbol"] == "k_total"
    assert command("diff", "k.a", SAMPLE).output == "No caller breaks.\n"


def test_dropping_the_checks_breaks_the_callers_under_status(command):
    for name in "checked", "plain":
        rt.build(SAMPLE, f"{name}.o", "status", checked=name == "checked")
    result = command("diff", "checked.o", "plain.o")
    assert result.exit_code == 1 and "being checked" in result.output
    assert command("diff", "plain.o", "checked.o").exit_code == 0
    assert command("diff", "checked.o", SAMPLE).output == "No caller breaks.\n"


@pytest.mark.parametrize("name", ["gamma", "_mlir_ciface_f"])
def test_the_header_omits_a_global_that_is_left_private(name):
    source = f"memref.global @{name} : memref<i32> = dense<1>\n{identity('f64')}"
    assert "extern int32_t" not in rt.bindings(source, "c")
    assert "extern int32_t" in rt.bindings(source, "c", "status", "k_")


def test_one_library_of_two_objects():
    for n, name in enumerate("ab", 1):
        rt.build(MAIN.format(n), f"{name}.o", prefix=f"{name}_")
    upstream.run("gcc", "-shared", "-Wl,--gc-sections", "-o", "k.so", "a.o", "b.o")
    assert [rt.load("./k.so", prefix=prefix).main() for prefix in ("a_", "b_")] == [1, 2]
    with refused(rt.ArgumentError, "'a_'", "'b_'", "prefix"):
        rt.load("./k.so")


def test_a_library_without_a_record_needs_signatures():
    with refused(rt.ArgumentError, "does not describe itself", "signatures"):
        rt.load("libm.so.6")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'"version":1', b'"version":9', "upgrade"),
        (b'"declarations":[', b'"declarations":{', "damaged"),
        (b'"summaries"', b'"summarise"', "damaged"),
    ],
)
def test_a_record_that_cannot_be_read(command, old, new, words):
    rt.build(SAMPLE, "k.o")
    Path("k.o").write_bytes(Path("k.o").read_bytes().replace(old, new))
    result = command("abi", "k.o")
    assert result.exit_code == 1 and words in result.output


def test_whose_each_result_is(command):
    type = "memref<4xf32>"
    source = f"""memref.global "private" @g : {type} = dense<1.0>
    func.func @f(%x: {type}, %c: i1) -> ({f"{type}, " * 5}{type}) {{
      %new = memref.alloc() : {type}
      %twice = memref.alloc() : {type}
      %g = memref.get_global @g : {type}
      %either = arith.select %c, %x, %g : {type}
      return %new, %x, %g, %either, %twice, %twice : {f"{type}, " * 5}{type}
    }}"""

    def owners(*flags):
        (f,) = json.loads(command("abi", "-", "--json", *flags, input=source).output)["functions"]
        return [(result["ownership"], *result["views"]) for result in f["results"]]

    assert owners() == [("fresh",), ("argument", "x"), ("global", "g"), *[("any",)] * 3]
    assert owners("--convention", "status") == [("fresh",)] * 6
    header = command("header", "-", input=source).output
    for words in "0 is fresh", "1 views the argument x", "2 views the global g", "3 may be":
        assert f"Result {words}" in header
