"""The native code that turns a kernel's results into Python's objects."""

import sys
from collections.abc import Iterable, Sequence

from rt_types.abi.descriptor import GLOBAL_MARK, UnrankedDescriptor
from rt_types.abi.packing.specs import MemRefSpec
from rt_types.compiler.entry.ir_numbers import i64
from rt_types.compiler.entry.ir_values import (
    NULL,
    axes_field,
    first_element,
    imported,
    load_unranked,
    pointer_field,
)
from rt_types.compiler.plan import CallPlan, Parameter, Result, dtype_symbol
from rt_types.elements import Kind
from rt_types.lowering.emit.conversions import convert_float
from rt_types.native.ir_text import FunctionText, Value
from rt_types.native.objects import Kernel, Offsets

_FIND = "py.find_array"


def kernel_field(f: FunctionText, kernel: Value, name: str) -> Value:
    return f.call("ptr", "PyTuple_GetItem", kernel, i64(Kernel._fields.index(name)))


def _none(f: FunctionText) -> Value:
    """A new reference. From Python 3.12 on nobody counts those of None."""
    none = imported(f, "py.None")
    if sys.version_info < (3, 12):
        count_offset = Offsets().type - 8
        f.store(f.binary("add", f.load("i64", none, count_offset), 1), none, count_offset)
    return none


def lies_in(f: FunctionText, pointer: Value, globals: Iterable[tuple[str, int] | None]) -> Value:
    """Whether `pointer` points into any of some globals, each a symbol and a size in bytes."""
    answer, address = Value("i1", "false"), f.cast("ptrtoint", pointer, "i64")
    for name, size_bytes in filter(None, globals):
        start = f.cast("ptrtoint", imported(f, name), "i64")
        is_inside = f.compare(f.binary("sub", address, start), "ult", size_bytes)
        answer = f.binary("or", answer, is_inside)
    return answer


