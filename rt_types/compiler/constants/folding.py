"""Constant folding, by moving each computation on large constants into a function of its own.

That function runs once, when the code is loaded or a library is built. So its values are the ones
that a call would have computed, and the artifact holds no bytes of them.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    DictionaryAttr,
    FunctionType,
    IndexType,
    ModuleOp,
    StringAttr,
    TensorType,
)
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.registry import op_class
from rt_types.dialects.rt.constraints import LAYOUT
from rt_types.dialects.syntax.printer import text_of
from rt_types.dialects.syntax.text import Text
from rt_types.layout.xla.values import Layout
from rt_types.lowering.ir import traits
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.editing import erase, ops_in
from rt_types.lowering.ir.outlining import new_function
from rt_types.lowering.ir.symbols import numbered_names
from rt_types.types.shaped import element_of
from rt_types.types.tensors import stated_layout

MIN_BYTES = 64 << 10
"""To compile a function for a smaller constant would take longer than very many calls save."""
_MAX_OPS = 64

_FREE = {"arith.constant", "tensor.collapse_shape", "tensor.expand_shape", "tensor.extract_slice"}
"""These cost nothing where they are."""
_OTHERS = {
    "affine.apply", "scf.if", "scf.yield", "tensor.bitcast", "tensor.concat", "tensor.empty",
    "tensor.insert_slice", "tensor.pad", "tensor.splat", "tensor.yield",
}  # fmt: skip


class Expression(NamedTuple):
    """A function of some literals."""

    module: ModuleOp
    inputs: Sequence[DenseIntOrFPElementsAttr]

    def text(self, layout: Layout) -> Text:
        """Its function `f` gives the value in this layout."""
        (function,) = self.module.ops
        function.properties["res_attrs"] = _stating([layout])
        return text_of(self.module)


def is_large(value: object) -> bool:
    """Whether it is a literal that is worth a function, and that an array can hold."""
    return (
        isinstance(value, DenseIntOrFPElementsAttr)
        and _size_bytes(value.type) == len(value.data.data) >= MIN_BYTES
    )


def identity(literal: DenseIntOrFPElementsAttr) -> Expression:
    body = Block(arg_types=[literal.type])
    return _expression(body, body.args[0], [literal])


def fold(module: ModuleOp, taken: Iterable[str]) -> dict[str, Expression]:
    """Replace each outermost computation by a resource, and give those by their names.

    No value is folded that is larger than the literals that it reads, as a broadcast or a widening
    is, and all of them together are no larger than the module's literals.
    """
    ops = ops_in(module)
    literals = {id(data := _data_of(v)): len(data) for v in map(_weight_of, ops) if v is not None}
    if not literals:
        return {}
    known: dict[Operation, list[SSAValue]] = {}
    for op in ops:
        if op.results and _is_foldable(op):
            used = _used_by(op)
            known |= {op: used} if all(value.owner in known for value in used) else {}
    # An op inside a known one goes wherever that does.
    inside = {inner for op in known for inner in ops_in(op)}
    pending = [value for op in ops if op not in inside for value in op.operands][::-1]
    names, room_bytes = numbered_names("folded", set(taken)), sum(literals.values())
    found: dict[object, tuple[str, Expression]] = {}
    chosen: dict[SSAValue, str | None] = {}
    while pending:
        value = pending.pop()
        if value in chosen or not isinstance(value, OpResult) or value.op not in known:
            continue
        size_bytes, chosen[value] = _size_bytes(value.type), None
        if expression := size_bytes and _computing(value, known, size_bytes):
            key = text_of(expression.module), *(id(_data_of(each)) for each in expression.inputs)
            if key not in found and size_bytes <= room_bytes:
                found[key], room_bytes = (next(names), expression), room_bytes - size_bytes
            chosen[value] = found[key][0] if key in found else None
        pending += [] if chosen[value] else known[value.op]
    for value, name in chosen.items():
        if name and isinstance(value, OpResult):
            resource = DenseResourceAttr.from_params(name, reading.type_of(value, TensorType))
            constant = Builder(value.op).value("arith.constant", (), value.type, value=resource)
            value.replace_all_uses_with(constant)
    for op in reversed(known):
        if all(result.first_use is None for result in op.results):
            erase(op)
    return dict(found.values())


def _data_of(literal: Any) -> bytes:
    data: bytes = literal.data.data
    return data


def _weight_of(op: Operation) -> Any:
    value = op.properties.get("value") if op.name == "arith.constant" else None
    return value if is_large(value) else None


def _size_bytes(type: Attribute) -> int:
    """0 unless it is a static tensor whose layout is open, and whose elements NumPy has."""
    if not isinstance(type, TensorType) or not type.has_static_shape() or stated_layout(type):
        return 0
    element = None if type.element_type == IndexType() else element_of(type.element_type)
    return type.element_count() * element.size_bytes if element and element.dtypes else 0


def _is_foldable(op: Operation) -> bool:
    """Whether it has no effect and cannot fail, so that it may run even if no call reaches it."""
    on_tensors = any(isinstance(type, TensorType) for type in op.result_types)
    is_dynamic = op.name == "linalg.index" or (on_tensors and IndexType() in op.operand_types)
    return not is_dynamic and all(map(_is_harmless, op.walk()))


def _is_harmless(op: Operation) -> bool:
    is_known = op.dialect_name() in (*traits.ARITHMETIC, "linalg") or op.name in _FREE | _OTHERS
    return (
        is_known
        and op.name not in traits.CHECKED
        and not isinstance(op.properties.get("value"), DenseResourceAttr)
        and all(t.has_static_shape() for t in op.result_types if isinstance(t, TensorType))
    )


def _used_by(op: Operation) -> list[SSAValue]:
    """Its operands, and what its regions capture."""
    values = (value for inner in ops_in(op) for value in inner.operands)
    return list(dict.fromkeys(value for value in values if not op.is_ancestor(value.owner)))


def _computing(
    value: OpResult, known: dict[Operation, list[SSAValue]], size_bytes: int
) -> Expression | None:
    """None if it is not worth folding."""
    ops: dict[Operation, None] = {}

    def visit(op: Any, depth: int) -> bool:
        is_short = op in ops or (
            depth + len(ops) < _MAX_OPS and all(visit(v.owner, depth + 1) for v in known[op])
        )
        ops[op] = None
        return is_short

    if not visit(value.op, 0) or all(op.name in _FREE for op in ops):
        return None
    weights = {op: weight for op in ops if (weight := _weight_of(op)) is not None}
    if sum(len(_data_of(weight)) for weight in weights.values()) < size_bytes:
        return None
    body = Block(arg_types=[weight.type for weight in weights.values()])
    copies: dict[SSAValue, SSAValue] = {
        op.results[0]: argument for op, argument in zip(weights, body.args, strict=True)
    }
    body.add_ops([op.clone(copies, clone_name_hints=False) for op in ops if op not in weights])
    return _expression(body, copies[value], list(weights.values()))


def _expression(
    body: Block, result: SSAValue, inputs: Sequence[DenseIntOrFPElementsAttr]
) -> Expression:
    body.add_op(op_class("func.return").create(operands=[result]))
    type = FunctionType.from_lists(body.arg_types, [result.type])
    function = new_function("f", type, Region(body), is_public=True)
    ranks = (len(literal.get_shape()) for literal in inputs)
    function.properties["arg_attrs"] = _stating(map(Layout.row_major, ranks))
    return Expression(ModuleOp([function]), inputs)


def _stating(layouts: Iterable[Layout]) -> Attribute:
    return ArrayAttr(DictionaryAttr({LAYOUT: StringAttr(str(layout))}) for layout in layouts)
