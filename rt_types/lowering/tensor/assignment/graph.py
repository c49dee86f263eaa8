"""The constraint graph: nodes that each take a layout, joined by the tensors that flow between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from rt_types.layout.xla.values import Layout
from rt_types.lowering.tensor.relations import AnyStrides, Relation, canonical


class Strength(IntEnum):
    """The cost of violating a preference. No number of weaker ones outweighs a stronger one."""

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
    preference: Constraint | None = None
    """The layout to take if that costs no copy. The default is row-major."""
    strength: Strength = Strength.VALUE
    may_pack: bool = True
    """False if its values differ in their element types, so that no `E(n)` suits them all."""
    tensors: list[Tensor] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Tensor:
    """An SSA value, with those of its uses that may need a copy."""

    value: SSAValue
    node: Node
    sizes: tuple[int, ...]
    weight: int
    """The cost of one copy: its bytes, times an estimate of how often it runs."""
    is_rematerializable: bool
    """Whether it can be recomputed in another layout at no cost."""
    uses: list[Use] = field(default_factory=list)


Labels: TypeAlias = Callable[[Node], Layout]


def current(node: Node) -> Layout:
    return node.layout


@dataclass(slots=True, eq=False)
class Use:
    """An operand whose layout follows from that of `node`."""

    op: Operation
    position: int
    tensor: Tensor
    node: Node
    relation: Relation
    like: Tensor
    """The operand whose packing this one takes if the op does not decide it; usually itself."""
    weight: int
    """The cost of the op, if it has to move the elements itself."""
    is_read: bool = True

    def wanted(self, labels: Labels = current) -> Layout | None:
        return self.relation.backward(labels(self.node), labels(self.like.node))

    def storage(self, labels: Labels = current) -> Layout | Use:
        """Uses with equal storage share a copy. A reshape that is no bitcast shares with none."""
        wanted = self.wanted(labels)
        return canonical(wanted, self.tensor.sizes) if wanted else self


@dataclass(slots=True)
class Graph:
    nodes: list[Node] = field(default_factory=list)
    tensors: dict[SSAValue, Tensor] = field(default_factory=dict)
    uses: list[Use] = field(default_factory=list)


def copy_cost(tensor: Tensor, labels: Labels = current) -> int:
    storages = {use.storage(labels) for use in tensor.uses}
    storages.discard(canonical(labels(tensor.node), tensor.sizes))
    return sum(each.weight if isinstance(each, Use) else tensor.weight for each in storages)


def preference_cost(node: Node, layout: Layout) -> int:
    if node.preference:
        return 0 if layout is node.preference.layout else node.strength
    return 0 if layout is row_major(layout.rank) else Strength.VALUE


row_major: Callable[[int], Layout] = cache(Layout.row_major)


def reasons(graph: Graph) -> dict[Node, Constraint]:
    """For each node, the nearest constraint that reaches it without a copy, or else a preference."""
    sharers: dict[Node, list[list[Node]]] = {node: [] for node in graph.nodes}
    for tensor in graph.tensors.values():
        own = canonical(tensor.node.layout, tensor.sizes)
        groups: dict[Layout | Use, list[Node]] = {own: [tensor.node]}
        for use in tensor.uses:
            if not isinstance(use.relation, AnyStrides):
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
        stated = ((node, node.preference) for node in graph.nodes if node.strength is strength)
        spread({node: each for node, each in stated if each and each.layout is node.layout})
    for use in graph.uses:
        tensor = use.tensor
        if tensor.is_rematerializable and use.node in found and use.wanted() is tensor.node.layout:
            found.setdefault(tensor.node, found[use.node])
    return found
