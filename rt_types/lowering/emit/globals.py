"""Globals, as arrays of bytes."""

from typing import NamedTuple

from xdsl.dialects import llvm
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, StringAttr

from rt_types.dialects.syntax.sparse import SparseAttr
from rt_types.lowering.emit.types import type_text
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.constants import imported_bytes
from rt_types.lowering.ir.symbols import INITIALIZER, SUPPORT
from rt_types.native.ir_text import FunctionText, ModuleText, Value, byte_array, symbol

_LARGEST_WRITTEN_SPLAT_BYTES = 4096
_LONGEST_REPEATED_CONSTANT = 1 << 14


class _Fill(NamedTuple):
    """Elements that the initializer stores: one everywhere, or each at its position."""

    name: str
    data: bytes
    length: int
    positions: bytes | None = None


def is_imported(op: llvm.GlobalOp) -> bool:
    """Whether the IR only declares it, though the module gives it a value."""
    return not op.sym_name.data.startswith(SUPPORT) and bool(imported_bytes(op.value, 1))


def emit_globals(text: ModuleText, globals: list[llvm.GlobalOp]) -> None:
    fills = [found for op in globals if (found := _emit_global(text, op))]
    if fills:
        with text.function(INITIALIZER, "void", [], linkage="external") as f:
            for fill in fills:
                _emit_fill(f, fill)
            f.do("ret void")


def _emit_fill(f: FunctionText, fill: _Fill) -> None:
    before, loop = f.block, f.name("fill")
    f.do(f"br label %{loop}")
    f.start(loop)
    i = f.value("i64", f"phi i64 [0, %{before}], [%{loop}.next, %{loop}]")

    def entry(role: str, table: bytes) -> Value:
        name, step = f"{SUPPORT}{loop}.{role}", len(table) // fill.length
        content = f"[{len(table)} x i8] {byte_array(table)}"
        f.module.definitions[name] = f"{symbol(name)} = private constant {content}"
        address = f.offset(Value("ptr", symbol(name)), f.binary("mul", i, step))
        return f.value(f"i{8 * step}", f"load i{8 * step}, {address}, align 1")

    if fill.positions is None:
        position = i
        bits = Value(f"i{8 * len(fill.data)}", str(int.from_bytes(fill.data, "little")))
    else:
        position, bits = entry("positions", fill.positions), entry("values", fill.data)
    offset = f.binary("mul", position, int(bits.type[1:]) // 8)
    f.do(f"store {bits}, {f.offset(Value('ptr', symbol(fill.name)), offset)}, align 1")
    f.do(f"%{loop}.next = add {i}, 1")
    f.require(f.compare(i, "eq", fill.length - 1), loop)


def _emit_global(text: ModuleText, op: llvm.GlobalOp) -> _Fill | None:
    """A large splat or sparse value starts as zeros. Gives what the initializer has to store."""
    name, value, linkage = op.sym_name.data, op.value, op.linkage.linkage.data
    type, content, fill = type_text(op.global_type), "zeroinitializer", None
    alignment = f", align {op.alignment.value.data}" if op.alignment else ""
    if is_imported(op):
        kind = "constant" if op.constant else "global"
        text.definitions[name] = f"{symbol(name)} = external {kind} {type}{alignment}"
        return None
    if isinstance(value, SparseAttr):
        fill = _Fill(name, value.values.data.data, len(value.values), value.positions.data.data)
    elif op.body.blocks or not isinstance(value, StringAttr | DenseIntOrFPElementsAttr | None):
        raise refuse(op, "only a string or a dense literal can fill it", "use a memref.global")
    elif value is not None:
        data = value.data.encode() if isinstance(value, StringAttr) else value.data.data
        is_splat = isinstance(value, DenseIntOrFPElementsAttr) and len(value) == 1
        count = value.type.element_count() if is_splat else 1  # type: ignore[union-attr]
        if any(data) and count > 1 and count * len(data) > _LARGEST_WRITTEN_SPLAT_BYTES:
            fill = _Fill(name, data, count)
        elif any(data):
            type, content = f"[{count * len(data)} x i8]", byte_array(bytes(data) * count)
    if linkage == "external":
        linkage, content = ("external", "") if value is None else ("", content)
    kind = "constant" if op.constant and content.startswith("c") else "global"
    text.definitions[name] = f"{symbol(name)} = {linkage} {kind} {type} {content}{alignment}"
    if linkage != "external" and not (op.constant and name.startswith(SUPPORT)):
        is_known = kind == "constant" and len(content) <= _LONGEST_REPEATED_CONSTANT
        stated = (
            f"available_externally constant {type} {content}"
            if is_known
            else f"external {kind} {type}"
        )
        text.references[name] = f"{symbol(name)} = {stated}{alignment}"
    return fill
