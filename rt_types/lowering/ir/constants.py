"""Constants of any type: a given number, or a placeholder where the value does not matter."""

from typing import Any

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    BytesAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    StringAttr,
    TensorType,
    UnitAttr,
    UnrankedMemRefType,
    UnrankedTensorType,
    VectorType,
)
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.storage import leaves
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.rules import signless
from rt_types.lowering.ir.target_pass import blaming

_MAX_INLINE_BYTES = 4096


def imported_bytes(value: object, size_bytes: int) -> int:
    """How much of a global's value the code does not hold. The driver supplies it, past LLVM."""
    if isinstance(value, DenseIntOrFPElementsAttr) and len(value.data.data) > _MAX_INLINE_BYTES:
        return min(len(value.data.data), size_bytes)
    return size_bytes if isinstance(value, DenseResourceAttr) else 0


def _attribute(value: float, type: Attribute) -> Attribute:
    if isinstance(type, AnyFloat):
        return FloatAttr(float(value), type)
    assert isinstance(type, IntegerType | IndexType)
    return IntegerAttr(int(value), type, truncate_bits=True)


def number(b: Builder, value: float, type: Attribute) -> SSAValue:
    """A vector has it in each lane."""
    if isinstance(type, VectorType):
        lane: Any = _attribute(value, type.element_type)
        return dense(b, type, lane.type.pack([lane.value.data]))
    plain = signless(type)
    return b.relabel(b.value("arith.constant", (), plain, value=_attribute(value, plain)), type)


def dense(b: Builder, type: "VectorType[Any]", data: bytes) -> SSAValue:
    """`data` holds each lane as xDSL packs it, or one lane that stands for all."""
    return b.value(
        "arith.constant", (), type, value=DenseIntOrFPElementsAttr(type, BytesAttr(data))
    )


def constant_global(b: Builder, name: str, type: MemRefType, value: Attribute) -> None:
    """Define a private one. The cursor must be in the module's own block."""
    symbol = {"sym_name": StringAttr(name), "sym_visibility": StringAttr("private")}
    b.op("memref.global", **symbol, type=type, initial_value=value, constant=UnitAttr())  # type: ignore[arg-type]


def placeholder(b: Builder, op: Operation, type: Attribute, target: Target) -> SSAValue:
    """Zero, or a memref whose descriptor is all zeros."""
    if isinstance(type, AnyFloat | IntegerType | IndexType):
        return number(b, 0, type)
    if isinstance(type, ComplexType):
        parts = ArrayAttr([_attribute(0, type.element_type)] * 2)
        return b.value("complex.constant", (), type, value=parts)
    if isinstance(type, VectorType):
        return _zeros(b, op, type, target)
    if isinstance(type, TensorType):
        return b.value(
            "tensor.empty", [b.constant(0) for size in type.get_shape() if size < 0], type
        )
    if isinstance(type, UnrankedTensorType):
        return b.value(
            "tensor.cast", [placeholder(b, op, TensorType(type.element_type, []), target)], type
        )
    if isinstance(type, UnrankedMemRefType):  # Its descriptor must be there to be read.
        ranked = MemRefType(type.element_type, [], memory_space=type.memory_space)
        return b.value("memref.cast", [placeholder(b, op, ranked, target)], type)
    if not isinstance(type, MemRefType):
        raise refuse(op, f"{type} has no value to start from", "use a number, a vector or a memref")
    with blaming(op):
        storage = storage_of(type, target)
    slots = [
        llvm_ops.address(b, 0) if slot == llvm_ops.POINTER else b.constant(0, slot)
        for slot in (llvm_ops.llvm_type(leaf.scalar) for leaf in leaves(storage))
    ]
    return b.relabel(llvm_ops.pack(b, storage, slots), type)


def _zeros(b: Builder, op: Operation, type: VectorType, target: Target) -> SSAValue:
    lane = type.element_type
    if isinstance(lane, AnyFloat | IntegerType) and lane.bitwidth <= 64:
        return dense(b, type, bytes(lane.compile_time_size))
    return b.value("vector.broadcast", [placeholder(b, op, lane, target)], type)
