"""What every command does with an output that is a link or a pipe, and with a closed input."""

import io
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from kernels import counting, identity, same

WRITERS = {
    "header": (["header", "k.mlir", "-o"], ".h"),
    "build": (["build", "k.mlir", "-o"], ".ll"),
    "layout": (["layout", "f32[1]", "--svg"], ".svg"),
    "raw": (["relayout", "x.npy", "--to", "{0}", "-o"], ".bin"),
    "npy": (["relayout", "x.npy", "-o"], ".npy"),
}


@pytest.mark.parametrize(("words", "suffix"), WRITERS.values(), ids=WRITERS)
def test_a_link_or_a_pipe_stays_and_gets_the_output(command, words, suffix):
    Path("k.mlir").write_text("func.func @f(%a: i32) -> i32 { return %a : i32 }")
    np.save("x.npy", np.arange(3))
    plain, link, pipe = (Path(name + suffix) for name in ("plain", "link", "pipe"))
    Path("real").write_text("old")
    link.symlink_to("real")
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for path in plain, link, pipe:
            assert command(*words, path).exit_code == 0
        assert reader.read() == Path("real").read_bytes() == plain.read_bytes()
    assert link.is_symlink()
    assert pipe.is_fifo()


@pytest.mark.parametrize("words", ["abi -", "layout -", "relayout - --from f32[2] -o x.npy"])
def test_closed_input_is_explained(words, tmp_path):
    closing = ["sh", "-c", 'exec "$@" <&-', "sh", sys.executable, "-m", "rt_types"]
    done = subprocess.run([*closing, *words.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "standard input is closed" in done.stderr


def sparse_file(path, head=b""):
    """A terabyte that takes no room, and that no test could read."""
    with open(path, "wb") as file:
        file.write(head)
        file.truncate(len(head) + 2**40)


def npy_header(descr, *shape):
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


@pytest.mark.parametrize(
    ("head", "words", "message"),
    [
        (b"", "relayout in.bin --from f32[4]", f"has {2**40} bytes, and f32[4]{{0}} takes 16"),
        (b"", "relayout /dev/zero --from f32[4]", "has more than 16 bytes"),
        (b"", "relayout /dev/null --from f32[4]", "has 0 bytes"),
        (b"", "relayout in.npy", "not a .npy file"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff", "relayout in.npy", "header claims"),
        (npy_header("<f4", 2**39), "relayout in.npy", f"promises {2**41} bytes"),
        (npy_header("<f4", 2**38), "relayout in.npy --to f32[4]", "never cast or reshaped"),
        (npy_header("<f4", 2**38), "run memref.mlir in.npy", "expected size 4"),
        (npy_header("<f4", 2**38), "run scalar.mlir in.npy", "expected float"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_input_that_does_not_fit_is_refused_unread(command, head, words, message):
    sparse_file("in.npy" if "in.npy" in words else "in.bin", head)
    Path("memref.mlir").write_text(identity("memref<4xf32>"))
    Path("scalar.mlir").write_text(identity("f32"))
    result = command(*words.split(), *["-o", "out.npy"] * words.startswith("relayout"))
    assert result.exit_code == 1 and message in result.output


@pytest.mark.parametrize(("descr", "shape"), [("<f1", "f8e5m2[4]"), ("<f4", "f32[1]")])
def test_what_follows_the_array_in_a_npy_file_is_not_read(command, descr, shape):
    sparse_file("in.npy", npy_header(descr, int(shape[-2])) + b"abcd")
    assert command("relayout", "in.npy", "--to", shape, "-o", "out.bin").exit_code == 0
    assert Path("out.bin").read_bytes() == b"abcd"


def test_a_pipe_is_read_to_the_end_of_its_array(command):
    x = np.asfortranarray(counting(300, 200))
    np.save(saved := io.BytesIO(), x)
    for name, data in ("in.npy", saved.getvalue()), ("in.bin", x.tobytes("F")):
        os.mkfifo(name)
        threading.Thread(target=Path(name).write_bytes, args=[data], daemon=True).start()
        command("relayout", name, "--from", "f32[300,200]{0,1}", "-o", f"{name}.npy")
        same(np.load(f"{name}.npy"), x)
