"""`rt-types relayout`, and tiled or packed memrefs in the other commands."""

import ctypes
import json
import random
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import upstream
from kernels import counting, doubling, identity, same
from layout_model import Model, random_layout, random_sizes

import rt_types as rt

TILES = Model((1, 0), ((2, 2),))
SHAPE, TILED = TILES.shape_text("f32", (3, 5)), f"memref<?x?xf32, #rt.layout<{TILES}>>"
PACKED = "memref<3x3xi4, #rt.layout<{1,0:E(4)}>>"
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


@pytest.mark.parametrize(
    ("name", "dtype", "model"),
    [("f32", ">f4", TILES), ("bf16", ml_dtypes.bfloat16, Model((1, 0), ((2, 4), (2, 1)))),
     ("s4", ml_dtypes.int4, Model((0, 1), bits=4)), ("f8e5m2", ml_dtypes.float8_e5m2, TILES)],
)  # fmt: skip
def test_files_go_to_raw_bytes_and_back(command, name, dtype, model):
    x = np.asfortranarray(counting(3, 5, dtype=dtype))
    plain, other = x.astype(x.dtype.newbyteorder("=")), Model((0, 1), ((4,),))
    np.save("x.npy", x)
    shape = model.shape_text(name, x.shape)
    assert command("relayout", "x.npy", "--to", shape, "-o", "x.bin").exit_code == 0
    assert Path("x.bin").read_bytes() == model.storage(plain).tobytes()
    command("relayout", "x.bin", "--from", shape, "--to", other, "-o", "y.bin")
    assert Path("y.bin").read_bytes() == other.storage(plain).tobytes()
    command("relayout", "-", "--from", shape, "-o", "y.npy", input=Path("x.bin").read_bytes())
    same(np.load("y.npy").view(plain.dtype), plain)


@pytest.mark.parametrize(
    ("words", "message"),
    [(["short.bin", "--from", SHAPE, "-o", "out.npy"], "60 bytes, and f32[3,5]{1,0:T(2,2)} takes 96\nnote: that is its size without its tiles"),
     (["short.bin", "--from", "f32[2]", "-o", "out.npy"], "2 slots of 32 bits"), (["short.bin", "-o", "out.npy"], "--from"),
     (["x.npy", "-o", "out.bin"], "--to"), (["x.npy", "--to", SHAPE, "-o", "out.npy"], "raw bytes"), (["x.npy", "--to", "s32[3,5]", "-o", "out.bin"], "never cast"),
     (["x.npy", "--from", SHAPE, "-o", "out.npy"], "--to"), (["x.npy", "-o", "./x.npy"], "overwrite"), (["void.npy", "--to", "{0}", "-o", "out.bin"], "whole shape"),
     (["absent", "--from", SHAPE, "-o", "out.npy"], "cannot read")],
)  # fmt: skip
def test_a_refusal_writes_nothing(command, words, message):
    np.save("x.npy", counting(3, 5))
    np.save("void.npy", np.zeros(3, "V2"))
    counting(3, 5).tofile("short.bin")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = command("relayout", *words)
    assert result.exit_code == 1 and message in result.output
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_run_takes_and_gives_plain_values(command):
    Path("k.mlir").write_text(identity("memref<?xi4, #rt.layout<{0:E(4)}>>"))
    assert command("run", "k.mlir", "[1, -2, 3]", "--save", ".").output.endswith("= [1, -2, 3]\n")
    same(np.load("result0.npy").view(ml_dtypes.int4).astype(int), [1, -2, 3])


def test_the_report(command):
    signature = f"({PACKED}, memref<?xf32>) -> {TILED}"
    (function,) = json.loads(command("abi", signature, "--json").output)["functions"]
    packed, plain, tiled = *function["arguments"], *function["results"]
    facts = {
        "text": "{1,0:E(4)}",
        "has_strides": False,
        "element_size_in_bits": 4,
        "storage_bytes": 5,
    }
    assert packed["layout"] == facts and packed["num_slots"] == 7 and "layout" not in plain
    assert (tiled["layout"]["element_size_in_bits"], tiled["layout"]["storage_bytes"]) == (32, None)
    assert (
        "strides are zero. A slot has 4 bits, low bits first; 5 bytes"
        in command("abi", PACKED).output
    )


