"""Writes the chosen layouts into the module, with a copy at each conflict."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    DictionaryAttr,
    FunctionType,
    StringAttr,
    TensorType,
    TupleType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from rt_types.dialects.common import reading
from rt_types.dialects.func import signature_of
from rt_types.dialects.rt.constraints import LAYOUT
from rt_types.layout.xla.values import Layout
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.sizes import dynamic_sizes
from rt_types.lowering.tensor.assignment.bitcasts import Reshape
from rt_types.lowering.tensor.assignment.collecting import Ports
from rt_types.lowering.tensor.assignment.graph import Graph, Net, Node, Use
from rt_types.lowering.tensor.assignment.links import AnyStrides, canonical
from rt_types.lowering.tensor.assignment.loops import Loops
from rt_types.types import AsyncValueType
from rt_types.types.tensors import layout_of, with_layout


@dataclass(frozen=True, slots=True)
class Copy:
    op: Operation
    """An `rt.relayout`, or a reshape that moves the elements itself."""
    net: Net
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


def write_signature(function: Operation, ports: Ports) -> None:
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
                chosen = {LAYOUT: StringAttr(str(node.layout))}
                entries[i] = DictionaryAttr({**chosen, **entries[i].data})
        if nodes:
            function.properties[name] = ArrayAttr(entries)
        return types

    function.properties["function_type"] = FunctionType.from_lists(
        side("arg_attrs", signature.inputs.data, ports.arguments),
        side("res_attrs", signature.outputs.data, ports.results),
    )


def rewrite(graph: Graph, loops: Loops) -> list[Copy]:
    wanted = {use: use.wanted() for use in graph.uses}
    for use in reversed(graph.uses):  # What costs nothing is made as its first use wants it.
        if not use.is_read:  # The `outs` of a fill follow its result, which may just have changed.
            wanted[use] = use.node.layout
        if use.net.is_remade and not use.net.node.fixed and (layout := wanted[use]):
            use.net.node.layout = layout
    for net in graph.nets.values():
        net.value = _retype(net.value, net.node.layout)
    copies: list[Copy] = []
    conflicts: dict[tuple[Net, Layout], list[Use]] = {}
    for use, layout in wanted.items():
        if layout is None:
            copies.append(Copy(use.op, use.net, [use]))
        elif layout is use.net.node.layout:
            continue
        elif not use.is_read and not use.net.is_remade:
            _blank_outs(use.op, use.position, layout)
        else:
            storage = layout if use.net.is_remade else canonical(layout, use.net.sizes)
            conflicts.setdefault((use.net, storage), []).append(use)
    for (net, _), uses in conflicts.items():
        copies += _resolve(net, {use: wanted[use] or net.node.layout for use in uses}, loops)
    for use in graph.uses:
        if isinstance(use.link, AnyStrides):
            _hide_layout(use.op, use.position)
    return copies


def _retype(value: SSAValue, layout: Layout) -> SSAValue:
    type, op = with_layout(reading.type_of(value, TensorType), layout), value.owner
    if isinstance(op, Operation) and op.name == "arith.constant":
        content = op.properties["value"]  # It lists the elements by index, whatever the layout is.
        if isinstance(content, DenseIntOrFPElementsAttr):
            op.properties["value"] = DenseIntOrFPElementsAttr(type, content.data)  # type: ignore[type-var]
        elif isinstance(content, DenseResourceAttr):
            op.properties["value"] = DenseResourceAttr(content.resource_handle, type)
    return Rewriter.replace_value_with_new_type(value, type)


def _resolve(net: Net, wanted: dict[Use, Layout], loops: Loops) -> list[Copy]:
    """Serve the uses that agree on a storage."""
    (first, layout), value, copies = next(iter(wanted.items())), net.value, []
    if net.is_remade:
        value = _remake(value, layout)
    elif canonical(layout, net.sizes) is not canonical(net.node.layout, net.sizes):
        site = loops.site(value, (use.op for use in wanted))
        is_hoisted = loops.depth(site.block) < loops.depth(first.op.parent)
        if len(wanted) == 1 and isinstance(first.link, Reshape) and not is_hoisted:
            return [Copy(first.op, net, [first])]
        copies.append(Copy(_relayout(first.op, site, value, layout), net, list(wanted)))
        value = copies[0].op.results[0]
    for use, layout in wanted.items():
        use.op.operands[use.position] = _renamed(use.op, value, layout)
    return copies


def _relayout(user: Operation, site: InsertPoint, value: SSAValue, layout: Layout) -> Operation:
    b = Builder(user)
    b.move_to(site.block, site.insert_before)
    return b.op("rt.relayout", [value], [with_layout(reading.type_of(value, TensorType), layout)])


def _renamed(user: Operation, value: SSAValue, layout: Layout) -> SSAValue:
    """The same storage under a layout that differs at most in where the axes of length 1 stand."""
    type = reading.type_of(value, TensorType)
    if layout_of(type) is layout:
        return value
    b = Builder(user)
    return b.value("rt.bitcast", [value, *dynamic_sizes(b, value, type)], with_layout(type, layout))


def _remake(value: SSAValue, layout: Layout) -> SSAValue:
    original = value.owner
    assert isinstance(original, Operation)
    twin = original.clone()
    Rewriter.insert_op(twin, InsertPoint.after(original))
    if twin.name == "linalg.fill":
        _blank_outs(twin, 1, layout)
    return _retype(twin.results[0], layout)


def _blank_outs(op: Operation, position: int, layout: Layout) -> None:
    b, outs = Builder(op), op.operands[position]
    type = with_layout(reading.type_of(outs, TensorType), layout)
    op.operands[position] = b.value("tensor.empty", dynamic_sizes(b, outs, type), type)


def _hide_layout(call: Operation, position: int) -> None:
    value = call.operands[position]
    type = with_layout(reading.type_of(value, TensorType), None)
    call.operands[position] = Builder(call).value("tensor.cast", [value], type)
