"""LLVM, through llvmlite: from the text of IR to optimised machine code."""

import platform
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

from rt_types.abi.targets import Target, find_target
from rt_types.errors import ArgumentError, CompileError
from rt_types.locking import hold_during_fork
from rt_types.native.ir_text import MACHINE_ATTRIBUTES

hold_during_fork(llvm.ffi.lib._lock)  # llvmlite holds it during each call of LLVM, Numba's too.

# What each level of x86-64 adds. LLVM aborts on a CPU that it does not know, and code for one that
# is newer than the host would crash, so only these may be asked for.
_X86_LEVELS = {
    "x86-64": (),
    "x86-64-v2": ("cx16", "popcnt", "sse4.1", "sse4.2", "ssse3"),
    "x86-64-v3": ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"),
    "x86-64-v4": ("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
}


# For each architecture, the CPU, features and ABI that its usual C compilers assume.
_BASELINES = {
    "x86_64": ("x86-64", "", ""),
    "aarch64": ("generic", "", ""),
    "riscv32": ("generic-rv32", "+m,+a,+c", "ilp32"),
    "riscv64": ("generic-rv64", "+m,+a,+f,+d,+c", "lp64d"),
    "i686": ("pentium4", "", ""),
    "armv7": ("generic", "+vfp3d16,-neon", ""),
    "wasm32": ("generic", "", ""),
}


_VENDORS = ("alpine", "amazon", "apple", "conda", "pc", "redhat", "suse", "unknown")


@cache
def initialize() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()


def _host_cpus() -> list[str]:
    """The CPUs whose code this machine can run."""
    cpus, features = ["host", "generic"], llvm.get_host_cpu_features()
    for level, added in _X86_LEVELS.items() if platform.machine() in ("x86_64", "AMD64") else ():
        if not all(features.get(feature) for feature in added):
            break
        cpus.append(level)
    return cpus


def _host_features() -> str:
    """Less those that narrow to bf16, since their instruction flushes subnormals to zero."""
    features: str = llvm.get_host_cpu_features().flatten()
    return features + ",-avx512bf16,-avxneconvert" * (find_target().architecture == "x86_64")


def host_machine(cpu: str = "host", speed: int = 3) -> Any:
    """A target machine for code that runs in this process."""
    initialize()
    if cpu not in ("host", llvm.get_host_cpu_name()) and cpu not in _host_cpus():
        known = ", ".join(map(repr, _host_cpus()))
        raise ArgumentError(f"cannot run code for cpu={cpu!r} here\nnote: choose one of {known}")
    return _host_machine(cpu, speed)


@cache
def _host_machine(cpu: str, speed: int) -> Any:
    """It builds its tables at its first use. Threads may share it, since llvmlite's lock admits one."""
    features = ""
    if cpu in ("host", llvm.get_host_cpu_name()):
        cpu, features = llvm.get_host_cpu_name(), _host_features()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=cpu, features=features, opt=speed, reloc="pic", codemodel="small"
    )


def _cpu_of(target: Target, cpu: str) -> tuple[str, str, str]:
    """LLVM's name for the CPU, its features, and the name of the ABI."""
    if target.architecture not in _BASELINES:
        raise ArgumentError(
            f"cannot build for {target.triple}, which is not a CPU\n"
            f"note: the architectures are {', '.join(_BASELINES)}"
        )
    name, features, abi = _BASELINES[target.architecture]
    if target.architecture == "riscv32" and "linux" in target.triple:
        features, abi = f"{features},+f,+d", "ilp32d"
    choices = {"generic": (name, features)}
    if target.architecture == "x86_64":
        choices |= {level: (level, "") for level in _X86_LEVELS}
    if target.architecture == find_target().architecture:
        choices["host"] = llvm.get_host_cpu_name(), _host_features()
    if cpu not in choices:
        raise ArgumentError(
            f"unknown cpu {cpu!r} for {target.triple}\nnote: choose from {', '.join(choices)}"
        )
    return *choices[cpu], abi


def features_of(cpu: str) -> frozenset[str]:
    """Those beyond the architecture's baseline, by LLVM's names."""
    if cpu in ("host", llvm.get_host_cpu_name()):
        return frozenset(name for name, has in llvm.get_host_cpu_features().items() if has)
    levels = list(_X86_LEVELS)[: list(_X86_LEVELS).index(cpu) + 1] if cpu in _X86_LEVELS else []
    return frozenset(name for level in levels for name in _X86_LEVELS[level])


