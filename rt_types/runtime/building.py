"""Code for other programs: LLVM IR, assembly, an object file or a shared library."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp

from rt_types.abi.targets import Target, find_target
from rt_types.dialects.source import room_to_nest
from rt_types.errors import ArgumentError, CompileError
from rt_types.lowering.builder import refuse
from rt_types.lowering.emit.globals import INITIALIZER
from rt_types.lowering.emit.module import emit
from rt_types.lowering.emit.text import symbol
from rt_types.lowering.pipeline import ALL_PASSES, run_passes
from rt_types.lowering.support import helpers, support_ir
from rt_types.runtime import codegen

FORMATS = (".ll", ".s", ".o", ".so")

_CONSTRUCTOR = (
    "@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}] "
    f"[{{i32, ptr, ptr}} {{i32 0, ptr {symbol(INITIALIZER)}, ptr null}}]"
)


def check_format(path: Path, target: Target) -> None:
    if path.suffix not in FORMATS:
        raise ArgumentError(
            f"cannot tell what to write to {path}\nnote: end it in {', '.join(FORMATS)}"
        )
    if path.suffix == ".so" and target.architecture != find_target().architecture:
        raise ArgumentError(
            f"a .so can be linked only for the host, not for {target.triple}\n"
            "note: write a .o, and link it with that target's compiler"
        )


def build(module: ModuleOp, path: Path, target: Target, cpu: str) -> None:
    """Lower `module` in place, and write what the suffix of `path` asks for."""
    machine = codegen.machine_for(target, cpu)
    with room_to_nest():
        run_passes(module, ALL_PASSES, target)
        text = emit(module)
    if INITIALIZER in text.definitions:
        text.definitions["llvm.global_ctors"] = _CONSTRUCTOR
    exports, ir = _exports(module, str(text), text.declarations), str(text)
    with codegen.linked(machine, ir, support_ir(target, standalone=True)) as linked:
        codegen.optimize(machine, linked, exports)
        if target.architecture == "x86_64" and re.search(r"\b(half|bfloat)\b", ir):
            codegen.link_helpers(machine, linked, helpers.conversions_ir(target))
        if path.suffix in (".ll", ".s"):
            path.write_text(
                str(linked) if path.suffix == ".ll" else machine.emit_assembly(linked), "utf-8"
            )
            return
        image = machine.emit_object(linked)
    path.with_suffix(".o").write_bytes(image)
    if path.suffix == ".so":
        _link(path.with_suffix(".o"), path)


def _exports(module: ModuleOp, ir: str, declared: dict[str, str]) -> set[str]:
    """An export that is named like a function of libm would be called in place of it."""
    needed = {*declared}
    for name, bits in re.findall(r'@"llvm\.(\w+)\.(?:v\d+)?f(32|64)"', ir):
        needed.add(name + "f" * (bits == "32"))
    exports = set()
    for op in module.ops:
        if isinstance(op, llvm.FuncOp) and op.body.blocks and op.linkage.linkage.data == "external":
            if (name := op.sym_name.data) in needed:
                raise refuse(op, f"the module needs the C library's {name}", f"rename @{name}")
            exports.add(name)
    return exports


def _link(object_file: Path, library: Path) -> None:
    compiler = shlex.split(os.environ.get("CC", "")) or [
        next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")
    ]
    command = [
        *compiler,
        "-shared",
        "-Wl,-Bsymbolic",
        "-o",
        str(library.absolute()),
        str(object_file.absolute()),
        "-lm",
    ]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise CompileError(
            f"cannot run {compiler[0]} to link: {error.strerror}\n"
            "note: install a C compiler, name one in CC, or write a .o"
        ) from None
    if done.returncode:
        raise CompileError(
            f"{compiler[0]} failed to link, with status {done.returncode}\n{done.stderr}".strip()
        )
