"""A function's handler for XLA's foreign function interface.

`add_handler` wraps the function while it is still loops over memrefs, and `export_handler` gives that
wrapper a context once contexts are threaded.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    FunctionType,
    IndexType,
    IntegerType,
    MemRefType,
    ModuleOp,
    Signedness,
    StridedLayoutAttr,
    StringAttr,
    SymbolRefAttr,
    UnrankedMemRefType,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.ffi import BufferType, Handler, has_layout, takes_layout
from rt_types.abi.targets import Target
from rt_types.abi.values import spec_of
from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import signature_of
from rt_types.layout.algebra.strided import Strided
from rt_types.lowering import support
from rt_types.lowering.analysis.calls import referenced
from rt_types.lowering.calls.context import PUBLIC_NAME
from rt_types.lowering.calls.destinations import copy_unless
from rt_types.lowering.calls.export_builder import ExportBuilder
from rt_types.lowering.calls.offered_buffers import allocate_in
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import INDEX, Builder, Condition
from rt_types.lowering.ir.conditionals import either, only_if
from rt_types.lowering.ir.editing import definitions, erase, ops_in
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.outlining import start_function
from rt_types.lowering.ir.rules import signless
from rt_types.lowering.ir.sizes import address_in, size_of
from rt_types.lowering.ir.symbols import FFI_HANDLER, unique_name
from rt_types.lowering.memref.buffers import HEADER_BYTES
from rt_types.lowering.memref.globals import symbol_of
from rt_types.lowering.memref.scratch import allocate
from rt_types.lowering.memref.values import Descriptors, Ranked
from rt_types.lowering.tensor.bufferization.buffers import plain_copy
from rt_types.native.symbols import is_shared
from rt_types.types.layouts import LayoutAttr, implied_view, placement_of
from rt_types.types.parser import as_type
from rt_types.types.shaped import AnyMemRefType


def add_handler(
    module: ModuleOp, handler: Handler, written: Collection[int], target: Target
) -> None:
    """Leave the wrapper as the only public function. `written` are positions among the arguments."""
    symbols = symbols_of(module)
    kernel = symbols[handler.function]
    _keep_only_reached(module, kernel)
    b, name = Builder(kernel), unique_name(handler.function, ".ffi", set(symbols))
    (frame,) = start_function(b, name, FunctionType.from_lists([POINTER], []), is_public=True)
    with only_if(b, support.call(b, "rt.ffi.is_call", frame)[0]):
        _Wrapper(module, Descriptors(b, target), frame).call(kernel, handler, written)
    b.op("func.return")
    _import_variables(module)
    support.declare_called(module)


def export_handler(module: ModuleOp, target: Target) -> None:
    (wrapper,) = (
        function for function in definitions(module) if PUBLIC_NAME in function.attributes
    )
    export = ExportBuilder(wrapper, target, is_shared(symbols_of(module)))
    b, (frame,) = export.b, export.start(FFI_HANDLER, FunctionType.from_lists([POINTER], [POINTER]))
    (mode,), context = support.call(b, "rt.ffi.enter"), export.open_context()
    (status,) = export.call_kernel(context, [frame])
    error = support.call(b, "rt.ffi.error", frame, status, context=context)
    export.close_context(context, ())
    support.call(b, "rt.ffi.leave", mode)
    b.op("func.return", error)
    del wrapper.attributes[PUBLIC_NAME]
    support.declare_called(module)


def _keep_only_reached(module: ModuleOp, kernel: Operation) -> None:
    symbols, reached, pending = symbols_of(module), {kernel}, [kernel]
    while pending:
        callees = {symbols[name] for name in map(referenced, ops_in(pending.pop())) if name}
        pending += callees - reached
        reached |= callees
    for function in definitions(module):
        function.properties["sym_visibility"] = StringAttr("private")
        if function not in reached:
            erase(function)


def _import_variables(module: ModuleOp) -> None:
    """They are those of the code that Python calls."""
    renamed = {}
    for op in module.ops:
        if op.name == "memref.global" and not reading.has(op, "constant"):
            renamed[reading.text(op, "sym_name")] = symbol = symbol_of(op)
            op.properties["sym_name"] = StringAttr(symbol)
            op.properties.pop("initial_value", None)
    for op in ops_in(module) if renamed else ():
        if op.name == "memref.get_global" and reading.text(op, "name") in renamed:
            op.properties["name"] = SymbolRefAttr(renamed[reading.text(op, "name")])


class _Wrapper:
    def __init__(self, module: ModuleOp, d: Descriptors, frame: SSAValue) -> None:
        self._module, self._d, self._b, self._frame = module, d, d.b, frame
        self._has_tasks = any(op.dialect_name() == "async" for op in ops_in(module))

    def call(self, kernel: Operation, handler: Handler, written: Collection[int]) -> None:
        b, signature = self._b, signature_of(kernel)
        outputs, operands = signature.outputs.data, enumerate(handler.operands)
        arguments, copies, alias = [], [], len(outputs)
        for position, type in enumerate(signature.inputs):
            if type == support.CONTEXT:
                arguments.append(b.value("rt.context", (), type))
                continue
            number, stated = next(operands)
            place = ("result", alias) if position in written else ("operand", number)
            buffer, alias = self._buffer(*place, type, stated), alias + (position in written)
            argument, copy = self._argument(buffer, type, stated)
            arguments.append(argument)
            copies += [(copy, buffer)] if copy and position in written else []
        pairs = list(zip(outputs, handler.results, strict=True))
        outs = [self._buffer("result", n, *pair) for n, pair in enumerate(pairs)]
        results = b.call(reading.text(kernel, "sym_name"), arguments, outputs)
        exact = [
            n for n, (type, stated) in enumerate(pairs) if self._fits(has_layout, type, stated)
        ]
        offered = allocate_in({results[n]: outs[n] for n in exact}, self._module)
        self._deliver(results, outs, offered)
        for pair in copies:
            b.op("memref.copy", pair)

    def _buffer(self, side: str, number: int, type: Attribute, stated: BufferType) -> SSAValue:
        """One of XLA's, as a memref. It has a count of references, so it can hold a tensor."""
        b, rank = self._b, len(stated.minor_to_major)
        is_memref = isinstance(type, AnyMemRefType)
        element = type.element_type if is_memref else as_type(stated.element.name)  # type: ignore[attr-defined]
        shape = type.shape if isinstance(type, MemRefType) else [DYNAMIC_INDEX] * rank
        held = MemRefType(element, shape, LayoutAttr(stated.layout))
        (buffer,) = support.call(b, f"rt.ffi.{side}", self._frame, number)
        given = [support.call(b, "rt.ffi.size", buffer, axis)[0] for axis in range(rank)]
        _check_reach(b, given, self._d.target.index_bits, f"{side} {number}")
        sizes = tuple(b.extent(b.integer(size, INDEX)) for size in given)
        view = Strided(0, sizes, (0,) * rank) if placement_of(held) else implied_view(held, sizes)
        if self._has_tasks:  # One that holds the tensor may outlive the wrapper's frame.
            header, _ = allocate(b, HEADER_BYTES, 1)
        else:
            header = llvm_ops.stack_slot(b, HEADER_BYTES, 8)
        support.call(b, "rt.own_buffer", header, header)
        (data,) = support.call(b, "rt.ffi.data", buffer)
        return b.relabel(self._d.pack(Ranked(header, data, view)), held)  # type: ignore[arg-type]

    def _fits(self, test: Callable[..., bool], type: Attribute, stated: BufferType) -> bool:
        return isinstance(type, AnyMemRefType) and test(
            spec_of(type, self._d.target), stated.layout
        )

    def _argument(
        self, buffer: SSAValue, type: Attribute, stated: BufferType
    ) -> tuple[SSAValue, SSAValue | None]:
        """Also gives the copy that it is, if XLA cannot express its layout."""
        b, d, held = self._b, self._d, reading.type_of(buffer, MemRefType)
        if not isinstance(type, AnyMemRefType):
            return _resized(b, b.value("memref.load", [buffer], held.element_type), type), None
        ranked = type
        if isinstance(type, UnrankedMemRefType):
            ranked = MemRefType(type.element_type, held.shape, memory_space=type.memory_space)
        copy = None
        if not self._fits(takes_layout, type, stated):
            copy = plain_copy(b, buffer, ranked, "memref.alloc")
        # The kernel only borrows it, and so cannot free it.
        given, passed = (d.base(d.unpack(memref)) for memref in (buffer, copy or buffer))
        borrowed = replace(passed, allocated=given.aligned)
        argument = b.relabel(d.pack(borrowed), ranked)
        return argument if ranked is type else b.value("memref.cast", [argument], type), copy

    def _deliver(
        self, results: Sequence[SSAValue], outs: Sequence[SSAValue], offered: Collection[SSAValue]
    ) -> None:
        b, pending = self._b, []
        for n, (result, out) in enumerate(zip(results, outs, strict=True)):
            type = reading.type_of(out, MemRefType)
            if not isinstance(result.type, AnyMemRefType):
                b.op("memref.store", [_resized(b, result, type.element_type), out])
                continue
            result = _with_sizes_of(b, result, out, f"result {n}")
            is_in_place: Condition = False
            if out in offered:
                starts = (address_in(b, x) for x in (result, out))
                is_in_place = b.cmpi("eq", *starts)
            pending.append((result, out, is_in_place))
        # If a result is not in the out that was offered for it, then another may be.
        is_clear: Condition = b.all(*(there for _, out, there in pending if out in offered))
        is_clear = len(pending) < 2 or is_clear
        sources = [
            either(b, b.any(is_clear, there), partial(_same, x), partial(_snapshot, b, x))
            for x, _, there in pending
        ]
        for source, (_, out, there) in zip(sources, pending, strict=True):
            copy_unless(b, there, source, out)