def stating_the_machine(modules: Sequence[str], target: Target, cpu: str) -> list[str]:
    """Modules to link that say what the target machine knows, so that `llc` gives the same ABI."""
    name, features, abi = _cpu_of(target, cpu)
    stated = f'attributes {MACHINE_ATTRIBUTES} = {{ "target-cpu"="{name}" "target-features"="{features}" }}'
    flag = f'!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !"target-abi", !"{abi}"}}'
    return [*(f"{text}\n{stated}" for text in modules), flag * bool(abi)]


def machine_for(target: Target, cpu: str) -> Any:
    """A target machine for code that runs elsewhere."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    name, features, abi = _cpu_of(target, cpu)
    architecture, *rest = target.triple.split("-")
    has_vendor = rest[0] in _VENDORS  # LLVM reads the parts by their position.
    triple = "-".join([architecture, *(["unknown"] * (not has_vendor)), *rest])
    return llvm.Target.from_triple(triple).create_target_machine(
        name,
        features,
        opt=3,
        reloc="static" if architecture == "wasm32" else "pic",
        codemodel="small",
        abiname=abi,
    )


def _parse(machine: Any, text: str, context: Any) -> Any:
    """The context frees the module. llvmlite would do so twice if an interrupt followed a link."""
    head = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    module = llvm.parse_assembly(head + text, context)
    module._owned = True
    return module


def link_helpers(machine: Any, module: Any, text: str) -> None:
    """Add functions that only the code generator will call, for this module's use alone."""
    helpers = _parse(machine, text, module._context)
    for function in helpers.functions:
        if function.linkage in (llvm.Linkage.weak_any, llvm.Linkage.linkonce_odr):
            function.visibility = "hidden"
    module.link_in(helpers)


@contextmanager
def linked(machine: Any, text: str, *libraries: str) -> Iterator[Any]:
    """An LLVM module of `text`, with what it needs of the libraries."""
    context = llvm.create_context()  # The global one would keep every type and constant for ever.
    try:
        module = _parse(machine, text, context)
        for library in libraries:
            module.link_in(_parse(machine, library, context))
        module.verify()
    except RuntimeError as error:
        raise CompileError(f"LLVM refused the lowered module: {error}") from None
    with module:
        yield module


class Glue(NamedTuple):
    """IR that is added once the rest is optimised, and the symbols that it needs of that."""

    text: str
    needs: Collection[str]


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
        optimize(machine, module, {*exports, *(glue.needs if glue else ())}, vectorize, late)
        if glue:
            # The first cleanup shows whether anything can fail, and so needs the context.
            _inline(machine, module, _parse(machine, glue.text, module._context), exports, 2)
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
    _hide(module, exports)
    options = llvm.create_pipeline_tuning_options(speed_level=2 if vectorize else 1)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = vectorize
    builder = llvm.create_pass_builder(machine, options)
    _run(builder.getModulePassManager(), module, builder)
    if late and (text := late(module)) is not None:
        library = _parse(machine, text, module._context)
        optimize(machine, library, [f.name for f in library.functions], vectorize=False)
        _inline(machine, module, library, exports, cleanups=0)


def _inline(
    machine: Any, module: Any, library: Any, exports: Collection[str], cleanups: int
) -> None:
    """Link a library into an optimised module, and inline what it asks to have inlined.

    Each cleanup is a few cheap passes, where O2 would go over all that it inlines again.
    """
    module.link_in(library)
    _hide(module, exports)
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    for _ in range(cleanups):
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
    _run(passes, module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))


def _hide(module: Any, exports: Collection[str]) -> None:
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = "external" if function.name in exports else "internal"
    for variable in module.global_variables:
        if variable.name in exports:
            variable.linkage = "external"
        elif variable.linkage == llvm.Linkage.linkonce_odr:
            variable.linkage = "internal"


def _run(passes: Any, module: Any, builder: Any) -> None:
    """llvmlite leaks 1.5 KB for each pass builder, which is nearly all that a compilation keeps."""
    passes.run(module, builder)
    NewPassManager._dispose(passes)  # llvmlite never does, and each run would leak 60 KB.
    passes.detach()
