"""The problem: nodes that each take a layout, joined by the values that pass between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from rt_types.layout.xla.values import Layout
from rt_types.lowering.tensor.assignment.links import AnyStrides, Link, canonical


class Strength(IntEnum):
    """What it costs to go against a wish. No number of weaker ones makes up for a stronger one."""

    VALUE = 1
    RESULT = 1 << 24
    MEMREF = 1 << 48
    ARGUMENT = 1 << 72
    COPY = 1 << 96


@dataclass(frozen=True, slots=True, eq=False)
class Constraint:
    layout: Layout
    op: Operation
    reason: str


@dataclass(slots=True, eq=False)
class Node:
    """One choice of a layout: that of an op's result, of a loop's variable, of a parameter."""

    layout: Layout
    fixed: Constraint | None = None
    wish: Constraint | None = None
    """What it takes if that costs no copy. Without one, that is row-major."""
    strength: Strength = Strength.VALUE
    may_pack: bool = True
    """False if its values differ in their element types, so that no `E(n)` suits them all."""
    nets: list[Net] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Net:
    """A value, with those of its uses that may cost a copy."""

    value: SSAValue
    node: Node
    sizes: tuple[int, ...]
    weight: int
    """Of one copy: its bytes, times how often it may run."""
    is_remade: bool
    """Whether making it again in another layout costs nothing."""
    uses: list[Use] = field(default_factory=list)


Labels: TypeAlias = Callable[[Node], Layout]


def current(node: Node) -> Layout:
    return node.layout


@dataclass(slots=True, eq=False)
class Use:
    """An operand whose layout follows from that of `node`."""

    op: Operation
    position: int
    net: Net
    node: Node
    link: Link
    like: Net
    """The operand whose packing this one takes where the op leaves that open; mostly itself."""
    weight: int
    """Of the op, if it has to move the elements itself."""
    is_read: bool = True

    def wanted(self, labels: Labels = current) -> Layout | None:
        return self.link.backward(labels(self.node), labels(self.like.node))

    def storage(self, labels: Labels = current) -> Layout | Use:
        """Uses with the same storage share a copy. A reshape that moves shares with none."""
        wanted = self.wanted(labels)
        return canonical(wanted, self.net.sizes) if wanted else self


@dataclass(slots=True)
class Graph:
    nodes: list[Node] = field(default_factory=list)
    nets: dict[SSAValue, Net] = field(default_factory=dict)
    uses: list[Use] = field(default_factory=list)


def copy_cost(net: Net, labels: Labels = current) -> int:
    storages = {use.storage(labels) for use in net.uses} - {canonical(labels(net.node), net.sizes)}
    return sum(each.weight if isinstance(each, Use) else net.weight for each in storages)


def wish_cost(node: Node, layout: Layout) -> int:
    if node.wish:
        return 0 if layout is node.wish.layout else node.strength
    return 0 if layout is row_major(layout.rank) else Strength.VALUE


row_major: Callable[[int], Layout] = cache(Layout.row_major)


def reasons(graph: Graph) -> dict[Node, Constraint]:
    """For each node, the nearest constraint that reaches it without a copy; or else a wish."""
    sharers: dict[Node, list[list[Node]]] = {node: [] for node in graph.nodes}
    for net in graph.nets.values():
        groups: dict[Layout | Use, list[Node]] = {canonical(net.node.layout, net.sizes): [net.node]}
        for use in net.uses:
            if not isinstance(use.link, AnyStrides):
                groups.setdefault(use.storage(), []).append(use.node)
        for group in groups.values():
            for node in group:
                sharers[node].append(group)
    found: dict[Node, Constraint] = {}

    def spread(sources: dict[Node, Constraint]) -> None:
        reached = [node for node in sources if node not in found]
        found.update((node, sources[node]) for node in reached)
        for node in reached:  # The list grows.
            for group in sharers[node]:
                while group:
                    if (other := group.pop()) not in found:
                        found[other] = found[node]
                        reached.append(other)

    spread({node: node.fixed for node in graph.nodes if node.fixed})
    for strength in sorted(Strength, reverse=True):
        wishes = ((node, node.wish) for node in graph.nodes if node.strength is strength)
        spread({node: wish for node, wish in wishes if wish and wish.layout is node.layout})
    for use in graph.uses:
        if use.net.is_remade and use.node in found and use.wanted() is use.net.node.layout:
            found.setdefault(use.net.node, found[use.node])
    return found