def _check_reach(b: Builder, sizes: Sequence[SSAValue], index_bits: int, who: str) -> None:
    """XLA's sizes have 64 bits. Each size and stride must fit an index."""
    if index_bits >= 64:
        return
    reach, limit = b.integer(1), b.integer(1 << index_bits - 1)
    problem = f"{who} is too large for an index of {index_bits} bits\nnote: use index_bits=64"
    for size in sizes:
        reach = b.value(
            "arith.muli", [reach, b.value("arith.maxui", [size, b.integer(1)], i64)], i64
        )
        b.check(b.all(b.cmpi("ult", size, limit), b.cmpi("ult", reach, limit)), problem)


def _same(value: SSAValue) -> SSAValue:
    return value


def _snapshot(b: Builder, memref: SSAValue) -> SSAValue:
    return plain_copy(b, memref, memref.type, "memref.alloc")


def _with_sizes_of(b: Builder, result: SSAValue, out: SSAValue, who: str) -> SSAValue:
    """The result as a ranked memref, once it is known to fit its out."""
    held, remedy = reading.type_of(out, MemRefType), ", but result_shapes gave "
    rank = held.get_num_dims()
    if isinstance(type := result.type, UnrankedMemRefType):
        found = b.extent(b.value("memref.rank", [result], INDEX))
        b.check(b.compare(found, "eq", rank), f"{who} has rank ", found, remedy, rank)
        strides = StridedLayoutAttr([None] * rank, None)
        ranked = MemRefType(type.element_type, held.shape, strides, type.memory_space)
        result = b.value("memref.cast", [result], ranked)
    for axis in range(rank):
        size, room = size_of(b, result, axis), size_of(b, out, axis)
        message = f"{who} has size ", size, f" on axis {axis}{remedy}", room
        b.check(b.compare(size, "eq", room), *message)
    return result


def _resized(b: Builder, value: SSAValue, type: Attribute) -> SSAValue:
    """Without x64, JAX holds a scalar integer of 64 bits in 32."""
    if not isinstance(own := value.type, IntegerType | IndexType) or own == type:
        return value
    is_unsigned = isinstance(own, IntegerType) and own.signedness.data is Signedness.UNSIGNED
    plain = b.relabel(value, signless(own))

    def converted(x: SSAValue, to: Attribute) -> SSAValue:
        is_wider = is_unsigned and to == i64
        return b.value("arith.extui", [x], to) if is_wider else b.integer(x, to)

    result = converted(plain, signless(type))
    if result.type == i32 != plain.type:
        fits = b.cmpi("eq", converted(result, plain.type), plain)
        b.check(fits, "the result ", plain, " does not fit 32 bits\nnote: set jax_enable_x64")
    return b.relabel(result, type)
