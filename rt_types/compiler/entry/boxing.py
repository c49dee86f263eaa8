"""The native code that turns a kernel's results into Python's objects."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rt_types.abi.descriptor import GLOBAL_MARK, UnrankedDescriptor
from rt_types.abi.packing.specs import MemRefSpec
from rt_types.compiler.entry import ir_values
from rt_types.compiler.entry.ir_values import NULL, i1, i64, imported, pointer_field
from rt_types.compiler.plan import CallPlan, Parameter, Result, dtype_symbol
from rt_types.elements import Kind
from rt_types.lowering.emit.conversions import convert_float
from rt_types.native.cpython.objects import Kernel
from rt_types.native.ir_text import FunctionText, ModuleText, Value

_FIND = "py.find_owner"
_ROW_BYTES = 24
"""An owner in a table: its `allocated` pointer, its object, and whether it is writable."""
_MAX_INLINE_OWNERS = 4
"""A result that may view more arguments searches a table of them, to keep the code linear."""


def _kernel_field(f: FunctionText, kernel: Value, name: str) -> Value:
    return f.call("ptr", "PyTuple_GetItem", kernel, i64(Kernel._fields.index(name)))


def _none(f: FunctionText) -> Value:
    """A new reference. From Python 3.12 on nobody counts those of None."""
    none = imported(f, "py.none")
    if sys.version_info < (3, 12):
        f.store(f.binary("add", f.load("i64", none), 1), none)
    return none


def points_into(
    f: FunctionText, pointer: Value, globals: Iterable[tuple[str, int] | None]
) -> Value:
    """Whether `pointer` points into any of some globals, each a symbol and a size in bytes."""
    answer, address = i1(False), f.cast("ptrtoint", pointer, "i64")
    for name, size_bytes in filter(None, globals):
        start = f.cast("ptrtoint", imported(f, name), "i64")
        is_inside = f.compare(f.binary("sub", address, start), "ult", size_bytes)
        answer = f.binary("or", answer, is_inside)
    return answer


def _define_find(module: ModuleText) -> None:
    with module.function(_FIND, "ptr", ["ptr", "i64", "ptr", "ptr", "ptr"]) as f:
        (table, count, wanted, default, flag), found = f.parameters, f.stack(8)
        f.store(default, found)
        f.store(i1(True), flag)
        with (
            ir_values.each_row(f, table, count, _ROW_BYTES) as row,
            f.when(f.compare(f.load("ptr", row), "eq", wanted)),
        ):
            f.store(f.load("ptr", row, 8), found)
            f.store(f.binary("and", f.load("i1", flag), f.load("i1", row, 16)), flag)
        f.do(f"ret {f.load('ptr', found)}")


@dataclass
class Boxing:
    """Each method gives a new reference, or null with an exception set."""

    f: FunctionText
    plan: CallPlan
    kernel: Value
    record: Value
    owners: Value
    context: Value

    def __post_init__(self) -> None:
        count = len(self.plan.results)
        self._arrays = self.f.stack(_ROW_BYTES * count) if count > 1 else NULL
        """The table of the arrays so far, whose memory later ones may share."""
        self._count = 0
        self._tables: dict[tuple[int, ...], Value] = {}
        """The table of each set of parameters."""

    def all(self, values: Sequence[Value], failed: str) -> Value:
        """From the results' addresses: None, the only result, or a tuple.

        On a failure, goes to the block `failed`.
        """
        f = self.f
        if not values:
            return _none(f)
        if len(values) == 1:
            return self._one(0, values[0])
        boxes = f.call("ptr", "PyTuple_New", i64(len(values)))
        f.require(f.compare(boxes, "ne", NULL), failed)
        release, done = f.name("release"), f.name("boxed")
        for position, memory in enumerate(values):
            box = self._one(position, memory)
            f.require(f.compare(box, "ne", NULL), release)
            f.call("i32", "PyTuple_SetItem", boxes, i64(position), box)
        f.do(f"br label %{done}")
        f.start(release)
        f.call("void", "Py_DecRef", boxes)
        f.do(f"br label %{failed}")
        f.start(done)
        return boxes

    def _one(self, position: int, memory: Value) -> Value:
        f, result = self.f, self.plan.results[position]
        kind = result.type.element.kind
        if isinstance(result.type, MemRefSpec):
            array = self._array(result, memory)
            if not result.needs_decoder:
                return array
            return f.call("ptr", "py.convert", self._decoder(position), array)
        storage = self.plan.storage(result)
        if result.needs_decoder:
            size = i64(storage.size_bytes)
            return f.call("ptr", "py.decode", self._decoder(position), memory, size)
        value = f.load(ir_values.storage_text(storage), memory)
        if kind is Kind.COMPLEX:
            type = "float" if result.type.element.bits == 64 else "double"
            parts = (f.value(type, f"extractvalue {value}, {i}") for i in range(2))
            doubles = [f.cast("fpext", part, "double") for part in parts]
            return f.call("ptr", "PyComplex_FromDoubles", *doubles)
        if kind is Kind.FLOAT:
            return f.call("ptr", "PyFloat_FromDouble", convert_float(f, value, "double"))
        widen, maker = {
            Kind.BOOL: ("zext", "PyBool_FromLong"),
            Kind.UNSIGNED: ("zext", "PyLong_FromUnsignedLongLong"),
        }.get(kind, ("sext", "PyLong_FromLongLong"))
        number = f.cast("ptrtoint" if value.type == "ptr" else widen, value, "i64")
        return f.call("ptr", maker, number)

    def _decoder(self, position: int) -> Value:
        decoders = _kernel_field(self.f, self.kernel, "decoders")
        return self.f.call("ptr", "PyTuple_GetItem", decoders, i64(position))

    def _descriptor(self, type: MemRefSpec, memory: Value) -> UnrankedDescriptor[Value]:
        """The rank, and the ranked descriptor, of the memref that is stored at `memory`."""
        if type.rank is not None:
            return UnrankedDescriptor(i64(type.rank), memory)
        return ir_values.load_unranked(self.f, memory, self.plan.target)

    def _array(self, result: Result, memory: Value) -> Value:
        assert isinstance(result.type, MemRefSpec)
        f, target, unit = self.f, self.plan.target, result.type.element.size_bytes
        found = self._descriptor(result.type, memory)
        rank, descriptor = found.rank, found.descriptor
        allocated = pointer_field(f, descriptor, "allocated", target)
        aligned = pointer_field(f, descriptor, "aligned", target)
        array = f.call(
            "ptr",
            "py.view",
            self.context,
            allocated,
            *self._owner(result, allocated, aligned),
            imported(f, dtype_symbol(result.type.element)),
            i64(unit),
            ir_values.first_element(f, descriptor, i64(unit), target),
            rank,
            *ir_values.axes_fields(f, descriptor, rank, target),
        )
        if self._arrays != NULL:
            self._store_row(self._arrays, self._count, (allocated, array, i1(True)))
            self._count += 1
        return array

    def _store_row(self, table: Value, row: int, owner: Sequence[Value]) -> None:
        for column, value in enumerate(owner):
            self.f.store(value, table, _ROW_BYTES * row + 8 * column)

    def _argument(self, index: int) -> tuple[Value, Value, Value]:
        """A parameter as an owner."""
        f, parameter = self.f, self.plan.parameters[index]
        flag = f.load("i8", self.record, self.plan.writable_offset_bytes(parameter))
        owner = f.load("ptr", self.owners, 8 * index)
        return self._allocated(parameter), owner, f.cast("trunc", flag, "i1")

    def _search(
        self, table: Value, count: int, allocated: Value, owner: Value
    ) -> tuple[Value, Value]:
        """The last owner in `table` that has this allocation, or else `owner`; and whether all
        that have it are writable."""
        f = self.f
        if _FIND not in f.module.definitions:
            _define_find(f.module)
        flag = f.stack(1)
        found = f.call("ptr", _FIND, table, i64(count), allocated, owner, flag)
        return found, f.load("i1", flag)

    def _owner(self, result: Result, allocated: Value, aligned: Value) -> tuple[Value, Value]:
        """Who keeps the memory alive if the context does not own it, and whether it is writable."""
        f, is_writable = self.f, i1(True)
        owner = self._search(self._arrays, self._count, allocated, NULL)[0] if self._count else NULL
        viewed = tuple(i for i, p in enumerate(self.plan.parameters) if p.position in result.viewed)
        if len(viewed) <= _MAX_INLINE_OWNERS:
            for theirs, argument, is_allowed in map(self._argument, viewed):
                is_viewed = f.compare(allocated, "eq", theirs)
                owner = f.select(is_viewed, argument, owner)
                are_both = f.binary("and", is_writable, is_allowed)
                is_writable = f.select(is_viewed, are_both, is_writable)
        else:
            if viewed not in self._tables:
                self._tables[viewed] = f.stack(_ROW_BYTES * len(viewed))
                for row, index in enumerate(viewed):
                    self._store_row(self._tables[viewed], row, self._argument(index))
            owner, is_writable = self._search(self._tables[viewed], len(viewed), allocated, owner)

        is_global = f.compare(f.cast("ptrtoint", allocated, "i64"), "eq", GLOBAL_MARK)
        code, is_mutable = _kernel_field(f, self.kernel, "code"), self._is_variable(result, aligned)
        return f.select(is_global, code, owner), f.select(is_global, is_mutable, is_writable)

    def _is_variable(self, result: Result, aligned: Value) -> Value:
        """Whether the global that a result views may be written."""
        f, variables = self.f, self.plan.variables
        viewed = [root for root in result.viewed if isinstance(root, str)]
        if viewed and all(root in variables and variables[root] is None for root in viewed):
            return i1(True)
        return points_into(f, aligned, map(variables.get, sorted(viewed)))

    def _allocated(self, parameter: Parameter) -> Value:
        assert isinstance(parameter.type, MemRefSpec)
        memory = self.f.offset(self.record, self.plan.value_offset_bytes(parameter))
        descriptor = self._descriptor(parameter.type, memory).descriptor
        return pointer_field(self.f, descriptor, "allocated", self.plan.target)
