"""The ops that `rt-lower-vectors` leaves: transfers of one row, gathers, scatters and prints.

A contiguous row is one load or store. Anything else, and all checked code, is a loop over the lanes
of a copy on the stack, which LLVM unrolls where it is short.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from xdsl.dialects import builtin
from xdsl.dialects.builtin import IntegerType, MemRefType, VectorType, f64, i1, i8, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from rt_types.dialects.common import reading
from rt_types.dialects.vector.attributes import permutation_map, punctuation
from rt_types.layout.algebra.strided import Strided, product
from rt_types.layout.algebra.tiling import linear, unravel
from rt_types.lowering import support
from rt_types.lowering.ir import builder, llvm_ops
from rt_types.lowering.ir.builder import INDEX, Builder, Extent, refuse
from rt_types.lowering.ir.conditionals import either, only_if
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.types.shaped import has_identity_layout, lane_type

UNFINISHED = "rt.unfinished"
"""Marks a print that is part of a longer one: it has no punctuation, and is not flushed."""

_PUNCTUATION = {"newline": "\n", "comma": ", ", "open": "( ", "close": " )", "no_punctuation": ""}


def _with_lanes(vector: SSAValue, lane: Attribute) -> Attribute:
    return VectorType(lane, reading.type_of(vector, VectorType).get_shape())


def _resized(b: Builder, vector: SSAValue, lane: Attribute, widen: str = "arith.extui") -> SSAValue:
    old = lane_type(vector.type)
    if old == lane:
        return vector
    is_wider = cast(IntegerType, lane).bitwidth > cast(IntegerType, old).bitwidth
    return b.value(widen if is_wider else "arith.trunci", [vector], _with_lanes(vector, lane))


def _intrinsic(
    b: Builder, name: str, operands: Sequence[SSAValue], *types: Attribute
) -> Sequence[SSAValue]:
    return b.op(
        "llvm.call_intrinsic",
        operands,
        types,
        intrin=builtin.StringAttr(name),
        op_bundle_sizes=builder.array_attribute((), i32),
        operandSegmentSizes=builder.segment_sizes(operands, ()),
    ).results


@dataclass(frozen=True)
class _Access:
    """Lane `i` is the element `offsets[i]` steps from `start` along `axis`; by default `i` steps."""

    f: FunctionLowering
    memref: SSAValue
    start: Sequence[Extent]
    axis: int
    mask: SSAValue | None
    offsets: SSAValue | None = None

    def read(self, absent: SSAValue) -> SSAValue:
        b, element = self.f.b, self.f.element(self.memref)
        padding = self._stored(absent)

        def contiguous() -> SSAValue:
            address = self._first_address()
            if self.mask is None:
                return llvm_ops.load(b, address, padding.type, element.align_bytes)
            return _intrinsic(b, "llvm.masked.load", [address, self.mask, padding], padding.type)[0]

        def by_lanes() -> SSAValue:
            copy = self._each_lane(
                padding, lambda lane, index: element.store(b, self.f.load(self.memref, index), lane)
            )
            return llvm_ops.load(b, copy, padding.type, element.align_bytes)

        loaded = either(b, self._is_contiguous(), contiguous, by_lanes)
        if element.lowered != i1:
            return b.relabel(_resized(b, loaded, element.lowered), absent.type)
        zeros = b.value("vector.broadcast", [b.constant(0, i8)], loaded.type)
        return b.relabel(b.cmpi("ne", loaded, zeros), absent.type)

    def write(self, vector: SSAValue) -> None:
        b, stored, element = self.f.b, self._stored(vector), self.f.element(self.memref)

        def contiguous() -> None:
            address = self._first_address()
            if self.mask is None:
                llvm_ops.store(b, stored, address, element.align_bytes)
            else:
                _intrinsic(b, "llvm.masked.store", [stored, address, self.mask])

        def by_lanes() -> None:
            self._each_lane(
                stored, lambda lane, index: self.f.store(element.load(b, lane), self.memref, index)
            )

        either(b, self._is_contiguous(), contiguous, by_lanes)

    def _first_address(self) -> SSAValue:
        """It may be outside the memref, if the first lane is masked off."""
        address = self.f.address(self.memref, self.start)
        if self.mask is not None and address is not self.f.ranked(self.memref).aligned:
            cast(Operation, address.owner).properties.pop("inbounds")
        return address

    def _is_contiguous(self) -> bool | SSAValue:
        if self.f.checked or self.offsets is not None:
            return False
        return self.f.b.compare(self.f.ranked(self.memref).view.strides[self.axis], "eq", 1)

    def _stored(self, vector: SSAValue) -> SSAValue:
        b, element = self.f.b, self.f.element(self.memref)
        return _resized(b, b.relabel(vector, _with_lanes(vector, element.lowered)), element.stored)

    def _each_lane(
        self, vector: SSAValue, visit: Callable[[SSAValue, Sequence[Extent]], None]
    ) -> SSAValue:
        """Visit each active lane of a copy of `vector`, and its index. Gives the copy."""
        f, b, element = self.f, self.f.b, self.f.element(self.memref)
        (count,) = reading.type_of(vector, VectorType).get_shape()

        def spilled(role: str, value: SSAValue, lane_bytes: int) -> SSAValue:
            memory = f.scratch.temporary(role, count * lane_bytes)
            llvm_ops.store(b, value, memory, 1)
            return memory

        def lane_of(memory: SSAValue, lane: Extent, type: Attribute) -> SSAValue:
            return llvm_ops.load(b, llvm_ops.advance(b, memory, lane, type), type, 1)

        copy = spilled("lanes", vector, element.size_bytes)
        flags = self.mask and spilled("mask", _resized(b, self.mask, i8), 1)
        offsets = self.offsets and spilled("offsets", self.offsets, 8)
        with b.loop(count) as lane:
            is_active = flags is None or b.integer(lane_of(flags, lane, i8), i1)
            with only_if(b, is_active):
                step = b.extent(b.integer(lane_of(offsets, lane, i64), INDEX)) if offsets else lane
                index = [at + step * (axis == self.axis) for axis, at in enumerate(self.start)]
                address = llvm_ops.advance(b, copy, lane, element.stored)
                self._visit_element(index, partial(visit, address))
        return copy

    def _visit_element(
        self, index: Sequence[Extent], visit: Callable[[Sequence[Extent]], None]
    ) -> None:
        """Upstream's vectorizer gathers from all rows by offsets alone, whatever the layout.
        So an offset that leaves its row goes on in row-major order."""
        f, b, sizes = self.f, self.f.b, self.f.ranked(self.memref).view.sizes
        if not self.offsets or len(index) == 1:
            f.check_index(self.memref, index)
            visit(index)
            return
        at, count = linear(index, sizes), product(sizes)
        if f.checked:
            message = ("element ", at, " is out of bounds of a memref with ", count, " elements")
            b.check(b.compare(at, "ult", count), *message)
        is_direct = has_identity_layout(reading.type_of(self.memref, MemRefType)) or b.all(
            *(b.compare(i, "ult", size) for i, size in zip(index, sizes, strict=True))
        )
        either(b, is_direct, lambda: visit(index), lambda: visit(unravel(at, sizes)))


def _require_flat(op: Operation, vector: SSAValue, is_simple: bool = True) -> None:
    if reading.type_of(vector, VectorType).get_num_dims() != 1 or not is_simple:
        raise refuse(op, "it is not yet cut into rows", "run rt-lower-vectors first")


def _row(
    f: FunctionLowering, op: Operation, memref: SSAValue, index: Sequence[SSAValue]
) -> _Access:
    mask, promised = reading.segments(op)[-1], reading.integers(op, "in_bounds")
    results = permutation_map(op).results
    is_simple = len(results) == 1 and isinstance(results[0], AffineDimExpr) and all(promised)
    _require_flat(op, op.results[0] if op.results else op.operands[0], is_simple)
    axis = cast(AffineDimExpr, results[0]).position
    return _Access(f, memref, f.b.extents(index), axis, mask[0] if mask else None)


def _transfer_read(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    (memref,), index, padding, _ = reading.segments(op)
    row = _row(f, op, memref, index)
    return [row.read(f.b.value("vector.broadcast", padding, op.results[0].type))]


def _transfer_write(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    (vector,), (memref,), index, _ = reading.segments(op)
    _row(f, op, memref, index).write(vector)
    return []


def _indexed(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    memref, *index, offsets, mask, data = op.operands
    _require_flat(op, data)
    if not index:
        raise refuse(op, "the memref has no axis to step along", "give it rank 1")
    if lane_type(offsets.type) == INDEX:
        offsets = f.b.value("arith.index_cast", [offsets], _with_lanes(offsets, i64))
    offsets = _resized(f.b, offsets, i64, "arith.extsi")
    access = _Access(f, memref, f.b.extents(index), len(index) - 1, mask, offsets)
    if op.results:
        return [access.read(data)]
    access.write(data)
    return []


def _type_cast(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, (source,), (result,) = f.b, op.operands, op.results
    old, new = f.element(source), f.element(result)
    old_shape, new_shape = (reading.type_of(v, MemRefType).get_shape() for v in (source, result))
    if product(old_shape) * old.size_bytes != product(new_shape) * new.size_bytes:
        reason = f"the rows of a {new.type} are padded in memory"
        raise refuse(op, reason, "use vector.transfer_read and vector.transfer_write")
    address = f.address(source)
    number = b.extent(b.integer(llvm_ops.number_of(b, address), INDEX))
    b.check(
        b.compare(b.arithmetic("arith.andi", number, new.align_bytes - 1), "eq", 0),
        f"vector.type_cast needs memory that is aligned to {new.align_bytes} bytes\n"
        f"note: allocate it with {{alignment = {new.align_bytes}}}",
    )
    return [replace(f.ranked(source), aligned=address, view=Strided.row_major(new_shape))]


def _print_number(b: Builder, op: Operation, value: SSAValue) -> None:
    type = value.type
    if isinstance(type, builtin.AnyFloat) and type.bitwidth <= 64:
        wide = value if type == f64 else b.value("arith.extf", [value], f64)
        support.call(b, "rt.print_float", wide)
    elif isinstance(type, builtin.IndexType):
        support.call(b, "rt.print_unsigned", b.value("arith.index_castui", [value], i64))
    elif isinstance(type, IntegerType) and type.bitwidth <= 64:
        is_unsigned = type.bitwidth == 1 or type.signedness.data == builtin.Signedness.UNSIGNED
        bits = b.relabel(value, IntegerType(type.bitwidth))
        if is_unsigned and type.bitwidth < 64:
            bits = b.value("arith.extui", [bits], i64)
        support.call(b, "rt.print_unsigned" if is_unsigned else "rt.print_signed", bits)
    else:
        raise refuse(op, f"it cannot print a {type}", "print numbers of at most 64 bits")


def _print(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    is_last = UNFINISHED not in op.attributes
    for value in op.operands:
        _print_number(f.b, op, value)
    if reading.has(op, "stringLiteral"):
        text = reading.text(op, "stringLiteral").partition("\0")[0]
    else:
        text = _PUNCTUATION[punctuation(op)] * is_last
    data = text.encode(errors="surrogateescape")
    for start in range(0, len(data), 8):
        support.call(f.b, "rt.print_text", int.from_bytes(data[start : start + 8], "little"))
    if is_last:
        support.call(f.b, "rt.flush")
    return []


RULES: dict[str, Rule] = {
    "vector.gather": _indexed,
    "vector.print": _print,
    "vector.scatter": _indexed,
    "vector.transfer_read": _transfer_read,
    "vector.transfer_write": _transfer_write,
    "vector.type_cast": _type_cast,
}
