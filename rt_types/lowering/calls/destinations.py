"""Computing results in their out-parameters, in place of allocations that would be copied.

Nobody may be able to tell. So all checks move ahead of the first write, and at run time the outs
must have the right sizes and overlap nothing. Otherwise the results are allocated after all.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations, product

from xdsl.dialects.builtin import FunctionType, MemRefType, UnrankedMemRefType
from xdsl.ir import Operation, OpResult, SSAValue

from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.func import signature_of
from rt_types.lowering.ir import traits
from rt_types.lowering.ir.builder import Builder, Condition
from rt_types.lowering.ir.conditionals import either
from rt_types.lowering.ir.editing import entry_block, ops_in, replace
from rt_types.lowering.ir.symbols import COUNTED
from rt_types.lowering.loops.alias_checks import are_disjoint, byte_range, may_overlap_itself
from rt_types.lowering.loops.builder import LoopBuilder
from rt_types.types.layouts import placement_of

_PLAIN_USERS = (
    "func.return", "memref.copy", "memref.dim", "memref.load", "memref.store",
    "scf.for", "scf.yield",
)  # fmt: skip
_INFALLIBLE = (
    *_PLAIN_USERS, "memref.alloc", "memref.dealloc", "memref.get_global",
    "rt.borrow", "rt.release", "rt.view_as", "scf.condition", "scf.while",
)  # fmt: skip
"""Among the ops on tensors' buffers, these fail only for want of memory."""


def add_parameters(function: Operation, types: Sequence[MemRefType]) -> list[SSAValue]:
    entry, outputs = entry_block(function), signature_of(function).outputs.data
    added: list[SSAValue] = [entry.insert_arg(type, len(entry.args)) for type in types]
    function.properties["function_type"] = FunctionType.from_lists(entry.arg_types, outputs)
    function.properties.pop("arg_attrs", None)
    return added


def allocated_again(b: Builder, allocation: Operation) -> SSAValue:
    b.insert(copy := allocation.clone())
    return copy.results[0]


def copy_unless(b: Builder, is_in_place: Condition, source: SSAValue, out: SSAValue) -> None:
    def copy() -> None:
        b.op("memref.copy", [source, out])

    either(b, is_in_place, lambda: None, copy)


def _allocation(result: SSAValue) -> Operation | None:
    if not isinstance(result, OpResult) or result.op.name != "memref.alloc":
        return None
    is_dense = not placement_of(result.type) and not may_overlap_itself(result)
    is_plain = all(use.operation.name in _PLAIN_USERS for use in result.uses)
    return result.op if is_dense and is_plain and not reading.has(result.op, "alignment") else None


def _cannot_fail(op: Operation) -> bool:
    if op.name == "scf.for":
        return reading.constant_integer(op.operands[2]) == 1
    if op.name == "memref.copy":
        return COUNTED in getattr(op.operands[1].owner, "attributes", ())
    return op.name in _INFALLIBLE or traits.is_pure(op)


def write_in_place(function: Operation, target: Target) -> bool:
    """Give a function that writes no argument its outs as more arguments, if it can use them."""
    *ops, last = entry_block(function).ops
    results = [value for value in last.operands if isinstance(value.type, MemRefType)]
    fresh = {op: n for n, value in enumerate(results) if (op := _allocation(value))}
    is_sized = all(
        v.owner in fresh or reading.type_of(v, MemRefType).has_static_shape() for v in results
    )
    is_ranked = not any(isinstance(t, UnrankedMemRefType) for t in signature_of(function).inputs)
    if last.name != "func.return" or not (fresh and is_sized and is_ranked):
        return False
    if len(set(results)) < len(results) or not all(op in ops for op in fresh):
        return False
    users = [use.operation for alloc in fresh for use in alloc.results[0].uses]
    for op in (op for op in users if op.name == "memref.dim"):
        axis, sizes = reading.constant_integer(op.operands[1]), _sizes(op.operands[0])
        if axis is None or axis not in range(len(sizes)):
            return False
        replace(op, [Builder(op).index(sizes[axis])])
    ops, buffers = list(entry_block(function).ops), {op.results[0] for op in fresh}
    first = next(top for top in ops if any(buffers.intersection(op.operands) for op in ops_in(top)))
    hoisted, late = list[Operation](), set[SSAValue]()
    for top in ops[ops.index(first) :]:
        is_movable = top in fresh or top.name in ("memref.dim", "rt.check") or traits.is_pure(top)
        if is_movable and not top.regions and late.isdisjoint(top.operands):
            hoisted.append(top)
        elif top in fresh or not all(map(_cannot_fail, ops_in(top))):
            return False
        else:
            late.update(top.results)
    b = LoopBuilder(first, target)
    for op in hoisted:
        b.take(op)
    outs = add_parameters(function, [reading.type_of(value, MemRefType) for value in results])
    _choose_buffers(b, function, {op: outs[n] for op, n in fresh.items()}, outs)
    return True


def _sizes(memref: SSAValue) -> Sequence[SSAValue | int]:
    assert isinstance(memref, OpResult)
    return reading.mixed(reading.type_of(memref, MemRefType).get_shape(), memref.op.operands)


def _choose_buffers(
    b: LoopBuilder,
    function: Operation,
    fresh: Mapping[Operation, SSAValue],
    outs: Sequence[SSAValue],
) -> None:
    memrefs = [value for value in entry_block(function).args if isinstance(value.type, MemRefType)]
    ranges = [byte_range(b, memref) for memref in memrefs]
    ins, written = ranges[: -len(outs)], ranges[-len(outs) :]
    conditions: list[Condition] = [
        are_disjoint(b, *pair) for pair in (*product(ins, written), *combinations(written, 2))
    ]
    for op, out in fresh.items():
        pairs = zip(b.extents(_sizes(op.results[0])), b.view(out).sizes, strict=True)
        conditions += (b.compare(size, "eq", room) for size, room in pairs)
    is_usable = b.all(*conditions)
    for op, out in fresh.items():
        allocated = partial(allocated_again, b, op)
        given = b.value("rt.borrow", [out], out.type) if COUNTED in op.attributes else out
        replace(op, [either(b, is_usable, lambda given=given: given, allocated)])  # type: ignore[misc]
