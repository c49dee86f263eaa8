"""Upstream MLIR 22 and the C compilers, which say what is right."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import rt_types as rt
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module

ROOT = Path(os.environ.get("RT_TYPES_LLVM_DIR", "/usr/lib/llvm-22"))

TO_LLVM = [
    "--convert-linalg-to-loops", "--lower-affine", "--scf-forall-to-parallel", "--lower-vector-multi-reduction",
    "--convert-vector-to-scf=full-unroll", "--expand-realloc", "--memref-expand", "--expand-strided-metadata",
    "--lower-affine", "--convert-complex-to-standard", "--arith-expand", "--convert-math-to-funcs",
    "--convert-vector-to-llvm", "--convert-math-to-llvm=approximate-log1p=false", "--convert-math-to-libm",
    "--convert-scf-to-cf",
]  # fmt: skip


def _missing(what, package):
    message = f"{what} is absent; install Debian's {package}"
    pytest.fail(message) if os.environ.get("CI") else pytest.skip(message)


def tool(name):
    if name == "rustc":
        return shutil.which(name) or _missing(name, "rustc")
    path = shutil.which(name) if name in ("gcc", "g++") else shutil.which(name, path=ROOT / "bin")
    return path or _missing(name, "mlir-22-tools, llvm-22, lld-22, gcc and g++")


CROSS = {
    "aarch64": ("aarch64-linux-gnu", "qemu-aarch64"),
    "armv7": ("arm-linux-gnueabihf", "qemu-arm"),
    "riscv64": ("riscv64-linux-gnu", "qemu-riscv64"),
    "i686": ("i686-linux-gnu", "qemu-i386"),
}


def cross_tools(architecture):
    """Debian's C compiler for it, and its emulator."""
    triple, qemu = CROSS[architecture]
    needed = (f"{triple}-gcc", f"gcc-{triple}"), (qemu, "qemu-user")
    return [shutil.which(name) or _missing(name, package) for name, package in needed]


def run_cross(architecture, program, *files):
    """What a C program prints, once it is linked with `files` in the current folder and emulated."""
    gcc, qemu = cross_tools(architecture)
    Path("main.c").write_text(program)
    flags = "-std=c11 -Wall -Werror -static -pthread -Wl,--fatal-warnings -lm".split()
    for command in [gcc, "main.c", *files, *flags], [qemu, "a.out"]:
        done = subprocess.run(command, capture_output=True, timeout=120)
        assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout


def library(name):
    return next(iter(sorted((ROOT / "lib").glob(f"lib{name}.so*"))), None) or _missing(
        name, "libmlir-22"
    )


def run(name, *arguments, text=None):
    done = subprocess.run(
        [tool(name), *map(str, arguments)], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def accepts(text):
    return (
        subprocess.run([tool("mlir-opt")], input=text, capture_output=True, text=True).returncode
        == 0
    )


def generic(text):
    """The module as upstream understands it."""
    return run("mlir-opt", "--mlir-print-op-generic", text=text)


def llvm_ir(text, *, wrappers=False, bare=False, index_bits=64):
    width = f"index-bitwidth={index_bits}"
    passes = [
        *["--llvm-request-c-wrappers"] * wrappers,  # First, so that libm's functions get none.
        *TO_LLVM,
        f"--finalize-memref-to-llvm={width}",
        f"--convert-func-to-llvm={width} use-bare-ptr-memref-call-conv={int(bare)}",
        *(f"--convert-{dialect}-to-llvm={width}" for dialect in ("arith", "cf", "index", "ub")),
        "--convert-complex-to-llvm",
        "--reconcile-unrealized-casts",
    ]
    return run("mlir-translate", "--mlir-to-llvmir", text=run("mlir-opt", *passes, text=text))


def build(text, path, **options):
    """A shared library, built by upstream alone."""
    run(
        "llc",
        "-O1",
        "-filetype=obj",
        "-relocation-model=pic",
        "-o",
        f"{path}.o",
        text=llvm_ir(text, **options),
    )
    run("gcc", "-shared", "-o", path, f"{path}.o", "-lm")
    return path


def functions(text, folder, signatures=None):
    """What upstream makes of `text`, callable as our own functions are."""
    return rt.load(build(text, folder / "upstream.so", wrappers=True), signatures or text)


def survives(text):
    """Whether `text`, read and printed in either syntax, still means the same to upstream."""
    expected = generic(text)
    printed = [
        print_module(read_module(source), generic=form)
        for source in (text, expected)
        for form in (False, True)
    ]
    return all(generic(again) == expected for again in set(printed))


def build_async(text, path):
    """Likewise for a module with tasks, which then runs on upstream's async runtime.

    No handle is ever freed: its pass for that refuses functions with branches.
    """
    passes = [
        "--async-func-to-async-runtime", "--async-to-async-runtime",
        "--convert-async-to-llvm",
    ]  # fmt: skip
    ir = run("opt", "-O2", "-S", text=llvm_ir(run("mlir-opt", *passes, text=text)))
    run("llc", "-O2", "-filetype=obj", "-relocation-model=pic", "-o", f"{path}.o", text=ir)
    runtime = library("mlir_async_runtime")
    run("gcc", "-shared", "-o", path, f"{path}.o", runtime, f"-Wl,-rpath,{runtime.parent}")
    return path


def declarations(text):
    """The public functions of `text`, without their bodies."""
    return "\n".join(
        f"func.func private {head}" for head in re.findall(r"func\.func (@.*) \{", text)
    )
