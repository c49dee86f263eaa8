"""The analysis of fusible producers: what each costs to recompute, and how far it may be sunk."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.lowering.ir.builder import INDEX
from rt_types.lowering.ir.traits import READS_TENSORS
from rt_types.lowering.tensor.fusion.builder import Shortcut, is_tensor
from rt_types.lowering.tensor.fusion.structured import RULES as STRUCTURED
from rt_types.lowering.tensor.fusion.structured import form_of

DIVISIONS = ("arith.divui", "arith.remui")
_MAX_TRIVIAL_OPS = 4


@dataclass(frozen=True, slots=True)
class Producer:
    shortcut: Shortcut | None
    is_trivial: bool
    """Whether recomputing it is free: it is a view, or a few ops that read no tensor."""
    views: int | None
    """The length of the chain of views that it ends. None if it, or its source, does real work."""
    is_free: bool
    """Whether it is an alias of a materialised tensor."""
    divides: bool
    deadline: float
    """The position of the first later op that may update one of its sources in place."""


def _is_view(body: Block) -> bool:
    *ops, last = body.ops
    read = last.operands[0].owner
    is_read = isinstance(read, Operation) and read.name == "tensor.extract" and read.parent is body
    return is_read and all(
        op is read or (op.dialect_name() == "arith" and op.result_types[0] == INDEX) for op in ops
    )


def _is_tiny(body: Block) -> bool:
    *ops, _ = body.ops
    is_plain = all(op.dialect_name() in ("arith", "builtin") for op in ops)
    return is_plain and len(ops) <= _MAX_TRIVIAL_OPS


def _updated(op: Operation) -> Sequence[SSAValue]:
    """The tensors whose storage `op` may write, or pass to code that may."""
    if op.name in READS_TENSORS or reading.has(op, "read_only"):
        return ()
    tensors = [operand for operand in op.operands if is_tensor(operand)]
    return form_of(op).outputs if tensors and op.name in STRUCTURED else tensors


def _updates(
    ops: Sequence[Operation], storage: Mapping[SSAValue, SSAValue]
) -> dict[SSAValue, list[int]]:
    """The positions at which each tensor's storage may change."""
    found: dict[SSAValue, list[int]] = defaultdict(list)
    for position, op in enumerate(ops):
        for tensor in _updated(op):
            found[storage.get(tensor, tensor)].append(position)
    return found


def _first_after(positions: Sequence[int], position: int) -> float:
    following = bisect_right(positions, position)
    return positions[following] if following < len(positions) else math.inf


def analyze_producers(
    ops: Sequence[Operation], shortcuts: Mapping[SSAValue, Shortcut | None]
) -> dict[SSAValue, Producer]:
    """`ops` are all those of a function, each after the ones that dominate it."""
    storage: dict[SSAValue, SSAValue] = {}
    for tensor, shortcut in shortcuts.items():
        if shortcut and shortcut.is_free:
            storage[tensor] = storage.get(shortcut.source, shortcut.source)
    updates = _updates(ops, storage)
    found: dict[SSAValue, Producer] = {}

    def deadline(source: SSAValue, position: int) -> float:
        producer, stored = found.get(source), storage.get(source, source)
        if producer and producer.views == 0:
            return math.inf
        limits = [_first_after(updates[stored], position)]
        if producer and producer.is_trivial and producer.deadline > position:
            # It is cheaper to materialise a row than the view from which it is taken.
            limits.append(producer.deadline)
        return min(limits)

    for position, op in enumerate(ops):
        if op.name != "tensor.generate":
            continue
        body, tensor = op.regions[0].block, op.results[0]
        sources = [value for inner in body.walk() for value in inner.operands if is_tensor(value)]
        is_view, is_tiny = _is_view(body), _is_tiny(body)
        below = found[sources[0]].views if is_view and sources[0] in found else 0
        found[tensor] = Producer(
            shortcut=shortcuts[tensor],
            is_trivial=is_view or is_tiny,
            views=below + 1 if is_view and below is not None else 0 if is_tiny else None,
            is_free=storage.get(tensor, tensor) not in shortcuts,
            divides=any(inner.name in DIVISIONS for inner in body.ops),
            deadline=min((deadline(source, position) for source in sources), default=math.inf),
        )
    return found
