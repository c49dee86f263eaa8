"""The one planner of loop nests, whether `linalg`, fusion or a person wrote them.

A nest runs in the order in which its memrefs lie, if that gives the values of the order as written.
What cannot be proved is checked before the loops, and if the check fails the nest runs as it was.
"""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

from rt_types.abi.values import storage_of
from rt_types.dialects.common import reading
from rt_types.lowering.ir import hints
from rt_types.lowering.ir.conditionals import either
from rt_types.lowering.ir.editing import erase
from rt_types.lowering.ir.target_pass import blaming
from rt_types.lowering.loops.alias_checks import Guards
from rt_types.lowering.loops.interchange import Version, versions
from rt_types.lowering.loops.nest import Access, Nest, read_nest
from rt_types.lowering.loops.space import Space
from rt_types.lowering.loops.writing import Writer
from rt_types.lowering.memref import access
from rt_types.lowering.memref.bounds import is_base_buffer
from rt_types.lowering.memref.function import FunctionLowering
from rt_types.types.layouts import placement_of

_LEAST_STATIC_TURNS = 256
"""A smaller nest is not worth the time that a second version takes to compile."""


class Planner:
    """Is shown the ops of a function in order, before they are lowered."""

    def __init__(self, f: FunctionLowering) -> None:
        self._f = f
        self._done: set[Operation] = set()
        self._kept: set[Operation] = set()

    def takes(self, op: Operation) -> bool:
        """Whether nothing is left to do for `op`."""
        if op.name == "scf.for" and op not in self._done and op not in self._kept:
            nest = read_nest(op, partial(self._hoist, op))
            if nest and self._is_worthwhile(nest):
                self._plan(nest)
        return op in self._done

    def _hoist(self, root: Operation, op: Operation) -> None:
        assert root.parent is not None
        op.detach()
        root.parent.insert_op_before(op, root)
        if op.name in access.RULES:
            self._f.lower(op, access.RULES[op.name])
            self._done.add(op)

    def _is_worthwhile(self, nest: Nest) -> bool:
        if any(op.name == "memref.dim" for top in nest.body for op in top.walk()):
            return False
        if self._f.checked and not all(_is_checked_ahead(a) for a in nest.accesses):
            return False
        turns = 1
        for loop in nest.loops:
            low, high = map(reading.constant_integer, loop.operands[:2])
            turns *= _LEAST_STATIC_TURNS if low is None or high is None else max(high - low, 0)
        is_placed = any(placement_of(a.type) for a in nest.accesses)
        if is_placed and turns:
            return True
        self._kept.update(nest.loops if turns < _LEAST_STATIC_TURNS else ())
        return turns >= _LEAST_STATIC_TURNS

    def _plan(self, nest: Nest) -> None:
        f, b, root = self._f, self._f.b, nest.loops[0]
        for each in nest.accesses:
            with blaming(each.ops[0]):
                storage_of(each.type, f.target)
                f.element(each.memref)
        b.move_before(root)
        b.move_to(b.block, root.next_op)  # The nest itself will move into a branch, or go.
        space = Space(f, nest)
        guards = Guards(space)

        def write(remaining: Sequence[Version]) -> None:
            first = Writer(space, guards.twins, remaining[0]).write
            either(b, remaining[0].condition, first, lambda: write(remaining[1:]))

        def as_written() -> None:
            root.detach()
            b.insert(root)
            for loop in nest.loops:
                loop.attributes[hints.AS_IT_IS] = UnitAttr()

        is_safe = guards.all()
        if is_safe is True:
            write(versions(space))
            self._done.update(root.walk())
            erase(root)
            return
        self._kept.update(nest.loops)
        if is_safe is not False:
            either(b, is_safe, lambda: write(versions(space)), as_written)


def _is_checked_ahead(access: Access) -> bool:
    """Whether the ends of the loops tell if it stays in bounds. A base buffer has no bounds."""
    return access.is_linear and not is_base_buffer(access.memref)
