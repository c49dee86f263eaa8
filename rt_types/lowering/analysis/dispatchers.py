"""Finding the dispatchers: public functions that leave all their hot loops to closures.

What remains of one is straight code and cold loops. LLVM's O2 would spend a tenth of a small kernel's
compilation on that, and gain nothing.
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import reverse_postorder
from rt_types.lowering.analysis.calls import address_or_callee
from rt_types.lowering.ir import hints
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.traits import fastmath_flags
from rt_types.native.symbols import RUN_LOOPS


def dispatchers(module: ModuleOp) -> frozenset[str]:
    """Their symbols, in a module that has been through the last pass. No other function calls one."""
    named = set(map(address_or_callee, ops_in(module)))
    found = (reading.text(op, "sym_name") for op in module.ops if _only_dispatches(op))
    return frozenset(found) - named


def _only_dispatches(function: Operation) -> bool:
    ops = ops_in(function)
    called = {address_or_callee(op) for op in ops if op.name == "llvm.call"}
    # O2 changes values under fast-math flags, and `threads=1`, which gets O2, must give the same.
    if called - {"rt.fail"} != {RUN_LOOPS} or any(map(fastmath_flags, ops)):
        return False
    order = {block: n for n, block in enumerate(reverse_postorder(function.regions[0]))}
    return all(
        hints.COLD in branch.attributes
        for block, n in order.items()
        if (branch := block.last_op) and any(order[to] <= n for to in branch.successors)
    )
