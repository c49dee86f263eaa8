"""Loads, stores and atomic updates, by index or by position, and reads of a memref's metadata."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import AnyFloat, IntegerType, i64
from xdsl.ir import Block, Operation, Region, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.memref.atomics import ATOMIC_KINDS, combining_op
from rt_types.layout.algebra.strided import Strided
from rt_types.lowering import support
from rt_types.lowering.analysis.effects import is_base_buffer
from rt_types.lowering.ir import hints, llvm_ops
from rt_types.lowering.ir.builder import INDEX, Extent, refuse
from rt_types.lowering.ir.loops import inline
from rt_types.lowering.ir.symbols import WRITES_ALL
from rt_types.lowering.memref import bounds
from rt_types.lowering.memref.checked_sizes import in_bytes
from rt_types.lowering.memref.elements import byte_of, resized, slot_bits
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.lowering.memref.values import Unranked


def _checked(f: FunctionLowering, memref: SSAValue, index: Sequence[SSAValue]) -> list[Extent]:
    """A base buffer has no index to check, and yet its one element may be outside the memref."""
    if f.checked and is_base_buffer(memref):
        bounds.check_reinterpretation(f, memref, f.ranked(memref))
    f.check_index(memref, f.b.extents(index))
    return f.b.extents(index)


def _load(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    memref, *index = op.operands
    return [f.load(memref, _checked(f, memref, index))]


def _store(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    value, memref, *index = op.operands
    f.store(value, memref, _checked(f, memref, index), is_alone=WRITES_ALL in op.attributes)
    return []


def _load_at(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    (memref, position), (type,) = op.operands, op.result_types
    element, at = f.element(memref), f.b.extent(position)
    with _copying_hints(op):
        if type == element.type:
            return [f.load_at(memref, at)]
        return [llvm_ops.load(f.b, f.address_at(memref, at), type, element.align_bytes)]


def _store_at(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    value, memref, position = op.operands
    element, at = f.element(memref), f.b.extent(position)
    with _copying_hints(op):
        if value.type == element.type:
            f.store_at(value, memref, at, is_alone=WRITES_ALL in op.attributes)
        else:
            llvm_ops.store(f.b, value, f.address_at(memref, at), element.align_bytes)
    return []


@contextmanager
def _copying_hints(op: Operation) -> Iterator[None]:
    """The loads and stores that are emitted inside get the hints of `op`."""
    before = op.prev_op
    yield
    new, marks = op.prev_op, {n: op.attributes[n] for n in hints.OF_ACCESSES if n in op.attributes}
    while new is not None and new is not before:
        if new.name in hints.MEMORY_OPS:
            new.attributes |= marks
        new = new.prev_op


def _address(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    """This computes with integers, since a pointer outside its allocation would be poison."""
    b, memref, position = f.b, op.operands[0], f.b.extent(op.operands[1])
    start, bits = llvm_ops.number_of(b, f.ranked(memref).aligned), slot_bits(memref)
    if position == 0:
        return [start]
    if bits % 8:
        distance = b.integer(byte_of(position, bits)[0])
    else:
        distance = b.integer(in_bytes(b, position, bits // 8 or f.element(memref).size_bytes))
    return [b.value("arith.addi", [start, distance], i64)]


def _prefetch(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    support.call(f.b, "rt.prefetch", f.ranked(op.operands[0]).aligned, op.operands[1])
    return []


def _dim(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, memref, axis = f.b, f.memref(op.operands[0]), f.b.extent(op.operands[1])
    rank = memref.rank
    b.check(b.compare(axis, "ult", rank), "memref.dim asks for axis ", axis, " at rank ", rank)
    if isinstance(memref, Unranked):
        return [f.descriptors.load_index(memref, "sizes", axis)]
    size: Extent = 0
    for candidate, found in enumerate(memref.view.sizes):
        size = b.select(b.compare(axis, "eq", candidate), found, size)
    return [size]


def _metadata(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    memref = f.ranked(op.operands[0])
    view = memref.view
    return [memref.viewed_as(Strided(0, (), ())), view.offset, *view.sizes, *view.strides]


def _aligned_pointer(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    return [f.b.integer(llvm_ops.number_of(f.b, f.base(op.operands[0]).aligned), INDEX)]


def _atomic_update(
    f: FunctionLowering,
    op: Operation,
    element: Sequence[SSAValue],
    change: Callable[[SSAValue], SSAValue],
) -> Sequence[Result]:
    """A compare-and-swap loop. It gives the value that was replaced, as upstream does."""
    b, (memref, *index), type = f.b, element, op.results[0].type
    if not isinstance(type, AnyFloat | IntegerType) or type.bitwidth > 64:
        raise refuse(op, f"{type} cannot be updated atomically", "use a number of at most 64 bits")
    if slot_bits(memref):
        raise refuse(op, f"the elements of {memref.type} are packed", "leave out the layout's E(n)")
    f.check_index(memref, at := b.extents(index))
    stored = f.element(memref)
    address, size_bytes = f.address(memref, at), stored.size_bytes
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
        if kind == "assign":
            return value
        return f.b.value(combining_op(kind), [old, value], value.type)

    return _atomic_update(f, op, element, change)


def _generic_atomic_rmw(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    def change(old: SSAValue) -> SSAValue:
        return inline(f.b, op.regions[0].block, [old]).operands[0]

    return _atomic_update(f, op, op.operands, change)


RULES: dict[str, Rule] = {
    "memref.atomic_rmw": _atomic_rmw,
    "memref.dim": _dim,
    "memref.extract_aligned_pointer_as_index": _aligned_pointer,
    "memref.extract_strided_metadata": _metadata,
    "memref.generic_atomic_rmw": _generic_atomic_rmw,
    "memref.load": _load,
    "memref.rank": lambda f, op: [f.memref(op.operands[0]).rank],
    "memref.store": _store,
    "rt.address": _address,
    "rt.load": _load_at,
    "rt.prefetch": _prefetch,
    "rt.store": _store_at,
}
