"""What the writers of native entry points share: Python's objects, and descriptors in memory."""

from collections.abc import Iterator
from contextlib import contextmanager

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
    f.store(Value("i64", "0"), position)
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


def axes_field(
    f: FunctionText, descriptor: Value, field: str, rank: Value, target: Target
) -> Value:
    """The address of the sizes or the strides in a descriptor. It is linear in the rank."""
    start, at_rank_1 = (field_offset_bytes(field, n, target) for n in (0, 1))
    return f.offset(descriptor, f.binary("add", f.binary("mul", rank, at_rank_1 - start), start))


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
