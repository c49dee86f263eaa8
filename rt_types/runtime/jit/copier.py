"""The native copier in this process, which every kernel and every relayout shares."""

from collections.abc import Collection
from functools import cache

from rt_types.abi.targets import find_target
from rt_types.compiler.llvm import codegen
from rt_types.lowering.copier import ENTRIES, PLAN_ENTRY, with_copier
from rt_types.lowering.support import support_ir
from rt_types.runtime.jit import code


@cache
def addresses(cpu: str = "host", index_bits: int = 64) -> dict[str, int]:
    """`index_bits` is the width of the sizes and strides that `copy_strided` reads."""
    return _load(ENTRIES, {}, cpu, index_bits)


@cache
def plan_addresses(cpu: str = "host", index_bits: int = 64) -> dict[str, int]:
    return _load([PLAN_ENTRY], addresses(cpu, index_bits), cpu, index_bits)


def _load(
    entries: Collection[str], imports: dict[str, int], cpu: str, index_bits: int
) -> dict[str, int]:
    target = find_target(index_bits=index_bits)
    text = with_copier(support_ir(target), target, codegen.features_of(cpu), entries)
    return code.immortal(
        code.load(text, exports=entries, imports=imports, cpu=cpu, vectorize=False)
    ).addresses
