import json
import re
from pathlib import Path

import pytest

FOREIGN = Path(__file__).parents[1] / "vectors/foreign.mlir"


def rows(output):
    return [
        re.split(r"\s{2,}", line.strip())
        for line in output.splitlines()
        if re.match(r"\s+\d", line)
    ]


def test_a_frame_shows_its_padding(command):
    output = command("abi", "(memref<f32>) -> (i8, f64)").output
    assert rows(output) == [
        ["0", "arg0: memref<f32>", "allocated", "ptr", "8"], ["1", "aligned", "ptr", "8"], ["2", "offset", "i64", "8"],
        ["0", "0: i8", "value", "i8", "1"], ["1", "(padding)", "7"], ["8", "1: f64", "value", "f64", "8"],
    ]  # fmt: skip


def test_a_type_is_shown_as_argument_and_as_result(command):
    output = command("abi", "tensor<?x4xf32>").output
    for words in "row-major memref<?x4xf32>", "7 slots", "56 bytes":
        assert words in output
    report = json.loads(command("abi", "!rt.kernel_context", "--json").output)
    assert (report["argument"]["num_slots"], "cannot be a result" in report["result"]["error"]) == (
        1,
        True,
    )


def test_every_function_of_a_foreign_file(command):
    result = command(
        "abi", "-", "--json", "--convention", "c-interface", input=FOREIGN.read_bytes()
    )
    main, forward, tokens, broken, generic = json.loads(result.stdout)["functions"]
    assert result.exit_code == 1
    assert (main["symbol"], main["place"], main["num_slots"]) == (
        "_mlir_ciface_main",
        "<stdin>:8:3",
        3,
    )
    assert [(a["type"], a["abi_type"]) for a in main["arguments"]] == [
        ("tensor<2x?xf32>", "memref<2x?xf32>"),
        ("tensor<i1>", "memref<i1>"),
    ]
    assert forward["results"][0]["abi_type"] == "memref<3x?xf32>"
    assert "!stablehlo.token has no ABI" in tokens["error"]
    assert (broken["name"], broken["error"][:11]) == ("broken", "<stdin>:22:")
    assert generic["result_padding"] == [{"offset_bytes": 1, "size_bytes": 7}]
    assert len(re.findall(r"^@", command("abi", FOREIGN).output, re.MULTILINE)) == 5


def test_the_schema_is_documented(command):
    def keys(value):
        inner = (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        )
        return {
            *(value if isinstance(value, dict) else ()),
            *(key for item in inner for key in keys(item)),
        }

    reports = [
        json.loads(command("abi", subject, "--json", "--convention", "c-interface").stdout)
        for subject in (FOREIGN, "i8")
    ]
    page = (Path(__file__).parents[2] / "docs/command.md").read_text()
    assert {key for key in keys(reports) if f"`{key}`" not in page} == set()


def test_results_to_outs(command):
    (function,) = json.loads(
        command(
            "abi", "(f32) -> tensor<2xf32>", "--convention", "xla", "--results-to-outs", "--json"
        ).output
    )["functions"]
    assert (function["num_slots"], function["results"], function["arguments"][1]["name"]) == (
        1 + 1 + 5,
        [],
        "out0",
    )


def test_names_stay_text(command):
    output = command("abi", "-", input='func.func private @"[bold]x\\1B[2J"(f32)').output
    assert "@[bold]x\\x1b[2J" in output


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        ("memref<4xf32", "<type>:1:13"),
        ("none", "no ABI"),
        ("missing.mlir", "cannot read"),
        (".", "directory"),
        ("-", "no func.func"),
    ],
)
def test_bad_input(command, subject, words):
    result = command("abi", subject, input="")
    assert (result.exit_code, words in result.stderr, result.stdout) == (1, True, "")


def test_a_sparse_tensor_is_not_a_row_major_memref(command):
    encoding = "#sparse_tensor.encoding<{map = (d0) -> (d0 : compressed)}>"
    assert (
        "several buffers"
        in command("abi", "-", input=f"func.func private @f(tensor<8xf32, {encoding}>)").output
    )
