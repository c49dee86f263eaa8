"""The native code that turns a kernel's results into Python's objects."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from xdsl.dialects.builtin import MemRefType, VectorType

from rt_types.abi.descriptor import GLOBAL_MARK, UnrankedDescriptor
from rt_types.compiler.entry.ir_numbers import i64
from rt_types.compiler.entry.ir_values import (
    NULL,
    axes_field,
    first_element,
    load_unranked,
    pointer_field,
    python_object,
)
from rt_types.compiler.plan import CallPlan, Parameter, Result
from rt_types.elements import Kind
from rt_types.lowering.emit.conversions import convert_float
from rt_types.lowering.emit.text import FunctionText, Value, symbol
from rt_types.runtime.call.borrowing import placed_value
from rt_types.runtime.call.scalars import decode_scalar
from rt_types.runtime.call.vectors import decode_vector
from rt_types.runtime.jit.cpython import Offsets
from rt_types.runtime.jit.kernels import Kernel
from rt_types.types.layouts import placement_of
from rt_types.types.shaped import AnyMemRefType


def kernel_field(f: FunctionText, kernel: Value, name: str) -> Value:
    return f.call("ptr", "PyTuple_GetItem", kernel, i64(Kernel._fields.index(name)))


def _none(f: FunctionText) -> Value:
    """A new reference. From Python 3.12 on nobody counts those of None."""
    none = python_object(f, "py.None")
    if sys.version_info < (3, 12):
        count_offset = Offsets().type - 8
        f.store(f.binary("add", f.load("i64", none, count_offset), 1), none, count_offset)
    return none


def decoder(result: Result) -> Callable[[Any], object] | None:
    """What makes an object of the result's bytes, where CPython has no function that does.

    That of a tiled or packed memref is given the array that the descriptor describes.
    """
    element = result.element
    if isinstance(result.type, MemRefType) and (placement := placement_of(result.type)):
        return partial(placed_value, placement)
    if isinstance(result.type, VectorType):
        return partial(decode_vector, result.type, element)
    is_native = element.bits <= 64 if element.is_integer else element.bits >= 16
    return (
        None
        if is_native or isinstance(result.type, AnyMemRefType)
        else partial(decode_scalar, element)
    )


def dtype_symbol(result: Result) -> str:
    return f"py.dtype.{result.element.dtype_name}"


def lies_in(f: FunctionText, pointer: Value, globals: Iterable[tuple[str, int] | None]) -> Value:
    """Whether `pointer` points into any of some globals, each a symbol and a size in bytes."""
    answer, address = Value("i1", "false"), f.cast("ptrtoint", pointer, "i64")
    for name, size_bytes in filter(None, globals):
        start = f.cast("ptrtoint", Value("ptr", symbol(name)), "i64")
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
        self.arrays: list[tuple[Value, Value]] = []
        """The `allocated` pointer and the object of each array so far, which later ones may share."""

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
        kind = result.element.kind
        if isinstance(result.type, AnyMemRefType):
            array = self._array(result, value)
            return (
                f.call("ptr", "py.convert", self._decoder(position), array)
                if decoder(result)
                else array
            )
        if decoder(result):
            return self._decoded(position, value)
        if kind is Kind.COMPLEX:
            part = "float" if result.element.bits == 64 else "double"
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
        storage = self.plan.storage(result.type)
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

    def _descriptor(self, type: AnyMemRefType, memory: Value) -> UnrankedDescriptor[Value]:
        """The rank, and the ranked descriptor, of the memref that is stored at `memory`."""
        if isinstance(type, MemRefType):
            return UnrankedDescriptor(i64(type.get_num_dims()), memory)
        return load_unranked(self.f, memory, self.plan.target)

    def _array(self, result: Result, value: Value) -> Value:
        assert isinstance(result.type, AnyMemRefType)
        f, target, unit = self.f, self.plan.target, result.element.size_bytes
        found = self._descriptor(result.type, self._spilled(result, value)[0])
        rank, descriptor = found.rank, found.descriptor
        allocated = pointer_field(f, descriptor, "allocated", target)
        aligned = pointer_field(f, descriptor, "aligned", target)
        array = f.call(
            "ptr",
            "py.view",
            self.context,
            allocated,
            *self._lender(result, allocated, aligned),
            python_object(f, dtype_symbol(result)),
            i64(unit),
            first_element(f, descriptor, i64(unit), target),
            rank,
            *(axes_field(f, descriptor, name, rank, target) for name in ("sizes", "strides")),
        )
        self.arrays.append((allocated, array))
        return array

    def _lender(self, result: Result, allocated: Value, aligned: Value) -> tuple[Value, Value]:
        """Who keeps the memory alive if the context does not own it, and whether it is writable."""
        f, lender, is_writable = self.f, NULL, Value("i1", "true")
        for earlier, array in self.arrays:
            lender = f.select(f.compare(allocated, "eq", earlier), array, lender)
        for i, parameter in enumerate(self.plan.parameters):
            if parameter.position in result.viewed:
                is_viewed = f.compare(allocated, "eq", self._allocated(parameter))
                lender = f.select(is_viewed, f.load("ptr", self.owners, 8 * i), lender)
                flag = f.load("i8", self.record, self.plan.writable_offset_bytes(parameter))
                is_allowed = f.binary("and", is_writable, f.cast("trunc", flag, "i1"))
                is_writable = f.select(is_viewed, is_allowed, is_writable)

        is_global = f.compare(f.cast("ptrtoint", allocated, "i64"), "eq", GLOBAL_MARK)
        code, is_mutable = kernel_field(f, self.kernel, "code"), self._is_variable(result, aligned)
        return f.select(is_global, code, lender), f.select(is_global, is_mutable, is_writable)

    def _is_variable(self, result: Result, aligned: Value) -> Value:
        """Whether the global that a result views may be written."""
        f, variables = self.f, self.plan.variables
        viewed = [root for root in result.viewed if isinstance(root, str)]
        if viewed and all(root in variables and variables[root] is None for root in viewed):
            return Value("i1", "true")
        return lies_in(f, aligned, map(variables.get, sorted(viewed)))

    def _allocated(self, parameter: Parameter) -> Value:
        assert isinstance(parameter.type, AnyMemRefType)
        memory = self.f.offset(self.record, self.plan.value_offset_bytes(parameter))
        descriptor = self._descriptor(parameter.type, memory).descriptor
        return pointer_field(self.f, descriptor, "allocated", self.plan.target)
