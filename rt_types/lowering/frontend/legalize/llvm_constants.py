"""The values of `llvm` constants and globals, as trees of numbers and as bytes."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from xdsl.dialects import builtin, llvm
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr, VectorType
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.storage import Array, Storage, Struct
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.dialects.common import reading
from rt_types.dialects.llvm.symbols import string_bytes
from rt_types.lowering.ir.builder import Builder, array_attribute, refuse
from rt_types.lowering.memref.globals import flat_literal
from rt_types.types.llvm import AnyStructType, PackedStructType

Constant: TypeAlias = Attribute | dict[int, "Constant"] | None
"""A literal, the members of an aggregate that are not zero, or zero."""

ZEROS = ("llvm.mlir.poison", "llvm.mlir.undef", "llvm.mlir.zero")

_ZERO_LITERALS = ("#llvm.poison", "#llvm.undef", "#llvm.zero")


def memory_of(type: Attribute, target: Target) -> Storage:
    """As `storage_of`, but an array may have any length, since it is never held as a value."""
    if isinstance(type, llvm.LLVMArrayType):
        return Array(memory_of(type.type, target), max(type.size.data, 0))
    if isinstance(type, AnyStructType):
        members = ((str(i), memory_of(member, target)) for i, member in enumerate(type.types))
        return Struct(tuple(members), isinstance(type, PackedStructType))
    return storage_of(type, target)


def innermost(type: Attribute) -> tuple[Attribute, int]:
    """The element of nested arrays, and how many of it they hold."""
    count = 1
    while isinstance(type, llvm.LLVMArrayType):
        count *= type.size.data
        type = type.type
    return type, count


def _mismatch(op: Operation, value: Constant, type: Attribute) -> Exception:
    shown = str(value) if len(str(value)) < 80 else "its value"
    return refuse(op, f"{shown} is no literal of {type}", "give both the same type")


def _literal(op: Operation, value: Constant, type: Attribute) -> Attribute:
    """A number or a vector, with exactly the type that it is used as."""
    if isinstance(value, IntegerAttr) and isinstance(type, builtin.IntegerType):
        return IntegerAttr(value.value.data, type, truncate_bits=True)
    if isinstance(value, FloatAttr) and isinstance(type, builtin.AnyFloat):
        return FloatAttr(value.value.data, type)
    if isinstance(value, DenseIntOrFPElementsAttr) and isinstance(type, VectorType):
        lane = type.element_type
        if value.type.element_count() == type.element_count():
            if value.get_element_type() == lane:
                return DenseIntOrFPElementsAttr(type, value.data)
            if value.get_element_type().name == "index" and isinstance(lane, builtin.IntegerType):
                numbers = [
                    lane.normalized_value(n, truncate_bits=True) or 0
                    for n in reading.integers_in(value)
                ]
                return DenseIntOrFPElementsAttr(type, builtin.BytesAttr(lane.pack(numbers)))
    raise _mismatch(op, value, type)


def _members(
    op: Operation, value: Constant, type: Any
) -> Iterator[tuple[int, Constant, Attribute]]:
    """The position, the value and the type of each member of an aggregate that is not zero."""
    is_array = isinstance(type, llvm.LLVMArrayType)
    count = type.size.data if is_array else len(type.types)
    if (text := string_bytes(value) if isinstance(value, Attribute) else None) is not None:
        value = flat_literal(builtin.i8, len(text), text)
    if isinstance(value, builtin.ArrayAttr) and len(value) == count:
        value = dict(enumerate(value.data))
    elif isinstance(value, DenseIntOrFPElementsAttr) and is_array and count:
        value = _rows(op, value, type)
    if not isinstance(value, dict):
        raise _mismatch(op, value, type)
    for i, member in value.items():
        yield i, member, type.type if is_array else type.types.data[i]


def _rows(op: Operation, value: DenseIntOrFPElementsAttr, type: Any) -> dict[int, Constant]:
    count, element, data = type.size.data, value.get_element_type(), value.data.data
    length, rest = divmod(value.type.element_count(), count)
    is_scalar = not isinstance(type.type, llvm.LLVMArrayType | VectorType)
    if rest or not length or (is_scalar and length > 1):
        raise _mismatch(op, value, type)
    step, rows = len(data) // count, dict[int, Constant]()
    for i in range(count if any(data) else 0):
        part = data if len(value) == 1 else data[i * step : (i + 1) * step]
        row = flat_literal(element, length, part)
        rows[i] = row.get_attrs()[0] if is_scalar else row
    return rows


def _is_zero(value: Constant) -> bool:
    return value is None or (
        isinstance(value, builtin.UnregisteredAttr) and str(value) in _ZERO_LITERALS
    )


def _is_aggregate(type: Attribute) -> bool:
    return isinstance(type, llvm.LLVMArrayType | AnyStructType)


def materialize(b: Builder, op: Operation, value: Constant, type: Attribute) -> SSAValue:
    if not _is_zero(value) and not _is_aggregate(type):
        return b.value("arith.constant", (), type, value=_literal(op, value, type))
    whole = b.value("llvm.mlir.zero", (), type)
    for i, member, member_type in () if _is_zero(value) else _members(op, value, type):
        operands = [whole, materialize(b, op, member, member_type)]
        whole = b.value("llvm.insertvalue", operands, type, position=array_attribute((i,)))
    return whole


def evaluate(initializer: Operation) -> Constant:
    """What the region of a global returns."""
    known: dict[SSAValue, Constant] = {}
    global_type = initializer.properties["global_type"]

    def inserted(
        whole: Constant, type: Any, path: tuple[int, ...], member: Constant, is_shared: bool
    ) -> Constant:
        if not path:
            return member
        if not isinstance(whole, dict):
            whole = {} if _is_zero(whole) else {i: m for i, m, _ in _members(op, whole, type)}
        elif is_shared:
            whole = dict(whole)
        inner = type.type if isinstance(type, llvm.LLVMArrayType) else type.types.data[path[0]]
        whole[path[0]] = inserted(whole.get(path[0]), inner, path[1:], member, True)
        return whole

    for op in initializer.regions[0].blocks[0].ops:
        if op.name == "llvm.return" and op.operand_types == (global_type,):
            return known[op.operands[0]]
        if op.name == "llvm.insertvalue":
            whole, member = op.operands
            path, is_shared = reading.integers(op, "position"), not whole.has_one_use()
            result = inserted(known[whole], whole.type, path, known[member], is_shared)
            known[op.results[0]] = result
        elif op.name in ZEROS or op.name == "llvm.mlir.constant":
            known[op.results[0]] = op.properties.get("value")
        else:
            break
    reason = "the value of a global holds only numbers of its own type, and no address"
    raise refuse(op, reason, "store it in the global from a function")


def write(
    op: Operation, memory: memoryview, value: Constant, type: Attribute, target: Target
) -> None:
    """Put `value` at the start of `memory`, which is zero."""
    if _is_zero(value):
        return
    storage = memory_of(type, target)
    if isinstance(storage, Array | Struct) and _is_aggregate(type):
        for i, member, member_type in _members(op, value, type):
            if isinstance(storage, Array):
                offset = i * storage.element.size_bytes
            else:
                offset = storage.offsets_bytes[str(i)]
            write(op, memory[offset:], member, member_type, target)
        return
    literal: Any = _literal(op, value, type)
    if isinstance(literal, IntegerAttr):
        bits = literal.type.bitwidth
        data = (literal.value.data % (1 << bits)).to_bytes(storage.size_bytes, "little")
    elif isinstance(literal, FloatAttr) and literal.type.bitwidth <= 64:
        data = literal.type.pack([literal.value.data])
    elif (
        isinstance(type, VectorType)
        and (lane := type.element_type).bitwidth == 8 * lane.compile_time_size
    ):
        data = literal.data.data * (type.element_count() // len(literal))
    else:
        raise refuse(op, f"a global cannot start as a {type}", "store it from a function")
    memory[: len(data)] = data
