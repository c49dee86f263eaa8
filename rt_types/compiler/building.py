"""Code for other programs: the symbols that a library exports, and the data that it carries."""

import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp, VectorType, f32
from xdsl.ir import Operation

from rt_types.abi.bindings.c_names import is_in_libc
from rt_types.abi.handles import C_FUNCTIONS, FREE, IS_CHECKED
from rt_types.abi.interface import Interface
from rt_types.abi.summaries import Global
from rt_types.abi.targets import Target
from rt_types.compiler import driver, outputs
from rt_types.compiler.artifact import Options
from rt_types.compiler.constants.embedding import Embedding
from rt_types.compiler.constants.storage import Storage
from rt_types.compiler.llvm import codegen, compiler_rt, cpus, elementary
from rt_types.dialects.common.places import place
from rt_types.errors import CompileError
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.symbols import (
    GIVE_PREFIX,
    GLOBAL,
    INITIALIZER,
    RESERVED_PREFIXES,
    mangled,
)
from rt_types.native import catalog
from rt_types.native.dsl import Config
from rt_types.native.ir_text import ModuleText, byte_array, keeping, symbol
from rt_types.native.pool import pool
from rt_types.native.symbols import is_shared
from rt_types.native.system import host

_RECORD, _CONSTRUCTOR = "rt.interface", "rt.constructor"


def build(
    module: ModuleOp,
    path: Path,
    target: Target,
    options: Options,
    interface: Interface,
    storage: Storage,
) -> None:
    """Lower `module` in place, and write what the suffix of `path` asks for."""
    cpu = cpus.cpu_of(target, options.cpu)
    may_flush = options.fastmath or not cpus.has_flushing_neon(target, options.cpu)
    may_flush = may_flush or any(map(_gives_f32_vector, module.walk()))
    artifact = driver.lower(module, target, options, None, interface.text.blobs)
    embedding = Embedding(artifact.constants, storage.of, target, path.suffix in (".ll", ".s"))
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
    features = codegen.features_of(options.cpu)
    config = Config(target, features, True, has_tasks, is_status or options.checked)
    support = catalog.support_ir([*text.declarations, *functions], config)
    exports = {op.sym_name.data: op for op in module.ops if _is_export(op)}
    imports = {*text.declarations, *support.declarations}
    _check_names(exports, imports, is_status)
    globals = _exported_globals(artifact.globals, prefix, {*exports, *imports}, is_status)
    built = {"target": target.triple, "index_bits": target.index_bits, "globals": globals}
    _add_data(text, target, replace(interface, summaries=artifact.summaries, **built), is_status)  # type: ignore[arg-type]
    # Libraries of one prefix that are linked together get one pool, and so can trade handles.
    weak = [*functions, IS_CHECKED]
    weak += [pool.prefix + name for name in pool.__annotations__] * gives_handles
    if target.object_format == "COFF":  # Its weak symbols are only aliases.
        for name in weak:
            for part in text, support:
                part.put_in_comdat(name, prefix + name)
    renamed = {mangled(GLOBAL, each.name): each.name for each in globals}
    renamed |= {name: name for name in weak}
    ir, library = f'source_filename = "rt-types"\n{text}', str(support)
    if any(map(is_in_libc, exports)):
        _refuse_shadowing(exports, codegen.machine_for(target, cpu), config, ir, library)

    @contextmanager
    def optimized(cpu: cpus.Cpu) -> Iterator[tuple[Any, Any]]:
        def stated(*modules: str) -> Sequence[str]:
            return codegen.stating_the_machine(modules, cpu) if path.suffix == ".ll" else modules

        def late(optimized: Any) -> str | None:
            text = elementary.definitions(config, optimized)
            return text and stated(text)[0]

        machine = codegen.machine_for(target, cpu)
        with codegen.linked(machine, *stated(ir, library)) as linked:
            codegen.optimize(machine, linked, [*exports, *renamed], late=late)
            embedding.define(machine, linked, renamed)
            for value in *linked.functions, *linked.global_variables:
                if value.name in renamed and value.name not in exports:
                    value.linkage = "weak_any" if value.name in weak else "external"
                    value.name = prefix + renamed[value.name]
            codegen.link_helpers(machine, linked, *stated(*compiler_rt.helpers_ir(target, ir)))
            yield machine, linked

    if not may_flush:
        # LLVM cannot be told to keep only the f32 arithmetic out of NEON.
        with optimized(cpu) as (machine, trial):
            if cpus.computes_in_neon(machine.emit_assembly(trial)):
                cpu = cpu._replace(features=f"{cpu.features},-neon")
    with optimized(cpu) as (machine, linked):
        outputs.write(
            path, target, machine, linked, embedding, host.link_flags(has_tasks, bool(globals))
        )


