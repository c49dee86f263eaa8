"""Every op builds at every element type for every CPU, and calls only what libraries provide.

A seeded sample runs by default. With RT_TYPES_SWEEP=all, everything does, for an hour or so.
"""

import itertools
import multiprocessing
import os
import random
import re
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import op_cases
import pytest
import upstream
from op_cases import FORMS, TYPES

import rt_types as rt
from rt_types.abi.targets import TARGETS, find_target
from rt_types.compiler import building
from rt_types.dialects.syntax.source import read_module

IS_FULL = os.environ.get("RT_TYPES_SWEEP") == "all"
MACHINES = [
    *((target.architecture, "generic") for target in TARGETS if "cuda" not in target.triple),
    *(("x86_64", f"x86-64-v{level}") for level in (2, 3, 4)),
    ("jit", "host"),
    ("jit", "generic"),
]

C_LIBRARY = """
    (a?(sin|cos|tan)h?|atan2|cbrt|ceil|erfc?|exp|exp2|exp10|expm1|floor|fma|fmax|fmin|fmod|frexp|ldexp
    |log|log10|log1p|log2|nearbyint|pow|round|sincos|sqrt|trunc)f?
    |abort|dprintf|free|malloc|mem(cpy|move|set)|snprintf|strlen|write"""
LIBGCC_AND_COMPILER_RT = """
    __(add|sub|mul|div)[sd]f3|__(eq|ne|lt|le|gt|ge|unord)[sd]f2|__extendsfdf2|__truncdfsf2
    |__fix(uns)?[sd]f[sd]i|__float(un)?[sd]i[sd]f|__(u?div|u?mod|mul|ashl|ashr|lshr)[sd]i3
    |__aeabi_(u?[il]2[fd]|[fd]2u?[il]z|u?[il]div(mod)?|mem(cpy|move|set|clr)[48]?|unwind_cpp_pr.)"""
FOR_128_BITS = "__(u?div|u?mod|mul|ashl|ashr|lshr)ti3"
ALSO = {
    "aarch64": FOR_128_BITS,
    "armv7": "__gnu_(f2h|h2f)_ieee",
    "i686": "_GLOBAL_OFFSET_TABLE_",
    "riscv32": "__atomic_(load|compare_exchange)_8",
    "riscv64": FOR_128_BITS,
    "wasm32": f"{FOR_128_BITS}|__stack_pointer",
    "x86_64": FOR_128_BITS,
}


def build(source, architecture, cpu, path):
    """This runs in another process, which LLVM may abort."""
    if architecture == "jit":
        rt.compile(source, cpu=cpu)  # A module with one public function is loaded at once.
        return []
    building.build(read_module(source), path, find_target(architecture), cpu)
    known = "|".join([C_LIBRARY, LIBGCC_AND_COMPILER_RT, ALSO.get(architecture, "")])
    needed = upstream.run("llvm-nm", "--undefined-only", "--just-symbol-name", path).split()
    return [name for name in needed if not re.fullmatch(known, name, re.VERBOSE)]


class Builder:
    def __init__(self, path):
        self.path, self.pool = path, None

    def fault(self, source, machine):
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self.pool.submit(build, source, *machine, self.path).result()
        except BrokenProcessPool:
            self.pool = None
            return "LLVM aborted"
        except rt.Error as error:
            return error

    def faults(self, batch, form, machine):
        """A batch that fails is bisected down to its cases."""
        fault = self.fault(op_cases.module(batch, form), machine)
        if not fault or len(batch) == 1:
            return [f"{batch[0].body} ({form}): {fault}"] if fault else []
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        found = [line for half in halves for line in self.faults(half, form, machine)]
        return found or [f"{len(batch)} cases together ({form}): {fault}"]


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
