import json
import random
from pathlib import Path

import numpy as np
import pytest
from kernels import identity

import rt_types as rt

FRESH = """func.func @f(%x: memref<4xf32>) -> memref<4xf32> {
  %new = memref.alloc() : memref<4xf32>
  return %new : memref<4xf32>
}"""


def diff(command, old, new, *flags):
    for name, text in ("old.mlir", old), ("new.mlir", new):
        Path(name).write_text(text if "func" in text else f"func.func private @f{text}")
    result = command("diff", "old.mlir", "new.mlir", "--json", *flags)
    report = json.loads(result.output)
    assert result.exit_code == report["breaks"]
    return report


def changes(report):
    return {c["what"]: c["breaks"] for f in report["functions"] for c in f["changes"]}


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        ("memref<4xf32>", "memref<?xf32>"),
        ("memref<?x?xf32>", "memref<?x?xf32, strided<[?, 1]>>"),
        ("memref<?xf32, strided<[2]>>", "memref<?xf32, strided<[?], offset: ?>>"),
        ("memref<?x4xf32, strided<[4, 1]>>", "memref<?x?xf32>"),
        ("memref<?x?xf32, #rt.layout<{0,1}>>", "memref<?x?xf32, strided<[1, ?]>>"),
        ("!async.value<memref<4xf32>>", "!async.value<memref<?xf32>>"),
        ("tensor<4xf32>", "tensor<?xf32>"),
    ],
)
def test_arguments_may_loosen_and_results_tighten(command, strict, loose):
    verdicts = [
        diff(command, form.format(old), form.format(new))["breaks"]
        for form in ("({})", "() -> {}")
        for old, new in ((strict, loose), (loose, strict))
    ]
    assert verdicts == [False, True, True, False]


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        ("(memref<4xf32>)", "(memref<4xi32>)", {"argument 0 (arg0): the element type": True}),
        ("(memref<4xf32>)", "(memref<4xf32, 1>)", {"argument 0 (arg0): the memory space": True}),
        ("(i32)", "(i64)", {"argument 0 (arg0): the type": True, "argument 0 (arg0): the slots": True}),
        ("(i32)", "(i32, i32)", {"the number of arguments": True}),
        ("(index)", "(i64)", {"argument 0 (arg0): the type": False}),
        ("(%a: i32)", "(%b: i32)", {"argument 0 (a): the name": False}),
        ("() -> (i8, i32)", "() -> (i64, i32)", {"result 0: the type": True, "result 0: the fields": True, "result 1: the offset": True}),
        ("(memref<4x4xf32, #rt.layout<{1,0:T(2,2)}>>)", "(memref<4x4xf32, #rt.layout<{1,0:T(4,2)}>>)", {"argument 0 (arg0): the layout": True}),
        ("(memref<4xf32>)", "(memref<4xf32>) attributes {llvm.bareptr}", {"the convention": False, "argument 0 (arg0): the slots": True}),
        ("(i32)", "(!my.type)", {"the ABI": True}),
        ("(!my.type)", "(!my.other)", {"the signature, whose ABI is not known": True}),
        ("(!my.type)", "(!my.type)", {}),
        ("(!my.type)", "(!my.type) attributes {llvm.bareptr}", {"the convention": True}),
        ("llvm.func fastcc @f()", "llvm.func coldcc @f()", {"why it has no ABI": True}),
        ("llvm.func @f(i32)", "llvm.func @f(i32, ...)", {"variadic": True}),
        ("func.func @f() { return }", "()", {"being public": True, "having a body": True}),
        ("(i8)", "(i8 {llvm.signext})", {"argument 0 (arg0): the extension": False}),
        ("(i8)", "(i8 {llvm.zeroext})", {"argument 0 (arg0): the extension": True}),
        ("() -> i8", "() -> (i8 {llvm.zeroext})", {"result 0: the extension": False}),
        ("() -> (i8 {llvm.signext})", "() -> i8", {"result 0: the extension": True}),
        (FRESH, identity("memref<4xf32>"), {"result 0: the ownership": True}),
        (identity("memref<4xf32>"), FRESH, {"result 0: the ownership": False}),
        ("() -> tuple<i8, i8>", "() -> (i8, i8)", {}),
    ],
)  # fmt: skip
def test_what_changed(command, old, new, wanted):
    assert changes(diff(command, old, new)) == wanted


