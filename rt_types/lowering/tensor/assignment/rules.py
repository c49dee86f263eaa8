"""The layout constraints of each op."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias, cast

from xdsl.dialects.builtin import MemRefType, StridedLayoutAttr, TensorType, UnrankedTensorType
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import forwarded_operands
from rt_types.dialects.linalg.form import element_of, generic_form, shape_of
from rt_types.dialects.rt.constraints import is_laid_out_as
from rt_types.dialects.tensor.checks import kept_axes, sizes_of
from rt_types.layout.xla.values import Layout
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.editing import defined_by
from rt_types.lowering.ir.symbols import BOUND
from rt_types.lowering.ir.traits import ARITHMETIC
from rt_types.lowering.tensor.assignment import functions, graph_builder
from rt_types.lowering.tensor.assignment.checks import tensors_of
from rt_types.lowering.tensor.assignment.graph import Constraint, row_major
from rt_types.lowering.tensor.assignment.graph_builder import GraphBuilder, ranked
from rt_types.lowering.tensor.bitcasts import RESHAPES, axes_between, reshape_of
from rt_types.lowering.tensor.relations import Axes, inverse
from rt_types.types.layouts import LayoutAttr, implied_view
from rt_types.types.printer import mlir_text
from rt_types.types.shaped import static
from rt_types.types.tensors import layout_of, stated_layout

Rule: TypeAlias = Callable[[GraphBuilder, Operation], None]


def collect(c: GraphBuilder, op: Operation) -> None:
    if rule := RULES.get(op.name):
        rule(c, op)
    elif (found := forwarded_operands(op)) is not None:
        functions.forward_operands(c, op, found)
    elif BOUND in op.attributes:
        _plain(c, op, "the array that is bound to it")
    elif op.dialect_name() in ARITHMETIC:
        _elementwise(c, op)
    elif op.dialect_name() == "linalg" and any(ranked(op.result_types[:1])):
        _structured(c, op)
    else:
        _plain(c, op)


def _free(c: GraphBuilder, op: Operation) -> None:
    """The op accepts and produces any layout."""


def _plain(c: GraphBuilder, op: Operation, reason: str = "") -> None:
    """The op's tensors are row-major, unless their types say otherwise."""
    reason = reason or f"'{op.name}', which knows no other layout"
    for i, type in ranked(op.operand_types):
        c.demand(op, i, layout_of(type), reason)
    for value in defined_by(op):
        if isinstance(value.type, TensorType):
            c.fix(c.node(value), layout_of(value.type), op, reason)


def _unranked(c: GraphBuilder, op: Operation) -> None:
    reason, (source, result) = "an unranked tensor", (op.operand_types[0], op.result_types[0])
    if isinstance(source, TensorType):
        c.demand(op, 0, row_major(source.get_num_dims()), reason)
    if isinstance(result, TensorType):
        c.fix(c.node(op.results[0]), row_major(result.get_num_dims()), op, reason)


def _elementwise(c: GraphBuilder, op: Operation) -> None:
    if any(isinstance(type, UnrankedTensorType) for type in (*op.operand_types, *op.result_types)):
        _unranked(c, op)
    elif op.results and isinstance(op.result_types[0], TensorType):
        _keep(c, op)


def _keep(c: GraphBuilder, op: Operation) -> None:
    """The op's tensors share an order, and those of one element type also share their packing."""
    first, *others = op.results
    node, rank = c.node(first), len(shape_of(first))
    for other in others:
        c.share(other, node)
        node.may_pack &= element_of(other) == element_of(first)
    operands = [(i, op.operands[i]) for i, _ in ranked(op.operand_types)]
    leaders: dict[Attribute, SSAValue] = {}
    for i, value in sorted(operands, key=lambda pair: graph_builder.is_rematerializable(pair[1])):
        if element_of(value) == element_of(first):
            c.tie(op, i, node)
        else:
            like = leaders.setdefault(element_of(value), value)
            c.tie(op, i, node, Axes(tuple(range(rank)), rank, converts=True), like)


def _update(position: int, c: GraphBuilder, op: Operation, is_read: bool = True) -> None:
    """The result is this operand with some elements changed. The others may have any layout."""
    if op.results:
        c.tie(op, position, c.node(op.results[0]), is_read=is_read)


