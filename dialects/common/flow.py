"""Control flow: the values that its edges forward, block orders, and dominance."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from xdsl.ir import Block, Operation, Region, SSAValue

from rt_types.dialects.common import reading

Forwarding: TypeAlias = tuple[Sequence[SSAValue], Sequence[SSAValue]]
"""The operands that an edge forwards, and the block arguments or results that receive them."""

_YIELDS_RESULTS = "affine.if scf.if scf.index_switch scf.execute_region memref.alloca_scope".split()
"""The ops that run one of their regions once, and return what it yields."""


def branch_operands(op: Operation) -> list[Sequence[SSAValue]]:
    """What a `cf` branch passes to each of its successors."""
    if op.name == "cf.br":
        return [op.operands]
    _, first, rest = reading.segments(op)
    if op.name == "cf.cond_br":
        return [first, rest]
    return [first, *reading.split(rest, reading.integers(op, "case_operand_segments"))]


def forwarded_operands(op: Operation) -> list[Forwarding] | None:
    """Each edge on which `op` forwards its operands, or None if it is not known control flow."""
    parent, given = op.parent_op(), op.operands
    match op.name, parent and parent.name:
        case (("cf.br" | "cf.cond_br" | "cf.switch"), _):
            pairs = zip(branch_operands(op), op.successors, strict=True)
            return [(operands, successor.args) for operands, successor in pairs]
        case "scf.for", _:
            return [([given[0], *given[3:]], _arguments(op, 0)), (given[3:], op.results)]
        case "affine.for", _:
            initial = reading.segments(op)[2]
            return [(initial, _arguments(op, 0)[1:]), (initial, op.results)]
        case "scf.while", _:
            return [(given, _arguments(op, 0))]
        case name, _ if name in _YIELDS_RESULTS:
            return [((), _arguments(op, i)) for i, region in enumerate(op.regions) if region.blocks]
        case "scf.condition", "scf.while" if parent:
            return [(given[1:], _arguments(parent, 1)), (given[1:], parent.results)]
        case "scf.yield", "scf.while" if parent:
            return [(given, _arguments(parent, 0))]
        case ("scf.yield", "scf.for") | ("affine.yield", "affine.for") if parent:
            return [(given, parent.results), (given, _arguments(parent, 0)[1:])]
        case ("affine.yield", "affine.if" | "affine.parallel") if parent:
            return [(given, parent.results)]
        case (("scf.yield" | "memref.alloca_scope.return"), name) if parent:
            return [(given, parent.results)] if name in _YIELDS_RESULTS else None
    return None


def _arguments(op: Operation, region: int) -> Sequence[SSAValue]:
    return op.regions[region].blocks[0].args


def _successors(block: Block) -> Sequence[Block]:
    return block.last_op.successors if block.last_op else ()


def reverse_postorder(region: Region) -> list[Block]:
    """The blocks that control can reach, each after all the blocks that dominate it."""
    entry = region.blocks.first
    if entry is None or entry.next_block is None:
        return list(region.blocks)
    order, seen, stack = [], {entry}, [(entry, iter(_successors(entry)))]
    while stack:
        _, remaining = stack[-1]
        following = next((successor for successor in remaining if successor not in seen), None)
        if following is None:
            order.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(_successors(following))))
    return order[::-1]


def has_cycle(region: Region) -> bool:
    position = {block: i for i, block in enumerate(reverse_postorder(region))}
    return any(position[to] <= i for block, i in position.items() for to in _successors(block))


def dominator_tree(region: Region) -> dict[Block, list[Block]]:
    """For each reachable block, the blocks that it immediately dominates."""
    order = reverse_postorder(region)
    position = {block: i for i, block in enumerate(order)}
    parents, changed = {0: 0}, True
    while changed:  # The iterative algorithm of Cooper, Harvey and Kennedy.
        changed = False
        for i, block in enumerate(order[1:], 1):
            known = [position[p] for p in block.predecessors() if position.get(p) in parents]
            common = known.pop()
            for other in known:
                while common != other:
                    common, other = min(common, other), parents[max(common, other)]
            changed |= parents.get(i) != common
            parents[i] = common
    tree: dict[Block, list[Block]] = {block: [] for block in order}
    for i, block in enumerate(order[1:], 1):
        tree[order[parents[i]]].append(block)
    return tree


def in_order(op: Operation) -> Iterator[Operation]:
    """The reachable ops inside `op`, each after the ops that define its operands."""
    for region in op.regions:
        for block in reverse_postorder(region):
            for inner in block.ops:
                yield inner
                yield from in_order(inner)
