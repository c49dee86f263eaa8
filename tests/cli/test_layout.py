"""`rt-types layout`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from rich.console import Console

from rt_types.cli.layout.pictures import draw
from rt_types.layout.xla.shapes import parse_shape

ROOT = Path(__file__).parents[2]
LOG = (ROOT / "tests/vectors/oom.log").read_text()
TILED = "f32[3,5]{1,0:T(2,2)}"
LARGE = "bf16[4099,32001]{1,0:T(8,128)(2,1)}"


@pytest.fixture
def report(command):
    return lambda *words, **options: json.loads(
        command("layout", *words, "--json", **options).stdout
    )


@pytest.mark.parametrize(
    ("shape", "phrases"),
    [
        (TILED, ["96 bytes", "36 bytes in 9 slots", "Dimension 0 is padded from 3 to 4"]),
        ("f32[3,5]{0,1}", ["Column-major", "[1, 3] in elements, or [4, 12] in bytes"]),
        ("f32[1000,3]{1,0:T(8,128)}", ["from 3 to 128", "f32[1000,3]{0,1:T(8,128)} takes 32,768"]),
        ("s4[5]{0:E(4)}", ["2 to a byte", "3 bytes", "memref<5xi4, #rt.layout<{0:E(4)}>>"]),
        ("s4[5]", ["E(4) would pack", "5 bytes"]),
        ("pred[8]{0:E(32)}", ["E widens each element from 8 bits"]),
        ("f32[3]{0:L(8)}", ["32 bytes", "ArraySize gives 12 bytes", "L adds 5 slots"]),
        (
            "f32[3,5]{1,0:T(*,4)}",
            ["merges", "Dimensions 0 and 1 are padded together from 15 to 16"],
        ),
        ("f32[4,6]{0,1:S(1)SC(0:2)M(8)}", ["space 1", "Dimension 1 is split", "8 bytes before"]),
        ("f32[]{:T(256)}", ["One scalar", "1,024 bytes", "higher rank"]),
        ("f32[0,3]{1,0:T(2,2)}", ["empty"]),
        ("f32[<=4,?]{1,0:T(2,2)}", ["as if it were 4", "no bound", "Unknown"]),
        ("f32[10,10]sparse{4}", ["at most 4 elements", "80 bytes"]),
        ("f32[3,5]{1,0:T(d,2)#(u8)*(u8)}", ["the whole of dimension 0", "72 bytes", "pointers"]),
        ("s64[4]{0:BP(32)(32:(2))}", ["bits 0 to 31 and bits 32 to 63 in tiles (2)", "32 bytes"]),
        ("token[]", ["orders side effects"]),
        ("()", ["0 bytes"]),
        (f"(s8[4], (token[], {TILED}))", ["100 bytes", "{1,1} f32[3,5]", "from 5 to 6"]),
        ("memref<3x5xf32, #rt.layout<{1,0:T(2,2)}>>", [TILED, "96 bytes"]),
        (f"%a = {TILED} copy(%b)", [f"1. {TILED}", "as a"]),
    ],
)
def test_the_words(command, report, shape, phrases):
    result = command("layout", shape)
    assert result.exit_code == 0
    assert [phrase for phrase in phrases if phrase not in result.output] == []
    assert report(shape)["schema_version"] == 1


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        ([TILED, "--index", "2,3"], "index (2, 3) is at offset 17 (byte 68)"),
        ([TILED, "--index", "(0, 0)"], "index (0, 0) is at offset 0 (byte 0)"),
        ([TILED, "--offset", 17], "offset 17 (byte 68) holds index (2, 3)"),
        ([TILED, "--offset", 9], "offset 9 (byte 36) holds padding"),
        (["u2[9]{0:E(2)}", "--index", 7], "index (7) is at offset 7 (byte 1, bit 6)"),
        (["f32[]", "--index", ""], "index () is at offset 0 (byte 0)"),
    ],
)
def test_an_index_or_an_offset(command, words, answer):
    assert command("layout", *words).output == answer + "\n"


@pytest.mark.parametrize("shape", [TILED, "s4[?,3]{0,1:E(4)}", "pred[3]{0:E(32)}", "c64[]"])
def test_the_mlir_type_has_an_abi_and_leads_back_to_the_shape(command, report, shape):
    type = report(shape)["mlir_type"]
    assert command("abi", type).exit_code == 0
    assert report(type)["shape"] == shape


@pytest.mark.parametrize(
    "shape",
    ["s8[3]{0:E(12)}", "f32[3]{0:E(8)}", "f32[<=3]", "s8[3]sparse{1}", "f8e5m3fnu[3]{0:E(16)}"],
)
def test_a_shape_that_no_memref_can_hold_has_no_mlir_type(report, shape):
    assert report(shape)["mlir_type"] is None


def test_xla_has_no_size_for_a_star(report):
    assert report("f32[3,5]{1,0:T(*,4)}")["xla_size_bytes"] is None
    assert report("f32[3,5]{1,0:T(d,4)}")["xla_size_bytes"] == 96


def test_the_json(report):
    found = report(TILED, "--index", "2,3", "--offset", 9)
    assert (found["size_bytes"], found["padding_bytes"], found["strides"]) == (96, 36, None)
    assert found["at_index"] == {"index": [2, 3], "offset": 17, "offset_bytes": 68, "bit": 0}
    assert found["at_offset"]["index"] is None
    assert found["faults"][0] == {"dimensions": [0], "size": 3, "padded_size": 4}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["f32[3,5]{1,1}"], "minor_to_major"),
        (["{1,0:T(8,128)}"], "as in 'f32[100,100]{1,0:T(8,128)}'"),
        (["memref<4xf32, strided<[2]>>"], "rt-types abi"),
        (["missing[1].log"], "cannot read missing[1].log"),
        (["."], "cannot read ."),
        (["-"], "found no shape"),
        (["-", "--offset", 0], "need one shape"),
        ([TILED, "--index", "a"], "expected integers"),
        ([TILED, "--index", "3,0", "--svg", "out.svg"], "3"),
        ([TILED, "--offset", 24], "24"),
        ([TILED, "--svg", "."], "folder"),
        ([TILED, "--svg", "-", "--json"], "standard output"),
        (["(f32[2])", "--index", 0], "only an array"),
        (["f32[?]", "--index", 0], "unbounded"),
        ([TILED, "f32[5,3]"], "two layouts of one array"),
        ([TILED, "{0}"], "has rank 1"),
        ([TILED, TILED, TILED], "got 3"),
        (["{1,0}", "{0,1}"], "only a layout"),
        (["a.log", "b.log"], "give one file"),
        (["x = f7e9m9[3]{0} copy(y)"], "the element type of f7e9m9[3]{0} is unknown"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(command, words, message):
    result = command("layout", *words)
    assert result.exit_code != 0
    assert message in result.stderr
    assert (result.stdout, os.listdir()) == ("", [])


@pytest.mark.parametrize("width", [40, 60, 80, 200])
@pytest.mark.parametrize("shape", [TILED, LARGE, "u4[9,70,33]{1,2,0:T(8,16)E(4)}"])
def test_the_picture_fits_the_terminal(shape, width):
    console = Console(width=width)
    with console.capture() as capture:
        draw(console, parse_shape(shape))
    lines = capture.get().splitlines()
    assert max(map(len, lines)) <= width
    assert len(lines) < 80


def test_an_ascii_pipe_gets_a_plain_picture():
    words = [sys.executable, "-m", "rt_types", "layout", TILED]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    output = subprocess.run(words, env=environment, capture_output=True, check=True).stdout
    assert b"  2 | 12 13 | 16 17 | 20  . |" in output
    assert not re.search(rb"[\\\x1b]", output)


def test_a_log_is_ranked_by_waste(report):
    found = report("-", input=LOG)
    keys = ("shape", "waste_bytes", "lines", "names")
    assert [tuple(entry[key] for key in keys) for entry in found["shapes"]] == [
        ("f32[1048576,8,3]{2,1,0:T(8,128)}", (4096 - 96) << 20, [5, 7], ["copy.7"]),
        ("pred[64,2048,2048]{2,1,0:T(8,128)E(32)}", 768 << 20, [9, 11], ["fusion.2"]),
        ("f32[256,5]{1,0}", 123 << 10, [13], ["reduce.9"]),
        ("s32[3]{0}", 4096 - 12, [17], []),
        ("f32[1048576,8,3]{0,1,2:T(8,128)}", 0, [7], []),
        ("bf16[<=512,256]{1,0:T(8,128)(2,1)S(1)}", 0, [11], ["fusion.2"]),
    ]
    assert found["shapes"][2]["assumed_shape"] == "f32[256,5]{1,0:T(8,128)}"
    assert found["shapes"][3]["assumed_shape"] == "s32[3]{0:T(1024)}"
    assert (found["num_malformed"], found["malformed_lines"]) == (2, [1, 11])


def test_the_list_of_a_log_can_be_cut(command):
    Path("oom.log").write_text(LOG)
    output = command("layout", "oom.log", "--top", 1).output
    assert "takes 96.00 MiB" in output
    assert "5 more" in output
    assert "pred" not in output


@pytest.mark.parametrize(
    "data",
    [
        LOG.encode("utf-16"),
        LOG.encode("utf-16-be"),
        bytes(4097) + LOG.encode(),
        LOG.replace("\n", "\r\n").encode("utf-8-sig"),
        LOG.replace("\n", "\r").encode(),
        LOG.encode().replace(b"util.cc", b"\xff\xc3"),
        re.sub(r"(f32|pred|%\w+)", "\x1b[1;31m\\1\x1b[0m", LOG).encode(),
        "\n".join(json.dumps("\n" + line) for line in LOG.splitlines()).replace("<", r"\u003c"),
    ],
    ids=["utf-16", "no mark", "truncated", "crlf", "cr", "invalid", "colours", "json"],
)
def test_a_log_reads_the_same_however_it_was_saved(report, data):
    assert report("-", input=data) == report("-", input=LOG)


def test_a_dump_names_the_members_of_a_result_and_not_the_operands(report):
    dump = """ENTRY %main (p: s8[9]) -> s8[7] {
      ROOT %t.1 = (s8[1], (s8[2], s8[3]), s8[4], s8[5], s8[5], /*index=5*/s8[6]) f(s8[7] %a, s8[8] %b)
      old.2 = s8[10]{0} parameter(0), op_name="buf32[3] float32[2]"
    }"""
    names = {entry["size_bytes"]: entry["names"] for entry in report("-", input=dump)["shapes"]}
    assert names == {n: ["t.1"] for n in range(1, 7)} | {7: [], 8: [], 9: [], 10: ["old.2"]}


def test_a_line_of_unfinished_shapes_is_only_counted(report):
    found = report("-", input="f32[" * 50_000 + "f32[2]{" * 50_000 + f" {TILED}")
    assert (found["num_shapes"], found["num_malformed"]) == (1, 100_000)