class Boxing:
    """Each method gives a new reference, or null with an exception set."""

    def __init__(
        self,
        f: FunctionText,
        plan: CallPlan,
        kernel: Value,
        record: Value,
        owners: Value,
        context: Value,
    ) -> None:
        self.f = f
        self.plan = plan
        self.kernel = kernel
        self.record = record
        self.owners = owners
        self.context = context
        self._arrays = f.stack(16 * len(plan.results)) if len(plan.results) > 1 else NULL
        """The `allocated` pointer and the object of each array so far, which later ones may share."""
        self._count = 0

    def all(self, values: Sequence[Value], failed: str) -> Value:
        """None, the only result, or a tuple. On a failure, goes to the block `failed`."""
        f = self.f
        if not values:
            return _none(f)
        if len(values) == 1:
            return self._one(0, values[0])
        boxes = f.call("ptr", "PyTuple_New", i64(len(values)))
        f.require(f.compare(boxes, "ne", NULL), failed)
        for position, value in enumerate(values):
            box = self._one(position, value)
            with f.when(f.compare(box, "eq", NULL)):
                f.call("void", "Py_DecRef", boxes)
                f.do(f"br label %{failed}")
            f.call("i32", "PyTuple_SetItem", boxes, i64(position), box)
        return boxes

    def _one(self, position: int, value: Value) -> Value:
        f, result = self.f, self.plan.results[position]
        kind = result.type.element.kind
        if isinstance(result.type, MemRefSpec):
            array = self._array(result, value)
            return (
                f.call("ptr", "py.convert", self._decoder(position), array)
                if result.needs_decoder
                else array
            )
        if result.needs_decoder:
            return self._decoded(position, value)
        if kind is Kind.COMPLEX:
            part = "float" if result.type.element.bits == 64 else "double"
            parts = (f.value(part, f"extractvalue {value}, {i}") for i in range(2))
            return f.call(
                "ptr", "PyComplex_FromDoubles", *(f.cast("fpext", x, "double") for x in parts)
            )
        if kind is Kind.FLOAT:
            return f.call("ptr", "PyFloat_FromDouble", convert_float(f, value, "double"))
        widen, maker = {
            Kind.BOOL: ("zext", "PyBool_FromLong"),
            Kind.UNSIGNED: ("zext", "PyLong_FromUnsignedLongLong"),
        }.get(kind, ("sext", "PyLong_FromLongLong"))
        return f.call(
            "ptr", maker, f.cast("ptrtoint" if value.type == "ptr" else widen, value, "i64")
        )

    def _spilled(self, result: Result, value: Value) -> tuple[Value, int]:
        storage = self.plan.storage(result)
        memory = self.f.stack(storage.size_bytes, storage.align_bytes)
        self.f.store(value, memory)
        return memory, storage.size_bytes

    def _decoder(self, position: int) -> Value:
        decoders = kernel_field(self.f, self.kernel, "decoders")
        return self.f.call("ptr", "PyTuple_GetItem", decoders, i64(position))

    def _decoded(self, position: int, value: Value) -> Value:
        memory, size_bytes = self._spilled(self.plan.results[position], value)
        size = i64(size_bytes)
        return self.f.call("ptr", "py.decode", self._decoder(position), memory, size)

    def _descriptor(self, type: MemRefSpec, memory: Value) -> UnrankedDescriptor[Value]:
        """The rank, and the ranked descriptor, of the memref that is stored at `memory`."""
        if type.rank is not None:
            return UnrankedDescriptor(i64(type.rank), memory)
        return load_unranked(self.f, memory, self.plan.target)

    def _array(self, result: Result, value: Value) -> Value:
        assert isinstance(result.type, MemRefSpec)
        f, target, unit = self.f, self.plan.target, result.type.element.size_bytes
        found = self._descriptor(result.type, self._spilled(result, value)[0])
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
            first_element(f, descriptor, i64(unit), target),
            rank,
            *(axes_field(f, descriptor, name, rank, target) for name in ("sizes", "strides")),
        )
        if self._arrays != NULL:
            f.store(allocated, self._arrays, 16 * self._count)
            f.store(array, self._arrays, 16 * self._count + 8)
            self._count += 1
        return array

    def _earlier(self, allocated: Value) -> Value:
        """An earlier result with this allocation, or null. A call keeps the code's size linear."""
        if _FIND not in self.f.module.definitions:
            with self.f.module.function(_FIND, "ptr", ["ptr", "i64", "ptr"]) as f:
                (pairs, count, wanted), position = f.parameters, f.stack(8)
                f.store(count, position)
                f.do("br label %loop")
                f.start("loop")
                i = f.binary("sub", f.load("i64", position), 1)
                with f.when(f.compare(i, "slt", 0)):
                    f.do(f"ret {NULL}")
                f.store(i, position)
                pair = f.offset(pairs, f.binary("mul", i, 16))
                f.require(f.compare(f.load("ptr", pair), "eq", wanted), "loop")
                f.do(f"ret {f.load('ptr', pair, 8)}")
        return self.f.call("ptr", _FIND, self._arrays, i64(self._count), allocated)

    def _owner(self, result: Result, allocated: Value, aligned: Value) -> tuple[Value, Value]:
        """Who keeps the memory alive if the context does not own it, and whether it is writable."""
        f, is_writable = self.f, Value("i1", "true")
        owner = self._earlier(allocated) if self._count else NULL
        for i, parameter in enumerate(self.plan.parameters):
            if parameter.position in result.viewed:
                is_viewed = f.compare(allocated, "eq", self._allocated(parameter))
                owner = f.select(is_viewed, f.load("ptr", self.owners, 8 * i), owner)
                flag = f.load("i8", self.record, self.plan.writable_offset_bytes(parameter))
                is_allowed = f.binary("and", is_writable, f.cast("trunc", flag, "i1"))
                is_writable = f.select(is_viewed, is_allowed, is_writable)

        is_global = f.compare(f.cast("ptrtoint", allocated, "i64"), "eq", GLOBAL_MARK)
        code, is_mutable = kernel_field(f, self.kernel, "code"), self._is_variable(result, aligned)
        return f.select(is_global, code, owner), f.select(is_global, is_mutable, is_writable)

    def _is_variable(self, result: Result, aligned: Value) -> Value:
        """Whether the global that a result views may be written."""
        f, variables = self.f, self.plan.variables
        viewed = [root for root in result.viewed if isinstance(root, str)]
        if viewed and all(root in variables and variables[root] is None for root in viewed):
            return Value("i1", "true")
        return lies_in(f, aligned, map(variables.get, sorted(viewed)))

    def _allocated(self, parameter: Parameter) -> Value:
        assert isinstance(parameter.type, MemRefSpec)
        memory = self.f.offset(self.record, self.plan.value_offset_bytes(parameter))
        descriptor = self._descriptor(parameter.type, memory).descriptor
        return pointer_field(self.f, descriptor, "allocated", self.plan.target)
