"""`--cpu`: the names, their features, and the ones that do not fit."""

import re
import subprocess

import pytest
import upstream
from kernels import elementwise, identity, refused

import rt_types as rt
from rt_types.abi.targets import find_target
from rt_types.compiler.llvm import codegen, cpus
from rt_types.compiler.llvm.cpu_names import CPU_NAMES

LEFT_OUT = (
    r"generic(-ooo)?|.*_.*|.*-series|rocket|arm\d.*|ep9312|iwmmxt|mpcore.*|strongarm.*|xscale"
)


@pytest.mark.parametrize("family", ["i686", "aarch64", "armv7", "riscv32 riscv64", "wasm32"])
def test_the_names_are_llvms(family):
    command = [upstream.tool("llc"), f"-mtriple={family.split()[0]}", "-mcpu=help"]
    listing = subprocess.run(command, input="", capture_output=True, text=True).stderr
    theirs = re.findall(r"(?m)^  (\S+) +- Select the", listing)
    ours = [name for architecture in family.split() for name in CPU_NAMES[architecture]]
    assert sorted(ours) == sorted(name for name in theirs if not re.fullmatch(LEFT_OUT, name))


@pytest.mark.parametrize(
    "triple",
    [*CPU_NAMES, "riscv32-linux-gnu", "thumbv6m", "thumbv7em-none-eabihf", "thumbv8.1m.main"],
)
def test_every_name_gives_code_or_an_error_and_llvm_says_nothing(triple, capfd):
    target, fitting = find_target(triple), 0
    text = "define double @f(double %x) { %y = fadd double %x, %x  ret double %y }"
    for name in CPU_NAMES[target.architecture]:
        if not cpus._lack(target, name):
            machine, fitting = codegen.machine_for(target, name), fitting + 1
            with codegen.linked(machine, text) as module:
                assert machine.emit_object(module)
    assert fitting >= 3
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("cpu", "has", "lacks"),
    [("znver3", "ssse3 avx2 fma f16c", "avx512f"), ("skylake-avx512", "avx512bw", "avx512fp16"), ("knl", "avx2", "avx512f"),
     ("sandybridge", "ssse3", "avx2 fma"), ("cortex-a9", "neon", "fma"), ("cortex-a15", "neon fma", ""), ("cortex-m4", "", "neon fma")],
)  # fmt: skip
def test_features(cpu, has, lacks):
    assert cpus._named_features(cpu) & {*has.split(), *lacks.split()} == {*has.split()}


@pytest.mark.parametrize(
    ("target", "cpu", "words"),
    [
        ("aarch64", "neoverse-v9", ["unknown cpu", "neoverse-v"]),
        ("x86_64", "Znver3", ["unknown cpu", "znver3"]),
        ("x86_64", "help", ["unknown cpu"]),
        ("x86_64", "pentium4", ["is for i686"]),
        ("aarch64", "cortex-a9", ["is for armv7", "cortex-a"]),
        ("i686", "pentium3", ["SSE2", "pentium4"]),
        ("armv7", "cortex-m4", ["the A profile"]),
        ("thumbv7m", "cortex-a9", ["the M profile"]),
        ("thumbv7em-none-eabihf", "cortex-m3", ["Armv7em", "cortex-m4"]),
        ("thumbv6m-none-eabihf", "generic", ["no FPU"]),
        ("riscv64", "sifive-s21", ["FPU"]),
        ("riscv64", "sifive-e31", ["is for riscv32"]),
        ("riscv64-apple-darwin", "generic", ["does not run on riscv64"]),
    ],
)
def test_what_does_not_fit_is_refused(target, cpu, words, tmp_path, capfd):
    with refused(rt.ArgumentError, *words):
        rt.build(identity("f32"), tmp_path / "k.o", target=target, cpu=cpu)
    assert capfd.readouterr().err == ""


INTEGERS = elementwise("%r0 = arith.addi %a, %b : i32", ["i32"] * 2, ["i32"])
FLOATS = elementwise("%r0 = arith.addf %a, %b : TYPE", ["TYPE"] * 2, ["TYPE"])
VECTORS = FLOATS.replace("TYPE", "vector<4xf32>")
MATMUL = """func.func @f(%a: T, %b: T, %c: T) {
  linalg.matmul ins(%a, %b : T, T) outs(%c : T)
  return
}""".replace("T", "memref<?x?xf32>")
NARROWING = elementwise("%r0 = arith.truncf %a : f32 to bf16", ["f32"], ["bf16"])


@pytest.mark.parametrize(
    ("source", "target", "cpu", "fastmath", "instruction", "is_there"),
    [
        (INTEGERS, "armv7", "generic", False, r"vadd.i32\sq", False),
        (INTEGERS, "armv7", "cortex-a9", False, r"vadd.i32\sq", True),
        (INTEGERS, "thumbv7neon", "generic", False, r"vadd.i32\sq", True),
        (VECTORS, "armv7", "cortex-a9", False, r"vadd.f32\sq", True),
        (MATMUL, "armv7", "cortex-a9", False, r"v(add|mul|mla).f32\s[dq]", False),
        (MATMUL, "armv7", "cortex-a9", True, r"v(add|mul|mla).f32\s[dq]", True),
        (VECTORS, "thumbv8.1m.main-none-eabihf", "cortex-m55", False, r"vadd.f32\ss", True),
        (VECTORS, "thumbv7em-none-eabihf", "generic", False, r"vadd.f32\ss", True),
        (VECTORS, "thumbv7em-none-eabi", "generic", False, "__aeabi_fadd", True),
        (VECTORS, "aarch64-apple-ios", "apple-m1", False, r"fadd.4s", True),
        (VECTORS, "riscv64", "sifive-u74", False, "fadd.s", True),
        (INTEGERS, "x86_64", "znver3", False, "vpaddd.*ymm", True),
        (NARROWING, "x86_64", "sapphirerapids", False, "vcvtneps2bf16", False),
    ],
    ids=lambda value: "" if "func" in str(value) else None,
)
def test_instructions(source, target, cpu, fastmath, instruction, is_there, tmp_path):
    rt.build(source, tmp_path / "k.s", target=target, cpu=cpu, fastmath=fastmath)
    assert bool(re.search(instruction, (tmp_path / "k.s").read_text())) == is_there
