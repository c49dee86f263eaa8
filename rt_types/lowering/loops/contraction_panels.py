"""Giving a constant operand of contractions the layout of panels, so that no call has to pack it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import prod
from typing import TypeAlias

from xdsl.dialects.builtin import FunctionType, MemRefType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import is_public, signature_of
from rt_types.layout.xla.values import Layout
from rt_types.lowering.analysis.calls import referenced
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.loops.contraction import find_contraction
from rt_types.lowering.loops.nest import Nest, constant_of, read_nest
from rt_types.lowering.loops.tiling import estimated_stride
from rt_types.native.contraction.structs import FEW_ROWS, PANEL_COLUMNS
from rt_types.types.layouts import LayoutAttr, placement_of

_Member: TypeAlias = Operation | SSAValue

_MAX_ROWS = 256
"""To pack the operand for so many rows takes about 3% of the time, which is not worth its memory."""


def pack_constants(module: ModuleOp, globals: Sequence[Operation]) -> None:
    """Retype each of these globals that only contractions read, and all in the same way."""
    flow = _Flow(module, globals) if globals else None
    for start in globals:
        if flow and (found := flow.connected_to(start)):
            members, loads = found
            if len(layouts := set(map(_layout_for, loads))) == 1 and (layout := layouts.pop()):
                _retype(members, reading.get(start, "type", MemRefType), layout)


class _Flow:
    """Where globals flow, which may be into functions that the layers of a model share."""

    def __init__(self, module: ModuleOp, globals: Sequence[Operation]) -> None:
        self._symbols = symbols_of(module)
        self._free = {op for op in globals if reading.has(op, "constant") and not is_public(op)}
        self._users: dict[Operation | None, list[Operation]] = defaultdict(list)
        for op in ops_in(module):
            name = reading.text(op, "name") if op.name == "memref.get_global" else referenced(op)
            self._users[self._symbols.get(name or "")].append(op)
        self._seen: set[_Member] = set()

    def connected_to(self, start: Operation) -> tuple[list[_Member], list[Operation]] | None:
        """The globals and values that must have its type, and the other ops that use them. None if
        one of them cannot change."""
        members, users, pending, is_free = [], [], list[_Member | None]([start]), True
        while pending:
            if (member := pending.pop()) is None:
                is_free = False
            elif member not in self._seen:
                self._seen.add(member)
                members.append(member)
                pending += self._sources(member)
                for use in member.uses if isinstance(member, SSAValue) else ():
                    if use.operation.name == "func.call":
                        callee = self._symbols[reading.text(use.operation, "callee")]
                        body = callee.regions[0].first_block
                        pending.append(body.args[use.index] if body else None)
                    elif use.operation.name in ("rt.borrow", "rt.release", "rt.retain"):
                        pending += use.operation.results
                    else:
                        users.append(use.operation)
        return (members, users) if is_free else None

    def _sources(self, member: _Member) -> Sequence[_Member | None]:
        if isinstance(member, Operation):
            return [op.results[0] for op in self._users[member]] if member in self._free else [None]
        if isinstance(owner := member.owner, Operation):
            if owner.name == "memref.get_global":
                return [self._symbols[reading.text(owner, "name")]]
            return owner.operands if owner.name == "rt.borrow" else [None]
        function = owner.parent_op()
        if not function or function.name != "func.func" or owner.prev_block or is_public(function):
            return [None]
        position, calls = owner.args.index(member), self._users[function]
        return [op.operands[position] if op.name == "func.call" else None for op in calls]


def _retype(members: Sequence[_Member], type: MemRefType, layout: Layout) -> None:
    packed = MemRefType(type.element_type, type.shape, LayoutAttr(layout), type.memory_space)
    for member in members:
        if isinstance(member, Operation):
            member.properties["type"] = packed
            continue
        Rewriter.replace_value_with_new_type(member, packed)
        if isinstance(block := member.owner, Block) and (function := block.parent_op()):
            outputs = signature_of(function).outputs.data
            function.properties["function_type"] = FunctionType.from_lists(block.arg_types, outputs)


def _nests_around(op: Operation) -> Iterator[Nest]:
    """From the outside in, as loop optimisation meets them."""
    loops = []
    while (parent := op.parent_op()) and parent.name == "scf.for":
        loops.append(op := parent)
    return filter(None, map(read_nest, reversed(loops)))


def _layout_for(load: Operation) -> Layout | None:
    """None unless it loads a factor from a matrix that the microkernel reads by vectors."""
    if load.name != "memref.load" or len(load.operands) != 3 or not load.results[0].has_one_use():
        return None
    nest = next(_nests_around(load), None)
    if not nest or not (found := find_contraction(nest)):
        return None
    groups, (output,), variables = found.groups, nest.written, nest.induction_variables
    if load.results[0] not in found.product.operands or not (groups.rows and groups.columns):
        return None
    columns = min(
        groups.rows, groups.columns, key=lambda loops: estimated_stride(output, loops[-1])
    )
    loops, subscripts = [*columns, *groups.depth], load.operands[1:]
    if len(loops) != 2 or set(subscripts) != {variables[loop] for loop in loops}:
        return None
    rows = groups.rows if columns is groups.columns else groups.columns
    is_static = all(constant_of(nest.loops[loop].operands[1]) is not None for loop in rows)
    if is_static and not FEW_ROWS < prod(nest.estimated_counts[loop] for loop in rows) <= _MAX_ROWS:
        return None
    across, down = (subscripts.index(variables[loop]) for loop in loops)
    sizes = (type := reading.type_of(load.operands[0], MemRefType)).get_shape()
    is_whole = all(constant_of(nest.loops[loop].operands[0]) == 0 for loop in loops)
    if not is_whole or placement_of(type) or sizes[across] % PANEL_COLUMNS:
        return None
    return Layout([across, down], [(sizes[down], PANEL_COLUMNS)])
