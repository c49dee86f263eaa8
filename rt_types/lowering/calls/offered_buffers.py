"""Computing a call's results in buffers that nobody else can see, such as XLA's.

An allocation that runs at most once, and that is likely to become a result, takes that result's buffer
if it has its size. This is only a guess, so the caller checks where each result has ended up.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain

from xdsl.dialects.builtin import MemRefType, ModuleOp, StringAttr, i64
from xdsl.ir import BlockArgument, Operation, OpResult, Region, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.lowering.analysis.calls import redirect, referenced
from rt_types.lowering.calls.destinations import add_parameters, allocated_again
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.conditionals import either
from rt_types.lowering.ir.editing import ops_in, replace
from rt_types.lowering.ir.sizes import address_in, size_of
from rt_types.lowering.ir.symbols import unique_name
from rt_types.lowering.memref.allocation import dense_placement
from rt_types.types.layouts import placement_of

_WHOLE_VIEWS = (
    "memref.cast", "memref.collapse_shape", "memref.expand_shape", "memref.reshape",
    "rt.as_unique", "rt.borrow", "rt.lend", "rt.view_as",
)  # fmt: skip
_BRANCHES = ("scf.if", "scf.index_switch")
_MAX_BRANCHES = 100
"""How many a result is followed through."""


def allocate_in(outs: Mapping[SSAValue, SSAValue], module: ModuleOp) -> set[SSAValue]:
    """`outs` has a buffer for some results of a call. Gives those that an allocation may take."""
    calls, offered = _Calls(module), set()
    for result, out in outs.items():
        held = reading.type_of(out, MemRefType)
        for allocation in calls.origins(result):
            type = reading.type_of(allocation.results[0], MemRefType)
            is_dense = dense_placement(type) and placement_of(type) == placement_of(held)
            is_alike = is_dense and (type.shape == held.shape or not placement_of(type))
            if is_alike and type.element_type == held.element_type:
                _offer(allocation, calls.passed(out, _function_of(allocation)))
                offered.add(out)
    return offered


def _function_of(op: Operation) -> Operation:
    while op.name != "func.func":
        op = op.parent_op() or op
    return op


def _yielded(region: Region) -> Sequence[SSAValue]:
    assert region.block.last_op is not None
    return region.block.last_op.operands


class _Calls:
    """Follows values through the functions that have one block and one call."""

    def __init__(self, module: Operation) -> None:
        self._symbols = dict(symbols_of(module))
        self._sites: dict[str | None, list[Operation]] = defaultdict(list)
        self._add_sites(module)
        self._passed: dict[tuple[SSAValue, Operation], SSAValue] = {}
        self._origins: dict[SSAValue, list[Operation]] = {}
        self._cloned: set[Operation] = set()

    def _add_sites(self, root: Operation) -> None:
        for op in filter(referenced, ops_in(root)):
            self._sites[referenced(op)].append(op)

    def _site(self, function: Operation) -> Operation:
        (site,) = self._sites[reading.text(function, "sym_name")]
        return site

    def origins(self, result: SSAValue) -> list[Operation]:
        """The allocations that it may be, of which at most one runs. It never enters a loop."""
        self._origins, self._cloned = {}, set()
        return self._search(result, _MAX_BRANCHES)

    def _search(self, value: SSAValue, depth: int) -> list[Operation]:
        while following := self._source(value):
            value = following
        if not isinstance(value, OpResult):
            return []
        if (op := value.op).name not in _BRANCHES or not depth:
            return [op] if op.name == "memref.alloc" else []
        if value not in self._origins:
            sides = [self._search(_yielded(side)[value.index], depth - 1) for side in op.regions]
            earlier = (side for side in sides if not all(self._is_in(op, x) for x in side))
            self._origins[value] = next(earlier, [*chain.from_iterable(sides)])
        return self._origins[value]

    def _is_in(self, branch: Operation, op: Operation) -> bool:
        """Whether `op` runs only as a part of `branch`."""
        while not branch.is_ancestor(op):
            if not self._sites[reading.text(function := _function_of(op), "sym_name")]:
                return False
            op = self._site(function)
        return True

    def _source(self, value: SSAValue) -> SSAValue | None:
        if isinstance(value, BlockArgument):
            owner = value.block.parent_op()
            is_parameter = owner is not None and owner.name == "func.func"
            return self._site(owner).operands[value.index] if owner and is_parameter else None
        assert isinstance(value, OpResult)
        if (op := value.op).name in _WHOLE_VIEWS:
            return op.operands[0]
        if op.name == "func.call" and (callee := self._own_callee(op)):
            return _yielded(callee.regions[0])[value.index]
        initial = {"scf.for": op.operands[3:], "scf.while": op.operands}.get(op.name, ())
        return next((x for x in initial[value.index :][:1] if x.type == value.type), None)

    def _own_callee(self, call: Operation) -> Operation | None:
        """The last of a model's layers shares its function with the others, and so gets a copy."""
        callee = self._symbols.get(name := reading.text(call, "callee"))
        if callee is None or len(callee.regions[0].blocks) != 1:
            return None
        if len(self._sites[name]) == 1:
            return callee
        if callee in self._cloned:
            return None
        self._cloned.add(callee)
        Builder(callee).insert(copy := callee.clone())
        own = unique_name(name, ".own", set(self._symbols))
        copy.properties["sym_name"], self._symbols[own] = StringAttr(own), copy
        redirect([call], {name: own})
        self._sites[name].remove(call)
        self._sites[own].append(call)
        self._add_sites(copy)
        return copy

    def passed(self, out: SSAValue, function: Operation) -> SSAValue:
        """`out` in a function that its own reaches."""
        if function.is_ancestor(out.owner):
            return out
        if (out, function) not in self._passed:
            site = self._site(function)
            site.operands = [*site.operands, self.passed(out, _function_of(site))]
            type = reading.type_of(out, MemRefType)
            (self._passed[out, function],) = add_parameters(function, [type])
        return self._passed[out, function]


def _offer(allocation: Operation, out: SSAValue) -> None:
    b, type = Builder(allocation), reading.type_of(allocation.results[0], MemRefType)
    held = reading.type_of(out, MemRefType).get_shape()
    sizes = b.extents(reading.mixed(type.get_shape(), allocation.operands))
    room = [size_of(b, out, axis) if size < 0 else size for axis, size in enumerate(held)]
    pairs = zip(sizes, room, strict=True) if placement_of(type) else [map(math.prod, (sizes, room))]
    fits = b.all(*(b.compare(size, "eq", other) for size, other in pairs))
    if alignment := reading.integer(allocation, "alignment"):
        address = address_in(b, out)
        excess = b.value("arith.andi", [address, b.integer(alignment - 1)], i64)
        fits = b.all(fits, b.cmpi("eq", excess, b.integer(0)))

    taken = partial(b.value, "rt.view_as", [out, *allocation.operands], type)
    replace(allocation, [either(b, fits, taken, partial(allocated_again, b, allocation))])
