"""Globals: flat arrays of stored elements."""

import math
import mmap
from collections.abc import Sequence
from typing import Any, cast

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    BytesAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    MemRefType,
    ModuleOp,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation

from rt_types.abi.descriptor import GLOBAL_MARK
from rt_types.abi.targets import Target
from rt_types.dialects import reading
from rt_types.layout.strided import Strided
from rt_types.lowering import llvm_ops, symbols
from rt_types.lowering.analysis.calls import call_graph
from rt_types.lowering.analysis.effects import effects_of
from rt_types.lowering.builder import refuse
from rt_types.lowering.editing import erase
from rt_types.lowering.memrefs.elements import StoredElement, stored_element
from rt_types.lowering.memrefs.function import FunctionLowering, Result, Rule
from rt_types.lowering.memrefs.values import Ranked
from rt_types.lowering.target_pass import blaming
from rt_types.types.shaped import has_identity_layout

MAX_GLOBAL_BYTES = 1 << 30
"""For all the globals of a module. Code reaches them by 32-bit displacements."""


def symbol_of(op: Operation) -> str:
    """The lowered name of a `memref.global`. One that is defined elsewhere keeps its own."""
    prefix = symbols.GLOBAL if reading.has(op, "initial_value") else ""
    return prefix + reading.text(op, "sym_name")


def lower_globals(module: ModuleOp, target: Target) -> dict[str, str]:
    """Replace each `memref.global`, and give the new name of each."""
    globals = [op for op in module.ops if op.name == "memref.global"]
    effects = effects_of(module, call_graph(module)).values() if globals else ()
    written = {root for effect in effects for root in effect.written}
    names, total_bytes = {}, 0
    for op in globals:
        name, type = reading.text(op, "sym_name"), reading.get(op, "type", MemRefType)
        if not has_identity_layout(type):
            raise refuse(op, f"{type} has a layout", "store it row-major, and take a view of that")
        with blaming(op):
            element = stored_element(type, target)
        count, value = math.prod(type.get_shape()), op.properties.get("initial_value")
        total_bytes += count * element.size_bytes
        if total_bytes > MAX_GLOBAL_BYTES:
            reason = f"the globals take {total_bytes} bytes, and the limit is {MAX_GLOBAL_BYTES}"
            raise refuse(op, reason, "pass large arrays as arguments")
        if reading.integer(op, "alignment") > mmap.PAGESIZE:
            reason = f"a loader aligns a global to at most {mmap.PAGESIZE} bytes"
            raise refuse(op, reason, "lower the alignment, or use memref.alloc")
        names[name] = symbol_of(op)
        lowered = llvm.GlobalOp(
            llvm_ops.array_type(count, element.stored),
            names[name],
            "external" if value is None else "internal",
            # A write to read-only memory is a crash, so a constant that may be written is not there.
            constant=reading.has(op, "constant") and name not in written,
            value=_stored_value(op, value, element, count),
            alignment=max(reading.integer(op, "alignment"), element.align_bytes),
        )
        lowered.location = op.location
        module.body.block.insert_op_before(lowered, op)
        erase(op)
    return names


def _stored_value(
    op: Operation, value: Attribute | None, element: StoredElement, count: int
) -> Attribute | None:
    if value is None or isinstance(value, UnitAttr):
        return None
    if not isinstance(value, DenseIntOrFPElementsAttr):
        raise refuse(op, f"its value is {value}", "write it as dense<...>")
    data, stored, lowered = value.data.data, element.stored, element.lowered
    if isinstance(element.type, ComplexType):
        stored = element.type
    elif isinstance(element.type, IntegerType | IndexType) and isinstance(lowered, IntegerType):
        data = _zero_extended(value, lowered.bitwidth, element.size_bytes)
    return DenseIntOrFPElementsAttr(TensorType(cast(Any, stored), [count]), BytesAttr(data))


def _zero_extended(value: DenseIntOrFPElementsAttr, bits: int, size_bytes: int) -> bytes:
    """xDSL stores an integer sign-extended, and an index always in 64 bits."""
    if bits == 8 * value.get_element_type().compile_time_size:
        return value.data.data
    numbers = (number % (1 << bits) for number in reading.integers_in(value))
    return b"".join(number.to_bytes(size_bytes, "little") for number in numbers)


def _get_global(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    aligned = llvm_ops.address_of(f.b, f.globals[reading.text(op, "name")])
    sizes = reading.type_of(op.results[0], MemRefType).get_shape()
    return [Ranked(llvm_ops.address(f.b, GLOBAL_MARK), aligned, Strided.row_major(sizes))]


RULES: dict[str, Rule] = {"memref.get_global": _get_global}
