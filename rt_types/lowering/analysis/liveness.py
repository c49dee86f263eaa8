"""Liveness of values at the entries of blocks."""

from collections import defaultdict
from collections.abc import Iterable

from xdsl.ir import Block, Operation, SSAValue


def defining_block(value: SSAValue) -> Block:
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    assert block is not None
    return block


def _ancestor_block(value: SSAValue, user: Operation) -> Block | None:
    """The ancestor of `user` among the blocks of the region that defines `value`."""
    block, region = user.parent, defining_block(value).parent
    while block is not None and block.parent is not region:
        block = block.parent_block()
    return block


def live_at_entry(values: Iterable[SSAValue]) -> dict[Block, dict[SSAValue, None]]:
    """The live-in set of each block, restricted to `values` and in their order."""
    live: dict[Block, dict[SSAValue, None]] = defaultdict(dict)
    for value in values:
        home = defining_block(value)
        pending = [_ancestor_block(value, use.operation) for use in value.uses]
        while pending:
            block = pending.pop()
            if block is not None and block is not home and value not in live[block]:
                live[block][value] = None
                pending += block.predecessors()
    return live
