"""Chooses the layouts that need the fewest bytes of copies.

The exact problem contains the multiway cut, and so is hard. This is alpha-expansion (Boykov, Veksler
and Zabih): one layout floods the graph as a proposal, and a minimum cut picks the nodes that take it.
"""

from collections import Counter
from collections.abc import Iterator

from rt_types.layout.xla.values import Layout
from rt_types.lowering.tensor.assignment.cuts import Cut
from rt_types.lowering.tensor.assignment.graph import (
    Graph,
    Labels,
    Net,
    Node,
    Strength,
    Use,
    copy_cost,
    current,
    reasons,
    row_major,
    wish_cost,
)
from rt_types.lowering.tensor.assignment.links import canonical, packed

# These keep the time linear: how often a node may be flooded in a round, and the rounds.
_FLOODS_FOR_CONSTRAINTS = 48
_FLOODS_FOR_OTHERS = 6
_ROUNDS = 4
_SMALL_GRAPH = 256
_NEARBY = 12


def solve(graph: Graph) -> None:
    """Set the layout of every node that is not fixed.

    An argument leaves row-major only for a constraint. Else the copy that it spares, which may well
    be fused, would be made by each caller with an ordinary array.
    """
    _improve(graph)
    arguments = [node for node in graph.nodes if node.strength is Strength.ARGUMENT]
    if not any(wish_cost(node, node.layout) for node in arguments if not node.fixed):
        return
    found, constraints = reasons(graph), {node.fixed for node in graph.nodes if node.fixed}
    unreached = [node for node in arguments if found.get(node) not in constraints]
    if any(wish_cost(node, node.layout) for node in unreached):
        for node in unreached:
            node.fixed, node.layout = node.wish, row_major(node.layout.rank)
        _improve(graph)


def _improve(graph: Graph) -> None:
    for _ in range(_ROUNDS):
        has_improved = False
        if _cost(graph.nodes, list(graph.nets.values()), current):
            for proposal, nets in _proposals(graph):
                has_improved |= _expand(proposal, nets)
        if not has_improved:
            return


def _cost(nodes: list[Node], nets: list[Net], labels: Labels) -> int:
    wishes = sum(wish_cost(node, labels(node)) for node in nodes if not node.fixed)
    return wishes + Strength.COPY * sum(copy_cost(net, labels) for net in nets)


def _seeds(graph: Graph) -> Iterator[tuple[Node, Layout, int]]:
    for node in graph.nodes:
        if constraint := node.fixed or node.wish:
            yield node, constraint.layout, _FLOODS_FOR_CONSTRAINTS
    for node in graph.nodes:
        yield node, node.layout, _FLOODS_FOR_OTHERS
        yield node, row_major(node.layout.rank), _FLOODS_FOR_OTHERS


def _proposals(graph: Graph) -> Iterator[tuple[dict[Node, Layout], list[Net]]]:
    """A seed that an earlier flood has given the same layout would only repeat that flood."""
    tried: set[tuple[Node, Layout]] = set()
    floods: Counter[Node] = Counter()
    for node, layout, limit in _seeds(graph):
        if (node, layout) not in tried and floods[node] < limit:
            proposal, nets = _flood(node, layout, len(graph.nodes))
            tried.update(proposal.items())
            floods.update(proposal.keys())
            yield proposal, nets
    if len(graph.nodes) <= _SMALL_GRAPH:
        yield from (_flood(node, layout, _NEARBY) for node, layout in _conflicts(graph))


def _conflicts(graph: Graph) -> Iterator[tuple[Node, Layout]]:
    """Each end of a copy, with the layout that would spare it.

    Where a value meets its own transpose no flood suits every op, and one from here may suit more.
    """
    for net in graph.nets.values():
        for use in net.uses:
            if use.storage() is not canonical(net.node.layout, net.sizes):
                ends = (use.node, use.link.forward(net.node.layout)), (net.node, use.wanted())
                yield from ((node, layout) for node, layout in ends if layout and not node.fixed)


def _flood(seed: Node, layout: Layout, most: int) -> tuple[dict[Node, Layout], list[Net]]:
    """The layouts that spare every copy around `seed`, fixed or not, and the nets that they touch."""
    proposal: dict[Node, Layout] = {}
    reached: list[Node] = []
    touched: dict[Net, None] = {}

    def offer(node: Node, layout: Layout | None) -> None:
        if layout and len(reached) < most:
            proposal[node] = layout if node.may_pack else packed(layout, 0)
            reached.append(node)

    offer(seed, layout)
    for node in reached:  # The list grows.
        for net in node.nets:
            touched[net] = None
            for use in net.uses:
                if use.node not in proposal:
                    offer(use.node, use.link.forward(proposal[node]))
        for use in node.uses:
            touched[use.net] = None
            if use.net.node not in proposal:
                offer(use.net.node, use.link.backward(proposal[node], use.like.node.layout))
    return proposal, list(touched)


def _expand(proposal: dict[Node, Layout], nets: list[Net]) -> bool:
    """Let the best set of nodes take the proposal, if that lowers the true cost."""
    cut = Cut()
    choices = {
        node: cut.add_choice()
        for node, layout in proposal.items()
        if not node.fixed and layout is not node.layout
    }
    if not choices:
        return False
    for node, choice in choices.items():
        cut.charge([choice], False, wish_cost(node, node.layout))
        cut.charge([choice], True, wish_cost(node, proposal[node]))
    for net in nets:
        _charge(cut, net, choices, lambda node: proposal[node] if node in choices else node.layout)
    switched = cut.switched()
    changes = {node: proposal[node] for node, choice in choices.items() if choice in switched}
    nodes = list(changes)
    if not changes or (
        _cost(nodes, nets, lambda node: changes.get(node, node.layout))
        >= _cost(nodes, nets, current)
    ):
        return False
    for node, layout in changes.items():
        node.layout = layout
    return True


def _charge(cut: Cut, net: Net, choices: dict[Node, int], proposed: Labels) -> None:
    """A net pays once for each storage that any of its ends takes.

    A storage that some ends would take by staying and others by switching may be charged twice.
    That errs on the safe side, and never for the layouts as they stand.
    """
    own = [canonical(labels(net.node), net.sizes) for labels in (current, proposed)]
    ends: list[tuple[int | None, Layout | Use, Layout | Use]] = [
        (choices.get(net.node), own[0], own[1])
    ]
    for use in net.uses:
        choice = choices.get(use.node) or choices.get(use.like.node)
        ends.append((choice, use.storage(), use.storage(proposed)))
    certain = {before for _, before, after in ends if before is after}
    takers: dict[tuple[Layout | Use, bool], set[int]] = {}
    for choice, before, after in ends:
        for storage, switches in (before, False), (after, True):
            if choice and storage not in certain:
                takers.setdefault((storage, switches), set()).add(choice)
    charges = Counter(
        (tuple(sorted(group)), switches, storage.weight if isinstance(storage, Use) else net.weight)
        for (storage, switches), group in takers.items()
    )
    for (group, switches, weight), count in charges.items():
        # A charge for each way is, but for a constant, one for parting, which needs far less flow.
        pairs = min(count, charges[group, not switches, weight])
        if pairs and switches:
            cut.bind(group, pairs * weight * Strength.COPY)
        if count > pairs:
            cut.charge(group, switches, (count - pairs) * weight * Strength.COPY)
