import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from kernels import counting, doubling, identity, same


@pytest.fixture
def run(command):
    def run(source, *words):
        Path("k.mlir").write_text(source)
        return command("run", "k.mlir", *words)

    return run


@pytest.mark.parametrize(
    ("type", "word", "printed"),
    [("i8", "-3", "-3"), ("i32", "0x10", "16"), ("f32", "0.1", "0.1"), ("f64", "-1e-5", "-1e-05"), ("f64", "-inf", "-inf"),
     ("i1", "true", "True"), ("complex<f32>", "1-2j", "(1-2j)"), ("memref<?xi64>", "[9007199254740993, -1]", "[9007199254740993,               -1]"),
     ("memref<f32>", "2", "2."), ("memref<?xf16>", "[]", "[]"), ("memref<*xi1>", "[[true], [false]]", "\n[[ True],\n [False]]")],
)  # fmt: skip
def test_values_go_in_and_come_out(run, type, word, printed):
    assert run(identity(type), word).output == f"result 0: {type} = {printed}\n"


def test_written_arguments_are_printed_and_saved_and_inputs_are_kept(run):
    np.save("x.npy", np.asfortranarray(counting(2, 2)))
    np.save("y.npy", np.zeros((2, 2), np.float32))
    result = run(doubling("memref<?x?xf32>"), "x.npy", "y.npy", "--save", "out/deep")
    assert result.output == "dst: memref<?x?xf32> = \n[[2., 4.],\n [6., 8.]]\n"
    same(np.load("out/deep/written-dst.npy"), [[2, 4], [6, 8]])
    assert not np.load("y.npy").any()


def test_what_is_saved_can_be_given_again_but_is_never_overwritten(run):
    source = identity("memref<?xbf16>")
    run(source, "[1.5, -2]", "--save", ".")
    same(np.load("result0.npy").view(ml_dtypes.bfloat16).astype(float), [1.5, -2])
    assert run(source, "result0.npy").output == "result 0: memref<?xbf16> = [1.5, -2]\n"
    Path("link.npy").symlink_to("result0.npy")
    result = run(source, "link.npy", "--save", ".")
    assert (result.exit_code, "would overwrite the input link.npy" in result.stderr) == (1, True)


def test_the_entry(run):
    source = identity("i8") + identity("f32").replace("@f", "@g")
    assert run(source, "--entry", "@g", "1").output == "result 0: f32 = 1.0\n"
    assert run(source.replace("@g", "@main"), "1").output == "result 0: f32 = 1.0\n"
    assert "--entry from f, g" in run(source, "1").stderr
    assert "no public function @h" in run(source, "--entry", "h").stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "takes 1 argument, got 0"),
        (["[1, 2.5]"], "2.5"),
        (["[1, 300]"], "300 does not fit i8"),
        (["[[1], [2, 3]]"], "lengths [1, 2]"),
        (["[[1], [2]]"], "rank"),
        (["[1,"], "quoted list"),
        (["__import__('os')"], "quoted list"),
        (["\x1b[31m"], "\\x1b"),
        (["missing.npy"], "cannot read missing.npy"),
        (["k.mlir"], "not a .npy file"),
        (["objects.npy"], "not a .npy file"),
        (["floats.npy"], "float64"),
        (["[1]", "--entri", "f"], "--entry"),
        (["[1]", "--save", "k.mlir/out"], "cannot write"),
    ],
)
def test_bad_input_gets_one_message(run, words, message):
    np.save("objects.npy", np.array([None]))
    np.save("floats.npy", np.zeros(2))
    result = run(identity("memref<?xi8>"), *words)
    assert result.exit_code != 0
    assert message in result.stderr
    assert result.stderr.count("Error:") == 1


def test_a_failure_gives_the_file_and_line(run):
    result = run('func.func @f(%ok: i1) {\n cf.assert %ok, "[red]no\\1B"\n return }', "false")
    assert (result.exit_code, result.stderr) == (
        1,
        "Error: k.mlir:2:2: assertion failed: [red]no\\x1b\n",
    )


