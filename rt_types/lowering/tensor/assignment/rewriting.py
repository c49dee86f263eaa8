"""Writes the chosen layouts into the module, with a copy at each conflict."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, TensorType, TupleType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from rt_types.dialects.common import reading
from rt_types.dialects.func import signature_of
from rt_types.dialects.rt.constraints import LAYOUT
from rt_types.layout.xla.values import Layout
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.sizes import dynamic_sizes
from rt_types.lowering.tensor.assignment.graph import Graph, Node, Tensor, Use
from rt_types.lowering.tensor.assignment.graph_builder import SignatureNodes
from rt_types.lowering.tensor.assignment.loop_depths import LoopDepths
from rt_types.lowering.tensor.bitcasts import Reshape
from rt_types.lowering.tensor.relations import AnyStrides, canonical
from rt_types.types import AsyncValueType
from rt_types.types.tensors import layout_of, with_layout


@dataclass(frozen=True, slots=True)
class Copy:
    op: Operation
    """An `rt.relayout`, or a reshape that moves the elements itself."""
    tensor: Tensor
    uses: Sequence[Use]


def with_layouts(type: Attribute) -> Attribute:
    """The type in which every ranked tensor, however deep, states its layout."""
    if isinstance(type, TensorType):
        return with_layout(type, layout_of(type))
    if isinstance(type, FunctionType):
        inputs, outputs = ([*map(with_layouts, side)] for side in (type.inputs, type.outputs))
        return FunctionType.from_lists(inputs, outputs)
    if isinstance(type, TupleType):
        return TupleType(ArrayAttr(map(with_layouts, type.types)))  # type: ignore[arg-type]
    if isinstance(type, AsyncValueType):
        return AsyncValueType(with_layouts(type.value_type))  # type: ignore[arg-type]
    return type


def write_signature(function: Operation, chosen_nodes: SignatureNodes) -> None:
    signature = signature_of(function)

    def side(name: str, given: Sequence[Attribute], nodes: dict[int, Node]) -> list[Attribute]:
        old = function.properties.get(name)
        entries = (
            list(old.data) if isinstance(old, ArrayAttr) else [DictionaryAttr({})] * len(given)
        )
        types = [type if isinstance(type, TensorType) else with_layouts(type) for type in given]
        for i, type in enumerate(given):
            if (node := nodes.get(i)) and isinstance(type, TensorType):
                types[i] = with_layout(type, node.layout)
                chosen = {LAYOUT: builtin.StringAttr(str(node.layout))}
                entries[i] = DictionaryAttr({**chosen, **entries[i].data})
        if nodes:
            function.properties[name] = ArrayAttr(entries)
        return types

    function.properties["function_type"] = FunctionType.from_lists(
        side("arg_attrs", signature.inputs.data, chosen_nodes.arguments),
        side("res_attrs", signature.outputs.data, chosen_nodes.results),
    )


def rewrite(graph: Graph, loops: LoopDepths) -> list[Copy]:
    wanted = {use: use.wanted() for use in graph.uses}
    for use in reversed(graph.uses):  # Rematerializable values take the layout of their first use.
        if not use.is_read:  # The `outs` of a fill follow its result, which may just have changed.
            wanted[use] = use.node.layout
        if use.tensor.is_rematerializable and not use.tensor.node.fixed and (layout := wanted[use]):
            use.tensor.node.layout = layout
    for tensor in graph.tensors.values():
        tensor.value = _retype(tensor.value, tensor.node.layout)
    copies: list[Copy] = []
    conflicts: dict[tuple[Tensor, Layout], list[Use]] = {}
    for use, layout in wanted.items():
        if layout is None:
            copies.append(Copy(use.op, use.tensor, [use]))
        elif layout is use.tensor.node.layout:
            continue
        elif not use.is_read and not use.tensor.is_rematerializable:
            _empty_outs(use.op, use.position, layout)
        else:
            storage = (
                layout if use.tensor.is_rematerializable else canonical(layout, use.tensor.sizes)
            )
            conflicts.setdefault((use.tensor, storage), []).append(use)
    for (tensor, _), uses in conflicts.items():
        copies += _resolve(tensor, {use: wanted[use] or tensor.node.layout for use in uses}, loops)
    for use in graph.uses:
        if isinstance(use.relation, AnyStrides):
            _erase_layout(use.op, use.position)
    return copies


def _retype(value: SSAValue, layout: Layout) -> SSAValue:
    type, op = with_layout(reading.type_of(value, TensorType), layout), value.owner
    if isinstance(op, Operation) and op.name == "arith.constant":
        content = op.properties["value"]  # It lists the elements by index, whatever the layout is.
        if isinstance(content, builtin.DenseIntOrFPElementsAttr):
            op.properties["value"] = builtin.DenseIntOrFPElementsAttr(type, content.data)  # type: ignore[type-var]
        elif isinstance(content, builtin.DenseResourceAttr):
            op.properties["value"] = builtin.DenseResourceAttr(content.resource_handle, type)
    return Rewriter.replace_value_with_new_type(value, type)


def _resolve(tensor: Tensor, wanted: dict[Use, Layout], loops: LoopDepths) -> list[Copy]:
    """Insert at most one copy for a group of uses that need the same storage."""
    (first, layout), value, copies = next(iter(wanted.items())), tensor.value, []
    if tensor.is_rematerializable:
        value = _rematerialize(value, layout)
    elif canonical(layout, tensor.sizes) is not canonical(tensor.node.layout, tensor.sizes):
        site = loops.site(value, (use.op for use in wanted))
        is_hoisted = loops.depth(site.block) < loops.depth(first.op.parent)
        if len(wanted) == 1 and isinstance(first.relation, Reshape) and not is_hoisted:
            return [Copy(first.op, tensor, [first])]
        copies.append(Copy(_relayout(first.op, site, value, layout), tensor, list(wanted)))
        value = copies[0].op.results[0]
    for use, layout in wanted.items():
        use.op.operands[use.position] = _renamed(use.op, value, layout)
    return copies


def _relayout(user: Operation, site: InsertPoint, value: SSAValue, layout: Layout) -> Operation:
    b = Builder(user)
    b.move_to(site.block, site.insert_before)
    return b.op("rt.relayout", [value], [with_layout(reading.type_of(value, TensorType), layout)])


def _renamed(user: Operation, value: SSAValue, layout: Layout) -> SSAValue:
    """A bitcast to a layout that differs at most in the positions of axes of size 1."""
    type = reading.type_of(value, TensorType)
    if layout_of(type) is layout:
        return value
    b = Builder(user)
    return b.value("rt.bitcast", [value, *dynamic_sizes(b, value, type)], with_layout(type, layout))


def _rematerialize(value: SSAValue, layout: Layout) -> SSAValue:
    original = value.owner
    assert isinstance(original, Operation)
    twin = original.clone()
    Rewriter.insert_op(twin, InsertPoint.after(original))
    if twin.name == "linalg.fill":
        _empty_outs(twin, 1, layout)
    return _retype(twin.results[0], layout)


def _empty_outs(op: Operation, position: int, layout: Layout) -> None:
    b, outs = Builder(op), op.operands[position]
    type = with_layout(reading.type_of(outs, TensorType), layout)
    op.operands[position] = b.value("tensor.empty", dynamic_sizes(b, outs, type), type)


def _erase_layout(call: Operation, position: int) -> None:
    value = call.operands[position]
    type = with_layout(reading.type_of(value, TensorType), None)
    call.operands[position] = Builder(call).value("tensor.cast", [value], type)
