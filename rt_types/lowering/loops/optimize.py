"""`rt-optimize-loops`: tiling, interchange, alias checks and loop splitting, on memrefs.

It treats all nests alike, whether they come from `linalg`, from fusion or from the source. A nest
is reordered to follow its memrefs' layouts, as long as that cannot change a value. What cannot be
proved is checked before the loops, and if the check fails the original nest runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation

from rt_types.abi.values import storage_of
from rt_types.lowering.analysis.effects import constant_globals, is_base_buffer
from rt_types.lowering.ir import hints
from rt_types.lowering.ir.conditionals import either
from rt_types.lowering.ir.editing import definitions, erase, erase_unreachable_blocks, ops_in
from rt_types.lowering.ir.target_pass import TargetPass, blaming
from rt_types.lowering.loops.alias_checks import AliasChecks
from rt_types.lowering.loops.builder import LoopBuilder
from rt_types.lowering.loops.codegen import NestEmitter
from rt_types.lowering.loops.interchange import Version, versions
from rt_types.lowering.loops.loop_splitting import split_loops
from rt_types.lowering.loops.nest import ACCESSES, Nest, constant_of, index_of, read_nest
from rt_types.lowering.loops.tiling import IterationSpace
from rt_types.types.layouts import placement_of

_MIN_STATIC_ITERATIONS = 256
"""A smaller nest is not worth the time that a second version takes to compile."""


@dataclass(frozen=True)
class OptimizeLoops(TargetPass):
    name = "rt-optimize-loops"

    checked: bool = False
    """Whether the accesses that this pass rewrites are checked against their bounds."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, constants = self.machine_for(op), constant_globals(op)
        for function in definitions(op):
            if any(inner.name == "scf.for" for inner in ops_in(function)):
                erase_unreachable_blocks(function)
                _optimize(LoopBuilder(function, target, self.checked, constants), function)


def _optimize(b: LoopBuilder, function: Operation) -> None:
    ops, finished, erased = ops_in(function), set[Operation](), set[Operation]()
    for root in ops:
        if root.name != "scf.for" or root in finished or (nest := read_nest(root)) is None:
            continue
        if b.checked and not _can_check_bounds_ahead(nest):
            continue
        finished.update(nest.loops)
        if _is_worthwhile(nest):
            erased.update(_rewrite(b, nest))
    accesses = (op for op in ops if op.name in ACCESSES and op not in erased)
    split_loops(b, [op for op in accesses if placement_of(index_of(op)[0].type)])


def _can_check_bounds_ahead(nest: Nest) -> bool:
    """Whether the loops' bounds tell if each access is in bounds. A base buffer has no sizes."""
    return all(access.is_linear and not is_base_buffer(access.memref) for access in nest.accesses)


def _is_worthwhile(nest: Nest) -> bool:
    iterations = 1
    for loop in nest.loops:
        low, high = map(constant_of, loop.operands[:2])
        iterations *= _MIN_STATIC_ITERATIONS if low is None or high is None else max(high - low, 0)
    is_tiled = any(placement_of(access.type) for access in nest.accesses)
    return iterations >= (1 if is_tiled else _MIN_STATIC_ITERATIONS)


def _rewrite(b: LoopBuilder, nest: Nest) -> Sequence[Operation]:
    """Emit the checks and the versions of `nest`. Gives the ops that were erased."""
    root = nest.loops[0]
    for access in nest.accesses:
        with blaming(access.ops[0]):
            storage_of(access.type, b.target)
            b.element(access.memref)
    b.move_before(root)
    b.move_to(b.block, root.next_op)  # The nest itself will move into a branch, or be erased.
    space = IterationSpace(b, nest)
    checks = AliasChecks(space)

    def emit(remaining: Sequence[Version]) -> None:
        first = NestEmitter(space, checks.may_coincide, remaining[0]).emit
        either(b, remaining[0].condition, first, lambda: emit(remaining[1:]))

    def keep_original() -> None:
        root.detach()
        b.insert(root)
        for loop in nest.loops:
            loop.attributes[hints.KEEP_SCALAR] = UnitAttr()

    is_safe = checks.emit()
    if is_safe is True:
        emit(versions(space))
        original = ops_in(root)
        erase(root)
        return original
    if is_safe is not False:
        either(b, is_safe, lambda: emit(versions(space)), keep_original)
    return ()
