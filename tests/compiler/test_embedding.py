"""Large constants in built libraries, judged by running them and by upstream's tools."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import upstream
from weights import dense, integers, layers

import rt_types as rt
from rt_types.compiler.constants import embedding

A, B, C, D = (integers(size, dtype="i4") + 10 for size in (3001, 2000, 2, 5000))
SOURCE = f"""
memref.global "private" constant @a : memref<3001xi32> = {dense(A)} {{alignment = 256}}
memref.global @b : memref<2000xi32> = {dense(B)}
memref.global "private" constant @c : memref<2xi32> = dense_resource<c>
memref.global "private" constant @unused : memref<5000xi32> = {dense(D)}
func.func @f(%i: index, %j: index) -> i32 {{
  %a = memref.get_global @a : memref<3001xi32>
  %b = memref.get_global @b : memref<2000xi32>
  %c = memref.get_global @c : memref<2xi32>
  %x = memref.load %a[%i] : memref<3001xi32>
  %y = memref.load %b[%i] : memref<2000xi32>
  %z = memref.load %c[%j] : memref<2xi32>
  %s = arith.addi %x, %y : i32
  %t = arith.addi %s, %z : i32
  memref.store %t, %b[%i] : memref<2000xi32>
  return %t : i32
}}"""
PROGRAM = f"""extern int k_b[]; int k_f(long, long);
int main(void) {{ return k_f(1999, 1) != {A[1999] + B[1999] + C[1]} || k_b[1999] == {B[1999]}; }}"""
LINKERS = {
    "thumbv7em-none-eabihf": "ld.lld --gc-sections -e k_f",
    "riscv64-linux-gnu": "ld.lld -shared",
    "arm64-apple-macos14": "ld64.lld -dylib -arch arm64 -platform_version macos 14 14 -u _k_f",
    "x86_64-w64-mingw32": "ld.lld -m i386pep --shared -Xlink=-noentry -u k_f",
    "wasm32-wasi": "wasm-ld --no-entry --export=k_f",
}


def build(path, **options):
    rt.build(SOURCE, path, prefix="k_", resources={"c": C}, **options)
    return Path(path).read_bytes()


@pytest.mark.parametrize("is_far", [False, True])
@pytest.mark.parametrize("suffix", [".o", ".a", ".so", ".s", ".ll"])
def test_each_output_runs(suffix, is_far, command, monkeypatch):
    monkeypatch.setattr(embedding, "_MAX_NEAR_BYTES", 0 if is_far else 1 << 30)
    name = f"./libk{suffix}"
    assert build(name) == build(name)
    if suffix in (".ll", ".s"):
        tool = ["llc", "-relocation-model=pic"] if suffix == ".ll" else ["llvm-mc"]
        upstream.run(*tool, "-filetype=obj", name, "-o", name := "k.o")
    upstream.run("gcc", "-xc", "-", "-xnone", name, text=PROGRAM)
    assert subprocess.run(["./a.out"]).returncode == 0


@pytest.mark.parametrize("target", LINKERS)
@pytest.mark.parametrize("suffix", [".a", ".s"])
def test_each_object_format_links(target, suffix, command):
    build(name := f"k{suffix}", target=target)
    if suffix == ".s":
        triple = target.replace("macos14", "macos14.0").replace("wasm32-", "wasm32-unknown-")
        flags = ["-mattr=+m,+a,+f,+d,+c"] * ("riscv" in target)
        upstream.run(
            "llvm-mc", f"-triple={triple}", *flags, "-filetype=obj", name, "-o", name := "k.o"
        )
    whole = ["--whole-archive"] * ("riscv" in target)
    upstream.run(*LINKERS[target].split(), *whole, name, "-o", "linked")
    linked = Path("linked").read_bytes()
    assert all(array.tobytes() in linked for array in (A, B, C)) and D.tobytes() not in linked


def test_a_library_holds_only_the_folded_and_packed_weights(command):
    w, x = integers(256, 256), integers(40, 256)
    rt.build(layers([dense(w)], 40, 256), "k.so")
    assert Path("k.so").stat().st_size < 1.5 * w.nbytes
    assert np.array_equal(rt.load("./k.so").f(x), x @ w.T)


def test_a_wrong_array_leaves_no_file(command):
    with pytest.raises(rt.ArgumentError, match="resource 'c': expected the shape"):
        rt.build(SOURCE, "k.o", resources={"c": A})
    assert not list(Path().iterdir())
