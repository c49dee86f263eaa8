"""Our dialects and passes in other people's tools."""

import subprocess
import sys

import upstream
from kernels import doubling
from xdsl.universe import XDSL_UNIVERSE, Universe

from rt_types.lowering.pipeline import PASSES


def xdsl_opt(text, *arguments):
    command = [sys.executable, "-c", "from xdsl.tools.xdsl_opt import main; main()", *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def test_the_plug_in_adds_only_what_is_ours():
    everything = Universe.get_multiverse()
    assert everything.all_dialects.keys() - XDSL_UNIVERSE.all_dialects.keys() == {"async", "rt"}
    assert {
        name: everything.all_passes[name]()
        for name in everything.all_passes.keys() - XDSL_UNIVERSE.all_passes.keys()
    } == PASSES


def test_xdsl_opt_knows_our_types():
    signature = "(!rt.kernel_context, !async.value<memref<?xf32>>) -> !async.token"
    assert signature in xdsl_opt(f"func.func private @f{signature}")


def test_upstream_finishes_what_xdsl_opt_lowered():
    lowered = xdsl_opt(doubling("memref<?x4xf32>"), "-p", "canonicalize,rt-lower")
    finished = upstream.run("mlir-opt", "--convert-to-llvm", text=lowered)
    assert "define void @_mlir_ciface_f(ptr %0, ptr %1)" in upstream.run(
        "mlir-translate", "--mlir-to-llvmir", text=finished
    )
