"""Quicker forms of the methods of xDSL that lowering calls for every op.

Each leaves the IR as its counterpart does, which a test checks. Only this file uses the private
fields of xDSL's ops and values, so look here first when xDSL is upgraded.
"""

from collections.abc import Sequence
from functools import cache

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue, SSAValues, Use


def create(
    kind: type[Operation],
    operands: Sequence[SSAValue],
    result_types: Sequence[Attribute],
    properties: dict[str, Attribute],
    location: LocationAttr,
) -> Operation:
    """`kind.create`, without regions or successors.

    The properties must be as the op's class keeps them, since only its defaults are added.
    """
    op, (default_properties, default_attributes) = kind.__new__(kind), _defaults(kind)
    op._operands = SSAValues(operands)
    op._operand_uses = tuple([Use(op, index) for index in range(len(operands))])
    for operand, use in zip(operands, op._operand_uses, strict=True):
        operand.add_use(use)
    op.results = SSAValues([OpResult(type, op, index) for index, type in enumerate(result_types)])
    op.properties = (
        properties | default_properties | properties
    )  # The given ones win, and print first.
    op.attributes, op.location = {**default_attributes}, location
    return op


@cache
def _defaults(kind: type[Operation]) -> tuple[dict[str, Attribute], dict[str, Attribute]]:
    empty = kind.create()
    return empty.properties, empty.attributes


def insert(op: Operation, block: Block, before: Operation | None) -> None:
    """`block.insert_op_before`, or without `before` `block.add_op`."""
    assert op.parent is None and (before is None or before.parent is block)
    after = block._last_op if before is None else before._prev_op
    op.parent, op._prev_op, op._next_op = block, after, before
    if after is None:
        block._first_op = op
    else:
        after._next_op = op
    if before is None:
        block._last_op = op
    else:
        before._prev_op = op


def operands_of(op: Operation) -> Sequence[SSAValue]:
    """`op.operands`, to read."""
    return op._operands


def ops_in(root: Operation) -> list[Operation]:
    """`list(root.walk())`."""
    found = [root]
    _append_nested(root, found)
    return found


def _append_nested(owner: Operation, found: list[Operation]) -> None:
    for region in owner.regions:
        block = region._first_block
        while block is not None:
            op = block._first_op
            while op is not None:
                found.append(op)
                if op.regions:
                    _append_nested(op, found)
                op = op._next_op
            block = block._next_block


def replace_uses(old: SSAValue, new: SSAValue) -> None:
    """`old.replace_all_uses_with(new)`."""
    while new is not old and (use := old.first_use) is not None:
        old.remove_use(use)
        new.add_use(use)
        operands = list(use._operation._operands)
        operands[use._index] = new
        use._operation._operands = SSAValues(operands)
    new._name = new._name or old._name


def retype(value: SSAValue, type: Attribute) -> None:
    """`Rewriter.replace_value_with_new_type`, except that the value keeps its identity."""
    value._type = type


def erase(op: Operation) -> None:
    """`op.detach()` and `op.erase()`."""
    op.detach()
    op.drop_all_references()
    for result in op.results:
        if result.first_use is not None:
            result.erase()  # It raises.
