"""Archives and objects in ELF, Mach-O, COFF and wasm, judged by the linkers."""

import re
import subprocess
from pathlib import Path

import pytest
import upstream

import rt_types as rt
from rt_types.abi.interface import records_in

# The large splat is filled by a constructor.
SOURCE = """
memref.global @count : memref<i32> = dense<1>
memref.global "private" @sevens : memref<9000xi32> = dense<7>
func.func @"a.b"(%i: index, %x: i32) -> i32 {
  %g = memref.get_global @sevens : memref<9000xi32>
  %r = memref.load %g[%i] : memref<9000xi32>
  memref.store %x, %g[%i] : memref<9000xi32>
  return %r : i32
}"""
LINKERS = {
    "aarch64-linux-android21": ("ld.lld -shared --gc-sections", "INIT_ARRAY"),
    "thumbv7em-none-eabihf": ("ld.lld --gc-sections --unresolved-symbols=ignore-all", "INIT_ARRAY"),
    "arm64-apple-ios17.0": (
        "ld64.lld -dylib -dead_strip -arch arm64 -platform_version ios 17 17 -undefined dynamic_lookup",
        "__mod_init_func|__init_offsets",
    ),
    "x86_64-w64-mingw32": (
        "ld.lld -m i386pep --shared --gc-sections -Xlink=-noentry",
        "ctors|rdata",
    ),
    "i686-w64-mingw32": ("ld.lld -m i386pe --shared --gc-sections -Xlink=-noentry", "ctors|rdata"),
    "wasm32-wasi": ("wasm-ld --no-entry --allow-undefined", "CODE"),
}


def build(path, prefix, target=None, source=SOURCE):
    rt.build(source, path, "status", target, checked=True, prefix=prefix)


@pytest.mark.parametrize("target", LINKERS)
def test_libraries_link_together_and_keep_their_records(target, command):
    build("one.a", "one_", target)
    build("two.obj", "two_", target)
    build("more.o", "two_", target, "func.func @more() { return }")  # Its weak symbols are alike.
    label = re.search(r'__asm__\("(.*a\.b)"', rt.bindings("one.a", "c"))[1]
    defined = upstream.run("llvm-nm", "-jg", "--defined-only", "one.a").split()[1:]
    start = label.removesuffix("a.b")
    assert defined == [start + name for name in ("a.b", "count", "rt_checked", "rt_free")]
    assert re.findall(r"(\S+) in one.o", upstream.run("llvm-nm", "-M", "one.a")) == defined

    linker, *flags = LINKERS[target][0].split()
    if "mingw" in target:
        flags.append("-Xlink=-force:unresolved")
    wanted = f"--export={label}" if "wasm" in target else "-u"
    files = ["two.obj", "more.o", "one.a", wanted, *[label] * (wanted == "-u")]
    upstream.run(linker, *flags, "-o", "linked.out", *files)
    assert {record.prefix for record in records_in("linked.out")} == {"one_", "two_"}
    assert re.search(LINKERS[target][1], upstream.run("llvm-readobj", "-S", "linked.out"))


@pytest.mark.parametrize("target", ["armv7-linux-androideabi", "arm64-apple-ios"])
def test_the_prefix_covers_the_pool_and_the_helpers(target, command):
    source = """func.func @f(%x: bf16, %y: f16) -> !async.token {
      %t = async.execute { async.yield }
      return %t : !async.token }"""
    build("k.o", "k_", target, source)
    defined = upstream.run("llvm-nm", "-jg", "--defined-only", "k.o").split()
    assert len(defined) > 6
    assert all(re.match("_?k_", name) for name in defined)


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_the_constructor_of_an_archive_runs(linker, command):
    build("libk.a", "k_")
    first = Path("libk.a").read_bytes()
    build("libk.a", "k_")
    assert Path("libk.a").read_bytes() == first
    Path("k.h").write_text(header := rt.bindings("libk.a", "c"))
    name = re.search(r"int32_t (\w+)\(", header)[1]
    program = (
        f'#include "k.h"\nint main(void) {{ int32_t r = 0; {name}(8999, 0, &r, 0); return r; }}'
    )
    flags = [f"-fuse-ld={linker}", f"-B{Path(upstream.tool('ld.lld')).parent}", "-Wl,--gc-sections"]
    upstream.run("gcc", *flags, "-I.", "-xc", "-", "-L.", "-lk", text=program)
    assert subprocess.run(["./a.out"]).returncode == 7
    assert [record.prefix for record in records_in("a.out")] == ["k_"]
