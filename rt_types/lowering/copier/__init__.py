"""The copier: native code that plans and does any relayout, at any sizes, without compiling.

    sharing    cuts a large job into parts for threads
    boxes      cuts a job into boxes in which both sides have plain strides, and merges their axes
    blocks     cuts a box into blocks that fit the cache, and walks them
    permuting  brings one block into the target's order, in vector registers
    runs       writes that out: packed, or in whole cache lines that pass the cache by

Kernels and built libraries need it without Python, so these and `tables` are written in a part of Python
that `translation` turns into LLVM IR. They call `machine` for whatever is not integer arithmetic.
"""

from collections.abc import Collection
from functools import cache

from rt_types.abi.targets import Target
from rt_types.lowering.copier.instructions import Cpu, instructions_ir
from rt_types.lowering.copier.translation import PREFIX, translate

ENTRIES = ("rt.copier.share_job", "rt.copier.copy_strided")
CALLERS = ("rt.copy", "rt.copy_job")
"""The support functions that need it."""


def with_copier(support: str, target: Target, features: Collection[str]) -> str:
    """The text of the support code, with the copier in place of its declarations."""
    lines = (line for line in support.splitlines() if not line.startswith(f"declare i64 @{PREFIX}"))
    return "\n".join([*lines, _copier_ir(target, Cpu.of(target, features))])


@cache
def _copier_ir(target: Target, cpu: Cpu) -> str:
    from rt_types.lowering.copier import blocks, boxes, permuting, records, runs, sharing, tables

    text = translate(
        [sharing, boxes, blocks, permuting, runs, tables],
        [records.Job, records.Digit, records.Box, sharing.Shares],
    )
    return instructions_ir(text, target, cpu)
