"""`rt-optimize-loops`: picks the order, the microkernel and the threads of each loop nest.

It treats all nests alike, whether they come from `linalg`, from fusion or from the source. A nest
is reordered to follow its memrefs' layouts, as long as that cannot change a value. What cannot be
proved is checked before the loops, and if the check fails the original nest runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation

from rt_types.abi.values import storage_of
from rt_types.lowering import support
from rt_types.lowering.analysis.effects import constant_globals, is_base_buffer
from rt_types.lowering.ir import hints
from rt_types.lowering.ir.conditionals import checked_if, either
from rt_types.lowering.ir.editing import definitions, erase, erase_unreachable_blocks, ops_in
from rt_types.lowering.ir.target_pass import TargetPass, blaming
from rt_types.lowering.loops.alias_checks import AliasChecks
from rt_types.lowering.loops.builder import LoopBuilder
from rt_types.lowering.loops.codegen import NestEmitter
from rt_types.lowering.loops.contraction import Contraction, find_contraction
from rt_types.lowering.loops.contraction_call import ContractionCall
from rt_types.lowering.loops.interchange import Version, versions
from rt_types.lowering.loops.loop_splitting import split_loops
from rt_types.lowering.loops.nest import ACCESSES, Nest, index_of, read_nest
from rt_types.lowering.loops.parallel_loops import Callees, split_parallel_loop
from rt_types.lowering.loops.row_fusion import fuse_rows
from rt_types.lowering.loops.threads import NestSplit
from rt_types.lowering.loops.tiling import IterationSpace
from rt_types.types.layouts import placement_of

_MIN_STATIC_ITERATIONS = 256
"""A smaller nest is not worth the time that a second version takes to compile."""


@dataclass(frozen=True)
class OptimizeLoops(TargetPass):
    name = "rt-optimize-loops"

    checked: bool = False
    """Whether the accesses that this pass rewrites are checked against their bounds."""
    threads: int | None = None
    """The most that a loop may use, or 0 for no limit. A number above 1 trusts parallel loops."""
    has_fma: bool = False
    """Whether the CPU has fused multiply-adds, for the contractions whose flags allow them."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        options = self.machine_for(op), self.checked, constant_globals(op), self.threads
        looping = [f for f in definitions(op) if any(x.name == "scf.for" for x in ops_in(f))]
        callees = Callees(op) if looping and self.threads not in (None, 1) else None
        for function in looping:
            erase_unreachable_blocks(function)
            _optimize(LoopBuilder(function, *options, self.has_fma), function, callees)
        if looping:
            support.declare_called(op)


def _optimize(b: LoopBuilder, function: Operation, callees: Callees | None) -> None:
    ops, finished, erased = ops_in(function), set[Operation](), set[Operation]()
    serial = set[Operation]()  # The ops inside loops that have the threads already.

    def visit(block: Block) -> None:
        for loop in fuse_rows(b, block, may_use_threads=block.parent_op() not in serial):
            serial.update(ops_in(loop))

    for root in ops:
        if root in finished or root in erased:
            continue
        nest = read_nest(root) if root.name == "scf.for" else None
        found = find_contraction(nest) if nest else None
        if nest and (found or not nest.is_carried) and _can_check_bounds_ahead(b, nest):
            finished.update(nest.loops)
            if _is_worthwhile(nest):
                erased.update(_rewrite(b, nest, found, root not in serial))
            continue
        is_candidate = root.name == "scf.for" and root not in serial
        if is_candidate and callees and split_parallel_loop(b, root, callees):
            serial.update(ops_in(root))
        for block in [block for region in root.regions for block in region.blocks]:
            visit(block)
    accesses = (op for op in ops if op.name in ACCESSES and op not in erased)
    split_loops(b, [op for op in accesses if placement_of(index_of(op)[0].type)])


def _can_check_bounds_ahead(b: LoopBuilder, nest: Nest) -> bool:
    """Whether the loops' bounds tell if each access is in bounds. A base buffer has no sizes."""
    return not b.checked or all(a.is_linear and not is_base_buffer(a.memref) for a in nest.accesses)


def _is_worthwhile(nest: Nest) -> bool:
    is_tiled = any(placement_of(access.type) for access in nest.accesses)
    return prod(nest.estimated_counts) >= (1 if is_tiled else _MIN_STATIC_ITERATIONS)


def _rewrite(
    b: LoopBuilder, nest: Nest, contraction: Contraction | None, may_use_threads: bool
) -> Sequence[Operation]:
    """Emit the checks and the versions of `nest`. Gives the ops that were erased."""
    root, original = nest.loops[0], ops_in(nest.loops[0])
    for access in nest.accesses:
        with blaming(access.ops[0]):
            storage_of(access.type, b.target)
            b.element(access.memref)
    b.move_after(root)  # The nest itself will move into a branch, or be erased.
    space = IterationSpace(b, nest)
    checks, split = AliasChecks(space), NestSplit(space, may_use_threads and not contraction)

    def emit(part: IterationSpace, remaining: Sequence[Version]) -> None:
        first = NestEmitter(part, checks.may_coincide, remaining[0]).emit
        either(b, remaining[0].condition, first, lambda: emit(part, remaining[1:]))

    def as_loops() -> None:
        with split.parts() as part:
            emit(part, versions(part))

    def keep_original() -> None:
        b.take(root)
        for loop in nest.loops:
            loop.attributes[hints.KEEP_SCALAR] = UnitAttr()
            if checks.usually_pass() and not nest.is_carried:
                loop.attributes[hints.COLD] = UnitAttr()

    is_safe, optimized = checked_if(b, split.repays_closure(), checks.emit), as_loops
    if contraction:
        call = ContractionCall(space, contraction)
        if nest.is_carried:
            is_safe, optimized = b.all(is_safe, call.is_large()), call.emit
        else:
            optimized = partial(either, b, call.is_large(), call.emit, as_loops)
    if is_safe is not False:
        either(b, is_safe, optimized, keep_original)
    if is_safe is not True:
        return ()
    erase(root)
    return original