@pytest.mark.parametrize(
    ("compiler", "language", "index_bits"), [("gcc", "c", 64), ("g++", "c++", 32)]
)
def test_the_header_addresses_random_layouts(command, compiler, language, index_bits):
    rng, cases, source, wrappers = random.Random(index_bits), [], [], []
    for n in range(40):
        sizes = random_sizes(rng)
        cases.append((sizes, random_layout(rng, len(sizes), 4)))
        if cases[n][1].tiles or cases[n][1].bits not in (0, 8):
            stated = "".join(rng.choice(("?x", f"{size}x")) for size in sizes)
            source.append(
                f"func.func private @f{n}(%x: memref<{stated}i4, #rt.layout<{cases[n][1]}>>)"
            )
            given = ["sizes"] * bool(sizes)
            index = ", ".join(given + [f"index[{k}]" for k in range(len(sizes))])
            wrappers.append(
                f"case {n}: return index ? rt_f{n}_x_position({index}) : rt_f{n}_x_storage_bytes({''.join(given)});"
            )
    header = command("header", "-", "--index-bits", index_bits, input="\n".join(source)).output
    linkage = 'extern "C" ' * (language == "c++")
    ask = f"{linkage}int ask(int n, const int{index_bits}_t *sizes, const int64_t *index) {{ switch (n) {{ {' '.join(wrappers)} }} return -1; }}\n"
    upstream.run(
        compiler,
        *STRICT,
        "-shared",
        "-fPIC",
        "-o",
        "ask.so",
        f"-x{language}",
        "-",
        text=header + ask,
    )
    ask = ctypes.CDLL(Path("ask.so").resolve()).ask
    for n, (sizes, model) in enumerate(cases):
        if f"rt_f{n}_x_position" in header:
            given = np.array(sizes, f"i{index_bits // 8}").tobytes()
            assert ask(n, given, None) == len(model.storage(np.zeros(sizes, ml_dtypes.int4)))
            for index, offset in np.ndenumerate(model.offsets(sizes)):
                assert ask(n, given, np.array(index, np.int64).tobytes()) == offset
    assert "uint8_t *aligned;\n  int" in header and "_i4_packed" in header


CALLER = r"""
#include <stdio.h>
#include <stdlib.h>
#include "k.h"
int main(void) {
  int64_t sizes[] = {3, 5}, bytes = rt_f_src_storage_bytes(sizes);
  float *tiles = calloc(bytes, 1), rows[15];
  for (int n = 0; n < 15; n++) tiles[rt_f_src_position(sizes, n / 5, n % 5)] = n + 1;
  rt_memref_2d_f32 src = {tiles, tiles, 0, {3, 5}, {0, 0}}, dst = {rows, rows, 0, {3, 5}, {5, 1}};
  _mlir_ciface_f(&src, &dst);
  for (int n = 0; n < 15; n++) printf("%g ", rows[n]);
}
"""


def test_a_built_kernel_is_called_from_c_and_from_python(command):
    Path("k.mlir").write_text(doubling(TILED, "memref<?x?xf32>"))
    command("header", "k.mlir", "-o", "k.h")
    command("build", "k.mlir", "-o", "k.o")
    upstream.run("gcc", *STRICT, "-I.", "k.o", "-o", "caller", "-xc", "-", text=CALLER)
    same(np.float32(upstream.run(Path("caller").resolve()).split()), 2 * counting(15))
    command("build", "k.mlir", "-o", "k.so", "--index-bits", 32)
    f = rt.load(Path("k.so").resolve(), Path("k.mlir"), index_bits=32).f
    for argument in counting(3, 5), rt.relayout(counting(3, 5), SHAPE):
        f(argument, out := np.zeros((3, 5), np.float32))
        same(out, 2 * counting(3, 5))
