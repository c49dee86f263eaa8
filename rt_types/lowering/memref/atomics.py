"""Atomic updates: compute the new value, and try again if another thread came between."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import AnyFloat, IntegerType, i64
from xdsl.ir import Block, Operation, Region, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.memref.atomics import ATOMIC_KINDS
from rt_types.lowering import support
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.loops import inline
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.lowering.memref.packed import resized

_ARITH_NAMES = {"maxs": "maxsi", "maxu": "maxui", "mins": "minsi", "minu": "minui"}


def _update(
    f: FunctionLowering,
    op: Operation,
    element: Sequence[SSAValue],
    change: Callable[[SSAValue], SSAValue],
) -> Sequence[Result]:
    """Gives the value that was replaced, as upstream does."""
    b, (memref, *index), type = f.b, element, op.results[0].type
    if not isinstance(type, AnyFloat | IntegerType) or type.bitwidth > 64:
        raise refuse(op, f"{type} cannot be updated atomically", "use a number of at most 64 bits")
    if f.slot_bits(memref):
        raise refuse(op, f"the elements of {memref.type} are packed", "leave out the layout's E(n)")
    f.check_index(memref, f.b.extents(index))
    stored = f.element(memref)
    address, size_bytes = f.address(memref, f.b.extents(index)), stored.size_bytes
    attempt, again = Block(arg_types=[i64]), Block(arg_types=[i64])
    first = support.call(b, "rt.atomic_load", address, size_bytes)
    loop = b.op("scf.while", first, [i64], regions=[Region(attempt), Region(again)])
    with b.at(attempt):
        (expected,) = attempt.args
        desired = resized(b, stored.to_bits(b, change(stored.from_bits(b, expected))), 64)
        (found,) = support.call(b, "rt.compare_exchange", address, size_bytes, expected, desired)
        b.op("scf.condition", [b.cmpi("ne", found, expected), found])
    with b.at(again):
        b.op("scf.yield", again.args)
    return [stored.from_bits(b, loop.results[0])]


def _atomic_rmw(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    (value, *element), kind = op.operands, ATOMIC_KINDS[reading.integer(op, "kind")]

    def change(old: SSAValue) -> SSAValue:
        name = f"arith.{_ARITH_NAMES.get(kind, kind)}"
        return value if kind == "assign" else f.b.value(name, [old, value], value.type)

    return _update(f, op, element, change)


def _generic_atomic_rmw(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    def change(old: SSAValue) -> SSAValue:
        return inline(f.b, op.regions[0].block, [old]).operands[0]

    return _update(f, op, op.operands, change)


RULES: dict[str, Rule] = {
    "memref.atomic_rmw": _atomic_rmw,
    "memref.generic_atomic_rmw": _generic_atomic_rmw,
}
