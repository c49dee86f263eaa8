"""Chooses the layouts that need the fewest bytes of copies.

The exact problem contains multiway cut, and so is NP-hard. This is alpha-expansion (Boykov, Veksler
and Zabih): a flood fill from one node proposes layouts, and a minimum cut picks the nodes that take
them.
"""

from collections import Counter
from collections.abc import Iterator

from rt_types.layout.xla.values import Layout
from rt_types.lowering.tensor.assignment.graph import (
    Graph,
    Labels,
    Node,
    Strength,
    Tensor,
    Use,
    copy_cost,
    current,
    preference_cost,
    reasons,
    row_major,
)
from rt_types.lowering.tensor.assignment.min_cut import MinCut
from rt_types.lowering.tensor.relations import canonical, packed

# These keep the time linear: how often a node may be flooded in a round, and the rounds.
_FLOODS_FOR_CONSTRAINTS = 48
_FLOODS_FOR_OTHERS = 6
_ROUNDS = 4
_SMALL_GRAPH = 256
_NEARBY = 12


def solve(graph: Graph) -> None:
    """Set the layout of every node that is not fixed.

    Only a hard constraint makes an argument other than row-major. Otherwise every caller with an
    ordinary array would make a copy, to save one that fusion may well have removed.
    """
    _improve(graph)
    arguments = [node for node in graph.nodes if node.strength is Strength.ARGUMENT]
    if not any(preference_cost(node, node.layout) for node in arguments if not node.fixed):
        return
    found, constraints = reasons(graph), {node.fixed for node in graph.nodes if node.fixed}
    unreached = [node for node in arguments if found.get(node) not in constraints]
    if any(preference_cost(node, node.layout) for node in unreached):
        for node in unreached:
            node.fixed, node.layout = node.preference, row_major(node.layout.rank)
        _improve(graph)


def _improve(graph: Graph) -> None:
    for _ in range(_ROUNDS):
        has_improved = False
        if _cost(graph.nodes, list(graph.tensors.values()), current):
            for proposal, tensors in _proposals(graph):
                has_improved |= _expand(proposal, tensors)
        if not has_improved:
            return


def _cost(nodes: list[Node], tensors: list[Tensor], labels: Labels) -> int:
    preferences = sum(preference_cost(node, labels(node)) for node in nodes if not node.fixed)
    return preferences + Strength.COPY * sum(copy_cost(tensor, labels) for tensor in tensors)


def _seeds(graph: Graph) -> Iterator[tuple[Node, Layout, int]]:
    for node in graph.nodes:
        if constraint := node.fixed or node.preference:
            yield node, constraint.layout, _FLOODS_FOR_CONSTRAINTS
    for node in graph.nodes:
        yield node, node.layout, _FLOODS_FOR_OTHERS
        yield node, row_major(node.layout.rank), _FLOODS_FOR_OTHERS


def _proposals(graph: Graph) -> Iterator[tuple[dict[Node, Layout], list[Tensor]]]:
    """Skips a seed to which an earlier flood fill has proposed the same layout."""
    tried: set[tuple[Node, Layout]] = set()
    floods: Counter[Node] = Counter()
    for node, layout, limit in _seeds(graph):
        if (node, layout) not in tried and floods[node] < limit:
            proposal, tensors = _flood(node, layout, len(graph.nodes))
            tried.update(proposal.items())
            floods.update(proposal.keys())
            yield proposal, tensors
    if len(graph.nodes) <= _SMALL_GRAPH:
        yield from (_flood(node, layout, _NEARBY) for node, layout in _conflicts(graph))


def _conflicts(graph: Graph) -> Iterator[tuple[Node, Layout]]:
    """Each end of a copy, with the layout that would remove the copy.

    Where a value meets its own transpose no proposal suits every op, so local ones are tried too.
    """
    for tensor in graph.tensors.values():
        for use in tensor.uses:
            if use.storage() is not canonical(tensor.node.layout, tensor.sizes):
                forward = use.relation.forward(tensor.node.layout)
                ends = (use.node, forward), (tensor.node, use.wanted())
                yield from ((node, layout) for node, layout in ends if layout and not node.fixed)


