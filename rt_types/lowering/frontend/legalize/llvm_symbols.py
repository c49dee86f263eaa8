"""`llvm.func` and `llvm.mlir.global`, as private functions and memref globals.

Only what a `func.func` can reach is kept, so the rest of a translation unit may hold anything.
"""

from typing import Any

from xdsl.dialects import builtin, llvm
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation

from rt_types.abi.attributes import CONVENTION, EXTENSIONS, PASSING_MODES
from rt_types.abi.conventions import UNROLLED
from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import argument_attributes
from rt_types.dialects.llvm.symbols import results_of
from rt_types.lowering.frontend.legalize import llvm_constants
from rt_types.lowering.ir import llvm_ops, symbols
from rt_types.lowering.ir.builder import Builder, integer_attribute, refuse
from rt_types.lowering.ir.constants import imported_bytes
from rt_types.lowering.ir.editing import erase, ops_in
from rt_types.lowering.ir.target_pass import blaming
from rt_types.lowering.memref.globals import MAX_GLOBAL_BYTES, flat_literal

_SYMBOLS = ("llvm.func", "llvm.mlir.global")
_FOR_THE_LINKER = ("llvm.comdat", "llvm.module_flags")
_REFERENCES = {"llvm.call": "callee", "llvm.mlir.addressof": "global_name"}


def legalize_symbols(module: ModuleOp, target: Target) -> dict[str, Operation]:
    """Replace the symbols of the dialect, and give all of the module's by name."""
    reached, room_bytes = _reached(module), MAX_GLOBAL_BYTES
    helpers = [op for op in module.ops if op.name == "llvm.func" and op.regions[0].blocks]
    if helpers and not any(op.name in reading.FUNCTIONS for op in module.ops):
        raise refuse(
            helpers[0],
            "an llvm.func is only a helper, and this module has no func.func",
            "call it from a func.func, or build the module with upstream's tools and use rt.load",
        )
    for op in [op for op in module.ops if op.name in (*_SYMBOLS, *_FOR_THE_LINKER)]:
        with blaming(op):
            if op not in reached:
                erase(op)
            elif isinstance(op, llvm.FuncOp):
                _function(op, target)
            elif isinstance(op, llvm.GlobalOp):
                room_bytes -= _global(op, target, room_bytes)
    return symbols_of(module)


def _reached(module: ModuleOp) -> set[Operation]:
    by_name = symbols_of(module)
    pending = [op for op in module.ops if op.name not in (*_SYMBOLS, *_FOR_THE_LINKER)]
    reached = set(pending)
    while pending:
        for op in ops_in(pending.pop()):
            if op.name in _REFERENCES and reading.has(op, _REFERENCES[op.name]):
                name = reading.text(op, _REFERENCES[op.name])
                if (symbol := by_name.get(name)) is None or symbol.name not in _SYMBOLS:
                    reason = f"there is no llvm.func or llvm.mlir.global @{name} in this module"
                    raise refuse(op, reason, "define or declare it")
                pending += [] if symbol in reached else [symbol]
                reached.add(symbol)
    return reached


