"""The rules for signatures, calls and control flow."""

from collections.abc import Callable, Collection, Sequence

from xdsl.dialects.builtin import FunctionType, TensorType
from xdsl.ir import Operation

from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import Handover
from rt_types.dialects.func import (
    argument_attributes,
    argument_names,
    is_declaration,
    is_public,
    signature_of,
)
from rt_types.dialects.rt.constraints import LAYOUT, argument_layout, result_layout
from rt_types.layout.xla.values import Layout
from rt_types.lowering.calls import sites
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.editing import entry_block, erase
from rt_types.lowering.tensor.assignment.collecting import Collector, Ports, ranked
from rt_types.lowering.tensor.assignment.graph import Constraint, Node, Strength, row_major
from rt_types.lowering.tensor.assignment.links import AnyStrides
from rt_types.types.tensors import layout_of, with_layout


def declare(c: Collector, function: Operation, pinned: Collection[str], free_entry: bool) -> None:
    """`pinned` are the functions that are used as values, whose types alone tell their layouts."""
    name, signature = reading.text(function, "sym_name"), signature_of(function)
    is_outside = is_declaration(function) or (is_public(function) and not free_entry)

    def port(type: TensorType, given: Layout | None, what: str, strength: Strength) -> Node:
        node, what = c.new_node(type.get_num_dims()), f"{what} of @{name}"
        if name in pinned and given not in (None, layout_of(type)):
            reason = f"@{name} is used as a value, so {what} is row-major, and not {given}"
            raise refuse(function, reason, "take the value of a function that calls this one")
        if given:
            c.fix(node, given, function, f"{LAYOUT} on {what}")
        elif name in pinned:
            c.fix(node, node.layout, function, f"{what}, which is used as a value")
        elif is_outside:
            kind = "declared" if is_declaration(function) else "exported"
            c.fix(node, node.layout, function, f"{what}, which is {kind} without a constraint")
        elif is_public(function):
            node.wish = Constraint(node.layout, function, f"the row-major default of {what}")
            node.strength = strength
        return node

    ports = c.ports[name] = Ports({}, {}, set())
    names, may_be_loose = argument_names(function), is_declaration(function) and name not in pinned
    for i, type in ranked(signature.inputs.data):
        given = argument_layout(function, i)
        if may_be_loose and not given and sites.ANY_STRIDES in argument_attributes(function, i):
            ports.loose.add(i)
            continue
        what = f"argument {i}" if names[i] == f"arg{i}" else f"argument %{names[i]}"
        ports.arguments[i] = port(type, given, what, Strength.ARGUMENT)
        if not is_declaration(function):
            c.share(entry_block(function).args[i], ports.arguments[i])
    for i, type in ranked(signature.outputs.data):
        ports.results[i] = port(type, result_layout(function, i), f"result {i}", Strength.RESULT)


def drop_loose_casts(c: Collector, call: Operation) -> None:
    """An earlier run hid the layouts of these operands, and this one will do so again."""
    for position in c.ports[reading.text(call, "callee")].loose:
        cast = call.operands[position].owner
        if isinstance(cast, Operation) and cast.name == "tensor.cast":
            source, result = cast.operands[0].type, cast.results[0]
            if isinstance(source, TensorType) and with_layout(source, None) == result.type:
                call.operands[position] = cast.operands[0]
                if not result.uses:
                    erase(cast)


def _pass_arguments(c: Collector, op: Operation) -> Ports:
    ports = c.ports[name := reading.text(op, "callee")]
    for i, type in ranked(op.operand_types):
        if i in ports.loose:
            reason = f"argument {i} of @{name}, which takes strides"
            c.demand(op, i, row_major(type.get_num_dims()), reason, AnyStrides())
        else:
            c.tie(op, i, ports.arguments[i])
    return ports


def _call(c: Collector, op: Operation) -> None:
    for i, node in _pass_arguments(c, op).results.items():
        c.share(op.results[i], node)


def _start(c: Collector, op: Operation) -> None:
    for node in _pass_arguments(c, op).results.values():
        c.fix(node, row_major(node.layout.rank), op, "the content of an async value")


def _return(c: Collector, op: Operation) -> None:
    function = op.parent_op()
    assert function is not None
    for i, node in c.ports[reading.text(function, "sym_name")].results.items():
        c.tie(op, i, node)


def _call_indirect(c: Collector, op: Operation) -> None:
    signature = reading.type_of(op.operands[0], FunctionType)
    for i, type in ranked(signature.inputs.data):
        c.demand(op, i + 1, layout_of(type), f"argument {i} of an indirect call")
    for i, type in ranked(signature.outputs.data):
        c.fix(c.node(op.results[i]), layout_of(type), op, f"result {i} of an indirect call")


def _custom_call(c: Collector, op: Operation) -> None:
    """Where a handler states nothing, it takes what comes, and its results are chosen."""
    whose = f"of the custom call '{reading.text(op, 'callee')}'"
    for i, _ in ranked(op.operand_types[1:]):
        if LAYOUT in sites.marks(op, sites.ARGUMENT_MARKS, i) and (given := argument_layout(op, i)):
            c.demand(op, i + 1, given, f"{LAYOUT} on argument {i} {whose}")
    for i, _ in ranked(op.result_types[1:]):
        if given := result_layout(op, i):
            c.fix(c.node(op.results[i + 1]), given, op, f"{LAYOUT} on result {i} {whose}")


def hand_over(c: Collector, op: Operation, found: Sequence[Handover]) -> None:
    """What is handed over are the last operands: a part for each successor, or else the same ones
    for every receiver. The receivers of one operand have one type."""
    end, receivers = len(op.operands), dict[int, Node]()
    for given, received in reversed(found):
        for i, _ in ranked([value.type for value in received]):
            position = end - len(given) + i
            if position in receivers:
                c.share(received[i], receivers[position])
            else:
                receivers[position] = c.node(received[i])
                c.tie(op, position, receivers[position])
        end -= len(given) if op.successors else 0


RULES: dict[str, Callable[[Collector, Operation], None]] = {
    "async.start": _start,
    "func.call": _call,
    "func.call_indirect": _call_indirect,
    "func.func": lambda c, op: None,
    "func.return": _return,
    "rt.call": _custom_call,
    "rt.custom_call": _custom_call,
}