def _flood(seed: Node, layout: Layout, most: int) -> tuple[dict[Node, Layout], list[Tensor]]:
    """The layouts that remove every copy around `seed`, and the tensors that they affect."""
    proposal: dict[Node, Layout] = {}
    reached: list[Node] = []
    touched: dict[Tensor, None] = {}

    def offer(node: Node, layout: Layout | None) -> None:
        if layout and len(reached) < most:
            proposal[node] = layout if node.may_pack else packed(layout, 0)
            reached.append(node)

    offer(seed, layout)
    for node in reached:  # The list grows.
        for tensor in node.tensors:
            touched[tensor] = None
            for use in tensor.uses:
                if use.node not in proposal:
                    offer(use.node, use.relation.forward(proposal[node]))
        for use in node.uses:
            touched[use.tensor] = None
            if use.tensor.node not in proposal:
                offer(use.tensor.node, use.relation.backward(proposal[node], use.like.node.layout))
    return proposal, list(touched)


def _expand(proposal: dict[Node, Layout], tensors: list[Tensor]) -> bool:
    """Let the best set of nodes take the proposal, if that lowers the true cost."""
    cut = MinCut()
    choices = {
        node: cut.add_choice()
        for node, layout in proposal.items()
        if not node.fixed and layout is not node.layout
    }
    if not choices:
        return False
    for node, choice in choices.items():
        cut.charge([choice], False, preference_cost(node, node.layout))
        cut.charge([choice], True, preference_cost(node, proposal[node]))
    for tensor in tensors:
        _charge(
            cut, tensor, choices, lambda node: proposal[node] if node in choices else node.layout
        )
    switched = cut.switched()
    changes = {node: proposal[node] for node, choice in choices.items() if choice in switched}
    nodes = list(changes)
    if not changes or (
        _cost(nodes, tensors, lambda node: changes.get(node, node.layout))
        >= _cost(nodes, tensors, current)
    ):
        return False
    for node, layout in changes.items():
        node.layout = layout
    return True


def _charge(cut: MinCut, tensor: Tensor, choices: dict[Node, int], proposed: Labels) -> None:
    """Add the cost of a tensor: one copy for each distinct storage among its definition and uses.

    A storage that some of them get by staying and others by switching may be counted twice. That
    overestimates a change, and never the current layouts.
    """
    own = [canonical(labels(tensor.node), tensor.sizes) for labels in (current, proposed)]
    ends: list[tuple[int | None, Layout | Use, Layout | Use]]
    ends = [(choices.get(tensor.node), own[0], own[1])]
    for use in tensor.uses:
        choice = choices.get(use.node) or choices.get(use.like.node)
        ends.append((choice, use.storage(), use.storage(proposed)))
    certain = {before for _, before, after in ends if before is after}
    takers: dict[tuple[Layout | Use, bool], set[int]] = {}
    for choice, before, after in ends:
        for storage, switches in (before, False), (after, True):
            if choice and storage not in certain:
                takers.setdefault((storage, switches), set()).add(choice)
    charges: Counter[tuple[tuple[int, ...], bool, int]] = Counter()
    for (storage, switches), members in takers.items():
        weight = storage.weight if isinstance(storage, Use) else tensor.weight
        charges[tuple(sorted(members)), switches, weight] += 1
    for (group, switches, weight), count in charges.items():
        # Costs for both outcomes equal a constant plus a cost for disagreeing, which needs less flow.
        pairs = min(count, charges[group, not switches, weight])
        if pairs and switches:
            cut.bind(group, pairs * weight * Strength.COPY)
        if count > pairs:
            cut.charge(group, switches, (count - pairs) * weight * Strength.COPY)
