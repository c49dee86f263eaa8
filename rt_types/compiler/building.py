"""Code for other programs: LLVM IR, assembly, an object file or a shared library."""

import os
import re
import shlex
import shutil
import subprocess
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from rt_types.abi.bindings.c_names import is_in_libc
from rt_types.abi.handles import C_FUNCTIONS, FREE, IS_CHECKED
from rt_types.abi.interface import Global, Interface
from rt_types.abi.targets import Target, find_target
from rt_types.compiler import driver
from rt_types.compiler.artifact import Options
from rt_types.compiler.llvm import codegen, compiler_rt, elementary
from rt_types.dialects.common.places import place
from rt_types.errors import ArgumentError, CompileError
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.symbols import GLOBAL, INITIALIZER, RESERVED_PREFIXES, mangled
from rt_types.native import catalog
from rt_types.native.dsl import Config
from rt_types.native.ir_text import ModuleText, byte_array, symbol
from rt_types.native.pool import pool
from rt_types.native.symbols import is_shared
from rt_types.native.system import host

FORMATS = (".ll", ".s", ".o", ".so")

_GIVE_PREFIX = "give the library a prefix, with --prefix or prefix="
_RECORD = "rt.interface"
_USED = f'@llvm.used = appending global [1 x ptr] [ptr {symbol(_RECORD)}], section "llvm.metadata"'
_CONSTRUCTOR = (
    "@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}] "
    f"[{{i32, ptr, ptr}} {{i32 0, ptr {symbol(INITIALIZER)}, ptr null}}]"
)


def check_format(path: Path, target: Target) -> None:
    if path.suffix not in FORMATS:
        raise ArgumentError(
            f"cannot tell what to write to {path}\nnote: end it in {', '.join(FORMATS)}"
        )
    if path.suffix == ".so" and not (here := find_target()).runs_code_of(target):
        raise ArgumentError(
            f"a .so can be linked only for the host, {here.triple}, not for {target.triple}\n"
            "note: write a .o, and link it with that target's compiler; or give --target host"
        )


def build(
    module: ModuleOp, path: Path, target: Target, options: Options, interface: Interface
) -> None:
    """Lower `module` in place, and write what the suffix of `path` asks for."""
    machine = codegen.machine_for(target, cpu := options.cpu)
    artifact = driver.lower(module, target, options, None)
    text, prefix = artifact.ir, options.prefix
    assert text is not None
    is_status = bool(interface.chosen and interface.chosen.returns_status)
    gives_handles = any(function.has_handles for function in artifact.exports.values())
    has_tasks = gives_handles or is_shared(text.declarations)
    if has_tasks and not target.has_threads:
        raise CompileError(
            f"the module has async ops, whose pool needs the threads of Linux or Darwin, "
            f"which {target.triple} lacks\n"
            "note: build for one of those systems, or call the tasks' bodies directly"
        )
    functions = [*C_FUNCTIONS * gives_handles, *[FREE] * is_status]
    config = Config(target, codegen.features_of(cpu), True, has_tasks, is_status or options.checked)
    support = catalog.support_ir([*text.declarations, *functions], config)
    exports = {op.sym_name.data: op for op in module.ops if _is_export(op)}
    imports = {*text.declarations, *support.declarations}
    _check_names(exports, imports, is_status)
    globals = _exported_globals(artifact.globals, prefix, {*exports, *imports}, is_status)
    built = {"target": target.triple, "index_bits": target.index_bits, "globals": globals}
    _add_data(text, replace(interface, summaries=artifact.summaries, **built), is_status)  # type: ignore[arg-type]
    ir, library = f'source_filename = "rt-types"\n{text}', str(support)
    if any(map(is_in_libc, exports)):
        _refuse_shadowing(exports, machine, config, ir, library)
    # Libraries of one prefix that are linked together get one pool, and so can trade handles.
    weak = [
        *functions,
        IS_CHECKED,
        *[pool.prefix + name for name in pool.__annotations__] * gives_handles,
    ]
    renamed = {mangled(GLOBAL, each.name): each.name for each in globals} | {
        name: name for name in weak
    }
    is_ir = path.suffix == ".ll"

    def stated(*modules: str) -> Sequence[str]:
        return codegen.stating_the_machine(modules, target, cpu) if is_ir else modules

    def late(optimized: Any) -> str | None:
        text = elementary.definitions(config, optimized)
        return text and stated(text)[0]

    with codegen.linked(machine, *stated(ir, library)) as linked:
        codegen.optimize(machine, linked, [*exports, *renamed], late=late)
        for value in *linked.functions, *linked.global_variables:
            if value.name in renamed and value.name not in exports:
                value.linkage = "weak_any" if value.name in weak else "external"
                value.name = prefix + renamed[value.name]
        if "bfloat" in ir and target.architecture in compiler_rt.NARROWING_TO_MOVE:
            codegen.link_helpers(machine, linked, str(compiler_rt.conversions_ir(["__truncsfbf2"])))
        if path.suffix in (".ll", ".s"):
            path.write_text(str(linked) if is_ir else machine.emit_assembly(linked), "utf-8")
            return
        image = machine.emit_object(linked)
    path.with_suffix(".o").write_bytes(image)
    if path.suffix == ".so":
        _link(path.with_suffix(".o"), path, has_tasks, bool(globals))


