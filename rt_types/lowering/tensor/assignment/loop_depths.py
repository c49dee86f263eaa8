"""The loop depth of each block, which decides where a copy is best inserted."""

from collections import Counter
from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from rt_types.dialects.common.flow import reverse_postorder
from rt_types.lowering.analysis.calls import call_graph, referenced
from rt_types.lowering.analysis.liveness import defining_block
from rt_types.lowering.ir.traits import RUN_ONCE


class LoopDepths:
    """A function starts at the depth of its deepest call site, plus one if it is recursive."""

    def __init__(self, module: ModuleOp) -> None:
        self._depths: dict[Block, int] = {}
        self._repeated: set[Block] = set()
        self._called: dict[str, int] = {}
        graph = call_graph(module)
        for name, function in reversed(graph.functions.items()):
            self._enter(function.regions[0], self._called.get(name, 0) + (name in graph.reentrant))

    def _enter(self, region: Region, depth: int, repeats: bool = False) -> None:
        cycles = _cycles(region)
        for block in region.blocks:
            self._depths[block] = here = depth + repeats + cycles[block]
            if here > depth:
                self._repeated.add(block)
            for op in block.ops:
                if (callee := referenced(op)) is not None:
                    self._called[callee] = max(here, self._called.get(callee, 0))
                for inner in op.regions:
                    self._enter(inner, here, op.name not in ("affine.if", *RUN_ONCE))

    def depth(self, block: Block | None) -> int:
        return self._depths.get(block, 0) if block else 0

    def site(self, value: SSAValue, users: Iterable[Operation]) -> InsertPoint:
        """Where to copy `value`: in the innermost branch that contains all the users, outside
        further loops.

        Failing that, the copy directly follows the definition, where it blocks no in-place update.
        """
        owner, home = value.owner, defining_block(value)
        site = InsertPoint.at_start(home) if isinstance(owner, Block) else _after(owner)
        paths = (_enclosing_blocks(home.parent, user) for user in users)
        for block, *others in zip(*paths, strict=False):
            if any(other is not block for other in others):
                break
            if block is not home:
                if block in self._repeated:
                    break
                site = InsertPoint.at_start(block)
        return site


def _after(op: Operation) -> InsertPoint:
    """The results of a call may be read only after the check that it has succeeded."""
    is_call = op.name in ("func.call", "rt.call", "rt.custom_call")
    while is_call and (following := op.next_op) and following.next_op and not following.regions:
        types = (*following.operand_types, *following.result_types)
        if any(isinstance(type, TensorType) for type in types):
            break
        op = following
    return InsertPoint.after(op)


def _enclosing_blocks(region: Region | None, op: Operation) -> list[Block]:
    """The blocks around `op`, from the one in `region` inward."""
    blocks, block = [], op.parent
    while block is not None:
        blocks.append(block)
        block = None if block.parent is region else block.parent_block()
    return blocks[::-1]


def _cycles(region: Region) -> Counter[Block]:
    """How many natural loops of the control-flow graph contain each block."""
    counts: Counter[Block] = Counter()
    position = {block: i for i, block in enumerate(reverse_postorder(region))}
    for header, start in position.items():
        pending = [block for block in header.predecessors() if position.get(block, -1) >= start]
        body = {header} if pending else set()
        while pending:
            if (block := pending.pop()) not in body and position.get(block, -1) > start:
                body.add(block)
                pending += block.predecessors()
        counts.update(body)
    return counts
