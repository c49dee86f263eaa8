"""Long hex literals are decoded as the text is read, and have a limit of their own."""

import io
import tracemalloc

import numpy as np
import pytest
import upstream
from weights import blobs, dense, holding, integers

import rt_types as rt
from rt_types.dialects.syntax import blobs as cutting
from rt_types.dialects.syntax.literals import dense_from_bytes
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module
from rt_types.dialects.syntax.text import read_stream, read_text
from rt_types.layout.storage import as_constant

W = integers(40, 50)
SOURCE = holding("arith", dense(W), W)
RESOURCE = holding("memref", "dense_resource<w>", W) + blobs(w=W)


@pytest.mark.parametrize("chunk", [1, 7, 513, 1031, 1 << 18])
def test_chunks_may_end_anywhere(chunk, monkeypatch):
    monkeypatch.setattr(cutting, "_CHUNK_CHARACTERS", chunk)
    text = read_text(f"{SOURCE}\r\n{RESOURCE}\r")
    assert [data for _, data in text.blobs] == [W.tobytes()] * 2
    assert len(text.content) < 1000
    assert text.with_digits().lower() == f"{SOURCE}\n{RESOURCE}\n".lower()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_stream_of_any_encoding(encoding):
    text = read_stream(io.BytesIO(RESOURCE.encode(encoding)), "a")
    assert np.array_equal(rt.compile(text).f(), W)


def test_constants_do_not_count_as_text(monkeypatch):
    monkeypatch.setattr(cutting, "MAX_SOURCE_BYTES", 2000)
    monkeypatch.setattr(cutting, "MAX_BLOB_BYTES", W.nbytes)
    for source in SOURCE, RESOURCE:
        module = read_module(source)
        with pytest.raises(rt.ParseError, match="<string> is over the limit"):
            read_text(source + " " * 2000)
        with pytest.raises(rt.ParseError, match="the constants of <string> are over the limit"):
            read_text(source + SOURCE)
    monkeypatch.setattr(cutting, "MAX_BLOB_BYTES", W.nbytes - 1)
    with pytest.raises(rt.ParseError, match="the constants of <module> are over the limit"):
        rt.compile(module)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.mlir").open("wb") as file:
        file.truncate(5 << 30)
    with pytest.raises(rt.ParseError, match="64 MiB, besides 2 GiB of constants"):
        rt.compile(path)


@pytest.mark.parametrize("source", [SOURCE, RESOURCE], ids=["dense", "resource"])
@pytest.mark.parametrize("end", ['0"', 'zz"', '..."', '00..."', ' "', '\n"'])
def test_malformed_digits(source, end):
    head, _, tail = source.rpartition('"')
    with pytest.raises(
        rt.ParseError, match=r"<string>:\d+:\d+: .*(pairs of hex digits|not closed)"
    ):
        rt.compile(head + end + tail)


def test_an_ellipsis_is_no_blob_unless_one_was_cut():
    with pytest.raises(rt.ParseError, match=r"<string>:2:.*pairs of hex digits"):
        rt.compile(f"// {dense(W)}\n" + holding("arith", 'dense<"0x...">', W))
    with pytest.raises(rt.ParseError, match="take 7800 bytes, not 8000"):
        rt.compile(holding("arith", dense(W), W[1:]))


@pytest.mark.parametrize("element", ["i1", "i4", "ui4", "i24", "f32"])
def test_upstream_reads_what_is_printed(element):
    values = np.arange(5000) * 7 % (2 if element == "i1" else 13) - 6 * (element in ("i4", "i24"))
    listed = (values * 1.0 if element == "f32" else values).tolist()
    source = f"%c = arith.constant dense<{listed}> : tensor<5000x{element}>"
    theirs = upstream.run("mlir-opt", text=source)
    assert '"0x' in (ours := print_module(read_module(source)))
    assert upstream.run("mlir-opt", text=ours) == theirs
    assert print_module(read_module(theirs)).split("=")[1] == ours.split("=")[1]


def test_reading_holds_little_besides_the_bytes():
    source = holding("arith", dense(weights := integers(1024, 1024)), weights)
    read_module(SOURCE)
    tracemalloc.start()
    read_module(source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * weights.nbytes


def test_a_constant_may_view_an_array():
    module = read_module(SOURCE)
    (op,) = (op for op in module.walk() if op.name == "arith.constant")
    other = W + 1
    op.properties["value"] = dense_from_bytes(as_constant(other), op.results[0].type)
    assert hash(op.properties["value"]) and dense(other).upper()[6:] in print_module(module).upper()
    assert np.shares_memory(rt.compile(module).f(), other)
