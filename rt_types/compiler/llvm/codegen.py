"""LLVM, through llvmlite: from the text of IR to optimised machine code."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from rt_types.abi.targets import Target
from rt_types.compiler.llvm.cpus import Cpu, cpu_of, host_cpu, host_cpus, llvm_triple, run_passes
from rt_types.compiler.llvm.cpus import features_of as features_of
from rt_types.errors import ArgumentError, CompileError
from rt_types.locking import hold_during_fork
from rt_types.native.ir_text import MACHINE_ATTRIBUTES

hold_during_fork(llvm.ffi.lib._lock)  # llvmlite holds it during each call of LLVM, Numba's too.


@cache
def initialize() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()


def host_machine(cpu: str = "host", speed: int = 3) -> Any:
    """A target machine for code that runs in this process."""
    initialize()
    if cpu not in ("host", llvm.get_host_cpu_name()) and cpu not in host_cpus():
        known = ", ".join(map(repr, host_cpus()))
        raise ArgumentError(f"cannot run code for cpu={cpu!r} here\nnote: choose one of {known}")
    return _host_machine(cpu, speed)


@cache
def _host_machine(cpu: str, speed: int) -> Any:
    """It builds its tables at its first use. Threads may share it, since llvmlite's lock admits one."""
    name, features, _ = host_cpu() if cpu in ("host", llvm.get_host_cpu_name()) else Cpu(cpu)
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=name, features=features, opt=speed, reloc="pic", codemodel="small"
    )


def stating_the_machine(modules: Sequence[str], cpu: Cpu) -> list[str]:
    """Modules to link that say what the target machine knows, so that `llc` gives the same ABI."""
    name, features, abi = cpu
    stated = f'attributes {MACHINE_ATTRIBUTES} = {{ "target-cpu"="{name}" "target-features"="{features}" }}'
    flag = f'!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !"target-abi", !"{abi}"}}'
    return [*(f"{text}\n{stated}" for text in modules), flag * bool(abi)]


def machine_for(target: Target, cpu: Cpu | str) -> Any:
    """A target machine for code that runs elsewhere."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    cpu = cpu if isinstance(cpu, Cpu) else cpu_of(target, cpu)
    is_static = target.architecture == "wasm32" or target.is_microcontroller
    return llvm.Target.from_triple(llvm_triple(target)).create_target_machine(
        cpu.name,
        cpu.features,
        opt=3,
        reloc="static" if is_static else "pic",
        codemodel="small",
        abiname=cpu.abi,
    )


def _parse(machine: Any, text: str, context: Any) -> Any:
    """The context frees the module. llvmlite would do so twice if an interrupt followed a link."""
    head = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    module = llvm.parse_assembly(head + text, context)
    module._owned = True
    return module


def link_helpers(machine: Any, module: Any, *texts: str) -> None:
    """Add functions that only the code generator will call. As local symbols, they clash with none."""
    for text in texts:
        helpers = _parse(machine, text, module._context)
        names = [function.name for function in helpers.functions if not function.is_declaration]
        module.link_in(helpers)
        for name in names:
            module.get_function(name).linkage = "internal"


@contextmanager
def linked(machine: Any, text: str, *libraries: str) -> Iterator[Any]:
    """An LLVM module of `text`, with what it needs of the libraries."""
    context = llvm.create_context()  # The global one would keep every type and constant for ever.
    try:
        module = _parse(machine, text, context)
        for library in filter(None, libraries):
            module.link_in(_parse(machine, library, context))
        module.verify()
    except RuntimeError as error:
        raise CompileError(f"LLVM refused the lowered module: {error}") from None
    with module:
        yield module


def defined_symbols(module: Any) -> list[str]:
    """Those that other object files can use."""
    hidden = llvm.Linkage.internal, llvm.Linkage.private, llvm.Linkage.appending
    values = *module.functions, *module.global_variables
    return [v.name for v in values if not v.is_declaration and v.linkage not in hidden]


class Glue(NamedTuple):
    """IR that is added once the rest is optimised, and the symbols that it needs of that."""

    text: str
    needs: Collection[str]
    unoptimized: Collection[str]
    """Functions that it inlines, and for which the cleanup after that is enough."""


LateIR = Callable[[Any], str | None]
"""Given an optimised module, it defines functions that were to stay opaque until then."""


def object_file(
    text: str,
    *libraries: str,
    exports: Collection[str],
    cpu: str,
    vectorize: bool = True,
    glue: Glue | None = None,
    late: LateIR | None = None,
) -> bytes:
    """Object code for this process."""
    machine = host_machine(cpu)
    with linked(machine, text, *libraries) as module:
        for name in glue.unoptimized if glue else ():
            for attribute in "noinline", "optnone":
                module.get_function(name).add_function_attribute(attribute)
        optimize(machine, module, {*exports, *(glue.needs if glue else ())}, vectorize, late)
        if glue:
            entries = _parse(machine, glue.text, module._context)
            _inline(machine, module, entries, exports, cleans_up=True)
        image: bytes = machine.emit_object(module)
    return image


def check(cpu: str, text: str, *libraries: str) -> None:
    """Raise what compiling `text` would, at a small part of the cost."""
    with linked(host_machine(cpu), text, *libraries):
        pass


def optimize(
    machine: Any,
    module: Any,
    exports: Collection[str],
    vectorize: bool = True,
    late: LateIR | None = None,
) -> None:
    """Hide all but `exports`, which lets LLVM inline and drop the rest, and run its O2.

    Code that is not to be vectorised runs as fast after O1, and is ready sooner.
    """
    logging.getLogger(__name__).debug("LLVM")
    _hide(module, exports)
    options = llvm.create_pipeline_tuning_options(speed_level=2 if vectorize else 1)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = vectorize
    builder = llvm.create_pass_builder(machine, options)
    run_passes(builder.getModulePassManager(), module, builder)
    if late and (text := late(module)) is not None:
        library = _parse(machine, text, module._context)
        optimize(machine, library, [f.name for f in library.functions], vectorize=False)
        _inline(machine, module, library, exports, cleans_up=False)


def _inline(
    machine: Any, module: Any, library: Any, exports: Collection[str], cleans_up: bool
) -> None:
    """Link a library into an optimised module, and inline what it asks to have inlined.

    The cleanup is a few cheap passes, where O2 would go over all that it inlines again.
    """
    module.link_in(library)
    _hide(module, exports)
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    if cleans_up:
        passes.add_sroa_pass()
        passes.add_sccp_pass()  # It shows whether anything can fail, and so needs the context.
        passes.add_simplify_cfg_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
    run_passes(
        passes, module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
    )


def _hide(module: Any, exports: Collection[str]) -> None:
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = "external" if function.name in exports else "internal"
    for variable in module.global_variables:
        if variable.name in exports:
            variable.linkage = "external"
        elif variable.linkage == llvm.Linkage.linkonce_odr:
            variable.linkage = "internal"
