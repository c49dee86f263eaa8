"""Builds the constraint graph from the rule of each op."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.elements import find_element
from rt_types.layout.xla.values import Layout
from rt_types.lowering.analysis.contractions import ASSUMED_SIZE
from rt_types.lowering.analysis.liveness import defining_block
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.editing import defined_by
from rt_types.lowering.ir.symbols import BOUND
from rt_types.lowering.tensor.assignment.graph import (
    Constraint,
    Graph,
    Node,
    Strength,
    Tensor,
    Use,
    row_major,
)
from rt_types.lowering.tensor.assignment.loop_depths import LoopDepths
from rt_types.lowering.tensor.relations import SAME, Relation
from rt_types.types.tensors import stated_layout

_ASSUMED_TRIPS = 8
_DEEPEST = 32
_REMATERIALIZABLE = ("arith.constant", "linalg.fill", "tensor.empty", "tensor.splat", "ub.poison")


class SignatureNodes(NamedTuple):
    """The nodes of a function's ranked tensors, by position."""

    arguments: dict[int, Node]
    results: dict[int, Node]
    any_strides: set[int]
    """The arguments that accept any strides, and so need no node."""


class _Tie(NamedTuple):
    op: Operation
    position: int
    node: Node
    relation: Relation
    like: SSAValue | None
    is_read: bool


def ranked(types: Sequence[Attribute]) -> Iterator[tuple[int, TensorType]]:
    return ((i, type) for i, type in enumerate(types) if isinstance(type, TensorType))


def is_rematerializable(value: SSAValue) -> bool:
    op = value.owner
    if not isinstance(op, Operation):
        return False
    if op.name == "bufferization.alloc_tensor":
        return not reading.segments(op)[1]
    return op.name in _REMATERIALIZABLE and BOUND not in op.attributes


class GraphBuilder:
    def __init__(self, module: ModuleOp) -> None:
        self.graph, self.loops = Graph(), LoopDepths(module)
        self.signatures: dict[str, SignatureNodes] = {}
        self._nodes: dict[SSAValue, Node] = {}
        self._ties: list[_Tie] = []
        self._preferences: list[tuple[SSAValue, Constraint]] = []

    def new_node(self, rank: int) -> Node:
        self.graph.nodes.append(Node(row_major(rank)))
        return self.graph.nodes[-1]

    def node(self, value: SSAValue) -> Node:
        if value not in self._nodes:
            self._nodes[value] = self.new_node(reading.type_of(value, TensorType).get_num_dims())
        return self._nodes[value]

    def share(self, value: SSAValue, node: Node) -> None:
        """Give `value` an existing node. Only the rule of its defining op may call this."""
        self._nodes[value] = node

    def fix(self, node: Node, layout: Layout, op: Operation, reason: str) -> Node:
        if node.fixed and node.layout is not layout:
            raise refuse(
                op,
                f"{reason} gives the layout {layout}, but {node.fixed.reason} gives {node.layout}",
                f"drop the layout {layout} here, and let the compiler place the copy",
            )
        node.layout, node.fixed = layout, node.fixed or Constraint(layout, op, reason)
        return node

    def tie(
        self,
        op: Operation,
        position: int,
        node: Node,
        relation: Relation = SAME,
        like: SSAValue | None = None,
        is_read: bool = True,
    ) -> None:
        self._ties.append(_Tie(op, position, node, relation, like, is_read))

    def demand(
        self, op: Operation, position: int, layout: Layout, reason: str, relation: Relation = SAME
    ) -> None:
        self.tie(op, position, self.fix(self.new_node(layout.rank), layout, op, reason), relation)

    def prefer(self, value: SSAValue, preference: Constraint) -> None:
        self._preferences.append((value, preference))

    def finish(self, ops: Sequence[Operation]) -> Graph:
        """Join uses with definitions. This comes last, since a use may precede its definition."""
        for op in ops:
            for value in defined_by(op):
                if isinstance(value.type, TensorType):
                    self._add_tensor(op, value, value.type)
        tensors = self.graph.tensors
        for value, preference in self._preferences:
            if (node := tensors[value].node).strength < Strength.MEMREF:
                node.preference, node.strength = preference, Strength.MEMREF
        for op, position, node, relation, like, is_read in self._ties:
            value = op.operands[position]
            tensor, weight = tensors[value], _weight(value, self.loops.depth(op.parent))
            use = Use(op, position, tensor, node, relation, tensors[like or value], weight, is_read)
            self.graph.uses.append(use)
            if is_read and not tensor.is_rematerializable:
                tensor.uses.append(use)
                node.uses.append(use)
        return self.graph

    def _add_tensor(self, op: Operation, value: SSAValue, type: TensorType) -> None:
        node, weight = self.node(value), _weight(value, self.loops.depth(defining_block(value)))
        if layout := stated_layout(type):
            self.fix(node, layout, op, f"the type {type}")
        tensor = Tensor(value, node, type.get_shape(), weight, is_rematerializable(value))
        self.graph.tensors[value] = tensor
        node.tensors.append(tensor)


def _weight(value: SSAValue, depth: int) -> int:
    type = reading.type_of(value, TensorType)
    count = prod(ASSUMED_SIZE if size == DYNAMIC_INDEX else size for size in type.get_shape())
    size_bytes = min(max(count * _element_bytes(type.element_type), 1), 1 << 128)
    return size_bytes * int(_ASSUMED_TRIPS ** min(depth, _DEEPEST))


@lru_cache(maxsize=256)
def _element_bytes(type: Attribute) -> int:
    element = find_element(str(type))
    return element.size_bytes if element else 8