def _add_data(text: ModuleText, target: Target, interface: Interface, is_status: bool) -> None:
    """The record, which `llvm.used` keeps from the linker's garbage collection, and the like."""
    record, definitions = interface.record(), text.definitions
    content = f"[{len(record)} x i8] {byte_array(record)}"
    definitions[_RECORD] = f"{symbol(_RECORD)} = internal constant {content}"
    for name in (mangled(GLOBAL, each.name) for each in interface.globals):
        # LLVM binds what was ever internal directly, but a program may move it into its own data.
        definitions[name] = definitions[name].replace(" = internal ", " = ", 1)
    used, initializer = [_RECORD], f"ptr {symbol(INITIALIZER)}"
    if INITIALIZER in definitions and target.object_format == "ELF":
        # llvmlite would put a constructor in `.ctors`, which no program that LLD links ever runs.
        used.append(_CONSTRUCTOR)
        definitions[_CONSTRUCTOR] = (
            f'{symbol(_CONSTRUCTOR)} = internal global {initializer}, section ".init_array.0"'
        )
    elif INITIALIZER in definitions:
        definitions["llvm.global_ctors"] = (
            "@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}] "
            f"[{{i32, ptr, ptr}} {{i32 0, {initializer}, ptr null}}]"
        )
    definitions["llvm.used"] = keeping(used)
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
                raise refuse(op, reason, GIVE_PREFIX)
            warnings.warn(f"{place(op)}: {reason}\nnote: {GIVE_PREFIX}", stacklevel=2)


def can_export(found: Global, prefix: str, taken: Collection[str]) -> bool:
    name = prefix + found.name
    is_taken = name in taken or name.startswith((*RESERVED_PREFIXES, f"{prefix}rt_"))
    is_plain = name.isprintable() and "\\" not in name
    return is_plain and not (is_taken or is_in_libc(name) or host.is_in_libc(name))


def _exported_globals(
    globals: Sequence[Global], prefix: str, taken: Collection[str], is_strict: bool
) -> list[Global]:
    exported = []
    for each in globals:
        name = prefix + each.name
        if can_export(each, prefix, taken):
            exported.append(each)
            continue
        message = (
            f"the global @{each.name} cannot be exported, since the symbol {name!r} is not free\n"
            f"note: {GIVE_PREFIX}, or make it private"
        )
        if is_strict:
            raise CompileError(message)
        warnings.warn(message, stacklevel=2)
    return exported


def _gives_f32_vector(op: Operation) -> bool:
    return any(isinstance(t, VectorType) and t.element_type == f32 for t in op.result_types)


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
        label = config.target.symbol_prefix + name
        if re.search(rf'(?m)^[^"\n]*[\s(]{label}(@\w+|\(\w+\))?\s*(#.*)?$', assembly):
            raise _shadowing(name, exports[name])


def _shadowing(name: str, export: Operation) -> CompileError:
    return refuse(
        export, f"the module needs the C library's {name}", f"{GIVE_PREFIX}, or rename @{name}"
    )
