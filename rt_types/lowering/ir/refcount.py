"""Inserts reference counting, for async handles and tensors. A value is dropped after its last use.

Each counted SSA value owns one reference. A terminator moves the references of its operands, and so
does an op that consumes them: if that is their last use, no count changes.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from rt_types.dialects.common.flow import branch_operands
from rt_types.lowering.analysis.liveness import live_at_entry
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.editing import fill_if_empty
from rt_types.lowering.ir.traits import RUN_ONCE

_FEW = 8


class _Exit(NamedTuple):
    """An edge of the control-flow graph on which many values die."""

    branch: Operation
    position: int
    dying: dict[SSAValue, None]


class RefCounting(ABC):
    """A subclass says what is counted, and how."""

    @abstractmethod
    def is_counted(self, type: Attribute) -> bool: ...

    @abstractmethod
    def consumes(self, op: Operation, position: int) -> bool:
        """Whether `op` consumes a reference to that operand."""

    @abstractmethod
    def owns_results(self, op: Operation) -> bool:
        """Whether each result comes with a reference of its own."""

    @abstractmethod
    def retain(self, b: Builder, value: SSAValue) -> None: ...

    @abstractmethod
    def drop(self, b: Builder, value: SSAValue) -> None: ...

    def insert(self, function: Operation, borrowed: Collection[SSAValue] = ()) -> None:
        self._captures: dict[Operation, dict[SSAValue, None]] = {}
        self._region(function.regions[0], (), borrowed)

    def _counted(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [value for value in values if self.is_counted(value.type)]

    def _captured(self, op: Operation) -> dict[SSAValue, None]:
        """What the regions of `op` use, and do not define."""
        if op.regions and op not in self._captures:
            blocks = [block for region in op.regions for block in region.blocks]
            ops = [inner for block in blocks for inner in block.ops]
            used = (
                v for inner in ops for v in (*self._counted(inner.operands), *self._captured(inner))
            )
            inside = {*blocks, *ops}
            self._captures[op] = {value: None for value in used if value.owner not in inside}
        return self._captures.get(op, {})

    def _adjust(self, b: Builder, more: Iterable[SSAValue], fewer: Iterable[SSAValue]) -> None:
        gained, lost = Counter(list(more)), Counter(list(fewer))
        for change, values in (self.retain, gained - lost), (self.drop, lost - gained):
            for value in values.elements():
                change(b, value)

    def _region(
        self, region: Region, moved: Sequence[SSAValue], borrowed: Collection[SSAValue] = ()
    ) -> None:
        """The references of the `moved` values pass into the region, which then has one block."""
        blocks = list(region.blocks)
        defined = [v for b in blocks for v in (*b.args, *(r for op in b.ops for r in op.results))]
        owned = dict.fromkeys([*moved, *(v for v in self._counted(defined) if v not in borrowed)])
        live = live_at_entry(owned if len(blocks) > 1 else ())
        exits: list[_Exit] = []
        for block in blocks:
            last = block.last_op
            assert last is not None
            leaving = {value: None for successor in last.successors for value in live[successor]}
            leaving |= dict.fromkeys(value for value in last.operands if value in owned)
            needed, b = set(leaving), Builder(last)
            for op in reversed(list(block.ops)[:-1]):
                self._op(op, owned, needed)
            if not last.successors:
                self._adjust(b, self._counted(last.operands), leaving)
            for position, passed in enumerate(branch_operands(last) if last.successors else ()):
                dying = [value for value in leaving if value not in live[last.successors[position]]]
                if len(dying) > _FEW and not self._counted(passed):
                    exits.append(_Exit(*_last_own_edge(last, position), dict.fromkeys(dying)))
                elif Counter(dying) != Counter(self._counted(passed)):
                    self._adjust(_on_edge(last, position), self._counted(passed), dying)
            b.move_to(block, block.first_op)
            self._adjust(
                b, (), (v for v in (*moved, *block.args) if v in owned and v not in needed)
            )
        self._share_drops(exits)

    def _share_drops(self, exits: Iterable[_Exit]) -> None:
        """Chain the cleanup blocks of exits.

        Each failed check drops all that is live, which would take quadratic code. So an exit drops
        only what a smaller exit does not, and then branches to that one.
        """
        made: dict[Block, deque[tuple[Block, _Exit]]] = defaultdict(lambda: deque(maxlen=_FEW))
        for exit in sorted(exits, key=lambda exit: len(exit.dying)):
            goal = exit.branch.successors[exit.position]
            smaller = (
                (block, other.dying)
                for block, other in made[goal]
                if other.dying.keys() <= exit.dying.keys()
            )
            following, dropped = next(smaller, (goal, {}))
            b = _new_edge(exit.branch, exit.position, following)
            self._adjust(b, (), (value for value in exit.dying if value not in dropped))
            made[goal].appendleft((b.block, exit))

    def _op(self, op: Operation, owned: Collection[SSAValue], needed: set[SSAValue]) -> None:
        """`needed` is the set of values that are live after `op`, and is updated to those live
        before it."""
        operands = [
            (v, self.consumes(op, i)) for i, v in enumerate(op.operands) if self.is_counted(v.type)
        ]
        results, captured = self._counted(op.results), self._captured(op)
        taken = [value for value, is_taken in operands if is_taken]
        read = {value: None for value, is_taken in operands if not is_taken} | captured
        dying = [v for v in dict.fromkeys([*taken, *read]) if v in owned and v not in needed]
        unused = [value for value in results if value not in needed]
        needed.update(dying)
        is_once = op.name in RUN_ONCE and all(len(r.blocks) < 2 for r in op.regions)
        moved = [value for value in dying if is_once and value in captured]
        b = Builder(op)
        for region in op.regions:
            if moved:
                fill_if_empty(b, region)
            self._region(region, moved)
        self._adjust(b, taken, (value for value in dying if value not in read))
        b.move_after(op)
        kept_until_now = [value for value in dying if value in read and value not in moved]
        self._adjust(b, () if self.owns_results(op) else results, [*unused, *kept_until_now])


def _last_own_edge(branch: Operation, position: int) -> tuple[Operation, int]:
    """The edge after the block that reports a failed check, since only there do the exits meet."""
    successor = branch.successors[position]
    last = successor.last_op
    if last is not None and len(last.successors) == len(successor.predecessors()) == 1:
        return last, 0
    return branch, position


def _on_edge(branch: Operation, position: int) -> Builder:
    """A cursor for code that runs only on one edge of `branch`."""
    if len(branch.successors) == 1:
        return Builder(branch)
    return _new_edge(branch, position, branch.successors[position])


def _new_edge(branch: Operation, position: int, following: Block) -> Builder:
    """Redirect the edge through a new block to `following`, and give a cursor in that block."""
    b, edge = Builder(branch), Block(arg_types=following.arg_types)
    assert following.parent is not None
    following.parent.insert_block_before(edge, following)
    branch.successors[position] = edge
    b.move_to(edge)
    b.branch(following, edge.args)
    b.move_to(edge, edge.last_op)
    return b
