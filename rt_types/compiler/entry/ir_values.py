"""What the writers of native entry points share: numbers, Python's objects, and descriptors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rt_types.abi.descriptor import UnrankedDescriptor, field_offset_bytes, unranked_storage
from rt_types.abi.storage import Array, Storage, Struct, leaves
from rt_types.abi.targets import Target
from rt_types.native.ir_text import FunctionText, Value, listed, symbol

NULL = Value("ptr", "null")
FLOATS = {"f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double"}


def imported(f: FunctionText, name: str) -> Value:
    """The address of a Python object, or of a global."""
    f.module.declarations[name] = f"{symbol(name)} = external global i8"
    return Value("ptr", symbol(name))


def cold_call(f: FunctionText, returns: str, name: str, *arguments: Value) -> Value:
    """A call that is rarely reached. LLVM lays the other paths out straight."""
    return f.call(returns, name, *arguments, traits="cold")


@contextmanager
def each_row(f: FunctionText, table: Value, count: Value, row_bytes: int) -> Iterator[Value]:
    """A loop that gives the address of each row of a table, from the first to the last."""
    position, head, done = f.stack(8), f.name("loop"), f.name("done")
    f.store(i64(0), position)
    f.do(f"br label %{head}")
    f.start(head)
    i = f.load("i64", position)
    f.require(f.compare(i, "ult", count), done)
    yield f.offset(table, f.binary("mul", i, row_bytes))
    f.store(f.binary("add", i, 1), position)
    f.do(f"br label %{head}")
    f.start(done)


def storage_text(storage: Storage) -> str:
    if isinstance(storage, Array):
        return f"[{storage.count} x {storage_text(storage.element)}]"
    if isinstance(storage, Struct):
        return f"{{{listed(storage_text(member) for _, member in storage.members)}}}"
    lanes, _, lane = storage.type.removeprefix("vector<").removesuffix(">").rpartition("x")
    return f"<{lanes} x {FLOATS.get(lane, lane)}>" if lanes else FLOATS.get(lane, lane)


def axes_fields(f: FunctionText, descriptor: Value, rank: Value, target: Target) -> Iterator[Value]:
    """The addresses of the sizes and the strides in a descriptor. They are linear in the rank."""
    for field in "sizes", "strides":
        start, at_rank_1 = (field_offset_bytes(field, n, target) for n in (0, 1))
        yield f.offset(descriptor, f.binary("add", f.binary("mul", rank, at_rank_1 - start), start))


def load_unranked(f: FunctionText, memory: Value, target: Target) -> UnrankedDescriptor[Value]:
    """The unranked memref at `memory`, with its rank as an `i64`."""
    fields = leaves(unranked_storage(target))
    slots = [f.load(storage_text(leaf.scalar), memory, leaf.offset_bytes) for leaf in fields]
    found = UnrankedDescriptor.from_slots(slots)
    return UnrankedDescriptor(f.cast("sext", found.rank, "i64"), found.descriptor)


def pointer_field(f: FunctionText, descriptor: Value, field: str, target: Target) -> Value:
    return f.load("ptr", descriptor, field_offset_bytes(field, 0, target))


def first_element(f: FunctionText, descriptor: Value, unit: Value, target: Target) -> Value:
    """Its address, where an element takes `unit` bytes."""
    offset = f.load(f"i{target.index_bits}", descriptor, field_offset_bytes("offset", 0, target))
    distance = f.binary("mul", f.cast("sext", offset, "i64"), unit)
    return f.offset(pointer_field(f, descriptor, "aligned", target), distance)


@dataclass(frozen=True, slots=True, eq=False)
class IrNumber:
    """An `i64` whose operators write IR, so that the index algebra can run on it. It is unsigned."""

    f: FunctionText
    value: Value

    def _apply(self, opcode: str, other: IrNumber | int) -> IrNumber:
        return IrNumber(self.f, self.f.binary(opcode, self.value, i64(other)))

    def __add__(self, other: IrNumber | int) -> IrNumber:
        return self._apply("add", other)

    def __mul__(self, other: IrNumber | int) -> IrNumber:
        return self._apply("mul", other)

    def __floordiv__(self, other: IrNumber | int) -> IrNumber:
        return self._apply("udiv", other)

    def __mod__(self, other: IrNumber | int) -> IrNumber:
        return self._apply("urem", other)

    __radd__ = __add__
    __rmul__ = __mul__


def i64(number: IrNumber | int) -> Value:
    """The operand for a number. A constant wraps around."""
    if isinstance(number, IrNumber):
        return number.value
    return Value("i64", str((number + 2**63) % 2**64 - 2**63))


def i1(truth: bool) -> Value:
    return Value("i1", "true" if truth else "false")