def _add_data(text: ModuleText, interface: Interface, is_status: bool) -> None:
    """The record, which `llvm.used` keeps from the linker's garbage collection, and the like."""
    record, definitions = interface.record(), text.definitions
    content = f"[{len(record)} x i8] {byte_array(record)}"
    definitions[_RECORD] = f"{symbol(_RECORD)} = internal constant {content}"
    definitions["llvm.used"] = _USED
    for name in (mangled(GLOBAL, each.name) for each in interface.globals):
        # LLVM binds what was ever internal directly, but a program may move it into its own data.
        definitions[name] = definitions[name].replace(" = internal ", " = ", 1)
    if INITIALIZER in definitions:
        definitions["llvm.global_ctors"] = _CONSTRUCTOR
    if is_status and interface.checked:
        definitions[IS_CHECKED] = f"{symbol(IS_CHECKED)} = constant i8 1"


def _check_names(
    exports: Mapping[str, Operation], imports: Collection[str], is_strict: bool
) -> None:
    for name, op in sorted(exports.items()):
        if name in imports:
            raise _shadowing(name, op)
        if is_in_libc(name) or host.is_in_libc(name):
            reason = f"the symbol {name} would replace the C library's in a program that links it"
            if is_strict:
                raise refuse(op, reason, _GIVE_PREFIX)
            warnings.warn(f"{place(op)}: {reason}\nnote: {_GIVE_PREFIX}", stacklevel=2)


def _exported_globals(
    globals: Sequence[Global], prefix: str, taken: Collection[str], is_strict: bool
) -> list[Global]:
    exported = []
    for each in globals:
        name = prefix + each.name
        is_taken = name in taken or name.startswith((*RESERVED_PREFIXES, f"{prefix}rt_"))
        if not (is_taken or is_in_libc(name) or host.is_in_libc(name)) and name.isprintable():
            exported.append(each)
            continue
        reason = f"the global @{each.name} cannot be exported, since the symbol {name!r} is taken"
        if is_strict:
            raise CompileError(f"{reason}\nnote: {_GIVE_PREFIX}, or make it private")
        warnings.warn(f"{reason}\nnote: {_GIVE_PREFIX}, or make it private", stacklevel=2)
    return exported


def _is_export(op: Operation) -> TypeGuard[llvm.FuncOp]:
    return (
        isinstance(op, llvm.FuncOp)
        and bool(op.body.blocks)
        and op.linkage.linkage.data == "external"
    )


def _refuse_shadowing(
    exports: Mapping[str, Operation], machine: Any, config: Config, ir: str, library: str
) -> None:
    """An export that is named like a function of libm would be called in place of it.

    Only the finished code tells what it calls, so this builds it once with the exports renamed.
    """
    with codegen.linked(machine, ir, library) as trial:
        for number, name in enumerate(exports):
            trial.get_function(name).name = f"export.{number}"
        renamed = [f"export.{number}" for number in range(len(exports))]
        codegen.optimize(machine, trial, renamed, late=partial(elementary.definitions, config))
        assembly = machine.emit_assembly(trial)
    for name in filter(is_in_libc, exports):
        if re.search(rf'(?m)^[^"\n]*[\s(]{name}(@\w+|\(\w+\))?\s*(#.*)?$', assembly):
            raise _shadowing(name, exports[name])


def _shadowing(name: str, export: Operation) -> CompileError:
    return refuse(
        export, f"the module needs the C library's {name}", f"{_GIVE_PREFIX}, or rename @{name}"
    )


def _link(object_file: Path, library: Path, has_tasks: bool, has_globals: bool) -> None:
    compiler = shlex.split(os.environ.get("CC", "")) or [
        next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")
    ]
    command = [
        *compiler,
        "-shared",
        *host.link_flags(has_tasks, has_globals),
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
