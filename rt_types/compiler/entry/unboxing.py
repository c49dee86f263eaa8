"""The fast path: native code that checks Python's arguments, and writes them into a plan's record.

It never raises. If a check fails it branches to the block `slow`, which converts or refuses.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import product

import numpy as np

from rt_types.abi.descriptor import Descriptor, UnrankedDescriptor, field_offset_bytes
from rt_types.abi.packing.specs import MemRefSpec, VectorSpec
from rt_types.abi.storage import leaves
from rt_types.compiler.entry import ir_values
from rt_types.compiler.entry.ir_values import FLOATS, NULL, IrNumber, i1, i64, imported
from rt_types.compiler.plan import CallPlan, Parameter, dtype_symbol, layout_symbol
from rt_types.elements import Element, Kind
from rt_types.layout.algebra.strided import MAX_RANK, UNKNOWN
from rt_types.lowering.emit.conversions import convert_float
from rt_types.native.cpython.objects import ROW_MAJOR_FLAG, WRITEABLE_FLAG, array_bytes
from rt_types.native.ir_text import FunctionText, Value, double

_USER_DEFINED = 2
_INTEGERS = [np.dtype(code) for code in np.typecodes["AllInteger"]]
_MAX_INLINE_PAIRS = 16
"""More pairs of a tensor and a written memref are compared in a loop, to keep the code linear."""


def _are_disjoint(f: FunctionText, a: tuple[Value, Value], b: tuple[Value, Value]) -> Value:
    return f.binary("or", f.compare(a[1], "ule", b[0]), f.compare(b[1], "ule", a[0]))


@dataclass
class Unboxing:
    f: FunctionText
    plan: CallPlan
    at: Mapping[str, int]
    """The byte offset of each field of Python's objects."""
    record: Value
    _arrays: dict[int, Value] = field(default_factory=dict)
    """The ndarray of each memref, by its position."""

    def read(self, parameter: Parameter, object: Value) -> None:
        element, kind = parameter.type.element, self.f.load("ptr", object, self.at["type"])
        if isinstance(parameter.type, MemRefSpec):
            array = self._arrays[parameter.position] = self._unwrapped(parameter, object, kind)
            slots = self._array(parameter, parameter.type, array)
        elif isinstance(parameter.type, VectorSpec) or (
            element.kind is Kind.FLOAT and element.bits <= 8
        ):
            self._require(i1(False))
            return
        elif element.is_integer:
            slots = [self._integer(element, object, kind)]
        elif element.name in FLOATS:
            slots = [self._narrowed(self._number("float", "double", object, kind), element.name)]
        else:
            self._require(self.f.compare(kind, "eq", imported(self.f, "py.complex")))
            parts = (
                self.f.call("double", f"PyComplex_{p}AsDouble", object) for p in ("Real", "Imag")
            )
            slots = [self._narrowed(part, f"f{element.bits // 2}") for part in parts]
        self._store(parameter, slots)

    def protect_tensors(self) -> None:
        """Once all are read: a tensor that may overlap a written memref takes the slow path."""
        tensors = [p for p in self.plan.parameters if p.tensor]
        written = [p for p in self.plan.parameters if p.is_written]
        if not (tensors and written):
            return
        f = self.f
        if len(tensors) * len(written) <= _MAX_INLINE_PAIRS:
            for first, second in product(map(self._span, tensors), map(self._span, written)):
                self._require(_are_disjoint(f, first, second))
            return
        tables = [f.stack(16 * len(group)) for group in (tensors, written)]
        for table, group in zip(tables, (tensors, written), strict=True):
            for row, (low, high) in enumerate(map(self._span, group)):
                f.store(low, table, 16 * row)
                f.store(high, table, 16 * row + 8)
        with (
            ir_values.each_row(f, tables[0], i64(len(tensors)), 16) as tensor,
            ir_values.each_row(f, tables[1], i64(len(written)), 16) as memref,
        ):
            spans = ((f.load("i64", row), f.load("i64", row, 8)) for row in (tensor, memref))
            self._require(_are_disjoint(f, *spans))

    def _span(self, parameter: Parameter) -> tuple[Value, Value]:
        """Addresses that enclose an argument: the whole address space, if it has no strides."""
        f, array, type = self.f, self._arrays[parameter.position], parameter.type
        if not isinstance(type, MemRefSpec) or type.rank is None or type.placement:
            return i64(0), i64(-1)
        low = high = f.cast("ptrtoint", f.load("ptr", array, self.at["data"]), "i64")
        shape = f.load("ptr", array, self.at["shape"])
        strides = f.load("ptr", array, self.at["strides"])
        for axis in range(type.rank):
            last = f.binary("sub", f.load("i64", shape, 8 * axis), 1)
            step = f.binary("mul", last, f.load("i64", strides, 8 * axis))
            low = f.binary("add", low, f.intrinsic("smin", step, i64(0)))
            high = f.binary("add", high, f.intrinsic("smax", step, i64(0)))
        return low, f.binary("add", high, parameter.type.element.size_bytes)

    def _store(self, parameter: Parameter, slots: list[Value]) -> None:
        f, start = self.f, self.plan.value_offset_bytes(parameter)
        for leaf, slot in zip(leaves(self.plan.storage(parameter)), slots, strict=True):
            type = ir_values.storage_text(leaf.scalar)
            opcode = "sext" if type[0] == "i" and int(type[1:]) > 64 else "trunc"
            opcode = "inttoptr" if type == "ptr" else opcode
            f.store(f.cast(opcode, slot, type), self.record, start + leaf.offset_bytes)

    def _require(self, condition: Value) -> None:
        self.f.require(condition, "slow")

    def _any(self, *conditions: Value) -> Value:
        return reduce(lambda a, b: self.f.binary("or", a, b), conditions, i1(False))

    def _number(self, reader: str, type: str, object: Value, kind: Value) -> Value:
        memory = self.f.stack(8)
        self._require(self.f.call("i1", f"py.read_{reader}", object, kind, memory))
        return self.f.load(type, memory)

    def _integer(self, element: Element, object: Value, kind: Value) -> Value:
        number, allowed = self._number("integer", "i64", object, kind), element.integer_range
        self._require(self.f.compare(number, "sge", max(allowed[0], -(2**63))))
        self._require(self.f.compare(number, "sle", min(allowed[-1], 2**63 - 1)))
        return number

    def _narrowed(self, number: Value, name: str) -> Value:
        f = self.f
        narrow = convert_float(f, number, FLOATS[name])
        infinity = Value("double", double(float("inf")))
        wide = (number, convert_float(f, narrow, "double"))
        was, is_now = (f.compare(f.intrinsic("fabs", x), "oeq", infinity) for x in wide)
        self._require(f.compare(was, "eq", is_now))
        return narrow

    def _unwrapped(self, parameter: Parameter, object: Value, kind: Value) -> Value:
        """The ndarray that has the fields of a memref: the argument, or the one in a Buffer."""
        f, type = self.f, parameter.type
        if isinstance(type, MemRefSpec) and type.placement:
            # Whether the count of slots fits a narrow index is left to Python.
            layout = parameter.addressing if self.plan.target.index_bits == 64 else None
            self._require(i1(layout is not None))
            addressing = imported(f, layout_symbol(layout)) if layout else NULL
            return self._present(f.call("ptr", "py.unwrap", object, kind, addressing))
        array = f.stack(8)
        f.store(object, array)
        with f.when(f.compare(kind, "ne", imported(f, "py.ndarray"))):
            f.store(self._present(self._stand_in(parameter, object, kind)), array)
        return f.load("ptr", array)

    def _stand_in(self, parameter: Parameter, object: Value, kind: Value) -> Value:
        """A PyTorch tensor that a result may view is left to Python, which holds its storage."""
        f, type = self.f, parameter.type
        if parameter.position in self.plan.viewed:
            return ir_values.cold_call(f, "ptr", "py.unwrap", object, kind, imported(f, "py.none"))
        rank = MAX_RANK if not isinstance(type, MemRefSpec) or type.rank is None else type.rank
        is_written = i1(parameter.is_written or parameter.reaches_handler)
        scratch = f.stack(array_bytes(rank)), Value("i32", str(rank))
        return ir_values.cold_call(f, "ptr", "py.stand_in", object, kind, *scratch, is_written)

    def _present(self, array: Value) -> Value:
        self._require(self.f.compare(array, "ne", NULL))
        return array

    def _array(self, parameter: Parameter, type: MemRefSpec, array: Value) -> list[Value]:
        f, at, element = self.f, self.at, type.element
        dtype = f.load("ptr", array, at["dtype"])
        number = f.load("i32", dtype, at["type_number"])
        self._require(self._any(*(f.compare(number, "eq", n) for n in self._type_numbers(element))))
        self._require(f.compare(f.load("i8", dtype, at["byte_order"]), "ne", ord(">")))

        flags = f.load("i32", array, at["flags"])
        is_writable = f.compare(f.binary("and", flags, WRITEABLE_FLAG), "ne", 0)
        needed = WRITEABLE_FLAG * parameter.is_written | ROW_MAJOR_FLAG * type.is_row_major
        if needed:
            self._require(f.compare(f.binary("and", flags, needed), "eq", needed))
        flag = Value("i8", "0") if parameter.tensor else f.cast("zext", is_writable, "i8")
        f.store(flag, self.record, self.plan.writable_offset_bytes(parameter))

        data = f.load("ptr", array, at["data"])
        excess = f.binary("and", f.cast("ptrtoint", data, "i64"), element.align_bytes - 1)
        self._require(f.compare(excess, "eq", 0))
        rank = f.cast("zext", f.load("i32", array, at["rank"]), "i64")
        axes = f.load("ptr", array, at["shape"]), f.load("ptr", array, at["strides"])
        if type.rank is not None:
            return self._ranked(type, data, rank, *axes)
        return self._unranked(element.size_bytes, data, rank, *axes)

    def _type_numbers(self, element: Element) -> list[Value | int]:
        """NumPy has two numbers for some types, such as `long` and `long long`. It numbers those
        of other packages as they are imported, so those are read from the dtypes."""
        if element.dtypes[0].isbuiltin == _USER_DEFINED:
            dtypes = (
                imported(self.f, dtype_symbol(element, i)) for i in range(len(element.dtypes))
            )
            return [self.f.load("i32", dtype, self.at["type_number"]) for dtype in dtypes]
        return [*sorted({d.num for d in (*element.dtypes, *_INTEGERS) if d in element.dtypes})]

    def _ranked(
        self, type: MemRefSpec, data: Value, rank: Value, shape: Value, byte_strides: Value
    ) -> list[Value]:
        f, view, unit = self.f, type.fields(type.rank or 0), type.element.size_bytes
        self._require(f.compare(rank, "eq", view.rank))
        sizes = [f.load("i64", shape, 8 * axis) for axis in range(view.rank)]
        for size, stated in zip(sizes, view.sizes, strict=True):
            if stated is not UNKNOWN:
                self._require(f.compare(size, "eq", stated))
        implied = type.implied_view([IrNumber(f, size) for size in sizes])
        known: list[Value | None] = [*map(i64, implied.strides)] if implied else [None] * view.rank
        known = [k if s is UNKNOWN else i64(s) for k, s in zip(known, view.strides, strict=True)]
        if type.is_row_major:  # The array's flag has vouched for them.
            strides = list(filter(None, known))
        else:
            strides = self._strides(known, sizes, byte_strides, unit)

        offset = 0 if view.offset is UNKNOWN else view.offset
        if self.plan.target.index_bits < 64:
            self._require_reach(offset, sizes, strides)
        aligned = f.offset(data, i64(-offset * unit))
        return list(Descriptor(data, aligned, i64(offset), tuple(sizes), tuple(strides)).slots)

    def _strides(
        self, known: list[Value | None], sizes: list[Value], byte_strides: Value, unit: int
    ) -> list[Value]:
        """The array's strides, which must agree with those that its type gives."""
        f, strides = self.f, []
        is_empty = self._any(*(f.compare(size, "eq", 0) for size in sizes))
        for axis, (wanted, size) in enumerate(zip(known, sizes, strict=True)):
            counted, agrees = self._counted(f.load("i64", byte_strides, 8 * axis), unit)
            if wanted:
                agrees = f.binary("and", agrees, f.compare(counted, "eq", wanted))
            self._require(self._any(agrees, f.compare(size, "eq", 1), is_empty))
            strides.append(wanted or counted)
        return strides

    def _counted(self, bytes: Value, unit: int) -> tuple[Value, Value]:
        """A stride in elements, and whether it is whole. If not, the number does not count."""
        f = self.f
        if unit.bit_count() == 1:
            count = f.binary("ashr", bytes, unit.bit_length() - 1)
            rest = f.binary("and", bytes, unit - 1)
        else:
            count, rest = f.binary("sdiv", bytes, unit), f.binary("srem", bytes, unit)
        return count, f.compare(rest, "eq", 0)

    def _require_reach(self, offset: int, sizes: list[Value], strides: list[Value]) -> None:
        """Every position fits a narrow index, with room to spare."""
        f, limit, reach = self.f, 1 << self.plan.target.index_bits - 1, i64(abs(offset))
        for size, stride in zip(sizes, strides, strict=True):
            step = f.intrinsic("abs", stride, i1(False))
            reach = f.binary("add", reach, f.binary("mul", size, step))
            for number in size, step, reach:
                self._require(f.compare(number, "ult", limit))

    def _unranked(
        self, unit: int, data: Value, rank: Value, shape: Value, byte_strides: Value
    ) -> list[Value]:
        f, target = self.f, self.plan.target
        self._require(f.compare(rank, "ule", MAX_RANK))
        self._require(i1(target.index_bits == 64))
        descriptor = f.stack(field_offset_bytes("end", MAX_RANK, target))
        for name, value in ("allocated", data), ("aligned", data), ("offset", i64(0)):
            f.store(value, descriptor, field_offset_bytes(name, 0, target))
        axes = ir_values.axes_fields(f, descriptor, rank, target)
        self._require(f.call("i1", "py.read_axes", rank, i64(unit), shape, byte_strides, *axes))
        return list(UnrankedDescriptor(rank, descriptor).slots)
