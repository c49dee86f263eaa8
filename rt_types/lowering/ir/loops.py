"""Nests of `scf.for`, to which the parallel loops of every dialect are lowered."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from rt_types.dialects.syntax.nesting import MAX_REGION_NESTING
from rt_types.lowering.ir.builder import INDEX, Builder, Extent, refuse
from rt_types.lowering.ir.symbols import PARALLEL

Range: TypeAlias = Sequence[Extent | SSAValue]
"""A lower bound, an upper bound and a step."""

Combine: TypeAlias = Callable[[Operation, Sequence[SSAValue]], Sequence[SSAValue]]
"""Maps the terminator of a body and the loop-carried values to those of the next iteration."""


def inline(b: Builder, block: Block, arguments: Sequence[SSAValue]) -> Operation:
    """Move the ops of `block` to the cursor. Gives its terminator, which stays behind."""
    for argument, value in zip(block.args, arguments, strict=True):
        argument.replace_all_uses_with(value)
    *ops, terminator = block.ops
    for op in ops:
        b.insert(block.detach_op(op))
    return terminator


def inline_copy(b: Builder, block: Block, arguments: Sequence[SSAValue | None]) -> list[SSAValue]:
    """Copy the ops of `block` to the cursor, and give what it yields. None is an unused value."""
    pairs = zip(block.args, arguments, strict=True)
    copies: dict[SSAValue, SSAValue] = {old: new for old, new in pairs if new is not None}
    *ops, last = block.ops
    for op in ops:
        b.insert(op.clone(copies, clone_name_hints=False))
    return [copies.get(value, value) for value in last.operands]


def _depth(op: Operation) -> int:
    """How many regions lie between `op` and its module."""
    parent = op.parent_op()
    return 0 if parent is None or parent.name == "builtin.module" else 1 + _depth(parent)


def _height(op: Operation) -> int:
    """How deep the regions of `op` nest."""
    ops = (inner for region in op.regions for block in region.blocks for inner in block.ops)
    return 1 + max((_height(inner) for inner in ops if inner.regions), default=0)


def run_in_order(
    b: Builder,
    op: Operation,
    ranges: Sequence[Range],
    initial: Sequence[SSAValue] = (),
    combine: Combine = lambda terminator, carried: carried,
) -> Sequence[SSAValue]:
    """Run the body of `op` at each point of `ranges`, the last of which varies fastest."""
    if (depth := _depth(op) + len(ranges) + _height(op) - 1) > MAX_REGION_NESTING:
        reason = f"its loops would nest {depth} deep, and the limit is {MAX_REGION_NESTING}"
        raise refuse(op, reason, "merge some of them")
    bounds = [[b.index(bound) for bound in range] for range in ranges]
    types = [value.type for value in initial]

    def nest(indices: Sequence[SSAValue], carried: Sequence[SSAValue]) -> Sequence[SSAValue]:
        if len(indices) == len(bounds):
            block = op.regions[0].block  # That of `scf.forall` also takes what is carried.
            return combine(inline(b, block, [*indices, *carried][: len(block.args)]), carried)
        body = Block(arg_types=[INDEX, *types])
        loop = b.op("scf.for", [*bounds[len(indices)], *carried], types, regions=[Region(body)])
        loop.attributes[PARALLEL] = UnitAttr()
        with b.at(body):
            b.op("scf.yield", nest([*indices, body.args[0]], body.args[1:]))
        return loop.results

    return nest((), initial)
