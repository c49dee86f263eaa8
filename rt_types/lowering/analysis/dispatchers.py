"""Finding the functions that only check their arguments and then call closures.

LLVM's O2 would spend a fifth of a small kernel's compilation on one, and gain nothing by it.
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import reverse_postorder
from rt_types.lowering.ir import hints
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.traits import fastmath_flags
from rt_types.native.symbols import RUN_LOOPS


def dispatchers(module: ModuleOp) -> frozenset[str]:
    """The symbols of those that no function names. `module` has been through the last pass."""
    named = {_symbol_in(op) for op in ops_in(module)}
    found = (reading.text(op, "sym_name") for op in module.ops if _only_dispatches(op))
    return frozenset(found) - named


def _symbol_in(op: Operation) -> str | None:
    key = "callee" if op.name == "llvm.call" else "global_name"
    return reading.text(op, key) if key in op.properties else None


def _only_dispatches(function: Operation) -> bool:
    """Fast-math flags rule it out, since O2 changes such values, and `threads=1` would give others."""
    ops = ops_in(function)
    called = {_symbol_in(op) for op in ops if op.name == "llvm.call"}
    if called - {"rt.fail"} != {RUN_LOOPS} or any(map(fastmath_flags, ops)):
        return False
    order = {block: n for n, block in enumerate(reverse_postorder(function.regions[0]))}
    return all(
        hints.COLD in branch.attributes
        for block, n in order.items()
        if (branch := block.last_op) and any(order[to] <= n for to in branch.successors)
    )
