"""The support code that a process loads once: the pool, the copier, and the like."""

import ctypes
from collections.abc import Mapping

from rt_types.abi.targets import Target, find_target
from rt_types.compiler import cache
from rt_types.compiler.artifact import Artifact, ObjectCode
from rt_types.errors import CompileError
from rt_types.locking import after_fork, once
from rt_types.native import symbols
from rt_types.native.system import host
from rt_types.runtime.jit import code

SPLIT_LOOPS = ctypes.c_void_p()
"""The pool's function of that name, once it is loaded. Until then all loops run on one thread."""


def load(
    module: str,
    imports: Mapping[str, int],
    target: Target | None = None,
    cpu: str = "generic",
    is_shared: bool = False,
) -> dict[str, int]:
    """The addresses of the `EXPORTS` of a module of `native/`, or of one function, for ever.

    Call this from a function under `once`. What `imports` has is not compiled again.
    """
    options = module, target or find_target(), cpu, is_shared, sorted(imports)

    def make() -> ObjectCode:
        from rt_types.compiler.llvm.support import compile_module

        return compile_module(*options)

    found = cache.fetch(cache.key_of(*options), make)
    return code.immortal(code.link(found.images, found.symbols, imports))


def imports_for(artifact: Artifact) -> dict[str, int]:
    called, machine = artifact.support, (artifact.options.cpu, artifact.target.index_bits)
    if symbols.RUN_LOOPS in called and any(p.uses_callbacks for p in artifact.plans.values()):
        start_threads()  # Any other entry point does so at its first long call.
    return {
        "py.split_loops": ctypes.addressof(SPLIT_LOOPS),
        **{name: contraction(name, artifact.options.cpu) for name in called & symbols.CONTRACTIONS},
        **(pool() if called & symbols.TASKS else {}),
        **(copier(*machine) if called & symbols.COPIES else {}),
        **(plan_copier(*machine) if symbols.COPY_PLAN in called else {}),
    }


@once
def pool() -> dict[str, int]:
    """The process's one pool, with the functions of tasks and `parallel_for`."""
    if not (here := find_target()).has_threads:
        raise CompileError(
            f"async ops need the threads of Linux or Darwin, which {here.triple} lacks\n"
            "note: call the tasks' bodies directly"
        )
    found = load("tasks", {}, is_shared=True)
    after_fork(ctypes.PYFUNCTYPE(None)(found["rt.forget_workers"]))
    return found


def start_threads() -> None:
    """Let kernels split their loops among the pool's threads."""
    if find_target().has_threads:
        SPLIT_LOOPS.value = pool()["rt.split_loops"]


@once
def contraction(name: str, cpu: str) -> int:
    return load(name, {}, cpu=cpu)[name]


@once
def copier(cpu: str, index_bits: int) -> dict[str, int]:
    """What most copies need. `index_bits` is the width of a descriptor's sizes and strides."""
    target = find_target(index_bits=index_bits)
    threads = pool() if target.has_threads else {}
    return threads | load("copy.strided", threads, target, cpu)


@once
def plan_copier(cpu: str, index_bits: int) -> dict[str, int]:
    return load("copy.plans", copier(cpu, index_bits), find_target(index_bits=index_bits), cpu)


@once
def upstream_helpers(target: Target) -> dict[str, int]:
    """What a library that upstream MLIR has built expects of the process that loads it."""
    found = load("copy.upstream", copier("host", target.index_bits), target)
    for theirs, ours in ("alloc", "malloc"), ("aligned_alloc", "aligned_alloc"), ("free", "free"):
        found[f"_mlir_memref_to_llvm_{theirs}"] = host.address_in(host.process(), ours) or 0
    return found | code.helpers()
