"""Every op builds at every element type for every CPU, and calls only what libraries provide.

A seeded sample runs by default. With RT_TYPES_SWEEP=all, everything does, for an hour or so.
"""

import itertools
import os
import random
import re
from pathlib import Path

import op_cases
import pytest
import upstream
from isolated_builds import Builder
from op_cases import FORMS, TYPES

from rt_types.abi.targets import TARGETS

IS_FULL = os.environ.get("RT_TYPES_SWEEP") == "all"
MACHINES = [
    *((target.architecture, "generic") for target in TARGETS if not target.is_gpu),
    *(("x86_64", f"x86-64-v{level}") for level in (2, 3, 4)),
    ("jit", "host"),
    ("jit", "generic"),
]


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    upstream.tool("llvm-nm")
    builder = Builder(tmp_path_factory.mktemp("sweep") / "f.o")
    yield builder
    if builder.pool:
        builder.pool.shutdown()


def buildable(cases, architecture):
    return [case for case in cases if architecture != "wasm32" or "bf16" not in str(case)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("machine", MACHINES, ids="-".join)
def test_ops_build(builder, machine, form):
    batches = [buildable(op_cases.cases(type, form), machine[0]) for type in TYPES]
    if not IS_FULL:
        cases = [case for case in itertools.chain(*batches) if "@echo" not in case.body]
        batches = [random.Random(f"{machine} {form}").sample(cases, 4)]
    assert not [x for batch in batches if batch for x in builder.faults(batch, form, machine)]


@pytest.mark.parametrize(
    ("architecture", "type", "form", "words"),
    [
        ("armv7", "f64", "scalar", "imumf|clampf"),
        ("armv7", "f64", "vector3", "imumf"),
        ("aarch64", "f32", "scalar", "i256"),
        ("aarch64", "i64", "vector3", "trunci"),
        ("riscv32", "f32", "vector3", "imumf"),
        ("armv7", "bf16", "vector1", "echo"),
        ("i686", "f64", "scalar", "i128"),
        ("i686", "f64", "loop", "llvm.intr"),
        ("armv7", "i64", "vector3", "llvm.intr"),
        ("armv7", "f16", "scalar", "f64|math.is"),
        ("riscv64", "bf16", "scalar", "addf|f32|f64"),
        ("x86_64", "i128", "vector3", "reduction <m|gather"),
    ],
)
def test_what_llvm_cannot_do_alone(builder, architecture, type, form, words):
    batch = [case for case in op_cases.cases(type, form) if re.search(words, case.body)]
    assert batch
    assert not builder.faults(batch, form, (architecture, "generic"))


def test_three_truncated_lanes_are_returned_on_aarch64(builder):
    source = """func.func @f(%x: vector<3xi64>) -> (vector<3xi8>, i1) {
      %y = arith.trunci %x : vector<3xi64> to vector<3xi8>
      %true = arith.constant true
      return %y, %true : vector<3xi8>, i1
    }"""
    assert not builder.fault(source, ("aarch64", "generic"))


def test_bf16_on_wasm_is_refused_with_its_place(command):
    source = """func.func @f(%x: f32) -> i16 {
      %y = arith.truncf %x : f32 to bf16
      %z = arith.bitcast %y : bf16 to i16
      return %z : i16
    }"""
    result = command("build", "-", "-o", "k.o", "--target", "wasm32", input=source)
    assert re.search(r"(?s):2:.*bf16 on wasm32", result.stderr)
    assert not Path("k.o").exists()
