"""The copier: native code that plans and does any relayout, at any sizes, without compiling.

    slabs        follows a plan, where no one job will do: straight, or through a slab in the cache
    cutting      cuts each leg of a plan into jobs
    sharing      cuts a large job into parts for threads
    boxes        cuts a job into boxes in which both sides have plain strides, and merges their axes
    splicing     streams a large box of long chunks as it is
    blocks       walks any other in blocks that fit the cache, whose shape `extents` chooses
    fetching     asks for the next block meanwhile
    permuting    brings a block into the target's order, in registers, and mostly by `transposing`
    streaming    writes it out in whole cache lines, which pass the cache by; `ends` has the rest
    runs         copies, packs and unpacks elements that lie next to each other, with `octets`

Kernels and built libraries need it without Python, so these and `tables` are written in a part of Python
that `translation` turns into LLVM IR. They call `machine` for whatever is not integer arithmetic.
"""

from collections.abc import Collection
from functools import cache
from importlib import import_module

from rt_types.abi.targets import Target

JOB_ENTRY, PLAN_ENTRY = "rt.copier.share_job", "rt.copier.copy_plan"
ENTRIES = (JOB_ENTRY, "rt.copier.copy_strided")
"""Those that most copies need. Plans are compiled apart from them, and only if one is used."""
PLAN_CALLER = "rt.copy_plan"
CALLERS = ("rt.copy", "rt.copy_job", PLAN_CALLER)
"""The support functions that need it."""
_JOB_MODULES = """sharing boxes splicing blocks extents fetching permuting transposing streaming ends
    runs octets tables"""


def with_copier(
    support: str, target: Target, features: Collection[str], entries: Collection[str] = ENTRIES
) -> str:
    """The text of the support code, with the code of some entries in place of their declarations."""
    from rt_types.lowering.copier.instructions import Cpu, instructions_ir
    from rt_types.native.ir_text import ModuleText

    text, declared = ModuleText(), tuple(f"declare i64 @{name}(" for name in entries)
    text.definitions = _jobs_ir() | (_plans_ir() if PLAN_ENTRY in entries else {})
    for name in {*ENTRIES} - {*entries}:
        del text.definitions[name]
    lines = (line for line in support.splitlines() if not line.startswith(declared))
    return "\n".join([*lines, instructions_ir(text, target, Cpu.of(target, features))])


@cache
def _jobs_ir() -> dict[str, str]:
    from rt_types.lowering.copier import records, sharing
    from rt_types.lowering.copier.translation import translate

    modules = [import_module(f"{__name__}.{name}") for name in _JOB_MODULES.split()]
    return translate(modules, [records.Job, records.Digit, records.Box, sharing.Shares]).definitions


@cache
def _plans_ir() -> dict[str, str]:
    from rt_types.lowering.copier import cutting, records, slabs
    from rt_types.lowering.copier.translation import translate

    classes = [records.Job, records.Digit, cutting.Leg, cutting.Cutter, slabs.Plan, slabs.Walk]
    return translate([slabs, cutting], classes).definitions
