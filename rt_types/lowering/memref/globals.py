"""Globals: flat arrays of stored elements, or the bytes of another layout."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

from xdsl.dialects import builtin, llvm
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerType, MemRefType, TensorType
from xdsl.ir import Attribute, Operation

from rt_types.abi.descriptor import GLOBAL_MARK
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.dialects.common import reading
from rt_types.dialects.syntax.blobs import Bytes
from rt_types.dialects.syntax.literals import bytes_attribute, zero_extended
from rt_types.dialects.syntax.sparse import SparseAttr
from rt_types.layout.algebra.strided import UNKNOWN, Strided
from rt_types.layout.algebra.tiling import Number, ceil_div
from rt_types.lowering.analysis.calls import call_graph
from rt_types.lowering.analysis.effects import effects_of
from rt_types.lowering.ir import llvm_ops, symbols
from rt_types.lowering.ir.builder import Index, refuse
from rt_types.lowering.ir.constants import imported_bytes
from rt_types.lowering.ir.editing import erase
from rt_types.lowering.ir.target_pass import blaming
from rt_types.lowering.memref.allocation import dense_placement
from rt_types.lowering.memref.elements import StoredElement, stored_element
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.lowering.memref.values import Ranked
from rt_types.types.shaped import descriptor_view, has_identity_layout, static_view

MAX_GLOBAL_BYTES = 1 << 30
"""For the globals of a module, less their large values. Code reaches them by 32-bit displacements."""

_MAX_ADDED_SLOTS = 1 << 24
"""The compiler writes out each slot of a value that has a layout, padding and splats too."""
_CHUNK_ELEMENTS = 1 << 16


def flat_literal(element: Any, count: int, data: Bytes) -> DenseIntOrFPElementsAttr:
    """A `dense` literal of rank 1. `data` has all the elements, or one that stands for all."""
    return DenseIntOrFPElementsAttr(TensorType(element, [count]), bytes_attribute(data))


def symbol_of(op: Operation) -> str:
    """The lowered name of a `memref.global`. One that is defined elsewhere keeps its own."""
    name = reading.text(op, "sym_name")
    return symbols.mangled(symbols.GLOBAL, name) if reading.has(op, "initial_value") else name


def lower_globals(module: builtin.ModuleOp, target: Target) -> dict[str, str]:
    """Replace each `memref.global`, and give the new name of each."""
    globals = [op for op in module.ops if op.name == "memref.global"]
    effects = effects_of(module, call_graph(module)).values() if globals else ()
    written = {root for effect in effects for root in effect.written}
    names, total_bytes = {}, 0
    for op in globals:
        name, type = reading.text(op, "sym_name"), reading.get(op, "type", MemRefType)
        with blaming(op):
            element, size_bytes = stored_element(type, target), size_bytes_of(op, target)
        value = op.properties.get("initial_value")
        total_bytes += size_bytes - imported_bytes(value, size_bytes)
        if total_bytes > MAX_GLOBAL_BYTES:
            reason = f"the globals take {total_bytes} bytes, and the limit is {MAX_GLOBAL_BYTES}"
            raise refuse(op, reason, "pass large arrays as arguments")
        if reading.integer(op, "alignment") > mmap.PAGESIZE:
            reason = f"a loader aligns a global to at most {mmap.PAGESIZE} bytes"
            raise refuse(op, reason, "lower the alignment, or use memref.alloc")
        names[name] = symbol_of(op)
        array_type, data = _contents(op, value, element, size_bytes)
        lowered = llvm.GlobalOp(
            array_type,
            names[name],
            "external" if value is None else "internal",
            # A write to read-only memory is a crash, so a constant that may be written is not there.
            constant=reading.has(op, "constant") and name not in written,
            value=data,
            alignment=max(reading.integer(op, "alignment"), element.align_bytes),
        )
        lowered.location = op.location
        module.body.block.insert_op_before(lowered, op)
        erase(op)
    return names


def size_bytes_of(op: Operation, target: Target) -> int:
    """The storage of a `memref.global`, with its padding."""
    type = reading.get(op, "type", MemRefType)
    storage_of(type, target)
    count, _, slot_bits = _slots(op, stored_element(type, target))
    return int(ceil_div(count * slot_bits, 8))


class _Slots(NamedTuple):
    length: int
    position: Callable[[Sequence[Number]], Number]
    bits: int


def _slots(op: Operation, element: StoredElement) -> _Slots:
    type, bits = reading.get(op, "type", MemRefType), 8 * element.size_bytes
    sizes = type.get_shape()
    if placement := dense_placement(type):
        position = partial(placement.position, sizes)
        return _Slots(placement.slot_count(sizes), position, placement.slot_bits or bits)
    view: Any = static_view(type)
    if UNKNOWN in (view.offset, *view.strides):
        raise refuse(op, f"{type} has a dynamic stride or offset", "state each as a number")
    if 0 in sizes:
        return _Slots(0, view.position, bits)
    steps = [(size - 1) * stride for size, stride in zip(sizes, view.strides, strict=True)]
    low = view.offset + sum(min(step, 0) for step in steps)
    high = view.offset + sum(max(step, 0) for step in steps)
    if low < 0:
        raise refuse(op, f"{type} has elements before its storage", f"add {-low} to the offset")
    return _Slots(high + 1, view.position, bits)


def _contents(
    op: Operation, value: Attribute | None, element: StoredElement, size_bytes: int
) -> tuple[Attribute, Attribute | None]:
    """The type of the lowered global, and its value unless that is undefined."""
    type, slots = reading.get(op, "type", MemRefType), _slots(op, element)
    is_packed = slots.bits != 8 * element.size_bytes
    count, stored = (size_bytes, builtin.i8) if is_packed else (slots.length, element.stored)
    array_type = llvm_ops.array_type(count, stored)
    if value is None or isinstance(value, builtin.UnitAttr):
        return array_type, None
    if isinstance(value, builtin.DenseResourceAttr):
        return array_type, value
    sparse = value if isinstance(value, SparseAttr) else None
    value = value if sparse is None else sparse.values
    if not isinstance(value, DenseIntOrFPElementsAttr):
        raise refuse(op, f"its value is {value}", "write it as dense<...>")
    data: Bytes = value.data.data
    lowered = element.lowered
    is_integer = isinstance(element.type, IntegerType | builtin.IndexType)
    if is_integer and isinstance(lowered, IntegerType):
        data = zero_extended(value, lowered.bitwidth, element.size_bytes)
    written: Any = element.type if isinstance(element.type, builtin.ComplexType) else stored
    if sparse is not None:
        if is_packed:
            reason = f"a large sparse value cannot be packed as {type}"
            raise refuse(op, reason, "write it as dense<...>")
        positions = builtin.DenseArrayBase.from_list(builtin.i64, _sparse_positions(sparse, slots))
        values = flat_literal(written, len(value), data)
        return array_type, SparseAttr(TensorType(written, [count]), positions, values)
    fills_all = len(value) == 1 and slots.length == type.element_count() and not is_packed
    if not has_identity_layout(type) and not fills_all:
        if not any(data):
            return array_type, None
        data = _laid_out(op, data, len(value), slots)
    return array_type, flat_literal(written, count, data)


def _sparse_positions(sparse: SparseAttr, slots: _Slots) -> list[int]:
    import numpy as np

    index = np.unravel_index(reading.integers_in(sparse.positions), sparse.type.get_shape())
    return list(map(int, np.ravel(slots.position(index))))


def _laid_out(op: Operation, data: Bytes, given: int, slots: _Slots) -> Bytes:
    """`data` holds `given` elements: all of them in row-major order, or one that stands for all."""
    import numpy as np

    from rt_types.layout.storage import scattered

    type = reading.get(op, "type", MemRefType)
    if slots.length > given + _MAX_ADDED_SLOTS:
        raise refuse(
            op,
            f"its value grows from {given} elements to {slots.length} slots when it is laid out",
            "pass it as an argument, or leave it uninitialized and use linalg.fill",
        )
    elements, sizes = np.frombuffer(data, np.uint8).reshape(given, -1), type.get_shape()

    def chunks() -> Iterator[tuple[Any, Any]]:
        taken = np.zeros(slots.length, bool)
        for first in range(0, type.element_count(), _CHUNK_ELEMENTS):
            numbers = np.arange(first, min(first + _CHUNK_ELEMENTS, type.element_count()))
            index = np.unravel_index(numbers, sizes) if sizes else ()
            positions = np.broadcast_to(slots.position(index), numbers.shape)
            taken[positions] = True
            yield elements[numbers % given], positions
        if np.count_nonzero(taken) < type.element_count():
            reason = f"{type} gives several indices one element"
            raise refuse(op, reason, "store it row-major, and take a view of that")

    return scattered(chunks(), slots.length, slots.bits)


def _get_global(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    aligned = llvm_ops.address_of(f.b, f.globals[reading.text(op, "name")])
    view = descriptor_view(reading.type_of(op.results[0], MemRefType))
    return [Ranked(llvm_ops.address(f.b, GLOBAL_MARK), aligned, cast("Strided[Index]", view))]


RULES: dict[str, Rule] = {"memref.get_global": _get_global}
