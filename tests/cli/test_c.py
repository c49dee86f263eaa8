"""`rt-types header` and `rt-types build`."""

import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import upstream
from kernels import counting, elementwise, identity, same

import rt_types as rt

ROOT = Path(__file__).parents[2]

AWKWARD = r"""
func.func private @odd(%int: i24, %class: f16, %x.y: bf16, %x_y: !llvm.ptr, %__LINE__: ui8, %INT8_MAX: f8E5M2, %result: index) -> (i1, i128, vector<2x3xf32>, vector<5xi1>, complex<f16>, bf16)
func.func private @"a*/ #error \0A\\"(%NULL: memref<?xcomplex<f64>, "*/ #error">) -> i1
func.func private @exp(%int64_t: memref<*xf32>, %rt_f16: memref<2xvector<4xf32>>)
func.func private @class(%0: i1) -> i1
func.func private @a.b(complex<f32>) -> complex<f32>
func.func private @a_b(vector<4xf32>)
func.func private @_mlir_ciface_a_b(i8)
func.func private @wide(i128)
func.func private @long(memref<2xf80>) -> (f128, !llvm.struct<(i8, f64)>, !llvm.array<3 x i16>, complex<f80>)
func.func private @main(tensor<2xf32>) -> tensor<2xf32>
func.func private @nothing(none)
"""


def compiles(header, *flags):
    for compiler, language, standard in ("gcc", "c", "c11"), ("g++", "c++", "c++17"):
        strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-fsyntax-only", f"-std={standard}"]
        upstream.run(compiler, *strict, *flags, f"-x{language}", "-", text=header * 2)


@pytest.mark.parametrize(
    "options", [[], ["--convention", "xla"], ["--convention", "bare-ptr"], ["--index-bits", "32"]]
)
def test_any_name_and_type_gives_a_header_that_compiles(command, options):
    compiles(command("header", "-", *options, input=AWKWARD).output)


def test_the_assertions_hold_for_their_target_and_no_other(command):
    header = command("header", "-", "--target", "i686", input=AWKWARD).output
    compiles(header, "-m32", "-ffreestanding")
    with pytest.raises(AssertionError, match="static assertion failed"):
        compiles(header)


def test_the_three_traps(command):
    header = command("header", "-", input=AWKWARD).output
    assert 'mask it. */\nuint8_t mlir_class(bool arg0) __asm__("class");' in header
    assert "_Complex" not in header
    assert "rt_complex_f32 *result, float arg0_real, float arg0_imag)" in header
    for symbol in "odd", "a.b", "a_b", "wide", "nothing":
        assert f"C cannot call {symbol}:" in header
    assert (
        "uint64_t f(" in command("header", "-", "--target", "riscv64", input=identity("i32")).output
    )


def test_the_example(command):
    kernel = ROOT / "examples/row_sums.mlir"
    command("header", kernel, "-o", "row_sums.h")
    command("build", kernel, "-o", "row_sums.o")
    upstream.run(
        "gcc",
        "-I.",
        ROOT / "examples/call_from_c.c",
        "row_sums.o",
        "-fsanitize=leak",
        "-o",
        "program",
    )
    assert subprocess.check_output(["./program"], text=True).split() == ["11", "22", "33"]


def test_a_library_exports_what_upstream_does_and_needs_no_python(command):
    source = elementwise("%r0 = arith.truncf %a : f64 to bf16", ["f64"], ["bf16"]) + """
    memref.global "private" constant @g : memref<9000xi32> = dense<7>
    func.func private @hidden() { return }
    func.func @sevens() -> memref<9000xi32> { %g = memref.get_global @g : memref<9000xi32>  return %g : memref<9000xi32> }"""  # fmt: skip
    command("build", "-", "-o", "k.so", input=source)
    assert set(upstream.run("llvm-nm", "-Dj", "--defined-only", "k.so").split()) == {
        "f",
        "sevens",
        "_mlir_ciface_f",
        "_mlir_ciface_sevens",
    }
    upstream.run(
        "gcc",
        "-xc",
        "-",
        "-xnone",
        "-Wl,--no-as-needed",
        "./k.so",
        text="int main(void) { return 0; }",
    )
    library = rt.load("k.so", source)
    same(library.sevens(), np.full(9000, 7, np.int32))
    library.f(counting(3, dtype=float), out := np.zeros(3, "bfloat16"))
    same(out.astype(float), [1, 2, 3])