def _function(op: llvm.FuncOp, target: Target) -> None:
    type, name = op.function_type, op.sym_name.data
    marks = [argument_attributes(op, i) for i in range(len(type.inputs))]
    if not op.body.blocks:
        _check_c_call(op, {key for found in marks for key in found})
    if type.is_variadic:  # Its calls differ in type, so it stays as it is.
        if op.body.blocks:
            raise refuse(op, f"@{name} is variadic", "give it a fixed list of parameters")
        op.attributes[CONVENTION] = StringAttr(UNROLLED.name)
        return
    b = Builder(op)
    function = b.op(
        "func.func",
        regions=[op.detach_region(0)],
        sym_name=op.sym_name,
        sym_visibility=StringAttr("private"),
        function_type=builtin.FunctionType.from_lists(type.inputs.data, results_of(type)),
    )
    erase(op)
    if (entry := function.regions[0].first_block) is None:
        function.attributes[CONVENTION] = StringAttr(UNROLLED.name)
        function.properties["arg_attrs"] = builtin.ArrayAttr(
            builtin.DictionaryAttr({key: UnitAttr() for key in EXTENSIONS if key in found})
            for found in marks
        )
        return
    b.move_to(entry, entry.first_op)
    for argument, found in zip(entry.args, marks, strict=False):
        if (pointee := found.get("llvm.byval")) is not None:  # The callee has its own copy.
            storage, stated = llvm_constants.memory_of(pointee, target), found.get("llvm.align")
            alignment = stated.value.data if isinstance(stated, builtin.IntegerAttr) else 1
            copy = llvm_ops.stack_slot(b, storage.size_bytes, max(storage.align_bytes, alignment))
            argument.replace_all_uses_with(copy)
            memcpy = b.op("llvm.intr.memcpy", [copy, argument, b.integer(storage.size_bytes)])
            memcpy.attributes["isVolatile"] = integer_attribute(0, builtin.i1)


def _check_c_call(declaration: llvm.FuncOp, marks: set[str]) -> None:
    """A helper's convention is ours to choose, but that of external code is not."""
    name, convention = declaration.sym_name.data, declaration.CConv.convention.data
    if name.startswith(symbols.RESERVED_PREFIXES):
        raise refuse(declaration, f"the name @{name} is reserved", "give it a C name")
    if convention != "ccc":
        reason = f"@{name} is external code with the calling convention {convention}"
        raise refuse(declaration, reason, "call it through a C function")
    for mode in PASSING_MODES:
        if mode in marks:
            reason = f"@{name} is external code that takes an argument as {mode}"
            raise refuse(declaration, reason, "call it through a C function that takes a pointer")


def _global(op: llvm.GlobalOp, target: Target, room_bytes: int) -> int:
    """Replace a global, and give the bytes that count toward the limit."""
    name, storage = op.sym_name.data, llvm_constants.memory_of(op.global_type, target)
    if op.thread_local_:
        raise refuse(op, f"@{name} is thread-local", "pass the state as an argument")
    value = llvm_constants.evaluate(op) if op.body.blocks else op.value
    size_bytes = storage.size_bytes - imported_bytes(value, storage.size_bytes)
    if size_bytes > room_bytes:
        reason = f"with @{name}, the globals take over the limit of {MAX_GLOBAL_BYTES} bytes"
        raise refuse(op, reason, "pass large arrays as arguments")
    element, count = llvm_constants.innermost(op.global_type)
    initial: Any = value
    if not isinstance(value, DenseIntOrFPElementsAttr | DenseResourceAttr) or (
        (initial.type.element_type, initial.type.element_count()) != (element, count)
    ):
        memory = bytearray(min(storage.size_bytes, 1) if value is None else storage.size_bytes)
        llvm_constants.write(op, memoryview(memory), value, op.global_type, target)
        initial = flat_literal(builtin.i8, storage.size_bytes, bytes(memory))
    elif isinstance(value, DenseIntOrFPElementsAttr):  # A splat stays one element.
        initial = flat_literal(element, count, value.data.data)
    alignment = max(reading.integer(op, "alignment"), storage.align_bytes)
    properties: dict[str, Attribute] = {
        "sym_name": op.sym_name,
        "type": builtin.MemRefType(initial.type.element_type, initial.type.shape),
        "alignment": integer_attribute(alignment),
        **({"constant": op.constant} if op.constant else {}),
    }
    is_external = op.linkage.linkage.data in ("external", "extern_weak")
    is_declared = is_external and op.value is None and not op.body.blocks
    if not is_declared:
        properties["sym_visibility"] = StringAttr("private")
        properties["initial_value"] = initial
    replacement = Builder(op).op("memref.global", **properties)  # type: ignore[arg-type]
    replacement.attributes |= {symbols.C_VARIABLE: UnitAttr()} if is_declared else {}
    erase(op)
    return size_bytes
