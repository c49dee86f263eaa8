"""What holds of all passes."""

import re
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from kernels import doubling, in_fresh_python

import rt_types as rt
from rt_types.abi.targets import find_target
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module
from rt_types.lowering.passes import ALL_PASSES
from rt_types.lowering.pipeline import run_passes

FILES = sorted((Path(__file__).parent / "passes").glob("*.mlir"))
SKIPPABLE = [each for each in ALL_PASSES if each.only_for]

# Here a type that calls for a pass stands only inside another, or in a signature.
HIDDEN = [
    "func.func private @g(tensor<*xf32>)",
    "func.func private @g() -> !async.value<tensor<4xf32>>",
    "func.func @f(%g: (tensor<4xf32>) -> ()) { return }",
    "func.func @f(%v: vector<2x2xf32>) -> vector<2x2xf32> { return %v : vector<2x2xf32> }",
    "func.func @f(%t: !async.token) -> !async.token { return %t : !async.token }",
]


def commands_in(path):
    text = path.read_text()
    return re.findall(r"rt-[\w-]+", re.search("// RUN: .*", text)[0]) if "// CHECK" in text else []


def test_each_pass_has_a_filecheck_test():
    tested = {name for path in FILES for name in commands_in(path)}
    assert {each.name for each in ALL_PASSES} - tested == set()


@pytest.mark.parametrize("each", SKIPPABLE, ids=lambda each: each.name)
def test_a_pass_is_not_skipped_for_any_op_that_it_has_a_rule_for(each):
    rules = getattr(sys.modules[each.load().__module__], "RULES", ())
    covered = {*each.only_for.split()}
    assert [name for name in rules if not covered & {name, name.partition(".")[0]}] == []


def lowered(source, *observer):
    module = read_module(source)
    try:
        run_passes(module, ALL_PASSES, find_target(), *observer)
    except rt.CompileError as error:
        return str(error)
    return print_module(module)


@pytest.mark.parametrize(
    "source",
    [*(path for path in FILES if any(p.name in commands_in(path) for p in SKIPPABLE)), *HIDDEN],
    ids=lambda source: getattr(source, "stem", source),
)
def test_skipping_passes_changes_nothing(source):
    assert lowered(source) == lowered(source, lambda step, module: nullcontext())


def test_a_skipped_pass_is_not_imported():
    code = f"""import sys, rt_types as rt
rt.compile({doubling("memref<?x?xf32>")!r}, cache=False)
print(*sys.modules)"""
    imported = in_fresh_python(code).split()
    modules = {f"rt_types.lowering.{each.path.rpartition('.')[0]}" for each in SKIPPABLE}
    assert modules & {*imported} <= {"rt_types.lowering.calls.custom_calls"}  # It has two passes.
    assert "rt_types.lowering.loops.optimize" in imported
