"""Proving that the iterations of outer loops are independent, whatever their bodies are.

They are if each memref that is written has an axis whose subscript is always the induction variable,
and if no two indices, of one memref or of two, have the same address. That part is checked.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from xdsl.ir import Operation, SSAValue

from rt_types.lowering.analysis.effects import is_base_buffer, origin_of
from rt_types.lowering.ir.builder import Condition
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.loops import alias_checks
from rt_types.lowering.loops.builder import LoopBuilder
from rt_types.lowering.loops.nest import ACCESSES, MAX_PAIRS, index_of


class Footprint:
    """The memrefs from outside that some nests load and store. Each nest is a list of its loops."""

    def __init__(self, nests: Sequence[Sequence[Operation]]) -> None:
        self.written: dict[SSAValue, None] = {}
        self._uses: dict[SSAValue, list[list[int | None]]] = defaultdict(list)
        """For each access, the loop whose induction variable each subscript is."""
        self.depth = min(map(len, nests))
        """So many of the outer loops are independent, even if the nests are interleaved."""
        for loops in nests:
            numbers = {loop.regions[0].block.args[0]: n for n, loop in enumerate(loops)}
            for op in (op for op in ops_in(loops[0]) if op.name in ACCESSES):
                self._note(op, loops[0], numbers)
        for memref in self.written:
            partitioned = self.row_axes(memref).values()
            self.depth = next(n for n in range(self.depth + 1) if n not in partitioned)
        if len(self.written) * len(self._uses) > 4 * MAX_PAIRS:
            self.depth = 0

    def _note(self, op: Operation, root: Operation, numbers: Mapping[Any, int]) -> None:
        memref, *subscripts = index_of(op)
        if root.is_ancestor(origin_of(memref).owner) and alias_checks.is_fresh(memref):
            return
        if root.is_ancestor(memref.owner) or is_base_buffer(memref):
            self.depth = 0
        self._uses[memref].append([numbers.get(subscript) for subscript in subscripts])
        if op.name == "memref.store":
            self.written[memref] = None

    def row_axes(self, memref: SSAValue) -> dict[int, int]:
        """Each axis whose subscript is always the induction variable of an independent loop, and that."""
        axes = enumerate(zip(*self._uses[memref], strict=True))
        return {
            axis: first
            for axis, (first, *others) in axes
            if first is not None and first < self.depth and all(n == first for n in others)
        }

    @property
    def is_private(self) -> bool:
        """Whether it writes only this function's allocations, which nobody sees after a failure."""
        return all(map(alias_checks.is_fresh, self.written))

    def emit_checks(self, b: LoopBuilder) -> Condition:
        pairs = [
            pair
            for pair in combinations(self._uses, 2)
            if not self.written.keys().isdisjoint(pair) and not alias_checks.never_alias(*pair)
        ]
        compared = dict.fromkeys(memref for pair in pairs for memref in pair)
        ranges = {memref: alias_checks.byte_range(b, memref) for memref in compared}
        conditions = [
            alias_checks.are_disjoint(b, *map(ranges.__getitem__, pair)) for pair in pairs
        ]
        for memref in filter(alias_checks.may_overlap_itself, self.written):
            view = b.view(memref)
            lasts = [size - 1 for size in view.sizes]
            conditions += alias_checks.is_injective(b, list(zip(view.strides, lasts, strict=True)))
        return b.all(*conditions)
