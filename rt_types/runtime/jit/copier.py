"""The native copier in this process, which every kernel and every relayout shares."""

from rt_types.abi.targets import find_target
from rt_types.compiler.artifact import Artifact
from rt_types.compiler.llvm import codegen
from rt_types.locking import once
from rt_types.lowering.copier import CALLERS, ENTRIES, PLAN_CALLER, PLAN_ENTRY, with_copier
from rt_types.runtime.jit import code


def imports_for(artifact: Artifact) -> dict[str, int]:
    machine = artifact.options.cpu, artifact.target.index_bits
    found = addresses(*machine) if artifact.support.intersection(CALLERS) else {}
    return found | (plan_addresses(*machine) if PLAN_CALLER in artifact.support else {})


def addresses(cpu: str = "host", index_bits: int = 64) -> dict[str, int]:
    """`index_bits` is the width of the sizes and strides that `copy_strided` reads."""
    return _load(ENTRIES, cpu, index_bits)


def plan_addresses(cpu: str = "host", index_bits: int = 64) -> dict[str, int]:
    return _load((PLAN_ENTRY,), cpu, index_bits)


@once
def _load(entries: tuple[str, ...], cpu: str, index_bits: int) -> dict[str, int]:
    target = find_target(index_bits=index_bits)

    def make_ir() -> list[str]:
        from rt_types.lowering.support import support_ir

        return [with_copier(support_ir(target), target, codegen.features_of(cpu), entries)]

    imports = {} if entries == ENTRIES else addresses(cpu, index_bits)
    return code.load_support(target, make_ir, entries, imports, cpu)
