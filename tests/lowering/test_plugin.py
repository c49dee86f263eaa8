"""Our dialects and passes in other people's tools."""

import subprocess
import sys

import upstream
from kernels import doubling
from xdsl.universe import XDSL_UNIVERSE, Universe

from rt_types.lowering.passes import PASSES


def xdsl_opt(text, *arguments):
    command = [sys.executable, "-c", "from xdsl.tools.xdsl_opt import main; main()", *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def test_the_plug_in_adds_only_what_is_ours():
    everything = Universe.get_multiverse()
    assert everything.all_dialects.keys() - XDSL_UNIVERSE.all_dialects.keys() == {"async", "rt"}
    added = everything.all_passes.keys() - XDSL_UNIVERSE.all_passes.keys()
    assert {name: everything.all_passes[name]().name for name in added} == {n: n for n in PASSES}


def test_xdsl_opt_knows_our_types():
    signature = "(!rt.kernel_context, !async.value<memref<?xf32>>) -> !async.token"
    assert signature in xdsl_opt(f"func.func private @f{signature}")


def test_upstream_finishes_what_xdsl_opt_lowered():
    lowered = xdsl_opt(doubling("memref<?x4xf32>"), "-p", "canonicalize,rt-lower")
    finished = upstream.run("mlir-opt", "--convert-to-llvm", text=lowered)
    assert "define void @_mlir_ciface_f(ptr %0, ptr %1)" in upstream.run(
        "mlir-translate", "--mlir-to-llvmir", text=finished
    )


PLUGIN = """
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.passes import ModulePass
from xdsl.universe import Universe

@irdl_op_definition
class Note(IRDLOperation):
    name = "mine.note"
    assembly_format = "`here` attr-dict"

class DropNotes(ModulePass):
    name = "drop-notes"
    def apply(self, ctx, op):
        for note in [inner for inner in op.walk() if isinstance(inner, Note)]:
            note.detach()

UNIVERSE = Universe(all_dialects={"mine": lambda: Dialect("mine", [Note])}, all_passes={"drop-notes": lambda: DropNotes})
"""


def test_opt_finds_other_packages_plug_ins(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[xdsl.universe]\nmine = mine:UNIVERSE\nbroken = absent:UNIVERSE\n")  # fmt: skip
    words = [sys.executable, "-m", "rt_types", "opt", "-p", "drop-notes,rt-lower"]
    good, bad = (
        subprocess.run(words, input=f"func.func @f() {{\n mine.note {word}\n return }}", cwd=tmp_path, capture_output=True, text=True)
        for word in ("here", "there")
    )  # fmt: skip
    assert "llvm.func @f" in good.stdout and "plug-in broken is left out" in good.stderr
    assert "'here'" in bad.stderr and bad.returncode == 1
