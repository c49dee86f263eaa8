"""The rules for signatures, calls and control flow."""

from collections.abc import Callable, Collection, Sequence

from xdsl.dialects.builtin import FunctionType, TensorType
from xdsl.ir import Operation

from rt_types.dialects import func
from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import Forwarding
from rt_types.dialects.rt.constraints import LAYOUT, argument_layout, result_layout
from rt_types.layout.xla.values import Layout
from rt_types.lowering.calls import sites
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.editing import entry_block, erase
from rt_types.lowering.tensor.assignment.graph import Constraint, Node, Strength, row_major
from rt_types.lowering.tensor.assignment.graph_builder import GraphBuilder, SignatureNodes, ranked
from rt_types.lowering.tensor.relations import AnyStrides
from rt_types.types.tensors import layout_of, with_layout


def declare(
    c: GraphBuilder, function: Operation, address_taken: Collection[str], free_entry: bool
) -> None:
    """Make the nodes of a signature. A function whose address is taken keeps its type's layouts."""
    name, signature = reading.text(function, "sym_name"), func.signature_of(function)
    is_outside = func.is_declaration(function) or (func.is_public(function) and not free_entry)

    def node_for(type: TensorType, given: Layout | None, what: str, strength: Strength) -> Node:
        node, what = c.new_node(type.get_num_dims()), f"{what} of @{name}"
        if name in address_taken and given not in (None, layout_of(type)):
            reason = f"@{name} is used as a value, so {what} is row-major, and not {given}"
            raise refuse(function, reason, "take the value of a function that calls this one")
        if given:
            c.fix(node, given, function, f"{LAYOUT} on {what}")
        elif name in address_taken:
            c.fix(node, node.layout, function, f"{what}, which is used as a value")
        elif is_outside:
            kind = "declared" if func.is_declaration(function) else "exported"
            c.fix(node, node.layout, function, f"{what}, which is {kind} without a constraint")
        elif func.is_public(function):
            node.preference = Constraint(node.layout, function, f"the row-major default of {what}")
            node.strength = strength
        return node

    nodes = c.signatures[name] = SignatureNodes({}, {}, set())
    names = func.argument_names(function)
    may_take_strides = func.is_declaration(function) and name not in address_taken
    for i, type in ranked(signature.inputs.data):
        given = argument_layout(function, i)
        takes_strides = sites.ANY_STRIDES in func.argument_attributes(function, i)
        if may_take_strides and takes_strides and not given:
            nodes.any_strides.add(i)
            continue
        what = f"argument {i}" if names[i] == f"arg{i}" else f"argument %{names[i]}"
        nodes.arguments[i] = node_for(type, given, what, Strength.ARGUMENT)
        if not func.is_declaration(function):
            c.share(entry_block(function).args[i], nodes.arguments[i])
    for i, type in ranked(signature.outputs.data):
        given = result_layout(function, i)
        nodes.results[i] = node_for(type, given, f"result {i}", Strength.RESULT)


def drop_erasing_casts(c: GraphBuilder, call: Operation) -> None:
    """Remove the casts by which an earlier run of this pass erased these operands' layouts."""
    for position in c.signatures[reading.text(call, "callee")].any_strides:
        cast = call.operands[position].owner
        if isinstance(cast, Operation) and cast.name == "tensor.cast":
            source, result = cast.operands[0].type, cast.results[0]
            if isinstance(source, TensorType) and with_layout(source, None) == result.type:
                call.operands[position] = cast.operands[0]
                if not result.uses:
                    erase(cast)


def _pass_arguments(c: GraphBuilder, op: Operation) -> SignatureNodes:
    nodes = c.signatures[name := reading.text(op, "callee")]
    for i, type in ranked(op.operand_types):
        if i in nodes.any_strides:
            reason = f"argument {i} of @{name}, which takes strides"
            c.demand(op, i, row_major(type.get_num_dims()), reason, AnyStrides())
        else:
            c.tie(op, i, nodes.arguments[i])
    return nodes


def _call(c: GraphBuilder, op: Operation) -> None:
    for i, node in _pass_arguments(c, op).results.items():
        c.share(op.results[i], node)


def _start(c: GraphBuilder, op: Operation) -> None:
    for node in _pass_arguments(c, op).results.values():
        c.fix(node, row_major(node.layout.rank), op, "the content of an async value")


def _return(c: GraphBuilder, op: Operation) -> None:
    function = op.parent_op()
    assert function is not None
    for i, node in c.signatures[reading.text(function, "sym_name")].results.items():
        c.tie(op, i, node)


def _call_indirect(c: GraphBuilder, op: Operation) -> None:
    signature = reading.type_of(op.operands[0], FunctionType)
    for i, type in ranked(signature.inputs.data):
        c.demand(op, i + 1, layout_of(type), f"argument {i} of an indirect call")
    for i, type in ranked(signature.outputs.data):
        c.fix(c.node(op.results[i]), layout_of(type), op, f"result {i} of an indirect call")


def _custom_call(c: GraphBuilder, op: Operation) -> None:
    """Without a constraint, a handler accepts any layout, and the solver picks its results'."""
    whose = f"of the custom call '{reading.text(op, 'callee')}'"
    for i, _ in ranked(op.operand_types[1:]):
        if LAYOUT in sites.marks(op, sites.ARGUMENT_MARKS, i) and (given := argument_layout(op, i)):
            c.demand(op, i + 1, given, f"{LAYOUT} on argument {i} {whose}")
    for i, _ in ranked(op.result_types[1:]):
        if given := result_layout(op, i):
            c.fix(c.node(op.results[i + 1]), given, op, f"{LAYOUT} on result {i} {whose}")


def forward_operands(c: GraphBuilder, op: Operation, found: Sequence[Forwarding]) -> None:
    """Tie the operands that a terminator or a region op forwards to the values that receive them.

    They are the last operands: a segment for each successor, or else the same ones for every
    receiver. All receivers of one operand share a node.
    """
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


RULES: dict[str, Callable[[GraphBuilder, Operation], None]] = {
    "async.start": _start,
    "func.call": _call,
    "func.call_indirect": _call_indirect,
    "func.func": lambda c, op: None,
    "func.return": _return,
    "rt.call": _custom_call,
    "rt.custom_call": _custom_call,
}