def _structured(c: GraphBuilder, op: Operation) -> None:
    """An operand is tied to the result if the op is parallel and both maps are permutations."""
    form = generic_form(op)
    count, is_parallel = len(form.inputs), "reduction" not in form.iterators
    first, output = op.results[0], form.maps[len(form.inputs)]
    for i, result in enumerate(op.results, count):
        is_alike = form.maps[i] == output and result.type == first.type
        if is_parallel and is_alike and result is not first:
            c.share(result, c.node(first))
        is_filled = is_parallel and axes_between(form.maps[i], form.maps[i]) is not None
        is_read = not is_filled or any(bool(arg.uses) for arg in form.body.args[i : i + 1])
        c.tie(op, i, c.node(result), is_read=is_read)
    for i, _ in ranked(op.operand_types[:count]) if is_parallel else ():
        if (axes := axes_between(form.maps[i], output)) is not None:
            converts = element_of(form.inputs[i]) != element_of(first)
            c.tie(op, i, c.node(first), Axes(axes, len(axes), converts))


def _slice(c: GraphBuilder, op: Operation) -> None:
    node, is_extract = c.node(op.results[0]), op.name == "tensor.extract_slice"
    sizes = [static(size) for size in reading.integers(op, "static_sizes")]
    kept = kept_axes(sizes, sizes_of((op.results if is_extract else op.operands)[0].type))
    assert kept is not None
    if is_extract:
        c.tie(op, 0, node, Axes(inverse(kept, len(sizes)), len(kept)))
    else:
        c.tie(op, 0, node, Axes(tuple(kept), len(sizes)))
        c.tie(op, 1, node)


def _reshape(c: GraphBuilder, op: Operation) -> None:
    if relation := reshape_of(op):
        c.tie(op, 0, c.node(op.results[0]), relation)
    else:
        _unranked(c, op)


def _bitcast(c: GraphBuilder, op: Operation) -> None:
    if not all(map(stated_layout, (op.operand_types[0], op.result_types[0]))):
        raise refuse(
            op,
            "its meaning depends on layouts that are not yet assigned",
            "use tensor.reshape or linalg.transpose, or give both types an #rt.layout",
        )


def _conversion(c: GraphBuilder, op: Operation) -> None:
    types = (*op.operand_types, *op.result_types)
    if any(isinstance(type, TensorType | UnrankedTensorType) for type in types):
        raise refuse(
            op,
            "it takes a tensor as its storage, whose layout is not yet assigned",
            "use bufferization.to_buffer, bufferization.to_tensor or tensor.cast",
        )


def _async_function(c: GraphBuilder, op: Operation) -> None:
    if any(tensors_of(op)):
        raise refuse(op, "its tensors get layouts once it is a task", "run rt-outline-tasks first")


def _dense_layout(type: MemRefType) -> Layout | None:
    if isinstance(type.layout, LayoutAttr):
        return type.layout.data
    if isinstance(type.layout, StridedLayoutAttr):
        strides = [stride or 0 for stride in type.layout.get_strides()]
    elif view := implied_view(type, [max(size, 2) for size in type.get_shape()]):
        strides = list(view.strides)
    else:
        return None
    layout = Layout(sorted(range(len(strides)), key=lambda axis: (strides[axis], -axis)))
    return layout if is_laid_out_as(type, layout) else None


def _cross(c: GraphBuilder, op: Operation) -> None:
    """A conversion between a tensor and a memref always copies, and is fastest if the layouts agree."""
    first, second = (*op.operands, *op.results)[:2]
    for tensor, memref in (first, second.type), (second, first.type):
        is_pair = isinstance(tensor.type, TensorType) and isinstance(memref, MemRefType)
        if is_pair and (layout := _dense_layout(cast(MemRefType, memref))):
            reason = f"a preference for the layout of {mlir_text(memref)}"
            c.prefer(tensor, Constraint(layout, op, reason))


def _materialize(c: GraphBuilder, op: Operation) -> None:
    (_elementwise if op.results else _cross)(c, op)


_GROUPS: dict[str, Rule] = {
    "tensor.dim tensor.rank tensor.extract tensor.empty tensor.generate tensor.from_elements": _free,
    "tensor.splat tensor.gather vector.transfer_read vector.gather rt.relayout": _free,
    "bufferization.dealloc_tensor builtin.module ub.poison": _free,
    "tensor.cast tensor.bitcast tensor.insert tensor.pad tensor.concat": _elementwise,
    "bufferization.alloc_tensor": _elementwise,
    "tensor.scatter vector.transfer_write": partial(_update, 1),
    "linalg.pack linalg.softmax linalg.unpack": partial(_update, 1, is_read=False),
    "vector.scatter": partial(_update, 0),
    "tensor.extract_slice tensor.insert_slice": _slice,
    " ".join(RESHAPES): _reshape,
    "async.await": partial(_plain, reason="the content of an async value"),
    "async.func": _async_function,
    "bufferization.materialize_in_destination": _materialize,
    "bufferization.to_buffer bufferization.to_tensor": _cross,
    "builtin.unrealized_conversion_cast": _conversion,
    "rt.bitcast": _bitcast,
}
RULES = {name: rule for names, rule in _GROUPS.items() for name in names.split()} | functions.RULES
