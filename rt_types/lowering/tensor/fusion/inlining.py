"""Decides for each producer, from the last to the first, whether to inline or to materialise it.

In that order its consumers are already in their final loops, so the decision is exact. Its own body
is still that of one op, so the time is linear and nothing recurses.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from xdsl.dialects.builtin import UnrankedTensorType
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import in_order
from rt_types.lowering.analysis.formulas import OPERATORS
from rt_types.lowering.ir import traits
from rt_types.lowering.ir.builder import INDEX
from rt_types.lowering.ir.editing import erase, replace
from rt_types.lowering.tensor.fusion.builder import TensorBuilder
from rt_types.lowering.tensor.fusion.divisions import remove_divisions
from rt_types.lowering.tensor.fusion.producers import Producer, analyze_producers
from rt_types.lowering.tensor.fusion.siblings import fuse_siblings

_MAX_CLONES = 4096
"""A long chain of views with many consumers is materialised, or the code would grow as their product."""
_SHORT_CHAIN = 8


class _ValueNumbering:
    """Tells when different ops compute the same index."""

    def __init__(self) -> None:
        self._by_formula: dict[Hashable, SSAValue] = {}
        self._first: dict[SSAValue, SSAValue] = {}

    def note(self, op: Operation) -> None:
        """Ops must be noted after those that define their operands."""
        if len(op.results) == 1 and op.results[0].type == INDEX and op.dialect_name() == "arith":
            result = op.results[0]
            formula = op.name, reading.constant_integer(result), self.key(op.operands)
            self._first[result] = self._by_formula.setdefault(formula, result)

    def key(self, values: Iterable[SSAValue]) -> Hashable:
        return tuple(self._first.get(value, value) for value in values)


class Inliner:
    def __init__(self, b: TensorBuilder, function: Operation) -> None:
        self._b, self._function, self._numbering = b, function, _ValueNumbering()
        self._ops = list(in_order(function))
        self._positions = {op: position for position, op in enumerate(self._ops)}
        self._producers = analyze_producers(self._ops, b.producers)
        for op in self._ops:
            self._numbering.note(op)

    def run(self) -> None:
        stored = []
        for op in reversed(self._ops):
            if not self._drop(op) and op.name == "tensor.generate" and self._decide(op):
                stored.append(op)
        for op in stored:
            remove_divisions(self._b, op)
        for op in reversed(list(in_order(self._function))):
            self._drop(op)
        if not self._b.checked:  # Otherwise a later op's failure might be the one that is reported.
            fuse_siblings(self._b, [op for op in stored if op.parent])

    def _drop(self, op: Operation) -> bool:
        is_dead = all(result.first_use is None for result in op.results) and (
            op in self._b.droppable or _is_droppable(op, self._b.checked)
        )
        if is_dead:
            erase(op)
        return is_dead

    def _decide(self, op: Operation) -> bool:
        """Tells whether the `tensor.generate` stays."""
        tensor = op.results[0]
        producer, users = self._producers[tensor], [use.operation for use in tensor.uses]
        reads = [user for user in users if user.name == "tensor.extract"]
        sinkable = [
            read
            for read in reads
            if self._positions[read] < producer.deadline and self._keeps_contractions(op, read)
        ]
        is_materialized = len(sinkable) < len(users)
        for group in self._inlinable(op, producer, sinkable, is_materialized):
            self._inline(op, group)
        if self._drop(op):
            return False
        shortcut = producer.shortcut
        if shortcut is None or not (shortcut.is_free or self._is_materialized(shortcut.source)):
            return True
        self._b.move_before(op)
        replace(op, [shortcut.emit(op.operands)])
        return False

    def _keeps_contractions(self, op: Operation, read: Operation) -> bool:
        """Whether each contraction is still one nest, with one sum, if `op` is inlined at `read`."""
        host, contractions = read.parent_op(), self._b.contractions
        if op in contractions:
            is_pasting = host in self._b.pastes and not self._b.checked
            if not (host and (is_pasting or host.name == "tensor.generate")) or _has_loops(host):
                return False
            moving = [i for i in read.operands[1:] if reading.constant_integer(i) is None]
            is_whole = len(moving) == sum(size != 1 for size in self._b.sizes(op.results[0]))
            is_plain = set(moving) <= set(self._b.pastes.get(host, host.regions[0].block.args))
            return is_whole and is_plain and (not self._b.checked or _is_linear(host))
        while host is not None and host not in contractions:
            host = host.parent_op()
        if host is None:
            return True
        return _is_linear(op) if self._b.checked else not _has_loops(op)

    def _is_materialized(self, tensor: SSAValue) -> bool:
        producer = self._producers.get(tensor)
        if producer is None or producer.is_free:
            return True
        return producer.views != 0 and any(
            u.operation.name != "tensor.extract" for u in tensor.uses
        )

    def _inlinable(
        self, op: Operation, producer: Producer, reads: Sequence[Operation], is_materialized: bool
    ) -> list[list[Operation]]:
        """The reads that take a copy of the body, in groups that can share one."""
        if is_materialized and producer.views is None:
            return []
        if producer.is_free and producer.divides:  # A bitcast is read without any division.
            return []
        if producer.is_trivial:
            height = producer.views or 0
            is_too_many = height > _SHORT_CHAIN and (len(reads) - 1) * height > _MAX_CLONES
            return [] if is_too_many else [[read] for read in reads]
        groups: dict[Hashable, list[Operation]] = defaultdict(list)
        for read in reads:
            groups[read.parent, self._numbering.key(read.operands)].append(read)
        is_once = len(groups) == 1 and any(self._runs_once(read, op) for read in reads)
        return list(groups.values()) if is_once else []

    def _runs_once(self, read: Operation, definition: Operation) -> bool:
        """Whether `read` reads no element twice for one execution of the definition."""
        depth, inner = self._b.read_once_depths.get(read, 0), read
        while inner.parent is not definition.parent:
            outer = inner.parent_op()
            if outer is None:  # It lies in a later block, which a branch may reach many times.
                return False
            depth, inner = depth - (outer.name not in traits.CONDITIONALS), outer
        return depth >= 0

    def _inline(self, op: Operation, reads: Sequence[Operation]) -> None:
        b, first, body = self._b, _earliest(reads), op.regions[0].block
        depth = max(b.read_once_depths.get(read, 0) for read in reads)
        position = self._positions[first]
        copies: dict[SSAValue, SSAValue] = dict(zip(body.args, first.operands[1:], strict=True))
        *ops, last = body.ops
        b.move_before(first)
        if op in b.contractions and (host := first.parent_op()):
            b.contractions.add(host)
        for original in ops:
            for new in b.copy_op(original, copies, depth).walk():
                self._numbering.note(new)
                if new.name == "tensor.extract":
                    self._positions[new] = position
        for read in reads:
            replace(read, [copies.get(last.operands[0], last.operands[0])])


def _has_loops(op: Operation) -> bool:
    return any(inner.name in traits.LOOPS for inner in op.regions[0].walk())


def _is_linear(generate: Operation) -> bool:
    """Whether its bounds checks can precede its loops."""
    return not _has_loops(generate) and all(
        op.name in (*OPERATORS, "arith.constant")
        for op in generate.walk()
        if INDEX in op.result_types
    )


def _is_droppable(op: Operation, checked: bool) -> bool:
    """Whether `op` may be erased if its results are unused, without losing a failed check."""
    if op.regions or not op.results or not traits.is_pure(op):
        return False
    if op.name == "tensor.cast":
        return not isinstance(op.operand_types[0], UnrankedTensorType)
    return not (checked and op.name in traits.CHECKED)


def _earliest(ops: Sequence[Operation]) -> Operation:
    """The first of some ops of one block, found in a time that depends only on their distance."""
    first, unseen = ops[0], set(ops[1:])
    before, after = first.prev_op, first.next_op
    while unseen:
        if before in unseen:
            assert before is not None
            first = before
        unseen -= {before, after}
        before, after = before and before.prev_op, after and after.next_op
    return first