def test_a_failure_in_a_library_aborts_with_its_message(command):
    command(
        "build",
        "-",
        "-o",
        "k.o",
        input='func.func @f(%ok: i1) { cf.assert %ok, "100% wrong"  return }',
    )
    upstream.run(
        "gcc", "-xc", "-", "-xnone", "k.o", text="void f(_Bool); int main(void) { f(1); f(0); }"
    )
    done = subprocess.run(["./a.out"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        -signal.SIGABRT,
        "<stdin>:1:25: assertion failed: 100% wrong\n",
    )


@pytest.mark.parametrize(
    ("target", "format"),
    [("x86_64", "elf64-x86-64"), ("aarch64", "elf64-littleaarch64"), ("riscv32", "elf32-littleriscv"), ("riscv64", "elf64-littleriscv"),
     ("i686", "elf32-i386"), ("armv7", "elf32-littlearm"), ("wasm32", "WASM")],
)  # fmt: skip
def test_every_cpu_target(command, target, format):
    for suffix in ".ll", ".s", ".o":
        assert (
            command(
                "build",
                ROOT / "tests/lowering/passes/whole.mlir",
                "--target",
                target,
                "-o",
                "k" + suffix,
            ).output
            == ""
        )
    upstream.run("opt", "-passes=verify", "-disable-output", "k.ll")
    assert "_mlir_ciface_f:" in Path("k.s").read_text()
    assert f"Format: {format}" in upstream.run("llvm-readobj", "k.o")


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("func.func @f(", [], "<stdin>:1:"),
        (identity("i8").replace("@f", "@free"), [], "'free' is taken"),
        (
            "func.func @sin(%x: f64) -> f64 { %r = math.sin %x : f64  return %r : f64 }",
            [],
            "rename @sin",
        ),
        (
            "func.func @fmodf(%x: f32, %y: f32) -> f32 { %r = arith.remf %x, %y : f32  return %r : f32 }",
            [],
            "rename @fmodf",
        ),
        (
            "func.func @cbrt(%x: f64) -> f64 { %r = math.cbrt %x : f64  return %r : f64 }",
            [],
            "rename @cbrt",
        ),
        (
            "func.func @sin(%x: f32) -> f32 { %r = math.sin %x : f32  return %r : f32 }",
            [],
            "false failed to link",
        ),
        (identity("i8"), ["--target", "aarch64"], "only for the host"),
        (identity("i8"), ["--cpu", "z80"], "x86-64-v3"),
        (identity("i8"), [], "false failed to link"),
    ],
)
def test_a_failed_build_leaves_the_output_as_it_was(command, monkeypatch, source, options, words):
    monkeypatch.setenv("CC", "false")
    Path("k.so").write_text("before")
    result = command("build", "-", "-o", "k.so", *options, input=source)
    assert (result.exit_code, words in result.stderr) == (1, True)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("k.so", "before")]


def test_what_a_cross_build_cannot_do_or_must_keep(command):
    source = "func.func @f(%x: TYPE) -> TYPE { %r = arith.addf %x, %x : TYPE  return %r : TYPE }"
    assert (
        "bf16 on wasm32"
        in command(
            "build", "-", "-o", "k.o", "--target", "wasm32", input=source.replace("TYPE", "bf16")
        ).stderr
    )
    command("build", "-", "-o", "k.ll", "--target", "riscv64", input=source.replace("TYPE", "f64"))
    assert "fadd.d\tfa0, fa0, fa0" in upstream.run("llc", "k.ll", "-o", "-")


def test_an_unreadable_signature_does_not_hide_the_others(command):
    result = command(
        "header", "-", input="func.func private @bad(memref<4x>)  func.func private @fine(f32)"
    )
    assert (
        result.exit_code,
        "void fine(float arg0);" in result.stdout,
        "@bad is left out" in result.stderr,
    ) == (1, True, True)
