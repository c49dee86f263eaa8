"""Flattening the vectors of one function.

Signatures, memrefs and ops that are not known here keep their types. Upstream holds those as arrays
of rows, so a value is converted where it meets one of them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, VectorType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from rt_types.abi.targets import Target
from rt_types.dialects.common.flow import forwarded_operands
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.editing import erase_unreachable_blocks, replace, values_in
from rt_types.lowering.ir.target_pass import blaming
from rt_types.lowering.math.small_floats import needs_emulation
from rt_types.lowering.vector import arrangement, memory, printing, reductions
from rt_types.lowering.vector.lanes import Rule, VectorBuilder, View, count_of, shape_of
from rt_types.lowering.vector.masks import unmask_transfers
from rt_types.types.shaped import lane_type

MAX_ELEMENTS = 4096
MAX_RANK = 32

RULES: dict[str, Rule] = arrangement.RULES | memory.RULES | printing.RULES | reductions.RULES

_MASKABLE = ("contract", "gather", "multi_reduction", "outerproduct", "reduction")


class _Types(NamedTuple):
    """An op's types before flattening."""

    operands: Sequence[Attribute]
    results: Sequence[Attribute]


def flatten(function: Operation, target: Target) -> None:
    erase_unreachable_blocks(function)
    unmask_transfers(function)
    for cast in [op for op in function.walk() if op.name == "vector.type_cast"]:
        memory.bypass_type_cast(cast)
    vectors = [pair for pair in values_in(function) if isinstance(pair[1].type, VectorType)]
    for owner, value in vectors:
        _require_unrollable(owner, value.type)
    ops = function.walk(region_first=True)
    before = {op: _Types(op.operand_types, op.result_types) for op in ops}
    for owner, value in vectors:
        with blaming(owner):
            _flatten_value(owner, value, target)
    for op, types in before.items():
        if op.name in RULES:
            with blaming(op):
                _lower(op, before, target)
        elif any(map(_is_nested, types.operands)) and not _takes_any_shape(op):
            with blaming(op):
                _nest_operands(op, types.operands, target)
    for op in list(filter(needs_emulation, function.walk())):
        if isinstance(op.results[0].type, VectorType):
            _scalarize(op, target)


def _require_unrollable(op: Operation, type: Attribute) -> None:
    assert isinstance(type, VectorType)
    if type.get_num_scalable_dims():
        raise refuse(op, f"the size of {type} depends on the CPU", "use a vector of fixed size")
    if (count := math.prod(type.get_shape())) > MAX_ELEMENTS:
        reason = f"{type} has {count} elements, and the limit is {MAX_ELEMENTS}"
        raise refuse(op, reason, "loop over smaller vectors, since each op on one is unrolled")
    if (rank := type.get_num_dims()) > MAX_RANK:
        reason = f"a vector has rank {rank}, and the limit is {MAX_RANK}"
        raise refuse(op, reason, "drop its dimensions of size 1")


def _is_nested(type: Attribute) -> bool:
    return isinstance(type, VectorType) and type.get_num_dims() != 1


def _takes_any_shape(op: Operation) -> bool:
    if op.name == "arith.constant":
        return isinstance(op.properties["value"], DenseIntOrFPElementsAttr)
    return op.dialect_name() in ("arith", "math", "vector") or forwarded_operands(op) is not None


def _flatten_value(owner: Operation, value: SSAValue, target: Target) -> None:
    type, block = value.type, value.owner
    if not isinstance(type, VectorType) or not _is_nested(type):
        return
    flat = VectorType(type.element_type, [math.prod(type.get_shape())])
    if _takes_any_shape(owner) or (isinstance(block, Block) and block.prev_block is not None):
        Rewriter.replace_value_with_new_type(value, flat)
        if owner.name == "arith.constant":
            literal = owner.properties["value"]
            assert isinstance(literal, DenseIntOrFPElementsAttr)
            owner.properties["value"] = DenseIntOrFPElementsAttr(flat, literal.data)
    elif uses := list(value.uses):
        following = block.first_op if isinstance(block, Block) else owner.next_op
        assert following is not None
        flattened = VectorBuilder(following, target).flattened(value)
        for use in uses:
            use.operation.operands[use.index] = flattened


def _nest_operands(op: Operation, types: Sequence[Attribute], target: Target) -> None:
    for position, type in enumerate(types):
        if _is_nested(type):
            view = View.of(op.operands[position], shape_of(type))
            op.operands[position] = VectorBuilder(op, target).nested(view, type)


def _scalarize(op: Operation, target: Target) -> None:
    """Apply to scalars an op that `rt-emulate-floats` will compute."""
    b, count = VectorBuilder(op, target), count_of(op.results[0])
    lane_types = list(map(lane_type, op.result_types))

    def step(lanes: Sequence[View], vectors: Sequence[SSAValue]) -> list[SSAValue]:
        scalar = b.op(op.name, list(map(b.scalar, lanes)), lane_types)
        scalar.properties |= op.properties
        pairs = zip(vectors, scalar.results, strict=True)
        return [b.shuffle(old, b.splat(new, 1), np.arange(count) + 1) for old, new in pairs]

    columns = [View.of(operand, (count, 1)) for operand in op.operands]
    replace(op, b.sweep(columns, [b.zeros(lane, count) for lane in lane_types], step))


def _lower(op: Operation, before: dict[Operation, _Types], target: Target) -> None:
    types, parent = before[op], op.parent_op()
    b = VectorBuilder(op, target, list(map(shape_of, types.results)))
    if parent is not None and parent.name == "vector.mask":
        if op.name.removeprefix("vector.") not in _MASKABLE:
            raise refuse(op, "it cannot be masked", "choose among its results with arith.select")
        b.move_before(parent)
        b.mask = View.of(parent.operands[0], shape_of(before[parent].operands[0]))
    operands = map(View.of, op.operands, map(shape_of, types.operands))
    found = RULES[op.name](b, op, *operands)
    results = [found] if isinstance(found, View | SSAValue) else found or ()
    pairs = zip(results, op.result_types, strict=True)
    replace(op, [_materialize(b, result, type) for result, type in pairs])


def _materialize(b: VectorBuilder, result: View | SSAValue, type: Attribute) -> SSAValue:
    if isinstance(result, SSAValue) and result.type == type:
        return result
    view = result if isinstance(result, View) else View.of(result, ())
    return b.flat(view) if isinstance(type, VectorType) else b.scalar(view)