GATHER = """func.func @f(%table: memref<?x3xf32, #rt.layout<{0,1:T(2,2)}>>, %i: index, %out: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %x = memref.load %table[%i, %c0] : memref<?x3xf32, #rt.layout<{0,1:T(2,2)}>>
  %old = memref.load %out[%c0] : memref<?xf32>
  %one = arith.constant 1.0 : f32
  %is_fresh = arith.cmpf ole, %old, %one : f32
  cf.assert %is_fresh, "an earlier call has written it"
  %y = arith.addf %x, %one : f32
  memref.store %y, %out[%c0] : memref<?xf32>
  return
}"""


def test_random_arguments_are_seeded_sized_and_saved(run):
    output = run(GATHER, "--random", "--size", "table=5x3", "--size", 2, "--save", ".").output
    table, i, out = (np.load(f"random-{name}.npy") for name in ("table", "i", "out"))
    assert (table.shape, out.shape) == ((5, 3), (2,))
    same(np.load("written-out.npy"), np.float32([table[i, 0] + 1, out[1]]))
    again = ("--random", "--size", "2", "--size=%table=5,3")
    assert output == run(GATHER, *again).output != run(GATHER, *again, "--seed", 1).output
    assert f"= [{table[4, 0] + 1!s}" in run(GATHER, "_", 4, "[0]", *again).output


@pytest.mark.parametrize("type", ["i1", "i7", "ui2", "bf16", "complex<f64>", "vector<2x3xi8>", "memref<*xf8E5M2>", "tensor<f16>", "!async.value<memref<?xi1>>"])  # fmt: skip
def test_a_random_argument_of_any_type(run, type):
    assert f"result 0: {type} = " in run(identity(type), "--random").output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--time"], "or add --random"),
        (["--random", "--size", "9" * 15], "give a smaller --size"),
        (
            ["--random", "_", "99", "--unchecked"],
            "is out of bounds on axis 0, of size 8\nnote: if the random",
        ),
        (["--size", "4"], "--size and --seed are for --random"),
        (["--random", "--size", "3x4"], "write --size 64, or --size table=3x4"),
        (["--random", "--size", "i=3"], "one of the random arrays ['table', 'out'], not 'i=3'"),
        (["--random", "--size", "table=3x4"], "cannot have the shape (3, 4)"),
        (["--random", "--size", "9" * 18], "give a smaller --size"),
        (["--random", "1", "2", "3", "4"], "takes 3 arguments"),
    ],
)
def test_wrong_options_for_random_arguments(run, words, message):
    result = run(GATHER, *words)
    assert result.exit_code and message in result.output


def test_a_random_float_is_never_zero(run):
    run(identity("tensor<999xf4E2M1FN>"), "--random", "--save", ".")
    assert {*np.load("random-x.npy").view(ml_dtypes.float4_e2m1fn).tolist()} == {0.5, 1}


def test_ctrl_c_does_not_wait_for_the_compiler(tmp_path):
    """Python's own handler would run only once native code has returned, and exit with 1."""
    (tmp_path / "k.mlir").write_text(identity("f32"))
    interrupted = """import signal, rt_types.cli, rt_types.lowering.legality as p
p.CheckLowered.apply = lambda *_: signal.raise_signal(signal.SIGINT)
rt_types.cli.main(["run", "k.mlir", "2"])"""
    options = {"cwd": tmp_path, "env": os.environ | {"RT_TYPES_CACHE": "0"}}
    assert subprocess.call([sys.executable, "-c", interrupted], **options) == -signal.SIGINT


def test_each_timed_call_gets_the_first_values(run):
    last = run(GATHER, "--random", "--time").output.splitlines()[-1]
    assert re.fullmatch(r"time: [\d.]+ [nµm]?s, the best of \d+ calls?; --unchecked .*", last)


def test_a_long_compilation_shows_its_step_on_a_terminal(tmp_path):
    (tmp_path / "[bold].mlir").write_text(identity("f32"))
    slowed = """import time, rt_types.cli, rt_types.lowering.legality as p
p.CheckLowered.apply = lambda *_: time.sleep(1.6)
rt_types.cli.main(["run", "[bold].mlir", "2"])"""
    options = {"cwd": tmp_path, "env": os.environ | {"RT_TYPES_CACHE": "0", "TERM": "xterm"}}
    ours, theirs = pty.openpty()
    printed = subprocess.check_output([sys.executable, "-c", slowed], stderr=theirs, **options)
    assert printed == b"result 0: f32 = 2.0\n"
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert re.search(rb"Compiling \[bold\].mlir, \d+ s: ", terminal.read(1 << 16))