def test_a_safe_change_accepts_every_array_that_the_old_type_did(command):
    """The law, with the checks of `pack_memref` as the judge, over all small views."""
    draw, base = random.Random(0), np.zeros(64, np.float32)
    views = [np.lib.stride_tricks.as_strided(base, (m, n), (4 * s, 4 * t)) for m in (1, 2, 3) for n in (1, 2, 3) for s in range(1, 5) for t in range(1, 5)]  # fmt: skip

    def type():
        layout = draw.choice(["", ", #rt.layout<{0,1}>", *[f", strided<[{draw.choice('?12')}, {draw.choice('??1')}]>"] * 2])  # fmt: skip
        return f"memref<{draw.choice('??12')}x{draw.choice('??2')}xf32{layout}>"

    def accepts(type, view):
        try:
            return bool(rt.abi.pack_memref(view, type))
        except rt.ArgumentError:
            return False

    types = list({type(): None for _ in range(25)})
    accepted = {t: {i for i, view in enumerate(views) if accepts(t, view)} for t in types}
    pairs = [(a, b) for a in types for b in types]
    old, new = ("\n".join(f"func.func private @f{i}({pair[side]})" for i, pair in enumerate(pairs)) for side in (0, 1))  # fmt: skip
    broken = {f["name"] for f in diff(command, old, new)["functions"] if f["breaks"]}
    assert broken == {f"f{i}" for i, (a, b) in enumerate(pairs) if not accepted[a] <= accepted[b]}


def test_functions_kernels_and_saved_reports(command):
    old = "func.func @gone() { return }\nfunc.func private @helper() { return }\ngpu.module @m { gpu.func @k(%a: i8, %b: i8) kernel { gpu.return } }"
    new = "func.func @added() { return }\ngpu.module @m { gpu.func @k(%a: i32, %b: i8) kernel { gpu.return } }"
    report = diff(command, old, new)
    assert [(f["name"], f["status"], f["breaks"]) for f in report["functions"]] == [("gone", "removed", True), ("m::k", "changed", True), ("added", "added", False)]  # fmt: skip
    Path("old.json").write_text(command("abi", "old.mlir", "--json").output, "utf-16")
    shown = command("diff", "old.json", "new.mlir")
    assert "argument 1 (b): the slots: i8 at 1 -> i8 at 4" in shown.output and shown.exit_code == 1
    assert command("diff", "old.json", "old.mlir").output == "No caller breaks.\n"
    Path("narrow.json").write_text(command("abi", "old.mlir", "--json", "--target", "i686").output)
    assert "the target" in command("diff", "old.json", "narrow.json").output


@pytest.mark.parametrize("text", ["{", '{"schema_version": 2}', '{"schema_version": 1, "functions": [3]}', "[1]", "hello"])  # fmt: skip
def test_a_file_that_cannot_be_read_is_no_break(command, text):
    Path("bad").write_text(text)
    result = command("diff", "bad", "bad")
    assert result.exit_code == 2 and result.output.startswith("Error: bad")


def test_a_report_of_an_earlier_release(command):
    """It has no scopes, does not tell which functions have bodies, and spells types as xDSL does."""
    source = "func.func private @helper() { return }\nmodule @m { func.func @f(%a: !llvm.struct<(ptr)>) { return } }"
    report = json.loads(command("abi", "-", "--json", input=source).output.replace("m.struct<(", "m.struct<(!llvm."))  # fmt: skip
    for function in report["functions"]:
        function["name"] = function["symbol"]
        for key in "op", "scope", "has_body", "is_kernel", "convention", "target", "index_bits":
            del function[key]
    assert not diff(command, json.dumps(report), source)["functions"]
    assert diff(command, json.dumps(report), source.replace("func @f", "func private @f"))["breaks"]


def test_under_status_an_argument_may_not_become_written(command):
    read, written = "(memref<4xf32> {rt.readonly})", "(memref<4xf32>)"
    assert diff(command, read, written, "--convention", "status")["breaks"]
    assert not diff(command, written, read, "--convention", "status")["breaks"]


def test_an_import_may_go(command):
    body = "func.func @f() {{ {} return }}"
    old = "func.func private @g()\n" + body.format("func.call @g() : () -> ()")
    assert not diff(command, old, body.format(""))["breaks"]


@pytest.mark.parametrize(
    ("new", "options", "words"),
    [
        ("memref.global @g : memref<4xf32> = dense<2.0>", {}, "No caller breaks."),
        ("", {}, "@g is removed"),
        ("memref.global @g : memref<2xf32> = dense<1.0>", {}, "callers of 1 global break"),
        ("memref.global constant @g : memref<4xf32> = dense<1.0>", {}, "break  being constant"),
        ("", {"convention": "status"}, "break  the convention: unrolled -> status"),
        ("", {"prefix": "net_"}, "break  symbol: f -> net_f"),
    ],
)
def test_libraries(command, new, options, words):
    function = "\nfunc.func @f() { return }"
    rt.build("memref.global @g : memref<4xf32> = dense<1.0>" + function, "old.o")
    rt.build(new + function, "new.o", **options)
    result = command("diff", "old.o", "new.o")
    assert words in result.output and result.exit_code == ("No caller" not in words)
